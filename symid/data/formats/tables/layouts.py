"""A table to fields, by its layout: a long table, a matrix, or one series."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.coordinates import even_step, snap_to_grid
from symid.data.formats.tables.cells import detect_decimal_mark, is_hole, is_number, is_value, parse_cells
from symid.data.formats.tables.detections import tracks_of_table
from symid.data.formats.tables.loggers import fields_of_probes
from symid.data.formats.tables.long import fields_of_long_table
from symid.data.formats.tables.replicates import split_replicates
from symid.data.formats.tables.roles import attrs_of_label
from symid.data.formats.tables.table import TextTable
from symid.data.formats.tables.time_column import with_time_column
from symid.data.names import (
    TIME,
    axis_meant_by,
    axis_name,
    default_field_names,
    listed,
    note_left_out,
    split_unit,
)
from symid.data.options import ReadOptions
from symid.data.units import unit_attrs
from symid.errors import InputError

# "x=0.5", "t = 2 s", "u(x=0.5)" or "x_0.5". Without "=" or decimals, x1 and x2 are two fields.
_EDGE_LABEL = re.compile(r"(?:\w+ ?\()?([A-Za-z]+)(?: ?= ?|_?(?=-?\d+[.,]\d))([-+\d.,eE]+) ?([^\W\d_]*)\)?")
_MEASURE = re.compile(r"([-+]?[\d.,]+(?:[eE][-+]?\d+)?) ?([^\W\d_]+)")  # "0.125 mm"
_CORNER_SPLIT = re.compile(r"\\|/(?![^(\[]*[)\]])")  # "t\x" or "t/x", but not the slash in "(m/s)"
_FEWEST_EDGE_POINTS = 4  # fewer values are evenly spaced by chance


def runs_of_table(table: TextTable, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Read a table by the first layout that fits: a logger's, tracks, a matrix, a series or a long table."""
    table = with_time_column(table, options, notes)
    if (probes := fields_of_probes(table, options, notes)) is not None:
        return [probes]
    if tracks := tracks_of_table(table, options, notes):
        return tracks
    if (matrix := _read_labelled_matrix(table, options, notes)) is not None:
        return [matrix]
    return [_fields_of_table(table, run, notes) for run in split_replicates(table, options, notes)]


