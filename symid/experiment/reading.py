"""What a user says of an experiment, checked against the data and made into a `Setup`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy
import xarray as xr
from sympy.core.function import AppliedUndef

from symid.data import with_standard_names
from symid.errors import InputError
from symid.experiment.laws import (
    check_local,
    derivatives_of,
    read_equations,
    sort_equations,
    with_hidden_fields,
)
from symid.experiment.setup import End, Setup, as_numbers, velocity_name
from symid.experiment.smoothing import known_function
from symid.experiment.walls import WallReader, ends_of, kind_of
from symid.prediction.choices import HIGHEST_ORDER
from symid.simulation.axes import check_names
from symid.simulation.boundaries import NO_BOUNDED_AXIS, Wall, parse_sides
from symid.symbolic.constants import declared_constants
from symid.symbolic.curves import MAX_CURVE_ARGUMENTS
from symid.symbolic.geometry import Geometry
from symid.symbolic.library import Constants
from symid.symbolic.parametric import pointwise
from symid.symbolic.parser import as_typed, read_expression
from symid.symbolic.printing import to_text
from symid.symbolic.scope import TIME, Scope
from symid.symbolic.vector_calculus import components
from symid.symbolic.vocabulary import KNOWN_FUNCTIONS, Vocabulary

# Samples may lie beyond the domain by this share of it, as either may have been rounded.
ROUNDING = 1e-6


class Description(NamedTuple):
    """The options of `fit` that describe an experiment, as the user gave them."""

    initial: Any = None
    domain: Any = None
    boundary: Any = None
    periodic: Sequence[str] = ()
    constants: Mapping[str, Any] | None = None


def read_domain(domain: object) -> dict[str, tuple[float, float]]:
    """The ends of each axis that a `domain` option names. None stands for an infinite one."""
    how = 'Give both ends as plain numbers, the lower first, as in domain={"x": (0, 60)} or --domain x=0:inf.'
    if not isinstance(domain, Mapping | None):
        raise InputError(f"Cannot read the domain. {how}")
    ends = {}
    for axis, pair in (domain or {}).items():
        try:
            low, high = (
                sign * np.inf if end is None else float(end) for sign, end in zip((-1, 1), pair, strict=True)
            )
        except (TypeError, ValueError):
            low = high = np.nan
        if not (low < high and isinstance(axis, str) and axis.isidentifier()) or axis in (TIME, "time"):
            raise InputError(f"Cannot use {pair!r} as the domain of the space axis {axis}. {how}")
        ends[axis] = low, high
    return ends


def _conditions_by_axis(description: Description, scope: Scope) -> tuple[dict[str, object], list[str]]:
    """The condition on each bounded axis that has one, and the periodic axes."""
    boundary, periodic = description.boundary, set(description.periodic)
    if not isinstance(boundary, Mapping | None):
        if set(scope.space) <= periodic and boundary != "periodic":
            raise InputError(NO_BOUNDED_AXIS)
        boundary = {axis: boundary for axis in scope.space if axis not in periodic}
    conditions = dict(boundary or {})
    check_names("A boundary condition", conditions, scope.space, "space axes")
    for axis, condition in list(conditions.items()):
        pairs = condition.values() if isinstance(condition, Mapping) else [condition]
        wraps = {getattr(kind_of(end), "kind", "") == "periodic" for pair in pairs for end in ends_of(pair)}
        if len(wraps) > 1 or (axis in periodic and wraps != {True}):
            raise InputError(f"The axis {axis} must be periodic at both ends, for all fields, or not at all.")
        if wraps == {True}:
            periodic.add(axis)
            del conditions[axis]
    return conditions, sorted(periodic)


def _is_radius(axis: str, scope: Scope) -> bool:
    return scope.geometry.kind in ("polar", "spherical") and axis == scope.geometry.curved_axis(scope.space)


def _per_volume(expression: sympy.Expr, axis: str, scope: Scope) -> sympy.Expr:
    """Read a plain DiracDelta(r) as a unit point source at the centre, where it would have no volume."""
    radius = sympy.Symbol(axis)
    area = 2 * sympy.pi * radius if scope.geometry.kind == "polar" else 4 * sympy.pi * radius**2
    source, slot = sympy.DiracDelta(radius), sympy.Dummy()
    if not expression.has(source):
        return expression
    weight = expression.xreplace({source: slot}).diff(slot)
    is_plain = not weight.xreplace(dict.fromkeys(weight.atoms(AppliedUndef), slot)).has(radius)
    return expression.xreplace({source: source / area}) if is_plain else expression


def _default_ends(
    axis: str, points: np.ndarray, condition: object, is_periodic: bool, scope: Scope
) -> list[float]:
    """The outermost samples, or the faces of their cells if the coordinate starts at half its step."""
    if len(points) < 2:
        raise InputError(
            f"The samples do not span the axis {axis}, so its walls cannot be placed. Give them, as in "
            f'domain={{"{axis}": (0, 60)}} or --domain {axis}=0:60.'
        )
    steps, ends = np.diff(points)[[0, -1]], points[[0, -1]].tolist()
    if is_periodic:
        return [ends[0], ends[1] + steps[1]]
    given = ends_of(next(iter(condition.values())) if isinstance(condition, Mapping) else condition)
    for side, end in enumerate(given):
        if end is not None and (wall := kind_of(end) or Wall("dirichlet")).kind != "data":
            ends[side] += (2 * side - 1) * steps[side] * (parse_sides(wall, "", points)[0].offset or 0)
    if _is_radius(axis, scope):
        ends[0] *= given[0] is not None or ends[0] > steps[0]
    return ends


def _geometry_of_laws(laws: Sequence[sympy.Eq], scope: Scope) -> Geometry:
    """Along an axis that may be a radius, the geometry whose Laplacian a law spells out."""
    if scope.geometry.kind != "radial":
        return scope.geometry
    radius = sympy.Symbol(scope.geometry.curved_axis(scope.space))
    for law in laws:
        residual = pointwise(law.lhs - law.rhs, scope)
        for second in (
            d for d in derivatives_of(law, scope) if d.orders[scope.array_axes.index(radius.name)] == 2
        ):
            first = second.derived(tuple(-order // 2 for order in second.orders))
            ratio = sympy.cancel(radius * residual.diff(first).xreplace({first: 0}) / residual.diff(second))
            if ratio in (1, 2):
                return Geometry("polar" if ratio == 1 else "spherical")
    return Geometry()


def _state(given: Any, name: str, vocabulary: Vocabulary) -> sympy.Expr:
    """One field's initial state, from text, a number or an array."""
    scope = vocabulary.scope
    if isinstance(given, xr.DataArray):
        array = (
            with_standard_names(given.squeeze(), "").sortby(list(given.squeeze().dims))
            if given.size > 1
            else given
        )
        axes = [axis for axis in scope.space if axis in array.dims]
        if len(axes) < array.ndim or not set(axes) <= set(array.coords) or len(axes) > MAX_CURVE_ARGUMENTS:
            raise InputError(
                f"An initial array needs coordinates along one or two of the space axes "
                f"({', '.join(scope.space)}), and no other axis, unlike that of {name}."
            )
        if np.isinf(array).any() or array.isnull().all() or array.dtype.kind == "c":
            raise InputError(f"The initial array of {name} must hold real, finite numbers.")
        if not axes:
            return sympy.Float(array.item())
        points = [array[axis].values.astype(float) for axis in axes]
        function = known_function(
            scope.unused(name.replace("_", "") + "0"), array.transpose(*axes).values, points
        )
        # Beyond its ends the array keeps its end values.
        return function(
            *(sympy.Min(sympy.Max(sympy.Symbol(a), p[0]), p[-1]) for a, p in zip(axes, points, strict=True))
        )
    is_number = isinstance(given, Real) and not isinstance(given, bool)
    if not (is_number and np.isfinite(given) or isinstance(given, str | sympy.Expr)):
        raise InputError(f"The initial state of {name} must be text, a finite number or a DataArray.")
    try:
        text = repr(float(given)).removesuffix(".0") if is_number else str(given)
        state = components(read_expression(text, vocabulary), scope).item()
    except InputError as error:
        raise InputError(str(error).replace("in the ansatz", "in the initial state")) from None
    check_local(state, scope)
    return state


