"""Mean squares that compare a forecast with the record, for each lead and field."""

from dataclasses import dataclass

import numpy as np

from symid.inference.choices import SIGNIFICANT
from symid.simulation.integrate import Trajectory
from symid.validation.choices import NOISE_MARGIN, PARTED
from symid.validation.segments import Segment

# The share of white noise's power that the weights (1, -4, 6, -4, 1) / 16 pass.
_NOISE_IN_ROUGHNESS = 70 / 256
# Values handled at once, which bounds the temporary arrays.
_CHUNK = 500_000


@dataclass
class Scores:
    """Arrays of shape (leads, fields), of mean squares over the points that were simulated and recorded.

    Attributes:
        start: the time of the starting frame.
        leads: the time since then, of shape (leads,).
        count: the number of points.
        power: of the record, with its offset.
        misfit: of forecast minus record.
        carried: the mean product of that residual with the one of the frame before.
        persistence: of the starting frame minus the record: the misfit of "nothing changes".
        change: of the forecast minus the starting frame.
        drift: of the forecast's rate times the lead: its error for each unit of error in the pace.
        lag: the mean product of that error with the residual. Over `drift`, it is the error in the pace.
        ensemble: of the forecast minus its member; infinite where that has diverged.
        unresolved: of the part of the record that is too fine for the grid.
        unresolved_change: likewise, of the record minus the starting frame.
        noise, spread: for each field, as standard deviations.
    """

    start: float
    leads: np.ndarray
    count: np.ndarray
    power: np.ndarray
    misfit: np.ndarray
    carried: np.ndarray
    persistence: np.ndarray
    change: np.ndarray
    drift: np.ndarray
    lag: np.ndarray
    ensemble: np.ndarray
    unresolved: np.ndarray
    unresolved_change: np.ndarray
    noise: np.ndarray
    spread: np.ndarray

    @property
    def noisy(self) -> np.ndarray:
        """The mean square of the noise alone."""
        return np.broadcast_to(self.noise**2, self.count.shape)

    @property
    def variance(self) -> np.ndarray:
        """The square of the field's spread."""
        return np.broadcast_to(self.spread**2, self.count.shape)

    @property
    def predictable(self) -> int:
        """How many leads pass before the member parts from the forecast; at least one, if there is one."""
        return min(max(self._leads_until(self.ensemble), 1), len(self.leads))

    @property
    def followed(self) -> int:
        """How many leads pass before the forecast parts from the record by more than noise can feign."""
        return self._leads_until(
            unexplained(self.misfit, self.carried, self.noise) - chance(self.noise, self.count)
        )

    @property
    def is_sensitive(self) -> bool:
        """Whether the forecast left the record, and its member shows that a right equation would have too."""
        return max(self.predictable, self.followed) < len(self.leads)

    def _leads_until(self, squares: np.ndarray) -> int:
        parted = (squares > (PARTED * self.spread) ** 2).any(axis=1)
        return int(np.argmax(parted)) if parted.any() else len(parted)


def chance(noise: np.ndarray | float, count: np.ndarray | int) -> np.ndarray:
    """How far above noise**2 the mean square of `count` noise values may lie."""
    return SIGNIFICANT * noise**2 * np.sqrt(2 / np.maximum(count, 1))


def unexplained(misfit: np.ndarray, carried: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The part of a misfit that is not the record's noise. By chance it may be negative.

    Noise differs from frame to frame and a forecast's error hardly does, so the product of successive
    residuals measures the error whatever the noise level. The bounds cover an error that flickers, and
    noise that does not.
    """
    return np.clip(carried, misfit - (NOISE_MARGIN * noise) ** 2, misfit - noise**2)


def score(segment: Segment, start: int, run: Trajectory, member: Trajectory, is_map: bool) -> Scores:
    """Score a run from frame `start`. A map has no pace, and nothing is too fine for its lattice."""
    size, step = len(run.frames), max(_CHUNK // run.simulated.size, 1)
    times = segment.times[start : start + size]
    chunks = [
        _chunk_squares(segment, start, run, member, slice(first, min(first + step, size)))
        for first in range(1, max(size, 2), step)
    ]
    leads = times[1:] - times[0]
    squares = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    steps = (leads / np.diff(times))[:, None]
    squares["drift"] *= steps**2
    squares["lag"] *= steps
    if is_map:
        for name in ("drift", "lag", "unresolved", "unresolved_change"):
            squares[name][:] = 0
    return Scores(float(times[0]), leads, noise=segment.noise, spread=segment.spread, **squares)


def _chunk_squares(
    segment: Segment, start: int, run: Trajectory, member: Trajectory, leads: slice
) -> dict[str, np.ndarray]:
    """The arrays of `Scores` for these leads, with `drift` and `lag` still for one frame."""
    observed = segment.observed[start:]
    forecast, record = run.frames[leads], observed[leads]
    before = slice(leads.start - 1, leads.stop - 1)
    known = run.simulated & ~np.isnan(record)
    count = known.sum(axis=tuple(range(2, known.ndim)))

    def mean(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
        """Average the product, or the square of `first` alone, over the known points."""
        first = np.where(known[: len(first)], first, 0)
        return _inner(first, first if second is None else np.nan_to_num(second)) / np.maximum(
            count[: len(first)], 1
        )

    ensemble, other = np.full(count.shape, np.inf), member.frames[leads]
    ensemble[: len(other)] = mean(forecast[: len(other)] - other)
    residual, step, since = forecast - record, forecast - run.frames[before], record - run.frames[0]
    return {
        "count": count,
        "power": mean(record + segment.offsets),
        "misfit": mean(residual),
        "carried": mean(residual, run.frames[before] - observed[before]),
        "persistence": mean(since),
        "change": mean(forecast - run.frames[0]),
        "drift": mean(step),
        "lag": mean(residual, step),
        "ensemble": ensemble,
        "unresolved": _roughness(record, segment.noise),
        "unresolved_change": _roughness(since, NOISE_MARGIN * segment.noise),
    }


def _roughness(frames: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The mean square, beyond noise, of the shortest waves: those that a fourth difference passes."""
    total = np.zeros(frames.shape[:2])
    for axis in range(2, frames.ndim):
        short = np.diff(frames, 4, axis=axis) / 16
        count = (~np.isnan(short)).sum(axis=tuple(range(2, short.ndim)))
        short[np.isnan(short)] = 0
        total += (_inner(short, short) - count * _NOISE_IN_ROUGHNESS * noise**2) / np.maximum(count, 1)
    return total


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The real inner product over space, of shape (frames, fields)."""
    shape = *first.shape[:2], int(np.prod(first.shape[2:]))
    return np.vecdot(first.reshape(shape), second.reshape(shape)).real
