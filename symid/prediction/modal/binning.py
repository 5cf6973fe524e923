"""From a run to a movie on a bounded number of cells: the part that moves, binned in space and time.

Means over equal bins obey a linear law with constant coefficients exactly as the samples do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from math import comb, prod

import numpy as np
import xarray as xr
from scipy import fft, ndimage

from symid.inference.choices import FEW, LARGEST_ARTEFACT, SIGNIFICANT
from symid.observation.binning import bin_means
from symid.observation.choices import FEWEST_FRAMES, KNOWN_SHARE, WILD_SHARE
from symid.observation.denoising import denoise
from symid.observation.gaps import blank_frames, inpaint, nearest_known
from symid.observation.noise import change_in_time
from symid.observation.pauses import pauses
from symid.observation.run import Run
from symid.observation.samples import TILE_POINTS
from symid.prediction.choices import LEAST_NOISE
from symid.prediction.frames import rounded_steps
from symid.prediction.modal.choices import MOST_FRAMES
from symid.prediction.modal.mesh import Mesh
from symid.prediction.segments import Unpredictable

# A run is first binned to about so many cells, from which any coarser movie is made.
FINEST_CELLS = 40_000
# Diffusion from a spot or a source shows so many patterns.
FEW_PATTERNS = 4


@dataclass(frozen=True, eq=False)
class Movie:
    """Frames of one run without a pause, with `values` (frames, fields, known cells).

    `scale` has the number of samples in a bin along each axis, time first.
    """

    run: int
    times: np.ndarray
    mesh: Mesh
    names: tuple[str, ...]
    values: np.ndarray
    scale: tuple[int, ...]
    controls: Mapping[str, float]

    @cached_property
    def steps(self) -> np.ndarray:
        return rounded_steps(self.times)

    @cached_property
    def amplitudes(self) -> tuple[np.ndarray, np.ndarray]:
        """(frames, fields, modes): those of the inner cells, and those that the walls would hold them at."""
        mesh = self.mesh
        return self.values[..., mesh.is_inner] @ mesh.spectrum[1], self.values[
            ..., ~mesh.is_inner
        ] @ mesh.lift

    @cached_property
    def change(self) -> np.ndarray:
        """For each field, the root mean square of its variation in time."""
        return np.sqrt(self.values[..., self.mesh.is_inner].var(axis=0).mean(axis=1))

    @cached_property
    def noise(self) -> np.ndarray:
        """For each field its standard deviation, or the error of a simulation if that is larger.

        It comes from third differences in time of the finer half of the modes, which soon decay.
        """
        fine = self.amplitudes[0][..., len(self.mesh.indices[0]) // 2 :]
        variances = np.median(np.mean(np.diff(fine, 3, axis=0) ** 2, axis=2), axis=0) / comb(6, 3)
        return np.maximum(np.sqrt(variances), LEAST_NOISE * self.change)

    def labelled(self, values: np.ndarray, names: Sequence[str], axes: Sequence[str]) -> xr.Dataset:
        """Values (frames, fields, known or inner cells) as a Dataset on the whole grid."""
        grids = zip(names, self.mesh.on_grid(values).swapaxes(0, 1), strict=False)
        coordinates = dict(zip(axes, (self.times, *self.mesh.places), strict=True))
        return xr.Dataset({name: (axes, grid) for name, grid in grids}, coordinates)

    def with_values(self, values: np.ndarray) -> "Movie":
        """Other values, which count with the same weights."""
        other = replace(self, values=values)
        other.__dict__.update(noise=self.noise, change=self.change)
        return other

    @cached_property
    def denoised(self) -> "Movie":
        is_known, fields = self.mesh.is_known, []
        for grid, noise in zip(self.mesh.on_grid(self.values).swapaxes(0, 1), self.noise, strict=True):
            # Copies of a wall's own noise would pass for signal, so the outside is smoothed.
            outside = ndimage.gaussian_filter(
                grid[(..., *nearest_known(~is_known))], 1.0, axes=range(1, grid.ndim)
            )
            fields.append(denoise(np.where(is_known, grid, outside), noise, [False] * is_known.ndim))
        return self.with_values(np.stack(fields, axis=1)[..., is_known])

    @cached_property
    def between_smooth_walls(self) -> "Movie":
        """The denoised frames, whose walls keep only their clear cosine modes in time and patterns in space.

        A filter of the whole picture leaves them much of their own noise, and adds that of the inner cells.
        """
        is_wall, patterns = ~self.mesh.is_inner, self.mesh.wall_patterns
        walls, values = self.values[..., is_wall], self.denoised.values.copy()
        mean, noise = (
            walls.mean(axis=(0, 2), keepdims=True),
            self.noise[:, None] * np.sqrt(self.relevant_noise),
        )
        modes = fft.dct((walls - mean) @ patterns, axis=0, norm="ortho")
        clear = np.where(abs(modes) > SIGNIFICANT * noise, modes, 0)
        values[..., is_wall] = mean + fft.idct(clear, axis=0, norm="ortho") @ patterns.T
        return self.with_values(values)

    @cached_property
    def local_noise(self) -> np.ndarray:
        """Values as large as the noise is at each sample."""
        differences = np.diff(self.values - self.denoised.values, 3, axis=0) / np.sqrt(comb(6, 3))
        sizes = np.sqrt(np.mean(differences**2, axis=(0, 2)))
        differences *= (self.noise / np.maximum(sizes, self.noise / 2))[:, None]
        return np.pad(differences, ((1, 2), (0, 0), (0, 0)), mode="edge")

    @cached_property
    def wall_noise(self) -> np.ndarray:
        """(patterns, modes): the amplitudes that the walls' noise drives, by principal components."""
        levels = np.sqrt(np.mean((self.local_noise / self.noise[:, None]) ** 2, axis=(0, 1)))
        _, sizes, patterns = np.linalg.svd(levels[~self.mesh.is_inner, None] * self.mesh.lift, False)
        return sizes[:, None] * patterns

    @cached_property
    def relevant_noise(self) -> float:
        """The variance of the noise where the first field changes, over its mean. It is at least 1."""
        variances, changes = (
            np.mean(self.local_noise[:, 0] ** 2, axis=0),
            self.denoised.values[:, 0].var(axis=0),
        )
        return float(max(changes @ variances / (changes.sum() * self.noise[0] ** 2 or 1), 1))

    def with_more_noise(self, random: np.random.Generator) -> "Movie":
        """The denoised frames plus their own noise with random signs, as in the wild bootstrap."""
        signs = 2 * random.integers(2, size=self.values.shape, dtype=np.int8) - 1
        return self.with_values(self.denoised.values + signs * self.local_noise)


