from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import symid
from symid.data import as_dataset
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope
from symid.systems import add_noise
from symid.validation import validate
from symid.validation.statistics import Statistic


def decay(axes="x", fields="u", rate=-1.0):
    """Each field is exp(rate*t) times a smooth pattern."""
    t, points = np.linspace(0, 1, 12), 2 * np.pi * np.arange(12) / 12
    values = xr.DataArray(np.exp(rate * t), {"t": t}, "t")
    for axis in axes:
        values = values * xr.DataArray(2 + np.sin(points), {axis: points}, axis)
    return as_dataset(xr.Dataset(dict.fromkeys(fields, values)))


def checked(text, data, noise=0.0):
    axes = tuple(data["u"].dims[1:])
    equations = parse_equations(text, Scope(tuple(data.data_vars), axes))
    return validate(equations, data, noise={"u": noise}, periodic=axes)


def draw_parameters(ax):
    return ax.lines[-1].get_ydata() if ax.lines else np.asarray(ax.collections[0].get_array()).T


@pytest.mark.parametrize(
    ("axes", "cut"), [("", {}), ("x", {}), ("xy", {"t": -1}), ("xyz", {"t": -1, "z": 6})]
)
def test_data_simulation_and_difference(axes, cut):
    data, simulation = (decay(axes, rate=rate)["u"].isel(cut).values for rate in (-1, -2))
    panels = checked("u_t = -2*u", decay(axes)).plot()
    assert len(panels) == 4
    for ax, expected in zip(panels, (data, simulation, simulation - data), strict=False):
        assert draw_parameters(ax) == pytest.approx(expected, abs=1e-3)


def test_a_system_has_a_row_for_each_field_on_the_datas_colours():
    check = checked("u_t = -u; v_t = v", decay(fields="uv"))
    panels = check.plot()
    assert (len(panels), len(check.plot("v"))) == (8, 4)
    assert panels[3].collections[0].get_clim() == panels[4].collections[0].get_clim()


def test_a_wrong_phase_shows_in_the_difference():
    panels = checked("u_t = -I*u", decay(rate=1j)).plot()
    assert draw_parameters(panels[0]) == pytest.approx(draw_parameters(panels[1]), abs=1e-3)
    assert draw_parameters(panels[2]).max() == pytest.approx(3 * 2 * np.sin(1), rel=1e-3)


def test_the_noise_floor_is_the_noise():
    clean = decay("xy")
    noise = 0.1 * float(clean["u"].std())
    lines = {
        line.get_label(): line for line in checked("u_t = -u", add_noise(clean, 0.1), noise).plot()[3].lines
    }
    assert lines["noise floor"].get_ydata() == pytest.approx(noise, rel=0.2)
    assert lines["assuming no change"].get_ydata()[-1] > 2 * lines["forecast"].get_ydata()[-1]


def test_a_run_that_diverged_at_once_is_drawn():
    check = checked("u_t = 100*u**2", decay())
    panels = check.plot()
    panels[0].figure.canvas.draw()
    assert (check.status, len(panels)) == ("diverged", 3)


def test_chaos_shows_the_horizon_and_the_statistics():
    at = np.linspace(0, 1, 9)
    statistics = [Statistic(name, "u", at, at, at**2, 0.2, 0.1) for name in ("spectrum", "distribution")]
    panels = replace(checked("u_t = -u", decay("xy")), horizon=4 / 11, statistics=statistics).plot()
    assert draw_parameters(panels[0]) == pytest.approx(decay("xy")["u"].values[4])
    assert [list(draw_parameters(ax)) for ax in panels[4:]] == [list(at**2)] * 2


def test_the_statistics_of_tracks_have_bands_that_hold_the_truth():
    table = symid.systems.tracks(particles=150, speed=0, frames=40)
    validation = symid.discover(table, "u_t = D*u_xx").validate(table)
    low, high = (displacement := validation.statistics[0]).band
    assert np.all((low < 2 * displacement.at) & (2 * displacement.at < high))
    assert all("95% interval" in ax.get_legend_handles_labels()[1] for ax in validation.plot()[-2:])