def _initial_states(
    initial: Any, setup: Setup, vocabulary: Vocabulary
) -> tuple[dict[str, sympy.Expr], float]:
    """The declared state of each field and rate, and its time."""
    scope, orders = setup.scope, {name: highest[0] for name, highest in setup.orders.items()}
    evolving = [name for name in setup.laws if orders[name]]
    if initial is None:
        if unread := [name for name in evolving if not setup.sensor_of(name)]:
            raise InputError(
                f"No sensor reads {unread[0]} point by point, so the data cannot give its first state. "
                'Declare the state at t = 0, as in initial=0 or --initial "exp(-x**2)".'
            )
        return {}, 0.0
    if not evolving:
        raise InputError(
            "A steady law has no initial state. Leave out initial=, or add a derivative in time."
        )
    given = dict(initial) if isinstance(initial, Mapping | xr.Dataset) else dict.fromkeys(evolving, initial)
    rates = [velocity_name(name) for name in evolving if orders[name] > 1]
    if not isinstance(initial, xr.Dataset):
        check_names("initial=", given, [*evolving, *rates], "fields with a rate of change")
    if absent := [name for name in evolving if name not in given]:
        raise InputError(f"initial= names fields, but not {absent[0]}. Give each field its state.")
    states = {name: _state(given.get(name, 0), name, vocabulary) for name in (*evolving, *rates)}
    for name, state in states.items():
        if used := [field for field in (*setup.laws, *setup.sensors) if state.has(scope.field(field))]:
            raise InputError(
                f"The initial state of {name} cannot depend on {used[0]}. Write it in the coordinates."
            )
        if state.has(scope.coordinates[-1]) and not any(map(state.has, map(scope.field, scope.fields))):
            raise InputError(
                f"The initial state {to_text(state, scope)} is that at t = 0, so it cannot hold t."
            )
    arrays = [array for array in given.values() if isinstance(array, xr.DataArray) and TIME in array.coords]
    return states, float(arrays[0][TIME].item()) if arrays else 0.0


