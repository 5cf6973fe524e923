"""Laws that reach beyond the present point: delays, lattice neighbours and convolution."""

import numpy as np
import xarray as xr

from symid.errors import InputError
from symid.systems.box import FEWEST_POINTS
from symid.systems.integrators import History, Schedule, etdrk4, march, require_count, runge_kutta
from symid.systems.records import equation, number, record
from symid.systems.scene import Scene, example

STEPS_PER_DELAY = 64  # the feedback switches within a fraction of the delay
SETTLING_DELAYS = 10  # each delay smooths the kink at the start by one order, and nears the attractor
SETTLING_ITERATIONS = 100  # a lattice forgets its random start within a few tens of steps


def mackey_glass(
    *,
    delay: float = 17.0,
    gain: float = 0.2,
    decay: float = 0.1,
    exponent: float = 10,
    duration: float = 1500.0,
    frames: int = 3001,
    seed: int = 0,
) -> xr.Dataset:
    """One chaotic series, with no space: u_t = -decay*u + gain*u(t - delay)/(1 + u(t - delay)**exponent)."""
    past = History()
    stepper = runge_kutta(lambda u, t: gain * _feedback(past.at(t - delay), exponent) - decay * u)
    schedule = _delay_schedule(delay, duration, frames)
    series = march(past.recording(stepper), np.random.default_rng(seed).uniform(0.5, 1.3, size=1), schedule)
    law = equation("u_t", {"u": -decay, _feedback_text(delay, exponent): gain})
    return record({"u": series[:, 0]}, schedule.times, {}, [law])


@example(length=24.0, points=256, duration=30.0, frames=601)
def delayed_diffusion(
    box: Scene,
    *,
    delay: float = 2.0,
    gain: float = 2.0,
    decay: float = 1.0,
    exponent: float = 10,
    diffusivity: float = 0.1,
) -> xr.Dataset:
    """The Mackey-Glass law at each point of a ring, plus diffusivity*u_xx."""
    past = History()
    stepper = etdrk4(
        -decay - diffusivity * box.k2,
        lambda spectrum, t: box.spectrum(gain * _feedback(box.values(past.at(t - delay)), exponent)),
    )
    return box.run(
        [equation("u_t", {"u": -decay, _feedback_text(delay, exponent): gain, "u_xx": diffusivity})],
        {"u": box.random_between(box.random, 4, (0.3, 1.4))},
        _delay_schedule(delay, box.duration, box.frames),
        past.recording(stepper),
    )


def _delay_schedule(delay: float, duration: float, frames: int) -> Schedule:
    if not delay > 0:
        raise InputError(f"The delay must be positive, not {delay!r}.")
    return Schedule(duration, frames, step=delay / STEPS_PER_DELAY, spin_up=SETTLING_DELAYS * delay)


def _feedback(delayed: np.ndarray, exponent: float) -> np.ndarray:
    return delayed / (1 + delayed**exponent)


def _feedback_text(delay: float, exponent: float) -> str:
    delayed = f"u(t - {number(delay)})"
    return f"{delayed}/(1 + {delayed}**{number(exponent)})"


def coupled_map_lattice(
    *, growth: float = 3.95, coupling: float = 0.3, points: int = 128, frames: int = 200, seed: int = 0
) -> xr.Dataset:
    """u(t + 1) = (1 - coupling)*f(u) + coupling/2*(f(u(x - 1)) + f(u(x + 1))), with f = growth*u*(1 - u)."""
    require_count("points", points, FEWEST_POINTS)

    def iterate(u: np.ndarray, time: float, step: float) -> np.ndarray:
        mapped = growth * u * (1 - u)
        return (1 - coupling) * mapped + coupling / 2 * (np.roll(mapped, 1) + np.roll(mapped, -1))

    schedule = Schedule(frames - 1.0, frames, step=1.0, spin_up=SETTLING_ITERATIONS)
    lattice = march(iterate, np.random.default_rng(seed).uniform(size=points), schedule)
    terms: dict[str, float] = {}
    for site, weight in {"u": 1 - coupling, "u(x - 1)": coupling / 2, "u(x + 1)": coupling / 2}.items():
        terms |= {site: growth * weight, f"{site}**2": -growth * weight}
    return record(
        {"u": lattice}, schedule.times, {"x": np.arange(float(points))}, [equation("u(t + 1)", terms)]
    )


@example(length=40.0, points=512, duration=5.0, frames=201)
def nonlocal_coupling(
    box: Scene, *, strength: float = -0.8, width: float = 1.0, offset: float = 0.5, diffusivity: float = 0.05
) -> xr.Dataset:
    """u_t = u - u**3 + diffusivity*u_xx + convolve(K(x), u), K = strength*exp(-(x - offset)**2/(2*width**2)).

    The offset makes the pattern drift, and tells the kernel from its mirror image. The start holds waves
    much shorter than the kernel, without which the data could not show its shape.
    """
    if not width > 0:
        raise InputError(f"The kernel's width must be positive, not {width!r}.")
    transform = strength * width * np.sqrt(2 * np.pi) * np.exp(-(width**2) * box.k2 / 2 - 1j * offset * box.k)
    lag = f"(x {'-' if offset > 0 else '+'} {number(abs(offset))})" if offset else "x"
    kernel = f"{number(strength)}*exp(-{number(0.5 / width**2)}*{lag}**2)"
    return box.solve(
        [equation("u_t", {"u": 1, "u**3": -1, "u_xx": diffusivity, f"convolve({kernel}, u)": 1})],
        {"u": 0.6 * box.random_waves(box.random, 28)},
        box.schedule(step=0.0125),
        1 - diffusivity * box.k2 + transform,
        lambda u, t: -u * u * u,
    )
