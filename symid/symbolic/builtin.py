"""The ansatz that is used when none is given.

For a real field u it holds a reaction curve f(u), every space derivative of u up to fourth order,
the fluxes of u**2 and u**3, and squared gradients. In one dimension the first two fluxes are free
curves. Other fields enter through their own curves, mixed products up to cubic, their derivatives
up to second order, and transport of the products u*v. A complex field gets the terms that respect
its phase symmetry, each with a real and an imaginary coefficient. A vector gets the isotropic terms. In a
curved geometry, the only derivatives past the first are Laplacians.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement, count, product

import sympy

from symid.symbolic.decomposition import parts_of
from symid.symbolic.field_derivatives import FieldDerivative, Orders, to_fields
from symid.symbolic.geometry import Geometry
from symid.symbolic.isotropic import USUAL_ORDERS, is_null, isotropic_terms
from symid.symbolic.library import Library, Part, Term
from symid.symbolic.scope import TIME, Scope, Vector
from symid.symbolic.vector_calculus import cross, dot, grad, iterated_laplacian
from symid.symbolic.vocabulary import derivative_order

MAX_ORDER = 4
# Nonlinear fluxes past second order would triple the ansatz in two dimensions, and are rare there.
MAX_FLUX_ORDER = 2
MAX_PRODUCT_DEGREE = 3
FLUX_DEGREE = 4
# In chi-square units: a sum such as the Laplacian loses a tie against its own summands.
SUM_SURCHARGE = 1.5
# In chi-square units: terms that are no flux, or that couple fields through a derivative, are less common.
UNUSUAL_SURCHARGE = 3.0

Summand = tuple[Orders, sympy.Expr]


def written_term(key: str, written: sympy.Expr, name: str, scope: Scope, surcharge: float = 0.0) -> Term:
    """A built-in term, from its vector calculus in the equation of the field or vector `name`."""
    return Term(
        key,
        parts_of(written, name, scope),
        MAX_PRODUCT_DEGREE,
        surcharge + UNUSUAL_SURCHARGE * written.has(cross),
        instrument_only=bool(scope.vectors) and is_null(written, name, scope),
        written=((name, written),),
    )


def laplacian_terms(
    key: str, operand: sympy.Expr, power: int, field: str, scope: Scope, surcharge: float
) -> list[Term]:
    """One term, or on an axis that may be a radius, one for each curved geometry that it may have."""
    written = iterated_laplacian(operand, power)
    if scope.geometry.kind != "radial":
        return [written_term(key, written, field, scope, surcharge)]
    geometries = [scope.geometry._replace(kind=kind) for kind in ("polar", "spherical")]
    return [
        replace(
            written_term(f"{key} {one.kind}", written, field, replace(scope, geometry=one), surcharge),
            geometry=one,
        )
        for one in geometries[: 2 if len(scope.space) == 1 else 1]
    ]


class _BuiltinTerms:
    """The candidate terms for the equation of one field."""

    def __init__(self, field: str, scope: Scope, orders: tuple[int, ...], names: Iterator[str]) -> None:
        self.field, self.scope, self.highest, self.names = field, scope, orders, names
        self.none = (0,) * len(scope.axes)
        self.own = FieldDerivative.of(field, self.none)
        self.others = [
            FieldDerivative.of(name, self.none)
            for name in scope.fields
            if name != field and not scope.vector_of(name)
        ]
        self.is_line = len(orders) == 1 and not scope.geometry.is_curved
        self.terms: list[Term] = []

    def derivatives(self, lowest: int, highest: int) -> list[Orders]:
        every = product(*[range(limit + 1) for limit in self.highest])
        highest = min(highest, 1) if self.scope.geometry.is_curved else highest
        return [(0, *orders) for orders in sorted(every, reverse=True) if lowest <= sum(orders) <= highest]

    def laplacian(self, operand: sympy.Expr, power: int = 1, surcharge: float = 0.0) -> None:
        """None on a straight line, where the plain derivative is the Laplacian already."""
        if min(self.highest, default=0) < 2 * power:
            return
        unit, rest = operand.as_independent(*operand.free_symbols, as_Add=False)
        if self.scope.geometry.kind != "cartesian" and power == 1:
            found = laplacian_terms(
                self._key, to_fields(operand, self.scope), 1, self.field, self.scope, surcharge
            )
            self.terms += found
        if len(self.highest) > 1 and not self.scope.geometry.is_curved:
            choices = list(product(range(len(self.highest)), repeat=power))
            orders = [
                (0, *[2 * choice.count(axis) for axis in range(len(self.highest))]) for choice in choices
            ]
            summands = [(order, orders.count(order) * operand) for order in dict.fromkeys(orders)]
            self.constant(summands, surcharge, unit * iterated_laplacian(to_fields(rest, self.scope), power))

    @property
    def _key(self) -> str:
        return f"{self.field}|{len(self.terms)}"

    def constant(
        self, summands: Sequence[Summand], surcharge: float = 0.0, written: sympy.Expr | None = None
    ) -> None:
        if summands:
            parts = tuple(Part(self.field, outer, factor) for outer, factor in summands)
            surcharge += SUM_SURCHARGE if len(parts) > 1 else 0.0
            spelling = ((self.field, written),) if written is not None and len(parts) > 1 else ()
            flat = Geometry() if spelling and self.scope.geometry.kind == "radial" else None
            self.terms.append(Term(self._key, parts, surcharge=surcharge, written=spelling, geometry=flat))

    def curve(self, outer: Orders, argument: sympy.Symbol, degree: int) -> None:
        self.terms.append(
            Term(next(self.names), (Part(self.field, outer, sympy.S.One, (argument,)),), degree)
        )

    def linear_terms(self) -> None:
        for orders in self.derivatives(3 if self.is_line else 1, MAX_ORDER):
            self.constant([(orders, self.own)])
        self.laplacian(self.own)
        self.laplacian(self.own, 2)

    def flux_terms(self) -> None:
        powers = [self.own**2, self.own**3]
        if self.is_line:
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.curve(orders, self.own, FLUX_DEGREE)
            for orders, power in product(self.derivatives(MAX_FLUX_ORDER + 1, MAX_ORDER), powers):
                self.constant([(orders, power)], UNUSUAL_SURCHARGE)
            return
        for power in powers:
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.constant([(orders, power)])
            self.laplacian(power)

    def gradient_terms(self) -> None:
        field = self.scope.field(self.field)
        square = dot(grad(field), grad(field))
        if self.scope.geometry.is_curved:
            self.terms.append(written_term(self._key, square, self.field, self.scope, UNUSUAL_SURCHARGE))
            return
        slopes = [self.own.derived(orders) for orders in self.derivatives(1, 1)]
        self.constant([(self.none, slope**2) for slope in slopes], UNUSUAL_SURCHARGE, square)
        bends = [slope.derived(slope.orders) for slope in slopes]
        if min(self.highest, default=0) >= 2:
            self.constant(
                [(self.none, self.own * bend) for bend in bends],
                UNUSUAL_SURCHARGE,
                field * iterated_laplacian(field, 1),
            )

    def coupling_terms(self) -> None:
        for other in self.others:
            self.curve(self.none, other, MAX_PRODUCT_DEGREE)
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.constant([(orders, other)], UNUSUAL_SURCHARGE)
            self.laplacian(other, 1, UNUSUAL_SURCHARGE)
            for orders in self.derivatives(1, 1):
                self.constant([(orders, self.own * other)], UNUSUAL_SURCHARGE)
        for degree in range(2, MAX_PRODUCT_DEGREE + 1):
            for factors in combinations_with_replacement([self.own, *self.others], degree):
                if len(set(factors)) > 1:
                    self.constant([(self.none, sympy.Mul(*factors))])

    def complex_terms(self) -> None:
        fields = [self.own, *self.others]
        intensity = self.own * sympy.conjugate(self.own)
        local = [*fields, *(self.own * f * sympy.conjugate(f) for f in fields), self.own * intensity**2]
        for unit in (sympy.S.One, sympy.I):
            for factor in local:
                self.constant([(self.none, unit * factor)])
            for factor in (sympy.S.One, sympy.conjugate(self.own)):
                self.constant([(self.none, unit * factor)], UNUSUAL_SURCHARGE)
            for orders in self.derivatives(1, MAX_ORDER):
                self.constant([(orders, unit * self.own)])
            for orders in self.derivatives(1, 1):
                self.constant([(orders, unit * self.own * intensity)], UNUSUAL_SURCHARGE)
            self.laplacian(unit * self.own)
            self.laplacian(unit * self.own, 2)

    def real_terms(self) -> None:
        self.curve(self.none, self.own, Term.degree)
        self.linear_terms()
        self.flux_terms()
        self.gradient_terms()
        self.coupling_terms()
        for term in isotropic_terms(self.field, self.scope, USUAL_ORDERS) if self.scope.vectors else ():
            if derivative_order(term) <= min(self.highest):
                self.terms.append(written_term(self._key, term, self.field, self.scope))

    def damping_terms(self) -> None:
        self.constant([((1, *self.none[1:]), self.own)])


def _vector_library(vector: Vector, scope: Scope, orders: tuple[int, ...], time_order: int) -> Library:
    """Derivatives along single axes stand by as instruments, to show a law that is not isotropic."""
    field = scope.field(vector.name)
    every = [
        one
        for one in isotropic_terms(vector.name, scope, USUAL_ORDERS)
        if derivative_order(one) <= min(orders)
    ]
    every += [scope.derivative(field, {TIME: 1})] * (time_order == 2)
    spare = [scope.derivative(field, {axis: order}) for axis in scope.space for order in (1, 2)]
    terms = [
        written_term(f"{vector.name}|{n}", one, vector.name, scope) for n, one in enumerate(every + spare)
    ]
    terms[len(every) :] = [replace(term, instrument_only=True) for term in terms[len(every) :]]
    lhs = tuple(
        FieldDerivative.of(name, (time_order, *(0 for _ in scope.space))) for name in vector.components
    )
    return Library(scope, lhs, (), tuple(terms), declared=False)


def curve_names(field: str, scope: Scope) -> Iterator[str]:
    """f, g, h, f2, ... for a lone field; in a system the field's own name follows the letter."""
    suffix = field if len(scope.fields) > 1 else ""
    names = (f"{letter}{suffix}{turn if turn > 1 else ''}" for turn in count(1) for letter in "fgh")
    return (
        name for name in names if name not in (*scope.with_eliminated.names, *scope.axes, *scope.controls)
    )


@cache
def builtin_library(
    field: str,
    scope: Scope,
    orders: tuple[int, ...],
    time_order: int,
    complex_fields: frozenset[str],
    source: bool = False,
) -> Library:
    """The built-in ansatz for one field, or for the vector that it is part of, with derivatives up to
    orders[i] along space axis i.

    With `source` it also has a curve of time.
    """
    if field not in complex_fields:
        usable = tuple(name for name in scope.fields if name not in complex_fields)
        scope = scope.with_fields(usable)
    if vector := scope.vector_of(field):
        return _vector_library(vector, scope, orders, time_order)
    library = _BuiltinTerms(field, scope, orders, curve_names(field, scope))
    if field in complex_fields:
        library.complex_terms()
    else:
        library.real_terms()
    if time_order == 2:
        library.damping_terms()
    if source:
        library.curve(library.none, sympy.Symbol(TIME), MAX_PRODUCT_DEGREE)
    lhs = FieldDerivative.of(field, (time_order, *library.none[1:]))
    return Library(scope, (lhs,), (), tuple(library.terms), declared=False)
