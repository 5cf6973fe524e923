"""Long tables. Their first and last lines show the layout, and pandas reads all between as plain numbers."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from symid.data.formats.tables.cells import HOLES, Numbers
from symid.data.formats.tables.rows import WHITESPACE, detect_delimiter, split_lines
from symid.data.formats.tables.table import TextTable
from symid.errors import InputError

# So many lines at each end hold any titles and footers. A table with few more is read whole.
END_LINES, LONG_TABLE = 400, 4000
_HOLES = [spelling for hole in HOLES for spelling in (hole, hole.upper(), hole.title())] + ["NaN"]


def _holds_numbers(ends: TextTable, column: int) -> bool:
    with suppress(InputError):
        return ends.values(column).dtype.kind == "f"
    return False


def _read_middle(text: str, delimiter: str, ends: TextTable, width: int) -> pd.DataFrame:
    """Parse lines of `width` cells with pandas, as numbers where `ends` has them, with NaN in holes."""
    numeric = [place for column, place in enumerate(ends.places) if _holds_numbers(ends, column)]
    types: Any = {place: float if place in numeric else object for place in range(width)}
    middle = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=r"\s+" if delimiter == WHITESPACE else delimiter,
        header=None,
        names=range(width),
        dtype=types,
        decimal=ends.mark,
        keep_default_na=False,
        na_values=_HOLES,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    # pandas pads a short line in silence, and takes the first cells of a long one for an index.
    filled = middle.notna().any(axis=1).sum()
    is_whole = middle[width - 1].notna().sum() == filled
    is_whole |= delimiter != WHITESPACE and text.count(delimiter) == (width - 1) * filled
    return middle if is_whole and isinstance(middle.index, pd.RangeIndex) else middle[:0]


def _parse_in_bulk(text: str, count: int, notes: list[str]) -> TextTable | None:
    """Parse `count` lines by the layout of the first and the last. Return None if the middle differs."""
    start, stop = 0, len(text)
    for _ in range(END_LINES):
        start, stop = text.index("\n", start) + 1, text.rindex("\n", 0, stop)
    lines = [*text[: start - 1].split("\n"), *text[stop + 1 :].split("\n")]
    rows = split_lines(lines, delimiter := detect_delimiter(lines))
    ends = TextTable.of(rows, notes, [*range(1, END_LINES + 1), *range(count - END_LINES + 1, count + 1)])
    width = max(map(len, rows[END_LINES - 2 : END_LINES + 2]))
    cut = int(np.searchsorted(ends.lines, END_LINES, side="right"))
    if not 1 < cut < len(ends.lines) or max(ends.places) >= width:
        return None
    middle = _read_middle(text[start : stop + 1], delimiter, ends, width)
    if len(middle) != count - 2 * END_LINES or middle.drop(columns=list(ends.places)).notna().any(axis=None):
        return None
    middle, columns = middle.dropna(how="all"), list[Sequence[str]]()
    for column, (place, cells) in enumerate(zip(ends.places, ends.columns, strict=True)):
        if middle[place].dtype.kind == "f":
            columns.append(Numbers(np.insert(ends.values(column), cut, middle[place]), ends.mark))
        else:
            columns.append((*cells[:cut], *middle[place].fillna("").str.strip(), *cells[cut:]))
    return replace(ends, columns=columns, lines=np.insert(ends.lines, cut, END_LINES + 1 + middle.index))


def parse_plain_text(text: str, notes: list[str]) -> TextTable:
    """Parse a plain table: in bulk if it is long and regular, or else by line, so that faults are named."""
    if (count := text.count("\n") + 1) > LONG_TABLE:
        with suppress(ValueError):
            if table := _parse_in_bulk(text, count, bulk_notes := list[str]()):
                notes += bulk_notes
                return table
    lines = text.split("\n")
    return TextTable.of(split_lines(lines, detect_delimiter(lines)), notes)
