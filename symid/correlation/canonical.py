"""Canonical correlation between one curve and a sum of curves, each as smooth as the data asks.

Every variable is expanded in modes of mean 0 and variance 1 that are uncorrelated among themselves. With
a penalty P0 on the response's modes and P on the predictors', the two smoothers of ACE are
inv(I + P0) C' and inv(G + P) C, where G is the predictors' covariance and C their covariance with the
response's modes. Alternating them converges to the leading solution of

    C' inv(G + P) C a = value * (I + P0) a.

The penalty of each curve is its roughness times a weight. The weights maximise the evidence of the two
regressions, by MacKay's fixed-point rule: weight = noise * degrees of freedom / roughness of the fit.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

# Shares a curve evenly among collinear predictors, and is far above the rounding error of a covariance.
RIDGE = 1e-10
# The first round leaves each curve about four degrees of freedom: enough to find an even Phi0.
FIRST_WEIGHT = 3e-3
# Phi0 is chosen to fit, so chance alone looks like evidence. Counting the noise this many times offsets that.
CAUTION = 2.0
# From a free curve to a straight one, in units of the variance of a mode.
WEIGHT_RANGE = (1e-16, 1e6)
# The weights have settled when no curve gains or loses this much of a degree of freedom in a round.
SETTLED = 0.02
# Most fits settle in ten rounds. Every round's solution is valid, so a slow one may simply stop.
MAX_ROUNDS = 50


def _solve(covariance: np.ndarray, penalty: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of all modes, the response's first, and the degrees of freedom of each."""
    lower = linalg.cholesky(covariance[split:, split:] + np.diag(penalty[split:] + RIDGE), lower=True)
    whitener, damping = linalg.lapack.dtrtri(lower, lower=True)[0], 1 / np.sqrt(1 + penalty[:split])
    cross = whitener @ covariance[split:, :split]
    response = damping * np.linalg.eigh(cross.T @ cross * np.outer(damping, damping))[1][:, -1]
    response /= np.copysign(np.linalg.norm(response), response[0])
    freedom = 1 - (penalty[split:] + RIDGE) * np.sum(whitener**2, axis=0)
    return np.append(response, cross @ response @ whitener), np.append(damping**2, freedom)


def _residual_variance(covariance: np.ndarray, coefficients: np.ndarray, split: int) -> float:
    difference = np.append(coefficients[:split], -coefficients[split:])
    return max(float(difference @ covariance @ difference), RIDGE)


def _fit_penalty_weights(
    covariance: np.ndarray, roughness: Sequence[np.ndarray], rows: int, first_weight: float
) -> tuple[float, np.ndarray]:
    """Iterate MacKay's rule, and return an inflated Akaike criterion and the coefficients."""
    count, split = len(roughness), len(roughness[0])
    owner, rough = np.repeat(np.arange(count), list(map(len, roughness))), np.concatenate(roughness)
    weights = np.full(count, first_weight)
    before: np.ndarray = np.zeros(count)
    for _ in range(MAX_ROUNDS):
        coefficients, freedom = _solve(covariance, weights[owner] * rough, split)
        residual, spare = (
            _residual_variance(covariance, coefficients, split),
            max(rows - 1 - freedom.sum(), 1),
        )
        bends = np.bincount(owner, freedom * (rough > 0), count)
        if np.abs(bends - before).max() < SETTLED:
            break
        fitted = np.bincount(owner, rough * coefficients**2, count)
        # Regressed on y, the sum gives psi**2 * Phi0, with psi**2 times the residual.
        fitted[0] *= max(1 - residual, RIDGE)
        weights = CAUTION * residual / spare * np.maximum(bends, RIDGE) / np.maximum(fitted, RIDGE**3)
        weights, before = weights.clip(*WEIGHT_RANGE), bends
    # A bend of Phi0 has one chance with every predictor, so it counts for more than one of theirs.
    spent = freedom.sum() + np.sqrt(count) * bends[0]
    return np.log(residual) + 2 * CAUTION * spent / spare, coefficients


def smooth_correlation(
    covariance: np.ndarray, roughness: Sequence[np.ndarray], rows: int
) -> list[np.ndarray]:
    """Return the coefficients of each variable's modes in its optimal transformation.

    Args:
        covariance: of all modes, variable after variable, the response first.
        roughness: for each variable, that of its modes. The first mode is a rising line, of roughness 0.
        rows: the size of the sample.

    The response's transformation has variance 1, and does not correlate negatively with its line.
    """
    # In a small sample, wiggles on both sides can prop each other up: they must beat straight lines.
    fits = [
        _fit_penalty_weights(covariance, roughness, rows, weight)
        for weight in (WEIGHT_RANGE[1], FIRST_WEIGHT)
    ]
    _, coefficients = min(fits, key=lambda fit: fit[0])
    return np.split(coefficients, np.cumsum(list(map(len, roughness)))[:-1])
