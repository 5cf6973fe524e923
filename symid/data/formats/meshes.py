"""Series of VTK or XDMF meshes, through the extra `symid[vtk]`. Points that form no grid stay scattered."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from symid.data.formats.extras import from_extra
from symid.data.formats.frame_names import frame_files, times_in_names
from symid.data.formats.tables.long import fields_of_long_table
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, note_left_out
from symid.data.options import ReadOptions
from symid.errors import InputError

_COLLECTIONS = (".pvd", ".xdmf", ".xmf")
_TIME_NAMES = ("TimeValue", "TIME", "Time", "time")


def _read_meshes(path: Path) -> Iterator[tuple[float | None, Any]]:
    """Yield each mesh of a file, with its time if it states one."""
    reader = from_extra("pyvista", "vtk", "Reading VTK and XDMF").get_reader(path)
    for time in list(getattr(reader, "time_values", [])) or [None]:
        if time is not None:
            reader.set_active_time_value(time)
        mesh = reader.read()
        mesh = (mesh[0] if len(mesh) == 1 else mesh.combine()) if hasattr(mesh, "n_blocks") else mesh
        if mesh is None or not mesh.n_points:
            raise InputError(f"The mesh at t = {time} is empty or missing. Keep the series' files together.")
        stated = [float(mesh.field_data[name][0]) for name in _TIME_NAMES if name in mesh.field_data]
        yield next(iter(stated), None) if time is None else time, mesh


def _tabulate(mesh: Any, options: ReadOptions, notes: list[str]) -> dict[str, np.ndarray]:
    """Make columns of the values at a mesh's points, or else in its cells. Components end in x, y and z."""
    arrays, others = (
        {name: data[name] for name in data if not name.startswith("vtk")}
        for data in (mesh.point_data, mesh.cell_data)
    )
    places = mesh.points
    if not arrays or any(name in others and name not in arrays for name in options.fields):
        arrays, others, places = others, arrays, mesh.cell_centers().points
    note_left_out(notes, others)
    columns = {
        axis: points for axis, points in zip("xyz", np.transpose(places), strict=True) if np.ptp(points)
    }
    for name, values in arrays.items():
        parts = np.reshape(values, (len(places), -1)).T
        ends = [""] if len(parts) == 1 else "xyz" if len(parts) <= 3 else range(len(parts))
        columns |= {
            f"{name}{end}": part
            for end, part in zip(ends, parts, strict=False)
            if end != "z" or "z" in columns
        }
    return columns


def read(path: Path, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    files = [path]
    if path.is_dir():
        collections = [file for file in path.iterdir() if file.suffix.lower() in _COLLECTIONS]
        files = collections if len(collections) == 1 else frame_files(path, notes)
    pairs = ((time, _tabulate(mesh, options, notes)) for file in files for time, mesh in _read_meshes(file))
    times, frames = zip(*pairs, strict=True)
    if len(frames) < 2 and not options.frame_axes:
        raise InputError(
            "There is one frame. Pass the series' .pvd file, or the folder that holds all the frames."
        )
    if None in times:
        table = TextTable.of_frames(frames, "frame", times_in_names(files, options, notes))
    else:
        table = TextTable.of_frames(frames, "time", times)
    axes = (f"{TIME}={table.header[-1]}", *(axis for axis in "xyz" if axis in table.header))
    return fields_of_long_table(table, replace(options, dims=options.dims or axes), notes)
