"""Latent fields, on exact solutions and on records from scipy's integrators."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import erfc

import symid
from symid import systems
from symid.cli import main
from symid.simulation import Wall
from symid.systems.scoring import curve_error, score


def holds(model, **truth):
    return all(model.intervals[name][0] < value < model.intervals[name][1] for name, value in truth.items())


def noisy(values, level, seed=0):
    return values + level * np.std(values) * np.random.default_rng(seed).normal(size=np.shape(values))


def drifting_spot(t, x, centre=3.0):
    """u_t = -0.5*u_x + 0.3*u_xx"""
    return np.exp(-((x - centre - 0.5 * t) ** 2) / (1.2 * (t + 1))) / np.sqrt(t + 1)


def spot_table(seed=0, centre=3.0):
    t, x = np.random.default_rng(seed + 9).uniform(0, [6, 10], (400, 2)).T
    return pd.DataFrame({"t": t, "x": x, "u": noisy(drifting_spot(t, x, centre), 0.05, seed)})


@pytest.fixture(scope="module")
def spot():
    return symid.discover(spot_table())


def test_scattered_samples_give_the_law(spot):
    scored = score(spot.to_dict(), "u_t = -0.5*u_x + 0.3*u_xx")
    assert scored.right and scored.error < 0.03 and all(scored.covered)
    assert (spot.status, spot.record.evidence) == ("identified", "latent")
    assert spot.record.noise["u"] == pytest.approx(0.05 * spot_table().u.std(), rel=0.1)


def test_the_reconstruction_is_as_good_as_it_says(spot):
    (fields,) = spot.reconstructions
    error = fields.u - drifting_spot(fields.t, fields.x)
    assert float(abs(error).median()) < 0.3 * spot.record.noise["u"]
    assert 0.4 < float((error / fields.u_std).std()) < 1.6


def edited(model, rhs):
    record = model.to_dict()
    record["equations"][0]["rhs"] = rhs
    return symid.Model.from_dict(record)


def test_held_out_samples_tell_a_right_law_from_a_wrong_one(spot):
    other = spot_table(seed=1, centre=5.0)
    check = symid.Model.from_dict(spot.to_dict()).validate(other)
    assert check.status == "agrees" and check.error < 1.3 * check.noise_floor
    assert check.held_out.sizes["sample"] == 80 and len(check.plot()) == 3
    wrong = edited(spot, "-0.5*u_x + 0.6*u_xx").validate(other)
    assert wrong.status == "disagrees" and "0.5" in wrong.reason and "u_xx" in wrong.reason


def test_an_offset_changes_nothing(spot):
    table = spot_table()
    moved = symid.discover(table.assign(u=table.u + 293, t=table.t + 1e4, x=table.x - 500))
    assert moved.terms.keys() == spot.terms.keys()
    assert moved.intervals["u_xx"] == pytest.approx(spot.intervals["u_xx"], rel=2e-3)


def test_five_frames_of_counts_in_three_dishes():
    x, t = np.arange(40) + 0.5, 6.0 * np.arange(5)

    def rate(_, u):
        return 0.4 * 16 * np.diff(np.r_[u[0], u, u[-1]], 2) + 0.1 * u * (1 - u / 200)

    start = 40 * (1 + np.tanh(abs(np.arange(160) / 4 - 20) - 6))
    mean = solve_ivp(rate, (0, 24), start, "LSODA", t, rtol=1e-8).y.T[:, 2::4].clip(0)
    random = np.random.default_rng(0)
    dishes = [xr.Dataset({"u": (("t", "x"), random.poisson(mean))}, {"t": t, "x": x}) for _ in range(3)]
    ansatz = "u_t = D*u_xx + r*u*(1 - u/K)"
    model = symid.discover(dishes, ansatz)
    assert holds(model, D=0.4, r=0.1) and "counts" in str(symid.discover(dishes, ansatz, evidence="latent"))
    in_dask = symid.discover([dish.chunk() for dish in dishes], ansatz)
    assert in_dask.parameters == pytest.approx(model.parameters)
    assert model.validate(dishes[0]).status == "agrees"


def test_a_declared_wall_narrows_the_interval():
    t, x = xr.DataArray(np.linspace(0.5, 6, 30), dims="t"), xr.DataArray([0.0, 1.5, 3, 4.5], dims="x")
    u = erfc(x / np.sqrt(4 * 0.8 * t))
    data = xr.Dataset({"u": (u.dims, noisy(u.values, 0.05))}, {"t": t, "x": x})
    far = Wall("dirichlet", lambda time: erfc(4.5 / np.sqrt(3.2 * time)))
    free, known = (symid.discover(data, "u_t = D*u_xx", boundary=b) for b in (None, {"x": (1.0, far)}))
    assert holds(free, D=0.8) and holds(known, D=0.8)
    assert np.ptp(known.intervals["D"]) < 0.9 * np.ptp(free.intervals["D"])


def test_a_second_order_law_from_scattered_samples():
    t, x = np.random.default_rng(0).uniform(0, [4, 5], (400, 2)).T
    u = np.exp(-((x - 1.5 * t) ** 2) / 2) - np.sin(1.2 * (x + 1.5 * t)) / 2
    model = symid.discover(pd.DataFrame({"t": t, "x": x, "u": noisy(u, 0.03)}), "u_tt = a*u_xx + b*u_t")
    assert list(model.parameters) == ["a"] and holds(model, a=2.25)


@pytest.mark.long
def test_wells_in_a_plane():
    random = np.random.default_rng(0)
    x, y = (xr.DataArray(places, dims="well") for places in random.uniform(-3, 3, (2, 24)))
    t = xr.DataArray(np.linspace(0, 3, 12), dims="t")
    c = np.exp(-0.125 * t) * np.cos(x / 2) + np.exp(-0.32 * t) * np.sin(0.8 * y)
    data = xr.Dataset({"c": (c.dims, noisy(c.values, 0.03))}, {"t": t, "x": x, "y": y})
    model = symid.discover(data, "c_t = D*laplacian(c)")
    assert model.parameters["D"] == pytest.approx(0.5, rel=0.1)


def test_a_free_curve_from_scattered_samples():
    reaction = systems.reaction_diffusion(lambda u: np.sin(2 * u)).isel(x=slice(100))
    table = reaction.to_dataframe().reset_index().sample(1200, random_state=0)
    model = symid.discover(table.assign(u=noisy(table.u, 0.03)), "u_t = D*u_xx + f(u)")
    assert curve_error(model.to_dict(), "f", lambda u: np.sin(2 * u)) < 0.03


def predator_and_prey():
    t = np.sort(np.random.default_rng(0).uniform(0, 14, 240))
    rate = lambda _, y: [y[0] - 0.5 * y[0] * y[1], 0.4 * y[0] * y[1] - 0.8 * y[1]]  # noqa: E731
    return t, *solve_ivp(rate, (0, 14), [3.0, 1.0], t_eval=t, rtol=1e-9).y


def test_two_series_on_their_own_clocks():
    t, p, q = predator_and_prey()
    odd = np.arange(len(t)) % 2 == 1
    table = pd.DataFrame(
        {"t": t, "p": np.where(odd, noisy(p, 0.05), np.nan), "q": np.where(odd, np.nan, noisy(q, 0.05))}
    )
    model = symid.discover(table, "p_t = a*p - b*p*q; q_t = c*p*q - d*q")
    assert model.record.evidence == "latent"
    assert model.parameters == pytest.approx({"a": 1, "b": 0.5, "c": 0.4, "d": 0.8}, rel=0.05)


def test_a_hidden_predator_is_reconstructed_and_its_scale_named(tmp_path):
    t, p, q = predator_and_prey()
    prey = pd.DataFrame({"t": t, "p": noisy(p, 0.02)})
    model = symid.discover(prey, "p_t = a*p - b*p*q; q_t = c*p*q - d*q")
    assert "The scale of q cannot be determined" in str(model) and "b" not in model.parameters
    assert model.parameters == pytest.approx({"a": 1, "c": 0.4, "d": 0.8}, rel=0.1)
    np.testing.assert_allclose(model.reconstructions[0].q.interp(t=t[1:-1]), 0.5 * q[1:-1], atol=0.12)
    model.save(tmp_path / "model.json")
    assert symid.load_model(tmp_path / "model.json").validate(prey).status == "agrees"


def binding(on, off):
    t, x = np.linspace(0, 8, 33), np.arange(24) * 2 * np.pi / 24
    total = np.ones((33, 24))
    for k in (1, 2, 3):
        matrix = np.array([[-(k**2) - on, off], [on, -off]])
        total += (
            np.outer([(expm(matrix * time) @ [off, on]).sum() / (on + off) for time in t], np.cos(k * x + k))
            / 4
        )
    data = xr.Dataset({"u": (("t", "x"), noisy(total, 0.005))}, {"t": t, "x": x})
    return symid.discover(data, "m_t = D*m_xx - a*m + c*b; b_t = a*m - c*b; u = m + b", periodic="x")


def test_a_measured_sum_gives_slow_binding_rates():
    assert binding(0.6, 0.4).parameters == pytest.approx({"D": 1, "a": 0.6, "c": 0.4}, rel=0.1)


@pytest.mark.slow
def test_fast_binding_shows_only_an_effective_diffusivity():
    model = binding(400, 200)
    assert model.status == "ambiguous"
    assert model.derive("D*c/(a + c)").value == pytest.approx(1 / 3, rel=0.1)


def test_a_misspelt_field_is_not_taken_for_a_hidden_one():
    with pytest.raises(symid.InputError, match="w is not in the data"):
        symid.discover(spot_table().assign(v=lambda table: table.u**2), "w_t = D*w_xx")


def test_refining_keeps_the_terms(burgers):
    data = systems.add_noise(burgers, 0.5)
    first = symid.discover(data, periodic="x")
    refined = symid.Model.from_dict(first.to_dict()).refine(data)
    scored = score(refined.to_dict(), burgers.equation)
    assert scored.right and all(scored.covered) and not refined.record.parameters
    assert (first.record.evidence, refined.record.evidence) == ("weak", "prediction")


@pytest.mark.parametrize("offset", [0, 293])
@pytest.mark.slow
def test_refining_a_curve(offset):
    data = systems.add_noise(
        systems.reaction_diffusion(lambda u: np.sin(2 * u) if not offset else u - u**3), 0.1
    )
    data = data.isel(x=slice(100)) + offset
    first = symid.discover(data)
    refined = first.refine(data)
    truth = (lambda u: (u - offset) - (u - offset) ** 3) if offset else lambda u: np.sin(2 * u)
    (curve,) = refined.record.equations[0].curves
    assert curve.kind == first.record.equations[0].curves[0].kind
    assert curve_error(refined.to_dict(), curve.name, truth) < 0.02


def test_a_wide_plane_is_refused_with_advice():
    with pytest.raises(symid.InputError, match="Crop"):
        symid.discover(systems.swift_hohenberg(), evidence="latent")


def test_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([spot_table(run, 3.0 + run).assign(run=run) for run in (0, 1)]).to_csv("spots.csv", index=False)
    spot_table().to_csv("spot.csv", index=False)
    flags = ["--ansatz", "u_t = c*u_x + D*u_xx", "--json", "--save", "m.json", "--report", "r.html"]
    assert main(["discover", "spots.csv", *flags, "--holdout", "0.2"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [entry["validation"]["status"] for entry in result["files"]] == ["agrees"] * 2
    assert "Latent fields" in (tmp_path / "r.html").read_text()
    assert main(["discover", "spot.csv", *flags[:2], "--refine", "--no-validate", "--fields", "f.nc"]) == 0
    assert main(["validate", "m.json", "spot.csv"]) == 0
    assert main(["simulate", "m.json", "spot.csv", "--until", "7", "--out", "o.nc"]) == 2
    assert main(["simulate", "m.json", "f.nc", "--until", "3", "--out", "o.nc"]) == 0
    last = xr.load_dataset("o.nc").u[-1]
    np.testing.assert_allclose(last, drifting_spot(3, last.x), atol=0.02)


def test_held_out_samples_show_a_term_that_the_law_lacks(spot):
    table = spot_table()
    table["u"] = noisy(drifting_spot(table.t, table.x) * np.exp(-0.04 * table.t), 0.05)
    validation = spot.validate(table)
    assert validation.status == "disagrees" and validation.reason.endswith("lacks, such as u.")


def test_a_loggers_code_among_scattered_samples_is_set_aside():
    table = spot_table()
    table.loc[[7, 90], "u"] = -999
    model = symid.discover(table, "u_t = D*u_xx - c*u_x")
    assert holds(model, D=0.3, c=0.5) and "The value -999 of u" in str(model)


def test_refining_does_not_lift_the_doubt_of_a_search(spot):
    record = spot.to_dict()
    record["equations"][0] |= {"rivals": ["u_t = -0.5*u_x"], "probabilities": [0.7, 0.3]}
    refined = symid.Model.from_dict(record).refine(spot_table())
    assert refined.status == "ambiguous" and "rival: u_t = -0.5*u_x" in str(refined)


@pytest.mark.long
def test_an_exact_record_of_slow_change_is_not_weighed_as_if_its_law_were_rough():
    x, t = np.arange(4, 13) / 16, 0.02 * np.arange(11, 61)
    profile = 4 * x * (1 - x) - 32 / np.pi**3 * np.sin(np.pi * x) * np.exp(-(np.pi**2) * t[:, None])
    data = xr.Dataset({"u": (("t", "x", "y"), profile[:, None] + 0 * x[:, None])}, {"t": t, "x": x, "y": x})
    scored = score(symid.discover(data).to_dict(), "u_t = 8 + u_yy")
    assert scored.right
    assert scored.error < 0.002
