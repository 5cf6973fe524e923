"""Choose the fields of a source that names its own axes: a Dataset, netCDF or Zarr."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from symid.data.controls import control_coordinates, lone_places
from symid.data.conventions import name_time_axis
from symid.data.names import (
    TIME,
    axis_meant_by,
    axis_name,
    excerpt,
    is_stored_derivative,
    listed,
    name_lone_field,
    note_left_out,
    rename_variables,
    split_unit,
)
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.scattered import RUN, SAMPLE, axes_of, is_scattered, place_labels
from symid.data.tracks import is_tracks
from symid.data.units import is_unit
from symid.data.variables import NUMERIC_KINDS, plain_variable, unindexed
from symid.errors import InputError

_PLACEHOLDER_AXIS = re.compile(r"(phony_)?dim_?\d+")


def as_named_dataset(array: xr.DataArray) -> xr.Dataset:
    """Make a Dataset of an array, under the name u if it has no name or that of a coordinate."""
    is_nameless = array.name is None or array.name in array.coords  # np.sin(data.x - data.t) may be "x"
    return array.to_dataset(name="u" if is_nameless else array.name)


def read_labels(data: xr.Dataset) -> xr.Dataset:
    """Make every label text, and take the unit from a label such as "x (mm)" where no attribute has one."""
    # With pandas 2, xarray gives the values of dates that have a zone as bare nanoseconds.
    zoned = {
        name: index.tz_convert(None) for name, index in data.indexes.items() if getattr(index, "tz", None)
    }
    texts = {name: str(name) for name in {*data.variables, *data.dims} if not isinstance(name, str)}
    data = data.assign_coords(zoned).rename(texts).copy(deep=False)
    for label, variable in data.variables.items():
        if (unit := split_unit(str(label))[1]) and is_unit(unit):
            variable.attrs = {"units": unit} | variable.attrs
    return data


def identify_axes(data: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """Attach to each dimension the vector that is its coordinate, and give a time axis a name of time."""
    return name_time_axis(_attach_coordinates(data, notes))


def fields_of_dataset(data: xr.Dataset, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    """Select the requested fields, or else all numeric variables on the main grid, with a time axis."""
    if is_tracks(data):
        if options.fields or options.dims:
            raise InputError("Tracks have no field, and name their axes. Leave out --field and --dims.")
        return data
    data = read_labels(data)
    if places := {axis: axis for axis in axes_of(data)} if is_scattered(data) else place_labels(data):
        return scattered_fields(data, places, options, notes)
    data = _attach_coordinates(data, notes) if options.dims else identify_axes(data, notes)
    controls = control_coordinates(data)
    numeric = [str(name) for name, array in data.data_vars.variables.items() if _is_numeric(array)]
    if not numeric:
        raise InputError("There is no field: no variable is an array of numbers. Check what was saved.")
    chosen = options.chosen_from(numeric) or dict.fromkeys(_fields_on_main_grid(data, numeric, notes))
    main = max(chosen, key=lambda name: (data.variables[name].ndim, data.variables[name].size))
    grid = data.variables[main].dims
    for name in chosen:
        dims = data.variables[name].dims
        if not set(dims) <= set(grid) or len(set(dims)) < len(dims):
            raise InputError(
                f"{excerpt(name)} has the axes ({listed(dims)}) and {excerpt(main)} has "
                f"({listed(grid)}). Choose fields on one grid with --field (field=)."
            )
    data = _ensure_time_axis(data[list(chosen)], main, options)
    grid = data.variables[main].dims  # as renamed
    fields = rename_variables({name: data.variables[name] for name in chosen}, name_lone_field(chosen), grid)
    axes = {dim: _load(data.variables[dim]) for dim in grid if dim in data.coords}
    controls = {n: v for n, v in (lone_places(data) | controls).items() if n not in {*fields, *grid}}
    return unindexed(fields, axes | controls).assign_attrs(data.attrs)


def scattered_fields(
    data: xr.Dataset, places: Mapping[str, Hashable], options: ReadOptions, notes: list[str]
) -> xr.Dataset:
    """Flatten the fields of a Dataset that lists samples or probes. `places` has each axis's variable."""
    if options.dims:
        raise InputError(f"The data names its axes ({listed(places.values())}). Leave out --dims (dims=).")
    labels = {**places, **({RUN: RUN} if RUN in data.variables and data.variables[RUN].ndim else {})}
    sizes = {dim: data.sizes[dim] for label in labels.values() for dim in data.variables[label].dims}
    numeric = [
        str(name)
        for name, array in data.data_vars.variables.items()
        if _is_numeric(array) and name not in labels.values() and set(array.dims) == set(sizes)
    ]
    if not numeric:
        raise InputError(f"No variable has one value for each sample of ({listed(sizes)}). Select a field.")
    chosen = options.chosen_from(numeric) or dict.fromkeys(numeric)
    if not options.fields:
        note_left_out(notes, (name for name in data.data_vars if name not in {*chosen, *labels.values()}))

    def flatten(label: Hashable) -> xr.Variable:
        stored = data.variables[label].to_base_variable()
        return xr.Variable(SAMPLE, stored.set_dims(sizes).transpose(*sizes).values.ravel(), stored.attrs)

    fields = rename_variables({name: flatten(name) for name in chosen}, name_lone_field(chosen), labels)
    coordinates = control_coordinates(data) | {axis: flatten(label) for axis, label in labels.items()}
    return unindexed(fields, coordinates).assign_attrs(data.attrs)


