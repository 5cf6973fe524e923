"""A seeded suite of generated problems, from easy to hopeless."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from symid import systems

NOISE_LEVELS = (0.0, 0.01, 0.05, 0.2, 0.5, 1.0, 3.0)

Draw = Callable[[float, float], float]

# Each takes a source of random coefficients and a seed.
FAMILIES: dict[str, Callable[[Draw, int], xr.Dataset]] = {
    "heat": lambda draw, seed: systems.heat(diffusivity=draw(0.03, 0.3), seed=seed),
    "advection": lambda draw, seed: systems.advection_diffusion(
        speed=draw(0.5, 2), diffusivity=draw(0.02, 0.1), seed=seed
    ),
    "burgers": lambda draw, seed: systems.burgers(
        advection=draw(0.6, 1.2), viscosity=draw(0.08, 0.25), seed=seed
    ),
    "kdv": lambda draw, seed: systems.kdv(advection=draw(3, 6), dispersion=draw(0.8, 1.5), seed=seed),
    "kuramoto": lambda draw, seed: systems.kuramoto_sivashinsky(
        advection=draw(0.5, 2), hyperviscosity=draw(0.8, 1.5), seed=seed
    ),
    "fisher": lambda draw, seed: systems.fisher(diffusivity=draw(0.05, 0.3), rate=draw(0.5, 1.5), seed=seed),
    "allen_cahn": lambda draw, seed: systems.allen_cahn(
        diffusivity=draw(0.15, 0.4), rate=draw(0.7, 1.3), seed=seed
    ),
    "cahn_hilliard": lambda draw, seed: systems.cahn_hilliard(mobility=draw(0.6, 1.2), seed=seed),
    "wave": lambda draw, seed: systems.damped_wave(speed=draw(1, 2), damping=draw(0.1, 0.4), seed=seed),
    "schroedinger": lambda draw, seed: systems.nonlinear_schroedinger(dispersion=draw(0.4, 0.8), seed=seed),
    "ginzburg_landau": lambda draw, seed: systems.ginzburg_landau(b=draw(1, 2), c=-draw(0.8, 1.3), seed=seed),
    "fitzhugh_nagumo": lambda draw, seed: systems.fitzhugh_nagumo(
        dimensions=1, recovery=draw(0.2, 0.4), seed=seed
    ),
}


@dataclass(frozen=True)
class Problem:
    name: str
    data: xr.Dataset
    truth: str
    noise: float


def _as_recorded(data: xr.Dataset, random: np.random.Generator) -> xr.Dataset:
    """Often coarser, shorter or cropped, as real records are."""
    frames, points = data.sizes["t"], data.sizes["x"]
    time = slice(0, round(frames * random.choice([1, 1, 0.5, 0.25])), int(random.choice([1, 1, 2])))
    space = slice(0, round(points * random.choice([1, 1, 0.5])), int(random.choice([1, 1, 2])))
    return data.isel(t=time, x=space)


def problems(rounds: int, seed: int = 0) -> Iterator[Problem]:
    """Each round has every family at every noise level: 84 problems."""
    for turn in range(seed, seed + rounds):
        for index, (name, make) in enumerate(FAMILIES.items()):
            random = np.random.default_rng([turn, index])
            clean = make(lambda low, high, random=random: round(random.uniform(low, high), 3), turn)
            for level in NOISE_LEVELS:
                data = systems.add_noise(_as_recorded(clean, random), level, seed=int(random.integers(2**31)))
                yield Problem(name, data, clean.attrs["equation"], level)
