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
from symid.data.formats.tiff import stacks_of_tiff
from symid.data.names import TIME, excerpt
from symid.data.options import ReadOptions
from symid.data.units import FRAMES
from symid.data.variables import joined, plain_variable, with_dims
from symid.errors import InputError

# Files of more bytes in all stay on disk. Compressed ones may hold ten times as much.
_LARGE = 30_000_000


def _picture(file: Path) -> Stack:
    """As a viewer shows it."""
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


def _stacks(file: Path, is_large: bool, notes: list[str]) -> tuple[list[Stack], bool]:
    return (
        stacks_of_tiff(file, is_large, notes)
        if file.suffix.lower() in TIFF_SUFFIXES
        else ([_picture(file)], False)
    )


def _part(file: Path, is_large: bool, notes: list[str]) -> Stack:
    """Pages that have no name are further frames."""
    try:
        stack, *others = _stacks(file, is_large, notes)[0]
    except (OSError, ValueError, SyntaxError) as error:
        cause = error if isinstance(error, InputError) else "Restore or remove it."
        raise InputError(f"Cannot read the picture {excerpt(file.name)}. {cause}") from error
    if others:
        raise InputError(f"{excerpt(file.name)} holds several runs. Pass the files, and not their folder.")
    pages = [dim for dim in map(str, stack.values.dims) if dim.startswith(PAGE)]
    is_frames = len(pages) == 1 and TIME not in stack.values.dims
    return replace(
        stack,
        values=with_dims(stack.values, [TIME if is_frames and d in pages else d for d in stack.values.dims]),
    )


def _joined(files: Sequence[Path], parts: Sequence[Stack]) -> xr.Variable:
    layouts = [({d: n for d, n in one.values.sizes.items() if d != TIME}, one.values.dtype) for one in parts]
    for file, layout, part in zip(files, layouts, parts, strict=True):
        if layout != layouts[0]:
            raise InputError(
                f"{excerpt(file.name)} is {part.values.shape} {layout[1]}, but {excerpt(files[0].name)} is "
                f"{parts[0].values.shape} {layouts[0][1]}. Keep only the frames of one movie together."
            )
    return joined([one.values for one in parts], TIME)


def _clock(files: Sequence[Path], parts: Sequence[Stack], options: ReadOptions, notes: list[str]) -> Scale:
    scale = parts[0].scales.get(TIME, Scale(1.0, FRAMES))
    stamps = np.concatenate([one.scales.get(TIME, scale).points for one in parts])
    if stamps.size:
        if (np.diff(stamps) <= 0).any():
            raise InputError(
                "Each file has a clock of its own. Pass the files as runs, and not their folder."
            )
        return replace(scale, points=stamps.tolist())
    counts = times_in_names([file.stem for file in files], options.spacing.get(TIME), notes)
    if counts is not None and TIME in parts[0].values.dims:
        raise InputError(
            "The numbers in the names have a gap, so a part of the movie is missing. Restore it."
        )
    return scale if counts is None else replace(scale, points=(scale.step * counts).tolist())


def _movie(files: Sequence[Path], is_large: bool, options: ReadOptions, notes: list[str]) -> Stack:
    groups, parts = (
        channels_in_names([file.stem for file in files]),
        [_part(file, is_large, notes) for file in files],
    )
    by_channel = [([files[p] for p in places], [parts[p] for p in places]) for places in groups.values()]
    clock, movies = _clock(*by_channel[0], options, notes), [_joined(*own) for own in by_channel]
    values = joined(movies, CHANNEL) if len(movies) > 1 else movies[0]
    return Stack(
        values, {**parts[0].scales, TIME: clock}, list(groups) if len(movies) > 1 else parts[0].channels
    )


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    files = frame_files(path, notes) if path.is_dir() else [path]
    is_large = sum(file.stat().st_size for file in files) > _LARGE
    if len(files) > 1 and ".ome." not in files[0].name.lower():
        return [fields_of_stack(_movie(files, is_large, options, notes), options, notes)]
    stacks, is_whole = _stacks(files[0], is_large, notes)
    if len(files) > 1 and not is_whole:
        stacks = [_movie(files, is_large, options, notes)]
    elif stacks[0].values.dims == (COLOUR, "y", "x") and not options.frame_axes:
        # tifffile saves three or four frames as the colours of one.
        stacks = [replace(stacks[0], values=with_dims(stacks[0].values, (PAGE, "y", "x")))]
    return [fields_of_stack(stack, options, notes) for stack in stacks]
