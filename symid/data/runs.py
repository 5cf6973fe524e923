"""Several runs of one system: taken apart, chosen, stacked, or joined in time."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from symid.data.conversion import convert_to_first_units, source_of
from symid.data.names import RUN, TIME, axis_name, excerpt, listed
from symid.data.scattered import axes_of, is_scattered
from symid.data.tracks import is_tracks
from symid.data.variables import concatenate, unindexed
from symid.errors import InputError

_RUN_AXIS = re.compile(
    r"(run|replicate|rep|trial|member|ensemble|reali[sz]ation|sample|seed|batch)s?", re.IGNORECASE
)


def split_runs(data: xr.Dataset) -> list[xr.Dataset]:
    """Split unchecked fields into runs, along each axis that counts runs."""
    along = [
        dim
        for dim in data.dims
        if _RUN_AXIS.fullmatch(str(dim))
        or (dim in data.coords and data.variables[dim].attrs.get("standard_name") == "realization")
    ]
    if not along or len(data.dims) == 1:
        return [data]
    data = data.drop_vars(along[:1], errors="ignore")
    return [
        run for number in range(data.sizes[along[0]]) for run in split_runs(data.isel({along[0]: number}))
    ]


def select_runs(runs: Sequence[xr.Dataset], spans: Sequence[range]) -> list[xr.Dataset]:
    """Select the runs with these numbers, which count from 1, or all runs if no number is given."""
    if beyond := [span[-1] for span in spans if span[-1] > len(runs)]:
        raise InputError(f"There is no run {beyond[0]}. Give --run (run=) numbers from 1 to {len(runs)}.")
    return [runs[number - 1] for number in dict.fromkeys(n for span in spans for n in span)] or list(runs)


def only_run(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    """Return the only run, and refuse several."""
    if len(runs) > 1:
        raise InputError(
            f"There are {len(runs)} runs, and one is needed here. Choose it with --run 1 (run=1 in Python)."
        )
    return runs[0]


def stack_runs(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    """Stack checked runs on one grid along a first dimension "run"."""
    first = runs[0]
    if len(runs) == 1:
        return first
    axes = axes_of(first)
    if is_scattered(first) or is_tracks(first) or not all(_share_grid(first, run, axes) for run in runs):
        raise InputError(
            f"There are {len(runs)} runs that share no grid, so one Dataset cannot hold them. "
            "List them with symid.as_runs, or choose one with run=1."
        )
    stacked = {
        name: concatenate([run.variables[name] for run in runs], RUN)
        for name in first.variables
        if name not in axes
    }
    coordinates = {axis: first.variables[axis] for axis in axes} | {RUN: 1 + np.arange(len(runs))}
    summary, *notes = first.attrs["understood"].split("\n")
    attrs = first.attrs | {"understood": "\n".join([f"{len(runs)} runs of {summary}", *notes])}
    if "source" in attrs:
        attrs["source"] = attrs["source"].rpartition(", run ")[0]
    return xr.Dataset(stacked, coordinates, attrs).set_coords(first.coords)


def _share_grid(run: xr.Dataset, other: xr.Dataset, axes: Sequence[str]) -> bool:
    return set(run.variables) == set(other.variables) and all(
        np.array_equal(run.variables[axis].values, other.variables[axis].values) for axis in axes
    )


def harmonise_runs(runs: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Check that runs have the same fields and axes, and give them the same order and units."""
    first = runs[0]
    for number, run in enumerate(runs[1:], start=2):
        if set(run.data_vars) != set(first.data_vars) or axes_of(run) != axes_of(first):
            raise InputError(
                f"Runs of one system need the same fields and axes, but {_outline(first, 1)} and "
                f"{_outline(run, number)}. Choose or rename with --field (field=) and --dims (dims=)."
            )
    return convert_to_first_units([first, *(run if is_tracks(run) else run[list(first)] for run in runs[1:])])


def _outline(run: xr.Dataset, number: int) -> str:
    return f"{source_of(run, number)} has {listed(run.data_vars) or 'tracks'} on ({listed(axes_of(run))})"


def join_in_time(parts: Sequence[tuple[Path, xr.Dataset]]) -> xr.Dataset:
    """Join along time the files into which a solver cut one run."""
    first = parts[0][1]
    time = next((str(dim) for dim in first.dims if axis_name(str(dim)) == TIME), "")
    shared = [name for name, points in first.coords.variables.items() if time not in points.dims]
    for (_, before), (file, part) in zip([parts[0], *parts], parts, strict=False):
        is_alike = part.variables.keys() == first.variables.keys() and time in part.coords
        is_alike = is_alike and all(part.variables[name].equals(first.variables[name]) for name in shared)
        is_alike = is_alike and part[time].attrs == first[time].attrs
        if not is_alike or (part is not first and part[time][0] <= before[time][-1]):
            raise InputError(
                f"{excerpt(file.name)} does not continue the file before it on one grid and one clock. If "
                "the files are several runs, pass each of them, and not their folder."
            )
    variables = {
        name: concatenate([part.variables[name] for _, part in parts], time)
        if time in variable.dims
        else variable
        for name, variable in first.variables.items()
    }
    coordinates = {name: variables[name] for name in (time, *shared)}
    return unindexed({name: variables[name] for name in first}, coordinates)
