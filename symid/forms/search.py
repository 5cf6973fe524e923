"""The best members of one family.

A scan is too coarse to tell supports apart on clean data. So the best few supports of each size are
refined, and all are then tried again at the refined parameters: a support that holds the true terms among
others finds the true parameters, where the true support then stands out.
"""

from collections import defaultdict

import numpy as np

from symid.forms.family import Family, TermIndices
from symid.forms.misfit import BLINDNESS, QuadraticMisfit
from symid.forms.variable_projection import FamilyFit, StoppingRule, images_and_slopes, refine
from symid.operators.orthogonal import RANK_TOLERANCE

SUPPORTS_PER_SIZE = 3  # refined after the first scan; more cost time and seldom change the winner
# Enough to rank: a misfit matters to about one unit, or to a hundredth when it is large.
STOP_WHEN_RANKED = StoppingRule(relative=3e-3, absolute=1e-2, steps=20)


def search(objective: QuadraticMisfit, family: Family, most_complexity: float) -> list[FamilyFit]:
    """Fit the promising supports of a family whose complexity is below the limit."""
    by_size: dict[int, list[TermIndices]] = defaultdict(list)
    for support in family.surcharges:
        determined = len(support) + len(family.parameters) <= len(objective.target)
        if determined and family.complexity(support) < most_complexity:
            by_size[len(support)].append(support)
    if not by_size:
        return []
    fits = _scan_and_refine(objective, family, by_size, family.scan, [])
    if fits and family.parameters and len(family.surcharges) > 1:
        fits += _scan_and_refine(
            objective, family, by_size, np.array([fit.coordinates for fit in fits]), fits
        )
    return fits


def _scan_and_refine(
    objective: QuadraticMisfit,
    family: Family,
    by_size: dict[int, list[TermIndices]],
    points: np.ndarray,
    known: list[FamilyFit],
) -> list[FamilyFit]:
    points = points[np.isfinite(sum(family.values(points, objective.span), np.zeros((len(points), 1))))[:, 0]]
    gram = _unit_gram(objective.images(family, points))
    chosen, starts = [], []
    for size, supports in by_size.items():
        misfits = _scan_misfits(gram, np.array(supports, dtype=int))
        to_beat = min((fit.misfit for fit in known if len(fit.support) <= size), default=np.inf)
        for row in np.argsort(misfits.min(axis=1), kind="stable")[:SUPPORTS_PER_SIZE]:
            for point in np.argsort(misfits[row], kind="stable")[: family.starts]:
                if misfits[row, point] < to_beat - STOP_WHEN_RANKED.absolute:
                    chosen.append(supports[row])
                    starts.append(point)
    return refine(objective, family, chosen, points[starts], STOP_WHEN_RANKED) if chosen else []


def is_identifiable(objective: QuadraticMisfit, fit: FamilyFit) -> bool:
    """Return whether the Jacobian of a fit has full rank, so that the data settle each parameter."""
    indices = np.array([fit.support], dtype=int)
    images, slopes = images_and_slopes(objective, fit.family, indices, fit.coordinates[None])
    changes = np.append(fit.coefficients, -1.0) @ slopes[0]
    # A parameter that moves the form by no more than a rounding error has only noise for a slope.
    effects = np.linalg.norm(changes, axis=1) * fit.family.scales(fit.coordinates)
    if (effects <= BLINDNESS * np.linalg.norm(images[0, -1])).any():
        return False
    jacobian = np.vstack([images[0, :-1], changes])
    lengths = np.linalg.norm(jacobian, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        return False
    # The caller's normal equations square the singular values.
    return bool(np.linalg.svd(jacobian / lengths, compute_uv=False).min(initial=1.0) ** 2 > RANK_TOLERANCE)


def _unit_gram(images: np.ndarray) -> np.ndarray:
    """Return the Gram matrices (terms + 1, terms + 1, points) of images, each term of unit length."""
    lengths = np.linalg.norm(images, axis=2, keepdims=True)
    lengths[:, -1] = 1.0
    scaled = images / np.where(lengths > 0, lengths, 1.0)
    return np.ascontiguousarray((scaled @ scaled.transpose(0, 2, 1)).transpose(1, 2, 0))


def _scan_misfits(gram: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """Return the least misfit (supports, points) of supports of one size, given as (supports, size).

    Eliminating the terms from the Gram matrix leaves the misfit in the target's corner. Done for all
    supports and points at once, this is much faster than as many small solves.
    """
    rows = np.vstack([supports.T, np.full(len(supports), -1)])
    block = gram[rows[:, None], rows[None, :]]
    while len(block) > 1:
        block = block[1:, 1:] - block[1:, :1] * (block[:1, 1:] / (np.abs(block[0, 0]) + RANK_TOLERANCE))
    return np.where(np.isfinite(block[0, 0]), np.abs(block[0, 0]), np.inf)
