"""Equations such as u_x + v_y = 0, and the pressure that enforces each.

A projection takes the place of both.
"""

from collections.abc import Sequence

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.simulation.fluxes import summands

# For each space axis, the field along it and its sign.
Flow = list[tuple[str, int]]


def _is_constraint(equation: sympy.Eq) -> bool:
    return equation.rhs == 0 and equation.lhs.is_Add


def _flow(constraint: sympy.Eq) -> tuple[Flow, tuple[sympy.Symbol, ...]]:
    slopes = {
        slope.variables: (slope.expr, weight)
        for slope, weight in constraint.lhs.as_coefficients_dict().items()
        if isinstance(slope, sympy.Derivative) and isinstance(slope.expr, AppliedUndef) and weight in (1, -1)
    }
    space = next(iter(slopes.values()))[0].args[:-1] if slopes else ()
    if slopes.keys() != {(axis,) for axis in space} or len(slopes) != len(constraint.lhs.args):
        raise InputError(f"Cannot simulate the constraint {constraint.lhs} = 0: it must be a divergence.")
    return [(slopes[axis,][0].name, int(slopes[axis,][1])) for axis in space], space


def _gradients(right: sympy.Expr, axis: sympy.Symbol) -> dict[str, sympy.Expr]:
    """By the name of a field, the summands that are a number times its slope along this axis."""
    pairs = [(summand, summand.as_coeff_Mul()[1]) for summand in summands(right)]
    return {
        slope.expr.name: summand
        for summand, slope in pairs
        if isinstance(slope, sympy.Derivative)
        and isinstance(slope.expr, AppliedUndef)
        and slope.variables == (axis,)
    }


def without_pressures(equations: Sequence[sympy.Eq]) -> tuple[list[sympy.Eq], list[Flow]]:
    """The equations of evolution with no pressure left, and the vectors that had one."""
    evolving, flows = [one for one in equations if not _is_constraint(one)], []
    if not evolving:
        raise InputError("There is only a constraint to simulate. Give the equations of the fields too.")
    places = {getattr(one.lhs, "expr", one.lhs).func.__name__: place for place, one in enumerate(evolving)}
    for flow, space in map(_flow, filter(_is_constraint, equations)):
        if not all(field in places for field, _ in flow):
            continue
        own = [places[field] for field, _ in flow]
        found = [_gradients(evolving[place].rhs, axis) for place, axis in zip(own, space, strict=True)]
        if pressures := set.intersection(*map(set, found)) - places.keys():
            flows.append(flow)
            for place, gradients in zip(own, found, strict=True):
                rest = [
                    one for one in summands(evolving[place].rhs) if one not in map(gradients.get, pressures)
                ]
                evolving[place] = sympy.Eq(evolving[place].lhs, sympy.Add(*rest), evaluate=False)
    return evolving, flows
