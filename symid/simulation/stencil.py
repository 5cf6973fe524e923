"""A sum of weighted neighbours on a padded grid of any dimension."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas

# Up to this many points one sparse product beats a call for each neighbour; beyond, it waits on memory.
_SMALL_GRID = 4000

Offset = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Stencil:
    """Maps a flattened field with `widths` ghost points at both ends of each axis to one of `shape`.

    A weight is a number, or on uneven points an array that broadcasts to `shape`.
    """

    shape: tuple[int, ...]
    widths: tuple[int, ...]
    weights: Mapping[Offset, np.ndarray]

    def __add__(self, other: "Stencil") -> "Stencil":
        weights = dict(self.weights)
        for offset, weight in other.weights.items():
            weights[offset] = weights.get(offset, 0) + weight
        return Stencil(self.shape, self.widths, weights)

    def __mul__(self, factor: complex) -> "Stencil":
        return Stencil(self.shape, self.widths, {at: factor * weight for at, weight in self.weights.items()})

    def __call__(self, padded: np.ndarray) -> np.ndarray:
        if self._shifts is None:
            return (self.matrix @ padded).reshape(self.shape)
        # In the flattened array a neighbour is a fixed shift away, so each is one pass of BLAS.
        total = np.zeros(len(padded), np.result_type(padded, *self.weights.values()))
        add_scaled = blas.get_blas_funcs("axpy", [total])
        padded, first = padded.astype(total.dtype, copy=False), int(self._centres[0])
        for shift, weight in self._shifts:
            add_scaled(padded, total, len(padded) - 2 * first, weight, first + shift, 1, first, 1)
        return total.reshape(self._padded_shape)[self._inner]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The same map, of shape (points, padded points)."""
        columns = self._centres[:, None] + [self._shift(offset) for offset in self.weights]
        entries = np.stack(
            [np.broadcast_to(weight, self.shape).ravel() for weight in self.weights.values()], 1
        )
        starts = np.arange(len(columns) + 1) * len(self.weights)
        size = len(columns), int(np.prod(self._padded_shape))
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape=size)

    @cached_property
    def norm(self) -> float:
        """The largest absolute row sum, which bounds the eigenvalues."""
        return float(np.max(sum(np.abs(weight) for weight in self.weights.values())))

    @cached_property
    def _padded_shape(self) -> tuple[int, ...]:
        return tuple(size + 2 * width for size, width in zip(self.shape, self.widths, strict=True))

    @cached_property
    def _inner(self) -> tuple[slice, ...]:
        return tuple(slice(width, width + size) for width, size in zip(self.widths, self.shape, strict=True))

    @cached_property
    def _centres(self) -> np.ndarray:
        """Where the grid points lie in the flattened, padded field."""
        places = np.arange(np.prod(self._padded_shape, dtype=int)).reshape(self._padded_shape)
        return places[self._inner].ravel()

    @cached_property
    def _shifts(self) -> list[tuple[int, complex]] | None:
        if len(self._centres) <= _SMALL_GRID or any(weight.size > 1 for weight in self.weights.values()):
            return None
        return [(self._shift(offset), weight.item()) for offset, weight in self.weights.items()]

    def _shift(self, offset: Offset) -> int:
        shift = 0
        for cells, size in zip(offset, self._padded_shape, strict=True):
            shift = shift * size + cells
        return shift