def _fields_of_table(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    corner, *top_cells = (column[0] for column in table.columns)
    has_top_edge = len(top_cells) > 1 and 2 * sum(map(is_value, top_cells)) > len(top_cells)
    if has_top_edge and not is_value(corner) and not _is_long(table):
        labels = [] if is_hole(corner) else corner_labels(corner)
        return read_matrix(table, options, notes, labels, _top_edge(table), first_row=1)
    if len(table.header) == 1 and axis_meant_by(table.header[0]) != TIME:  # a series with no times
        return xr.Dataset({_field_name(options, table.header[0]): (_lone_axis(options), table.values(0))})
    if table.header:
        return fields_of_long_table(table, options, notes)
    return _read_headerless(table, options, notes)


def _lone_axis(options: ReadOptions) -> str:
    """Return the axis of a lone column: time, unless it is a frame of a model with one space axis."""
    return options.frame_axes[0] if len(options.frame_axes) == 1 else TIME


def _is_long(table: TextTable) -> bool:
    return any(map(axis_meant_by, table.header)) or not table.holds_values(0)


def _read_headerless(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Read a table without a header as a series, or else as `options.dims` says: long or as a matrix."""
    width, count = len(table.columns), len(options.dims)
    if width == 1:
        return xr.Dataset({_field_name(options): (_lone_axis(options), table.values(0))})
    may_be_series = width == 2 and not count and not options.frame_axes
    if may_be_series and (np.diff(table.values(0)).astype(float) > 0).all():
        notes.append("With no header, the rising first column was taken as time.")
        return xr.Dataset({_field_name(options): (TIME, table.values(1))}, {TIME: table.values(0)})
    if not count:
        raise InputError(
            f"The table has {len(table.lines)} rows, {width} columns and no header. Name the leading "
            'columns of a long table, or the rows and columns of a matrix: --dims t,x (dims="t,x" in Python).'
        )
    if count < width and (count != 2 or _has_grid_columns(table)):
        fields = default_field_names(width - count)
        notes.append(f"With no header, the columns were taken as {', '.join([*options.dims, *fields])}.")
        return fields_of_long_table(replace(table, header=[*options.dims, *fields]), options, notes)
    # An edge stands out only if the line beside it is not even too, as it is in a linear field.
    top = _top_edge(table)
    has_edges = _is_edge(top) and _is_edge(table.values(0, first_row=1))
    if has_edges and not _is_edge(table.values(1, first_row=1)):
        notes.append("The first row and column are evenly spaced, and were taken as coordinates.")
        return read_matrix(table, options, notes, [], top, first_row=1)
    values = np.column_stack([table.values(column) for column in range(width)])
    axes = options.axes_for("the table", values.shape)
    coordinates = {}
    if _is_edge(values[:, 0]) and not _is_edge(values[:, 1]):
        notes.append(f"The first column is evenly spaced, and was taken as the coordinate {axes[0]}.")
        coordinates[axes[0]], values = values[:, 0], values[:, 1:]
    elif _is_edge(values[0]) and not _is_edge(values[1]):
        notes.append(f"The first row is evenly spaced, and was taken as the coordinate {axes[1]}.")
        coordinates[axes[1]], values = values[0], values[1:]
    return xr.Dataset({_field_name(options): (axes, values)}, coordinates)


def _has_grid_columns(table: TextTable) -> bool:
    """Return whether the first two columns list the points of a grid, as a matrix's values would not."""
    first, second = table.count_distinct(0), table.count_distinct(1)
    pairs = np.unique(table.codes(0) * second + table.codes(1)).size
    return 2 * pairs > max(first * second, len(table.lines)) and min(first, second) > 1


def read_matrix(
    table: TextTable,
    options: ReadOptions,
    notes: list[str],
    labels: list[str],
    top: NDArray[Any],
    first_row: int,
) -> xr.Dataset:
    """Read a matrix whose first column and `top` are coordinates. `labels` names these two, or is empty."""
    side = table.values(0, first_row)
    values = np.column_stack([table.values(column, first_row) for column in range(1, len(table.columns))])
    if len(labels) == 2 and not labels[0]:
        labels = ["x" if axis_name(labels[1]) == TIME else TIME, labels[1]]
    if not labels and (side.dtype.kind == "f") != (top.dtype.kind == "f"):  # dates can only be time
        labels = [TIME, "x"] if top.dtype.kind == "f" else ["x", TIME]
    if options.dims:
        axes = options.axes_for("the matrix", values.shape)
    elif [axis_name(label) for label in labels].count(TIME) == 1:
        axes = tuple(axis_name(axis_meant_by(label) or label) for label in labels)
        notes.append(f"The table is a matrix with {axes[0]} down the side and {axes[1]} along the top.")
    else:
        raise InputError(
            f"The table is a {values.shape[0]} by {values.shape[1]} matrix, and nothing says which edge is "
            'time. Name its rows and columns: --dims t,x (dims="t,x" in Python) or --dims x,t.'
        )
    units = [attrs_of_label(label).get("units", "") for label in labels] or ["", ""]
    side_unit, *stated = table.units or [""]
    if len(set(stated) - {""}) > 1:
        raise InputError(f"The row of units mixes {listed(dict.fromkeys(stated))}. Write all values in one.")
    units[0] = units[0] or side_unit
    coordinates = {
        axis: (axis, edge, unit_attrs(unit))
        for axis, edge, unit in zip(axes, (side, top), units, strict=True)
    }
    attrs = unit_attrs(max(stated, default=""))
    return xr.Dataset({_field_name(options): (axes, values, attrs)}, coordinates)


def _field_name(options: ReadOptions, default: str = "u") -> str:
    if len(options.fields) > 1:
        raise InputError("The table holds one field. Give --field (field=) one name for it, or leave it out.")
    return options.lone_name(default)


def _read_labelled_matrix(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset | None:
    """Read a matrix with headers such as "x=0.5" or "0.5 mm (K)", beside one side and any remarks."""
    side = next((column for column, label in enumerate(table.header) if axis_meant_by(label)), 0)
    rows, edge = table.header and axis_meant_by(table.header[side]), {}
    for column, (name, unit) in enumerate(map(split_unit, table.header)):
        if match := _EDGE_LABEL.fullmatch(table.header[column]):
            edge[column] = (*match.groups(), "")
        elif match := _EDGE_LABEL.fullmatch(name):
            edge[column] = (*match.groups(), unit)
        elif rows and (match := _MEASURE.fullmatch(name)):
            edge[column] = ("x" if rows == TIME else TIME, *match.groups(), unit)
    remarks = [column for column in range(len(table.header)) if column != side and column not in edge]
    if len(edge) < 2 or side in edge or any(map(table.holds_values, remarks)):
        return None
    axes, cells, lengths, units = zip(*edge.values(), strict=True)
    if len(set(axes)) > 1 or not all(map(is_number, cells)):
        return None
    if len(stated := [unit for unit in dict.fromkeys(lengths) if unit]) > 1:
        raise InputError(f"The headers mix the units {listed(stated)}. Write them all in one.")
    note_left_out(notes, (table.header[column] for column in remarks))
    lines, labels = [table.lines[0] - 1] * len(cells), [table.header[side], f"{axes[0]} ({max(lengths)})"]
    top = parse_cells(cells, lines, detect_decimal_mark(zip(lines, cells, strict=True)))
    return read_matrix(
        replace(table.select([side, *edge]), units=["", *units]), options, notes, labels, top, 0
    )


def _top_edge(table: TextTable) -> NDArray[Any]:
    cells = [column[0] for column in table.columns[1:]]
    return parse_cells(cells, [table.lines[0]] * len(cells), table.mark)


def corner_labels(corner: str) -> list[str]:
    """Read the axes of rows and columns from a corner such as "t\\x", or "t" for the rows alone."""
    parts = [part.strip() for part in _CORNER_SPLIT.split(corner)]
    if len(parts) == 2 and [axis_meant_by(part) == TIME for part in parts].count(True) == 1:
        other = next(part for part in parts if axis_meant_by(part) != TIME)
        if "\\" in corner or axis_meant_by(other):  # "t/s" is time in seconds
            return parts
    rows = axis_meant_by(parts[0])
    return [] if rows is None else [parts[0], "x" if rows == TIME else TIME]


def _is_edge(values: NDArray[Any]) -> bool:
    """Return whether a row or a column could be a coordinate: dates, or evenly spaced numbers."""
    if values.dtype.kind != "f":
        return True
    ascending = values if values[0] < values[-1] else values[::-1]
    return (
        values.size >= _FEWEST_EDGE_POINTS
        and bool(np.all(np.diff(ascending) > 0) and np.isfinite(values).all())
        and even_step(snap_to_grid(ascending)) is not None
    )
