"""xarray variables for values in memory, and for values that stay on disk until a part is asked for.

Where dask is installed, xarray imports it to ask whether a numpy array is one of dask's. That takes many
times as long as reading a small file, and the constructors for values in memory never raise the question.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

NUMERIC_KINDS = "biufc"
# No more than these 32 MB are read for a check or mapped at once, and larger files stay on disk.
PART_BYTES = 2**25

PartKey = tuple[int | slice, ...]
PartReader = Callable[[PartKey], NDArray[Any]]


def plain_variable(
    dims: Sequence[Hashable], values: NDArray[Any], attrs: Mapping[Any, Any] | None = None
) -> xr.Variable:
    """Wrap an array that is not masked. Only dates and objects go through xarray's conversions."""
    return xr.Variable(dims, values, attrs, fastpath=values.dtype.kind in NUMERIC_KINDS)


def index_variable(axis: str, points: NDArray[Any], attrs: Mapping[Any, Any] | None = None) -> xr.Variable:
    """Wrap the float64 points of a coordinate that a Dataset will index."""
    return xr.Variable(axis, pd.Index(points), attrs)


def unindexed(fields: Mapping[Any, xr.Variable], coordinates: Mapping[Any, xr.Variable]) -> xr.Dataset:
    """Make a Dataset without indexes, for which one that is yet to be checked has no use."""
    return xr.Dataset(fields, xr.Coordinates(coordinates, indexes={}))


class _LazyArray(BackendArray):
    def __init__(self, read: PartReader, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.read, self.shape, self.dtype = read, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._outer
        )

    def _outer(self, key: tuple[Any, ...]) -> NDArray[Any]:
        """Serve lists of indices run by run, so that a few scattered frames do not read all between them."""
        for position, part in enumerate(key):
            if isinstance(part, np.ndarray):
                runs = np.split(part, np.flatnonzero(np.diff(part) != 1) + 1)
                slices = [slice(int(run[0]), int(run[-1]) + 1) if run.size else slice(0, 0) for run in runs]
                pieces = [self._outer((*key[:position], run, *key[position + 1 :])) for run in slices]
                return np.concatenate(pieces, axis=sum(isinstance(kept, slice) for kept in key[:position]))
        return np.asarray(self.read(key))


def lazy_variable(
    dims: Sequence[Hashable], read: PartReader, shape: tuple[int, ...], dtype: DTypeLike
) -> xr.Variable:
    """Make a variable whose parts come from `read(key)`, where the key has an int or a slice for each axis.

    `read` should be picklable, so that the variable can be chunked and sent to dask workers.
    """
    return xr.Variable(dims, indexing.LazilyIndexedArray(_LazyArray(read, shape, dtype)))


def is_on_disk(variable: xr.Variable) -> bool:
    """Return whether a variable is backed by a file, rather than by memory or by dask."""
    return variable.chunks is None and not variable._in_memory  # xarray has no public way to ask


def rename_dims(variable: xr.Variable, dims: Sequence[Hashable]) -> xr.Variable:
    """Rename the axes of a variable, without reading or copying its values."""
    named = variable.copy(deep=False)
    named.dims = tuple(dims)
    return named


def map_values(variable: xr.Variable, function: Callable[[NDArray[Any]], NDArray[Any]]) -> xr.Variable:
    """Apply a picklable, elementwise function. Values on disk or in dask stay there."""
    dtype = function(np.zeros(1, variable.dtype)).dtype
    if is_on_disk(variable):
        image = lazy_variable(variable.dims, partial(_map_part, variable, function), variable.shape, dtype)
    elif variable.chunks is not None:
        image = xr.Variable(variable.dims, variable.data.map_blocks(function, dtype=dtype))
    else:
        image = plain_variable(variable.dims, np.asarray(function(variable.values)))
    image.attrs = dict(variable.attrs)
    return image


def _map_part(
    variable: xr.Variable, function: Callable[[NDArray[Any]], NDArray[Any]], key: PartKey
) -> NDArray[Any]:
    return function(variable[key].values)


