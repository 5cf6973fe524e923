"""Animated GIF, and video through the extra `symid[video]`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from symid.data.formats.extras import from_extra
from symid.data.formats.frames import COLOUR, Scale, Stack, fields_of_stack
from symid.data.names import TIME
from symid.data.options import ReadOptions
from symid.data.units import FRAMES
from symid.data.variables import plain_variable

# In frames: how far the rounding of stamps to a container's tick may move a gap from a whole number.
_ROUNDED_GAP = 0.35

# Pictures with their time stamps in seconds, which are NaN if there are none.
Frames = Iterator[tuple[float, NDArray[Any]]]


def _read_gif(path: Path) -> Frames:
    with Image.open(path) as image:
        time = 0.0
        for frame in ImageSequence.Iterator(image):
            yield time, np.asarray(frame.convert("RGB"))
            time += frame.info.get("duration", 0) / 1000


def _read_video(path: Path) -> Frames:
    with from_extra("av", "video", "Reading video").open(path) as container:
        for frame in container.decode(video=0):
            parts = frame.format.components
            is_deep = max(part.bits for part in parts) > 8
            is_grey = len(parts) == 1 and not frame.format.has_palette
            layout = ("gray", "gray16le")[is_deep] if is_grey else ("rgb24", "rgb48le")[is_deep]
            picture = np.rot90(frame.to_ndarray(format=layout), round(frame.rotation / 90))
            yield np.nan if frame.time is None else frame.time, picture


def _time_scale(stamps: NDArray[Any], notes: list[str]) -> dict[str, Scale]:
    """Count time in frames, as the stored rate is for playback and often not the camera's."""
    gaps = np.diff(stamps)
    if not (gaps.size and (gaps > 0).all()):
        return {}
    shortest = np.quantile(gaps, 0.25, method="lower")
    step = float(gaps[gaps < (1 + 2 * _ROUNDED_GAP) * shortest].mean())
    counts = gaps / step
    is_whole = abs(counts - np.maximum(counts.round(), 1)).max() < _ROUNDED_GAP
    counts = counts.round() if is_whole else counts
    uneven = " Frames were dropped or held, and the time stamps give the gaps." * bool((counts != 1).any())
    notes.append(f"Time is in frames, of which one plays for {step:.4g} s.{uneven}")
    return {TIME: Scale(1.0, FRAMES, points=[0.0, *np.cumsum(counts)])}


def read(path: Path, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    stamps, pictures = zip(*(_read_gif if path.suffix.lower() == ".gif" else _read_video)(path), strict=True)
    movie = plain_variable((TIME, "y", "x", COLOUR)[: 1 + pictures[0].ndim], np.stack(pictures))
    return fields_of_stack(Stack(movie, _time_scale(np.array(stamps), notes)), options, notes)
