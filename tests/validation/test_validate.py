"""Verdicts on records that were made without symid's integrators."""

import gc
import json
import tracemalloc

import dask.array
import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.special import j0

import symid
from symid.data import load
from symid.errors import InputError
from symid.observation.denoising import denoise
from symid.observation.run import Run
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope
from symid.validation import validate

BURGERS = "u_t = -u*u_x + 0.1*u_xx"
CHAOS = "u_t = -{}*u*u_x - {}*u_xx - {}*u_xxxx"


def check(text, data, level=0.0, **options):
    """Validate after adding noise of `level` times each field's spread."""
    random, noise = np.random.default_rng(1), {name: level * float(data[name].std()) for name in data}
    noisy = data.assign(
        {name: data[name] + noise[name] * random.standard_normal(data[name].shape) for name in data}
    )
    scope = Scope(tuple(data), tuple(sorted(set(data.dims) - {"t"})))
    return validate(parse_equations(text, scope), noisy, noise=noise, **options)


def record(function, **coords):
    values = function(*np.meshgrid(*coords.values(), indexing="ij"))
    return xr.Dataset({"u": (tuple(coords), values)}, coords)


def cole_hopf(t, x):
    potential = 1.05 + np.exp(-0.1 * t) * np.cos(x - 0.5 * t)
    return 0.5 + 0.2 * np.exp(-0.1 * t) * np.sin(x - 0.5 * t) / potential


def fisher_front(t, x):
    """Ablowitz and Zeppetella's exact solution of u_t = u_xx + u - u**2."""
    return (1 + np.exp(x / 6**0.5 - 5 * t / 6)) ** -2


@pytest.fixture(scope="module")
def burgers():
    return record(cole_hopf, t=np.linspace(0, 5, 81), x=np.arange(128) * np.pi / 64)


@pytest.fixture(scope="module")
def chaos():
    x, times = np.arange(64) * 36 / 64, np.arange(50, 350, 0.5)
    ik = 2j * np.pi * np.fft.rfftfreq(64, x[1])

    def rate(_, u):
        return np.fft.irfft(-ik * np.fft.rfft(u**2) / 2 - (ik**2 + ik**4) * np.fft.rfft(u))

    start = np.cos(x * np.pi / 18) + 0.1 * np.random.default_rng(0).standard_normal(64)
    frames = solve_ivp(rate, (0, 350), start, "LSODA", times, rtol=1e-7, atol=1e-7).y.T
    return xr.Dataset({"u": (("t", "x"), frames)}, {"t": times, "x": x})


def test_a_right_equation_follows_the_whole_record(burgers):
    result = check(BURGERS, burgers)
    assert (result.status, result.span, result.horizon) == ("agrees", (0, 5), None)
    assert result.error < 1e-4 < 0.1 < result.persistence
    assert result.starts == [0]
    assert len(check("u_t = -u*u_x + 0.11*u_xx", burgers).starts) > 1
    assert result.simulated.u.shape == result.observed.u.shape == burgers.u.shape
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["status"] == "agrees"
    assert str(result).startswith("Re-simulation agrees")


def test_under_noise_the_error_is_the_noise_floor_and_repeats_exactly(burgers):
    result = check("u_t = -1.005*u*u_x + 0.0995*u_xx", burgers, 0.2)
    assert result.status == "agrees"
    assert result.error == pytest.approx(result.noise_floor, rel=0.05)
    assert result.to_dict() == check("u_t = -1.005*u*u_x + 0.0995*u_xx", burgers, 0.2).to_dict()


@pytest.mark.parametrize("level", [0, 0.05])
@pytest.mark.parametrize(
    "text", ["u_t = -1.2*u*u_x + 0.1*u_xx", "u_t = -u*u_x + 0.08*u_xx", "u_t = 0.1*u_xx", "u_t = 0"]
)
def test_a_wrong_equation_disagrees(burgers, text, level):
    assert check(text, burgers, level).status == "disagrees"


