"""Cells of dates, clock times and durations, to times that keep the file's order."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symid.data.names import excerpt
from symid.errors import InputError

_DAY, _HOUR, _CENTURY = np.timedelta64(1, "D"), np.timedelta64(1, "h"), 100
# A spreadsheet shows minutes and seconds as 59:58.0. Without the fraction they could be hours and minutes.
_MINUTES = r"^\d+:\d\d\.\d+$"
_CLOCKS = {
    "hh:mm": (r"^(\d+:\d\d)$", r"\1:00"),
    "mm:ss": (r"^(\d+:\d\d)$", r"\1.0"),
    "hhmm": (r"^(\d\d)(\d\d)$", r"\1:\2:00"),
    "hhmmss": (r"^(\d\d)(\d\d)(\d\d)", r"\1:\2:\3"),
}
_COMPACT_DATE = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(?:([012]\d)([0-5]\d)([0-5]\d)?)?"
)
_HALF_DAY = r"^(\d\d?)(:.*?) ?([AP])M$"


def parse_times(
    cells: Sequence[str], lines: Sequence[int], are_clocks: bool, is_hole: Callable[[str], bool]
) -> NDArray[Any]:
    """Parse cells as dates or durations, with NaT in the holes. Each distinct text is read once."""
    places, distinct = pd.factorize(np.array(cells, dtype=object))
    known = ~np.array(list(map(is_hole, distinct)))
    text = pd.Series(distinct, dtype=object).where(known)

    def fault(index: Any) -> tuple[str, int]:
        return excerpt(distinct[index]), lines[int(np.argmax(places == index))]

    readings = [_parse_durations(text)] if are_clocks else _parse_dates(text)
    complete = [reading.to_numpy() for reading in readings if reading[known].notna().all()]
    if not complete:
        cell, line = fault(np.argmax(min(readings, key=lambda times: times.isna().sum()).isna() & known))
        raise InputError(
            f"Line {line} has {cell!r} where a time should be. Write dates as 2024-01-31 12:00:00."
        )
    elapsed = [reading[known] - reading[known][0] for reading in complete]
    if not np.array_equal(elapsed[0], elapsed[-1]):
        cell, line = fault(np.argmax(known))
        raise InputError(
            f"Dates such as {cell} on line {line} could have the day or the month first. "
            "Write them as 2024-01-31."
        )
    return complete[0][places]


def _parse_durations(text: "pd.Series[Any]") -> "pd.Series[Any]":
    """Parse clock times in order of first appearance, in which a clock that falls back has turned over."""
    text = text.str.replace(r",(?=\d)", ".", regex=True).str.replace(
        _HALF_DAY,
        lambda m: f"{int(m[1]) % 12 + 12 * (m[3] in 'Pp')}{m[2]}" + ":00" * (len(m[2]) == 3),
        case=False,
        regex=True,
    )
    in_minutes = text.str.match(_MINUTES, na=False)
    if (short := text[(text.str.count(":") == 1) & ~in_minutes]).size:
        raise InputError(
            f"The time {excerpt(short.iloc[0])} could be in hours or minutes. Write it as hh:mm:ss."
        )
    times = pd.to_timedelta(text.where(~in_minutes, "0:" + text), errors="coerce")
    turn, known = _HOUR if in_minutes.any() else _DAY, times.dropna()
    falls = known.diff() < -turn / 2
    if falls.any() and (known < turn).all() and (known + turn * falls.cumsum()).is_monotonic_increasing:
        times[known.index] = known + turn * falls.cumsum()
    return times


def _expand_years(years: "pd.Series[Any]") -> "pd.Series[Any]":
    """Put two-digit years in whichever centuries bring them closest together."""
    short = pd.to_numeric(years.where(years.str.len() == 2))
    seen = np.unique(short.dropna())
    if not seen.size:
        return years
    first = seen[np.diff(seen, prepend=seen[-1] - _CENTURY).argmax()]
    whole = short + 2000 - _CENTURY * ((short >= first) & (first > seen[0]))
    return years.where(short.isna(), whole.astype("Int64").astype(str))


def _parse_dates(text: "pd.Series[Any]") -> "list[pd.Series[Any]]":
    """Parse dates in each possible order. Only slashes and dashes with the year last leave it open."""
    parts = text.str.extract(r"^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
    if parts[0].isna().all():
        spellings = [text]
    else:
        year = _expand_years(parts[3])
        orders = [(2, 0)] if (parts[1] == ".").any() else [(2, 0), (0, 2)]
        spellings = []
        for month, day in orders:
            possible = pd.to_numeric(parts[month]) <= 12  # pandas would swap an impossible month with the day
            spellings.append((year + "-" + parts[month] + "-" + parts[day] + parts[4]).where(possible))
    return [
        pd.to_datetime(spelling, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)
        for spelling in spellings
    ]


def spell_out_clocks(cells: Sequence[str], unit: str) -> Sequence[str]:
    """Spell out the cells of a time column if its unit is a clock's, or they are dates such as 20240131."""
    if unit.lower() in _CLOCKS:
        pattern, whole = _CLOCKS[unit.lower()]
        return [re.sub(pattern, whole, cell.zfill(len(unit)) if cell.isdigit() else cell) for cell in cells]
    if unit or not (len(cells) and all(_COMPACT_DATE.fullmatch(cells[place]) for place in (0, -1))):
        return cells
    matches = list(filter(None, map(_COMPACT_DATE.fullmatch, cells)))
    dates = ["{}-{}-{} {}:{}:{}".format(*match.groups("00")) for match in matches]
    return dates if len(dates) == len(cells) else cells
