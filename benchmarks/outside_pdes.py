"""The PDEs of MDBench (arXiv 2509.20529), and nine of PDEBench, SGA-PDE and DISCOVER, from our own solvers.

Each generator says where its grid is smaller than the benchmark's.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import xarray as xr
from lattice_boltzmann import reacting_wake
from scipy.fft import fftfreq, fftn, ifftn
from scipy.integrate import solve_ivp


def _record(law: str, fields: dict[str, np.ndarray], **axes: np.ndarray) -> xr.Dataset:
    """The fields are (*space, t)."""
    return xr.Dataset(
        {name: (list(axes), values) for name, values in fields.items()}, axes, {"equation": law}
    )


def _solved(
    rate: Callable, state: np.ndarray, times: np.ndarray, method: str = "RK45", **options
) -> np.ndarray:
    def flat(t: float, y: np.ndarray) -> np.ndarray:
        return np.ravel(rate(t, y.reshape(np.shape(state))))

    run = solve_ivp(flat, times[[0, -1]], np.ravel(state), method, times, rtol=1e-7, atol=1e-9, **options)
    return run.y.reshape(*np.shape(state), -1)


def _ring(count: int, length: float, start: float = 0.0) -> tuple[np.ndarray, Callable]:
    """Its points, and the spectral derivative of an order along an axis."""
    waves = 2j * np.pi * fftfreq(count, length / count)

    def derivative(values: np.ndarray, order: int = 1, axis: int = -1) -> np.ndarray:
        lines = ifftn(waves**order * fftn(np.moveaxis(values, axis, -1), axes=-1), axes=-1)
        return np.moveaxis(lines if np.iscomplexobj(values) else lines.real, -1, axis)

    return start + length * np.arange(count) / count, derivative


def _stiff_ring(symbol: np.ndarray, nonlinear: Callable, state: np.ndarray, times: np.ndarray, steps: int):
    """Runge-Kutta steps under an integrating factor, for u_t = symbol(k) u + nonlinear(u)."""
    step, frames, spectrum = (times[1] - times[0]) / steps, [], fftn(state)
    half = np.exp(symbol * step / 2)

    def kick(modes: np.ndarray) -> np.ndarray:
        return step * fftn(nonlinear(ifftn(modes) if np.iscomplexobj(state) else ifftn(modes).real))

    for count in range(steps * len(times)):
        if count % steps == 0:
            frames.append(ifftn(spectrum))
        a = kick(spectrum)
        b = kick(half * (spectrum + a / 2))
        c = kick(half * spectrum + b / 2)
        d = kick(half * (half * spectrum + c))
        spectrum = half**2 * spectrum + (half**2 * a + 2 * half * (b + c) + d) / 6
    return np.stack(frames, axis=-1)


def _between_walls(rate: Callable, state: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """rate(u, u_x, u_xx, x) by central differences, with both ends held."""
    step = x[1] - x[0]

    def inner(_: float, u: np.ndarray) -> np.ndarray:
        return np.pad(rate(u[1:-1], (u[2:] - u[:-2]) / (2 * step), np.diff(u, 2) / step**2, x[1:-1]), 1)

    return _solved(inner, state, t, "LSODA", lband=1, uband=1)


def _two_sines(x: np.ndarray, seed: int) -> np.ndarray:
    sizes, phases = np.random.default_rng(seed).uniform([[0.3], [0]], [[1], [2 * np.pi]], (2, 2))
    return sum(a * np.sin(2 * np.pi * n * x + p) for n, a, p in zip((1, 2), sizes, phases, strict=True))


def advection() -> xr.Dataset:
    """256 points for 1024."""
    x, t = np.arange(256) / 256, np.linspace(0, 2, 201)
    return _record("u_t = -0.1*u_x", {"u": _two_sines(x[:, None] - 0.1 * t, 1)}, x=x, t=t)


def burgers(swing: float = 0.0) -> xr.Dataset:
    (x, d), t = _ring(256, 16, -8), np.linspace(0, 10, 256 if swing else 101)
    start = np.exp(-((x + (1 if swing else 2)) ** 2))
    u = _solved(lambda s, u: 0.1 * d(u, 2) - (1 + swing * np.sin(s)) * u * d(u), start, t)
    factor = f"(1 + {swing}*sin(t))*" if swing else ""
    return _record(f"u_t = -{factor}u*u_x + 0.1*u_xx", {"u": u}, x=x, t=t)


def kdv() -> xr.Dataset:
    (x, d), t, k = _ring(512, 60, -30), np.linspace(0, 20, 201), 2 * np.pi * fftfreq(512, 60 / 512)
    start = sum(c / 2 / np.cosh(np.sqrt(c) / 2 * (x - at)) ** 2 for c, at in ((1, -20), (0.5, -5)))
    u = _stiff_ring(1j * k**3, lambda u: -3 * d(u**2), start, t, 40).real
    return _record("u_t = -6*u*u_x - u_xxx", {"u": u}, x=x, t=t)


def kuramoto_sivashinsky() -> xr.Dataset:
    """256 points for 1024."""
    (x, d), t, k = _ring(256, 32 * np.pi), np.linspace(0, 100, 251), fftfreq(256, 16 / 256)
    u = _stiff_ring(k**2 - k**4, lambda u: -d(u**2) / 2, np.cos(x / 16) * (1 + np.sin(x / 16)), t, 40).real
    return _record("u_t = -u*u_x - u_xx - u_xxxx", {"u": u}, x=x, t=t)


def spiral() -> xr.Dataset:
    (x, d), t = _ring(32, 20, -10), np.linspace(0, 10, 100)
    z = np.add.outer(x, 1j * x)
    start = np.tanh(abs(z)) * z / np.maximum(abs(z), 1e-9) * np.exp(-1j * abs(z))
    a = _solved(lambda _, a: 0.1 * (d(a, 2) + d(a, 2, 0)) + a * (1 - (1 + 1j) * abs(a) ** 2), start, t)
    law = "u_t = 0.1*laplacian(u) + u + (u**2 + v**2)*(v - u); "
    law += "v_t = 0.1*laplacian(v) + v - (u**2 + v**2)*(u + v)"
    return _record(law, {"u": a.real, "v": a.imag}, x=x, y=x, t=t)


def schroedinger() -> xr.Dataset:
    x, t, k = _ring(256, 10, -5)[0], np.linspace(0, np.pi, 251), 2 * np.pi * fftfreq(256, 10 / 256)
    a = _stiff_ring(-0.5j * k**2, lambda a: 1j * abs(a) ** 2 * a, 2 / np.cosh(x) + 0j, t, 30).conj()
    law = "u_t = 0.5*v_xx + (u**2 + v**2)*v; v_t = -0.5*u_xx - (u**2 + v**2)*u"
    return _record(law, {"u": a.real, "v": a.imag}, x=x, t=t)


def plume() -> xr.Dataset:
    x, t = np.linspace(-5, 5, 51), np.linspace(0, 6, 61)
    squares = (x[:, None, None] + 0.25 * t) ** 2 + (x[:, None] + 0.5 * t) ** 2
    u = np.exp(-squares / (1 + 2 * t)) / (1 + 2 * t)
    return _record("u_t = 0.25*u_x + 0.5*u_y + 0.5*laplacian(u)", {"u": u}, x=x, y=x, t=t)


def laser() -> xr.Dataset:
    """A steel plate of 1 mm, as a plane of 101² points for 201² by 3. The source is part of the truth."""
    x, t, substeps, diffusivity = np.linspace(0, 0.1, 101), np.arange(20) / 10, 10, 30.1 / (7860 * 624)
    u, frames = np.full((101, 101), 300.0), []
    for time in np.arange(len(t) * substeps) / (10 * substeps):
        squares = (x[:, None] - 0.05 - 0.025 * np.sin(0.4 * np.pi * time)) ** 2 + (x - 0.02 * time) ** 2
        padded = np.pad(u, 1, "reflect")
        bends = (np.diff(padded[1:-1], 2) + np.diff(padded[:, 1:-1], 2, axis=0)) / x[1] ** 2
        loss = 2 * 18 / (7860 * 624 * 0.001) * (u - 300)
        u = u + (diffusivity * bends - loss + 3e6 / 624 * np.exp(-5e4 * squares)) / (10 * substeps)
        frames.append(u)
    u = np.stack(frames[substeps - 1 :: substeps], axis=-1)
    return _record(f"u_t = {diffusivity}*laplacian(u) + s(x, y, t)", {"u": u}, x=x, y=x, t=t)


def soil(dimensions: int) -> xr.Dataset:
    """Implicit Euler steps, as there. Nothing varies sideways, where it has 13 points for 51."""
    count, frames = (11, 20) if dimensions == 3 else (51, 576)
    depth, t, diffusivity = np.linspace(-1.5, 0, count), 300.0 * np.arange(1, frames + 1), 2.3 / (1500 * 1600)
    bends = np.diff(np.pad(np.eye(count), ((1, 1), (0, 0)), "reflect"), 2, axis=0) / (1.5 / (count - 1)) ** 2
    bends[-1] = 0
    step, states = np.linalg.inv(np.eye(count) - 300 * diffusivity * bends), [np.full(count, 10.0)]
    for time in t:
        states.append(step @ np.append(states[-1][:-1], 10 + 10 * np.sin(7.27e-5 * time)))
    *sideways, down = "xyz"[:dimensions]
    u = np.broadcast_to(np.transpose(states[1:]), (*[13] * len(sideways), count, frames)).copy()
    axes = dict.fromkeys(sideways, np.linspace(-0.375, 0.375, 13))
    return _record(f"u_t = {diffusivity}*u_{2 * down}", {"u": u}, **axes, **{down: depth}, t=t)


def channel() -> xr.Dataset:
    """Poiseuille's flow from rest, by its series. The pressure falls by 8 along the channel."""
    x, t, waves = np.arange(4, 13) / 16, 0.02 * np.arange(11, 61), np.pi * np.arange(1, 20, 2)[:, None, None]
    transient = np.sum(32 / waves**3 * np.sin(waves * x[:, None]) * np.exp(-(waves**2) * t), axis=0)
    u = np.broadcast_to((4 * x * (1 - x))[:, None] - transient, (9, 9, 50)).copy()
    return _record("u_t = 8 + u_yy", {"u": u, "v": 0 * u}, x=x, y=x, t=t)


