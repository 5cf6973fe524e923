"""Two coupled fields, and complex fields."""

import numpy as np
import xarray as xr

from symid.systems.box import Box
from symid.systems.integrators import Schedule
from symid.systems.records import equation, laplacian_terms


def fitzhugh_nagumo(
    *,
    diffusivities: tuple[float, float] = (0.5, 1.0),
    recovery: float = 0.3,
    leak: float = 0.5,
    drive: float = 0.2,
    dimensions: int = 2,
    length: float = 32.0,
    points: int | None = None,
    duration: float = 15.0,
    frames: int = 101,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = Du*laplacian(u) + u - u**3 - v + drive, v_t = Dv*laplacian(v) + recovery*(u - leak*v)."""
    box = Box(length, points, dimensions)
    generator = np.random.default_rng(seed)
    diffusion_u, diffusion_v = (
        laplacian_terms(f, d, dimensions) for f, d in zip("uv", diffusivities, strict=True)
    )

    def reaction(state: np.ndarray, time: float) -> np.ndarray:
        u, v = state
        return np.stack([u - u * u * u - v + drive, recovery * (u - leak * v)])

    return box.solve(
        [
            equation("u_t", {"": drive, "u": 1, "v": -1, "u**3": -1, **diffusion_u}),
            equation("v_t", {"u": recovery, "v": -recovery * leak, **diffusion_v}),
        ],
        {"u": 0.6 * box.random_waves(generator, 4), "v": 0.4 * box.random_waves(generator, 4)},
        Schedule(duration, frames, step=0.05),
        -np.multiply.outer(diffusivities, box.k2),
        reaction,
    )


def gray_scott(
    *,
    diffusivities: tuple[float, float] = (0.2, 0.1),
    feed: float = 0.025,
    kill: float = 0.055,
    dimensions: int = 2,
    length: float = 64.0,
    points: int | None = None,
    duration: float = 300.0,
    frames: int = 101,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = Du*laplacian(u) - u*v**2 + feed*(1 - u), v_t = Dv*laplacian(v) + u*v**2 - (feed + kill)*v."""
    box = Box(length, points, dimensions)
    patches = box.random_between(seed, 3, (0.0, 1.0)) ** 2
    diffusion_u, diffusion_v = (
        laplacian_terms(f, d, dimensions) for f, d in zip("uv", diffusivities, strict=True)
    )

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
        Schedule(duration, frames, step=1.0, spin_up=20.0),
        -np.multiply.outer(diffusivities, box.k2),
        reaction,
    )


def lambda_omega(
    *,
    diffusivity: float = 0.1,
    beta: float = 1.0,
    dimensions: int = 2,
    length: float = 16.0,
    points: int | None = None,
    duration: float = 8.0,
    frames: int = 101,
    seed: int = 0,
) -> xr.Dataset:
    """Spirals of w = u + I*v under w_t = diffusivity*laplacian(w) + w - (1 + I*beta)*Abs(w)**2*w."""
    box = Box(length, points, dimensions)
    generator = np.random.default_rng(seed)
    terms_u = {"u": 1, "u**3": -1, "u*v**2": -1, "u**2*v": beta, "v**3": beta}
    terms_v = {"v": 1, "v**3": -1, "u**2*v": -1, "u*v**2": -beta, "u**3": -beta}

    def saturation(state: np.ndarray, time: float) -> np.ndarray:
        u, v = state
        return (u * u + v * v) * np.stack([beta * v - u, -beta * u - v])

    return box.solve(
        [
            equation("u_t", {**terms_u, **laplacian_terms("u", diffusivity, dimensions)}),
            equation("v_t", {**terms_v, **laplacian_terms("v", diffusivity, dimensions)}),
        ],
        {"u": 0.4 * box.random_waves(generator, 3), "v": 0.4 * box.random_waves(generator, 3)},
        Schedule(duration, frames, step=0.04),
        1 - diffusivity * box.k2,
        saturation,
    )


def nonlinear_schroedinger(
    *,
    dispersion: float = 0.5,
    focusing: float = 1.0,
    length: float = 24.0,
    points: int = 256,
    duration: float = 6.0,
    frames: int = 301,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = I*dispersion*u_xx + I*focusing*Abs(u)**2*u: random waves focus into breathing peaks."""
    box = Box(length, points, real=False)
    return box.solve(
        [equation("u_t", {"u*Abs(u)**2": 1j * focusing, "u_xx": 1j * dispersion})],
        {"u": 0.6 * _complex_waves(box, seed, 4)},
        Schedule(duration, frames, step=0.005),
        -1j * dispersion * box.k2,
        lambda u, t: 1j * focusing * np.abs(u) ** 2 * u,
    )


def ginzburg_landau(
    *,
    b: float = 2.0,
    c: float = -1.2,
    dimensions: int = 1,
    length: float = 50.0,
    points: int | None = None,
    duration: float = 20.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = u + (1 + I*b)*laplacian(u) - (1 + I*c)*Abs(u)**2*u, which is turbulent for 1 + b*c < 0."""
    box = Box(length, points, dimensions, real=False)
    terms = {"u": 1, "u*Abs(u)**2": -1 - 1j * c, **laplacian_terms("u", 1 + 1j * b, dimensions)}
    return box.solve(
        [equation("u_t", terms)],
        {"u": 0.5 * _complex_waves(box, seed, 6)},
        Schedule(duration, frames, step=0.02),
        1 - (1 + 1j * b) * box.k2,
        lambda u, t: -(1 + 1j * c) * np.abs(u) ** 2 * u,
    )


def _complex_waves(box: Box, seed: int, modes: int) -> np.ndarray:
    generator = np.random.default_rng(seed)
    return box.random_waves(generator, modes) + 1j * box.random_waves(generator, modes)
