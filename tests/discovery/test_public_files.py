"""Other people's simulations and measurements, from the file to the re-simulation."""

import numpy as np
import pytest

import symid
from symid.systems import add_noise
from symid.systems.scoring import score

WIRE_RADII = (7, 12, 17, 22, 27)  # in tenths of a millimetre
GLYCEROL_DIFFUSIVITY = 9.24e-8


def proposed(data):
    """The law of the source alone, for tests of many draws that need no re-simulation."""
    return symid.fit(data).select().proposed_model()


@pytest.mark.parametrize(
    "name", ["burgers", "kdv", "kuramoto_sivishinky", "kdv_tall", "ks_coarse", "allen_cahn"]
)
def test_a_clean_file_gives_its_law_with_no_options(name, public, public_data, error_of):
    model = symid.discover(public_data / f"{name}.mat")
    assert error_of(model, public(name)) <= 0.001
    assert model.status == "identified"
    assert model.validate(public(name)).status == "agrees"


@pytest.mark.long
@pytest.mark.parametrize("name", ["inviscid_burgers", "porous_medium"])
def test_a_solution_with_a_kink_resimulates_if_it_is_identified(name, public):
    data = public(name)
    model = symid.discover(data)
    assert model.status in ("identified", "approximate")
    if model.status == "identified":
        assert score(model.to_dict(), data.attrs["equation"]).right
        assert model.validate(data, span=(float(data.t[0]), float(data.t[12]))).status == "agrees"


@pytest.mark.parametrize("level", [0.003, 0.01])
@pytest.mark.long
def test_the_error_at_a_noisy_kink_is_not_taken_for_a_reaction(level, public, error_of):
    data = public("porous_medium").isel(t=slice(13))
    assert error_of(symid.discover(add_noise(data, level)), data) <= 0.01


def test_burgers_resimulates_whole_and_cropped(public):
    data = public("burgers")
    model = symid.discover(data)
    simulated = model.simulate(data.isel(t=0), t=data.t)
    assert np.linalg.norm(simulated.u - data.u) <= 0.005 * np.linalg.norm(data.u)
    cropped = data.sel(x=slice(-3, 2))
    check = symid.discover(cropped).validate(cropped)
    assert check.status == "agrees"
    assert check.error <= 0.01


def test_a_declared_left_transformation_gives_the_law(public, error_of):
    ansatz = symid.transformations("u_t", ["u", "u*u_x", "u_xx", "u_xxx"], free_lhs=True)
    assert error_of(symid.discover(public("kdv"), ansatz), public("kdv")) <= 0.001


def test_a_left_transformation_that_degenerates_says_so(public):
    model = symid.discover(public("kdv"), "Phi0(u_t) = Phi1(u) + Phi2(u_x)")
    assert model.status == "none"
    assert "Phi0 degenerated" in model.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "level", "target"),
    [
        ("burgers", 0.2, 0.015), ("burgers", 0.5, 0.03), ("burgers", 1.0, 0.06),
        ("kdv", 0.2, 0.005), ("kdv", 0.5, 0.013), ("kdv", 1.0, 0.028),
        ("kuramoto_sivishinky", 0.2, 0.005), ("kuramoto_sivishinky", 0.5, 0.015),
        ("kuramoto_sivishinky", 1.0, 0.03),
    ],
)  # fmt: skip
def test_heavy_noise_needs_no_settings(name, level, target, public):
    data = public(name)
    models = [proposed(add_noise(data, level, seed=seed)) for seed in range(5)]
    scores = [score(model.to_dict(), data.attrs["equation"]) for model in models]
    assert np.mean([scored.right for scored in scores]) >= (16 if level == 1 else 19) / 20
    assert np.median([scored.error for scored in scores]) <= target


@pytest.mark.slow
@pytest.mark.parametrize("name", ["inviscid_burgers", "kdv_tall", "ks_coarse"])
def test_noise_as_large_as_the_signal_leaves_the_right_terms(name, public):
    data = public(name)
    models = [proposed(add_noise(data, 1.0, seed=seed)) for seed in range(5)]
    assert np.mean([score(model.to_dict(), data.attrs["equation"]).right for model in models]) >= 16 / 20


@pytest.mark.slow
def test_a_noisy_porous_medium_in_two_dimensions(public, error_of):
    data = public("porous_medium")
    assert error_of(symid.discover(add_noise(data, 0.2)), data) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["multiplicative", "quantised", "correlated", "outliers"])
@pytest.mark.parametrize("name", ["burgers", "kuramoto_sivishinky"])
def test_noise_that_is_not_white_leaves_the_right_terms(name, kind, public):
    model = symid.discover(add_noise(public(name), 0.1, kind))
    assert score(model.to_dict(), public(name).attrs["equation"]).right, str(model)


@pytest.mark.slow
def test_five_probes_beside_a_wire_give_the_diffusivity_of_glycerol(public_data):
    files = {radius * 1e-4: public_data / f"wire/06V_{radius:02}mm_u.dat" for radius in WIRE_RADII}
    data = symid.load_probes(files, axis="r", time="tc", field="T=Tr", baseline=(None, 0))
    model = symid.discover(data, "T_t = a*(T_rr + T_r/r)")
    assert model.parameters["a"] == pytest.approx(GLYCEROL_DIFFUSIVITY, rel=0.1)
    assert model.status == "approximate"


def test_a_spot_in_a_gel_drifts_and_spreads_as_forecast(public_data):
    data = symid.load(public_data / "gel.npy", dims="x,y,t")
    model = symid.discover(data.isel(t=slice(17)), "u_t = a*u_x + b*u_y + D*u_xx + E*u_yy")
    parameters = model.parameters
    assert 2.3 <= np.hypot(parameters["a"], parameters.get("b", 0)) <= 3.2
    assert min(parameters["D"], parameters["E"]) > 0
    assert model.status == "approximate"
    check = model.validate(data, span=(float(data.t[17]), float(data.t[-1])))
    assert check.error < check.persistence / 2


def test_a_clean_shock_is_no_outlier(public_data):
    model = symid.discover(public_data / "inviscid_burgers.mat", dims="x,t")
    assert [term["term"] for term in model.to_dict()["equations"][0]["terms"]] == ["u*u_x"]
    assert "Outliers" not in str(model)
