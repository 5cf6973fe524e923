"""Nikon's ND2, Zeiss' CZI and Leica's LIF, through the extra `symid[microscopy]`."""

from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.formats.extras import from_extra
from symid.data.formats.frames import CHANNEL, COLOUR, Scale, Stack, as_list, axes_of_letters, fields_of_stack
from symid.data.names import TIME, excerpt
from symid.data.options import ReadOptions
from symid.data.variables import PartKey, lazy_variable, plain_variable, read_planes

_MICROMETRES = 1e6  # in a metre


def _import_reader(module: str) -> Any:
    return from_extra(module, "microscopy", "Reading ND2, CZI and LIF")


def _read_nd2(path: Path, notes: list[str]) -> Iterator[Stack]:
    with _import_reader("nd2").ND2File(path) as file:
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


def _read_czi_part(
    path: Path, scene: int | None, shape: tuple[int, ...], dtype: Any, key: PartKey
) -> NDArray[Any]:
    with _import_reader("pylibCZIrw.czi").open_czi(str(path)) as file:
        starts = [file.total_bounding_box.get(letter, (0, 1))[0] for letter in "TCZ"]

        def plane(index: tuple[int, ...]) -> NDArray[Any]:
            place = {
                letter: start + offset for letter, start, offset in zip("TCZ", starts, index, strict=True)
            }
            return file.read(plane=place, scene=scene)[..., ::-1]  # its colours are blue, green and red

        return read_planes(plane, len(starts), shape, dtype, key)


def _look_up(tree: Any, *keys: str) -> Any:
    return reduce(lambda node, key: node.get(key) if isinstance(node, dict) else None, keys, tree)


def _read_czi(path: Path, notes: list[str]) -> Iterator[Stack]:
    with _import_reader("pylibCZIrw.czi").open_czi(str(path)) as file:
        about = _look_up(file.metadata, "ImageDocument", "Metadata")
        sizes = [int(np.ptp(file.total_bounding_box.get(letter, (0, 1)))) for letter in "TCZ"]
        firsts = {scene: file.read(scene=scene) for scene in file.scenes_bounding_rectangle or [None]}
    scales = {
        distance["@Id"].lower(): Scale(float(distance["Value"]) * _MICROMETRES, "µm")
        for distance in as_list(_look_up(about, "Scaling", "Items", "Distance"))
        if float(distance.get("Value") or 0)
    }
    dimensions = _look_up(about, "Information", "Image", "Dimensions")
    if interval := float(_look_up(dimensions, "T", "Positions", "Interval", "Increment") or 0):
        scales[TIME] = Scale(interval, "s")
    if offsets := _look_up(dimensions, "T", "Positions", "List", "Offsets"):
        scales[TIME] = Scale(1.0, "s", points=list(map(float, offsets.split()))[: sizes[0]])
    names = [channel.get("@Name", "") for channel in as_list(_look_up(dimensions, "Channels", "Channel"))]
    for scene, first in firsts.items():
        shape = (*sizes, *first.shape)
        part = partial(_read_czi_part, path, scene, shape, first.dtype)
        values = lazy_variable((TIME, CHANNEL, "z", "y", "x", COLOUR), part, shape, first.dtype)
        yield Stack(values, scales, names)


def _read_lif(path: Path, notes: list[str]) -> Iterator[Stack]:
    """Read the movies of a Leica project, whose lengths are in metres. Snapshots beside them are no runs."""
    with _import_reader("liffile").LifFile(path) as file:
        has_movies = any(image.sizes.get("T", 1) > 1 for image in file.images)
        for image in file.images:
            if has_movies and image.sizes.get("T", 1) < 2:
                notes.append(f"Left out: the single frame {excerpt(image.name)}.")
                continue
            scales = {}
            for letter, points in image.coords.items():
                if letter in "TXYZ" and np.ptp(points):
                    unit, factor = ("s", 1) if letter == "T" else ("µm", _MICROMETRES)
                    scales[letter.lower()] = Scale(1.0, unit, points=factor * points)
            yield Stack(plain_variable(axes_of_letters(image.dims), image.asarray()), scales)


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    stacks = {".nd2": _read_nd2, ".czi": _read_czi, ".lif": _read_lif}[path.suffix.lower()](path, notes)
    return [fields_of_stack(stack, options, notes) for stack in stacks]
