"""Finite-difference weights. This is the only module that imports findiff."""

from functools import cache

import findiff
import numpy as np
from scipy import sparse


def half_width(order: int, accuracy: int) -> int:
    """Points on each side of a central stencil."""
    return 0 if order == 0 else (order + 1) // 2 + accuracy // 2 - 1


@cache
def weights_at(order: int, offsets: tuple[float, ...]) -> np.ndarray:
    """Weights of the derivative at 0 from values at `offsets`, in units of the spacing."""
    return np.asarray(findiff.coefficients(order, offsets=list(offsets))["coefficients"], dtype=float)


@cache
def central_weights(order: int, accuracy: int) -> np.ndarray:
    """Central stencil for unit spacing, with error O(h**accuracy). `accuracy` is even."""
    if order == 0:
        return np.ones(1)
    weights = np.asarray(findiff.coefficients(order, acc=accuracy)["center"]["coefficients"], dtype=float)
    # The linear solve behind the weights leaves them a rounding error short of their exact parity.
    return (weights + (-1) ** order * weights[::-1]) / 2


def banded(size: int, weights: np.ndarray, first_offset: int, periodic: bool) -> sparse.csr_array:
    """Matrix of (M f)[i] = sum_k weights[k] f[i + first_offset + k], of shape (size, size).

    On a bounded axis, rows whose stencil would reach past an end are zero.
    """
    starts = np.arange(size) + first_offset
    is_whole = np.full(size, True) if periodic else (starts >= 0) & (starts + len(weights) <= size)
    columns = (starts[is_whole, None] + np.arange(len(weights))) % size
    row_ends = np.append(0, np.cumsum(is_whole)) * len(weights)
    return sparse.csr_array((np.tile(weights, len(columns)), columns.ravel(), row_ends), shape=(size, size))
