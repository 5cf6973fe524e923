"""Bring the runs of one system, and the axes and velocities of one run, to common units."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.description import described
from symid.data.scattered import axes_of
from symid.data.units import conversion, is_length_of, units_differ, units_of
from symid.data.variables import map_values
from symid.errors import InputError


def _affine(factor: float, offset: float, values: NDArray[Any]) -> NDArray[Any]:
    return values * np.float64(factor) + offset


def convert_variable(data: xr.Dataset, name: str, source: str, target: str) -> xr.Dataset:
    """Convert a field or a coordinate from one unit to another. Lazy values stay lazy."""
    if (factor_and_offset := conversion(source, target)) is None:
        raise InputError(f"{name} is in {source}, which cannot be converted to {target}. Check its unit.")
    converted = map_values(data.variables[name], partial(_affine, *factor_and_offset))
    converted.attrs["units"] = target
    return data.assign_coords({name: converted}) if name in data.coords else data.assign({name: converted})


def _convert_with_note(record: xr.Dataset, name: str, target: str) -> xr.Dataset:
    source = units_of(record[name])
    note = f"{name} was converted from {source} to {target}."
    return described(convert_variable(record, name, source, target), [note])


def _convertible_to(unit: str, stated: dict[str, str]) -> dict[str, str]:
    return {name: source for name, source in stated.items() if source and conversion(source, unit)}


def _all_agree(units: dict[str, str]) -> bool:
    first = next(filter(None, units.values()), "")
    return not any(units_differ(first, unit) for unit in units.values())


def common_units(data: xr.Dataset, space: Iterable[str], fields: Iterable[str]) -> dict[str, str]:
    """Choose one unit for all lengths and one for all velocities, and return it for each name in another.

    The first velocity, in alphabetical order, whose length is the unit of a space axis settles both.
    Failing that, they are the units of the first axis and of the first velocity.
    """
    lengths, speeds = ({name: units_of(data[name]) for name in sorted(names)} for names in (space, fields))
    if _all_agree(lengths) and _all_agree(speeds):  # pint is slow to load
        return {}
    lengths, speeds = _convertible_to("m", lengths), _convertible_to("m/s", speeds)
    matching = (
        (length, speed)
        for speed in speeds.values()
        for length in lengths.values()
        if is_length_of(length, speed)
    )
    length, speed = next(matching, (next(iter(lengths.values()), ""), next(iter(speeds.values()), "")))
    targets = dict.fromkeys(lengths, length) | dict.fromkeys(speeds, speed)
    return {name: unit for name, unit in targets.items() if units_differ(units_of(data[name]), unit)}


def unify_lengths(record: xr.Dataset) -> xr.Dataset:
    """Convert a checked Dataset's space axes to one unit, and its velocities to one, and note each change."""
    for name, target in common_units(record, axes_of(record)[1:], map(str, record.data_vars)).items():
        record = _convert_with_note(record, name, target)
    return record


def source_of(run: xr.Dataset, number: int) -> str:
    """Name a run in a message: by its file, or else by its number."""
    return str(run.attrs.get("source", f"run {number}"))


def convert_to_first_units(runs: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Convert each variable of checked runs to the unit of the first run that states a unit for it."""
    converted_runs = []
    first_stated: dict[str, tuple[str, str]] = {}
    for number, run in enumerate(runs, start=1):
        for name in map(str, list(run.variables)):
            if not (unit := units_of(run[name])):
                continue
            target, source = first_stated.setdefault(name, (unit, source_of(run, number)))
            if not units_differ(unit, target):
                continue
            if conversion(unit, target) is None:
                advice = "save all runs in the same units"
                if name in axes_of(run):
                    advice += f", or give one step for all with --spacing {name}=0.1 (spacing=)"
                raise InputError(
                    f"{name} is in {target} in {source}, but in {unit} in {source_of(run, number)}, and the "
                    f"one cannot be converted to the other: {advice}."
                )
            run = _convert_with_note(run, name, target)
        converted_runs.append(run)
    return converted_runs
