"""Choose the fields among loose arrays, as MATLAB, numpy and HDF5 files hold them.

Arrays are keyed by their path in the file ("run/u"; "xs/1" for a cell). Their dimensions are placeholders.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from symid.data.axis_inference import Arrays, axes_of, coordinate_vectors, leaf, mesh_line, squeezed
from symid.data.labelled import scattered_fields
from symid.data.names import TIME, axis_meant_by, excerpt, is_stored_derivative, listed, renamed
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.variables import NUMERIC_KINDS, plain_variable, unindexed
from symid.errors import InputError

BARE = "__array__"  # the key of an array that has no name at all
_SMALL_SHARE = 0.1  # an array this much smaller than the largest holds settings or a snapshot, not a rival
_COMPONENT = re.compile(r"([uvw])(\1|[^uvw].*|)", re.IGNORECASE)


def placeholder_dims(count: int) -> tuple[str, ...]:
    return tuple(f"dim_{position}" for position in range(count))


def loose_array(values: Any) -> xr.Variable:
    """A variable with placeholder dimensions, and NaN where `values` are masked."""
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.result_type(values, 1.0)), np.nan)
    return plain_variable(placeholder_dims(np.ndim(values)), np.asarray(values))


def fields_of_arrays(arrays: Arrays, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """The requested fields, or else the evident ones, with named axes and whatever coordinates exist."""
    arrays = {name: array for name, array in arrays.items() if array.size}
    numeric = {
        name: array for name, array in arrays.items() if array.dtype.kind in NUMERIC_KINDS and array.size > 1
    }
    if not numeric:
        raise InputError("There is no field: nothing here is an array of numbers. Check what was saved.")
    if BARE in numeric and len(options.fields) == 1:
        chosen: dict[str, str | None] = {BARE: options.lone_name()}
    else:
        chosen = options.chosen_from(numeric) or dict.fromkeys(_evident_fields(numeric, arrays))
    main = max(chosen, key=lambda name: arrays[name].size)
    grid = arrays[main] if len(options.dims) == arrays[main].ndim else squeezed(arrays[main])
    others = {name: array for name, array in arrays.items() if name not in chosen}
    places = {leaf(name): own for name, own in others.items() if axis_meant_by(leaf(name)) and own.size > 1}
    rivals = [
        n
        for n in numeric
        if n in others and leaf(n) not in places and arrays[n].size >= _SMALL_SHARE * grid.size
    ]
    if not options.fields and (left_out := [name for name in rivals if squeezed(arrays[name]).ndim > 1]):
        notes.append(f"Left out: {listed(left_out)}.")
    if not options.dims and _are_moving(places, grid):
        stored = {leaf(name): arrays[name] for name in chosen}
        moving = xr.Dataset(stored, {name: _along(name, own, grid) for name, own in places.items()})
        names: dict[str, str | None] = {
            leaf(name): new or _default_names(list(chosen), list(numeric))[name]
            for name, new in chosen.items()
        }
        return scattered_fields(
            moving, {axis_meant_by(n) or n: n for n in places}, replace(options, fields=names), notes
        )
    if not any(axis_meant_by(leaf(name)) == TIME and array.size > 1 for name, array in others.items()):
        options = options.for_shape(grid.shape)
    title = "the array" if main == BARE else excerpt(main)
    axes, coordinates = axes_of(main, title, grid, others, options, notes)
    sizes = dict(zip(axes, grid.shape, strict=True))
    stored = {name: _on_grid(name, arrays[name], sizes) for name in chosen}
    defaults = _default_names(list(chosen), list(numeric))
    fields = renamed(stored, {name: chosen[name] or defaults[name] for name in chosen}, axes)
    return unindexed(fields, coordinates)


def _are_moving(places: Arrays, field: xr.Variable) -> bool:
    """Whether a position is given for each value, and is no meshgrid. T may be a temperature."""
    return any(
        own.shape == field.shape and own.ndim > 1 and axis_meant_by(name) != TIME and mesh_line(own) is None
        for name, own in places.items()
    ) and TIME in map(axis_meant_by, places)


def _along(name: str, place: xr.Variable, field: xr.Variable) -> xr.Variable:
    return _on_grid(name, place, dict(zip(map(str, field.dims), field.shape, strict=True)))


def _evident_fields(numeric: Arrays, arrays: Arrays) -> list[str]:
    vectors = coordinate_vectors(arrays)
    shapes = {name: squeezed(array).shape for name, array in numeric.items() if name not in vectors}
    shapes = {
        name: shape for name, shape in shapes.items() if len(shape) > 1 or axis_meant_by(leaf(name)) != TIME
    }
    if not shapes:  # a rising series has passed for a coordinate, or there are coordinates alone
        times = [vector.size for name, vector in vectors.items() if axis_meant_by(leaf(name)) == TIME]
        rest = [name for name in numeric if not axis_meant_by(leaf(name))]
        shapes = {name: (numeric[name].size,) for name in rest if not times or numeric[name].size in times}
    if not shapes:
        raise InputError(
            f"There is no field: {listed(numeric)} look like coordinates. Save the field with them, or "
            "name it with --field (field=)."
        )
    unplaced = {
        name: shape for name, shape in shapes.items() if not axis_meant_by(leaf(name)) or leaf(name).isupper()
    }
    shapes = unplaced or shapes
    largest = max(numeric[name].size for name in shapes)
    lengths = {vector.size for vector in vectors.values()}
    leaves = [leaf(name) for name in shapes]
    rank = {
        name: (numeric[name].dtype.kind != "b", len(shape), set(shape) <= lengths)
        for name, shape in shapes.items()
        if numeric[name].size >= _SMALL_SHARE * largest and not is_stored_derivative(leaf(name), leaves)
    }
    best = [name for name in rank if rank[name] == max(rank.values())]
    same_shape = len({shapes[name] for name in best}) == 1
    if len(best) == 1 or (same_shape and _component_letters(best)):
        return sorted(best)
    if [leaf(name) for name in best if leaf(name).lower().startswith(tuple("uvw"))] == ["u"]:
        return [name for name in best if leaf(name) == "u"]
    system = f", or take several as one system with --field {listed(best[:2]).replace(' ', '')}" * same_shape
    raise InputError(
        f"Several arrays could be the field: {listed(f'{name} {shapes[name]}' for name in best)}. "
        f"Choose with {flag_and_keyword('field', best[0])}{system}."
    )


def _component_letters(names: list[str]) -> list[str] | None:
    """u, v, w for names that differ in that letter alone (u and v, usol and vsol, UU and VV), else None."""
    letters, patterns = [], set()
    for name in names:
        match = _COMPONENT.fullmatch(leaf(name))
        if match is None:
            return None
        letters.append(match[1].lower())
        patterns.add((name.rpartition("/")[0], "doubled" if match[2] == match[1] else match[2]))
    return letters if len(patterns) == 1 and len(set(letters)) == len(letters) else None


def _default_names(chosen: list[str], everything: list[str]) -> dict[str, str]:
    if len(chosen) > 1:
        return dict(zip(chosen, _component_letters(chosen) or map(leaf, chosen), strict=True))
    for other in everything:  # v picked out of a system stays v
        if letters := _component_letters([chosen[0], other]):
            return {chosen[0]: letters[0]}
    return {chosen[0]: "u"}


def _on_grid(name: str, array: xr.Variable, sizes: dict[str, int]) -> xr.Variable:
    """The array with axis names. One with fewer axes, such as a source S(x), is placed by its lengths."""
    axes = list(sizes)
    if array.shape != tuple(sizes.values()):
        array = squeezed(array)
        axes = [axis for length in array.shape for axis in sizes if sizes[axis] == length]
        if array.shape == tuple(size for axis, size in sizes.items() if axis != TIME):
            axes = [axis for axis in sizes if axis != TIME]
        elif array.shape == tuple(sizes.values()):
            axes = list(sizes)
        elif len(axes) != array.ndim or len(set(axes)) != array.ndim:
            raise InputError(
                f"{excerpt(name)} has the shape {array.shape}, which does not settle how it lies on "
                f"the grid {tuple(sizes.values())}. Choose arrays of one shape with --field (field=)."
            )
    placed = array.copy(deep=False)
    placed.dims = tuple(axes)
    return placed
