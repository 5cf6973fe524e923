"""Remove white noise of known size from a stack of frames."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from symid.inference.choices import SIGNIFICANT
from symid.observation.choices import HARMLESS_NOISE, NO_NOISE, SMALL_SAMPLE

# The power of a coefficient is averaged over about this many neighbours.
_NEIGHBOURS = 40
# An axis is averaged over only if it is this many times as long as the neighbourhood is wide.
_LONG_AXIS = 4
# A tile has at least this many frames, so that the signal stands out in its spectrum.
_TILE_FRAMES = 64


def denoise(values: np.ndarray, noise: float, periodic: Sequence[bool]) -> np.ndarray:
    """An empirical Wiener filter over time and space at once; `values` is (t, *space), without NaN.

    Each coefficient of an orthonormal transform (Fourier along periodic axes, cosine along the
    others) is scaled by 1 - noise**2 / power. So the filter is as wide as the signal's own spectrum
    allows along each axis, and follows a travelling pattern. A long record of small frames is filtered
    in overlapping tiles of time, as its spectrum changes along the way.
    """
    if noise <= HARMLESS_NOISE * values.std():
        return values
    length = max(_TILE_FRAMES, 2 * (SMALL_SAMPLE // (2 * values[0].size)))
    if length >= len(values) or values[0].size > SMALL_SAMPLE:
        return _filter_tile(values, noise, periodic)
    total, weights = np.zeros_like(values), np.zeros(len(values))
    along = (slice(None),) + (None,) * (values.ndim - 1)
    for start in range(-length // 2, len(values) - length // 2 + 1, length // 2):
        tile = slice(max(start, 0), min(start + length, len(values)))
        window = np.sin(np.pi * (np.arange(tile.start, tile.stop) - start + 0.5) / length) ** 2
        total[tile] += window[along] * _filter_tile(values[tile], noise, periodic)
        weights[tile] += window
    return total / weights[along]


def _filter_tile(values: np.ndarray, noise: float, periodic: Sequence[bool]) -> np.ndarray:
    wrapped = [axis for axis, wraps in enumerate(periodic, start=1) if wraps]
    mirrored = [axis for axis in range(values.ndim) if axis not in wrapped]
    mean = values.mean()
    # Single precision halves time and memory, and its rounding is far below the noise.
    scaled = ((values - mean) / noise).astype(np.complex64 if np.iscomplexobj(values) else np.float32)
    spectrum = fft.dctn(scaled, axes=mirrored, norm="ortho", overwrite_x=True)
    spectrum = fft.fftn(spectrum, axes=wrapped, norm="ortho") if wrapped else spectrum
    spectrum *= _gain(np.abs(spectrum) ** 2, wrapped)
    spectrum = fft.ifftn(spectrum, axes=wrapped, norm="ortho", overwrite_x=True) if wrapped else spectrum
    filtered = fft.idctn(spectrum if np.iscomplexobj(values) else spectrum.real, axes=mirrored, norm="ortho")
    return mean + noise * filtered.astype(values.dtype)


def _gain(power: np.ndarray, wrapped: list[int]) -> np.ndarray:
    """The Wiener gain 1 - 1/p for noise of unit power, where p is the local mean of the `power`."""
    # Short axes are not averaged over: their few coefficients differ too much.
    long = [size >= _LONG_AXIS * _NEIGHBOURS ** (1 / power.ndim) for size in power.shape]
    width = 2 * round((_NEIGHBOURS ** (1 / max(sum(long), 1)) - 1) / 2) + 1
    widths = [width if is_long else 1 for is_long in long]
    modes = ["wrap" if axis in wrapped else "reflect" for axis in range(power.ndim)]
    # The cap changes no gain, and keeps the running sums of the average accurate.
    local = ndimage.uniform_filter(np.minimum(power, NO_NOISE**-2), widths, mode=modes)
    # Most coefficients are pure noise, so even a rare false one would carry more noise than the true ones.
    threshold = 1 + SIGNIFICANT * np.sqrt(2 / np.prod(widths))
    return np.where(local > threshold, 1 - 1 / np.maximum(local, 1), 0).astype(power.dtype)
