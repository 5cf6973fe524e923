"""The fit by prediction as users meet it: through discover, validate, refine and compare."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

import symid
from symid import systems


def holds(model, truth):
    return all(model.intervals[name][0] < value < model.intervals[name][1] for name, value in truth.items())


@pytest.mark.parametrize(
    ("law", "truth"),
    [({}, {"u_xx": 0.3}), ({"k": 0.4}, {"u_xx": 0.3, "u": -0.4}), ({"v": 1.5}, {"u_xx": 0.3, "u_x": -1.5})],
)
def test_a_long_log_gives_its_law_of_transport(law, truth, probes):
    model = symid.discover(data := probes(frames=700, **law))
    assert model.terms.keys() == truth.keys() and holds(model, truth) and model.status == "identified"
    assert model.record.evidence == "prediction" and model.validate(data).status == "agrees"


def test_a_longer_log_narrows_the_interval(probes):
    short, long = (np.ptp(symid.discover(probes(frames=n)).intervals["u_xx"]) for n in (600, 5400))
    assert 0.25 < long / short < 0.5


def test_runs_that_differ_set_the_interval_of_a_rough_law(probes):
    truths = 0.27, 0.3, 0.33, 0.31
    model = symid.discover([probes(D=D, seed=n) for n, D in enumerate(truths)], "u_t = D*u_xx")
    student = 3.182 * np.std(truths, ddof=1) / 2
    assert model.status == "approximate" and "scatter between runs" in str(model)
    assert np.ptp(model.intervals["D"]) / 2 == pytest.approx(student, rel=0.15)


def test_a_declared_law_keeps_what_matters_and_names_what_it_lacks(probes):
    model = symid.discover(probes(k=0.4), "u_t = D*u_xx - v*u_x - k*u")
    assert model.record.equations[0].dropped == ["-u_x"] and holds(model, {"D": 0.3, "k": 0.4})
    lacking = symid.discover(probes(v=0.5), "u_t = D*u_xx")
    assert lacking.status == "approximate" and lacking.record.equations[0].missing == ["u_x"]


def test_the_offsets_of_probes_do_not_hide_a_missing_source(probes):
    data = probes(x=np.linspace(0, 1, 6))
    heated = data + 0.1 * data.x * (1 - data.x)  # the steady response to an even source
    lacking = symid.discover(heated, "u_t = D*u_xx")
    assert lacking.status == "approximate" and lacking.record.equations[0].missing == ["1"]
    offsets = xr.DataArray(0.02 * np.random.default_rng(0).normal(size=6), dims="x")
    assert symid.discover(data + offsets, "u_t = D*u_xx").status == "identified"


def test_a_left_side_without_a_field_is_refused(probes):
    with pytest.raises(symid.InputError, match="The left side a/b must hold"):
        symid.discover(probes().isel(x=0, drop=True), "a/b = -k*u")


def test_constants_may_be_fixed_or_bounded(probes):
    data, ansatz = probes(k=0.4), "u_t = D*u_xx - k*u"
    assert symid.discover(data, ansatz, constants={"k": 0.4}).parameters == pytest.approx(
        {"D": 0.3}, rel=0.005
    )
    bounded = symid.discover(data, ansatz, constants={"k": (0, 0.2)})
    assert bounded.parameters["k"] == 0.2 and bounded.status == "approximate"


def test_a_model_is_saved_validated_and_drawn_like_any_other(probes, tmp_path):
    model = symid.discover(data := probes(), "u_t = D*u_xx")
    model.save(tmp_path / "model.json")
    again = symid.load_model(tmp_path / "model.json")
    assert again.to_dict() == model.to_dict() and again.derive("2*D").value == 2 * model.parameters["D"]
    forecast = again.validate(data, span=(10, 15))
    assert forecast.status == "agrees" and forecast.error == pytest.approx(forecast.noise_floor, rel=0.2)
    assert "times the term" in again.validate(probes(D=0.33)).reason
    (fields,) = model.reconstructions
    errors = (fields.u - probes(fields.x, noise=0).u) / fields.u_std
    assert 0.5 < errors.std() < 2 and forecast.plot().size


def test_a_source_with_a_width_does_not_cost_the_diffusion():
    x, t = np.arange(100) + 0.5, np.linspace(0, 600, 40)

    def rate(_, u):
        return 2 * np.diff(np.r_[u[0], u, u[-1]], 2) - 0.004 * u + np.exp(-((x - 30) ** 2) / 72)

    u = solve_ivp(rate, (0, 600), 0 * x, "LSODA", t, rtol=1e-8).y.T
    data = systems.add_noise(xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x}), 0.1)
    model = symid.discover(data, "u_t = D*u_xx - k*u + A*exp(-(x - m)**2/(2*w**2))", evidence="prediction")
    assert model.parameters == pytest.approx({"D": 2, "k": 0.004, "A": 1, "m": 30, "w": 6}, rel=0.1)


def test_compare_ranks_laws_of_probes_by_prediction(probes):
    ranking = symid.compare(probes(k=0.4), {"drift": "u_t = D*u_xx - v*u_x", "leak": "u_t = D*u_xx - k*u"})
    assert ranking.winner == ranking.by_forecast[0] == "leak" and ranking.none < 0.05


def test_no_law_is_identified_against_its_own_simulation():
    t, x = np.arange(600)[:, None] / 100, np.linspace(0, 1, 50)
    # The weak form sees only the slow mode of this beam, which a row of springs fits.
    u = sum(np.cos(2 * n**2 * np.pi * t) * np.sin(n * np.pi * x) / n**4 for n in (1, 3))
    data = systems.add_noise(xr.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x}), 0.005)
    springs = symid.discover(data, "u_tt = -k*u")
    assert springs.status == "approximate" and springs.validate(data).status == "disagrees"


@pytest.mark.parametrize(
    ("data", "ansatz", "words"),
    [
        (lambda: systems.heat().to_dataframe().reset_index().iloc[::97], None, "on a grid"),
        (systems.heat, "u_t = D*u_xx + f(u)", "no free curve"),
    ],
)
def test_what_cannot_be_fitted_by_prediction_is_refused(data, ansatz, words):
    with pytest.raises(symid.InputError, match=words):
        symid.discover(data(), ansatz, evidence="prediction")


def test_a_river_bed_gives_conduction(public_data):
    values = pd.read_csv(public_data / "streambed.csv", skiprows=1).iloc[8:1434, 2:6].to_numpy(float)
    axes = {"t": np.arange(len(values)) / 4, "z": [10.0, 20.0, 30.0, 40.0]}
    model = symid.discover(xr.Dataset({"T": (("t", "z"), values)}, axes))
    assert list(model.terms) == ["T_zz"] and 26 < model.intervals["D"][0] < model.intervals["D"][1] < 31


def test_a_cable_keeps_its_leak_beside_the_offsets(public_data):
    files = {node: public_data / "cable" / f"data_V{node}.csv" for node in range(2, 14)}
    model = symid.discover(symid.load_probes(files).isel(t=slice(580, 3000)))
    assert model.terms.keys() == {"u", "u_xx"} and holds(model, {"u_xx": 5.45, "u": -0.129})


def test_the_dishes_of_an_assay_give_the_hand_fit(public_data):
    path = public_data / "scratch" / "CellDensity_14.csv"
    dishes = [symid.load(path, field=f"u=Dens{number}") for number in (1, 2, 3)]
    dishes = [dish.rename({dish.u.dims[1]: "x"}) for dish in dishes]
    model = symid.discover(dishes, "u_t = D*u_xx + r*u*(1 - u/K)")
    assert [model.parameters[name] for name in "Dr"] == pytest.approx([635, 0.053], rel=0.1)
    assert model.intervals["D"][0] > 0 and np.ptp(model.intervals["D"]) / 2 < 1.5 * 345


def test_probes_that_hold_only_noise_settle_nothing(probes):
    models = [symid.discover(probes(noise=1e3, seed=seed), "u_t = D*u_xx") for seed in range(4)]
    assert all(model.status == "none" or "does not settle D" in model.reason for model in models)


def test_a_fractional_power_is_fitted_in_small_units_where_noise_dips_below_zero():
    t, x = np.linspace(0, 4, 6), (np.arange(40) + 0.5) / 40

    def rate(_, u):
        return 0.004 * 40**2 * np.diff(np.r_[u[0], u, u[-1]], 2) + u * (1 - np.abs(u) ** 1.5)

    u = solve_ivp(rate, (0, 4), 0.4 * np.exp(-((x / 0.2) ** 2)), t_eval=t, rtol=1e-8, atol=1e-10).y.T
    u = 2e-3 * (u + 0.01 * np.random.default_rng(0).normal(size=u.shape))
    data = xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x})
    model = symid.discover(data, "u_t = D*u_xx + r*u*(1 - (u/K)**m)", boundary="neumann")
    assert model.record.evidence == "prediction" and "e-100" not in str(model)
    assert model.parameters == pytest.approx({"D": 0.004, "r": 1, "K": 2e-3, "m": 1.5}, rel=0.15)


@pytest.mark.parametrize(("second", "metre"), [(1e7, 1), (1e-7, 1), (1e6, 1e-6)])
def test_the_units_of_time_and_length_change_nothing(second, metre, probes):
    data = probes()
    scaled = data.assign_coords(t=data.t * second, x=data.x * metre)
    usual, other = (np.array(symid.discover(d, "u_t = D*u_xx").intervals["D"]) for d in (data, scaled))
    assert other * second / metre**2 == pytest.approx(usual, rel=1e-4)


def test_an_input_drives_the_simulation(probes):
    data = probes(x=np.linspace(0, 1, 7))
    data["q"] = np.cos(3 * data.t) * np.cos(2 * data.x)
    data["u"] = data.u + (2 * np.exp(3j * data.t) / (3j + 1.2)).real * np.cos(2 * data.x)
    model = symid.discover(data, "u_t = D*u_xx + a*q")
    assert model.record.evidence == "prediction" and model.status == "identified"
    assert model.parameters == pytest.approx({"D": 0.3, "a": 2}, rel=0.005)


@pytest.mark.slow
def test_a_complex_field_is_fitted_by_its_two_parts():
    t, x = np.linspace(0, 1.5, 60)[:, None], np.linspace(-3, 3, 25)
    # The bound pair of solitons of Satsuma and Yajima.
    u = 4 * np.exp(0.5j * t) * (np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x))
    u /= np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t)
    u += 0.05 * np.random.default_rng(0).normal(size=(*u.shape, 2)) @ [1, 1j]
    data = xr.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x})
    model = symid.discover(data, "u_t = I*a*u_xx + I*b*Abs(u)**2*u", evidence="prediction")
    assert model.parameters == pytest.approx({"a": 0.5, "b": 1}, rel=0.015) and model.status == "identified"
    assert model.record.noise["u"] == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_large_offsets_hide_neither_advection_nor_a_leak(seed, probes):
    data = probes(x=np.linspace(0, 1, 8), frames=520, v=0.4, k=0.3, seed=seed)
    model = symid.discover(data + xr.DataArray(0.1 * np.random.default_rng(seed).normal(size=8), dims="x"))
    assert model.terms.keys() == {"u_xx", "u_x", "u"}
    assert np.mean(model.intervals["u_x"]) == pytest.approx(-0.4, rel=0.03)


def test_coarse_frames_of_a_wave_are_refitted_whatever_else_is_in_doubt():
    random, x, t = np.random.default_rng(0), np.arange(96) / 16, np.linspace(0, 2.4, 21)[:, None]
    phases = [
        2 * np.pi * m * (x + sign * 2 * t) / 6 + random.uniform(0, 7) for m in range(1, 7) for sign in (1, -1)
    ]
    u = sum(random.normal() * np.cos(phase) for phase in phases)
    data = xr.Dataset(
        {"u": (("t", "x"), u + 0.02 * u.std() * random.normal(size=u.shape))}, {"t": t[:, 0], "x": x}
    )
    assert symid.discover(data).terms == pytest.approx({"u_xx": 4}, rel=2e-3)


@pytest.mark.parametrize(("seed", "count"), [(4, 3), (5, 4)])
@pytest.mark.long
def test_probes_that_walk_independently_have_no_law(seed, count):
    walks = 20 + 0.1 * np.random.default_rng(seed).normal(size=(200, count)).cumsum(axis=0)
    data = xr.Dataset({"T": (("t", "x"), walks)}, {"t": 10.0 * np.arange(200), "x": 5.0 * np.arange(count)})
    assert symid.discover(data).status == "none"
