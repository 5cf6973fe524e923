"""Described experiments as users meet them, on exact solutions and on records of scipy's integrators."""

import numpy as np
import pytest
import xarray as xr
from numpy import inf
from scipy.integrate import solve_ivp
from scipy.special import erf, erfc, erfcx

import symid

COLUMN = {"initial": 0, "domain": {"x": (0, inf)}, "boundary": {"x": ("u = 1", "neumann")}}


def assert_holds(model, **truth):
    """Within one and a half half-widths, which chance exceeds three times in a thousand."""
    for name, value in truth.items():
        low, high = model.intervals[name]
        assert abs(model.parameters[name] - value) < 0.75 * (high - low) < 0.2 * abs(value), name


@pytest.fixture(scope="module")
def outlet(noisy):
    t = np.linspace(1, 60, 150)
    behind, ahead = ((12 + sign * 0.5 * t) / np.sqrt(4 * 0.3 * t) for sign in (-1, 1))
    return noisy((erfc(behind) + np.exp(-(behind**2)) * erfcx(ahead)) / 2, t=t).assign_coords(x=12.0)


@pytest.fixture(scope="module")
def column(outlet):
    stated = outlet.assign_coords(t=outlet.t.assign_attrs(units="min"), x=outlet.x.assign_attrs(units="cm"))
    return symid.discover(stated, "u_t = D*u_xx - v*u_x - k*u", **COLUMN)


@pytest.fixture(scope="module")
def slab(noisy):
    t, x, k = np.linspace(0, 10, 40), np.linspace(0, 1, 8), 1.07687
    return noisy(4.5 - 3 * x - 4 * np.cos(k * x) * np.exp(-0.1 * k**2 * t[:, None]), t=t, x=x)


def test_one_probe_gives_the_law_and_drops_a_needless_term(column):
    assert_holds(column, D=0.3, v=0.5)
    assert (column.status, column.record.equations[0].dropped) == ("identified", ["-k*u"])
    assert (column.units["D"], column.units["v"]) == ("cm^2/min", "cm/min")


def test_the_description_is_printed_typeset_and_saved(column, outlet, tmp_path):
    column.save(tmp_path / "model.json")
    loaded = symid.load_model(tmp_path / "model.json")
    assert loaded.text()[1:] == ["u = 1 at x = 0", "u_x = 0 at x = inf", "u = 0 at t = 0"]
    assert r"u = 1 \quad \text{at } x = 0" in loaded.latex(symbols=True).replace("&", "")
    assert loaded.validate(outlet).status == "agrees"
    assert loaded.validate(outlet, boundary={"x": ("u = 1.1", "neumann")}).status == "disagrees"
    simulated = loaded.simulate(t=outlet.t.values, places={"x": [12]})
    assert float((simulated.u.squeeze("x") - outlet.u).std()) < 0.012 * float(outlet.u.std())


@pytest.mark.long
def test_a_wrong_law_is_not_identified_and_loses_a_comparison(outlet):
    comparison = symid.compare(outlet, {"right": "u_t = D*u_xx - v*u_x", "wrong": "u_t = D*u_xx"}, **COLUMN)
    assert comparison.winner == "right"
    assert comparison["wrong"].status == "approximate"


def test_without_an_ansatz_the_terms_are_found(outlet):
    assert list(symid.discover(outlet, **COLUMN).intervals) == ["u_x", "u_xx", "D", "v"]


def test_constants_that_cannot_be_separated_give_their_combinations(outlet):
    model = symid.fit(outlet, "R*u_t = D*u_xx - v*u_x", **COLUMN).closed_form()
    assert model.status == "ambiguous" and "cannot separate D, R, v" in model.reason
    assert_holds(model, **{"D/R": 0.3})
    assert model.derive("v/R").interval == pytest.approx((0.5, 0.5), rel=0.01)


def test_constants_in_the_walls_despite_spikes_and_codes(slab):
    flawed = slab.copy(deep=True)
    flawed.u[[5, 20, 30], 3] += xr.DataArray([0.5, -999, np.nan], dims="t")
    model = symid.discover(flawed, "u_t = D*u_xx", boundary={"x": ("u_x = -q", "u_x = -h*u")})
    assert model.status == "identified"
    assert_holds(model, D=0.1, q=3, h=2)
    assert (
        symid.discover(slab, "u_t = D*u_xx", boundary={"x": ("u_x = -q", "u_x = 0")}).status != "identified"
    )


