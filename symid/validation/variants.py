"""Variants of equations that do not depend on how they are spelled: about other origins, and rescaled."""

from collections.abc import Mapping, Sequence

import sympy
from sympy.core.function import AppliedUndef

from symid.simulation.field_operators import TIME

# Enough for the terms of a fifth power about an offset of 1e6 to cancel with all of a double's digits left.
_DIGITS = 50


def about(equations: Sequence[sympy.Eq], origins: Mapping[str, float]) -> list[sympy.Eq]:
    """Rewrite the equations for u - origin, again called u. Polynomials expand, so that offsets cancel."""
    if not any(origins.values()):
        return list(equations)

    def origin(field: sympy.Expr) -> sympy.Expr:
        return sympy.Float(origins.get(field.func.__name__, 0), _DIGITS) if _is_field(field) else sympy.S.Zero

    shifted = []
    for equation in equations:
        right = _with_digits(equation.rhs, _DIGITS)
        uses = {use: use + origin(use) for use in right.atoms(AppliedUndef)}
        uses |= {use: use for use in right.atoms(sympy.Derivative) if _is_field(use.expr)}
        right = (right.xreplace(uses) - origin(equation.lhs)).expand(
            power_exp=False, power_base=False, log=False
        )
        shifted.append(sympy.Eq(equation.lhs, _with_digits(right, 17), evaluate=False))
    return shifted


def rescaled(equations: Sequence[sympy.Eq], length_error: float, rate_error: float) -> list[sympy.Eq]:
    """Make all lengths too long by one share, and the rates too fast and too slow by turns by another.

    That changes each term by a small multiple of these shares, and leaves the uniform steady states in place.
    """

    def stretched(derivative: sympy.Derivative) -> sympy.Expr:
        return (1 - length_error) ** sum(axis != TIME for axis in derivative.variables) * derivative

    variants = []
    for index, equation in enumerate(equations):
        left, right = equation.lhs, equation.rhs.replace(lambda node: node.is_Derivative, stretched)
        unchanged = left.func(*left.args[:-1], TIME) if _is_field(left) else 0  # a map's rate is its step
        factor = 1 + (-1) ** index * rate_error
        variants.append(sympy.Eq(left, factor * right + (1 - factor) * unchanged, evaluate=False))
    return variants


def _is_field(expression: sympy.Expr) -> bool:
    return isinstance(expression, AppliedUndef)


def _with_digits(expression: sympy.Expr, digits: int) -> sympy.Expr:
    return expression.xreplace(
        {number: sympy.Float(number, digits) for number in expression.atoms(sympy.Float)}
    )