@pytest.mark.parametrize(("level", "wrong"), [(0, 0.2), (0.001, 0.2), (0.003, 0.3)])
def test_a_small_term_is_tested_beside_large_ones_that_cancel(level, wrong):
    front = record(fisher_front, t=np.linspace(0, 10, 101), x=np.linspace(-20, 40, 256))
    text = "u_t = {}*u_xx + u - u**2"
    statuses = [check(text.format(factor), front, level).status for factor in (1 - wrong, 1, 1 + wrong)]
    assert statuses == ["disagrees", "agrees", "disagrees"]


def test_rounded_coefficients_and_a_crude_solver_still_agree():
    x, step = np.arange(200) * 0.25, 0.01
    frames = [0.5 * np.exp(-((x - 25) ** 2) / 8)]
    for _ in range(800):  # Euler's method on three points
        u = frames[-1]
        frames.append(u + step * (np.diff(np.pad(u, 1, "wrap"), 2) / x[1] ** 2 + u - u**2))
    data = xr.Dataset({"u": (("t", "x"), frames[::10])}, {"t": np.arange(81) * 10 * step, "x": x})
    assert check("u_t = u_xx + 1.0005*u - 0.9995*u**2", data).status == "agrees"
    assert check("u_t = 1.2*u_xx + u - u**2", data).status == "disagrees"


def test_what_sparse_frames_leave_open_is_allowed():
    coords = {"t": np.arange(40) * 0.25, "x": np.arange(64) * np.pi / 32}
    wave = record(lambda t, x: np.sin(x - t) + 0.3 * np.cos(3 * (x + t)), **coords)
    assert check("u_tt = u_xx", wave).status == "agrees"
    assert check("u_tt = 1.3*u_xx", wave).status == "disagrees"


def test_a_notebook_shows_the_verdict_with_text_escaped(burgers):
    result = check(BURGERS, burgers.isel(t=slice(5)))
    result.notes.append("<script>alert(1)</script>")
    shown = result._repr_markdown_()
    assert shown.startswith("Re-simulation **agrees**")
    assert result.reason in shown and "noise floor" in shown
    assert "&lt;script&gt;" in shown and "<script>" not in shown


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data, _: data.isel(x=slice(30, 90)),
        lambda data, _: data.isel(t=slice(3)),
        lambda data, _: data.where(abs(data.x - 4) > 0.4),
        lambda data, random: data.where(random.random(data.u.shape) > 0.05),
        lambda data, random: data.isel(x=np.sort(random.choice(128, 100, replace=False))),
        lambda data, random: data.isel(t=np.sort(random.choice(81, 50, replace=False))),
    ],
    ids=["cropped", "three frames", "masked", "missing points", "uneven x", "uneven t"],
)
def test_data_as_it_comes(burgers, spoil):
    data = spoil(burgers, np.random.default_rng(0))
    assert check(BURGERS, data, 0.02).status == "agrees"
    assert check("u_t = -1.3*u*u_x + 0.1*u_xx", data, 0.02).status == "disagrees"


def test_a_held_out_span_is_all_that_is_compared(burgers):
    spoiled = burgers.where(burgers.t > 3, 0.0)
    result = check(BURGERS, spoiled, span=(4, 5), periodic="x")
    assert (result.status, result.span) == ("agrees", (4, 5))
    with pytest.raises(InputError, match="needs two frames"):
        check(BURGERS, burgers, span=(7, 9))


def test_an_ill_posed_equation_diverges(burgers):
    result = check("u_t = -0.1*u_xx", burgers)
    assert result.status == "diverged"
    assert "ill-posed" in result.reason
    assert result.to_dict()["error"] is None


def test_a_record_that_hardly_changes_has_too_little_to_test(burgers):
    result = check(BURGERS, burgers.isel(t=slice(40, 43)), 0.5)
    assert (result.status, result.conclusive) == ("inconclusive", False)
    assert "too little to test" in result.reason


def test_a_steady_state_confirms_nothing():
    steady = record(lambda t, x: 1 + x + 0 * t, t=np.linspace(0, 1, 30), x=np.linspace(0, 1, 30))
    for level in (0, 0.01):
        assert "too little to test" in check("u_t = u_xx", steady, level).reason


