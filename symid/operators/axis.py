"""Everything linear that happens along one axis, as matrices from the samples to the fit's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symid.operators.band import Band
from symid.operators.smoothing import local_polynomial, smoother
from symid.operators.stencils import central_weights, weights_at
from symid.operators.windows import window_matrix

# Eight neighbours over-determine a quintic, which keeps the weights tame where two samples nearly coincide.
RESAMPLING_NEIGHBOURS = 8
# A shift this close to a whole number of cells is that number.
WHOLE_CELL_TOLERANCE = 1e-6


class Step(NamedTuple):
    """A derivative, then a shift in the axis' own units, then a convolution with `kernel(lag)`.

    `accuracy` 0 stands for the axis' own.
    """

    order: int = 0
    shift: float = 0.0
    accuracy: int = 0
    kernel: Callable[[np.ndarray], np.ndarray] | None = None


def shift_nodes(cells: float, accuracy: int) -> range:
    """Offsets from which a shift by `cells` is interpolated."""
    if abs(cells - round(cells)) < WHOLE_CELL_TOLERANCE:
        return range(round(cells), round(cells) + 1)
    return range(int(np.floor(cells)) - accuracy // 2 + 1, int(np.floor(cells)) + accuracy // 2 + 1)


@dataclass(frozen=True)
class AxisPlan:
    """How one axis is treated. Lengths are in cells; `margins` are left out at the ends of a bounded axis."""

    step: float
    even: bool
    accuracy: int
    margins: tuple[int, int]
    width: float
    stride: int
    taper: int
    smoothing: int
    kernel_reach: int = 0


class Axis:
    """The matrices of one axis of one block.

    Uneven samples are carried onto an even grid by a matrix that acts after the terms are evaluated,
    so nonlinear terms always see the measured values.
    """

    def __init__(self, points: np.ndarray, periodic: bool, plan: AxisPlan) -> None:
        self.points, self.periodic, self.plan = points, periodic, plan
        self.size = len(points) if plan.even else round((points[-1] - points[0]) / plan.step) + 1
        self.step = plan.step if plan.even else (points[-1] - points[0]) / (self.size - 1)
        low, high = (0, 0) if periodic else plan.margins
        self.inside = range(low, self.size - high)
        self._windows = window_matrix(self.size, self.inside, plan.width, plan.stride, plan.taper, periodic)
        self.rows = self._windows.rows
        self._weak: dict[Step, Band] = {}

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
        return local_polynomial(self.points, self._grid, RESAMPLING_NEIGHBOURS)

    @cached_property
    def _roughly_onto_grid(self) -> Band:
        """To fourth order. Beside the usual one, it shows how much resampling errs."""
        rough = local_polynomial(self.points, self._grid, RESAMPLING_NEIGHBOURS - 2, degree=3)
        # All operators of an axis share their anchors.
        return Band.of_entries(*rough.entries(), self._onto_grid.anchors, rough.size, False)

    def _stencil(self, step: Step) -> tuple[np.ndarray, int]:
        """Weights of a step on the even grid, and the offset of the first."""
        weights = central_weights(step.order, step.accuracy or self.plan.accuracy) / self.step**step.order
        first = -(len(weights) // 2)
        nodes = shift_nodes(step.shift / self.step, self.plan.accuracy)
        if len(nodes) > 1:
            weights = np.convolve(weights, weights_at(0, tuple(n - step.shift / self.step for n in nodes)))
        if step.kernel is not None:
            reach = self.plan.kernel_reach
            weights = np.convolve(weights, step.kernel(-self.step * np.arange(-reach, reach + 1)) * self.step)
            first -= reach
        return weights, first + nodes[0]

    def weak(self, step: Step) -> Band:
        """Window after stencil: (rows, samples)."""
        if step not in self._weak:
            band = self._windows.after_stencil(*self._stencil(step))
            if not self.plan.even:
                band = band @ (self._roughly_onto_grid if step.accuracy == 4 else self._onto_grid)
            self._weak[step] = band
        return self._weak[step]

    def pointwise(self, step: Step) -> Band:
        """The step at every sample: (samples, samples). Rows in the margins of a bounded axis are void."""
        band = Band.identity(self.size, self.periodic).after_stencil(*self._stencil(step))
        if self.plan.even:
            return band
        return local_polynomial(self._grid, self.points, RESAMPLING_NEIGHBOURS) @ band @ self._onto_grid

    @cached_property
    def smoother(self) -> Band:
        """The filter that passes the signal's band and stops the noise beyond it."""
        return smoother(self.points, self.plan.smoothing, self.periodic)

    def footprint(self) -> Band:
        """Positive wherever a row can depend on a sample: (rows, samples)."""
        low, high = self.plan.margins
        band = self._windows.after_stencil(np.ones(low + high + 1), -low)
        return (
            band if self.plan.even else band @ replace(self._onto_grid, weights=abs(self._onto_grid.weights))
        )
