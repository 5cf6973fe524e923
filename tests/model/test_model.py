"""What is printed, saved and simulated is one equation, and a damaged file is refused."""

import contextlib
import json
import pickle
import re

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import symid
from symid import systems

REPEATABLY = settings(derandomize=True, deadline=None, database=None, max_examples=150)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
    | st.sampled_from(["u", "x", "t", "u_t", "f(u)", "f(u, u)", "1/0", "u = u", "lambda"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("uxf?"), inner, max_size=2),
    max_leaves=4,
)  # fmt: skip


@pytest.fixture(scope="module")
def model():
    """It has a constant, and a curve that stays a spline."""
    data = systems.reaction_diffusion(lambda u: np.sin(5 * u) * np.exp(-u) / 4 - u, points=256, frames=51)
    model = symid.discover(data, "u_t = D*u_xx + f(u)", periodic="x")
    assert "f" in model.curves
    return model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def places_in(value):
    """(container, key) for every value of a record; of a long list, only for the first items."""
    keys = value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


def load_and_show(path):
    """A file either is refused with InputError, or gives a model that works."""
    with contextlib.suppress(symid.InputError):
        loaded = symid.load_model(path)
        assert loaded.status in str(loaded)
        assert loaded.status in loaded._repr_latex_()
        assert len(loaded.text()) == len(loaded.equations)


def test_the_record_has_the_documented_keys(burgers):
    record = symid.discover(systems.add_noise(burgers, 0.05)).to_dict()
    (equation,) = record["equations"]
    assert (record["format"], record["status"], equation["lhs"]) == (2, "identified", "u_t")
    assert 0.9 < equation["psi"] <= 1
    advection, diffusion = equation["terms"]
    assert equation["rhs"] == f"{advection['coefficient']!r}*u*u_x + {diffusion['coefficient']!r}*u_xx"
    assert all(term["interval"][0] < term["coefficient"] < term["interval"][1] for term in equation["terms"])
    assert record["noise"]["u"] == pytest.approx(0.05 * float(burgers.u.std()), rel=0.05)


def test_printed_digits_follow_the_interval():
    data, lengths = systems.burgers(viscosity=0.15), []
    for level in (0.002, 0.3):
        model = symid.discover(systems.add_noise(data, level), "u_t = -u*u_x + D*u_xx")
        (term,) = model.to_dict()["equations"][0]["terms"]
        (shown,) = re.findall(r"[\d.]+", model.text()[0])
        last_place, width = 10.0 ** -len(shown.partition(".")[2]), np.ptp(term["interval"])
        assert abs(float(shown) - term["coefficient"]) <= last_place / 2
        assert width / 100 < last_place < width
        assert shown in model.latex(symbols=False)
        lengths.append(len(shown))
    assert lengths[0] > lengths[1]


def test_saving_and_pickling_keep_the_model(model, path):
    model.save(path)
    assert json.loads(path.read_text()) == model.to_dict()
    for copy in (symid.load_model(path), pickle.loads(pickle.dumps(model))):
        assert copy.to_dict() == model.to_dict()
        assert (copy.equations, copy.latex(), str(copy)) == (model.equations, model.latex(), str(model))


@settings(REPEATABLY, max_examples=25)
@given(st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False).filter(bool), st.text())
def test_any_coefficient_and_any_reason_survive_the_file(model, path, coefficient, reason):
    record = model.to_dict() | {"reason": reason}
    (equation,) = record["equations"]
    equation["rhs"] = f"{coefficient!r}*u_xx + f(u)"
    equation |= {"conservation_form": None, "symbols": [], "terms": [], "checksum": None}
    symid.Model.from_dict(record).save(path)
    loaded = symid.load_model(path)
    assert loaded.to_dict() == record
    bend = loaded.scope.field("u").diff(sympy.Symbol("x"), 2)
    assert float(loaded.equations[0].rhs.coeff(bend)) == coefficient


@settings(REPEATABLY, max_examples=300)
@given(st.data())
def test_a_damaged_value_gives_only_input_errors(model, path, data):
    record = model.to_dict()
    places = places_in(record)
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.booleans()):
        container[key] = data.draw(JSON_VALUES)
    else:
        del container[key]
    path.write_text(json.dumps(record))
    load_and_show(path)


@REPEATABLY
@given(st.floats(0, 1), st.binary(max_size=3), st.integers(0, 3))
def test_damaged_bytes_give_only_input_errors(model, path, share, inserted, removed):
    text = json.dumps(model.to_dict()).encode()
    place = int(share**4 * len(text))  # the structure is at the start, and long lists of numbers follow
    path.write_bytes(text[:place] + inserted + text[place + removed :])
    load_and_show(path)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "not whole JSON"),
        (lambda text: "[" * 100_000, "not whole JSON"),
        (lambda text: "[1, 2]", "not a symid model"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "format 3.*Upgrade"),
        (lambda text: text.replace('"psi"', '"phi"'), r"`psi`.*equations\[0\]"),
    ],
)
def test_a_refusal_names_the_damage(spoil, words, model, path):
    path.write_text(spoil(json.dumps(model.to_dict())))
    with pytest.raises(symid.InputError, match=words):
        symid.load_model(path)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(symid.InputError, match="Check the path"):
        symid.load_model(tmp_path / "absent.json")


def test_an_equation_in_a_file_is_never_executed(model, tmp_path):
    record = model.to_dict()
    record["equations"][0]["rhs"] = f"open({str(tmp_path / 'touched')!r}, 'w').close()"
    with pytest.raises(symid.InputError, match="Cannot read"):
        symid.Model.from_dict(record)
    assert not (tmp_path / "touched").exists()


def test_a_failed_save_leaves_the_old_file_whole(model, tmp_path):
    model.save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="JSON"):
        symid.Model(replace(model.record, noise={"u": np.nan})).save(tmp_path / "model.json")
    assert symid.load_model(tmp_path / "model.json").to_dict() == model.to_dict()
    assert [file.name for file in tmp_path.iterdir()] == ["model.json"]
