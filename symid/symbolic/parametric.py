"""A law with finitely many unknown constants, as a simulation can fit it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.canonical import with_values
from symid.symbolic.constants import constants_in
from symid.symbolic.field_derivatives import (
    FieldDerivative,
    derivatives_in,
    flattened,
    total_derivative,
)
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

Values = Mapping[sympy.Symbol, float]

# It keeps the slope of a power finite where its base is zero.
TINY = 1e-100


def pointwise(expression: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Write a canonical expression in flat field derivatives, with every outer derivative carried out."""
    return flattened(expression, scope, partial(total_derivative, scope=scope))


def with_real_powers(expression: sympy.Expr) -> sympy.Expr:
    """Take each fractional power of a field of its magnitude, as noise or a basis may dip below zero."""
    return expression.replace(
        lambda part: part.is_Pow and not part.exp.is_integer and part.base.has(AppliedUndef),
        lambda power: (power.base**2 + TINY) ** (power.exp / 2),
    )


@lru_cache(maxsize=1024)
def slope_of(expression: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    """Differentiate as by a real variable, so that Abs and Max have derivatives."""
    real = {s: sympy.Dummy(real=True) for s in expression.free_symbols | {symbol}}
    slope = expression.xreplace(real).diff(real[symbol]).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
    return slope.xreplace({dummy: s for s, dummy in real.items()})


@dataclass(frozen=True)
class ParametricLaw:
    """Canonical equations for the fields of `scope`, whose unknowns are all symbols.

    Attributes:
        sums: For each measured variable, the weight of each field in it.
        limits: The bounds of those constants that have any, by name.
    """

    scope: Scope
    equations: tuple[sympy.Eq, ...]
    sums: Mapping[str, Mapping[str, float]]
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def constants(self) -> tuple[sympy.Symbol, ...]:
        """The unknowns, in alphabetical order."""
        return tuple(sorted({s for e in self.equations for s in constants_in(e.rhs, self.scope)}, key=str))

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, constants): the least and the largest value of each."""
        return np.reshape([self.limits.get(c.name, (-np.inf, np.inf)) for c in self.constants], (-1, 2)).T

    @cached_property
    def rates(self) -> dict[FieldDerivative, sympy.Expr]:
        """The right side for each left side, as a function of the field derivatives at one point."""
        return {
            pointwise(e.lhs, self.scope): pointwise(with_real_powers(e.rhs), self.scope)
            for e in self.equations
        }

    @cached_property
    def coefficients(self) -> tuple[sympy.Symbol, ...]:
        """As many constants as possible in which the right sides are jointly linear."""
        rates, linear = sympy.Tuple(*self.rates.values()), list[sympy.Symbol]()
        slopes = {constant: sympy.Tuple(*(r.diff(constant) for r in rates)) for constant in self.constants}
        for constant in self.constants:
            if not slopes[constant].has(constant, *linear):
                linear.append(constant)
        return tuple(linear)

    @cached_property
    def divisors(self) -> list[sympy.Symbol]:
        """The constants in whose reciprocal the right sides are linear, as K is in r*u*(1 - u/K)."""
        others = [constant for constant in self.constants if constant not in self.coefficients]
        return [
            c
            for c in others
            if not any(slope_of(r.xreplace({c: 1 / c}), c).has(c) for r in self.rates.values())
            and any(r.has(1 / c) for r in self.rates.values())
        ]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The measured variables that the law predicts."""
        evolving = {lhs.field for lhs in self.rates}
        return tuple(name for name, weights in self.sums.items() if weights.keys() <= evolving)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The fields that act on the law, and have no equation."""
        used = {derivative.field for derivative in derivatives_in(*self.rates.values())}
        return tuple(sorted(used - {lhs.field for lhs in self.rates}))

    @cached_property
    def hidden(self) -> list[str]:
        """The fields that have an equation, and were not measured on their own."""
        return [lhs.field for lhs in self.rates if lhs.field not in self.sums]

    @cached_property
    def hidden_coefficients(self) -> list[sympy.Symbol]:
        """Those that stand in a hidden field's equation, or multiply such a field."""
        return [
            constant
            for constant in self.coefficients
            if any(
                slope != 0 and {field, *(d.field for d in derivatives_in(slope))} & {*self.hidden}
                for field, slope in self.slopes(constant).items()
            )
        ]

    def slopes(self, constant: sympy.Symbol) -> dict[str, sympy.Expr]:
        """By field, the derivative of its right side by a constant."""
        return {lhs.field: slope_of(right, constant) for lhs, right in self.rates.items()}

    @cached_property
    def shape(self) -> frozenset[tuple[sympy.Expr, ...]]:
        """The terms, whatever their coefficients are called."""
        return frozenset(tuple(self.slopes(constant).values()) for constant in self.coefficients)

    def term_text(self, constant: sympy.Symbol, digits: int | None = None) -> str:
        """What a coefficient multiplies, as ansatz text."""
        if constant not in self.coefficients:
            return constant.name
        summands = [s for e in self.equations for s in sympy.Add.make_args(e.rhs) if s.has(constant)]
        parts = [
            s.xreplace({constant: sympy.S.One}) - s.xreplace({constant: sympy.S.Zero}).doit()
            for s in summands
        ]
        return " + ".join(to_text(part, self.scope, digits) for part in parts)

    def order_of(self, constant: sympy.Symbol) -> int:
        """The most derivatives plus powers in a summand of a coefficient: 3 for u_xx, u*u_x and u**3."""
        powers = [
            s.as_powers_dict() for slope in self.slopes(constant).values() for s in sympy.Add.make_args(slope)
        ]
        return max(
            sum(
                (1 + sum(d.orders)) * int(p[d])
                for d in derivatives_in(*p)
                if sympy.S(p.get(d, 0.5)).is_Integer
            )
            for p in powers
        )

    def with_fixed(self, values: Mapping[sympy.Symbol, float]) -> Self:
        """Put numbers in the place of some constants. A zero removes its terms."""
        return replace(self, equations=tuple(with_values(self.equations, values)))
