"""The layouts in which py-pde and PDEBench keep their output in HDF5. Neither labels its axes there."""

import json
from typing import Any

import numpy as np
import xarray as xr

from symid.data.axis_inference import Arrays
from symid.data.names import RUN, TIME
from symid.data.variables import plain_variable, rename_dims, unindexed
from symid.errors import InputError

_COMPONENT = "dim_component"
_RANKS = {"ScalarField": 0, "VectorField": 1, "Tensor2Field": 2}


def split_components(name: str, variable: xr.Variable) -> dict[str, xr.Variable]:
    """Split a variable into a field for each component along its unnamed axes: ux and uy for a vector u."""
    unnamed = [dim for dim in variable.dims if str(dim).startswith("dim_")]
    if not unnamed:
        return {name: variable}
    space, size = [str(dim) for dim in variable.dims[1:] if dim not in unnamed], variable.sizes[unnamed[0]]
    ends = space if len(space) == size else [str(place + 1) for place in range(size)]
    fields = Arrays()
    for place, end in enumerate(ends):
        fields |= split_components(name + end, variable.isel({unnamed[0]: place}))
    return fields


def _entry(settings: dict[str, Any], key: str) -> Any:
    """Decode an entry of py-pde's settings, which is JSON within JSON."""
    return json.loads(settings[key]) if key in settings else None


def _cell_centres(grid: dict[str, Any]) -> dict[str, xr.Variable]:
    axes, bounds = "xyz", grid.get("bounds") or [(0, size) for size in grid["shape"]]
    if "radius" in grid:
        axes, bounds = "rz", [np.append(0, grid["radius"])[-2:], grid.get("bounds_z")]
    centres = {}
    for axis, ends, size in zip(axes, bounds, grid["shape"], strict=False):
        edges = np.linspace(ends[0], ends[1], size + 1)
        centres[axis] = plain_variable([axis], (edges[1:] + edges[:-1]) / 2)
    return centres


def py_pde_run(arrays: Arrays, text: str) -> xr.Dataset:
    """Read py-pde's storage, given its `field_attributes`. Fields go by their labels, or are u, v and w."""
    settings = json.loads(text)
    members = _entry(settings, "fields") or [settings]
    centres, times = _cell_centres(_entry(members[0], "grid")), arrays["times"].values
    data, fields, start = arrays["data"], Arrays(), 0
    for number, member in enumerate(members):
        name = _entry(member, "label") or ("uvw"[number] if len(members) <= 3 else f"u{number + 1}")
        rank = _RANKS[_entry(member, "class")]
        values, count = data, len(centres) ** rank
        if "fields" in settings:
            values, start = data[:, slice(start, start + count) if rank else start], start + count
        inner = [f"{_COMPONENT}{place}" for place in range(values.ndim - 1 - len(centres))]
        fields |= split_components(name, rename_dims(values, [TIME, *inner, *centres]))
    if start not in (0, data.shape[1]):
        raise InputError(
            "A collection with vectors on a curved grid cannot be read. Store its fields one by one."
        )
    return unindexed(fields, centres | {TIME: plain_variable([TIME], times)})


def _pdebench_dataset(fields: Arrays, points: Arrays, leading: list[str]) -> xr.Dataset:
    """Put PDEBench's fields on their grid. It may store one time more than there are frames."""
    dims = [*leading, *points]
    named = {name: rename_dims(array, dims) for name, array in fields.items()}
    sizes = next(iter(named.values())).sizes
    coordinates = {axis: plain_variable([axis], points[axis].values[: sizes[axis]]) for axis in points}
    return unindexed(named, coordinates)


def pdebench_runs(arrays: Arrays) -> list[xr.Dataset]:
    """Read PDEBench's arrays over (sample, t, x, y, z), or its groups with the fields along a last axis."""
    axes = (TIME, "x", "y", "z")
    points = {axis: arrays[name] for axis in axes if (name := f"{axis}-coordinate") in arrays}
    fields = {name: array for name, array in arrays.items() if array.ndim == 1 + len(points)}
    if len(points) > 1 and TIME in points and fields:
        fields = {"u" if name == "tensor" else name: array for name, array in fields.items()}
        return [_pdebench_dataset(fields, points, [RUN])]
    runs = []
    for group in sorted(name.removesuffix("/data") for name in arrays if name.endswith("/data")):
        points = {axis: arrays[name] for axis in axes if (name := f"{group}/grid/{axis}") in arrays}
        data = arrays[f"{group}/data"]
        if TIME in points and data.ndim == 1 + len(points) and data.shape[-1] <= 3:
            fields = {"uvw"[n]: data[..., n] for n in range(data.shape[-1])}
            runs.append(_pdebench_dataset(fields, points, []))
    return runs
