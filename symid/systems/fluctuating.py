"""Particles, and fields on a periodic lattice, that a random force drives, by the Euler-Maruyama method.

`attrs["equation"]` has the law without its force, and `attrs["force"]` the force's strength.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import fftconvolve

from symid.systems.records import SPACE_AXES, biharmonic_terms, equation, laplacian_terms, record

# A step is at most this share of the fastest mode's relaxation time, and of a frame.
STEP_SHARE, STEPS_PER_FRAME = 0.25, 20
# Particles pull each other from cells of this width, a hundredth of the pull's range.
PULL_CELL = 0.01


def _laplacian(values: np.ndarray, step: float) -> np.ndarray:
    """Apply the periodic second-order Laplacian to an array (fields, *space)."""
    sides = sum(np.roll(values, move, axis) for axis in range(1, values.ndim) for move in (-1, 1))
    return (sides - 2 * (values.ndim - 1) * values) / step**2


def _run_forced(
    laws: Sequence[str],
    start: Mapping[str, np.ndarray],
    rate: Callable[[np.ndarray], np.ndarray],
    fastest: float,
    force: float,
    grid: tuple[float, float, int],
    generator: np.random.Generator,
    is_conserved: bool = False,
) -> xr.Dataset:
    """Record fields under a white or a conserved noise, after a spin-up of a tenth of the record.

    `grid` has the spacing, the time between frames and their number. `fastest` is the largest decay rate.
    """
    (step, interval, frames), state = grid, np.array(list(start.values()))
    count = max(STEPS_PER_FRAME, int(np.ceil(interval * fastest / STEP_SHARE)))
    kick, saved = force * np.sqrt(interval / count / step ** (state.ndim - 1)), []
    for _ in range(frames + frames // 10):
        for _ in range(count):
            if is_conserved:
                fluxes = generator.standard_normal((state.ndim - 1, *state.shape))
                noise = sum(np.roll(flux, -1, axis) - flux for axis, flux in enumerate(fluxes, 1)) / step
            else:
                noise = generator.standard_normal(state.shape)
            state = state + interval / count * rate(state) + kick * noise
        saved.append(state)
    fields = dict(zip(start, np.swapaxes(saved[-frames:], 0, 1), strict=True))
    space = {axis: step * np.arange(size) for axis, size in zip(SPACE_AXES, state.shape[1:], strict=False)}
    return record(fields, interval * np.arange(frames), space, laws).assign_attrs(force=force)


def interface(
    *,
    diffusivity: float = 1.0,
    nonlinearity: float = 0.0,
    force: float = 0.5,
    points: int = 256,
    step: float = 0.5,
    interval: float = 0.1,
    frames: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """Edwards and Wilkinson's equation or, with a `nonlinearity`, that of Kardar, Parisi and Zhang."""

    def rate(u: np.ndarray) -> np.ndarray:
        ahead, behind = (np.roll(u, -1, 1) - u) / step, (u - np.roll(u, 1, 1)) / step
        # Lam and Shin's square of the slope, which keeps the continuum's steady state.
        squares = ahead**2 + ahead * behind + behind**2
        return diffusivity * (ahead - behind) / step + nonlinearity * squares / 3

    law = equation("u_t", {"u_xx": diffusivity, "u_x**2": nonlinearity})
    fastest, generator = 4 * diffusivity / step**2, np.random.default_rng(seed)
    return _run_forced(
        [law], {"u": np.zeros(points)}, rate, fastest, force, (step, interval, frames), generator
    )


