"""What all readers of pictures share: a stack under the axes that its file states, and the way to its fields.

This is the one place that guesses an axis of a stack, and only one that the file leaves unnamed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from symid.data.names import RUN, TIME, listed, renamed
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.units import CELLS, FRAMES, TIME_UNITS, symbol_of
from symid.data.values import sample_frames
from symid.data.variables import plain_variable, unindexed, with_dims
from symid.errors import InputError

CHANNEL, COLOUR, PAGE = "channel", "colour", "page"
COLOURS = ("red", "green", "blue")
GREY = "grey"  # the mean of the channels
_LETTERS = {"T": TIME, "X": "x", "Y": "y", "Z": "z", "C": CHANNEL, "S": COLOUR, "P": RUN, "R": RUN, "M": RUN}
_GREY_TOLERANCE = 3  # in 8-bit levels: what lossy compression does to the equal channels of a grey picture
_COMPARED_FRAMES = 16


@dataclass(frozen=True)
class Scale:
    """Of an axis: even steps from an origin, or else its `points`."""

    step: float
    unit: str
    origin: float = 0.0
    points: Sequence[float] = ()


@dataclass(frozen=True)
class Stack:
    """The dimensions of `values` are t, z, y, x, CHANNEL, COLOUR and RUN. Unnamed ones begin with PAGE.

    Attributes:
        channels: Their names, if the file has any.
        has_slices: Whether z is only what ImageJ calls the pages of any plain stack.
    """

    values: xr.Variable
    scales: Mapping[str, Scale] = field(default_factory=dict)
    channels: Sequence[str] = ()
    has_slices: bool = False


def axes_of_letters(letters: Sequence[str]) -> list[str]:
    """From the capitals by which microscopy names axes."""
    return [_LETTERS.get(letter, f"{PAGE}{place}") for place, letter in enumerate(letters)]


def _named(stack: Stack, options: ReadOptions, notes: list[str]) -> Stack:
    values = stack.values.isel(
        {d: 0 for d, size in stack.values.sizes.items() if size == 1 and d not in ("x", "y")}
    )
    dims, scales = list(map(str, values.dims)), dict(stack.scales)
    plain = [dim for dim in dims if dim not in (CHANNEL, COLOUR, RUN)]
    unnamed = [
        dim for dim in dims if dim.startswith(PAGE) or (dim == "z" and stack.has_slices and TIME not in dims)
    ]
    timed = [dim for dim in plain if dim in scales and symbol_of(scales[dim].unit) in TIME_UNITS]
    if options.dims:
        stored = dims if len(options.dims) == len(dims) else plain
        names = dict(
            zip(stored, options.axes_for("the stack", tuple(values.sizes[d] for d in stored)), strict=True)
        )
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
    kept = {names.get(d, d): one for d, one in scales.items() if names.get(d) != TIME or d in (TIME, *timed)}
    return replace(stack, values=with_dims(values, axes), scales=kept)


def _coordinate(axis: str, size: int, scale: Scale | None, is_row: bool) -> xr.Variable:
    scale = scale or Scale(1.0, FRAMES if axis == TIME else CELLS)
    points = (
        np.array(scale.points, float) if len(scale.points) else scale.origin + scale.step * np.arange(size)
    )
    attrs = {"units": scale.unit} if scale.unit else {}
    return plain_variable([axis], points, attrs | ({"positive": "down"} if is_row else {}))


def _channels(stack: Stack) -> dict[str, xr.Variable]:
    """Without transparency.

    Microscopes export a channel grey or tinted, and its strongest colour holds both.
    """
    values = stack.values
    if COLOUR in values.dims and values.sizes[COLOUR] < len(COLOURS):
        values = values.isel({COLOUR: 0})
    if CHANNEL in values.dims:
        values = (
            values.isel({COLOUR: slice(len(COLOURS))}).max(COLOUR, keep_attrs=True)
            if COLOUR in values.dims
            else values
        )
        return {f"{CHANNEL}{n + 1}": values.isel({CHANNEL: n}) for n in range(values.sizes[CHANNEL])}
    if COLOUR in values.dims:
        return {colour: values.isel({COLOUR: place}) for place, colour in enumerate(COLOURS)}
    return {GREY: values}


def _are_alike(channels: Sequence[xr.Variable]) -> bool:
    first, *others = (sample_frames(own, _COMPARED_FRAMES) for own in channels)
    tolerance = _GREY_TOLERANCE if first.dtype == np.uint8 else 0
    return all(np.all(np.maximum(first, other) - np.minimum(first, other) <= tolerance) for other in others)


def _chosen(stack: Stack, options: ReadOptions) -> dict[str, xr.Variable]:
    """Channels are fields of one system. Colours need a choice, unless they are all alike."""
    channels, axes = _channels(stack), stack.values.dims
    stated = dict(zip(stack.channels, channels.values(), strict=False)) if CHANNEL in axes else {}
    stated = stated if len(stated) == len(channels) and all(stated) else {}
    first, every = next(iter(channels)), channels | stated
    names_none = len(options.fields) < 2 and not set(options.fields) & set(every)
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
    chosen = options.chosen_from({**every, GREY: None})
    if GREY in chosen and GREY not in every:
        mean = sum(own.values.astype(np.float32) for own in channels.values()) / len(channels)
        every[GREY] = plain_variable(channels[first].dims, np.asarray(mean), channels[first].attrs)
    if len(chosen) == 1:
        chosen = {stored: new or "u" for stored, new in chosen.items()}
    return renamed({name: every[name] for name in chosen}, chosen, axes)


def fields_of_stack(stack: Stack, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    stack = _named(stack, options, notes)
    fields = _chosen(stack, options)
    sizes = {str(axis): size for axis, size in next(iter(fields.values())).sizes.items() if axis != RUN}
    has_rows = not options.dims and "y" in sizes
    notes += ["Pictures are read with rows as y, counted downward, and columns as x."] * has_rows
    if scaled := [
        axis for axis in sizes if axis in stack.scales and stack.scales[axis].unit not in (FRAMES, CELLS)
    ]:
        notes.append(f"The spacing of {', '.join(scaled)} comes from the file's calibration.")
    coordinates = {
        axis: _coordinate(axis, size, stack.scales.get(axis), has_rows and axis == "y")
        for axis, size in sizes.items()
    }
    return unindexed(fields, coordinates)
