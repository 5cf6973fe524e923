"""Fields that an ansatz has and the data lacks, and the sums of them that were measured."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.canonical import map_right_sides
from symid.symbolic.constants import FormulaReader, declared_constants
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.flows import read_ansatz
from symid.symbolic.left_side import solved
from symid.symbolic.library import NO_CONSTANTS, Constants, Part
from symid.symbolic.parser import as_typed
from symid.symbolic.printing import to_text
from symid.symbolic.scope import TIME, TIME_ALIAS, Scope

# The parameter that holds the share of a measured sum that never moves.
IMMOBILE = "immobile"

_RATE = re.compile(r"(?:^|[;\n])(?:[^=;\n]*?\b([^\W\d]\w*?)_tt?\b|\s*diff\(\s*([^\W\d]\w*)\s*[,(])[^=;\n]*=")

# Of a name that has been replaced by a null character.
_AS_VECTOR = re.compile(r"(?:div\(|dot\(|∇·)\s*\0\s*[,)=]|\(\0·∇")


class System(NamedTuple):
    """Canonical equations for the fields of `scope`, and each measured variable as a weighted sum of those.

    `notes` say what was fixed because no data could determine it. `written` has the vector calculus. The
    terms of the `rivals` serve as instruments.
    """

    scope: Scope
    equations: list[sympy.Eq]
    sums: dict[str, dict[str, float]]
    notes: list[str]
    written: Sequence[sympy.Eq] = ()
    constants: Constants = NO_CONSTANTS
    rivals: Sequence["System"] = ()

    @property
    def hidden(self) -> list[str]:
        return [field for field in self.scope.fields if field not in self.sums]


def _evolving_names(ansatz: Any) -> Iterator[str]:
    """Yield the names whose rate stands on a left side, which must be known before parsing."""
    for law in ansatz if isinstance(ansatz, list | tuple) else [ansatz]:
        if isinstance(law, sympy.Eq):
            rates = (
                d for d in law.lhs.atoms(sympy.Derivative) if {TIME, TIME_ALIAS} & {*map(str, d.variables)}
            )
            yield from sorted(d.expr.name for d in rates if isinstance(d.expr, AppliedUndef | sympy.Symbol))
            law = f"{' '.join(map(str, law.lhs.free_symbols))} ="
        if isinstance(law, str):
            yield from (a or b for a, b in _RATE.findall(law))


def _fields_in(expression: sympy.Expr, scope: Scope) -> set[str]:
    return {call.name for call in expression.atoms(AppliedUndef) if call.name in scope.fields}


def _sum_weights(equation: sympy.Eq, scope: Scope) -> dict[str, float]:
    summands = sympy.expand(equation.rhs).as_coefficients_dict()
    fields = {scope.field(name): name for name in scope.fields if name != equation.lhs.name}
    if not summands.keys() <= fields.keys():
        raise InputError(
            f"Cannot use {to_text(equation, scope)}: what is measured must be a sum of fields with known "
            "weights, as in u = m + 2*b. Let the fields absorb any unknown factor."
        )
    return {fields[field]: float(weight) for field, weight in summands.items()}


def _is_linear_in(part: Part, field: str) -> bool:
    uses = [d for d in derivatives_in(part.factor) if d.field == field]
    return len(uses) == 1 and not (part.factor / uses[0]).has(uses[0]) and not part.arguments


def _gauge_constant(field: str, equations: list[sympy.Eq], scope: Scope) -> sympy.Symbol | None:
    """Return the constant to fix, if any multiple of a hidden field would fit as well as the field itself."""

    def sets_scale(part: Part) -> bool:
        has_field = any(d.field == field for d in derivatives_in(part.factor, *part.arguments))
        return not _is_linear_in(part, field) if part.field == field else has_field

    libraries = libraries_from(equations, scope)
    if any(sets_scale(part) for library in libraries for part in library.known):
        return None
    terms = [t for library in libraries for t in library.terms if not t.arity and t.name.isidentifier()]
    free = [term for term in terms if len(term.fields) == 1 and all(map(sets_scale, term.parts))]
    return sympy.Symbol(min(free, key=lambda term: field in term.fields).name) if free else None


def system_of(ansatz: Any, measured: Scope, given: Mapping[str, Any] | None = None) -> System:
    """Read an ansatz as a system, in which a field that has an equation but no data is hidden.

    Some measured field must depend on it. `given` has a number for each fixed constant, and a pair for each
    bounded one.
    """
    evolving = dict.fromkeys(_evolving_names(ansatz))
    hidden = [name for name in evolving if not (measured.read_field(name) or measured.axis_named(name))]
    if hidden and len(measured.space) > 1 and _AS_VECTOR.search(str(ansatz).replace(hidden[0], "\0")):
        raise InputError(
            f"{hidden[0]} is used as a vector, but the data has only {', '.join(measured.fields)}. Name its "
            f'components with vectors={{"{hidden[0]}": ["u", "v"]}}, or --vectors {hidden[0]}=u,v.'
        )
    fields = tuple(sorted({*measured.fields, *hidden}))
    equations, written, full_scope = read_ansatz(ansatz, replace(measured, fields=fields))
    constants, reader = declared_constants(given, written, full_scope), FormulaReader(full_scope, written)
    numbers = {
        sympy.Symbol(name): sympy.Integer(int(v)) if v == round(v) else sympy.Float(v)
        for name, v in constants.fixed.items()
    }
    equations, written = (
        map_right_sides(lambda right: reader.with_curves(right.xreplace(numbers)), spelling)
        for spelling in (equations, [solved(equation, full_scope) for equation in written])
    )
    observable = set(measured.fields)
    for equation in equations * len(hidden):
        if _fields_in(equation.lhs, full_scope) & observable:
            observable |= _fields_in(equation.rhs, full_scope)
    if unobservable := [name for name in hidden if name not in observable]:
        raise InputError(
            f"{unobservable[0]} is not in the data, which has {', '.join(measured.fields)}, and no measured "
            "field depends on it. Check its name. A hidden field must stand in a measured one's equation."
        )
    observed = list(map(full_scope.field, measured.fields)) if hidden else []
    sums = {e.lhs.name: _sum_weights(e, full_scope) for e in equations if e.lhs in observed}
    equations = [e for e in equations if e.lhs not in observed]
    used = set().union(*(_fields_in(e, full_scope) for e in equations), *sums.values())
    if twice := sorted(used & sums.keys()):
        raise InputError(
            f"{twice[0]} is a sum of other fields. Write those in its place in the other equations."
        )
    used |= {
        name for vector in full_scope.vectors if used & set(vector.components) for name in vector.components
    }
    scope, notes = full_scope.with_fields(tuple(sorted(used))), []
    for field in (name for name in hidden if not any(name in weights for weights in sums.values())):
        if constant := _gauge_constant(field, equations, scope):
            to_unity = methodcaller("xreplace", {constant: sympy.S.One})
            equations, written = map_right_sides(to_unity, equations), list(map(to_unity, written))
            notes.append(
                f"The scale of {field} cannot be determined, as it was not measured. {constant} was set "
                f"to 1, and the other coefficients are for {field} in that unit."
            )
    sums = {name: {name: 1.0} for name in scope.fields if name not in hidden} | sums
    return System(
        scope,
        equations,
        sums,
        notes,
        written,
        replace(constants, formulas=reader.formulas, text=as_typed(ansatz)),
    )
