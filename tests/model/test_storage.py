"""Files that the release of format 1 saved, one for each kind of law, open whole."""

import json
import runpy
from pathlib import Path

import pytest

import symid

FOLDER = Path(__file__).with_name("format1")
SHOWN = json.loads((FOLDER / "shown.json").read_text())

each_kind = pytest.mark.parametrize("kind", SHOWN)


def saved(kind):
    return json.loads((FOLDER / f"{kind}.json").read_text())


@each_kind
def test_every_stored_value_is_kept(kind):
    old, new = saved(kind), symid.load_model(FOLDER / f"{kind}.json").to_dict()
    assert (old.pop("format"), new["format"]) == (1, 2)
    for before, after in zip(old.pop("equations"), new["equations"], strict=True):
        assert {key: after[key] for key in before} == before
    assert {key: new[key] for key in old} == old


@each_kind
def test_it_prints_and_simulates_as_the_release_did(kind):
    model = symid.load_model(FOLDER / f"{kind}.json")
    assert SHOWN[kind]["text"].startswith("\n".join([*model.text(), f"{model.status}: {model.reason}"]))
    assert model.latex() == SHOWN[kind]["latex"] and model.text()[0] in str(model)
    assert all(line.removeprefix("  rival: ") in model.explain() for line in SHOWN[kind]["text"].splitlines())
    simulated = runpy.run_path(FOLDER / "save.py")["simulated"]
    assert simulated(model, kind) == pytest.approx(SHOWN[kind]["simulated"], rel=1e-4)


@each_kind
def test_it_is_saved_again_as_format_2_without_loss(kind, tmp_path):
    model = symid.load_model(FOLDER / f"{kind}.json")
    model.save(tmp_path / "again.json")
    assert symid.load_model(tmp_path / "again.json").to_dict() == model.to_dict()


def test_what_format_1_did_not_store_is_not_invented(burgers):
    model = symid.load_model(FOLDER / "polynomial.json")
    assert (model.covariance, model.symbols, model.periodic) == (None, {}, ())
    assert model.conservation_form == model.equations
    assert symid.load_model(FOLDER / "units.json").periodic == ("x", "y")
    assert model.validate(symid.systems.add_noise(burgers, 0.05)).status == "agrees"


@pytest.mark.parametrize("has_checksum", [True, False])
def test_an_edit_of_an_old_file_is_still_noticed(has_checksum):
    record = saved("polynomial")
    if not has_checksum:
        del record["equations"][0]["checksum"], record["grid"]
    assert symid.Model.from_dict(record).status == "identified"
    record["equations"][0]["rhs"] = "-u*u_x + 0.5*u_xx"
    edited = symid.Model.from_dict(record)
    assert (edited.status, edited.intervals) == ("approximate", {})


def test_the_output_of_the_command_line_opens_as_a_model():
    record = saved("polynomial") | {"validation": {"status": "agrees"}, "files": []}
    assert symid.Model.from_dict(record).latex() == SHOWN["polynomial"]["latex"]


@pytest.mark.parametrize("key", ["knots", "degrees", "coefficients"])
@pytest.mark.parametrize(
    "damage", [None, "text", [], [[]], [1.5], [10**400], [[1, 0] * 4], [float("nan")] * 43, {}]
)
def test_a_damaged_spline_is_refused(key, damage):
    record = saved("spline")
    record["splines"]["f"][key] = damage
    with pytest.raises(symid.InputError, match=r"damaged.*splines"):
        symid.Model.from_dict(record)
