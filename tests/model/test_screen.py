"""How a law is shown: in its user's form or a textbook's, and on one screen."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import sympy
import xarray as xr
from msgspec import structs
from scipy.integrate import solve_ivp

import symid
from symid.model.screen import describe_prediction
from symid.printable import range_text

SAVED = sorted(path for path in Path(__file__).parent.glob("format*/*.json") if path.stem != "shown")
POROUS = "u_t = D*diff(u*u_x, x) + r*u*(1 - u/K)"


@pytest.fixture(scope="module")
def colony():
    """The porous Fisher equation with D = 0.3, r = 0.8 and K = 2, by Fourier collocation, with 0.5% noise."""
    x, t = np.arange(128) * 20 / 128, np.linspace(0, 4, 61)
    k = 2 * np.pi * np.fft.rfftfreq(128, x[1])

    def rate(_, u):
        return np.fft.irfft(-0.15 * k**2 * np.fft.rfft(u**2)) + 0.8 * u * (1 - u / 2)

    start = 1.3 + 0.7 * np.sin(0.3 * np.pi * x) + 0.4 * np.cos(0.7 * np.pi * x + 1)
    u = solve_ivp(rate, (0, 4), start, t_eval=t, rtol=1e-9, atol=1e-9).y.T
    u += 0.005 * u.std() * np.random.default_rng(0).normal(size=u.shape)
    return xr.Dataset({"u": (("t", "x"), u)}, {"t": ("t", t, {"units": "h"}), "x": ("x", x, {"units": "mm"})})


def printed_number(model, name):
    line = next(line for line in str(model).splitlines() if line.startswith(f"  {name} = "))
    return float(re.match(r"[-\d.]+", line.partition(" = ")[2])[0])


def test_a_declared_law_is_shown_as_it_was_written(colony, tmp_path):
    model = symid.discover(colony, POROUS)
    assert str(model).splitlines()[0] == POROUS and "1/h" in str(model)
    assert [printed_number(model, name) for name in "DrK"] == pytest.approx([0.3, 0.8, 2], rel=0.01)
    assert model.latex().startswith(r"u_{t} = D\,\partial_{x}\left(u\,u_{x}\right) + r\,u")
    assert re.search(r"\*u\*\(1 - u/[\d.]+\) \+ 0\.\d+\*diff", model.text()[0])
    assert "D" not in model.latex(symbols=False) and "K &= " in model.latex(uncertainty=True)
    model.save(tmp_path / "law.json")
    assert str(symid.load_model(tmp_path / "law.json")) == str(model)


def test_a_found_law_names_its_diffusivity_velocity_and_decay_rate():
    x, t = np.linspace(0, 20, 100), np.linspace(0, 8, 60)[:, None]
    u = np.exp(-((x - 5 - 0.9 * t) ** 2) / (1 + 0.8 * t) - 0.1 * t) / np.sqrt(1 + 0.8 * t)
    u += 0.002 * np.random.default_rng(0).normal(size=u.shape)
    model = symid.discover(xr.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x}), units="x=mm,t=s,u=M")
    assert model.parameters == pytest.approx({"D": 0.2, "v": 0.9, "k": 0.1}, rel=0.02)
    assert printed_number(model, "velocity v") == pytest.approx(0.9, rel=0.01)
    assert model.derive("v").interval == pytest.approx(model.intervals["v"])
    assert model.derive("D/v").units == "mm" and model.covariance.loc["k", "u"] < 0
    units = {entry["name"]: entry["units"] for entry in model.to_dict()["parameters"]}
    assert units == {"D": "mm^2/s", "v": "mm/s", "k": "1/s"}
    assert model.latex(symbols=True) == r"u_{t} = -k\,u - v\,u_{x} + D\,u_{xx}"


def test_a_factor_and_terms_on_the_left_are_fitted_and_shown_there(colony):
    ansatz = "tau*u_t - u*(1 - u/K) = D*diff(u*u_x, x)"
    model = symid.Model.from_dict(symid.discover(colony, ansatz).to_dict())
    assert str(model).splitlines()[0] == ansatz and model.latex().startswith(r"\tau\,u_{t} - u")
    assert model.parameters == pytest.approx({"tau": 1.25, "K": 2, "D": 0.375}, rel=0.01)


@pytest.mark.parametrize(
    ("ansatz", "shown"),
    [
        ("u_t=-v*u_x+D*diff(u*u_x,x)+r*u*(1-u/K)", "u_t = D*diff(u*u_x,x) + r*u*(1-u/K)\n"),
        ("u_t = 8e-1*u - a*u^2 + D*diff(u*u_x, x)", "u_t = 8e-1*u - a*u^2 + D*diff(u*u_x, x)\n"),
        ("u_t + v*u_x - r*u*(1 - u/K) = D*diff(u*u_x, x)", "u_t - r*u*(1 - u/K) = D*diff(u*u_x, x)\n"),
        ("u_t = D*diff(u*u_x, x) + f(u)", "u_t = D*diff(u*u_x, x) + f(u)\nf(u) = 0."),
        ("u_t = diff((D*u + E)*u_x, x) + r*u*(1 - u/K)", "u_t = 0."),
    ],
)
def test_no_part_of_an_ansatz_is_shown_that_the_law_lacks(colony, ansatz, shown):
    assert str(symid.discover(colony, ansatz)).startswith(shown)


def test_a_found_law_has_its_flux_whole_and_its_growth_factored(colony):
    model = symid.discover(colony)
    assert re.fullmatch(r"u_t = [\d.]+\*u\*\(1 - u/[\d.]+\) \+ [\d.]+\*diff\(u\*u_x, x\)", model.text()[0])
    names = "growth rate r", "capacity K", "coefficient c3 of diff(u*u_x, x)"
    assert [printed_number(model, name) for name in names] == pytest.approx([0.8, 2, 0.3], rel=0.01)
    assert "Capacity $K$" in model.latex_table() and "Re-simulation agrees" in str(model)
    assert model.parameters == pytest.approx({"r": 0.8, "K": 2, "c3": 0.3}, rel=0.01)
    assert model.derive("r/K").interval == pytest.approx(-np.flip(model.intervals["u**2"]))
    assert 1.96 * model.covariance.loc["K", "K"] ** 0.5 == pytest.approx(
        np.ptp(model.intervals["K"]) / 2, 1e-3
    )


def test_a_law_that_lacks_fit_is_not_said_to_leave_only_noise(colony):
    record = structs.replace(symid.discover(colony, POROUS).record, forecast=None, evidence="weak")
    record = structs.replace(record, equations=[structs.replace(record.equations[0], unexplained=0.0)])
    assert describe_prediction(record).startswith("Only noise")
    assert "too small to measure" in describe_prediction(structs.replace(record, status="approximate"))


def test_the_explanation_has_a_declared_law_as_it_was_written_and_in_numbers():
    lines = symid.load_model(Path(__file__).parent / "format2" / "named.json").explain().splitlines()
    assert lines[:2] == ["u_t = r*u*(1 - u/K) + D*u_xx", "In numbers:"] and "0.1002*u_xx" in lines[2]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_saved_law_fits_on_a_screen_and_is_the_same_law_as_it_is_written(path):
    model = symid.load_model(path)
    assert len(str(model).splitlines()) <= 15 + 4 * (len(model.equations) - 1)
    for written, expanded in zip(
        model.written * (not model.record.statements), model.equations, strict=False
    ):
        difference = sympy.expand((written.rhs - expanded.rhs).doit())
        assert all(abs(n) < 1e-9 for n in difference.as_coefficients_dict().values())


def test_a_logistic_term_leaves_the_laplacian_beside_it():
    r, t = np.arange(0.05, 12, 0.1), np.linspace(0, 5, 51)

    def rate(_, u):
        flux = np.r_[0, (r[1:] - 0.05) * np.diff(u) / 0.1, 0]
        return 0.5 * np.diff(flux) / (0.1 * r) + u * (1 - u)

    u = solve_ivp(rate, (0, 5), 0.5 * np.exp(-(r**2) / 2), t_eval=t, rtol=1e-8, atol=1e-10).y.T
    data = symid.systems.add_noise(xr.Dataset({"u": (("t", "r"), u)}, {"t": t, "r": r}), 0.01)
    model = symid.discover(data)
    assert re.fullmatch(r"u_t = .*\*u\*\(1 - u/.*\) \+ 0\.[45]\d*\*∇²u", model.text()[0])
    # The data alone does not say which Laplacian that is, so the next step must.
    step = model.with_record(structs.replace(model.record, status="ambiguous")).next_step
    _, ansatz, flag, geometry = shlex.split(step.in_shell)
    assert (flag, geometry) == ("--geometry", "polar") and step.in_python.endswith(', geometry="polar"')
    assert symid.discover(data, ansatz, geometry=geometry).terms == pytest.approx(model.terms, rel=0.02)


def test_the_next_step_can_be_pasted_and_helps(colony):
    model = symid.discover(colony, "u_t = D*diff(u*u_x, x) + r*u")
    flag, ansatz = shlex.split(model.next_step.in_shell)
    assert flag == "--ansatz" and f'ansatz="{ansatz}"' in str(model).splitlines()[-1]
    assert (
        symid.discover(colony, ansatz).record.equations[0].unexplained
        < model.record.equations[0].unexplained / 2
    )


def test_a_curve_without_a_formula_is_given_at_three_points():
    model = symid.load_model(Path(__file__).parent / "format2" / "spline.json")
    (name, curve), *_ = model.curves.items()
    rows = re.findall(rf"  {name}\((\S+)\) = ([-\d.]+) ± ", str(model))
    assert len(rows) == 3
    assert [float(value) for _, value in rows] == pytest.approx(
        curve.evaluate(np.array([float(at) for at, _ in rows])), abs=0.01
    )


def test_growth_above_a_baseline_is_factored_about_it():
    x, t = np.arange(128) * 0.4, np.linspace(0, 8, 81)
    k = 2 * np.pi * np.fft.rfftfreq(128, x[1])

    def rate(_, u):
        return np.fft.irfft(-0.5 * k**2 * np.fft.rfft(u)) + u * (1 - u / 30)

    start = 20 * np.exp(-((x - 15) ** 2)) + 5 * np.exp(-((x - 36) ** 2) / 4)
    u = solve_ivp(rate, (0, 8), start, t_eval=t, rtol=1e-9, atol=1e-9).y.T
    model = symid.discover(
        symid.systems.add_noise(xr.Dataset({"u": (("t", "x"), u + 10)}, {"t": t, "x": x}), 0.005)
    )
    numbers = {number.name: number.value for number in model.screen.numbers}
    truth = {"growth rate r": 1, "capacity K": 30, "baseline b": 10, "diffusivity D": 0.5}
    assert numbers == pytest.approx(truth, rel=0.02)
    assert "Baseline $b$" in model.latex_table()


def test_a_derived_quantity_takes_a_name_and_another_unit(colony):
    model = symid.discover(colony, POROUS)
    plain, converted = model.derive("r"), model.derive("g = r in 1/day")
    assert [converted.value, *converted.interval] == pytest.approx(24 * np.r_[plain.value, plain.interval])
    assert "$g$ & $19." in model.latex_table("g = r in 1/day")
    with pytest.raises(symid.InputError, match="no factor converts to kg"):
        model.derive("r in kg")


def test_a_range_shows_rounding_error_as_zero():
    assert [range_text(4e-18, 0.25), range_text(-3.0, -1e-16), range_text(4e-18, 5e-18)] == [
        "0 to 0.25",
        "-3 to 0",
        "4e-18 to 5e-18",
    ]
