"""Equations around a curve of the caller's choice.

Each takes a function of a numpy array. `formula` is what stands for it in the recorded equation; give the
function's ansatz text there to have an equation that can be simulated.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from symid.errors import InputError
from symid.systems.box import Box
from symid.systems.integrators import Schedule
from symid.systems.records import equation, laplacian_terms
from symid.systems.scene import Scene, example

CurveFunction = Callable[[np.ndarray], np.ndarray]

PROBE_POINTS = 201  # samples of the curve from which its steepness, and so the time step, is taken
STEPS_PER_TIME_SCALE = 50  # generous for fourth order, because a kink in the curve lowers the order
DIFFUSIVE_STEP = 2.0  # step*D*k**2 at the shortest wave; the Runge-Kutta method is stable up to 2.78


def reaction_diffusion(
    reaction: CurveFunction,
    *,
    formula: str = "f(u)",
    diffusivity: float = 0.1,
    span: tuple[float, float] = (-2.0, 2.0),
    dimensions: int = 1,
    length: float = 40.0,
    points: int | None = None,
    duration: float = 2.0,
    frames: int = 201,
    seed: int = 0,
) -> xr.Dataset:
    """u_t = diffusivity*laplacian(u) + reaction(u), from a random state that covers `span`.

    The record is short, since the field soon settles at the zeros of the reaction and tells little more.
    """
    box = Box(length, 512 if points is None and dimensions == 1 else points, dimensions)
    return box.solve(
        [equation("u_t", laplacian_terms("u", diffusivity, dimensions) | {formula: 1})],
        {"u": box.random_between(seed, 8 if dimensions == 1 else 3, span)},
        Schedule(duration, frames, step=_step_for(_steepness(reaction, span))),
        -diffusivity * box.k2,
        lambda u, t: reaction(u),
    )


@example(length=20.0, points=256, duration=3.0, frames=201)
def nonlinear_diffusion(
    box: Scene, diffusivity: CurveFunction, *, formula: str = "D(u)", span: tuple[float, float] = (0.0, 2.0)
) -> xr.Dataset:
    """u_t = diff(diffusivity(u)*u_x, x), from a random state that covers `span`. It is recorded as a flux."""
    probe = _probe(diffusivity, span)
    if probe.min() < 0 or probe.max() == 0:
        raise InputError(f"The diffusivity must be positive for u from {span[0]:g} to {span[1]:g}.")
    return box.solve(
        [f"u_t = diff(({formula})*u_x, x)"],
        {"u": box.random_between(box.random, 5, span)},
        box.schedule(step=DIFFUSIVE_STEP / (probe.max() * box.k2.max())),
        np.zeros(1),
        lambda u, t: box.dx(diffusivity(u) * box.dx(u)),
    )


@example(length=20.0, points=256, duration=2.0, frames=201)
def slope_driven_growth(
    box: Scene,
    growth: CurveFunction,
    *,
    formula: str = "g(u_x)",
    diffusivity: float = 0.2,
    steepest: float = 2.0,
) -> xr.Dataset:
    """u_t = diffusivity*u_xx + growth(u_x), from a random surface with slopes up to `steepest`."""
    surface = box.random_waves(box.random, 5)
    fastest_speed = _steepness(growth, (-steepest, steepest))
    return box.solve(
        [equation("u_t", {"u_xx": diffusivity, formula: 1})],
        {"u": steepest * surface / np.abs(box.dx(surface)).max()},
        box.schedule(step=min(_step_for(fastest_speed), 1 / (1 + fastest_speed * box.k.max()))),
        -diffusivity * box.k2,
        lambda u, t: growth(box.dx(u)),
    )


def _probe(curve: CurveFunction, span: tuple[float, float]) -> np.ndarray:
    if not callable(curve) or not span[0] < span[1]:
        raise InputError("Give the curve as a function of a numpy array, over a span (low, high).")
    with np.errstate(all="ignore"):
        values = np.broadcast_to(curve(np.linspace(*span, PROBE_POINTS)), PROBE_POINTS)
    if not np.isfinite(values).all():
        raise InputError(f"The curve is not finite from {span[0]:g} to {span[1]:g}. Choose another span.")
    return values


def _steepness(curve: CurveFunction, span: tuple[float, float]) -> float:
    return float(np.abs(np.diff(_probe(curve, span))).max() * (PROBE_POINTS - 1) / (span[1] - span[0]))


def _step_for(rate: float) -> float:
    return 1 / (STEPS_PER_TIME_SCALE * max(rate, 1.0))
