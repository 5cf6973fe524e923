"""The layouts in which py-pde, PDEBench and The Well keep their output in HDF5, with unlabelled axes."""

import json
import re
from typing import Any

import numpy as np
import xarray as xr

from symid.data.axis_inference import Arrays
from symid.data.names import RUN, TIME, default_field_names, field_names, note_left_out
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


def py_pde_run(arrays: Arrays, text: str, written: int | None) -> xr.Dataset:
    """Read the written frames of py-pde, given its `field_attributes`. Fields without a label are u, v, w."""
    settings = json.loads(text)
    members = _entry(settings, "fields") or [settings]
    centres, times = _cell_centres(_entry(members[0], "grid")), arrays["times"].values
    data, times, fields, start = arrays["data"][:written], times[:written], Arrays(), 0
    labels = [_entry(member, "label") for member in members]
    spare = (name for name in default_field_names(len(members)) if name not in labels)
    names = field_names([label or next(spare) for label in labels], centres)
    for name, member in zip(names, members, strict=True):
        rank = _RANKS[_entry(member, "class")]
        values, size = data, len(centres) ** rank
        if "fields" in settings:
            values, start = data[:, slice(start, start + size) if rank else start], start + size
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
            # Its generator of two reacting species stores rows of y. That of shallow water stores x first.
            order = (TIME, "y", "x") if len(fields) == 2 and "y" in points else points
            runs.append(_pdebench_dataset(fields, {axis: points[axis] for axis in order}, []))
    return runs


def runs_of_the_well(arrays: Arrays, space: list[str], notes: list[str]) -> list[xr.Dataset]:
    """Read The Well's fields of each tensor rank, which are stored over (run, t, *space, *components)."""
    points = {TIME: arrays["dimensions/time"], **{axis: arrays[f"dimensions/{axis}"] for axis in space}}
    shape, fields, others = tuple(vector.shape[-1] for vector in points.values()), {}, []
    for path, array in arrays.items():
        if match := re.fullmatch(r"t([012])_fields/([^/]+)", path):
            if array.shape[1 : array.ndim - int(match[1])] == shape:
                fields[match[2]] = rename_dims(
                    array, [RUN, *points, *(f"dim_{n}" for n in range(int(match[1])))]
                )
            elif array.ndim > 1:
                others.append(match[2])
    note_left_out(notes, others)
    return [
        unindexed(
            {
                part: values
                for name in fields
                for part, values in split_components(name, fields[name][run]).items()
            },
            {
                axis: plain_variable([axis], (v[run] if v.ndim > 1 else v).values)
                for axis, v in points.items()
            },
        )
        for run in range(int(arrays["n_trajectories"].values))
    ]
