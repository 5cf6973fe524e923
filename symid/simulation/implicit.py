"""The linear solves that give the state from the integrated variables: a projection, or (1 - M)**-1.

Neither needs the rate of the edges, which noisy frames would not give. A flow is integrated with its
pressure's impulse left in it, and u_t - u_xxt as the rate of u - u_xx. Each state is then solved for, with
its edges known.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from symid.errors import InputError
from symid.simulation.field_operators import plain
from symid.simulation.grid import DifferenceGrid
from symid.simulation.history import FrameHistory
from symid.simulation.stencils import Stencil
from symid.symbolic.field_derivatives import unit_orders

# Pressures that no stencil sees, such as a constant, are held by this share of the matrix's diagonal.
_SHIFT = 1e-10
# With holes or walls the pressure's matrix is factorised, which beyond so many points in 3D takes minutes.
_MOST_POINTS_IN_SPACE = 30_000
# A pass over so many entries of sparse factors takes as long as a right side does at one point.
_ENTRIES_PER_POINT = 40

Solver = Callable[[np.ndarray], np.ndarray]


class Inertia:
    """Solves (1 - M) w = m at the `free` points of one variable, where M is the sum of its mixed terms."""

    def __init__(self, grid: DifferenceGrid, row: int, free: np.ndarray) -> None:
        system, self._row, self._free = grid.problem.system, row, free
        parts = [grid.stencil(operator) * size for index, operator, size in system.inertia if index == row]
        self._stencil, self._ghosts = reduce(Stencil.__add__, parts), grid.ghosts[system.variables[row]]
        places = np.flatnonzero(free)
        matrix = (
            sparse.eye_array(len(places)) - (self._stencil.matrix @ self._ghosts.matrix)[places][:, places]
        )
        self._solve = splu(sparse.csc_array(matrix, dtype=grid.problem.state.dtype)).solve

    def apply(self, state: np.ndarray, time: float) -> None:
        """Replace w by m, in place."""
        state[self._row][self._free] -= self._stencil(self._ghosts(state[self._row], time))[self._free]

    def resolve(self, state: np.ndarray, time: float) -> None:
        """Replace m by w, in place."""
        values, known = state[self._row], np.where(self._free, 0, state[self._row])
        values[self._free] = self._solve((values + self._stencil(self._ghosts(known, time)))[self._free])


class Projection:
    """The discrete Leray projection: the least change at the `free` points that leaves no divergence.

    `work` is the cost of a solve with sparse factors, as a number of grid points of a right side.
    """

    def __init__(
        self, grid: DifferenceGrid, flow: Sequence[tuple[int, int]], free: Sequence[np.ndarray]
    ) -> None:
        if not all(axis.is_even for axis in grid.axes):
            raise InputError("A flow is simulated on evenly spaced points. Interpolate it first.")
        self._rows, self._free = [row for row, _ in flow], free
        variables = [grid.problem.system.variables[row] for row in self._rows]
        self._ghosts = [grid.ghosts[variable] for variable in variables]
        triples = zip(variables, flow, unit_orders(len(flow)), strict=True)
        self._stencils = [grid.stencil(plain(field, unit)) * sign for (field, _), (_, sign), unit in triples]
        self._tested = self._tested_points(grid, variables[0][0])
        pairs = zip(self._stencils, self._ghosts, free, strict=True)
        blocks = [(stencil.matrix @ ghosts.matrix)[:, mask.ravel()] for stencil, ghosts, mask in pairs]
        divergence = sparse.hstack(blocks, format="csr")[self._tested.ravel()]
        volumes = np.concatenate(
            [grid.volumes(field)[mask] for (field, _), mask in zip(variables, free, strict=True)]
        )
        self._gradient = sparse.csr_array(divergence.T / volumes[:, None])
        is_box = not grid.problem.holes.any() and all(
            wall.kind in ("data", "periodic")
            for axis in grid.axes
            for name, _ in variables
            for wall in axis.walls[name]
        )
        if is_box:
            self._solve, self.work = self._fast_diagonalisation(grid), 0.0
        else:
            factors = _factorise(divergence @ self._gradient, len(flow))
            self._solve, self.work = factors.solve, factors.nnz / _ENTRIES_PER_POINT

    def _tested_points(self, grid: DifferenceGrid, field: str) -> np.ndarray:
        """Return the points whose divergence holds a free value, and no unknown one."""
        tested = grid.dilate(np.any(self._free, axis=0), grid.reaches)
        tested &= ~grid.dilate(grid.problem.holes, grid.reaches)
        for index, (axis, reach) in enumerate(zip(grid.axes, grid.reaches, strict=True)):
            along = np.moveaxis(tested, index, 0)
            for wall, inward in zip(axis.walls[field], (along, along[::-1]), strict=True):
                inward[:reach] &= wall.kind != "data"
        return tested

    def _fast_diagonalisation(self, grid: DifferenceGrid) -> Solver:
        """Return a Poisson solver for a box, by fast diagonalisation (Lynch, Rice and Thomas 1964).

        The matrix is a sum of Kronecker products, which a generalised eigenbasis for each axis makes
        diagonal.
        """
        bases, slopes, masses = [], [], []
        for index, axis in enumerate(grid.axes):
            others = tuple(other for other in range(len(self._free)) if other != index)
            kept = np.ix_(self._tested.any(axis=others), self._free[0].any(axis=others))
            weights, identity = grid.axis_weights(index, 1, 0.0), np.eye(len(axis.points))
            slope = reduce(np.add, (w * np.roll(identity, cells, 1) for cells, w in weights.items()))[kept]
            mass = np.diag(identity[kept].sum(axis=1))
            shares, basis = linalg.eigh(slope @ slope.T, slope @ slope.T + mass / axis.step**2)
            bases.append(basis)
            slopes.append(shares)
            masses.append((1 - shares) * axis.step**2)
        factors = ([*masses[:axis], slopes[axis], *masses[axis + 1 :]] for axis in range(len(slopes)))
        values = sum(reduce(np.multiply.outer, diagonals) for diagonals in factors)
        inverse = np.where(values > _SHIFT * np.max(values), 1 / np.where(values, values, 1), 0)

        def along_all(matrices: Sequence[np.ndarray], array: np.ndarray) -> np.ndarray:
            return reduce(lambda turned, matrix: np.tensordot(turned, matrix, (0, 0)), matrices, array)

        back = [np.ascontiguousarray(basis.T) for basis in bases]
        return lambda right: along_all(back, inverse * along_all(bases, right.reshape(inverse.shape))).ravel()

    def resolve(self, state: np.ndarray, time: float) -> None:
        parts = zip(self._stencils, self._ghosts, self._rows, strict=True)
        divergence = reduce(np.add, (stencil(ghosts(state[row], time)) for stencil, ghosts, row in parts))
        change, start = self._gradient @ self._solve(divergence[self._tested]), 0
        for row, free in zip(self._rows, self._free, strict=True):
            state[row][free] -= change[start : (start := start + int(free.sum()))]


def _factorise(matrix: sparse.csr_array, dimensions: int) -> SuperLU:
    if dimensions > 2 and matrix.shape[0] > _MOST_POINTS_IN_SPACE:
        raise InputError(
            f"A flow in 3D with holes or walls is simulated on at most {_MOST_POINTS_IN_SPACE:,} points. "
            "Crop it to a box without them."
        )
    shifted = sparse.csc_array(matrix + _SHIFT * matrix.diagonal().max() * sparse.eye_array(matrix.shape[0]))
    return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def projection_of(
    grid: DifferenceGrid, flow: Sequence[tuple[int, int]], free: Sequence[np.ndarray]
) -> Projection:
    """Return the projection for these free points, which is made once for all problems that share it."""
    key, known = (*flow, *(mask.tobytes() for mask in free)), grid.problem.projections
    if key not in known:
        known[key] = Projection(grid, flow, free)
    return known[key]


def solenoidal_histories(grid: DifferenceGrid) -> Mapping[str, FrameHistory]:
    """Project the frames themselves, as the run's projection would amplify the noise of the edges."""
    problem, histories = grid.problem, dict(grid.problem.histories)
    for flow in problem.system.flows:
        fields = [problem.system.variables[row][0] for row, _ in flow]
        if all(histories[field].is_solenoidal for field in fields):
            continue
        projection = projection_of(grid, flow, [~problem.holes] * len(flow))
        frames = np.zeros((len(histories[fields[0]].times), *problem.state.shape))
        frames[:, [row for row, _ in flow]] = np.stack([histories[field].values for field in fields], axis=1)
        for time, frame in zip(histories[fields[0]].times, frames, strict=True):
            projection.resolve(frame, time)
        for field, (row, _) in zip(fields, flow, strict=True):
            histories[field] = replace(
                histories[field], values=frames[:, row], bounds=None, is_solenoidal=True
            )
    return histories
