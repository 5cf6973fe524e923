"""Records that cannot be differentiated: random samples, few frames, few probes, and hidden fields.

Each has its law in attrs["equation"], or is a list of runs that have.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from problems import FAMILIES
from scipy.integrate import solve_ivp
from scipy.special import erfc

from symid import systems

Random = np.random.Generator

REAL_FAMILIES = [name for name in FAMILIES if name not in ("schroedinger", "ginzburg_landau")]
SAMPLINGS = ("random samples", "few frames", "few probes", "own clocks", "moving points")


def _at(clean: xr.Dataset, t: np.ndarray, x: np.ndarray) -> xr.Dataset:
    """The samples at these indices of the grid."""
    picked = clean.isel(t=xr.DataArray(t, dims="sample"), x=xr.DataArray(x, dims="sample"))
    return picked.assign_attrs(clean.attrs)


def _noisy(samples: xr.Dataset, clean: xr.Dataset, level: float, random: Random) -> xr.Dataset:
    noise = {
        n: level * float(clean[n].std()) * random.normal(size=values.shape) for n, values in samples.items()
    }
    return samples.copy(data={name: values.values + noise[name] for name, values in samples.items()})


def random_samples(clean: xr.Dataset, count: int, level: float, random: Random) -> xr.Dataset:
    """So many points of a grid, with noise of this share of the whole field's spread."""
    shape = clean.sizes["t"], clean.sizes["x"]
    places = np.unravel_index(random.choice(np.prod(shape), count, replace=False), shape)
    return _noisy(_at(clean, *places), clean, level, random)


def _spread_over(size: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, size - 1, count).round().astype(int))


