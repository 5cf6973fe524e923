"""A pandas DataFrame, read as the table that it would be saved as."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from symid.data.formats.tables.bulk import END_LINES, LONG_TABLE
from symid.data.formats.tables.cells import Numbers
from symid.data.formats.tables.layouts import runs_of_table
from symid.data.formats.tables.table import TextTable
from symid.data.options import ReadOptions
from symid.errors import InputError


def runs_of_data_frame(frame: pd.DataFrame, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Read a DataFrame as a table. Its index is a column too, unless it only numbers the rows."""
    if frame.empty:
        raise InputError("The DataFrame is empty. Check how it was cut.")
    if frame.columns.nlevels > 1:
        raise InputError(
            "The DataFrame has several levels of columns. Stack them, for a row for each sample."
        )
    if any(frame.index.names) or frame.index.dtype.kind in "fMm":
        names = [name or ("t" if frame.index.dtype.kind in "Mm" else "") for name in frame.index.names]
        # trackpy keeps the frame both as the index and as a column.
        frame = frame.reset_index(names=names, allow_duplicates=True, drop=set(names) <= set(frame.columns))
    columns = [
        column.dt.total_seconds().rename(f"{label} (s)") if column.dtype.kind == "m" else column
        for label, column in frame.items()
    ]
    return runs_of_table(_as_table(pd.concat(columns, axis=1), notes), options, notes)


def _spell(column: "pd.Series[Any]") -> list[str]:
    return column.astype(str).where(column.notna(), "").tolist()


def _parse_as_text(frame: pd.DataFrame, notes: list[str]) -> TextTable:
    rows = zip(*(_spell(column) for _, column in frame.items()), strict=True)
    return TextTable.of([list(map(str, frame.columns)), *map(list, rows)], notes)


def _as_table(frame: pd.DataFrame, notes: list[str]) -> TextTable:
    """Make a table whose line 2 is the first row. A long one whose ends are plain data keeps its numbers."""
    if len(frame) > LONG_TABLE:
        filled = frame.set_axis(range(2, len(frame) + 2)).dropna(how="all").dropna(how="all", axis=1)
        with suppress(InputError):
            ends = _parse_as_text(pd.concat([filled.head(END_LINES), filled.tail(END_LINES)]), [])
            if len(ends.header) == filled.shape[1] and list(ends.lines) == [*range(2, 2 * END_LINES + 2)]:
                columns: list[Sequence[str]] = [
                    Numbers(column.to_numpy(float), ends.mark)
                    if column.dtype.kind in "iuf"
                    else _spell(column)
                    for _, column in filled.items()
                ]
                return replace(ends, columns=columns, lines=filled.index.to_numpy())
    return _parse_as_text(frame, notes)
