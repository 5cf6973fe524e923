"""Opens the data files of a command, and says what was understood."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

import xarray as xr

from symid.cli.console import Console
from symid.data.loading import load_start, records_of
from symid.data.names import called_as_in
from symid.data.options import Reading, ReadOptions
from symid.printable import lines_within, printable
from symid.progress import stage

# `symid info` and --explain give all notes on how a file was read.
NOTE_LINES = 2


def read_files(
    paths: Sequence[str],
    options: Namespace,
    console: Console,
    frame_axes: Sequence[str] | None = None,
    names: str = "",
) -> list[xr.Dataset]:
    """The runs in all files.

    With `frame_axes`, a model's space axes, each holds one run or a lone frame, which keeps its own units.
    """
    reading: Any = {key: getattr(options, key) for key in Reading.__annotations__}
    checked = ReadOptions.of(**reading)
    runs, is_verbose = [], options.command == "info" or getattr(options, "explain", False)
    for path in paths:
        with stage(f"Reading {path}"):
            records = (
                records_of(path, checked) if frame_axes is None else [load_start(path, frame_axes, **reading)]
            )
        records = [called_as_in(record, names) for record in records]
        runs += records
        for understood, count in (
            Counter(r.attrs["understood"] for r in records).items() if is_verbose else ()
        ):
            share = str(count) if count == len(records) else f"{count} of {len(records)}"
            title = printable(path) + (f": {share} runs" if len(records) > 1 else "")
            console.say("\n  ".join([title, *understood.split("\n")]))
    if not is_verbose:
        console.say("\n".join(_summary_of_reading(paths[0], runs, console.width)))
    return runs


def _summary_of_reading(path: str, runs: Sequence[xr.Dataset], width: int) -> list[str]:
    """Describe the first run in a line, and add the notes that fit, first those that name an option."""
    summary, *notes = runs[0].attrs["understood"].split("\n")
    title = printable(path) + f", the first of {len(runs)} runs" * (len(runs) > 1)
    notes.sort(key=lambda note: "--" not in note)
    return [f"{title}: {summary}", *lines_within(notes, NOTE_LINES, width, "  ")]
