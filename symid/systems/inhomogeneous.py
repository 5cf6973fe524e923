"""Laws that vary in space or time."""

from functools import partial

import numpy as np
import xarray as xr

from symid.systems.records import equation, number
from symid.systems.scene import Scene, example

LENGTH = 4 * np.pi  # whole periods of sin(x) and sin(x/2), so that the coefficients are periodic too


@example(partial(Scene, length=LENGTH), points=256, duration=5.0, frames=201)
def varying_speed(
    box: Scene, *, speed: float = 1.0, variation: float = 0.5, diffusivity: float = 0.02
) -> xr.Dataset:
    """u_t = c(x)*u_x + diffusivity*u_xx, with c(x) = -speed - variation*sin(x/2)."""
    return box.solve(
        [equation("u_t", {"u_x": -speed, "sin(x/2)*u_x": -variation, "u_xx": diffusivity})],
        {"u": box.random_waves(box.random, 6)},
        box.schedule(step=min(0.01, 1 / (1 + abs(variation) * box.k.max()))),
        -1j * speed * box.k - diffusivity * box.k2,
        lambda u, t: -variation * np.sin(box.x / 2) * box.dx(u),
    )


@example(partial(Scene, length=LENGTH), points=256, duration=8.0, frames=201)
def varying_rate(
    box: Scene,
    *,
    rate: float = 0.2,
    variation: float = 0.8,
    frequency: float = 1.5,
    diffusivity: float = 0.05,
) -> xr.Dataset:
    """u_t = r(t)*u + diffusivity*u_xx, with r(t) = rate + variation*cos(frequency*t)."""
    return box.solve(
        [equation("u_t", {"u": rate, f"cos({number(frequency)}*t)*u": variation, "u_xx": diffusivity})],
        {"u": box.random_waves(box.random, 8)},
        box.schedule(step=0.01),
        rate - diffusivity * box.k2,
        lambda u, t: variation * np.cos(frequency * t) * u,
    )


@example(partial(Scene, length=LENGTH), points=256, duration=8.0, frames=201)
def oscillating_source(box: Scene, *, strength: float = 0.8, diffusivity: float = 0.1) -> xr.Dataset:
    """u_t = diffusivity*u_xx + strength*sin(x)*sin(t)."""
    return box.solve(
        [equation("u_t", {"sin(t)*sin(x)": strength, "u_xx": diffusivity})],
        {"u": box.random_waves(box.random, 8)},
        box.schedule(step=0.01),
        -diffusivity * box.k2,
        lambda u, t: strength * np.sin(box.x) * np.sin(t),
    )


@example(partial(Scene, length=LENGTH), points=256, duration=4.0, frames=201)
def steady_source(box: Scene, *, strength: float = 0.5, diffusivity: float = 0.1) -> xr.Dataset:
    """u_t = diffusivity*u_xx + strength*S, with a random profile S(x) that is recorded as a second field.

    Drop S from the Dataset to make the source unknown.
    """
    source = box.random_waves(box.random, 3)
    data = box.solve(
        [equation("u_t", {"S": strength, "u_xx": diffusivity})],
        {"u": box.random_waves(box.random, 8)},
        box.schedule(),
        -diffusivity * box.k2,
        lambda u, t: strength * source,
    )
    return data.assign(S=data["u"].copy(data=np.tile(source, (box.frames, 1))))
