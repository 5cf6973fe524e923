"""A pandas DataFrame, read as the table that it would be saved as."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from symid.data.formats.tables.cells import Numbers, detect_decimal_mark, is_value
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
    frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
    if any(frame.index.names) or frame.index.dtype.kind in "fMm":
        names = [name or ("t" if frame.index.dtype.kind in "Mm" else "") for name in frame.index.names]
        # trackpy keeps the frame both as the index and as a column.
        frame = frame.reset_index(names=names, allow_duplicates=True, drop=set(names) <= set(frame.columns))
    labels = [f"{label} (s)" if column.dtype.kind == "m" else str(label) for label, column in frame.items()]
    filled = frame.set_axis(range(2, len(frame) + 2)).dropna(how="all")  # the lines of a saved file
    columns = [_cells(column) for _, column in filled.items()]
    # Numbers on top are the edge of a matrix, and text alone may have its header or its units in any row.
    if any(map(is_value, labels)) or not any(isinstance(cells, Numbers) for cells in columns):
        rows = [labels, *map(list, zip(*columns, strict=True))]
        return runs_of_table(TextTable.of(rows, notes), options, notes)
    texts = (
        pair for c in columns if not isinstance(c, Numbers) for pair in zip(filled.index, c, strict=True)
    )
    table = TextTable(labels, columns, filled.index.to_numpy(), detect_decimal_mark(texts))
    return runs_of_table(table, options, notes)


def _cells(column: "pd.Series[Any]") -> Sequence[str]:
    if column.dtype.kind == "M":
        return Numbers(pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy())
    if column.dtype.kind in "iufm":
        return Numbers(
            (column.dt.total_seconds() if column.dtype.kind == "m" else column).to_numpy(
                float, na_value=np.nan
            )
        )
    return column.astype(str).where(column.notna(), "").tolist()
