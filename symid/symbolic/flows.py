"""What an ansatz says of a flow: its constraint, and a pressure or a steady force that was not measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.canonical import as_written, canonical_of
from symid.symbolic.left_side import solved
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope, Vector
from symid.symbolic.solenoidal import constraint
from symid.symbolic.vocabulary import Vocabulary


def _read_with_unmeasured(ansatz: Any, scope: Scope) -> tuple[list[sympy.Eq], Scope, InputError | None]:
    """Read an ansatz, with a new field for a name that is differentiated but was not measured.

    Also return the scope with that field, and the error to raise if the field turns out to be no pressure.
    """
    vocabulary = Vocabulary(scope)
    try:
        return as_written(ansatz, vocabulary), scope, None
    except InputError as error:
        if not vocabulary.unmeasured or len(scope.space) < 2:
            raise
        wider = replace(scope, fields=(*scope.fields, vocabulary.unmeasured[0]))
        try:
            return as_written(ansatz, Vocabulary(wider)), wider, error
        except InputError as later:
            raise later if scope.vectors else error from None


def _vector_on_left(equation: sympy.Eq, scope: Scope) -> Vector | None:
    name = getattr(getattr(equation.lhs, "expr", None), "name", "")
    return next((vector for vector in scope.vectors if vector.name == name), None)


def _take_force(equation: sympy.Eq, scope: Scope) -> tuple[sympy.Eq, Scope]:
    """Move a steady force, an unknown function of all space axes, from a vector's equation to the scope."""
    vector = _vector_on_left(solved(equation, scope), scope)
    for summand in sympy.Add.make_args(equation.rhs):
        if vector and isinstance(summand, AppliedUndef) and set(summand.args) == set(scope.coordinates[:-1]):
            rest = sympy.Eq(equation.lhs, equation.rhs - summand, evaluate=False)
            return rest, scope.with_vector(replace(vector, force=summand.name))
    return equation, scope


def _apply_constraint(equation: sympy.Eq, scope: Scope) -> Scope:
    """Mark as solenoidal the vector whose divergence an equation sets to zero, and declare it if new."""
    slopes = {
        slope.variables[0].name: (slope.expr.name, int(weight))
        for slope, weight in equation.lhs.as_coefficients_dict().items()
        if isinstance(slope, sympy.Derivative) and scope.is_field(slope.expr) and weight in (1, -1)
    }
    if len(scope.space) > 1 and slopes.keys() == set(scope.space) and not scope.geometry.is_curved:
        names, signs = zip(*(slopes[axis] for axis in scope.space), strict=True)
        vector = scope.vector_of(names[0]) or Vector(scope.unused("V"), names, signs)
        if len(set(names)) == len(names) and constraint(vector, scope).lhs in (equation.lhs, -equation.lhs):
            return scope.with_vector(replace(vector, is_solenoidal=True))
    raise InputError(
        f"Cannot use the constraint {to_text(equation, scope)}. A constraint says that a vector in a flat "
        "plane or space has no divergence, as in div(V) = 0."
    )


def _is_constraint(equation: sympy.Eq, scope: Scope) -> bool:
    is_rate = isinstance(equation.lhs, sympy.Derivative) and scope.coordinates[-1] in equation.lhs.variables
    return equation.rhs == 0 and equation.lhs.has(sympy.Derivative) and not is_rate


def _pushed_by(pressure: str, equations: Sequence[sympy.Eq], scope: Scope) -> Vector | None:
    """Return the vector whose equations, and no others, have one multiple of the pressure's gradient."""
    field, multiples = scope.field(pressure), set()
    pushed = {
        e.lhs.expr.name: e.rhs for e in equations if e.has(field) and isinstance(e.lhs, sympy.Derivative)
    }
    vector = scope.vector_of(min(pushed, default=""))
    is_elsewhere = sum(e.has(field) for e in equations) > len(pushed)
    if not vector or pushed.keys() != set(vector.components) or is_elsewhere:
        return None
    for name, sign, axis in zip(vector.components, vector.signs, scope.space, strict=True):
        force = pushed[name].as_independent(field, as_Add=True)[1]
        multiples.add(sign * force / scope.derivative(field, {axis: 1}))
    return vector if len(multiples) == 1 and not multiples.pop().has(*scope.coordinates) else None


def _drop_terms_of(field: sympy.Expr, equations: Sequence[sympy.Eq]) -> list[sympy.Eq]:
    sides = ([side.as_independent(field, as_Add=True)[0] for side in e.args] for e in equations)
    return [sympy.Eq(*pair, evaluate=False) for pair in sides]


def read_ansatz(ansatz: Any, measured: Scope) -> tuple[list[sympy.Eq], list[sympy.Eq], Scope]:
    """Return an ansatz as canonical equations and as written, and the scope with what it says of vectors.

    The equations have no constraint, pressure or steady force left. The canonical ones are solved for their
    rates.
    """
    written, scope, unmeasured = _read_with_unmeasured(ansatz, measured)
    for place, equation in enumerate(written):
        written[place], scope = _take_force(equation, scope)
    is_constraint = partial(_is_constraint, scope=scope)
    constraints, equations = sympy.sift(
        canonical_of([solved(equation, scope) for equation in written], scope), is_constraint, binary=True
    )
    for equation in constraints:
        scope = _apply_constraint(equation, scope)
    if not equations:
        raise InputError("The ansatz has only a constraint. Add an equation such as 'V_t = nu*laplacian(V)'.")
    if unmeasured is None:
        return equations, written, scope
    pressure = scope.fields[-1]
    if not scope.vectors:
        raise unmeasured
    if not (vector := _pushed_by(pressure, equations, scope)):
        raise InputError(
            f"{pressure} is not in the data, which has {', '.join(measured.names)}. Such a field may stand "
            f"only as a pressure: as -grad({pressure}) in the equation of one vector."
        )
    if not vector.is_solenoidal:
        raise InputError(
            f"{pressure} was not measured, so something must determine it. Add div({vector.name}) = 0."
        )
    field = scope.field(pressure)
    scope = replace(scope, fields=measured.fields).with_vector(replace(vector, pressure=pressure))
    return _drop_terms_of(field, equations), _drop_terms_of(field, written), scope
