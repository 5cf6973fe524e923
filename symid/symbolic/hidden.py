"""Fields that an ansatz has and the data lacks, and the sums of them that were measured."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.constants import FormulaReader, declared_constants
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.flows import read_ansatz
from symid.symbolic.library import NO_CONSTANTS, Constants, Part
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

_RATE = re.compile(r"(?:^|[;\n])\s*(?:([^\W\d]\w*?)_tt?\s*=|diff\(\s*([^\W\d]\w*)[^=;\n]*=)")

# Of a name that has been replaced by a null character.
_AS_VECTOR = re.compile(r"(?:div\(|dot\(|∇·)\s*\0\s*[,)=]|\(\0·∇")


class System(NamedTuple):
    """Canonical equations for the fields of `scope`, and for each measured variable the weights of those in
    it.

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
    """Those whose rate stands on a left side. Parsing needs them, so they are found before it."""
    for item in ansatz if isinstance(ansatz, list | tuple) else [ansatz]:
        left = item.lhs if isinstance(item, sympy.Eq) else None
        if isinstance(left, sympy.Derivative) and isinstance(left.expr, AppliedUndef | sympy.Symbol):
            yield left.expr.name
        elif isinstance(item, str) or isinstance(left, sympy.Symbol):
            yield from (a or b for a, b in _RATE.findall(item if left is None else f"{left.name} ="))


def _fields_in(expression: sympy.Expr, scope: Scope) -> set[str]:
    return {call.name for call in expression.atoms(AppliedUndef) if call.name in scope.fields}


def _weights(equation: sympy.Eq, scope: Scope) -> dict[str, float]:
    summands = sympy.expand(equation.rhs).as_coefficients_dict()
    fields = {scope.field(name): name for name in scope.fields if name != equation.lhs.name}
    if not summands.keys() <= fields.keys():
        raise InputError(
            f"Cannot use {to_text(equation, scope)}: what is measured must be a sum of fields with known "
            "weights, as in u = m + 2*b. Let the fields absorb any unknown factor."
        )
    return {fields[field]: float(weight) for field, weight in summands.items()}


def _is_linear_in(part: Part, field: str) -> bool:
    own = [d for d in derivatives_in(part.factor) if d.field == field]
    return len(own) == 1 and not (part.factor / own[0]).has(own[0]) and not part.arguments


def _scaled_by(field: str, equations: list[sympy.Eq], scope: Scope) -> sympy.Symbol | None:
    """The constant to fix, if any multiple of a hidden field would fit as well as the field itself."""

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
    """A name with an equation that the data lacks is a hidden field, if some measured one depends on it.

    `given` has a number for each fixed constant, and a pair for each bounded one.
    """
    hidden = [
        n
        for n in dict.fromkeys(_evolving_names(ansatz))
        if not (measured.read_field(n) or measured.axis_named(n))
    ]
    if hidden and len(measured.space) > 1 and _AS_VECTOR.search(str(ansatz).replace(hidden[0], "\0")):
        raise InputError(
            f"{hidden[0]} is used as a vector, but the data has only {', '.join(measured.fields)}. Name its "
            f'components with vectors={{"{hidden[0]}": ["u", "v"]}}, or --vectors {hidden[0]}=u,v.'
        )
    every, written, whole = read_ansatz(
        ansatz, replace(measured, fields=tuple(sorted({*measured.fields, *hidden})))
    )
    constants, reader = declared_constants(given, written, whole), FormulaReader(whole, written)
    numbers = {
        sympy.Symbol(name): sympy.Integer(int(v)) if v == round(v) else sympy.Float(v)
        for name, v in constants.fixed.items()
    }
    every, written = (
        [sympy.Eq(e.lhs, reader.with_curves(e.rhs.xreplace(numbers)), evaluate=False) for e in own]
        for own in (every, written)
    )
    felt = set(measured.fields)
    for equation in every * len(hidden):
        felt |= _fields_in(equation.rhs, whole) if _fields_in(equation.lhs, whole) & felt else set()
    if unfelt := [name for name in hidden if name not in felt]:
        raise InputError(
            f"{unfelt[0]} is not in the data, which has {', '.join(measured.fields)}, and no measured field "
            "depends on it. Check its name. A hidden field must stand in a measured one's equation."
        )
    is_sum = [bool(hidden) and e.lhs in map(whole.field, measured.fields) for e in every]
    sums = {e.lhs.name: _weights(e, whole) for e, own in zip(every, is_sum, strict=True) if own}
    equations = [e for e, own in zip(every, is_sum, strict=True) if not own]
    used = set().union(*(_fields_in(e, whole) for e in equations), *sums.values())
    if twice := sorted(used & sums.keys()):
        raise InputError(
            f"{twice[0]} is a sum of other fields. Write those in its place in the other equations."
        )
    used |= {name for vector in whole.vectors if used & set(vector.components) for name in vector.components}
    scope, notes = whole.with_fields(tuple(sorted(used))), []
    for field in (name for name in hidden if not any(name in weights for weights in sums.values())):
        if constant := _scaled_by(field, equations, scope):
            equations = [
                sympy.Eq(e.lhs, e.rhs.xreplace({constant: sympy.S.One}), evaluate=False) for e in equations
            ]
            written = [one.xreplace({constant: sympy.S.One}) for one in written]
            notes.append(
                f"The scale of {field} cannot be determined, as it was not measured. "
                f"{constant} was set to 1, "
                f"and the other coefficients are for {field} in that unit."
            )
    return System(
        scope,
        equations,
        {name: {name: 1.0} for name in scope.fields if name not in hidden} | sums,
        notes,
        written,
        replace(constants, formulas=reader.formulas),
    )
