"""The entry points: what they take, what they refuse, and what their answer does not depend on."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import sympy
import xarray as xr

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import curve_error


@pytest.fixture(scope="module")
def noisy(burgers):
    return add_noise(burgers, 0.1)


def coefficients(model):
    equations = model.to_dict()["equations"]
    return {(e["lhs"], term["term"]): term["coefficient"] for e in equations for term in e["terms"]}


def test_discover_takes_the_steps_of_fit(burgers):
    fit = symid.fit(burgers, "u_t = a*u*u_x + D*u_xx + E*u_xxx")
    assert fit.dropped == ["u_xxx"]
    assert "(redundant)" in repr(fit)
    assert set(fit.closed_form().parameters) == {"a", "D", "E"}
    model = symid.discover(burgers, "u_t = a*u*u_x + D*u_xx + E*u_xxx")
    assert model.to_dict() == fit.select().closed_form().to_dict()
    assert model.parameters == pytest.approx({"a": -1, "D": 0.1}, rel=1e-3)


def test_transformations_have_the_normalisation_of_the_paper(burgers):
    left, advection, diffusion = symid.fit(burgers, "u_t = f(u*u_x) + g(u_xx)").transformations.values()
    rate = np.gradient(burgers.u.values, burgers.t.values, axis=0)
    assert left.normalised == pytest.approx((left.at[0] - left.mean) / left.scale)
    assert left.scale == pytest.approx(rate.std(), rel=0.1)
    assert (advection.slope, diffusion.slope) == pytest.approx((-1, 0.1), rel=0.01)
    assert left.support[0] == pytest.approx(np.quantile(rate, [0.01, 0.99]), rel=0.2)


def test_a_path_an_array_and_a_list_give_the_same_model(noisy, tmp_path):
    noisy.to_netcdf(tmp_path / "run.nc")
    expected = symid.discover(noisy).to_dict()
    for data in (tmp_path / "run.nc", noisy.u, [noisy], noisy.rename(t="time")):
        assert symid.discover(data).to_dict() == expected


def test_sympy_and_text_are_one_ansatz(noisy):
    x, t, viscosity = sympy.symbols("x t D")
    u, flux = sympy.Function("u")(x, t), sympy.Function("g")
    ansatz = sympy.Eq(u.diff(t), sympy.Derivative(flux(u), x) + viscosity * u.diff(x, 2))
    model = symid.discover(noisy, ansatz)
    assert model.to_dict() == symid.discover(noisy, "u_t = diff(g(u), x) + D*u_xx").to_dict()
    assert model.equations[0].rhs.coeff(u * u.diff(x)) == pytest.approx(-1, rel=0.02)


@pytest.mark.parametrize(("size", "length", "time"), [(1e6, 1e-3, 1e4), (3e-7, 7e4, 1e-5)])
@pytest.mark.parametrize("level", [0, 0.1])
def test_units_do_not_matter(size, length, time, level, burgers):
    data = add_noise(burgers, level)
    model = symid.discover(data)
    converted = symid.discover((size * data).assign_coords(x=length * data.x, t=time * data.t))
    factors = {("u_t", "u*u_x"): length / (time * size), ("u_t", "u_xx"): length**2 / time}
    expected = {term: value * factors[term] for term, value in coefficients(model).items()}
    assert coefficients(converted) == pytest.approx(expected, rel=1e-6, abs=0)
    assert converted.status == model.status


def test_axis_order_does_not_matter():
    data = add_noise(systems.fisher(dimensions=2, points=48, frames=41, duration=3).isel(y=slice(36)), 0.05)
    model = symid.discover(data, evidence="weak")
    assert symid.discover(data.transpose("y", "t", "x"), evidence="weak").to_dict() == model.to_dict()
    renamed = coefficients(symid.discover(data.rename(x="y", y="x"), evidence="weak"))
    swapped = {(lhs, term.translate(str.maketrans("xy", "yx"))): c for (lhs, term), c in renamed.items()}
    assert swapped == pytest.approx(coefficients(model), rel=1e-3)


def test_the_order_of_terms_does_not_matter(noisy):
    terms = ["f(u)", "diff(g(u), x)", "D*u_xx", "E*u_xxx", "c*u_x"]
    forward, backward = (symid.discover(noisy, f"u_t = {' + '.join(terms[::way])}") for way in (1, -1))
    assert forward.to_dict() | {"ansatz": []} == backward.to_dict() | {"ansatz": []}


@pytest.mark.slow
def test_another_process_gives_the_same_output(noisy, tmp_path):
    noisy.to_netcdf(tmp_path / "run.nc")
    script = "import json, sys, symid; print(json.dumps(symid.discover(sys.argv[1]).to_dict()))"
    # Sets of sympy objects iterate in an order that follows the hash seed.
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "run.nc"], env=environment)
    assert json.loads(output) == symid.discover(noisy).to_dict()


def test_the_data_is_left_as_it_was(noisy):
    holed = noisy.where(np.random.default_rng(0).random(noisy.u.shape) > 0.02)
    before = holed.copy(deep=True)
    symid.discover(holed)
    xr.testing.assert_identical(holed, before)


@pytest.mark.long
@pytest.mark.parametrize("part", [{"t": slice(20, 23)}, {"x": slice(100, 109)}], ids=["frames", "patch"])
def test_three_frames_or_one_small_patch_are_enough(part, error_of):
    data = systems.kuramoto_sivashinsky(points=512, duration=60, frames=601)
    assert error_of(symid.discover(data.isel(part)), data) <= 0.01


def test_the_pointwise_method_is_exact_on_clean_data_and_fails_under_noise(burgers, noisy):
    ansatz, truth = "u_t = a*u*u_x + D*u_xx", {"a": -1, "D": 0.1}
    assert symid.discover(burgers, ansatz, pointwise=True).parameters == pytest.approx(truth, rel=1e-3)
    assert abs(symid.fit(noisy, ansatz, pointwise=True).transformations["D"].slope) < 0.05


def test_the_accuracy_of_the_stencils_can_be_set(burgers, error_of):
    low, high = (symid.discover(burgers, "u_t = a*u*u_x + D*u_xx", accuracy=a) for a in (2, 6))
    assert low.to_dict()["accuracy"] == {"x": 2}
    assert error_of(high, burgers) < error_of(low, burgers) / 10


def test_a_term_written_twice_gets_the_sum_of_its_constants(burgers):
    model = symid.discover(burgers, "u_t = a*u*u_x + E*u_xx + D*u_xx")
    assert model.parameters == pytest.approx({"a": -1, "D + E": 0.1}, rel=1e-3)


def test_an_unknown_written_twice_is_one_unknown(burgers):
    model = symid.discover(burgers, "u_t = -10*D*u*u_x + D*u_xx")
    assert model.parameters == pytest.approx({"D": 0.1}, rel=1e-3)


def test_a_constant_owns_the_power_that_a_curve_could_hold():
    model = symid.discover(systems.allen_cahn(), "u_t = D*u_xx + f(u) + r*u")
    assert model.parameters == pytest.approx({"D": 0.25, "r": 1}, rel=1e-3)
    assert curve_error(model.to_dict(), "f", lambda u: -(u**3)) < 1e-3


def test_a_curve_owns_what_a_surface_could_hold_and_the_first_curve_owns_the_offset(error_of):
    data = systems.fitzhugh_nagumo(dimensions=1)
    model = symid.discover(data, "u_t = D*u_xx + h(u, v) + g(v) + f(u)")
    assert error_of(model, data.attrs["equation"].split(";")[0]) < 1e-3
    assert curve_error(model.to_dict(), "f", lambda u: 0.2 + u - u**3) < 1e-3
    assert curve_error(model.to_dict(), "g", lambda v: -v) < 1e-3
    assert model.to_dict()["equations"][0]["dropped"] == ["h(u, v)"]


def test_a_flux_beside_its_coefficient_function_is_not_split(burgers, error_of):
    model = symid.discover(burgers, "u_t = diff(g(u), x) + c(u)*u_x + D*u_xx")
    assert error_of(model, burgers) < 1e-3
    assert len(model.to_dict()["equations"][0]["dropped"]) == 1


@pytest.mark.parametrize(
    ("ansatz", "words"),
    [
        ("u_t = a*sin(b*u + c*x)", ["sin(", "both u and x", "one variable"]),
        ("u_t = f(u)*g(u_x)", ["f(u)", "g(u_x)", "one curve"]),
        ("u_t = D*u_xx + u/(x - 1)", ["x - 1", "infinite or undefined"]),
        ("u_t = a*log(u)", ["log(u)", "infinite or undefined"]),
        ("u_t = a*I*u", ["complex", "u is real"]),
        ("u_t = f(u(t - a*b))", ["delay", "u(t - tau)"]),
        ("u_t = a*u(t - 100)", ["axis t", "Record more points"]),
        ("w_t = a*u", ["w is not in the data"]),
    ],
)
def test_an_ansatz_that_cannot_be_fitted_is_refused_by_name(ansatz, words, burgers):
    with pytest.raises(symid.InputError) as refusal:
        symid.discover(burgers, ansatz)
    assert all(word in str(refusal.value) for word in words), refusal.value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"accuracy": 3}, "must be even"),
        ({"periodic": "y"}, "y"),
        ({"inputs": "w"}, "input w is not a field"),
        ({"inputs": "u"}, "no equation to find"),
        ({"templates": {"k": "a*u"}}, "template for k"),
        ({"templates": "a + b"}, "formula in one field"),
        ({"templates": [3]}, "text or a sympy expression"),
    ],
)
def test_a_bad_option_is_refused(options, words, burgers):
    with pytest.raises(symid.InputError, match=words):
        symid.discover(burgers, **options)


BAD_DATA = {
    "one frame": (lambda data: data.isel(t=[0]), "frame"),
    "two frames": (lambda data: data.isel(t=[0, 1]), "need.? 3"),
    "too few samples": (lambda data: data.isel(x=slice(3), t=slice(3)), "axis x has 3 points"),
    "only holes": (lambda data: data * np.nan, "NaN"),
    "too many holes": (lambda data: data.where((data.x % 1 < 0.15) & (data.t % 1 < 0.1)), "holes"),
    "infinite": (lambda data: data.where(data.x != 1, np.inf), "infinite"),
    "repeated coordinate": (lambda data: data.assign_coords(x=data.x // 1), "x"),
    "no runs": (lambda data: [], "run|data"),
    "unlike runs": (lambda data: [data, data.rename(u="v")], "field"),
}


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_refused(case, burgers):
    spoil, words = BAD_DATA[case]
    with pytest.raises(symid.InputError, match=words):
        symid.discover(spoil(burgers), "u_t = a*u*u_x + D*u_xxxx")


def test_too_many_fields_for_the_builtin_ansatz_are_refused(burgers):
    with pytest.raises(symid.InputError, match="7 fields"):
        symid.discover(xr.Dataset(dict.fromkeys("abcdefg", burgers.u)))


def test_a_curve_of_a_complex_field_is_refused():
    with pytest.raises(symid.InputError, match=r"f\(u\).*f\(Abs\(u\)\)\*u"):
        symid.discover(systems.ginzburg_landau(duration=2, frames=21), "u_t = f(u) + D*u_xx")


def test_a_noisy_record_of_hundreds_of_periods_gives_its_oscillator():
    t, decay = np.linspace(0, 3000, 60_000), 1 / 3000
    u = np.cos(t) * np.exp(-decay * t) + 0.02 * np.random.default_rng(0).normal(size=t.shape)
    model = symid.discover(xr.Dataset({"u": ("t", u)}, {"t": t}), "u_tt = a*u + b*u_t")
    assert model.parameters["a"] == pytest.approx(-1, rel=1e-3)
    low, high = model.intervals["b"]
    assert low < -2 * decay < high < 0
