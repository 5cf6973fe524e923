"""Choose which part of a record to compare, so that memory stays bounded."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import xarray as xr

from symid.errors import InputError
from symid.operators.rounding import ROUNDING
from symid.simulation.system import EvolutionSystem

# A segment holds the values of this many tiles. About eight copies are alive at the peak: 400 MB by default.
_TILES = 3
# A record that does not fit is read in several segments, each this share of that size.
_SAMPLED_SHARE = 0.5
# A frame is cropped until this many of them fit into a segment, besides the history for a delay.
_FEWEST_FRAMES = 64
# A record that is too long is sampled at this many places.
MOST_SEGMENTS = 3
# Frames that are read to tell whether a segment lies in a gap, and to find the longest part without one.
_SEGMENT_PROBES, _RECORD_PROBES = 5, 256
# The fewest frames before the first start that serve only to denoise it, as a filter is poor at its very end.
RUN_UP = 8


@dataclass(frozen=True)
class FrameSelection:
    """What to read.

    Attributes:
        crop: the slice of each space axis that is cut.
        frames: the slice of each segment.
        earliest: the time before which no forecast may start.
    """

    crop: dict[str, slice]
    frames: list[slice]
    earliest: float


def select_frames(
    data: xr.Dataset, system: EvolutionSystem, span: tuple[float, float] | None, tile_points: int
) -> FrameSelection:
    """Select the frames of a span. If a segment lies mostly in a gap, take the longest part without one."""
    first, last = _frames_within(data["t"].values, span)
    selection = _selection(data, system, _TILES * tile_points, first, last)
    probes = (_probe(data, cut.start, cut.stop - 1, _SEGMENT_PROBES) for cut in selection.frames)
    if any(is_known.mean() < 0.5 for _, is_known in probes):
        frames, is_known = _probe(data, first, last, _RECORD_PROBES)
        parts = [part for part in np.split(frames, np.flatnonzero(np.diff(is_known)) + 1) if len(part) > 1]
        if known := [part for part in parts if is_known[frames == part[0]]]:
            part = max(known, key=len)
            return _selection(data, system, _TILES * tile_points, int(part[0]), int(part[-1]), int(part[0]))
    return selection


def _probe(data: xr.Dataset, first: int, last: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread frames, and whether each holds some value of every field."""
    frames = np.unique(np.linspace(first, last, count).round().astype(int))
    return frames, np.array(
        [not any(np.isnan(field.variable[frame].values).all() for field in data.values()) for frame in frames]
    )


def _selection(
    data: xr.Dataset, system: EvolutionSystem, most_values: int, first: int, last: int, oldest: int = 0
) -> FrameSelection:
    times = data["t"].values
    memory = max(system.lags, default=0.0)
    history = int(np.ceil(memory / np.diff(times).min()))
    begin = max(first - history - RUN_UP, oldest)
    per_point = sum(2 if field.dtype.kind == "c" else 1 for field in data.data_vars.values())
    sizes = {axis: data.sizes[axis] for axis in system.space}
    needed = min(history + _FEWEST_FRAMES, last + 1 - begin)
    fits = per_point * (last + 1 - begin) * np.prod(list(sizes.values())) <= most_values
    points = most_values / per_point * (1 if fits else _SAMPLED_SHARE)
    sizes = _shrunk(sizes, points / needed)
    crop = {
        axis: slice((data.sizes[axis] - size) // 2, (data.sizes[axis] + size) // 2)
        for axis, size in sizes.items()
        if size < data.sizes[axis]
    }
    length = max(int(points // np.prod(list(sizes.values()))), needed)
    return FrameSelection(crop, _spread_out(begin, last + 1, length, needed), float(times[first]))


def _shrunk(sizes: dict[str, int], points: float) -> dict[str, int]:
    """A grid of at most this many points, cut along its longest axes by an eighth at a time."""
    while sizes and np.prod(list(sizes.values())) > max(points, 1):
        longest = max(sizes, key=sizes.__getitem__)
        sizes = {**sizes, longest: sizes[longest] * 7 // 8}
    return sizes


def _spread_out(begin: int, end: int, longest: int, shortest: int) -> list[slice]:
    """Segments from the first frame to the last, which overlap only if they would be too short."""
    count = min(ceil((end - begin) / longest), MOST_SEGMENTS)
    length = max(min(longest, ceil((end - begin) / count)), shortest)
    return [
        slice(start, start + length) for start in np.linspace(begin, end - length, count).astype(int).tolist()
    ]


def _frames_within(times: np.ndarray, span: tuple[float, float] | None) -> tuple[int, int]:
    low, high = (times[0], times[-1]) if span is None else map(float, span)
    slack = ROUNDING * (times[-1] - times[0])
    inside = np.flatnonzero((times >= low - slack) & (times <= high + slack))
    if len(inside) < 2:
        raise InputError(
            f"A forecast needs two frames, but {low:g} <= t <= {high:g} has {len(inside)}. "
            f"The record runs from {times[0]:g} to {times[-1]:g}."
        )
    return int(inside[0]), int(inside[-1])
