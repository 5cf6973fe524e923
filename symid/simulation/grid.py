"""Finite-difference operators on a grid with ghost points, and the points that they leave undetermined."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import ceil, floor, prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from symid.errors import InputError
from symid.operators.stencils import central_weights, half_width, weights_at
from symid.simulation.boundaries import GhostPoints, Sides, Wall, padded_points
from symid.simulation.choices import CELL_ROUNDING
from symid.simulation.convolution import ConvolutionKernel
from symid.simulation.field_operators import FieldOperator
from symid.simulation.problem import InitialValueProblem
from symid.simulation.stencils import Stencil

# Stencil accuracy that stands for the continuum. On a line a wider stencil costs next to nothing; in
# more dimensions it costs time, and on uneven points stability.
_LINE_ACCURACY, _ACCURACY = 6, 4
# Stencils narrow until the layer at each edge is no more than this share of the axis.
_THICKEST_LAYER = 1 / 8
# A kernel that spans more than this share of an axis is taken to act within the grid alone.
_WIDEST_KERNEL = 1 / 3


class DifferenceGrid:
    """The stencils, ghost points and kernels of a problem.

    Every point has the same central stencil. That keeps even derivatives symmetric and odd ones skew,
    so that edges add no growth of their own, as one-sided stencils can.
    """

    def __init__(self, problem: InitialValueProblem) -> None:
        self.problem, self.axes = problem, problem.axes
        operators = problem.system.all_operators
        self.kernels = {
            r.kernel: ConvolutionKernel(r.kernel, self.axes) for r in operators if r.kernel is not None
        }
        self.accuracies = [self._accuracy(index) for index in range(len(self.axes))]
        self.widths = [self._width(index, accuracy) for index, accuracy in enumerate(self.accuracies)]
        self.reaches = [half_width(1, accuracy) for accuracy in self.accuracies]
        self.padded_shape = tuple(
            size + 2 * width for size, width in zip(problem.shape, self.widths, strict=True)
        )
        self._check()
        points = [axis.points for axis in self.axes]
        variables = {*problem.system.variables, *(operator.variable for operator in operators)}
        self.ghosts = {
            variable: GhostPoints(points, self._sides(variable), self.widths) for variable in variables
        }
        self.cells = np.meshgrid(*map(np.gradient, points), indexing="ij", sparse=True)
        self._stencils: dict[tuple, Stencil] = {}

    def stencil(self, operator: FieldOperator) -> Stencil:
        """Return the stencil of an operator's derivatives and shifts."""
        key = operator.orders, operator.shifts
        if key not in self._stencils:
            self._stencils[key] = self._tensor_product(
                list(map(self.axis_weights, range(len(self.axes)), *key))
            )
        return self._stencils[key]

    def lines(self, padded: np.ndarray, index: int, width: int) -> np.ndarray:
        """Reshape a padded field to have axis `index` first, with `width` ghost points along it alone."""
        missing = max(width - self.widths[index], 0)
        spare = [
            ghosts - (width - missing if axis == index else 0) for axis, ghosts in enumerate(self.widths)
        ]
        kept = tuple(slice(drop, size - drop) for drop, size in zip(spare, self.padded_shape, strict=True))
        lines = np.moveaxis(padded.reshape(self.padded_shape)[kept], index, 0)
        if missing and self.axes[index].periodic:
            size = self.problem.shape[index]
            return lines.take(np.arange(-width, size + width) % size + self.widths[index], axis=0)
        return (
            lines.take(np.arange(-missing, len(lines) + missing), axis=0, mode="clip") if missing else lines
        )

    def damping(self, index: int) -> Stencil:
        """Return the dissipation that upwinding adds to a central first derivative, at unit speed."""
        order = self.accuracies[index]
        weights = central_weights(order, 2) * central_weights(1, order)[-1] / self.axes[index].step
        factors = [self.axis_weights(other, 0, 0.0) for other in range(len(self.axes))]
        factors[index] = dict(enumerate(weights, -(order // 2)))
        return self._tensor_product(factors)

    def dilate(self, mask: np.ndarray, reaches: Sequence[int]) -> np.ndarray:
        """Extend a mask by so many points along each axis."""
        modes = ["wrap" if axis.periodic else "constant" for axis in self.axes]
        return ndimage.maximum_filter(mask, [2 * reach + 1 for reach in reaches], mode=modes)

    def held(self, field: str) -> np.ndarray:
        """Return the mask of the points that follow the data: edge layers, and holes with their rims."""
        holes, widths = self.problem.holes, self.widths
        if self.problem.system.flows:
            # A pressure acts one stencil beyond the free points, and its own stencil must hold known values.
            widths = [max(width, 2 * reach) for width, reach in zip(widths, self.reaches, strict=True)]
        held = self.dilate(holes, widths) if holes.any() else holes.copy()
        for index, axis in enumerate(self.axes):
            reaches = [kernel.reach[index] for kernel in self.kernels.values()]
            layer = max([widths[index], *(r for r in reaches if r <= _WIDEST_KERNEL * len(axis.points))])
            along = np.moveaxis(held, index, 0)
            for wall, inward in zip(axis.walls[field], (along, along[::-1]), strict=True):
                inward[:layer] |= wall.kind == "data"
        return held

    def volumes(self, field: str) -> np.ndarray:
        """Return the share of a cell that each point stands for, which is a half on a wall."""
        shares = [np.ones(len(axis.points)) for axis in self.axes]
        for share, axis in zip(shares, self.axes, strict=True):
            share[[0, -1]] = [
                0.5 if w.kind in ("neumann", "dirichlet") and not w.offset else 1 for w in axis.walls[field]
            ]
        return reduce(np.multiply.outer, shares)

    def pinned(self, variable: tuple[str, int]) -> list[tuple[Wall, tuple]]:
        """Return the Dirichlet walls on which points lie, each with the index of those points."""
        return [
            (wall, (*[slice(None)] * index, end))
            for index, sides in enumerate(self._sides(variable))
            for wall, end in zip(sides, (0, -1), strict=True)
            if wall.kind == "dirichlet" and not wall.offset
        ]

    def _sides(self, variable: tuple[str, int]) -> list[Sides]:
        field, rate = variable
        sides = []
        for axis in self.axes:
            open_end = Wall("periodic" if axis.periodic else "data")
            low, high = axis.walls.get(field, (open_end, open_end))
            sides.append((low.rate(), high.rate()) if rate else (low, high))
        return sides

    def _accuracy(self, index: int) -> int:
        axis = self.axes[index]
        accuracy = axis.accuracy or (_LINE_ACCURACY if len(self.axes) == 1 and axis.is_even else _ACCURACY)
        thickest = _THICKEST_LAYER * len(axis.points)
        while axis.accuracy is None and accuracy > 2 and self._width(index, accuracy) > thickest:
            accuracy -= 2
        return accuracy

    def _width(self, index: int, accuracy: int) -> int:
        widths = [
            half_width(r.orders[index], accuracy)
            + ceil(abs(r.shifts[index]) / self.axes[index].step - CELL_ROUNDING)
            for r in self.problem.system.all_operators
        ]
        return max(widths, default=0)

    def _check(self) -> None:
        for index, (axis, width) in enumerate(zip(self.axes, self.widths, strict=True)):
            if not axis.periodic and len(axis.points) <= 2 * width:
                raise InputError(
                    f"The equations need at least {2 * width + 1} points along {axis.name}. Give more."
                )
            if not axis.is_even and (
                self.kernels or any(r.shifts[index] for r in self.problem.system.all_operators)
            ):
                raise InputError(
                    f"Shifts and convolutions need even spacing. Interpolate along {axis.name} first."
                )

    def axis_weights(self, index: int, order: int, shift: float) -> dict[int, np.ndarray]:
        """Return the weight of each neighbour along one axis, by its offset in cells."""
        axis, accuracy = self.axes[index], self.accuracies[index]
        reach = half_width(order, accuracy)
        if order and (not axis.is_even or any(axis.singular_ends)):
            points = padded_points(axis.points, next(iter(axis.walls.values())), reach)
            offsets = (sliding_window_view(points, 2 * reach + 1) - axis.places[:, None]) / axis.step
            rows = np.array([weights_at(order, tuple(row)) for row in offsets.tolist()]) / axis.step**order
            return dict(enumerate(rows.T.reshape(-1, *self.cells[index].shape), -reach))
        weights = central_weights(order, accuracy) / axis.step**order
        cells = floor(shift / axis.step + CELL_ROUNDING)
        between = shift / axis.step - cells
        if between > CELL_ROUNDING:
            weights = np.convolve(weights, [1 - between, between])
        return dict(enumerate(weights, cells - reach))

    def _tensor_product(self, factors: list[dict[int, np.ndarray]]) -> Stencil:
        products = zip(product(*factors), product(*(factor.values() for factor in factors)), strict=True)
        weights = {offset: np.asarray(prod(parts, start=1.0)) for offset, parts in products}
        nonzero = {offset: weight for offset, weight in weights.items() if weight.any()}
        return Stencil(self.problem.shape, tuple(self.widths), nonzero)