_FLOW = "u_t = -p_x - u*u_x - v*u_y + 0.001*laplacian(u); v_t = -p_y - u*v_x - v*v_y + 0.001*laplacian(v)"


def cylinder() -> xr.Dataset:
    return reacting_wake()[["u", "v", "p"]].assign_attrs(equation=_FLOW)


def reacting() -> xr.Dataset:
    gains = {"a": "-10*a*b", "b": "-10*a*b", "c": "10*a*b - 10*c"}
    laws = (f"{w}_t = {gain} - u*{w}_x - v*{w}_y + 0.01*laplacian({w})" for w, gain in gains.items())
    return reacting_wake().assign_attrs(equation="; ".join([_FLOW, *laws]))


def sorption() -> xr.Dataset:
    x, t = np.linspace(0, 1, 101), np.linspace(0, 500, 101)
    start = np.append(1, np.full(100, 0.11))
    u = _between_walls(lambda u, _, bend, x: 5e-4 * bend / (1 + 2.157 * u**-0.126), start, x, t)
    return _record("u_t = 5e-4*u_xx/(1 + 2.157*u**-0.126)", {"u": u[1:]}, x=x[1:], t=t)


def gas() -> xr.Dataset:
    (x, d), t, viscosity = _ring(256, 1), np.linspace(0, 1, 101), 0.07 / 3

    def rate(_: float, state: np.ndarray) -> list[np.ndarray]:
        (rho, u, p), (_, strain, push) = state, d(state)
        heating = strain * (2 / 3 * viscosity * strain - 5 / 3 * p)
        return [-d(rho * u), (viscosity * d(u, 2) - push) / rho - u * strain, heating - u * push]

    start = np.array([mean + size * _two_sines(x, mean) for mean, size in ((3, 0.6), (0, 0.1), (2, 0.3))])
    law = f"rho_t = -diff(rho*u, x); u_t = -u*u_x - p_x/rho + {viscosity}*u_xx/rho; "
    law += f"p_t = -u*p_x - {5 / 3}*p*u_x + {2 / 3 * viscosity}*u_x**2"
    return _record(law, dict(zip(("rho", "u", "p"), _solved(rate, start, t), strict=True)), x=x, t=t)


