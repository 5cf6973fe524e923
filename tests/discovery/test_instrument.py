"""Flaws of the apparatus, put on exact solutions."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import symid
from symid import systems
from symid.cli import main
from symid.systems.scoring import score


def effects(model):
    return {effect["effect"]: effect for effect in model.to_dict()["instrument"]}


def rod(depths, seed=0, noise=0.02):
    """u_t = 2*u_xx, driven from one end at three frequencies."""
    t, x = np.linspace(0, 40, 240)[:, None], np.asarray(depths)
    u = 5 + sum(np.exp(1j * (pace * t + pace) - np.sqrt(0.5j * pace) * x).real for pace in (0.17, 0.41, 0.9))
    u += noise * np.random.default_rng(seed).normal(size=u.shape)
    return xr.Dataset({"u": (("t", "x"), u)}, {"t": t.ravel(), "x": np.linspace(0, 6, len(x))})


PLACES = np.linspace(0, 6, 13)


def is_diffusion(model, tolerance=0.03):
    scored = score(model.to_dict(), "u_t = 2*u_xx")
    return scored.right and scored.error < tolerance


def test_a_probe_that_reads_high_is_named():
    data = rod(PLACES)
    data.u[:, 6] += 0.12
    model = symid.discover(data)
    assert is_diffusion(model) and list(effects(model)) == ["offsets"]
    assert "probe 7, at x = 3, reads 0.1" in str(model)
    assert model.validate(data).quality == "within the noise"


def test_probes_that_are_off_their_places():
    errors = 0.05 * np.random.default_rng(3).normal(size=13)
    model = symid.discover(rod(PLACES + errors), "u_t = D*u_xx")
    assert is_diffusion(model, 0.05)
    assert np.corrcoef(effects(model)["positions"]["values"][:9], errors[:9])[0, 1] > 0.8


def test_good_probes_show_no_effect():
    assert not effects(symid.discover(rod(PLACES), "u_t = D*u_xx", evidence="latent"))


@pytest.mark.parametrize("kind", ["dead", "stuck", "off"])
def test_a_faulty_probe_is_set_aside(kind):
    data = rod(PLACES, noise=0.005)
    values = data.u.values
    if kind == "dead":
        values[:, 3] = 0.005 * np.random.default_rng(0).normal(size=240)
    else:
        values[100:140, 3] = values[100, 3] if kind == "stuck" else values[100:140, 3] + 4
    model = symid.discover(data, "u_t = D*u_xx")
    assert is_diffusion(model) and f"x = 1.5 was {kind}" in effects(model)["faulty probe"]["text"]


def spot(gain=1.0, dark=0.0):
    """Counts of c_t = 2*laplacian(c)."""
    t, x = np.arange(40) / 4, np.arange(48) / 1.5 - 16
    variance = 9 + 4 * t[:, None, None]
    light = 3000 * (1 - 7 / variance * np.exp(-(x**2 + x[:, None] ** 2) / (2 * variance))) * gain
    return xr.Dataset(
        {"c": (("t", "y", "x"), np.random.default_rng(0).poisson(light) + dark)}, {"t": t, "y": x, "x": x}
    )


def is_spreading(model):
    scored = score(model.to_dict(), "c_t = 2*c_xx + 2*c_yy")
    return scored.right and scored.error < 0.03


def test_flicker_is_found_and_does_no_harm():
    model = symid.discover(spot(1 + 0.01 * np.random.default_rng(2).normal(size=(40, 1, 1))))
    assert is_spreading(model) and effects(model)["flicker"]["size"] == pytest.approx(0.01, rel=0.4)


def test_a_fixed_pattern_is_found_and_does_no_harm():
    clean = systems.allen_cahn(dimensions=2, points=56, frames=50)
    pattern = 0.04 * float(clean.u.std()) * np.random.default_rng(0).normal(size=(56, 56))
    model = symid.discover(systems.add_noise(clean + xr.DataArray(pattern, dims=("x", "y")), 0.02))
    assert score(model.to_dict(), clean.equation).right and list(effects(model)) == ["offsets"]


SHADE = np.exp(-np.add.outer((np.arange(48) - 20) ** 2, (np.arange(48) - 28) ** 2) / 2500)


def test_uneven_light_is_not_taken_for_physics():
    model = symid.discover(spot(SHADE))
    assert is_spreading(model) and "uneven illumination" in effects(model)


def test_dark_and_flat_frames_undo_the_camera(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dark = 100 + 30 * np.random.default_rng(1).random((48, 48))
    data, frames = spot(SHADE, dark), {"dark": dark, "flat": dark + 1000 * SHADE}
    model = symid.discover(data, instrument=frames)
    assert is_spreading(model) and all(effect["declared"] for effect in effects(model).values())
    assert model.validate(data, instrument=frames).status == "agrees"
    data.to_netcdf("spot.nc")
    for name, frame in frames.items():
        np.save(name, frame)
    assert main(["discover", "spot.nc", "--instrument", "dark=dark.npy,flat=flat.npy", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["equations"][0]["terms"][0]["coefficient"] == pytest.approx(
        model.record.equations[0].terms[0].coefficient
    )
    assert result["validation"]["status"] == "agrees"


@pytest.mark.slow
def test_a_blur_is_measured_or_declared():
    clean = systems.kuramoto_sivashinsky()
    step = float(clean.x[1])
    data = systems.add_noise(clean.copy(data={"u": gaussian_filter(clean.u, (0, 1), mode="wrap")}), 0.01)
    undeclared, declared = symid.discover(data), symid.discover(data, instrument={"blur": step})
    assert effects(undeclared)["blur"]["size"] == pytest.approx(step, rel=0.1)
    for model in (undeclared, declared):
        result = score(model.to_dict(), clean.equation)
        assert result.right and result.error < 0.01 and model.validate(data).status == "agrees"


@pytest.mark.slow
def test_a_wide_blur_leaves_no_terms_of_second_order_in_its_variance():
    clean = systems.burgers(seed=61)
    data = systems.add_noise(clean.copy(data={"u": gaussian_filter(clean.u, (0, 2.8), mode="wrap")}), 0.01)
    model = symid.discover(data)
    assert score(model.to_dict(), clean.equation).right
    assert effects(model)["blur"]["size"] == pytest.approx(2.8 * float(clean.x[1]), rel=0.03)


@pytest.mark.parametrize(
    "instrument, message",
    [
        ({"blur": -1}, "not negative"),
        ({"blur": {"z": 1}}, "names 'z'"),
        ({"flat": np.ones((3, 3))}, r"shape \(3, 3\)"),
        ({"gain": 0}, "positive"),
        ({"flat": np.zeros((48, 48))}, "brighter"),
        ({"blur": 20}, "not in pixels"),
        ({"exposure": 50}, "spans 9.75 in t"),
        ({"bleaching": 1e4}, "no light"),
        ({"psf": 1}, "has no 'psf'"),
        (1.5, "as a dict"),
    ],
)
def test_a_wrong_declaration_is_refused(instrument, message):
    with pytest.raises(symid.InputError, match=message):
        symid.discover(spot(), instrument=instrument)


def test_a_law_that_is_roughly_true_keeps_the_term_that_matters():
    t, x = np.linspace(0, 40, 400)[:, None], PLACES
    # The diffusivity depends a little on the frequency, which no local law can follow.
    waves = (
        np.exp(1j * pace * (t + 1) - np.sqrt(1j * pace / d) * x).real
        for pace, d in ((0.17, 2.2), (0.41, 1.8), (0.9, 2.1))
    )
    u = sum(waves) + 0.002 * np.random.default_rng(0).normal(size=(400, 13))
    data = xr.Dataset({"u": (("t", "x"), u)}, {"t": t.ravel(), "x": x})
    model = symid.discover(data)
    assert is_diffusion(model, 0.1) and model.status == "approximate"
    check = model.validate(data)
    assert (check.status, check.quality) == ("disagrees", "useful")


def test_a_term_that_only_a_declared_blur_makes_is_doubted():
    t, x = np.linspace(0, 6, 80)[:, None], np.linspace(-12, 12, 160)
    # Two exact fronts of u_t = u_xx + u - u**2, as two runs.
    fronts = [(1 + np.exp((sign * x + 6) / 6**0.5 - 5 * t / 6)) ** -2 for sign in (1, -1)]
    noise = 1e-4 * np.random.default_rng(0).normal(size=(2, 80, 160))
    runs = [xr.Dataset({"u": (("t", "x"), u)}, {"t": t.ravel(), "x": x}) for u in fronts + noise]
    model = symid.discover(runs, "u_t = u_xx + r*u - s*u**2 + c*u_x**2", instrument={"blur": 0.5})
    assert model.status == "ambiguous" and "than was declared" in model.reason


def test_no_instrument_is_blamed_in_a_record_without_noise(capsys):
    assert main(["demo", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["status"] == "identified"


def test_flicker_makes_no_source_or_decay():
    clean = systems.heat(diffusivity=0.165, seed=61)
    gains = 1 + 0.015 * xr.DataArray(np.random.default_rng(18).normal(size=clean.sizes["t"]), dims="t")
    model = symid.fit(systems.add_noise(clean * gains, 0.01)).select().proposed_model()
    assert score(model.to_dict(), clean.equation).right
