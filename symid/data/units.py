"""The units that data states. They are compared, never converted."""

from collections.abc import Sequence

import xarray as xr

from symid.data.names import excerpt
from symid.data.scattered import axes_of
from symid.errors import InputError

# What an axis is measured in when no spacing is known.
CELLS, FRAMES = "cells", "frames"
COUNTS = (CELLS, FRAMES)

_SPELLINGS = {
    "s": ("sec", "second"),
    "ms": ("msec", "millisecond"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    "d": ("day",),
    "m": ("meter", "metre"),
    "km": ("kilometer", "kilometre"),
    "cm": ("centimeter", "centimetre"),
    "mm": ("millimeter", "millimetre"),
    "um": ("\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"),
    "nm": ("nanometer", "nanometre"),
    CELLS: ("px", "pixel", "cell"),
    FRAMES: ("frame",),
}
_SYMBOLS = {
    word + plural: unit for unit, words in _SPELLINGS.items() for word in words for plural in ("", "s")
}


def units_of(values: xr.DataArray) -> str:
    """The stated units, or "" if there are none."""
    return excerpt(values.attrs.get("units", "")).strip()


def units_differ(one: str, other: str) -> bool:
    """Are both stated, and more than two spellings of one unit?"""
    return bool(one and other) and _SYMBOLS.get(one.lower(), one) != _SYMBOLS.get(other.lower(), other)


def check_same_units(runs: Sequence[xr.Dataset]) -> None:
    """Refuse runs that state different units for one axis or field."""
    for name in (*axes_of(runs[0]), *runs[0].data_vars):
        stated = [
            (run.attrs.get("source", f"run {number}"), units)
            for number, run in enumerate(runs, start=1)
            if (units := units_of(run[name]))
        ]
        for source, units in stated[1:]:
            if units_differ(stated[0][1], units):
                raise InputError(
                    f"{name} is in {stated[0][1]} in {stated[0][0]}, but in {units} in {source}. "
                    "symid converts no units: save all runs in the same ones."
                )


def with_units_of(result: xr.Dataset, record: xr.Dataset) -> xr.Dataset:
    """`result`, whose variables and coordinates are given the units of their namesakes in `record`."""
    for name in result.variables.keys() & record.variables.keys():
        if "units" in record[name].attrs:
            result[name].attrs["units"] = record[name].attrs["units"]
    return result
