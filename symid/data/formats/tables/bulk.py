"""Long tables. Their first and last lines show the layout, and pandas reads all between as plain numbers."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from symid.data.formats.tables.cells import HOLES, Numbers
from symid.data.formats.tables.rows import WHITESPACE, delimiter_of, split
from symid.data.formats.tables.table import TextTable
from symid.errors import InputError

# So many lines at each end hold any titles and footers. A table with few more is read whole.
END_LINES, LONG_TABLE = 400, 4000
_HOLES = [spelling for hole in HOLES for spelling in (hole, hole.upper(), hole.title())] + ["NaN"]


def _holds_numbers(ends: TextTable, column: int) -> bool:
    with suppress(InputError):
        return ends.values(column).dtype.kind == "f"
    return False


def spliced(ends: TextTable, count: int, read: Callable[[list[int]], pd.DataFrame]) -> TextTable | None:
    """The whole of `count` lines, or None if the middle is unlike the ends.

    `read` is given the places that hold numbers, and has a row for each line of the middle, with NaN in
    holes.
    """
    cut = int(np.searchsorted(ends.lines, END_LINES, side="right"))
    if not 1 < cut < len(ends.lines):
        return None
    numeric = [place for column, place in enumerate(ends.places) if _holds_numbers(ends, column)]
    middle = read(numeric)
    if len(middle) != count - 2 * END_LINES or max(ends.places) >= middle.shape[1]:
        return None
    if middle.drop(columns=list(ends.places)).notna().any(axis=None):
        return None
    filled, columns = middle.notna().any(axis=1).to_numpy(), list[Sequence[str]]()
    for column, (place, cells) in enumerate(zip(ends.places, ends.columns, strict=True)):
        if place in numeric:
            own = np.insert(ends.values(column), cut, middle[place].to_numpy(float)[filled])
            columns.append(Numbers(own, ends.mark))
        else:
            columns.append((*cells[:cut], *middle[place][filled].fillna("").str.strip(), *cells[cut:]))
    return replace(
        ends, columns=columns, lines=np.insert(ends.lines, cut, END_LINES + 1 + np.flatnonzero(filled))
    )


def end_lines(count: int) -> list[int]:
    return [*range(1, END_LINES + 1), *range(count - END_LINES + 1, count + 1)]


def _long(text: str, count: int, notes: list[str]) -> TextTable | None:
    start, stop = 0, len(text)
    for _ in range(END_LINES):
        start, stop = text.index("\n", start) + 1, text.rindex("\n", 0, stop)
    lines = [*text[: start - 1].split("\n"), *text[stop + 1 :].split("\n")]
    rows = split(lines, delimiter := delimiter_of(lines))
    ends, width = (
        TextTable.of(rows, notes, end_lines(count)),
        max(map(len, rows[END_LINES - 2 : END_LINES + 2])),
    )

    def read(numeric: list[int]) -> pd.DataFrame:
        types: Any = {place: float if place in numeric else object for place in range(width)}
        middle = pd.read_csv(
            io.BytesIO(text[start : stop + 1].encode()),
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
        is_filled = middle.notna().any(axis=1)
        is_whole = middle[width - 1].notna().sum() == is_filled.sum()
        is_whole |= (
            delimiter != WHITESPACE and text.count(delimiter, start, stop) == (width - 1) * is_filled.sum()
        )
        return middle if is_whole and isinstance(middle.index, pd.RangeIndex) else middle[:0]

    return spliced(ends, count, read)


def table_of_text(text: str, notes: list[str]) -> TextTable:
    """A middle that has comments, faults or a new header is read line by line, so that they can be named."""
    if (count := text.count("\n") + 1) > LONG_TABLE:
        with suppress(ValueError):
            if table := _long(text, count, own := list[str]()):
                notes += own
                return table
    lines = text.split("\n")
    return TextTable.of(split(lines, delimiter_of(lines)), notes)
