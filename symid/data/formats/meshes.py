"""Series of XDMF meshes, or of VTK with the extra `symid[vtk]`. Points that form no grid stay scattered."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from symid.data.formats.extras import from_extra
from symid.data.formats.frame_names import frame_files, times_in_names
from symid.data.formats.tables.long import fields_of_long_table
from symid.data.formats.tables.table import TextTable
from symid.data.formats.xdmf import Piece, read_xdmf
from symid.data.names import TIME, note_left_out
from symid.data.options import ReadOptions
from symid.errors import InputError

_COLLECTIONS = (".pvd", ".xdmf", ".xmf")
_DIGITS = 6  # of the extent: centres in single precision agree to no more
_TIME_NAMES = ("TimeValue", "TIME", "Time", "time")


def _read_vtk(path: Path) -> Iterator[Piece]:
    reader = from_extra("pyvista", "vtk", "Reading VTK").get_reader(path)
    for time in list(getattr(reader, "time_values", [])) or [None]:
        if time is not None:
            reader.set_active_time_value(time)
        whole = reader.read()
        for mesh in whole.recursive_iterator() if hasattr(whole, "n_blocks") else [whole]:
            if mesh is None or not mesh.n_points:
                raise InputError(
                    f"The mesh at t = {time} is empty or missing. Keep the series' files together."
                )
            stated = [float(mesh.field_data[name][0]) for name in _TIME_NAMES if name in mesh.field_data]
            at_points, in_cells = (
                {name: data[name] for name in data if not name.startswith("vtk")}
                for data in (mesh.point_data, mesh.cell_data)
            )
            centres = mesh.cell_centers().points if in_cells else None
            yield Piece(
                next(iter(stated), None) if time is None else time, mesh.points, at_points, centres, in_cells
            )


def _tabulate(pieces: list[Piece], options: ReadOptions, notes: list[str]) -> dict[str, np.ndarray]:
    """Make columns of one frame's values at the points, or else in the cells. Components end in x, y and z.

    The pieces may be parts of the domain, or fields on the same points. The faces of a slab that is one cell
    thick are averaged.
    """
    at_points, in_cells = {n for p in pieces for n in p.at_points}, {n for p in pieces for n in p.in_cells}
    takes_cells = not at_points or any(name in in_cells - at_points for name in options.fields)
    note_left_out(notes, sorted(at_points - in_cells if takes_cells else in_cells - at_points))
    parts = []
    for piece in pieces:
        places, arrays = (piece.centres, piece.in_cells) if takes_cells else (piece.points, piece.at_points)
        if arrays:
            columns = dict(zip("xyz", np.transpose(places), strict=False))
            for name, values in arrays.items():
                components = np.reshape(values, (len(places), -1)).T
                count = len(components)
                ends = [""] if count == 1 else "xyz" if count <= 3 else range(count)
                columns |= {f"{name}{end}": part for end, part in zip(ends, components, strict=False)}
            parts.append(pd.DataFrame({name: np.asarray(part, float) for name, part in columns.items()}))
    if not parts:
        raise InputError("There is no field: the mesh has no values. Pass the file that holds the solution.")
    frame = pd.concat(parts)
    places = frame.filter(items=[*"xyz"])
    levels = (places / np.ptp(places.values, axis=0).max()).round(_DIGITS).nunique()
    axes = [str(axis) for axis, count in levels.items() if count > min(2, levels.max() - 1)]
    flat = [axis for axis in "xyz" if axis not in axes]
    frame = frame.drop(columns=[n + a for n in ("", *at_points, *in_cells) for a in flat], errors="ignore")
    if is_slab := (levels.drop(axes) > 1).any():
        notes.append("The mesh is one cell thick, and its two faces were averaged.")
    if is_slab or len(parts) > 1:
        frame = frame.groupby(axes, as_index=False).mean()
    return {str(name): column.to_numpy() for name, column in frame.items()}


def read(path: Path, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    files, times, frames = [path], [], []
    if path.is_dir():
        collections = [file for file in path.iterdir() if file.suffix.lower() in _COLLECTIONS]
        files = collections if len(collections) == 1 else frame_files(path, notes)
    for file in files:
        pieces = read_xdmf(file) if file.suffix.lower() in _COLLECTIONS[1:] else _read_vtk(file)
        for time, group in groupby(pieces, lambda piece: piece.time):
            times.append(time)
            frames.append(_tabulate(list(group), options, notes))
    if len(frames) < 2 and not options.frame_axes:
        raise InputError(
            "There is one frame. Pass the series' .pvd file, or the folder that holds all the frames."
        )
    names = dict.fromkeys(name for frame in frames for name in frame)  # fields may have times of their own
    frames = [
        {name: frame.get(name, np.nan * next(iter(frame.values()))) for name in names} for frame in frames
    ]
    stamps, unit = times_in_names(files, options, notes) if None in times else (times, "")
    table = TextTable.of_frames(frames, f"time ({unit})", stamps)
    axes = (f"{TIME}={table.header[-1]}", *(axis for axis in "xyz" if axis in table.header))
    return fields_of_long_table(table, replace(options, dims=options.dims or axes), notes)