def dam_break() -> xr.Dataset:
    """Finite volumes with minmod slopes and Rusanov's flux on 192², of which every third is kept."""
    x, step, frames = (np.arange(192) - 95.5) * 5 / 192, 0.004, []
    state = np.zeros((3, 192, 192))
    state[0] = np.where(np.hypot(*np.meshgrid(x, x)) < 0.6, 2, 1)

    def outflow(q: np.ndarray) -> np.ndarray:
        """Along the last axis, whose momentum is the last row."""
        jumps = np.diff(np.pad(q, ((0, 0), (0, 0), (2, 2)), "edge"))
        slopes = np.median([jumps[..., 1:], jumps[..., :-1], 0 * jumps[..., 1:]], axis=0) / 2
        cells = np.pad(q, ((0, 0), (0, 0), (1, 1)), "edge")
        left, right = (cells + slopes)[..., :-1], (cells - slopes)[..., 1:]
        fluxes = [
            side * side[2] / side[0] + np.outer([0, 0, 0.5], side[0] ** 2).reshape(side.shape)
            for side in (left, right)
        ]
        speed = np.maximum(*(abs(side[2] / side[0]) + np.sqrt(side[0]) for side in (left, right)))
        return np.diff(sum(fluxes) - speed * (right - left)) / (2 * (x[1] - x[0]))

    def turned(q: np.ndarray) -> np.ndarray:
        return q[[0, 2, 1]].swapaxes(1, 2)

    def stepped(q: np.ndarray) -> np.ndarray:
        return q - step * (outflow(q) + turned(outflow(turned(q))))

    for count in range(251):
        if count % 5 == 0:
            frames.append(np.vstack([state[:1], state[1:] / state[0]])[:, 1::3, 1::3])
        state = (state + stepped(stepped(state))) / 2
    law = "h_t = -diff(h*u, x) - diff(h*v, y); u_t = -u*u_x - v*u_y - h_x; v_t = -u*v_x - v*v_y - h_y"
    fields = dict(zip("huv", np.stack(frames, axis=-1), strict=True))
    return _record(law, fields, x=x[1::3], y=x[1::3], t=0.02 * np.arange(51))


