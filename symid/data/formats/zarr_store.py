"""Zarr stores, written by xarray, as OME-Zarr, or holding plain arrays. Values stay on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from natsort import natsorted

from symid.data.conventions import UNDECODED, decode_dataset
from symid.data.formats.frames import Scale, Stack, axes_of_letters, fields_of_stack
from symid.data.groups import rename_lone_field, runs_of_groups
from symid.data.names import excerpt
from symid.data.options import ReadOptions
from symid.data.series import runs_of_arrays
from symid.data.unlabelled import BARE, lazy_loose_array
from symid.data.variables import lazy_variable
from symid.errors import InputError


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    # A consolidated copy of the metadata could differ from what is checked here, so it is never used.
    if (path / ".zarray").exists() or not isinstance(zarr.open(path, mode="r"), zarr.Group):
        nodes: dict[str, Any] = {BARE: zarr.open_array(path, mode="r")}
    else:
        root = zarr.open_group(path, mode="r", use_consolidated=False)
        nodes = {"": root, **dict(root.members(max_depth=None))}
    arrays = {name: node for name, node in nodes.items() if isinstance(node, zarr.Array)}
    for name, array in arrays.items():
        metadata = array.metadata.to_dict()
        if any("pickle" in str(metadata.get(key)).lower() for key in ("filters", "compressor", "codecs")):
            raise InputError(
                f"{excerpt(name)} is stored with the pickle codec, and symid never unpickles. "
                "Save the store with numeric arrays alone."
            )
    if images := _find_images(nodes):
        return [fields_of_stack(_read_image(arrays, *image), options, notes) for image in images.items()]
    if BARE in arrays or not all(len(_axis_labels(array)) == array.ndim for array in arrays.values()):
        return runs_of_arrays({name: _variable(array) for name, array in arrays.items()}, options, notes)
    groups = xr.open_groups(path, engine="zarr", consolidated=False, **UNDECODED)
    for variable in (member for group in groups.values() for member in group.variables.values()):
        # Zarr 2 gives every array a fill value, which is 0 unless one was chosen.
        if np.array_equal(variable.attrs.get("_FillValue", 1), 0) and "scale_factor" not in variable.attrs:
            del variable.attrs["_FillValue"]
    runs = runs_of_groups({name: decode_dataset(group) for name, group in groups.items()}, options, notes)
    return [rename_lone_field(run, options) for run in runs] if any("/" in name for name in arrays) else runs


def _find_images(nodes: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Find the metadata of each OME-Zarr image, by path. A plate has one for each well, and labels none."""
    metadata = {path: nodes[path].attrs.get("ome", dict(nodes[path].attrs)) for path in natsorted(nodes)}
    return {
        path: entry for path, entry in metadata.items() if "multiscales" in entry and "labels/" not in path
    }


def _read_image(arrays: dict[str, Any], path: str, image: dict[str, Any]) -> Stack:
    """Read the finest level of an OME-Zarr image. Before version 0.3 its axes were always t, c, z, y, x."""
    pyramid = image["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")]
    kinds = {"time": "T", "channel": "C"}
    dims = axes_of_letters([kinds.get(axis.get("type", ""), axis["name"].upper()) for axis in axes])
    finest, steps, origins = pyramid["datasets"][0], np.ones(len(dims)), np.zeros(len(dims))
    for move in (*finest.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())):
        steps = steps * move.get("scale", 1)
        origins = origins * move.get("scale", 1) + move.get("translation", 0)
    scales = {
        dim: Scale(step, axis.get("unit", ""), origin)
        for dim, axis, step, origin in zip(dims, axes, steps.tolist(), origins.tolist(), strict=True)
        if "unit" in axis or step != 1
    }
    array = arrays[f"{path}/{finest['path']}".lstrip("/")]
    names = [channel.get("label", "") for channel in image.get("omero", {}).get("channels", ())]
    return Stack(lazy_variable(dims, array.__getitem__, array.shape, array.dtype), scales, names)


def _axis_labels(array: Any) -> list[str]:
    labels = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return list(labels) if all(labels) else []


def _variable(array: Any) -> xr.Variable:
    return lazy_loose_array(
        array.__getitem__, array.shape, array.dtype, dict(array.attrs), _axis_labels(array)
    )
