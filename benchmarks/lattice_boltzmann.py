"""A wake from a lattice-Boltzmann solver, which shares no code and no discretisation with symid."""

from functools import cache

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


@cache
def reacting_wake() -> xr.Dataset:
    """The flow past a cylinder of Schäfer and Turek at a Reynolds number of 100, from t = 1 to 2.

    It carries a and b from two spots upstream, and they react to c, which decays. The part behind the
    cylinder is kept, at every second cell.
    """
    cell, step, viscosity = 0.005, 2.5e-4, 0.001
    x, y = np.meshgrid(cell * np.arange(360), cell * (np.arange(84) - 0.5), indexing="ij")
    solid = (np.hypot(x - 0.2, y - 0.2) < 0.05) | (y < 0) | (y > 0.41)
    unit, rate = cell / step, 1 / (3 * viscosity * step / cell**2 + 0.5)
    velocity = np.float32([6 * y * (0.41 - y) / 0.41**2 / unit * ~solid, 0 * y])
    inflow, ones = velocity[:, :1].copy(), np.ones_like(velocity[0])
    populations, frames, species = _equilibrium(ones, velocity), [], np.zeros((3, *x.shape))
    spots = np.array([0.1 * (np.hypot(x - 0.1, y - at) < 0.05) for at in (0.1, 0.3, np.inf)])
    earlier = 0 * species
    for count in range(8001):
        density, velocity = populations.sum(axis=0), np.tensordot(STEPS.T.astype(np.float32), populations, 1)
        if count >= 4000 and count % 80 == 0:
            frames.append(
                np.vstack([unit * velocity, [unit**2 * (density - 1) / 3], species])[:, 88:264:2, 17:67:2]
            )
        padded = np.pad(species, ((0, 0), (1, 1), (1, 1)), "edge")
        east, west, north, south = (
            padded[:, 2:, 1:-1],
            padded[:, :-2, 1:-1],
            padded[:, 1:-1, 2:],
            padded[:, 1:-1, :-2],
        )
        carried = unit * ~solid * (velocity[0] * (east - west) + velocity[1] * (north - south)) / (2 * cell)
        change = spots - carried + 0.01 * (east + west + north + south - 4 * species) / cell**2
        change += np.multiply.outer([-10, -10, 10], species[0] * species[1])
        change[2] -= 10 * species[2]
        # Adams and Bashforth's step, as Euler's would take a share of the diffusion.
        species, earlier = species + step * (3 * change - earlier) / 2, change
        relaxed = populations + rate * (_equilibrium(density, velocity) - populations)
        relaxed[:, solid] = populations[:, solid][OPPOSITE]
        populations = np.array([np.roll(p, move, (0, 1)) for p, move in zip(relaxed, STEPS, strict=True)])
        populations[:, :1] = _equilibrium(density[1:2], inflow)
        populations[:, -1:] = _equilibrium(ones[:1], velocity[:, -2:-1])
    fields = {
        name: (("t", "x", "y"), values)
        for name, values in zip("uvpabc", np.swapaxes(frames, 0, 1), strict=True)
    }
    return xr.Dataset(fields, {"t": np.linspace(1, 2, 51), "x": x[88:264:2, 0], "y": y[0, 17:67:2]})