def fitzhugh_nagumo() -> xr.Dataset:
    x, t = (np.arange(128) - 63.5) / 64, np.linspace(0, 5, 101)

    def rate(_: float, state: np.ndarray) -> np.ndarray:
        (u, v), padded = state, np.pad(state, ((0, 0), (1, 1), (1, 1)), "edge")
        bends = 64**2 * (np.diff(padded[:, 1:-1], 2) + np.diff(padded[..., 1:-1], 2, axis=1))
        return np.array([0.001 * bends[0] + u - u * u * u - 0.005 - v, 0.005 * bends[1] + u - v])

    u, v = _solved(rate, np.random.default_rng(0).standard_normal((2, 128, 128)), t)
    law = "u_t = 0.001*laplacian(u) + u - u**3 - 0.005 - v; v_t = 0.005*laplacian(v) + u - v"
    return _record(law, {"u": u, "v": v}, x=x, y=x, t=t)


def fisher() -> xr.Dataset:
    x, t, k = np.arange(256) / 256, np.linspace(0, 1, 101), 2 * np.pi * fftfreq(256, 1 / 256)
    start = _two_sines(x, 4)
    u = _stiff_ring(-0.5 * k**2, lambda u: u * (1 - u), (start - start.min()) / np.ptp(start), t, 20).real
    return _record("u_t = 0.5*u_xx + u*(1 - u)", {"u": u}, x=x, t=t)


def _walled(law: str, rate: Callable, start: Callable, x: np.ndarray, t: np.ndarray) -> xr.Dataset:
    return _record(law, {"u": _between_walls(rate, np.pad(start(x[1:-1]), 1), x, t)}, x=x, t=t)


_ARCH, _SHELL = (lambda x: -np.sin(np.pi * x)), np.linspace(1, 2, 100)

MDBENCH: dict[str, Callable[[], xr.Dataset]] = {
    "advection": advection,
    "Burgers": burgers,
    "KdV": kdv,
    "Kuramoto-Sivashinsky": kuramoto_sivashinsky,
    "spiral": spiral,
    "Schrödinger": schroedinger,
    "plume": plume,
    "laser": laser,
    **{f"soil in {count}D": partial(soil, count) for count in (1, 2, 3)},
    "channel": channel,
    "cylinder": cylinder,
    "reacting wake": reacting,
}
OTHERS: dict[str, Callable[[], xr.Dataset]] = {
    "sorption": sorption,
    "gas": gas,
    "dam break": dam_break,
    "division by x": lambda: _walled(
        "u_t = -u_x/x + 0.25*u_xx",
        lambda u, slope, bend, x: bend / 4 - slope / x,
        _ARCH,
        _SHELL,
        np.linspace(0, 1, 251),
    ),
    "varying Burgers": partial(burgers, 0.25),
    "FitzHugh-Nagumo": fitzhugh_nagumo,
    "Fisher": fisher,
    "porous medium": lambda: _walled(
        "u_t = diff(u*u_x, x)",
        lambda u, slope, bend, x: u * bend + slope**2,
        _ARCH,
        _SHELL,
        np.linspace(0, 0.5, 251),
    ),
    "Chafee-Infante": lambda: _walled(
        "u_t = u_xx - u + u**3",
        lambda u, slope, bend, x: bend - u + u**3,
        lambda x: x * np.sin(x),
        np.linspace(0, 3, 301),
        np.linspace(0, 0.5, 200),
    ),
}


@cache
def generated(name: str) -> xr.Dataset:
    return (MDBENCH | OTHERS)[name]()
