"""Diffusion, advection and waves in one field.

Here and in the other families, the numbers inside a definition choose a scene: a start that shows the law
at work, and a time step whose error is far below that of a fit.
"""

import numpy as np
import xarray as xr

from symid.systems.box import Box
from symid.systems.integrators import Schedule
from symid.systems.records import equation, laplacian_terms


def heat(
    *,
    diffusivity: float = 0.1,
    dimensions: int = 1,
    length: float = 10.0,
    points: int | None = None,
    duration: float = 2.0,
    frames: int = 101,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = diffusivity*laplacian(u), exact in time."""
    box = Box(length, points, dimensions)
    law = equation("u_t", laplacian_terms("u", diffusivity, dimensions))
    schedule = Schedule(duration, frames, step=duration)
    return box.solve([law], {"u": box.random_waves(seed, 6)}, schedule, -diffusivity * box.k2)


def advection_diffusion(
    *,
    speed: float = 1.0,
    diffusivity: float = 0.05,
    length: float = 10.0,
    points: int = 256,
    duration: float = 4.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = -speed*u_x + diffusivity*u_xx, exact in time."""
    box = Box(length, points)
    law = equation("u_t", {"u_x": -speed, "u_xx": diffusivity})
    linear = -1j * speed * box.k - diffusivity * box.k2
    return box.solve([law], {"u": box.random_waves(seed, 6)}, Schedule(duration, frames, duration), linear)


def burgers(
    *,
    advection: float = 1.0,
    viscosity: float = 0.1,
    length: float = 16.0,
    points: int = 256,
    duration: float = 6.0,
    frames: int = 151,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = -advection*u*u_x + viscosity*u_xx: random waves steepen into fronts, which merge and decay."""
    box = Box(length, points)
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xx": viscosity})],
        {"u": box.random_between(seed, 3, (-0.8, 1.2))},
        Schedule(duration, frames, step=0.01),
        -viscosity * box.k2,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


def kdv(
    *,
    advection: float = 6.0,
    dispersion: float = 1.0,
    length: float = 40.0,
    points: int = 256,
    duration: float = 8.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """Korteweg-de Vries, u_t = -advection*u*u_x - dispersion*u_xxx: a random swell breaks into solitons."""
    box = Box(length, points)
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xxx": -dispersion})],
        {"u": 0.25 * box.random_waves(seed, 4)},
        Schedule(duration, frames, step=0.004),
        1j * dispersion * box.k**3,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


def kuramoto_sivashinsky(
    *,
    advection: float = 1.0,
    antidiffusion: float = 1.0,
    hyperviscosity: float = 1.0,
    length: float = 64.0,
    points: int = 256,
    duration: float = 100.0,
    frames: int = 401,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = -advection*u*u_x - antidiffusion*u_xx - hyperviscosity*u_xxxx, in developed chaos."""
    box = Box(length, points)
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xx": -antidiffusion, "u_xxxx": -hyperviscosity})],
        {"u": box.random_waves(seed, 8)},
        Schedule(duration, frames, step=0.05, spin_up=20.0),
        antidiffusion * box.k2 - hyperviscosity * box.k2**2,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


def flame_front(
    *,
    growth: float = 0.5,
    antidiffusion: float = 1.0,
    hyperviscosity: float = 1.0,
    length: float = 64.0,
    points: int = 256,
    duration: float = 40.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """Kuramoto-Sivashinsky's height: u_t = -growth*u_x**2 - antidiffusion*u_xx - hyperviscosity*u_xxxx."""
    box = Box(length, points)
    return box.solve(
        [equation("u_t", {"u_x**2": -growth, "u_xx": -antidiffusion, "u_xxxx": -hyperviscosity})],
        {"u": box.random_waves(seed, 8)},
        Schedule(duration, frames, step=0.05, spin_up=20.0),
        antidiffusion * box.k2 - hyperviscosity * box.k2**2,
        lambda u, t: -growth * box.dx(u) ** 2,
    )


def damped_wave(
    *,
    speed: float = 1.5,
    damping: float = 0.2,
    length: float = 20.0,
    points: int = 256,
    duration: float = 10.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """u_tt = -damping*u_t + speed**2*u_xx. Only u is recorded, not its rate."""
    box = Box(length, points)
    generator = np.random.default_rng(seed)
    return box.solve(
        [equation("u_tt", {"u_t": -damping, "u_xx": speed**2})],
        {"u": box.random_waves(generator, 8), "rate": box.random_waves(generator, 8)},
        Schedule(duration, frames, step=min(0.01, 1 / (1 + abs(speed) * box.k.max()))),
        np.array([[0.0], [-damping]]),
        lambda state, t: np.stack([state[1], box.apply(-(speed**2) * box.k2, state[0])]),
    )[["u"]]
