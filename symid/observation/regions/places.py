"""The places of a movie that show no field: a background, a frozen patch, or a patch of mere noise."""

import numpy as np
from scipy import ndimage

from symid.inference.choices import DOMINANCE, FEW, MAX_ITERATIONS
from symid.observation.noise import noise_in_time

# An outline rises from a tenth to nine tenths of its contrast within so many pixels.
WIDEST_EDGE = 6.0
# An outline shows in a picture whose spread is this many times its noise.
CLEAR_RATIO = 5.0
# A background is this share of the picture or more, and so is what it surrounds.
SMALLEST_PART = 0.02


def _patches(is_marked: np.ndarray) -> np.ndarray:
    """The marked places that are no lone pixels, with the rim that a patch's own edge spoils."""
    block = np.ones((3,) * is_marked.ndim)
    return ndimage.binary_dilation(ndimage.binary_opening(is_marked, block), block)


def frozen_or_random(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of values (frames, *space): the patches that never change amid noise, and those of mere loud noise."""
    variances, bends, noise = values.var(axis=0), np.diff(values, 2, axis=0), noise_in_time(values)
    # A solver's output has no noise, and the bends of its smooth course keep their sign.
    if not np.nansum(bends[1:] * bends[:-1]) < 0:
        return (np.zeros(noise.shape, bool),) * 2
    usual, frozen = np.median(noise[noise > 0]), _patches(np.ptp(values, axis=0) == 0)
    # Counts and clipped values fade into their bound.
    rim = noise[ndimage.binary_dilation(frozen) & ~frozen]
    is_cut_off = np.any(rim > 0) and np.mean(rim > usual / 4) > 0.5
    is_loud = noise > DOMINANCE * usual
    # The noise of counts is loud where they are many, but small beside the picture's own contrast.
    contrast = max(np.nanvar(values[:, ~is_loud]), np.nanvar(values.mean(axis=0)))
    has_signal = np.nanvar(values[:, ~is_loud]) > DOMINANCE * usual
    is_random = is_loud & (2 * noise > variances) & (4 * noise > contrast) & has_signal
    return frozen & is_cut_off, _patches(ndimage.median_filter(is_random, 3))


def _two_levels(picture: np.ndarray) -> tuple[float, float]:
    """The medians on both sides of the threshold that lies halfway between their means.

    See T. W. Ridler and S. Calvard, IEEE Trans. Syst. Man Cybern. 8, 630 (1978).
    """
    threshold = picture.mean()
    for _ in range(MAX_ITERATIONS):
        threshold = (picture[picture < threshold].mean() + picture[picture >= threshold].mean()) / 2
    return float(np.median(picture[picture < threshold])), float(np.median(picture[picture >= threshold]))


def background(values: np.ndarray) -> np.ndarray:
    """Of values (frames, *space): a dark and still surround with its edge, if that is sharp and stays put."""
    none, space = np.zeros(values.shape[1:], bool), range(1, values.ndim)
    if np.isnan(values).any():
        return none
    groups = np.array([part.mean(axis=0) for part in np.array_split(values, min(FEW, len(values)))])
    # A dim picture needs the mean of more frames.
    noise = noise_in_time(values).mean()
    count = np.clip(len(values) * values.mean(axis=0).var() / (CLEAR_RATIO**2 * noise or 1), 1, len(groups))
    means = [part.mean(axis=0) for part in np.array_split(groups, int(count))]
    brightest = ndimage.median_filter(np.max(means, axis=0), 3)
    if not np.ptp(brightest):
        return none
    low, high = _two_levels(brightest)
    level = (brightest - low) / (high - low)
    # The inside may be uneven, so the edge's lower half is measured against what lies right behind it.
    is_inside = ndimage.binary_opening(level > 0.25)
    if not SMALLEST_PART < is_inside.mean() < 1 - SMALLEST_PART:
        return none
    depths = ndimage.distance_transform_edt(is_inside) - ndimage.distance_transform_edt(~is_inside)
    rise = level / np.maximum(ndimage.maximum_filter(level, 2 * int(WIDEST_EDGE) + 1), 0.25)
    is_edge = (abs(depths) <= 2 * WIDEST_EDGE) & (rise > 0.1) & (rise < 0.45)
    width = 2 * is_edge.sum() / np.sum(depths == 1)
    smooth = ndimage.uniform_filter(groups, 3, axes=space)
    changes = smooth.var(axis=0) - noise_in_time(smooth)
    is_core, is_outside = depths > width + 1, depths < -width - 1
    if width > WIDEST_EDGE or min(is_core.mean(), is_outside.mean()) < SMALLEST_PART:
        return none
    # A front changes most at its edge, and a spot that spreads changes its surround too.
    is_still = changes[is_core].sum() > max(changes[~is_core].sum(), DOMINANCE * changes[depths < 0].sum())
    return ~is_core if is_still else none
