"""The values of a function from a quadratic misfit, smooth or piecewise constant as the data prefers."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from symid.inference.choices import MAX_ROUNDS, NEGLIGIBLE_SHARE
from symid.operators.rounding import ROUNDING

# The smoothness of a function may change over about so many nodes.
NEIGHBOURHOOD = 3.0
# Twice Akaike's price, as each degree of freedom also comes with a weight or a level that was fitted.
FREEDOM_PRICE = 4.0
# A jump stays if its square is four times this many of its variances.
JUMP_PRICE = 3.0
# The smallest jump that counts shrinks from the largest one to a negligible share of it, in so many steps.
SHARPENING_STEPS = 12


class Posterior(NamedTuple):
    """The most probable unknowns, with their effective number, and their misfit plus its prices.

    A prior that adapts to the data is too sure of what it has flattened. So the `deviations` are at least
    those under one weight of smoothness.
    """

    mean: np.ndarray
    covariance: np.ndarray
    deviations: np.ndarray
    freedom: float
    score: float
    is_sharp: bool = False


def _factor(gram: np.ndarray, precision: sparse.csr_array) -> np.ndarray:
    """The Cholesky factor of their sum, kept definite along what neither the data nor the prior sees."""
    matrix = precision + gram
    matrix[np.diag_indices_from(matrix)] += (
        ROUNDING * np.trace(gram) / len(gram) + 1e-13 * matrix.diagonal().max()
    )
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _posterior(gram: np.ndarray, target: np.ndarray, precision: sparse.csr_array) -> Posterior:
    triangle = linalg.lapack.dpotri(_factor(gram, precision), lower=True, overwrite_c=True)[0]
    covariance = triangle + np.tril(triangle, -1).T
    mean, freedom = covariance @ target, float(np.vdot(covariance, gram))
    return Posterior(
        mean,
        covariance,
        np.sqrt(np.diag(covariance)),
        freedom,
        mean @ (gram @ mean - 2 * target) + FREEDOM_PRICE * freedom,
    )


def _smooth(gram: np.ndarray, target: np.ndarray, differences: sparse.csr_array) -> Posterior:
    """With a penalty on the Laplacian, whose weights raise the marginal likelihood: one, then local ones.

    See D. MacKay, Neural Comput. 4, 415 (1992).
    """
    laplacian = (differences.T @ differences).tocsr()
    weights = np.full(len(gram), np.trace(gram) / len(gram) / 10)
    least, near = weights, splu((sparse.eye_array(len(gram)) + NEIGHBOURHOOD**2 * laplacian).tocsc()).solve
    for average in [np.mean] * MAX_ROUNDS + [near] * MAX_ROUNDS:
        posterior = _posterior(gram, target, laplacian.T @ sparse.diags_array(weights) @ laplacian)
        least = posterior.deviations if average is np.mean else least
        variances = laplacian.multiply(laplacian @ posterior.covariance).sum(axis=1)
        freedom, penalty = (1 - weights * variances).clip(0), weights * (laplacian @ posterior.mean) ** 2
        weights = weights * np.clip((average(freedom) + 1e-9) / (average(penalty) + 1e-10), 1e-2, 1e2)
        weights = np.minimum(weights, np.trace(gram) / len(gram) / ROUNDING)
    return posterior._replace(deviations=least)


def _sharp(
    gram: np.ndarray, target: np.ndarray, differences: sparse.csr_array, start: np.ndarray
) -> Posterior:
    """With a logarithmic penalty on each difference, by reweighted least squares from a smooth estimate.

    See R. Chartrand and W. Yin, ICASSP 2008, 3869.
    """
    mean, largest = start, np.abs(differences @ start).max() + np.finfo(float).tiny ** 0.25
    # In a plane each node has two differences, which share its price.
    price = JUMP_PRICE * len(mean) / differences.shape[0]
    for least in largest * np.geomspace(0.5, NEGLIGIBLE_SHARE, SHARPENING_STEPS):
        precision = (
            differences.T @ sparse.diags_array(price / ((differences @ mean) ** 2 + least**2)) @ differences
        )
        mean = linalg.cho_solve((_factor(gram, precision), True), target, check_finite=False)
    posterior = _posterior(gram, target, precision.tocsr())
    # The place of each jump was fitted too.
    jumps = np.sum(np.abs(differences @ posterior.mean) > 30 * least) * price / JUMP_PRICE
    return posterior._replace(score=posterior.score + 2 * jumps, is_sharp=True)


def best_posterior(gram: np.ndarray, target: np.ndarray, differences: sparse.csr_array) -> Posterior:
    """For the misfit x'(gram x - 2 target), where `differences` (pairs, nodes) are those of neighbours."""
    smooth = _smooth(gram, target, differences)
    best = min(smooth, _sharp(gram, target, differences, smooth.mean), key=lambda posterior: posterior.score)
    return best._replace(deviations=np.maximum(np.sqrt(np.diag(best.covariance)), smooth.deviations))
