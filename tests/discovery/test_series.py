"""A few variables in time, from scipy's integrator."""

import numpy as np
import pytest
import sympy
import xarray as xr
from scipy.integrate import solve_ivp

import symid


def record(rate, start, duration, frames, noise=0.0, names="uvw", seed=0):
    t = np.linspace(0, duration, frames)
    states = solve_ivp(rate, (0, duration), start, t_eval=t, rtol=1e-9, atol=1e-11).y
    states += (
        noise * states.std(axis=1, keepdims=True) * np.random.default_rng(seed).normal(size=states.shape)
    )
    return xr.Dataset({name: ("t", values) for name, values in zip(names, states, strict=False)}, {"t": t})


def rates_at(model, **state):
    """The right sides at one state, which need not be on the record's path."""
    t = sympy.Symbol("t")
    values = {sympy.Function(name)(t): value for name, value in state.items()}
    return [float(equation.rhs.xreplace(values).subs(t, 0)) for equation in model.equations]


def chemostat(_, y):
    uptake = 1.3 * y[0] * y[1] / (0.7 + y[0])
    return [0.4 * (3 - y[0]) - uptake, 0.6 * uptake - 0.4 * y[1]]


def test_saturating_uptake_is_found_and_holds_off_the_path():
    model = symid.discover(record(chemostat, [0.1, 0.05], 30, 120))
    assert model.status == "identified"
    assert rates_at(model, u=6, v=4) == pytest.approx(chemostat(0, [6, 4]), rel=1e-3)


def test_an_angle_alone_gives_the_pendulum_and_survives_saving(tmp_path):
    data = record(lambda _, y: [y[1], -4 * np.sin(y[0]) - 0.15 * y[1]], [2.6, 0], 12, 150, 0.01, "u")
    data["u"][40:46] = np.nan
    symid.discover(data).save(tmp_path / "law.json")
    model = symid.load_model(tmp_path / "law.json")
    terms = {term["term"]: term["coefficient"] for term in model.to_dict()["equations"][0]["terms"]}
    assert terms == pytest.approx({"sin(u)": -4, "u_t": -0.15}, rel=0.02)
    swing = record(lambda _, y: [y[1], -4 * np.sin(y[0]) - 0.15 * y[1]], [1, 1], 6, 150, 0.03, "u")
    assert abs(model.simulate(swing, swing.t).u - swing.u).mean() < 0.08
    assert model.validate(data).status == "agrees"
    assert model.validate(data.assign_coords(t=1.3 * data.t)).status == "disagrees"


def driven(t, y):
    return [0.8 * np.sin(5.2 * t + 0.7) + y[0] * (1 - y[0])]


@pytest.mark.parametrize(
    ("ansatz", "name", "value"),
    [(None, "w", 5.2), ("u_t = a*u + b*u**2 + g*sin(2*pi*t/T + phi)", "T", 2 * np.pi / 5.2)],
)
def test_the_frequency_of_a_drive_is_found(ansatz, name, value):
    model = symid.discover(record(driven, [2.5], 25, 300, 0.01), ansatz)
    low, high = model.intervals[name]
    assert model.status == "identified" and abs(2 * value - low - high) < 2 * (high - low) < 0.01 * value


def test_hypotheses_for_a_series_are_ranked_by_their_prediction():
    laws = {"linear": "u_t = a*u + b + g*sin(w*t + phi)", "logistic": "u_t = a*u + b*u**2 + g*sin(w*t + phi)"}
    best = symid.compare(record(driven, [2.5], 25, 300, 0.01), laws).to_dict()["models"][0]
    assert best["name"] == "logistic" and best["probability"] > 0.99


def test_one_arc_of_a_rate_is_not_identified_but_two_runs_settle_it():
    def gompertz(_, y):
        return 0.5 * y * np.log(8 / y)

    assert symid.discover(record(gompertz, [5.0], 6, 80, 0.01)).status == "ambiguous"
    model = symid.discover(
        [record(gompertz, [start], 8, 80, 0.002, seed=n) for n, start in enumerate((0.02, 25))]
    )
    assert rates_at(model, u=60) == pytest.approx([gompertz(0, 60)], rel=0.01)


@pytest.mark.parametrize("shift", [0, 1])
def test_pulses_with_true_zeros_are_an_exact_input(shift):
    random = np.random.default_rng(2)
    dose, level = random.exponential(2, 200) * (random.random(200) < 0.25), np.ones(200)
    for frame in range(199):
        level[frame + 1] = level[frame] * np.exp(-0.2) + 0.7 * dose[frame + shift] * (1 - np.exp(-0.2)) / 0.2
    data = xr.Dataset(
        {"c": ("t", level + 0.02 * random.normal(size=200)), "q": ("t", dose)}, {"t": range(200)}
    )
    model = symid.discover(data, inputs="q")
    terms = {term["term"]: term["coefficient"] for term in model.to_dict()["equations"][0]["terms"]}
    assert model.status == "identified" and terms == pytest.approx({"q": 0.7, "c": -0.2}, rel=0.01)
    assert model.simulate(data, data.t).c.values == pytest.approx(level, abs=0.06)


