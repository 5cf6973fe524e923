"""Measurement noise of several kinds."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import xarray as xr
from scipy import ndimage

from symid.errors import InputError

Data = TypeVar("Data", xr.Dataset, xr.DataArray)

GREY_LEVELS = 256  # of an 8-bit camera
CORRELATION_CELLS = 1.0  # width of the blur; the correlation is then 0.78, 0.37 and 0.11 at 1, 2 and 3 cells
OUTLIER_SHARE = 0.01  # of all points, like the hot pixels of a poor sensor
OUTLIER_SIZE = 10.0  # times the noise level, so that the outliers carry as much variance as the noise

# (real values of shape (t, *space), the noise's standard deviation, generator) -> noisy values
Corruption = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def _white(values: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    return values + size * generator.standard_normal(values.shape)


def _multiplicative(values: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    relative_size = size / np.sqrt(np.nanmean(values**2)) if size else 0.0
    return values * (1 + relative_size * generator.standard_normal(values.shape))


def _quantised(values: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    noisy = _white(values, size, generator)
    darkest = np.nanmin(noisy)
    grey_step = (np.nanmax(noisy) - darkest) / (GREY_LEVELS - 1)
    return darkest + grey_step * np.round((noisy - darkest) / grey_step) if grey_step else noisy


def _correlated(values: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    blurred = ndimage.gaussian_filter(generator.standard_normal(values.shape), CORRELATION_CELLS, mode="wrap")
    return values + size * blurred / blurred.std()


def _outliers(values: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    hit = generator.random(values.shape) < OUTLIER_SHARE
    spikes = OUTLIER_SIZE * size * hit * generator.choice([-1.0, 1.0], values.shape)
    return _white(values, size, generator) + spikes


NOISE_KINDS: dict[str, Corruption] = {
    "white": _white,
    "multiplicative": _multiplicative,
    "quantised": _quantised,
    "correlated": _correlated,
    "outliers": _outliers,
}


def add_noise(data: Data, level: float, kind: str = "white", seed: int = 0) -> Data:
    """Return a copy of the data with noise whose standard deviation is `level` times that of each field.

    Kinds:
        white: Independent Gaussian noise.
        multiplicative: The same, but in proportion to the value at each point.
        quantised: White noise, then rounding to 256 levels between the extremes.
        correlated: Gaussian noise that is correlated over two or three cells along every axis, time too.
        outliers: White noise, and on top of it a spike of ten times its size at 1% of the points.

    The two parts of a complex field get half of the variance each. Holes (NaN) stay holes.
    """
    if kind not in NOISE_KINDS:
        raise InputError(f"There is no noise of kind {kind!r}. Choose from {', '.join(NOISE_KINDS)}.")
    if not 0 <= level < np.inf:
        raise InputError(f"The noise level is a fraction such as 0.05, not {level!r}.")
    generator = np.random.default_rng(seed)

    def corrupt(field: xr.DataArray) -> np.ndarray:
        values, size = field.to_numpy(), level * float(np.nanstd(field.to_numpy()))
        if not np.iscomplexobj(values):
            return NOISE_KINDS[kind](values.astype(float), size, generator)
        real, imaginary = (
            NOISE_KINDS[kind](p, size / np.sqrt(2), generator) for p in (values.real, values.imag)
        )
        return real + 1j * imaginary

    if isinstance(data, xr.DataArray):
        return data.copy(data=corrupt(data))
    return data.copy(data={name: corrupt(field) for name, field in data.data_vars.items()})
