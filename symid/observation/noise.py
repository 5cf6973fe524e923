"""The measurement noise of a field, estimated from the field alone.

A high-order difference along every axis at once removes any resolved signal and leaves noise. Leaving
one axis undifferenced shows how the noise is correlated along that axis. The model is separable:
white noise, scaled by a variance that may depend on the field's value, then filtered along each axis.
"""

from dataclasses import dataclass, replace
from itertools import cycle
from math import comb, prod
from operator import mul
from typing import NamedTuple

import numpy as np

from symid.inference.choices import DIFFERENCE_SHARE, FEW, LEVEL_UNCERTAINTY
from symid.observation.binning import bin_means, central_part
from symid.observation.choices import DIFFERENCE_ORDER, LARGE_SAMPLE, SMALL_SAMPLE
from symid.observation.correlation import correlation_of_noise, filter_for, smooth_correlation
from symid.observation.gaps import occupied
from symid.observation.patterns import Patterns, patterns_of
from symid.observation.smooth_noise import white_differences
from symid.operators.least_squares import scaled_lstsq

# The variance is measured in cells of about this many points, so that fronts spoil only a few.
CELL_POINTS = 256
# Small data gets smaller cells, down to this size, so as to have this many.
MIN_CELL_POINTS, ENOUGH_CELLS = 64, 80
# A cell this far above the median holds signal. Pure noise gets there about once in a million cells.
SIGNAL_CELL_RATIO = 4.0
# Noise is evenly spread: the mean of its cell variances stays under this multiple of their median.
EVEN_SPREAD = 1.35
# A pattern that is not seen to outlast the lags gives less than this between neighbours.
CLEAR_CORRELATION = 0.25
# A variance function must gain this chi-square on the log cell variances, and leave at most this scatter.
VARYING_EVIDENCE, VARYING_SCATTER = 30.0, 0.8
# Noise this many times the rounding's variance dithers it. Without that, a slow field is a staircase, whose
# errors do not average out and count like noise of two steps.
DITHERED, STAIRCASE_INFLATION = 2.0, 48.0
# A variance law is only a quadratic, and such noise is seldom Gaussian.
VARYING_INFLATION = 2.0


def components_of(values: np.ndarray) -> list[np.ndarray]:
    """Real values alone, or the two parts of complex ones."""
    return [values.real, values.imag] if np.iscomplexobj(values) else [values]


def _regressors(values: np.ndarray, centre: float) -> list[list[np.ndarray]]:
    """For each component, what its variance may depend on: a level, its square, and the component itself."""
    if not np.iscomplexobj(values):
        return [[level := values - centre, level * level]]
    return [[*_regressors(np.abs(values), centre)[0], component] for component in components_of(values)]


class Scatter(NamedTuple):
    """The variance of the error of a real value, and its slope by that value."""

    variance: np.ndarray | float
    growth: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Noise:
    """The noise of one field.

    For a complex field `variance` is the mean over its two components. Each component, or both alike, has one
    of the `variance_functions`: the factor on `variance`, as coefficients of 1, d and d**2, where d is the
    value or the modulus less `centre`, and lastly of that component of a complex value.
    `correlation_filter[axis]` is the symmetric, unit-norm filter that gives white noise its correlation along
    that axis. Where this model is crude, a fit's moments may scatter `variance_inflation` times as much as it
    says. The `patterns` come on top.
    """

    variance: float
    correlation_filter: tuple[tuple[float, ...], ...]
    variance_functions: tuple[tuple[float, ...], ...] = ((1.0,),)
    variance_inflation: float = 1.0
    centre: float = 0.0
    patterns: Patterns = Patterns()

    @property
    def std(self) -> float:
        return float(np.sqrt(self.variance))

    @property
    def is_uniform(self) -> bool:
        return all(len(function) == 1 for function in self.variance_functions)

    def variances_at(self, values: np.ndarray) -> tuple[np.ndarray | float, ...]:
        """One variance for real values, and one for each component of complex ones."""
        regressors = (
            [[] for _ in components_of(values)] if self.is_uniform else _regressors(values, self.centre)
        )
        return tuple(
            self.variance * np.maximum(sum(map(mul, slopes, columns), constant), 0)
            for (constant, *slopes), columns in zip(cycle(self.variance_functions), regressors)
        )

    def scatter_at(self, values: np.ndarray, gain: float = 1.0) -> tuple[Scatter, ...]:
        """What biases the powers of each component, after a filter with this gain on the variance.

        A fixed pattern of offsets does so as noise does.
        """
        variances, move = self.variances_at(values), DIFFERENCE_SHARE * self.std or 1.0
        shares = self.patterns.real_share, 1 - self.patterns.real_share
        growths = [
            0.0 if self.is_uniform else (self.variances_at(values + unit * move)[part] - variance) / move
            for part, (variance, unit) in enumerate(zip(variances, (1, 1j), strict=False))
        ]
        return tuple(
            Scatter(gain * (variance + share * sum(self.patterns.of_pixels[:1])), gain * growth)
            for variance, share, growth in zip(variances, shares, growths, strict=False)
        )


