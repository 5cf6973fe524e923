"""What all readers of pictures share: a stack under the axes that its file states, and the way to its fields.

This is the one place that guesses an axis of a stack, and only one that the file leaves unnamed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from symid.data.names import RUN, TIME, listed, rename_variables
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.units import CELLS, COUNTS, FRAMES, TIME_UNITS, symbol_of, unit_attrs
from symid.data.values import sample_frames
from symid.data.variables import plain_variable, rename_dims, unindexed
from symid.errors import InputError

CHANNEL, COLOUR, PAGE = "channel", "colour", "page"
COLOURS = ("red", "green", "blue")
GREY = "grey"  # the mean of the channels
_LETTERS = {"T": TIME, "X": "x", "Y": "y", "Z": "z", "C": CHANNEL, "S": COLOUR, "P": RUN, "R": RUN, "M": RUN}
_GREY_TOLERANCE = 3  # in 8-bit levels: what lossy compression does to the equal channels of a grey picture


@dataclass(frozen=True)
class Scale:
    """The calibration of an axis: even steps from an origin, or else its `points`."""

    step: float
    unit: str
    origin: float = 0.0
    points: Sequence[float] = ()


@dataclass(frozen=True)
class Stack:
    """Pictures along some of t, z, y, x, CHANNEL, COLOUR and RUN. Unnamed dimensions begin with PAGE.

    Attributes:
        channels: The names of the channels, if the file has any.
        has_slices: Whether z is only what ImageJ calls the pages of any plain stack.
    """

    values: xr.Variable
    scales: Mapping[str, Scale] = field(default_factory=dict)
    channels: Sequence[str] = ()
    has_slices: bool = False


def axes_of_letters(letters: Sequence[str]) -> list[str]:
    """Translate the capitals by which microscopy names axes."""
    return [_LETTERS.get(letter, f"{PAGE}{place}") for place, letter in enumerate(letters)]


def as_list(entry: Any) -> list[Any]:
    """List the occurrences of an XML element, which its parser gives bare if there is only one."""
    return entry if isinstance(entry, list) else [entry] if entry else []


def _name_axes(stack: Stack, options: ReadOptions, notes: list[str]) -> Stack:
    """Name the stack's axes as `options.dims` says, or else take its one unnamed axis as time."""
    single = [dim for dim, size in stack.values.sizes.items() if size == 1 and dim not in ("x", "y")]
    values = stack.values.squeeze(single)
    dims, scales = list(map(str, values.dims)), dict(stack.scales)
    plain = [dim for dim in dims if dim not in (CHANNEL, COLOUR, RUN)]
    has_pages_as_z = stack.has_slices and TIME not in dims
    unnamed = [dim for dim in dims if dim.startswith(PAGE) or (dim == "z" and has_pages_as_z)]
    timed = [dim for dim in plain if dim in scales and symbol_of(scales[dim].unit) in TIME_UNITS]
    if options.dims:
        stored = dims if len(options.dims) == len(dims) else plain
        shape = tuple(values.sizes[dim] for dim in stored)
        names = dict(zip(stored, options.axes_for("the stack", shape), strict=True))
    elif TIME not in dims and (timed or len(unnamed) == 1):
        names = {(timed or unnamed)[0]: TIME} | ({"y": "x"} if timed[:1] == ["x"] else {})
        notes.append("The picture is a kymograph." if timed else "The pages were taken as frames in time.")
    elif unnamed:
        raise InputError(
            f"The stack has the shape {values.shape}, and does not say which axis is time. Name the axes in "
            'their stored order, such as --dims t,z,y,x (dims="t,z,y,x" in Python).'
        )
    else:
        names = {}
    axes = [names.get(dim, dim) for dim in dims]
    if TIME not in axes and not options.frame_axes:
        depth = "".join(f" with {values.sizes[d]} {d}s" for d in (CHANNEL, COLOUR) if d in dims)
        example = ",".join([TIME, *(d for d in dims[1:] if d in "xyz")]) if len(dims) > 2 else "t,x"
        raise InputError(
            f"There is one frame{depth}, so no time axis. Pass a stack, or the folder that holds all the "
            f"frames. If its first axis is time after all, give --dims {example} (dims=)."
        )
    # A length does not become a time by a new name.
    kept = {names.get(d, d): scales[d] for d in scales if names.get(d) != TIME or d in (TIME, *timed)}
    return replace(stack, values=rename_dims(values, axes), scales=kept)


