"""A folder with a table for each frame, as PIV software writes it, to one long table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from symid.data.formats.frame_names import times_in_names
from symid.data.formats.tables.exports import table_of
from symid.data.formats.tables.roles import meaning
from symid.data.formats.tables.rows import checked_size, text_of
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, excerpt, listed, split_unit
from symid.data.options import ReadOptions
from symid.errors import InputError


def _is_time(label: str) -> bool:
    """T is a temperature."""
    return meaning(label) == TIME and split_unit(label)[0] != "T"


def _columns(file: Path, options: ReadOptions, notes: list[str]) -> dict[str, np.ndarray]:
    try:
        table = table_of(text_of(checked_size(file)), notes)
        given = [axis for axis in options.dims if meaning(axis) != TIME]
        header = table.header or (
            given and [*given, *"uvw", *(f"column{c}" for c in range(len(table.columns)))]
        )
        columns = {
            label: table.values(c)
            for c, label in enumerate(header[: len(table.columns)])
            if label and table.holds_values(c)
        }
    except InputError as error:
        raise InputError(f"{excerpt(file.name)}: {error}") from None
    times = [own for label, own in columns.items() if _is_time(label)]
    if not columns or any(len(np.unique(own)) > 1 for own in times):
        raise InputError(
            f"{excerpt(file.name)} is no single frame with a header. Pass several runs as several files, "
            "and a file for each probe to symid.load_probes. Name the columns of frames without a header: "
            "--dims t,x,y."
        )
    return columns


def table_of_frames(files: Sequence[Path], options: ReadOptions, notes: list[str]) -> TextTable:
    frames = [_columns(file, options, notes) for file in files]
    for file, frame in zip(files, frames, strict=True):
        if frame.keys() != frames[0].keys():
            raise InputError(
                f"{excerpt(file.name)} has the columns {listed(frame)}, but {excerpt(files[0].name)} has "
                f"{listed(frames[0])}. Keep only the frames of one movie in the folder."
            )
    columns = {label: np.concatenate([frame[label] for frame in frames]) for label in frames[0]}
    if not any(map(_is_time, columns)):
        times = times_in_names([file.stem for file in files], options.spacing.get(TIME), notes)
        sizes = [len(next(iter(frame.values()))) for frame in frames]
        columns["frame"] = np.repeat(np.arange(len(files)) if times is None else times, sizes)
    return TextTable.of_numbers(columns)
