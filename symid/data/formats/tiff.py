"""TIFF files, with the axes, calibration and time stamps that ImageJ or OME state."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr
from numpy.typing import NDArray

from symid.data.formats.frames import CHANNEL, COLOUR, PAGE, Scale, Stack, as_list, axes_of_letters
from symid.data.names import TIME, excerpt
from symid.data.variables import (
    PartKey,
    concatenate,
    lazy_variable,
    map_values,
    plain_variable,
    read_memory_map,
    read_planes,
    rename_dims,
)
from symid.errors import InputError

_NO_DATA_TAG = 42113  # GDAL's
_UNCALIBRATED = ("pixel", "pixels", "inch")  # a resolution in inches is for printing
_MOST_CHANNELS = 7
_OME_STEPS = {"x": "PhysicalSizeX", "y": "PhysicalSizeY", "z": "PhysicalSizeZ", TIME: "TimeIncrement"}
_POLYNOMIALS = range(4)  # ImageJ's numbers for calibrations of degree 1 to 4
# For each orientation tag but the usual one: whether rows and columns change places, and then which are
# reversed.
_ORIENTATIONS = {2: "x", 3: "xy", 4: "y", 5: "s", 6: "sx", 7: "sxy", 8: "sy"}


@contextmanager
def _raise_on_damage() -> Iterator[None]:
    """Raise what tifffile only logs: that a stack is cut short or lacks a file."""
    damage: list[str] = []

    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "failed to read" in record.getMessage():
            damage.append(record.getMessage())
        return False

    tifffile.logger().addFilter(refuse)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(refuse)
    if damage and (companion := re.search(r"failed to read '(.*?)'", damage[0])):
        raise InputError(
            f"Its companion {excerpt(companion[1])} is missing or damaged. Put it in the same folder."
        )
    if damage:
        raise tifffile.TiffFileError(damage[0])


def _read_pages(path: Path, number: int, key: PartKey) -> NDArray[Any]:
    with tifffile.TiffFile(path) as file:
        series = file.series[number]
        count = series.ndim - series.keyframe.ndim

        def plane(index: tuple[int, ...]) -> NDArray[Any]:
            return series.asarray(key=int(np.ravel_multi_index(index, series.shape[:count])) if index else 0)

        return read_planes(plane, count, series.shape, series.dtype, key)


def _read_series(path: Path, number: int, series: Any, stays_on_disk: bool) -> xr.Variable:
    dims = axes_of_letters(series.axes)
    if not stays_on_disk:
        return plain_variable(dims, series.asarray())
    read = partial(_read_pages, path, number)
    if series.dataoffset is not None and not series.is_multifile:
        stored = series.dtype.newbyteorder(series.parent.byteorder)
        open_map = partial(np.memmap, path, stored, "r", series.dataoffset, series.shape)
        read = partial(read_memory_map, open_map)
    return lazy_variable(dims, read, series.shape, series.dtype)


def _mask_marker(marker: float, values: NDArray[Any]) -> NDArray[Any]:
    return np.where(values == values.dtype.type(marker), np.float32("nan"), values)


def _apply_display_tags(values: xr.Variable, page: Any, is_imagej: bool) -> xr.Variable:
    """Apply the tags for holes, inversion, palette and orientation, as a viewer does.

    In ImageJ a table of colours is only for display, and the stored values are the measurement.
    """
    if tag := page.tags.get(_NO_DATA_TAG):
        values = map_values(values, partial(_mask_marker, float(tag.value)))
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not is_imagej and values.dtype.kind in "ub":
        white = values.dtype.type(2**page.bitspersample - 1)
        values = map_values(values, partial(np.bitwise_xor, white))
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not is_imagej:
        colours = page.colormap
        if not (colours & 255).any() or not (colours % 257).any():  # 8 bits, stored as 16
            colours = (colours >> 8).astype(np.uint8)
        values = concatenate([map_values(values, partial(np.take, table)) for table in colours], COLOUR)
    moves = _ORIENTATIONS.get(page.tags.valueof("Orientation", 1), "")
    if "s" in moves:
        values.dims = tuple({"x": "y", "y": "x"}.get(str(dim), dim) for dim in values.dims)
    return values.isel({axis: slice(None, None, -1) for axis in moves.removeprefix("s")})


def _calibrate_imagej(values: xr.Variable, settings: dict[str, Any], page: Any) -> Stack:
    """Apply ImageJ's calibration of the axes and of the values."""

    def text(key: str, otherwise: str) -> str:
        return re.sub(
            r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(settings.get(key, otherwise))
        )

    scales = {}
    steps = [1 / count if count else 1.0 for count in page.resolution] + [float(settings.get("spacing", 1))]
    for axis, step in zip("xyz", steps, strict=True):
        if (unit := text(f"{axis}unit", text("unit", "pixel"))) not in _UNCALIBRATED:
            scales[axis] = Scale(step, unit, -step * float(settings.get(f"{axis}origin", 0)))
    if settings.get("finterval", 0) > 0:
        scales[TIME] = Scale(float(settings["finterval"]), text("tunit", "s"))
    if settings.get("cf") in _POLYNOMIALS:
        coefficients = [float(settings.get(f"c{power}", 0)) for power in range(settings["cf"] + 2)]
        values = map_values(values, np.polynomial.Polynomial(coefficients))
        values.attrs |= {} if (unit := text("vunit", "Gray Value")) == "Gray Value" else {"units": unit}
    elif "cf" in settings:
        raise InputError(
            "Its values have a calibration that is no polynomial. In ImageJ, convert it to 32-bit."
        )
    # Only a writer that was told of no axes calls dozens of pages channels: ImageJ shows seven at most.
    if values.dims == (CHANNEL, "y", "x") and len(values) > _MOST_CHANNELS:
        values = rename_dims(values, (PAGE, "y", "x"))
    return Stack(values, scales, has_slices=True)


