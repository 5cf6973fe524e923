"""A model against one run: what the validator needs to know of it, and of its instrument."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.units import with_units_of
from symid.errors import InputError
from symid.instrument.detector import Flicker, Gains, Offsets
from symid.instrument.instrument import Instrument
from symid.instrument.lighting import Bleaching
from symid.model.running import (
    Runnable,
    at_controls,
    control_values,
    forces_of,
    forcings_of,
    recovered,
    with_known_walls,
)
from symid.model.scaled_law import scaled_law
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.observation.flow_samples import is_scattered_flow, on_grids
from symid.observation.observations import Observations
from symid.observation.regions.declared import declared_region
from symid.observation.run import Run
from symid.validation import Validation
from symid.validation.api import predictors_for, validate_law
from symid.validation.predictor import NumericLaw, Options


def _numeric_law(model: Runnable, observations: Observations) -> NumericLaw:
    record, scope = model.record, observations.scope
    values = control_values(model, observations.records[0], {})
    symbolic = at_controls(model.symbolic, values)
    needs_grid = observations.is_gridded and (record.accuracy or record.constraints)
    scaled = None if needs_grid else cache(partial(scaled_law, record, symbolic, scope))
    equations = [*at_controls(model.conservation_form, values), *model.constraints]
    return NumericLaw(equations, record.evidence, forcings_of(record), scaled, record.measured)


def _defaults(model: Runnable, observations: Observations) -> dict[str, Any]:
    """The options that the fit suggests."""
    record, defaults = model.record, model.settings({})
    values = control_values(model, observations.records[0], {})
    is_map = not all(isinstance(equation.lhs, sympy.Derivative) for equation in model.symbolic)
    if is_map or record.has_force:
        # Chaos or a force looks like noise, so only the fit's residual could measure that.
        declared = observations.instrument.size("noise")
        defaults["noise"] = {name: declared or level for name, level in record.noise.items()}
    if not record.has_force:
        # A fit may wrap two walls that hold the same value, which a forecast must tell from a seam.
        del defaults["wraps"]
    if record.covariance is not None:
        defaults["draw"] = lambda random: [*at_controls(model.draw(random) or [], values), *model.constraints]
    return defaults


def _with_steady_force(model: Runnable, observations: Observations) -> Observations:
    """With the steady force that the law needs for this run, as one more field."""
    run, forces = observations.runs[0], forces_of(model.record)
    if not forces or forces[0] in run.samples:
        return observations
    force = recovered(model, run, "force", {}).reindex_like(run.samples)
    samples = run.samples.assign(force.broadcast_like(run.samples).transpose(*run.domain.names))
    return replace(observations, runs=(run.with_samples(samples),))


def read_run(data: Any, names: str, instrument: Any) -> Observations:
    """The one run of some data, with its fields called as in `names`."""
    is_list = isinstance(data, list | tuple)
    if isinstance(data, Run):
        data = Observations((data,), is_gridded=data.is_gridded)
    if is_list or len((observations := Observations.of(data, instrument=instrument, names=names)).runs) > 1:
        raise InputError(
            "validate takes one run. Pass them one at a time: "
            "[model.validate(r) for r in symid.as_runs(data)]."
        )
    return observations


def in_region_of(record: ModelRecord, observations: Observations, where: Any, crops: bool) -> Observations:
    """The samples in the declared region, or else in the model's. One that was found is found anew."""
    if where is not None:
        return observations.within(declared_region(where, observations.records), crops)
    if observations.region or record.region.share == 1 and not record.region.is_found:
        return observations
    return (
        observations.surveyed(crops) if record.region.is_found else observations.within(record.region, crops)
    )


def longest_run_in_region(
    record: ModelRecord, observations: Observations, options: dict[str, Any]
) -> Observations:
    """It takes the option where= out."""
    has_walls = record.walls or record.experiment or options.get("boundary")
    inside = in_region_of(record, observations, options.pop("where", None), not has_walls)
    return replace(inside, runs=(max(inside.runs, key=lambda run: run.samples["t"].size),))


def notes_on_calibrations(record: ModelRecord) -> list[str]:
    """A reminder of a declared effect that changes a record's values, and that a model does not keep."""
    calibrations = {effect.name for effect in (Offsets, Gains, Flicker, Bleaching)}
    declared = [
        entry.effect for entry in record.instrument if entry.declared and entry.effect in calibrations
    ]
    return [
        f"The fit was corrected for {name}. If this record needs that too, pass instrument=."
        for name in declared[:1]
    ]


def validated(
    model: Runnable, data: Any, options: Mapping[str, Any], needs_verdict: bool = True
) -> Validation:
    """The validation of a model on one run, seen through its instrument unless another is declared."""
    record, options = model.record, dict(options)
    names, instrument = " ".join(record.measured or record.fields), options.pop("instrument", None)
    observations = longest_run_in_region(record, read_run(data, names, instrument), options)
    evolving = {call.name for equation in model.symbolic for call in equation.lhs.atoms(AppliedUndef)}
    driving = observations.uniform_fields({*record.fields} - evolving - record.measured.keys())
    observations = observations.with_exact_inputs(driving)
    notes, defaults = check_units(record, observations.records[0]), _defaults(model, observations)
    if instrument is None and not isinstance(data, Run | Observations):
        notes += notes_on_calibrations(record)
    observations = observations.seen_through(Instrument.restored(record.instrument, record.scope))
    if not observations.is_gridded and is_scattered_flow(
        flow := replace(observations, vectors=record.scope.vectors)
    ):
        observations, defaults["noise"] = on_grids(flow)
        notes.append("The samples were put on a grid, whose error counts as its noise.")
    if forces_of(record):
        notes.append(
            "The steady force was recovered from this record, so only what changes in time is tested."
        )
    options = with_known_walls(record, observations.records[0], options)
    law = _numeric_law(model, observations)
    validation = validate_law(law, _with_steady_force(model, observations), options, defaults, needs_verdict)
    validation.notes = [*notes, *validation.notes]
    for shown in filter(None, (validation.observed, validation.simulated, validation.held_out)):
        with_units_of(shown, observations.records[0])
    return validation


def prediction_errors(models: Sequence[Runnable], observations: Observations) -> list[float]:
    """The error with which each model predicts the same samples of the first run, in the same way.

    It is relative to their spread, and infinite for a model that gives no prediction.
    """
    observations, errors = replace(observations, runs=observations.runs[:1]), [np.inf] * len(models)
    laws = [_numeric_law(model, observations) for model in models]
    kind = predictors_for(laws, observations)[0]
    for place, (model, law) in enumerate(zip(models, laws, strict=True)):
        with suppress(InputError, np.linalg.LinAlgError):
            options = with_known_walls(model.record, observations.records[0], _defaults(model, observations))
            error = kind(law, observations, Options(**options)).error()
            errors[place] = error if np.isfinite(error) else np.inf
    return errors
