"""Cubic B-spline bases in one or two arguments."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, NdBSpline

from symid.operators.orthogonal import RANK_TOLERANCE
from symid.operators.rounding import ROUNDING

DEGREE = 3
# Third differences leave parabolas free, so smoothing does not flatten a curve's ends.
PENALTY_ORDER = 3
# So many Gauss-Hermite nodes average a cubic spline over noise of a knot spacing to about 1e-4.
BLUR_NODES = 21
# Points blurred at once: all nodes and splines of so many take about ten megabytes.
BLUR_CHUNK = 1000


@dataclass(frozen=True)
class LineBasis:
    """B-splines on `breaks`, whose knots continue past both ends. Beyond the breaks each stays constant.

    With `levels`, values are looked up at the nearest of so many even points.
    """

    breaks: tuple[float, ...]
    levels: int = 0

    @classmethod
    def even(cls, low: float, high: float, intervals: int) -> Self:
        return cls(tuple(np.linspace(low, high if high > low else low + 1, intervals + 1).tolist()))

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + DEGREE

    @property
    def extent(self) -> tuple[float, float]:
        return self.breaks[0], self.breaks[-1]

    @cached_property
    def knots(self) -> np.ndarray:
        breaks, beyond = np.array(self.breaks), np.arange(1, DEGREE + 1)
        gaps = np.diff(breaks)
        return np.concatenate([breaks[0] - gaps[0] * beyond[::-1], breaks, breaks[-1] + gaps[-1] * beyond])

    @cached_property
    def _is_even(self) -> bool:
        gaps = np.diff(self.breaks)
        return bool(np.allclose(gaps, gaps[0], rtol=ROUNDING, atol=0))

    @cached_property
    def third_derivative(self) -> np.ndarray:
        """The splines' third derivatives (intervals, size), times each interval's length cubed.

        That scaling lets close knots allow sharp bends.
        """
        breaks = np.array(self.breaks)
        splines = BSpline(self.knots, np.eye(self.size), DEGREE)
        return (
            splines((breaks[1:] + breaks[:-1]) / 2, nu=PENALTY_ORDER)
            * np.diff(breaks)[:, None] ** PENALTY_ORDER
        )

    @cached_property
    def _table(self) -> np.ndarray:
        return replace(self, levels=0)(np.linspace(self.breaks[0], self.breaks[-1], self.levels))

    def __call__(self, at: np.ndarray, order: int = 0) -> np.ndarray:
        """Evaluate the basis, a derivative or (order -1) the antiderivative, as (*at.shape, size)."""
        if order == 0 and self.levels:
            place = (at - self.breaks[0]) * ((self.levels - 1) / (self.breaks[-1] - self.breaks[0])) + 0.5
            return self._table.take(place.astype(np.intp), axis=0, mode="clip")
        within = np.clip(at, self.breaks[0], self.breaks[-1])
        if order == 0 and self._is_even:
            return self._on_even_knots(within)
        splines, beyond = BSpline(self.knots, np.eye(self.size), DEGREE), (at - within)[..., None]
        if order < 0:
            return splines.antiderivative()(within) + beyond * splines(within)
        return splines(within, nu=order) * (beyond == 0 if order else 1)

    def _on_even_knots(self, at: np.ndarray) -> np.ndarray:
        """Evaluate the basis on even knots, where the four nonzero splines are always the same cubics."""
        intervals = len(self.breaks) - 1
        place = (np.ravel(at) - self.breaks[0]) * (intervals / (self.breaks[-1] - self.breaks[0]))
        interval = np.minimum(place.astype(np.intp), intervals - 1)
        rise = place - interval
        fall = 1 - rise
        first, last = fall * fall * fall / 6, rise * rise * rise / 6
        second = 2 / 3 - rise * rise + 3 * last
        values = np.zeros(place.size * self.size)
        interval += np.arange(0, values.size, self.size)
        for offset, weight in enumerate((first, second, 1 - first - second - last, last)):
            values[offset:][interval] = weight
        return values.reshape(*np.shape(at), self.size)

    def blurred(self, at: np.ndarray, std: float) -> np.ndarray:
        """Return the mean of the basis at `at` plus Gaussian noise, by Gauss-Hermite quadrature."""
        exact = replace(self, levels=0)
        if std == 0:
            return exact(at)
        nodes, weights = np.polynomial.hermite_e.hermegauss(BLUR_NODES)
        pieces = np.array_split(at, max(1, len(at) // BLUR_CHUNK))
        return (
            np.concatenate([weights @ exact(piece[:, None] + std * nodes) for piece in pieces])
            / weights.sum()
        )


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first[..., :, None] * second[..., None, :]
    return product.reshape(*product.shape[:-2], -1)


@dataclass(frozen=True)
class SplineBasis:
    """The tensor product of one `LineBasis` for each argument."""

    lines: tuple[LineBasis, ...]

    @cached_property
    def size(self) -> int:
        return prod(line.size for line in self.lines)

    def __call__(self, arguments: list[np.ndarray], order: int = 0) -> np.ndarray:
        return reduce(_outer, [line(at, order) for line, at in zip(self.lines, arguments, strict=True)])

    def blurred(self, arguments: list[np.ndarray], stds: tuple[float, ...]) -> np.ndarray:
        return reduce(
            _outer, [b.blurred(at, s) for b, at, s in zip(self.lines, arguments, stds, strict=True)]
        )

    @cached_property
    def modes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvectors (size, size) of the roughness penalty, smoothest first, and their eigenvalues.

        The roughness is 0 for polynomials of degree below PENALTY_ORDER in each argument.
        """
        penalty = np.zeros((self.size, self.size))
        for index, line in enumerate(self.lines):
            differences = line.third_derivative
            factors: list[np.ndarray] = [np.eye(other.size) for other in self.lines]
            factors[index] = differences.T @ differences
            penalty += reduce(np.kron, factors)
        roughness, vectors = np.linalg.eigh(penalty)
        return vectors, np.where(roughness > RANK_TOLERANCE * roughness[-1], roughness, 0)

    def spline(self, coefficients: np.ndarray) -> NdBSpline:
        shape = [line.size for line in self.lines]
        return NdBSpline(tuple(line.knots for line in self.lines), coefficients.reshape(shape), DEGREE)
