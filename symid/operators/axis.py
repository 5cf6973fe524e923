"""The linear operators along one axis, as banded matrices from the samples to the rows of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from symid.operators.band import Band
from symid.operators.rounding import STEP_ROUNDING
from symid.operators.stencils import central_weights, local_polynomial, smoother, weights_at
from symid.operators.windows import window_matrix

# Eight neighbours over-determine a quintic, which keeps the weights tame where two samples nearly coincide.
RESAMPLING_NEIGHBOURS = 8
# The filter of a long axis is made in pieces of so many rows, which take some ten megabytes.
SMOOTHED_ROWS = 8192


class AxisOperator(NamedTuple):
    """A derivative, then a shift in the axis' own units, then a convolution with `kernel(lag)`.

    `accuracy` 0 stands for the axis' own.
    """

    order: int = 0
    shift: float = 0.0
    accuracy: int = 0
    kernel: Callable[[np.ndarray], np.ndarray] | None = None


def shift_nodes(cells: float, accuracy: int) -> range:
    """Return the offsets from which a shift by `cells` is interpolated."""
    if abs(cells - round(cells)) < STEP_ROUNDING:
        return range(round(cells), round(cells) + 1)
    return range(int(np.floor(cells)) - accuracy // 2 + 1, int(np.floor(cells)) + accuracy // 2 + 1)


@dataclass(frozen=True)
class AxisDesign:
    """The stencils and windows of one axis. Lengths are in cells; a bounded axis loses its `margins`."""

    step: float
    even: bool
    accuracy: int
    margins: tuple[int, int]
    width: float
    stride: int
    taper: int
    smoothing: int
    kernel_reach: int = 0


class AxisOperators:
    """The matrices of one axis of one block.

    Uneven samples are carried onto an even grid by a matrix that acts after the terms are evaluated,
    so nonlinear terms always see the measured values.
    """

    def __init__(self, points: np.ndarray, periodic: bool, design: AxisDesign) -> None:
        self.points, self.periodic, self.design = points, periodic, design
        self.size = len(points) if design.even else round((points[-1] - points[0]) / design.step) + 1
        self.step = design.step if design.even else (points[-1] - points[0]) / (self.size - 1)
        low, high = (0, 0) if periodic else design.margins
        self.inside = range(low, self.size - high)
        self._windows = window_matrix(
            self.size, self.inside, design.width, design.stride, design.taper, periodic
        )
        self.rows = self._windows.rows
        self._weak: dict[AxisOperator, Band] = {}

    @cached_property
    def _grid(self) -> np.ndarray:
        return self.points[0] + self.step * np.arange(self.size)

    @cached_property
    def interior(self) -> slice:
        """The samples that lie within `inside`."""
        ends = self._grid[[self.inside[0], self.inside[-1]]] + np.array([-0.5, 0.5]) * self.step
        start, stop = np.searchsorted(self.points, ends)
        return slice(int(start), int(max(stop, start + 1)))

    @cached_property
    def _onto_grid(self) -> Band:
        """The resampling from the uneven points onto the even grid."""
        return local_polynomial(self.points, self._grid, RESAMPLING_NEIGHBOURS)

    @cached_property
    def _roughly_onto_grid(self) -> Band:
        """A resampling of only fourth order, whose difference from the usual one estimates the error."""
        rough = local_polynomial(self.points, self._grid, RESAMPLING_NEIGHBOURS - 2, degree=3)
        # All operators of an axis share their anchors.
        return Band.of_entries(*rough.entries(), self._onto_grid.anchors, rough.size, False)

    def _stencil(self, operator: AxisOperator) -> tuple[np.ndarray, int]:
        """Return the weights of an operator on the even grid, and the offset of the first."""
        accuracy, cells = operator.accuracy or self.design.accuracy, operator.shift / self.step
        weights = central_weights(operator.order, accuracy) / self.step**operator.order
        first, nodes = -(len(weights) // 2), shift_nodes(cells, self.design.accuracy)
        if len(nodes) > 1:
            weights = np.convolve(weights, weights_at(0, tuple(node - cells for node in nodes)))
        if operator.kernel is not None:
            reach = self.design.kernel_reach
            lags = -self.step * np.arange(-reach, reach + 1)
            weights = np.convolve(weights, operator.kernel(lags) * self.step)
            first -= reach
        return weights, first + nodes[0]

    def weak(self, operator: AxisOperator) -> Band:
        """Return an operator's weak form, its stencil followed by the windows, of shape (rows, samples)."""
        if operator not in self._weak:
            band = self._windows.after_stencil(*self._stencil(operator))
            if not self.design.even:
                band = band @ (self._roughly_onto_grid if operator.accuracy == 4 else self._onto_grid)
            self._weak[operator] = band
        return self._weak[operator]

    def pointwise(self, operator: AxisOperator, rows: np.ndarray) -> Band:
        """Return an operator at some ascending samples, (rows, samples). It is invalid in the margins."""
        if self.design.even or operator == AxisOperator():
            return Band.picking(rows, len(self.points), self.periodic).after_stencil(*self._stencil(operator))
        back = replace(
            local_polynomial(self._grid, self.points[rows], RESAMPLING_NEIGHBOURS), periodic=self.periodic
        )
        return back.after_stencil(*self._stencil(operator)) @ self._onto_grid

    def smoothing(self, rows: np.ndarray) -> Band:
        """Return these rows of the low-pass filter, which keeps the signal's band."""
        if not self.design.smoothing:
            return Band.picking(rows, len(self.points))
        return smoother(self.points, self.design.smoothing, self.periodic, rows)

    def smoothed(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Apply the low-pass filter along one `axis` of `values`."""
        if not self.design.smoothing:
            return values
        pieces = np.array_split(np.arange(len(self.points)), ceil(len(self.points) / SMOOTHED_ROWS))
        parts = [self.smoothing(rows).along(values, axis) for rows in pieces]
        return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]

    def response(self, operator: AxisOperator, smooth: bool) -> np.ndarray:
        """Return an operator's weights at the middle sample, after the low-pass filter if `smooth`."""
        middle = (self.interior.start + self.interior.stop) // 2
        _, columns, weights = self.pointwise(operator, np.array([middle])).entries()
        band = self.smoothing(columns) if smooth else Band.picking(columns, len(self.points))
        return (Band(np.zeros(1, int), 0, weights[None], len(columns)) @ band).weights[0]

    def release(self) -> None:
        """Free the operators that shift: a scan of a delay makes ever new ones."""
        self._weak = {operator: band for operator, band in self._weak.items() if not operator.shift}

    def footprint(self) -> Band:
        """Return a matrix (rows, samples) that is positive wherever a row can depend on a sample."""
        low, high = self.design.margins
        band = self._windows.after_stencil(np.ones(low + high + 1), -low)
        if self.design.even:
            return band
        return band @ replace(self._onto_grid, weights=abs(self._onto_grid.weights))
