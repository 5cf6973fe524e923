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
from symid.data.names import TIME, listed
from symid.data.options import ReadOptions
from symid.errors import InputError

_COLLECTIONS = (".pvd", ".xdmf", ".xmf")
_TIME_NAMES = ("TimeValue", "TIME", "Time", "time")


def _meshes(path: Path) -> Iterator[tuple[float | None, Any]]:
    """Each with its time, if it states one."""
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


def _columns(mesh: Any, options: ReadOptions, notes: list[str]) -> dict[str, np.ndarray]:
    """Of the values at its points, or else of those in its cells. A vector's components end in x, y and z."""
    at_points, in_cells = (
        {n: own[n] for n in own if not n.startswith("vtk")} for own in (mesh.point_data, mesh.cell_data)
    )
    wants_cells = not at_points or any(name in in_cells and name not in at_points for name in options.fields)
    arrays, others, places = (
        (in_cells, at_points, mesh.cell_centers().points)
        if wants_cells
        else (at_points, in_cells, mesh.points)
    )
    notes += [f"Left out: {listed(others)}."] * bool(others)
    columns = {axis: own for axis, own in zip("xyz", np.transpose(places), strict=True) if np.ptp(own)}
    for name, values in arrays.items():
        parts = np.reshape(values, (len(places), -1)).T
        ends = [""] if len(parts) == 1 else "xyz" if len(parts) <= 3 else range(len(parts))
        columns |= {
            f"{name}{end}": own for end, own in zip(ends, parts, strict=False) if end != "z" or "z" in columns
        }
    return columns


def read(path: Path, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    indexes = (
        [file for file in sorted(path.iterdir()) if file.suffix.lower() in _COLLECTIONS]
        if path.is_dir()
        else []
    )
    files = indexes if len(indexes) == 1 else frame_files(path, notes) if path.is_dir() else [path]
    pairs = [(time, _columns(mesh, options, notes)) for file in files for time, mesh in _meshes(file)]
    times, frames, clock = [time for time, _ in pairs], [frame for _, frame in pairs], "time"
    if len(frames) < 2 and not options.frame_axes:
        raise InputError(
            "There is one frame. Pass the series' .pvd file, or the folder that holds all the frames."
        )
    if None in times:
        counts = times_in_names([file.stem for file in files], options.spacing.get(TIME), notes)
        times, clock = list(range(len(frames)) if counts is None else counts), "frame"
    columns = {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}
    columns[clock] = np.repeat(np.array(times, float), [len(next(iter(frame.values()))) for frame in frames])
    axes = (f"{TIME}={clock}", *(axis for axis in "xyz" if axis in columns))
    return fields_of_long_table(
        TextTable.of_numbers(columns), replace(options, dims=options.dims or axes), notes
    )
