"""The entry points: `fit`, and `discover`, which takes every step."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from symid.discovery import libraries
from symid.discovery.delays import SourceFor, declared_with_delays
from symid.discovery.driver import PilotFit, Solution, pilot_fits, solutions_of, with_terms_that_matter
from symid.discovery.fit import Fit
from symid.discovery.latent_problems import Setting, builtin_solution, declared_solution
from symid.discovery.templates import Templates
from symid.errors import InputError
from symid.inference import time_order
from symid.inference.verdict import STATUSES
from symid.latent.sampling import Evidence, check_evidence, is_thin, shortened, why_latent
from symid.model.model import Model
from symid.observation.experiment import Experiment, Names, names_in
from symid.observation.measurement import Measurement
from symid.observation.survey import Survey, as_survey, observed
from symid.symbolic.canonical import canonical
from symid.symbolic.hidden import System, system_of
from symid.symbolic.library import Library
from symid.threads import one_blas_thread
from symid.weakform.design import MAX_ACCURACY
from symid.weakform.source import WeakForm

# A central difference in time needs a frame on each side.
MIN_FRAMES = 3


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


def _builtin_fit(experiment: Experiment, inputs: Sequence[str], source_for: SourceFor) -> Fit:
    """A law of first order in time for each field, perhaps with a source, or else one of second order."""

    def pilots(fields: list[str], order: int, source: bool = False) -> list[PilotFit]:
        some = [libraries.builtin(experiment, field, order, source) for field in fields]
        return pilot_fits(source_for(some), some) if some else []

    fields = libraries.evolving_fields(experiment.runs[0].samples, inputs)
    best: dict[str, Solution] = dict(zip(fields, solutions_of(pilots(fields, 1)), strict=True))
    # Beside fields that change, one that does not is an input.
    best = {field: one for field, one in best.items() if not one.posterior.diagnostics.is_static} or best
    unsettled = [field for field, one in best.items() if time_order.is_unsettled(one.posterior)]
    driven = [
        f
        for f in unsettled
        if time_order.may_have_source(best[f].posterior, libraries.uniform_share(experiment, f))
    ]
    for field, one in zip(driven, solutions_of(pilots(driven, 1, source=True)), strict=True):
        if time_order.has_source(one.posterior):
            best[field] = one
            unsettled.remove(field)
    # Only a promising law is worth a second reading of a large movie.
    promising = {
        field: second
        for field, second in zip(unsettled, pilots(unsettled, 2), strict=True)
        if time_order.is_promising(second.estimate, best[field].posterior)
    }
    for field, second in zip(promising, solutions_of(list(promising.values())), strict=True):
        if time_order.is_better(second.posterior, best[field].posterior):
            best[field] = second
    return Fit(experiment, list(map(with_terms_that_matter, best.values())))


def _refuse_controls(experiment: Experiment, declared: Sequence[Library]) -> None:
    """The name of a scalar that differs between the runs surely does not mean one unknown for all."""
    for name in (name for one in declared for term in one.terms for name in re.findall(r"\w+", term.name)):
        if len({run.controls.get(name) for run in experiment.runs}) > 1:
            field = experiment.scope.fields[0]
            raise InputError(
                f"{name} is a scalar that differs between the runs, but the ansatz would fit it as one "
                "unknown. Rename the unknown, or make the scalar a field of each run, as in "
                f"run.assign({name}=run.{name} + 0*run.{field})."
            )


def _declared_fit(experiment: Experiment, ansatz: Any, source_for: SourceFor) -> Fit:
    declared, delays = declared_with_delays(experiment, canonical(ansatz, experiment.scope), source_for)
    _refuse_controls(experiment, declared)
    every = [libraries.with_instruments(experiment, library) for library in declared]
    other_delays = [rival for profile in delays for rival in profile.rivals]
    solutions = [
        replace(one, posterior=replace(one.posterior, rivals=[*one.posterior.rivals, *other_delays]))
        for one in solutions_of(pilot_fits(source_for(every), every))
    ]
    return Fit(experiment, solutions, delays)


def _weak_fit(
    experiment: Experiment, ansatz: Any, inputs: Sequence[str], pointwise: bool, accuracy: int | None
) -> Fit:
    as_fitted = experiment.in_pieces().remeasured(
        (lambda m: m.whitened(0)) if pointwise else Measurement.without_rounding_noise
    )

    def source_for(some: Sequence[Library]) -> WeakForm:
        return WeakForm.of(as_fitted, some, not pointwise, accuracy)

    if ansatz is None:
        return _builtin_fit(experiment, inputs, source_for)
    return _declared_fit(experiment, ansatz, source_for)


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
    pointwise: bool = False,
    accuracy: int | None = None,
    evidence: Evidence | None = None,
    boundary: Any = None,
    instrument: Mapping[str, Any] | None = None,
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
        pointwise: The paper's method: plain stencils, with no windows and no correction for noise.
        accuracy: The accuracy of the stencils, instead of the one that the data chooses.
        evidence: "weak" for the weak form or "latent" for a latent field. By default the sampling decides.
        boundary: Walls that are known, as for `simulate`. Only a latent field has use for them.
        instrument: What is known of it, as in {"blur": 1.5} or {"dark": frame}. Its ordinary flaws are tried
            anyway.
        reading: `field`, `dims` and `spacing`, as for `load`.
    """
    check_evidence(evidence)
    wants_stencils = bool(evidence == "weak" or pointwise or accuracy)
    given, inputs = (
        observed(data, periodic=periodic, as_grid=wants_stencils, instrument=instrument, **reading),
        names_in(inputs),
    )
    _check(given.records, inputs, accuracy)
    system = None if ansatz is None else system_of(ansatz, given.scope)
    need = f"{system.hidden[0]} was not measured" if system and system.hidden else None
    need = need or ("the samples lie on no grid" if isinstance(given, Survey) else None)
    if wants_stencils and (need or evidence == "latent"):
        raise InputError(
            f"A latent field is needed, as {need or 'it was asked for'}, and it has no stencils. "
            'Leave out evidence="weak", pointwise and accuracy.'
        )
    if isinstance(given, Survey) or need or evidence == "latent":
        return _latent_fit(Setting(as_survey(given), boundary), system, inputs, need or "it was asked for")
    reason = None if wants_stencils else why_latent(given)
    if reason and (found := _instead(Setting(as_survey(given), boundary), system, inputs, reason)):
        return found
    weak = _weak_fit(given, ansatz, inputs, pointwise, accuracy)
    if boundary is not None:
        weak = replace(
            weak, notes=(*weak.notes, "The weak form needs no walls, so the declared ones were not used.")
        )
    if wants_stencils or reason or weak.status == "identified" or not is_thin(given):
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
