"""The functions of space in which a field is expanded: Fourier modes, or B-splines between walls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial, reduce
from itertools import repeat
from math import prod

import numpy as np
from scipy import linalg
from scipy.interpolate import BSpline

from symid.prediction.kronecker import Operator, kronecker

# Splines of this degree represent a wave with four cells to its length to about 1e-4.
DEGREE = 7
# The weight of the bending energy in an interpolation, beside that of the samples. It only breaks ties.
BENDING_WEIGHT = 1e-9


class Basis(ABC):
    """`size` functions on the interval from `ends[0]` to `ends[1]`.

    Attributes:
        quadrature: Points and weights that integrate a product of two of the functions exactly.
        nodes: About twice as many points as functions, at which nonlinear terms are evaluated.
    """

    size: int
    ends: tuple[float, float]
    quadrature: tuple[np.ndarray, np.ndarray]
    nodes: np.ndarray
    has_walls: bool = False

    @abstractmethod
    def at(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        """The derivative of this order of each function at these points, of shape (points, size)."""

    @cached_property
    def at_quadrature(self) -> Callable[[int], np.ndarray]:
        """As `at` the points of the quadrature, and kept for each order."""
        return cache(partial(self.at, self.quadrature[0]))

    def gram(self, order: int) -> np.ndarray:
        """The mean over the interval of the product of each two functions' derivatives of this order."""
        values = self.at_quadrature(order)
        return values.T @ (self.quadrature[1][:, None] * values)

    @cached_property
    def mass(self) -> np.ndarray:
        return self.gram(0)

    @cached_property
    def modes(self) -> np.ndarray:
        """In columns, orthonormal combinations of the functions, from the constant to the roughest."""
        return linalg.eigh(self.gram(1), self.mass)[1]

    @cached_property
    def from_nodes(self) -> np.ndarray:
        """(size, nodes): the coefficients that fit values at the nodes, by least squares."""
        return np.linalg.pinv(self.at(self.nodes))

    def interpolation(self, points: np.ndarray) -> np.ndarray:
        """(size, points): the coefficients that fit values at these points, and bend least between them."""
        values, bending = self.at(points), self.gram(2)
        normal = values.T @ values
        weight = BENDING_WEIGHT * np.trace(normal) / (np.trace(bending) or 1.0)
        return np.linalg.solve(normal + weight * self.size**2 * bending, values.T)


class FourierBasis(Basis):
    """The constant, and the first sines and cosines of a ring. The constant alone serves a series."""

    def __init__(self, start: float, period: float, size: int) -> None:
        self.size, self.ends = size | 1, (start, start + period)
        count = 3 * self.size // 2
        self.nodes = start + period * np.arange(count) / count
        self.quadrature = self.nodes, np.full(count, 1 / count)

    def at(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        index = np.arange(self.size)
        wavenumbers = 2 * np.pi / np.ptp(self.ends) * ((index + 1) // 2)
        phases = np.outer(points - self.ends[0], wavenumbers) + np.pi / 2 * (order - index % 2)
        return wavenumbers**order * np.cos(phases)


class BSplineBasis(Basis):
    """B-splines between two walls, whose cells are as uneven as the sample `places` are."""

    has_walls = True

    def __init__(self, places: np.ndarray, ends: tuple[float, float], size: int) -> None:
        self.size, self.ends = size, ends
        places, cells = np.concatenate([ends[:1], places[1:-1], ends[1:]]), size - DEGREE

        def breaks(count: int) -> np.ndarray:
            return np.interp(np.linspace(0, len(places) - 1, count + 1), np.arange(len(places)), places)

        edges = breaks(cells)
        self._splines = BSpline(np.pad(edges, DEGREE, "edge"), np.eye(size), DEGREE)
        roots, weights = np.polynomial.legendre.leggauss(DEGREE + 1)
        halves = np.diff(edges)[:, None] / 2
        points = edges[:-1, None] + halves * (1 + roots)
        self.quadrature = points.ravel(), (halves * weights).ravel() / np.ptp(ends)
        # Means of consecutive knots crowd at the walls as the splines do, and never lie on a wall.
        knots = np.pad(breaks(2 * cells), DEGREE - 1, "edge")
        self.nodes = np.convolve(knots, np.full(DEGREE + 1, 1 / (DEGREE + 1)), "valid")

    def at(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        return self._splines(points, order)


class ProductBasis:
    """The products of one function of each axis. Values on a grid, and coefficients, are flat in C order.

    Attributes:
        nodes: Those of each axis.
        coordinates: For each axis, the coordinate of every node of their grid.
    """

    def __init__(self, factors: Sequence[Basis]) -> None:
        self.factors, self.shape = factors, tuple(factor.size for factor in factors)
        self.size, self.nodes = prod(self.shape), [factor.nodes for factor in factors]
        self.coordinates = [grid.ravel() for grid in np.meshgrid(*self.nodes, indexing="ij")]

    def at(self, points: Sequence[np.ndarray], orders: Sequence[int] = ()) -> Operator:
        """(grid, size): a derivative of each function, on the grid of these points along each axis."""
        return kronecker(
            f.at(p, n) for f, p, n in zip(self.factors, points, orders or repeat(0), strict=False)
        )

    @cached_property
    def mass(self) -> Operator:
        return kronecker(factor.mass for factor in self.factors)

    @cached_property
    def from_nodes(self) -> Operator:
        return kronecker(factor.from_nodes for factor in self.factors)

    @cached_property
    def taper(self) -> np.ndarray:
        """At each node, the product of sines that are 1 midway between the walls and 0 at them."""
        sines = [np.sin(np.pi * (f.nodes - f.ends[0]) / np.ptp(f.ends)) ** f.has_walls for f in self.factors]
        return reduce(np.multiply.outer, sines).ravel()

    def smoothest(self, count: int) -> np.ndarray:
        """(count, size): the orthonormal modes that have the fewest nodal lines."""
        ranks = reduce(np.add.outer, [np.arange(size) ** 2 for size in self.shape]).ravel()
        is_chosen = np.arange(self.size) == np.argsort(ranks, kind="stable")[:count, None]
        return (1.0 * is_chosen) @ kronecker(factor.modes for factor in self.factors).T
