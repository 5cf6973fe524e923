"""Records as instruments make them: rounded, counted, with hot pixels, far from zero, or sparsely sampled."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import symid
from symid.simulation import simulate
from symid.symbolic.parser import parse_equations
from symid.systems import add_noise, burgers, heat
from symid.systems.scoring import score


@pytest.fixture(scope="module")
def spot():
    t, x = np.linspace(0, 4, 80), np.linspace(-12, 12, 128)
    width = 1 + t[:, None]
    return xr.DataArray(np.exp(-(x**2) / (2 * width)) / np.sqrt(width), {"t": t, "x": x}, name="u")


@pytest.fixture(scope="module")
def fronts():
    return burgers()


@pytest.mark.parametrize(
    ("record", "tolerance"),
    [
        (lambda u, random: np.round(240 * u + 10), 0.02),
        (lambda u, random: random.poisson(200 * u), 0.08),
        (lambda u, random: u * (1 + 0.1 * random.normal(size=u.shape)), 0.05),
    ],
    ids=["8-bit", "photon counts", "multiplicative"],
)
def test_a_spot_on_a_flat_background_diffuses(spot, record, tolerance):
    model = symid.discover(spot.copy(data=record(spot.values, np.random.default_rng(1))))
    result = score(model.to_dict(), "u_t = 0.5*u_xx")
    assert result.right, str(model)
    assert result.error < tolerance


def test_hot_pixels_are_set_aside_and_counted(fronts):
    data = add_noise(fronts, 0.01)
    data["u"][[20, 50, 90], [30, 60, 200]] = 50.0
    model = symid.discover(data)
    assert (model.status, score(model.to_dict(), fronts.attrs["equation"]).right) == ("identified", True)
    assert "Outliers, taken as missing: 9." in str(model)


def test_an_offset_changes_neither_the_status_nor_the_printed_law(fronts):
    data = add_noise(fronts, 0.05) + 300
    model = symid.discover(data)
    assert model.status == "identified"
    start, times = (fronts + 300).isel(t=0), fronts["t"].values[:60]
    printed = simulate(parse_equations(model.text()[0], model.scope), start, times, periodic=["x"])
    saved = model.simulate(start, times, periodic=["x"])
    assert float((printed["u"] - saved["u"]).std()) < 0.01 * float(fronts["u"].std())


def test_single_precision_far_from_zero_agrees():
    data = (heat() + 300).astype("f4").isel(x=slice(100))
    assert symid.discover(data).validate(data).status == "agrees"


@pytest.mark.parametrize("seed", range(3))
def test_resampling_errors_are_not_taken_for_terms(fronts, seed):
    data = fronts.isel(x=np.sort(np.random.default_rng(seed).choice(256, 150, replace=False)))
    assert score(symid.discover(data).to_dict(), fronts.attrs["equation"]).right


def test_correlated_noise_does_not_spoil_a_validation(fronts):
    data = add_noise(fronts, 0.1, "correlated")
    assert symid.discover(data).validate(data).status == "agrees"


@pytest.mark.parametrize("widths", [(0, 6), (6, 0)])
def test_noise_that_is_smooth_along_one_axis_leaves_the_law(fronts, widths):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=fronts.u.shape), widths, mode="wrap")
    model = symid.discover(fronts + 0.1 * float(fronts.u.std()) * noise / noise.std())
    assert model.status == "identified" and score(model.to_dict(), fronts.attrs["equation"]).right


def test_a_declared_left_side_stays_the_identity_under_noise(fronts):
    model = symid.discover(add_noise(fronts, 0.02), "Phi0(u_t) = Phi1(u*u_x) + Phi2(u_xx)")
    assert not model.curves
    assert score(model.to_dict(), fronts.attrs["equation"]).right


@pytest.fixture(scope="module")
def round_spot():
    t, x = np.arange(40.0), np.arange(64.0) - 31.5
    variance = 16 + t[:, None, None]
    values = 16 / variance * np.exp(-(x[:, None] ** 2 + x**2) / (2 * variance))
    return xr.DataArray(values, {"t": t, "x": x, "y": x}, name="u")


def stick_pixels(movie):
    movie[:, [5, 20, 33], [40, 22, 30]] = 250


def drop_a_frame(movie):
    movie[17] = 0


@pytest.mark.parametrize(
    ("peak", "background", "noise", "spoil"),
    [
        (220, 10, 0, None),
        (380, 10, 2, None),
        (120, 0, 5, None),
        (200, 10, 2, stick_pixels),
        (200, 10, 2, drop_a_frame),
    ],
    ids=["no noise", "saturated", "cut at zero", "stuck pixels", "dropped frame"],
)
def test_an_8_bit_camera_gives_the_diffusivity(round_spot, peak, background, noise, spoil):
    light = (
        peak * round_spot.values + background + noise * np.random.default_rng(0).normal(size=round_spot.shape)
    )
    movie = np.clip(np.round(light), 0, 255).astype(np.uint8)
    if spoil:
        spoil(movie)
    model = symid.discover(round_spot.copy(data=movie))
    result = score(model.to_dict(), "u_t = 0.5*u_xx + 0.5*u_yy")
    assert result.right, str(model)
    assert result.error < 0.03
    assert not {"u_xx", "u_yy"} & set(model.to_dict()["equations"][0]["dropped"])


def test_a_mistyped_derivative_is_not_taken_for_a_constant(fronts):
    with pytest.raises(symid.InputError, match="Did you mean u_xx"):
        symid.fit(fronts, "u_t = D*uxx + a*u*u_x")
