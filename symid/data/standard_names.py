"""Give the frames that start a simulation the names and units that a fit gives its data."""

from collections.abc import Hashable
from contextlib import suppress
from typing import TypeVar

import xarray as xr

from symid.data.checks import axis_labels, rename_fields
from symid.data.controls import controls_of
from symid.data.conventions import is_time_coordinate
from symid.data.conversion import common_units, convert_variable
from symid.data.coordinates import numeric_coordinate
from symid.data.labelled import as_named_dataset, identify_axes, read_labels
from symid.data.names import (
    TIME,
    axis_name,
    called_as_in,
    identifier,
    is_stored_derivative,
    listed,
    name_lone_field,
    rename_variables,
)
from symid.data.scattered import is_scattered
from symid.data.tracks import is_tracks
from symid.data.units import TIME_UNITS, symbol_of, units_of
from symid.errors import InputError

Frames = TypeVar("Frames", xr.Dataset, xr.DataArray)


def with_standard_names(data: Frames, names: str = "", unifies: bool = True) -> Frames:
    """Give frames the names and units that `as_runs` and then `called_as_in(record, names)` would give.

    Time may be an axis, a scalar or absent. A rate such as u_t follows its field, and controls stay as they
    are. Nothing is checked, sorted or broadcast, and lazy values stay lazy. An array without a name gets
    none. Scattered samples and tracks are no frames, and are returned as they are. Without `unifies`, lengths
    and velocities keep their units.
    """
    if isinstance(data, xr.Dataset):
        return _standardise(data, names, unifies)
    dataset = as_named_dataset(data)
    (field,) = _standardise(dataset, names, unifies).data_vars.values()
    return field if data.name in dataset.data_vars else field.rename(data.name)


def _standardise(data: xr.Dataset, names: str, unifies: bool) -> xr.Dataset:
    if is_scattered(data) or is_tracks(data):
        return data
    frames = _standardise_axes(identify_axes(read_labels(data), []))
    labels, rates = _fields_and_rates(frames)
    frames = _unify_lengths(frames, labels, rates) if unifies else frames
    stored = {label: frames.variables[label] for label in labels}
    fields = rename_variables(stored, name_lone_field(dict.fromkeys(labels)), ())
    named = called_as_in(xr.Dataset(rename_fields(fields, {TIME, *map(str, frames.dims)})), names)
    variables = dict(named.data_vars.variables)
    for label, name in zip(labels, named, strict=True):
        if label in rates:
            variables[f"{name}_{TIME}"] = frames.variables[rates[label]]
    return frames.drop_vars([*labels, *rates.values()]).assign(variables)


def _scalar_time(frames: xr.Dataset) -> Hashable | None:
    """Find the label of a lone frame's time, as `isel` leaves it. T alone may be a temperature."""
    times = [
        label
        for label, variable in frames.variables.items()
        if not variable.ndim
        and (axis_name(str(label)) == TIME or is_time_coordinate(variable))
        and (label != "T" or (label in frames.coords and label not in controls_of(frames)))
    ]
    return min(times, key=lambda label: (label == "T", axis_name(str(label)) != TIME), default=None)


def _standardise_axes(frames: xr.Dataset) -> xr.Dataset:
    """Give the axes their standard names, and turn dates and durations into seconds."""
    labels = axis_labels(frames)
    if TIME not in labels and (time := _scalar_time(frames)):
        frames, labels[TIME] = frames.set_coords([time]), time
    changed = {label: axis for axis, label in labels.items() if label != axis}
    if clash := [axis for axis in changed.values() if axis in frames.data_vars]:
        raise InputError(f"{listed(clash)} names both a field and an axis. Rename the field.")
    frames = frames.drop_vars(changed.values(), errors="ignore").rename(changed)
    for axis in labels.keys() & frames.coords.keys():
        stored = frames.variables[axis]
        with suppress(InputError):  # an axis of labels, as of an ensemble, needs no unit
            points, attrs = numeric_coordinate(axis, stored.set_dims(stored.dims or [axis]), [])
            if attrs.get("units") != stored.attrs.get("units"):
                frames = frames.assign_coords({axis: (stored.dims, points.reshape(stored.shape), attrs)})
    return frames


def _fields_and_rates(frames: xr.Dataset) -> tuple[list[str], dict[str, str]]:
    """Return the labels of the fields, and the label of the rate of each field that has one."""
    # In a frame of a series, the fields are scalars too.
    labels = [
        str(label) for label, array in frames.data_vars.variables.items() if array.ndim or not frames.dims
    ]
    spelled = {identifier(label): label for label in labels}
    rates = {label: spelled[rate] for label in labels if (rate := f"{identifier(label)}_{TIME}") in spelled}
    fields = [
        label for label in labels if not (label in rates.values() or is_stored_derivative(label, labels))
    ]
    return fields, rates


def _unify_lengths(frames: xr.Dataset, fields: list[str], rates: dict[str, str]) -> xr.Dataset:
    """Convert axes and velocities as `as_runs` does. A rate with no unit has that of its field per time."""
    space = [str(dim) for dim in frames.dims if dim != TIME]
    time_unit = symbol_of(units_of(frames[TIME])) if TIME in frames.coords else ""
    per_time = f"/{time_unit if time_unit in TIME_UNITS else 's'}"
    for name, target in common_units(frames, space, fields).items():
        source = units_of(frames[name])
        frames = convert_variable(frames, name, source, target)
        if rate := rates.get(name):
            rate_unit = units_of(frames[rate]) or source + per_time
            frames = convert_variable(frames, rate, rate_unit, target + per_time)
    return frames
