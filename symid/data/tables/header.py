"""Finds the row that names a table's columns, among the titles and comments above its values."""

import re

from symid.data.names import axis_meant_by
from symid.data.tables.rows import Rows, is_comment, trimmed

_QUOTED_NAMES = re.compile(r'"([^"]+)"')
_BRACKETED = re.compile(r"[(\[].*[)\]]")


def header_among(above: Rows, width: int) -> list[str]:
    """Of the rows above the values, the one that names the columns. A row of units is passed over."""
    candidates = [
        labels for row in above if len(labels := _labels(row, width)) >= width and _is_full(labels, width)
    ]
    if not candidates:
        return []
    named = [index for index, labels in enumerate(candidates) if any(map(axis_meant_by, labels))]
    # Of a header and its row of units, the header comes first; "s" or "mm" never names an axis.
    position = named[-1] if named else len(candidates) - 1
    if not named and position and all(_BRACKETED.fullmatch(cell) for cell in candidates[position] if cell):
        position -= 1
    return candidates[position]


def _is_full(labels: list[str], width: int) -> bool:
    return 2 * sum(map(bool, labels)) > width or any(map(axis_meant_by, labels))


def _labels(row: list[str], width: int) -> list[str]:
    row = list(row)
    if is_comment(row):  # numpy.savetxt writes its header as a comment
        row[0] = row[0].lstrip("#%/ ")
        row = row[1:] if not row[0] and len(row) > width else row
    if len(trimmed(row)) < width:  # it has a delimiter of its own, as Tecplot's VARIABLES="t","u" does
        text = " ".join(row)
        for labels in (_QUOTED_NAMES.findall(text), re.split(r"[,;\s]+", text.rpartition("=")[2].strip())):
            if len(labels) == width and (any(map(axis_meant_by, labels)) or '"' in text):
                return labels
        return row[:width]
    return trimmed(row)
