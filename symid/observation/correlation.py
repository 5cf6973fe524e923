"""The correlation of noise along one axis, told from that of a signal or of a fixed pattern."""

from collections.abc import Sequence

import numpy as np

from symid.inference.choices import FEW, LEVEL_UNCERTAINTY

# A drift's correlation may stray from its model by this share of its fall. A parabola strays by an eighth.
DRIFT_MISFIT = 0.08
# The filter of a drift reaches at most so many cells to each side, as its cost grows with that.
LONGEST_DRIFT = 200


def _correlations(lines: np.ndarray, lags: Sequence[int] | np.ndarray) -> np.ndarray:
    """One less the variogram over the variance, so that a change of the power does not pass for a decay."""
    axes = list(range(lines.ndim))
    powers = np.einsum(lines, axes, lines, axes, [0], dtype=float)
    products = [np.einsum(lines[k:], axes, lines[:-k], axes, []) / (len(lines) - k) for k in lags]
    squares = [np.mean(powers[k:] + powers[:-k]) / 2 for k in lags]
    return 1 - np.subtract(squares, products) / powers.mean()


def _drift(lines: np.ndarray, first: np.ndarray) -> np.ndarray | None:
    """The correlation from lag 0 on as a positive sum of exponentials, given that at the `first` few lags.

    Such a sum holds a relaxing sensor, a random walk and flicker noise (A. van der Ziel, Physica 16, 359,
    1950). None if the correlation begins with a bend, as a signal's does, or stays, as a pattern's does.
    """
    from scipy.optimize import nnls  # slow to import, and seldom needed

    reach = min(len(lines), LONGEST_DRIFT)
    lags = np.r_[1 : FEW + 1, np.geomspace(FEW + 1, reach / 2, FEW // 2).astype(int)]
    measured = np.append(first, _correlations(lines, lags[FEW:]))
    decays = np.exp(-np.arange(reach)[:, None] / np.geomspace(1, FEW * reach, FEW))
    # A variogram's error grows faster than the lag.
    model = decays @ nnls(decays[lags] / lags[:, None], measured / lags)[0]
    is_close = np.abs(model[1 : FEW + 1] - first).max() < DRIFT_MISFIT * (first[0] - first[-1])
    if not (is_close and model[1] - model[-1] > LEVEL_UNCERTAINTY):
        return None
    # Lowered to end at zero, it stays convex, and so is still a correlation.
    model = np.append(1, model[1:] - model[-1] * np.linspace(0, 1, reach)[1:])
    return model[: max(np.count_nonzero(model > LEVEL_UNCERTAINTY**2), FEW + 2)]


def smooth_correlation(lines: np.ndarray) -> np.ndarray | None:
    """The autocorrelation of noise (cells, ...) along its first axis, as a positive sum of Gaussians.

    Any correlation that holds in every dimension is such a sum (I. J. Schoenberg, Ann. Math. 39, 811, 1938).
    None if there is none, or if it does not die away, as that of a pattern or of a wave does not.
    """
    from scipy.optimize import nnls  # slow to import, and seldom needed

    reach = min(len(lines) // 2, LONGEST_DRIFT)
    lags = np.unique(np.geomspace(1, reach, 2 * FEW).astype(int))
    measured, weights = np.append(1, _correlations(lines, lags)), np.append(1, 1 / lags)
    bells = np.exp(-((np.arange(reach + 1)[:, None] / np.geomspace(1 / 2, reach / 2, 2 * FEW)) ** 2))
    model = bells @ nnls(bells[np.append(0, lags)] * weights[:, None], measured * weights)[0]
    if measured[1] < LEVEL_UNCERTAINTY or np.abs(model[lags] - measured[1:]).max() > 2 * LEVEL_UNCERTAINTY:
        return None
    return model[model > LEVEL_UNCERTAINTY**3] / model[0]


def correlation_of_noise(lines: np.ndarray, may_bend: bool) -> np.ndarray | None:
    """That of values (cells, ...) along their first axis, from lag 0 until it has died away.

    None if there is none, or if it is not that of noise. Unless it `may_bend`, even a short one must fall
    fastest at first, which the gains of pixels times a passing field do not.
    """
    if len(lines) < 3 * FEW or not lines.any() or abs(_correlations(lines, [1])[0]) < LEVEL_UNCERTAINTY:
        return None
    first = _correlations(lines, range(1, FEW + 1))
    if np.abs(first[-FEW // 4 :]).max() > 2 * LEVEL_UNCERTAINTY:
        return _drift(lines, first)
    return np.append(1, first) if may_bend or np.diff(first, 2)[0] > -(LEVEL_UNCERTAINTY**2) else None


def filter_for(correlation: np.ndarray) -> tuple[float, ...]:
    """The symmetric filter of unit norm that gives white noise this correlation: the root of its spectrum."""
    spectrum = np.fft.rfft(np.concatenate([correlation, correlation[:0:-1]])).real
    kernel = np.fft.fftshift(np.fft.irfft(np.sqrt(np.maximum(spectrum, 0)), 2 * len(correlation) - 1))
    return tuple(kernel / np.linalg.norm(kernel))
