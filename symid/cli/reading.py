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
from symid.errors import InputError
from symid.printable import printable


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
    runs = []
    for path in paths:
        with console.stage(f"Reading {path}"):
            records = (
                records_of(path, checked) if frame_axes is None else [load_start(path, frame_axes, **reading)]
            )
        records = [called_as_in(record, names) for record in records]
        for understood, count in Counter(record.attrs["understood"] for record in records).items():
            share = str(count) if count == len(records) else f"{count} of {len(records)}"
            title = printable(path) + (f": {share} runs" if len(records) > 1 else "")
            console.say("\n  ".join([title, *understood.split("\n")]))
        runs += records
    return runs


def entries(lists: Sequence[str]) -> list[str]:
    """The entries of a flag that takes them between commas, and may have been given more than once."""
    return [entry.strip() for text in lists for entry in text.split(",") if entry.strip()]


def read_instrument(options: Namespace) -> dict[str, float | str]:
    """Each entry of --instrument is a number, or else a file."""
    declared: dict[str, float | str] = {}
    for key, equals, value in (entry.partition("=") for entry in entries(options.instrument)):
        if not (equals and value):
            raise InputError(
                f"Give each entry of --instrument a value, as in blur=1.5, unlike {printable(key)}."
            )
        try:
            declared[key.strip()] = float(value)
        except ValueError:
            declared[key.strip()] = value.strip()
    return declared


def instrument_files(options: Namespace) -> list[str]:
    return [value for value in read_instrument(options).values() if isinstance(value, str)]
