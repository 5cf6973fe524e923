"""The ways in: a file, an object in memory, or several runs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from symid.data.checks import checked
from symid.data.formats import read
from symid.data.formats.tables.data_frames import fields_of_data_frame
from symid.data.labelled import fields_of_dataset
from symid.data.names import TIME, axis_name, listed
from symid.data.options import DimsOption, FieldOption, ReadOptions, SpacingOption
from symid.data.scattered import axes_of, is_scattered, runs_in
from symid.data.units import check_same_units
from symid.data.unlabelled import BARE, fields_of_arrays, loose_array
from symid.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | xr.Dataset | xr.DataArray | pd.DataFrame | NDArray[Any]


def load(
    path: str | os.PathLike[str],
    *,
    field: FieldOption = None,
    dims: DimsOption = None,
    spacing: SpacingOption = None,
) -> xr.Dataset:
    """Read a file, or a folder of images, as a checked Dataset. `attrs["understood"]` says how it was read.

    field: the stored name of the field, or several; "T=Tr" or {"T": "Tr"} also renames.
    dims: the axes in stored order, such as ("x", "t"); for a long table, the columns that hold them.
    spacing: for each axis a step, or the first and last point: {"t": 0.02, "x": (1, 2)}.

    Each may also be text, as on the command line, and is needed only where the file does not settle it.
    netCDF, HDF5, Zarr and .npy values stay on disk until they are used.
    """
    if not isinstance(path, str | os.PathLike):
        return as_dataset(path, field=field, dims=dims, spacing=spacing)
    return _loaded(path, ReadOptions.of(field, dims, spacing))


def load_start(
    path: str | os.PathLike[str],
    axes: Sequence[str],
    *,
    field: FieldOption = None,
    dims: DimsOption = None,
    spacing: SpacingOption = None,
) -> xr.Dataset:
    """As `load`, for a simulation on these space axes: the file may hold one frame with no time, at t = 0."""
    return _loaded(path, replace(ReadOptions.of(field, dims, spacing), frame_axes=tuple(axes)))


def _loaded(path: str | os.PathLike[str], options: ReadOptions) -> xr.Dataset:
    notes: list[str] = []
    try:
        data = read(Path(path).expanduser().absolute(), options, notes)
        if options.frame_axes and not is_scattered(data) and TIME not in map(axis_name, map(str, data.dims)):
            notes.append("The frame has no time, and is taken at t = 0.")
            data = data.expand_dims({TIME: [0.0]})
        data.attrs.pop("understood", None)  # it told of another file, from which this one was written
        return checked(data.assign_attrs(source=os.fspath(path)), options.spacing, notes)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from error.__cause__


def as_dataset(
    source: Source, *, field: FieldOption = None, dims: DimsOption = None, spacing: SpacingOption = None
) -> xr.Dataset:
    """A checked Dataset from a path, Dataset, DataArray, DataFrame or array. The options are those of `load`.

    The source is not changed, lazy values stay lazy, and checking a checked Dataset changes nothing.
    """
    if isinstance(source, str | os.PathLike):
        return load(source, field=field, dims=dims, spacing=spacing)
    options = ReadOptions.of(field, dims, spacing)
    notes: list[str] = []
    if isinstance(source, xr.DataArray):
        unnamed = source.name is None or source.name in source.coords  # np.sin(data.x - data.t) may be "x"
        source = source.to_dataset(name="u" if unnamed else source.name)
    if isinstance(source, xr.Dataset):
        data = fields_of_dataset(source, options, notes)
    elif isinstance(source, pd.DataFrame):
        data = fields_of_data_frame(source, options, notes)
    elif isinstance(source, np.ndarray):
        data = fields_of_arrays({BARE: loose_array(source)}, options, notes)
    else:
        raise InputError(
            f"Cannot use a {type(source).__name__} as data. Pass a path, an xarray Dataset or DataArray, "
            "a DataFrame, or a numpy array with dims=."
        )
    return checked(data, options.spacing, notes)


def as_runs(
    sources: Source | Sequence[Source],
    *,
    field: FieldOption = None,
    dims: DimsOption = None,
    spacing: SpacingOption = None,
) -> list[xr.Dataset]:
    """One source, or several runs of one system, as checked Datasets with the same fields and axes."""
    several = sources if isinstance(sources, list | tuple) else [sources]
    if not several:
        raise InputError("The list of runs is empty. Pass at least one file or Dataset.")
    runs: list[xr.Dataset] = []
    for source in several:
        data = as_dataset(source, field=field, dims=dims, spacing=spacing)  # type: ignore[arg-type]
        runs += [checked(run, {}, []) for run in runs_in(data)] if is_scattered(data) else [data]
    first = runs[0]
    for number, run in enumerate(runs[1:], start=2):
        if set(run.data_vars) != set(first.data_vars) or axes_of(run) != axes_of(first):
            raise InputError(
                f"Runs of one system need the same fields and axes, but {_outline(first, 1)} and "
                f"{_outline(run, number)}. Choose or rename with --field (field=) and --dims (dims=)."
            )
    if len(runs) > 1:
        check_same_units(runs)
    return [first, *(run[list(first.data_vars)] for run in runs[1:])]


def _outline(run: xr.Dataset, number: int) -> str:
    return (
        f"{run.attrs.get('source', f'run {number}')} has {listed(run.data_vars)} on ({listed(axes_of(run))})"
    )
