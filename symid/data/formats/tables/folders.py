"""A folder with a table for each frame, as PIV software writes it, to one long table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from symid.data.formats.frame_names import times_in_names
from symid.data.formats.tables.exports import parse_text
from symid.data.formats.tables.roles import axis_of_column, is_time
from symid.data.formats.tables.rows import check_size, read_text
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, excerpt, listed
from symid.data.options import ReadOptions
from symid.errors import InputError


def _read_frame(file: Path, options: ReadOptions, notes: list[str]) -> dict[str, np.ndarray]:
    try:
        table = parse_text(read_text(check_size(file)), notes)
        given = [axis for axis in options.dims if axis_of_column(axis) != TIME]
        if given and not table.header:
            labels = [*given, *"uvw", *(f"column{c}" for c in range(len(table.columns)))]
            table = replace(table, header=labels[: len(table.columns)])
        columns = {label: table[label] for label in table.value_columns}
    except InputError as error:
        raise InputError(f"{excerpt(file.name)}: {error}") from None
    if not columns or any(is_time(label) and len(np.unique(columns[label])) > 1 for label in columns):
        raise InputError(
            f"{excerpt(file.name)} is no single frame with a header. Pass several runs as several files, "
            "and a file for each probe to symid.load_probes. Name the columns of frames without a header: "
            "--dims t,x,y."
        )
    return columns


def read_folder(files: Sequence[Path], options: ReadOptions, notes: list[str]) -> TextTable:
    frames = [_read_frame(file, options, notes) for file in files]
    for file, frame in zip(files, frames, strict=True):
        if frame.keys() != frames[0].keys():
            raise InputError(
                f"{excerpt(file.name)} has the columns {listed(frame)}, but {excerpt(files[0].name)} has "
                f"{listed(frames[0])}. Keep only the frames of one movie in the folder."
            )
    if any(map(is_time, frames[0])):
        return TextTable.of_frames(frames)
    return TextTable.of_frames(frames, "frame", times_in_names(files, options, notes))
