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
from symid.symbolic.products import split_number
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
    """Build a built-in term from its vector calculus, in the equation of the field or vector `name`."""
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
    """Build a power of the Laplacian: once, or for each curved geometry that a radial axis may have."""
    written, terms = iterated_laplacian(operand, power), []
    if scope.geometry.kind != "radial":
        return [written_term(key, written, field, scope, surcharge)]
    for kind in ("polar", "spherical") if len(scope.space) == 1 else ("polar",):
        geometry = scope.geometry._replace(kind=kind)
        term = written_term(f"{key} {kind}", written, field, replace(scope, geometry=geometry), surcharge)
        terms.append(replace(term, geometry=geometry))
    return terms


class _BuiltinTerms:
    """The candidate terms for the equation of one field."""

    def __init__(self, field: str, scope: Scope, orders: tuple[int, ...], names: Iterator[str]) -> None:
        self.field, self.scope, self.highest, self.names = field, scope, orders, names
        self.no_orders = (0,) * len(scope.axes)
        self.u = FieldDerivative.of(field, self.no_orders)
        self.others = [
            FieldDerivative.of(name, self.no_orders)
            for name in scope.fields
            if name != field and not scope.vector_of(name)
        ]
        self.is_line = len(orders) == 1 and not scope.geometry.is_curved
        self.terms: list[Term] = []

    def derivatives(self, lowest: int, highest: int) -> list[Orders]:
        allowed = product(*[range(limit + 1) for limit in self.highest])
        highest = min(highest, 1) if self.scope.geometry.is_curved else highest
        return [(0, *orders) for orders in sorted(allowed, reverse=True) if lowest <= sum(orders) <= highest]

    def add_laplacian(self, operand: sympy.Expr, power: int = 1, surcharge: float = 0.0) -> None:
        """Add a power of the Laplacian, except on a straight line, where it is a plain derivative."""
        if min(self.highest, default=0) < 2 * power:
            return
        unit, rest = split_number(operand)
        if self.scope.geometry.kind != "cartesian" and power == 1:
            written = to_fields(operand, self.scope)
            self.terms += laplacian_terms(self._key, written, 1, self.field, self.scope, surcharge)
        if len(self.highest) > 1 and not self.scope.geometry.is_curved:
            choices = list(product(range(len(self.highest)), repeat=power))
            orders = [
                (0, *[2 * choice.count(axis) for axis in range(len(self.highest))]) for choice in choices
            ]
            summands = [(order, orders.count(order) * operand) for order in dict.fromkeys(orders)]
            written = unit * iterated_laplacian(to_fields(rest, self.scope), power)
            self.add_constant(summands, surcharge, written)

    @property
    def _key(self) -> str:
        return f"{self.field}|{len(self.terms)}"

    def add_constant(
        self, summands: Sequence[Summand], surcharge: float = 0.0, written: sympy.Expr | None = None
    ) -> None:
        if summands:
            parts = tuple(Part(self.field, outer, factor) for outer, factor in summands)
            surcharge += SUM_SURCHARGE if len(parts) > 1 else 0.0
            spelling = ((self.field, written),) if written is not None and len(parts) > 1 else ()
            flat = Geometry() if spelling and self.scope.geometry.kind == "radial" else None
            self.terms.append(Term(self._key, parts, surcharge=surcharge, written=spelling, geometry=flat))

    def add_curve(self, outer: Orders, argument: sympy.Symbol, degree: int) -> None:
        self.terms.append(
            Term(next(self.names), (Part(self.field, outer, sympy.S.One, (argument,)),), degree)
        )

    def add_linear_terms(self) -> None:
        for orders in self.derivatives(3 if self.is_line else 1, MAX_ORDER):
            self.add_constant([(orders, self.u)])
        self.add_laplacian(self.u)
        self.add_laplacian(self.u, 2)

    def add_flux_terms(self) -> None:
        powers = [self.u**2, self.u**3]
        if self.is_line:
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.add_curve(orders, self.u, FLUX_DEGREE)
            for orders, power in product(self.derivatives(MAX_FLUX_ORDER + 1, MAX_ORDER), powers):
                self.add_constant([(orders, power)], UNUSUAL_SURCHARGE)
            return
        for power in powers:
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.add_constant([(orders, power)])
            self.add_laplacian(power)

    def add_gradient_terms(self) -> None:
        field = self.scope.field(self.field)
        square = dot(grad(field), grad(field))
        if self.scope.geometry.is_curved:
            self.terms.append(written_term(self._key, square, self.field, self.scope, UNUSUAL_SURCHARGE))
            return
        slopes = [self.u.derived(orders) for orders in self.derivatives(1, 1)]
        self.add_constant([(self.no_orders, slope**2) for slope in slopes], UNUSUAL_SURCHARGE, square)
        bends = [slope.derived(slope.orders) for slope in slopes]
        if min(self.highest, default=0) >= 2:
            summands = [(self.no_orders, self.u * bend) for bend in bends]
            self.add_constant(summands, UNUSUAL_SURCHARGE, field * iterated_laplacian(field, 1))

    def add_coupling_terms(self) -> None:
        for other in self.others:
            self.add_curve(self.no_orders, other, MAX_PRODUCT_DEGREE)
            for orders in self.derivatives(1, MAX_FLUX_ORDER):
                self.add_constant([(orders, other)], UNUSUAL_SURCHARGE)
            self.add_laplacian(other, 1, UNUSUAL_SURCHARGE)
            for orders in self.derivatives(1, 1):
                self.add_constant([(orders, self.u * other)], UNUSUAL_SURCHARGE)
        for degree in range(2, MAX_PRODUCT_DEGREE + 1):
            for factors in combinations_with_replacement([self.u, *self.others], degree):
                if len(set(factors)) > 1:
                    self.add_constant([(self.no_orders, sympy.Mul(*factors))])

    def add_complex_terms(self) -> None:
        fields = [self.u, *self.others]
        intensity = self.u * sympy.conjugate(self.u)
        local = [*fields, *(self.u * f * sympy.conjugate(f) for f in fields), self.u * intensity**2]
        for unit in (sympy.S.One, sympy.I):
            for factor in local:
                self.add_constant([(self.no_orders, unit * factor)])
            for factor in (sympy.S.One, sympy.conjugate(self.u)):
                self.add_constant([(self.no_orders, unit * factor)], UNUSUAL_SURCHARGE)
            for orders in self.derivatives(1, MAX_ORDER):
                self.add_constant([(orders, unit * self.u)])
            for orders in self.derivatives(1, 1):
                self.add_constant([(orders, unit * self.u * intensity)], UNUSUAL_SURCHARGE)
            self.add_laplacian(unit * self.u)
            self.add_laplacian(unit * self.u, 2)

    def add_real_terms(self) -> None:
        self.add_curve(self.no_orders, self.u, Term.degree)
        self.add_linear_terms()
        self.add_flux_terms()
        self.add_gradient_terms()
        self.add_coupling_terms()
        for term in isotropic_terms(self.field, self.scope, USUAL_ORDERS) if self.scope.vectors else ():
            if derivative_order(term) <= min(self.highest):
                self.terms.append(written_term(self._key, term, self.field, self.scope))


