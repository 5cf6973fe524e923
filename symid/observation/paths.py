"""The steps of linked particles or of a series, from one detection to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from symid.data.scattered import axes_of
from symid.data.tracks import PARTICLE, UNLINKED, is_tracks
from symid.inference.choices import FEW

# The coordinate of tracks that marks the detections inside a declared region.
INSIDE = "inside"
# The view ends where a strip one step wide still holds this share of the mean strip's detections.
SHARP_EDGE = 0.05
# A step that starts within so many root-mean-square steps of that edge may have been lost or reflected.
MARGIN = 3.0


class Events(NamedTuple):
    """For each frame but a run's last: its particles away from the edges, and how many end or start next."""

    lengths: np.ndarray
    present: np.ndarray
    ends: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True, eq=False)
class Steps:
    """In order of particle and time. Each array has the steps along its last axis.

    Attributes:
        starts, shifts, depths: (axes, steps). A depth is the start's distance from an edge of the view.
        lengths: The time that each takes.
        frames: (2, steps). The numbers of its two frames, which run on through all runs.
        is_inside: Whether it starts in the declared region.
    """

    starts: np.ndarray
    shifts: np.ndarray
    depths: np.ndarray
    times: np.ndarray
    lengths: np.ndarray
    frames: np.ndarray
    particles: np.ndarray
    is_inside: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def is_first(self) -> np.ndarray:
        """Whether it opens a track."""
        return np.diff(self.particles, prepend=self.particles[0] - 1) != 0

    @cached_property
    def spans(self) -> np.ndarray:
        """The number of frames that each takes. It is over 1 where detections were missed."""
        return self.frames[1] - self.frames[0]

    @cached_property
    def interval(self) -> float:
        """The usual time between frames."""
        return float(np.median(self.lengths))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Along each axis, the root mean square of a step of the usual time."""
        return np.sqrt(np.mean(self.shifts**2 / self.lengths, axis=1) * self.interval)

    @cached_property
    def is_counted(self) -> np.ndarray:
        """Whether it is fitted. That depends only on where it starts, and so biases nothing."""
        margins = MARGIN * self.sizes[:, None] * np.sqrt(self.lengths / self.interval)
        return self.is_inside & np.all(self.depths > margins, axis=0)

    @cached_property
    def centres(self) -> np.ndarray:
        return self.starts.mean(axis=1)


def _depths(places: np.ndarray, size: float) -> np.ndarray:
    """The distance from each end of the places at which they stop abruptly."""
    depths = np.array([places - places.min(), places.max() - places])
    expected = len(places) * size / (np.ptp(places) or 1)
    is_sharp = np.sum(depths < size, axis=1) > SHARP_EDGE * expected + FEW
    return depths[is_sharp].min(axis=0, initial=np.inf)


def _detections(record: xr.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The particles, times, places (axes, detections) and marks of a region. A series is one particle."""
    times = record["t"].values
    if is_tracks(record):
        particles, places = record[PARTICLE].values, np.array([record[a].values for a in axes_of(record)[1:]])
        # A detection that is in no track is a track of its own.
        particles = np.where(particles == UNLINKED, -1 - np.arange(len(times)), particles)
    else:
        particles, places = (
            np.zeros(len(times), int),
            np.array([record[name] for name in sorted(map(str, record))], float),
        )
    is_inside = record[INSIDE].values if INSIDE in record.coords else np.ones(len(times), bool)
    order = np.lexsort((times, particles))
    order = order[np.isfinite(places[:, order]).all(axis=0)]
    return particles[order], times[order], places[:, order], is_inside[order]


def _frames(particles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The number of each detection's frame. A scanning microscope gives each its own time within that."""
    clock, frames = np.unique(times, return_inverse=True)
    lengths = np.diff(times)[np.diff(particles) == 0]
    if len(lengths) and 2 * np.median(np.diff(clock)) < (interval := np.median(lengths)):
        return np.unique(np.round((times - clock[0]) / interval), return_inverse=True)[1]
    return frames


def _of_run(record: xr.Dataset, wraps: np.ndarray, stride: int) -> tuple[Steps, Events]:
    particles, times, places, is_inside = _detections(record)
    is_kept = _frames(particles, times) % stride == 0
    particles, times, places, is_inside = (
        some[..., is_kept] for some in (particles, times, places, is_inside)
    )
    frames = _frames(particles, times)
    clock = np.bincount(frames, times) / np.bincount(frames)
    goes_on = np.diff(particles, append=particles[-1] + 1) == 0
    first = np.flatnonzero(goes_on)
    shifts, extents = places[:, first + 1] - places[:, first], np.ptp(places, axis=1)
    shifts[wraps] -= extents[wraps, None] * np.round(shifts[wraps] / extents[wraps, None])
    sizes = np.sqrt(np.sum(shifts**2, axis=1) / max(len(first), 1))
    depths = np.full(places.shape, np.inf)
    for axis in np.flatnonzero(~wraps) if is_tracks(record) else ():
        depths[axis] = _depths(places[axis], sizes[axis])
    pairs = np.array([frames[first], frames[first + 1]])
    numbers, lengths = np.cumsum(~np.roll(goes_on, 1))[first], times[first + 1] - times[first]
    steps = Steps(
        places[:, first], shifts, depths[:, first], times[first], lengths, pairs, numbers, is_inside[first]
    )
    is_deep = is_inside & np.all(depths > MARGIN * sizes[:, None], axis=0)
    present, ends, starts = (
        np.bincount(frames[is_deep & kind], minlength=len(clock))
        for kind in (True, ~goes_on, ~np.roll(goes_on, 1))
    )
    # Near the first and the last frame, a missed detection looks like the start or the end of a track.
    gap = min(int(np.quantile(np.r_[1, steps.spans], 0.999)) - 1, len(clock) // 4)
    is_sure = np.pad(np.ones(len(clock) - 1 - 2 * gap, int), gap)
    return steps, Events(
        np.diff(clock), *(is_sure * counts for counts in (present[:-1], ends[:-1], starts[1:]))
    )


def steps_of(records: Sequence[xr.Dataset], wraps: Sequence[bool], stride: int = 1) -> tuple[Steps, Events]:
    """Of runs of tracks with identities, or of series, in every `stride`-th frame.

    Along an axis that `wraps`, the particles are taken to fill its length.
    """
    parts, events = zip(*(_of_run(record, np.array(wraps), stride) for record in records), strict=True)
    particles, frames = (
        np.cumsum([0, *sizes])
        for sizes in ([r["t"].size for r in records], [len(e.ends) + 1 for e in events])
    )
    parts = tuple(
        replace(part, particles=part.particles + particle, frames=part.frames + frame)
        for part, particle, frame in zip(parts, particles, frames, strict=False)
    )
    steps = Steps(*(np.concatenate([getattr(p, f.name) for p in parts], axis=-1) for f in fields(Steps)))
    return steps, Events(*map(np.concatenate, zip(*events, strict=True)))
