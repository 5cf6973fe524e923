"""Nikon's ND2, Zeiss' CZI and Leica's LIF, through the extra `symid[microscopy]`."""

from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.formats.extras import from_extra
from symid.data.formats.frames import CHANNEL, COLOUR, Scale, Stack, axes_of_letters, fields_of_stack
from symid.data.names import TIME, excerpt
from symid.data.options import ReadOptions
from symid.data.variables import PartKey, lazy_variable, part_of_planes, plain_variable

_MICROMETRES = 1e6  # in a metre


def _library(module: str) -> Any:
    return from_extra(module, "microscopy", "Reading ND2, CZI and LIF")


def _nd2(path: Path, notes: list[str]) -> Iterator[Stack]:
    with _library("nd2").ND2File(path) as file:
        values, scales = plain_variable(axes_of_letters(list(file.sizes)), np.array(file.asarray())), {}
        channels = file.metadata.channels or []
        if channels:
            known = zip("xyz", file.voxel_size(), channels[0].volume.axesCalibrated, strict=True)
            scales = {axis: Scale(step, "µm") for axis, step, is_calibrated in known if is_calibrated}
        if TIME in values.dims and channels:
            firsts = {index.get("T"): frame for frame, index in reversed(list(enumerate(file.loop_indices)))}
            stamps = [file.frame_metadata(firsts[n]).channels[0].time.relativeTimeMs for n in sorted(firsts)]
            scales[TIME] = Scale(1.0, "s", points=[stamp / 1000 for stamp in stamps[: values.sizes[TIME]]])
    yield Stack(values, scales, [channel.channel.name for channel in channels])


def _czi_planes(
    path: Path, scene: int | None, shape: tuple[int, ...], dtype: Any, key: PartKey
) -> NDArray[Any]:
    with _library("pylibCZIrw.czi").open_czi(str(path)) as file:
        starts = [file.total_bounding_box.get(letter, (0, 1))[0] for letter in "TCZ"]

        def plane(index: tuple[int, ...]) -> NDArray[Any]:
            place = {letter: start + own for letter, start, own in zip("TCZ", starts, index, strict=True)}
            return file.read(plane=place, scene=scene)[..., ::-1]  # its colours are blue, green and red

        return part_of_planes(plane, len(starts), shape, dtype, key)


def _entry(tree: Any, *keys: str) -> Any:
    return reduce(lambda node, key: node.get(key) if isinstance(node, dict) else None, keys, tree)


def _entries(tree: Any, *keys: str) -> list[Any]:
    found = _entry(tree, *keys)
    return found if isinstance(found, list) else [found] if found else []


def _czi(path: Path, notes: list[str]) -> Iterator[Stack]:
    with _library("pylibCZIrw.czi").open_czi(str(path)) as file:
        about = _entry(file.metadata, "ImageDocument", "Metadata")
        sizes = [int(np.ptp(file.total_bounding_box.get(letter, (0, 1)))) for letter in "TCZ"]
        firsts = {scene: file.read(scene=scene) for scene in file.scenes_bounding_rectangle or [None]}
    scales = {
        one["@Id"].lower(): Scale(float(one["Value"]) * _MICROMETRES, "µm")
        for one in _entries(about, "Scaling", "Items", "Distance")
        if float(one.get("Value") or 0)
    }
    dimensions = _entry(about, "Information", "Image", "Dimensions")
    if interval := float(_entry(dimensions, "T", "Positions", "Interval", "Increment") or 0):
        scales[TIME] = Scale(interval, "s")
    names = [one.get("@Name", "") for one in _entries(dimensions, "Channels", "Channel")]
    for scene, first in firsts.items():
        shape = (*sizes, *first.shape)
        part = partial(_czi_planes, path, scene, shape, first.dtype)
        yield Stack(
            lazy_variable((TIME, CHANNEL, "z", "y", "x", COLOUR), part, shape, first.dtype), scales, names
        )


def _lif(path: Path, notes: list[str]) -> Iterator[Stack]:
    """Its lengths are in metres, and its times in seconds.

    A project also holds snapshots, which are no runs.
    """
    with _library("liffile").LifFile(path) as file:
        has_movies = any(image.sizes.get("T", 1) > 1 for image in file.images)
        for image in file.images:
            if has_movies and image.sizes.get("T", 1) < 2:
                notes.append(f"Left out: the single frame {excerpt(image.name)}.")
                continue
            points = {
                letter.lower(): np.asarray(own) for letter, own in image.coords.items() if letter in "TXYZ"
            }
            scales = {
                axis: Scale(
                    1.0, "s" if axis == TIME else "µm", points=own * (1 if axis == TIME else _MICROMETRES)
                )
                for axis, own in points.items()
                if np.ptp(own)
            }
            yield Stack(plain_variable(axes_of_letters(image.dims), image.asarray()), scales)


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    stacks = {".nd2": _nd2, ".czi": _czi, ".lif": _lif}[path.suffix.lower()](path, notes)
    return [fields_of_stack(stack, options, notes) for stack in stacks]
