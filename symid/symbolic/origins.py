"""Polynomials about an origin, as in (u - 293)**2. An origin belongs to a field or a coordinate, by name."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from math import factorial, prod

import sympy

from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.library import Part, Term
from symid.symbolic.products import replaced


def level_name(symbol: sympy.Basic) -> str | None:
    """Return the name of a coordinate or an underived field, which can have an origin, or else None."""
    if isinstance(symbol, FieldDerivative):
        return None if any(symbol.orders) else symbol.field
    return symbol.name if isinstance(symbol, sympy.Symbol) else None


@cache
def level_names(*expressions: sympy.Expr) -> frozenset[str]:
    return frozenset(filter(None, (level_name(s) for e in expressions for s in e.free_symbols)))


@cache
def movable_names(term: Term, is_builtin: bool) -> frozenset[str]:
    """Return the names whose origin symid may choose in a term. What a user wrote out stays as it is."""
    first, factors = term.parts[0], [part.factor for part in term.parts]
    if is_builtin and not term.is_anchored:
        # A coordinate in a factor is the geometry's, or a control.
        return level_names(*derivatives_in(*factors), *first.arguments)
    if first.kernel or any(part.arguments != first.arguments for part in term.parts):
        return frozenset()
    compound = [argument for argument in first.arguments if not argument.is_Symbol]
    return level_names(*first.arguments) - level_names(*factors, *compound)


def about(expression: sympy.Expr, origins: Mapping[str, sympy.Expr | float]) -> sympy.Expr:
    """Substitute u - origin for each u that has an origin."""
    if not origins:
        return expression
    moved = {
        s: s - origins[name] for s in expression.free_symbols if (name := level_name(s) or "") in origins
    }
    # sympy takes any constant out of exp(b*(u - 1e5)), as a factor that no float holds. A power keeps it.
    powers = {
        call: sympy.exp(call.args[0].xreplace({s: sympy.S.Zero}))
        * sympy.Pow(sympy.exp(slope), difference, evaluate=False)
        for call in expression.atoms(sympy.exp)
        for s, difference in moved.items()
        if call.has(s) and not (slope := call.args[0].diff(s)).has(s)
    }
    return replaced(expression, moved | powers)


def _slope(expression: sympy.Expr, name: str, order: int) -> sympy.Expr:
    symbols = [symbol for symbol in expression.free_symbols if level_name(symbol) == name]
    for _ in range(order):
        expression = sympy.Add(*map(expression.diff, symbols))
    return expression


@cache
def taylor_series(parts: tuple[Part, ...], names: tuple[str, ...]) -> dict[tuple[int, ...], tuple[Part, ...]]:
    """Expand polynomial parts at u + s for each of the `names`: return the parts by their powers of s."""
    degrees = []
    for name in names:
        degrees.append(0)
        while any(_slope(part.factor, name, degrees[-1] + 1) != 0 for part in parts):
            degrees[-1] += 1
    series = {}
    for powers in product(*[range(degree + 1) for degree in degrees]):
        factors = [part.factor / prod(map(factorial, powers)) for part in parts]
        for name, power in zip(names, powers, strict=True):
            factors = [_slope(factor, name, power) for factor in factors]
        series[powers] = tuple(replace(p, factor=f) for p, f in zip(parts, factors, strict=True) if f != 0)
    return series
