"""The grid of a latent field: splines or Fourier modes in space, and Radau collocation in time.

A field is an array (levels, nodes) of its values. In time it is a cubic on each element, through four levels,
of which the first is the last of the element before. The law holds at the other three, which is the
Radau IIA rule: of fifth order, and stable however stiff the law is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.polynomial import polynomial
from scipy.interpolate import BSpline, make_interp_spline

from symid.operators.radau import radau_rule

# A spline of this degree has a fourth derivative that is good to 1% at four nodes to a wavelength.
DEGREE = 7
STAGES = 3
RADAU = radau_rule(STAGES)
# (stages, levels): the slope at each stage, from the values at the levels of an element.
DIFFERENTIATION = RADAU.differentiation[1:]


@dataclass(frozen=True)
class Line:
    """One space axis, in even cells. A bounded one has `ghosts` beyond each end, where no law holds.

    Their values are free, which is what an unknown wall means. A periodic one has an odd number of cells.
    """

    low: float
    high: float
    cells: int
    ghosts: int
    periodic: bool

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.cells

    @cached_property
    def nodes(self) -> np.ndarray:
        first, stop = (0, self.cells) if self.periodic else (-self.ghosts, self.cells + self.ghosts + 1)
        return self.low + self.step * np.arange(first, stop)

    @property
    def inner(self) -> slice:
        return slice(None) if self.periodic else slice(self.ghosts, -self.ghosts)

    @cached_property
    def _spline(self) -> BSpline:
        return make_interp_spline(self.nodes - self.low, np.eye(len(self.nodes)), DEGREE)

    def at(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        """(points, nodes): from the values at the nodes to a derivative at these points."""
        if not self.periodic:
            return self._spline(points - self.low, order)
        waves = 2j * np.pi * np.fft.rfftfreq(self.cells, self.step)
        return np.fft.irfft((waves**order * np.exp(np.outer(points - self.low, waves))).conj(), self.cells)


class Grid:
    """The product of elements in time, between `edges`, and of `lines`, with nodes in row-major order."""

    def __init__(self, edges: np.ndarray, lines: Sequence[Line]) -> None:
        self.edges, self.lines, self.durations = edges, tuple(lines), np.diff(edges)
        self.elements = len(self.durations)
        self.times = np.append(edges[0], edges[:-1, None] + self.durations[:, None] * RADAU.nodes[1:])
        self.shape = tuple(len(line.nodes) for line in lines)
        self.size = int(np.prod(self.shape))
        mesh = np.meshgrid(*(line.nodes for line in lines), indexing="ij")
        self.nodes = np.reshape(mesh, (len(lines), self.size)).T
        self.inner = np.arange(self.size).reshape(self.shape)[tuple(line.inner for line in lines)]
        self._derivatives: dict[tuple[int, ...], np.ndarray] = {}

    @property
    def shares(self) -> np.ndarray:
        """(levels - 1,): the share of the record that each stage stands for."""
        return np.outer(self.durations, RADAU.tableau[-1]).ravel() / self.durations.sum()

    def derivative(self, orders: tuple[int, ...]) -> np.ndarray:
        """The differentiation matrix (nodes, nodes), for an order along each line."""
        if orders not in self._derivatives:
            factors = [line.at(line.nodes, order) for line, order in zip(self.lines, orders, strict=True)]
            self._derivatives[orders] = reduce(np.kron, factors, np.ones((1, 1)))
        return self._derivatives[orders]

    def in_space(self, positions: np.ndarray, orders: Sequence[int] | None = None) -> np.ndarray:
        """(positions, nodes): the interpolation of the field, or of a derivative."""
        weights = np.ones((len(positions), 1))
        for line, points, order in zip(self.lines, positions.T, orders or [0] * len(self.lines), strict=True):
            weights = (weights[:, :, None] * line.at(points, order)[:, None]).reshape(len(positions), -1)
        return weights

    def in_time(self, times: np.ndarray, variance: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The element of each time, and the weights (times, 4) of that element's levels.

        They give the mean over a symmetric exposure of this `variance`, which is exact for a cubic.
        """
        element = np.clip(np.searchsorted(self.edges, times) - 1, 0, self.elements - 1)
        phases, durations = times - self.edges[element], self.durations[element]
        value, bend = (
            polynomial.polyval(phases / durations, polynomial.polyder(RADAU.cardinal, n)) for n in (0, 2)
        )
        return element, (value + variance / 2 * bend / durations**2).T

    def by_element(self, values: np.ndarray) -> np.ndarray:
        """Gather values (levels, ...) into (elements, 4, ...). Neighbours share a level."""
        return values[STAGES * np.arange(self.elements)[:, None] + np.arange(STAGES + 1)]

    def assemble(self, parts: np.ndarray) -> np.ndarray:
        """Add parts (elements, 4, ...) into (levels, ...). This is the adjoint of `by_element`."""
        values = np.concatenate([parts[:1, 0], parts[:, 1:].reshape(-1, *parts.shape[2:])])
        values[STAGES:-1:STAGES] += parts[1:, 0]
        return values

    def rate(self, values: np.ndarray) -> np.ndarray:
        """Differentiate values (levels, ...) in time at each stage, which gives (levels - 1, ...)."""
        weights = DIFFERENTIATION / self.durations[:, None, None]
        flat = self.by_element(values).reshape(self.elements, STAGES + 1, -1)
        return (weights @ flat).reshape(-1, *values.shape[1:])

    def resample(self, values: np.ndarray, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Interpolate values (levels, ..., nodes) to (times, ..., positions)."""
        element, weights = self.in_time(times)
        at_times = np.einsum("tl,tl...->t...", weights, self.by_element(values)[element])
        return at_times @ self.in_space(positions).T