def test_a_few_probes_cannot_confirm_a_diffusivity():
    data = record(
        lambda t, x: sum(np.exp(-0.1 * k**2 * t) * np.sin(k * x + k) for k in (1, 2, 3)),
        t=np.linspace(0, 2, 60),
        x=np.linspace(0, 5, 7),
    )
    for diffusivity in (0.05, 0.2):
        result = check(f"u_t = {diffusivity}*u_xx", data, 0.01)
        assert result.status in ("inconclusive", "disagrees")
        assert "coarse" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 0.02])
@pytest.mark.parametrize("viscosity", [0.1, 0.2])
def test_neither_an_offset_nor_the_spelling_changes_the_result(burgers, viscosity, level):
    plain = check(f"u_t = -u*u_x + {viscosity}*u_xx", burgers, level)
    for offset in (-20, 293, 1e6 * float(burgers.u.std())):
        for term in (f"(u - {offset})*u_x", f"u*u_x + {offset}*u_x", f"diff((u - {offset})**2, x)/2"):
            result = check(f"u_t = -{term} + {viscosity}*u_xx", burgers + offset, level)
            assert result.status == plain.status == ("agrees" if viscosity == 0.1 else "disagrees")
            assert result.normalised_error == pytest.approx(plain.normalised_error, rel=0.01, abs=1e-4)
            assert result.skill.allowed.values == pytest.approx(plain.skill.allowed.values, rel=0.05)
    assert "Without the offset" in str(result)
    assert float(result.simulated.u.mean()) == pytest.approx(offset + 0.5, abs=0.01)


@pytest.mark.parametrize(("offset", "sign"), [(0, 1), (293, 1), (1e5, -1)])
def test_noise_ahead_of_a_front_does_not_blow_up_at_any_offset(offset, sign):
    front = record(fisher_front, t=np.linspace(0, 10, 101), x=np.linspace(-20, 40, 256))
    text = f"u_t = u_xx + {{}}*(u - {offset})*(1 - {sign}*(u - {offset}))"
    assert check(text.format(1), offset + sign * front, 0.003).status == "agrees"
    assert check(text.format(0.5), offset + sign * front, 0.003).status == "disagrees"


def test_a_declared_wall_keeps_its_value_under_an_offset():
    data = record(
        lambda t, x: 300 + np.exp(-t) * np.sin(x), t=np.linspace(0, 1, 21), x=np.linspace(0, np.pi, 30)
    )
    assert check("u_t = u_xx", data, boundary="dirichlet=300").status == "agrees"
    assert check("u_t = u_xx", data, boundary="dirichlet=300.1").status == "disagrees"


def test_the_ensemble_is_drawn_from_the_covariance(burgers):
    def draw(deviation):
        def equations(random):
            text = f"u_t = -u*u_x + {0.105 + deviation * random.choice([-1, 1])}*u_xx"
            return parse_equations(text, Scope(("u",), ("x",)))

        return equations

    sharp, honest, vague = (
        check("u_t = -u*u_x + 0.105*u_xx", burgers, draw=draw(deviation)) for deviation in (1e-5, 0.004, 0.1)
    )
    assert (sharp.status, sharp.conclusive) == ("disagrees", True)
    assert honest.status == "agrees"
    assert (vague.status, vague.conclusive) == ("inconclusive", False)


def test_the_noise_comes_from_the_measurement_unless_it_is_given(burgers):
    noisy = burgers + 0.01 * np.random.default_rng(0).standard_normal(burgers.u.shape)
    equations = parse_equations(BURGERS, Scope(("u",), ("x",)))
    result = validate(equations, noisy)
    assert result.status == "agrees"
    assert result.noise_floor == pytest.approx(0.01 / np.sqrt(np.mean(noisy.u.values**2)), rel=0.05)
    assert result.to_dict() == validate(equations, Run.of(noisy)).to_dict()
    with pytest.raises(InputError, match="standard deviation for each field"):
        validate(equations, noisy, noise=0.01)


