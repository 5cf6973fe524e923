"""Gives each unknown delay of an ansatz its value, before anything else is fitted."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.discovery import libraries
from symid.errors import InputError
from symid.evidence.source import Source
from symid.inference.delay_profile import DelayProfile, profile_delay
from symid.inference.moments import Moments
from symid.symbolic.hidden import System
from symid.symbolic.library import Library
from symid.symbolic.scope import TIME
from symid.weakform.source import WeakForm

Delays = Mapping[sympy.Symbol, float]

# The scan reaches this share of the record, or this many window widths if that is shorter.
RECORD_SHARE, SCAN_POINTS = 1 / 3, 120


def unknown_lags(system: System) -> set[sympy.Expr]:
    """The lags of delayed fields that are no numbers, such as tau or 2*tau."""
    lags, scope = set(), system.scope
    for call in {call for equation in system.equations for call in equation.rhs.atoms(AppliedUndef)}:
        if call.name in scope.fields and not (lag := sympy.Symbol(TIME) - call.args[-1]).is_number:
            multiple, delay = lag.as_coeff_Mul()
            if not (delay.is_Symbol and multiple > 0) or lag in scope.coordinates:
                raise InputError(
                    f"Cannot fit the delay {lag}: write an unknown delay as in {call.name}(t - tau)."
                )
            lags.add(lag)
    return lags


def _libraries_at(source: Source, system: System, delays: Delays) -> list[Library]:
    numbers = {symbol: sympy.Float(value) for symbol, value in delays.items()}
    known, written = (
        [sympy.Eq(equation.lhs, equation.rhs.xreplace(numbers), evaluate=False) for equation in equations]
        for equations in (system.equations, system.written)
    )
    return libraries.declared(source, system._replace(equations=known, written=written))


def declared_with_delays(source: Source) -> tuple[list[Library], list[DelayProfile]]:
    """An ansatz's libraries, with a number for each unknown delay. Several are scanned in turn, twice."""
    system = source.problem.system
    assert system is not None
    if not (lags := sorted(unknown_lags(system), key=str)):
        return libraries.declared(source, system), []
    if not isinstance(source, WeakForm):
        raise InputError(f"An unknown delay needs the weak form, on a grid, and not {source.title}.")
    source.require([])
    symbols = sorted({symbol for lag in lags for symbol in lag.free_symbols}, key=str)
    domains = [run.first_tile.domain for run in source.observations.runs]
    frame = max(domain.spacing(0) for domain in domains)
    longest = RECORD_SHARE * min(np.ptp(domain.points[0]) for domain in domains)
    # Until its turn, a delay lies where it is least likely to stand in for another.
    delays = {symbol: longest - n * frame for n, symbol in enumerate(symbols)}

    def profile(symbol: sympy.Symbol) -> DelayProfile:
        def libraries_at(delay: float) -> list[Library]:
            return _libraries_at(source, system, {**delays, symbol: delay})

        window = source.design(libraries_at(frame / 2)).assembler.designs[0].axes[0].width
        spacing = frame * max(1, round(window))
        tried = spacing * np.arange(1, max(min(SCAN_POINTS, int(longest / spacing)), 2) + 1)
        # One design for all delays, so that their residuals are of the same rows.
        evidence = source.design(libraries_at(tried[-1] + frame / 2))

        def moments_at(delay: float) -> list[Moments]:
            moments = [evidence.moments(evidence.dictionary(library)) for library in libraries_at(delay)]
            evidence.assembler.release()
            return moments

        return profile_delay(symbol.name, moments_at, tried, frame)

    profiles = {}
    for symbol in symbols * min(len(symbols), 2):
        profiles[symbol] = profile(symbol)
        delays[symbol] = profiles[symbol].delay
        source.log.append(f"Scanned the delay {symbol}, and took {delays[symbol]:.6g}.")
    fitted = tuple((float(lag.xreplace({s: sympy.Float(delays[s]) for s in symbols})), lag) for lag in lags)
    return [replace(library, lags=fitted) for library in _libraries_at(source, system, delays)], list(
        profiles.values()
    )
