"""HDF5, with arrays in any group or behind links, and with their attached scales. Values stay on disk."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (it registers Blosc, Zstd and other filters)
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.axis_inference import AXIS_LABELS, Arrays, leaf
from symid.data.conventions import decoded
from symid.data.formats import netcdf
from symid.data.formats.solvers import pdebench_runs, py_pde_run, with_components
from symid.data.groups import as_lone_field, runs_of_groups
from symid.data.labelled import fields_of_dataset
from symid.data.names import excerpt
from symid.data.options import ReadOptions
from symid.data.series import runs_of_arrays
from symid.data.unlabelled import loose_array, placeholder_dims
from symid.data.variables import PartKey, lazy_variable, plain_variable, unindexed, with_dims
from symid.errors import InputError

_COMPLEX_PARTS = (("real", "imag"), ("re", "im"))
_OWN_ATTRIBUTES = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "CLASS", "NAME")


def _nodes(group: h5py.Group, path: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Unlike h5py's own visit, this follows links."""
    yield path, group
    for key in group:
        if (node := group.get(key)) is None:
            link = group.get(key, getlink=True)
            target = getattr(link, "filename", None) or link.path
            raise InputError(
                f"{excerpt(key)} is a link to {excerpt(target)}, which is missing. Put it in place."
            )
        if node.id not in seen:
            seen.add(node.id)
            name = f"{path}/{key}".lstrip("/")
            yield from _nodes(node, name, seen) if isinstance(node, h5py.Group) else [(name, node)]


def _attributes(node: Any) -> dict[str, Any]:
    own = {key: node.attrs[key] for key in node.attrs if key not in _OWN_ATTRIBUTES}
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in own.items()
    }


def _as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    names = values.dtype.names
    is_complex = names and tuple(map(str.lower, names)) in _COMPLEX_PARTS
    return values[names[0]] + 1j * values[names[1]] if names and is_complex else values


def _read_part(path: Path, name: str, key: PartKey) -> NDArray[Any]:
    with h5py.File(path, "r") as file:
        return _as_numbers(np.asarray(file[name][key]))


def _variable(path: Path, name: str, dataset: h5py.Dataset) -> xr.Variable:
    dtype = _as_numbers(np.zeros(0, dataset.dtype)).dtype
    variable = lazy_variable(
        placeholder_dims(dataset.ndim), partial(_read_part, path, name), dataset.shape, dtype
    )
    labels = [axis.label for axis in dataset.dims]
    variable.attrs = _attributes(dataset) | ({AXIS_LABELS: labels} if labels and all(labels) else {})
    if dataset.dtype.kind in "iuf" and dataset.fillvalue:
        variable.attrs.setdefault("_FillValue", dataset.fillvalue)
    return decoded(variable)


def _scaled(
    dataset: h5py.Dataset, variable: xr.Variable
) -> tuple[xr.Variable, dict[str, xr.Variable]] | None:
    """Under its axes' names, with coordinates, if scales are attached to all axes but a vector's."""
    dims, coordinates = list(map(str, variable.dims)), {}
    for place, axis in enumerate(dataset.dims):
        scales = dict(axis.items())
        # Dedalus also attaches the iteration and the time on the wall.
        if (scale := scales.get("sim_time", next(iter(scales.values()), None))) is not None:
            dims[place] = (
                axis.label if axis.label not in ("", *dims) else f"{next(iter(scales)) or leaf(scale.name)}"
            )
            dims[place] += str(place) * (dims.count(dims[place]) > 1)
            if scale.shape == (dataset.shape[place],):
                coordinates[dims[place]] = decoded(
                    plain_variable([dims[place]], scale[()], _attributes(scale))
                )
        elif axis.label:
            dims[place] = axis.label + str(place) * (axis.label in dims)
    unnamed = [size for dim, size in zip(dims, dataset.shape, strict=True) if dim in variable.dims]
    is_labelled = coordinates and (not unnamed or (dataset.dims[0].label and max(unnamed) <= 3))
    return (with_dims(variable, dims), coordinates) if is_labelled else None


def _groups(
    scaled: dict[str, tuple[xr.Variable, dict[str, xr.Variable]]], arrays: Arrays
) -> dict[str, xr.Dataset]:
    """An axis without a scale takes the vector of its name."""
    groups: dict[str, tuple[dict[str, xr.Variable], dict[str, xr.Variable]]] = {}
    for name, (variable, coordinates) in scaled.items():
        fields, points = groups.setdefault(name.rpartition("/")[0], ({}, {}))
        single = {dim: 0 for dim, size in variable.sizes.items() if size == 1 and dim != variable.dims[0]}
        fields |= with_components(leaf(name), variable.isel(single))
        points |= {dim: own for dim, own in coordinates.items() if dim not in single}
        for other, own in arrays.items():
            if own.shape == (variable.sizes.get(leaf(other)),):
                points.setdefault(leaf(other), with_dims(own, [leaf(other)]))
    return {path: unindexed(*own) for path, own in groups.items()}


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    arrays, scaled = Arrays(), dict[str, Any]()
    with h5py.File(path, "r") as file:
        is_netcdf, settings = "_NCProperties" in file.attrs, file.attrs.get("field_attributes")
        for name, node in () if is_netcdf else _nodes(file, "", {file.id}):
            if isinstance(node, h5py.Dataset) and node.shape is not None:
                arrays[name] = _variable(path, name, node)
                scaled |= {name: own} if (own := _scaled(node, arrays[name])) else {}
            for key in node.attrs:  # steps and coordinates are often saved as attributes
                if node.attrs.get_id(key).dtype.kind in "iuf" and not key.startswith("_"):
                    arrays[f"{name}/{key}".lstrip("/")] = loose_array(node.attrs[key])
    if is_netcdf:
        return netcdf.read(path, options, notes)
    if runs := [py_pde_run(arrays, settings)] if settings else pdebench_runs(arrays):
        return [fields_of_dataset(run, options, notes) for run in runs]
    groups = _groups(scaled, arrays)
    if scaled and {leaf(name) for name in options.fields} <= {n for own in groups.values() for n in own}:
        return [as_lone_field(run, options) for run in runs_of_groups(groups, options, notes)]
    return runs_of_arrays(arrays, options, notes)