@pytest.mark.parametrize("per_period", [20, 300, 4000])
def test_an_oscillator_agrees_however_densely_it_is_sampled(per_period):
    data = record(lambda t: np.exp(-0.02 * t) * np.sin(2 * t + 1), t=np.arange(0, 40, np.pi / per_period))
    assert check("u_tt = -4.0004*u - 0.04*u_t", data, 0.02).status == "agrees"
    assert check("u_tt = -2*u - 0.04*u_t", data, 0.02).status == "disagrees"


def test_a_long_wave_train_may_be_off_in_pace_but_not_in_damping():
    data = record(
        lambda t, x: np.exp(-0.002 * t) * (np.sin(x - t) + np.cos(3 * (x - t))),
        t=np.arange(600) * 0.1,
        x=np.arange(32) * np.pi / 16,
    )
    assert check("u_t = -1.002*u_x - 0.002*u", data).status == "agrees"
    assert check("u_t = -u_x - 0.004*u", data).status == "disagrees"


@pytest.mark.parametrize("frame", [0, 30, 80])
@pytest.mark.parametrize("offset", [0, 293])
def test_a_blank_frame_is_set_aside_and_named(burgers, frame, offset):
    time = float(burgers.t[frame])
    data = (burgers + offset).where(burgers.t != time, 0.0)
    result = check(f"u_t = -(u - {offset})*u_x + 0.1*u_xx", data)
    assert (result.status, result.normalised_error < 1e-3) == ("agrees", True)
    assert f"u is blank at t = {time:g}, and was set aside" in str(result)


def test_no_forecast_crosses_a_pause(burgers):
    # The second burst is another trajectory, as when the system was disturbed meanwhile.
    later = burgers.isel(t=slice(30)).roll(x=40).assign_coords(t=burgers.t[:30] + 4)
    data = xr.concat([burgers.isel(t=slice(30)), later], "t")
    for paused in (data, data.reindex(t=np.arange(94) / 16, method="nearest", tolerance=1e-9)):
        result = check(BURGERS, paused, 0.02)
        assert result.status == "agrees"
        assert result.span[1] < 2 < 4 <= result.starts[-1]
        assert "resumes after a pause at t = 4." in str(result)


def test_right_chaos_agrees_by_horizon_and_statistics(chaos):
    result = check(CHAOS.format(1.005, 0.995, 1), chaos, 0.05)
    assert result.status == "agrees"
    assert 10 < result.horizon < 200
    assert [statistic.name for statistic in result.statistics] == ["spectrum", "distribution"]


@pytest.mark.parametrize("factors", [(1.2, 1, 1), (1, 0.8, 1), (1, 1, 1.2)])
def test_chaos_with_one_coefficient_off_disagrees(chaos, factors):
    assert check(CHAOS.format(*factors), chaos.isel(t=slice(200)), 0.05).status == "disagrees"


def test_a_chaotic_delay_series():
    step, lag = 0.02, 850
    series = [0.9] * (lag + 1)
    for _ in range(60_000):  # Heun's method
        old, new = (0.2 * value / (1 + value**10) for value in series[-lag - 1 : -lag + 1])
        slope = old - 0.1 * series[-1]
        series.append(series[-1] + step / 2 * (slope + new - 0.1 * (series[-1] + step * slope)))
    values = np.array(series[10_000::25])
    data = xr.Dataset({"u": ("t", values)}, {"t": 0.5 * np.arange(len(values))})
    text = "u_t = 0.2*u(t - 17)/(1 + u(t - 17)**10) - {}*u"
    assert check(text.format(0.1003), data, 0.01).status == "agrees"
    assert check(text.format(0.12), data, 0.01).status == "disagrees"


