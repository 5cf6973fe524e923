"""Exponential integration of dz/dt = L z + N(t, z) with a matrix L, for many states at once."""

from math import factorial

import numpy as np
from scipy import linalg

from symid.prediction.kronecker import apply
from symid.simulation.exponential import TAYLOR_TERMS, Krogstad, Remainder

NEGLIGIBLE = 1e-15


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


class ExponentialStep(Krogstad):
    """A step of this `size` under a matrix.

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
        super().__init__(half, whole, size, apply)

    def __call__(self, remainder: Remainder | None, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Advance the states (count, n) from their `times` (count,)."""
        if remainder is None:
            return apply(self.propagator, states)
        return self.advance(remainder, times, states, remainder(times, states))
