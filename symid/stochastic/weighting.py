"""The weights of the modes, and the covariance that a force and noise give the moments.

The residual of a true law is white in time from the force, and a first difference from the noise. Each has a
spectrum of its own in space, and may be stronger in one place than in another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter

from symid.inference.choices import LEVEL_UNCERTAINTY
from symid.observation.modes import Bands, Periodogram, on_grid

# From one frame to the next an instrument changes by about this share of its variance, which lets noise in.
INSTRUMENT_CHANGE = 0.3
# In radians a frame: a change that the frames resolve lies below this frequency.
SLOWEST_ROUGH = 0.5
# A conserved mode may not fluctuate at all. None gets more than this many times the least weight.
WEIGHT_RANGE = 1e6
# The local variance is uneven if it scatters by this share, which is over twice what chance gives.
UNEVEN = 0.25


@dataclass(frozen=True)
class Scatter:
    """The covariance of one equation's residual: by band, the variances of its `force` and its `noise`.

    `local` (increments, points) is its variance over the mean one, or None if that is even.
    """

    bands: Bands
    shape: tuple[int, ...]
    force: np.ndarray
    noise: np.ndarray
    local: np.ndarray | None

    @staticmethod
    def of(residual: np.ndarray, bands: Bands, shape: tuple[int, ...], has_drift: bool) -> "Scatter":
        """Fit the spectrum force + noise * (2 - 2 cos w) to the residual's modes, (increments, modes).

        If `has_drift`, the residual still holds the law's change. The low frequencies are then left out, and
        the variance is taken to be even.
        """
        periodogram = Periodogram.of(residual, bands)
        if has_drift:
            is_fast = periodogram.frequencies @ periodogram.pooling > SLOWEST_ROUGH
            periodogram = replace(periodogram, counts=periodogram.counts * is_fast)
        differenced = 2 - 2 * np.cos(periodogram.frequencies)
        (force, noise), (error, _), _ = periodogram.fitted(np.array([[1 + 0 * differenced], [differenced]]))
        force = np.maximum(force, np.maximum(error, (force + noise).max() / WEIGHT_RANGE))
        squares = on_grid(residual, shape).reshape(-1, *shape) ** 2
        # A mean of n squares has the relative error sqrt(2 / n).
        rows = 2 / LEVEL_UNCERTAINTY**2
        means, local = uniform_filter(squares, round(rows ** (1 / squares.ndim))), None
        if means.std() > UNEVEN * squares.mean() and not has_drift:
            local = np.maximum(uniform_filter(squares, 3), 0).reshape(residual.shape) / squares.mean()
        return Scatter(
            bands, shape, force + np.finfo(float).tiny ** 0.25, np.maximum(noise, -force / 5), local
        )

    @property
    def band_weights(self) -> np.ndarray:
        """The inverse of the variance that a mode of each band gives a slowly changing instrument."""
        return 1 / (self.force + INSTRUMENT_CHANGE * self.levels[1])

    @property
    def levels(self) -> np.ndarray:
        """(2, bands): the force and the noise.

        A negative noise is what fast relaxation does to the quadrature. It acts on slow tests as none does.
        """
        return np.array([self.force, np.maximum(self.noise, 0)])

    @property
    def weights(self) -> np.ndarray:
        """Of each mode."""
        return self.band_weights[self.bands.labels]

    def is_like(self, other: "Scatter") -> bool:
        log_ratios = np.log(self.weights / other.weights)
        return bool(np.sqrt(np.mean(self.bands.means(log_ratios) ** 2)) < LEVEL_UNCERTAINTY)

    def _parts(self, tests: np.ndarray, levels: np.ndarray) -> Iterator[np.ndarray]:
        """Arrays whose Grams add up to the covariance of tests against a noise of these levels by band."""
        by_mode = levels[self.bands.labels]
        assert self.local is not None
        # What exceeds the level of the longest waves is the divergence of a flux, which a slope tests.
        plain, local = np.minimum(by_mode, levels[:2].mean()), np.sqrt(self.local[-tests.shape[1] :])
        if np.mean(plain / np.where(by_mode > 0, by_mode, 1)) > 1 - LEVEL_UNCERTAINTY:
            yield on_grid(tests * np.sqrt(by_mode), self.shape) * local
            return
        yield on_grid(tests * np.sqrt(plain), self.shape) * local
        flux = (by_mode - plain) / np.where(self.bands.squares > 0, self.bands.squares, 1)
        for axis, along in enumerate(np.meshgrid(*self.bands.wavenumbers, indexing="ij")):
            yield on_grid(tests * (np.sqrt(flux) * along.ravel()), self.shape, axis) * local

    def uneven_covariance(self, tests: np.ndarray) -> np.ndarray:
        """The covariance of the sums of the residual times each of the `tests` (columns, increments,
        modes).

        The residual f[t] + e[t+1] - e[t] gives tests z the covariance force * z z' + noise * dz dz', by
        summation by parts, where dz is their change from one increment to the next.
        """

        def gram(series: np.ndarray, levels: np.ndarray) -> np.ndarray:
            parts = (part.reshape(len(part), -1) for part in self._parts(series, levels))
            return np.sum([part @ part.T for part in parts], axis=0)

        force, noise = self.levels
        if np.mean(noise / force) < LEVEL_UNCERTAINTY:
            return gram(tests, force + INSTRUMENT_CHANGE * noise)
        return gram(tests, force) + gram(np.diff(tests, axis=1, append=0), noise)
