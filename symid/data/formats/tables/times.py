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
    r"((?:19|20)\d\d)(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(?:([012]\d)([0-5]\d)?([0-5]\d)?)?"
)
_CLOCK_SAMPLE = 4000  # rows; at one a second they pass an hour
_USUAL_ORDERS = ("d.m.y", "d/m/y", "m/d/y", "d-m-y", "m-d-y")
_MIDNIGHT = r"(?<=[ T])24(?=:00(?::00)?(?![:\d]))"
# A zone follows a clock. Elsewhere a word in capitals is a month, as in 01 MAR 2024.
_ZONE = r"(:[\d.,]+(?: ?[AP]M)?) (?![AP]M)([A-Z]{2,5})(?= \d{4}$|$)"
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

    readings = {"": _parse_durations(text)} if are_clocks else _parse_dates(text)
    complete = {order: times for order, times in readings.items() if times[known].notna().all()}
    if not complete:
        closest = min(readings.values(), key=lambda times: times.isna().sum())
        cell, line = fault(np.argmax(closest.isna() & known))
        raise InputError(
            f"Line {line} has {cell!r} where a time should be. Write dates as 2024-01-31 12:00:00, or "
            "give their --time-format (time_format=)."
        )
    first, *rivals = _likely_orders({order: times[known].to_numpy() for order, times in complete.items()})
    if rivals:
        cell, line = fault(place := np.argmax(known & (complete[first] != complete[rivals[0]])))
        examples = (f"{order} ({complete[order][place].date()})" for order in (first, rivals[0]))
        raise InputError(
            f"Dates such as {cell} on line {line} could be {' or '.join(examples)}. Say which with "
            '--time-format (time_format= in Python), as in "%d/%m/%Y", or "%m/%d/%y %H:%M" with a clock.'
        )
    times = complete[first].to_numpy()
    hours = (times[known] - np.zeros(1, times.dtype)) / _HOUR
    falls = np.diff(hours)[np.diff(hours) < 0]
    if (
        0 < 2 * len(falls) < len(hours) - 1
        and (abs(falls + 11) < 1).all()
        and (abs(hours % 24 - 7) <= 6).all()
    ):
        raise InputError("The clock falls back from 12 to 1. Add AM and PM, or write the hours from 0 to 23.")
    return times[places]


def _likely_orders(readings: dict[str, NDArray[Any]]) -> list[str]:
    """Keep the readings that run one way in even steps, and of those with the same steps the first.

    Steps are even if gaps take up less than half of the span. A rare order must also be the shortest.
    """
    if len(readings) == 1 or len(next(iter(readings.values()))) == 1:
        return list(readings)[:1]
    steps = {order: np.diff(times) / _DAY for order, times in readings.items()}
    steps = {o: s for o, s in steps.items() if (s >= 0).all() or (s <= 0).all()} or steps
    steps = {o: s for o, s in steps.items() if abs(s).mean() <= 2 * np.median(abs(s))} or steps
    shortest = min(steps, key=lambda order: abs(steps[order]).sum())
    likely = [order for order in steps if order in _USUAL_ORDERS or order == shortest]
    return [o for o in likely if o == likely[0] or not np.array_equal(steps[o], steps[likely[0]])]


def _parse_durations(text: "pd.Series[Any]") -> "pd.Series[Any]":
    """Parse clock times in order of first appearance, in which a jump of most of a turn is midnight."""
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
    unwound = known - turn * (known.diff() / turn).round().fillna(0).cumsum()
    is_backward = unwound.is_monotonic_decreasing and not known.is_monotonic_increasing
    if (known < turn).all() and (unwound.is_monotonic_increasing or is_backward):
        times[known.index] = unwound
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


