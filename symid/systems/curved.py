"""Diffusion along a radius, and on a sphere."""

import numpy as np
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.special import assoc_legendre_p

from symid.systems.records import equation, record

# The solver's shells are so many times thinner than the record's, which puts its error below 0.05%.
SHELLS_PER_POINT = 5


def radial_colony(
    *, diffusivity: float = 0.5, rate: float = 0.4, dimensions: int = 2, points: int = 80, frames: int = 60
) -> xr.Dataset:
    """Fisher's equation from a spot at the centre of a disc, or in three `dimensions` of a ball."""
    edges, times = np.linspace(0, 20, SHELLS_PER_POINT * points + 1), np.linspace(0, 24, frames)
    radii, volumes = (edges[1:] + edges[:-1]) / 2, np.diff(edges**dimensions) / dimensions

    def change(_: float, u: np.ndarray) -> np.ndarray:
        flux = edges ** (dimensions - 1) * np.pad(np.diff(u), 1) / edges[1]
        return diffusivity * np.diff(flux) / volumes + rate * u * (1 - u)

    start = 0.6 * np.exp(-(radii**2) / 6)
    solved = solve_ivp(change, times[[0, -1]], start, "LSODA", times, lband=1, uband=1, rtol=1e-8, atol=1e-12)
    kept = slice(SHELLS_PER_POINT // 2, None, SHELLS_PER_POINT)
    terms = {"u_rr": diffusivity, "u_r/r": (dimensions - 1) * diffusivity, "u": rate, "u**2": -rate}
    return record(
        {"u": solved.y.T[:, kept]}, times, {"r": radii[kept]}, [equation("u_t", terms)], periodic=False
    )


def heat_on_sphere(*, diffusivity: float = 0.01, modes: int = 7, seed: int = 0) -> xr.Dataset:
    """Spherical harmonics that decay on the unit sphere, within 70 degrees of its equator."""
    times, latitudes, longitudes = np.arange(40) / 10, np.arange(-70.0, 71, 4), np.arange(0.0, 360, 6)
    generator, field = np.random.default_rng(seed), np.zeros((len(times), len(latitudes), len(longitudes)))
    for degree, order in ((n, m) for n in range(1, modes + 1) for m in range(n + 1)):
        northward = assoc_legendre_p(degree, order, np.sin(np.radians(latitudes)), norm=True)[0]
        amplitude, phase = generator.normal(), generator.uniform(0, 2 * np.pi)
        eastward = amplitude * np.cos(order * np.radians(longitudes) + phase)
        field += np.einsum("i,j,k", np.exp(-diffusivity * degree * (degree + 1) * times), northward, eastward)
    law = f"u_t = {diffusivity}*laplacian(u)"
    return record({"u": field}, times, {"lat": latitudes, "lon": longitudes}, [law], periodic=False)
