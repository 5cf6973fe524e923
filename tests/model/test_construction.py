"""What a model keeps beyond its equation: covariance, conservation form, symbols, units, periodicity."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy
import xarray as xr

import symid
from symid import systems
from symid.systems import add_noise

KINDS = runpy.run_path(Path(__file__).with_name("format1") / "save.py")["KINDS"]
x, t = sympy.symbols("x t")
u = sympy.Function("u")(x, t)

each_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def fitted(kind):
    make, noise, ansatz, options = KINDS[kind]
    return symid.discover(add_noise(make(), noise), ansatz, **options)


def value_on_waves(rhs, scope):
    """A right side at one point of smooth, positive fields. A convolution counts as its kernel there."""
    coordinates = scope.coordinates
    rhs = rhs.replace(lambda node: node.func.__name__ == "convolve", lambda node: node.args[0])
    for index, name in enumerate(scope.fields):
        wave = 0.7 + sympy.sin(sum((k + 1) * axis for k, axis in enumerate(coordinates)) + index) / 5
        rhs = rhs.replace(sympy.Function(name), sympy.Lambda(coordinates, wave))
    return complex(rhs.doit().xreplace(dict.fromkeys(coordinates, sympy.Float(0.3))).evalf())


@pytest.mark.slow
@each_kind
def test_each_spelling_is_the_same_law_and_survives_the_file(kind, tmp_path):
    fitted(kind).save(tmp_path / "model.json")
    model = symid.load_model(tmp_path / "model.json")
    assert model.to_dict() == fitted(kind).to_dict()
    for expanded, conservative in zip(model.equations, model.conservation_form, strict=True):
        assert conservative.lhs == expanded.lhs
        values = [value_on_waves(equation.rhs, model.scope) for equation in (conservative, expanded)]
        assert values[0] == pytest.approx(values[1], rel=1e-9)
    used = set().union(*(equation.rhs.free_symbols for equation in model.symbolic))
    assert used - set(model.scope.coordinates) == set(model.symbols)


@pytest.mark.long
@each_kind
def test_the_covariance_holds_every_interval(kind):
    model = fitted(kind)
    covariance = model.covariance
    for name, (low, high) in model.intervals.items():
        assert 1.959964 * np.sqrt(covariance.loc[name, name]) == pytest.approx((high - low) / 2, rel=1e-5)
    deviations = np.sqrt(np.diag(covariance))
    assert (np.linalg.eigvalsh(covariance / np.outer(deviations, deviations)) > -1e-6).all()


@pytest.mark.long
def test_the_covariance_is_that_of_repeated_experiments():
    clean = systems.fisher(points=128, frames=51)
    ansatz, names = "u_t = D*u_xx + r*u + s*u**2", ["D", "r", "s"]
    # With a given accuracy, the intervals leave no room for a blur, which these records do not have.
    models = [symid.discover(add_noise(clean, 0.05, seed=seed), ansatz, accuracy=8) for seed in range(40)]
    seen = np.cov([[model.parameters[name] for model in models] for name in names])
    stated = np.mean([model.covariance.loc[names, names] for model in models], axis=0)
    assert np.sqrt(np.diag(stated)) == pytest.approx(np.sqrt(np.diag(seen)), rel=0.35)
    correlations = [c[1, 2] / np.sqrt(c[1, 1] * c[2, 2]) for c in (stated, seen)]
    assert correlations[0] == pytest.approx(correlations[1], abs=0.05)
    assert correlations[0] < -0.9


def test_fluxes_stay_whole_and_constants_keep_their_names(burgers):
    a, diffusivity = sympy.symbols("a D")
    (equation,) = symid.discover(burgers, "u_t = a*u*u_x + D*u_xx").symbolic
    assert equation.rhs == a * sympy.Derivative(u**2, x) / 2 + diffusivity * u.diff(x, 2)
    (equation,) = symid.discover(systems.cahn_hilliard()).conservation_form
    assert float(equation.rhs.coeff(sympy.Derivative(u**3, (x, 2)))) == pytest.approx(1, rel=1e-3)
    assert fitted("delay").symbolic[0].rhs.has(sympy.Function("u")(t - sympy.Symbol("tau")))


def test_a_symbol_never_takes_a_name_of_the_data(burgers):
    model = symid.discover(burgers.rename(u="c1", x="c2"))
    assert sorted(map(str, model.symbols)) == ["c3", "c4"]


def test_draws_scatter_as_the_intervals_and_bands_say():
    model, generator = fitted("spline"), np.random.default_rng(0)
    (curve,) = model.record.equations[0].curves
    draws = [model.draw(generator)[0].rhs for _ in range(200)]
    diffusivities = [float(rhs.coeff(u.diff(x, 2))) for rhs in draws]
    assert 2 * 1.96 * np.std(diffusivities) == pytest.approx(np.ptp(model.intervals["D"]), rel=0.15)
    values = [rhs.xreplace({u.diff(x, 2): 0}).func.evaluate(curve.at) for rhs in draws]
    assert 2 * 1.96 * np.std(values, axis=0) == pytest.approx(np.subtract(curve.high, curve.low), rel=0.25)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("K", {"u*u_x": "mm/(K s)", "u_xx": "mm^2/s"}),
        ("mm/s", {"u*u_x": "1", "u_xx": "mm^2/s"}),
        ("1", {"u*u_x": "mm/s", "u_xx": "mm^2/s"}),
        (None, {"u_xx": "mm^2/s"}),
    ],
)
def test_a_coefficient_has_the_units_that_the_data_settles(field, expected, burgers):
    data = burgers.copy(deep=True)
    for name, units in {"x": "mm", "t": "s", "u": field}.items():
        data[name].attrs |= {"units": units} if units else {}
    names = {"u*u_x": "c1", "u_xx": "D"}
    assert symid.discover(data).units == expected | {names[term]: units for term, units in expected.items()}
    assert symid.discover(burgers).units == {}


def test_a_soliton_wraps_around_because_its_record_did():
    points, times = np.arange(128) * 20 / 128, np.linspace(0, 6, 151)
    bump = 1 / np.cosh((points - 10 - 3 * times[:, None] + 10) % 20 - 10) ** 4
    data = xr.Dataset({"u": (("t", "x"), bump)}, {"t": times, "x": points})
    model = symid.Model.from_dict(symid.discover(data, "u_t = c*u_x").to_dict())
    assert (model.periodic, model.record.periodic) == (("x",), [])
    assert model.simulate(data.isel(t=0), t=[6.0]).u[-1].values == pytest.approx(bump[-1], abs=1e-3)
    assert symid.discover(data.isel(x=slice(90)), "u_t = c*u_x").periodic == ()


def test_the_law_and_its_rivals_share_one_probability():
    (equation,) = fitted("ambiguous").record.equations
    assert len(equation.probabilities) == 1 + len(equation.rivals) > 1
    assert sum(equation.probabilities) == pytest.approx(1)
    assert max(equation.probabilities) < 0.95
    assert fitted("polynomial").record.equations[0].probabilities == [1]


def test_an_edit_of_one_equation_leaves_the_evidence_of_the_other():
    record = fitted("system").to_dict()
    record["equations"][0]["rhs"] += " + 0.1*u_x"
    model = symid.Model.from_dict(record)
    assert [equation.status for equation in model.record.equations] == ["approximate", "identified"]
    assert model.reason.startswith("In the equation for u_t: The model was edited")
    assert (
        set(model.covariance) == set(model.intervals) == {"v_t: u", "v_t: v", "v_t: v_xx", "c6", "kv", "Dv"}
    )
    edited, drawn = model.draw(np.random.default_rng(0))
    assert (edited, drawn != model.conservation_form[1]) == (model.equations[0], True)
