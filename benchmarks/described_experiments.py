"""Experiments that a user describes, with random constants, units and noise.

Their records come from closed forms, or from finite differences on a fine grid, and share no code with symid.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from measuring import timed
from scipy.integrate import solve_ivp
from scipy.special import erf, erfc, erfcx, exp1, ive
from tables import Bench, Row, share

import symid

# Of each kind.
GENERATED = 20


class Case(NamedTuple):
    """A clean record, the arguments of `discover` after it, and the true constants."""

    clean: xr.DataArray
    ansatz: str
    options: dict
    truth: dict[str, float]


def _decades(random: np.random.Generator, low: float, high: float) -> float:
    return float(10 ** random.uniform(low, high))


def _on_grid(values: np.ndarray, **axes: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values, axes, list(axes))


def _integrated(rate: Callable, first: np.ndarray, t: np.ndarray) -> np.ndarray:
    return solve_ivp(rate, (0, t[-1]), first, "LSODA", t, lband=1, uband=1, rtol=1e-8, atol=1e-10).y.T


def cooled_wall(random: np.random.Generator, length: float, time: float) -> Case:
    """A heater and a convective wall, from an undeclared state."""
    diffusivity, flux, biot = _decades(random, -0.3, 0.3), _decades(random, 0, 1), _decades(random, -0.3, 0.7)
    cells, t = 280, np.linspace(0, 1, 80)

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        padded = np.r_[u[1] + 2 * flux / cells, u, u[-2] - 2 * biot * (u[-1] - 20) / cells]
        return diffusivity * cells**2 * np.diff(padded, 2)

    u = _integrated(rate, np.full(cells + 1, 20.0), t)[:, ::40]
    walls = {"x": ("u_x = -q", "u_x = -h*(u - 20)")}
    truth = {"D": diffusivity * length**2 / time, "q": flux / length, "h": biot / length}
    return Case(
        _on_grid(u, t=time * t, x=length * np.linspace(0, 1, 8)), "u_t = D*u_xx", {"boundary": walls}, truth
    )


def _breakthrough(x: np.ndarray, t: np.ndarray, peclet: float) -> np.ndarray:
    """A. Ogata and R. B. Banks, U.S. Geol. Surv. Prof. Paper 411-A (1961), at unit speed."""
    spread = 2 * np.sqrt(np.maximum(t, 1e-12) / peclet)
    behind, ahead = (x - t) / spread, (x + t) / spread
    return (erfc(behind) + np.exp(-(behind**2)) * erfcx(abs(ahead))) / 2 * (t > 0)


def outlet(random: np.random.Generator, length: float, time: float) -> Case:
    """One probe behind a pulse of unknown duration."""
    peclet, duration, t = _decades(random, 0.7, 2.2), random.uniform(0.3, 1), np.linspace(0, 3.5, 200)
    u = _breakthrough(1.0, t, peclet) - _breakthrough(1.0, t - duration, peclet)
    options = {
        "initial": 0,
        "domain": {"x": (0, np.inf)},
        "boundary": {"x": ("u = Heaviside(T - t)", "neumann")},
    }
    truth = {"D": length**2 / time / peclet, "v": length / time, "T": duration * time}
    return Case(_on_grid(u, t=time * t).assign_coords(x=length), "u_t = D*u_xx - v*u_x", options, truth)


def slow_sensor(random: np.random.Generator, length: float, time: float) -> Case:
    """Three probes that lag behind a step."""
    peclet, lag, x = _decades(random, 1.2, 2), _decades(random, -1.3, -0.7), np.array([1, 2, 3]) / 3
    t = np.linspace(0, 2.5, 150)
    seen = solve_ivp(
        lambda now, u: (_breakthrough(x, now, peclet) - u) / lag,
        (0, 2.5),
        0 * x,
        t_eval=t,
        rtol=1e-9,
        atol=1e-11,
    ).y.T
    options = {"initial": 0, "domain": {"x": (0, np.inf)}, "boundary": {"x": ("c = 1", "neumann")}}
    truth = {"D": length**2 / time / peclet, "v": length / time, "tau": lag * time}
    return Case(
        _on_grid(seen, t=time * t, x=length * x), "c_t = D*c_xx - v*c_x; tau*u_t = c - u", options, truth
    )


def couple(random: np.random.Generator, length: float, time: float) -> Case:
    """One profile from a step at an unknown place, with a diffusivity that varies."""
    slope, place, edges = (
        random.uniform(0.5, 1.5) * random.choice([-1, 1]),
        random.uniform(-1, 1),
        np.linspace(-16, 16, 1601),
    )

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        return np.diff(np.r_[0, np.diff(np.exp(slope * u)) / slope, 0]) / 0.02**2

    centres, x = edges[1:] - 0.01, np.linspace(-6, 6, 60)
    u = np.interp(x - place, centres, _integrated(rate, 1.0 * (centres > 0), np.array([1.0]))[0])
    options = {"initial": "Heaviside(x - x0)", "domain": {"x": (-np.inf, np.inf)}}
    truth = {"D": length**2 / time, "b": slope, "x0": (place + 10) * length}
    return Case(
        _on_grid(u[None], t=[time], x=length * (x + 10)), "u_t = diff(D*exp(b*u)*u_x, x)", options, truth
    )


def well(random: np.random.Generator, length: float, time: float) -> Case:
    """C. V. Theis, Trans. Am. Geophys. Union 16, 519 (1935)."""
    flux, t, r = (
        _decades(random, -2, 2),
        np.geomspace(0.05, 50, 30),
        np.array([1, 2.5, 5])[: random.integers(1, 4)],
    )
    u = -flux / 2 * exp1(r**2 / (4 * t[:, None]))
    options = {
        "geometry": "polar",
        "initial": 0,
        "domain": {"r": (0, np.inf)},
        "boundary": {"r": ("r*u_r = q", "u = 0")},
    }
    return Case(
        _on_grid(u, t=time * t, r=length * r),
        "u_t = D*laplacian(u)",
        options,
        {"D": length**2 / time, "q": flux},
    )


def recovery(random: np.random.Generator, length: float, time: float) -> Case:
    """D. M. Soumpasis, Biophys. J. 41, 95 (1983)."""
    depth, t = random.uniform(0.3, 0.9), np.linspace(0, _decades(random, 0.3, 1), 121)[1:]
    u = 1 - depth * (1 - ive(0, 0.5 / t) - ive(1, 0.5 / t))
    options = {"geometry": "polar", "initial": f"1 - b*Heaviside({length} - r)", "domain": {"r": (0, np.inf)}}
    ansatz = f"c_t = D*laplacian(c); u = mean(c, r < {length})"
    return Case(_on_grid(u, t=time * t), ansatz, options, {"D": length**2 / time, "b": depth})


def camera(random: np.random.Generator, length: float, time: float) -> Case:
    """A band that spreads, behind an unknown response, from an undeclared state."""
    x, t, bend = (
        np.linspace(-5, 5, 80),
        np.linspace(0.05, 1.5, 30),
        random.uniform(0.5, 2.5) * random.choice([-1, 1]),
    )
    c = (erf((x + 1) / np.sqrt(4 * t[:, None])) - erf((x - 1) / np.sqrt(4 * t[:, None]))) / 2
    u = 100 * np.exp(bend * c)
    return Case(_on_grid(u, t=time * t, x=length * x), "c_t = D*c_xx; u = g(c)", {}, {"D": length**2 / time})


def gradient(random: np.random.Generator, length: float, _: float) -> Case:
    """A steady profile from a source at a wall, over a background."""
    decay, level, x = random.uniform(0.1, 0.3), _decades(random, 0, 3), np.linspace(0, 1, 100)
    u = level * (0.2 + np.cosh((1 - x) / decay) / np.cosh(1 / decay))
    truth = {"L": decay * length, "b": 0.2 * level, "A": 1.2 * level}
    return Case(
        _on_grid(u, x=length * x), "u_xx = (u - b)/L**2", {"boundary": {"x": ("u = A", "neumann")}}, truth
    )


def sorption(random: np.random.Generator, length: float, time: float) -> Case:
    """Uptake with Langmuir's isotherm, at four probes."""
    capacity, cells, t = _decades(random, 0, 0.7), 400, np.linspace(0, 1.5, 61)

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        return cells**2 * np.diff(np.r_[1, u, u[-2]], 2) / (1 + 3 * capacity / (1 + 3 * u) ** 2)

    u = _integrated(rate, np.zeros(cells), t)[:, 79:320:80]
    options = {"initial": 0, "domain": {"x": (0, length)}, "boundary": {"x": ("u = 1", "neumann")}}
    ansatz, truth = "diff(u + 3*S*u/(1 + 3*u), t) = D*u_xx", {"D": length**2 / time, "S": capacity}
    return Case(_on_grid(u, t=time * t, x=length * np.arange(1, 5) / 5), ansatz, options, truth)


