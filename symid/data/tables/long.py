"""A long table, with a row for each point (t, x, y, u) in any order, to fields on a grid."""

import math
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.fields import MEANINGLESS_NAMES, renamed
from symid.data.names import (
    excerpt,
    listed,
    split_unit,
)
from symid.data.request import Request
from symid.data.tables.roles import name_and_unit, roles_of_columns
from symid.data.tables.table import Table
from symid.errors import InputError

_EMPTIEST_GRID = 0.1  # a grid that the rows fill less than this is scattered points, not a grid with holes
_SAME_POINT = 1e-9  # of the range: 0.30000000000000004 and 0.3 are one point
_DATE_LABELS = ("date", "datetime")  # a spreadsheet may save these as a count of days


def fields_of_long_table(table: Table, request: Request, notes: list[str]) -> xr.Dataset:
    """Points that have no row are NaN. With `request.dims`, those columns are the axes."""
    columns, axes, chosen = roles_of_columns(table, request, notes)
    points, indices = {}, []
    for axis, label in axes.items():
        points[axis], index = _distinct(table, columns[label], label)
        indices.append(index)
        if name_and_unit(label)[0].lower() in _DATE_LABELS and points[axis].dtype.kind == "f":
            notes.append(f"{excerpt(label)} holds plain numbers, which were not read as dates.")
    shape = tuple(map(len, points.values()))
    if len(table.lines) < _EMPTIEST_GRID * math.prod(shape):
        raise InputError(
            f"The {len(table.lines)} rows do not lie on a grid: they have "
            f"{listed(f'{len(values)} values of {axis}' for axis, values in points.items())}. "
            "Interpolate them onto one, or name the columns that are axes with --dims (dims=)."
        )
    places = np.ravel_multi_index(indices, shape)
    stored = {
        label: xr.Variable(tuple(axes), _on_grid(table, columns[label], places, shape, axes), _units(label))
        for label in chosen
    }
    if absent := math.prod(shape) - np.unique(places).size:
        notes.append(f"{absent} of {math.prod(shape)} points have no row, and are holes.")
    capitals = all(label[0].isupper() for label in axes.values())
    names = {label: new or _default_name(label, list(chosen), capitals) for label, new in chosen.items()}
    fields = renamed(stored, names, axes)
    return xr.Dataset(fields, {axis: (axis, points[axis], _units(label)) for axis, label in axes.items()})


def _units(label: str) -> dict[str, str]:
    unit = name_and_unit(label)[1]
    return {"units": unit} if unit else {}


def _default_name(label: str, chosen: list[str], capitals: bool) -> str:
    name = split_unit(label)[0]
    if len(chosen) == 1 and name.lower() in MEANINGLESS_NAMES:
        return "u"
    # Under the header T, X, U the capital is a matter of style. Beside t and x it is the field's name.
    return name.lower() if capitals and name in ("U", "V", "W") and name.lower() not in chosen else label


def _distinct(table: Table, column: int, label: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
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
    table: Table, column: int, places: NDArray[np.intp], shape: tuple[int, ...], axes: dict[str, str]
) -> NDArray[np.float64]:
    values = table.values(column)
    if values.dtype.kind != "f":
        raise InputError(
            f"{excerpt(table.header[column])} holds dates. Choose numbers with --field (field=)."
        )
    grid = np.full(math.prod(shape), np.nan)
    grid[places] = values
    overwritten = np.flatnonzero((grid[places] != values) & ~np.isnan(values))
    if overwritten.size:
        first, *_, last = np.flatnonzero(places == places[overwritten[0]])
        raise InputError(
            f"Lines {table.lines[first]} and {table.lines[last]} have a repeated {listed(axes.values())} "
            f"but differ in {excerpt(table.header[column])}. Name every column that is an axis with --dims "
            "(dims=), save coordinates with more digits, or give each run its own file."
        )
    return grid.reshape(shape)
