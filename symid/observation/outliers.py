"""Finds isolated wild values, such as hot pixels, so that they can be treated as missing."""

from itertools import product
from math import ceil

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from symid.inference.choices import FEW, SIGNIFICANT, TEST_LEVEL
from symid.observation.choices import NORMAL_MAD, RARE_SHARE, SMALL_SAMPLE
from symid.observation.gaps import blank_frames

# A value within this share of the field's spread from its neighbours does no more harm than noise.
SUSPECT_SHARE = 0.25
# It is wild when it also bends this many times more than all but two others in the box around it. A front,
# a ridge or a patch of stronger noise has more points that bend as much, and is kept.
WILD_RATIO, OTHERS_ALLOWED = 5.0, 2


def noise_of_bends(bends: np.ndarray) -> float:
    """The standard deviation of white noise whose absolute second differences have the same median."""
    return float(np.median(bends) / (NORMAL_MAD * np.sqrt(6)))


def _robust_spread(sample: np.ndarray) -> float:
    """The standard deviation of the values, with the most extreme ones drawn in (winsorised)."""
    return float(np.std(sample.clip(*np.quantile(sample, [RARE_SHARE / 2, 1 - RARE_SHARE / 2]))))


def _bends(values: np.ndarray, axis: int) -> np.ndarray:
    """Absolute second differences. At an end, the inner neighbour stands for both."""
    bends = np.empty_like(values)
    lines, out = np.moveaxis(values, axis, 0), np.moveaxis(bends, axis, 0)
    np.subtract(lines[2:], lines[1:-1], out=out[1:-1])
    out[1:-1] -= lines[1:-1]
    out[1:-1] += lines[:-2]
    out[0], out[-1] = 2 * (lines[1] - lines[0]), 2 * (lines[-2] - lines[-1])
    return np.abs(bends, out=bends)


def _peaks(
    values: np.ndarray, places: tuple[np.ndarray, ...], axes: list[int], rise: float
) -> tuple[np.ndarray, ...]:
    """The places that stand above, or below, all their neighbours but one. The corner of a step does not."""
    steps = []
    for axis, side in product(axes, (-1, 1)):
        moved = places[axis] + side
        moved = np.where((moved < 0) | (moved == values.shape[axis]), places[axis] - side, moved)
        steps.append(values[places] - values[(*places[:axis], moved, *places[axis + 1 :])])
    level = np.minimum(np.sum(np.array(steps) <= rise, axis=0), np.sum(np.array(steps) >= -rise, axis=0))
    return tuple(place[level <= (len(axes) > 1)] for place in places)


def _outlier_indices(values: np.ndarray) -> np.ndarray:
    """Flat indices of the wild values of a real array."""
    axes = [axis for axis in range(values.ndim) if values.shape[axis] > 2]
    thinning = values.size // SMALL_SAMPLE | 1
    sample = values.ravel()[::thinning]
    sample = sample[np.isfinite(sample)]
    if not axes or len(sample) < 2:
        return np.zeros(0, int)
    # Gaussian noise stays within so many deviations at all points, but for TEST_LEVEL (Bonferroni).
    deviations, spread = -ndtri(TEST_LEVEL / (2 * values.size)), _robust_spread(sample)
    # On an empty background, a few counts are noise, though most differences there are zero.
    quantum = np.diff(levels).min() if len(levels := np.unique(sample)) > 2 else 0.0
    suspect, least, noise = np.isfinite(values), np.array(np.nan), np.inf
    for axis in sorted(axes, key=lambda axis: -values.shape[axis]):
        bends = _bends(values, axis)
        # Along a coarse axis the field itself bends, and would pass for noise.
        noise = min(noise, noise_of_bends(np.fmax(bends.ravel()[::thinning], 0)))
        suspect &= ~(bends <= 2 * max(deviations * noise, SUSPECT_SHARE * spread, SIGNIFICANT * quantum))
        if not suspect.any():
            return np.zeros(0, int)
        least = np.fmin(least, bends, out=bends)
    places = _peaks(values, np.nonzero(suspect), axes, SUSPECT_SHARE * spread / 2)
    # The smallest centred box that holds FEW values. Beside an end it moves inward.
    reach = ceil((FEW ** (1 / values.ndim) - 1) / 2)
    centres = [
        p.clip(min(reach, n // 2), max(n - 1 - reach, n // 2))
        for p, n in zip(places, values.shape, strict=True)
    ]
    flat = np.ravel_multi_index(places, values.shape)
    boxes = [
        np.ravel_multi_index(
            [c + d for c, d in zip(centres, offsets, strict=True)], values.shape, mode="clip"
        )
        for offsets in product(range(-reach, reach + 1), repeat=values.ndim)
    ]
    usual = np.sort(np.nan_to_num(least.ravel()[np.array(boxes)]), axis=0)[-2 - OTHERS_ALLOWED]
    around = np.sort(values.ravel()[np.array(boxes)], axis=0)
    last = np.isfinite(around).sum(axis=0) - 1
    lower, median, upper = (around[last * quarter // 4, np.arange(len(flat))] for quarter in (1, 2, 3))
    # Where outliers crowd, their bends hide each other, but the quartiles of the box do not move.
    is_apart = np.abs(values.ravel()[flat] - median) > np.maximum(
        SIGNIFICANT * (upper - lower), SUSPECT_SHARE * spread
    )
    return flat[is_apart | (least.ravel()[flat] > WILD_RATIO * usual)]


def scattered_outliers(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each of the `values` (n,), at `places` (n, axes) on no grid, is an outlier.

    It is one if it lies far further from the median of its nearest neighbours than nearly all of those do.
    """
    if len(values) <= 2 * FEW:
        return np.zeros(len(values), bool)
    scaled = places / np.where(spans := np.ptp(places, axis=0), spans, 1)
    around = values[KDTree(scaled).query(scaled, FEW + 1)[1]]
    median = np.median(around, axis=1)
    usual = np.sort(abs(around - median[:, None]), axis=1)[:, -1 - OTHERS_ALLOWED]
    is_extreme = (values == around.max(axis=1)) | (values == around.min(axis=1))
    is_wild = is_extreme & (
        abs(values - median) > np.maximum(WILD_RATIO * usual, SIGNIFICANT * _robust_spread(values))
    )
    return is_wild & (is_wild.mean() <= RARE_SHARE)


def without_outliers(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Values (t, *space) with NaN in place of each outlier, and how many there were."""
    parts = (values.real, values.imag) if np.iscomplexobj(values) else (values,)
    indices = [_outlier_indices(np.ascontiguousarray(part)) for part in parts]
    # A stuck pixel is smooth in time, but stands out of the mean picture. On a line it could be a source.
    for part in parts if values.ndim > 2 else ():
        indices.append(
            np.add.outer(np.arange(len(part)) * part[0].size, _outlier_indices(part.mean(axis=0))).ravel()
        )
    dropped = np.flatnonzero(blank_frames(values))
    indices.append(np.add.outer(dropped * values[0].size, np.arange(values[0].size)).ravel())
    wild = np.unique(np.concatenate(indices))
    if not 0 < len(wild) <= RARE_SHARE * values.size:
        return values, 0
    values = values.copy()
    values.flat[wild] = np.nan
    return values, len(wild)
