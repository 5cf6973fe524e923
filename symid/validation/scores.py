"""Mean squares that compare a forecast with the record, for each lead and field."""

from dataclasses import dataclass

import numpy as np

from symid.simulation.integrate import Run
from symid.validation.stretches import Stretch

# Two states that differ by this share of the field's spread have parted.
PARTED = 0.2
# The stated noise level may be too low by this factor.
_NOISE_DOUBT = 1.25
# Values handled at once, which bounds the temporary arrays.
_CHUNK = 500_000


@dataclass
class Scores:
    """Arrays of shape (leads, fields), of mean squares over the points that were simulated and recorded.

    Attributes:
        start: the time of the starting frame.
        leads: the time since then, of shape (leads,).
        count: the number of points.
        power: of the record.
        misfit: of forecast minus record.
        unexplained: the part of `misfit` that is not the record's noise. By chance it may be negative.
        persistence: of the starting frame minus the record: the misfit of "nothing changes".
        change: of the forecast minus the starting frame.
        twin: of the forecast minus its twin; infinite where the twin has diverged.
        rough: of what is too fine for the grid, in both forecast and record.
        noise, spread: for each field, as standard deviations.
    """

    start: float
    leads: np.ndarray
    count: np.ndarray
    power: np.ndarray
    misfit: np.ndarray
    unexplained: np.ndarray
    persistence: np.ndarray
    change: np.ndarray
    twin: np.ndarray
    rough: np.ndarray
    noise: np.ndarray
    spread: np.ndarray

    @property
    def noisy(self) -> np.ndarray:
        """The mean square of the noise alone."""
        return np.broadcast_to(self.noise**2, self.count.shape)

    @property
    def predictable(self) -> int:
        """How many leads pass before the twin parts from the forecast; at least one, if there is one."""
        return min(max(self._leads_until(self.twin), 1), len(self.leads))

    @property
    def followed(self) -> int:
        """How many leads pass before the forecast parts from the record by more than noise can feign."""
        return self._leads_until(self.unexplained - chance(self.noise, self.count))

    def _leads_until(self, squares: np.ndarray) -> int:
        parted = (squares > (PARTED * self.spread) ** 2).any(axis=1)
        return int(np.argmax(parted)) if parted.any() else len(parted)


def chance(noise: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Four standard errors of a mean square of `count` noise values."""
    return 4 * noise**2 * np.sqrt(2 / np.maximum(count, 1))


def score(stretch: Stretch, start: int, run: Run, twin: Run, resolved: bool) -> Scores:
    """Score a run from frame `start`. `resolved` says that the grid samples a continuum, not a lattice."""
    size, step = len(run.frames), max(_CHUNK // run.simulated.size, 1)
    observed = stretch.observed[start : start + size]
    chunks = [
        _chunk_squares(run, twin, observed, slice(first, min(first + step, size)), resolved)
        for first in range(1, max(size, 2), step)
    ]
    count, power, misfit, carried, persistence, change, apart, rough = np.concatenate(chunks, axis=1)
    # Noise differs from frame to frame and a forecast's error hardly does, so the product of successive
    # residuals measures the error whatever the noise level. The second estimate covers an error that
    # does change from frame to frame.
    unexplained = np.maximum(carried, misfit - (_NOISE_DOUBT * stretch.noise) ** 2)
    leads = stretch.times[start + 1 : start + size] - stretch.times[start]
    squares = count, power, misfit, unexplained, persistence, change, apart, rough
    return Scores(float(stretch.times[start]), leads, *squares, stretch.noise, stretch.spread)


def _chunk_squares(run: Run, twin: Run, observed: np.ndarray, leads: slice, resolved: bool) -> np.ndarray:
    forecast, record = run.frames[leads], observed[leads]
    before = slice(leads.start - 1, leads.stop - 1)
    residual = forecast - record
    known = run.simulated & np.isfinite(residual)
    space = tuple(range(2, known.ndim))
    count = known.sum(axis=space)

    def mean(products: np.ndarray) -> np.ndarray:
        used = known[: len(products)] & ~np.isnan(products)
        return products.sum(axis=space, where=used) / np.maximum(count[: len(products)], 1)

    apart = np.full(count.shape, np.inf)
    other = twin.frames[leads]
    apart[: len(other)] = mean(_square(forecast[: len(other)] - other))
    rough = np.minimum(_roughness(forecast), _roughness(record)) if resolved else 0 * count
    carried = mean((residual * (run.frames[before] - observed[before]).conj()).real)
    still = [mean(_square(frames - run.frames[0])) for frames in (record, forecast)]
    return np.array([count, mean(_square(record)), mean(_square(residual)), carried, *still, apart, rough])


def _roughness(frames: np.ndarray) -> np.ndarray:
    """The mean square of the shortest waves, which a fourth difference over 16 passes alone."""
    space, total = tuple(range(2, frames.ndim)), np.zeros(frames.shape[:2])
    for axis in space:
        squares = _square(np.diff(frames, 4, axis=axis))
        total += squares.sum(axis=space, where=~np.isnan(squares)) / (16**2 * np.prod(frames.shape[2:]))
    return total


def _square(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2
