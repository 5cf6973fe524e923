"""Boundary conditions as users give them, checked once for the fit and for the validation."""

from collections.abc import Sequence

from symid.evidence.problem import Walls
from symid.simulation.axes import declared_conditions, is_periodic
from symid.simulation.boundaries import parse_sides


def read_walls(
    boundary: object, space: Sequence[str], fields: Sequence[str], periodic: Sequence[str]
) -> tuple[tuple[str, ...], Walls]:
    """The axes that wrap around, and the conditions on others for each of these fields.

    `boundary` is as for `simulate`: by axis it overrides `periodic`, and a lone condition holds on the
    other axes.
    """
    conditions = declared_conditions(space, fields, periodic, boundary)
    sides = {axis: {name: parse_sides(given, name) for name in fields} for axis, given in conditions.items()}
    wrapped = tuple(sorted(axis for axis in sides if is_periodic(axis, sides[axis])))
    return wrapped, {axis: walls for axis, walls in sides.items() if axis not in wrapped}
