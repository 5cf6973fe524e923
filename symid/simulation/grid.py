"""Finite-difference operators on a grid with ghost points, and the points that they leave undetermined."""

from dataclasses import replace
from functools import reduce
from math import ceil, floor

import numpy as np
from scipy import ndimage, sparse

from symid.errors import InputError
from symid.operators.stencils import central_weights, half_width, weights_at
from symid.simulation.boundaries import Ghosts, Sides, Wall, padded_points
from symid.simulation.kernels import Kernel
from symid.simulation.problem import Axis, Problem
from symid.simulation.readings import Reading

# Stencil accuracy that stands for the continuum. On a line a wider stencil costs next to nothing; in
# more dimensions it costs time, and on uneven points stability.
_LINE_ACCURACY, _ACCURACY = 6, 4
# Stencils narrow until the layer at each edge is no more than this share of the axis.
_THICKEST_LAYER = 1 / 8
# A kernel that spans more than this share of an axis is taken to act within the grid alone.
_WIDEST_KERNEL = 1 / 3
# A shift within this many cells of a whole number is that number.
_CELL_ROUNDING = 1e-6


class Grid:
    """Sparse matrices from a padded, flattened field to a reading at the grid points.

    Every row has the same central stencil. That keeps even derivatives symmetric and odd ones skew,
    so that edges add no growth of their own, as one-sided stencils can.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.axes = problem, problem.axes
        readings = problem.law.all_readings
        self.kernels = {r.kernel: Kernel(r.kernel, self.axes) for r in readings if r.kernel is not None}
        self.accuracies = [self._accuracy(index) for index in range(len(self.axes))]
        self.widths = [self._width(index, accuracy) for index, accuracy in enumerate(self.accuracies)]
        self.padded_shape = tuple(
            size + 2 * width for size, width in zip(problem.shape, self.widths, strict=True)
        )
        self._check()
        points = [axis.points for axis in self.axes]
        variables = {*problem.law.variables, *(reading.variable for reading in readings)}
        self.ghosts = {variable: Ghosts(points, self._sides(variable), self.widths) for variable in variables}
        self.cells = np.meshgrid(*map(np.gradient, points), indexing="ij", sparse=True)
        self._matrices: dict[tuple, sparse.csr_array] = {}
        self._norms: dict[tuple, float] = {}

    def matrix(self, reading: Reading) -> sparse.csr_array:
        """The reading's derivatives and shifts, of shape (points, padded points)."""
        key = reading.orders, reading.shifts
        if key not in self._matrices:
            self._matrices[key] = _product(list(map(self._axis_matrix, range(len(self.axes)), *key)))
        return self._matrices[key]

    def norm(self, reading: Reading) -> float:
        """The largest absolute row sum of the reading's matrix."""
        key = reading.orders, reading.shifts
        if key not in self._norms:
            self._norms[key] = float(abs(self.matrix(reading)).sum(axis=1).max())
        return self._norms[key]

    def lines(self, padded: np.ndarray, index: int, width: int) -> np.ndarray:
        """A padded field with axis `index` first, `width` ghost points along it and none along the others."""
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

    def damping(self, index: int) -> sparse.csr_array:
        """What upwinding adds to a central first derivative at unit speed; it damps only short waves."""
        order = self.accuracies[index]
        weights = central_weights(order, 2) * central_weights(1, order)[-1] / self.axes[index].step
        factors = [self._axis_matrix(other, 0, 0.0) for other in range(len(self.axes))]
        factors[index] = self._banded(index, weights[None, :], -(order // 2))
        return _product(factors)

    def held(self, field: str) -> np.ndarray:
        """The points that follow the data: edge layers, and holes with their rims."""
        held = self.problem.holes.copy()
        if held.any():
            modes = ["wrap" if axis.periodic else "constant" for axis in self.axes]
            held = ndimage.maximum_filter(held, [2 * width + 1 for width in self.widths], mode=modes)
        for index, axis in enumerate(self.axes):
            reaches = [kernel.reach[index] for kernel in self.kernels.values()]
            layer = max([self.widths[index], *(r for r in reaches if r <= _WIDEST_KERNEL * len(axis.points))])
            along = np.moveaxis(held, index, 0)
            for wall, inward in zip(axis.walls[field], (along, along[::-1]), strict=True):
                inward[:layer] |= wall.kind == "data"
        return held

    def pinned(self, variable: tuple[str, int]) -> np.ndarray:
        """The values of the points that lie on a Dirichlet wall, and NaN elsewhere."""
        values = np.full(self.problem.shape, np.nan)
        for index, sides in enumerate(self._sides(variable)):
            for wall, end in zip(sides, (0, -1), strict=True):
                if wall.kind == "dirichlet" and not wall.offset:
                    np.moveaxis(values, index, 0)[end] = wall.value
        return values

    def _sides(self, variable: tuple[str, int]) -> list[Sides]:
        field, rate = variable
        sides = []
        for axis in self.axes:
            open_end = Wall("periodic" if axis.periodic else "data")
            low, high = axis.walls.get(field, (open_end, open_end))
            sides.append((replace(low, value=0.0), replace(high, value=0.0)) if rate else (low, high))
        return sides

    def _accuracy(self, index: int) -> int:
        axis = self.axes[index]
        accuracy = axis.accuracy or (_LINE_ACCURACY if len(self.axes) == 1 and axis.is_even else _ACCURACY)
        while axis.accuracy is None and accuracy > 2:
            if self._width(index, accuracy) <= _THICKEST_LAYER * len(axis.points):
                break
            accuracy -= 2
        return accuracy

    def _width(self, index: int, accuracy: int) -> int:
        widths = [
            half_width(r.orders[index], accuracy)
            + ceil(abs(r.shifts[index]) / self.axes[index].step - _CELL_ROUNDING)
            for r in self.problem.law.all_readings
        ]
        return max(widths, default=0)

    def _check(self) -> None:
        for index, (axis, width) in enumerate(zip(self.axes, self.widths, strict=True)):
            if not axis.periodic and len(axis.points) <= 2 * width:
                raise InputError(
                    f"The equations need at least {2 * width + 1} points along {axis.name}, not {len(axis.points)}."
                )
            if not axis.is_even and (
                self.kernels or any(r.shifts[index] for r in self.problem.law.all_readings)
            ):
                raise InputError(
                    f"Shifts and convolutions need even spacing. Interpolate along {axis.name} first."
                )

    def _axis_matrix(self, index: int, order: int, shift: float) -> sparse.csr_array:
        axis, accuracy = self.axes[index], self.accuracies[index]
        reach = half_width(order, accuracy)
        if order and not axis.is_even:
            sides = next(iter(axis.walls.values()))
            windows = np.lib.stride_tricks.sliding_window_view(
                padded_points(axis.points, sides, reach), 2 * reach + 1
            )
            offsets = (windows - axis.points[:, None]) / axis.step
            weights = np.array([weights_at(order, tuple(row)) for row in offsets.tolist()])
            return self._banded(index, weights / axis.step**order, -reach)
        weights = central_weights(order, accuracy) / axis.step**order
        cells = floor(shift / axis.step + _CELL_ROUNDING)
        between = shift / axis.step - cells
        if between > _CELL_ROUNDING:
            weights = np.convolve(weights, [1 - between, between])
        return self._banded(index, weights[None, :], cells - reach)

    def _banded(self, index: int, weights: np.ndarray, first_offset: int) -> sparse.csr_array:
        """`weights` has one row for all grid points or one for each."""
        size, width = self.problem.shape[index], self.widths[index]
        diagonals = list(np.broadcast_to(weights, (size, weights.shape[1])).T)
        offsets = width + first_offset + np.arange(len(diagonals))
        return sparse.diags_array(diagonals, offsets=offsets, shape=(size, size + 2 * width), format="csr")


def _product(factors: list[sparse.csr_array]) -> sparse.csr_array:
    return reduce(
        lambda left, right: sparse.kron(left, right, "csr"), factors, sparse.eye_array(1, format="csr")
    )