def _vector_library(vector: Vector, scope: Scope, orders: tuple[int, ...], time_order: int) -> Library:
    """Build the isotropic ansatz of a vector, with plain derivatives as instruments that show anisotropy."""
    name, field = vector.name, scope.field(vector.name)
    allowed = [e for e in isotropic_terms(name, scope, USUAL_ORDERS) if derivative_order(e) <= min(orders)]
    allowed += [scope.derivative(field, {TIME: 1})] * (time_order == 2)
    instruments = [scope.derivative(field, {axis: order}) for axis in scope.space for order in (1, 2)]
    terms = [written_term(f"{name}|{n}", e, name, scope) for n, e in enumerate(allowed + instruments)]
    terms[len(allowed) :] = [replace(term, instrument_only=True) for term in terms[len(allowed) :]]
    rate = (time_order, *(0 for _ in scope.space))
    lhs = tuple(FieldDerivative.of(component, rate) for component in vector.components)
    return Library(scope, lhs, (), tuple(terms), declared=False)


def curve_names(field: str, scope: Scope) -> Iterator[str]:
    """Yield the names f, g, h, f2, ... for curves. In a system, the field's name follows the letter."""
    suffix = field if len(scope.fields) > 1 else ""
    names = (f"{letter}{suffix}{turn if turn > 1 else ''}" for turn in count(1) for letter in "fgh")
    return (name for name in names if scope.unused(name) == name)


@cache
def builtin_library(
    field: str,
    scope: Scope,
    orders: tuple[int, ...],
    time_order: int,
    complex_fields: frozenset[str],
    source_axes: tuple[str, ...] = (),
) -> Library:
    """Build the built-in ansatz for one field, or for the vector that it is part of.

    It has derivatives up to orders[i] along space axis i and, with `source_axes`, a curve of those.
    """
    if field not in complex_fields:
        usable = tuple(name for name in scope.fields if name not in complex_fields)
        scope = scope.with_fields(usable)
    if vector := scope.vector_of(field):
        return _vector_library(vector, scope, orders, time_order)
    library = _BuiltinTerms(field, scope, orders, curve_names(field, scope))
    if field in complex_fields:
        library.add_complex_terms()
    else:
        library.add_real_terms()
    if time_order == 2:
        library.add_constant([((1, *library.no_orders[1:]), library.u)])  # damping
    if source_axes:
        source = Part(field, library.no_orders, sympy.S.One, tuple(map(sympy.Symbol, source_axes)))
        library.terms.append(Term(next(library.names), (source,), MAX_PRODUCT_DEGREE))
    lhs = FieldDerivative.of(field, (time_order, *library.no_orders[1:]))
    return Library(scope, (lhs,), (), tuple(library.terms), declared=False)


def with_builtin_instruments(
    library: Library,
    fields: Sequence[str],
    orders: tuple[int, ...],
    complex_fields: frozenset[str] = frozenset(),
) -> Library:
    """Add the built-in terms of these measured fields to a declared library, as instruments only.

    A term in a hidden field, or in its equation, could only redefine that field, so there is none.
    """
    scope, rates = (
        library.scope.with_fields(tuple(fields)),
        [lhs for lhs in library.lhs if lhs.field in fields],
    )
    builtins = (builtin_library(rate.field, scope, orders, rate.orders[0], complex_fields) for rate in rates)
    by_lhs = {builtin.lhs: builtin for builtin in builtins if set(builtin.fields) <= set(library.fields)}
    terms = [replace(term, instrument_only=True) for builtin in by_lhs.values() for term in builtin.terms]
    return replace(library, terms=(*library.terms, *terms))
