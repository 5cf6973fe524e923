"""The option where=: a condition, a mask, or the file of a mask."""

import os
from collections.abc import Sequence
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
    return Mask.of(given.fillna(0).astype(bool).sortby(list(given.dims)))


def declared_region(where: Any, records: Sequence[xr.Dataset]) -> Region:
    """Text is a condition unless it names a file. A `Region` is taken as it is, and True is everything."""
    if isinstance(where, os.PathLike) or (isinstance(where, str) and os.path.isfile(where)):
        where = load_start(where, axes_of(records[0])[1:])
    if isinstance(where, xr.Dataset) and len(where) == 1:
        (where,) = where.values()
    if isinstance(where, Region):
        condition, masks = where.condition, where.masks
    elif isinstance(where, xr.DataArray):
        condition, masks = "", [_mask_of(where, records[0])]
    elif where is True or isinstance(where, str):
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
