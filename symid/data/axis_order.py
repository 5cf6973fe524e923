"""Find out which axis of a loose array is which, from the coordinate vectors stored beside it."""

from itertools import permutations

import numpy as np
import xarray as xr

from symid.data.names import TIME, axis_meant_by, listed
from symid.data.request import flag_and_keyword
from symid.data.vectors import Arrays, leaf, mesh_line, nearest_vector
from symid.errors import InputError


def inferred_axes(
    path: str, title: str, shape: tuple[int, ...], cells: list[str], others: Arrays, vectors: Arrays
) -> tuple[str, ...]:
    """The axes in stored order. `cells` names a vector for each axis, or is empty."""
    named = _named_vectors(path, shape, vectors)
    if len(shape) == 1:
        return (TIME,)
    fitting = {axis: name for axis, name in named.items() if vectors[name].size in shape}
    places = {axis: _places(others[name], vectors[name].size, shape) for axis, name in fitting.items()}
    orders = [
        dict(zip(positions, places, strict=True))
        for positions in permutations(range(len(shape)), len(places))
        if all(position in places[axis] for axis, position in zip(places, positions, strict=True))
    ]
    if len(orders) != 1:
        raise _unsettled(
            title, shape, f"The lengths of {listed(fitting.values())} do not settle which axis is which"
        )
    known = orders[0]
    free = [position for position in range(len(shape)) if position not in known]
    if free and (misfits := [name for axis, name in named.items() if axis not in fitting]):
        lengths = listed(f"{name} ({vectors[name].size} points)" for name in misfits)
        raise _unsettled(title, shape, f"No axis is as long as {lengths}")
    if TIME not in known.values():
        time = free if len(free) == 1 else _odd_one_out([vectors[cell] for cell in cells])
        if not time or time[0] not in free:
            raise _unsettled(title, shape, "Nothing says which axis is time")
        known[time[0]] = TIME
        free = [position for position in free if position != time[0]]
    # Space axes that the file leaves nameless are named as in a picture: rows are y, columns are x.
    spare = [axis for axis in "xyz" if axis not in known.values()]
    known.update(zip(reversed(free), spare, strict=False))
    return tuple(known[position] for position in range(len(shape)))


def _named_vectors(path: str, shape: tuple[int, ...], vectors: Arrays) -> dict[str, str]:
    """For each axis that some vector is named after, that vector; one that fits the shape if there is one."""
    by_axis: dict[str, list[str]] = {}
    for name in vectors:
        if axis := axis_meant_by(leaf(name)):
            by_axis.setdefault(axis, []).append(name)
    return {
        axis: nearest_vector(path, axis, [name for name in names if vectors[name].size in shape], vectors)
        or names[0]
        for axis, names in by_axis.items()
    }


def _places(stored: xr.Variable, length: int, shape: tuple[int, ...]) -> list[int]:
    if stored.shape == shape and (mesh := mesh_line(stored)) is not None:
        return [mesh[0]]
    return [position for position, size in enumerate(shape) if size == length]


def _odd_one_out(vectors: list[xr.Variable]) -> list[int]:
    """The first or last axis, if all the others (two or more) share one coordinate: a box in time."""
    if len(vectors) < 3:
        return []
    alike = [np.array_equal(vector.values, vectors[1].values) for vector in vectors]
    return [alike.index(False)] if alike.count(False) == 1 and all(alike[1:-1]) else []


def _unsettled(title: str, shape: tuple[int, ...], cause: str) -> InputError:
    space = "xyz"[: len(shape) - 1]
    square = "square, " if len(shape) == 2 and shape[0] == shape[1] else ""
    return InputError(
        f"{cause}: {title} is {square}{' by '.join(map(str, shape))}. Name the axes in their stored order, "
        f"such as {flag_and_keyword('dims', *space, TIME)} or --dims {','.join([TIME, *space[::-1]])}."
    )
