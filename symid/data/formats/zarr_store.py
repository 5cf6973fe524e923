"""Zarr stores, written by xarray, as OME-Zarr, or holding plain arrays. Values stay on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from natsort import natsorted

from symid.data.axis_inference import AXIS_LABELS
from symid.data.conventions import decoded, decoded_dataset
from symid.data.formats.frames import Scale, Stack, axes_of_letters, fields_of_stack
from symid.data.groups import as_lone_field, runs_of_groups
from symid.data.names import excerpt
from symid.data.options import ReadOptions
from symid.data.series import runs_of_arrays
from symid.data.unlabelled import BARE, placeholder_dims
from symid.data.variables import lazy_variable
from symid.errors import InputError


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    # A consolidated copy of the metadata could differ from what is checked here, so it is never used.
    if (path / ".zarray").exists() or not isinstance(zarr.open(path, mode="r"), zarr.Group):
        arrays = {BARE: zarr.open_array(path, mode="r")}
    else:
        members = zarr.open_group(path, mode="r", use_consolidated=False).members(max_depth=None)
        arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
    for name, array in arrays.items():
        metadata = array.metadata.to_dict()
        if any("pickle" in str(metadata.get(key)).lower() for key in ("filters", "compressor", "codecs")):
            raise InputError(
                f"{excerpt(name)} is stored with the pickle codec, and symid never unpickles. "
                "Save the store with numeric arrays alone."
            )
    if images := {} if BARE in arrays else _images(zarr.open_group(path, mode="r", use_consolidated=False)):
        return [fields_of_stack(_stack(arrays, *image), options, notes) for image in images.items()]
    if BARE in arrays or not all(len(_axis_labels(array)) == array.ndim for array in arrays.values()):
        return runs_of_arrays({name: _variable(array) for name, array in arrays.items()}, options, notes)
    raw: Any = dict.fromkeys(
        ("consolidated", "cache", "mask_and_scale", "decode_times", "decode_timedelta"), False
    )
    groups = xr.open_groups(path, engine="zarr", **raw)
    for variable in (one for group in groups.values() for one in group.variables.values()):
        # Zarr 2 gives every array a fill value, which is 0 unless one was chosen.
        if np.array_equal(variable.attrs.get("_FillValue", 1), 0) and "scale_factor" not in variable.attrs:
            del variable.attrs["_FillValue"]
    runs = runs_of_groups({name: decoded_dataset(own) for name, own in groups.items()}, options, notes)
    return [as_lone_field(run, options) for run in runs] if any("/" in name for name in arrays) else runs


def _images(root: zarr.Group) -> dict[str, dict[str, Any]]:
    """By path, the metadata of each OME-Zarr image. A plate has one for each well, and labels are none."""
    groups = {"": root, **dict(root.members(max_depth=None))}
    every: Any = {name: dict(own.attrs).get("ome", dict(own.attrs)) for name, own in groups.items()}
    return {
        name: every[name]
        for name in natsorted(every)
        if "multiscales" in every[name] and "labels/" not in name
    }


def _stack(arrays: dict[str, Any], path: str, image: dict[str, Any]) -> Stack:
    """Its finest level. Before version 0.3 the axes were always the same five."""
    pyramid = image["multiscales"][0]
    axes = [own if isinstance(own, dict) else {"name": own} for own in pyramid.get("axes", "tczyx")]
    kinds = {"time": "T", "channel": "C"}
    dims = axes_of_letters([kinds.get(axis.get("type", ""), axis["name"].upper()) for axis in axes])
    finest, steps, origins = pyramid["datasets"][0], np.ones(len(dims)), np.zeros(len(dims))
    for move in (*finest.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())):
        steps, origins = (
            steps * move.get("scale", 1),
            origins * move.get("scale", 1) + move.get("translation", 0),
        )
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
    variable = lazy_variable(placeholder_dims(array.ndim), array.__getitem__, array.shape, array.dtype)
    variable.attrs = dict(array.attrs) | ({AXIS_LABELS: labels} if (labels := _axis_labels(array)) else {})
    return decoded(variable)
