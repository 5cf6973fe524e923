"""Score (Lagrange multiplier) tests for omitted variables: what no term of the library can stand for.

The J test spreads its power over a hundred moments, all of them functions of the present field. A weak source
or a hidden field hardly shows there. Here each such cause brings a few columns of its own, and is tested by
how much they lower the misfit once the law's parameters have followed.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram, Whitener
from symid.operators.least_squares import scaled_lstsq
from symid.operators.orthogonal import orthonormal


class Cause(Enum):
    HIDDEN_FIELD = auto()
    SOURCE = auto()
    PROBES = auto()
    FLICKER = auto()


class OmittedVariables(NamedTuple):
    """The Gram of the columns X @ `law_columns(estimate)`, and then of each alternative's columns.

    `alternatives` has the cause of each, and its number of columns.
    """

    gram: Gram
    alternatives: Sequence[tuple[Cause, int]]


def law_columns(estimate: Estimate) -> np.ndarray:
    """(P, n): the fixed part of a law, then each of its parameters, then each nuisance column."""
    moments, prior = estimate.moments, estimate.prior
    law = moments.padded(np.column_stack([prior.fixed, prior.directions(estimate.support)]))
    return np.hstack([law, np.eye(len(law))[:, estimate.dictionary.size :]])


def omission_chances(estimate: Estimate, variables: OmittedVariables) -> dict[Cause, float]:
    """The least p-value among the tests of each cause, with the likeliest cause first."""
    moments, columns, size = estimate.moments, law_columns(estimate), len(variables.gram.data)
    start, pilot, spreads = columns.shape[1], np.zeros(size), np.zeros(size)
    pilot[:start] = scaled_lstsq(columns, estimate.coefficients)
    nuisance, law_size = slice(1 + estimate.support.size, start), estimate.dictionary.size
    spreads[nuisance] = moments.spreads(estimate.nuisance_scales)[law_size:]
    whitener = Whitener(
        variables.gram, np.arange(1, size), pilot, moments.effective_rows, moments.variance_inflation
    )
    matrix = whitener.whitened(moments.discrepancy(estimate.lack_of_fit), spreads).matrix
    matrix[:, 0] += matrix[:, nuisance] @ moments.nuisance_means[law_size:]
    law = matrix[:, 1 : 1 + estimate.support.size]
    narrow = orthonormal(law)
    # Under heavy noise all moments scatter more than their first-order covariance says.
    freedom = max(len(estimate.for_selection.matrix) - estimate.support.size, 1)
    birge_ratio, chances = max(estimate.scored.misfit / freedom, 1), []
    for cause, count in variables.alternatives:
        wider, start = orthonormal(np.hstack([law, matrix[:, start : start + count]])), start + count
        gain = np.sum((wider.T @ matrix[:, 0]) ** 2) - np.sum((narrow.T @ matrix[:, 0]) ** 2)
        chance = chdtrc(max(wider.shape[1] - narrow.shape[1], 1), max(gain, 0) / birge_ratio)
        chances.append((chance, -gain, cause))
    least: dict[Cause, float] = {}
    for chance, _, cause in sorted(chances, key=lambda test: test[:2]):
        least.setdefault(cause, float(chance))
    return least
