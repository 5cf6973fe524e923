"""The entry points: `fit`, and `discover`, which takes every step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from sympy.core.function import AppliedUndef

from symid.data import controls_of
from symid.discovery.delays import unknown_lags
from symid.discovery.evidence import is_better, latent_fit, latent_instead, weak_fit
from symid.discovery.fit import Fit
from symid.discovery.latent_problems import Setting
from symid.discovery.provenance import units_in
from symid.discovery.templates import Templates
from symid.discovery.vector_readings import with_flows, with_signs_of_data, with_steady_force
from symid.errors import InputError
from symid.latent.sampling import Evidence, check_evidence, is_thin, why_latent
from symid.model.dimensions import check_agreement
from symid.model.model import Model
from symid.observation.experiment import Experiment, Names, names_in
from symid.observation.flow_samples import GRIDDED_NOTE, GRIDDED_STRETCH, is_flow, on_grids
from symid.observation.scoping import check_controls, declared_vectors, geometry_of
from symid.observation.survey import Survey, as_survey, observed
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.hidden import System, system_of
from symid.symbolic.solenoidal import eliminates
from symid.threads import one_blas_thread
from symid.weakform.design import MAX_ACCURACY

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
        return latent_fit(Setting(as_survey(given), boundary), system, inputs, need or "it was asked for")
    reason = None if wants_stencils or remarks or eliminates(given.scope) else why_latent(given)
    if reason and (found := latent_instead(Setting(as_survey(given), boundary), system, inputs, reason)):
        return found
    weak = weak_fit(given, system, inputs, pointwise, accuracy, GRIDDED_STRETCH if remarks else 1.0)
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
    found = latent_instead(
        Setting(as_survey(given), boundary, True), system, inputs, "the weak form could not settle the law"
    )
    return found if found and is_better(found, weak) else weak


def discover(
    data: Any, ansatz: Any = None, *, periodic: Names = (), templates: Templates = (), **options: Any
) -> Model:
    """Find the equation behind the data: `fit(data, ansatz, ...).select().closed_form(templates)`."""
    return fit(data, ansatz, periodic=periodic, **options).select().closed_form(templates)
