"""Whether the sampling of a record calls for a latent field."""

from math import prod

import numpy as np

from symid.inference.choices import FEW
from symid.latent.design import MAX_WORK
from symid.latent.inverse_problem import MAX_SAMPLES, MAX_SPACE_AXES
from symid.observation.choices import LONG_LOG
from symid.observation.observations import Observations
from symid.observation.run import Run

# From one frame to the next, a field that changes by this share of its spread is too far on for a stencil.
LEAP = 0.25
# With up to so many probes on a line, a law that the weak form cannot identify is tried on a latent field.
SOME_PROBES = 32
# A long log is averaged down to so many frames, which take seconds.
BINNED_FRAMES = 1000
# A series of fewer samples leaves the weak form too few windows.
SHORT_SERIES = 48


def _why_run_is_sparse(run: Run) -> str | None:
    frames, *points = map(len, run.domain.points)
    is_large = min(frames, LONG_LOG) * prod(points) > MAX_SAMPLES or len(points) > MAX_SPACE_AXES
    # A plane on which a single element would spend all the work is fine enough for the weak form.
    if is_large or (len(points) > 1 and prod(points) ** 3 > MAX_WORK):
        return None
    if not points and frames < SHORT_SERIES:
        return f"the series has only {frames} samples"
    if points and min(points) < FEW:
        return f"there are only {min(points)} probes along an axis"
    for name, field in run.samples.items() if points and frames < FEW else ():
        values = np.ma.masked_invalid(np.asarray(field, dtype=float).reshape(frames, -1))
        change = (np.ma.diff(values, axis=0) ** 2).mean(axis=1).filled(0).max()
        if change - 2 * run.measurement.noise[str(name)].variance > LEAP**2 * values.var():
            return f"the field changes much between its {frames} frames"
    return None


def why_sparse(observations: Observations) -> str | None:
    """Why no run can be differentiated, or None if some can."""
    if not observations.is_gridded:
        return "the samples lie on no grid"
    has_frames = observations.particles and observations.records[0].sizes["t"] >= FEW
    if observations.complex_fields or observations.is_interpolated or has_frames:
        return None
    reasons = map(_why_run_is_sparse, observations.runs)
    return first if (first := next(reasons)) and all(reasons) else None


def is_coarsely_sampled(observations: Observations) -> bool:
    """Whether they are a line of rather few probes or frames, which a latent field fits in seconds."""
    if not observations.is_gridded or observations.complex_fields or observations.other_runs:
        return False
    shapes = [list(map(len, run.domain.points)) for run in observations.runs]
    return all(len(shape) == 2 and (shape[1] <= SOME_PROBES or shape[0] < FEW) for shape in shapes)


def shortened(observations: Observations) -> Observations:
    """Average the frames of a long grid in groups."""
    is_long = observations.is_gridded and max(run.sizes["t"] for run in observations.records) > LONG_LOG
    return observations.binned(BINNED_FRAMES) if is_long else observations
