"""A pandas DataFrame, read as the table that it would be saved as."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from symid.data.formats.tables.cells import Numbers, detect_decimal_mark, is_value, parse_cells
from symid.data.formats.tables.layouts import corner_labels, read_matrix, runs_of_table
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
    if not any(isinstance(cells, Numbers) for cells in columns):  # its header or units may be in any row
        rows = [labels, *map(list, zip(*columns, strict=True))]
        return runs_of_table(TextTable.of(rows, notes), options, notes)
    lines = filled.index.to_numpy()
    texts = (pair for c in columns if not isinstance(c, Numbers) for pair in zip(lines, c, strict=True))
    table = TextTable(labels, columns, lines, detect_decimal_mark(texts))
    if isinstance(frame.columns, pd.RangeIndex):
        return runs_of_table(replace(table, header=[]), options, notes)
    if len(labels) < 3 or 2 * sum(map(is_value, labels[1:])) < len(labels):
        return runs_of_table(table, options, notes)
    if is_value(labels[0]):  # a matrix whose rows are only numbered
        labels, table = ["", *labels], replace(table, header=[], columns=[Numbers(lines - 2), *columns])
    top = parse_cells(labels[1:], [1] * len(labels[1:]), ".")
    return [read_matrix(table, options, notes, corner_labels(labels[0]), top, first_row=0)]


def _cells(column: "pd.Series[Any]") -> Sequence[str]:
    if column.dtype.kind == "M":
        return Numbers(pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy())
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    if column.dtype.kind in "iuf":
        return Numbers(column.to_numpy(float, na_value=np.nan))
    return column.astype(str).where(column.notna(), "").tolist()
