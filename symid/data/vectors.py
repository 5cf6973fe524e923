"""The loose arrays that could be coordinates, and the choice among several for one axis."""

from os.path import commonprefix

import numpy as np
import xarray as xr

from symid.data.names import axis_meant_by, listed
from symid.errors import InputError

Arrays = dict[str, xr.Variable]

_MESH_PROBES = (0, 0.5, 1)  # as shares of the other axes: a meshgrid has the same line at all three


def leaf(path: str) -> str:
    """An array's own name: "u" for "run/u", and "xs2" for the cell "xs/2"."""
    *groups, name = path.split("/")
    return groups[-1] + name if groups and name.isdigit() else name


def squeezed(array: xr.Variable) -> xr.Variable:
    return array.isel({dim: 0 for dim, size in array.sizes.items() if size == 1})


def coordinate_vectors(arrays: Arrays) -> Arrays:
    """The arrays that could be coordinates, as vectors: monotone ones, and meshgrids named like an axis."""
    vectors = {}
    for name, array in arrays.items():
        array = squeezed(array)
        if array.dtype.kind not in "iufM" or array.ndim == 0:
            continue
        if array.ndim == 1:
            values = array.values
            if np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1]):
                vectors[name] = array
        elif axis_meant_by(leaf(name)) and (mesh := mesh_line(array)) is not None:
            vectors[name] = mesh[1]
    return vectors


def mesh_line(array: xr.Variable) -> tuple[int, xr.Variable] | None:
    """The one axis along which a meshgrid varies, and its values there. Only a few lines are read."""
    varying = []
    for position, dim in enumerate(array.dims):
        lines = [
            array.isel({other: int(share * (array.sizes[other] - 1)) for other in array.dims if other != dim})
            for share in _MESH_PROBES
        ]
        values = np.array([line.values for line in lines])
        if np.any(values != values[:, :1]):
            if np.any(values != values[0]):
                return None
            varying.append((position, lines[0]))
    return varying[0] if len(varying) == 1 else None


def nearest_vector(path: str, axis: str, names: list[str], vectors: Arrays) -> str | None:
    """Of several vectors for one axis, the one in the field's own group, then the one with the plain name."""
    if not names:
        return None
    groups = path.split("/")[:-1]
    rank = {name: (len(commonprefix([groups, name.split("/")[:-1]])), leaf(name) == axis) for name in names}
    best = [name for name in names if rank[name] == max(rank.values())]
    if any(not np.array_equal(vectors[name].values, vectors[best[0]].values) for name in best[1:]):
        raise InputError(
            f"{listed(best)} could each be the coordinate {axis}, and they differ. Keep only one in the file."
        )
    return best[0]