def test_a_wall_follows_a_measured_series_in_each_run(noisy):
    t, x, runs = np.linspace(0, 12, 120), np.linspace(0.2, 1, 5), []
    for seed, pace in enumerate([1.0, 2.5]):
        x_all = np.r_[0, x]
        wave = np.exp(1j * pace * t[:, None]) * np.cosh(np.sqrt(1j * pace / 0.4) * (1 - x_all))
        values = 290 + wave.real
        runs.append(noisy(values, seed=seed, t=t, x=x_all).assign(Tw=("t", values[:, 0])))
    model = symid.discover(runs, "u_t = D*u_xx", boundary={"x": ("u = Tw", "neumann")})
    assert model.status == "identified"
    assert_holds(model, D=0.4)


@pytest.fixture(scope="module")
def swinging(noisy):
    """Two probes in kelvin behind a wall at 293 + 2*sin(3*t), and that wall's series with 3% noise."""
    t, x = np.linspace(0, 15, 240), np.array([0, 0.3, 0.6])
    u = 293 + 2 * np.imag(np.exp(3j * t[:, None] - np.sqrt(3j / 0.4) * x))
    state = "293 - 2*exp(-1.93649*x)*sin(1.93649*x)"
    data = noisy(u[:, 1:], t=t, x=x[1:]).assign(Tw=noisy(u[:, 0], 0.03, seed=1, t=t).u)
    return data, {"initial": state, "domain": {"x": (0, 6)}}


@pytest.mark.parametrize(
    "wall", ["u = Tw", "u = 293 + A*sin(w*t)", pytest.param("u = q(t)", marks=pytest.mark.slow)]
)
def test_a_wall_that_is_noisy_or_of_unknown_frequency_or_history(swinging, wall):
    data, options = swinging
    model = symid.discover(data, "u_t = D*u_xx", boundary={"x": (wall, "u = 293")}, **options)
    assert model.status == "identified"
    assert_holds(model, D=0.4)


def test_the_place_of_a_lone_probe_is_saved(outlet):
    series = outlet.drop_vars("x")
    model = symid.discover(series, "u_t = D*u_xx - v*u_x", at={"x": 12}, **COLUMN)
    assert (model.validate(series).status, model.validate(series, at={"x": 11}).status) == (
        "agrees",
        "disagrees",
    )
    assert model.refine(series).parameters == pytest.approx(model.parameters)


def test_a_diffusivity_from_one_profile_has_a_band_around_the_truth(noisy):
    centres = np.linspace(-9.99, 9.99, 1000)

    def rate(_, u):
        return np.diff(np.r_[0, np.diff(u + u**3), 0]) / 0.02**2

    u = solve_ivp(rate, (0, 1), 1.0 * (centres > 0), "LSODA", [1], lband=1, uband=1, rtol=1e-7, atol=1e-9).y
    profile = noisy(u[::14, 0], 0.003, x=centres[::14] + 500)
    model = symid.discover(profile, "u_t = diff(D(u)*u_x, x)", at={"t": 1}, initial="Heaviside(x - x0)")
    (curve,), levels = model.functions, np.array([0.1, 0.5, 0.9])
    value, high = (np.interp(levels, curve.at, values) for values in (curve.value, curve.high))
    assert np.all(abs(value - 1 - 3 * levels**2) < 1.5 * (high - value)) and np.all(high < 1.15 * value)
    assert model.parameters["x0"] == pytest.approx(500, abs=0.02)


@pytest.fixture(scope="module")
def band():
    t, x = np.linspace(0.05, 1.5, 30), np.linspace(-5, 5, 80)
    return (erf((x + 1) / np.sqrt(4 * t[:, None])) - erf((x - 1) / np.sqrt(4 * t[:, None]))) / 2, t, x


def test_an_unknown_response_is_found_up_to_an_affine_map(noisy, band):
    c, t, x = band
    model = symid.discover(noisy(np.sqrt(0.1 + c), t=t, x=x), "c_t = D*c_xx; u = g(c)")
    assert_holds(model, D=1)
    (curve,), levels = model.record.equations[0].curves, np.linspace(0, 0.95, 20)
    inverse = np.interp(np.sqrt(0.1 + levels), curve.value, curve.at)
    assert np.corrcoef(inverse, levels)[0, 1] > 0.9999


@pytest.mark.long
def test_without_an_ansatz_a_response_is_offered_beside_the_nonlinear_law(noisy, band):
    c, t, x = band
    model = symid.discover(noisy(200 * np.exp(-2 * c), 0.003, t=t, x=x))
    assert (model.status, model.text()[1], len(model.rivals)) == ("ambiguous", "u = g(c)", 1)
    assert model.parameters["D"] == pytest.approx(1, rel=0.01)


