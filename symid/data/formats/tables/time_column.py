"""Make one column of time from those of dates, clock times and hours."""

import re
from dataclasses import replace

from symid.data.formats.tables.cells import is_clock, is_number, is_value
from symid.data.formats.tables.table import TextTable
from symid.data.formats.tables.times import spell_in_format
from symid.data.names import TIME, axis_meant_by, excerpt, listed
from symid.data.options import ReadOptions
from symid.errors import InputError


def with_time_column(table: TextTable, options: ReadOptions, notes: list[str]) -> TextTable:
    """Join a date and its clock, apply a given format, and label a lone column of dates as time."""
    table = table if options.dims else _join_date_and_clock(table)
    table = _apply_format(table, options.time_format) if options.time_format else table
    dates = [column for column in _dated_columns(table) if table.header[column]]
    if options.dims or TIME in map(axis_meant_by, table.header) or len(dates) != 1:
        return table
    notes.append(f"The dates under {excerpt(table.header[dates[0]])} were taken as time.")
    return replace(table, header=["time" if c in dates else label for c, label in enumerate(table.header)])


def _dated_columns(table: TextTable) -> dict[int, str]:
    """Return the first cell of each labelled column that starts with a date or a clock time."""
    firsts = (cells[0] for cells in table.columns[: len(table.header)])
    return {column: cell for column, cell in enumerate(firsts) if is_value(cell) and not is_number(cell)}


def _join_date_and_clock(table: TextTable) -> TextTable:
    firsts = _dated_columns(table)
    days = [column for column, cell in firsts.items() if ":" not in cell]
    clocks = [column for column, cell in firsts.items() if is_clock(cell)]
    hours = [column for column, label in enumerate(table.header) if re.fullmatch("(?i)hour|hr", label)]
    if len(clocks or hours) != 1 or len(days) != 1:
        return table
    clock, spelling = (clocks[0], "{} {}") if clocks else (hours[0], "{} {}:00")
    joined = tuple(map(spelling.format, table.columns[days[0]], table.columns[clock]))
    rest = table.select(column for column in range(len(table.header)) if column not in (clock, *days))
    return replace(rest, header=["time", *rest.header], columns=[joined, *rest.columns])


def _apply_format(table: TextTable, time_format: str) -> TextTable:
    for column, cells in enumerate(table.columns):
        if spell_in_format(cells[:2], time_format) and (dates := spell_in_format(cells, time_format)):
            return replace(table, columns=[*table.columns[:column], dates, *table.columns[column + 1 :]])
    raise InputError(
        f"No column has the --time-format (time_format=) {excerpt(time_format)!r}. The first row is "
        f"{listed(cells[0] for cells in table.columns)}."
    )
