"""Which source of evidence a record calls for."""

from math import prod
from typing import Literal, get_args

import numpy as np

from symid.errors import InputError
from symid.inference.choices import FEW_PROBES
from symid.latent.design import FEW_FRAMES
from symid.latent.problem import MAX_SAMPLES, MAX_SPACE_AXES
from symid.observation.experiment import PILOT_RUNS, Experiment, Run
from symid.observation.survey import Survey

Evidence = Literal["weak", "latent"]

# From one frame to the next, a field that changes by this share of its spread is too far on for a stencil.
LEAP = 0.25
# With up to so many probes on a line, a law that the weak form cannot identify is tried on a latent field.
SOME_PROBES = 32
# A record of more frames than the first number is then averaged down to the second, which takes seconds.
LONG_RECORD, BINNED_FRAMES = 3000, 1000
# A series of fewer samples leaves the weak form too few windows.
SHORT_SERIES = 48
# A plane of more points is fine enough for the weak form, and too large for a latent field.
MOST_PLANE_POINTS = 900


def check_evidence(evidence: str | None) -> None:
    if evidence not in (None, *get_args(Evidence)):
        raise InputError(
            f'The evidence is "weak" or "latent", not {evidence!r}. Leave it out to let the data choose.'
        )


def _why_sparse(run: Run) -> str | None:
    frames, *points = [run.samples.sizes[axis] for axis in run.domain.names]
    if (
        min(frames, LONG_RECORD) * prod(points) > MAX_SAMPLES
        or len(points) > MAX_SPACE_AXES
        or (len(points) > 1 and prod(points) > MOST_PLANE_POINTS)
    ):
        return None
    if not points and frames < SHORT_SERIES:
        return f"the series has only {frames} samples"
    if points and min(points) < FEW_PROBES:
        return f"there are only {min(points)} probes along an axis"
    for name, field in run.samples.items() if points and frames < FEW_FRAMES else ():
        values = np.ma.masked_invalid(np.asarray(field, dtype=float).reshape(frames, -1))
        change = (np.ma.diff(values, axis=0) ** 2).mean(axis=1).filled(0).max()
        if change - 2 * run.measurement.noise[str(name)].variance > LEAP**2 * values.var():
            return f"the field changes much between its {frames} frames"
    return None


def is_thin(experiment: Experiment) -> bool:
    """Whether it is a line of rather few probes or frames, which a latent field fits in seconds."""
    shapes = [[run.samples.sizes[axis] for axis in run.domain.names] for run in experiment.runs]
    is_line = all(len(shape) == 2 and (shape[1] <= SOME_PROBES or shape[0] < FEW_FRAMES) for shape in shapes)
    return is_line and not experiment.complex_fields and len(shapes) <= PILOT_RUNS


def why_latent(experiment: Experiment) -> str | None:
    """Why no run of gridded data can be differentiated, or None if some can."""
    if experiment.complex_fields or (experiment.particles and len(experiment.records[0].t) >= FEW_FRAMES):
        return None
    reasons = []
    for run in experiment.runs:
        if not (reason := _why_sparse(run)):
            return None
        reasons.append(reason)
    return reasons[0]


def shortened(survey: Survey) -> Survey:
    is_long = any(record.sizes.get("t", 0) > LONG_RECORD for record in survey.records)
    return survey.binned(BINNED_FRAMES) if is_long else survey
