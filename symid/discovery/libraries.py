"""The libraries of a problem: the built-in one, or a user's ansatz with built-in terms as its instruments."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from symid.errors import InputError
from symid.evidence.source import Source
from symid.observation.observations import Observations
from symid.observation.scoping import check_controls
from symid.operators.stencils import half_width
from symid.symbolic.builtin import MAX_ORDER, builtin_library, with_builtin_instruments
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.extensions import for_particles, with_controls, without_kinetic_gradient
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.hidden import System
from symid.symbolic.library import Library, Term, describe

# The built-in library holds every cubic product of the fields, which outgrows any data beyond this many.
MAX_BUILTIN_FIELDS = 6
# Each control adds a copy of every term.
MAX_BUILTIN_CONTROLS = 4
# On a shorter axis, instruments of higher order than the ansatz would take points that the fit needs.
ROOM_FOR_INSTRUMENTS = 24


def has_room(source: Source) -> bool:
    """Whether every space axis can spare the points that derivatives of high order take."""
    return min(source.axis_sizes, default=ROOM_FOR_INSTRUMENTS) >= ROOM_FOR_INSTRUMENTS


def varied_controls(observations: Observations) -> dict[str, list[float]]:
    """The values of each control that differs between the runs."""
    check_controls(observations.records, names := observations.scope.controls)
    values = {name: sorted({run.controls[name] for run in observations.runs}) for name in names}
    if (
        len(varied := {name: levels for name, levels in values.items() if len(levels) > 1})
        > MAX_BUILTIN_CONTROLS
    ):
        raise InputError(
            f"The scalars {', '.join(varied)} differ between the runs, and the built-in ansatz takes "
            f"{MAX_BUILTIN_CONTROLS} controls. Drop those that do not act on the system, or give an ansatz."
        )
    return varied


def builtin(source: Source, field: str, time_order: int = 1, source_axes: tuple[str, ...] = ()) -> Library:
    """The built-in ansatz for a field, or for the vector of which it is a component."""
    observations, scope = source.observations, source.scope
    for axis, size in zip(scope.space, source.axis_sizes, strict=True):
        if size < 3:
            raise InputError(
                f"The axis {axis} has {size} of the 3 points that a derivative needs. "
                "Record more points, or select one and drop the axis."
            )
    orders = tuple(min(MAX_ORDER, (size - 1) // 2 * 2) for size in source.axis_sizes)
    # A field that is one number throughout would only repeat every term.
    idle = {name for name in observations.constant_fields - {field} if not scope.vector_of(name)}
    idle |= {vector.pressure for vector in scope.vectors}
    scope = scope.with_fields(tuple(name for name in scope.fields if name not in idle))
    library = builtin_library(field, scope, orders, time_order, observations.complex_fields, source_axes)
    if (vector := scope.vector_of(field)) and observations.has_no_curl(vector):
        library = without_kinetic_gradient(library)
    if particles := observations.particles:
        library = for_particles(library, particles.is_conserved)
    return with_controls(library, tuple(varied_controls(observations)))


def is_builtin(source: Source, library: Library) -> bool:
    """Whether the library is one that `builtin` gives, with nothing added."""
    axes = tuple(str(axis) for term in library.terms if term.is_source for axis in term.parts[0].arguments)
    return library == builtin(source, library.fields[0], library.lhs[0].orders[0], axes)


def plain_libraries(source: Source) -> list[Library]:
    """Those with which a search without an ansatz starts: one for each scalar or vector that may evolve."""
    scope, samples, inputs = source.scope, source.observations.records[0], set(source.problem.inputs)
    if len(scope.fields) > MAX_BUILTIN_FIELDS:
        raise InputError(
            f"The data has {len(scope.fields)} fields, and the built-in ansatz takes {MAX_BUILTIN_FIELDS}. "
            "Choose some with --field, or give an ansatz."
        )
    for vector in scope.vectors:
        inputs |= {vector.pressure, *vector.components[inputs.isdisjoint(vector.components) :]}
    fields = [
        f for f in sorted(scope.fields) if f not in inputs and not samples[f].attrs.get("constant_along")
    ]
    if not fields:
        raise InputError(
            "Every field is an input, so there is no equation to find. Leave one out of the inputs."
        )
    return [builtin(source, field) for field in fields]


def declared(source: Source, system: System) -> list[Library]:
    """One library for each set of canonical equations that share unknowns."""
    libraries = libraries_from(system.equations, source.scope, system.written, system.constants)
    others = [library for rival in system.rivals for library in declared(source, rival)]
    complex_fields = source.observations.complex_fields
    return [_beside(_with_imaginary_parts(library, complex_fields), others) for library in libraries]


def _beside(library: Library, others: Sequence[Library]) -> Library:
    """With the terms of other hypotheses as instruments, so that all are tested on the same moments."""
    terms = [term for other in others for term in (*other.terms, Term("known", other.known))]
    present, added = {term.parts for term in library.terms}, list[Term]()
    for term in terms:
        parts = tuple(part for part in term.parts if part.field in library.fields)
        if parts and parts not in present and not term.transforms_lhs:
            present.add(parts)
            added.append(Term(f"other{len(added) + 1}", parts, instrument_only=True, of_rival=True))
    return replace(library, terms=(*library.terms, *added))


def _is_complex(expression: sympy.Expr, complex_fields: frozenset[str]) -> bool:
    real = expression.xreplace(
        {call: sympy.Dummy() for call in expression.atoms(sympy.Abs, sympy.re, sympy.im)}
    )
    return real.has(sympy.I) or any(derivative.field in complex_fields for derivative in derivatives_in(real))


def _with_imaginary_parts(library: Library, complex_fields: frozenset[str]) -> Library:
    """In the equation of a complex field every unknown is complex: a real and an imaginary term."""
    terms = [replace(t, constant=None) if t.fields <= complex_fields else t for t in library.terms]
    for term in tuple(terms):
        if any(_is_complex(argument, complex_fields) for part in term.parts for argument in part.arguments):
            raise InputError(
                f"Cannot fit the term {describe(term, library.scope)}: the argument of a curve must be real. "
                "Use Abs, re or im, as in f(Abs(u))*u."
            )
        if term.fields <= complex_fields:
            parts = tuple(replace(part, factor=sympy.I * part.factor) for part in term.parts)
            written = tuple(
                (
                    name,
                    sympy.I * spelling.replace(sympy.Function(term.name), sympy.Function(f"{term.name}_im")),
                )
                for name, spelling in term.written
            )
            terms.append(replace(term, name=f"{term.name}_im", parts=parts, written=written))
    for part in library.parts:
        if part.field not in complex_fields and _is_complex(part.factor, complex_fields):
            text = describe(Term("f", (part,)), library.scope)
            raise InputError(f"The term {text} is complex, but {part.field} is real. Use Abs, re or im.")
    return replace(library, terms=tuple(terms))


def with_instruments(source: Source, library: Library, couples_all: bool = False) -> Library:
    """The library with built-in terms as instruments, which sharpen the fit and show what it misses.

    Products grow as the cube of the fields, so of many only those that the equations mention take part.
    """
    inner = [(part, d) for part in library.parts for d in derivatives_in(part.factor, *part.arguments)]
    orders = []
    for axis, size in enumerate(source.axis_sizes, start=1):
        used = max((part.outer[axis] + derivative.orders[axis] for part, derivative in inner), default=0)
        orders.append(MAX_ORDER if size >= ROOM_FOR_INSTRUMENTS else min(MAX_ORDER, 2 * half_width(used, 2)))
    fields = [name for name in library.scope.fields if name not in source.problem.hidden]
    if not (couples_all or len(fields) <= MAX_BUILTIN_FIELDS // 2):
        mentioned = {*library.fields, *(derivative.field for _, derivative in inner)}
        fields = [name for name in fields if name in mentioned or library.scope.vector_of(name)]
    return with_builtin_instruments(library, fields, tuple(orders), source.observations.complex_fields)
