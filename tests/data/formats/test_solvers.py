"""The arrays of solvers, each of which holds x + 10 y + 100 t."""

import h5py
import numpy as np
import pytest
import xarray as xr

import symid

T, Y, X = np.arange(4) / 2, np.arange(5) / 4, np.arange(7.0)
FIELD = X + 10 * Y[:, None] + 100 * T[:, None, None]
POINTS = np.stack(np.meshgrid(X, Y), axis=-1).reshape(-1, 2)


def assert_plane(field):
    assert set(field.dims) == {"t", "y", "x"}
    np.testing.assert_allclose(field - field.x - 10 * field.y - 100 * field.t, 0, atol=1e-9)


def item(values):
    sizes, numbers = " ".join(map(str, np.shape(values))), " ".join(map(str, np.ravel(values)))
    return f'<DataItem Dimensions="{sizes}">{numbers}</DataItem>'


def read_xdmf(folder, domain):
    namespace = 'xmlns:xi="https://www.w3.org/2001/XInclude"'
    (folder / "a.xdmf").write_text(f"<Xdmf {namespace}><Domain>{domain}</Domain></Xdmf>")
    return symid.load(folder / "a.xdmf")


def test_dolfinx_has_one_mesh_and_a_collection_for_each_function(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"points": POINTS} | {f"u/{n}": frame.reshape(-1, 1) for n, frame in enumerate(FIELD)})
    stored = '<DataItem Format="HDF">a.h5:/{}</DataItem>'.format
    mesh = f'<Topology NumberOfElements="1"/><Geometry GeometryType="XY">{stored("points")}</Geometry>'
    frames = "".join(
        f'<Grid><xi:include xpointer="xpointer(/Xdmf/Domain/Grid[1]/*)"/><Time Value="{t}"/>'
        f'<Attribute Name="NAME">{stored(f"u/{n}")}</Attribute></Grid>'
        for n, t in enumerate(T)
    )
    series = (f'<Grid GridType="Collection">{frames.replace("NAME", name)}</Grid>' for name in "uc")
    data = read_xdmf(tmp_path, f"<Grid>{mesh}</Grid>{''.join(series)}")
    assert_plane(data.u)
    assert_plane(data.c)
    (tmp_path / "a.h5").unlink()
    with pytest.raises(symid.InputError, match=r"a\.h5, which is missing"):
        symid.load(tmp_path / "a.xdmf")


@pytest.mark.parametrize("centre", ["Node", "Cell"])
@pytest.mark.parametrize(
    ("kind", "arrays"), [("ORIGIN_DXDY", ([0, 0], [0.25, 1])), ("VXVY", (X, Y)), ("X_Y", POINTS.T)]
)
def test_structured_xdmf_lists_the_slowest_axis_first(tmp_path, kind, arrays, centre):
    mesh = f'<Topology Dimensions="5 7"/><Geometry Type="{kind}">{"".join(map(item, arrays))}</Geometry>'
    values = FIELD if centre == "Node" else (FIELD[:, 1:, 1:] + FIELD[:, :-1, :-1]) / 2
    frames = "".join(
        '<Grid><Topology Reference="/Xdmf/Domain/Topology[1]"/>'
        '<Geometry Reference="/Xdmf/Domain/Geometry[1]"/>'
        f'<Attribute Name="u" Center="{centre}">{item(frame)}</Attribute></Grid>'
        for frame in values
    )
    times = f'<Time TimeType="HyperSlab">{item([0, 0.5, 4])}</Time>'
    assert_plane(read_xdmf(tmp_path, f"{mesh}<Grid>{times}{frames}</Grid>").u)


def test_a_slab_of_one_cell_is_a_plane_and_parts_of_one_time_are_joined(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    entries = []
    for name in "uc":
        for t in T:
            slab = pyvista.RectilinearGrid(X, Y, np.array([0, 0.1]))
            slab[name] = slab.points @ [1, 10, 0] + 100 * t
            slab.save(tmp_path / f"{name}{t}.vtr")
            entries.append(f'<DataSet timestep="{t}" part="0" file="{name}{t}.vtr"/>')
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{''.join(entries)}</Collection></VTKFile>")
    data = symid.load(tmp_path / "a.pvd")
    assert_plane(data.u)
    assert_plane(data.c)


def test_the_well_has_runs_first_and_components_last(tmp_path):
    runs = np.stack([FIELD, FIELD]).swapaxes(2, 3)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update({"dimensions/time": T, "dimensions/x": X, "dimensions/y": Y, "t0_fields/rho": runs})
        file["t1_fields/u"] = np.stack([0 * runs, runs], axis=-1)
        file.attrs["n_trajectories"], file["dimensions"].attrs["spatial_dims"] = 2, ["x", "y"]
    data = symid.load(tmp_path / "a.hdf5", run=2)
    assert_plane(data.rho)
    assert_plane(data.uy)


def test_pdebench_stores_reacting_species_by_rows_of_y(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"0/grid/t": T, "0/grid/x": X, "0/grid/y": Y, "0/data": np.stack([FIELD, -FIELD], -1)})
    assert_plane(symid.load(tmp_path / "a.h5").u)


def test_py_pde_may_stop_early_and_leave_a_field_without_a_label(tmp_path):
    pde = pytest.importorskip("pde")
    grid = pde.CartesianGrid([(0, 2), (1, 2)], [6, 5])
    plane = pde.ScalarField.from_expression(grid, "x + 10 * y")
    storage = pde.FileStorage(tmp_path / "a.h5", max_length=9)
    storage.start_writing(pde.FieldCollection([plane, plane.copy()], labels=["v", None]))
    for t in T:
        storage.append(pde.FieldCollection([plane + 100 * t, -plane]), t)
    storage.end_writing()
    storage.close()
    data = symid.load(tmp_path / "a.h5")
    assert_plane(data.v)
    assert len(data) == 2 and data.sizes["t"] == 4


def test_the_absolute_time_of_cdo_is_a_date(tmp_path):
    time = "time", [20000131, 20000131.5, 20000201, 20000201.5], {"units": "day as %Y%m%d.%f"}
    xr.Dataset({"u": (("time", "y", "x"), FIELD)}, {"time": time}).to_netcdf(tmp_path / "a.nc")
    assert np.diff(symid.load(tmp_path / "a.nc").t).tolist() == [43200] * 3
