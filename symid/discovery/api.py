"""The entry points: `fit`, and `discover`, which takes every step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from sympy.core.function import AppliedUndef

from symid.data import controls_of
from symid.discovery import libraries
from symid.discovery.builtin_search import builtin_fit, plain_libraries
from symid.discovery.delays import SourceFor, declared_with_delays, unknown_lags
from symid.discovery.driver import Solution, pilot_fits, solutions_of
from symid.discovery.fit import Fit
from symid.discovery.forced_driver import EVIDENT_FORCE, POSSIBLE_FORCE, forced_solutions, share_of_force
from symid.discovery.latent_problems import Setting, builtin_solution, declared_solution
from symid.discovery.provenance import units_in
from symid.discovery.templates import Templates
from symid.discovery.vector_readings import with_flows, with_signs_of_data, with_steady_force
from symid.errors import InputError
from symid.inference.verdict import STATUSES, UNRESOLVED_RELAXATION
from symid.latent.sampling import Evidence, check_evidence, is_thin, shortened, why_latent
from symid.model.dimensions import check_agreement
from symid.model.model import Model
from symid.observation.experiment import Experiment, Names, names_in
from symid.observation.flow_samples import GRIDDED_NOTE, GRIDDED_STRETCH, is_flow, on_grids
from symid.observation.measurement import Measurement
from symid.observation.scoping import check_controls, declared_vectors, geometry_of
from symid.observation.survey import Survey, as_survey, observed
from symid.stochastic.variogram import forgets
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.hidden import System, system_of
from symid.symbolic.library import Library
from symid.symbolic.solenoidal import eliminates
from symid.threads import one_blas_thread
from symid.weakform.design import MAX_ACCURACY
from symid.weakform.source import WeakForm

# A central difference in time needs a frame on each side.
MIN_FRAMES = 3

Given = Experiment | Survey


def _check(records: Sequence[xr.Dataset], inputs: Sequence[str], accuracy: int | None) -> None:
    if accuracy not in (None, *range(2, MAX_ACCURACY + 1, 2)):
        raise InputError(
            f"The accuracy of the stencils must be even, from 2 to {MAX_ACCURACY}, not {accuracy!r}."
        )
    if (frames := min(len(np.unique(record["t"].values)) for record in records)) < 2:
        raise InputError(
            f"The data has {frames} frame, but a rate of change needs {MIN_FRAMES}. Record more frames."
        )
    fields = sorted(map(str, records[0].data_vars))
    if unknown := [name for name in inputs if name not in fields]:
        raise InputError(f"The input {unknown[0]} is not a field. The fields are {', '.join(fields)}.")


def _check_controls(given: Experiment | Survey, system: System) -> None:
    """Each control of an ansatz must be known in every run, and differ between them if a curve takes it."""
    every = [set(map(str, equation.free_symbols)) for equation in system.equations]
    check_controls(
        given.records, [name for name in given.scope.controls if any(name in own for own in every)]
    )
    calls = {call for equation in system.equations for call in equation.atoms(AppliedUndef)}
    for call in sorted(calls, key=str):
        for name in {argument.name for argument in call.args if argument.is_Symbol} & set(
            given.scope.controls
        ):
            if len(values := {controls_of(record)[name] for record in given.records}) < 2:
                raise InputError(
                    f"{call} needs runs at several values of {name}, but all have {name} = {values.pop():g}. "
                    "Add such runs, or write a constant in its place."
                )


def _arranged(given: Given, vectors: Any, geometry: str | None) -> Given:
    """With its vectors and its geometry."""
    if geometry is not None:
        given = replace(given, geometry=geometry_of(given.records[0], geometry))
    if vectors:
        given = replace(given, vectors=declared_vectors(vectors, replace(given.scope, vectors=())))
    return with_signs_of_data(given) if isinstance(given, Experiment) else given


def _rivals(ansatzes: Sequence[Any], given: Given) -> list[System]:
    """Those whose terms the weak form can take as they are. One that cannot be read fails in its own fit."""
    systems = []
    for ansatz in ansatzes:
        with suppress(InputError):
            system = system_of(ansatz, given.scope)
            if not (system.hidden or unknown_lags(system.equations, system.scope)) and libraries_from(
                system.equations, system.scope
            ):
                systems.append(system)
    return systems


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


def _weak_fit(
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


def _latent_fit(setting: Setting, system: System | None, inputs: Sequence[str], reason: str) -> Fit:
    solution = declared_solution(setting, system) if system else builtin_solution(setting, inputs)
    notes = f"A latent field was fitted, as {reason}.", *(system.notes if system else ())
    return Fit(setting.survey, [solution], notes=notes)


def _instead(setting: Setting, system: System | None, inputs: Sequence[str], reason: str) -> Fit | None:
    """Of data on a grid. What a latent field refuses or finds no law in, the weak form may still fit."""
    with suppress(InputError):
        found = _latent_fit(
            setting._replace(survey=(survey := shortened(setting.survey))), system, inputs, reason
        )
        note = f"The frames were first averaged in groups, down to {survey.records[0].sizes['t']}."
        if found.status != "none":
            return found if survey is setting.survey else replace(found, notes=(*found.notes, note))
    return None


def _is_better(latent: Fit, weak: Fit) -> bool:
    """Where the weak form's derivatives are unreliable, so is its status."""
    is_coarse = any(one.posterior.diagnostics.coverage.coarse_axes for one in weak.solutions)
    return is_coarse or STATUSES.index(latent.status) <= STATUSES.index(weak.status)


