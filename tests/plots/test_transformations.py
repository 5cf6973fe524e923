from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import symid
from symid.inference.delay_profile import DelayProfile
from symid.inference.posterior import OtherDelay
from symid.plots import plot_delay, plot_transformations
from symid.systems import add_noise, fitzhugh_nagumo, reaction_diffusion


@pytest.fixture(scope="module")
def fit():
    data = reaction_diffusion(lambda u: u - u**3, points=256, frames=61, duration=0.6, length=20.0)
    return symid.fit(add_noise(data, 0.01), "u_t = D*u_xx + f(u) + c*u_x + diff(g(u), x, 3)")


def supported(ax):
    """The curve between the two marks of the 98% range."""
    low, high = (line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == ":")
    at, value = ax.lines[0].get_data()
    return at[(low <= at) & (at <= high)], value[(low <= at) & (at <= high)]


def filled_height(ax):
    return np.ptp(supported(ax)[1]) / np.ptp(ax.get_ylim())


def test_a_chosen_curve_is_the_true_one_between_its_marks(fit):
    given = Figure().subplots(1, 2)
    assert list(fit.plot(["f(u)", "D"], axes=given)) == list(given)
    at, value = supported(given[0])
    assert value == pytest.approx(at - at**3, abs=0.1)
    assert (at[0], at[-1]) == pytest.approx(fit.transformations["f"].support[0], abs=0.03)


def test_redundant_terms_look_flat_also_under_a_derivative(fit):
    heights = dict(zip(fit.transformations, map(filled_height, fit.plot()), strict=True))
    assert max(heights["c"], heights["g"]) < 0.05
    assert min(heights["f"], heights["D"]) > 0.5
    assert filled_height(fit.plot("c", scale="own")[0]) > heights["c"]


def test_a_shared_scale_has_one_height(fit):
    heights = [np.ptp(ax.get_ylim()) for ax in fit.plot(["u_t", "D", "f", "c"], scale="shared")]
    assert heights == pytest.approx([heights[0]] * 4)


def test_the_papers_normalisation(fit):
    curve = fit.transformations["f"]
    (ax,) = fit.plot("f", normalised=True)
    assert ax.lines[0].get_ydata() * curve.scale + curve.mean == pytest.approx(curve.value)


def test_a_model_shows_its_closed_form_also_when_loaded(fit, tmp_path):
    model = fit.select().closed_form()
    (overlay,) = [
        line for line in plot_transformations(model, "f")[0].lines if line.get_label() == "closed form"
    ]
    model.save(tmp_path / "model.json")
    (loaded,) = plot_transformations(symid.load_model(tmp_path / "model.json"))
    for at, value in (overlay.get_data(), supported(loaded)):
        assert value == pytest.approx(at - at**3, abs=0.05)


def test_a_surface_is_drawn_only_where_there_is_data():
    data = fitzhugh_nagumo()
    fit = symid.fit(data.isel({axis: slice(40) for axis in data.dims}), "v_t = h(u, v)")
    (ax,), curve = fit.plot("h"), fit.transformations["h"]
    cells = ax.collections[0].get_array().T
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
    assert cells.mask.any() and not cells.mask[curve.counts > 0].any()


def test_the_scan_marks_the_delay_and_its_rivals(fit):
    delays = np.arange(1.0, 30)
    rivals = (OtherDelay(0, "tau", 14.0), OtherDelay(1, "tau", 21.0))
    scan = DelayProfile("tau", 7.0, 0.1, delays, 2 - np.cos(2 * np.pi * delays / 7), rivals)
    curve, *marks = plot_delay(replace(fit, delays=[scan])).lines
    assert curve.get_ydata() == pytest.approx(scan.misfit)
    assert [mark.get_xdata()[0] for mark in marks] == [7, 14, 21]


def test_bad_requests_say_what_there_is(fit):
    with pytest.raises(symid.InputError, match="The names are: u_t, "):
        fit.plot("k")
    with pytest.raises(symid.InputError, match="5 panels"):
        fit.plot(axes=Figure().subplots(2))
    with pytest.raises(symid.InputError, match="tau"):
        plot_delay(fit)
