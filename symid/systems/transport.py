"""Diffusion, advection and waves in one field.

Here and in the other families, the numbers inside a definition choose a scene: a start that shows the law
at work, and a time step whose error is far below that of a fit.
"""

import numpy as np
import xarray as xr

from symid.systems.records import equation
from symid.systems.scene import Scene, example


@example(dimensions=1, length=10.0, points=None, duration=2.0, frames=101)
def heat(box: Scene, *, diffusivity: float = 0.1) -> xr.Dataset:
    """u_t = diffusivity*laplacian(u), exact in time."""
    law = equation("u_t", box.laplacian_terms("u", diffusivity))
    return box.solve([law], {"u": box.random_waves(box.random, 6)}, box.schedule(), -diffusivity * box.k2)


@example(length=10.0, points=256, duration=4.0, frames=201)
def advection_diffusion(box: Scene, *, speed: float = 1.0, diffusivity: float = 0.05) -> xr.Dataset:
    """u_t = -speed*u_x + diffusivity*u_xx, exact in time."""
    law = equation("u_t", {"u_x": -speed, "u_xx": diffusivity})
    linear = -1j * speed * box.k - diffusivity * box.k2
    return box.solve([law], {"u": box.random_waves(box.random, 6)}, box.schedule(), linear)


@example(length=16.0, points=256, duration=6.0, frames=151)
def burgers(box: Scene, *, advection: float = 1.0, viscosity: float = 0.1) -> xr.Dataset:
    """u_t = -advection*u*u_x + viscosity*u_xx: random waves steepen into fronts, which merge and decay."""
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xx": viscosity})],
        {"u": box.random_between(box.random, 3, (-0.8, 1.2))},
        box.schedule(step=0.01),
        -viscosity * box.k2,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


@example(length=40.0, points=256, duration=8.0, frames=201)
def kdv(box: Scene, *, advection: float = 6.0, dispersion: float = 1.0) -> xr.Dataset:
    """Korteweg-de Vries, u_t = -advection*u*u_x - dispersion*u_xxx: a random swell breaks into solitons."""
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xxx": -dispersion})],
        {"u": 0.25 * box.random_waves(box.random, 4)},
        box.schedule(step=0.004),
        1j * dispersion * box.k**3,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


@example(length=64.0, points=256, duration=100.0, frames=401)
def kuramoto_sivashinsky(
    box: Scene, *, advection: float = 1.0, antidiffusion: float = 1.0, hyperviscosity: float = 1.0
) -> xr.Dataset:
    """u_t = -advection*u*u_x - antidiffusion*u_xx - hyperviscosity*u_xxxx, in developed chaos."""
    return box.solve(
        [equation("u_t", {"u*u_x": -advection, "u_xx": -antidiffusion, "u_xxxx": -hyperviscosity})],
        {"u": box.random_waves(box.random, 8)},
        box.schedule(step=0.05, spin_up=20.0),
        antidiffusion * box.k2 - hyperviscosity * box.k2**2,
        lambda u, t: -advection / 2 * box.dx(u**2),
    )


@example(length=64.0, points=256, duration=40.0, frames=201)
def flame_front(
    box: Scene, *, growth: float = 0.5, antidiffusion: float = 1.0, hyperviscosity: float = 1.0
) -> xr.Dataset:
    """Kuramoto-Sivashinsky's height: u_t = -growth*u_x**2 - antidiffusion*u_xx - hyperviscosity*u_xxxx."""
    return box.solve(
        [equation("u_t", {"u_x**2": -growth, "u_xx": -antidiffusion, "u_xxxx": -hyperviscosity})],
        {"u": box.random_waves(box.random, 8)},
        box.schedule(step=0.05, spin_up=20.0),
        antidiffusion * box.k2 - hyperviscosity * box.k2**2,
        lambda u, t: -growth * box.dx(u) ** 2,
    )


@example(length=20.0, points=256, duration=10.0, frames=201)
def damped_wave(box: Scene, *, speed: float = 1.5, damping: float = 0.2) -> xr.Dataset:
    """u_tt = -damping*u_t + speed**2*u_xx. Only u is recorded, not its rate."""
    return box.solve(
        [equation("u_tt", {"u_t": -damping, "u_xx": speed**2})],
        {"u": box.random_waves(box.random, 8), "rate": box.random_waves(box.random, 8)},
        box.schedule(step=min(0.01, 1 / (1 + abs(speed) * box.k.max()))),
        np.array([[0.0], [-damping]]),
        lambda state, t: np.stack([state[1], box.apply(-(speed**2) * box.k2, state[0])]),
    )[["u"]]
