"""The terms that no rotation changes, made by rule from scalars and vectors up to an order and a degree."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement, product

import sympy

from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import cross, div, dot, grad, iterated_laplacian, laplacian

# By the degree in the fields, the most derivatives. The first holds the usual laws of fluids, flocks and
# swimmers. The second is tried where that fails.
USUAL_ORDERS, FURTHER_ORDERS = {1: 4, 2: 1, 3: 0}, {1: 6, 2: 2, 3: 1}


class _Rule:
    """Lists the isotropic terms of one order in derivatives and one degree in the fields."""

    def __init__(self, scope: Scope) -> None:
        self.is_plane = len(scope.space) == 2
        self.scalars = scope.scalars
        self.vectors = [scope.field(vector.name) for vector in scope.vectors]
        self.solenoidal = [scope.field(vector.name) for vector in scope.vectors if vector.is_solenoidal]

    def scalar_products(self, degree: int) -> list[sympy.Expr]:
        dots = [dot(*pair) for pair in combinations_with_replacement(self.vectors, 2)]
        return [
            sympy.Mul(*inner_products, *scalars)
            for pairs in range(degree // 2 + 1)
            for inner_products in combinations_with_replacement(dots, pairs)
            for scalars in combinations_with_replacement(self.scalars, degree - 2 * pairs)
        ]

    def vector_products(self, degree: int) -> list[sympy.Expr]:
        return [a * b for a, b in product(self.scalar_products(degree - 1), self.vectors)]

    def _divergence(self, flux: sympy.Expr) -> sympy.Expr:
        """Return the divergence of a flux, as an advection if it is a scalar times a solenoidal vector."""
        carrier = next((vector for vector in self.solenoidal if (flux / vector) in self.scalars), None)
        return div(flux) if carrier is None else dot(carrier, grad(flux / carrier))

    def _advected(self, degree: int, transported: list[sympy.Expr]) -> list[sympy.Expr]:
        triples = product(self.scalar_products(degree - 2), self.vectors, transported)
        return [factor * dot(carrier, grad(field)) for factor, carrier, field in triples]

    def _compressed(self, factors: list[sympy.Expr]) -> list[sympy.Expr]:
        return [a * div(b) for a, b in product(factors, self.vectors) if b not in self.solenoidal]

    def _diffused(self, degree: int, transported: list[sympy.Expr]) -> list[sympy.Expr]:
        return [div(factor * grad(w)) for factor, w in product(self.scalar_products(degree - 1), transported)]

    def for_scalar(self, order: int, degree: int) -> list[sympy.Expr]:
        if order % 2 == 0:
            terms = [iterated_laplacian(operand, order // 2) for operand in self.scalar_products(degree)]
            return terms + self._diffused(degree, self.scalars) * (order == 2)
        fluxes = map(self._divergence, self.vector_products(degree))
        terms = [iterated_laplacian(operand, order // 2) for operand in fluxes]
        # s*div(V) is the difference of two of these, and would only give their laws a second spelling.
        return terms + self._advected(degree, self.scalars) * (order == 1)

    def for_vector(self, order: int, degree: int) -> list[sympy.Expr]:
        if order % 2 == 0:
            terms = [iterated_laplacian(vector, order // 2) for vector in self.vector_products(degree)]
            if (order, degree) == (0, 1) and self.is_plane:
                terms += [cross(1, vector) for vector in self.vectors]
            if order == 2:
                terms += [grad(div(v)) for v in self.vector_products(degree) if v not in self.solenoidal]
                terms += self._diffused(degree, self.vectors)
            return terms
        terms = [grad(iterated_laplacian(scalar, order // 2)) for scalar in self.scalar_products(degree)]
        if order == 1:
            terms += [a * grad(b) for a, b in product(self.scalar_products(degree - 1), self.scalars)]
            terms += self._advected(degree, self.vectors) + self._compressed(self.vector_products(degree - 1))
        return terms


def isotropic_terms(name: str, scope: Scope, orders: Mapping[int, int]) -> Iterator[sympy.Expr]:
    """Yield the isotropic terms for the equation of `name`, simplest first. A scalar's must hold a vector."""
    rule = _Rule(scope)
    make = rule.for_scalar if name in scope.fields else rule.for_vector
    terms = (e for degree, most in orders.items() for order in range(most + 1) for e in make(order, degree))
    return iter(dict.fromkeys(term for term in terms if name not in scope.fields or term.has(*rule.vectors)))


def is_null(term: sympy.Expr, name: str, scope: Scope) -> bool:
    """Return whether a term is a solenoidal vector's divergence, or a gradient that a pressure absorbs."""
    vector, rule = scope.vector_of(name), _Rule(scope)
    while isinstance(term, laplacian):
        term = term.args[0]
    is_turned = isinstance(term, cross) and term.args[1] in rule.solenoidal
    fields = term.atoms(sympy.core.function.AppliedUndef)
    is_of_one_scalar = term.has(grad) and len(fields) == 1 and fields <= set(rule.scalars)
    is_gradient = isinstance(term, grad) or is_turned or is_of_one_scalar
    return term in map(div, rule.solenoidal) or bool(vector and vector.pressure and is_gradient)
