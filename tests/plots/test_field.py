import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

import symid
from symid.data.variables import lazy_variable
from symid.plots import plot_field
from symid.plots.views import view_of


def record(*axes, factor=1):
    sizes = dict(zip(("t", *axes), (5, 6, 7, 8), strict=False))
    values = factor * np.random.default_rng(0).normal(size=tuple(sizes.values()))
    return xr.DataArray(values, {axis: np.arange(size) / 2 for axis, size in sizes.items()}, tuple(sizes))


def draw_parameters(ax):
    return ax.lines[0].get_ydata() if ax.lines else np.asarray(ax.collections[0].get_array()).T


@pytest.mark.parametrize(
    ("axes", "at", "cut"),
    [
        ("", None, {}),
        ("x", None, {}),
        ("x", {"t": 0.6}, {"t": 1}),
        ("xy", None, {"t": 2}),
        ("xy", {"y": 0}, {"y": 0}),
        ("xyz", {"t": 2}, {"t": 4, "z": 4}),
    ],
)
def test_the_right_cut_is_drawn_on_the_given_axes(axes, at, cut):
    data, ax = record(*axes), Figure().add_subplot()
    assert plot_field(data, at=at, ax=ax) is ax
    assert draw_parameters(ax) == pytest.approx(data.isel(cut).values)
    assert not pyplot.get_fignums()


def test_a_lone_frame_and_the_parts_of_a_complex_field():
    frame = record("x", "y", factor=3 + 4j).isel(t=1)
    assert draw_parameters(plot_field(frame)) == pytest.approx(np.abs(frame.values))
    assert draw_parameters(plot_field(frame, part="imag")) == pytest.approx(frame.values.imag)


def test_units_from_a_file_are_not_mathtext():
    data = record("x").assign_attrs(units=r"$\nonsense{$")
    data["x"].attrs["units"] = r"$\nonsense{$"
    ax = plot_field(data)
    ax.figure.canvas.draw()
    assert ax.get_ylabel() == r"x ($\nonsense{$)"


def test_only_the_drawn_values_of_a_movie_are_read():
    shape, sizes = (1000, 4096, 512), []

    def read(key):
        part = np.broadcast_to(np.float32(1), shape)[key]
        sizes.append(part.size)
        return part

    coords = {axis: np.arange(size) for axis, size in zip("txy", shape, strict=True)}
    view = view_of(xr.Dataset({"u": lazy_variable(("t", "x", "y"), read, shape, np.float32)}, coords)["u"])
    assert sum(sizes) == view.size == 1024 * 512


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "w"}, "no field 'w'"),
        ({"at": {"z": 0}}, "Cannot cut at z"),
        ({"at": {"t": 0, "x": 0}}, "cuts every axis"),
        ({"part": "?"}, "part of a complex field is one of"),
    ],
)
def test_bad_choices_are_refused_before_a_figure_opens(options, message):
    with pytest.raises(symid.InputError, match=message):
        plot_field(record("x"), **options)
    assert not pyplot.get_fignums()
