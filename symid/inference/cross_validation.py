"""The terms that matter in a law that is only roughly true: those that help to predict parts left out.

Its misfit is no noise, so a likelihood rewards any term that mimics the misfit of this one record.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symid.inference.choices import FOLDS, FORBIDDING_COST, WORTHWHILE_GAIN
from symid.inference.estimate import Estimate
from symid.inference.gmm import least_squares
from symid.inference.prior import Support


def _errors(folds: np.ndarray, kept: Sequence[int]) -> np.ndarray:
    """The sum of squares of each fold, under the law of these columns that the other folds give."""
    unit = np.eye(folds.shape[1])
    laws = [
        least_squares(folds.sum(axis=0) - fold, unit[0], unit[:, list(kept)]) if kept else unit[0]
        for fold in folds
    ]
    return np.array([law @ fold @ law for law, fold in zip(laws, folds, strict=True)])


def cross_validated(estimate: Estimate, folds: np.ndarray) -> Estimate:
    """Eliminate atoms backward by K-fold cross-validation, and bar all but the remaining ones in the prior.

    The support must have no curve. `folds` (K, 1 + atoms, 1 + atoms) are the Grams of the law's fixed part
    and of each atom, over stretches of the record. An atom stays if its gain, less one standard error, is
    worthwhile.
    """
    if len(folds) < FOLDS:
        return estimate
    kept = list(range(1, 1 + len(estimate.support.atoms)))
    while len(kept) > 1:
        errors = _errors(folds, kept)
        losses = {column: _errors(folds, [c for c in kept if c != column]) - errors for column in kept}
        # What a term surely gains: a standard error less than over all folds.
        gains = {column: loss.sum() - loss.std(ddof=1) * len(loss) ** 0.5 for column, loss in losses.items()}
        weak = [column for column in kept if gains[column] < WORTHWHILE_GAIN * errors.sum()]
        if not weak:
            break
        kept.remove(min(weak, key=lambda column: losses[column].sum()))
    atoms = tuple(estimate.support.atoms[column - 1] for column in kept)
    barred = estimate.without([atom for atom in range(len(estimate.prior.costs)) if atom not in atoms]).prior
    curves = {term: replace(curve, cost=FORBIDDING_COST) for term, curve in barred.curves.items()}
    return replace(estimate, prior=replace(barred, curves=curves), support=Support(atoms))
