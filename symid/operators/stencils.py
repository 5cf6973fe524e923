"""Finite-difference weights. This is the only module that imports findiff."""

from functools import cache

import findiff
import numpy as np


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
