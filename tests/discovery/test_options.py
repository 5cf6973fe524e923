"""Every option and every effect of the instrument takes effect on every source of evidence, or is refused."""

from functools import cache

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

import symid
from symid import systems
from symid.instrument.instrument import KEYS

ANSATZ = "u_t = D*u_xx + r*u + s*u**3"
SOURCES = ("weak", "increments", "latent", "prediction", "scattered", "tracks")


@cache
def record_for(source):
    """Each has a nonlinear term, without which no average could matter."""
    if source == "tracks":
        return systems.tracks(particles=2000, frames=20)
    if source == "increments":
        return systems.add_noise(systems.fluctuating_phases(points=64, frames=200), 0.05)
    clean = systems.allen_cahn(dimensions=1, points=128, frames=40, duration=3)
    if source == "weak":
        return systems.add_noise(clean, 0.02)
    probes = systems.add_noise(clean.isel(x=slice(20, 50, 3), t=slice(None, None, 3)), 0.02)
    if source in ("latent", "prediction"):
        return probes
    return (
        systems.add_noise(clean.isel(x=slice(20, 50)), 0.02)
        .to_dataframe()
        .reset_index()
        .sample(150, random_state=0)
    )


def fitted(source, data=None, **options):
    """The numbers of the law and of its force, and the walls that it keeps."""
    ansatz = "u_t = D*u_xx" if source == "tracks" else ANSATZ
    data = record_for(source) if data is None else data
    if source == "prediction":
        model = symid.discover(data, ansatz, **{"evidence": source} | options)
    else:
        model = symid.fit(data, ansatz, **options).proposed_model()
    assert model.record.evidence == {"scattered": "latent", "tracks": "increments"}.get(source, source)
    return np.ravel([model.intervals.get(name, (0, 0)) for name in "Drs"]), model.record.walls


plain = cache(fitted)

# The options that change a fit, each with the sources that refuse it and a word of their reason.
OPTIONS = {
    "accuracy": ({"accuracy": 4}, {"prediction", "scattered", "tracks"}),
    "pointwise": ({"pointwise": True}, {"prediction", "scattered"}),
    "periodic": ({"periodic": "x"}, set()),
    "boundary": ({"boundary": "neumann"}, set()),
    "constants": ({"constants": {"D": 0.123}}, set()),
    "steady": ({"steady_force": True}, set(SOURCES)),
    "input": ({"inputs": "u"}, set(SOURCES)),
    "blur": ({"instrument": {"blur": 0.3}}, {"tracks"}),
    "binning": ({"instrument": {"binning": 0.8}}, {"tracks"}),
    "exposure": ({"instrument": {"exposure": 0.07}}, {"increments", "prediction", "tracks"}),
    "noise": ({"instrument": {"noise": 0.1}}, {"prediction", "tracks"}),
    "count": ({"instrument": {"count": 0.001}}, {"prediction", "tracks"}),
    "position_error": (
        {"instrument": {"position_error": 0.05}},
        {"increments", "prediction", "scattered", "tracks"},
    ),
    "dark": ({"instrument": {"dark": 0.1}}, {"tracks"}),
    "offset": ({"instrument": {"offset": 0.1}}, {"tracks"}),
    "gain": ({"instrument": {"gain": 2}}, {"tracks"}),
    "bleaching": ({"instrument": {"bleaching": 0.05}}, set()),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("source", SOURCES)
def test_an_option_takes_effect_or_is_refused(source, name):
    options, refusing = OPTIONS[name]
    if (
        source == "latent"
        and name in ("accuracy", "pointwise")
        or (source, name) == ("increments", "pointwise")
    ):
        # On a grid these options choose the weak form, so they conflict only with a source that is named.
        options, refusing = options | {"evidence": source}, {source}
    if (source, name) == ("tracks", "pointwise"):
        options, refusing = options | {"evidence": "increments"}, {source}
    if source in refusing:
        with pytest.raises(symid.InputError, match=name):
            fitted(source, **options)
    else:
        (numbers, walls), (usual, _) = fitted(source, **options), plain(source)
        assert walls or not np.allclose(numbers, usual, rtol=1e-7, atol=0)


def corrupted(data, key):
    """The record with one effect, and its declaration."""
    ramp = xr.DataArray(np.linspace(0.8, 1.2, data.sizes["x"]), {"x": data.x})
    flicker = xr.DataArray(1 + 0.1 * np.cos(np.arange(data.sizes["t"])), {"t": data.t})
    return {
        "dark": (data + ramp, ramp),
        "offset": (data + 3, 3),
        "flat": (data * ramp, 7 * ramp),
        "gain": (data * ramp, ramp),
        "frame_gain": (data * flicker, flicker),
        "bleaching": (data * np.exp(-0.1 * (data.t - data.t[0])), 0.1),
    }[key]


CALIBRATIONS = ("dark", "offset", "flat", "gain", "frame_gain", "bleaching")


def test_no_key_of_the_instrument_goes_untested():
    assert set(KEYS) <= {*OPTIONS, *CALIBRATIONS}


@pytest.mark.slow
@pytest.mark.parametrize("key", CALIBRATIONS)
@pytest.mark.parametrize("source", SOURCES[:4])
def test_a_declared_calibration_gives_the_law_of_the_clean_record(source, key):
    data, declared = corrupted(record_for(source), key)
    assert fitted(source, data, instrument={key: declared})[0] == pytest.approx(plain(source)[0], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boundary": "nuemann"}, "nuemann"),
        ({"boundary": {"y": "neumann"}}, "'y'"),
        ({"evidence": "strong"}, "strong"),
        ({"accuracy": -2}, "accuracy"),
        ({"instrument": {"nosie": 1}}, "nosie"),
        ({"instrument": {"bleaching": -1}}, "negative"),
        ({"pointwise": "no"}, "pointwise"),
    ],
)
@pytest.mark.parametrize("source", SOURCES)
def test_a_wrong_option_of_a_fit_is_refused_on_every_source(source, options, cause):
    with pytest.raises(symid.InputError, match=cause):
        fitted(source, **options)


