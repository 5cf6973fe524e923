"""What the text of a cell holds: a number in any common spelling, a date, a hole, or words."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symid.data.formats.tables.times import parse_times
from symid.data.names import excerpt
from symid.errors import InputError

HOLES = frozenset(
    {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "missing", "-", "--", "–", "—", "?"}
)
_NUMBER = re.compile(r"[-+−]?(?:(?:\d[\d.,'’\u00a0\u202f]*|[.,]\d+)(?:[eEdD][-+−]?\d+)?|[iI]nf(?:inity)?)")
_DOTTED_DATE = re.compile(r"\d+\.\d\d?\.\d+")
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?"
_DATE = re.compile(
    r"(?:\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[T ,_].*)?"
    r"|\d{8}T\d{4,6}Z?|(?:19|20)\d\d(?:-\d\d|:\d\d:\d\d \d.*)|[A-Za-z]{3} [A-Za-z]{3} +\d+ [\d:]+ \d{4}"
)
_DURATION = re.compile(rf"(?:\d+ days?,? )?{_CLOCK}(?: ?[AaPp][Mm])?")
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_PLAIN = str.maketrans("−dD", "-ee", "'’\u00a0\u202f")


def is_hole(cell: str) -> bool:
    return cell.lower() in HOLES


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None and not _DOTTED_DATE.fullmatch(cell)


def is_value(cell: str) -> bool:
    return bool(is_number(cell) or _DATE.fullmatch(cell) or _DURATION.fullmatch(cell))


class Numbers(Sequence[str]):
    """A column that is numbers or dates already. A cell is spelled only when it is asked for."""

    def __init__(self, values: NDArray[Any], mark: str = ".") -> None:
        self.values, self.mark = values if values.dtype.kind in "Mm" else np.asarray(values, float), mark

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return Numbers(self.values[place], self.mark)
        if self.values.dtype.kind in "Mm":
            return "" if np.isnat(value := self.values[place]) else str(pd.Index([value])[0])
        return repr(float(self.values[place])).removesuffix(".0").replace(".", self.mark)


def detect_decimal_mark(cells: Iterable[tuple[int, str]]) -> str:
    """Infer the decimal mark from cells with their line numbers. "1,234" alone does not settle it."""
    proof: dict[str, tuple[int, str]] = {}
    doubtful = None
    for line, cell in cells:
        mark = "," if cell.rfind(",") > cell.rfind(".") else "."
        if mark in proof or mark not in cell or not is_number(cell):
            continue
        if _GROUPED[mark].fullmatch(cell):
            doubtful = doubtful or ((line, cell) if mark == "," and cell.count(",") == 1 else None)
        elif cell.count(mark) == 1:
            proof[mark] = (line, cell)
    if len(proof) > 1:
        raise InputError(
            f"Line {proof[','][0]} has a decimal comma ({excerpt(proof[','][1])}) and "
            f"line {proof['.'][0]} a decimal point ({excerpt(proof['.'][1])}). Use one of them throughout."
        )
    if doubtful and not proof:
        raise InputError(
            f"The comma in {doubtful[1]} on line {doubtful[0]} could mark decimals or thousands. "
            "Save the table with decimal points and no thousands separators."
        )
    return next(iter(proof), ".")


def parse_cells(cells: Sequence[str], lines: Sequence[int], mark: str) -> NDArray[Any]:
    """Parse a row or a column as floats with NaN for holes, or as dates or durations."""
    if isinstance(cells, Numbers):
        return cells.values
    first = next((cell for cell in cells if is_value(cell)), "")
    if first and not is_number(first):
        return parse_times(cells, lines, bool(_DURATION.fullmatch(first)), is_hole)
    if mark == ".":
        with suppress(ValueError):
            return np.array(cells, dtype=float)
    return np.array([_parse_number(cell, line, mark) for cell, line in zip(cells, lines, strict=True)])


def _parse_number(cell: str, line: int, mark: str) -> float:
    if is_hole(cell):
        return np.nan
    whole, _, fraction = cell.translate(_PLAIN).partition(mark)
    group = "," if mark == "." else "."
    if _GROUPED[group].fullmatch(whole):
        whole = whole.replace(group, "")
    try:
        return float(f"{whole}.{fraction}" if mark in cell else whole)
    except ValueError:
        raise InputError(
            f"Line {line} has {excerpt(cell)!r} where a number should be. Mend it, or leave the cell empty."
        ) from None


def is_clock(cell: str) -> bool:
    return _DURATION.fullmatch(cell) is not None
