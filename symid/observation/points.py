"""The samples of a run as a list of points, whether or not they lie on a grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from symid.data.scattered import axes_of, is_disconnected, is_scattered
from symid.observation.samples import TILE_POINTS


class Samples(NamedTuple):
    """The known `values` (n,) of one variable in order of time, and their `places` (n, axes), time first."""

    places: np.ndarray
    values: np.ndarray

    @staticmethod
    def of(field: xr.DataArray, values: np.ndarray) -> "Samples":
        """The `values` that are not NaN, at the coordinates of this field of a checked Dataset."""
        record, known = field.to_dataset(), np.nonzero(~np.isnan(values))
        axes = axes_of(record)
        indices = known * len(axes) if is_scattered(record) else known
        places = np.column_stack([record[axis].values[at] for axis, at in zip(axes, indices, strict=True)])
        return Samples(places, values[known]).where(np.lexsort(places.T[::-1]))

    def where(self, chosen: np.ndarray) -> "Samples":
        return Samples(self.places[chosen], self.values[chosen])


# By the name of each variable.
SampledRun = Mapping[str, Samples]


def is_mostly_holes(record: xr.Dataset) -> bool:
    """Whether some field of a grid is NaN but for lonely samples. A field larger than a tile is not read."""
    if any(field.size > TILE_POINTS or field.dtype.kind != "f" for field in record.values()):
        return False
    masks = [~np.isnan(np.asarray(field)) for field in record.values()]
    if all(known.all() for known in masks):
        return False
    used = np.ix_(*map(np.unique, np.nonzero(np.logical_or.reduce(masks))))
    return any(is_disconnected(known[used]) for known in masks)
