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

from symid.inference.choices import OMISSION_LEVEL
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram, Whitener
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
    own = moments.padded(np.column_stack([prior.fixed, prior.directions(estimate.support)]))
    return np.hstack([own, np.eye(len(own))[:, estimate.dictionary.size :]])


def likeliest_omission(estimate: Estimate, variables: OmittedVariables) -> Cause | None:
    """The cause whose test objects most, if any objects."""
    moments, columns, size = estimate.moments, law_columns(estimate), len(variables.gram.data)
    start, pilot, spreads = columns.shape[1], np.zeros(size), np.zeros(size)
    norms = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    pilot[:start] = np.linalg.lstsq(columns / norms, estimate.coefficients)[0] / norms
    spreads[1 + estimate.support.size : start] = moments.spreads(estimate.shown_nuisance)[
        estimate.dictionary.size :
    ]
    declared = [
        (1 + estimate.support.size + c - estimate.dictionary.size, a.mean)
        for c, a in moments.artefacts.items()
    ]
    whitener = Whitener(
        variables.gram, np.arange(1, size), pilot, moments.effective_rows, moments.variance_inflation
    )
    matrix = whitener.whitened(moments.discrepancy(estimate.lack_of_fit), spreads).matrix
    matrix[:, 0] += sum(mean * matrix[:, column] for column, mean in declared)
    law = matrix[:, 1 : 1 + estimate.support.size]
    own = orthonormal(law)
    # Under heavy noise all moments scatter more than their first-order covariance says.
    freedom = max(len(estimate.for_selection.matrix) - estimate.support.size, 1)
    birge_ratio, chances = max(estimate.scored.misfit / freedom, 1), []
    for cause, count in variables.alternatives:
        wider, start = orthonormal(np.hstack([law, matrix[:, start : start + count]])), start + count
        gain = np.sum((wider.T @ matrix[:, 0]) ** 2) - np.sum((own.T @ matrix[:, 0]) ** 2)
        chance = chdtrc(max(wider.shape[1] - own.shape[1], 1), max(gain, 0) / birge_ratio)
        chances.append((chance, -gain, cause))
    chance, _, cause = min(chances, key=lambda one: one[:2])
    return cause if chance < OMISSION_LEVEL else None
