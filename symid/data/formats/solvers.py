"""The layouts in which py-pde and PDEBench keep their output in HDF5. Neither labels its axes there."""

import json
from typing import Any

import numpy as np
import xarray as xr

from symid.data.axis_inference import Arrays
from symid.data.names import RUN, TIME
from symid.data.variables import plain_variable, unindexed, with_dims
from symid.errors import InputError

_COMPONENT = "dim_component"
_RANKS = {"ScalarField": 0, "VectorField": 1, "Tensor2Field": 2}


def with_components(name: str, variable: xr.Variable) -> dict[str, xr.Variable]:
    """A field for each component along the axes that have no name: ux and uy for a vector u in x and y."""
    unnamed = [dim for dim in variable.dims if str(dim).startswith("dim_")]
    if not unnamed:
        return {name: variable}
    space, size = [str(dim) for dim in variable.dims[1:] if dim not in unnamed], variable.sizes[unnamed[0]]
    ends = space if len(space) == size else [str(place + 1) for place in range(size)]
    parts = (
        with_components(name + end, variable.isel({unnamed[0]: place})) for place, end in enumerate(ends)
    )
    return {key: own for part in parts for key, own in part.items()}


def _entry(settings: dict[str, Any], key: str) -> Any:
    """Each entry is JSON within JSON."""
    return json.loads(settings[key]) if key in settings else None


def _cell_centres(grid: dict[str, Any]) -> dict[str, xr.Variable]:
    axes, bounds = "xyz", grid.get("bounds") or [(0, size) for size in grid["shape"]]
    if "radius" in grid:
        axes, bounds = "rz", [np.append(0, grid["radius"])[-2:], grid.get("bounds_z")]
    edges = (
        np.linspace(ends[0], ends[1], size + 1) for ends, size in zip(bounds, grid["shape"], strict=False)
    )
    return {
        axis: plain_variable([axis], (own[1:] + own[:-1]) / 2) for axis, own in zip(axes, edges, strict=False)
    }


def py_pde_run(arrays: Arrays, text: str) -> xr.Dataset:
    """From its `field_attributes`. Fields go by their labels, or are u, v and w."""
    settings = json.loads(text)
    members = _entry(settings, "fields") or [settings]
    centres, times = _cell_centres(_entry(members[0], "grid")), arrays["times"].values
    data, fields, start = arrays["data"], Arrays(), 0
    for number, member in enumerate(members):
        name, rank = (
            _entry(member, "label") or ("uvw"[number] if len(members) <= 3 else f"u{number + 1}"),
            _RANKS[_entry(member, "class")],
        )
        own, count = data, len(centres) ** rank
        if "fields" in settings:
            own, start = data[:, slice(start, start + count) if rank else start], start + count
        inner = [f"{_COMPONENT}{place}" for place in range(own.ndim - 1 - len(centres))]
        fields |= with_components(name, with_dims(own, [TIME, *inner, *centres]))
    if start not in (0, data.shape[1]):
        raise InputError(
            "A collection with vectors on a curved grid cannot be read. Store its fields one by one."
        )
    return unindexed(fields, centres | {TIME: plain_variable([TIME], times)})


def _bench(fields: Arrays, points: Arrays, lead: list[str]) -> xr.Dataset:
    """Its times may have one more at the end than there are frames."""
    dims = [*lead, *points]
    named = {name: with_dims(own, dims) for name, own in fields.items()}
    sizes = next(iter(named.values())).sizes
    return unindexed(named, {a: plain_variable([a], own.values[: sizes[a]]) for a, own in points.items()})


def pdebench_runs(arrays: Arrays) -> list[xr.Dataset]:
    """Arrays over (sample, t, x, y, z), or a group for each sample with its fields along a last axis."""
    axes = (TIME, "x", "y", "z")
    points = {axis: arrays[name] for axis in axes if (name := f"{axis}-coordinate") in arrays}
    fields = {name: own for name, own in arrays.items() if own.ndim == 1 + len(points)}
    if len(points) > 1 and TIME in points and fields:
        return [
            _bench({"u" if name == "tensor" else name: own for name, own in fields.items()}, points, [RUN])
        ]
    runs = []
    for group in sorted(name.removesuffix("/data") for name in arrays if name.endswith("/data")):
        points = {axis: arrays[name] for axis in axes if (name := f"{group}/grid/{axis}") in arrays}
        data = arrays[f"{group}/data"]
        if TIME in points and data.ndim == 1 + len(points) and data.shape[-1] <= 3:
            runs.append(_bench({"uvw"[n]: data[..., n] for n in range(data.shape[-1])}, points, []))
    return runs
