"""The simulation of described experiments, against exact solutions."""

import numpy as np
import pytest
from numpy import inf
from scipy.optimize import brentq
from scipy.special import erf, erfc, erfcx, exp1, ive

HALF_LINE, LINE = {"x": (0, inf)}, {"x": (-inf, inf)}
T = np.array([0.1, 0.5, 2.0])


def test_theis(solve):
    r, walls = np.array([0.3, 1, 4]), {"r": ("r*u_r = -2", "u = 0")}
    u = solve("u_t = laplacian(u)", T, {"r": r}, "polar", initial=0, domain={"r": (0, inf)}, boundary=walls).u
    assert u.values == pytest.approx(exp1(r**2 / (4 * T[:, None])), abs=3e-4)


def test_ogata_and_banks_with_a_pulse(solve):
    x, t = np.array([10.0, 30.0]), np.linspace(1, 200, 40)[:, None]

    def step(t):
        spread = np.sqrt(0.4 * np.maximum(t, 1e-9))
        behind, ahead = (x - t / 4) / spread, (x + t / 4) / spread
        return (erfc(behind) + np.exp(-(behind**2)) * erfcx(abs(ahead))) / 2 * (t > 0)

    walls = {"x": ("u = Heaviside(30 - t)", "neumann")}
    u = solve("u_t = 0.1*u_xx - u_x/4", t[:, 0], {"x": x}, initial=0, domain=HALF_LINE, boundary=walls).u
    assert u.values == pytest.approx(step(t) - step(t - 30), abs=1e-4)


def test_soumpasis(solve):
    ansatz, state = "c_t = laplacian(c); u = mean(c, r < 1)", "Heaviside(r - 1)"
    u = solve(ansatz, T, {"r": [0, 1]}, "polar", initial=state, domain={"r": (0, inf)}).u
    assert u.values == pytest.approx(ive(0, 0.5 / T) + ive(1, 0.5 / T), abs=1e-4)


@pytest.mark.parametrize(
    "step", ["Heaviside(x - 1)", "Piecewise((0, x < 1), (1, True))", "(1 + sign(x - 1))/2"]
)
def test_the_error_function(solve, step):
    x = np.linspace(-3, 5, 17)
    u = solve("u_t = u_xx", T, {"x": x}, initial=step, domain=LINE).u
    assert u.values == pytest.approx((1 + erf((x - 1) / np.sqrt(4 * T[:, None]))) / 2, abs=1e-4)


@pytest.mark.parametrize(("domain", "images"), [(LINE, 1), (HALF_LINE, 2)])
def test_a_point_release_keeps_its_whole_mass(solve, domain, images):
    x, t = np.linspace(0, 4, 9), T[:, None]
    u = solve("u_t = u_xx", T, {"x": x}, initial="3*DiracDelta(x)", domain=domain).u
    assert u.values == pytest.approx(
        3 * images * np.exp(-(x**2) / (4 * t)) / np.sqrt(4 * np.pi * t), abs=2e-3
    )


@pytest.mark.parametrize(("geometry", "dimensions"), [("polar", 2), ("spherical", 3)])
def test_a_point_release_at_the_centre(solve, geometry, dimensions):
    r, t = np.array([0, 1, 2]), T[1:, None]
    u = solve(
        "u_t = laplacian(u)", T[1:], {"r": r}, geometry, initial="DiracDelta(r)", domain={"r": (0, inf)}
    ).u
    assert u.values == pytest.approx(
        np.exp(-(r**2) / (4 * t)) / (4 * np.pi * t) ** (dimensions / 2), rel=1e-3
    )


def test_a_short_smooth_pulse_is_not_passed_over(solve):
    walls = {"x": ("u_x = -exp(-pi*(t - 50)**2/0.01)", "neumann")}
    u = solve("u_t = u_xx", [100], {"x": [0.5]}, initial=0, domain={"x": (0, 1)}, boundary=walls).u
    assert u.item() == pytest.approx(0.1, rel=1e-3)


def test_a_full_reservoir_drains_into_an_empty_medium(solve):
    state, walls = "Piecewise((1, x <= 0), (0, True))", {"x": ("u_t = u_x", "neumann")}
    u = solve("u_t = u_xx", T, {"x": [0]}, initial=state, domain=HALF_LINE, boundary=walls).u
    assert u.values[:, 0] == pytest.approx(erfcx(np.sqrt(T)), abs=2e-3)


