"""The last step for every source: from chosen fields with named axes to a checked Dataset."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from symid.data.controls import PLACE, controls_of, lone_places
from symid.data.coordinates import check_coordinate, check_positions
from symid.data.description import described
from symid.data.names import STORED_AS, TIME, axis_name, excerpt, field_names, listed
from symid.data.options import Spacing
from symid.data.scattered import RUN, SAMPLE, axes_of, is_scattered
from symid.data.tracks import DETECTION, PARTICLE, is_tracks, number_particles, scale_counts
from symid.data.units import COUNTS
from symid.data.values import check_field
from symid.errors import InputError

MAX_SPACE_AXES = 3
MIN_FRAMES = 3  # fewer give no central difference in time, and cannot tell noise from a rough start
MAX_FIELDS = 64  # far above any system that can be fitted; more are the points of a misread grid


def check_dataset(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    """Check and normalise names, coordinates and values, and describe the result. `data` is not changed."""
    if len(data.data_vars) > MAX_FIELDS:
        raise InputError(
            f"There are {len(data.data_vars)} fields ({listed(data.data_vars)}); the limit is {MAX_FIELDS}. "
            "Choose some with --field (field=), or store points in space along an axis."
        )
    check = _check_samples if is_scattered(data) else _check_tracks if is_tracks(data) else _check_grid
    record = check(data, spacing, notes)
    if TIME not in record.dims:
        record = record.isel({record[TIME].dims[0]: np.argsort(record[TIME].values, kind="stable")})
    controls = {name: data.variables[name] for name in controls_of(data) if name not in record.variables}
    controls |= {name: place for name, place in lone_places(data).items() if name not in record.variables}
    return described(record.assign_coords(controls).assign_attrs(data.attrs), notes)


def _check_grid(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    labels = axis_labels(data)
    _refuse_unknown_axes(spacing, list(labels))
    coordinates, indexers, places = {}, dict[str, Any](), {}
    for axis, label in labels.items():
        if axis != TIME and data.sizes[label] == 1:
            notes.append(f"The axis {axis} has one point, and was dropped.")
            indexers[axis] = 0
            if label in data.coords and data[label].dtype.kind in "iuf":
                places[axis] = xr.Variable((), float(data[label].item()), data[label].attrs | {"role": PLACE})
            continue
        size, stored = data.sizes[label], data.variables.get(label)
        coordinates[axis], indexers[axis] = check_coordinate(axis, size, stored, spacing.get(axis), notes)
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
        fields[name] = check_field(name, stored.isel(indexers, missing_dims="ignore"), sizes, notes)
    return xr.Dataset(
        fields, coordinates | {axis: place for axis, place in places.items() if axis not in fields}
    )


def rename_fields(stored: Mapping[Any, xr.Variable], axes: Iterable[str]) -> dict[str, xr.Variable]:
    """Return shallow copies of the fields under identifiers. One whose name changes records its label."""
    fields = {}
    for name, label in zip(field_names(map(str, stored), axes), stored, strict=True):
        fields[name] = stored[label].copy(deep=False)
        if name != label:
            fields[name].attrs.setdefault(STORED_AS, str(label))
    return fields


def _check_samples(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    if spacing:
        raise InputError(
            "The samples lie on no grid, so they have no --spacing (spacing=). Scale their columns."
        )
    if not data.sizes[SAMPLE]:
        raise InputError("There are no samples. Check how the data was cut or saved.")
    coordinates = {axis: check_positions(axis, data.variables[axis], notes) for axis in axes_of(data)}
    for axis in [axis for axis, points in coordinates.items() if axis != TIME and not np.ptp(points.values)]:
        notes.append(f"The axis {axis} has one point, and was dropped.")
        del coordinates[axis]
    fields = {
        name: check_field(name, stored.compute(), {SAMPLE: stored.size}, notes)
        for name, stored in rename_fields(data.data_vars.variables, [*coordinates, SAMPLE, RUN]).items()
    }
    return xr.Dataset(fields, coordinates | ({RUN: data.variables[RUN]} if RUN in data.coords else {}))


def _check_tracks(data: xr.Dataset, spacing: dict[str, Spacing], notes: list[str]) -> xr.Dataset:
    if not data.sizes[DETECTION]:
        raise InputError("There are no detections. Check how the tracks were cut or saved.")
    _refuse_unknown_axes(spacing, list(axes_of(data)))
    coordinates = {axis: check_positions(axis, data.variables[axis], notes) for axis in axes_of(data)}
    if PARTICLE in data.coords:
        numbers = number_particles(data.variables[PARTICLE].values, coordinates[TIME].values)
        coordinates[PARTICLE] = xr.Variable(DETECTION, numbers)
    space = [axis for axis in axes_of(data) if axis != TIME]
    bare = [a for a in space if a not in spacing and coordinates[a].attrs.get("units", "") in ("", *COUNTS)]
    if bare and spacing.keys() & set(space):
        raise InputError(
            f"--spacing (spacing=) scales one axis of the tracks, but not {bare[0]}. Give both, with "
            f"{bare[0]}=1 if that needs no scale."
        )
    if bare and not coordinates["x"].attrs.get("units"):
        example = ",".join(f"{axis}=0.16um" for axis in bare)
        notes.append(f"Places are taken as they stand. If they count pixels, give --spacing {example}.")
    coordinates |= {axis: scale_counts(axis, coordinates[axis], step) for axis, step in spacing.items()}
    return xr.Dataset(coords=coordinates)


def _refuse_unknown_axes(spacing: dict[str, Spacing], axes: list[str]) -> None:
    if unknown := [axis for axis in spacing if axis not in axes]:
        raise InputError(f"--spacing (spacing=) names {listed(unknown)}, but the axes are {listed(axes)}.")


def axis_labels(data: xr.Dataset) -> dict[str, Hashable]:
    """Map the name of each axis to its label in `data`: time first, then in alphabetical order."""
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
