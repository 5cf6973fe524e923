"""Fronts, domains and stripes in one field."""

from functools import partial

import numpy as np
import xarray as xr

from symid.systems.box import Box
from symid.systems.integrators import Schedule
from symid.systems.records import SPACE_AXES, biharmonic_terms, equation, laplacian_terms
from symid.systems.scene import Scene, example


@example(dimensions=1, length=20.0, points=None, duration=5.0, frames=101)
def fisher(box: Scene, *, diffusivity: float = 0.1, rate: float = 1.0) -> xr.Dataset:
    """Fisher-KPP, u_t = diffusivity*laplacian(u) + rate*u*(1 - u): patches grow and invade the gaps."""
    return box.solve(
        [equation("u_t", {"u": rate, "u**2": -rate, **box.laplacian_terms("u", diffusivity)})],
        {"u": box.random_between(box.random, 3, (0.0, 1.0)) ** 4},
        box.schedule(step=0.025),
        rate - diffusivity * box.k2,
        lambda u, t: -rate * u**2,
    )


def allen_cahn(
    *,
    diffusivity: float = 0.25,
    rate: float = 1.0,
    dimensions: int = 1,
    length: float | None = None,
    points: int | None = None,
    duration: float = 4.0,
    frames: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = diffusivity*laplacian(u) + rate*(u - u**3): domains of 1 and -1 form and coarsen.

    The defaults shrink with the dimension, to 41 frames of 48**3 points.
    """
    scenes = {1: (40.0, 101, 16), 2: (20.0, 81, 7), 3: (12.0, 41, 3)}
    default_length, default_frames, modes = scenes.get(dimensions, scenes[3])  # Box refuses any other
    box = Box(default_length if length is None else length, points, dimensions)
    return box.solve(
        [equation("u_t", {"u": rate, "u**3": -rate, **laplacian_terms("u", diffusivity, dimensions)})],
        {"u": 0.4 * box.random_waves(seed, modes)},
        Schedule(duration, default_frames if frames is None else frames, step=0.05),
        rate - diffusivity * box.k2,
        lambda u, t: -rate * u * u * u,
    )


@example(dimensions=1, length=32.0, points=None, duration=12.0, frames=121)
def cahn_hilliard(box: Scene, *, mobility: float = 1.0, stiffness: float = 0.5) -> xr.Dataset:
    """u_t = mobility*laplacian(u**3 - u - stiffness*laplacian(u)): a mixture separates into two phases."""
    terms = box.laplacian_terms("u", -mobility)
    for axis in SPACE_AXES[: box.dimensions]:
        terms |= {f"u*u_{axis}**2": 6 * mobility, f"u**2*u_{axis * 2}": 3 * mobility}
    return box.solve(
        [equation("u_t", terms | biharmonic_terms("u", -mobility * stiffness, box.dimensions))],
        {"u": 0.2 * box.random_waves(box.random, 7)},
        box.schedule(step=0.01),
        mobility * (box.k2 - stiffness * box.k2**2),
        lambda u, t: box.apply(-mobility * box.k2, u * u * u),
    )


@example(partial(Scene, dimensions=2), length=16 * np.pi, points=128, duration=10.0, frames=100)
def swift_hohenberg(box: Scene, *, r: float = 0.3, k: float = 1.0) -> xr.Dataset:
    """u_t = r*u - (laplacian + k**2)**2 u - u**3 in two dimensions: stripes emerge from random waves."""
    return box.solve(
        [swift_hohenberg_equation(r, k)],
        {"u": 0.6 * box.random_waves(box.random, 12)},
        box.schedule(step=0.026, spin_up=0.5),
        r - (k**2 - box.k2) ** 2,
        lambda u, t: -u * u * u,
    )


def swift_hohenberg_equation(r: float, k: float) -> str:
    """The two-dimensional Swift-Hohenberg equation, multiplied out."""
    reaction = {"u": r - k**4, "u**3": -1.0}
    return equation("u_t", reaction | laplacian_terms("u", -2 * k**2, 2) | biharmonic_terms("u", -1.0, 2))