def test_the_flux_into_a_ball(solve):
    ansatz, n = "c_t = laplacian(c); u = at(c_r, r=1)", np.arange(1, 50)
    walls = {"r": ("neumann", "c = 1")}
    u = solve(ansatz, T / 5, {"r": [0, 1]}, "spherical", initial=0, domain={"r": (0, 1)}, boundary=walls).u
    assert u.values == pytest.approx(2 * np.exp(-((n * np.pi) ** 2) * T[:, None] / 5).sum(axis=1), abs=2e-3)


def test_a_lag_of_a_mean(solve):
    ansatz = "c_t = c_xx - c; u_t/2 = mean(c) - u"
    u = solve(ansatz, T, {"x": [0, 1]}, initial={"c": "1 + cos(pi*x)", "u": 0}, domain={"x": (0, 1)}).u
    assert u.values == pytest.approx(2 * (np.exp(-T) - np.exp(-2 * T)), abs=1e-4)


def test_a_cantilever_rings_in_its_first_mode(solve):
    k = brentq(lambda k: np.cos(k) * np.cosh(k) + 1, 1, 2)
    ratio, x = (np.cosh(k) + np.cos(k)) / (np.sinh(k) + np.sin(k)), np.linspace(0, 1, 6)
    mode = f"cosh({k}*x) - cos({k}*x) - {ratio}*(sinh({k}*x) - sin({k}*x))"
    walls = {"x": ("u = 0; u_x = 0", "u_xx = 0; u_xxx = 0")}
    u = solve("u_tt = -u_xxxx", T, {"x": x}, initial=mode, domain={"x": (0, 1)}, boundary=walls).u
    shape = np.cosh(k * x) - np.cos(k * x) - ratio * (np.sinh(k * x) - np.sin(k * x))
    assert u.values == pytest.approx(np.cos(k**2 * T[:, None]) * shape, abs=3e-4)


def test_a_capacity_is_the_inverse_of_a_nonlinear_flux(solve):
    """With w = exp(u), this law is w_t = (w_x/w)_x, which 2(t + 1)/(x + 2)**2 solves."""
    x, walls = np.linspace(0, 1, 5), "u = log(2*(t + 1)/(x + 2)**2)"
    for ansatz in ("diff(exp(u), t) = u_xx", "exp(u)*u_t = u_xx"):
        u = solve(ansatz, T, {"x": x}, initial="log(2/(x + 2)**2)", domain={"x": (0, 1)}, boundary=walls).u
        assert u.values == pytest.approx(np.log(2 * (T[:, None] + 1) / (x + 2) ** 2), abs=1e-4)


def test_two_layers_carry_one_flux(solve):
    x, ansatz = np.array([0.25, 0.5, 0.75]), "0 = diff((1 + 3*Heaviside(x - 0.5))*u_x, x)"
    u = solve(ansatz, [0], {"x": x}, domain={"x": (0, 1)}, boundary={"x": ("u = 0", "u = 1")}).u
    assert u.values[0] == pytest.approx([0.4, 0.8, 0.9], abs=2e-3)


def test_a_radiating_wall(solve):
    walls = {"x": ("u = 2", "u_x = -u**4")}
    u = solve("u_xx = 0", [0], {"x": [1]}, domain={"x": (0, 1)}, boundary=walls).u
    assert u.item() == pytest.approx(1, abs=1e-6)


def test_a_plane_with_a_periodic_axis(solve):
    places, domain = (
        {"x": np.linspace(0, 6, 7), "y": np.linspace(0, 1, 5)},
        {"x": (0, 2 * np.pi), "y": (0, 1)},
    )
    walls = {"x": "periodic", "y": ("u = sin(x)", "u_y = -u")}
    u = solve("laplacian(u) = 0", [0], places, domain=domain, boundary=walls).u
    assert u.values[0] == pytest.approx(np.outer(np.sin(places["x"]), np.exp(-places["y"])), abs=1e-4)


def test_a_blow_up_is_reported_with_the_frames_before_it(solve):
    result = solve("u_t = u_xx + u**2", [0.5, 2], {"x": [0, 1]}, initial=1, domain={"x": (0, 1)})
    assert result.attrs["status"] == "diverged"
    assert result.u.values == pytest.approx(np.full((1, 2), 2), rel=1e-3)
