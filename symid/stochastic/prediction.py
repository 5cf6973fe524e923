"""What earlier frames say of a later one."""

import numpy as np
from scipy import fft

from symid.inference.choices import FOLDS, SIGNIFICANT
from symid.observation.modes import Bands

# The last frame, and its averages over about three and ten, bring a filter near Kalman's at any noise.
MEMORIES = (0.0, 0.65, 0.9)


def _running_mean(series: np.ndarray, memory: float) -> np.ndarray:
    """The exponential mean along the first axis. scipy.signal takes longer to import than a fit to run."""
    means = series.copy()
    for frame in range(1, len(series) if memory else 0):
        means[frame] += memory * (means[frame - 1] - series[frame])
    return means


def predicted(values: np.ndarray, steps: tuple[float, ...], periodic: tuple[bool, ...]) -> np.ndarray:
    """For each frame t, the best linear guess from the frames before it at the mean of t and t + 1.

    `values` is (t, *space) without NaN. A mode that relaxes within a frame cannot be guessed, and is dropped.
    """
    wrapped = [axis for axis, wraps in enumerate(periodic, 1) if wraps]
    mirrored = [axis for axis in range(1, values.ndim) if axis not in wrapped]
    axes = zip(values.shape[1:], steps, periodic, strict=True)
    bands = Bands(
        [2 * np.pi * fft.fftfreq(n, h) if p else np.pi * np.arange(n) / (n * h) for n, h, p in axes]
    )
    mean, spread = values.mean(), values.std() or 1.0
    spectra = fft.dctn((values - mean) / spread, axes=mirrored, norm="ortho")
    spectra = (fft.fftn(spectra, axes=wrapped, norm="ortho") if wrapped else spectra).reshape(len(values), -1)
    earlier = np.concatenate([spectra[:1], spectra[:-1]])
    pasts = [_running_mean(earlier, memory) for memory in MEMORIES]
    # Differences from the last frame, which are far less alike than the averages themselves.
    series = [pasts[0], *(past - pasts[0] for past in pasts[1:]), (spectra + np.roll(spectra, -1, 0)) / 2]
    # Stretches of time take turns. Each gets the filter that the others give, lest it fit its own force.
    turns = np.arange(len(values)) * FOLDS // len(values) % 2
    others = np.array([turns == 1, turns == 0], float)
    others[:, [0, -1]] = 0
    sums = np.zeros((2, len(bands.counts), len(series), len(series)))
    for row, column in zip(*np.triu_indices(len(series)), strict=True):
        products = bands.means(others @ (series[row].conj() * series[column]).real)
        sums[..., row, column] = sums[..., column, row] = products
    weights = np.einsum("sbij,sbj->sbi", np.linalg.pinv(sums[..., :-1, :-1]), sums[..., :-1, -1])
    explained = np.sum(weights * sums[..., :-1, -1], axis=-1).sum(axis=0)
    unexplained = sums[..., -1, -1].sum(axis=0) - explained
    weights[:, explained * len(values) * bands.counts <= SIGNIFICANT**2 * unexplained] = 0
    guess = sum(weights[:, bands.labels, place][turns] * past for place, past in enumerate(series[:-1]))
    guess = np.reshape(guess, values.shape)
    guess = fft.ifftn(guess, axes=wrapped, norm="ortho").real if wrapped else guess
    return mean + spread * fft.idctn(guess, axes=mirrored, norm="ortho")
