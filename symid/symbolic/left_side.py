"""An equation with several terms or a factor on its left side, solved for its rate."""

import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.field_derivatives import summands
from symid.symbolic.scope import Scope


def _lateness(node: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Return the order of a field's derivative in time alone, or its shift in time alone, or else 0."""
    *space, time = scope.coordinates
    if isinstance(node, sympy.Derivative):
        is_rate = scope.is_field(node.expr) and node.expr.args == scope.coordinates
        return sympy.S(node.derivative_count * (is_rate and set(node.variables) == {time}))
    shift = node.args[-1] - time if scope.is_field(node) and list(node.args[:-1]) == space else sympy.S.Zero
    return shift if shift.is_number else sympy.S.Zero


def solved(equation: sympy.Eq, scope: Scope) -> sympy.Eq:
    """Solve for the highest time derivative on the left side, as c_t + v*c_x = 0 gives c_t = -v*c_x.

    An equation stays as it is unless one field has that derivative, with a constant coefficient.
    """
    if not (equation.lhs.is_Add or equation.lhs.is_Mul):
        return equation
    lateness = {node: _lateness(node, scope) for node in equation.lhs.atoms(sympy.Derivative, AppliedUndef)}
    rates = [node for node, order in lateness.items() if order == max(lateness.values()) > 0]
    if len(rates) != 1:
        return equation
    leading, others = sympy.sift(summands(equation.lhs), lambda term: term.has(rates[0]), binary=True)
    factor = sympy.Add(*(term / rates[0] for term in leading))
    if factor.has(AppliedUndef, *scope.coordinates) or factor == 0:
        return equation
    terms = [*sympy.Add.make_args(equation.rhs), *(-term for term in others)]
    return sympy.Eq(rates[0], sympy.Add(*(term / factor for term in terms)), evaluate=False)
