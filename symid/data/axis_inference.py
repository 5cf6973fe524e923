"""Infer the name and the coordinate of each axis of a loose array, from the arrays stored beside it.

Names that the user or the file states come first. Otherwise vectors and meshgrids are matched to axes by
their names and lengths, and an order that they do not settle is refused.
"""

from dataclasses import replace
from itertools import permutations
from os.path import commonprefix

import numpy as np
import xarray as xr

from symid.data.checks import MAX_SPACE_AXES
from symid.data.coordinates import even_step, snap_to_grid
from symid.data.names import TIME, axis_meant_by, axis_name, excerpt, listed
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.variables import plain_variable
from symid.errors import InputError

AXIS_LABELS = "axis_labels"  # the attribute in which a reader passes on axis names that the file states
TIME_FIRST = "time_first"  # the attribute of an array that was joined from frames

Arrays = dict[str, xr.Variable]

_MESH_PROBES = (0, 0.5, 1)  # as shares of the other axes: a meshgrid has the same line at all three


def infer_axes(
    path: str, title: str, field: xr.Variable, others: Arrays, options: ReadOptions, notes: list[str]
) -> tuple[tuple[str, ...], Arrays]:
    """Name the field's axes in stored order, and find their coordinates among the other arrays."""
    if field.ndim > 1 + MAX_SPACE_AXES and not options.dims:
        raise InputError(
            f"The shape of {title} is {field.shape}, and the limit is time and {MAX_SPACE_AXES} space axes. "
            "Name the axes in their stored order, with run for one that counts runs: --dims run,t,z,y,x."
        )
    vectors = coordinate_vectors(others)
    # A broken coordinate must be reported, not passed over, so named vectors need not be monotone.
    for name, array in others.items():
        if array.squeeze().ndim == 1 and array.dtype.kind in "iufcM" and axis_of_path(name):
            vectors.setdefault(name, array.squeeze())
    cells = _coordinate_cells(vectors, field.shape)
    labels = options.dims or tuple(field.attrs.get(AXIS_LABELS, ()))
    if labels:
        axes = replace(options, dims=labels).axes_for(title, field.shape)
    else:
        axes = _infer_axis_order(path, title, field, cells, others, vectors)
        if sum(axis in ("x", "y", "z") for axis in axes) > 1:
            notes.append(
                f"The stored axes were taken as {', '.join(axes)}; --dims (dims=) names them otherwise."
            )
    coordinates = {}
    for position, (axis, size) in enumerate(zip(axes, field.shape, strict=True)):
        named = [name for name in vectors if axis in (axis_of_path(name), axis_name(base_name(name)))]
        source = _nearest_vector(path, axis, [name for name in named if vectors[name].size == size], vectors)
        if source is None and named and axis not in options.spacing:
            raise InputError(
                f"The coordinate {excerpt(named[0])} has {vectors[named[0]].size} points, but that axis "
                f"of {title} has {size}. Check the order in --dims (dims=), or give --spacing (spacing=)."
            )
        if source is None:
            source = cells[position] if cells else _lone_even_vector(vectors, size, field.shape)
        if source is not None:
            attrs = {key: text for key, text in vectors[source].attrs.items() if key in ("units", "positive")}
            coordinates[axis] = plain_variable([axis], vectors[source].values, attrs)
            if base_name(source) != axis:
                notes.append(f"{axis} comes from {excerpt(source)}.")
        elif axis not in options.spacing and (step := _stored_step(axis, others)) is not None:
            coordinates[axis] = plain_variable([axis], np.arange(size) * step)
            notes.append(f"The step of {axis} comes from the stored number d{axis}.")
    return axes, coordinates


def _coordinate_cells(vectors: Arrays, shape: tuple[int, ...]) -> list[str]:
    """Find the entries of a cell array that lists one vector for each axis, in order. There may be none."""
    for first in vectors:
        if first.endswith("/1"):
            cells = [f"{first[:-1]}{position + 1}" for position in range(len(shape))]
            if tuple(vectors[cell].size if cell in vectors else 0 for cell in cells) == shape:
                return cells
    return []


def _lone_even_vector(vectors: Arrays, size: int, shape: tuple[int, ...]) -> str | None:
    """Find a coordinate of any name: the only even vector of this size, if only one axis has that size."""
    names = [
        name
        for name, vector in vectors.items()
        if vector.size == size
        and not axis_of_path(name)
        and vector.dtype.kind != "M"
        and even_step(snap_to_grid(np.sort(vector.values.astype(float))))
    ]
    return names[0] if len(names) == 1 and shape.count(size) == 1 else None


def _stored_step(axis: str, others: Arrays) -> float | None:
    steps = {
        float(array.values.item())
        for name, array in others.items()
        if base_name(name).lower() == f"d{axis}" and array.size == 1 and array.dtype.kind in "iuf"
    }
    return steps.pop() if len(steps) == 1 and min(steps) > 0 else None


