"""Families of terms by which the built-in ansatz grows, once a first law asks for them.

Each would slow every search and give every law more rivals, so none is there from the start.
"""

from collections.abc import Container, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from itertools import product

import sympy

from symid.symbolic.builtin import UNUSUAL_SURCHARGE, laplacian_terms
from symid.symbolic.decomposition import parts_of
from symid.symbolic.field_derivatives import to_fields
from symid.symbolic.flux_form import Piece, lower
from symid.symbolic.isotropic import FURTHER_ORDERS, isotropic_terms
from symid.symbolic.library import Library, Term
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import div, dot, grad, laplacian, vector
from symid.symbolic.wider import name_of, powers_of, terms_of, unused_names, with_new_terms

# A quadratic mobility times the slope of a quartic free energy is a flux of this degree.
POTENTIAL_DEGREE = 5


class Family(Enum):
    MOBILITY = auto()
    CROSS_DIFFUSION = auto()
    MIXED_DERIVATIVE = auto()
    HIGHER_ORDER = auto()


def _family_terms(family: Family, library: Library, scope: Scope) -> list[sympy.Expr]:
    name = name_of(library)
    u, is_scalar = scope.field(name), name in scope.fields
    others = [field for field in scope.scalars if field != u]
    if family is Family.MOBILITY and is_scalar:
        mobility = sympy.Function(next(unused_names(library)))(u)
        powers = [laplacian(u**power) for power in range(1, POTENTIAL_DEGREE + 1)]
        return [div(mobility * grad(laplacian(u))), *powers]
    if family is Family.CROSS_DIFFUSION and is_scalar:
        return [div(a * grad(b)) for other in others for a, b in ((u, other), (other, u), (u**2, other))]
    if family is Family.MIXED_DERIVATIVE:
        return [laplacian(to_fields(library.lhs[0], scope).xreplace({scope.field(library.fields[0]): u}))]
    if family is not Family.HIGHER_ORDER or not scope.vectors:
        return []
    # Gravity singles out an axis.
    units = sympy.eye(len(scope.space)).tolist() if not is_scalar else []
    buoyancy = [vector(*(entry * scalar for entry in unit)) for scalar in others for unit in units]
    return [*isotropic_terms(name, scope, FURTHER_ORDERS), *buoyancy]


@cache
def extended(library: Library, families: tuple[Family, ...]) -> Library:
    """Add to a built-in library of real fields the terms of these families that it lacks."""
    name, scope = name_of(library), library.scope
    flat = replace(scope, geometry=scope.geometry._replace(kind="cartesian"))
    target = flat if scope.geometry.kind == "radial" else scope
    candidates = (e for family in families for e in _family_terms(family, library, target))
    terms = terms_of(library, candidates, target, UNUSUAL_SURCHARGE)
    if target is not scope:
        terms = [replace(term, geometry=flat.geometry) for term in terms]
    if Family.HIGHER_ORDER in families and scope.geometry.kind != "cartesian" and name in scope.fields:
        terms += laplacian_terms(f"{name}|+", scope.field(name), 2, name, scope, 0.0)
    return with_new_terms(library, terms, is_anchored=bool(scope.vectors))


def scaled_term(
    term: Term, key: str, factor: sympy.Expr = sympy.S.One, curve_of: sympy.Symbol | None = None
) -> Term:
    """Multiply a constant term by a function of the controls: a known factor, or an unknown curve of one."""
    arguments = () if curve_of is None else (curve_of,)
    multiplier = factor * sympy.Function(key)(*arguments) if arguments else factor
    return replace(
        term,
        name=key,
        parts=tuple(replace(part, factor=factor * part.factor, arguments=arguments) for part in term.parts),
        written=tuple((name, multiplier * spelling) for name, spelling in term.written),
    )


@cache
def with_controls(library: Library, controls: tuple[str, ...]) -> Library:
    """Add each term, and each low power of a curve, in proportion to each control."""
    if not controls:
        return library
    plain = [power for term in library.terms if not term.is_source for power in powers_of(term)]
    scaled = [
        scaled_term(term, f"{term.name}|{name}", sympy.Symbol(name)) for name in controls for term in plain
    ]
    return replace(library, terms=(*library.terms, *scaled))


def with_control_curves(library: Library, kept: Container[str], inverses: Mapping[str, bool]) -> Library:
    """Replace the control by a free curve of it, in the terms whose names are `kept`.

    `inverses` has the controls, and for each whether its reciprocal is to be tried too.
    """
    names, terms = unused_names(library), list(library.terms)
    for name, term in product(inverses, library.terms):
        if term.name in kept and term.name.endswith(f"|{name}"):
            control = sympy.Symbol(name)
            plain = scaled_term(term, term.name, 1 / control)
            terms[terms.index(term)] = replace(scaled_term(plain, next(names), curve_of=control), degree=2)
            terms += [scaled_term(plain, f"{term.name}|inverse", 1 / control)] * inverses[name]
    return replace(library, terms=tuple(terms))


def for_particles(library: Library, is_conserved: bool) -> Library:
    """Restrict a library to what a density of particles can obey, and add a harmonic trap.

    Particles move by fluxes of up to second order and, unless `is_conserved`, may divide or die. The other
    terms stay as instruments.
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


@cache
def without_kinetic_gradient(library: Library) -> Library:
    """Keep the gradient of |V|² as an instrument only. Without a curl it is twice the advection of V."""
    name = name_of(library)
    gradient = ((name, grad(dot(library.scope.field(name), library.scope.field(name)))),)
    terms = (
        replace(term, instrument_only=True) if term.written == gradient else term for term in library.terms
    )
    return replace(library, terms=tuple(terms))
