"""A periodic box, in which equations are solved by the Fourier method."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy import fft

from symid.errors import InputError
from symid.systems.integrators import RightHandSide, Schedule, Stepper, etdrk4, march, require_count
from symid.systems.records import SPACE_AXES, record

DEFAULT_POINTS = {1: 256, 2: 96, 3: 48}  # along each axis: fine, yet a few seconds' work at most
FEWEST_POINTS = 8  # fewer cannot hold a wave and its first harmonics


class Box:
    """A line, square or cube of side `length`, with `points` along each axis.

    Attributes:
        space: The coordinate of each axis.
        x: The first coordinate, shaped to broadcast against a field.
        k: The wavenumbers along x, shaped to broadcast against a spectrum.
        wave_vectors: Those along every axis, of shape (axes, *spectrum).
        k2: The squared length of each wave vector, so that the Laplacian is ``-k2``.
    """

    def __init__(self, length: float, points: int | None, dimensions: int = 1, *, real: bool = True) -> None:
        if dimensions not in DEFAULT_POINTS:
            raise InputError(f"An example has 1, 2 or 3 space dimensions, not {dimensions!r}.")
        if not 0 < length < np.inf:
            raise InputError(f"The length must be positive, not {length!r}.")
        points = DEFAULT_POINTS[dimensions] if points is None else points
        require_count("points", points, FEWEST_POINTS)
        self.length, self.shape, self._real = length, (points,) * dimensions, real
        self._axes = tuple(range(-dimensions, 0))
        self.space = {axis: np.arange(points) * length / points for axis in SPACE_AXES[:dimensions]}
        self.x = np.ix_(*self.space.values())[0]
        modes = [fft.fftfreq(points, 1 / points)] * dimensions
        if real:
            modes[-1] = fft.rfftfreq(points, 1 / points)
        wavenumbers = [2 * np.pi / length * mode for mode in np.ix_(*modes)]
        self.k = wavenumbers[0]
        self.wave_vectors = np.array(np.broadcast_arrays(*wavenumbers))
        self.k2 = np.sum(self.wave_vectors**2, axis=0)

    def spectrum(self, values: np.ndarray) -> np.ndarray:
        """Return the Fourier transform over the trailing, spatial axes."""
        return (fft.rfftn if self._real else fft.fftn)(values, axes=self._axes)

    def values(self, spectrum: np.ndarray) -> np.ndarray:
        """Return the field that has this spectrum."""
        return (fft.irfftn if self._real else fft.ifftn)(spectrum, s=self.shape, axes=self._axes)

    def apply(self, multiplier: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Apply the linear operator with this Fourier multiplier to a field."""
        return self.values(multiplier * self.spectrum(values))

    def dx(self, values: np.ndarray) -> np.ndarray:
        """Differentiate along x."""
        return self.apply(1j * self.k, values)

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """Differentiate along each axis, and stack the derivatives in front."""
        spectrum = self.spectrum(values)
        return np.stack([self.values(1j * waves * spectrum) for waves in self.wave_vectors])

    def random_waves(self, seed: int | np.random.Generator, modes: int) -> np.ndarray:
        """Draw a real field of mean 0 and variance 1, with up to `modes` waves along each axis.

        A seed gives the same function at any resolution.
        """
        numbers = np.arange(-modes, modes + 1)
        shape = (len(numbers),) * len(self.shape)
        generator = np.random.default_rng(seed)
        field = generator.normal(size=shape) + 1j * generator.normal(size=shape)
        radii = np.linalg.norm(np.indices(shape) - modes, axis=0)
        field = np.where((radii > 0) & (radii <= modes), field + np.flip(field).conj(), 0)
        field /= np.linalg.norm(field)
        for coordinate in self.space.values():
            waves = np.exp(2j * np.pi / self.length * np.outer(numbers, coordinate))
            field = np.tensordot(field, waves, (0, 0))
        return field.real

    def random_between(
        self, seed: int | np.random.Generator, modes: int, span: tuple[float, float]
    ) -> np.ndarray:
        """Draw a smooth field that covers the span (low, high) fairly evenly, and never leaves it."""
        low, high = span
        return low + (high - low) * (1 + np.sin(self.random_waves(seed, modes))) / 2

    def solve(
        self,
        equations: list[str],
        initial: Mapping[str, np.ndarray],
        schedule: Schedule,
        linear: np.ndarray,
        rest: RightHandSide | None = None,
    ) -> xr.Dataset:
        """Integrate u_t = L u + rest(u, t), where L has the Fourier multiplier `linear`.

        `rest` sees the fields in real space, stacked as (fields, *space) in the order of `initial`.
        """

        def rest_of_spectrum(spectrum: np.ndarray, time: float) -> np.ndarray:
            return self.spectrum(rest(self.values(spectrum), time)) if rest else np.zeros_like(spectrum)

        return self.run(equations, initial, schedule, etdrk4(linear, rest_of_spectrum))

    def run(
        self, equations: list[str], initial: Mapping[str, np.ndarray], schedule: Schedule, stepper: Stepper
    ) -> xr.Dataset:
        """Record the fields as a stepper advances their stacked spectra."""

        def projected(spectrum: np.ndarray, time: float, step: float) -> np.ndarray:
            # Rounding seeds a part that no real field has. No nonlinearity sees it, so unstable modes of it
            # would grow without bound.
            return self.spectrum(self.values(stepper(spectrum, time, step)))

        needs_projection = self._real and len(self.shape) > 1
        start = self.spectrum(np.stack(list(initial.values())))
        spectra = march(projected if needs_projection else stepper, start, schedule)
        fields = {name: self.values(spectra[:, index]) for index, name in enumerate(initial)}
        return record(fields, schedule.times, self.space, equations)