def release(random: np.random.Generator, length: float, time: float) -> Case:
    """The flux out of an absorbing wall, after a point release at a known depth."""
    mass, loss, t = _decades(random, -2, 2), random.uniform(0.3, 2), np.linspace(0, 2, 101)[1:]
    flux = mass / np.sqrt(4 * np.pi * t**3) * np.exp(-1 / (4 * t) - loss * t) / time
    options = {"initial": f"M*DiracDelta(x - {length})", "domain": {"x": (0, np.inf)}, "boundary": "c = 0"}
    truth = {"D": length**2 / time, "k": loss / time, "M": mass}
    return Case(_on_grid(flux, t=time * t), "c_t = D*c_xx - k*c; u = D*at(c_x, x=0)", options, truth)


KINDS = (cooled_wall, outlet, slow_sensor, couple, well, recovery, camera, gradient, sorption, release)


class Outcome(NamedTuple):
    """For each constant, whether its interval holds the truth and its relative error."""

    status: str
    holds: list[bool]
    errors: list[float]
    seconds: float


def trial(kind: int, seed: int) -> Outcome:
    """Lengths and times each span six decades, and the noise is 0.3 to 3% of the record's spread."""
    random = np.random.default_rng([seed, kind])
    case = KINDS[kind](random, _decades(random, -3, 3), _decades(random, -2, 4))
    noise = _decades(random, -2.5, -1.5) * float(case.clean.std()) * random.normal(size=case.clean.shape)
    seconds, model = timed(symid.discover, (case.clean + noise).rename("u"), case.ansatz, **case.options)
    intervals = [model.intervals.get(name, (0, 0)) for name in case.truth]
    holds = [low <= value <= high for (low, high), value in zip(intervals, case.truth.values(), strict=True)]
    errors = [abs(model.parameters.get(name, 0) / value - 1) for name, value in case.truth.items()]
    return Outcome(model.status, holds, errors, seconds)


def _row(name: str, outcomes: list[Outcome]) -> Row:
    seconds = [outcome.seconds for outcome in outcomes]
    return {
        "experiment": name,
        "intervals that hold the truth": share([holds for outcome in outcomes for holds in outcome.holds]),
        "median error": f"{np.median([max(outcome.errors) for outcome in outcomes]):.2%}",
        "identified": f"{sum(outcome.status == 'identified' for outcome in outcomes)} of {len(outcomes)}",
        "seconds, median and longest": f"{np.median(seconds):.1f}, {max(seconds):.1f}",
    }


def described_experiments(bench: Bench) -> Iterator[Row]:
    """Targets: 95% intervals hold the truth 92 to 98% of the time, and each fit takes under 10 s."""
    seeds = range(GENERATED * bench.rounds[0], GENERATED * bench.rounds[0] + (bench.seeds or GENERATED))
    jobs = [[bench.pool.submit(trial, kind, seed) for seed in seeds] for kind in range(len(KINDS))]
    outcomes = [[job.result() for job in some] for some in jobs]
    yield from (
        _row(kind.__name__.replace("_", " "), some) for kind, some in zip(KINDS, outcomes, strict=True)
    )
    yield _row("all", [outcome for some in outcomes for outcome in some])
