"""Spatial modes in bands of like wavenumber, and the spectrum in time of each band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from symid.inference.choices import MAX_ROUNDS

# Within a band the wavenumber changes by at most this factor, and so a diffusive rate by about a half.
BAND_RATIO = 1.2
# Frequencies are pooled in octaves, down to one that has this many of them in a single series.
FEWEST_FREQUENCIES = 4


@dataclass(frozen=True)
class Bands:
    """Spatial modes, in row-major order, grouped by wavenumber. `wavenumbers` has those of each axis."""

    wavenumbers: Sequence[np.ndarray]

    @staticmethod
    def of_cosines(shape: Sequence[int], steps: Sequence[float]) -> "Bands":
        return Bands([np.pi * np.arange(n) / (n * step) for n, step in zip(shape, steps, strict=True)])

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared wavenumber of each mode."""
        return np.ravel(sum((along**2 for along in np.ix_(*self.wavenumbers)), np.zeros(())))

    @cached_property
    def labels(self) -> np.ndarray:
        """The band of each mode. The uniform mode has the first to itself."""
        with np.errstate(divide="ignore"):
            rungs = np.floor(
                np.log(self.squares / (self.squares.max() or 1)) / (2 * np.log(BAND_RATIO)) - 1e-9
            )
        return np.unique(rungs, return_inverse=True)[1]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels)

    @cached_property
    def _averaging(self) -> np.ndarray:
        return np.equal.outer(self.labels, np.arange(len(self.counts))) / self.counts

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average values (..., modes) within each band, to (..., bands)."""
        return values @ self._averaging


def cosines(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(..., points) to (..., modes), by the orthonormal cosine transform over a grid of this shape."""
    grid = values.reshape(*values.shape[:-1], *shape)
    return fft.dctn(grid, axes=range(-len(shape), 0), norm="ortho").reshape(values.shape)


def on_grid(spectra: np.ndarray, shape: Sequence[int], sine_axis: int | None = None) -> np.ndarray:
    """The inverse of `cosines`. Along `sine_axis` each cosine is replaced by its sine, as in a derivative."""
    grid, axes = spectra.reshape(*spectra.shape[:-1], *shape), list(range(-len(shape), 0))
    if sine_axis is not None:
        axis = axes.pop(sine_axis)
        grid = fft.idst(np.roll(grid, -1, axis), axis=axis, norm="ortho")
    return fft.idctn(grid, axes=axes, norm="ortho").reshape(spectra.shape)


@dataclass(frozen=True)
class Periodogram:
    """The mean `power` (bands, octaves) of series (frames, modes), and the `counts` of its squares."""

    power: np.ndarray
    counts: np.ndarray
    frequencies: np.ndarray
    pooling: np.ndarray

    @staticmethod
    def of(series: np.ndarray, bands: Bands) -> "Periodogram":
        # Sines diagonalise a moving average of first order exactly, so strong noise leaks nowhere.
        size = len(series)
        rungs = np.log2(np.maximum(np.arange(1, size + 1), FEWEST_FREQUENCIES + 1) / (size + 1))
        octaves = np.unique(np.floor(np.where(rungs > -2, 2 * rungs + 2, rungs)), return_inverse=True)[1]
        sizes = np.bincount(octaves)
        pooling = np.equal.outer(octaves, np.arange(len(sizes))) / sizes
        power = bands.means(fft.dst(series, 1, axis=0, norm="ortho") ** 2).T @ pooling
        frequencies = np.pi * np.arange(1, size + 1) / (size + 1)
        return Periodogram(power, np.outer(bands.counts, sizes), frequencies, pooling)

    def fitted(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit a sum of two spectra (2, bands or 1, frequencies) to each band, by Whittle's likelihood.

        That is least squares, reweighted with the variance 2 * model**2 / count of a mean of squares. Returns
        the amounts (2, bands), their standard errors, and the fitted power.
        """
        design = np.broadcast_to(shapes @ self.pooling, (2, *self.power.shape))
        level = self.power.mean(axis=1, keepdims=True) + np.finfo(float).tiny ** 0.25
        power, model = self.power / level, np.ones_like(self.power)
        for _ in range(MAX_ROUNDS):
            weighted = design * self.counts / (2 * model**2)
            covariance = np.linalg.pinv(np.einsum("ibo,jbo->bij", weighted, design))
            amounts = np.einsum("bij,jbo,bo->ib", covariance, weighted, power)
            # A step may overshoot to a negative power, which the least one seen stands in for.
            least = power.min(axis=1, keepdims=True) / 2 + np.finfo(float).eps
            model = np.maximum(np.einsum("ib,ibo->bo", amounts, design), least)
        return amounts * level.T, np.sqrt(np.einsum("bii->ib", covariance)) * level.T, model * level