def _load(coordinate: xr.Variable) -> xr.Variable:
    return plain_variable(coordinate.dims, np.asarray(coordinate.values), coordinate.attrs)


def _coordinates_among_variables(data: xr.Dataset) -> list[str]:
    """Find coordinates such as x(nx) and t(nt), which many programs store as variables. x(t) is a series."""
    vectors = []
    for dim in data.dims:
        along = {
            str(name): axis_meant_by(str(name))
            for name, array in data.data_vars.variables.items()
            if array.dims == (dim,) and (name != "T" or axis_meant_by(str(dim)) in (None, TIME))
        }
        times = [name for name, axis in along.items() if axis == TIME and name != "T"]  # T may be temperature
        others = [] if axis_name(str(dim)) == TIME else [name for name, axis in along.items() if axis]
        if dim not in data.coords and len(times or others) == 1:
            vectors += times or others
    return vectors


def _is_numeric(array: xr.Variable) -> bool:
    return array.ndim > 0 and getattr(array.dtype, "kind", "O") in NUMERIC_KINDS


def _has_time(array: xr.Variable) -> bool:
    return any(axis_name(str(dim)) == TIME for dim in array.dims)


def _fields_on_main_grid(data: xr.Dataset, numeric: list[str], notes: list[str]) -> list[str]:
    """List the variables on the grid with time and the most axes, without cell bounds and derivatives."""
    bounds = {str(variable.attrs.get("bounds")) for variable in data.variables.values()}
    usable = [
        name
        for name in numeric
        if not (name in bounds or name.endswith(("_bnds", "_bounds")) or is_stored_derivative(name, numeric))
    ] or numeric
    rank = {name: (_has_time(data.variables[name]), data.variables[name].ndim) for name in usable}
    main = max(usable, key=rank.__getitem__)
    grid = set(data.variables[main].dims)
    kept = [name for name in usable if set(data.variables[name].dims) <= grid]
    if rivals := [name for name in usable if rank[name] == rank[main] and name not in kept]:
        advice = f"Choose with {flag_and_keyword('field', main)}."
        raise InputError(f"{listed([main, *rivals])} lie on different grids. {advice}")
    note_left_out(notes, (name for name in data.data_vars if name not in kept and data.variables[name].ndim))
    return kept


def _attach_coordinates(data: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """Let a coordinate such as time(step) stand for its dimension, if that has none of its own."""
    data = data.set_coords(_coordinates_among_variables(data))
    for dim in list(data.dims):
        along = [name for name, coordinate in data.coords.variables.items() if coordinate.dims == (dim,)]
        if dim not in data.coords and len(along) == 1 and data.variables[along[0]].dtype.kind in "iufMm":
            notes.append(f"The coordinate {excerpt(along[0])} stands for the axis {excerpt(dim)}.")
            data = data.swap_dims({dim: along[0]})
    return data


def _ensure_time_axis(data: xr.Dataset, main: str, options: ReadOptions) -> xr.Dataset:
    """Name the axes as `options.dims` says, or make a scalar time an axis. Refuse axes of unclear meaning."""
    labels = tuple(map(str, data.variables[main].dims))
    if all(_PLACEHOLDER_AXIS.fullmatch(label) for label in labels):
        options = options.for_shape(data.variables[main].shape)
    if options.dims:
        axes = options.axes_for(excerpt(main), data.variables[main].shape)
        stated = tuple(map(axis_name, labels))
        if axes != stated and set(axes) == set(stated):
            raise InputError(
                f"The data names its axes ({listed(labels)}), which contradicts --dims (dims=). Leave it out."
            )
        data = data.drop_vars([name for name in data.coords if name not in labels])
        if any(axis in data.data_vars for axis in axes):
            raise InputError("--dims (dims=) gives an axis the name of a field. Use another name.")
        return data.rename({label: axis for label, axis in zip(labels, axes, strict=True) if label != axis})
    if not any(_PLACEHOLDER_AXIS.fullmatch(label) for label in labels):
        if _has_time(data.variables[main]):
            return data
        for name, coordinate in data.coords.variables.items():
            if coordinate.ndim == 0 and axis_name(str(name)) == TIME:  # one frame, as `isel(t=0)` leaves it
                return data.expand_dims(name)
        is_profile = TIME in dict(options.at) or all(map(axis_meant_by, labels))
        if is_profile or len(labels) == len(options.frame_axes):
            return data
    example = (TIME, *"xyz"[: len(labels) - 1])
    raise InputError(
        f"{excerpt(main)} has the axes ({listed(labels)}), which do not tell time from space. "
        f"Call time t or time, or name the axes in that order, such as {flag_and_keyword('dims', *example)}."
    )
