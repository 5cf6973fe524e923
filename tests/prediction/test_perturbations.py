"""Errors of the outer probes, which drive the simulation."""

import numpy as np
import pytest
import xarray as xr

import symid


def holds(model, name, value):
    low, high = model.intervals[name]
    return low < value < high


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_the_noise_of_a_wall_does_not_settle_what_one_rhythm_leaves_open(seed):
    t, x = 0.05 * np.arange(900), np.array([0, 0.1, 0.25, 0.45, 0.7, 1])
    wavenumber = (0.5 - np.sqrt(0.25 + 1.2 * (2j + 0.4))) / 0.6
    u = np.exp(2j * t[:, None] + wavenumber * x).real + 0.01 * np.random.default_rng(seed).normal(
        size=(900, 6)
    )
    model = symid.discover(xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x}), "u_t = D*u_xx - v*u_x - k*u")
    assert model.status == "ambiguous" and "does not settle" in model.reason
    assert holds(model, "D", 0.3) and holds(model, "v", 0.5) and holds(model, "k", 0.4)


def test_four_probes_with_ordinary_gains_give_intervals_that_hold_the_truth(probes):
    models = [
        symid.discover(probes(x=(0, 0.2, 0.5, 1), noise=0.002, seed=seed) * gains, "u_t = D*u_xx")
        for seed, gains in enumerate(1 + 0.015 * np.random.default_rng(0).normal(size=(10, 4)))
    ]
    assert sum(holds(model, "D", 0.3) for model in models) >= 9
    assert max(np.ptp(model.intervals["D"]) for model in models) < 0.05


def test_a_probe_that_swings_is_no_fixed_wall():
    t, x = np.linspace(0, 6, 300)[:, None], np.array([0.08, 0.2, 0.37, 0.55, 0.71, 0.9])
    u = sum(np.cos(2 * n * np.pi * t + n) * np.sin(n * np.pi * x) / n for n in range(1, 4))
    u += 0.2 * np.random.default_rng(1).normal(size=u.shape)
    model = symid.discover(xr.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x}), "u_tt = c*u_xx")
    assert holds(model, "c", 4) and not any("walls were found" in note for note in model.notes)


@pytest.mark.parametrize("dead", [0, 2])
def test_a_dead_probe_is_set_aside_though_its_neighbours_lag(dead, probes):
    data = probes(x=(0, 0.1, 0.5, 0.9, 1), D=0.15)
    data.u[:, dead] = 0.0
    model = symid.discover(data, "u_t = D*u_xx")
    assert holds(model, "D", 0.15) and any(
        f"x = {data.x[dead].item():g} was dead" in note for note in model.notes
    )


@pytest.mark.parametrize("count", [7, pytest.param(14, marks=pytest.mark.slow)])
def test_gains_and_errors_of_position_are_found_and_add_no_term(count, probes):
    random, x = np.random.default_rng(count), np.linspace(0, 1, count)
    gains, shifts = 1 + 0.02 * random.normal(size=count), 0.05 * x[1] * random.normal(size=count)
    model = symid.discover(probes(x=x + shifts, frames=400).assign_coords(x=x) * gains)
    assert model.intervals.keys() == {"u_xx"} and holds(model, "u_xx", 0.3) and model.status == "identified"
    (estimated,) = (effect.values for effect in model.record.instrument if effect.effect == "positions")
    seen = shifts - np.polyval(np.polyfit(x, shifts, 1), x)
    assert np.std(estimated - seen) < 0.7 * np.std(seen)


def test_a_declared_wall_stays_in_place_if_its_probe_has_no_samples():
    t, x = np.linspace(0, 1, 40)[:, None], np.linspace(0, 1, 8)
    u = sum(np.exp(-0.1 * (n * np.pi) ** 2 * t) * np.sin(n * np.pi * x) for n in (1, 2))
    u += 0.005 * np.random.default_rng(0).normal(size=u.shape)
    data = xr.Dataset({"u": (("t", "x"), np.where(x > 0, u, np.nan))}, {"t": t[:, 0], "x": x})
    model = symid.discover(data, "u_t = D*u_xx", boundary="dirichlet", evidence="prediction")
    assert model.parameters["D"] == pytest.approx(0.1, rel=0.01)


def test_a_fit_with_misplaced_probes_converges_on_uneven_times():
    random = np.random.default_rng(0)
    depths = np.linspace(2, 50, 24) + random.uniform(-0.8, 0.8, 24)
    t, true_depths = np.cumsum(random.uniform(0.15, 0.5, 400)), depths + 0.3 * random.normal(size=24)
    field = 0.02 * random.normal(size=(400, 24))
    for period, amplitude in ((24, 6), (12, 1.5), (61, 2), (97, 2)):
        frequency = 2 * np.pi / period
        lags = true_depths * np.sqrt(frequency / 36)
        field += amplitude * np.exp(-lags) * np.cos(frequency * t[:, None] - lags + period)
    model = symid.discover(xr.Dataset({"T": (("t", "z"), field)}, {"t": t, "z": depths}))
    low, high = model.intervals["T_zz"]
    assert model.status == "identified" and low < 18 < high
