"""Several runs of one system: taken apart, chosen, put side by side, and brought to the same units."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from symid.data.conversion import in_same_units, source_of
from symid.data.names import RUN, TIME, axis_name, excerpt, listed
from symid.data.scattered import axes_of, is_scattered
from symid.data.tracks import is_tracks
from symid.data.variables import joined, plain_variable, unindexed
from symid.errors import InputError

_RUN_AXIS = re.compile(
    r"(run|replicate|rep|trial|member|ensemble|reali[sz]ation|sample|seed|batch)s?", re.IGNORECASE
)


def split(data: xr.Dataset) -> list[xr.Dataset]:
    """The runs of fields that are yet to be checked, if one of their axes tells runs apart."""
    along = [
        dim
        for dim in data.dims
        if _RUN_AXIS.fullmatch(str(dim))
        or (dim in data.coords and data.variables[dim].attrs.get("standard_name") == "realization")
    ]
    if not along or len(data.dims) == 1:
        return [data]
    data = data.drop_vars(along[:1], errors="ignore")
    return [run for number in range(data.sizes[along[0]]) for run in split(data.isel({along[0]: number}))]


def chosen(runs: Sequence[xr.Dataset], spans: Sequence[range]) -> list[xr.Dataset]:
    """The runs with these numbers, which count from 1. All of them if there are none."""
    if beyond := [span[-1] for span in spans if span[-1] > len(runs)]:
        raise InputError(f"There is no run {beyond[0]}. Give --run (run=) numbers from 1 to {len(runs)}.")
    return [runs[number - 1] for number in dict.fromkeys(n for span in spans for n in span)] or list(runs)


def lone(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    if len(runs) > 1:
        raise InputError(
            f"There are {len(runs)} runs, and one is needed here. Choose it with --run 1 (run=1 in Python)."
        )
    return runs[0]


def side_by_side(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    """Checked runs on one grid, along a first dimension "run" that `split` takes apart again."""
    first = runs[0]
    if len(runs) == 1:
        return first
    axes = axes_of(first)
    if is_scattered(first) or is_tracks(first) or not all(_share_grid(first, run, axes) for run in runs):
        raise InputError(
            f"There are {len(runs)} runs that share no grid, so one Dataset cannot hold them. "
            "List them with symid.as_runs, or choose one with run=1."
        )
    fields = {name: joined([run.variables[name] for run in runs], RUN) for name in first.data_vars}
    coordinates = {axis: first.variables[axis] for axis in axes} | {RUN: 1 + np.arange(len(runs))}
    for name in (name for name in first.coords if name not in axes):
        coordinates[str(name)] = joined([run.variables[name] for run in runs], RUN)
    summary, *notes = first.attrs["understood"].split("\n")
    attrs = first.attrs | {"understood": "\n".join([f"{len(runs)} runs of {summary}", *notes])}
    if "source" in attrs:
        attrs["source"] = attrs["source"].rpartition(", run ")[0]
    return xr.Dataset(fields, coordinates, attrs)


def _share_grid(one: xr.Dataset, other: xr.Dataset, axes: Sequence[str]) -> bool:
    return set(one.variables) == set(other.variables) and all(
        np.array_equal(one.variables[axis].values, other.variables[axis].values) for axis in axes
    )


def of_one_system(runs: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Checked runs with their fields in one order, in the first units that any of them states."""
    first = runs[0]
    for number, run in enumerate(runs[1:], start=2):
        if set(run.data_vars) != set(first.data_vars) or axes_of(run) != axes_of(first):
            raise InputError(
                f"Runs of one system need the same fields and axes, but {_outline(first, 1)} and "
                f"{_outline(run, number)}. Choose or rename with --field (field=) and --dims (dims=)."
            )
    return in_same_units([first, *(run if is_tracks(run) else run[list(first)] for run in runs[1:])])


def _outline(run: xr.Dataset, number: int) -> str:
    return f"{source_of(run, number)} has {listed(run.data_vars) or 'tracks'} on ({listed(axes_of(run))})"


def in_sequence(parts: Sequence[tuple[Path, xr.Dataset]]) -> xr.Dataset:
    """The files into which a solver cut one run, joined along time."""
    first = parts[0][1]
    time = next((str(dim) for dim in first.dims if axis_name(str(dim)) == TIME), "")
    shared = [name for name, own in first.coords.variables.items() if time not in own.dims]
    for (_, before), (file, part) in zip([parts[0], *parts], parts, strict=False):
        is_alike = part.variables.keys() == first.variables.keys() and time in part.coords
        is_alike = is_alike and all(part.variables[name].equals(first.variables[name]) for name in shared)
        if (
            not is_alike
            or part[time].attrs != first[time].attrs
            or (part is not first and part[time][0] <= before[time][-1])
        ):
            raise InputError(
                f"{excerpt(file.name)} does not continue the file before it on one grid and one clock. If "
                "the files are several runs, pass each of them, and not their folder."
            )
    along = {
        name: [part.variables[name] for _, part in parts] for name in first.variables if name not in shared
    }
    fields = {
        str(n): joined(own, time) if time in own[0].dims else own[0] for n, own in along.items() if n != time
    }
    times = plain_variable([time], np.concatenate([own.values for own in along[time]]), first[time].attrs)
    return unindexed(fields, {time: times, **{name: first.variables[name] for name in shared}})
