"""A long table, with a row for each sample (t, x, y, u) in any order, to fields on a grid or scattered."""

import math
import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.checks import MAX_FIELDS
from symid.data.formats.tables.roles import name_and_unit, roles_of_columns
from symid.data.formats.tables.table import TextTable
from symid.data.names import MEANINGLESS_NAMES, axis_meant_by, excerpt, listed, renamed, split_unit
from symid.data.options import ReadOptions
from symid.data.scattered import RUN, SAMPLE, fills_grid
from symid.data.units import FRAMES
from symid.errors import InputError

_SAME_POINT = 1e-9  # of the range: 0.30000000000000004 and 0.3 are one point
_DATE_LABELS = ("date", "datetime")  # a spreadsheet may save these as a count of days
_VARIABLE_LABEL = re.compile(r"variable|field|species|quantity|channel", re.IGNORECASE)


def fields_of_long_table(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """On a grid, points that have no row are NaN. With `options.dims`, those columns are the axes."""
    table = _with_a_column_for_each_variable(table, notes)
    columns, axes, chosen, run = roles_of_columns(table, options, notes)
    points, indices = {}, []
    for axis, label in axes.items():
        points[axis], index = _distinct(table, columns[label], label)
        indices.append(index)
        if name_and_unit(label)[0].lower() in _DATE_LABELS and points[axis].dtype.kind == "f":
            notes.append(f"{excerpt(label)} holds plain numbers, which were not read as dates.")
    shape, values = (
        tuple(map(len, points.values())),
        {label: _numbers(table, columns[label]) for label in chosen},
    )
    if (masked := _masked_rows(table, columns, chosen)).any():
        values = {label: np.where(masked, np.nan, own) for label, own in values.items()}
        notes.append(f"{masked.sum()} rows are marked as masked or not valid, and are holes.")
    coordinates: dict[str, tuple]
    if run is None and fills_grid(indices, shape):
        places = np.ravel_multi_index(indices, shape)
        dims = tuple(axes)
        values = {label: _on_grid(table, label, own, places, shape, axes) for label, own in values.items()}
        coordinates = {axis: (axis, points[axis], _units(label)) for axis, label in axes.items()}
        if absent := math.prod(shape) - np.unique(places).size:
            notes.append(f"{absent} of {math.prod(shape)} points have no row, and are holes.")
    else:
        dims, coordinates = (SAMPLE,), {} if run is None else {RUN: (SAMPLE, _run_labels(table, run))}
        for (axis, label), index in zip(axes.items(), indices, strict=True):
            coordinates[axis] = SAMPLE, points[axis][index], _units(label)
    stored = {label: xr.Variable(dims, own, _units(label)) for label, own in values.items()}
    capitals = all(label[0].isupper() for label in axes.values())
    names = {label: new or _default_name(label, list(chosen), capitals) for label, new in chosen.items()}
    return xr.Dataset(renamed(stored, names, axes), coordinates)


def _with_a_column_for_each_variable(table: TextTable, notes: list[str]) -> TextTable:
    """From one that has the name of what was measured in one column, and all values in another."""
    labels = [label.lower() for label in table.header]
    naming = [
        i for i, label in enumerate(labels) if _VARIABLE_LABEL.fullmatch(label) and not table.holds_values(i)
    ]
    holding = [i for i, label in enumerate(labels) if split_unit(label)[0] in MEANINGLESS_NAMES]
    if len(naming) != 1 or len(holding) != 1:
        return table
    pairs = list(zip(table.columns[naming[0]], table.columns[holding[0]], strict=True))
    names = [name for name in dict.fromkeys(table.columns[naming[0]]) if name]
    if len(names) > MAX_FIELDS or any(map(axis_meant_by, set(names) & set(table.header))):
        return table
    notes.append(f"The column {excerpt(table.header[naming[0]])} names the field of each row.")
    kept = [i for i in range(len(labels)) if i not in (*naming, *holding)]
    own = [tuple(cell if name == wanted else "" for name, cell in pairs) for wanted in names]
    return replace(
        table,
        header=[*(table.header[i] for i in kept), *names],
        columns=[*(table.columns[i] for i in kept), *own],
    )


def _masked_rows(table: TextTable, columns: dict[str, int], chosen: Container[str]) -> NDArray[np.bool_]:
    """A mask says so only beside OpenPIV's flags. Elsewhere its 1 could as well mark the good rows."""
    named = {split_unit(label)[0].lower(): column for label, column in columns.items() if label not in chosen}
    masked = np.zeros(len(table.lines), bool)
    for name in named.keys() & {"valid", "isvalid", "is_valid", "vector type"}:
        masked |= table.values(named[name]) == 0
    return masked | (table.values(named["mask"]) != 0) if {"flags", "mask"} <= named.keys() else masked


def _run_labels(table: TextTable, column: int) -> NDArray[np.str_]:
    codes = table.codes(column)
    firsts = np.unique(codes, return_index=True)[1]
    cells = [table.columns[column][row] for row in firsts]
    if empty := [row for row, cell in zip(firsts, cells, strict=True) if cell in ("", "nan")]:
        line, label = table.lines[empty[0]], excerpt(table.header[column])
        raise InputError(f"Line {line} has no value of {label}. Fill it in, or remove that line.")
    return np.array(list(map(excerpt, cells)))[codes]


def _numbers(table: TextTable, column: int) -> NDArray[np.float64]:
    if (values := table.values(column)).dtype.kind != "f":
        raise InputError(
            f"{excerpt(table.header[column])} holds dates. Choose numbers with --field (field=)."
        )
    return values


def _units(label: str) -> dict[str, str]:
    unit = name_and_unit(label)[1] or FRAMES * (label.lower() == "frame")
    return {"units": unit} if unit else {}


def _default_name(label: str, chosen: list[str], capitals: bool) -> str:
    name = split_unit(label)[0]
    if len(chosen) == 1 and name.lower() in MEANINGLESS_NAMES:
        return "u"
    # Under the header T, X, U the capital is a matter of style. Beside t and x it is the field's name.
    return name.lower() if capitals and name in ("U", "V", "W") and name.lower() not in chosen else label


def _distinct(table: TextTable, column: int, label: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values of an axis column in ascending order, and which of them each row has."""
    values = table.values(column)
    if not np.isfinite(values).all():
        line = table.lines[int(np.argmin(np.isfinite(values)))]
        raise InputError(f"Line {line} has no value of {excerpt(label)}. Fill it in, or remove that line.")
    points, index = np.unique(values, return_inverse=True)
    if values.dtype.kind != "f":
        return points, index
    is_new = np.diff(points, prepend=-np.inf) > _SAME_POINT * np.ptp(points)
    return points[is_new], (np.cumsum(is_new) - 1)[index]


def _on_grid(
    table: TextTable,
    label: str,
    values: NDArray[np.float64],
    places: NDArray[np.intp],
    shape: tuple[int, ...],
    axes: dict[str, str],
) -> NDArray[np.float64]:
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
