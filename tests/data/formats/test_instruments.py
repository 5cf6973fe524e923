"""Files that each format's own library writes, read for their values, coordinates and units."""

import sys

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr

import symid

MOVIE = np.random.default_rng(0).integers(0, 60000, (6, 9, 12)).astype("uint16")


def assert_movie(data, values=MOVIE, **axes):
    np.testing.assert_array_equal(next(iter(data.data_vars.values())).transpose("t", "y", "x"), values)
    for axis, (step, units) in axes.items():
        np.testing.assert_allclose(np.diff(data[axis]), step)
        assert data[axis].attrs.get("units", "").replace("µ", "u") == units


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
def test_imagej_keeps_depth_and_calibration(tmp_path, compression):
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.25}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, MOVIE, imagej=True, resolution=(2, 2), metadata=metadata, compression=compression)
    assert_movie(symid.load(path), x=(0.5, "um"), t=(0.25, "s"))


def test_ome_tiff_has_its_time_stamps_and_a_run_for_each_position(tmp_path):
    stamps = [0, 1, 2, 4, 5, 6.5]
    metadata = {"axes": "TYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.4, "Plane": {"DeltaT": stamps}}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for movie in (MOVIE, MOVIE[::-1]):
            file.write(movie, metadata=metadata)
    first, second = symid.as_runs(tmp_path / "a.ome.tif")
    assert_movie(first, x=(0.2, "um"), y=(0.4, "um"), t=(np.diff(stamps), "s"))
    assert_movie(second, MOVIE[::-1])


def test_czi(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for frame, picture in enumerate(MOVIE):
            file.write(picture[..., None], plane={"T": frame, "Z": 0, "C": 0})
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6)
    assert_movie(symid.load(tmp_path / "a.czi"), x=(0.5, "um"))


@pytest.mark.parametrize(("suffix", "library"), [("nd2", "nd2"), ("lif", "liffile"), ("vti", "pyvista")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, suffix, library):
    monkeypatch.setitem(sys.modules, library, None)
    (path := tmp_path / f"a.{suffix}").write_bytes(b"content")
    with pytest.raises(symid.InputError, match=r"symid\[(microscopy|vtk)\]"):
        symid.load(path)


def test_cf_conventions_hold_in_a_group(tmp_path):
    packed = MOVIE.astype("int32")
    packed[1, 2, 3], packed[2, 2, 2] = -1, 70000
    attributes = {"scale_factor": 0.5, "add_offset": 3.0, "_FillValue": -1, "valid_range": [0, 60000]}
    coordinates = {
        "record": ("record", np.arange(6.0), {"units": "hours since 2020-01-01"}),
        "x": ("x", np.arange(12.0), {"units": "mm"}),
    }
    stored = xr.Dataset({"c": (("record", "y", "x"), packed, attributes)}, coordinates)
    stored.to_netcdf(tmp_path / "a.nc", group="experiment")
    data = symid.load(tmp_path / "a.nc")
    assert_movie(data, np.where((packed < 0) | (packed > 60000), np.nan, 0.5 * packed + 3), x=(1, "mm"))
    assert data.t.attrs["units"] in ("h", "hours", "s") and float(data.t[1] - data.t[0]) in (1, 3600)


def test_attached_scales_name_the_axes_of_a_square_array(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        field = file.create_dataset("tasks/u", data=MOVIE[0, :, :9])
        for axis, (name, step) in enumerate({"x": 0.5, "time": 0.1}.items()):
            (scale := file.create_dataset(f"scales/{name}", data=step * np.arange(9))).make_scale(name)
            field.dims[axis].attach_scale(scale)
    data = symid.load(tmp_path / "a.h5")
    np.testing.assert_array_equal(data.u.transpose("x", "t"), MOVIE[0, :, :9])
    assert float(data.t[1]) == pytest.approx(0.1)


def test_py_pde_keeps_its_fields_and_cell_centres(tmp_path):
    pde = pytest.importorskip("pde")
    grid, storage = pde.CartesianGrid([(0, 6), (0, 9)], (12, 9)), pde.FileStorage(tmp_path / "a.hdf5")
    for frame, picture in enumerate(MOVIE.astype(float)):
        fields = [pde.ScalarField(grid, n * picture.T, label=name) for n, name in enumerate("ab", 1)]
        if not frame:
            storage.start_writing(pde.FieldCollection(fields))
        storage.append(pde.FieldCollection(fields), 0.5 * frame)
    storage.end_writing()
    storage.close()
    data = symid.load(tmp_path / "a.hdf5")
    assert_movie(data[["b"]], 2.0 * MOVIE, x=(0.5, ""), t=(0.5, ""))
    assert float(data.x[0]) == 0.25


def test_a_vtk_series_takes_its_times_from_its_collection(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    for frame, picture in enumerate(MOVIE):
        grid = pyvista.ImageData(dimensions=(12, 9, 1), spacing=(0.5, 2, 1))
        grid["c"] = picture.ravel()
        grid.save(tmp_path / f"f{frame}.vti")
    entries = "".join(f'<DataSet timestep="{n / 4}" part="0" file="f{n}.vti"/>' for n in range(6))
    (tmp_path / "a.pvd").write_text(
        f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>'
    )
    assert_movie(symid.load(tmp_path / "a.pvd"), x=(0.5, ""), y=(2, ""), t=(0.25, ""))


def lines(*rows):
    return "\n".join(",".join(map(str, row)) for row in rows) + "\n"


PROBES = MOVIE[:, 0, :4] / 8


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_logger_with_a_row_of_units_and_a_clock_that_passes_midnight(tmp_path, encoding):
    clock = ["23:58:30", "23:59:00", "23:59:30", "00:00:00", "00:00:30", "00:01:00"]
    head = [["Time", *(f"T{depth}cm" for depth in (5, 10, 15, 20))], ["", *["°C"] * 4]]
    text = lines(*head, *([time, *row] for time, row in zip(clock, PROBES, strict=True)))
    (tmp_path / "a.csv").write_text(text, encoding)
    data = symid.load(tmp_path / "a.csv")
    field = next(iter(data.data_vars.values()))
    np.testing.assert_allclose(field.transpose("t", "x"), PROBES)
    assert (list(data.x), data.x.units, field.units) == ([5, 10, 15, 20], "cm", "°C")
    np.testing.assert_allclose(np.diff(data.t), 30)


def test_positions_make_one_field_of_numbered_channels(tmp_path):
    (tmp_path / "a.csv").write_text(
        lines(["t", "A", "B", "C", "D"], *([n, *r] for n, r in enumerate(PROBES)))
    )
    data = symid.load(tmp_path / "a.csv", positions="A=0,B=1,C=2.5,D=3")
    np.testing.assert_allclose(next(iter(data.data_vars.values())).transpose("t", "x"), PROBES)
    assert list(data.x) == [0, 1, 2.5, 3]


def test_a_folder_with_a_table_for_each_frame(tmp_path):
    for frame, picture in enumerate(MOVIE):
        rows = ([x / 2, y, value, -int(value)] for (y, x), value in np.ndenumerate(picture))
        (tmp_path / f"piv_{frame + 8}.csv").write_text(lines("xyuv", *rows))
    data = symid.load(tmp_path, spacing={"t": 0.1})
    assert_movie(data[["v"]], -MOVIE.astype(int), x=(0.5, ""), t=(0.1, ""))


def test_tecplot_zones_are_frames(tmp_path):
    text = 'TITLE = "a"\nVARIABLES = "x", "y", "u"\n'
    for frame, picture in enumerate(MOVIE):
        text += f'ZONE T="{frame}", I=12, J=9, F=POINT, SOLUTIONTIME={frame / 4}\n'
        text += "".join(f"{x / 2} {y} {value}\n" for (y, x), value in np.ndenumerate(picture))
    (tmp_path / "a.dat").write_text(text)
    assert_movie(symid.load(tmp_path / "a.dat"), x=(0.5, ""), t=(0.25, ""))


def test_trackmate_spots_are_tracks(tmp_path):
    head = [
        [
            "LABEL",
            "ID",
            "TRACK_ID",
            "QUALITY",
            "POSITION_X",
            "POSITION_Y",
            "POSITION_Z",
            "POSITION_T",
            "FRAME",
        ],
        ["Label", "Spot ID", "Track ID", "Quality", "X", "Y", "Z", "T", "Frame"],
        ["Label", "Spot ID", "Track ID", "Quality", "X", "Y", "Z", "T", "Frame"],
        ["", "", "", "(quality)", "(micron)", "(micron)", "(micron)", "(sec)", ""],
    ]
    spots = [
        [f"ID{9 * t + n}", 9 * t + n, n, 1, *MOVIE[t, n, :2] / 8, 0, t / 2, t] for t, n in np.ndindex(6, 9)
    ]
    (tmp_path / "spots.csv").write_text(lines(*head, *spots))
    data = symid.load(tmp_path / "spots.csv")
    np.testing.assert_allclose(np.sort(data.x), np.sort(MOVIE[..., 0].ravel() / 8))
    assert float(data.t.max()) == 2.5 and data.x.units in ("micron", "um") and "z" not in data.coords


def test_runs_in_other_units_are_converted():
    run = symid.systems.burgers()
    first = run.assign_coords(x=run.x.assign_attrs(units="mm"))
    second = run.assign_coords(x=(1000 * run.x).assign_attrs(units="µm"))
    np.testing.assert_allclose(symid.as_runs([first, second])[1].x, run.x, atol=1e-12)


def test_zeros_are_values_and_unwritten_frames_are_holes(tmp_path):
    netcdf, zarr = pytest.importorskip("netCDF4"), pytest.importorskip("zarr")
    values = (MOVIE % 3).astype("i2")
    array = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2).create_array(
        "u", shape=values.shape, dtype="f8", fill_value=0
    )
    array[:], array.attrs["_ARRAY_DIMENSIONS"] = values, list("tyx")
    assert_movie(symid.load(tmp_path / "a.zarr"), values)
    with netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        file.createVariable("u", "i2", list(map(file.createDimension, "tyx", values.shape)))[:4] = values[:4]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", values.shape, "f4", fillvalue=-9999)[:4] = values[:4]
    for data in (symid.load(tmp_path / "a.nc"), symid.load(tmp_path / "a.h5", dims="t,y,x")):
        assert_movie(data, np.where(np.arange(6)[:, None, None] < 4, values, np.nan))


def test_arrays_called_frame_are_frames(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number, picture in enumerate(MOVIE):
            file.create_dataset(f"frame_{number}", data=picture).attrs["time"] = number / 4
    assert_movie(symid.load(tmp_path / "a.h5"), t=(0.25, ""))


@pytest.mark.parametrize(
    ("label", "cells", "step"),
    [
        ("date", ["20240130", "20240131", "20240201"], 86400),
        ("TIMESTAMP", ["202403141000", "202403141030", "202403141100"], 1800),
        ("time (hhmmss)", ["95930", "100000", "100030"], 30),
        ("time (hh:mm)", ["9:30", "10:00", "10:30"], 1800),
        ("time (mm:ss)", ["9:30", "10:00", "10:30"], 30),
    ],
)
def test_compact_dates_and_clocks_are_times(tmp_path, label, cells, step):
    (tmp_path / "a.csv").write_text(
        lines([label, "T2p5cm", "T5cm"], *([c, *r] for c, r in zip(cells, PROBES[:3, :2], strict=True)))
    )
    data = symid.load(tmp_path / "a.csv")
    assert (data.t.values.tolist(), data.x.values.tolist()) == ([0, step, 2 * step], [2.5, 5])


def test_a_lost_position_is_left_out_and_mentioned(tmp_path):
    rows = [[t, n, "" if (t, n) == (1, 2) else MOVIE[t, n, 0]] for t, n in np.ndindex(6, 9)]
    (tmp_path / "a.csv").write_text(lines(["frame", "particle", "x"], *rows))
    data = symid.load(tmp_path / "a.csv")
    assert data.x.size == 53 and "left out: 1, from line 13" in data.understood
