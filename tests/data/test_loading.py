import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from symid.data import as_dataset, as_runs, load
from symid.errors import InputError

SAME_DATA = {
    "transposed": lambda data: data.transpose(),
    "time": lambda data: data.rename(t="Time", x="X"),
    "descending": lambda data: data.isel(x=slice(None, None, -1)),
    "shuffled": lambda data: data.isel(t=[3, 0, 6, 1, 5, 2, 4]),
    "dates": lambda data: data.assign_coords(t=pd.date_range("2024-01-01", periods=7, freq="250ms")),
    "zoned dates": lambda data: data.assign_coords(
        t=pd.date_range("2024", periods=7, freq="250ms", tz="UTC")
    ),
    "durations": lambda data: data.assign_coords(t=pd.to_timedelta(data.t.values, unit="s")),
    "float32 x": lambda data: data.assign_coords(x=data.x.astype("f4")),
    "rounding error": lambda data: data + 1e-9j,
    "unnamed": lambda data: data.u.rename(None),
    "flat axis": lambda data: data.expand_dims("z"),
    "extras": lambda data: data.assign(u_x=data.u * 2, label=("t", list("abcdefg"))),
    "x(nx)": lambda data: data.swap_dims(t="nt", x="nx").reset_coords(),
    "time(step)": lambda data: data.rename(t="time").swap_dims(time="step"),
}


@pytest.mark.parametrize("change", SAME_DATA.values(), ids=SAME_DATA)
def test_spellings_of_one_dataset_agree(wave, change):
    data = as_dataset(change(wave))
    xr.testing.assert_equal(data, wave)
    xr.testing.assert_identical(as_dataset(data), data)


def test_source_is_left_alone(wave):
    source = wave.rename(u="u (m/s)", t="time").transpose()
    before = source.copy(deep=True)
    as_dataset(source, spacing={"x": 2})
    xr.testing.assert_identical(source, before)


def test_description_follows_a_slice(wave):
    data = as_dataset(wave.rename(u="value"))
    assert data.attrs["understood"] == "u from value: 12 x by 7 t, dx = 0.5, dt = 0.25"
    assert "6 x by 7 t, dx = 1," in as_dataset(data.isel(x=slice(None, None, 2))).attrs["understood"]


def test_missing_coordinates_are_cells_and_frames(wave):
    data = as_dataset(wave.drop_vars(["t", "x"]))
    assert "frames" in data.attrs["understood"] and "cells" in data.attrs["understood"]
    scaled = as_dataset(data, spacing="t=0.25,x=1:6.5")
    xr.testing.assert_equal(scaled, wave)
    assert "cells" not in scaled.attrs["understood"]


def test_complex_field_stays_complex_in_its_real_first_frame(wave):
    data = as_dataset(wave * np.exp(1j * wave.t))
    assert as_dataset(data.isel(t=0)).u.dtype == complex


def test_integers_constants_and_series_are_data(wave):
    assert as_dataset(xr.ones_like(wave, dtype="u1")).u.dtype == np.uint8
    assert as_dataset(wave.isel(x=0)).u.dims == ("t",)
    assert as_dataset(np.arange(5.0) ** 2).u.values.tolist() == [0, 1, 4, 9, 16]


def test_static_input_is_broadcast(wave):
    data = as_dataset(wave.assign(S=wave.x**2))
    np.testing.assert_array_equal(data.S, np.tile(wave.x**2, (7, 1)))
    assert data.S.attrs["constant_along"] == "t"


def test_masked_array_has_holes():
    data = as_dataset(np.ma.masked_equal([[1, 2, 3], [4, 0, 6]], 0), dims="t,x")
    np.testing.assert_array_equal(data.u, [[1, 2, 3], [4, np.nan, 6]])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations("txy"), st.lists(st.booleans(), min_size=3, max_size=3))
