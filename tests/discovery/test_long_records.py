"""Records of many periods or many tiles, with gaps, drift, and errors that only much data resolves."""

import numpy as np
import pytest
import xarray as xr

import symid
from symid.observation.observations import Experiment
from symid.systems import add_noise

X = np.arange(128) * 2 * np.pi / 128


def record(t, **fields):
    return xr.Dataset(
        {name: (("t", "x"), values) for name, values in fields.items()}, {"t": t.ravel(), "x": X}
    )


def terms_of(model):
    return {term["term"]: term["coefficient"] for term in model.to_dict()["equations"][0]["terms"]}


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "level"), [(1000, 0.05), (2000, 0.05), (2000, 0.01), (2000, 0)])
def test_a_few_standing_waves_obey_the_wave_equation(frames, level):
    t = 0.05 * np.arange(frames)[:, None]
    data = record(t, u=sum(np.sin(k * X + k) * np.cos(1.5 * k * t + k * k) for k in (1, 3, 4)))
    model = symid.discover(add_noise(data, level))
    assert model.to_dict()["equations"][0]["lhs"] == "u_tt"
    assert terms_of(model) == pytest.approx({"u_xx": 2.25}, rel=0.01)


def test_a_curve_is_found_over_the_whole_range_that_the_values_drift_through():
    t = 0.04 * np.arange(3000)[:, None]
    p, q = X - 1.1 * t, 3 * X + 0.73 * t
    u = t / 40 + 0.4 * np.sin(p) + 0.3 * np.sin(q)
    rate, bend = 1 / 40 - 0.44 * np.cos(p) + 0.219 * np.cos(q), -0.4 * np.sin(p) - 2.7 * np.sin(q)
    measured = u + 0.01 * np.random.default_rng(0).normal(size=u.shape)
    data = record(t, u=measured, S=rate - 0.2 * bend - np.sin(2 * u))
    in_tiles = Experiment.of(data, tile_points=50_000)
    tiled = symid.discover(in_tiles, "u_t = D*u_xx + f(u) + S", evidence="weak").to_dict()
    (curve,) = tiled["equations"][0]["curves"]
    assert tiled["ranges"]["u"] == pytest.approx([u.min(), u.max()], abs=0.15)
    assert curve["value"] == pytest.approx(np.sin(2 * np.array(curve["at"])), abs=0.03)


@pytest.mark.parametrize("start", [0, 1130, 2900])
def test_a_short_stretch_in_a_long_gap_gives_what_it_gives_alone(start):
    t, values = 0.02 * np.arange(3000)[:, None], np.full((3000, len(X)), np.nan)
    waves = sum(np.sin(k * (X - t[:100]) + k * k) * np.exp(-0.1 * k * k * t[:100]) for k in range(1, 6))
    values[start : start + 100] = waves + 0.02 * np.random.default_rng(0).normal(size=waves.shape)
    experiment = Experiment.of(record(t, u=values), tile_points=40_000)
    model = symid.discover(experiment)
    assert model.status == "identified"
    assert terms_of(model) == pytest.approx({"u_x": -1, "u_xx": 0.1}, rel=0.02)
    assert model.to_dict()["noise"]["u"] == pytest.approx(0.02, rel=0.1)
    assert model.validate(experiment).status == "agrees"


def test_a_faint_damping_is_found_under_noise():
    t = 0.02 * np.arange(4000)[:, None]
    waves = np.exp(-0.002 * t) * sum(np.sin(k * (X - t) + k * k) / k for k in range(1, 9))
    terms = terms_of(symid.discover(add_noise(record(t, u=waves), 0.05)))
    assert terms == pytest.approx({"u": -0.002, "u_x": -1}, rel=0.2)


def coarsely_solved_flame(frames, step=0.1):
    """Kuramoto-Sivashinsky by RK4 with an integrating factor, whose error is about 0.7% of the rate."""
    k = 2 * np.pi * np.fft.rfftfreq(256, 0.4)
    half, spectrum = (
        np.exp(step / 2 * (k**2 - k**4)),
        np.fft.rfft(np.random.default_rng(0).normal(size=256)) * (k < 1),
    )

    def push(v):
        return -0.5j * step * k * np.fft.rfft(np.fft.irfft(v) ** 2)

    states = []
    for _ in range(2 * frames):
        states.append(np.fft.irfft(spectrum))
        a = push(spectrum)
        b = push(half * (spectrum + a / 2))
        c = push(half * spectrum + b / 2)
        d = push(half**2 * spectrum + half * c)
        spectrum = half**2 * (spectrum + a / 6) + half * (b + c) / 3 + d / 6
    return xr.Dataset(
        {"u": (("t", "x"), states[::2])}, {"t": 2 * step * np.arange(frames), "x": 0.4 * np.arange(256)}
    )


@pytest.mark.slow
def test_a_solver_s_error_under_noise_is_not_taken_for_a_term():
    terms = terms_of(symid.discover(add_noise(coarsely_solved_flame(8000), 0.04)))
    assert terms == pytest.approx({"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}, rel=0.01)


def test_the_verdict_sees_a_tile_that_the_design_did_not():
    """All but a late, faint stretch is uniform in x. Only that stretch rules out every derivative."""
    t = 0.01 * np.arange(3000)[:, None]
    late = np.exp(-(((t - 20.5) / 0.3) ** 2)) * (np.abs(t - 20.5) < 1.4)
    u = np.sin(3 * t) * np.exp(-0.02 * t) + 0 * X
    rate = (3 * np.cos(3 * t) - 0.02 * np.sin(3 * t)) * np.exp(-0.02 * t) + 0 * X

    def reason(ripple):
        wave = ripple * late * (np.sin(X - t) + np.sin(3 * X + t))
        change = ripple * late * (np.cos(3 * X + t) - np.cos(X - t)) - 2 * (t - 20.5) / 0.09 * wave
        data = record(t, u=u + wave, S=rate + change + 0.5 * (u + wave))
        return symid.discover(Experiment.of(data, tile_points=40_000), inputs="S").reason

    assert "Nothing varies along x" not in reason(0.1)
    assert "no rival" not in reason(0)


def test_counts_and_ranges_cover_every_tile():
    t = 0.02 * np.arange(3000)[:, None]
    u = sum(np.sin(k * (X - t) + k * k) for k in (1, 2, 3))
    u += 0.02 * np.random.default_rng(0).normal(size=u.shape)
    u[50::100, 40] += 30
    model = symid.discover(Experiment.of(record(t, u=u), tile_points=40_000), "u_t = c*u_x")
    assert "Outliers, taken as missing: 30." in model.record.notes


def test_the_rivals_of_one_mode_are_found_across_tiles():
    t = 0.002 * np.arange(1500)[:, None]
    single_mode = add_noise(record(t, u=np.exp(-0.4 * t) * np.sin(2 * X)), 0.05)
    model = symid.discover(Experiment.of(single_mode, tile_points=30_000))
    assert model.status == "ambiguous"
    assert any(rival.endswith("*u_xx") and "xxx" not in rival for rival in model.rivals)
