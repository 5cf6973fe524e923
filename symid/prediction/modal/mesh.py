"""The cells inside an outline of any shape, with the modes of their Laplacian and their differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.sparse.linalg import splu

from symid.operators.stencils import central_weights

# Each derivative takes the most accurate of these stencils that lies inside the outline.
ACCURACIES = (2, 4, 6)


def neighbour_differences(is_known: np.ndarray, axis: int) -> sparse.csr_array:
    """(faces, known cells): the difference across each face along an axis between two known cells."""
    numbers = np.moveaxis(np.where(is_known, np.cumsum(is_known).reshape(is_known.shape) - 1, -1), axis, 0)
    is_face = (numbers[:-1] >= 0) & (numbers[1:] >= 0)
    cells = sparse.eye_array(int(is_known.sum()), format="csr")
    return cells[numbers[1:][is_face]] - cells[numbers[:-1][is_face]]


@dataclass(frozen=True, eq=False)
class Mesh:
    """An even grid with these `places` along each axis, of which some cells are known.

    A known cell is inner if all its neighbours are known. The others are walls, which follow the data.
    Arrays over cells hold the known ones, or the inner ones, in C order.
    """

    places: Sequence[np.ndarray]
    is_known: np.ndarray

    @property
    def steps(self) -> list[float]:
        return [float(points[1] - points[0]) for points in self.places]

    @cached_property
    def is_inner(self) -> np.ndarray:
        """For each known cell."""
        return ndimage.binary_erosion(self.is_known)[self.is_known]

    @cached_property
    def indices(self) -> tuple[np.ndarray, ...]:
        """Along each axis, those of the inner cells."""
        return tuple(index[self.is_inner] for index in np.nonzero(self.is_known))

    @cached_property
    def differences(self) -> list[sparse.csr_array]:
        return [neighbour_differences(self.is_known, axis) for axis in range(len(self.places))]

    @cached_property
    def _second_differences(self) -> list[sparse.csr_array]:
        """Along each axis, their negatives, of shape (inner cells, known cells)."""
        return [(matrix.T @ matrix).tocsr()[self.is_inner] for matrix in self.differences]

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of -∇² with the walls at zero, and its orthonormal modes as columns.

        If z is the negative second difference, then z + z²/12 + z³/90 is -h² ∂² to the sixth order.
        """
        along = [matrix[:, self.is_inner] for matrix in self._second_differences]
        parts = (
            (z + z @ z / 12 + z @ z @ z / 90) / step**2 for z, step in zip(along, self.steps, strict=True)
        )
        return linalg.eigh(sum(part.toarray() for part in parts), driver="evd", overwrite_a=True)

    @cached_property
    def lift(self) -> np.ndarray:
        """(walls, modes): the amplitudes of the harmonic function that is 1 at one wall."""
        laplacian = reduce(
            add, (z / step**2 for z, step in zip(self._second_differences, self.steps, strict=True))
        )
        inner, walls = laplacian[:, self.is_inner], laplacian[:, ~self.is_inner]
        return -splu(inner.tocsc()).solve(walls.toarray()).T @ self.spectrum[1]

    @cached_property
    def wall_patterns(self) -> np.ndarray:
        """(walls, walls): orthonormal columns, from those that reach farthest inside to the finest."""
        return np.linalg.eigh(self.lift @ self.lift.T)[1][:, ::-1]

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """An array over the known or the inner cells, with one axis for each of space and NaN elsewhere."""
        grid = np.full((*values.shape[:-1], *self.is_known.shape), np.nan)
        is_whole = values.shape[-1] == len(self.is_inner)
        grid[(..., *(np.nonzero(self.is_known) if is_whole else self.indices))] = values
        return grid

    def derivative(self, values: np.ndarray, orders: Sequence[int]) -> np.ndarray:
        """From values (..., known cells), their derivative of up to second order along one axis, inside."""
        if not any(orders):
            return values[..., self.is_inner]
        axis, grid = int(np.argmax(orders)), self.on_grid(values)
        best = np.array(np.nan)
        for accuracy in ACCURACIES:
            weights = central_weights(orders[axis], accuracy) / self.steps[axis] ** orders[axis]
            other = ndimage.correlate1d(grid, weights, axis - len(orders), mode="constant", cval=np.nan)
            inside = other[(..., *self.indices)]
            best = np.where(np.isnan(inside), best, inside)
        return best
