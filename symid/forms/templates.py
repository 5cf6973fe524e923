"""A user's formula as a family with one member."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.forms.family import ARGUMENT, Family, NumpyAlgebra
from symid.forms.misfit import QuadraticMisfit
from symid.forms.parameters import ArgumentRange, NonlinearParameter
from symid.operators.orthogonal import RANK_TOLERANCE
from symid.symbolic.numeric import value_of
from symid.symbolic.oscillation import frequency_laws, phases_in

MOST_NONLINEAR = 5  # a scan of more dimensions is too thin to find the optimum
SCAN_POINTS = 3000  # about ten milliseconds' worth
STARTS = 24  # nothing is known of a template's landscape, so it is refined from many points
UNIT_POWERS = (-2, -1, 0, 1, 2)  # a parameter's unit is unknown, but likely one of these powers of u's
MAGNITUDES = np.geomspace(1 / 32, 32, 21)  # tried around each such unit, a factor of 1.4 apart
FASTEST_TURN = 1.0  # radians between the grid's points; the splines behind it show no faster wave
POSITIONS = 17  # tried across the range, for a parameter that is a position
REDUNDANCY_PROBES = 16  # random values at which the parameters may show that they are independent
# Probes are positive and of order one, where most formulas are defined and none overflows.
PROBED_RANGE = (0.1, 3.0)
CACHED_TEMPLATES = 64  # each is tried on every curve of a fit, and takes sympy long to prepare


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(Family):
    """A formula split as sum(linear[j]*term[j]) + rest, where the terms and the rest hold `nonlinear`."""

    formula: sympy.Expr
    linear: tuple[sympy.Symbol, ...]
    nonlinear: tuple[sympy.Symbol, ...]
    denominators: Callable[..., Sequence[Any]]
    phases: Callable[..., Sequence[Any]]
    starts: int = STARTS

    @cached_property
    def scan(self) -> np.ndarray:
        if np.prod([len(parameter.scan) for parameter in self.parameters]) <= SCAN_POINTS:
            return super().scan
        generator = np.random.default_rng(0)
        return np.column_stack(
            [generator.choice(parameter.scan, SCAN_POINTS) for parameter in self.parameters]
        )

    def evaluate(self, grid: np.ndarray, values: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        # Zero times a denominator is zero, unless a pole has made it NaN.
        blank = sum(
            (0 * NumpyAlgebra.nonzero(d + 0 * grid) for d in self.denominators(grid, *values)), 0 * grid
        )
        # Between the grid's points, a faster wave would pass for a slower one.
        for phase in self.phases(grid, *values):
            turn = abs(np.diff(phase + 0 * grid, axis=-1)).max(axis=-1, keepdims=True)
            blank = blank + np.where(turn < FASTEST_TURN, 0, np.nan)
        return [term + blank for term in self.terms(grid, *values)]

    def express(
        self, coefficients: Mapping[int, float], values: Sequence[float]
    ) -> tuple[sympy.Expr, dict[sympy.Symbol, float]]:
        fitted = {self.linear[index]: value for index, value in coefficients.items()}
        unseen = {symbol: 0 for symbol in self.linear if symbol not in fitted}
        return self.formula.xreplace(unseen), fitted | dict(zip(self.nonlinear, values, strict=True))


def template_family(formula: Any, objective: QuadraticMisfit) -> Template:
    """Build the family of a sympy formula, in which every symbol but the argument is a parameter.

    A free offset is left out where the evidence cannot see it, as under a derivative.
    """
    formula = _checked_formula(formula)
    try:
        linear, nonlinear, terms, denominators, phases = _separate_parameters(formula)
        terms(objective.grid, *np.ones((len(nonlinear), 1, 1)))
    except (NameError, NotImplementedError, TypeError):
        raise InputError(f"The template {formula} cannot be evaluated with numpy and scipy.") from None
    if len(nonlinear) > MOST_NONLINEAR:
        raise InputError(
            f"The template {formula} is nonlinear in {len(nonlinear)} parameters, but at most "
            f"{MOST_NONLINEAR} can be searched. Give some of them values."
        )
    scans = dict.fromkeys(nonlinear, _scan_values(objective.span))
    frequencies = np.arange(1, FASTEST_TURN * len(objective.grid)) / objective.span.width
    scans |= {symbol: np.sort(law(frequencies)) for symbol, law in frequency_laws(ARGUMENT, formula).items()}
    parameters = tuple(
        NonlinearParameter(symbol.name, scans[symbol], lambda z, *_: z, unbounded=True)
        for symbol in nonlinear
    )
    seen = [objective.sees_offset or formula.diff(symbol).free_symbols for symbol in linear]
    supports = {tuple(index for index in range(len(linear)) if seen[index]): 0.0}
    return Template(
        "template",
        terms,
        parameters,
        supports,
        formula=formula,
        linear=linear,
        nonlinear=nonlinear,
        denominators=denominators,
        phases=phases,
    )


def _checked_formula(formula: Any) -> sympy.Expr:
    if not isinstance(formula, sympy.Expr):
        raise InputError(f"A template is a sympy expression in {ARGUMENT}, not {type(formula).__name__}.")
    formula = formula.xreplace({s: ARGUMENT for s in formula.free_symbols if s.name == ARGUMENT.name})
    if not formula.has(ARGUMENT):
        raise InputError(
            f"The template {formula} does not hold its argument, which must be named {ARGUMENT}."
        )
    if formula.has(AppliedUndef, sympy.Derivative, sympy.Integral, sympy.I):
        raise InputError(f"The template {formula} must be a real formula of known functions and parameters.")
    return formula


@lru_cache(CACHED_TEMPLATES)
def _separate_parameters(formula: sympy.Expr) -> tuple[tuple, tuple, Callable, Callable, Callable]:
    """Return the linear and nonlinear parameters, and functions for the terms, denominators and phases."""
    symbols = sorted(formula.free_symbols - {ARGUMENT}, key=sympy.default_sort_key)
    # Real stand-ins, so that Abs and Max differentiate cleanly.
    stand_ins = {symbol: sympy.Dummy(real=True) for symbol in symbols}
    flat = formula.xreplace(stand_ins)
    _refuse_redundancy(formula, flat, list(stand_ins.values()))
    switches = set().union(*(node.free_symbols for node in flat.atoms(sympy.Rel)))
    linear: dict[sympy.Symbol, sympy.Expr] = {}
    for symbol in symbols:
        slope = flat.diff(stand_ins[symbol])
        if stand_ins[symbol] not in switches and not slope.has(*(stand_ins[s] for s in (symbol, *linear))):
            linear[symbol] = slope
    nonlinear = tuple(symbol for symbol in symbols if symbol not in linear)
    rest = flat.xreplace({stand_ins[symbol]: sympy.S.Zero for symbol in linear})
    arguments = [ARGUMENT, *(stand_ins[symbol] for symbol in nonlinear)]
    terms = _as_numpy(arguments, [*linear.values(), rest])
    denominators, phases = (_as_numpy(arguments, parts) for parts in (_denominators(flat), phases_in(flat)))
    return tuple(linear), nonlinear, terms, denominators, phases


def _as_numpy(
    symbols: Sequence[sympy.Symbol], expressions: Sequence[sympy.Expr]
) -> Callable[..., list[np.ndarray]]:
    """Return a function from a value for each symbol to the value of each expression."""

    def evaluate(*values: np.ndarray) -> list[np.ndarray]:
        at = dict(zip(symbols, values, strict=True))
        return [value_of(expression, at) for expression in expressions]

    return evaluate


def _refuse_redundancy(formula: sympy.Expr, flat: sympy.Expr, parameters: list[sympy.Symbol]) -> None:
    """Refuse a formula such as a*b*u, whose derivatives by the parameters are dependent everywhere."""
    if len(parameters) < 2 or flat.has(sympy.Piecewise, sympy.Heaviside, sympy.sign):
        return  # derivatives say nothing about the position of a jump
    slopes = _as_numpy([ARGUMENT, *parameters], [flat.diff(p) for p in parameters])
    u = np.linspace(*PROBED_RANGE, REDUNDANCY_PROBES * len(parameters))
    independence = []
    for values in np.random.default_rng(0).uniform(*PROBED_RANGE, (REDUNDANCY_PROBES, len(parameters))):
        jacobian = np.array([slope + 0 * u for slope in slopes(u, *values)])
        jacobian /= np.linalg.norm(jacobian, axis=1, keepdims=True)
        if np.isfinite(jacobian).all():
            independence.append(np.linalg.svd(jacobian, compute_uv=False)[-1])
    if independence and max(independence) < RANK_TOLERANCE:
        raise InputError(f"The template {formula} has a parameter too many: others can make up for it.")


def _denominators(formula: sympy.Expr) -> list[sympy.Expr]:
    """Return what must keep its sign for the formula to have no pole between the grid's points."""
    bases = [power.base for power in formula.atoms(sympy.Pow) if power.exp.is_negative]
    bases = [base.args[0] if isinstance(base, sympy.Abs) else base for base in bases]
    return bases + [sympy.cos(tangent.args[0]) for tangent in formula.atoms(sympy.tan)]


def _scan_values(span: ArgumentRange) -> np.ndarray:
    magnitudes = np.outer(span.size ** np.array(UNIT_POWERS, dtype=float), MAGNITUDES).ravel()
    # Snapping to one geometric ladder merges the units where they overlap.
    rung = np.log(MAGNITUDES[1] / MAGNITUDES[0])
    magnitudes = np.exp(rung * np.unique(np.round(np.log(magnitudes) / rung)))
    positions = span.low + span.width * (np.arange(POSITIONS) + 0.5) / POSITIONS
    return np.unique(np.concatenate([magnitudes, -magnitudes, positions]))
