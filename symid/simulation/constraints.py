"""Removes constraints such as u_x + v_y = 0, and their pressures, for a projection to take their place."""

from collections.abc import Sequence

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.simulation.fluxes import summands

# For each space axis, the field along it and its sign.
Flow = list[tuple[str, int]]


def _is_constraint(equation: sympy.Eq) -> bool:
    return equation.rhs == 0 and equation.lhs.is_Add


def _read_divergence(constraint: sympy.Eq) -> tuple[Flow, tuple[sympy.Symbol, ...]]:
    slopes = {
        slope.variables: (slope.expr, weight)
        for slope, weight in constraint.lhs.as_coefficients_dict().items()
        if isinstance(slope, sympy.Derivative) and isinstance(slope.expr, AppliedUndef) and weight in (1, -1)
    }
    space = next(iter(slopes.values()))[0].args[:-1] if slopes else ()
    if slopes.keys() != {(axis,) for axis in space} or len(slopes) != len(constraint.lhs.args):
        raise InputError(f"Cannot simulate the constraint {constraint.lhs} = 0: it must be a divergence.")
    return [(slopes[axis,][0].name, int(slopes[axis,][1])) for axis in space], space


def _gradient_terms(right: sympy.Expr, axis: sympy.Symbol) -> dict[str, sympy.Expr]:
    """Return, by field, the summands that are a number times its first derivative along an axis."""
    pairs = [(summand, summand.as_coeff_Mul()[1]) for summand in summands(right)]
    return {
        slope.expr.name: summand
        for summand, slope in pairs
        if isinstance(slope, sympy.Derivative)
        and isinstance(slope.expr, AppliedUndef)
        and slope.variables == (axis,)
    }


def remove_pressures(equations: Sequence[sympy.Eq]) -> tuple[list[sympy.Eq], list[Flow]]:
    """Return the evolution equations without their pressure gradients, and the vectors that had one."""
    evolving, flows = [equation for equation in equations if not _is_constraint(equation)], []
    if not evolving:
        raise InputError("There is only a constraint to simulate. Give the equations of the fields too.")
    row_of = {getattr(e.lhs, "expr", e.lhs).func.__name__: row for row, e in enumerate(evolving)}
    for flow, space in map(_read_divergence, filter(_is_constraint, equations)):
        if not all(field in row_of for field, _ in flow):
            continue
        rows = [row_of[field] for field, _ in flow]
        gradients = [_gradient_terms(evolving[row].rhs, axis) for row, axis in zip(rows, space, strict=True)]
        if pressures := set.intersection(*map(set, gradients)) - row_of.keys():
            flows.append(flow)
            for row, terms in zip(rows, gradients, strict=True):
                rest = [term for term in summands(evolving[row].rhs) if term not in map(terms.get, pressures)]
                evolving[row] = sympy.Eq(evolving[row].lhs, sympy.Add(*rest), evaluate=False)
    return evolving, flows
