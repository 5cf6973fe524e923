"""A pandas DataFrame, read as the table that it would be saved as."""

import csv
import io

import pandas as pd
import xarray as xr

from symid.data.formats.tables.layouts import fields_of_table
from symid.data.formats.tables.table import TextTable
from symid.data.options import ReadOptions
from symid.errors import InputError


def fields_of_data_frame(frame: pd.DataFrame, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Its index is a column too, unless it only numbers the rows. In messages, line 2 is the first row."""
    if frame.empty:
        raise InputError("The DataFrame is empty. Check how it was cut.")
    if frame.columns.nlevels > 1:
        raise InputError(
            "The DataFrame has several levels of columns. Stack them, for a row for each sample."
        )
    if any(frame.index.names) or frame.index.dtype.kind in "fMm":
        names = [name or ("t" if frame.index.dtype.kind in "Mm" else "") for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    columns = [
        column.dt.total_seconds().rename(f"{label} (s)") if column.dtype.kind == "m" else column
        for label, column in frame.items()
    ]
    rows = list(csv.reader(io.StringIO(pd.concat(columns, axis=1).to_csv(index=False))))
    return fields_of_table(TextTable.of(rows, notes), options, notes)
