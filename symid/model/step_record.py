"""The record of a law that was fitted to steps, with its random force and the effects of tracking."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xarray as xr
from msgspec.structs import replace

from symid.evidence.force import RandomForce
from symid.inference.choices import DEVIATIONS_FOR_95, FEW
from symid.model.derivation import with_interval
from symid.model.edits import checksum
from symid.model.refitted import record_of_prediction
from symid.model.schema import ModelRecord, Provenance
from symid.steps.assessment import StepAssessment
from symid.steps.likelihood import DIFFUSION, NUGGET
from symid.steps.motion import PER_AXIS


def _force(log_diffusivity: float, error: float, field: xr.DataArray, is_density: bool) -> RandomForce:
    """Its strength is √(2D) for a series. On a density it is conserved, with √(2Du) by Dean's equation."""
    values = field.values[np.isfinite(field.values)]
    levels = np.linspace(values.min(), values.max(), FEW if is_density else 2)
    shapes, mean = (levels, values.mean()) if is_density else (np.ones(2), 1.0)
    logs = log_diffusivity + DEVIATIONS_FOR_95 * error * np.array([0, -1, 1])
    # Steps of noise alone leave it unbounded, and a saved model has only finite numbers.
    factors = np.sqrt(2 * np.exp(np.minimum(logs, np.log(np.finfo(np.float32).max))))
    strength, *interval = (factors * np.sqrt(mean)).tolist()
    value, low, high = np.outer(factors, np.sqrt(shapes)).tolist()
    return RandomForce(
        strength, interval, is_density, 0.0, not is_density, levels.tolist(), value, low, high, 0.0, 0.0
    )


def _notes(assessment: StepAssessment, forces: Mapping[str, RandomForce]) -> Iterator[str]:
    steps = assessment.tracked.steps
    if assessment.tracked.is_series:
        for name, force in forces.items():
            diffusivity = with_interval(force.strength**2 / 2, [end**2 / 2 for end in force.interval])
            yield f"The diffusivity of {name} is half the square of its random force: {diffusivity}."
        return
    count = int(steps.is_first.sum())
    yield (
        f"u is the particles' number density. Its law was fitted to {steps.is_counted.sum():,} steps in "
        f"{count:,} track{'s' * (count > 1)}."
    )
    if assessment.fit.values[-1] < 0:
        yield "Particles vanish at a steady rate. Death and bleaching cannot be told apart."


def record_of_steps(
    assessment: StepAssessment,
    provenance: Provenance,
    samples: xr.Dataset,
    dropped: Mapping[str, Sequence[str]],
) -> ModelRecord:
    """`samples` are those of the first run. `dropped` has, by left side, the terms that were left out."""
    fit, tracked, scope = assessment.fit, assessment.tracked, assessment.law.scope
    logs, slopes = fit.values[DIFFUSION:-1:PER_AXIS], fit.directions[DIFFUSION:-1:PER_AXIS]
    if not tracked.is_series:
        logs, slopes = logs.mean(keepdims=True), slopes.mean(axis=0, keepdims=True)
    forces = {
        name: _force(log, np.sqrt(slope @ fit.covariance @ slope), samples[name], not tracked.is_series)
        for name, log, slope in zip(scope.fields, logs, slopes, strict=True)
    }
    noise = np.sqrt(tracked.fit.parameters[:, NUGGET].clip(0)) * tracked.is_series
    provenance = replace(
        provenance,
        noise=dict(zip(scope.fields, noise.tolist(), strict=False)),
        ranges={name: [force.at[0], force.at[-1]] for name, force in forces.items()},
        notes=[*provenance.notes, *_notes(assessment, forces)],
        instrument=[*provenance.instrument, *tracked.effects],
        evidence="steps",
    )
    names = {constant: constant.name for constant in assessment.law.constants}
    record = record_of_prediction(assessment, provenance, names, dropped)
    forced = [replace(e, random_force=forces[e.lhs.removesuffix("_t")]) for e in record.equations]
    return replace(record, equations=[replace(e, checksum=checksum(e)) for e in forced])
