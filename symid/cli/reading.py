"""Opens the data files of a command, and says what was understood."""

from argparse import Namespace
from collections.abc import Sequence

import xarray as xr

from symid.cli.console import Console
from symid.data.loading import load_start
from symid.errors import InputError
from symid.printable import printable


def read_files(
    paths: Sequence[str], options: Namespace, console: Console, frame_axes: Sequence[str] = ()
) -> list[xr.Dataset]:
    """With `frame_axes`, a model's space axes, a file may hold one frame that has no time."""
    runs = []
    for path in paths:
        with console.stage(f"Reading {path}"):
            run = load_start(
                path, frame_axes, field=options.field, dims=options.dims, spacing=options.spacing
            )
        console.say("\n  ".join([printable(path), *run.attrs["understood"].split("\n")]))
        runs.append(run)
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