def test_any_order_and_direction_of_axes(order, flips):
    values = np.arange(60.0).reshape(3, 4, 5)
    truth = xr.DataArray(values, {"t": [0, 1, 2.0], "x": [0, 1, 4, 9.0], "y": np.arange(5.0)}, name="u")
    source = truth.isel(
        {axis: slice(None, None, -1) for axis, flip in zip("txy", flips, strict=True) if flip}
    )
    xr.testing.assert_equal(as_dataset(source.transpose(*order)).u, truth)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.rename(t="step"), "--dims t,x"),
        (lambda data: xr.DataArray(data.u.values), "--dims t,x"),
        (lambda data: data.u.values, "--dims"),
        (lambda data: data.assign_coords(x=np.zeros(12)), "x is constant"),
        (lambda data: data.assign_coords(t=[0, 1, 1, 2, 3, 4, 5]), "repeated value 1"),
        (lambda data: data.assign_coords(x=data.x.where(data.x > 1).values), "missing"),
        (lambda data: data.assign_coords(x=list("abcdefghijkl")), "not a real number"),
        (lambda data: data.where(data.x > 1, np.inf), "infinite"),
        (lambda data: data * np.nan, "only NaN"),
        (lambda data: data.isel(x=slice(0)), "no points"),
        (lambda data: data.drop_vars("u"), "no field"),
        (lambda data: data.expand_dims(a=2, b=2, c=2), "3 space axes"),
        (lambda data: data.assign(v=data.u.rename(x="y")), "--field u"),
        (lambda data: {"u": data.u}, "Cannot use a dict"),
    ],
)
def test_bad_data_is_refused(wave, change, message):
    with pytest.raises(InputError, match=message):
        as_dataset(change(wave))


def test_options_that_do_not_fit_are_refused(wave):
    for options, message in [
        ({"field": "w"}, "one of: u"),
        ({"dims": "x,t"}, "contradicts"),
        ({"dims": "t,x,y"}, "names 3 axes"),
        ({"spacing": "y=1"}, "the axes are t, x"),
    ]:
        with pytest.raises(InputError, match=message):
            as_dataset(wave, **options)


def test_runs_share_fields_but_not_grids(wave):
    assert [run.sizes["x"] for run in as_runs([wave, wave.isel(x=slice(5)).u])] == [12, 5]
    assert len(as_runs(wave)) == 1
    with pytest.raises(InputError, match="run 2 has v"):
        as_runs([wave, wave.rename(u="v")])
    with pytest.raises(InputError, match="empty"):
        as_runs([])


def test_dask_is_not_computed(wave):
    dask = pytest.importorskip("dask")

    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        data = as_dataset(as_dataset(wave.transpose().chunk(t=2)))
    assert data.u.chunks == ((2, 2, 2, 1), (12,))
    xr.testing.assert_equal(data.compute(), wave)
    with pytest.raises(InputError, match="infinite"):
        as_dataset((wave + np.inf).chunk()).compute()


def test_loaded_file_can_be_pickled_for_workers(wave, tmp_path):
    wave.to_netcdf(tmp_path / "wave.nc")
    xr.testing.assert_equal(pickle.loads(pickle.dumps(load(tmp_path / "wave.nc"))), wave)


def test_import_brings_no_format_library():
    heavy = ["h5py", "netCDF4", "zarr", "tifffile", "imageio", "pymatreader", "openpyxl", "dask"]
    code = f"import sys, symid.data; assert not set({heavy}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_public_files(public_data):
    unsettled = {"inviscid_burgers.mat", "klein_gordon.mat", "divide.npy", "gel.npy"}
    for entry in json.loads((public_data / "catalog.json").read_text()):
        path = public_data / entry["file"]
        if path.suffix not in (".mat", ".npy"):
            continue
        told = load(path, field=entry["field"], dims=entry["dims"])
        assert list(told.data_vars) == ["u"]
        assert (told.u.dtype.kind == "c") == (entry["file"] == "nls.mat")
        if entry["file"] in unsettled:
            with pytest.raises(InputError, match="--dims"):
                load(path)
        else:
            xr.testing.assert_equal(load(path), told)
    first_line = load(public_data / "burgers.mat").attrs["understood"].splitlines()[0]
    assert first_line == "u from usol: 256 x by 101 t, dx = 0.0625, dt = 0.1"


def test_loading_does_not_import_dask(wave, tmp_path):
    wave.assign(power=2).to_netcdf(tmp_path / "run.nc")
    np.savez(tmp_path / "run.npz", u=wave.u.T, x=wave.x, t=wave.t)
    script = (
        "import sys, symid\n"
        "for path in sys.argv[1:]: print(symid.load(path).u.values[1, 2])\n"
        "print('dask' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "run.nc", tmp_path / "run.npz"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert printed == [str(wave.u.values[1, 2])] * 2 + ["False"]


def test_a_lone_probe_keeps_its_place_and_a_lone_profile_takes_its_time(wave):
    for probe in (
        wave.isel(x=2),
        wave.isel(x=[2]),
        as_dataset(wave.isel(x=2, drop=True), at={"x": wave.x[2]}),
    ):
        assert as_dataset(probe).x.item() == wave.x[2]
    profile = wave.isel(t=0, drop=True)
    assert as_dataset(as_dataset(profile), at="t=100").t.values.tolist() == [100]
    assert "with no time" in as_dataset(profile).attrs["understood"]
    with pytest.raises(InputError, match="has t already"):
        as_dataset(wave, at={"t": 1})
