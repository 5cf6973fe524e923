import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
import zarr

from symid.data import load
from symid.errors import InputError


def arrays_of(data):
    return {"usol": data.u.values.T, "x": data.x.values, "t": data.t.values}


def save_nested_mat(data, path):
    cell = np.empty(1, dtype=object)
    cell[0] = data.u.values.T
    scipy.io.savemat(path, {"run": {"U": cell, "grid": {"x": data.x.values, "t": data.t.values}, "by": "me"}})


def save_frames_mat(data, path):
    cell = np.empty(data.sizes["t"], dtype=object)
    cell[:] = list(data.u.values)
    scipy.io.savemat(path, {"frames": cell, "x": data.x.values, "t": data.t.values})


def save_mat73(data, path):
    """As MATLAB does: HDF5 behind a header, axes reversed, and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in {
            "#refs#/a": data.u.values,
            "x": data.x.values[None],
            "t": data.t.values[None],
        }.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
        cell = file.create_dataset("U", data=[[file["#refs#/a"].ref]], dtype=h5py.ref_dtype)
        cell.attrs["MATLAB_class"] = np.bytes_("cell")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(data, path):
    with h5py.File(path, "w") as file:
        for name, values in arrays_of(data).items():
            file[f"run/{name}"] = values
        file["calibration/x"] = 3 * data.x.values


def save_plain_zarr(data, path):
    group = zarr.open_group(path, mode="w")
    for name, values in arrays_of(data).items():
        group[name] = values


def dated(data):
    return data.assign_coords(t=pd.date_range("2024-05-01", periods=7, freq="250ms"))


WRITERS = {
    "v4.mat": lambda data, path: scipy.io.savemat(path, arrays_of(data), format="4"),
    "v5.MAT": lambda data, path: scipy.io.savemat(path, arrays_of(data), appendmat=False),
    "nested.mat": save_nested_mat,
    "frames.mat": save_frames_mat,
    "v73.mat": save_mat73,
    "arrays.npz": lambda data, path: np.savez_compressed(path, **arrays_of(data)),
    "groups.h5": save_hdf5,
    "netcdf.h5": lambda data, path: data.to_netcdf(path, engine="netcdf4"),
    "four.nc": lambda data, path: data.transpose().to_netcdf(path),
    "classic.nc": lambda data, path: data.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "dates.nc": lambda data, path: dated(data).to_netcdf(path),
    "two.zarr": lambda data, path: data.to_zarr(path, zarr_format=2),
    "three.zarr": lambda data, path: dated(data).transpose().to_zarr(path, consolidated=False),
    "plain.zarr": save_plain_zarr,
    "long.xlsx": lambda data, path: data.to_dataframe().reset_index().to_excel(path, index=False),
    "matrix.xlsx": lambda data, path: data.u.to_pandas().to_excel(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_data(wave, tmp_path, name):
    WRITERS[name](wave, tmp_path / name)
    data = load(tmp_path / name)
    xr.testing.assert_equal(data, wave)
    assert data.attrs["source"] == str(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("zarr")])
def test_cut_file_is_refused(wave, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](wave, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        load(path)


def test_paths_that_hold_no_data(tmp_path):
    (tmp_path / "empty.mat").touch()
    (tmp_path / "notes.doc").write_text("text")
    (tmp_path / "bare").mkdir()
    for name, message in [
        ("no.mat", "no such file"),
        ("empty.mat", "empty"),
        ("notes.doc", ".npz"),
        ("bare", "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)


def test_cell_of_coordinates_names_a_box_in_time(tmp_path):
    values, side, t = np.arange(48.0).reshape(4, 4, 3), np.arange(4) * 0.5, np.arange(3) * 0.1
    scipy.io.savemat(tmp_path / "box.mat", {"U": values, "xs": np.array([side, side, t], dtype=object)})
    data = load(tmp_path / "box.mat")
    np.testing.assert_array_equal(data.u.transpose("y", "x", "t"), values)
    assert "taken as y, x, t" in data.attrs["understood"]


def test_hdf5_dimension_scales_settle_a_square_array(wave, tmp_path):
    square = wave.isel(x=slice(7))
    with h5py.File(tmp_path / "scales.h5", "w") as file:
        file["u"] = square.u.values.T
        for position, axis in enumerate("xt"):
            file[axis] = square[axis].values
            file[axis].make_scale()
            file["u"].dims[position].attach_scale(file[axis])
    xr.testing.assert_equal(load(tmp_path / "scales.h5"), square)


def test_nothing_is_unpickled(wave, tmp_path):
    np.save(tmp_path / "object.npy", {"u": wave.u.values})
    np.savez(tmp_path / "object.npz", data={"u": wave.u.values})
    wave.to_zarr(tmp_path / "object.zarr", zarr_format=2)
    metadata = tmp_path / "object.zarr/u/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}}))
    for suffix in ["npy", "npz", "zarr"]:
        with pytest.raises(InputError, match="never unpickles|'pickle'"):
            load(tmp_path / f"object.{suffix}")
    np.savez(tmp_path / "mixed.npz", settings={"nu": 1}, **arrays_of(wave))
    xr.testing.assert_equal(load(tmp_path / "mixed.npz"), wave)
