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

from symid.data.axis_inference import Arrays, base_name
from symid.data.conventions import decode_variable
from symid.data.formats import netcdf
from symid.data.formats.solvers import pdebench_runs, py_pde_run, runs_of_the_well, split_components
from symid.data.groups import rename_lone_field, runs_of_groups
from symid.data.labelled import fields_of_dataset
from symid.data.names import excerpt
from symid.data.options import ReadOptions
from symid.data.series import runs_of_arrays
from symid.data.unlabelled import lazy_loose_array, loose_array
from symid.data.variables import PartKey, plain_variable, rename_dims, unindexed
from symid.errors import InputError

_COMPLEX_PARTS = (("real", "imag"), ("re", "im"))
_SCALE_ATTRIBUTES = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "CLASS", "NAME")


def _walk(group: h5py.Group, path: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each node under a group with its path. Unlike h5py's `visit`, this follows links."""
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
            yield from _walk(node, name, seen) if isinstance(node, h5py.Group) else [(name, node)]


def _attributes(node: Any) -> dict[str, Any]:
    pairs = ((key, node.attrs[key]) for key in node.attrs if key not in _SCALE_ATTRIBUTES)
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in pairs
    }


def _as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    names = values.dtype.names
    is_complex = names and tuple(map(str.lower, names)) in _COMPLEX_PARTS
    return values[names[0]] + 1j * values[names[1]] if names and is_complex else values


def _read_part(path: Path, name: str, key: PartKey) -> NDArray[Any]:
    with h5py.File(path, "r") as file:
        return _as_numbers(np.asarray(file[name][key]))


def _variable(path: Path, name: str, dataset: h5py.Dataset) -> xr.Variable:
    dtype, attrs = _as_numbers(np.zeros(0, dataset.dtype)).dtype, _attributes(dataset)
    if dataset.dtype.kind in "iuf" and dataset.fillvalue:
        attrs.setdefault("_FillValue", dataset.fillvalue)
    labels = [axis.label for axis in dataset.dims]
    return lazy_loose_array(partial(_read_part, path, name), dataset.shape, dtype, attrs, labels)


def _attach_scales(dataset: h5py.Dataset, variable: xr.Variable) -> tuple[xr.Variable, Arrays] | None:
    """Name a variable's axes and read their coordinates, if all axes but a vector's have dimension scales."""
    dims, coordinates = list(map(str, variable.dims)), {}
    for place, axis in enumerate(dataset.dims):
        scales = dict(axis.items())
        # Dedalus also attaches the iteration and the time on the wall.
        if (scale := scales.get("sim_time", next(iter(scales.values()), None))) is not None:
            name = (
                axis.label if axis.label not in ("", *dims) else next(iter(scales)) or base_name(scale.name)
            )
            dims[place] = name = name + str(place) * (name in dims)
            if scale.shape == (dataset.shape[place],):
                coordinates[name] = decode_variable(plain_variable([name], scale[()], _attributes(scale)))
        elif axis.label:
            dims[place] = axis.label + str(place) * (axis.label in dims)
    unnamed = [size for dim, size in zip(dims, dataset.shape, strict=True) if dim in variable.dims]
    is_labelled = coordinates and (not unnamed or (dataset.dims[0].label and max(unnamed) <= 3))
    return (rename_dims(variable, dims), coordinates) if is_labelled else None


def _group_by_path(scaled: dict[str, tuple[xr.Variable, Arrays]], arrays: Arrays) -> dict[str, xr.Dataset]:
    """Gather the arrays with scales into a Dataset for each group. A bare axis takes its namesake vector."""
    groups: dict[str, tuple[Arrays, Arrays]] = {}
    for name, (variable, coordinates) in scaled.items():
        fields, points = groups.setdefault(name.rpartition("/")[0], ({}, {}))
        single = {dim: 0 for dim, size in variable.sizes.items() if size == 1 and dim != variable.dims[0]}
        fields |= split_components(base_name(name), variable.isel(single))
        points |= {dim: vector for dim, vector in coordinates.items() if dim not in single}
        for other, vector in arrays.items():
            if vector.shape == (variable.sizes.get(base_name(other)),):
                points.setdefault(base_name(other), rename_dims(vector, [base_name(other)]))
    return {path: unindexed(*contents) for path, contents in groups.items()}


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    arrays, scaled = Arrays(), dict[str, Any]()
    with h5py.File(path, "r") as file:
        is_netcdf, settings = "_NCProperties" in file.attrs, file.attrs.get("field_attributes")
        written = file.attrs.get("data_length")
        space = list(file["dimensions"].attrs.get("spatial_dims", ())) if "t0_fields" in file else []
        for name, node in () if is_netcdf else _walk(file, "", {file.id}):
            if isinstance(node, h5py.Dataset) and node.shape is not None:
                arrays[name] = _variable(path, name, node)
                if labelled := _attach_scales(node, arrays[name]):
                    scaled[name] = labelled
            for key in node.attrs:  # steps and coordinates are often saved as attributes
                if node.attrs.get_id(key).dtype.kind in "iuf" and not key.startswith("_"):
                    arrays[f"{name}/{key}".lstrip("/")] = loose_array(node.attrs[key])
    if is_netcdf:
        return netcdf.read(path, options, notes)
    runs = runs_of_the_well(arrays, space, notes) if space else pdebench_runs(arrays)
    if runs := [py_pde_run(arrays, settings, written and int(written))] if settings else runs:
        return [fields_of_dataset(run, options, notes) for run in runs]
    groups = _group_by_path(scaled, arrays)
    if scaled and {base_name(name) for name in options.fields} <= set().union(*groups.values()):
        return [rename_lone_field(run, options) for run in runs_of_groups(groups, options, notes)]
    return runs_of_arrays(arrays, options, notes)
