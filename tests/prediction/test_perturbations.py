"""Errors of the outer probes and of the first frame, which drive the simulation."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from scipy.integrate import solve_ivp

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
    assert model.terms.keys() == {"u_xx"} and holds(model, "u_xx", 0.3) and model.status == "identified"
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


def colonies(points, axes, D):
    """Five frames of Fisher's law between closed walls, with r = 4 and K = 1, binned from a finer grid."""
    x, t = (np.arange(2 * points) + 0.5) / (2 * points), np.linspace(0, 1, 5)
    grid = np.stack(np.meshgrid(*[x] * axes, indexing="ij"), axis=-1)
    start = 0.04 + sum(0.7 * np.exp(-np.sum((grid - c) ** 2, axis=-1) / 0.004) for c in (0.3, 0.7))

    def rate(_, u):
        bend = ndimage.laplace(u.reshape(start.shape), mode="nearest").ravel() * len(x) ** 2
        return D * bend + 4 * u * (1 - u)

    u = solve_ivp(rate, (0, 1), start.ravel(), t_eval=t, rtol=1e-6).y.T.reshape(5, *start.shape)
    fine = xr.Dataset({"u": (("t", *"xy"[:axes]), u)}, {"t": t} | dict.fromkeys("xy"[:axes], x))
    return fine.coarsen(dict.fromkeys("xy"[:axes], 2)).mean()


FISHER = "u_t = D*laplacian(u) + r*u*(1 - u/K)"


@pytest.mark.slow
def test_the_noise_of_a_first_frame_neither_hides_diffusion_nor_picks_the_wrong_law():
    laws = {"Fisher": FISHER, "porous": "u_t = D*diff(u/K*u_x, x) + r*u*(1 - u/K)"}
    records = [symid.systems.add_noise(colonies(34, 1, 0.003), 0.3, seed=seed) for seed in range(6)]
    rankings = [symid.compare(record, laws) for record in records]
    assert all(ranking.winner != "porous" for ranking in rankings)
    assert sum(holds(ranking["Fisher"], "D", 0.003) for ranking in rankings) >= 5


@pytest.mark.slow
def test_a_few_counts_in_each_pixel_give_intervals_that_hold_the_diffusivity():
    clean = 12 * colonies(24, 2, 0.002)
    for seed in range(3):
        counts = clean.copy(data={"u": 1.0 * np.random.default_rng(seed).poisson(clean.u)})
        assert holds(symid.discover(counts, FISHER, boundary="neumann", evidence="prediction"), "D", 0.002)


def test_offsets_that_happen_to_look_small_still_widen_the_ambient_level(probes):
    misses = []
    for seed in range(4):
        offsets = 0.05 * np.random.default_rng(seed).normal(size=5)
        model = symid.discover(probes(k=0.4, seed=seed) + offsets, "u_t = D*u_xx - k*(u - a)")
        misses.append(2 * abs(model.parameters["a"]) / np.ptp(model.intervals["a"]))
    assert max(misses) < 1.5


@pytest.mark.slow
def test_a_term_that_coarse_frames_feign_is_pruned_by_prediction():
    t, x = 4.0 * np.arange(19), (np.arange(171) + 0.5) * 1900 / 171
    start = 500 - 250 * (np.tanh((x - 600) / 60) - np.tanh((x - 1250) / 60))

    def rate(_, u):
        return 900 * ndimage.laplace(u, mode="nearest") / (x[1] - x[0]) ** 2 + 0.06 * u * (1 - u / 1700)

    u = solve_ivp(rate, (0, 72), start, t_eval=t, rtol=1e-8).y.T[:, 1::3]
    u += 25 * np.random.default_rng(1).normal(size=u.shape)
    model = symid.discover(xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x[1::3]}))
    assert {*model.terms} == {"u", "u**2", "u_xx"} and holds(model, "u_xx", 900)
