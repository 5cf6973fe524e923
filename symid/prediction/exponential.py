"""Exponential integration of dz/dt = L z + N(t, z) with a matrix L, for many states at once."""

from collections.abc import Callable
from math import factorial

import numpy as np
from scipy import linalg

from symid.prediction.kronecker import apply

# For a matrix of norm 1/2 or less, so many terms of a Taylor series reach rounding error.
TAYLOR_TERMS = 12
NEGLIGIBLE = 1e-15

Remainder = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _doubled(phis: list[np.ndarray]) -> list[np.ndarray]:
    """From phi_k(A) to phi_k(2 A). See B. Skaflestad and W. Wright, Appl. Numer. Math. 59, 783 (2009)."""
    return [
        (phis[0] @ phis[k] + sum(phis[j] / factorial(k - j) for j in range(1, k + 1))) / 2**k
        for k in range(len(phis))
    ]


def matrix_phi_functions(matrix: np.ndarray) -> list[np.ndarray]:
    """Return [phi_0, ..., phi_3] of a square matrix A: phi_0 = exp(A), and A phi_(k+1) = phi_k - 1/k!.

    A stack of matrices gives stacks.
    """
    largest = np.abs(matrix).reshape(-1, *matrix.shape[-2:]).max(axis=0)
    scales = linalg.matrix_balance(largest, permute=False, separate=True)[1][0]
    balanced = matrix / scales[:, None] * scales
    doublings = max(int(np.frexp(np.abs(balanced).sum(axis=-2).max())[1]) + 1, 0)
    small, unit = balanced / 2.0**doublings, np.eye(len(scales))
    phis = [unit / factorial(TAYLOR_TERMS)]
    for power in reversed(range(TAYLOR_TERMS)):
        phis = [small @ phis[0] + unit / factorial(power), *phis[:3]]
    for _ in range(doublings):
        phis = _doubled(phis)
    # Entries below rounding error would become subnormal in products, which are many times slower.
    return [
        np.where(abs(phi) > NEGLIGIBLE * abs(phi).max(), phi, 0) * scales[:, None] / scales for phi in phis
    ]


class ExponentialStep:
    """A step of this `size` by the fourth-order scheme of S. Krogstad, J. Comput. Phys. 203, 75 (2005).

    Attributes:
        propagator: exp(size L).
        constant, ramp: The responses over the step to a forcing that is 1, and that grows from 0 to 1.

    `units` are the natural sizes of the state's entries. Balancing cannot find those of a triangular block.
    An array (m, m, n) is a matrix of diagonal blocks, and then each block has one unit.
    """

    def __init__(self, matrix: np.ndarray, size: float, units: np.ndarray | float = 1.0) -> None:
        ratios, stack = np.divide.outer(units, units), np.moveaxis(matrix, (0, 1), (-2, -1))
        half = [phi * ratios for phi in matrix_phi_functions(stack / ratios * size / 2)]
        half, whole = (
            [np.ascontiguousarray(np.moveaxis(phi, (-2, -1), (0, 1))) for phi in phis]
            for phis in (half, _doubled(half))
        )
        self.size, (self.propagator, first, second, third) = size, whole
        self.constant, self.ramp = size * first, size * second
        self._half = half[0], size / 2 * half[1], size * half[2]
        self._weights = size * (2 * second - 4 * third), size * (4 * third - second)

    def __call__(self, remainder: Remainder | None, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Advance the states (count, n) from their `times` (count,)."""
        free = apply(self.propagator, states)
        if remainder is None:
            return free
        first, middle = remainder(times, states), times + self.size / 2
        midway = apply(self._half[0], states) + apply(self._half[1], first)
        second = remainder(middle, midway) - first
        third = remainder(middle, midway + apply(self._half[2], second)) - first
        euler = free + apply(self.constant, first)
        fourth = remainder(times + self.size, euler + 2 * apply(self.ramp, third)) - first
        return euler + apply(self._weights[0], second + third) + apply(self._weights[1], fourth)
