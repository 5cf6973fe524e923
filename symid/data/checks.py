"""The last step for every source: from chosen fields with named axes to a checked Dataset."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from symid.data.controls import controls_of
from symid.data.coordinates import checked_coordinate, checked_places
from symid.data.description import described
from symid.data.names import STORED_AS, TIME, axis_name, excerpt, field_names, listed
from symid.data.options import Spacing
from symid.data.scattered import RUN, SAMPLE, axes_of, is_scattered
from symid.data.tracks import DETECTION, PARTICLE, is_tracks, particle_numbers, scaled
from symid.data.values import checked_field
from symid.errors import InputError

MAX_SPACE_AXES = 3
MAX_FIELDS = 64  # far above any system that can be fitted; more are the points of a misread grid


def checked(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    """Check and normalise names, coordinates and values, and describe the result. `data` is not changed."""
    if len(data.data_vars) > MAX_FIELDS:
        raise InputError(
            f"There are {len(data.data_vars)} fields ({listed(data.data_vars)}); the limit is {MAX_FIELDS}. "
            "Choose some with --field (field=), or store points in space along an axis."
        )
    if is_scattered(data):
        return _checked_samples(data, spacing, notes)
    if is_tracks(data):
        return _checked_tracks(data, spacing, notes)
    labels = axis_labels(data)
    _refuse_unknown_axes(spacing, list(labels))
    coordinates, indexers = {}, {}
    for axis, label in labels.items():
        if axis != TIME and data.sizes[label] == 1:
            notes.append(f"The axis {axis} has one point, and was dropped.")
            indexers[axis] = 0
            continue
        stored = data.variables.get(label)
        coordinates[axis], indexers[axis] = checked_coordinate(  # type: ignore[assignment]
            axis, data.sizes[label], stored, spacing.get(axis), notes
        )
    if len(coordinates) > 1 + MAX_SPACE_AXES:
        raise InputError(
            f"The data has the axes {listed(coordinates)}, and the limit is time and {MAX_SPACE_AXES} space "
            "axes. If an axis tells runs or fields apart, call it run or channel with --dims (dims=)."
        )
    sizes = {axis: coordinate.size for axis, coordinate in coordinates.items()}
    axis_of = {label: axis for axis, label in labels.items()}
    fields = {}
    for name, stored in rename_fields(data.data_vars.variables, sizes).items():
        stored.dims = tuple(axis_of[dim] for dim in stored.dims)
        fields[name] = checked_field(name, stored.isel(indexers, missing_dims="ignore"), sizes, notes)
    controls = {name: data.variables[name] for name in controls_of(data) if name not in {*fields, *sizes}}
    return described(xr.Dataset(fields, coordinates | controls, data.attrs), notes)


def rename_fields(stored: Mapping[Any, xr.Variable], axes: Iterable[str]) -> dict[str, xr.Variable]:
    """Return shallow copies of the fields under identifiers. One whose name changes records its label."""
    fields = {}
    for name, label in zip(field_names(map(str, stored), axes), stored, strict=True):
        fields[name] = stored[label].copy(deep=False)
        if name != label:
            fields[name].attrs.setdefault(STORED_AS, str(label))
    return fields


def _checked_samples(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    """Scattered ones, in order of time."""
    if spacing:
        raise InputError(
            "The samples lie on no grid, so they have no --spacing (spacing=). Scale their columns."
        )
    if not data.sizes[SAMPLE]:
        raise InputError("There are no samples. Check how the data was cut or saved.")
    coordinates = {axis: checked_places(axis, data.variables[axis], notes) for axis in axes_of(data)}
    for axis in [axis for axis, own in coordinates.items() if axis != TIME and not np.ptp(own.values)]:
        notes.append(f"The axis {axis} has one point, and was dropped.")
        del coordinates[axis]
    order = np.argsort(coordinates[TIME].values, kind="stable")
    fields = {
        name: checked_field(name, stored.compute(), {SAMPLE: len(order)}, notes)
        for name, stored in rename_fields(data.data_vars.variables, [*coordinates, SAMPLE, RUN]).items()
    }
    others = {name: data.variables[name] for name in (RUN, *controls_of(data)) if name in data.coords}
    return described(xr.Dataset(fields, coordinates | others, data.attrs).isel({SAMPLE: order}), notes)


def _checked_tracks(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    """In order of time."""
    if not data.sizes[DETECTION]:
        raise InputError("There are no detections. Check how the tracks were cut or saved.")
    _refuse_unknown_axes(spacing, list(axes_of(data)))
    coordinates = {axis: checked_places(axis, data.variables[axis], notes) for axis in axes_of(data)}
    if PARTICLE in data.coords:
        numbers = particle_numbers(data.variables[PARTICLE].values, coordinates[TIME].values)
        coordinates[PARTICLE] = xr.Variable(DETECTION, numbers)
    coordinates |= {axis: scaled(axis, coordinates[axis], step) for axis, step in spacing.items()}
    coordinates |= {name: data.variables[name] for name in controls_of(data)}
    order = np.argsort(coordinates[TIME].values, kind="stable")
    return described(xr.Dataset(None, coordinates, data.attrs).isel({DETECTION: order}), notes)


def _refuse_unknown_axes(spacing: dict[str, Spacing], axes: list[str]) -> None:
    if unknown := [axis for axis in spacing if axis not in axes]:
        raise InputError(f"--spacing (spacing=) names {listed(unknown)}, but the axes are {listed(axes)}.")


def axis_labels(data: xr.Dataset) -> dict[str, Hashable]:
    """Each axis's name and its label in `data`: time first, then in alphabetical order."""
    labels: dict[str, Hashable] = {}
    for label in dict.fromkeys(dim for field in data.data_vars.variables.values() for dim in field.dims):
        axis = axis_name(str(label))
        if axis in labels:
            raise InputError(
                f"Both {excerpt(labels[axis])} and {excerpt(label)} read as the axis {axis}. "
                "Name the axes in their stored order with --dims (dims=)."
            )
        if data.sizes[label] == 0:
            raise InputError(f"The axis {axis} has no points. Check how the data was cut or saved.")
        labels[axis] = label
    return {axis: labels[axis] for axis in sorted(labels, key=lambda axis: (axis != TIME, axis))}
