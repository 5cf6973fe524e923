"""Every kind of law is fitted, printed, saved, loaded, re-simulated and validated."""

import numpy as np
import pytest
import sympy

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import curve_error

SMALL_SQUARE = {"points": 48, "frames": 51}


@pytest.fixture
def follow_through(tmp_path):
    """Takes a model through the steps after the fit. The simulation begins at frame `start`."""

    def follow(model, data, clean=None, start=0, steps=5):
        for line, equation in zip(model.text(), model.to_dict()["equations"], strict=True):
            assert line.startswith(f"{equation['lhs']} = ")
            assert line in model.explain()
        assert model.latex().count("=") >= len(model.equations)
        model.save(tmp_path / "model.json")
        loaded = symid.load_model(tmp_path / "model.json")
        assert loaded.equations == model.equations
        assert str(loaded) == str(model)

        clean = data if clean is None else clean
        future = clean.isel(t=slice(start, start + steps + 1))
        # The frames around the start give a delay its history, a wave its velocity, and walls their values.
        simulated = loaded.simulate(clean.isel(t=slice(start + steps + 1)), t=future.t)
        assert simulated.attrs["status"] == "completed"
        for name in (equation["lhs"][0] for equation in model.to_dict()["equations"]):
            change = np.linalg.norm(future[name] - future[name][0])
            assert np.linalg.norm(simulated[name] - future[name]) < 0.1 * change
        check = loaded.validate(data)
        assert check.status == "agrees", str(check)

    return follow


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options", "level", "target"),
    [
        pytest.param(
            systems.fitzhugh_nagumo, SMALL_SQUARE | {"duration": 7.5}, 0.02, 0.03, marks=pytest.mark.slow
        ),
        (systems.gray_scott, SMALL_SQUARE | {"length": 40.0, "duration": 150.0}, 0.02, 0.03),
        (systems.lambda_omega, SMALL_SQUARE | {"length": 10.0, "duration": 4.0}, 0.02, 0.03),
        (systems.ginzburg_landau, {}, 0.02, 0.03),
        (systems.damped_wave, {}, 0.02, 0.03),
        (systems.cahn_hilliard, {}, 0.02, 0.03),
        (systems.flame_front, {}, 0.02, 0.03),
        (systems.swift_hohenberg, {"points": 128, "frames": 100}, 0.2, 0.02),
        (systems.allen_cahn, {"dimensions": 3, "points": 48, "frames": 13, "duration": 1.2}, 0, 0.001),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_generated_laws_need_no_ansatz(make, options, level, target, error_of, follow_through):
    clean = make(**options)
    data = add_noise(clean, level)
    model = symid.discover(data)
    assert error_of(model, clean) <= target
    follow_through(model, data, clean)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "level", "target"),
    [("nls", 0, 0.001), ("nls", 0.2, 0.03), ("klein_gordon", 0, 0.001), ("porous_fisher", 0, 0.03)],
)
def test_public_laws_need_no_ansatz(name, level, target, public, error_of, follow_through):
    data = add_noise(public(name), level)
    model = symid.discover(data)
    assert error_of(model, data) <= target
    follow_through(model, data, public(name))


def test_an_input_gets_no_equation(error_of, follow_through):
    data = systems.fitzhugh_nagumo(dimensions=1)
    model = symid.discover(data, inputs="v")
    assert len(model.equations) == 1
    assert error_of(model, data.attrs["equation"].split(";")[0]) <= 0.03
    follow_through(model, data)


def saturating_diffusivity(u):
    return 0.1 + 0.2 * u**2 / (1 + u**2)


def normal_growth(slope):
    return np.sqrt(1 + slope**2)


# The data, its noise, the ansatz, the name and the truth of its curve, and the largest curve error.
CURVE_CASES = {
    "diffusivity": (
        lambda: systems.nonlinear_diffusion(saturating_diffusivity), 0.05,
        "u_t = diff(D(u)*u_x, x)", "D", saturating_diffusivity, 0.05,
    ),
    "curve of the slope": (
        lambda: systems.slope_driven_growth(normal_growth), 0.02,
        "u_t = D*u_xx + g(u_x)", "g", normal_growth, 0.05,
    ),
    "rate in time": (
        systems.varying_rate, 0.05,
        "u_t = r(t)*u + D*u_xx", "r", lambda t: 0.2 + 0.8 * np.cos(1.5 * t), 0.03,
    ),
    "unknown source": (
        systems.oscillating_source, 0.05,
        "u_t = s(x)*sin(t) + D*u_xx", "s", lambda x: 0.8 * np.sin(x), 0.03,
    ),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("case", CURVE_CASES)
def test_an_unknown_curve_in_any_place(case, follow_through):
    make, level, ansatz, name, truth, target = CURVE_CASES[case]
    clean = make()
    data = add_noise(clean, level)
    model = symid.discover(data, ansatz)
    assert curve_error(model.to_dict(), name, truth) <= target
    follow_through(model, data, clean)


@pytest.mark.parametrize("level", [0, 0.05])
def test_a_speed_that_varies_in_space(level, public, follow_through):
    data = add_noise(public("divide"), level)
    model = symid.discover(data, "u_t = c(x)*u_x + D*u_xx")
    assert curve_error(model.to_dict(), "c", lambda x: -1 / x) <= 0.03
    follow_through(model, data, public("divide"))


@pytest.mark.parametrize(
    ("make", "ansatz"),
    [
        (systems.oscillating_source, "u_t = a*sin(x)*sin(t) + D*u_xx"),
        (systems.steady_source, "u_t = a*S + D*u_xx"),
    ],
)
def test_a_known_source(make, ansatz, error_of, follow_through):
    clean = make()
    data = clean.assign(u=add_noise(clean.u, 0.05))
    model = symid.discover(data, ansatz)
    assert error_of(model, clean) <= 0.03
    follow_through(model, data, clean)


@pytest.mark.parametrize(
    ("make", "ansatz", "delay", "gain"),
    [
        (lambda: systems.mackey_glass(duration=400, frames=401), "u_t = b*u + f(u(t - tau))", 17, 0.2),
        (
            lambda: systems.delayed_diffusion(points=128, duration=10, frames=201),
            "u_t = D*u_xx + b*u + f(u(t - tau))", 2, 2,
        ),
    ],
    ids=["series", "field"],
)  # fmt: skip
def test_an_unknown_delay(make, ansatz, delay, gain, follow_through):
    clean = make()
    data = add_noise(clean, 0.01)
    model = symid.discover(data, ansatz)
    sample = float(data.t[1] - data.t[0])
    assert abs(model.parameters["tau"] - delay) <= sample
    assert curve_error(model.to_dict(), "f", lambda u: gain * u / (1 + u**10)) <= 0.05
    (scan,) = model.fit.delays
    assert abs(scan.delays[np.argmin(scan.misfit)] - delay) <= sample
    follow_through(model, data, clean, start=round(2 * delay / sample))


def test_a_coupled_map_lattice(error_of, follow_through):
    data = systems.coupled_map_lattice()
    model = symid.discover(data, "u(t + 1) = f(u) + g(u(x - 1)) + g(u(x + 1))", periodic="x")
    assert error_of(model, data) <= 0.01
    assert curve_error(model.to_dict(), "f", lambda u: 0.7 * 3.95 * u * (1 - u)) <= 0.01
    assert curve_error(model.to_dict(), "g", lambda u: 0.15 * 3.95 * u * (1 - u)) <= 0.01
    follow_through(model, data)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 0.01])
