"""The best members of one family.

A scan is too coarse to tell supports apart on clean data. So the best few supports of each size are
polished, and all are then tried again at the polished parameters: a support that holds the true terms among
others finds the true parameters, where the true support then stands out.
"""

from collections import defaultdict

import numpy as np

from symid.forms.evidence import Evidence
from symid.forms.family import Family, Support
from symid.forms.polishing import Candidate, Precision, images_and_slopes, polish
from symid.forms.scanning import scan_misfits, unit_gram

SUPPORTS_PER_SIZE = 3  # polished after the first scan; more cost time and seldom change the winner
# Enough to rank: a misfit matters to about one unit, or to a hundredth when it is large.
RANKING_PRECISION = Precision(relative=3e-3, absolute=1e-2, steps=20)
RETRIES = 3  # rounds after the first; they end as soon as one finds no better start
WORTH_RETRYING = 0.9  # a second polish needs a start with at most this share of the misfit so far
# The least singular value of the unit columns of the Jacobian. Forward differences are good to 1e-7, and
# the caller's normal equations square this number.
INDEPENDENCE = 1e-6
NO_EFFECT = 1e-8  # relative to the target; the rounding error of a forward difference is a tenth of this


def search(evidence: Evidence, family: Family, most_complexity: float) -> list[Candidate]:
    """Fits of the promising supports whose complexity is below the limit."""
    by_size: dict[int, list[Support]] = defaultdict(list)
    for support in family.surcharges:
        determined = len(support) + len(family.parameters) <= len(evidence.target)
        if determined and family.complexity(support) < most_complexity:
            by_size[len(support)].append(support)
    if not by_size:
        return []
    found = _scan_and_polish(evidence, family, by_size, family.scan, [])
    latest = found
    for _ in range(RETRIES if family.parameters and len(family.surcharges) > 1 else 0):
        if latest:
            polished = np.array([candidate.coordinates for candidate in latest])
            latest = _scan_and_polish(evidence, family, by_size, polished, found)
            found = found + latest
    return found


def _scan_and_polish(
    evidence: Evidence,
    family: Family,
    by_size: dict[int, list[Support]],
    points: np.ndarray,
    known: list[Candidate],
) -> list[Candidate]:
    points = points[np.isfinite(sum(family.values(points, evidence.span), np.zeros((len(points), 1))))[:, 0]]
    gram = unit_gram(evidence.images(family, points))
    chosen, starts = [], []
    for size, supports in by_size.items():
        misfits = scan_misfits(gram, np.array(supports, dtype=int))
        to_beat = min((c.misfit for c in known if len(c.support) <= size), default=np.inf)
        for row in np.argsort(misfits.min(axis=1), kind="stable")[:SUPPORTS_PER_SIZE]:
            for point in np.argsort(misfits[row], kind="stable")[: family.starts]:
                if misfits[row, point] < WORTH_RETRYING * to_beat - RANKING_PRECISION.absolute:
                    chosen.append(supports[row])
                    starts.append(point)
    return polish(evidence, family, chosen, points[starts], RANKING_PRECISION) if chosen else []


def is_identifiable(evidence: Evidence, candidate: Candidate) -> bool:
    """Whether the evidence sees each parameter change the form in a way of its own."""
    indices = np.array([candidate.support], dtype=int)
    images, slopes = images_and_slopes(evidence, candidate.family, indices, candidate.coordinates[None])
    changes = np.append(candidate.coefficients, -1.0) @ slopes[0]
    # A parameter that moves the form by no more than a rounding error has only noise for a slope.
    effects = np.linalg.norm(changes, axis=1) * candidate.family.scales(candidate.coordinates)
    if (effects <= NO_EFFECT * np.linalg.norm(images[0, -1])).any():
        return False
    jacobian = np.vstack([images[0, :-1], changes])
    lengths = np.linalg.norm(jacobian, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        return False
    return bool(np.linalg.svd(jacobian / lengths, compute_uv=False).min(initial=1.0) > INDEPENDENCE)
