"""The names that records give to an ansatz: fields, axes and controls, and their vectors and geometry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from symid.data import controls_of
from symid.data.scattered import axes_of
from symid.data.units import units_of
from symid.errors import InputError
from symid.symbolic.geometry import KINDS, Geometry, azimuth_in, latitude_in, radius_in
from symid.symbolic.scope import Scope, Vector

# An angle in radians may exceed its range by this factor, through rounding or a repeated end point.
_ANGLE_SLACK = 1.01


def scope_of(
    records: Sequence[xr.Dataset], vectors: tuple[Vector, ...] = (), geometry: Geometry | None = None
) -> Scope:
    """The scope of the first record, with the controls of all."""
    fields, space = tuple(sorted(map(str, records[0].data_vars))), axes_of(records[0])[1:]
    controls = sorted({name for record in records for name in controls_of(record) if name.isidentifier()})
    return Scope(fields, space, vectors, geometry or geometry_of(records[0], None), tuple(controls))


def check_controls(records: Sequence[xr.Dataset], names: Sequence[str]) -> None:
    for name in names:
        for number, record in enumerate(records, start=1):
            if name not in controls_of(record):
                raise InputError(
                    f"The control {name} is missing from "
                    f"{record.attrs.get('source', f'run {number}')}. Give it "
                    f"in every run, as in run.assign({name}=1.5), or with --control {name}=1,1.5,2."
                )


def _in_radians(record: xr.Dataset, angles: Mapping[str | None, float]) -> bool:
    """Whether angles are in radians: by their units, or else by staying within their largest values."""
    limits = {axis: largest for axis, largest in angles.items() if axis}
    if stated := [units for axis in limits if (units := units_of(record[axis]).lower())]:
        return stated[0].startswith("rad")
    return bool(limits) and all(
        np.abs(record[a].values).max() <= _ANGLE_SLACK * most for a, most in limits.items()
    )


def geometry_of(record: xr.Dataset, kind: str | None) -> Geometry:
    """The geometry that was declared, or else that which the names of the axes suggest."""
    space = axes_of(record)[1:]
    if kind not in (None, *KINDS):
        raise InputError(f"The geometry is one of {', '.join(KINDS)}, not {kind!r}.")
    radius, latitude, azimuth = radius_in(space), latitude_in(space), azimuth_in(space)
    if kind is None and latitude and set(space) <= {latitude, azimuth}:
        kind = "sphere"
    elif kind is None:
        kind = (
            "cartesian" if not radius or record[radius].values.min() < 0 else "polar" if azimuth else "radial"
        )
    if kind == "cartesian":
        return Geometry()
    geometry = Geometry(kind, _in_radians(record, {latitude: np.pi / 2, azimuth: 2 * np.pi}))  # type: ignore[arg-type]
    geometry.check(space)
    points = record[axis := geometry.curved_axis(space)].values
    if kind == "sphere" and np.abs(points).max() > _ANGLE_SLACK * (np.pi / 2 if geometry.radians else 90):
        raise InputError(
            f"{axis} reaches {np.abs(points).max():g}, which is no latitude. Give its values with --spacing "
            '(spacing=), or take the axes as flat with geometry="cartesian".'
        )
    if kind != "sphere" and points.min() < 0:
        raise InputError(
            f"The radius {axis} starts at {points.min():g}. Measure it from the centre, and fold the profile."
        )
    return geometry


def _components(name: str, given: Any, scope: Scope) -> list[str]:
    if isinstance(given, Mapping) and given.keys() == set(scope.space):
        return [str(given[axis]) for axis in scope.space]
    listed = given.split(",") if isinstance(given, str) else given
    if not isinstance(listed, list | tuple) or len(listed) != len(scope.space):
        raise InputError(
            f"The vector {name} needs a field for each of the axes {', '.join(scope.space) or 'none'}, "
            f"in that order, not {given!r}."
        )
    # On a sphere, east comes before north.
    is_reversed = scope.geometry.kind == "sphere" and scope.space[0] == latitude_in(scope.space)
    return [str(component).strip() for component in (listed[::-1] if is_reversed else listed)]


def declared_vectors(vectors: Any, scope: Scope) -> tuple[Vector, ...]:
    """Read vectors such as {"V": ["u", "v"]}. A component "-v" is counted against its axis."""
    if not isinstance(vectors, Mapping):
        raise InputError('Give vectors by their names and components, as in vectors={"V": ["u", "v"]}.')
    declared: list[Vector] = []
    for name, given in vectors.items():
        if not (isinstance(name, str) and name.isidentifier()) or scope.unused(name) != name:
            raise InputError(f"{name!r} cannot name a vector. Take a plain name that the data does not have.")
        listed = _components(name, given, scope)
        fields = tuple(part.removeprefix("-") for part in listed)
        if absent := [part for part in fields if part not in scope.fields]:
            raise InputError(
                f"The vector {name} needs the field {absent[0]}, but the data has {', '.join(scope.fields)}."
            )
        if len({*fields, *(c for vector in declared for c in vector.components)}) < len(fields) * (
            len(declared) + 1
        ):
            raise InputError(f"The vector {name} takes a field twice, or one of another vector.")
        declared.append(Vector(name, fields, tuple(-1 if part.startswith("-") else 1 for part in listed)))
    return tuple(declared)