def test_the_fine_signal_of_a_lattice_is_no_pattern_of_the_detector(level):
    data = add_noise(systems.coupled_map_lattice(), level, seed=0)
    model = symid.discover(data, "u(t + 1) = f(u) + g(u(x - 1)) + g(u(x + 1))", periodic="x")
    assert model.status == "identified"
    assert curve_error(model.to_dict(), "g", lambda u: 0.15 * 3.95 * u * (1 - u)) <= 0.0015


def test_an_unknown_kernel(follow_through):
    data = systems.nonlocal_coupling()
    model = symid.discover(data, "u_t = f(u) + D*u_xx + convolve(K(x), u)", periodic="x")
    assert curve_error(model.to_dict(), "K", lambda x: -0.8 * np.exp(-((x - 0.5) ** 2) / 2)) <= 0.05
    follow_through(model, data)


@pytest.mark.slow
def test_a_small_spiral_gives_both_laws_of_an_excitable_medium(follow_through):
    data = systems.baer_eiswirth(points=48, spin_up=15, duration=3, frames=61)
    model = symid.discover(data, "u_t = D*laplacian(u) + h(u, v); v_t = f(u) + b*v")
    assert curve_error(model.to_dict(), "f", systems.inhibitor_production) <= 0.01

    fields = [model.scope.field(name) for name in "uv"]
    activator, inhibitor = (equation.rhs for equation in model.equations)
    local = activator.xreplace(dict.fromkeys(activator.atoms(sympy.Derivative), 0))
    u, v = data.u.values, data.v.values
    truth = -u * (u - 1) * (u - (v + 0.07) / 0.84) / 0.05
    assert np.linalg.norm(sympy.lambdify(fields, local)(u, v) - truth) <= 0.02 * np.linalg.norm(truth)
    at = np.linspace(0, 1, 1001)
    production = sympy.lambdify(fields, inhibitor)(at, 0 * at)
    assert at[np.argmax(np.diff(production, 2)) + 1] == pytest.approx(1 / 3, abs=0.02)
    follow_through(model, data)


def with_holes(data, random):
    holed = data.copy(deep=True)
    holed.u[30:50, 100:130] = holed.u[:, 60:64] = np.nan
    return holed


def unevenly(data, axis, random):
    size = data.sizes[axis]
    return data.isel({axis: np.sort(random.choice(size, 2 * size // 3, replace=False))})


AS_IT_COMES = {
    "holes and a mask": with_holes,
    "missing points": lambda data, random: data.where(random.random(data.u.shape) > 0.05),
    "uneven in x": lambda data, random: unevenly(data, "x", random),
    "uneven in t": lambda data, random: unevenly(data, "t", random),
}


@pytest.mark.parametrize("case", AS_IT_COMES)
def test_data_as_it_comes(case, burgers, error_of, follow_through):
    data = AS_IT_COMES[case](add_noise(burgers, 0.05), np.random.default_rng(0))
    model = symid.discover(data)
    assert error_of(model, burgers) <= 0.02
    follow_through(model, data, burgers)


def test_several_runs_on_different_grids(burgers, error_of, follow_through):
    others = [
        systems.burgers(seed=1, points=192, length=12, frames=61, duration=3),
        systems.burgers(seed=2).isel(x=slice(40, 150), t=slice(None, None, 2)),
    ]
    runs = [add_noise(run, 0.05, seed=seed) for seed, run in enumerate([burgers, *others])]
    model = symid.discover(runs)
    assert error_of(model, burgers) <= 0.02
    follow_through(model, runs[0], burgers)

    def width(fitted):
        return np.ptp(fitted.to_dict()["equations"][0]["terms"][-1]["interval"])

    assert width(model) < width(symid.discover(runs[1]))