@pytest.mark.slow
def test_a_growing_front_behind_a_known_response_is_cut_into_windows(noisy):
    x, t = np.linspace(0, 60, 601), np.linspace(0, 20, 60)

    def rate(_, c):
        return 100 * np.diff(np.r_[c[1], c, c[-2]], 2) + c * (1 - c)

    c = solve_ivp(rate, (0, 20), np.exp(-(x**2) / 9), "LSODA", t, lband=1, uband=1, rtol=1e-8, atol=1e-16).y.T
    model = symid.discover(
        noisy(np.exp(-c[:, ::4]), t=t, x=x[::4]), "c_t = D*c_xx + r*c*(1 - c); u = exp(-c)"
    )
    assert "windows" in model.explain()
    assert_holds(model, D=1, r=1)


@pytest.mark.parametrize("axes", ["x", "xy", pytest.param("xyz", marks=pytest.mark.slow)])
def test_a_steady_law_with_a_measured_source(noisy, axes):
    points = dict.fromkeys(axes, np.linspace(0, 1, [0, 100, 24, 12][len(axes)]))
    grid = np.meshgrid(*points.values(), indexing="ij")
    modes = [np.prod([np.sin(k * along + 0.3) for along in grid], axis=0) for k in (2, 4)]
    source = sum((5 + len(axes) * k**2) * mode for k, mode in zip((2, 4), modes, strict=True))
    data = noisy(sum(modes), 0.003, **points).assign(S=(list(axes), source))
    model = symid.discover(data, "laplacian(u) = q*u - S")
    assert model.status == "identified"
    assert_holds(model, q=5)


def test_an_ordinary_model_runs_in_a_described_experiment(slab):
    model = symid.discover(slab, "u_t = D*u_xx")
    walls = {"x": ("u_x = -3", "u_x = -2*u")}
    assert model.validate(slab, boundary=walls).status == "agrees"
    assert model.simulate(0, [500], domain={"x": (0, 1)}, boundary=walls).u[
        0, [0, -1]
    ].values == pytest.approx([4.5, 1.5], abs=1e-3)
    assert_holds(model.refine(slab, boundary={"x": ("u_x = -q", "u_x = -2*u")}), q=3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boundary": {"x": ("u_xx = 0", "u = 0")}}, "at most order 1"),
        ({"boundary": {"x": ("u = 0; u_x = 0", "u = 0")}}, "too many conditions"),
        ({"boundary": {"x": ("w = 0", "u = 0")}}, "says nothing of a field"),
        ({"boundary": {"x": ("u_y = 0", "u = 0")}}, "in a wall along x"),
        ({"boundary": {"x": ("u = 0", "nuemann")}}, "Unknown boundary condition"),
        ({"boundary": {"y": "u = 0"}}, "y"),
        ({"boundary": "u = 0", "ansatz": "u_t = -a*u_xxxx"}, "2 for u at each end"),
        ({"domain": {"x": (0.5, 2)}, "initial": 0}, "beyond the domain"),
        ({"domain": {"x": (0, 9)}}, "Declare the state at t = 0"),
        ({"domain": {"x": (1, 0)}}, "the lower first"),
        ({"initial": "u + 1"}, "cannot depend on u"),
        ({"initial": "import os"}, "in the initial state"),
        ({"initial": {"w": 0}}, "w"),
        ({"initial": 0, "pointwise": True}, "takes no pointwise"),
        ({"initial": 0, "instrument": {"blur": 0.1}}, "takes no blur"),
        ({"initial": 0, "ansatz": "u_t = a*u(t - 1)"}, "delay"),
        ({"initial": 0, "ansatz": "u_t = D*u_xx; c_t = D*c_xx"}, "c is not in the data"),
        ({"initial": 0, "ansatz": "u_xx = q*u"}, "no initial state"),
        ({"ansatz": "c_t = D*c_xx; u = mean(c)"}, "Declare the state"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(slab, options, cause):
    with pytest.raises(symid.InputError, match=cause):
        symid.discover(slab, **{"ansatz": "u_t = D*u_xx", **options})


@pytest.mark.long
def test_a_long_log_with_restless_walls_is_fitted_in_stretches(noisy, monkeypatch):
    monkeypatch.setattr("symid.experiment.cutting.MOST_KNOTS", 400)
    t, x = np.arange(6000.0), np.linspace(0, 1, 5)
    rates = 2 * np.pi / np.array([24, 61, 170.0])[:, None, None]
    waves = np.exp(1j * rates * t[:, None] - np.sqrt(1j * rates / 0.05) * x).real.sum(axis=0)
    model = symid.discover(noisy(waves, t=t, x=x), "R*u_t = u_xx", domain={"x": (0, 1)})
    assert_holds(model, R=20)
    assert "Simulated 8 windows" in model.explain()
