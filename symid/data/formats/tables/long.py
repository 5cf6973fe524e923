"""A long table, with a row for each sample (t, x, y, u) in any order, to fields on a grid or scattered."""

import math
import re
from collections.abc import Callable, Container
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.checks import MAX_FIELDS
from symid.data.formats.tables.roles import assign_roles, attrs_of_label, name_and_unit
from symid.data.formats.tables.table import TextTable
from symid.data.names import MEANINGLESS_NAMES, axis_meant_by, excerpt, listed, rename_variables, split_unit
from symid.data.options import ReadOptions
from symid.data.scattered import RUN, SAMPLE, fills_grid
from symid.errors import InputError
from symid.operators.rounding import ROUNDING

_DATE_LABELS = ("date", "datetime")  # a spreadsheet may save these as a count of days
# How the columns of PIV programs mark a vector that was masked, rejected or filled in.
_INVALID: dict[str, Callable[[NDArray[Any]], NDArray[np.bool_]]] = {
    **dict.fromkeys(("valid", "isvalid", "is_valid", "chc"), lambda codes: codes <= 0),
    **dict.fromkeys(("flags", "mask", "isnan"), lambda codes: codes > 0),
    "vector type": lambda codes: np.isin(codes, (0, 2)),
}
_DAVIS_COMPONENT = re.compile(r"Velocity ([uvw])")
_VARIABLE_LABEL = re.compile(r"variable|field|species|quantity|channel", re.IGNORECASE)


