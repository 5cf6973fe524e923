"""A noisy Allen-Cahn movie of any size, written to netCDF one frame at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from symid.systems.box import Box
from symid.systems.integrators import etdrk4

DIFFUSIVITY = 0.25
LAW = {"u": 1.0, "u**3": -1.0, "u_xx": DIFFUSIVITY, "u_yy": DIFFUSIVITY}
# These are the same at any size, so a larger movie shows more of the same scene. A front spans seven cells.
SPACING, FRAME_STEP = 0.2, 0.05
# The start has waves down to this many cells, and leaves room to grow towards the stable states 1 and -1.
SHORTEST_WAVE, AMPLITUDE = 14, 0.4
# 1% of the stable states, as from a good camera.
NOISE = 0.01


def _frames(points: int, count: int) -> Iterator[np.ndarray]:
    box, generator = Box(points * SPACING, points, dimensions=2), np.random.default_rng(0)

    def cubic(spectrum: np.ndarray, _: float) -> np.ndarray:
        u = box.values(spectrum)
        return box.spectrum(-u * u * u)

    stepper = etdrk4(1 - DIFFUSIVITY * box.k2, cubic)
    state = AMPLITUDE * box.random_waves(generator, max(points // SHORTEST_WAVE, 1))
    for _ in range(count):
        state = box.values(stepper(box.spectrum(state), 0.0, FRAME_STEP))
        yield state + NOISE * generator.standard_normal(state.shape)


@contextmanager
def temporary_movie(points: int, frames: int) -> Iterator[Path]:
    """The path of a float32 movie (frames, points, points) that obeys u_t = LAW. It is deleted afterwards."""
    axes = {"t": FRAME_STEP * np.arange(frames), **dict.fromkeys("xy", SPACING * np.arange(points))}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "movie.nc")
        with netCDF4.Dataset(path, "w") as file:
            for axis, coordinate in axes.items():
                file.createDimension(axis, len(coordinate))
                file.createVariable(axis, "f8", (axis,))[:] = coordinate
            field = file.createVariable("u", "f4", tuple(axes), fill_value=False)
            for index, frame in enumerate(_frames(points, frames)):
                field[index] = frame
        yield path


def as_zarr(path: Path) -> Path:
    """A compressed copy beside the movie, in the chunks that Zarr chooses."""
    with xr.open_dataset(path, cache=False) as movie:
        movie.to_zarr(path.with_suffix(".zarr"), consolidated=False)
    return path.with_suffix(".zarr")
