"""A table to fields, by its layout: a long table, a matrix, or one series."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.names import TIME, axis_meant_by, axis_name, split_unit
from symid.data.request import Request
from symid.data.tables.cells import decimal_mark, is_hole, is_value, values_of
from symid.data.tables.edges import corner_labels, edge_in_header, is_edge, side_first, top_edge
from symid.data.tables.long import fields_of_long_table
from symid.data.tables.table import Table
from symid.errors import InputError


def fields_of_table(table: Table, request: Request, notes: list[str]) -> xr.Dataset:
    table = side_first(table, notes)
    if len(table.header) > 2 and (edge := edge_in_header(table.header)):
        label, cells = edge
        lines = [table.lines[0] - 1] * len(cells)
        top = values_of(cells, lines, decimal_mark(zip(lines, cells, strict=True)))
        return _matrix(table, request, notes, [table.header[0], label], top, first_row=0)
    corner, *top_cells = (column[0] for column in table.columns)
    has_top_edge = len(top_cells) > 1 and 2 * sum(map(is_value, top_cells)) > len(top_cells)
    if has_top_edge and not is_value(corner) and not _is_long(table):
        labels = [] if is_hole(corner) else corner_labels(corner)
        return _matrix(table, request, notes, labels, top_edge(table), first_row=1)
    if len(table.header) == 1 and axis_meant_by(table.header[0]) != TIME:  # a series with no times
        return xr.Dataset({_field_name(request, table.header[0]): (_lone_axis(request), table.values(0))})
    if table.header:
        return fields_of_long_table(table, request, notes)
    return _headerless(table, request, notes)


def _lone_axis(request: Request) -> str:
    """What one column of values runs along: time, unless it is a frame of a model with one space axis."""
    return request.frame_axes[0] if len(request.frame_axes) == 1 else TIME


def _is_long(table: Table) -> bool:
    return any(map(axis_meant_by, table.header)) or not table.holds_values(0)


def _headerless(table: Table, request: Request, notes: list[str]) -> xr.Dataset:
    width, count = len(table.columns), len(request.dims)
    if width == 1:
        return xr.Dataset({_field_name(request): (_lone_axis(request), table.values(0))})
    if not count:
        raise InputError(
            f"The table has {len(table.lines)} rows, {width} columns and no header. Name the leading "
            'columns of a long table, or the rows and columns of a matrix: --dims t,x (dims="t,x" in Python).'
        )
    if count < width and (count != 2 or _has_grid_columns(table)):
        extra = width - count
        fields = [*"uvw"[:extra]] if extra <= len("uvw") else [f"u{number + 1}" for number in range(extra)]
        notes.append(f"With no header, the columns were taken as {', '.join([*request.dims, *fields])}.")
        return fields_of_long_table(replace(table, header=[*request.dims, *fields]), request, notes)
    # An edge stands out only if the line beside it is not even too, as it is in a linear field.
    top = top_edge(table)
    if is_edge(top) and is_edge(table.values(0, first_row=1)) and not is_edge(table.values(1, first_row=1)):
        notes.append("The first row and column are evenly spaced, and were taken as coordinates.")
        return _matrix(table, request, notes, [], top, first_row=1)
    values = np.column_stack([table.values(column) for column in range(width)])
    axes = request.axes_for("the table", values.shape)
    coordinates = {}
    if is_edge(values[:, 0]) and not is_edge(values[:, 1]):
        notes.append(f"The first column is evenly spaced, and was taken as the coordinate {axes[0]}.")
        coordinates[axes[0]], values = values[:, 0], values[:, 1:]
    elif is_edge(values[0]) and not is_edge(values[1]):
        notes.append(f"The first row is evenly spaced, and was taken as the coordinate {axes[1]}.")
        coordinates[axes[1]], values = values[0], values[1:]
    return xr.Dataset({_field_name(request): (axes, values)}, coordinates)


def _has_grid_columns(table: Table) -> bool:
    """Do the first two columns list the points of a grid, each once, as a matrix's values would not?"""
    first, second = set(table.columns[0]), set(table.columns[1])
    pairs = set(zip(*table.columns[:2], strict=True))
    return (
        2 * len(pairs) > max(len(first) * len(second), len(table.lines)) and min(len(first), len(second)) > 1
    )


def _matrix(
    table: Table, request: Request, notes: list[str], labels: list[str], top: NDArray[Any], first_row: int
) -> xr.Dataset:
    side = table.values(0, first_row)
    values = np.column_stack([table.values(column, first_row) for column in range(1, len(table.columns))])
    if len(labels) == 2 and not labels[0]:
        labels = ["x" if axis_name(labels[1]) == TIME else TIME, labels[1]]
    if not labels and (side.dtype.kind == "f") != (top.dtype.kind == "f"):  # dates can only be time
        labels = [TIME, "x"] if top.dtype.kind == "f" else ["x", TIME]
    if request.dims:
        axes = request.axes_for("the matrix", values.shape)
    elif [axis_name(label) for label in labels].count(TIME) == 1:
        axes = tuple(axis_name(axis_meant_by(label) or label) for label in labels)
        notes.append(f"The table is a matrix with {axes[0]} down the side and {axes[1]} along the top.")
    else:
        raise InputError(
            f"The table is a {values.shape[0]} by {values.shape[1]} matrix, and nothing says which edge is "
            'time. Name its rows and columns: --dims t,x (dims="t,x" in Python) or --dims x,t.'
        )
    units = [split_unit(label)[1] for label in labels] or ["", ""]
    coordinates = {
        axis: (axis, edge, {"units": unit} if unit else {})
        for axis, edge, unit in zip(axes, (side, top), units, strict=True)
    }
    return xr.Dataset({_field_name(request): (axes, values)}, coordinates)


def _field_name(request: Request, default: str = "u") -> str:
    if len(request.fields) > 1:
        raise InputError("The table holds one field. Give --field (field=) one name for it, or leave it out.")
    return request.lone_name(default)
