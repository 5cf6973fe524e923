"""The option where=: a condition, a mask, or the file of a mask."""

import os
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from symid.data.loading import load_start
from symid.data.names import TIME, axis_name
from symid.data.scattered import axes_of
from symid.errors import InputError
from symid.observation.regions.masks import Mask, Region
from symid.printable import percent


def _mask_of(given: xr.DataArray, record: xr.Dataset) -> Mask:
    """An axis whose points are only counted must be as long as the record's."""
    axes = axes_of(record)
    given = given.squeeze(drop=True)
    given = given.rename(
        {dim: TIME if dim == "time" else axis_name(str(dim)) for dim in given.dims if dim not in axes}
    )
    if given.dtype.kind not in "biuf" or len(np.unique(given.fillna(0).values)) > 2:
        raise InputError("A mask is true or false, or has one value inside the region and zero outside.")
    for dim in given.dims:
        if dim not in axes:
            raise InputError(f"The mask has the axis {dim}, but the data has {', '.join(axes)}.")
        is_counted = np.array_equal(given[dim], np.arange(given.sizes[dim]))
        if is_counted and given.sizes[dim] == record.sizes.get(dim):
            given = given.assign_coords({dim: record[dim].values})
        elif is_counted and (dim not in given.coords or dim in record.dims):
            raise InputError(
                f"The mask has {given.sizes[dim]} points along {dim}, unlike the data. Give it the data's "
                "shape, or coordinates in the data's units."
            )
    given = given.fillna(0).astype(bool).sortby(list(given.dims))
    for dim in given.dims:
        # What lies beyond a mask is outside it.
        at, places = given[dim].values, record[dim].values
        low, high = 2 * at[0] - at[1], 2 * at[-1] - at[-2]
        ends = [low] * bool(2 * places.min() < low + at[0]) + [high] * bool(2 * places.max() > high + at[-1])
        given = given.reindex({dim: np.sort([*at, *ends])}, fill_value=False)
    return Mask.of(given)


def _with_axes(array: np.ndarray, record: xr.Dataset) -> xr.DataArray:
    """A plain array, whose shape must fit the record's axes in only one way."""
    sizes = {axis: record.sizes[axis] for axis in axes_of(record) if axis in record.dims}
    fits = [axes for axes in permutations(sizes, array.ndim) if tuple(map(sizes.get, axes)) == array.shape]
    if len(fits) != 1:
        raise InputError(
            f"A mask of the shape {array.shape} fits the data's axes {sizes} in {len(fits)} ways. Name its "
            'axes, as in xr.DataArray(mask, dims=("y", "x")), or save that as NetCDF.'
        )
    return xr.DataArray(array, dims=fits[0])


def _read_mask(path: str | os.PathLike, record: xr.Dataset) -> np.ndarray | xr.Dataset:
    if Path(path).suffix.lower() != ".npy":
        return load_start(path, axes_of(record)[1:])
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        raise InputError(f"The mask {Path(path).name} holds no array of numbers.") from None


def declared_region(where: Any, records: Sequence[xr.Dataset]) -> Region:
    """Text is a condition unless it names a file. A `Region` is taken as it is, and True is everything."""
    if isinstance(where, os.PathLike) or (isinstance(where, str) and os.path.isfile(where)):
        where = _read_mask(where, records[0])
    if isinstance(where, np.ndarray):
        where = _with_axes(where, records[0])
    if isinstance(where, xr.Dataset) and len(where) == 1:
        (where,) = where.values()
    if isinstance(where, Region):
        condition, masks = where.condition, where.masks
    elif isinstance(where, xr.DataArray):
        condition, masks = "", [_mask_of(where, records[0])]
    elif where is True or (isinstance(where, str) and where.strip()):
        condition, masks = str(where).strip() if where not in (True, "True") else "", []
    else:
        raise InputError(
            'where= is a condition such as "t > 1 and x < 30", a boolean DataArray, or a mask\'s file.'
        )
    region = Region(1.0, "", condition, masks)
    share = float(np.mean([region.at(record).values.mean() for record in records]))
    place = f"where {condition}" if condition else "inside the mask"
    text = f"Only the samples {place} were fitted, which are {percent(share)} of all." * (share < 1)
    return Region(share, text, condition, masks)
