"""xarray objects for values in memory, made without importing dask.

Where dask is installed, xarray imports it to ask whether a numpy array is one of dask's. That takes many
times as long as reading a small file, and these functions never raise the question.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

NUMERIC_KINDS = "biufc"


def plain_variable(
    dims: Sequence[Hashable], values: NDArray[Any], attrs: Mapping[Any, Any] | None = None
) -> xr.Variable:
    """For a plain array, not a masked one. Dates and objects still need xarray's conversions."""
    return xr.Variable(dims, values, attrs, fastpath=values.dtype.kind in NUMERIC_KINDS)


def index_variable(axis: str, points: NDArray[Any], attrs: Mapping[Any, Any] | None = None) -> xr.Variable:
    """For the float64 points of a coordinate that a Dataset will index."""
    return xr.Variable(axis, pd.Index(points), attrs)


def unindexed(fields: Mapping[str, xr.Variable], coordinates: Mapping[Any, xr.Variable]) -> xr.Dataset:
    """A Dataset that is yet to be checked, and so has no use for indexes."""
    return xr.Dataset(fields, xr.Coordinates(coordinates, indexes={}))