@one_blas_thread()
def fit(
    data: Any,
    ansatz: Any = None,
    *,
    periodic: Names = (),
    inputs: Names = (),
    constants: Mapping[str, Any] | None = None,
    vectors: Mapping[str, Any] | None = None,
    geometry: str | None = None,
    steady_force: bool = False,
    pointwise: bool = False,
    accuracy: int | None = None,
    evidence: Evidence | None = None,
    boundary: Any = None,
    instrument: Mapping[str, Any] | None = None,
    beside: Sequence[Any] = (),
    **reading: Any,
) -> Fit:
    """Estimate the transformation of every term of an ansatz.

    Args:
        data: A path, Dataset, DataArray or DataFrame, a list of them for several runs of one system, or an
            `Experiment`.
        ansatz: A sympy equation, a list of them, or text. None takes the built-in ansatz, of first or,
            if that fails, second order in time.
        periodic: Space axes that wrap around. Without it, a few points are lost at their ends.
        inputs: With the built-in ansatz, fields that get no equation of their own.
        constants: A number for each that is fixed, and a pair for each that is bounded: {"K": 1, "m": (0,
            4)}.
        vectors: The components of each, as in {"V": ["u", "v"]}. With no ansatz, a flow is found by itself.
        geometry: "polar" or "spherical" along a radius, "sphere" in latitude and longitude, or "cartesian".
        steady_force: Allow for a force of unknown shape on the first vector, which does not change in time.
        pointwise: The paper's method: plain stencils, with no windows and no correction for noise.
        accuracy: The accuracy of the stencils, instead of the one that the data chooses.
        evidence: "weak" for the weak form or "latent" for a latent field. By default the sampling decides.
        boundary: Walls that are known, as for `simulate`. Only a latent field has use for them.
        instrument: What is known of it, as in {"blur": 1.5} or {"dark": frame}. Its ordinary flaws are tried
            anyway.
        beside: Other ansätze whose terms serve as instruments, as in `compare`.
        reading: `field`, `dims` and `spacing`, as for `load`.
    """
    check_evidence(evidence)
    wants_stencils = bool(evidence == "weak" or pointwise or accuracy)
    given, inputs = (
        observed(
            data,
            periodic=periodic,
            as_grid=wants_stencils,
            instrument=instrument,
            names=str(ansatz),
            **reading,
        ),
        names_in(inputs),
    )
    _check(given.records, inputs, accuracy)
    given = _arranged(given, vectors, geometry)
    if constants and ansatz is None:
        raise InputError("Constants can be fixed or bounded only in an ansatz. Declare one that has them.")
    if system := None if ansatz is None else system_of(ansatz, given.scope, constants):
        _check_controls(given, system)
        check_agreement(system.constants, system.scope, units_in(given.records, system.scope))
        system = system._replace(rivals=_rivals(beside, given))
        own = {one.name: one for one in (*given.vectors, *system.scope.vectors)}
        given = replace(given, vectors=tuple(own.values())) if own else given
    remarks: tuple[str, ...] = ()
    if isinstance(given, Survey) and is_flow(given) and evidence != "latent":
        given, remarks = on_grids(given)[0], (GRIDDED_NOTE,)
    if isinstance(given, Experiment):
        given = given if system else with_flows(given)
        given = with_steady_force(given) if steady_force else given
    need = f"{system.hidden[0]} was not measured" if system and system.hidden else None
    need = need or ("the samples lie on no grid" if isinstance(given, Survey) else None)
    if wants_stencils and (need or evidence == "latent"):
        raise InputError(
            f"A latent field is needed, as {need or 'it was asked for'}, and it has no stencils. "
            'Leave out evidence="weak", pointwise and accuracy.'
        )
    if isinstance(given, Survey) or need or evidence == "latent":
        return _latent_fit(Setting(as_survey(given), boundary), system, inputs, need or "it was asked for")
    reason = None if wants_stencils or remarks or eliminates(given.scope) else why_latent(given)
    if reason and (found := _instead(Setting(as_survey(given), boundary), system, inputs, reason)):
        return found
    weak = _weak_fit(given, system, inputs, pointwise, accuracy, GRIDDED_STRETCH if remarks else 1.0)
    weak = replace(weak, notes=(*remarks, *weak.notes))
    if any(
        wall != "periodic"
        for wall in (boundary.values() if isinstance(boundary, Mapping) else [boundary])
        if wall is not None
    ):
        weak = replace(
            weak, notes=(*weak.notes, "The weak form needs no walls, so the declared ones were not used.")
        )
    if (
        wants_stencils
        or reason
        or weak.status == "identified"
        or weak.solutions[0].forces
        or not is_thin(given)
    ):
        return weak
    found = _instead(
        Setting(as_survey(given), boundary, True), system, inputs, "the weak form could not settle the law"
    )
    return found if found and _is_better(found, weak) else weak


def discover(
    data: Any, ansatz: Any = None, *, periodic: Names = (), templates: Templates = (), **options: Any
) -> Model:
    """Find the equation behind the data: `fit(data, ansatz, ...).select().closed_form(templates)`."""
    return fit(data, ansatz, periodic=periodic, **options).select().closed_form(templates)
