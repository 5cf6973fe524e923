"""From the positions of particles to their density on a grid, and from their steps to a diffusivity.

The density of independent or interacting particles obeys its law but for a conserved random force (Dean's
equation). So the increments fit it, although the same particles make the noise in every frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from symid.data.controls import controls_of
from symid.data.description import described
from symid.data.scattered import axes_of
from symid.data.tracks import DETECTION, PARTICLE, UNLINKED
from symid.data.units import units_of
from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95, FEW, LEVEL_UNCERTAINTY
from symid.observation.choices import FEWEST_CELLS, MOST_VALUES
from symid.observation.clock import on_clock
from symid.observation.noise import Noise
from symid.observation.samples import AS_IS

DENSITY = "u"
# A cell holds about so many particles. An axis has at most so many cells, in one and in two dimensions.
PER_CELL, MOST_CELLS = 50, (192, 64)
# The grid leaves out this share of the positions at each end, which are strays.
STRAYS = 1e-4
# A quadratic spline spreads each particle, which hides the cells' edges. This is the integral of its square.
SPLINE_SQUARE = 0.55
# A density that is only drawn has so many frames.
SHOWN_FRAMES = 200


@dataclass(frozen=True)
class Particles:
    """What tracks say beyond their density.

    `count` is the mean number in a frame, and `is_conserved` whether all frames have as many. Each of the
    `diffusivities`, by axis, has its standard error. `limit` says why their density cannot be fitted.
    """

    count: float
    diffusivities: Sequence[tuple[float, float]]
    is_conserved: bool
    limit: str = ""


def _edges(tracks: xr.Dataset, axis: str, cells: int, wraps: bool) -> np.ndarray:
    """The edges of the cells. Along a periodic axis, the particles are taken to fill its length."""
    low, high = np.quantile(tracks[axis].values, [0, 1] if wraps else [STRAYS, 1 - STRAYS])
    if not high > low:
        raise InputError(f"All particles have the same {axis}. Drop that column.")
    return np.linspace(low, high, cells + 1)


def _spread(
    frames: np.ndarray,
    places: Sequence[np.ndarray],
    edges: Sequence[np.ndarray],
    wraps: Sequence[bool],
    count: int,
) -> np.ndarray:
    """The density (count, *cells). A quadratic B-spline spreads each particle over three cells."""
    shape, shares = (count, *(len(bounds) - 1 for bounds in edges)), []
    for along, bounds, is_periodic, cells in zip(places, edges, wraps, shape[1:], strict=True):
        place = (along - bounds[0]) / (bounds[1] - bounds[0])
        cell, offset = np.floor(place).astype(int), place % 1 - 0.5
        spline = (0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2
        # Each cell with its share. At a bounded end, the share beyond is mirrored, and strays are dropped.
        inside = (cell >= 0) & (cell < cells) | is_periodic
        mode: Any = "wrap" if is_periodic else "clip"
        shares.append(
            [(np.arange(cells).take(cell + m, mode=mode), inside * s) for m, s in enumerate(spline, -1)]
        )
    counts = np.zeros(prod(shape))
    for corner in product(*shares):
        indices, weights = zip(*corner, strict=True)
        counts += np.bincount(np.ravel_multi_index((frames, *indices), shape), prod(weights), counts.size)
    return counts.reshape(shape) / prod(bounds[1] - bounds[0] for bounds in edges)


def density_on(
    grid: xr.Dataset, times: np.ndarray, places: np.ndarray, periodic: Sequence[str]
) -> xr.Dataset:
    """The density of other detections (axes, detections), on the cells and at the frames of a density."""
    clock, space = grid["t"].values, axes_of(grid)[1:]
    frames = np.searchsorted((clock[1:] + clock[:-1]) / 2, times)
    is_shown = abs(clock[frames] - times) <= 1e-9 * np.ptp(clock)
    edges = [
        np.append(at, 2 * at[-1] - at[-2]) - (at[1] - at[0]) / 2 for at in (grid[a].values for a in space)
    ]
    values = _spread(
        frames[is_shown], list(places[:, is_shown]), edges, [a in periodic for a in space], len(clock)
    )
    return grid.copy(data={DENSITY: values + 0 * grid[DENSITY].values})


def _cells(count: float, dimensions: int) -> int:
    """Along each axis, for so many particles in a frame."""
    return int(np.clip((count / PER_CELL) ** (1 / dimensions), FEWEST_CELLS, MOST_CELLS[dimensions - 1]))


def density_limit(tracks: xr.Dataset) -> str:
    """Why a law cannot be fitted to the density of these tracks, or nothing."""
    frames, dimensions = len(np.unique(tracks["t"].values)), len(axes_of(tracks)) - 1
    if (count := tracks["t"].size / frames) < FEW:
        return (
            f"There are {count:.2g} particles at each time, and a density needs {FEW}. Give all "
            "particles of a frame the same time, or if this is a field, add a column of its values."
        )
    most = MOST_VALUES // _cells(count, dimensions) ** dimensions
    return f"The limit for the density of these tracks is {most} frames. Take fewer." * (frames > most)


def is_linked(tracks: xr.Dataset) -> bool:
    """Whether some particle was seen twice."""
    particles = tracks[PARTICLE].values if PARTICLE in tracks.coords else np.zeros(0)
    return bool(pd.Index(particles[particles != UNLINKED]).has_duplicates)


def with_even_clock(tracks: xr.Dataset) -> xr.Dataset:
    """Without the rounding of its times."""
    times, frames = np.unique(tracks["t"].values, return_inverse=True)
    return tracks.assign_coords(t=tracks["t"].variable.copy(data=on_clock(times)[frames]))


def density(tracks: xr.Dataset, periodic: Sequence[str]) -> xr.Dataset:
    """The number of particles in a unit of length or area, as a checked Dataset.

    Linked tracks need no density for their law, so beyond its limits they get one at a few frames.
    """
    if (limit := density_limit(tracks)) and not is_linked(tracks):
        raise InputError(limit)
    space, times = axes_of(tracks)[1:], np.unique(tracks["t"].values)
    cells = _cells(tracks["t"].size / len(times), len(space))
    edges = {axis: _edges(tracks, axis, cells, axis in periodic) for axis in space}
    if limit:
        times = np.unique(times[np.linspace(0, len(times) - 1, SHOWN_FRAMES).round().astype(int)])
        tracks = tracks.isel({DETECTION: np.isin(tracks["t"].values, times)})
    frames = np.searchsorted(times, tracks["t"].values)
    places = [tracks[axis].values for axis in space]
    values = _spread(frames, places, list(edges.values()), [axis in periodic for axis in space], len(times))
    lengths = [units_of(tracks[axis]) for axis in space]
    units = {"units": f"1/({' '.join(lengths)})"} if all(lengths) else {}
    coordinates = {
        axis: (axis, (bounds[1:] + bounds[:-1]) / 2, tracks[axis].attrs) for axis, bounds in edges.items()
    }
    grid = xr.Dataset({DENSITY: (("t", *space), values, units | {AS_IS: 1})}, coordinates, tracks.attrs)
    controls = {name: tracks[name] for name in controls_of(tracks)}
    return described(grid.assign_coords({"t": ("t", times, tracks["t"].attrs), **controls}))


def counting_noise(grid: xr.Dataset) -> Noise:
    """The Poisson noise of a density, by which its powers are corrected."""
    space, mean = axes_of(grid)[1:], float(grid[DENSITY].mean()) or 1.0
    per_particle = prod(SPLINE_SQUARE / float(grid[axis][1] - grid[axis][0]) for axis in space)
    return Noise(per_particle * mean, ((1.0,),) * (1 + len(space)), ((0.0, 1 / mean),))


def _steps(tracks: xr.Dataset, axis: str, wraps: bool) -> np.ndarray:
    """(4, n): each run of four successive steps of a particle, in units in which a frame takes 1."""
    times, frames = np.unique(tracks["t"].values, return_inverse=True)
    if PARTICLE not in tracks.coords or len(times) < 2 or tracks["t"].size < 5:
        return np.zeros((4, 0))
    order, interval = np.lexsort((frames, tracks[PARTICLE].values)), np.median(np.diff(times))
    is_usual = np.isclose(np.diff(times[frames[order]]) / interval, 1)
    particles, places = tracks[PARTICLE].values[order], tracks[axis].values[order]
    steps, length = np.diff(places), np.ptp(places)
    steps -= length * np.round(steps / length) * wraps
    is_step = (np.diff(particles) == 0) & is_usual & (particles[1:] != UNLINKED)
    runs = np.lib.stride_tricks.sliding_window_view(np.where(is_step, steps, np.nan), 4)
    return runs[~np.isnan(runs).any(axis=1)].T / np.sqrt(interval)


def _diffusivity(steps: np.ndarray) -> tuple[float, float]:
    """The diffusivity and its standard error, from the autocovariances c of steps (4, n).

    It is (c0 + 2 c1 - 3 c2) / 2: errors of localisation, and blur, move variance to neighbouring steps, and a
    drift adds to all lags alike.
    """
    plain = steps[0] * (steps[0] + 2 * steps[1] - 3 * steps[2]) / 2
    # A restoring force leaves an error of second order in the step, which one more lag takes out.
    bias = 11 / 6 * steps[0] * (steps[2] - steps[3])
    # The correction doubles the scatter, so it is made only where it shows.
    is_clear = abs(bias.mean()) > DEVIATIONS_FOR_95 * bias.std() / np.sqrt(len(bias))
    products, doubt = (plain - bias, bias.mean() / 3) if is_clear else (plain, bias.mean())
    return float(products.mean()), float(np.hypot(products.std() / np.sqrt(len(products)), doubt))


def particles_of(runs: Sequence[xr.Dataset], periodic: Sequence[str]) -> Particles:
    """Count the particles and measure their diffusivity, unless that may depend on a control."""
    count = float(np.mean([run["t"].size / len(np.unique(run["t"].values)) for run in runs]))
    steps = [np.hstack([_steps(run, a, a in periodic) for run in runs]) for a in axes_of(runs[0])[1:]]
    is_measurable = steps[0].shape[1] >= FEW and all(controls_of(run) == controls_of(runs[0]) for run in runs)
    diffusivities = tuple(map(_diffusivity, steps)) if is_measurable else ()
    is_precise = any(error < LEVEL_UNCERTAINTY * value for value, error in diffusivities)
    is_conserved = not any(np.ptp(np.unique(run["t"].values, return_counts=True)[1]) for run in runs)
    return Particles(count, diffusivities if is_precise else (), is_conserved, max(map(density_limit, runs)))
