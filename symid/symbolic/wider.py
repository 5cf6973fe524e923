"""The terms of the wider steps of the built-in search on fields, each dearer than those before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations_with_replacement, product

import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.builtin import MAX_PRODUCT_DEGREE, UNUSUAL_SURCHARGE, curve_names, written_term
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import lower
from symid.symbolic.library import Library, Part, Term
from symid.symbolic.scope import TIME, Scope
from symid.symbolic.vector_calculus import div, grad, laplacian

# In chi-square units, beyond the cost of a plain term.
COUPLING_PRICE, QUOTIENT_PRICE, VARYING_PRICE = (UNUSUAL_SURCHARGE + step for step in (1.0, 3.0, 5.0))
# A coefficient that varies is a polynomial up to this degree, or else a free curve.
VARYING_DEGREE = 2


def name_of(library: Library) -> str:
    """The name of the field, or of the vector, whose equation a library is for."""
    parent = library.scope.vector_of(library.fields[0])
    return parent.name if parent else library.fields[0]


def unused_names(library: Library) -> Iterator[str]:
    """Names for further curves of a library."""
    taken = {term.name for term in library.terms}
    return (name for name in curve_names(name_of(library), library.scope) if name not in taken)


def terms_of(library: Library, candidates: Iterable[sympy.Expr], scope: Scope, price: float) -> list[Term]:
    """A term for each expression, named after its unknown curve if it has one."""
    name, terms = name_of(library), list[Term]()
    for written in dict.fromkeys(candidates):
        curves = (call.name for call in written.atoms(AppliedUndef) if not scope.is_field(call))
        key = next(curves, f"{name}|+{len(library.terms) + len(terms)}")
        terms.append(written_term(key, written, name, scope, price))
    return terms


def with_new_terms(library: Library, terms: Iterable[Term], is_anchored: bool = True) -> Library:
    """The library with those of the terms that it lacks."""
    # On a line, these terms read best without nablas.
    terms = (replace(t, written=()) if is_anchored and len(library.scope.space) < 2 else t for t in terms)
    by_pieces = {lower(term.parts): replace(term, is_anchored=is_anchored) for term in terms}
    present = {lower(term.parts) for term in library.terms}
    return replace(
        library, terms=(*library.terms, *(t for key, t in by_pieces.items() if key not in present))
    )


def powers_of(term: Term) -> list[Term]:
    """Expand a curve of a field into a constant term for each power up to the cube. A constant stays."""
    if not term.arity:
        return [term]
    # The derivative of the zeroth power vanishes.
    lowest, monomials = int(any(term.parts[0].outer) and term.parts[0].factor == 1), []
    for power in range(lowest, min(term.degree, MAX_PRODUCT_DEGREE) + 1):
        parts = tuple(Part(p.field, p.outer, p.factor * p.arguments[0] ** power) for p in term.parts)
        curve = sympy.Function(term.name)
        written = tuple((name, e.replace(curve, lambda a, k=power: a**k)) for name, e in term.written)
        monomials.append(replace(term, name=f"{term.name}|{power}", parts=parts, written=written))
    return monomials


def _bend(field: sympy.Expr, scope: Scope) -> sympy.Expr:
    """The Laplacian, which on a line is written as a plain derivative."""
    return scope.derivative(field, {scope.space[0]: 2}) if len(scope.space) == 1 else laplacian(field)


def _slopes(field: sympy.Expr, scope: Scope) -> list[sympy.Expr]:
    return [scope.derivative(field, {axis: 1}) for axis in scope.space]


@cache
def with_couplings(library: Library, positive: tuple[str, ...]) -> Library:
    """Add transport that is no flux, division by the `positive` fields, and curves times fields.

    A curve times a field holds saturating kinetics, and a curve times a Laplacian a capacity.
    """
    scope, names = library.scope, unused_names(library)
    u, divisors = (
        scope.field(name_of(library)),
        [scope.field(name) for name in positive if name not in library.fields],
    )
    others = [field for field in scope.scalars if field != u]
    if name_of(library) not in scope.fields:
        numerators = [laplacian(u), *map(grad, others)]
        quotients = (numerator / r for numerator, r in product(numerators, divisors))
        return with_new_terms(library, terms_of(library, quotients, scope, QUOTIENT_PRICE))

    def curve(argument: sympy.Expr) -> sympy.Expr:
        return sympy.Function(next(names))(argument)

    fields = [u, *others]
    transport = [w * slope for w in others for slope in _slopes(u, scope)]
    transport += [sum(slope**2 for slope in _slopes(w, scope)) for w in others]
    # Beside the flux of u*w and the advection of u, this spells one law in three ways, so it is dearer.
    dearer = [u * slope for w in others for slope in _slopes(w, scope)]
    for r in divisors:
        rest = [w for w in fields if w != r]
        products = [a * b for a, b in combinations_with_replacement(rest, 2)]
        dearer += [numerator / r for numerator in chain(rest, products, *(_slopes(w, scope) for w in fields))]
        dearer += [_bend(w, scope) / r for w in fields]
        dearer += [flux for ab in products if ab.has(u) for flux in _slopes(ab / r, scope)]
    dearer += [curve(u) * _bend(u, scope), *(a * curve(b) for w in others for a, b in ((u, w), (w, u)))]
    library = with_new_terms(library, terms_of(library, transport, scope, COUPLING_PRICE))
    return with_new_terms(library, terms_of(library, dearer, scope, QUOTIENT_PRICE))


@cache
def with_varying_coefficients(
    library: Library, axes: tuple[str, ...], radii: tuple[str, ...], kept: tuple[Term, ...]
) -> Library:
    """Add a curve of each of the `axes` as the coefficient of growth, drift, diffusion and the `kept` terms.

    Along a space axis, drift and diffusion come both as a flux and with the coefficient outside. An axis
    among the `radii` stays clear of zero, and gets the reciprocals that curved coordinates bring.
    """
    # All curves share one budget of splines, so the fluxes of the field keep only their low powers.
    plain = (powers_of(term) if any(term.parts[0].outer) else [term] for term in library.terms)
    names, library = unused_names(library), replace(library, terms=tuple(chain.from_iterable(plain)))
    scope = library.scope
    u, candidates = scope.field(name_of(library)), list[sympy.Expr]()
    for axis in axes:

        def curve(axis: str = axis) -> sympy.Expr:
            return sympy.Function(next(names))(sympy.Symbol(axis))

        # A derivative along another axis stands outside, where the windows take it.
        slopes = [
            curve() * scope.derivative(u, {a: 1}) if a == axis else scope.derivative(curve() * u, {a: 1})
            for a in scope.space
        ]
        candidates += [curve() * u, *slopes]
        if axis == TIME:
            candidates.append(_bend(curve() * u, scope))
            continue
        outside, inside = curve() * _bend(u, scope), curve()
        line = scope.derivative(inside * _slopes(u, scope)[0], {axis: 1})
        flux = line if len(scope.space) == 1 else div(inside * grad(u))
        candidates += [outside, scope.derivative(curve() * u, {axis: 1}), flux]
    for r in map(sympy.Symbol, radii):
        candidates += [scope.derivative(u, {r.name: 1}) / r, u / r, u / r**2]
    terms = terms_of(library, candidates, scope, VARYING_PRICE)
    for axis, term in product(axes, kept):
        if all(isinstance(part.factor, FieldDerivative) and sum(part.outer) <= 2 for part in term.parts):
            continue
        parts = tuple(replace(part, arguments=(sympy.Symbol(axis),)) for part in term.parts)
        terms.append(Term(next(names), parts, surcharge=VARYING_PRICE))
    return with_new_terms(library, (replace(term, degree=VARYING_DEGREE) for term in terms))


@cache
def with_resonances(library: Library, others: tuple[str, ...]) -> Library:
    """Add the couplings of a complex amplitude A to each other one B, with complex coefficients.

    Those are all cubic ones that a common phase allows, diffusion, and the resonances of a second harmonic.
    """
    scope, name = library.scope, library.fields[0]
    a, candidates = scope.field(name), list[sympy.Expr]()
    for b in map(scope.field, others):
        pairs = combinations_with_replacement((a, b), 2)
        candidates += [x * y * sympy.conjugate(z) for (x, y), z in product(pairs, (a, b))]
        candidates += [b**2, b * sympy.conjugate(a), sympy.conjugate(b)]
        candidates += [*_slopes(b, scope), _bend(b, scope)] if scope.space else []
    complex_ones = (unit * term for term in candidates for unit in (sympy.S.One, sympy.I))
    return with_new_terms(library, terms_of(library, complex_ones, scope, COUPLING_PRICE))


@cache
def amplitude_library(first: Library, second: Library) -> Library:
    """The equations of two real fields as one of the amplitude u + i v, in the terms that its phase allows.

    Those are growth, the cubic and the quintic, and each linear operator in space, with complex coefficients.
    The terms of the two libraries serve as instruments.
    """
    scope, (u, v) = (
        first.scope,
        (FieldDerivative.of(part.fields[0], (0,) * len(part.scope.axes)) for part in (first, second)),
    )
    still, intensity, terms = u.orders, u**2 + v**2, list[Term]()
    operators: list[Sequence[tuple[tuple[int, ...], sympy.Expr]]] = [
        [(still, intensity**n)] for n in range(3)
    ]
    operators += [
        [(part.outer, part.factor / u) for part in term.parts]
        for term in chain.from_iterable(map(powers_of, first.terms))
        if all(any(part.outer) and (part.factor / u).is_number for part in term.parts)
    ]
    for summands, (of_u, of_v) in product(operators, ((u, v), (-v, u))):
        parts = [
            Part(w.field, outer, factor * image)
            for w, image in ((u, of_u), (v, of_v))
            for outer, factor in summands
        ]
        terms.append(Term(f"{u.field}|amplitude {len(terms)}", tuple(parts)))
    instruments = (
        replace(term, instrument_only=True) for term in (*first.terms, *second.terms) if not term.arity
    )
    every = tuple(replace(term, is_anchored=True) for term in (*terms, *instruments))
    return Library(scope, (*first.lhs, *second.lhs), (), every, declared=False)
