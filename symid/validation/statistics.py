"""Long-run statistics, by which a chaotic simulation can still be compared once it has left the record."""

import numpy as np
from scipy import fft

from symid.validation.choices import SAMPLING_FACTOR, SMALL_DISTANCE, STATIONARY, TRANSIENT
from symid.validation.ensemble import Forecast
from symid.validation.result import Statistic
from symid.validation.segments import Segment

# Fewer frames than this after the horizon have no statistics to speak of.
_FEWEST_FRAMES = 32
# Values of one field that are compared; frames are skipped to stay within it.
_MOST_VALUES = 1_000_000
# With fewer points than this along each axis, the spectrum is taken over time instead.
_FEWEST_POINTS = 16
_QUANTILES = np.linspace(0.01, 0.99, 99)


def long_run_statistics(
    segment: Segment, forecast: Forecast, fields: tuple[str, ...], steps: list[float]
) -> list[Statistic]:
    """Compare frames beyond the horizon, if they are stationary.

    `steps` is the spacing of time and of each space axis.
    """
    size = len(forecast.trajectory.frames)
    first = max(forecast.scores.predictable, int(TRANSIENT * size))
    if size - first < _FEWEST_FRAMES:
        return []
    in_space = max(segment.observed.shape[2:], default=0) >= _FEWEST_POINTS
    skip = 1 + (size - first) * forecast.trajectory.simulated[0].size // _MOST_VALUES if in_space else 1
    frames = slice(first, size, skip)
    statistics = []
    for row, field in enumerate(fields):
        # Denoised frames stand for the record: the filter keeps the signal's spectrum and range.
        samples = [
            segment.as_seen(segment.estimate.fields[field][:, None])[forecast.start :, 0][frames],
            forecast.trajectory.frames[frames, row],
        ]
        if len(forecast.member.frames) == size:
            samples.append(forecast.member.frames[frames, row])
        samples = [np.where(forecast.trajectory.simulated[row], sample, samples[0]) for sample in samples]
        spread = float(segment.spread[row])
        early, late = map(_quantiles, np.array_split(samples[0], 2))
        if np.abs(early - late).mean() > STATIONARY * spread:
            return []
        statistics.append(_compare("spectrum", field, samples, spread, steps if in_space else steps[:1]))
        samples = [sample + segment.origins[field] for sample in samples]
        statistics.append(_compare("distribution", field, samples, spread, steps))
    return statistics


def _compare(
    name: str, field: str, samples: list[np.ndarray], spread: float, steps: list[float]
) -> Statistic:
    """Compare one curve of the `samples`: the record, the simulation and, if it lasted, its member."""
    half = len(samples[0]) // 2

    def curve(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if name == "spectrum":
            return _cumulative_spectrum(sample, steps, half)
        return _QUANTILES, _quantiles(sample)

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        gaps = np.abs(first - second)
        return float(gaps.max() / spread**2 if name == "spectrum" else gaps.mean() / spread)

    at, observed = curve(samples[0])
    simulated, *members = (curve(sample)[1] for sample in samples[1:])
    # Halves have half the frames each, and so differ by root 2 more than two whole samples would.
    halves = distance(curve(samples[0][:half])[1], curve(samples[0][-half:])[1]) / 2**0.5
    sampling = max([halves, *(distance(simulated, member) for member in members)])
    allowed = max(SAMPLING_FACTOR * sampling, SMALL_DISTANCE)
    return Statistic(name, field, at, observed, simulated, distance(observed, simulated), allowed)


def _quantiles(sample: np.ndarray) -> np.ndarray:
    # For so many quantiles, one sort is several times faster than numpy's partitions.
    ordered = np.sort(np.abs(sample) if np.iscomplexobj(sample) else sample, axis=None)
    return ordered[np.rint(_QUANTILES * (len(ordered) - 1)).astype(int)]


def _cumulative_spectrum(
    sample: np.ndarray, steps: list[float], length: int
) -> tuple[np.ndarray, np.ndarray]:
    """The variance up to each wavenumber, or without `steps` in space, up to each frequency.

    That in time is averaged over pieces of `length` frames (Bartlett's method).
    """
    centred = sample - sample.mean()
    if len(steps) > 1:
        pieces, spacings = centred, steps[1:]
    else:
        whole = centred[: len(centred) // length * length].reshape(len(centred) // length, length, -1)
        pieces, spacings = whole.swapaxes(1, 2).reshape(-1, length), steps
    shape = pieces.shape[1:]
    power = (np.abs(fft.fftn(pieces, axes=range(1, pieces.ndim), norm="forward")) ** 2).mean(axis=0)
    axes = np.meshgrid(*map(fft.fftfreq, shape, spacings), indexing="ij", sparse=True)
    width = 1 / min(size * step for size, step in zip(shape, spacings, strict=True))
    rings = np.rint(np.sqrt(sum(axis**2 for axis in axes)) / width).astype(int)
    totals = np.bincount(rings.ravel(), power.ravel())
    return 2 * np.pi * width * np.arange(len(totals)), np.cumsum(totals)
