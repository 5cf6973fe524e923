"""A pandas DataFrame, read as the table that it would be saved as."""

import csv
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from symid.data.formats.tables.bulk import END_LINES, LONG_TABLE, end_lines, spliced
from symid.data.formats.tables.layouts import runs_of_table
from symid.data.formats.tables.table import TextTable
from symid.data.options import ReadOptions
from symid.errors import InputError


def runs_of_data_frame(frame: pd.DataFrame, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Its index is a column too, unless it only numbers the rows. In messages, line 2 is the first row."""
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
    frame, count = pd.concat(columns, axis=1), len(frame) + 1

    def rows_of(part: pd.DataFrame) -> list[list[str]]:
        return list(csv.reader(io.StringIO(part.to_csv(index=False))))

    def middle(numeric: list[int]) -> pd.DataFrame:
        part = frame.iloc[END_LINES - 1 : -END_LINES].set_axis(range(frame.shape[1]), axis=1)
        as_text = {
            place: own.map(str, "ignore").astype(object)
            for place, own in part.items()
            if place not in numeric
        }
        return pd.DataFrame(dict(part.items()) | as_text)

    table = None
    if count > LONG_TABLE:
        ends = rows_of(frame.iloc[np.r_[: END_LINES - 1, -END_LINES:0]])
        with suppress(ValueError):
            table = spliced(TextTable.of(ends, notes, end_lines(count)), count, middle)
    return runs_of_table(table or TextTable.of(rows_of(frame), notes), options, notes)
