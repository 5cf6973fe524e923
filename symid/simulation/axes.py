"""The space axes of a run, each with its boundary conditions: those that were declared, or else guessed."""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy
import xarray as xr

from symid.data import even_step
from symid.errors import InputError
from symid.observation.periodicity import looks_periodic, may_be_periodic
from symid.simulation.boundaries import NO_BOUNDED_AXIS, Sides, parse_sides
from symid.simulation.system import EvolutionSystem
from symid.symbolic.numeric import value_of

# Wider stencils than this gain nothing in double precision.
_HIGHEST_ACCURACY = 12
# In cells. A field is even about an axis, so this errs to second order, and it adds little stiffness.
_OFF_AXIS = 0.25
# A factor that is this many times larger at an end than at the next point is infinite there, but for
# rounding.
_SINGULAR = 1e4


@dataclass
class SpaceAxis:
    """A space axis. `accuracy` names a central stencil that the data obey; None wants the continuum.

    `singular_ends` says of each end whether it lies on an axis or a pole, where the equations are 0/0.
    """

    name: str
    points: np.ndarray
    walls: Mapping[str, Sides]
    accuracy: int | None = None
    singular_ends: tuple[bool, ...] = (False, False)

    @cached_property
    def places(self) -> np.ndarray:
        """The coordinates at which the equations are evaluated, which lie a little inside a singular end."""
        places = self.points.copy()
        places[[0, -1]] += _OFF_AXIS * np.multiply(self.singular_ends, places[[1, -2]] - places[[0, -1]])
        return places

    @property
    def periodic(self) -> bool:
        return all(low.kind == "periodic" for low, _ in self.walls.values())

    @property
    def follows_data(self) -> bool:
        return any(wall.kind == "data" for sides in self.walls.values() for wall in sides)

    @property
    def step(self) -> float:
        """The mean spacing."""
        return float(self.points[-1] - self.points[0]) / (len(self.points) - 1)

    @cached_property
    def is_even(self) -> bool:
        return even_step(self.points) is not None

    def about(self, origins: Mapping[str, float]) -> "SpaceAxis":
        """Return this axis with its Dirichlet values measured from each field's origin."""
        walls = {
            field: (low.relative_to(origins[field]), high.relative_to(origins[field]))
            for field, (low, high) in self.walls.items()
        }
        return replace(self, walls=walls)


def check_names(option: str, names: Iterable[object], known: Collection[str], kind: str) -> None:
    """Refuse an option that names anything but the `known` axes or fields, which are of this `kind`."""
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{option} names {unknown[0]!r}, but the {kind} are: {', '.join(known) or 'none'}.")


def as_mapping(option: str, given: object, example: str) -> Mapping:
    """Return an option that must be a mapping, with None as an empty one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option} must be a mapping such as {example}, not {reprlib.repr(given)}.")
    return given or {}


def declared_conditions(
    space: Sequence[str], fields: Sequence[str], periodic: Iterable[str], boundary: object
) -> dict[str, object]:
    """Return the conditions that the caller gave, by axis. A lone one holds on all that are not periodic."""
    wrapped = dict.fromkeys([periodic] if isinstance(periodic, str) else periodic, "periodic")
    if boundary is not None and not isinstance(boundary, Mapping):
        parse_sides(boundary, "", np.arange(2.0))
        if set(space) <= wrapped.keys() and boundary != "periodic":
            raise InputError(NO_BOUNDED_AXIS)
        boundary = {axis: boundary for axis in space if axis not in wrapped}
    conditions = {**wrapped, **(boundary or {})}
    check_names("A boundary condition", conditions, space, "space axes")
    for condition in conditions.values():
        if isinstance(condition, Mapping):
            check_names("A boundary condition", condition, fields, "fields with an equation")
    return conditions


def is_periodic(axis: str, walls: Mapping[str, Sides]) -> bool:
    """Return whether an axis with these conditions, by field, wraps around. It cannot do so in part."""
    wraps = {wall.kind == "periodic" for sides in walls.values() for wall in sides}
    if len(wraps) > 1:
        raise InputError(f"The axis {axis} must be periodic at both ends, for all fields, or not at all.")
    return True in wraps


def guessed_conditions(
    fields: xr.Dataset, axes: Iterable[str], end: float, wraps: Iterable[str] = ()
) -> tuple[dict[str, object], list[str]]:
    """Guess a condition for each of these axes, for a run up to `end`, with a note on each guess.

    `wraps` names the axes that were periodic in the record behind the equations.
    """
    recorded, conditions, notes = fields["t"].values, dict[str, object](), []
    spans_run = len(recorded) > 1 and end <= recorded[-1] + (recorded[-1] - recorded[-2]) / 2
    for axis in axes:
        if looks_periodic(fields, axis):
            conditions[axis], choice = "periodic", "it looks periodic and was taken to be"
        elif axis in wraps and may_be_periodic(fields, axis):
            conditions[axis], choice = "periodic", "it wraps around, as in the record that was fitted"
        elif spans_run:
            conditions[axis], choice = "data", "its edges follow the given frames"
        else:
            conditions[axis], choice = "neumann", "no-flux walls were assumed"
            if may_be_periodic(fields, axis):
                choice += ". Nothing is seen to cross its ends; if it wraps around, declare it periodic"
        notes.append(f"No boundary condition was given along {axis}: {choice}.")
    return conditions, notes


def make_axes(
    frames: xr.Dataset,
    system: EvolutionSystem,
    conditions: Mapping[str, object],
    accuracy: Mapping[str, int | None] | None,
) -> list[SpaceAxis]:
    """Build the space axes of the frames, each with its walls and its stencil accuracy."""
    axes, accuracy = [], as_mapping("accuracy=", accuracy, '{"x": 2}')
    check_names("accuracy=", accuracy, system.space, "space axes")
    for name in system.space:
        points, order = frames[name].values, accuracy.get(name)
        if order is not None and order not in range(2, _HIGHEST_ACCURACY + 1, 2):
            raise InputError(
                f"The stencil accuracy along {name} must be an even number up to {_HIGHEST_ACCURACY}, "
                f"not {order!r}."
            )
        walls = {field: parse_sides(conditions[name], field, points) for field in system.fields}
        axis = SpaceAxis(name, points, walls, order, _singular_ends(system, name, points))
        if is_periodic(name, walls) and not axis.is_even:
            raise InputError(f"The axis {name} is unevenly spaced, so it cannot be periodic.")
        axes.append(axis)
    return axes


def _singular_ends(system: EvolutionSystem, name: str, points: np.ndarray) -> tuple[bool, ...]:
    is_singular = np.zeros(2, bool)
    for factor in system.metric_along(name):
        ends, inner = abs(value_of(factor, {sympy.Symbol(name): points[[[0, -1], [1, -2]]]}))
        is_singular |= ~(ends < _SINGULAR * inner) & (inner > 0)
    return tuple(is_singular.tolist())


def describe_boundaries(axes: list[SpaceAxis]) -> str:
    """Describe the conditions along all axes, as in "x: periodic; y: edges from the data"."""
    return "; ".join(map(_describe_walls, axes))


def _describe_walls(axis: SpaceAxis) -> str:
    by_field = {
        field: str(low) if low == high else f"{low} at the low end, {high} at the high end"
        for field, (low, high) in axis.walls.items()
    }
    if len(set(by_field.values())) == 1:
        return f"{axis.name}: {next(iter(by_field.values()))}"
    return f"{axis.name}: " + "; ".join(f"for {field} {text}" for field, text in by_field.items())
