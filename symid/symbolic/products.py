"""Products in which a field stays about its origin, and the numerical factor of a product.

sympy multiplies a number into a sum. But 0.5*u - 146.5, once rounded, is another law than 0.5*(u - 293), and
exp(u - 1e5) would become a factor that no float can hold.
"""

from collections.abc import Mapping
from typing import Any

import sympy


def is_about_origin(expression: sympy.Basic) -> bool:
    """Return whether an expression is a variable plus a float, as u - 293.0 is."""
    number, rest = expression.as_coeff_Add() if expression.is_Add else (sympy.S.Zero, expression)
    return bool(number.is_Float and not (rest.is_Add or rest.is_Mul or rest.is_Pow))


def split_number(term: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """Split a term into its numerical factor, such as 2*pi*I, and the rest."""
    return (term, sympy.S.One) if term.is_number else term.as_independent(*term.free_symbols, as_Add=False)


def product(*factors: sympy.Expr) -> sympy.Expr:
    """Multiply the factors, without distributing a number over a sum such as u - 293.0."""
    others = [factor for factor in factors if not factor.is_Number]
    if len(others) != 1 or not is_about_origin(others[0]):
        return sympy.Mul(*factors)
    number = sympy.Mul(*[factor for factor in factors if factor.is_Number])
    return sympy.Mul(number, *others, evaluate=number in (0, 1))


def with_numbers(expression: sympy.Expr, values: Mapping[sympy.Symbol, float]) -> sympy.Expr:
    """Put numbers in the place of symbols, as `replaced` does. A zero removes its terms."""
    present = expression.free_symbols & values.keys()
    return replaced(expression, {s: sympy.Float(values[s]) if values[s] else sympy.S.Zero for s in present})


def replaced(expression: sympy.Expr, values: Mapping[Any, sympy.Expr]) -> sympy.Expr:
    """Substitute as `xreplace` does, without distributing a number over a sum such as u - 293.0."""
    if expression in values:
        return values[expression]
    arguments = [replaced(argument, values) for argument in expression.args]
    if all(new is old for new, old in zip(arguments, expression.args, strict=True)):
        return expression
    return product(*arguments) if expression.is_Mul else expression.func(*arguments)
