"""A folder of tables to one long table. Each file is a frame, a stretch of time, a run or a probe."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import xarray as xr

from symid.data.formats.frame_names import times_in_names
from symid.data.formats.tables.cells import Numbers
from symid.data.formats.tables.exports import parse_text
from symid.data.formats.tables.layouts import runs_of_table
from symid.data.formats.tables.loggers import convert_positions
from symid.data.formats.tables.roles import axis_of_column, is_space, is_time
from symid.data.formats.tables.rows import check_size, read_text
from symid.data.formats.tables.table import TextTable
from symid.data.formats.tables.time_column import with_time_column
from symid.data.names import TIME, excerpt, listed, split_unit
from symid.data.options import Position, ReadOptions, find_label
from symid.data.units import with_stated_unit
from symid.errors import InputError

_LENGTH_IN_NAME = re.compile(r"(?<![\d.])((?:(?<=[_ =])-)?\d+(?:[.p]\d+)?)[ _]?(km|m|cm|mm|um|ft)(?![a-z])")
Columns = dict[str, np.ndarray]


def _read_table(file: Path, options: ReadOptions, notes: list[str]) -> tuple[TextTable, Columns]:
    """Read a file as a table, and its columns but for that of time."""
    try:
        table = with_time_column(parse_text(read_text(check_size(file)), notes), options, notes)
        given = [axis for axis in options.dims if axis_of_column(axis) != TIME]
        if not table.header and (given or len(table.columns) == 2):
            labels = [*(given or [TIME]), *"uvw", *(f"column{c}" for c in range(len(table.columns)))]
            table = replace(table, header=labels[: len(table.columns)])
        if not table.header:
            raise InputError(
                "It has no header. Name the columns of frames with --dims t,x,y, or pass a file for each "
                "probe to symid.load_probes."
            )
        return table, {label: table[label] for label in table.value_columns if not is_time(label)}
    except InputError as error:
        raise InputError(f"{excerpt(file.name)}: {error}") from None


def _times_of_all(tables: Sequence[TextTable], label: str) -> list[np.ndarray]:
    """Parse the times of all files at once, as one day alone does not show the order of a date."""
    columns = [table.columns[table.value_columns[label]] for table in tables]
    if all(isinstance(cells, Numbers) for cells in columns):
        return [table[label] for table in tables]
    lines = np.concatenate([table.lines for table in tables])
    mark = min(table.mark for table in tables)  # a comma, if any file has one
    times = TextTable([label], [list(chain(*columns))], lines, mark).values(0)
    return np.split(times, np.cumsum(list(map(len, columns)))[:-1])


def _places_of_probes(files: Sequence[Path], axis: str, options: ReadOptions) -> tuple[str, np.ndarray]:
    """Return the label of the axis and a place for each file, as given or as a name such as T_7mm has it."""
    stems, given = [file.stem for file in files], list(options.positions)
    if given and given[0].column:
        by_name = {find_label(p.column, stems, "--positions (positions=)"): p for p in given}
        given = [by_name[stem] for stem in stems if stem in by_name]
    named = filter(None, map(_LENGTH_IN_NAME.search, stems))
    places = given or [Position("", float(match[1].replace("p", ".")), match[2]) for match in named]
    if len(set(places)) != len(files):
        raise InputError(
            f"Each file is a series in time, with no place. If {listed(stems)} are probes, give their "
            "places in that order: --positions 0,5,12 (positions=). If they are runs, pass the files."
        )
    return with_stated_unit(axis, places[0].unit), convert_positions(places, places[0].unit)


def read_folder(files: Sequence[Path], options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    line = "x"
    if options.positions and len(options.dims) == 2:  # the axis of the probes is no column of theirs
        time, line = sorted(options.dims, key=lambda entry: axis_of_column(entry.partition("=")[0]) != TIME)
        options = replace(options, dims=(time,) * ("=" in time))
    tables, parts = zip(*(_read_table(file, options, notes) for file in files), strict=True)
    for file, table in zip(files, tables, strict=True):
        if table.value_columns.keys() != tables[0].value_columns.keys():
            raise InputError(
                f"{excerpt(file.name)} has the columns {listed(table.value_columns)}, but "
                f"{excerpt(files[0].name)} has {listed(tables[0].value_columns)}. Keep only the files of one "
                "record in the folder."
            )
    for label in filter(is_time, tables[0].value_columns):
        for part, times in zip(parts, _times_of_all(tables, label), strict=True):
            part[label] = times
    options = replace(options, time_format="")
    named = dict(entry.rpartition("=")[::2] for entry in options.dims)
    clock = next(
        (label for label in parts[0] if is_time(label) or split_unit(label)[0] == named.get(TIME)), ""
    )
    spans = sorted((part[clock].min(), part[clock].max()) for part in parts if clock)
    overlap = any(start < end for (_, end), (start, _) in pairwise(spans))
    has_space = len(options.dims) > 1 or any(map(is_space, parts[0]))
    if not has_space and (overlap or not clock):
        axis, places = _places_of_probes(files, line, options)
        notes.append("Each file was taken as a probe.")
        dims = (*(options.dims or [TIME]), axis) if options.dims or line != "x" else ()
        table, options = TextTable.of_frames(parts, axis, places), replace(options, positions=(), dims=dims)
    elif overlap:
        notes.append("The files cover the same times, and each was taken as a run.")
        return [run for part in parts for run in runs_of_table(TextTable.of_frames([part]), options, notes)]
    elif clock:
        table = TextTable.of_frames(parts)
    else:
        stamps, unit = times_in_names(files, options, notes)
        table = TextTable.of_frames(parts, f"time ({unit})", stamps)
    return runs_of_table(table, options, notes)
