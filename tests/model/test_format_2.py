"""Files that the release of format 2 saved, one for each kind of law, open whole."""

import json
import re
import runpy
from pathlib import Path

import pytest

import symid

FOLDER = Path(__file__).with_name("format2")
SHOWN = json.loads((FOLDER / "shown.json").read_text())

each_kind = pytest.mark.parametrize("kind", SHOWN)


def numbers_in(text):
    return set(map(float, re.findall(r"\d+\.\d+(?:e[-+]?\d+)?", text)))


def saved(kind):
    return json.loads((FOLDER / f"{kind}.json").read_text())


@each_kind
def test_every_stored_value_is_kept(kind):
    old, new = saved(kind), json.loads(json.dumps(symid.load_model(FOLDER / f"{kind}.json").to_dict()))
    for before, after in zip(old.pop("equations"), new["equations"], strict=True):
        assert {key: after[key] for key in before} == before
    assert {key: new[key] for key in old} == old


@pytest.mark.slow
@each_kind
def test_it_has_the_numbers_and_the_simulation_that_the_release_gave(kind):
    model = symid.load_model(FOLDER / f"{kind}.json")
    shown = runpy.run_path(FOLDER / "save.py")["shown"](model, kind)
    assert shown["simulated"] == pytest.approx(SHOWN[kind]["simulated"], rel=1e-4)
    # The layout has changed since, and the explanation now holds part of what was printed.
    assert numbers_in(SHOWN[kind]["text"]) <= numbers_in(shown["text"] + " " + model.explain())


@pytest.mark.slow
@each_kind
def test_its_latex_has_the_numbers_that_the_release_gave(kind):
    model = symid.load_model(FOLDER / f"{kind}.json")
    old, new = numbers_in(SHOWN[kind]["latex"]), numbers_in(model.latex(symbols=False))
    # A logistic term is factored since, which gives it other numbers and digits.
    factored = [e.terms[:2] for e in model.record.equations if "K" in model.parameters]
    gone = {float(f"{abs(t.coefficient):.{t.digits}g}") for terms in factored for t in terms}
    assert old - gone <= new


def test_it_says_that_it_kept_no_decisions_or_checks():
    assert symid.load_model(FOLDER / "named.json").explain().count("None were saved") == 2


@pytest.mark.parametrize("ansatz", [["u_t"], [""], ["u_t = D*(u_xx"], ["u_t = = 1"], [3], "u_t = D*u_xx"])
def test_a_damaged_ansatz_is_refused_on_opening(ansatz):
    with pytest.raises(symid.InputError):
        symid.Model.from_dict(saved("named") | {"ansatz": ansatz})


@pytest.mark.parametrize(
    ("kind", "ansatz", "stray"),
    [
        ("named", "u_t = r*u*(1 - u/K) + D*u_xxxx", "u_xx"),
        ("named", "u_tt = r*u*(1 - u/K) + D*u_xx", "an equation for u_t"),
        ("named", "u_t = r*u*(1 - u**2/K) + D*u_xx", r"u\*\*2"),
        ("named", "u_t = r*u*(1 - u/K) + E*u_xx", "the constant D"),
        ("spline", "u_t = f(u) + D*u_x", "u_xx"),
        ("units", "u_t = D*u_xx", "u_yy"),
    ],
)
def test_an_ansatz_that_cannot_have_given_the_law_is_refused(kind, ansatz, stray):
    with pytest.raises(symid.InputError, match=f"its law has {stray}, which its ansatz lacks"):
        symid.Model.from_dict(saved(kind) | {"ansatz": [ansatz]})
