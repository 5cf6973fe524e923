"""Give each axis of a loose array its name and its coordinate, from the arrays stored beside it."""

from dataclasses import replace

import numpy as np
import xarray as xr

from symid.data.axis_order import inferred_axes
from symid.data.checks import MAX_SPACE_AXES
from symid.data.coordinates import even_step, snapped
from symid.data.names import axis_meant_by, axis_name, excerpt
from symid.data.request import Request
from symid.data.variables import plain_variable
from symid.data.vectors import Arrays, coordinate_vectors, leaf, nearest_vector, squeezed
from symid.errors import InputError

AXIS_LABELS = "axis_labels"  # the attribute in which a reader passes on axis names that the file states


def axes_of(
    path: str, title: str, field: xr.Variable, others: Arrays, request: Request, notes: list[str]
) -> tuple[tuple[str, ...], Arrays]:
    """The names of the field's axes in stored order, and the coordinates that the other arrays give."""
    if field.ndim > 1 + MAX_SPACE_AXES and not request.dims:
        raise InputError(
            f"The shape of {title} is {field.shape}, and the limit is time and {MAX_SPACE_AXES} space axes. "
            "Save each field and each run as an array of its own."
        )
    vectors = coordinate_vectors(others)
    # A broken coordinate must be reported, not passed over, so named vectors need not be monotone.
    for name, array in others.items():
        if squeezed(array).ndim == 1 and array.dtype.kind in "iufcM" and axis_meant_by(leaf(name)):
            vectors.setdefault(name, squeezed(array))
    cells = _coordinate_cells(vectors, field.shape)
    labels = request.dims or tuple(field.attrs.get(AXIS_LABELS, ()))
    if labels:
        axes = replace(request, dims=labels).axes_for(title, field.shape)
    else:
        axes = inferred_axes(path, title, field.shape, cells, others, vectors)
        if sum(axis in ("x", "y", "z") for axis in axes) > 1:
            notes.append(
                f"The stored axes were taken as {', '.join(axes)}; --dims (dims=) names them otherwise."
            )
    coordinates = {}
    for position, (axis, size) in enumerate(zip(axes, field.shape, strict=True)):
        named = [name for name in vectors if axis in (axis_meant_by(leaf(name)), axis_name(leaf(name)))]
        source = nearest_vector(path, axis, [name for name in named if vectors[name].size == size], vectors)
        if source is None and named and axis not in request.spacing:
            raise InputError(
                f"The coordinate {excerpt(named[0])} has {vectors[named[0]].size} points, but that axis "
                f"of {title} has {size}. Check the order in --dims (dims=), or give --spacing (spacing=)."
            )
        if source is None:
            source = cells[position] if cells else _lone_even_vector(vectors, size, field.shape)
        if source is not None:
            coordinates[axis] = plain_variable([axis], vectors[source].values, _units(vectors[source]))
            if leaf(source) != axis:
                notes.append(f"{axis} comes from {excerpt(source)}.")
        elif axis not in request.spacing and (step := _stored_step(axis, others)) is not None:
            coordinates[axis] = plain_variable([axis], np.arange(size) * step)
            notes.append(f"The step of {axis} comes from the stored number d{axis}.")
    return axes, coordinates


def _units(vector: xr.Variable) -> dict[str, str]:
    return {"units": vector.attrs["units"]} if "units" in vector.attrs else {}


def _coordinate_cells(vectors: Arrays, shape: tuple[int, ...]) -> list[str]:
    """The entries of a cell array that lists one vector for each axis, in order. Empty if there is none."""
    for first in vectors:
        if first.endswith("/1"):
            cells = [f"{first[:-1]}{position + 1}" for position in range(len(shape))]
            if tuple(vectors[cell].size if cell in vectors else 0 for cell in cells) == shape:
                return cells
    return []


def _lone_even_vector(vectors: Arrays, size: int, shape: tuple[int, ...]) -> str | None:
    """A vector of any other name is a coordinate only if it is even, and alone in fitting only this axis."""
    names = [
        name
        for name, vector in vectors.items()
        if vector.size == size
        and not axis_meant_by(leaf(name))
        and vector.dtype.kind != "M"
        and even_step(snapped(np.sort(vector.values.astype(float))))
    ]
    return names[0] if len(names) == 1 and shape.count(size) == 1 else None


def _stored_step(axis: str, others: Arrays) -> float | None:
    steps = {
        float(array.values.item())
        for name, array in others.items()
        if leaf(name).lower() == f"d{axis}" and array.size == 1 and array.dtype.kind in "iuf"
    }
    return steps.pop() if len(steps) == 1 and min(steps) > 0 else None