def _parse_dates(text: "pd.Series[Any]") -> "dict[str, pd.Series[Any]]":
    """Parse dates in each order that their digits allow, by the name of that order, such as "d/m/y"."""
    text = text.str.replace(
        r"^(\d{4})[-:](\d\d)[-:](\d\d)[_ ](\d\d)[-:](\d\d)[-:]", r"\1-\2-\3 \4:\5:", regex=True
    )
    # One zone throughout moves no step. pandas knows few by name, and no 24:00.
    zones, is_midnight = text.dropna().str.extract(_ZONE)[1], text.str.contains(_MIDNIGHT, na=False)
    text = text.str.replace(_ZONE, r"\1", regex=True) if zones.nunique(dropna=False) == 1 else text
    text = text.str.replace(_MIDNIGHT, "00", regex=True)
    parts = text.str.extract(r"^(\d\d?)[-/.](\d\d?)([-/.])(\d{4}|\d\d)(?!\d)(.*)")
    spellings = {"": text} if parts[0].isna().all() else {}
    for order in () if spellings else ("dmy", "mdy", "ymd"):
        year, month, day = (parts[(0, 1, 3)[order.index(letter)]] for letter in "ymd")
        # pandas would swap an impossible month with the day.
        is_possible = (pd.to_numeric(month) <= 12) & (day.str.len() <= 2) & (year.str.len() >= 2)
        spelled = _expand_years(year) + "-" + month + "-" + day + parts[4]
        spellings[parts[2].dropna().iloc[0].join(order)] = spelled.where(is_possible)
    return {
        order: pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)
        + is_midnight.astype(int) * _DAY
        for order, spelled in spellings.items()
    }


def spell_in_format(cells: Sequence[str], time_format: str) -> list[str] | None:
    """Spell dates of a `strftime` format as ISO does, and leave other cells. Return None if there is none."""
    text = pd.Series(list(cells), dtype=object)
    try:
        dates = pd.to_datetime(text, format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error):
        raise InputError(
            f"{excerpt(time_format)!r} is no format of strftime, such as %d/%m/%Y %H:%M."
        ) from None
    # Without a date it stays a clock, which may turn over.
    codes = set(re.findall("%(.)", time_format))
    spelling = "%Y-%m-%d " * bool(codes - set("HIpMSfzZ")) + "%H:" * bool(codes - set("MSf")) + "%M:%S.%f"
    return dates.dt.strftime(spelling).fillna(text).tolist() if dates.notna().any() else None


def spell_out_clocks(cells: Sequence[str], unit: str) -> Sequence[str]:
    """Spell out the cells of a time column if its unit is a clock's, or they are dates such as 20240131."""
    if unit.lower() in _CLOCKS:
        pattern, whole = _CLOCKS[unit.lower()]
        return [re.sub(pattern, whole, cell.zfill(len(unit)) if cell.isdigit() else cell) for cell in cells]
    if unit or not len(cells):
        return cells
    if not all(_COMPACT_DATE.fullmatch(cells[place]) for place in (0, -1)):
        _refuse_clock_in_digits(cells)
        return cells
    matches = list(filter(None, map(_COMPACT_DATE.fullmatch, cells)))
    dates = ["{}-{}-{} {}:{}:{}".format(*match.groups("00")) for match in matches]
    return dates if len(dates) == len(cells) else cells


def _refuse_clock_in_digits(cells: Sequence[str]) -> None:
    """Refuse numbers such as 095950, 100000, 100010, whose steps are even only if they end in a clock."""
    if not re.fullmatch(r"\d{6,}", cells[0]):
        return
    numbers = pd.to_numeric(pd.Series(list(cells[:_CLOCK_SAMPLE])), errors="coerce").dropna().unique()
    last, before, first = (numbers // 100**place % 100 for place in range(3))
    clocks = (60 * before + last, 24 * 60), (3600 * first + 60 * before + last, 24 * 3600)
    if len(set(np.diff(numbers))) > 1 and any(
        len(set(np.diff(ticks) % day)) == 1 and last.max() < 60 and np.diff(ticks).all()
        for ticks, day in clocks
    ):
        raise InputError(
            f"Times such as {excerpt(cells[0])} have even steps only as a clock. Give their --time-format "
            '(time_format= in Python), such as "%H%M%S", or a unit in the header, as in time (s).'
        )