@cache
def model_for(source):
    return symid.discover(record_for(source), ANSATZ, evidence="latent" if source == "latent" else None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boundary": "nuemann"}, "nuemann"),
        ({"noise": {"w": 0.1}}, "'w'"),
        ({"noise": {"u": -0.1}}, "noise"),
        ({"accuracy": {"y": 2}}, "'y'"),
        ({"effort": -1}, "effort"),
        ({"span": 3}, "span"),
        ({"efort": 1}, "efort"),
    ],
)
@pytest.mark.parametrize("source", SOURCES[:5])
def test_a_wrong_option_of_a_validation_is_refused_on_every_route(source, options, cause):
    with pytest.raises(symid.InputError, match=cause):
        model_for(source).validate(record_for(source), **options)


@cache
def fronts():
    return systems.burgers(points=256, frames=301, duration=3)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["blur", "binning", "exposure"])
@pytest.mark.parametrize("probes", [slice(None), slice(100, 160, 6)], ids=["shooting", "latent"])
def test_the_true_law_agrees_with_an_averaged_record_through_its_instrument(key, probes):
    sharp, (frame, cell) = fronts(), (float(fronts()[axis][1] - fronts()[axis][0]) for axis in "tx")
    values, width = {
        "blur": (gaussian_filter1d(sharp.u.values, 4, axis=1, mode="wrap"), 4 * cell),
        "binning": (uniform_filter1d(sharp.u.values, 7, axis=1, mode="wrap"), 7 * cell),
        "exposure": (uniform_filter1d(sharp.u.values, 61, axis=0), 61 * frame),
    }[key]
    record = systems.add_noise(sharp.copy(data={"u": values}).isel(t=slice(30, -30, 8), x=probes), 0.005)
    law = symid.discover(sharp, "u_t = a*u*u_x + D*u_xx", periodic="x" * (probes == slice(None)))
    assert law.validate(record, instrument={key: width}).status == "agrees"
    if key == "blur" or (key, probes) == ("binning", slice(None)):  # the others are too slight to show
        assert law.validate(record).status == "disagrees"


def heat_between_walls(blur=0.0):
    x, t = np.linspace(0, np.pi, 65), np.linspace(0, 1, 60)[:, None]
    modes = sum(np.exp(-(0.3 * t + blur**2 / 2) * k**2) * np.sin(k * x) for k in (1, 2, 3, 5))
    return systems.add_noise(xr.Dataset({"u": (("t", "x"), modes)}, {"t": t[:, 0], "x": x}), 0.002)


@pytest.mark.parametrize("boundary", [None, "dirichlet"])
def test_a_blur_that_reaches_beyond_a_wall_does_not_reject_the_true_law(boundary):
    record = heat_between_walls(blur=0.2)
    model = symid.discover(record, "u_t = D*u_xx", instrument={"blur": 0.2})
    assert model.validate(record, boundary=boundary).status == "agrees"


def test_a_refined_model_keeps_its_walls_and_its_decisions():
    record = heat_between_walls().isel(t=slice(None, None, 4), x=slice(None, None, 4))
    model = symid.discover(record, "u_t = D*u_xx", boundary="dirichlet", evidence="weak")
    refined = model.refine(record)
    assert refined.record.walls == model.record.walls != {}
    assert refined.record.decisions[: len(model.record.decisions)] == model.record.decisions
    assert refined.parameters["D"] == pytest.approx(0.3, rel=0.01)


def test_options_that_contradict_each_other_or_do_not_exist_are_refused():
    record, model = record_for("weak"), symid.discover(record_for("weak"), ANSATZ, periodic="x")
    for refused, cause in [
        (lambda: symid.fit(record, periodic="x", boundary={"x": "neumann"}), "two conditions"),
        (lambda: symid.fit(record, periodic="x", boundary="neumann"), "lone"),
        (lambda: symid.fit(record, boundary=True), "true"),
        (lambda: model.validate(record, boundary="neumann"), "lone"),
        (lambda: model.validate(record, noise={"u": 0.1}, instrument={"noise": 0.2}), "twice"),
        (lambda: model.refine(record, accuracy=2), "accuracy"),
        (lambda: model.simulate(record, [1.0], instrument={}), "instrument"),
    ]:
        with pytest.raises(symid.InputError, match=cause):
            refused()
