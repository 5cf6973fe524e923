"""Values that an instrument cut off: a saturated peak, or noise cut at zero when a background was subtracted.

Where noise carries some of the neighbours back within range, a clipped value becomes its expectation
beyond the limit, so the mean is right again. Where nearly all are clipped, nothing is known: that is a hole.
A series has no neighbours in space and few values, so it shows its clipping by ties that its noise forbids.
"""

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import comb, gammainc, ndtri

from symid.inference.choices import FEW, SIGNIFICANT, TEST_LEVEL
from symid.observation.choices import NORMAL_MAD, NOTABLE_NOISE, RARE_SHARE
from symid.observation.gaps import HOLE_WIDTH
from symid.observation.outliers import noise_of_bends

# An extreme is a pile-up when this many times more values equal it than equal the next level.
PILE_RATIO = 2.5
# Counts of zero are no clipping: there the noise fades toward the limit, to less than this share.
FADING_NOISE = 0.6
# A value is unknown if more than this share of its neighbours are clipped, in a box as wide as a hole.
MOSTLY_CLIPPED = 0.9
# The top values of cameras with 8 to 16 bits.
FULL_SCALES = frozenset(2**bits - 1 for bits in range(8, 17))


def _noise_near_and_far(distances: np.ndarray) -> tuple[float, float]:
    """The noise of the unclipped values in the third of their range next to the limit, and the far third."""
    stretches = np.lib.stride_tricks.sliding_window_view(distances, 3, axis=0).reshape(-1, 3)
    stretches = stretches[stretches.min(axis=1) > 0]
    level, bends = stretches.sum(axis=1), np.abs(stretches @ [1, -2, 1])
    if len(level) < FEW:
        return 0.0, 0.0
    top = np.quantile(level, 0.99)
    near, far = bends[level <= top / 3], bends[level >= 2 * top / 3]
    return noise_of_bends(near if len(near) >= FEW else far), noise_of_bends(far)


def _expected_excess(pile: np.ndarray, noise: float, level: float) -> np.ndarray:
    """How far beyond the limit each clipped value of a flat background lies, or NaN if that is unknown.

    If a share Phi(z) of the neighbours is clipped, that is noise * (z + phi(z) / Phi(z)), the mean of a
    truncated normal variable. `level` is the step to which the values were rounded.
    """
    share = uniform_filter(pile.astype(np.float32), HOLE_WIDTH)[pile]
    depth = ndtri(bounded := np.minimum(share, MOSTLY_CLIPPED))
    expected = noise * (depth + np.exp(-(depth**2) / 2) / np.sqrt(2 * np.pi) / bounded)
    # A whole-numbered limit also holds the values that were merely rounded to it.
    return np.where(share > MOSTLY_CLIPPED, np.nan, expected - level / 2)


def _noise_by_half(distances: np.ndarray, level: float) -> np.ndarray:
    """The noise of a series in the half of its unclipped values next to the limit, and in the far half.

    It is the least that differences of any order show, so a smooth curve and held values both have none.
    Values that move have at least that of rounding to this `level`.
    """
    unclipped, noises = np.where(distances > 0, distances, np.nan), []
    for order in range(1, FEW // 2 + 1):
        sizes = abs(np.diff(unclipped, order)) / (NORMAL_MAD * np.sqrt(comb(2 * order, order)))
        sizes = sizes[np.argsort(unclipped[order // 2 :][: len(sizes)])]
        if len(sizes := sizes[np.isfinite(sizes)]) >= FEW // 2:
            noises.append([np.median(half) for half in np.array_split(sizes, 2)])
    if not noises:
        return np.zeros(2)
    return np.maximum(np.min(noises, axis=0), np.minimum(noises[0], level / np.sqrt(12)))


def _excess_in_series(values: np.ndarray, limit: float, side: int) -> np.ndarray | None:
    """As `_excess_in_field`, for values (t,)."""
    pile, distances = values == limit, side * (limit - values)
    nearest = np.sort(distances[distances > 0])[:FEW]
    if len(nearest) < FEW or pile.sum() < PILE_RATIO * np.sum(distances == nearest[0]):
        return None
    level = np.diff(np.unique(values[np.isfinite(values)])).min()
    # Rounding makes ties too, at the density of the nearest values.
    if gammainc(pile.sum() - 1, FEW * level / nearest[-1]) > TEST_LEVEL:
        return None
    near, far = _noise_by_half(distances, level)
    steps = np.nan_to_num(np.diff(distances))
    entries, exits = -steps[pile[1:] & (steps < 0)], steps[pile[:-1] & (steps > 0)]
    jump = min(entries.max(initial=0), exits.max(initial=0))
    # A true plateau has no noise, or too little for the last digit, and is reached or left digit by digit.
    if near <= NOTABLE_NOISE * np.nanmax(distances) or max(near, jump / SIGNIFICANT) <= level:
        return np.full(pile.sum(), np.nan) if side > 0 and limit in FULL_SCALES else None
    # Whole numbers that rest at zero are counts, unless they span a converter's range.
    is_counted = level % 1 == 0 and np.nanmax(values) not in FULL_SCALES
    if side < 0 and limit == 0 and (is_counted or near < max(FADING_NOISE * far, SIGNIFICANT * level)):
        return None
    is_flat = len(crossings := np.append(entries, exits)) >= FEW and crossings.mean() < SIGNIFICANT * near
    return _expected_excess(pile, near, level) if is_flat else np.full(pile.sum(), np.nan)


def _excess_in_field(values: np.ndarray, limit: float, side: int) -> np.ndarray | None:
    """How far beyond the limit each clipped value lies, NaN if unknown; None if nothing was clipped.

    `side` is 1 for an upper limit and -1 for a lower one.
    """
    pile = values == limit
    if pile.sum() < FEW:
        return None
    distances = side * (limit - values)
    level = np.min(distances, where=distances > 0, initial=np.inf)
    if not np.isfinite(level) or pile.sum() < PILE_RATIO * np.sum(distances == level):
        return None
    near, far = _noise_near_and_far(distances)
    # Without noise to speak of, a plateau belongs to the field, unless it is the top value of a camera.
    if near <= max(level, NOTABLE_NOISE * np.nanmax(distances)):
        return np.full(pile.sum(), np.nan) if side > 0 and limit in FULL_SCALES else None
    # A few frames show no noise in time, so their zeros are taken as they are.
    if side < 0 and (near < FADING_NOISE * far or (limit == 0 and len(values) < FEW)):
        return None
    # A large pile is a flat background. A small one is a peak, which may lie far beyond the limit.
    is_flat = pile.mean() >= RARE_SHARE
    return _expected_excess(pile, max(near, far), level) if is_flat else np.full(pile.sum(), np.nan)


def without_clipping(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Values of shape (t, *space) with the clipped ones restored or NaN, and how many there were."""
    if np.iscomplexobj(values) or len(values) < 3 or np.isnan(values).all():
        return values, 0
    restored, count, excess = values, 0, _excess_in_series if values.ndim == 1 else _excess_in_field
    for limit, side in ((np.nanmax(values), 1), (np.nanmin(values), -1)):
        if (beyond := excess(values, limit, side)) is not None:
            restored, count = restored.copy(), count + len(beyond)
            restored[values == limit] = limit + side * beyond
    return restored, count
