"""What the change of a field over one, two and three frames says before any law is known.

Values (t, *space) have NaN wherever nothing was measured. A filled gap shares its neighbours' noise, which
would make the variogram rise.
"""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from symid.inference.choices import SIGNIFICANT
from symid.observation.choices import LARGE_SAMPLE, LONG_RECORD
from symid.observation.gaps import inpaint
from symid.observation.modes import Bands, cosines

# Variograms pool the modes between these shares of their number.
GROUP_EDGES = (0.03, 0.1, 0.2, 0.35, 0.6)
# A smooth change makes a variogram's second rise 5/3 of the first, and a random walk at most as large.
STRAIGHT = 1.2
# The parabola through lags of 1, 2 and 3 frames has these weights at no lag.
TO_NO_LAG = (3, -3, 1)
# A variogram is flat within this share. A field is smooth if its long waves have this many times the power
# of its short ones.
FLAT, SMOOTH = 0.15, 3.0
# For Gaussian changes, the squared mean size over the mean square is 2/π. Under half of that, they are jerks.
LEAST_GEARY_RATIO_SQUARED = 1 / np.pi
UNDERSAMPLED = (
    "The frames are too far apart to resolve the relaxation: the field forgets too much of one frame before "
    "the next. Record several frames within its correlation time."
)


def _first_frames(values: np.ndarray) -> np.ndarray:
    return values[: max(LARGE_SAMPLE // values[0].size, LONG_RECORD)]


def _spectra(values: np.ndarray) -> np.ndarray:
    return cosines(values.reshape(len(values), prod(values.shape[1:])), values.shape[1:])


def _groups(shape: tuple[int, ...]) -> list[np.ndarray]:
    """The cosine modes of a frame, in groups from long waves to short ones."""
    squares = Bands.of_cosines(shape, [1.0] * len(shape)).squares
    edges = np.unique(np.round(np.multiply(GROUP_EDGES, len(squares))).astype(int))
    return [group for group in np.split(np.argsort(squares), edges) if group.size]


def _innovation_variances(series: np.ndarray) -> np.ndarray:
    """For each column, the variance that an autoregression on its four last values leaves."""
    windows = sliding_window_view(series - series.mean(axis=0), 5, axis=0).swapaxes(0, 1)
    return np.asarray(np.linalg.qr(windows, "r"))[:, -1, -1] ** 2 / (windows.shape[1] - windows.shape[2])


def _variograms(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half the mean square change over lags of 1, 2 and 3 frames, and the counts of those squares.

    The shapes are (groups, 3) and (groups,).
    """
    values, groups = _first_frames(values), _groups(values.shape[1:])
    # The same samples at each lag, or a transient or a gap would pass for a bend.
    changes = [values[lag:][: len(values) - 3] - values[:-3] for lag in (1, 2, 3)]
    is_known = ~np.isnan(sum(changes))
    frames = max(is_known.sum() / values[0].size, 1)
    lags = np.array([np.sum(_spectra(np.where(is_known, change, 0)) ** 2, axis=0) for change in changes])
    counts = np.array([frames * group.size for group in groups])
    return np.array([lags[:, group].mean(axis=1) / (2 * frames) for group in groups]), counts


def _is_intermittent(values: np.ndarray) -> bool:
    """Whether each place changes in a few jerks, as where a shock passes. A force shakes it all the time."""
    bends = np.nan_to_num(abs(np.diff(_first_frames(values), 2, axis=0)))
    return bool(
        np.sum(bends.mean(axis=0) ** 2) < LEAST_GEARY_RATIO_SQUARED * np.sum(np.mean(bends**2, axis=0))
    )


def random_walk_fraction(values: np.ndarray) -> float:
    """How much some modes move as a random walk does, over the change of all: as a share of variances.

    Their variogram then rises, but no faster than the lag. So does that of a fast wave, which unlike
    them is foretold by its past.
    """
    if values.ndim > 1 and _is_intermittent(values):
        return 0.0
    variograms, counts = _variograms(values)
    first, second = np.diff(variograms).T
    is_walk = (first > SIGNIFICANT * variograms[:, 1] * np.sqrt(2 / counts)) & (second < STRAIGHT * first)
    if not is_walk.any():
        return 0.0
    spectra, groups = _spectra(inpaint(_first_frames(values))), _groups(values.shape[1:])
    noise = variograms[-1] @ TO_NO_LAG
    for place in np.flatnonzero(is_walk):
        is_walk[place] = _innovation_variances(spectra[:, groups[place]]).mean() > first[place] + noise
    return float(first[is_walk].max() / np.average(abs(first), weights=counts)) if is_walk.any() else 0.0


def has_drifting_pixels(values: np.ndarray) -> bool:
    """Whether the short waves of a smooth field all wander alike, as far as chance lets that be seen.

    So does the noise of separate sensors that drift. Under a force, a shorter wave relaxes faster.
    """
    if len(groups := _groups(values.shape[1:])) <= 2:
        return False
    (variograms, counts), powers = _variograms(values), _spectra(inpaint(_first_frames(values))).var(axis=0)
    lasting = np.array([powers[group].mean() for group in groups]) - variograms[-1] @ TO_NO_LAG
    rises = variograms[-2:, 1] - variograms[-2:, 0]
    if min(*rises, *lasting) <= 0 or lasting[0] < SMOOTH * lasting[-1]:
        return False
    # A variance has about as many degrees of freedom as its samples have relaxation times.
    rates = rises / lasting[-2:]
    scatter = np.sqrt(np.sum(2 / (counts[-2:] * rates)))
    # Waves that relax within a frame all seem to have one rate, but the shorter ones rise less.
    return bool(np.abs(np.diff(np.log([rates, rises]))).max() < FLAT + 2 * scatter)


def is_undersampled_in_time(values: np.ndarray) -> bool:
    """Whether each frame is smooth, but tells next to nothing of the next."""
    variograms, counts = _variograms(values)
    is_flat = variograms[0, 2] < (1 + FLAT) * variograms[0, 0]
    return bool(len(counts) > 1 and is_flat and variograms[0, 0] > SMOOTH * variograms[-1, 0])


def nugget(values: np.ndarray) -> float:
    """The variance of the measurement noise: the variogram in time, extrapolated to no lag by a parabola.

    A force gives it a slope and a smooth change a bend. Modes that relax within a frame look like noise.
    """
    return max(float((_variograms(values)[0] @ TO_NO_LAG).min()), 0.0)
