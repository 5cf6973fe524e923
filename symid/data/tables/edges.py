"""The edges of a matrix: its coordinates, and the labels that say what they are."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symid.data.coordinates import even_step, snapped
from symid.data.names import TIME, axis_meant_by, listed
from symid.data.tables.cells import is_number, values_of
from symid.data.tables.table import Table
from symid.errors import InputError

# "x=0.5", "t = 2 s", "u(x=0.5)" or "x_0.5". Without "=" or decimals, x1 and x2 are two fields.
_EDGE_LABEL = re.compile(r"(?:\w+ ?\()?([A-Za-z]+)(?: ?= ?|_?(?=-?\d+[.,]\d))([-+\d.,eE]+) ?([^\W\d_]*)\)?")
_MEASURE = re.compile(r"([-+]?[\d.,]+(?:[eE][-+]?\d+)?) ?([^\W\d_]+)")  # "0.125 mm"
_CORNER_SPLIT = re.compile(r"\\|/(?![^(\[]*[)\]])")  # "t\x" or "t/x", but not the slash in "(m/s)"
_FEWEST_EDGE_POINTS = 4  # fewer values are evenly spaced by chance


def edge_in_header(header: list[str]) -> tuple[str, tuple[str, ...]] | None:
    """The axis with its unit, and the numbers, of columns headed such as "x=0.5" or "0.5 mm"."""
    across = "x" if axis_meant_by(header[0]) == TIME else TIME
    parts = []
    for label in header[1:]:
        if match := _EDGE_LABEL.fullmatch(label):
            parts.append(match.groups())
        elif axis_meant_by(header[0]) and (match := _MEASURE.fullmatch(label)):
            parts.append((across, *match.groups()))
        else:
            return None
    names, cells, units = zip(*parts, strict=True)
    if len(set(names)) > 1 or not all(map(is_number, cells)):
        return None
    stated = [unit for unit in dict.fromkeys(units) if unit]
    if len(stated) > 1:
        raise InputError(f"The headers mix the units {listed(stated)}. Write them all in one.")
    return f"{names[0]} ({stated[0]})" if stated else names[0], cells


def side_first(table: Table, notes: list[str]) -> Table:
    """A matrix with its coordinates in the header, with its side as the first column and no remarks.

    Any other table is returned as it is.
    """
    sides = [column for column, label in enumerate(table.header) if axis_meant_by(label)]
    if len(sides) != 1:
        return table
    kept = sides + [
        column
        for column, label in enumerate(table.header)
        if column not in sides and (_EDGE_LABEL.fullmatch(label) or _MEASURE.fullmatch(label))
    ]
    header = [table.header[column] for column in kept]
    rest = [column for column in range(len(table.header)) if column not in kept]
    if len(kept) <= 2 or any(map(table.holds_values, rest)) or not edge_in_header(header):
        return table
    if rest:
        notes.append(f"Left out: {listed(table.header[column] for column in rest)}.")
    return replace(table, header=header, columns=[table.columns[column] for column in kept])


def top_edge(table: Table) -> NDArray[Any]:
    cells = [column[0] for column in table.columns[1:]]
    return values_of(cells, table.lines[:1] * len(cells), table.mark)


def corner_labels(corner: str) -> list[str]:
    """The axes of rows and columns that a corner such as "t\\x", or "t" for the rows alone, names."""
    parts = [part.strip() for part in _CORNER_SPLIT.split(corner)]
    if len(parts) == 2 and [axis_meant_by(part) == TIME for part in parts].count(True) == 1:
        other = next(part for part in parts if axis_meant_by(part) != TIME)
        if "\\" in corner or axis_meant_by(other):  # "t/s" is time in seconds
            return parts
    rows = axis_meant_by(parts[0])
    return [] if rows is None else [parts[0], "x" if rows == TIME else TIME]


def is_edge(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return True
    ascending = values if values[0] < values[-1] else values[::-1]
    return (
        values.size >= _FEWEST_EDGE_POINTS
        and bool(np.all(np.diff(ascending) > 0) and np.isfinite(values).all())
        and even_step(snapped(ascending)) is not None
    )
