"""Rows of text to a header and a rectangle of values, without titles, comments and empty rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, filterfalse, islice, zip_longest
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symid.data.formats.tables.cells import (
    Numbers,
    detect_decimal_mark,
    is_hole,
    is_number,
    is_value,
    parse_cells,
)
from symid.data.formats.tables.rows import (
    MAX_COLUMNS,
    SAMPLE_SIZE,
    Rows,
    is_comment,
    subsample,
    trim_row,
    width_error,
)
from symid.data.formats.tables.times import spell_out_clocks
from symid.data.names import TIME, axis_meant_by, excerpt, split_unit
from symid.data.units import is_common_unit
from symid.errors import InputError

_MOST_TITLE_ROWS = 200  # instruments write a few dozen lines of settings

_QUOTED_NAMES = re.compile(r'"([^"]+)"')
_CLOCK_UNITS = ("TS", "hh:mm:ss")  # as loggers write them
_WIDE_BRACKETS = str.maketrans("（）［］", "()[]")  # of East Asian keyboards
_BRACKETED = re.compile(r"[(\[].*[)\]]")


@dataclass(frozen=True)
class TextTable:
    """The cells of a table, by column.

    `header` has a label for each column, or is empty. `lines` has the line number of each row. `places` has
    the index of each column among the cells of a line. `units` has a matrix's row of units, if any.
    """

    header: list[str]
    columns: list[Sequence[str]]
    lines: Any
    mark: str = "."  # the decimal mark
    places: Sequence[int] = ()
    units: Sequence[str] = ()

    @classmethod
    def of(cls, rows: Rows, notes: list[str], lines: Iterable[int] | None = None) -> "TextTable":
        """Find the header and the body among rows of cells, and drop titles, comments and footers."""
        filled = [(line, row) for line, row in zip(lines or count(1), rows, strict=False) if any(row)]
        if max((len(row) for _, row in filled), default=0) > MAX_COLUMNS:
            raise width_error()
        start, stop = _find_body([row for _, row in filled])
        above = [row for _, row in filled[:start]]
        body = [(line, row) for line, row in filled[start:stop] if not is_comment(row) and row not in above]
        # A # above a column of its own counts the rows, and starts no comment.
        stored = mode(len(row) for _, row in body)
        above = [["no.", *row[1:]] if row[0] == "#" and len(row) == stored else row for row in above]
        if footer := [row for _, row in filled[stop:] if not is_comment(row)]:
            first_line = excerpt(" ".join(footer[0]).strip())
            notes.append(f"The text below the table was left out, from {first_line!r}.")
        units = body.pop(1)[1] if len(body) > 2 and _are_units(body[1][1]) else []
        width = mode(len(trim_row(row)) for _, row in body)
        width = max(width, len(_find_header(above, width)))
        if len(body) > 1 and {len(row) + 1 for _, row in body[:1]} == {len(row) for _, row in body[1:]}:
            body[0] = (body[0][0], ["", *body[0][1]])  # a matrix aligned with spaces has no corner cell
        width = max(width, _stored_width(body, width))
        padded = (row if len(row) == width else (row + [""] * width)[:width] for _, row in body)
        columns = list(zip(*padded, strict=True))
        header = _find_header(above, width) or _header_beside_row_names(above, columns)
        used = [index for index in range(width) if any(columns[index]) or any(header[index : index + 1])]
        has_commas = any("," in "".join(column) for column in columns)
        return cls(
            header=[header[index] for index in used] if header else [],
            columns=[columns[index] for index in used],
            lines=[line for line, _ in body],
            mark=detect_decimal_mark((line, cell) for line, row in body if has_commas for cell in row),
            places=used,
            units=[_strip_brackets(unit) for unit in units],
        )

    @classmethod
    def of_frames(
        cls, frames: Sequence[Mapping[str, NDArray[Any]]], clock: str = "", times: Any = None
    ) -> "TextTable":
        """Concatenate frames of numeric columns. A last column `clock` has their times, or counts them."""
        columns = {label: np.concatenate([frame[label] for frame in frames]) for label in frames[0]}
        sizes = [len(next(iter(frame.values()))) for frame in frames]
        if clock:
            columns[clock] = np.repeat(np.arange(len(frames)) if times is None else times, sizes)
        numbers: list[Sequence[str]] = list(map(Numbers, columns.values()))
        return cls(list(columns), numbers, 1 + np.arange(sum(sizes)))

    @cached_property
    def value_columns(self) -> dict[str, int]:
        """The index of each labelled column that holds numbers or dates."""
        return {label: index for index, label in enumerate(self.header) if label and self.holds_values(index)}

    def __getitem__(self, label: str) -> NDArray[Any]:
        return self.values(self.value_columns[label])

    def select(self, columns: Iterable[int]) -> "TextTable":
        kept = list(columns)
        return replace(self, header=[self.header[c] for c in kept], columns=[self.columns[c] for c in kept])

    def codes(self, column: int) -> NDArray[np.intp]:
        """Number the column's distinct cells, and return the number of each row's."""
        cells = self.columns[column]
        keys = cells.values if isinstance(cells, Numbers) else np.array(cells, dtype=object)
        return pd.factorize(keys, use_na_sentinel=False)[0]

    def count_distinct(self, column: int) -> int:
        return int(self.codes(column).max()) + 1

    def values(self, column: int, first_row: int = 0) -> NDArray[Any]:
        """Parse a column as floats with NaN for holes, or as dates or durations."""
        cells, label = self.columns[column][first_row:], self.header[column] if self.header else ""
        if axis_meant_by(label) == TIME:
            cells = spell_out_clocks(cells, split_unit(label)[1])
        return parse_cells(cells, self.lines[first_row:], self.mark)

    def holds_values(self, column: int) -> bool:
        """Return whether a column holds numbers or dates, rather than remarks."""
        known = list(filterfalse(is_hole, subsample(cells := self.columns[column])))
        known = known or list(islice(filterfalse(is_hole, cells), SAMPLE_SIZE))
        return 2 * sum(map(is_value, known)) >= len(known) > 0


def _find_body(rows: Rows) -> tuple[int, int]:
    """Find the first row of values and the one after the last, by the pattern that most rows have."""
    sample = [row for row in subsample(rows) if not is_comment(row) and any(map(is_value, row))]
    if not sample:
        raise InputError("There is no field: the table holds no rows of numbers. Check what was saved.")
    words, width = mode((_word_count(row), len(trim_row(row))) for row in reversed(sample))

    def is_data(row: list[str], corner: bool) -> bool:
        if is_comment(row) or not any(map(is_value, row)):
            return False
        if corner and width > 2 and len(row) >= width and 2 * _word_count(row[1:]) < width - 1:
            return True  # the top edge of a matrix, whose corner may hold a label
        led_by_word = _word_count(row[:1]) > 0 and _word_count(sample[len(sample) // 2][:1]) == 0
        return not led_by_word and 2 * _word_count(row) <= max(len(trim_row(row)), 2 * words)

    # A title may be mostly numbers, so a row that is plainly a header comes before anything else.
    headers = (index for index, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _is_plain_header(row, width))
    first = next(headers, 0)
    inside = (index for index in range(first, len(rows)) if is_data(rows[index], True))
    start = next((index for index in inside if 2 * len(rows[index]) > width), first)
    stops = (index for index in range(len(rows), start, -1) if is_data(rows[index - 1], False))
    return start, next(stops, len(rows))


def _is_plain_header(row: list[str], width: int) -> bool:
    return len(row) >= width and not any(map(is_value, row)) and any(map(axis_meant_by, row))


def _word_count(row: list[str]) -> int:
    return sum(not is_value(cell) and not is_hole(cell) for cell in row)


def _stored_width(body: list[tuple[int, list[str]]], usual: int) -> int:
    """Count the columns, and refuse a row of another length, which would shift values unseen."""
    stored = mode(len(row) for _, row in body)
    widest = usual
    for line, row in body:
        filled = len(row) if row[-1] else len(trim_row(row))
        if len(row) < min(usual, stored) or any(map(is_number, row[max(usual, stored) :])):
            raise InputError(
                f"Line {line} has {len(row)} cells, where most lines have {stored}. The file may be cut "
                "short: mend or remove that line, and write NaN for a missing value."
            )
        widest = max(widest, min(filled, stored))
    return widest


def _strip_brackets(unit: str) -> str:
    return unit[1:-1].strip() if _BRACKETED.fullmatch(unit) else "" if is_hole(unit) else unit


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row if not is_hole(cell)]
    evident = [
        cell for cell in cells if _BRACKETED.fullmatch(cell) or is_common_unit(cell) or cell in _CLOCK_UNITS
    ]
    return bool(evident) and not any(is_value(cell) and cell != "1" for cell in cells) and not is_comment(row)


def _find_header(above: Rows, width: int) -> list[str]:
    """Find the header among the rows above the values, and add to it the units of a row beneath it."""
    rows = [_parse_labels(row, width) for row in above]
    full = [index for index, labels in enumerate(rows) if len(labels) >= width and _is_full(labels, width)]
    names = [index for index in full if index - 1 not in full or not _are_units(rows[index])]
    if not names:
        return []
    place = ([index for index in names if any(map(axis_meant_by, rows[index]))] or names)[-1]
    units = next((_parse_labels(row, 0) for row in above[:place:-1] if _are_units(_parse_labels(row, 0))), [])
    pairs = zip_longest(rows[place], map(_strip_brackets, units[: len(rows[place])]), fillvalue="")
    return [
        f"{label} ({unit})" if label and unit and not split_unit(label)[1] else label for label, unit in pairs
    ]


def _header_beside_row_names(above: Rows, columns: Sequence[Sequence[str]]) -> list[str]:
    """Find a header that is one label short, as R gives its column of row names none."""
    labels = _find_header(above, len(columns) - 1)
    are_names = all(cell.isdigit() or not is_value(cell) for cell in columns[0])
    is_short = len(labels) == len(columns) - 1 and any(map(axis_meant_by, labels))
    return ["", *labels] if is_short and are_names and len(set(columns[0])) == len(columns[0]) else []


def _is_full(labels: list[str], width: int) -> bool:
    return 2 * sum(map(bool, labels)) > width or any(map(axis_meant_by, labels))


def _parse_labels(row: list[str], width: int) -> list[str]:
    """Read a row as labels, even if it is a comment or has a delimiter of its own."""
    row = [cell.translate(_WIDE_BRACKETS) for cell in row]
    if is_comment(row):  # numpy.savetxt writes its header as a comment
        row[0] = row[0].lstrip("#%/ ")
        row = row[1:] if not row[0] and len(row) > width else row
    if len(trim_row(row)) < width:  # it has a delimiter of its own, as Tecplot's VARIABLES="t","u" does
        text = " ".join(row)
        for labels in (_QUOTED_NAMES.findall(text), re.split(r"[,;\s]+", text.rpartition("=")[2].strip())):
            if len(labels) == width and (any(map(axis_meant_by, labels)) or '"' in text):
                return labels
        return row[:width]
    return trim_row(row)
