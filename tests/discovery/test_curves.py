"""Laws that nobody has guessed: unknown curves, their closed forms and their bands."""

from functools import cache

import numpy as np
import pytest
import sympy

import symid
from symid.systems import add_noise, reaction_diffusion
from symid.systems.scoring import curve_error

REACTIONS = {
    "saturating": lambda u: 2 * u / (1 + 4 * u**2) - 0.5 * u,
    "sine": lambda u: np.sin(2 * u),
    "kink": lambda u: u - 2.5 * np.maximum(u - 0.3, 0),
    "bumps": lambda u: np.exp(-8 * (u - 0.8) ** 2) - 0.7 * np.exp(-3 * (u + 0.9) ** 2) - 0.3 * u,
}


@cache
def movie(name):
    return reaction_diffusion(REACTIONS[name])


def reaction_of(model):
    """The right side without its diffusion, in a plain symbol."""
    u = model.scope.field("u")
    without_diffusion = model.equations[0].rhs.xreplace({u.diff("x", 2): 0})
    return without_diffusion.xreplace({u: sympy.Symbol("u")})


@pytest.mark.parametrize(
    ("name", "target", "spelling"),
    [
        ("saturating", 0.01, "2*u/(1 + 4*u**2) - u/2"),
        ("sine", 0.01, "sin(2*u)"),
        ("kink", 0.02, "u - 5*Max(0, u - 3/10)/2"),
    ],
)
def test_clean_data_gives_the_true_closed_form(name, target, spelling):
    model = symid.discover(movie(name))
    assert curve_error(model.to_dict(), "f", REACTIONS[name]) <= target
    reaction = reaction_of(model)
    tenths = {number: sympy.Rational(round(10 * number), 10) for number in reaction.atoms(sympy.Float)}
    assert reaction.xreplace(tenths) == sympy.sympify(spelling)


@pytest.mark.slow
@pytest.mark.parametrize(("level", "target"), [(0.1, 0.05), (0.2, 0.1)])
@pytest.mark.parametrize("name", ["saturating", "sine", "kink"])
def test_a_curve_is_found_under_noise(name, level, target):
    model = symid.discover(add_noise(movie(name), level))
    assert curve_error(model.to_dict(), "f", REACTIONS[name]) <= target


def test_a_curve_with_no_closed_form_stays_a_spline_that_saves_and_simulates(tmp_path):
    data = movie("bumps")
    model = symid.discover(add_noise(data, 0.01), "u_t = D*u_xx + f(u)")
    assert "f(u)" in model.text()[0]
    (curve,) = model.to_dict()["equations"][0]["curves"]
    at = np.array(curve["at"])
    truth = REACTIONS["bumps"](at)
    assert np.mean((curve["low"] <= truth) & (truth <= curve["high"])) >= 0.8
    assert np.ptp([curve["low"], curve["high"]], axis=0).mean() < 0.05 * np.ptp(truth)

    model.save(tmp_path / "model.json")
    loaded = symid.load_model(tmp_path / "model.json")
    assert loaded.equations == model.equations
    assert loaded.curves["f"].evaluate(at) == pytest.approx(curve["value"], abs=1e-3)
    simulated = loaded.simulate(data.isel(t=0), t=[data.t[-1]])
    assert np.linalg.norm(simulated.u[0] - data.u[-1]) < 0.01 * np.linalg.norm(data.u[-1])


def test_a_template_supplies_a_form_that_the_search_lacks():
    data = reaction_diffusion(lambda u: 1.5 * np.sin(u**2) - 0.4 * u)
    model = symid.discover(data, "u_t = D*u_xx + f(u)", templates={"f": "a*sin(b*u**2) + c*u"})
    assert model.parameters == pytest.approx({"D": 0.1, "f.a": 1.5, "f.b": 1, "f.c": -0.4}, rel=0.005)
    scores = [form["score"] for form in model.to_dict()["equations"][0]["curves"][0]["alternatives"]]
    assert len(scores) > 1
    assert scores == sorted(scores)


@pytest.mark.slow
def test_a_chance_failure_of_the_j_test_calls_in_no_free_source():
    model = symid.discover(add_noise(movie("kink"), 0.2, seed=2))
    assert curve_error(model.to_dict(), "f", REACTIONS["kink"]) <= 0.02
