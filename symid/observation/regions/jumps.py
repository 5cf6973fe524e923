"""The times at which a whole record jumps, as at a bleach, or when a probe is pulled out."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage

from symid.observation.choices import FEWEST_FRAMES, MOST_MEMBERS
from symid.observation.faults import GROSS
from symid.observation.noise import change_in_time

# A jump takes up to so many steps, and is compared with as many on each side.
LONGEST_JUMP = 3
# In the middle of a movie it is this many times as fast as those. Elsewhere it is gross.
ABRUPT = 4.0
# A picture has so many patches along each axis.
PATCHES = 5
# More jumps than this are the record's own dynamics, as where a shock passes from cell to cell.
MOST_JUMPS = 4
# A stretch counts if it changes by this share of the busiest one's change.
LEAST_CHANGE = 0.2


def _speeds(sizes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From the size of each step's change."""
    # A reading that is rounded stands still between its steps, and noise does not grow with a step's length.
    lengths = np.diff(times)
    return np.maximum(sizes, max(np.median(sizes), sizes.mean() / ABRUPT)) / np.maximum(
        lengths / np.median(lengths), 1
    )


def _jumps(speeds: np.ndarray, is_movie: bool) -> np.ndarray:
    """For each step, whether it belongs to a jump."""
    is_jump, padded = np.zeros(len(speeds), bool), np.pad(speeds, 2 * LONGEST_JUMP)
    around = np.lib.stride_tricks.sliding_window_view(padded, LONGEST_JUMP).max(axis=1)
    for length in range(1, min(LONGEST_JUMP, len(speeds) + 1 - FEWEST_FRAMES) + 1):
        least = np.lib.stride_tricks.sliding_window_view(speeds, length).min(axis=1)
        firsts = np.arange(len(least))
        others = np.maximum(around[firsts + LONGEST_JUMP], around[firsts + 2 * LONGEST_JUMP + length])
        # A law itself may start abruptly from a sharp state.
        is_abrupt = least > np.where(is_movie & (firsts > 0), ABRUPT, GROSS) * others
        is_jump |= np.convolve(is_abrupt, np.ones(length)) > 0
    return is_jump


def _lasting_steps(values: np.ndarray) -> np.ndarray:
    """The sizes of the steps of values (frames, places), without a flash or a hot pixel in one frame."""
    before, after = np.vstack([values[:1], values[:-1]]), np.vstack([values[1:], values[-1:]])
    steps = abs(np.diff(values.clip(np.minimum(before, after), np.maximum(before, after)), axis=0))
    return np.where(np.isnan(steps), np.nanmean(steps) if np.isfinite(steps).any() else 0, steps)


def _jumps_of(values: np.ndarray, times: np.ndarray, is_movie: bool, norm: float) -> np.ndarray:
    """Of values (frames, places). Most of a few probes must take part, though some may jump sooner."""
    steps = _lasting_steps(values)
    of_any = _jumps(_speeds(np.linalg.norm(steps, norm, axis=1), times), is_movie)
    if is_movie:
        return of_any
    of_most = _jumps(_speeds(np.median(steps, axis=1), times), is_movie)
    return ndimage.binary_propagation(of_most, mask=of_most | of_any)


def onsets(values: np.ndarray, times: np.ndarray) -> list[int]:
    """The frames of values (frames, probes) with which any probe starts a gross jump, if they are few."""
    speeds = np.transpose([_speeds(steps, times) for steps in _lasting_steps(values).T])
    before = np.pad(speeds, ((2 * LONGEST_JUMP, 0), (0, 0)), constant_values=np.inf)[:-1]
    earlier = np.lib.stride_tricks.sliding_window_view(before, 2 * LONGEST_JUMP, axis=0).max(axis=-1)
    is_onset = np.any((speeds > ABRUPT * earlier) & (speeds > GROSS * np.median(speeds, axis=0)), axis=1)
    frames = np.flatnonzero(is_onset) + 1
    frames = frames[np.diff(frames, prepend=-np.inf) > LONGEST_JUMP]
    return frames.tolist() if len(frames) <= MOST_JUMPS else []


def _change(values: np.ndarray) -> float:
    """The root mean square of the variation in time, beyond the noise."""
    excess = np.nan_to_num(change_in_time(values)).mean()
    return float(np.sqrt(max(excess, 0) * len(values)))


def stretches_between_jumps(values: np.ndarray, times: np.ndarray) -> Iterator[tuple[slice, bool]]:
    """Yield the frames of each stretch of values (frames, fields, *space), and whether it counts.

    A jump shows in every field.
    """
    is_movie = values[0, 0].size > MOST_MEMBERS
    is_jump, space = np.zeros(len(times) - 1, bool), range(2, values.ndim)
    # Means of neighbours show a faint jump above the noise, and those over patches a small spot's.
    patch = [max(size // PATCHES, 3) for size in values.shape[2:]]
    for width, norm in [(patch, np.inf)] * (is_movie and len(space) > 1) + [(3 if is_movie else 1, 2)]:
        smooth = ndimage.uniform_filter(np.nan_to_num(values), width, axes=space) + 0 * values
        frames = smooth.reshape(*values.shape[:2], -1)
        is_jump |= np.all([_jumps_of(f, times, is_movie, norm) for f in frames.swapaxes(0, 1)], axis=0)
    stretches = [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(is_jump) + 1).tolist(), len(times)])]
    changes = [
        _change(frames[cut, 0]) if len(times[cut]) >= FEWEST_FRAMES and is_jump.any() else 0
        for cut in stretches
    ]
    if not any(changes) or ndimage.label(is_jump)[1] > MOST_JUMPS:
        yield slice(0, len(times)), True
        return
    yield from (
        (cut, change >= LEAST_CHANGE * max(changes)) for cut, change in zip(stretches, changes, strict=True)
    )