def test_the_powers_of_a_switch_are_no_rivals():
    t = np.arange(400) / 10
    switch, level = (t % 9 > 4) * 2.0, np.zeros(400)
    for frame in range(399):
        level[frame + 1] = switch[frame] + (level[frame] - switch[frame]) * np.exp(-0.06)
    level += 0.005 * np.random.default_rng(0).normal(size=400)
    model = symid.discover(xr.Dataset({"u": ("t", level), "q": ("t", switch)}, {"t": t}), inputs="q")
    assert model.status == "identified" and not model.rivals


@pytest.mark.slow
def test_a_long_record_goes_on_widening_while_its_rough_law_improves():
    def pendulum(t, y):
        return [y[1], -np.sin(y[0]) - 0.05 * y[1] + 0.6 * np.cos(0.7 * t)]

    model = symid.discover(record(pendulum, [2.8, 0], 60, 1200, 0.005))
    assert rates_at(model, u=1, v=2) == pytest.approx(pendulum(0, [1, 2]), rel=0.03)


@pytest.mark.slow
def test_chaos_at_six_samples_a_turn():
    def rossler(_, y):
        return [-y[1] - y[2], y[0] + 0.15 * y[1], 0.2 + y[2] * (y[0] - 4)]

    model = symid.discover(record(rossler, [1, 2, 0.1], 90, 200, 0.01))
    assert rates_at(model, u=3, v=-2, w=5) == pytest.approx(rossler(0, [3, -2, 5]), rel=0.03)


@pytest.mark.slow
def test_a_sine_does_not_win_by_having_had_more_steps_than_its_argument():
    def spiral(_, y):
        u, v, w = y
        return [-5 * (v + w), 5 * u - v, 1 + 5 * w * (u - 5.7)]

    t = np.linspace(0, 10, 150)
    path = solve_ivp(spiral, (0, 10), [2.3, 1.1, 0.8], "LSODA", t, rtol=1e-5, atol=1e-7, first_step=1e-6).y
    data = xr.Dataset({name: ("t", row) for name, row in zip("uvw", path, strict=True)}, {"t": t})
    model = symid.discover(data)
    assert rates_at(model, u=1, v=1, w=3) == pytest.approx(spiral(0, (1, 1, 3)), rel=1e-3)


@pytest.mark.slow
def test_a_constant_term_of_a_series_is_no_diffusivity():
    screen = str(symid.discover(record(lambda _, y: 2 - y, [9], 4, 60, 0.002)))
    assert "constant term" in screen and "diffusivity" not in screen


@pytest.mark.slow
def test_a_saturated_curve_gives_its_law():
    data = record(lambda _, y: 0.6 * y * (1 - y / 1.2), [0.02], 20, 120, 0.01).clip(max=1).round(3)
    model = symid.discover(data, "u_t = r*u*(1 - u/K)")
    assert model.parameters == pytest.approx({"r": 0.6, "K": 1.2}, rel=0.02)
    assert model.status == "identified" and "Clipped values" in str(model)


@pytest.mark.slow
@pytest.mark.parametrize(("bend", "winner"), [(0, "linear"), (5e-6, "quadratic")])
def test_a_drift_of_the_noise_is_no_evidence_for_a_term(bend, winner):
    data = record(lambda _, y: -(y - 22) / 700 - bend * (y - 22) ** 2, [85], 3000, 300, 0.003)
    spectrum = np.fft.rfft(np.random.default_rng(5).normal(size=300))
    flicker = np.fft.irfft(spectrum / np.sqrt(np.arange(151).clip(1)))
    laws = {"linear": "u_t = -k*(u - a)", "quadratic": "u_t = -k*(u - a) - b*(u - a)**2"}
    best = symid.compare(data + 0.1 * xr.DataArray(flicker / flicker.std(), dims="t"), laws).to_dict()[
        "models"
    ][0]
    assert best["name"] == winner and best["probability"] > 0.8 and best["forecast_error"] < 0.02


@pytest.mark.slow
def test_the_near_root_of_a_quadratic_is_found():
    data = record(lambda _, y: -(y - 22) / 700, [85], 3000, 300, 0.007)
    model = symid.discover(data, "u_t = -k*(u - a) - b*(u - a)**2")
    assert model.parameters["a"] == pytest.approx(22, rel=0.01)
