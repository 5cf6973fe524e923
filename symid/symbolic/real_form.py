"""A law of complex fields as one of their real and imaginary parts."""

from functools import lru_cache

import sympy

from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, to_fields
from symid.symbolic.parametric import ParametricLaw

# No user's name can contain a dot.
PARTS = (".real", ".imag")


def part_names(name: str, complex_fields: frozenset[str]) -> list[str]:
    """Those of the real fields that stand for a field."""
    return [name + part for part in PARTS] if name in complex_fields else [name]


@lru_cache(maxsize=256)
def _split(expression: sympy.Expr, complex_fields: frozenset[str]) -> tuple[sympy.Expr, ...]:
    """The real and the imaginary part of an expression in flat derivatives, whose other symbols are real."""
    parts = {
        d: [FieldDerivative.of(name, d.orders) for name in part_names(d.field, complex_fields)]
        for d in derivatives_in(expression)
    }
    real = {s: sympy.Dummy(real=True) for s in expression.free_symbols.union(*parts.values())}
    values = {d: sum(sympy.I**k * real[part] for k, part in enumerate(both)) for d, both in parts.items()}
    named = {dummy: symbol for symbol, dummy in real.items()}
    return tuple(part.xreplace(named) for part in expression.xreplace(real | values).as_real_imag())


def real_form(law: ParametricLaw, complex_fields: frozenset[str]) -> ParametricLaw:
    """The law with the same constants, and two real fields for each complex one."""
    if not complex_fields:
        return law
    scope = law.scope.with_fields(tuple(p for f in law.scope.fields for p in part_names(f, complex_fields)))
    equations = [
        sympy.Eq(to_fields(left, scope), to_fields(right, scope), evaluate=False)
        for lhs, rate in law.rates.items()
        for left, right in zip(_split(lhs, complex_fields), _split(rate, complex_fields), strict=True)
        if left != 0
    ]
    sums = {part: {part: 1.0} for name in law.sums for part in part_names(name, complex_fields)}
    return ParametricLaw(scope, tuple(equations), sums, law.limits)
