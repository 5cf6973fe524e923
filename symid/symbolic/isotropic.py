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
    def __init__(self, scope: Scope) -> None:
        self.is_plane = len(scope.space) == 2
        self.scalars = [scope.field(name) for name in scope.fields if not scope.vector_of(name)]
        self.vectors = [scope.field(vector.name) for vector in scope.vectors]
        self.solenoidal = [scope.field(vector.name) for vector in scope.vectors if vector.is_solenoidal]

    def scalar_products(self, degree: int) -> list[sympy.Expr]:
        dots = [dot(*pair) for pair in combinations_with_replacement(self.vectors, 2)]
        return [
            sympy.Mul(*some, *others)
            for pairs in range(degree // 2 + 1)
            for some in combinations_with_replacement(dots, pairs)
            for others in combinations_with_replacement(self.scalars, degree - 2 * pairs)
        ]

    def vector_products(self, degree: int) -> list[sympy.Expr]:
        return [a * b for a, b in product(self.scalar_products(degree - 1), self.vectors)]

    def _divergence(self, flux: sympy.Expr) -> sympy.Expr:
        """That of a solenoidal vector times a scalar is its advection."""
        carrier = next((one for one in self.solenoidal if (flux / one) in self.scalars), None)
        return div(flux) if carrier is None else dot(carrier, grad(flux / carrier))

    def _advected(self, degree: int, carried: list[sympy.Expr]) -> list[sympy.Expr]:
        triples = product(self.scalar_products(degree - 2), self.vectors, carried)
        return [factor * dot(carrier, grad(one)) for factor, carrier, one in triples]

    def _compressed(self, factors: list[sympy.Expr]) -> list[sympy.Expr]:
        return [a * div(b) for a, b in product(factors, self.vectors) if b not in self.solenoidal]

    def _diffused(self, degree: int, carried: list[sympy.Expr]) -> list[sympy.Expr]:
        return [div(factor * grad(one)) for factor, one in product(self.scalar_products(degree - 1), carried)]

    def for_scalar(self, order: int, degree: int) -> list[sympy.Expr]:
        if order % 2 == 0:
            found = [iterated_laplacian(one, order // 2) for one in self.scalar_products(degree)]
            return found + self._diffused(degree, self.scalars) * (order == 2)
        fluxes = map(self._divergence, self.vector_products(degree))
        found = [iterated_laplacian(one, order // 2) for one in fluxes]
        # s*div(V) is the difference of two of these, and would only give their laws a second spelling.
        return found + self._advected(degree, self.scalars) * (order == 1)

    def for_vector(self, order: int, degree: int) -> list[sympy.Expr]:
        if order % 2 == 0:
            found = [iterated_laplacian(one, order // 2) for one in self.vector_products(degree)]
            if (order, degree) == (0, 1) and self.is_plane:
                return found + [cross(1, one) for one in self.vectors]
            free = [one for one in self.vector_products(degree) if one not in self.solenoidal]
            return found + ([grad(div(one)) for one in free] + self._diffused(degree, self.vectors)) * (
                order == 2
            )
        found = [grad(iterated_laplacian(one, order // 2)) for one in self.scalar_products(degree)]
        pushed = [a * grad(b) for a, b in product(self.scalar_products(degree - 1), self.scalars)]
        others = self._advected(degree, self.vectors) + self._compressed(self.vector_products(degree - 1))
        return found + (pushed + others) * (order == 1)


def isotropic_terms(name: str, scope: Scope, orders: Mapping[int, int]) -> Iterator[sympy.Expr]:
    """For the equation of a vector, or those with a vector in them for that of a scalar. Simplest first."""
    rule = _Rule(scope)
    make = rule.for_scalar if name in scope.fields else rule.for_vector
    every = (
        one for degree, most in orders.items() for order in range(most + 1) for one in make(order, degree)
    )
    return iter(dict.fromkeys(one for one in every if name not in scope.fields or one.has(*rule.vectors)))


def is_null(term: sympy.Expr, name: str, scope: Scope) -> bool:
    """Whether it is a solenoidal vector's divergence, or what the pressure of `name` would take up."""
    vector, rule = scope.vector_of(name), _Rule(scope)
    while isinstance(term, laplacian):
        term = term.args[0]
    is_turned = isinstance(term, cross) and term.args[1] in rule.solenoidal
    is_gradient = (
        is_turned or term.has(grad) and len(_fields(term)) == 1 and _fields(term) <= set(rule.scalars)
    )
    return term in map(div, rule.solenoidal) or bool(
        vector and vector.pressure and (isinstance(term, grad) or is_gradient)
    )


def _fields(term: sympy.Expr) -> set[sympy.Expr]:
    return term.atoms(sympy.core.function.AppliedUndef)
