"""Equations in vector calculus, taken apart by their unknowns, so that a result prints as it was written."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import summands
from symid.symbolic.library import Written
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator, has_vector_calculus, vector

ByUnknown = dict[sympy.Expr, sympy.Expr]


def _by_unknown(expression: sympy.Expr, scope: Scope) -> ByUnknown:
    """Split an expression by its unknowns: products of constants, or curves. Known sums stay whole.

    What is not linear in its unknowns is left whole, under the key None.
    """
    known = scope.known_symbols
    curves = [call for call in expression.atoms(AppliedUndef) if not scope.is_field(call)]
    if not (curves or expression.free_symbols - known):
        return {sympy.S.One: expression}
    if not (curves or expression.free_symbols & known):
        numbers = [term.as_coeff_Mul() for term in summands(expression)]
        return _sum_by_key([(rest, number) for number, rest in numbers])
    if expression in curves or (isinstance(expression, convolve) and curves):
        return {(expression if expression in curves else curves[0]).func: expression}
    if isinstance(expression, sympy.Derivative):
        inner = _by_unknown(expression.expr, scope)
        return {key: sympy.Derivative(term, *expression.variable_count) for key, term in inner.items()}
    if not (expression.is_Add or expression.is_Mul or isinstance(expression, Operator)):
        return {None: expression}
    parts = [_by_unknown(argument, scope) for argument in expression.args]
    if expression.is_Add or isinstance(expression, vector):
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: expression.func(*(part.get(key, 0) for part in parts)) for key in keys}
    choices = [list(zip(*choice, strict=True)) for choice in product(*(part.items() for part in parts))]
    return _sum_by_key(
        [(_joint_unknown(keys), _apply_linear(expression.func, operands)) for keys, operands in choices]
    )


def _joint_unknown(keys: Sequence[sympy.Expr]) -> sympy.Expr:
    unknowns = [key for key in keys if key != 1]
    if all(isinstance(key, sympy.Expr) for key in unknowns):
        return sympy.Mul(*unknowns)
    return unknowns[0] if len(unknowns) == 1 else None


def _apply_linear(function: type, operands: Sequence[sympy.Expr]) -> sympy.Expr:
    """Apply a linear operator, with the numbers of its operands in front."""
    numbers, rests = zip(*(operand.as_coeff_Mul() for operand in operands), strict=True)
    return sympy.Mul(*numbers) * function(*rests)


def _sum_by_key(pairs: Sequence[tuple[sympy.Expr, sympy.Expr]]) -> ByUnknown:
    totals: ByUnknown = defaultdict(lambda: sympy.S.Zero)
    for key, summand in pairs:
        totals[key] += summand
    return dict(totals)


def written_terms(equations: Sequence[sympy.Eq], scope: Scope) -> dict[sympy.Expr, Written]:
    """Return each term that has vector calculus in it, by its unknown or by 1 if it is known."""
    spellings: dict[sympy.Expr, Written] = defaultdict(tuple)
    for equation in (e for e in equations if has_vector_calculus(e, scope)):
        left = equation.lhs.expr if isinstance(equation.lhs, sympy.Derivative) else equation.lhs
        if scope.is_field(left) and None not in (terms := _by_unknown(equation.rhs, scope)):
            for unknown, term in terms.items():
                spellings[unknown] += ((left.name, term),) * has_vector_calculus(term, scope)
    return dict(spellings)
