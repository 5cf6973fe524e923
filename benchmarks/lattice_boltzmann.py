"""A wake from a lattice-Boltzmann solver, which shares no code and no discretisation with symid."""

import numpy as np
import xarray as xr

# The nine velocities of the D2Q9 lattice, as (x, y), with their weights.
STEPS = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
WEIGHTS = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1], np.float32) / 36
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]
# In cells and lattice steps. At this speed, a seventh of that of sound, the density varies by about 2%.
WIDTH, HEIGHT, DIAMETER, SPEED = 260, 100, 20, 0.08
SETTLING, FRAMES, STEPS_PER_FRAME = 7000, 100, 25


def _equilibrium(density: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Of He and Luo's incompressible model, in which the density stands for the pressure alone."""
    along = 3 * np.tensordot(STEPS.astype(np.float32), velocity, 1)
    return WEIGHTS[:, None, None] * (density + along + along**2 / 2 - 1.5 * (velocity**2).sum(axis=0))


def wake(reynolds: float = 100.0) -> xr.Dataset:
    """Vortices behind a cylinder, which is NaN, in units of its diameter and of the inflow's speed."""
    x, y = np.meshgrid(np.arange(WIDTH) - 60.0, np.arange(HEIGHT) - HEIGHT / 2, indexing="ij")
    solid, rate = np.hypot(x, y) < DIAMETER / 2, 1 / (3 * SPEED * DIAMETER / reynolds + 0.5)
    # A sideways push behind the cylinder starts the shedding at once.
    push = np.exp(-((x - DIAMETER) ** 2 + y**2) / DIAMETER**2)
    velocity = (SPEED * np.array([np.ones_like(x), push])).astype(np.float32)
    inflow = _equilibrium(np.ones((1, 1), np.float32), np.float32([[[SPEED]], [[0]]]))[:, 0]
    populations, frames = _equilibrium(np.ones_like(velocity[0]), velocity), []
    for step in range(SETTLING + FRAMES * STEPS_PER_FRAME):
        velocity = np.tensordot(STEPS.T.astype(np.float32), populations, 1)
        if step >= SETTLING and step % STEPS_PER_FRAME == 0:
            frames.append(np.where(solid, np.nan, velocity / SPEED))
        relaxed = populations + rate * (_equilibrium(populations.sum(axis=0), velocity) - populations)
        relaxed[:, solid] = populations[:, solid][OPPOSITE]
        populations = np.array(
            [np.roll(population, move, (0, 1)) for population, move in zip(relaxed, STEPS, strict=True)]
        )
        populations[:, 0] = inflow
        populations[:, -1:] = _equilibrium(np.ones((1, HEIGHT), np.float32), velocity[:, -2:-1])
    fields = {name: (("t", "x", "y"), np.array(frames, float)[:, axis]) for axis, name in enumerate("uv")}
    times = np.arange(FRAMES) * STEPS_PER_FRAME * SPEED / DIAMETER
    record = xr.Dataset(fields, {"t": times, "x": x[:, 0] / DIAMETER, "y": y[0] / DIAMETER})
    return record.sel(x=slice(-1.5, 7.5), y=slice(-2, 2))
