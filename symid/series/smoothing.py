"""A first estimate of a series and of its noise, before any law is known."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from symid.operators.splines import PENALTY_ORDER

# From interpolation to a window of about a hundred samples.
SMOOTHING_WEIGHTS = np.logspace(-4, 11, 16)
# Near zero, proportional noise is taken to be that of this share of the root mean square.
LEAST_LEVEL = 0.02


class Smoothed(NamedTuple):
    """The noise of `values` has the variance `constant + proportional * values**2`."""

    values: np.ndarray
    constant: float
    proportional: float
    deviance: float


def _penalty(times: np.ndarray) -> sparse.csr_array:
    """The divided differences of an order, scaled so that even steps give plain differences."""
    differences, step = sparse.eye_array(len(times), format="csr"), np.median(np.diff(times))
    for order in range(1, PENALTY_ORDER + 1):
        widths = (times[order:] - times[:-order]) / (order * step)
        differences = sparse.diags_array(1 / widths) @ (differences[1:] - differences[:-1])
    return differences


def _under_weights(
    values: np.ndarray, weights: np.ndarray, penalty: sparse.csr_array, smoothings: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The restricted deviance, the noise's variance at unit weight, and the best smooth values."""
    normal, is_seen = penalty.T @ penalty, weights > 0
    bands = np.array([np.pad(normal.diagonal(lag), (0, lag)) for lag in range(PENALTY_ORDER + 1)])
    freedom, level, fits = is_seen.sum() - PENALTY_ORDER, np.average(values, weights=weights), []
    for smoothing in smoothings * np.median(weights[is_seen]):
        system = smoothing * bands
        system[0] += weights
        try:
            root = cholesky_banded(system, lower=True)
        except np.linalg.LinAlgError:
            break
        smooth = cho_solve_banded((root, True), weights * (values - level)) + level
        squares = weights @ (values - smooth) ** 2 + smoothing * np.sum((penalty @ smooth) ** 2)
        variance = max(squares / freedom, np.finfo(float).tiny)
        volume = 2 * np.log(root[0]).sum() - penalty.shape[0] * np.log(smoothing)
        fits.append((freedom * np.log(variance) + volume - np.log(weights[is_seen]).sum(), variance, smooth))
    return min(fits, key=lambda fit: fit[0])


def smoothed(times: np.ndarray, values: np.ndarray, smoothings: np.ndarray = SMOOTHING_WEIGHTS) -> Smoothed:
    """Smooth one series (frames,), in which NaN is unknown, under even or proportional noise.

    It is Whittaker's smoother (Eilers, Anal. Chem. 75, 3631, 2003). The weight of the penalty and the kind
    of noise maximise the restricted likelihood.
    """
    is_seen, known, penalty = np.isfinite(values), np.nan_to_num(values), _penalty(times)
    deviance, variance, smooth = _under_weights(known, is_seen * 1.0, penalty, smoothings)
    even = Smoothed(smooth, variance, 0.0, deviance)
    least = LEAST_LEVEL**2 * np.mean(smooth**2)
    if not least:
        return even
    deviance, variance, smooth = _under_weights(known, is_seen / (smooth**2 + least), penalty, smoothings)
    # The weights come from the first fit. One that has lost that level took a swing for noise of its size.
    if np.mean(smooth**2) < np.mean(even.values**2) / 2:
        return even
    return min(even, Smoothed(smooth, variance * least, variance, deviance), key=lambda fit: fit.deviance)
