"""Weights of local polynomials: finite differences, smoothing and resampling. Only this imports findiff."""

from functools import cache

import findiff
import numpy as np

from symid.operators.band import Band
from symid.operators.rounding import ROUNDING


def half_width(order: int, accuracy: int) -> int:
    """Return the number of points on each side of a central stencil."""
    return 0 if order == 0 else (order + 1) // 2 + accuracy // 2 - 1


@cache
def weights_at(order: int, offsets: tuple[float, ...]) -> np.ndarray:
    """Return the weights of the derivative at 0 from values at `offsets`, in units of the spacing."""
    return np.asarray(findiff.coefficients(order, offsets=list(offsets))["coefficients"], dtype=float)


@cache
def central_weights(order: int, accuracy: int) -> np.ndarray:
    """Return the central stencil for unit spacing, with error O(h**accuracy). `accuracy` is even."""
    if order == 0:
        return np.ones(1)
    weights = np.asarray(findiff.coefficients(order, acc=accuracy)["center"]["coefficients"], dtype=float)
    # The linear solve behind the weights leaves them a rounding error short of their exact parity.
    return (weights + (-1) ** order * weights[::-1]) / 2


# A quintic passes the signal's band almost unchanged: its error falls with the sixth power of the width.
DEGREE = 5
# (1 - s**2)**3 ends smoothly enough to keep the stop band low after a derivative.
WEIGHT_POWER = 3


def local_polynomial(points: np.ndarray, targets: np.ndarray, neighbours: int, degree: int = DEGREE) -> Band:
    """Return the matrix (targets, points) of a local polynomial regression on each target's neighbours.

    Near an end the neighbours lie to one side, so no point is lost.
    """
    neighbours = min(neighbours, len(points))
    first = np.clip(np.searchsorted(points, targets) - neighbours // 2, 0, len(points) - neighbours)
    columns = first[:, None] + np.arange(neighbours)
    offsets = points[columns] - targets[:, None]
    # The weight reaches zero just beyond the farthest neighbour.
    offsets /= np.abs(offsets).max(axis=1, keepdims=True) * (1 + 4 / neighbours)
    powers = np.polynomial.legendre.legvander(offsets, min(degree, neighbours - 1))
    weighted = powers * ((1 - offsets**2) ** WEIGHT_POWER)[..., None]
    at_target = np.polynomial.legendre.legvander(np.zeros(len(targets)), powers.shape[-1] - 1)
    solution = np.linalg.solve(weighted.transpose(0, 2, 1) @ powers, at_target[..., None])
    return Band(first, 0, (weighted @ solution)[..., 0], len(points))


def smoother(points: np.ndarray, half_width: int, periodic: bool, rows: np.ndarray) -> Band:
    """Return some ascending rows of the weighted Savitzky-Golay filter of an axis."""
    size, spacing = len(points), np.diff(points)
    half_width = min(half_width, (size - 1) // 2)
    if not np.allclose(spacing, spacing[0], rtol=ROUNDING, atol=0):
        return local_polynomial(points, points[rows], 2 * half_width + 1)
    # On an even grid all inner rows are alike, so one short piece of the axis gives every weight.
    piece = np.arange(2.0 * half_width + 1)
    first = rows - half_width if periodic else np.clip(rows - half_width, 0, size - len(piece))
    places, place_of_row = np.unique(rows - first, return_inverse=True)
    weights = local_polynomial(piece, piece[places], len(piece)).weights[place_of_row]
    return Band(first, 0, weights, size, periodic)