def _difference(values: np.ndarray, points: np.ndarray | None, axis: int, order: int) -> np.ndarray:
    """Divided difference of `order` along `axis`, scaled so that white noise keeps its variance."""
    if points is None:
        return np.diff(values, order, axis=axis) * (1 / np.sqrt(comb(2 * order, order)))
    nodes = np.lib.stride_tricks.sliding_window_view(points, order + 1)
    gaps = (nodes[:, :, None] - nodes[:, None, :]) / np.ptp(nodes, axis=1)[:, None, None]
    weights = 1 / np.prod(gaps + np.eye(order + 1), axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    windows = np.lib.stride_tricks.sliding_window_view(np.moveaxis(values, axis, -1), order + 1, axis=-1)
    return np.moveaxis(np.einsum("...nk,nk->...n", windows, weights), -1, axis)


def _cell_means(values: np.ndarray) -> np.ndarray:
    """Means over cells of about CELL_POINTS points. A cell with a hole is NaN."""
    room = float(np.clip(values.size / ENOUGH_CELLS, MIN_CELL_POINTS, CELL_POINTS))
    sides = [1] * values.ndim
    for turn, axis in enumerate(np.argsort(values.shape, kind="stable")):
        sides[axis] = min(values.shape[axis], max(1, round(room ** (1 / (values.ndim - turn)))))
        room /= sides[axis]
    return bin_means(values, sides).ravel()


def _power(values: np.ndarray) -> np.ndarray:
    return (values.real**2 + values.imag**2) / 2 if np.iscomplexobj(values) else values**2


def _variance_function(cells: np.ndarray, regressors: list[np.ndarray]) -> np.ndarray:
    """The coefficients of 1 and of the regressors that explain the cell variances, or else just their mean.

    They are fitted as a gamma regression, by reweighted least squares.
    """
    design = np.column_stack([np.ones(len(cells)), *map(_cell_means, regressors)])[np.isfinite(cells)]
    cells = cells[np.isfinite(cells)]
    if not cells.any():
        return np.zeros(1)
    # Cells quieter than this hardly matter to a fit, and their logarithms would dominate the test.
    floor = cells.mean() / 20
    fitted = np.full(len(cells), cells.mean())
    for _ in range(3):
        weights = 1 / (fitted + floor)
        variance_function = scaled_lstsq(design * weights[:, None], cells * weights)
        fitted = np.maximum(design @ variance_function, 0)
    before, after = np.std(np.log(cells + floor)), np.std(np.log((cells + floor) / (fitted + floor)))
    is_clear = after < VARYING_SCATTER and len(cells) * (before**2 - after**2) > VARYING_EVIDENCE * after**2
    return variance_function if is_clear and len(cells) >= 4 * len(variance_function) else cells.mean()[None]


def _is_evenly_spread(values: np.ndarray) -> bool:
    cells = _cell_means(_power(values))
    cells = cells[np.isfinite(cells)]
    return len(cells) > 0 and bool(cells.mean() < EVEN_SPREAD * np.median(cells))


def _correlation_filter(strip: np.ndarray, axis: int, is_uniform: bool) -> tuple[float, ...] | None:
    """The filter behind the correlation of `strip` along `axis`; None if there is none, or it is signal."""
    lines = np.moveaxis(np.where(np.isnan(strip), 0, strip.real), axis, 0)
    if (by_lag := correlation_of_noise(lines, may_bend=is_uniform)) is None:
        return None
    # Slow noise has too few independent values to look even, but its steps have enough.
    is_even = _is_evenly_spread(strip if len(by_lag) <= FEW + 1 else np.diff(strip, axis=axis))
    return filter_for(by_lag) if is_even else None


def _rounding_variance(values: np.ndarray) -> float:
    """step**2 / 12 for quantised values, else 0. Differences miss it where the field stays on one level."""
    sample = values.real.ravel()[:: max(1, values.size // SMALL_SAMPLE)]
    levels = np.unique(sample[np.isfinite(sample)])
    if not 2 < len(levels) <= len(sample) // 4:
        return 0.0
    steps = np.diff(levels)
    multiples = steps / steps.min()
    return float(steps.min() ** 2 / 12) if np.allclose(multiples, np.round(multiples), atol=0.01) else 0.0


def noise_in_time(values: np.ndarray) -> np.ndarray:
    """At each place of values (frames, ...), the variance of white noise with as large second differences."""
    return np.mean(np.diff(values, 2, axis=0) ** 2, axis=0) / comb(4, 2)


def change_in_time(values: np.ndarray) -> np.ndarray:
    """At each place of values (frames, ...), the variance in time beyond that of the noise."""
    return values.var(axis=0, ddof=1) - noise_in_time(values)


def _centre(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """A central box of at most LARGE_SAMPLE points."""
    sizes = list(shape)
    while prod(sizes) > LARGE_SAMPLE:
        sizes[int(np.argmax(sizes))] = max(sizes) * 4 // 5
    return tuple(
        slice((whole - size) // 2, (whole + size) // 2) for whole, size in zip(shape, sizes, strict=True)
    )


def _fullest(values: np.ndarray) -> tuple[slice, ...]:
    """The central box, or if that has holes, the nearest one with the fewest along each axis."""
    box = list(_centre(values.shape))
    for axis, shares in enumerate(occupied(values) if np.isnan(values[tuple(box)]).any() else ()):
        size, totals = box[axis].stop - box[axis].start, np.append(0, np.cumsum(shares))
        known = totals[size:] - totals[:-size]
        starts = np.flatnonzero(np.isclose(known, known.max()))
        start = int(starts[abs(starts - box[axis].start).argmin()])
        box[axis] = slice(start, start + size)
    return tuple(box)


def estimate_noise(values: np.ndarray, uneven: list[np.ndarray | None]) -> Noise:
    """Noise of a field with NaN in its holes. `uneven[axis]` holds the points of an uneven axis, else None.

    Signal at the grid scale cannot be told from noise here, so the estimate is an upper bound that a
    fit's residual may lower.
    """
    box = _fullest(values)
    values = values[box]
    uneven = [None if points is None else points[cut] for points, cut in zip(uneven, box, strict=True)]
    noise = _random_noise(values, uneven)
    noise = _smooth_noise(values, uneven, float(np.nanmean(noise.variances_at(values)[0]))) or noise
    # Noise that is clearly correlated has more power in a mean, and would pass for a pattern.
    correlation = max(np.dot(weights[1:], weights[:-1]) for weights in noise.correlation_filter)
    frames = np.flatnonzero(~np.isnan(values).reshape(len(values), -1).any(axis=1))
    if 2 * len(frames) < len(values) or correlation > CLEAR_CORRELATION:
        return noise
    # The frames without holes show the patterns, as a record at uneven times would.
    points = list(uneven)
    if len(frames) < len(values):
        points[0] = 1.0 * frames if uneven[0] is None else uneven[0][frames]
    patterns = patterns_of(
        values[frames], lambda array, axis, order: _difference(array, points[axis], axis, order)
    )
    if patterns and any(len(weights) > 1 for weights in noise.correlation_filter):
        # A faint pattern passes for a correlation.
        noise = _random_noise(values, uneven, may_correlate=False)
    return replace(noise, patterns=patterns)


def _smooth_noise(values: np.ndarray, uneven: list[np.ndarray | None], known: float) -> Noise | None:
    """Noise beyond the `known` variance that is too smooth, in time or in space, for `_random_noise`."""
    for differences, axes in white_differences(
        values.real, lambda array, axis, order: _difference(array, uneven[axis], axis, order), known
    ):
        filled = np.nan_to_num(differences)
        by_lag = {axis: smooth_correlation(np.moveaxis(filled, axis, 0)) for axis in axes}
        filters = {axis: filter_for(found) for axis, found in by_lag.items() if found is not None}
        if len(filters) == len(axes) and _is_evenly_spread(differences):
            variance = float(np.nanmean(differences**2))
            return Noise(variance, tuple(filters.get(axis, (1.0,)) for axis in range(values.ndim)))
    return None


def _random_noise(values: np.ndarray, uneven: list[np.ndarray | None], may_correlate: bool = True) -> Noise:
    """Estimate the noise without any patterns, from differences along all axes and along all but one."""
    long_axes = sum(size > 2 * DIFFERENCE_ORDER for size in values.shape)
    # A lone axis takes the differences that two axes would share.
    wanted = DIFFERENCE_ORDER if long_axes > 1 else 2 * DIFFERENCE_ORDER
    orders = [min(wanted, size - 1) for size in values.shape]

    def differenced(array: np.ndarray, axes: list[int]) -> np.ndarray:
        for axis in axes:
            array = _difference(array, uneven[axis], axis, orders[axis])
        return array

    all_axes = list(range(values.ndim))
    strips = [differenced(values, all_axes[:axis] + all_axes[axis + 1 :]) for axis in all_axes]
    corner = differenced(strips[0], [0])
    cells = _cell_means(_power(corner))
    white = ((1.0,),) * values.ndim
    if not np.nansum(cells) > 0:
        return Noise(0.0, white)
    rounding = _rounding_variance(values)
    if np.nanmean(cells) < DITHERED * rounding:
        return Noise(rounding, white, variance_inflation=STAIRCASE_INFLATION)
    level = central_part(values, corner.shape)
    mean, centre = (
        float(np.nanmean(cells)),
        float(np.nanmean(abs(level) if np.iscomplexobj(level) else level)),
    )
    functions = tuple(
        tuple((_variance_function(_cell_means(component**2), regressors) / mean).tolist())
        for component, regressors in zip(components_of(corner), _regressors(level, centre), strict=True)
    )
    noise = Noise(mean, white, functions, VARYING_INFLATION, centre)
    if noise.is_uniform:
        noise = Noise(
            float(np.mean(cells[cells <= SIGNAL_CELL_RATIO * np.nanmedian(cells)])), white, functions
        )
    variance, filters = noise.variance, list[tuple[float, ...]](white)
    for axis, strip in enumerate(strips if long_axes > 1 and may_correlate else ()):
        variances = sum(noise.variances_at(central_part(values, strip.shape))) + LEVEL_UNCERTAINTY**2 * mean
        if weights := _correlation_filter(strip / np.sqrt(variances), axis, noise.is_uniform):
            variance, filters[axis] = variance * float(np.nanmean(_power(strip)) / mean), weights
    return replace(noise, variance=max(variance, rounding), correlation_filter=tuple(filters))