def fields_of_long_table(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Put a long table on its grid, with NaN where a point has no row, or else list its samples."""
    table = _pivot_variables(table, notes)
    axes, chosen, run = assign_roles(table, options, notes)
    points, indices = {}, []
    for axis, label in axes.items():
        points[axis], index = _axis_points(table, label)
        indices.append(index)
        if name_and_unit(label)[0].lower() in _DATE_LABELS and points[axis].dtype.kind == "f":
            if re.fullmatch(r"\d{7,8}\.0", str(points[axis][-1])):  # too long for a count of days
                raise InputError(
                    f'Say how {excerpt(label)} is written, as in --time-format "%d%m%Y" (time_format=).'
                )
            notes.append(f"{excerpt(label)} holds plain numbers, which were not read as dates.")
    shape, values = tuple(map(len, points.values())), {label: table[label] for label in chosen}
    if dates := [label for label in values if values[label].dtype.kind != "f"]:
        raise InputError(f"{excerpt(dates[0])} holds dates. Choose numbers with --field (field=).")
    if (masked := _masked_rows(table, chosen)).any():
        values = {label: np.where(masked, np.nan, column) for label, column in values.items()}
        notes.append(f"{masked.sum()} rows are marked as masked or not valid, and are holes.")
    coordinates: dict[str, tuple]
    if run is None and fills_grid(indices, shape):
        places = np.ravel_multi_index(indices, shape)
        dims = tuple(axes)
        values = {label: _fill_grid(table, label, values[label], places, shape, axes) for label in values}
        coordinates = {axis: (axis, points[axis], attrs_of_label(label)) for axis, label in axes.items()}
        if absent := math.prod(shape) - np.unique(places).size:
            notes.append(f"{absent} of {math.prod(shape)} points have no row, and are holes.")
    else:
        dims, coordinates = (SAMPLE,), {} if run is None else {RUN: (SAMPLE, _run_labels(table, run))}
        for (axis, label), index in zip(axes.items(), indices, strict=True):
            coordinates[axis] = SAMPLE, points[axis][index], attrs_of_label(label)
    stored = {label: xr.Variable(dims, column, attrs_of_label(label)) for label, column in values.items()}
    capitals = all(label[0].isupper() for label in axes.values())
    names = {label: new or _default_name(label, list(chosen), capitals) for label, new in chosen.items()}
    return xr.Dataset(rename_variables(stored, names, axes), coordinates)


def _pivot_variables(table: TextTable, notes: list[str]) -> TextTable:
    """Pivot a table that has the names of the variables in one column, and all values in another."""
    labels = [label.lower() for label in table.header]
    naming = [i for i, label in enumerate(labels) if _VARIABLE_LABEL.fullmatch(label)]
    naming = [i for i in naming if not table.holds_values(i)]
    holding = [i for i, label in enumerate(labels) if split_unit(label)[0] in MEANINGLESS_NAMES]
    if len(naming) != 1 or len(holding) != 1:
        return table
    pairs = list(zip(table.columns[naming[0]], table.columns[holding[0]], strict=True))
    names = [name for name in dict.fromkeys(table.columns[naming[0]]) if name]
    if len(names) > MAX_FIELDS or any(map(axis_meant_by, set(names) & set(table.header))):
        return table
    notes.append(f"The column {excerpt(table.header[naming[0]])} names the field of each row.")
    rest = table.select(i for i in range(len(labels)) if i not in (*naming, *holding))
    pivoted = [tuple(cell if name == wanted else "" for name, cell in pairs) for wanted in names]
    return replace(rest, header=[*rest.header, *names], columns=[*rest.columns, *pivoted])


def _masked_rows(table: TextTable, chosen: Container[str]) -> NDArray[np.bool_]:
    """Find the rows that PIV software marks as not valid."""
    named = {split_unit(label)[0].lower(): label for label in table.value_columns if label not in chosen}
    # Without OpenPIV's other columns beside it, a mask's 1 could as well mark the good rows.
    if "flags" not in named and table.header[:4] != [*"xyuv"]:
        named.pop("mask", None)
    marks = (is_invalid(table[named[name]]) for name, is_invalid in _INVALID.items() if name in named)
    # DaVis 10 writes a disabled vector as zeros, and has no column for it in a CSV file.
    vector = [label for label in table.value_columns if _DAVIS_COMPONENT.fullmatch(split_unit(label)[0])]
    is_disabled = ~np.any([table[label] for label in vector], axis=0) if len(vector) > 1 else False
    return reduce(np.logical_or, marks, np.zeros(len(table.lines), bool) | is_disabled)


def _run_labels(table: TextTable, column: int) -> NDArray[np.str_]:
    codes = table.codes(column)
    firsts = np.unique(codes, return_index=True)[1]
    cells = [table.columns[column][row] for row in firsts]
    if empty := [row for row, cell in zip(firsts, cells, strict=True) if cell in ("", "nan")]:
        line, label = table.lines[empty[0]], excerpt(table.header[column])
        raise InputError(f"Line {line} has no value of {label}. Fill it in, or remove that line.")
    return np.array(list(map(excerpt, cells)))[codes]


def _default_name(label: str, chosen: list[str], capitals: bool) -> str:
    name = split_unit(label)[0]
    if len(chosen) == 1 and name.lower() in MEANINGLESS_NAMES:
        return "u"
    if component := _DAVIS_COMPONENT.fullmatch(name):
        return component[1]
    # Under the header T, X, U the capital is a matter of style. Beside t and x it is the field's name.
    return name.lower() if capitals and name in ("U", "V", "W") and name.lower() not in chosen else label


def _axis_points(table: TextTable, label: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct values of an axis in ascending order, and the index of each row's among them."""
    values = table[label]
    if not np.isfinite(values).all():
        line = table.lines[int(np.argmin(np.isfinite(values)))]
        raise InputError(f"Line {line} has no value of {excerpt(label)}. Fill it in, or remove that line.")
    points, index = np.unique(values, return_inverse=True)
    if values.dtype.kind != "f":
        return points, index
    is_new = np.diff(points, prepend=-np.inf) > ROUNDING * np.ptp(points)
    return points[is_new], (np.cumsum(is_new) - 1)[index]


def _fill_grid(
    table: TextTable,
    label: str,
    values: NDArray[np.float64],
    places: NDArray[np.intp],
    shape: tuple[int, ...],
    axes: dict[str, str],
) -> NDArray[np.float64]:
    """Scatter values to their flat indices in a grid of NaN, and refuse two different ones at one point."""
    grid, known = np.full(math.prod(shape), np.nan), ~np.isnan(values)
    grid[places[known]] = values[known]
    overwritten = np.flatnonzero((grid[places] != values) & known)
    if overwritten.size:
        first, *_, last = np.flatnonzero((places == places[overwritten[0]]) & known)
        raise InputError(
            f"Lines {table.lines[first]} and {table.lines[last]} have a repeated {listed(axes.values())} "
            f"but differ in {excerpt(label)}. Name every column that is an axis with --dims (dims=), "
            'save coordinates with more digits, or tell replicates apart in a column called "run".'
        )
    return grid.reshape(shape)
