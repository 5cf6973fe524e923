"""Means over equal bins of an array, and its central part."""

from collections.abc import Sequence

import numpy as np


def bin_means(values: np.ndarray, factors: Sequence[int], known_share: float = 1.0) -> np.ndarray:
    """Average over bins of these sizes along the last axes. A partial bin at the end is left out.

    A bin is NaN unless at least `known_share` of its values are known, and at least one is.
    """
    lead = values.ndim - len(factors)
    counts = [size // factor for size, factor in zip(values.shape[lead:], factors, strict=True)]
    whole = values[(slice(None),) * lead + tuple(slice(n * f) for n, f in zip(counts, factors, strict=True))]
    whole = whole.reshape(*values.shape[:lead], *np.ravel([counts, factors], order="F"))
    within = tuple(range(lead + 1, whole.ndim, 2))
    if not np.isnan(means := whole.mean(axis=within)).any() or known_share == 1:
        return means
    shares = np.mean(~np.isnan(whole), axis=within)
    is_known = (shares >= known_share) & (shares > 0)
    return np.nan_to_num(whole).mean(axis=within) / np.where(is_known, shares, np.nan)


def central_part(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The central part of this shape."""
    return values[tuple(slice((m - n) // 2, (m + n) // 2) for m, n in zip(values.shape, shape, strict=True))]