def _calibrate_ome(values: xr.Variable, pixels: dict[str, Any]) -> Stack:
    """Apply OME's calibration, with the default units of its schema. A frame has its first plane's time."""
    scales = {
        axis: Scale(float(pixels[key]), pixels.get(f"{key}Unit", "s" if axis == TIME else "µm"))
        for axis, key in _OME_STEPS.items()
        if pixels.get(key)
    }
    planes = [plane for plane in as_list(pixels.get("Plane")) if "DeltaT" in plane]
    latest_first = sorted(planes, key=lambda plane: -plane["DeltaT"])
    stamps = {plane["TheT"]: float(plane["DeltaT"]) for plane in latest_first}
    times = [stamps[frame] for frame in sorted(stamps)]
    if len(times) == values.sizes.get(TIME) and (np.diff(times) > 0).all():
        scales[TIME] = Scale(1.0, planes[0].get("DeltaTUnit", "s"), points=times)
    return Stack(values, scales, [str(channel.get("Name", "")) for channel in as_list(pixels.get("Channel"))])


def read_tiff(path: Path, stays_on_disk: bool, notes: list[str]) -> tuple[list[Stack], bool]:
    """Read a stack for each stage position, and say whether the file takes in others beside it."""
    with _raise_on_damage(), tifffile.TiffFile(path) as file:
        stacks = []
        images = as_list(file.ome_metadata and tifffile.xml2dict(file.ome_metadata)["OME"].get("Image"))
        largest = max(series.size for series in file.series)
        widest = max(series.keyframe.imagewidth for series in file.series)
        for number, series in enumerate(file.series):
            if series.size == series.keyframe.size < largest and series.keyframe.imagewidth < widest:
                notes.append(f"Left out: a smaller picture, of the shape {series.shape}.")
                continue
            stored = _read_series(path, number, series, stays_on_disk)
            values = _apply_display_tags(stored, series.keyframe, file.is_imagej)
            if series.kind == "ome":
                stacks.append(_calibrate_ome(values, images[number]["Pixels"]))
            elif file.imagej_metadata:
                stacks.append(_calibrate_imagej(values, file.imagej_metadata, series.keyframe))
            else:
                stacks.append(Stack(values))
        is_whole = bool(file.series[0].is_multifile)
    are_pages = all(set(stack.values.dims) <= {"y", "x", COLOUR} for stack in stacks)
    if len(stacks) > 1 and are_pages and not images:  # written a page at a time
        stacks = [replace(stacks[0], values=concatenate([stack.values for stack in stacks], PAGE))]
    return stacks, is_whole
