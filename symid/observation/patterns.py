"""Errors that a detector repeats: each pixel's own offset, gain and position, and each frame's own gain.

They are white from pixel to pixel, or from frame to frame, which no resolved field is. So a high difference
along those axes leaves them and the noise, and a regression along the other axes tells the two apart.
"""

from collections.abc import Callable, Iterator, Sequence
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, chdtri, ndtr

from symid.inference.choices import FEW, SIGNIFICANT
from symid.inference.visited import may_be_light
from symid.observation.choices import HARMLESS_NOISE, NORMAL_MAD
from symid.operators.rounding import ROUNDING

# An estimate from differences of the higher order must keep this share of that from the lower: signal falls.
ORDERS, WHITE_SHARE = (4, 6), 0.55
# A pattern stands out of what the regression leaves by this factor, which an unresolved field does not.
CONTRAST = 3.0
# In shares of the field's spread. A larger pattern is an unresolved field.
LARGEST_PATTERN = 0.3


Differencer = Callable[[np.ndarray, int, int], np.ndarray]


class Patterns(NamedTuple):
    """Variances: of each pixel's factors on 1, u and u_x, and of each frame's on 1 and u.

    Each of these regressors is taken less its part along the earlier ones. Of the variance of complex
    offsets, the `real_share` is that of their real part.
    """

    of_pixels: tuple[float, ...] = ()
    of_frames: tuple[float, ...] = ()
    real_share: float = 1.0

    def __bool__(self) -> bool:
        return any(self.of_pixels) or any(self.of_frames)


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The inner product of each pair of columns."""
    return np.einsum("ij,ij->j", first.conj(), second)


def orthogonal_modes(regressors: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Orthonormalise regressors (n, columns) within each column, by modified Gram-Schmidt.

    Yields each as a unit vector, with its sum of squares before scaling.
    """
    done: list[np.ndarray] = []
    for regressor in regressors:
        whole = _products(regressor, regressor).real
        for earlier in done:
            regressor = regressor - earlier * _products(earlier, regressor)
        squares = _products(regressor, regressor).real
        # What rounding leaves of a regressor that the others span is no direction.
        squares[squares < ROUNDING**2 * whole] = 0
        regressor = regressor * (squares > 0)
        done.append(regressor / np.sqrt(np.where(squares > 0, squares, 1)))
        yield done[-1], squares


def _chance_median(count: float) -> float:
    """The median of so many independent squares of standard normal variables exceeds this only rarely.

    That of as many uniform variables has a beta distribution.
    """
    return float(chdtri(1, betaincinv((count + 1) / 2, (count + 1) / 2, ndtr(-SIGNIFICANT))))


def _variances(
    differences: np.ndarray, regressors: Sequence[np.ndarray], spread: float, redundancy: float
) -> np.ndarray:
    """The variance between columns of the coefficient on each regressor; 0 where chance explains it.

    This is a regression with random coefficients, estimated by moments. Neighbouring columns correlate,
    so that `redundancy` of them are worth one.
    """
    modes = list(orthogonal_modes(regressors))
    factors = [_products(mode, differences) for mode, _ in modes]
    residual_squares = (
        abs(differences - sum(factor * mode for factor, (mode, _) in zip(factors, modes, strict=True))) ** 2
    )
    variances = []
    for factor, (mode, squares) in zip(factors, modes, strict=True):
        # The noise may grow with the field, so each mode meets it where it is large itself.
        lively = squares >= np.median(squares)
        chance = _products(abs(mode) ** 2, residual_squares) + np.finfo(float).tiny
        variance = max(np.mean((abs(factor) ** 2 - chance)[lively]), 0) / (squares[lively].mean() or np.inf)
        size = np.sqrt(variance * squares.mean() / len(differences)) / spread
        least = max(CONTRAST * NORMAL_MAD**2, _chance_median(lively.sum() / redundancy))
        is_clear = np.median((abs(factor) ** 2 / chance)[lively]) > least
        variances.append(variance if is_clear and HARMLESS_NOISE < size < LARGEST_PATTERN else 0.0)
    return np.array(variances)


def _white_along(
    axes: Sequence[int], values: np.ndarray, regressors: Sequence[np.ndarray], difference: Differencer
) -> tuple[float, ...]:
    """The variances of the coefficients on 1 and on the `regressors` that are white along these axes."""
    if any(values.shape[axis] < FEW + ORDERS[-1] for axis in axes):
        return ()
    estimates, spread = [], float(values.std())
    for order in ORDERS:
        differences = values
        for axis in axes:
            differences = difference(differences, axis, order)
        middle = tuple(
            slice(order // 2, -order // 2) if a in axes else slice(None) for a in range(values.ndim)
        )
        first, *rest = (
            array.reshape(len(array), -1) for array in (differences, *(r[middle] for r in regressors))
        )
        first, *rest = (array.T if 0 in axes else array for array in (first, *rest))
        if len(first) < FEW:
            return ()
        # Along each axis, the sum of the squared correlations between differences of white noise.
        redundancy = (comb(4 * order, 2 * order) / comb(2 * order, order) ** 2) ** len(axes)
        estimates.append(_variances(first, [np.ones_like(first), *rest], spread, redundancy))
        if not estimates[0].any():
            return ()
    return tuple(
        np.where(estimates[1] > WHITE_SHARE * estimates[0], estimates[1] * (estimates[0] > 0), 0).tolist()
    )


def patterns_of(values: np.ndarray, difference: Differencer) -> Patterns:
    """Estimate the patterns of a field (t, *space) without holes. Positions are in cells."""
    if values.ndim < 2 or min(values.shape) < 2 or not values.std() > 0:
        return Patterns()
    # A neighbour stands in for each value, as a regressor must not share the noise of the differences.
    later = np.concatenate([values[1:], values[-2:-1]])
    beside = np.concatenate([values[:, 1:], values[:, -2:-1]], axis=1)
    slopes = [np.gradient(later, axis=1)] if values.ndim == 2 else []
    pixels = _white_along(range(1, values.ndim), values, [later, *slopes], difference)
    frames, mean = _white_along([0], values, [beside], difference), float(values.real.mean())
    if frames and np.isrealobj(values) and may_be_light(mean, float(values.std())):
        # Light that flickers does so in proportion, though only its mean may show that.
        frames = frames[0], max(frames[1], frames[0] / mean**2)
    offsets = difference(values.mean(axis=0, keepdims=True), 1, ORDERS[-1]) if any(pixels) else np.ones(1)
    return Patterns(pixels, frames, float(np.sum(offsets.real**2) / np.sum(abs(offsets) ** 2)))
