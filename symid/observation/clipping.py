"""Values that an instrument cut off: a saturated peak, or noise cut at zero when a background was subtracted.

Where noise carries some of the neighbours back within range, a clipped value becomes its expectation
beyond the limit, so the mean is right again. Where nearly all are clipped, nothing is known: that is a hole.
"""

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import ndtri

from symid.inference.choices import FEW
from symid.observation.choices import NOTABLE_NOISE, RARE_SHARE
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


def _excess_over_limit(values: np.ndarray, limit: float, side: int) -> np.ndarray | None:
    """How far beyond the limit each clipped value lies, NaN if unknown; None if nothing was clipped.

    If a share Phi(z) of the neighbours is clipped, that is noise * (z + phi(z) / Phi(z)), the mean of a
    truncated normal variable. `side` is 1 for an upper limit and -1 for a lower one.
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
    if pile.mean() < RARE_SHARE:
        return np.full(pile.sum(), np.nan)
    share = uniform_filter(pile.astype(np.float32), HOLE_WIDTH)[pile]
    depth = ndtri(np.minimum(share, MOSTLY_CLIPPED))
    expected = max(near, far) * (
        depth + np.exp(-(depth**2) / 2) / np.sqrt(2 * np.pi) / np.minimum(share, MOSTLY_CLIPPED)
    )
    # A whole-numbered limit also holds the values that were merely rounded to it.
    return np.where(share > MOSTLY_CLIPPED, np.nan, expected - level / 2)


def without_clipping(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Values of shape (t, *space) with the clipped ones restored or NaN, and how many there were."""
    if np.iscomplexobj(values) or len(values) < 3 or np.isnan(values).all():
        return values, 0
    restored, count = values, 0
    for limit, side in ((np.nanmax(values), 1), (np.nanmin(values), -1)):
        if (beyond := _excess_over_limit(values, limit, side)) is not None:
            restored, count = restored.copy(), count + len(beyond)
            restored[values == limit] = limit + side * beyond
    return restored, count