def _sampled(clean: xr.Dataset, sampling: str, level: float, random: Random) -> xr.Dataset:
    frames, points = clean.sizes["t"], clean.sizes["x"]
    probes = np.sort(_spread_over(points - 4, random.integers(7, 12)) + random.integers(4))
    match sampling:
        case "random samples":
            return random_samples(clean, int(300 * 10 ** random.random()), level, random)
        case "few frames":
            samples = clean.isel(t=_spread_over(frames, random.integers(4, 9)), x=slice(None, None, 2))
        case "few probes":
            samples = clean.isel(x=probes)
        case "own clocks":
            t = [random.choice(frames, frames // 3, replace=False) for _ in probes]
            samples = _at(clean, np.concatenate(t), np.repeat(probes, frames // 3))
        case _:
            t = np.tile(np.arange(frames), (len(probes), 1))
            swing = np.sin(random.uniform(2, 9, (len(t), 1)) * t / frames + random.uniform(0, 7, (len(t), 1)))
            x = np.clip(probes[:, None] + (points / 8 * swing).round().astype(int), 0, points - 1)
            samples = _at(clean, t.ravel(), x.ravel())
    return _noisy(samples, clean, level, random)


class SparseRecord(NamedTuple):
    family: str
    sampling: str
    noise: float
    data: xr.Dataset


def sparse_records(family: str, turn: int) -> Iterator[SparseRecord]:
    """A few features of one law, with open edges, once for each way of sampling, at 1 to 20% noise."""
    for index, sampling in enumerate(SAMPLINGS):
        random = np.random.default_rng([turn, index, *family.encode()])
        clean = FAMILIES[family](
            lambda low, high, generator=random: round(generator.uniform(low, high), 3),
            int(random.integers(999)),
        )
        clean, level = _few_features(clean), 0.01 * 20 ** random.random()
        yield SparseRecord(family, sampling, level, _sampled(clean, sampling, level, random))


def _few_features(clean: xr.Dataset) -> xr.Dataset:
    """The liveliest stretch of at most two wavelengths and two periods, by the field's own slopes."""
    for axis in ("x", "t"):
        u = clean.u
        period = 2 * np.pi * float((u - u.mean(axis)).std() / np.sqrt((u.diff(axis) ** 2).mean()))
        size = min(round(2 * period), clean.sizes[axis])
        activity = (u.diff("t") ** 2).mean([other for other in u.dims if other != axis]).values
        start = int(np.convolve(activity, np.ones(size - 1), "valid").argmax())
        clean = clean.isel({axis: slice(start, start + size)})
    return clean


def short_chaos(seed: int) -> xr.Dataset:
    """About three wavelengths of the Kuramoto-Sivashinsky equation."""
    return systems.kuramoto_sivashinsky(length=27.0, points=128, duration=50.0, frames=201, seed=seed)


def scratch_assay(seed: int) -> list[xr.Dataset]:
    """Three dishes, counted in 38 strips of 50 um at five times. A full strip holds 120 cells."""
    diffusivity, rate, capacity, area, fine = 600.0, 0.05, 1700.0, 0.0715, 5
    x, times = 10 * np.arange(38 * fine) + 5.0, 12.0 * np.arange(5)

    def growth(_: float, u: np.ndarray) -> np.ndarray:
        return diffusivity * np.diff(np.r_[u[0], u, u[-1]], 2) / 100 + rate * u * (1 - u / capacity)

    start = 350 * (2 + np.tanh((x - 1250) / 50) - np.tanh((x - 650) / 50))
    dense = solve_ivp(growth, times[[0, -1]], start, "LSODA", times, rtol=1e-8).y.T
    expected = area * dense.reshape(len(times), -1, fine).mean(axis=2).clip(0)
    law = {"equation": f"u_t = {diffusivity}*u_xx + {rate}*u - {rate / capacity}*u**2"}
    coordinates, random = {"t": times, "x": x[fine // 2 :: fine]}, np.random.default_rng(seed)
    return [
        xr.Dataset({"u": (("t", "x"), random.poisson(expected) / area)}, coordinates, law) for _ in range(3)
    ]


def spreading_step() -> xr.Dataset:
    """Five frames at times that grow by equal factors."""
    t, x = xr.DataArray(np.geomspace(0.1, 10, 5), dims="t"), xr.DataArray(np.arange(101) / 10, dims="x")
    return xr.Dataset({"u": erfc(x / np.sqrt(4 * t))}, {"t": t, "x": x}, {"equation": "u_t = u_xx"})


def wells(seed: int) -> xr.Dataset:
    """A plume passes 35 wells, which are read 60 times."""
    random = np.random.default_rng(seed)
    x, y = (xr.DataArray(places, dims="well") for places in random.uniform([0, -8], [40, 8], (35, 2)).T)
    t = xr.DataArray(np.linspace(10, 60, 60), dims="t")
    plume = 100 / t * np.exp(-((x - t / 2) ** 2 + y**2 / 0.3) / (4 * t))
    law = {"equation": "c_t = -0.5*c_x + c_xx + 0.3*c_yy"}
    return xr.Dataset({"c": plume + 0.02 * random.normal(size=plume.shape)}, {"t": t, "x": x, "y": y}, law)


def buried_probes(seed: int) -> xr.Dataset:
    """24 thermistors in soil for ten days, each on its own clock."""
    random, diffusivity = np.random.default_rng(seed), 18.0
    z = np.linspace(2, 50, 24) + random.uniform(-0.8, 0.8, 24)
    t = np.cumsum(random.uniform(0.15, 0.5, (720, 1)), axis=0) + random.uniform(0, 0.1, 24)
    temperature = 12 + 0.02 * random.normal(size=t.shape)
    for hours, size in {24: 6, 12: 1.5, 8: 0.5, 61: 2, 97: 2, 170: 3}.items():
        pace = 2j * np.pi / hours
        temperature += (size * np.exp(pace * t - np.sqrt(pace / diffusivity) * z + 6j * random.random())).real
    places = {"t": ("sample", t.ravel()), "z": ("sample", np.tile(z, len(t)))}
    return xr.Dataset(
        {"u": ("sample", temperature.ravel())}, places, {"equation": f"u_t = {diffusivity}*u_zz"}
    )
