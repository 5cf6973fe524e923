"""Arrays that stay on disk until a part of them is asked for."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[int | slice, ...]
Reader = Callable[[Key], NDArray[Any]]


class _OnDemand(BackendArray):
    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: DTypeLike) -> None:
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
    dims: Sequence[Hashable], read: Reader, shape: tuple[int, ...], dtype: DTypeLike
) -> xr.Variable:
    """A variable whose parts come from `read(key)`, where the key has an int or a slice for each axis.

    `read` should be picklable, so that the variable can be chunked and sent to dask workers.
    """
    return xr.Variable(dims, indexing.LazilyIndexedArray(_OnDemand(read, shape, dtype)))


def is_on_disk(variable: xr.Variable) -> bool:
    """Is this backed by a file, rather than by memory or by dask?"""
    return variable.chunks is None and not variable._in_memory  # xarray has no public way to ask
