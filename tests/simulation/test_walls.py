import numpy as np
import pytest
import xarray as xr

from symid.simulation import Wall, simulate
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope

X, T = np.linspace(0, 3, 121), np.linspace(0, 4, 41)


def thermal_wave(t, x):
    return np.exp(-x) * np.cos(2 * t - x)


def run(law, start, low, high):
    return simulate(parse_equations(law, Scope(("u",), ("x",))), start, T, boundary={"x": (low, high)}).u


@pytest.mark.parametrize(
    "low",
    [
        Wall("dirichlet", lambda t: np.cos(2 * t)),
        Wall("neumann", lambda t: np.sin(2 * t) - np.cos(2 * t)),
        Wall("dirichlet", xr.DataArray(np.cos(2 * T), {"t": T})),
    ],
    ids=["value", "slope", "series"],
)
def test_a_wall_that_oscillates_drives_a_thermal_wave(low):
    start = xr.Dataset({"u": ("x", thermal_wave(0, X))}, {"x": X})
    simulated = run("u_t = u_xx", start, low, lambda t: thermal_wave(t, 3))
    np.testing.assert_allclose(simulated, thermal_wave(T[:, None], X), atol=2e-3)


def test_a_wall_that_shakes_a_string():
    start = xr.Dataset({"u": ("x", np.sin(X)), "u_t": ("x", -np.cos(X))}, {"x": X})
    simulated = run("u_tt = u_xx", start, lambda t: np.sin(-t), lambda t: np.sin(3 - t))
    np.testing.assert_allclose(simulated, np.sin(X - T[:, None]), atol=2e-3)


def test_a_wall_whose_series_ends_early_is_noted():
    start = xr.Dataset({"u": ("x", thermal_wave(0, X))}, {"x": X})
    wall = Wall("dirichlet", xr.DataArray(np.cos(2 * T), {"t": T})[:10])
    law = parse_equations("u_t = u_xx", Scope(("u",), ("x",)))
    assert f"to {T[9]:g}: beyond" in simulate(law, start, T, boundary={"x": (wall, "neumann")}).attrs["notes"]
