"""The flags that say what names stand for: vectors, controls, constants and the instrument."""

import math
from argparse import Namespace
from collections.abc import Sequence

import xarray as xr

from symid.data.controls import control_coordinates
from symid.errors import InputError
from symid.printable import printable
from symid.symbolic.parser import split_outside_brackets


def entries(lists: Sequence[str]) -> list[str]:
    """The entries of a flag that may be repeated, between those commas that no formula's brackets enclose."""
    return [entry.strip() for text in lists for entry in split_outside_brackets(text, ",") if entry.strip()]


def _lists(texts: Sequence[str], flag: str, example: str) -> dict[str, list[str]]:
    """Read lists by name from "P=1,2,Q=3,4", or the same over several flags."""
    lists: dict[str, list[str]] = {}
    for entry in (entry.strip() for text in texts for entry in text.replace(";", ",").split(",")):
        name, equals, value = (part.strip() for part in entry.rpartition("="))
        if not (name.isidentifier() and name not in lists if equals else lists) or not value:
            raise InputError(
                f"Give {flag} a name and its list, once, as in {example}, unlike {printable(entry)!r}."
            )
        lists.setdefault(name if equals else next(reversed(lists)), []).append(value)
    return lists


def read_vectors(options: Namespace) -> dict[str, list[str]]:
    return _lists(options.vectors, "--vectors", "V=u,v")


def with_controls(runs: Sequence[xr.Dataset], options: Namespace) -> list[xr.Dataset]:
    """Give each run its value of each control of --control. A single value holds for all."""
    runs = list(runs)
    for name, texts in _lists(options.control, "--control", "P=1,1.1,1.2").items():
        try:
            values = [float(text) for text in texts]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise InputError(f"--control {name} takes numbers, not {printable(','.join(texts))}.")
        if len(values) not in (1, len(runs)):
            raise InputError(
                f"--control {name} has {len(values)} values, but there are {len(runs)} runs. "
                "Give one for each."
            )
        stored = [
            control_coordinates(xr.Dataset({name: value})) for value in values * (len(runs) // len(values))
        ]
        if name in runs[0].data_vars or name in runs[0].dims or not stored[0]:
            raise InputError(f"{name} names a field or an axis, so it cannot name a control. Choose another.")
        runs = [run.assign_coords(coordinate) for run, coordinate in zip(runs, stored, strict=True)]
    return runs


def read_constants(options: Namespace) -> dict[str, float | list[float | None]]:
    """Read the fixed values and the bounds of --constants, as in "K=1,m=0:4,D=0:"."""
    constants: dict[str, float | list[float | None]] = {}
    for name, texts in _lists(options.constants, "--constants", "K=1,m=0:4").items():
        try:
            (text,) = texts
            bounds = [float(end) if end.strip() else None for end in text.split(":")]
            constants[name] = bounds if ":" in text else float(text)
        except ValueError:
            raise InputError(
                f"--constants {name} takes a number or LOW:HIGH, not {printable(','.join(texts))}."
            ) from None
    return constants


def read_instrument(options: Namespace) -> dict[str, float | str]:
    """Each entry of --instrument is a number, or else a file."""
    declared: dict[str, float | str] = {}
    for key, _, value in (entry.partition("=") for entry in entries(options.instrument)):
        if not value:
            raise InputError(f"Give each entry of --instrument a value, as in blur=1.5, unlike {key}.")
        try:
            declared[key.strip()] = float(value)
        except ValueError:
            declared[key.strip()] = value.strip()
    return declared


def instrument_files(options: Namespace) -> list[str]:
    return [value for value in read_instrument(options).values() if isinstance(value, str)]
