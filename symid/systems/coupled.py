"""Two coupled fields, and complex fields."""

from functools import partial

import numpy as np
import xarray as xr

from symid.systems.records import equation
from symid.systems.scene import Scene, example


@example(dimensions=2, length=32.0, points=None, duration=15.0, frames=101)
def fitzhugh_nagumo(
    box: Scene,
    *,
    diffusivities: tuple[float, float] = (0.5, 1.0),
    recovery: float = 0.3,
    leak: float = 0.5,
    drive: float = 0.2,
) -> xr.Dataset:
    """u_t = Du*laplacian(u) + u - u**3 - v + drive, v_t = Dv*laplacian(v) + recovery*(u - leak*v)."""
    diffusion_u, diffusion_v = (box.laplacian_terms(f, d) for f, d in zip("uv", diffusivities, strict=True))

    def reaction(state: np.ndarray, time: float) -> np.ndarray:
        u, v = state
        return np.stack([u - u * u * u - v + drive, recovery * (u - leak * v)])

    return box.solve(
        [
            equation("u_t", {"": drive, "u": 1, "v": -1, "u**3": -1, **diffusion_u}),
            equation("v_t", {"u": recovery, "v": -recovery * leak, **diffusion_v}),
        ],
        {"u": 0.6 * box.random_waves(box.random, 4), "v": 0.4 * box.random_waves(box.random, 4)},
        box.schedule(step=0.05),
        -np.multiply.outer(diffusivities, box.k2),
        reaction,
    )


@example(dimensions=2, length=64.0, points=None, duration=300.0, frames=101)
def gray_scott(
    box: Scene, *, diffusivities: tuple[float, float] = (0.2, 0.1), feed: float = 0.025, kill: float = 0.055
) -> xr.Dataset:
    """u_t = Du*laplacian(u) - u*v**2 + feed*(1 - u), v_t = Dv*laplacian(v) + u*v**2 - (feed + kill)*v."""
    patches = box.random_between(box.random, 3, (0.0, 1.0)) ** 2
    diffusion_u, diffusion_v = (box.laplacian_terms(f, d) for f, d in zip("uv", diffusivities, strict=True))

    def reaction(state: np.ndarray, time: float) -> np.ndarray:
        u, v = state
        conversion = u * v * v
        return np.stack([feed * (1 - u) - conversion, conversion - (feed + kill) * v])

    return box.solve(
        [
            equation("u_t", {"": feed, "u": -feed, "u*v**2": -1, **diffusion_u}),
            equation("v_t", {"v": -feed - kill, "u*v**2": 1, **diffusion_v}),
        ],
        {"u": 1 - 0.6 * patches, "v": 0.3 * patches},
        box.schedule(step=1.0, spin_up=20.0),
        -np.multiply.outer(diffusivities, box.k2),
        reaction,
    )


@example(dimensions=2, length=16.0, points=None, duration=8.0, frames=101)
def lambda_omega(box: Scene, *, diffusivity: float = 0.1, beta: float = 1.0) -> xr.Dataset:
    """Spirals of w = u + I*v under w_t = diffusivity*laplacian(w) + w - (1 + I*beta)*Abs(w)**2*w."""
    terms_u = {"u": 1, "u**3": -1, "u*v**2": -1, "u**2*v": beta, "v**3": beta}
    terms_v = {"v": 1, "v**3": -1, "u**2*v": -1, "u*v**2": -beta, "u**3": -beta}

    def saturation(state: np.ndarray, time: float) -> np.ndarray:
        u, v = state
        return (u * u + v * v) * np.stack([beta * v - u, -beta * u - v])

    return box.solve(
        [
            equation("u_t", {**terms_u, **box.laplacian_terms("u", diffusivity)}),
            equation("v_t", {**terms_v, **box.laplacian_terms("v", diffusivity)}),
        ],
        {"u": 0.4 * box.random_waves(box.random, 3), "v": 0.4 * box.random_waves(box.random, 3)},
        box.schedule(step=0.04),
        1 - diffusivity * box.k2,
        saturation,
    )


@example(partial(Scene, real=False), length=24.0, points=256, duration=6.0, frames=301)
def nonlinear_schroedinger(box: Scene, *, dispersion: float = 0.5, focusing: float = 1.0) -> xr.Dataset:
    """u_t = I*dispersion*u_xx + I*focusing*Abs(u)**2*u: random waves focus into breathing peaks."""
    return box.solve(
        [equation("u_t", {"u*Abs(u)**2": 1j * focusing, "u_xx": 1j * dispersion})],
        {"u": 0.6 * _complex_waves(box, 4)},
        box.schedule(step=0.005),
        -1j * dispersion * box.k2,
        lambda u, t: 1j * focusing * np.abs(u) ** 2 * u,
    )


@example(partial(Scene, real=False), dimensions=1, length=50.0, points=None, duration=20.0, frames=201)
def ginzburg_landau(box: Scene, *, b: float = 2.0, c: float = -1.2) -> xr.Dataset:
    """u_t = u + (1 + I*b)*laplacian(u) - (1 + I*c)*Abs(u)**2*u, which is turbulent for 1 + b*c < 0."""
    terms = {"u": 1, "u*Abs(u)**2": -1 - 1j * c, **box.laplacian_terms("u", 1 + 1j * b)}
    return box.solve(
        [equation("u_t", terms)],
        {"u": 0.5 * _complex_waves(box, 6)},
        box.schedule(step=0.02),
        1 - (1 + 1j * b) * box.k2,
        lambda u, t: -(1 + 1j * c) * np.abs(u) ** 2 * u,
    )


def _complex_waves(box: Scene, modes: int) -> np.ndarray:
    return box.random_waves(box.random, modes) + 1j * box.random_waves(box.random, modes)
