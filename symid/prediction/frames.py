"""The gaps and the noise of one variable's values (frames, *places), before any law is fitted."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import fft, ndimage
from scipy.interpolate import CubicSpline

from symid.observation.clock import ticks
from symid.observation.gaps import MAX_GAP

# Time stamps within this share of a step of an even clock were only rounded.
ROUNDED_CLOCK = 0.02
# Each length of a step needs a matrix exponential. Beyond so many, times move to a clock this much finer.
STEP_LENGTHS = 32
# Where nothing is counted, the variance is taken as that at this share of the mean level.
LOWEST_LEVEL = 0.02
# A variance that grows as a lower power of the level is uniform, within the scatter of that estimate.
LOWEST_POWER = 0.3


def rounded_steps(times: np.ndarray) -> np.ndarray:
    """The time from each frame to the next, rounded so that few distinct lengths occur."""
    elapsed, steps = times - times[0], np.diff(times)
    if clock := ticks(times, ROUNDED_CLOCK):
        return clock[0] * clock[1]
    if len(steps) <= STEP_LENGTHS:
        return steps
    unit = elapsed[-1] / np.maximum(np.round(steps / np.median(steps)), 1).sum() / STEP_LENGTHS
    return unit * np.maximum(np.diff(np.round(elapsed / unit)), 1)


def fill_linearly(values: np.ndarray, times: np.ndarray, places: Sequence[np.ndarray]) -> np.ndarray:
    """Interpolate the gaps in time, and then places that have no sample along each space axis."""
    filled = values.copy()
    for axis, points in enumerate([times, *places]):
        lines = np.moveaxis(filled, axis, -1)
        for index in map(tuple, np.argwhere(np.isnan(lines).any(axis=-1))):
            if (known := ~np.isnan(lines[index])).any():
                lines[index] = np.interp(points, points[known], lines[index][known])
    return filled


def finest_level(values: np.ndarray) -> float:
    """The root mean square of the finest third of the frames' cosine modes.

    Unlike a robust estimate, it is the mean level of noise that varies, as that of counts does.
    """
    modes = fft.dct(np.nan_to_num(values), norm="ortho")
    return float(np.sqrt(np.mean(modes[..., 2 * values.shape[-1] // 3 :] ** 2)))


def relative_variances(values: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
    """Each sample's variance over the mean one, as a power from 0 to 1 of its level. Counts have the power 1.

    The power comes from the third differences in the lowest and the highest third of the levels. A sample's
    level is its `expected` value, or else the mean of its neighbours. Its own value would give low samples
    too much weight.
    """
    if values.min() < 0:
        return np.ones(values.shape)
    kernel = reduce(np.multiply.outer, [np.array([1.0, 2, 2, 2, 1])] * (values.ndim - 1))
    kernel.flat[kernel.size // 2] = 0
    floor = LOWEST_LEVEL * values.mean()
    levels = ndimage.convolve(values, kernel[None] / kernel.sum(), mode="mirror") + floor
    squares, between = np.diff(values, 3).ravel() ** 2, (levels[..., 1:-2] + levels[..., 2:-1]).ravel() / 2
    low, _, high = np.array_split(np.argsort(between), 3)
    with np.errstate(all="ignore"):
        power = np.divide(*(np.log(np.median(a[high]) / np.median(a[low])) for a in (squares, between)))
    levels = levels if expected is None else expected.clip(0) + floor
    variances = levels ** (min(power, 1.0) if power > LOWEST_POWER else 0.0)
    return variances / variances.mean()


def resample_evenly(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put values (frames, ...) on the clock of their usual step, by cubic splines. Long gaps stay NaN."""
    steps = np.diff(times)
    ratios = steps / np.median(steps)
    is_whole = np.abs(ratios - ratios.round()).mean() < ROUNDED_CLOCK
    even = np.linspace(times[0], times[-1], round((ratios.round() if is_whole else ratios).sum()) + 1)
    if len(even) == len(times) and is_whole and not np.isnan(values).any():
        return times, values
    columns = np.full((values[0].size, len(even)), np.nan)
    for column, series in zip(columns, values.reshape(len(times), -1).T, strict=True):
        if len(known := times[~np.isnan(series)]) > 1:
            after = np.searchsorted(known, even).clip(1, len(known) - 1)
            is_near = np.abs(known[after] - even) + np.abs(even - known[after - 1]) < (MAX_GAP + 1.5) * (
                even[1] - even[0]
            )
            column[is_near] = CubicSpline(known, series[~np.isnan(series)])(even[is_near])
    return even, columns.T.reshape(-1, *values.shape[1:])
