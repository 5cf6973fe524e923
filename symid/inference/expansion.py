"""A law as sympy right sides, in which each parameter stays a symbol until its number is asked for."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property
from math import comb, prod

import numpy as np
import sympy

from symid.inference.law import Law
from symid.inference.shapes import Formula, Polynomial, Shape
from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import summands, to_fields, total_derivative, with_derivative
from symid.symbolic.flux_form import as_flux
from symid.symbolic.library import Part, placeholders
from symid.symbolic.origins import about
from symid.symbolic.products import product, replaced


def _with_moduli(summand: sympy.Expr) -> sympy.Expr:
    """Rewrite u * conjugate(u) as Abs(u)**2."""
    powers = summand.as_powers_dict()
    conjugates = [base for base in powers if isinstance(base, sympy.conjugate) and base.args[0] in powers]
    for conjugate in conjugates:
        pairs = min(powers[conjugate], powers[conjugate.args[0]])
        modulus = sympy.Abs(conjugate.args[0], evaluate=False)
        summand *= modulus ** (2 * pairs) / (conjugate * conjugate.args[0]) ** pairs
    return summand


class Expansion:
    """The right sides of a law. `symbols` stand for its parameters, and no user's name can be one of them."""

    def __init__(self, law: Law) -> None:
        self.law, self.scope = law, law.dictionary.library.scope
        self.symbols = [sympy.Symbol(f"theta|{index}") for index in range(len(law.parameters.mean))]
        self._places = {symbol: index for index, symbol in enumerate(self.symbols)}
        self.origins = dict(
            zip(law.origins, self.symbols[len(self.symbols) - len(law.origins) :], strict=True)
        )

    def numeric(self, expression: sympy.Expr) -> sympy.Expr:
        mean, present = self.law.parameters.mean, expression.free_symbols & self._places.keys()
        return replaced(expression, {symbol: sympy.Float(mean[self._places[symbol]]) for symbol in present})

    @cached_property
    def unknowns(self) -> dict[Shape, sympy.Expr]:
        """Each unknown, in `placeholders` for its arguments."""
        law = self.law
        return {
            shape: shape.expression(
                law.dictionary.terms[shape.term].name, self.symbols[law.place(shape)], law.theta(shape)
            )
            for shape in law.shapes
        }

    def origins_of(self, shape: Shape | None) -> dict[str, sympy.Expr]:
        """The origins about which a shape is written: symbols, or the fixed one of a formula."""
        if isinstance(shape, Formula) and shape.origin:
            (name,) = self.law.dictionary.origins_in(shape.term, self.law.dictionary.centres)
            return {name: sympy.Float(shape.origin)}
        if not isinstance(shape, Polynomial):
            return {}
        movable = self.law.dictionary.origins_in(shape.term, self.law.estimate.prior.origins)
        return {name: symbol for name, symbol in self.origins.items() if name in movable}

    def _placed(
        self, field: str, without: Container[Shape | None] = ()
    ) -> list[tuple[Part, sympy.Expr, dict[str, sympy.Expr]]]:
        """Each part of an equation, with its unknown applied to its arguments, and its origins."""
        placed = []
        for part, shape in (pair for pair in self.law.right_side(field) if pair[1] not in without):
            arguments = dict(zip(placeholders(len(part.arguments)), part.arguments, strict=True))
            unknown = self.unknowns[shape].xreplace(arguments) if shape else sympy.S.One
            placed.append((part, unknown, self.origins_of(shape)))
        return placed

    def _split(self, summand: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """A product as its real coefficient in the parameters, and the rest."""
        factors = sympy.Mul.make_args(summand)
        constant = [f for f in factors if f.free_symbols <= self._places.keys() and not f.has(sympy.I)]
        return sympy.Mul(*constant), sympy.Mul(*[factor for factor in factors if factor not in constant])

    def _convolution(self, part: Part, kernel: sympy.Expr) -> sympy.Expr:
        """A convolution with its outer derivative carried out, by Leibniz's rule."""
        total = sympy.S.Zero
        for inner in np.ndindex(*np.add(part.outer, 1)):
            rest = tuple(order - taken for order, taken in zip(part.outer, inner, strict=True))
            count, operand = (
                prod(map(comb, part.outer, inner)),
                total_derivative(part.factor, inner, self.scope),
            )
            total += count * total_derivative(part.multiplier, rest, self.scope) * convolve(kernel, operand)
        return total

    def terms(self, field: str, without: Container[Shape | None] = ()) -> dict[sympy.Expr, sympy.Expr]:
        """The summands with all derivatives carried out, each with its coefficient in the parameters.

        The shapes `without` are left out, where None stands for the known terms.
        """
        collected: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
        for part, unknown, origins in self._placed(field, without):
            if part.kernel:
                whole = self._convolution(part, self.numeric(unknown))
            else:
                carrier = part.carrier or sympy.S.One
                whole = carrier * total_derivative(part.factor / carrier * unknown, part.outer, self.scope)
            for coefficient, rest in map(self._split, summands(whole)):
                collected[self.numeric(about(_with_moduli(rest), origins))] += coefficient
        return {term: coefficient for term, coefficient in collected.items() if coefficient != 0}

    def total(self, terms: dict[sympy.Expr, sympy.Expr]) -> sympy.Expr:
        """Add up the summands that `terms` gives, as one canonical expression with numbers."""
        return sympy.Add(
            *[product(self.numeric(c), to_fields(term, self.scope)) for term, c in terms.items()]
        )

    def conservation_form(self, field: str) -> sympy.Expr:
        """The canonical right side in the symbols, with each flux still under its derivative."""
        total = []
        for part, unknown, origins in self._placed(field):
            if part.kernel:
                total.append(self._convolution(part, unknown))
                continue
            for coefficient, rest in map(self._split, summands(part.factor * unknown)):
                orders, flux = as_flux(rest, part.outer)
                if not any(orders) or flux.free_symbols - self._places.keys():
                    flux = flux if flux.is_Symbol and any(orders) else about(flux, origins)
                    number, flux = to_fields(_with_moduli(flux), self.scope).as_independent(
                        *self.scope.coordinates, as_Add=False
                    )
                    total.append(coefficient * number * with_derivative(flux, orders, self.scope))
        return to_fields(sympy.Add(*total), self.scope)