def _infer_axis_order(
    path: str, title: str, field: xr.Variable, cells: list[str], others: Arrays, vectors: Arrays
) -> tuple[str, ...]:
    """Name the axes in stored order by the vectors' lengths. `cells` has a vector for each axis, or none."""
    named = _named_vectors(path, shape := field.shape, vectors)
    fitting = {axis: name for axis, name in named.items() if vectors[name].size in shape}
    if TIME not in named and len(fitting) == len(shape):
        raise InputError(
            f"There is one frame: the axes of {title} are {listed(fitting)}, and none is time. Save several "
            "frames, or if one of these is time, name the axes in their stored order with --dims (dims=)."
        )
    if len(shape) == 1:
        return (TIME,)
    places = {
        axis: _possible_positions(others[name], vectors[name].size, shape) for axis, name in fitting.items()
    }
    places |= {TIME: [0]} if TIME_FIRST in field.attrs else {}
    orders = [
        dict(zip(positions, places, strict=True))
        for positions in permutations(range(len(shape)), len(places))
        if all(position in places[axis] for axis, position in zip(places, positions, strict=True))
    ]
    if len(orders) != 1:
        cause = f"The lengths of {listed(fitting.values())} do not settle which axis is which"
        raise _ambiguity_error(title, shape, cause)
    known = orders[0]
    free = [position for position in range(len(shape)) if position not in known]
    if free and (misfits := [name for axis, name in named.items() if axis not in fitting]):
        lengths = listed(f"{name} ({vectors[name].size} points)" for name in misfits)
        raise _ambiguity_error(title, shape, f"No axis is as long as {lengths}")
    if TIME not in known.values():
        time = free if len(free) == 1 else _odd_one_out([vectors[cell] for cell in cells])
        if not time or time[0] not in free:
            raise _ambiguity_error(title, shape, "Nothing says which axis is time")
        known[time[0]] = TIME
        free = [position for position in free if position != time[0]]
    # Space axes that the file leaves nameless are named as in a picture: rows are y, columns are x.
    spare = [axis for axis in "xyz" if axis not in known.values()]
    known.update(zip(reversed(free), spare, strict=False))
    return tuple(known[position] for position in range(len(shape)))


def _named_vectors(path: str, shape: tuple[int, ...], vectors: Arrays) -> dict[str, str]:
    """Map each axis that some vector is named after to that vector, preferring one that fits the shape."""
    by_axis: dict[str, list[str]] = {}
    for name in vectors:
        if axis := axis_of_path(name):
            by_axis.setdefault(axis, []).append(name)
    return {
        axis: _nearest_vector(path, axis, [name for name in names if vectors[name].size in shape], vectors)
        or names[0]
        for axis, names in by_axis.items()
    }


def _possible_positions(stored: xr.Variable, length: int, shape: tuple[int, ...]) -> list[int]:
    """List the positions in `shape` that a vector or a meshgrid could be the coordinate of."""
    if stored.shape == shape and (mesh := mesh_line(stored)) is not None:
        return [mesh[0]]
    return [position for position, size in enumerate(shape) if size == length]


def _odd_one_out(vectors: list[xr.Variable]) -> list[int]:
    """Find time as the first or last axis, if all the others (two or more) share one coordinate."""
    if len(vectors) < 3:
        return []
    alike = [np.array_equal(vector.values, vectors[1].values) for vector in vectors]
    return [alike.index(False)] if alike.count(False) == 1 and all(alike[1:-1]) else []


def _ambiguity_error(title: str, shape: tuple[int, ...], cause: str) -> InputError:
    space = "xyz"[: len(shape) - 1]
    square = "square, " if len(shape) == 2 and shape[0] == shape[1] else ""
    return InputError(
        f"{cause}: {title} is {square}{' by '.join(map(str, shape))}. Name the axes in their stored order, "
        f"such as {flag_and_keyword('dims', *space, TIME)} or --dims {','.join([TIME, *space[::-1]])}."
    )


def base_name(path: str) -> str:
    """Return the name of an array within its group: "u" for "run/u", and "xs2" for the cell "xs/2"."""
    *groups, name = path.split("/")
    return groups[-1] + name if groups and name.isdigit() else name


def axis_of_path(path: str) -> str | None:
    """Return the axis that an array such as "grid/x" is named after, if any."""
    return axis_meant_by(base_name(path))


def coordinate_vectors(arrays: Arrays) -> Arrays:
    """Reduce to vectors the arrays that could be coordinates: monotone vectors, and named meshgrids."""
    vectors = {}
    for name, array in arrays.items():
        array = array.squeeze()
        if array.dtype.kind not in "iufM" or array.ndim == 0:
            continue
        if array.ndim == 1:
            values = array.values
            if np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1]):
                vectors[name] = array
        elif axis_of_path(name) and (mesh := mesh_line(array)) is not None:
            vectors[name] = mesh[1]
    return vectors


def mesh_line(array: xr.Variable) -> tuple[int, xr.Variable] | None:
    """Return the one axis along which a meshgrid varies, and its values there. Few lines are read."""
    varying = []
    for position, dim in enumerate(array.dims):
        lines = [
            array.isel({other: int(share * (array.sizes[other] - 1)) for other in array.dims if other != dim})
            for share in _MESH_PROBES
        ]
        values = np.array([line.values for line in lines])
        if np.any(values != values[:, :1]):
            if np.any(values != values[0]):
                return None
            varying.append((position, lines[0]))
    return varying[0] if len(varying) == 1 else None


def _nearest_vector(path: str, axis: str, names: list[str], vectors: Arrays) -> str | None:
    """Choose among vectors for one axis: by the nearness of its group, then by the plainness of its name."""
    if not names:
        return None
    groups = path.split("/")[:-1]
    rank = {
        name: (len(commonprefix([groups, name.split("/")[:-1]])), base_name(name) == axis) for name in names
    }
    best = [name for name in names if rank[name] == max(rank.values())]
    if any(not np.array_equal(vectors[name].values, vectors[best[0]].values) for name in best[1:]):
        raise InputError(
            f"{listed(best)} could each be the coordinate {axis}, and they differ. Keep only one in the file."
        )
    return best[0]
