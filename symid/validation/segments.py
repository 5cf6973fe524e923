"""Read consecutive frames of a record, and make them fit to start forecasts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xarray as xr

from symid.errors import InputError
from symid.inference.choices import MAX_ROUNDS
from symid.instrument.effect import GridAxis
from symid.instrument.instrument import Instrument
from symid.observation.choices import NOTABLE_NOISE
from symid.observation.gaps import blank_frames
from symid.observation.measurement import Measurement
from symid.observation.pauses import pauses
from symid.observation.samples import AS_IS, cleaned
from symid.operators.rounding import ROUNDING
from symid.simulation.axes import SpaceAxis
from symid.simulation.frames import read_values
from symid.simulation.system import EvolutionSystem
from symid.validation.selection import MOST_SEGMENTS, RUN_UP
from symid.validation.state_estimate import StateEstimate

# The run-up lasts this many of the filter's memories, but no more than this share of a segment.
_RUN_UP_MEMORIES, _RUN_UP_SHARE = 2, 0.1
# A forecast of second order in time needs about this many frames to test the acceleration.
FEWEST_WAVE_FRAMES = 5
# A note lists this many times.
_LISTED = 5


@dataclass(frozen=True)
class NoiseLevels:
    """Standard deviations by field: of the noise, and of white noise with its power at large scales."""

    at_points: Mapping[str, float]
    at_large_scales: Mapping[str, float]

    @classmethod
    def of(cls, measurement: Measurement) -> "NoiseLevels":
        at_points, at_large_scales = {}, {}
        for name in measurement.noise:
            # The start and the frame that it is compared with each have a pattern's error.
            pattern = np.sqrt(2) * measurement.pattern_level(name)
            at_points[name] = float(np.hypot(measurement.level(name), pattern))
            at_large_scales[name] = float(np.hypot(measurement.large_scale_level(name), pattern))
        return cls(at_points, at_large_scales)


@dataclass
class Segment:
    """Frames in memory without a pause between them. All values are measured from `origins`.

    Attributes:
        observed: the fields with an equation, as recorded, of shape (frames, fields, *grid).
        estimate, resampled: all fields denoised and deblurred, for the forecasts and for their members.
        origins: for each field its mean, if that is an offset larger than its range, and otherwise zero.
        memory: the frames over which the filter's error persists.
        first: the first frame from which a forecast may start.
        noise, spread: for each field, the standard deviation of its noise and of its denoised values.
        instrument: through which a forecast is seen.
    """

    observed: np.ndarray
    estimate: StateEstimate
    resampled: StateEstimate
    origins: dict[str, float]
    memory: int
    first: int
    noise: np.ndarray
    spread: np.ndarray
    instrument: Instrument

    @property
    def times(self) -> np.ndarray:
        return self.estimate.times

    @property
    def offsets(self) -> np.ndarray:
        """The origins of the fields with an equation, which broadcast against `observed`."""
        count, *grid = self.observed.shape[1:]
        return np.reshape(list(self.origins.values())[:count], (count, *(1 for _ in grid)))

    def as_seen(self, frames: np.ndarray, start: int = 0, is_member: bool = False) -> np.ndarray:
        """What the instrument makes of frames (t, fields, *grid) that begin at frame `start`."""
        axes = grid_axes(self.times[start : start + len(frames)], self.estimate.axes, is_member)
        return self.instrument.applied(frames.swapaxes(0, 1), axes).swapaxes(0, 1)


def grid_axes(times: np.ndarray, axes: Sequence[SpaceAxis], is_member: bool = False) -> list[GridAxis]:
    """The axes as the instrument takes them.

    What a blur brings in from beyond an end is unknown, so a member of the ensemble takes the other case.
    """
    holds_value = [
        any(wall.kind == "dirichlet" for sides in a.walls.values() for wall in sides) for a in axes
    ]
    space = [
        GridAxis(a.name, a.points, a.periodic, held != is_member)
        for a, held in zip(axes, holds_value, strict=True)
    ]
    return [GridAxis("t", times), *space]


def read_segments(
    frames: xr.Dataset,
    system: EvolutionSystem,
    axes: list[SpaceAxis],
    noise: NoiseLevels,
    instrument: Instrument,
    earliest: float,
) -> tuple[list[Segment], list[str]]:
    """Read the longest parts of these frames between pauses, with notes on what was set aside.

    No forecast will start before the time `earliest`.
    """
    times, samples, origins, notes = frames["t"].values, {}, {}, []
    for name in (*system.fields, *system.inputs):
        values = read_values(frames[name])
        # An input may well be switched off.
        if name in system.fields and (blank := blank_frames(values)).any():
            values = np.where(blank.reshape(-1, *(1 for _ in axes)), np.nan, values)
            notes.append(f"{name} is blank at t = {_listed(times[blank])}, and was set aside there.")
        values = values if AS_IS in frames[name].attrs else cleaned(values)[0]
        origins[name] = _offset(values)
        samples[name] = values - origins[name] if origins[name] else values
    del values  # only the stack below is to stay in memory
    observed = np.stack([samples[field] for field in system.fields], axis=1)
    samples |= {
        f: observed[:, row] for row, f in enumerate(system.fields) if samples[f].dtype == observed.dtype
    }
    parts, resumptions = _between_pauses(times, observed, system, earliest)
    if len(resumptions):
        at = _listed(resumptions)
        notes.append(f"The record resumes after a pause at t = {at}. No forecast crosses one.")
    axes, segments = [axis.about(origins) for axis in axes], []
    for part in parts:
        in_part = {name: values[part] for name, values in samples.items()}
        estimate = StateEstimate.of(times[part], axes, in_part, noise.at_large_scales)
        resampled = estimate.resampled(in_part, np.random.default_rng(0))
        levels = np.array([noise.at_points.get(field, 0.0) for field in system.fields])
        spread = np.maximum([estimate.fields[field].std() or 1.0 for field in system.fields], levels)
        memory = estimate.memory(resampled)
        run_up = max(RUN_UP, _RUN_UP_MEMORIES * memory)
        first = _first_start(times[part], system, earliest, run_up * (levels > NOTABLE_NOISE * spread).any())
        # The member is deblurred by half as many steps, which shows the error of that.
        for state, steps in ((estimate, 2 * MAX_ROUNDS), (resampled, MAX_ROUNDS)):
            grid = grid_axes(times[part], axes, is_member=state is resampled)
            state.fields = {
                name: instrument.inverted(values, grid, steps) for name, values in state.fields.items()
            }
        segments.append(
            Segment(observed[part], estimate, resampled, origins, memory, first, levels, spread, instrument)
        )
    return segments, notes


def _offset(values: np.ndarray) -> float:
    low, high = np.nanmin(values.real), np.nanmax(values.real)
    is_offset = not np.iscomplexobj(values) and min(abs(low), abs(high)) > high - low
    return float(np.nanmean(values)) if is_offset else 0.0


def _listed(times: np.ndarray) -> str:
    more = f" and {len(times) - _LISTED} later times" if len(times) > _LISTED else ""
    return ", ".join(f"{time:.6g}" for time in times[:_LISTED]) + more


def _between_pauses(
    times: np.ndarray, observed: np.ndarray, system: EvolutionSystem, earliest: float
) -> tuple[list[slice], np.ndarray]:
    """The parts to forecast, in order, and the times at which the record resumes. Empty frames pause it."""
    known = np.flatnonzero(~np.isnan(observed).reshape(len(times), -1).all(axis=1))
    cuts = pauses(times[known])
    parts = [slice(known[low], known[end - 1] + 1) for low, end in pairwise([0, *cuts, len(known)])]
    usable = [part for part in parts if _earliest_start(times[part], system, earliest) < len(times[part]) - 1]
    if not usable and system.lags:
        raise InputError(f"The record is too short to validate a delay of {system.lags[-1]:g}.")
    if not usable:
        raise InputError(f"A forecast needs two frames in a row that hold values, from t = {earliest:g} on.")
    longest = sorted(usable, key=lambda part: part.start - part.stop)[:MOST_SEGMENTS]
    return sorted(longest, key=lambda part: part.start), times[known[cuts]]


def _earliest_start(times: np.ndarray, system: EvolutionSystem, earliest: float) -> int:
    memory = max(system.lags, default=0.0) * (1 - ROUNDING)
    return int(np.searchsorted(times, max(times[0] + memory, earliest)))


def _first_start(times: np.ndarray, system: EvolutionSystem, earliest: float, run_up: float) -> int:
    # A velocity is best read from frames on both sides.
    centred = len(system.variables) > len(system.fields) and (run_up > 0 or len(times) < FEWEST_WAVE_FRAMES)
    first = max(_earliest_start(times, system, earliest), min(run_up, _RUN_UP_SHARE * len(times)), centred)
    return min(int(first), len(times) - 2)
