"""Boundary conditions as users give them, checked once for the fit and for the validation."""

from collections.abc import Mapping, Sequence

from symid.errors import InputError
from symid.evidence.problem import Walls
from symid.simulation.boundaries import NO_BOUNDED_AXIS, parse_sides


def read_walls(
    boundary: object, space: Sequence[str], fields: Sequence[str], periodic: Sequence[str]
) -> tuple[tuple[str, ...], Walls]:
    """The axes that wrap around, and the conditions on others for each of these fields.

    `boundary` is as for `simulate`: by axis it overrides `periodic`, and a lone condition holds on the
    other axes.
    """
    if boundary is not None and not isinstance(boundary, Mapping):
        if set(space) <= set(periodic) and boundary != "periodic":
            raise InputError(NO_BOUNDED_AXIS)
        boundary = {axis: boundary for axis in space if axis not in periodic}
    walls, wrapped = {}, set(periodic)
    for axis, condition in (boundary or {}).items():
        if axis not in space:
            known = ", ".join(space) or "none"
            raise InputError(f"A boundary condition names {axis!r}, but the space axes are: {known}.")
        sides = {name: parse_sides(condition, name) for name in fields}
        wraps = {wall.kind == "periodic" for pair in sides.values() for wall in pair}
        if len(wraps) > 1:
            raise InputError(
                f"The axis {axis} must be periodic at both ends and for all fields, or not at all."
            )
        if wraps == {True}:
            wrapped.add(axis)
        else:
            wrapped.discard(axis)
            walls[axis] = sides
    return tuple(sorted(wrapped)), walls
