"""Chooses the starting time and the output times of `symid simulate`."""

import math

import numpy as np
import xarray as xr

from symid.errors import InputError
from symid.operators.rounding import STEP_ROUNDING
from symid.simulation.system import EvolutionSystem

# Where the file gives no time step, or one that is too long for the run.
DEFAULT_FRAMES = 101
# Unless --frames says otherwise, frames are skipped to stay within these: at most 200 MB of real values.
USUAL_FRAMES, USUAL_VALUES = 5001, 25_000_000
# The result is held in memory, where this many real values take 4 GB. Each frame costs at least a step.
MOST_FRAMES, MOST_VALUES = 1_000_000, 500_000_000


def start_time(data: xr.Dataset, delay: float, wanted: float | None) -> float:
    """The time of the frame nearest to `wanted`. By default the first that has the history for a delay."""
    times = data["t"].values
    step = _step_of(times) or 0.0
    if wanted is None:
        wanted = min(times[0] + delay, times[-1])
        return float(times[np.searchsorted(times, wanted - STEP_ROUNDING * step)])
    if wanted == math.inf:
        return float(times[-1])
    if not times[0] - step / 2 <= wanted <= times[-1] + step / 2:
        raise InputError(
            f"--from {wanted:g} is outside the file, whose frames run from t = {times[0]:g} to {times[-1]:g}."
        )
    return float(times[np.abs(times - wanted).argmin()])


def even_times(start: float, until: float, frames: int | None) -> np.ndarray:
    if until <= start:
        raise InputError(f"--until {until:g} is not after the start, t = {start:g}. Give a later time.")
    return np.linspace(start, until, frames or DEFAULT_FRAMES)


def output_times(
    data: xr.Dataset, system: EvolutionSystem, start: float, until: float, frames: int | None
) -> np.ndarray:
    """From `start` to `until`, by default at the file's own step. A map has only whole steps."""
    per_frame = len(system.fields) * math.prod(data.sizes[axis] for axis in system.space)
    if frames and frames > (most := min(MOST_FRAMES, MOST_VALUES // per_frame)):
        raise InputError(f"--frames {frames} would not fit in memory. On this grid, give at most {most}.")
    usual = max(min(USUAL_FRAMES, USUAL_VALUES // per_frame), 2)
    even = even_times(start, until, frames or min(DEFAULT_FRAMES, usual))
    if system.map_step:
        steps = math.floor((until - start) / system.map_step + STEP_ROUNDING)
        return start + system.map_step * np.unique(np.linspace(0, steps, frames or usual).round())
    step = _step_of(data["t"].values)
    if frames or step is None or step > until - start or (until - start) / step > MOST_FRAMES:
        return even
    step *= math.ceil((until - start) / step / (usual - 1) - STEP_ROUNDING)
    return np.append(start + step * np.arange(math.ceil((until - start) / step - STEP_ROUNDING)), until)


def _step_of(times: np.ndarray) -> float | None:
    return float(np.median(np.diff(times))) if len(times) > 1 else None
