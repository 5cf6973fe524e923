"""The order in which summands and factors are printed. sympy's own order is neither stable nor readable."""

import sympy

from symid.ansatz.curves import split_curve
from symid.ansatz.scope import Scope
from symid.ansatz.vocabulary import derivative_order


def summand_rank(summand: sympy.Expr, scope: Scope) -> tuple[bool, int, float]:
    """Lower derivatives first, then lower powers. A negative constant goes last, as in ``u - 1``."""
    negative_constant = not summand.has(*scope.coordinates) and bool(summand.as_coeff_Mul()[0] < 0)
    return negative_constant, _order(summand, scope), _degree(summand, scope)


def factor_rank(factor: sympy.Expr, scope: Scope) -> tuple[int, int]:
    """Numbers, constants, functions of the coordinates, curves, fields, the rest; then derivatives."""
    base = factor.base if factor.is_Pow else factor
    kinds = (
        factor.is_number,
        not factor.has(*scope.coordinates),
        not _degree(factor, scope),
        not scope.is_field(base) and split_curve(base) is not None,
        scope.is_field(base),
        True,
    )
    return _order(factor, scope), kinds.index(True)


def _order(expression: sympy.Expr, scope: Scope) -> int:
    """The order of derivative along the axes, not counting the primes on a curve."""
    if (curve := split_curve(expression)) and curve[0].name not in scope.fields:
        return max(_order(argument, scope) for argument in curve[2])
    if isinstance(expression, sympy.Derivative | sympy.Subs):
        return derivative_order(expression)
    return max((_order(part, scope) for part in expression.args), default=0)


def _degree(expression: sympy.Expr, scope: Scope) -> float:
    """The degree in the fields; for what is not a polynomial, a rough stand-in."""
    if scope.is_field(expression):
        return 1
    if expression.is_Pow and expression.exp.is_Number:
        return _degree(expression.base, scope) * abs(float(expression.exp))
    degrees = [_degree(part, scope) for part in expression.args]
    return sum(degrees) if expression.is_Mul else max(degrees, default=0)