def concatenate(parts: Sequence[xr.Variable], dim: str) -> xr.Variable:
    """Concatenate variables along `dim`, which comes first if they lack it. Values on disk stay there."""
    first = parts[0]
    if any(part.chunks is not None for part in parts):
        return xr.Variable.concat(parts, dim)
    sizes = dict(first.sizes) if dim in first.dims else {dim: 0, **first.sizes}
    starts = np.cumsum([0, *(part.sizes.get(dim, 1) for part in parts)])
    sizes[dim] = int(starts[-1])
    dtype = np.result_type(*{part.dtype for part in parts})
    read = partial(_join_part, parts, starts, dim, sizes, dtype)
    if any(map(is_on_disk, parts)):
        whole = lazy_variable(tuple(sizes), read, tuple(sizes.values()), dtype)
    else:
        whole = plain_variable(tuple(sizes), read((slice(None),) * len(sizes)))
    whole.attrs = dict(first.attrs)
    return whole


def _join_part(
    parts: Sequence[xr.Variable],
    starts: NDArray[np.intp],
    dim: str,
    sizes: dict[Hashable, int],
    dtype: DTypeLike,
    key: PartKey,
) -> NDArray[Any]:
    """Read one block of concatenated parts. `starts` has the index along `dim` at which each begins."""
    wanted = dict(zip(sizes, key, strict=True))
    kept = {axis: len(range(sizes[axis])[part]) for axis, part in wanted.items() if isinstance(part, slice)}
    block = np.empty(tuple(kept.values()), dtype)
    target = np.moveaxis(block, list(kept).index(dim), 0) if dim in kept else block[np.newaxis]
    along = np.atleast_1d(np.arange(sizes[dim])[wanted.pop(dim)])
    owners = np.searchsorted(starts, along, side="right") - 1
    for owner in np.unique(owners):
        rows, piece = np.flatnonzero(owners == owner), parts[owner].isel(wanted)
        if dim in piece.dims:
            inside = along[rows] - starts[owner]
            span = slice(inside[0], inside[-1] + 1, int(inside[1] - inside[0]) if rows.size > 1 else 1)
            target[rows] = np.moveaxis(piece.isel({dim: span}).values, piece.dims.index(dim), 0)
        else:
            target[rows] = piece.values
    return block


def read_planes(
    plane: Callable[[tuple[int, ...]], NDArray[Any]],
    count: int,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    key: PartKey,
) -> NDArray[Any]:
    """Read a block of a file a plane at a time. `plane` takes an index on each of the first `count` axes."""
    block = np.empty(np.broadcast_to(np.uint8(0), shape)[key].shape, dtype)
    indices = [
        np.atleast_1d(np.arange(size)[part]).tolist() for size, part in zip(shape, key[:count], strict=False)
    ]
    leading = sum(isinstance(part, slice) for part in key[:count])
    for place, index in zip(np.ndindex(block.shape[:leading]), itertools.product(*indices), strict=True):
        block[place] = plane(index).reshape(shape[count:])[key[count:]]
    return block


def read_memory_map(open_map: Callable[[], NDArray[Any]], key: PartKey) -> NDArray[Any]:
    """Copy a part out slab by slab along the slowest axis, mapping the file anew for each slab."""
    layout = open_map()
    dtype = layout.dtype.newbyteorder("=")
    slowest = 0 if layout.flags.c_contiguous else layout.ndim - 1
    along = key[slowest]
    if not isinstance(along, slice):
        return np.array(layout[key], dtype)
    rows = range(layout.shape[slowest])[along]
    part = np.empty(layout[key].shape, dtype)
    first_or_last = 0 if slowest == 0 else -1  # in the part, from which a number in the key drops an axis
    target = np.moveaxis(part, first_or_last, 0)
    count = math.ceil(PART_BYTES / (layout.strides[slowest] * rows.step))
    for start in range(0, len(rows), count):
        view = np.moveaxis(open_map()[key], first_or_last, 0)
        target[start : start + count] = view[start : start + count]
    return part