def fluctuating_phases(
    *,
    is_conserved: bool = False,
    stiffness: float = 1.0,
    force: float = 0.4,
    dimensions: int = 1,
    points: int = 256,
    step: float = 1.0,
    interval: float = 0.1,
    frames: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """Allen and Cahn's equation (model A) or, if `is_conserved`, Cahn and Hilliard's (model B)."""

    def rate(u: np.ndarray) -> np.ndarray:
        push = u - u * u * u + stiffness * _laplacian(u, step)
        return -_laplacian(push, step) if is_conserved else push

    terms = {"u": 1, "u**3": -1} | laplacian_terms("u", stiffness, dimensions)
    largest = 4 * dimensions / step**2  # the spectral radius of the Laplacian
    if is_conserved:
        terms = laplacian_terms("u", -1, dimensions) | biharmonic_terms("u", -stiffness, dimensions)
        terms |= {f"diff(u**3, {axis}, 2)": 1 for axis in SPACE_AXES[:dimensions]}
    generator, fastest = np.random.default_rng(seed), (stiffness * largest + 2) * largest**is_conserved
    start, grid = {"u": 0.3 * generator.standard_normal((points,) * dimensions)}, (step, interval, frames)
    return _run_forced([equation("u_t", terms)], start, rate, fastest, force, grid, generator, is_conserved)


def fluctuating_gray_scott(
    *, force: float = 0.002, points: int = 64, interval: float = 2.0, frames: int = 500, seed: int = 0
) -> xr.Dataset:
    """Spots that grow and divide, in a plane of unit cells."""
    feed, removal, diffusivities = 0.04, 0.1, np.array([0.16, 0.08])

    def rate(state: np.ndarray) -> np.ndarray:
        u, v = state
        reaction = np.array([feed * (1 - u) - u * v * v, u * v * v - removal * v])
        return diffusivities[:, None, None] * _laplacian(state, 1.0) + reaction

    generator = np.random.default_rng(seed)
    seeds = np.kron(generator.random((points // 8,) * 2) < 0.15, np.ones((8, 8)))
    laws = [
        equation("u_t", {"": feed, "u": -feed, "u*v**2": -1} | laplacian_terms("u", diffusivities[0], 2)),
        equation("v_t", {"v": -removal, "u*v**2": 1} | laplacian_terms("v", diffusivities[1], 2)),
    ]
    start = {"u": 1 - 0.5 * seeds, "v": 0.25 * seeds}
    return _run_forced(laws, start, rate, 8 * diffusivities[0], force, (1.0, interval, frames), generator)


def tracks(
    *,
    particles: int = 8000,
    diffusivity: float = 1.0,
    speed: float = 0.5,
    attraction: float = 0.0,
    growth: float = 0.0,
    localisation: float = 0.0,
    dimensions: int = 1,
    interval: float = 0.1,
    frames: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """A table of t, id and positions, of Brownian particles that start in two clouds and drift along x.

    With `attraction`, on a line, each is pulled at the speed `-attraction * s * exp(-s**2 / 2) / particles`
    by every other one at a distance s. Each divides at the rate `growth`. `localisation` is the error of a
    position.
    """
    generator, step, rows = np.random.default_rng(seed), interval / STEPS_PER_FRAME, []
    places = 1.5 * generator.standard_normal((particles, dimensions))
    places[:, 0] += np.where(generator.random(particles) < 0.6, -4, 4)
    lags = PULL_CELL * np.arange(-round(5 / PULL_CELL), round(5 / PULL_CELL) + 1)
    for frame in range(frames):
        seen = places + localisation * generator.standard_normal(places.shape)
        rows.append(np.column_stack([np.full(len(seen), frame * interval), np.arange(len(seen)), seen]))
        for _ in range(STEPS_PER_FRAME):
            if attraction:
                cells = ((places[:, 0] - places[:, 0].min()) / PULL_CELL).astype(int)
                pull = fftconvolve(np.bincount(cells), -attraction * lags * np.exp(-(lags**2) / 2), "same")
                places[:, 0] += step * pull[cells] / particles
            places[:, 0] += step * speed
            places += np.sqrt(2 * diffusivity * step) * generator.standard_normal(places.shape)
            if growth:
                places = np.vstack([places, places[generator.random(len(places)) < growth * step]])
    return pd.DataFrame(np.vstack(rows), columns=["t", "id", *SPACE_AXES[:dimensions]]).astype({"id": int})
