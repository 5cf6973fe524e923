"""The libraries for an experiment: the built-in one, or a user's ansatz with the built-in terms beside it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
import xarray as xr

from symid.data import controls_of
from symid.errors import InputError
from symid.observation.experiment import Experiment
from symid.observation.scoping import check_controls
from symid.observation.survey import Survey
from symid.operators.stencils import half_width
from symid.symbolic.builtin import MAX_ORDER, builtin_library
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.hidden import System
from symid.symbolic.library import Library, Term, describe

# The built-in library holds every cubic product of the fields, which outgrows any data beyond this many.
MAX_BUILTIN_FIELDS = 6
# Each control adds a copy of every term.
MAX_BUILTIN_CONTROLS = 4
# On a shorter axis, instruments of higher order than the ansatz would take points that the fit needs.
ROOM_FOR_INSTRUMENTS = 24


def _space_sizes(experiment: Experiment) -> list[int]:
    return [min(run.samples.sizes[axis] for run in experiment.runs) for axis in experiment.scope.space]


def has_room(experiment: Experiment) -> bool:
    """Whether every space axis can spare the points that derivatives of high order take."""
    return min(_space_sizes(experiment), default=ROOM_FOR_INSTRUMENTS) >= ROOM_FOR_INSTRUMENTS


def evolving_fields(samples: xr.Dataset, inputs: Sequence[str]) -> list[str]:
    """The fields for which the built-in library seeks an equation."""
    every = sorted(map(str, samples.data_vars))
    if len(every) > MAX_BUILTIN_FIELDS:
        raise InputError(
            f"The data has {len(every)} fields, and the built-in ansatz takes {MAX_BUILTIN_FIELDS}. "
            "Choose some with --field, or give an ansatz."
        )
    if not (fields := [f for f in every if f not in inputs and not samples[f].attrs.get("constant_along")]):
        raise InputError(
            "Every field is an input, so there is no equation to find. Leave one out of the inputs."
        )
    return fields


def varied_controls(given: Experiment | Survey) -> dict[str, list[float]]:
    """The values of each control that differs between the runs."""
    check_controls(given.records, given.scope.controls)
    every = list(map(controls_of, given.records))
    values = {name: sorted({own[name] for own in every}) for name in given.scope.controls}
    if len(varied := {name: own for name, own in values.items() if len(own) > 1}) > MAX_BUILTIN_CONTROLS:
        raise InputError(
            f"The scalars {', '.join(varied)} differ between the runs, and the built-in ansatz takes "
            f"{MAX_BUILTIN_CONTROLS} controls. Drop those that do not act on the system, or give an ansatz."
        )
    return varied


def builtin(experiment: Experiment, field: str, time_order: int, source: bool = False) -> Library:
    scope, sizes = experiment.scope, _space_sizes(experiment)
    for axis, size in zip(scope.space, sizes, strict=True):
        if size < 3:
            raise InputError(
                f"The axis {axis} has {size} of the 3 points that a derivative needs. "
                "Record more points, or select one and drop the axis."
            )
    orders = tuple(min(MAX_ORDER, (size - 1) // 2 * 2) for size in sizes)
    # A field that is one number throughout would only repeat every term.
    tiles = [tile.fields for run in experiment.pilot_runs for tile in run.recording.pilot_tiles]
    varying = [
        f
        for f in scope.fields
        if f == field or scope.vector_of(f) or any((t[f] != tiles[0][f].flat[0]).any() for t in tiles)
    ]
    varying = [f for f in varying if f not in [vector.pressure for vector in scope.vectors]]
    return builtin_library(
        field, scope.with_fields(tuple(varying)), orders, time_order, experiment.complex_fields, source
    )


def uniform_share(experiment: Experiment, field: str) -> float:
    """The share of a real field's variance in time that all points have in common. 0 without space axes."""
    if not experiment.scope.space or field in experiment.complex_fields:
        return 0.0
    frames = np.ma.masked_invalid(experiment.runs[0].recording.pilot_tiles[0].fields[field])
    changes = (frames - frames.mean(axis=0)).reshape(len(frames), -1)
    return float(changes.mean(axis=1).var() / (changes.var() or np.inf))


def declared(experiment: Experiment, system: System) -> list[Library]:
    """One library for each set of canonical equations that share unknowns."""
    libraries = libraries_from(system.equations, experiment.scope, system.written, system.constants)
    others = [library for rival in system.rivals for library in declared(experiment, rival)]
    return [
        _beside(_with_imaginary_parts(library, experiment.complex_fields), others) for library in libraries
    ]


def _beside(library: Library, others: Sequence[Library]) -> Library:
    """With the terms of other hypotheses as instruments, so that all are tested on the same moments."""
    terms = [term for other in others for term in (*other.terms, Term("known", other.known))]
    present, added = {term.parts for term in library.terms}, list[Term]()
    for term in terms:
        parts = tuple(part for part in term.parts if part.field in library.fields)
        if parts and parts not in present and not term.transforms_lhs:
            present.add(parts)
            added.append(Term(f"other{len(added) + 1}", parts, instrument_only=True))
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
                (name, sympy.I * one.replace(sympy.Function(term.name), sympy.Function(f"{term.name}_im")))
                for name, one in term.written
            )
            terms.append(replace(term, name=f"{term.name}_im", parts=parts, written=written))
    for part in library.parts:
        if part.field not in complex_fields and _is_complex(part.factor, complex_fields):
            text = describe(Term("f", (part,)), library.scope)
            raise InputError(f"The term {text} is complex, but {part.field} is real. Use Abs, re or im.")
    return replace(library, terms=tuple(terms))


def with_instruments(experiment: Experiment, library: Library) -> Library:
    """The built-in terms stand by as instruments, to sharpen the fit and to show what the ansatz misses."""
    inner = [(part, d) for part in library.parts for d in derivatives_in(part.factor, *part.arguments)]
    orders = []
    for axis, size in enumerate(_space_sizes(experiment), start=1):
        used = max((part.outer[axis] + derivative.orders[axis] for part, derivative in inner), default=0)
        orders.append(MAX_ORDER if size >= ROOM_FOR_INSTRUMENTS else min(MAX_ORDER, 2 * half_width(used, 2)))
    every = [
        builtin_library(lhs.field, library.scope, tuple(orders), lhs.orders[0], experiment.complex_fields)
        for lhs in library.lhs
    ]
    own = {one.lhs: one for one in every if set(one.fields) <= set(library.fields)}
    instruments = [replace(term, instrument_only=True) for one in own.values() for term in one.terms]
    return replace(library, terms=(*library.terms, *instruments))
