"""Choose the fields among loose arrays, as MATLAB, numpy and HDF5 files hold them.

Arrays are keyed by their path in the file ("run/u"; "xs/1" for a cell). Their dimensions are placeholders.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from symid.data.axis_inference import (
    AXIS_LABELS,
    Arrays,
    axis_of_path,
    base_name,
    coordinate_vectors,
    infer_axes,
    mesh_line,
)
from symid.data.conventions import decode_variable
from symid.data.labelled import scattered_fields
from symid.data.names import (
    TIME,
    axis_meant_by,
    excerpt,
    is_stored_derivative,
    listed,
    note_left_out,
    rename_variables,
)
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.variables import (
    NUMERIC_KINDS,
    PartReader,
    lazy_variable,
    plain_variable,
    rename_dims,
    unindexed,
)
from symid.errors import InputError

BARE = "__array__"  # the key of an array that has no name at all
_SMALL_SHARE = 0.1  # an array this much smaller than the largest holds settings or a snapshot, not a rival
_COMPONENT = re.compile(r"([uvw])(\1|[^uvw].*|)", re.IGNORECASE)


def placeholder_dims(count: int) -> tuple[str, ...]:
    return tuple(f"dim_{position}" for position in range(count))


def loose_array(values: Any) -> xr.Variable:
    """Wrap values as a variable with placeholder dimensions, and NaN where they are masked."""
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.result_type(values, 1.0)), np.nan)
    return plain_variable(placeholder_dims(np.ndim(values)), np.asarray(values))


def lazy_loose_array(
    read: PartReader, shape: tuple[int, ...], dtype: Any, attrs: Mapping[str, Any], labels: Sequence[str] = ()
) -> xr.Variable:
    """Wrap an array on disk as `loose_array` does, decoded, and with its axis labels if all are stated."""
    variable = lazy_variable(placeholder_dims(len(shape)), read, shape, dtype)
    variable.attrs = {**attrs, AXIS_LABELS: labels} if labels and all(labels) else attrs
    return decode_variable(variable)


def fields_of_arrays(arrays: Arrays, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Select the requested fields, or else the evident ones, with named axes and any coordinates."""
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
    grid = arrays[main] if len(options.dims) == arrays[main].ndim else arrays[main].squeeze()
    others = {name: array for name, array in arrays.items() if name not in chosen}
    places = {
        base_name(name): array for name, array in others.items() if axis_of_path(name) and array.size > 1
    }
    if not options.fields:
        rivals = [name for name in numeric if name in others and base_name(name) not in places]
        large = [name for name in rivals if arrays[name].size >= _SMALL_SHARE * grid.size]
        note_left_out(notes, (name for name in large if arrays[name].squeeze().ndim > 1))
    defaults = _default_names(list(chosen), list(numeric))
    names = {path: name or defaults[path] for path, name in chosen.items()}
    if not options.dims and _are_moving(places, grid):
        positions = {name: _place_on_grid(name, array, grid.sizes) for name, array in places.items()}
        moving = xr.Dataset({base_name(path): arrays[path] for path in chosen}, positions)
        options = replace(options, fields={base_name(path): name for path, name in names.items()})
        return scattered_fields(
            moving, {axis_meant_by(name) or name: name for name in places}, options, notes
        )
    if TIME not in map(axis_meant_by, places):
        options = options.for_shape(grid.shape)
    title = "the array" if main == BARE else excerpt(main)
    axes, coordinates = infer_axes(main, title, grid, others, options, notes)
    sizes = dict(zip(axes, grid.shape, strict=True))
    stored = {name: _place_on_grid(name, arrays[name], sizes) for name in chosen}
    return unindexed(rename_variables(stored, names, axes), coordinates)


def _are_moving(places: Arrays, field: xr.Variable) -> bool:
    """Return whether there is a time, and a position for each value that is no meshgrid."""
    return any(
        array.shape == field.shape
        and array.ndim > 1
        and axis_meant_by(name) != TIME
        and mesh_line(array) is None
        for name, array in places.items()
    ) and TIME in map(axis_meant_by, places)


def _evident_fields(numeric: Arrays, arrays: Arrays) -> list[str]:
    """Choose the large arrays with the most axes that are neither coordinates nor stored derivatives."""
    vectors = coordinate_vectors(arrays)
    shapes = {name: array.squeeze().shape for name, array in numeric.items() if name not in vectors}
    shapes = {name: shape for name, shape in shapes.items() if len(shape) > 1 or axis_of_path(name) != TIME}
    if not shapes:  # a rising series has passed for a coordinate, or there are coordinates alone
        times = [vector.size for name, vector in vectors.items() if axis_of_path(name) == TIME]
        rest = [name for name in numeric if not axis_of_path(name)]
        shapes = {name: (numeric[name].size,) for name in rest if not times or numeric[name].size in times}
    if not shapes:
        raise InputError(
            f"There is no field: {listed(numeric)} look like coordinates. Save the field with them, or "
            "name it with --field (field=)."
        )
    unplaced = {
        name: shape for name, shape in shapes.items() if not axis_of_path(name) or base_name(name).isupper()
    }
    shapes = unplaced or shapes
    largest = max(numeric[name].size for name in shapes)
    lengths = {vector.size for vector in vectors.values()}
    leaves = [base_name(name) for name in shapes]
    rank = {
        name: (numeric[name].dtype.kind != "b", len(shape), set(shape) <= lengths)
        for name, shape in shapes.items()
        if numeric[name].size >= _SMALL_SHARE * largest and not is_stored_derivative(base_name(name), leaves)
    }
    best = [name for name in rank if rank[name] == max(rank.values())]
    same_shape = len({shapes[name] for name in best}) == 1
    if len(best) == 1 or (same_shape and _component_letters(best)):
        return sorted(best)
    if [base_name(name) for name in best if base_name(name).lower().startswith(tuple("uvw"))] == ["u"]:
        return [name for name in best if base_name(name) == "u"]
    system = f", or take several as one system with --field {listed(best[:2]).replace(' ', '')}" * same_shape
    raise InputError(
        f"Several arrays could be the field: {listed(f'{name} {shapes[name]}' for name in best)}. "
        f"Choose with {flag_and_keyword('field', best[0])}{system}."
    )


def _component_letters(names: list[str]) -> list[str] | None:
    """Return u, v, w for names that differ in that letter alone (usol and vsol, UU and VV), else None."""
    letters, patterns = [], set()
    for name in names:
        match = _COMPONENT.fullmatch(base_name(name))
        if match is None:
            return None
        letters.append(match[1].lower())
        patterns.add((name.rpartition("/")[0], "doubled" if match[2] == match[1] else match[2]))
    return letters if len(patterns) == 1 and len(set(letters)) == len(letters) else None


def _default_names(chosen: list[str], stored: list[str]) -> dict[str, str]:
    if len(chosen) > 1:
        return dict(zip(chosen, _component_letters(chosen) or map(base_name, chosen), strict=True))
    for other in stored:  # v picked out of a system stays v
        if letters := _component_letters([chosen[0], other]):
            return {chosen[0]: letters[0]}
    return {chosen[0]: "u"}


def _place_on_grid(name: str, array: xr.Variable, sizes: Mapping[Any, int]) -> xr.Variable:
    """Name an array's axes. One with fewer axes, such as a source S(x), is placed by its lengths."""
    axes = list(sizes)
    if array.shape != tuple(sizes.values()):
        array = array.squeeze()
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
    return rename_dims(array, axes)
