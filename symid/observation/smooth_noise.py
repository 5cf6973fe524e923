"""Noise that is new in each frame but smooth in space, as shimmer is, or the reverse, as behind a filter.

A difference along its smooth axes removes it together with the signal. So it is sought in a difference along
the other axes alone, where it is white, which no resolved field is.
"""

from collections.abc import Iterator

import numpy as np

from symid.inference.choices import FEW, LEVEL_UNCERTAINTY
from symid.observation.binning import central_part
from symid.observation.patterns import LARGEST_PATTERN, ORDERS, Differencer, orthogonal_modes

# A variance that is this many times the estimated one is beyond the doubt about that estimate.
EXCESS = (1 + LEVEL_UNCERTAINTY) ** 2


def _share_beyond_patterns(differences: np.ndarray, values: np.ndarray, by_frame: bool) -> float:
    """The share of the power that no factor on 1, u or its slopes explains in each frame, or each pixel."""
    regressors = [np.ones_like(values), values, *np.gradient(values)]
    cropped = (central_part(regressor, differences.shape) for regressor in regressors)
    arrays = (array.reshape(len(array), -1) for array in (differences, *cropped))
    first, *rest = (np.nan_to_num(array.T if by_frame else array) for array in arrays)
    explained = sum(np.sum(np.sum(mode * first, axis=0) ** 2) for mode, _ in orthogonal_modes(rest))
    return float(1 - explained / np.sum(first**2))


def white_differences(
    values: np.ndarray, difference: Differencer, known: float
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Differences of real values (t, *space) that are noise, each with the axes that it leaves as they are.

    They are taken along time alone, and along space alone. They count as noise if two orders have the same
    power, far below the field's, and if what no pattern explains of it clearly exceeds the `known` variance.
    """
    time, *space = range(values.ndim)
    for white, smooth in (([time], space), (space, [time])) if min(values.shape) >= 3 * FEW and space else ():
        powers = []
        for order in ORDERS:
            differences = values
            for axis in white:
                differences = difference(differences, axis, order)
            powers.append(np.nanmean(differences**2))
            if not EXCESS * known < powers[0] < LARGEST_PATTERN**2 * np.nanvar(values):
                break
        else:
            is_white = abs(powers[1] / powers[0] - 1) < LEVEL_UNCERTAINTY
            share = _share_beyond_patterns(differences, values, smooth is space) if is_white else 0
            if share > max(LEVEL_UNCERTAINTY, EXCESS * known / powers[1]):
                yield differences, smooth
