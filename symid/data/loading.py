"""The ways in: a file, an object in memory, or several runs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from symid.data.checks import check_dataset
from symid.data.controls import PLACE
from symid.data.conversion import convert_to_first_units, unify_lengths
from symid.data.description import described
from symid.data.formats import read
from symid.data.labelled import as_named_dataset, fields_of_dataset
from symid.data.names import RUN, TIME, axis_name, listed
from symid.data.options import Reading, ReadOptions
from symid.data.runs import harmonise_runs, only_run, select_runs, split_runs, stack_runs
from symid.data.scattered import SAMPLE, STEADY, is_scattered, is_steady, split_samples
from symid.data.units import COUNTS, units_differ, units_of
from symid.data.unlabelled import BARE, fields_of_arrays, loose_array
from symid.errors import InputError
from symid.progress import entry_point

Source: TypeAlias = str | os.PathLike[str] | xr.Dataset | xr.DataArray | pd.DataFrame | NDArray[Any]


def load(path: Source, **reading: Unpack[Reading]) -> xr.Dataset:
    """Read a file, or a folder of frames, as a checked Dataset. `attrs["understood"]` says how it was read.

    field: the stored name of the field, or several; "T=Tr" or {"T": "Tr"} also renames.
    dims: the axes in stored order, such as ("x", "t"); for a long table, the columns that hold them.
    spacing: for each axis a step, or the first and last point: {"t": 0.02, "x": (1, 2)}.
    positions: where the probes of a logger's table are: [0, 5, 12], or {"TC1": 0, "TC2": 5}.
    run: which of several runs to take, counted from 1: 2, [1, 3] or "1:10".
    units: of axes and fields for which the file states none: {"x": "mm", "u": "mM"}.
    at: the time of a lone profile, or the place of a lone probe: {"t": 100}. With no time it is steady.
    time_format: how a table writes its dates, in the codes of `strftime`: "%d/%m/%y %H:%M".

    Each may also be text, as on the command line, and is needed only where the file does not settle it.
    Several runs on one grid lie along a first dimension "run", and `as_runs` lists any runs.
    netCDF, HDF5, Zarr and .npy values, and large stacks of pictures, stay on disk until they are used.
    """
    return stack_runs(convert_to_first_units(_read_records(path, ReadOptions.of(**reading))))


def load_start(path: str | os.PathLike[str], axes: Sequence[str], **reading: Unpack[Reading]) -> xr.Dataset:
    """Read a file as `load` does, for a simulation on these axes: it may be one frame with no time."""
    return only_run(_read_records(path, replace(ReadOptions.of(**reading), frame_axes=tuple(axes))))


def as_dataset(source: Source, **reading: Unpack[Reading]) -> xr.Dataset:
    """Make a checked Dataset of a path, Dataset, DataArray, DataFrame or array, with the options of `load`.

    The source is not changed, lazy values stay lazy, and checking a checked Dataset changes nothing.
    """
    return only_run(_read_records(source, ReadOptions.of(**reading)))


def as_runs(sources: Source | Sequence[Source], **reading: Unpack[Reading]) -> list[xr.Dataset]:
    """List the runs in one source or in several, as checked Datasets with the same fields, axes and units.

    Space axes in different lengths are converted to one unit, and so are velocities.
    """
    several = sources if isinstance(sources, list | tuple) else [sources]
    if not several:
        raise InputError("The list of runs is empty. Pass at least one file or Dataset.")
    options = ReadOptions.of(**reading)
    records = [record for source in several for record in records_of(source, options)]  # type: ignore[arg-type]
    return harmonise_runs([run for record in records for run in _separate_runs(record)])


def records_of(source: Source, options: ReadOptions) -> list[xr.Dataset]:
    """Read the chosen runs of a source as a fit needs them: with one unit of length and one of velocity."""
    return [unify_lengths(record) for record in _read_records(source, options)]


@entry_point("Reading")
def _read_records(source: Source, options: ReadOptions) -> list[xr.Dataset]:
    """Read and check each chosen run. Those of a table stay one list of samples, unless some are chosen."""
    notes: list[str] = []
    if not isinstance(source, str | os.PathLike):
        return _check_runs(_read_object(source, options, notes), options, notes)
    try:
        parts = read(Path(source).expanduser().absolute(), options, notes)
        for part in parts:
            part.attrs.pop("understood", None)  # it told of another file, from which this one was written
            part.attrs["source"] = os.fspath(source)
        return _check_runs(parts, options, notes)
    except InputError as error:
        raise InputError(f"{os.fspath(source)}: {error}") from error.__cause__


def _read_object(source: Source, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    if isinstance(source, pd.DataFrame):
        from symid.data.formats.tables.data_frames import runs_of_data_frame  # as late as a file's reader

        return runs_of_data_frame(source, options, notes)
    options.refuse_table_options()
    if isinstance(source, xr.DataArray):
        source = as_named_dataset(source)
    if isinstance(source, xr.Dataset):
        return [fields_of_dataset(source, options, notes)]
    if isinstance(source, np.ndarray):
        return [fields_of_arrays({BARE: loose_array(source)}, options, notes)]
    raise InputError(
        f"Cannot use a {type(source).__name__} as data. Pass a path, an xarray Dataset or DataArray, "
        "a DataFrame, or a numpy array with dims=."
    )


def _check_runs(parts: list[xr.Dataset], options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    runs = [run for part in parts for run in split_runs(part)]
    if options.runs and len(runs) == 1 and is_scattered(runs[0]) and RUN in runs[0].coords:
        return select_runs(_separate_runs(check_dataset(runs[0], options.spacing, notes)), options.runs)
    if len(runs) > 1 and "source" in runs[0].attrs:
        runs = [run.assign_attrs(source=f"{run.attrs['source']}, run {n}") for n, run in enumerate(runs, 1)]
    records = []
    for run in select_runs(runs, options.runs):
        run_notes = list(notes)
        record = check_dataset(_with_lone_axes(run, options, run_notes), options.spacing, run_notes)
        records.append(described(_attach_units(record, options), run_notes) if options.units else record)
    return records


def _with_lone_axes(run: xr.Dataset, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Give a record the time and the places of `at`. One that then has no time is marked as steady."""
    places, axes = (
        dict(options.at),
        {axis_name(str(name)) for name in (*run.dims, *run.coords) if run[name].ndim},
    )
    if twice := [axis for axis in places if axis in axes | {*run.data_vars} and not is_steady(run, axis)]:
        raise InputError(f"The data has {twice[0]} already. Leave it out of --at (at=).")
    if TIME not in axes or (TIME in places and is_steady(run)):
        is_timed = TIME in places or options.frame_axes
        attrs = {} if is_timed else {STEADY: 1}
        if options.frame_axes and TIME not in places:
            notes.append("The frame has no time, and is taken at t = 0.")
        dim = SAMPLE if set(run.dims) == {SAMPLE} else TIME
        run = run if dim in run.dims else run.expand_dims(TIME)
        run = run.assign_coords({TIME: (dim, np.full(run.sizes[dim], places.get(TIME, 0.0)), attrs)})
    return run.assign_coords({a: ((), value, {"role": PLACE}) for a, value in places.items() if a != TIME})


def _attach_units(record: xr.Dataset, options: ReadOptions) -> xr.Dataset:
    """Attach the units that the user names. No number changes."""
    record = record.copy(deep=False)
    for name, unit in options.units:
        if name not in record.variables:
            raise InputError(f"--units (units=) names {name}, but the data has {listed(record.variables)}.")
        if (stated := units_of(record[name])) in COUNTS:
            raise InputError(
                f"{name} is counted in {stated}. Give its step in {unit} with --spacing (spacing=)."
            )
        if units_differ(stated, unit) and name not in options.spacing:
            raise InputError(
                f"The data states {name} in {stated}, not in {unit}. Leave it out of --units (units=), which "
                'changes no number. --derive "D in m^2/day" converts a result.'
            )
        record[name].attrs = record[name].attrs | {"units": unit}
    return record


def _separate_runs(record: xr.Dataset) -> list[xr.Dataset]:
    return [check_dataset(run, {}, []) for run in split_samples(record)] if is_scattered(record) else [record]
