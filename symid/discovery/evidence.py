"""The fit under each source of evidence: the weak form, increments, or a latent field."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from symid.discovery import libraries
from symid.discovery.builtin_search import builtin_fit, plain_libraries
from symid.discovery.delays import SourceFor, declared_with_delays, unknown_lags
from symid.discovery.driver import Solution, pilot_fits, solutions_of
from symid.discovery.fit import Fit
from symid.discovery.forced_driver import EVIDENT_FORCE, POSSIBLE_FORCE, forced_solutions, share_of_force
from symid.discovery.latent_problems import Setting, builtin_solution, declared_solution
from symid.errors import InputError
from symid.inference.verdict import STATUSES, UNRESOLVED_RELAXATION
from symid.latent.sampling import shortened
from symid.observation.experiment import Experiment
from symid.observation.measurement import Measurement
from symid.stochastic.variogram import forgets
from symid.symbolic.hidden import System
from symid.symbolic.library import Library
from symid.weakform.source import WeakForm


def _declared_fit(experiment: Experiment, system: System, source_for: SourceFor) -> Fit:
    declared, delays = declared_with_delays(experiment, system, source_for)
    every = [libraries.with_instruments(experiment, library) for library in declared]
    other_delays = [rival for profile in delays for rival in profile.rivals]
    solutions = [
        replace(one, posterior=replace(one.posterior, rivals=[*one.posterior.rivals, *other_delays]))
        for one in solutions_of(pilot_fits(source_for(every), every))
    ]
    return Fit(experiment, solutions, delays)


def _declared(experiment: Experiment, system: System) -> list[Library]:
    """None if a delay is unknown, which only the weak form can scan."""
    if unknown_lags(system.equations, system.scope):
        return []
    declared = libraries.declared(experiment, system)
    return [libraries.with_instruments(experiment, library) for library in declared]


def _forced_fit(experiment: Experiment, solutions: Sequence[Solution]) -> Fit | None:
    """With the built-in ansatz, a field that does not change beside others is an input."""
    moving = [
        one
        for one in solutions
        if one.posterior.estimate.dictionary.library.declared
        or not one.posterior.diagnostics.is_static
        or any(force.is_clear for force in one.forces.values())
    ]
    return Fit(experiment, moving or solutions) if solutions else None


def weak_fit(
    experiment: Experiment,
    system: System | None,
    inputs: Sequence[str],
    pointwise: bool,
    accuracy: int | None,
    stretch: float,
) -> Fit:
    as_fitted = experiment.in_pieces().remeasured(
        (lambda m: m.whitened(0)) if pointwise else Measurement.without_rounding_noise
    )

    def source_for(some: Sequence[Library]) -> WeakForm:
        return WeakForm.of(as_fitted, some, not pointwise, accuracy, stretch)

    @cache
    def forced() -> Fit | None:
        every = _declared(experiment, system) if system else plain_libraries(experiment, inputs, source_for)
        return _forced_fit(experiment, forced_solutions(as_fitted, every))

    share = 0.0 if pointwise or accuracy else share_of_force(as_fitted)
    if share > EVIDENT_FORCE and (found := forced()):
        is_certain = any(force.is_certain for one in found.solutions for force in one.forces.values())
        if experiment.particles or (is_certain and found.status != "none"):
            return found
    weak = (
        _declared_fit(experiment, system, source_for)
        if system
        else builtin_fit(experiment, inputs, source_for)
    )
    is_wanting = not all(one.posterior.diagnostics.is_adequate for one in weak.solutions)
    if share > POSSIBLE_FORCE and is_wanting and (found := forced()):
        return found if STATUSES.index(found.status) <= STATUSES.index(weak.status) else weak
    fields = experiment.pilot_runs[0].recording.pilot_tiles[0].fields.values()
    is_too_slow = weak.status == "none" and any(map(forgets, fields))
    return replace(weak, notes=(UNRESOLVED_RELAXATION,)) if is_too_slow else weak


def latent_fit(setting: Setting, system: System | None, inputs: Sequence[str], reason: str) -> Fit:
    solution = declared_solution(setting, system) if system else builtin_solution(setting, inputs)
    notes = f"A latent field was fitted, as {reason}.", *(system.notes if system else ())
    return Fit(setting.survey, [solution], notes=notes)


def latent_instead(setting: Setting, system: System | None, inputs: Sequence[str], reason: str) -> Fit | None:
    """Of data on a grid. What a latent field refuses or finds no law in, the weak form may still fit."""
    with suppress(InputError):
        found = latent_fit(
            setting._replace(survey=(survey := shortened(setting.survey))), system, inputs, reason
        )
        note = f"The frames were first averaged in groups, down to {survey.records[0].sizes['t']}."
        if found.status != "none":
            return found if survey is setting.survey else replace(found, notes=(*found.notes, note))
    return None


def is_better(latent: Fit, weak: Fit) -> bool:
    """Where the weak form's derivatives are unreliable, so is its status."""
    is_coarse = any(one.posterior.diagnostics.coverage.coarse_axes for one in weak.solutions)
    return is_coarse or STATUSES.index(latent.status) <= STATUSES.index(weak.status)