_bin_means = partial(bin_means, known_share=KNOWN_SHARE)


def _factors(sizes: Sequence[int], steps: Sequence[float], share: float, most: int) -> list[int]:
    """The finest bins, as square as may be, of which this share of a grid has at most so many."""
    factors = [1] * len(sizes)
    while share * prod(size // factor for size, factor in zip(sizes, factors, strict=True)) > most:
        widths = np.where(
            np.floor_divide(sizes, np.add(factors, 1)) >= FEW // 2, np.multiply(steps, factors), np.inf
        )
        if np.isinf(widths).all():
            break
        factors = [f + bool(width < 1.2 * widths.min()) for f, width in zip(factors, widths, strict=True)]
    return factors


def _moving_box(values: np.ndarray) -> tuple[slice, ...]:
    """Of values (frames, fields, *space), the places that hold nearly all change beyond the noise."""
    changes = np.nan_to_num(ndimage.uniform_filter(np.nan_to_num(change_in_time(values)), 3))
    # What is as far from zero as the lowest values are is noise.
    changes = (changes + np.quantile(changes, 0.01).clip(max=0)).clip(0).sum(axis=0)
    box = []
    for axis, size in enumerate(changes.shape):
        totals = np.cumsum(np.moveaxis(changes, axis, 0).reshape(size, -1).sum(axis=1))
        low, high = np.searchsorted(totals, totals[-1] * np.array([WILD_SHARE, 1 - WILD_SHARE]))
        margin = max((high - low) // 8, FEW // 2)
        box.append(slice(max(low - margin, 0), high + 1 + margin) if totals[-1] > 0 else slice(0, size))
    return tuple(box)


def is_relaxing(values: np.ndarray) -> bool:
    """Whether a few patterns hold nearly all the change of values (frames, *space), unlike in a wave."""
    sizes, firsts = values.shape[1:], np.unique(np.linspace(0, len(values) - 2, 3 * FEW).astype(int))
    pairs = _bin_means(values[[firsts, firsts + 1]], _factors(sizes, [1] * len(sizes), 1, FEW**2))
    first, second = np.nan_to_num(pairs - pairs.mean(axis=(0, 1))).reshape(2, len(firsts), -1)
    patterns = np.linalg.svd(first + second, full_matrices=False)[2][:FEW_PATTERNS].T
    # Successive frames share their signal, and not their noise.
    held, total = np.vdot(first @ patterns, second @ patterns), np.vdot(first, second)
    return bool(held > (1 - LARGEST_ARTEFACT**2) * total > LARGEST_ARTEFACT**2 * np.vdot(first, first))


class Binner:
    """Reads a run once, and makes movies of it at any scale. Raises `Unpredictable` for an uneven grid."""

    def __init__(self, run: Run, number: int, names: Sequence[str], crops: bool) -> None:
        domain, self.number, self.names, self.controls = run.domain, number, tuple(names), run.controls
        if None in domain.steps[1:] or len(domain.names) < 2 or min(map(len, domain.points[1:])) < FEW // 2:
            raise Unpredictable("A fit on cells takes an even grid in space.")
        self.steps, samples = [step or 1.0 for step in domain.steps[1:]], run.samples[list(names)]
        if crops:
            glimpse = samples.isel(t=slice(None, None, max(len(domain.points[0]) // (2 * FEW), 1)))
            factors = _factors(list(map(len, domain.points[1:])), self.steps, 1.0, FINEST_CELLS // 10)
            box = zip(domain.names[1:], _moving_box(self._read(glimpse, factors)), factors, strict=True)
            samples = samples.isel({axis: slice(cut.start * f, cut.stop * f) for axis, cut, f in box})
        self.times, places = domain.points[0], [samples[axis].values for axis in domain.names[1:]]
        self.factors = _factors(list(map(len, places)), self.steps, 1.0, FINEST_CELLS)
        self.places = [_bin_means(points, [f]) for points, f in zip(places, self.factors, strict=True)]
        self.values = self._read(samples, self.factors)
        self.values[blank_frames(self.values[:, 0])] = np.nan

    def _read(self, samples: xr.Dataset, factors: Sequence[int]) -> np.ndarray:
        """(frames, fields, *space), a few frames at a time."""
        length = max(TILE_POINTS * samples.sizes["t"] // samples[self.names[0]].size, 1)
        parts = (
            samples.isel(t=slice(first, first + length)) for first in range(0, samples.sizes["t"], length)
        )
        return np.concatenate(
            [
                np.stack([_bin_means(np.asarray(p[name], float), factors) for name in self.names], 1)
                for p in parts
            ]
        )

    def movies(self, most_cells: int, thins: bool) -> list[Movie]:
        """One for each stretch between pauses, all on one mesh of at most so many cells.

        It `thins` a long record in the place of binning it, if the state at the first instant matters.
        """
        frames = np.flatnonzero(~np.isnan(self.values).reshape(len(self.times), -1).all(axis=1))
        is_seen = np.mean(~np.isnan(self.values[frames]), axis=0).min(axis=0) >= KNOWN_SHARE
        steps = np.multiply(self.steps, self.factors).tolist()
        factors = _factors(is_seen.shape, steps, float(is_seen.mean()), most_cells)
        places = [_bin_means(points, [f]) for points, f in zip(self.places, factors, strict=True)]
        # A cell that the outline cuts would have its mean at another place than its centre.
        is_whole = _bin_means(1.0 * is_seen, factors) == 1
        mesh = Mesh(places, ndimage.binary_opening(is_whole, np.ones((3,) * is_whole.ndim)))
        if mesh.is_inner.sum() < FEW:
            raise Unpredictable("The known part of the record is too narrow for a fit on cells.")
        movies = []
        for first, end in pairwise([0, *pauses(self.times[frames]), len(frames)]):
            kept, every = frames[first:end], -(-(end - first) // MOST_FRAMES)
            kept, every = (kept[::every], 1) if thins else (kept, every)
            if len(kept) >= FEWEST_FRAMES:
                cells = _bin_means(self.values[kept], factors)[..., mesh.is_known]
                values = np.stack(
                    [_bin_means(inpaint(field).T, [every]).T for field in cells.swapaxes(0, 1)], 1
                )
                scale = (every, *np.multiply(factors, self.factors).tolist())
                times = _bin_means(self.times[kept], [every])
                movies.append(Movie(self.number, times, mesh, self.names, values, scale, self.controls))
        if not (movies and all(movie.change[0] > 0 for movie in movies)):
            raise Unpredictable(
                f"A fit on cells needs {FEWEST_FRAMES} frames in a row in which the field varies."
            )
        return movies
