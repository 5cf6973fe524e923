import numpy as np
import pandas as pd
import pytest
import xarray as xr

import symid
from symid.data.scattered import axes_of, is_scattered


@pytest.fixture
def table():
    t, x = np.random.default_rng(0).uniform(0, 5, (2, 60))
    return pd.DataFrame({"t": t, "x": x, "u": np.sin(x - t)})


def assert_is_wave(data, name="u"):
    assert is_scattered(data) and axes_of(data) == ("t", "x")
    np.testing.assert_allclose(data[name].dropna("sample"), np.sin(data.x - data.t)[data[name].notnull()])


def test_every_way_to_hold_the_samples_gives_the_same(table, tmp_path):
    table.to_csv(tmp_path / "samples.csv")
    table.to_xarray().to_netcdf(tmp_path / "samples.nc")
    first = symid.load(table)
    assert_is_wave(first)
    indexed, in_order = table.set_index(["x", "t"]), table.sort_values("t")
    for source in (tmp_path / "samples.csv", tmp_path / "samples.nc", indexed, in_order, first):
        xr.testing.assert_allclose(symid.load(source), first)


def test_a_trajectory_at_uneven_times_stays_a_series(table):
    series = symid.load(table.assign(x=np.cos(table.t)))
    assert dict(series.sizes) == {"t": 60} and set(series) == {"x", "u"}


def test_probes_that_move():
    t, buoy = xr.DataArray(np.arange(9.0), dims="t"), xr.DataArray([0.0, 2, 3], dims="buoy")
    x = buoy + t / 7
    data = symid.load(xr.Dataset({"u": np.sin(x - t)}, {"t": t, "x": x}))
    assert_is_wave(data)
    assert data.sizes["sample"] == 27


def test_wells_in_a_plane():
    coordinates = {
        "t": [0.0, 1],
        "x": ("well", [0, 1.5, 2.2]),
        "y": ("well", [4, 3.1, 5]),
        "well": list("abc"),
    }
    data = symid.load(xr.Dataset({"c": (("well", "t"), [[1, 2], [3, 4], [5, 6]])}, coordinates))
    assert axes_of(data) == ("t", "x", "y")
    assert data.c.values[(data.y == 3.1) & (data.t == 1)] == [4]


def test_a_column_that_names_the_field(table):
    tidy = table.rename(columns={"u": "value"}).assign(species=["a", "b"] * 30, well=range(60))
    data = symid.load(tidy)
    assert set(data) == {"a", "b"} and data.a.count() == data.b.count() == 30
    assert_is_wave(data, "b")


@pytest.mark.parametrize("labels", [(1, 2), ("left", "right")])
def test_replicates_are_runs_on_their_own_grids(table, labels):
    t, x = (mesh.ravel() for mesh in np.meshgrid(np.arange(4.0), np.arange(5.0)))
    grid = pd.DataFrame({"t": t, "x": x, "u": 10 * t + x, "Replicate": labels[0]})
    first, second = symid.as_runs(pd.concat([grid, table.assign(Replicate=labels[1])]))
    np.testing.assert_array_equal(first.u, 10 * first.t + first.x)
    assert_is_wave(second)


def test_durations_become_seconds(table):
    data = symid.load(table.assign(t=pd.to_timedelta(table.t, "min")))
    assert data.t.units == "s" and data.t.max() == pytest.approx(60 * table.t.max())


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda table: table[:0], "empty"),
        (lambda table: table[:8], "at least 12"),
        (lambda table: table.assign(t=table.t.round(), x=2 * table.t.round()), "one line"),
        (lambda table: table.assign(x=table.x.where(table.index != 3)), "no value of x"),
    ],
)
def test_samples_that_cannot_carry_a_law(table, change, message):
    with pytest.raises(symid.InputError, match=message):
        symid.discover(change(table))


@pytest.mark.parametrize("spelling", ["({})", "<{}", "${}"])
def test_a_field_of_marked_numbers_does_not_leave_x_as_the_field(table, spelling, tmp_path):
    table.assign(u=[spelling.format(abs(u)) for u in table.u]).to_csv(tmp_path / "marked.csv", index=False)
    with pytest.raises(symid.InputError, match="where a number should be"):
        symid.load(tmp_path / "marked.csv")