@pytest.mark.parametrize("level", [0, 0.02])
def test_a_chaotic_lattice(level):
    frames = [np.random.default_rng(0).random(50)]
    for _ in range(200):
        mapped = 3.9 * frames[-1] * (1 - frames[-1])
        frames.append(0.8 * mapped + 0.1 * (np.roll(mapped, 1) + np.roll(mapped, -1)))
    data = xr.Dataset({"u": (("t", "x"), frames)}, {"t": np.arange(201.0), "x": np.arange(50.0)})
    text = "u(t + 1) = {}*u*(1 - u) + {}*(u(x - 1)*(1 - u(x - 1)) + u(x + 1)*(1 - u(x + 1)))"
    assert check(text.format(3.121, 0.3897), data, level, periodic="x").status == "agrees"
    assert check(text.format(2.9, 0.5), data, level, periodic="x").status == "disagrees"


def test_a_system_an_input_and_a_wave_between_walls():
    coords = {"t": np.linspace(0, 6, 121), "x": np.linspace(0, np.pi, 60)}
    data = record(lambda t, x: np.cos(t) * np.sin(x), **coords)
    assert check("u_tt = u_xx", data, 0.1).status == "agrees"
    assert check("u_tt = 1.2*u_xx", data, 0.1).status == "disagrees"
    data["v"] = 1e3 * record(lambda t, x: np.sin(t) * np.cos(x), **coords).u
    assert check("u_t = v_x/1000; v_t = 1000*u_x", data, 0.05).status == "agrees"
    assert check("u_t = v_x/1000", data, 0.01).status == "agrees"
    assert check("u_t = v_x/800", data, 0.01).status == "disagrees"


@pytest.mark.parametrize(
    ("sound", "viscosity", "status"),
    [(0.03, 0.1, "agrees"), (0.03, 0.12, "disagrees"), (0.3, 0.1, "disagrees")],
)
def test_a_flow_may_carry_faint_sound(sound, viscosity, status):
    coords = {"t": np.linspace(0, 2, 11), "x": np.linspace(0, np.pi, 24), "y": np.linspace(0, np.pi, 24)}
    t, x, y = np.meshgrid(*coords.values(), indexing="ij")
    vortex, wave = np.exp(-0.2 * t), sound * np.cos(9 * t)
    u = (vortex + wave) * np.sin(x) * np.cos(y)
    v = (wave - vortex) * np.cos(x) * np.sin(y)
    data = xr.Dataset({"u": (tuple(coords), u), "v": (tuple(coords), v)}, coords)
    laws = [f"{c}_t = -u*{c}_x - v*{c}_y - p_{a} + {viscosity}*({c}_xx + {c}_yy)" for c, a in ("ux", "vy")]
    equations = parse_equations("; ".join([*laws, "u_x + v_y = 0"]), Scope(("u", "v", "p"), ("x", "y")))
    assert validate(equations, data, noise={}, boundary="data").status == status


def test_upwinding_adds_only_the_damping_that_diffusion_lacks():
    data = record(
        lambda t, x: np.exp(-0.14 * 0.3**2 * t) * np.sin(0.3 * (x - t)), t=np.arange(60.0), x=np.arange(200.0)
    )
    assert check("u_t = -u_x + 0.14*u_xx", data, boundary="data").error < 1.5e-4


@pytest.mark.slow
def test_a_model_does_not_wrap_walls_that_noise_hides():
    data = record(
        lambda t, x: sum(
            np.exp(-(k**2) / 60) * np.sin(k * np.pi / 2) * np.sin(k * x) * np.cos(k * t) for k in range(20)
        ),
        t=np.linspace(0, 3, 150),
        x=np.linspace(0, np.pi, 200),
    )
    noisy = data + 0.2 * float(data.u.std()) * np.random.default_rng(0).standard_normal(data.u.shape)
    model = symid.discover(noisy, "u_tt = c*u_xx", evidence="weak")
    assert model.record.wrapping == ["x"]
    assert model.validate(noisy).status == "agrees"


def test_five_points_recorded_for_a_long_time():
    data = record(lambda t, r: np.exp(-t) * j0(r), t=np.linspace(0, 2, 10_000), r=np.linspace(0.7, 2.7, 5))
    result = check("u_t = u_rr + u_r/r", data, 0.1)
    assert result.status == "agrees"
    assert result.span[1] == 2