def _walls_along(
    reader: WallReader,
    condition: object,
    ends: tuple[float, float],
    points: np.ndarray,
    setup: Setup,
    notes: list[str],
) -> dict[str, tuple[End, End]]:
    """A wall that was not declared follows a sensor that lies on it, and is closed otherwise."""
    axis = reader.axis
    if isinstance(condition, Mapping):
        check_names("A boundary condition", condition, list(setup.laws), "fields with an equation")
    is_centre = _is_radius(axis, setup.scope) and ends[0] == 0
    is_sampled = np.isclose(points[[0, -1]], ends, ROUNDING, 0) if len(points) else [False, False]
    can_follow = {name: [bool(flag and setup.sensor_of(name)) for flag in is_sampled] for name in setup.laws}
    is_default = [len(points) > 1 and not is_centre, len(points) > 1]
    kinds = {
        name: ["data" if can and may else "neumann" for can, may in zip(flags, is_default, strict=True)]
        for name, flags in can_follow.items()
    }
    walls = reader.read(condition, kinds)
    for (name, pair), side in product(walls.items(), (0, 1)):
        place, is_wall = f"{axis} = {ends[side]:g}", np.isfinite(ends[side]) and (side or not is_centre)
        if pair[side] == "data" and not can_follow[name][side]:
            raise InputError(f"No sensor reads {name} at {place}, so that wall cannot follow the data.")
        if condition is None and is_wall and pair[side] not in ((), "data"):
            notes.append(f"No wall was declared at {place}, so it was taken to be closed to {name}.")
    return walls


