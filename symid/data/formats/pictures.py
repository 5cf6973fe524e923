"""A TIFF file, a lone picture, or a folder of either that makes one movie."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from symid.data.formats.frame_names import channels_in_names, frame_files, times_in_names
from symid.data.formats.frames import CHANNEL, COLOUR, PAGE, Scale, Stack, fields_of_stack
from symid.data.formats.suffixes import TIFF_SUFFIXES
from symid.data.formats.tiff import read_tiff
from symid.data.names import TIME, excerpt
from symid.data.options import ReadOptions
from symid.data.units import FRAMES
from symid.data.variables import PART_BYTES, concatenate, plain_variable, rename_dims
from symid.errors import InputError


def _read_picture(file: Path) -> Stack:
    """Read a picture as a viewer shows it, with all its bits."""
    with Image.open(file) as image:
        # Pillow keeps 8 bits of a colour.
        mode = str(image.tile[0][-1])
        if image.format == "PNG" and ";16" in mode and image.mode != "I;16":
            values = imagecodecs.png_decode(file.read_bytes())
        elif image.format == "PPM" and image.mode == "RGB" and re.search(r", (\d{4,}|25[6-9])", mode):
            raise InputError(
                "A PPM picture with 16 bits in each colour cannot be read whole. Save it as TIFF or PNG."
            )
        else:
            upright = ImageOps.exif_transpose(image)
            values = np.asarray(upright.convert("RGB") if upright.mode in ("P", "CMYK", "YCbCr") else upright)
    return Stack(plain_variable(("y", "x", COLOUR)[: values.ndim], values))


def _read_stacks(file: Path, is_large: bool, notes: list[str]) -> tuple[list[Stack], bool]:
    is_tiff = file.suffix.lower() in TIFF_SUFFIXES
    return read_tiff(file, is_large, notes) if is_tiff else ([_read_picture(file)], False)


def _read_part(file: Path, is_large: bool, notes: list[str]) -> Stack:
    """Read one file of a movie. Pages that have no name are further frames."""
    try:
        stack, *others = _read_stacks(file, is_large, notes)[0]
    except (OSError, ValueError, SyntaxError) as error:
        cause = error if isinstance(error, InputError) else "Restore or remove it."
        raise InputError(f"Cannot read the picture {excerpt(file.name)}. {cause}") from error
    if others:
        raise InputError(f"{excerpt(file.name)} holds several runs. Pass the files, and not their folder.")
    pages = [dim for dim in map(str, stack.values.dims) if dim.startswith(PAGE)]
    is_frames = len(pages) == 1 and TIME not in stack.values.dims
    dims = [TIME if is_frames and dim in pages else dim for dim in stack.values.dims]
    return replace(stack, values=rename_dims(stack.values, dims))


def _join_frames(files: Sequence[Path], parts: Sequence[Stack]) -> xr.Variable:
    first = parts[0].values
    for file, values in zip(files, (part.values for part in parts), strict=True):
        if {**values.sizes, TIME: 0} != {**first.sizes, TIME: 0} or values.dtype != first.dtype:
            raise InputError(
                f"{excerpt(file.name)} is {values.shape} {values.dtype}, but {excerpt(files[0].name)} is "
                f"{first.shape} {first.dtype}. Keep only the frames of one movie together."
            )
    return concatenate([part.values for part in parts], TIME)


def _time_scale(
    files: Sequence[Path], parts: Sequence[Stack], options: ReadOptions, notes: list[str]
) -> Scale:
    """Take the times of a movie from its files' time stamps, or else from their names."""
    scale = parts[0].scales.get(TIME, Scale(1.0, FRAMES))
    stamps = np.concatenate([part.scales.get(TIME, scale).points for part in parts])
    if stamps.size:
        if (np.diff(stamps) <= 0).any():
            raise InputError(
                "Each file has a clock of its own. Pass the files as runs, and not their folder."
            )
        return replace(scale, points=stamps.tolist())
    times, unit = times_in_names(files, options, notes)
    if times is None or (TIME in parts[0].values.dims and unit != FRAMES):
        return scale
    if TIME in parts[0].values.dims:
        raise InputError("The names have a gap, so a part of the movie is missing. Restore it.")
    scale = scale if unit == FRAMES else Scale(1.0, unit)
    return replace(scale, points=(scale.step * times).tolist())


def _read_movie(files: Sequence[Path], is_large: bool, options: ReadOptions, notes: list[str]) -> Stack:
    groups = channels_in_names([file.stem for file in files])
    parts = [_read_part(file, is_large, notes) for file in files]
    channels = [([files[p] for p in places], [parts[p] for p in places]) for places in groups.values()]
    scales = {**parts[0].scales, TIME: _time_scale(*channels[0], options, notes)}
    movies = [_join_frames(*channel) for channel in channels]
    if len(movies) == 1:
        return Stack(movies[0], scales, parts[0].channels)
    return Stack(concatenate(movies, CHANNEL), scales, list(groups))


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    files = frame_files(path, notes) if path.is_dir() else [path]
    is_large = sum(file.stat().st_size for file in files) > PART_BYTES
    if len(files) > 1 and ".ome." not in files[0].name.lower():
        return [fields_of_stack(_read_movie(files, is_large, options, notes), options, notes)]
    stacks, is_whole = _read_stacks(files[0], is_large, notes)
    if len(files) > 1 and not is_whole:
        stacks = [_read_movie(files, is_large, options, notes)]
    elif stacks[0].values.dims == (COLOUR, "y", "x") and not options.frame_axes:
        # tifffile saves three or four frames as the colours of one.
        stacks = [replace(stacks[0], values=rename_dims(stacks[0].values, (PAGE, "y", "x")))]
    return [fields_of_stack(stack, options, notes) for stack in stacks]
