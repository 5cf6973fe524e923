import numpy as np
import pytest
import sympy

import symid
from symid import systems
from symid.systems.scoring import score

SYSTEMS = {"fisher": systems.fisher, "burgers": systems.burgers, "cahn_hilliard": systems.cahn_hilliard}


def fitted_numbers(model):
    return len(model.symbols)


@pytest.fixture(scope="module", params=SYSTEMS)
def plain(request):
    data = systems.add_noise(SYSTEMS[request.param](), 0.02)
    return data, symid.discover(data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_constant_added_to_a_field_costs_at_most_one_number(plain, seed):
    data, model = plain
    random = np.random.default_rng(seed)
    offset = random.choice([-1, 1]) * 100 ** random.uniform(seed, seed + 1) * float(data.u.std())
    shifted = symid.discover(data + offset)
    scored = score(shifted.to_dict(), data.attrs["equation"], {"u": offset})
    assert scored.right and max(scored.distances) < 2
    assert shifted.status == model.status == "identified"
    assert fitted_numbers(shifted) <= fitted_numbers(model) + 1


def test_an_offset_of_a_million_spreads_leaves_the_validation_alone(plain):
    data, model = plain
    far = data + 1e6 * float(data.u.std())
    check, reference = symid.discover(far).validate(far), model.validate(data)
    assert check.status == reference.status == "agrees"
    assert check.normalised_error == pytest.approx(reference.normalised_error, rel=0.1)


@pytest.mark.parametrize("ansatz", [None, "u_t = D*u_xx + f(u)"])
def test_a_temperature_in_kelvin_is_printed_and_saved_about_its_origin(ansatz, tmp_path):
    kelvin = systems.add_noise(systems.fisher(), 0.02) + 293
    model = symid.discover(kelvin, ansatz)
    low, high = model.intervals["u.origin"]
    assert low - 0.002 < 293 < high + 0.002 and high - low < 0.01
    model.save(tmp_path / "model.json")
    (text,) = symid.load_model(tmp_path / "model.json").text()
    assert text == model.text()[0] and text.count("(u - 29") == 2
    difference = model.equations[0].rhs - model.conservation_form[0].rhs.doit()
    assert max(map(abs, sympy.expand(difference).as_coefficients_dict().values())) < 1e-8


def test_a_far_field_whose_law_is_shortest_about_zero_gets_no_origin():
    data = systems.heat()
    decaying = (data + 100) * np.exp(-0.002 * data.t)
    model = symid.discover(decaying, "u_t = D*u_xx + f(u)")
    assert set(model.intervals) == {"u", "u_xx", "D"}
    assert model.to_dict()["equations"][0]["terms"][0]["coefficient"] == pytest.approx(-0.002, rel=1e-3)


def test_the_origin_of_a_coordinate_changes_nothing():
    data = systems.add_noise(systems.varying_rate(), 0.02)
    near, far = (symid.discover(data.assign_coords(t=data.t + t), "u_t = r(t)*u + D*u_xx") for t in (0, 1e6))
    assert far.status == near.status
    assert far.parameters["D"] == pytest.approx(near.parameters["D"], rel=2e-3)
    values = [model.record.equations[0].curves[0].value for model in (near, far)]
    assert values[1] == pytest.approx(values[0], abs=0.01 * np.ptp(values[0]))


def as_printed(model):
    """The model that a reader gets by typing the printed equation."""
    record = model.to_dict()
    record["equations"][0]["rhs"] = model.text()[0].split(" = ")[1]
    return symid.Model.from_dict(record)


CURVES = {
    "exponential": (
        lambda: systems.nonlinear_diffusion(lambda u: 0.05 * np.exp(u)),
        "u_t = diff(D(u)*u_x, x)",
    ),
    "sine": (lambda: systems.reaction_diffusion(lambda u: np.sin(2 * u)), None),
}


@pytest.mark.long
@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("offset", [300, 101325])
def test_a_formula_far_from_zero_keeps_its_kind_and_its_printed_digits_suffice(curve, offset):
    make, ansatz = CURVES[curve]
    data = systems.add_noise(make(), 0.005)
    near, far = (symid.discover(data + level, ansatz) for level in (0, offset))
    plain, shifted = (model.record.equations[0].curves[0] for model in (near, far))
    assert shifted.kind == plain.kind != "polynomial" and far.status == near.status
    assert shifted.value == pytest.approx(plain.value, abs=0.01 * np.ptp(plain.value))
    run = as_printed(far).simulate(data.isel(t=0) + offset, t=data.t[:20])
    assert float(abs(run.u - offset - data.u).mean()) < 0.01 * float(data.u.std())


def test_terms_about_an_origin_have_units():
    kelvin = systems.add_noise(systems.fisher(), 0.02) + 293
    kelvin.u.attrs["units"], kelvin.x.attrs["units"], kelvin.t.attrs["units"] = "K", "mm", "s"
    units = symid.discover(kelvin).units
    assert (units.pop("r"), units.pop("K"), units.pop("D")) == ("1/s", "K", "mm^2/s")
    assert sorted(units.values()) == sorted(["1/s", "1/(K s)", "mm^2/s", "K"])


def test_a_declared_polynomial_is_no_rival_of_itself_about_an_origin():
    kelvin = 20 * systems.add_noise(systems.fisher(), 0.01) + 293
    assert symid.discover(kelvin, "u_t = D*u_xx + a*u + b*u**2 + c").status == "identified"