def test_only_a_bounded_part_of_a_long_movie_is_read():
    times, x, read = np.arange(5000) * 0.05, np.arange(48) * np.pi / 24, set()

    def frames(block):
        read.update(block.ravel().tolist())
        return np.sin(x[:, None] - block) * np.cos(x)

    lazy = dask.array.from_array(times[:, None, None], 50).map_blocks(
        frames, chunks=(50, 48, 48), meta=np.empty((0, 0, 0))
    )
    data = xr.Dataset({"u": (("t", "x", "y"), lazy)}, {"t": times, "x": x, "y": x})
    run = Run.of(data, tile_points=33_000)
    assert run.measurement.spreads["u"] > 0
    read.clear()
    result = validate(parse_equations("u_t = -u_x", Scope(("u",), ("x", "y"))), run)
    assert result.status == "agrees"
    assert len(read) <= 400
    assert "only this was read" in str(result)


def test_no_frames_wait_for_the_garbage_collector():
    data = record(cole_hopf, t=np.linspace(0, 1, 2000), x=np.linspace(1, 4, 100))
    check(BURGERS, data.isel(t=slice(20)), 0.01)  # fills the caches
    gc.disable()
    tracemalloc.start()
    try:
        check(BURGERS, data, 0.01)
        assert tracemalloc.get_traced_memory()[0] < data.u.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


def test_the_cap_on_work_shortens_the_span_and_says_so(burgers):
    result = check(BURGERS, burgers, effort=0.005)
    assert result.status == "agrees"
    assert 0 < result.span[1] < 5
    assert "cap on work" in str(result)


def test_an_effort_that_reaches_no_frame_is_refused(burgers):
    with pytest.raises(InputError, match="effort of 1e-06 is too little"):
        check(BURGERS, burgers.isel(x=slice(100)), effort=1e-6)


def test_denoising_removes_most_of_the_noise(burgers):
    clean = burgers.u.values
    noisy = clean + 0.05 * np.random.default_rng(0).standard_normal(clean.shape)
    assert (denoise(noisy, 0.05, [True]) - clean).std() < 0.25 * 0.05


@pytest.mark.parametrize(
    ("name", "options", "text", "largest"),
    [
        ("burgers.mat", {}, BURGERS, 0.005),
        ("kdv.mat", {}, "u_t = -6*u*u_x - u_xxx", 0.005),
        ("inviscid_burgers.mat", {"dims": ("x", "t")}, "u_t = -u*u_x", 0.03),
        ("nls.mat", {}, "u_t = 0.5*I*u_xx + I*Abs(u)**2*u", 0.005),
        ("klein_gordon.mat", {"dims": ("x", "t")}, "u_tt = 0.5*u_xx - 5*u", 0.005),
        ("porous_fisher.mat", {"field": "U"}, "u_t = diff(0.02*u*u_x, x) + 10*u - 10*u**2", 0.005),
    ],
)
def test_public_files_agree_with_their_equations(public_data, name, options, text, largest):
    data = load(public_data / name, **options)
    data = data.rename(dict.fromkeys(data, "u"))
    result = check(text, data)
    assert result.status == "agrees"
    assert result.error < largest
    assert check(text, data, 0.1).status == "agrees"


def test_cropped_public_burgers(public_data):
    assert check(BURGERS, load(public_data / "burgers.mat").isel(x=slice(80, 170))).error < 0.01


def test_a_spot_that_spreads_out_of_view_is_not_held_to_a_periodic_box():
    t, y, x = np.ix_(np.linspace(0, 12, 40), *[np.arange(48.0)] * 2)
    variance = 9 + 8 * t
    spot = np.exp(-((x - 22) ** 2 + (y - 25) ** 2) / (2 * variance)) / variance
    data = xr.Dataset({"u": (("t", "y", "x"), spot)}, {"t": t.ravel(), "y": y.ravel(), "x": x.ravel()})
    assert check("u_t = 4*(u_xx + u_yy)", data, 0.03).status == "agrees"
    assert check("u_t = 2*(u_xx + u_yy)", data, 0.03).status == "disagrees"
