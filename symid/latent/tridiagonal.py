"""Cholesky's method for normal equations that couple only the levels of one element in time.

It is the information form of a Kalman smoother. Time and memory grow as the number of elements. LAPACK's
banded routines take twice the operations on such a matrix, and solve for one right side at a time.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from symid.latent.grid import STAGES

# A share of the diagonal, just above rounding error. It keeps a state that only a faint prior holds solvable.
DAMPING = 3e-14

_solve_lower = partial(solve_triangular, lower=True, check_finite=False)


class Cholesky:
    """L with L L' = A, where A is the sum of one (4m, 4m) matrix for each element. These are overwritten.

    Only their lower triangles are read. Right sides have the shape (levels * m, columns).
    """

    def __init__(self, elements: Iterable[np.ndarray]) -> None:
        self._diagonal: list[np.ndarray] = []
        self._coupling: list[np.ndarray] = []
        carried: np.ndarray | None = None
        for matrix in elements:
            size = len(matrix) // (STAGES + 1)
            matrix.flat[:: len(matrix) + 1] *= 1 + DAMPING
            if carried is not None:
                matrix[:size, :size] += carried
            factor = cholesky(matrix[:-size, :-size], lower=True, check_finite=False)
            coupling = _solve_lower(factor, matrix[-size:, :-size].T)
            carried = matrix[-size:, -size:] - coupling.T @ coupling
            self._diagonal.append(factor)
            self._coupling.append(coupling)
        self._diagonal.append(cholesky(carried, lower=True, check_finite=False))

    def _blocks(self) -> list[tuple[slice, slice]]:
        """For each block of the diagonal its rows, and those of the level after it."""
        width, size = self._coupling[0].shape
        return [
            (slice(e * width, (e + 1) * width), slice((e + 1) * width, (e + 1) * width + size))
            for e in range(len(self._diagonal))
        ]

    def forward(self, sides: np.ndarray) -> np.ndarray:
        """Solve L x = sides."""
        sides = sides.copy()
        for index, (rows, after) in enumerate(self._blocks()):
            sides[rows] = _solve_lower(self._diagonal[index], sides[rows])
            if index < len(self._coupling):
                sides[after] -= self._coupling[index].T @ sides[rows]
        return sides

    def backward(self, sides: np.ndarray) -> np.ndarray:
        """Solve L' x = sides. Of white noise, this makes draws with the covariance inverse(A)."""
        sides = sides.copy()
        for index, (rows, after) in reversed(list(enumerate(self._blocks()))):
            if index < len(self._coupling):
                sides[rows] -= self._coupling[index] @ sides[after]
            sides[rows] = _solve_lower(self._diagonal[index], sides[rows], "T")
        return sides
