"""Families of terms by which the built-in ansatz grows, once a first law asks for them.

Each would slow every search and give every law more rivals, so none is there from the start.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from itertools import product

import sympy

from symid.symbolic.builtin import (
    MAX_PRODUCT_DEGREE,
    UNUSUAL_SURCHARGE,
    curve_names,
    laplacian_terms,
    written_term,
)
from symid.symbolic.decomposition import parts_of
from symid.symbolic.field_derivatives import to_fields
from symid.symbolic.flux_form import Piece, lower
from symid.symbolic.isotropic import FURTHER_ORDERS, isotropic_terms
from symid.symbolic.library import Library, Part, Term
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import div, grad, laplacian, vector

# A quadratic mobility times the slope of a quartic free energy is a flux of this degree.
POTENTIAL_DEGREE = 5


class Family(Enum):
    MOBILITY = auto()
    CROSS_DIFFUSION = auto()
    MIXED_DERIVATIVE = auto()
    HIGHER_ORDER = auto()


def _name_of(library: Library) -> str:
    own = library.scope.vector_of(library.fields[0])
    return own.name if own else library.fields[0]


def _scalars(scope: Scope) -> list[sympy.Expr]:
    return [scope.field(name) for name in scope.fields if not scope.vector_of(name)]


def _unused_names(library: Library) -> Iterator[str]:
    taken = {term.name for term in library.terms}
    return (name for name in curve_names(_name_of(library), library.scope) if name not in taken)


def _written(family: Family, library: Library, scope: Scope) -> list[sympy.Expr]:
    name = _name_of(library)
    own, is_scalar = scope.field(name), name in scope.fields
    others = [field for field in _scalars(scope) if field != own]
    if family is Family.MOBILITY and is_scalar:
        mobility = sympy.Function(next(_unused_names(library)))(own)
        powers = [laplacian(own**power) for power in range(1, POTENTIAL_DEGREE + 1)]
        return [div(mobility * grad(laplacian(own))), *powers]
    if family is Family.CROSS_DIFFUSION and is_scalar:
        return [
            div(a * grad(b)) for other in others for a, b in ((own, other), (other, own), (own**2, other))
        ]
    if family is Family.MIXED_DERIVATIVE:
        return [laplacian(to_fields(library.lhs[0], scope).xreplace({scope.field(library.fields[0]): own}))]
    if family is not Family.HIGHER_ORDER or not scope.vectors:
        return []
    # Gravity singles out an axis.
    units = sympy.eye(len(scope.space)).tolist() if not is_scalar else []
    buoyancy = [vector(*(entry * scalar for entry in unit)) for scalar in others for unit in units]
    return [*isotropic_terms(name, scope, FURTHER_ORDERS), *buoyancy]


@cache
def extended(library: Library, families: tuple[Family, ...]) -> Library:
    """A built-in library of real fields, with the terms of these families that it lacks."""
    name, scope = _name_of(library), library.scope
    flat = replace(scope, geometry=scope.geometry._replace(kind="cartesian"))
    own = flat if scope.geometry.kind == "radial" else scope
    every = dict.fromkeys(one for family in families for one in _written(family, library, own))
    terms = [
        written_term(_key(one, f"{name}|+{number}", scope), one, name, own, UNUSUAL_SURCHARGE)
        for number, one in enumerate(every)
    ]
    if own is not scope:
        terms = [replace(term, geometry=flat.geometry) for term in terms]
    if Family.HIGHER_ORDER in families and scope.geometry.kind != "cartesian" and name in scope.fields:
        terms += laplacian_terms(f"{name}|+", scope.field(name), 2, name, scope, 0.0)
    present = {lower(term.parts) for term in library.terms}
    new = [term for term in terms if lower(term.parts) not in present]
    return replace(library, terms=(*library.terms, *new))


def _key(written: sympy.Expr, otherwise: str, scope: Scope) -> str:
    """A curve goes by its own name."""
    calls = written.atoms(sympy.core.function.AppliedUndef)
    return next((call.name for call in calls if not scope.is_field(call)), otherwise)


def scaled_term(
    term: Term, key: str, factor: sympy.Expr = sympy.S.One, curve_of: sympy.Symbol | None = None
) -> Term:
    """A constant term times a function of the controls: a known factor, or an unknown curve of one."""
    arguments = () if curve_of is None else (curve_of,)
    whole = factor * sympy.Function(key)(*arguments) if arguments else factor
    return replace(
        term,
        name=key,
        parts=tuple(replace(part, factor=factor * part.factor, arguments=arguments) for part in term.parts),
        written=tuple((name, whole * one) for name, one in term.written),
    )


def powers_of(term: Term) -> list[Term]:
    """A constant as it is, or each power of a curve of a field up to the cube, as a constant."""
    if not term.arity:
        return [term]
    found = []
    for power in range(
        any(term.parts[0].outer) and term.parts[0].factor == 1, min(term.degree, MAX_PRODUCT_DEGREE) + 1
    ):
        parts = tuple(Part(p.field, p.outer, p.factor * p.arguments[0] ** power) for p in term.parts)
        written = tuple(
            (n, one.replace(sympy.Function(term.name), lambda a, k=power: a**k)) for n, one in term.written
        )
        found.append(replace(term, name=f"{term.name}|{power}", parts=parts, written=written))
    return found


@cache
def with_controls(library: Library, controls: tuple[str, ...]) -> Library:
    """With each term, and each low power of a curve, also in proportion to each control."""
    if not controls:
        return library
    plain = [one for term in library.terms if not term.is_source for one in powers_of(term)]
    scaled = [
        scaled_term(term, f"{term.name}|{name}", sympy.Symbol(name)) for name in controls for term in plain
    ]
    return replace(library, terms=(*library.terms, *scaled))


def with_control_curves(library: Library, kept: Container[str], inverses: Mapping[str, bool]) -> Library:
    """With a free curve of a control in the place of the control itself, in the terms of these names.

    `inverses` has the controls, and for each whether its reciprocal is to be tried too.
    """
    names, terms = _unused_names(library), list(library.terms)
    for name, term in product(inverses, library.terms):
        if term.name in kept and term.name.endswith(f"|{name}"):
            control = sympy.Symbol(name)
            plain = scaled_term(term, term.name, 1 / control)
            terms[terms.index(term)] = replace(scaled_term(plain, next(names), curve_of=control), degree=2)
            terms += [scaled_term(plain, f"{term.name}|inverse", 1 / control)] * inverses[name]
    return replace(library, terms=tuple(terms))


def for_particles(library: Library, is_conserved: bool) -> Library:
    """Particles move by fluxes of up to second order, such as a trap's. Unless `is_conserved`, they may die.

    The other terms stay as instruments.
    """

    def is_possible(piece: Piece) -> bool:
        order = sum(operator.order for operator in piece.operators[1:])
        return int(is_conserved) <= order <= 2 and not any(any(d.orders) for d in piece.integrand.derivatives)

    (name,), scope = library.fields, library.scope
    terms = [
        replace(term, instrument_only=not all(map(is_possible, lower(term.parts)))) for term in library.terms
    ]
    for axis in scope.coordinates[:-1]:
        trap = sympy.Derivative(axis * scope.field(name), axis)
        terms.append(Term(f"{name}|trap {axis}", parts_of(trap, name, scope), surcharge=UNUSUAL_SURCHARGE))
    return replace(library, terms=tuple(terms))
