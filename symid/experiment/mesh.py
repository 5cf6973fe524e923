"""B-splines along one axis, on a mesh that is fine where the samples are, and finer at walls and jumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import sparse
from scipy.interpolate import BSpline, PchipInterpolator
from scipy.linalg import null_space

from symid.experiment.smoothing import clamped_knots

# A mesh is laid out in so many small moves for each cell.
MOVES_PER_CELL = 4


def graded_breaks(
    low: float,
    high: float,
    core: tuple[float, float],
    size: float,
    growth: float,
    features: np.ndarray,
    fewest: int,
) -> np.ndarray:
    """The ends of cells that have this `size` in the `core`, and grow by `growth` times the distance from it.

    Each row of `features` is a place and the smaller size there, from which cells grow alike. A geometric
    mesh resolves a boundary layer or a logarithm of any scale with few cells. See I. Babuška and B. Guo,
    Adv. Eng. Softw. 15, 159 (1992).
    """
    places = [low]
    while places[-1] < high:
        here = places[-1]
        local = size + growth * max(core[0] - here, here - core[1], 0)
        local = np.min(features[:, 1] + growth * abs(features[:, 0] - here), initial=local)
        places.append(here + local / MOVES_PER_CELL)
    moves = np.interp(high, places, np.arange(len(places)))
    cells = max(round(moves / MOVES_PER_CELL), fewest)
    return np.interp(np.linspace(0, moves, cells + 1), np.arange(len(places)), places)


def _differences(knots: np.ndarray, degree: int) -> sparse.csr_array:
    """The matrix that takes the coefficients of a spline to those of its derivative."""
    factors = degree / (knots[degree + 1 : -1] - knots[1 : -degree - 1])
    return sparse.diags_array(
        [-factors, factors], offsets=[0, 1], shape=(len(factors), len(factors) + 1)
    ).tocsr()


@dataclass(frozen=True, eq=False)
class Basis:
    """The B-splines of a `degree` on these `breaks`. The volume element is the coordinate to the `power`."""

    breaks: np.ndarray
    degree: int
    is_periodic: bool = False
    power: int = 0

    @cached_property
    def knots(self) -> np.ndarray:
        if not self.is_periodic:
            return clamped_knots(self.breaks, self.degree)
        widths = np.pad(np.diff(self.breaks), self.degree, mode="wrap")
        return self.breaks[0] - widths[: self.degree].sum() + np.r_[0, np.cumsum(widths)]

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + self.degree * (not self.is_periodic)

    def at(self, points: np.ndarray, order: int = 0) -> sparse.csr_array:
        """The derivative of each function at the points, of shape (points, functions)."""
        knots, degree = self.knots, self.degree
        inside = np.clip(points, knots[degree], knots[-degree - 1])
        matrix = BSpline.design_matrix(inside, knots[order : len(knots) - order], degree - order)
        for lower in reversed(range(order)):
            matrix = matrix @ _differences(knots[lower : len(knots) - lower], degree - lower)
        if self.is_periodic:
            functions = np.arange(matrix.shape[1])
            matrix = matrix @ sparse.csr_array((np.ones(len(functions)), (functions, functions % self.size)))
        return sparse.csr_array(matrix)

    def quadrature(self, subcells: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Gauss points and weights by volume, with each cell cut into so many parts."""
        cells = len(self.breaks) - 1
        edges = np.interp(np.linspace(0, cells, cells * subcells + 1), np.arange(cells + 1), self.breaks)
        nodes, weights = leggauss(self.degree + 1)
        halves = np.diff(edges)[:, None] / 2
        points = (edges[:-1, None] + halves * (1 + nodes)).ravel()
        return points, (halves * weights).ravel() * points**self.power

    @cached_property
    def _sizes(self) -> PchipInterpolator:
        widths = np.pad(np.diff(self.breaks), 1, mode="edge")
        return PchipInterpolator(self.breaks, np.minimum(widths[1:], widths[:-1]))

    def cell_size(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        """The width of the cells about these points as a smooth function, or its slope."""
        inside = np.clip(points, self.breaks[0], self.breaks[-1])
        return self._sizes(inside, order)

    def projector(self, subcells: int) -> np.ndarray:
        """The matrix that takes values at the quadrature's points to the nearest spline's coefficients."""
        points, weights = self.quadrature(subcells)
        weighted = (values := self.at(points)).T.multiply(weights).toarray()
        weighted /= weighted.sum(axis=1, keepdims=True)
        return np.linalg.solve(weighted @ values, weighted)

    def vanishing(self, orders: Sequence[Sequence[int]]) -> sparse.csr_array:
        """The combinations whose derivatives of these orders vanish at each end, of shape (functions, n)."""
        blocks, taken = list[np.ndarray](), [max(at_end, default=-1) + 1 for at_end in orders]
        for end, at_end, count in zip(self.breaks[[0, -1]], orders, taken, strict=True):
            columns = slice(-count, None) if blocks else slice(count)
            rows = [self.at(np.array([end]), order).toarray()[0, columns] for order in at_end]
            blocks.append(null_space([row / abs(row).max() for row in rows]) if rows else np.zeros((0, 0)))
        return sparse.block_diag([blocks[0], sparse.eye_array(self.size - sum(taken)), blocks[1]], "csr")
