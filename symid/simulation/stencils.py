"""Stencils on a padded grid: linear ones in any dimension, and WENO for a flux that may jump."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas

# Up to this many points one sparse product beats a call for each neighbour; beyond, it waits on memory.
_SMALL_GRID = 4000
# Fifth-order WENO reads this many points on each side.
WENO_GHOST_POINTS = 3
# For WENO, variations below this share of the flux's range count as smooth.
_SMOOTH = 1e-3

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
        """The stencil as a sparse matrix of shape (points, padded points)."""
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
        """The indices of the grid points in the flattened, padded field."""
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


def weno_differences(flux: np.ndarray, values: np.ndarray, speed: float) -> np.ndarray:
    """Return h dF/dx along the first axis, for the equation u_t = dF/dx with |F'(u)| <= speed.

    The scheme is fifth-order WENO with Lax-Friedrichs splitting.
    `flux` and `values` have WENO_GHOST_POINTS more points at each end than the result.
    """
    leftward, rightward = (flux + speed * values) / 2, (flux - speed * values) / 2
    floor = (_SMOOTH * (speed * np.ptp(values) or 1.0)) ** 2
    faces = _upwind_faces(np.stack([rightward[:-1], leftward[:0:-1]], axis=1), floor)
    return np.diff(faces[:, 0] + faces[::-1, 1], axis=0)


def _upwind_faces(flux: np.ndarray, floor: float) -> np.ndarray:
    """Reconstruct the flux half a cell past the middle of each five points (Jiang and Shu 1996)."""
    a, b, c, d, e = (flux[start : len(flux) - 4 + start] for start in range(5))
    bend = 13 / 12 * np.diff(flux, 2, axis=0) ** 2 + floor
    far = 0.1 / (bend[:-2] + (a - 4 * b + 3 * c) ** 2 / 4) ** 2
    middle = 0.6 / (bend[1:-1] + (b - d) ** 2 / 4) ** 2
    near = 0.3 / (bend[2:] + (3 * c - 4 * d + e) ** 2 / 4) ** 2
    blend = far * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d) + near * (2 * c + 5 * d - e)
    return blend / (6 * (far + middle + near))
