"""A model against one run: by simulation, or where the run is too sparse for that, by prediction."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sympy

from symid.data.units import with_units_of
from symid.errors import InputError
from symid.inference.effects import Effect
from symid.latent.sampling import is_thin, shortened, why_latent
from symid.model.as_measured import blurred, evenly_lit, widths_of
from symid.model.running import Runnable, at_controls, control_values, forces_of, forcings_of, recovered
from symid.model.scaled_law import scaled_law
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.observation.experiment import Experiment, Run, names_in
from symid.observation.flow_samples import is_flow, on_grids
from symid.observation.survey import Survey, as_survey, observed
from symid.threads import one_blas_thread
from symid.validation import Validation, validate
from symid.validation.fluctuations import validate_fluctuations
from symid.validation.prediction import validate_by_prediction

_FOR_PREDICTION = ("periodic", "boundary", "span")


def _by_simulation(model: Runnable, run: Run, options: dict[str, Any]) -> Validation:
    values = control_values(model, run.samples, {})

    def as_seen(equations: list[sympy.Eq]) -> list[sympy.Eq]:
        own = blurred(at_controls(equations, values), widths_of(model.record), model.record.scope)
        return own and [*own, *model.constraints]

    if model.record.evidence == "increments":
        options = model.settings({"noise": model.record.noise} | options)
        return validate_fluctuations(
            as_seen(model.conservation_form), forcings_of(model.record), run, **options
        )
    if not all(isinstance(equation.lhs, sympy.Derivative) for equation in model.symbolic):
        # A map's own chaos looks like noise, so only the fit's residual could measure that.
        options = {"noise": model.record.noise} | options
    if model.record.covariance is not None:
        options = {"draw": lambda generator: as_seen(model.draw(generator) or [])} | options
    if (lit := evenly_lit(run.samples, model.record)) is not run.samples:
        run = run.with_samples(lit)
    if (forces := forces_of(model.record)) and forces[0] not in run.samples:
        force = recovered(model, run, "force", {}).reindex_like(run.samples)
        run = run.with_samples(
            run.samples.assign(force.broadcast_like(run.samples).transpose(*run.domain.names))
        )
    return validate(as_seen(model.conservation_form), run, **model.settings(options))


@one_blas_thread()
def _by_prediction(model: Runnable, survey: Survey, options: Mapping[str, Any]) -> Validation:
    record, present = model.record, survey.scope.fields
    if unused := [name for name in options if name not in _FOR_PREDICTION]:
        raise InputError(
            f"These samples are predicted, not simulated, so {unused[0]}= has no use. Leave it out."
        )
    if survey.scope.space != tuple(record.axes):
        axes = (", ".join(own) or "none" for own in (record.axes, survey.scope.space))
        raise InputError("The model's space axes are {}, but those of the data are {}.".format(*axes))
    sums = {name: own for name, own in record.measured.items() if name in present}
    sums |= {name: {name: 1.0} for name in record.fields if name in present}
    if absent := [name for name in record.measured or record.fields if name not in present]:
        raise InputError(f"The model needs the field {absent[0]}, but the data has {', '.join(present)}.")
    boundary = options.get("boundary")
    walls = boundary if isinstance(boundary, Mapping) else dict.fromkeys(record.axes, boundary)
    periodic = {*survey.periodic, *names_in(options.get("periodic", record.periodic))}
    periodic = {axis for axis in periodic if not walls.get(axis)} | {
        a for a in walls if walls[a] == "periodic"
    }
    law = scaled_law(
        record, at_controls(model.symbolic, control_values(model, survey.records[0], {})), model.symbols
    )
    return validate_by_prediction(
        law,
        replace(Survey.of(survey.records, tuple(sorted(periodic))), instrument=survey.instrument),
        sums,
        boundary,
        options.get("span"),
    )


def _judged(model: Runnable, given: Experiment | Survey, options: dict[str, Any]) -> Validation:
    record = model.record
    is_hidden = record.measured and not set(record.fields) <= set(given.scope.fields)
    if isinstance(given, Survey) and is_flow(flow := replace(given, vectors=record.scope.vectors)):
        gridded, errors = on_grids(flow)
        result = _by_simulation(model, gridded.runs[0], {"noise": errors} | options)
        result.notes.append("The samples were put on a grid, whose error counts as its noise.")
        return result
    if isinstance(given, Survey) or is_hidden:
        return _by_prediction(model, as_survey(given), options)
    if not (record.accuracy or record.constraints or record.evidence == "increments") and (
        why_latent(given) or (record.evidence == "latent" and is_thin(given))
    ):
        # What a latent field refuses, a simulation may still test.
        with suppress(InputError):
            return _by_prediction(model, shortened(as_survey(given)), options)
    return _by_simulation(model, given.runs[0], options)


def _calibrations(record: ModelRecord) -> list[str]:
    """The declared effects that change a record's values, and that a model does not keep."""
    kinds = (Effect.OFFSETS, Effect.GAINS, Effect.FLICKER, Effect.BLEACHING)
    return [one.effect for one in record.instrument if one.declared and one.effect in kinds]


def validated(model: Runnable, data: Any, options: dict[str, Any]) -> Validation:
    options = dict(options)
    instrument, is_list = options.pop("instrument", None), isinstance(data, list | tuple)
    given = (
        None
        if is_list
        else Experiment((data,))
        if isinstance(data, Run)
        else observed(
            data, instrument=instrument, names=" ".join(model.record.measured or model.record.fields)
        )
    )
    if given is None or len(given.records) > 1:
        raise InputError(
            "validate takes one run. Pass them one at a time: [model.validate(r) for r in "
            "symid.as_runs(data)]."
        )
    notes = check_units(model.record, given.records[0])
    if (instrument is None and not isinstance(data, Run | Experiment | Survey)) and (
        declared := _calibrations(model.record)
    ):
        notes.append(
            f"The fit was corrected for {declared[0]}. If this record needs that too, pass instrument=."
        )
    result = _judged(model, given, options)
    if forces_of(model.record):
        notes.append(
            "The steady force was recovered from this record, so only what changes in time is tested."
        )
    result.notes = [*notes, *result.notes]
    for shown in filter(None, (result.observed, result.simulated, result.held_out)):
        with_units_of(shown, given.records[0])
    return result