def _coordinate(axis: str, size: int, scale: Scale | None, is_row: bool) -> xr.Variable:
    scale = scale or Scale(1.0, FRAMES if axis == TIME else CELLS)
    points = scale.points if len(scale.points) else scale.origin + scale.step * np.arange(size)
    attrs = unit_attrs(scale.unit) | ({"positive": "down"} if is_row else {})
    return plain_variable([axis], np.array(points, float), attrs)


def _split_channels(stack: Stack) -> dict[str, xr.Variable]:
    """Split a stack into its channels, or else its colours, without transparency."""
    values = stack.values
    if COLOUR in values.dims and values.sizes[COLOUR] < len(COLOURS):
        values = values.isel({COLOUR: 0})
    if CHANNEL in values.dims:
        if COLOUR in values.dims:  # a channel is exported grey or tinted, and its strongest colour holds both
            values = values.isel({COLOUR: slice(len(COLOURS))}).max(COLOUR, keep_attrs=True)
        return {f"{CHANNEL}{n + 1}": values.isel({CHANNEL: n}) for n in range(values.sizes[CHANNEL])}
    if COLOUR in values.dims:
        return {colour: values.isel({COLOUR: place}) for place, colour in enumerate(COLOURS)}
    return {GREY: values}


def _are_alike(channels: Sequence[xr.Variable]) -> bool:
    first, *others = (sample_frames(channel) for channel in channels)
    tolerance = _GREY_TOLERANCE if first.dtype == np.uint8 else 0
    return all(np.all(np.maximum(first, other) - np.minimum(first, other) <= tolerance) for other in others)


def _choose_fields(stack: Stack, options: ReadOptions) -> dict[str, xr.Variable]:
    """Choose the fields: all channels by default, and among colours only if they are all alike."""
    channels, axes = _split_channels(stack), stack.values.dims
    stated = dict(zip(stack.channels, channels.values(), strict=False)) if CHANNEL in axes else {}
    stated = stated if len(stated) == len(channels) and all(stated) else {}
    first, available = next(iter(channels)), channels | stated
    names_none = len(options.fields) < 2 and not set(options.fields) & set(available)
    if names_none and (len(channels) == 1 or (CHANNEL not in axes and _are_alike(list(channels.values())))):
        name = options.lone_name()
        return {"u" if name == GREY else name: channels[first]}
    if not options.fields and CHANNEL in axes:
        return stated or channels
    if not options.fields:
        raise InputError(
            f"The pictures have the channels {listed(channels)}. Choose one, such as "
            f"{flag_and_keyword('field', first)}, several, or {GREY} for their mean."
        )
    chosen = options.chosen_from({**available, GREY: None})
    if GREY in chosen and GREY not in available:
        mean = sum(channel.values.astype(np.float32) for channel in channels.values()) / len(channels)
        available[GREY] = plain_variable(channels[first].dims, np.asarray(mean), channels[first].attrs)
    if len(chosen) == 1:
        chosen = {stored: new or "u" for stored, new in chosen.items()}
    return rename_variables({name: available[name] for name in chosen}, chosen, axes)


def fields_of_stack(stack: Stack, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Turn a stack of pictures into unchecked fields with coordinates."""
    stack = _name_axes(stack, options, notes)
    fields = _choose_fields(stack, options)
    sizes = {str(axis): size for axis, size in next(iter(fields.values())).sizes.items() if axis != RUN}
    has_rows = not options.dims and "y" in sizes
    notes += ["Pictures are read with rows as y, counted downward, and columns as x."] * has_rows
    stated = [axis for axis in sizes if axis in stack.scales and stack.scales[axis].unit not in COUNTS]
    if scaled := [axis for axis in stated if axis not in options.spacing]:
        notes.append(f"The spacing of {', '.join(scaled)} comes from the file's calibration.")
    coordinates = {
        axis: _coordinate(axis, size, stack.scales.get(axis), has_rows and axis == "y")
        for axis, size in sizes.items()
    }
    return unindexed(fields, coordinates)
