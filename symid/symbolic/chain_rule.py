"""Undoing the chain rule, which sympy's ``diff`` applies to a flux of an unknown curve.

``g(u).diff(x)`` arrives as g'(u)*u_x, but what can be fitted is the flux diff(g(u), x). Each summand
K*g'(u)*u_x is therefore rewritten as diff(K*g(u), x) - K_x*g(u), highest derivative of g first. If the sum
came from a flux, the remainders cancel against its other summands.
"""

from collections import defaultdict
from collections.abc import Callable

import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.curves import SplineFunction, curve_derivative, split_curve
from symid.symbolic.field_derivatives import summands
from symid.symbolic.scope import Scope

Differentiate = Callable[[sympy.Expr, sympy.Symbol], sympy.Expr]


def restore_fluxes(
    expression: sympy.Expr, scope: Scope, carry_out: Differentiate, wrap: Differentiate
) -> sympy.Expr:
    """Rewrite an expression without derivatives of unknown curves or, if that fails, return it unchanged.

    `carry_out` differentiates by the chain rule, and `wrap` leaves the derivative unevaluated. Both give
    canonical expressions.
    """
    if not any(_primes(node, scope) for node in expression.atoms(sympy.Derivative, sympy.Subs)):
        return expression
    rest = sympy.Add(*summands(expression))
    fluxes: dict[sympy.Symbol, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    while primed := _most_primed(rest, scope):
        summand, factor = primed
        if (step := _integrate_once(summand, factor, scope, carry_out)) is None:
            return expression
        axis, cofactor, lowered = step
        fluxes[axis] += cofactor * lowered
        rest = rest - summand - sympy.Add(*summands(carry_out(cofactor, axis) * lowered))
    return rest + sympy.Add(
        *[wrap(restore_fluxes(f, scope, carry_out, wrap), axis) for axis, f in fluxes.items()]
    )


def _primes(node: sympy.Expr, scope: Scope) -> int:
    """Return how often a node differentiates an unknown curve of one argument that is no coordinate."""
    curve = None if isinstance(node, SplineFunction) else split_curve(node)
    if curve is None or curve[0].name in scope.fields or len(curve[2]) > 1 or curve[2][0].is_Symbol:
        return 0
    return curve[1][0]


def _most_primed(total: sympy.Expr, scope: Scope) -> tuple[sympy.Expr, sympy.Expr] | None:
    pairs = [(s, f) for s in sympy.Add.make_args(total) for f in sympy.Mul.make_args(s) if _primes(f, scope)]
    return max(pairs, key=lambda pair: _primes(pair[1], scope), default=None)


def _integrate_once(
    summand: sympy.Expr, primed: sympy.Expr, scope: Scope, carry_out: Differentiate
) -> tuple[sympy.Symbol, sympy.Expr, sympy.Expr] | None:
    """Return (x, K, g(u)) if the summand is K*g'(u)*u_x with no unknown curve in K, or else None."""
    curve = split_curve(primed)
    assert curve is not None
    function, (order,), (argument,) = curve
    others = summand / primed
    if any(not scope.is_field(call) for call in others.atoms(AppliedUndef)):
        return None
    for axis in scope.coordinates:
        slope = carry_out(argument, axis)
        power = sympy.Integer(0) + others.as_powers_dict().get(slope, 0)
        if power.is_Integer and power > 0:
            return axis, others / slope, curve_derivative(function, [order - 1], [argument])
    return None