def read_setup(
    ansatz: Any,
    measured: Scope,
    sampled: Mapping[str, np.ndarray],
    description: Description,
    curves: Mapping[str, Any] | None = None,
) -> tuple[Setup, Constants, list[str]]:
    """The experiment, its constants as they were declared, and notes on what was assumed.

    Args:
        measured: It has the data's fields, and every space axis of the data and of the domain.
        sampled: The distinct values of each axis among the samples, in ascending order.
        curves: Functions that are known, by name.
    """
    vocabulary = Vocabulary(scope := with_hidden_fields(ansatz, measured), curves)
    written, equations = read_equations(ansatz, vocabulary)
    laws, sensors = sort_equations(equations, scope, measured.fields)
    for derivative in (d for law in laws.values() for d in derivatives_of(law, scope)):
        if derivative.orders[0] > 2 or max(derivative.orders) > HIGHEST_ORDER:
            raise InputError(
                f"A described experiment takes up to 2 derivatives in time, and {HIGHEST_ORDER} in space."
            )
    scope = replace(scope, geometry=_geometry_of_laws(list(laws.values()), scope))
    setup, notes = Setup(scope, laws, sensors), list[str]()
    states, start = _initial_states(description.initial, setup, vocabulary)
    conditions, periodic = _conditions_by_axis(description, scope)
    domain, walls = read_domain(description.domain), {}
    times = min(start, sampled[TIME][0]) if states else sampled[TIME][0], sampled[TIME][-1]
    for axis in scope.space:
        points, condition = sampled.get(axis, np.zeros(0)), conditions.get(axis)
        low, high = domain.get(axis) or _default_ends(axis, points, condition, axis in periodic, scope)
        domain[axis] = low, high
        _check_domain(axis, low, high, points, axis in periodic, scope)
        if axis not in periodic:
            reader = WallReader(axis, setup, vocabulary, times)
            walls[axis] = _walls_along(reader, condition, (low, high), points, setup, notes)
    if scope.space and _is_radius(radius := scope.geometry.curved_axis(scope.space) or "", scope):
        states = {name: _per_volume(state, radius, scope) for name, state in states.items()}
        sides = {name: [_per_volume(side, radius, scope) for side in law.args] for name, law in laws.items()}
        setup = replace(setup, laws={name: sympy.Eq(*pair, evaluate=False) for name, pair in sides.items()})
    setup = replace(
        setup, domain={axis: domain[axis] for axis in scope.space}, walls=walls, initial=states, start=start
    )
    for name, call in setup.curves.items():
        for meant in get_close_matches(name, KNOWN_FUNCTIONS, 1) if len(name) > 2 else ():
            notes.append(f"{name} was fitted as an unknown curve. If you meant {meant}, mend its spelling.")
        if len(call.args) > 1:
            raise InputError(f"In a described experiment a curve takes one argument, but {name} has more.")
    constants = declared_constants(description.constants, list(setup.expressions), scope)
    setup = replace(setup, limits=constants.limits).with_values(as_numbers(constants.fixed))
    return setup, replace(constants, ansatz=tuple(written), text=as_typed(ansatz)), notes


def _check_domain(
    axis: str, low: float, high: float, points: np.ndarray, is_periodic: bool, scope: Scope
) -> None:
    slack = ROUNDING * np.abs(points).max(initial=0)
    if len(points) and (points[0] < low - slack or points[-1] > high + slack):
        raise InputError(
            f"The samples reach from {axis} = {points[0]:g} to {points[-1]:g}, beyond the domain "
            f"from {low:g} to {high:g}. Widen it, or check its units."
        )
    if is_periodic and not np.isfinite(high - low):
        raise InputError(f"The periodic axis {axis} needs a finite domain.")
    if _is_radius(axis, scope) and low < 0:
        raise InputError(f"The radius {axis} cannot start below 0.")
