"""A fitted law in the words of its ansatz: with its named constants, and less what the fit dropped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from symid.model.statements import eliminated_terms
from symid.model.textbook import Line, Textbook, field_of
from symid.symbolic.constants import constants_in
from symid.symbolic.parser import parse_written, split_outside_brackets
from symid.symbolic.printing import to_latex, to_text
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator

# Before a plus or minus that joins two summands: after an operand, and not in the exponent of a number.
_BETWEEN_SUMMANDS = re.compile(r"(?<=[^\s*/^(,+-])(?<![\d.][eE])\s*(?=[-+])")


def _side_text(summands: list[str]) -> str:
    first, *others = summands or ["0"]
    return " ".join([first.lstrip("+ "), *(f"{s[0]} {s[1:].strip()}" for s in others)])


def _side_latex(summands: list[str], scope: Scope) -> str:
    parts = []
    for summand in summands:
        term = parse_written(summand.lstrip("+- "), scope)
        spelling = r"\left({}\right)" if term.is_Add else "{}"
        parts.append(f"{'-' if summand[0] == '-' else '+'} {spelling.format(to_latex(term, scope))}")
    return " ".join(parts).removeprefix("+ ") or "0"


class DeclaredEquation(NamedTuple):
    """The summands of each side, in the user's spelling and order. All but the first start with a sign."""

    left: list[str]
    right: list[str]

    def text(self) -> str:
        return " = ".join(map(_side_text, self))

    def latex(self, scope: Scope) -> str:
        return " = ".join(_side_latex(side, scope) for side in self)


class DeclaredForm(NamedTuple):
    """The `equations` without their `dropped` summands, and the closed forms of their `curves`."""

    scope: Scope
    equations: list[DeclaredEquation]
    dropped: list[str]
    curves: list[Line]


def _summands(text: str) -> list[str]:
    return [summand.strip() for summand in split_outside_brackets(text, _BETWEEN_SUMMANDS)]


def _unknowns(expression: sympy.Basic, scope: Scope) -> set[str]:
    """Return the names of the constants and of the curves in an expression."""
    curves = {call.name for call in expression.atoms(AppliedUndef) if call.name not in scope.names}
    return curves | {symbol.name for symbol in constants_in(expression, scope)}


def _closed_forms(textbook: Textbook, ansatz: list[sympy.Eq], scope: Scope) -> Iterator[Line]:
    """Define each curve that has a formula, and a surface that holds all terms without a derivative."""
    declared = {equation.lhs: equation.rhs for equation in ansatz}
    names = _unknowns(sympy.Tuple(*ansatz), scope)
    for equation in textbook.record.equations:
        for curve in (curve for curve in equation.curves if curve.form and curve.name in names):
            call = sympy.Function(curve.name)(textbook.parse(curve.argument))
            yield textbook.definition(call, textbook.parse(curve.formula or curve.form or ""), curve.argument)
        written, fitted = (
            [term for term in sympy.Add.make_args(side) if not term.has(sympy.Derivative, Operator)]
            for side in (
                declared.get(textbook.parse(equation.lhs), 0),
                textbook.parse(equation.conservation_form or "0"),
            )
        )
        is_surface = len(written) == 1 and isinstance(written[0], AppliedUndef) and len(written[0].args) > 1
        if is_surface and fitted and written[0].name in names - textbook.record.splines.keys():
            yield textbook.definition(written[0], sympy.Add(*fitted), equation.lhs.partition("_")[0])


def declared_form(textbook: Textbook) -> DeclaredForm | None:
    """Return None unless the ansatz names a constant, and each of its summands was kept or dropped whole."""
    record = textbook.record
    if not record.ansatz or record.covariance is None:
        return None
    ansatz, scope = record.declared
    unknowns, is_whole = _unknowns(sympy.Tuple(*ansatz), scope), not any(e.dropped for e in record.equations)
    valued = {
        name for p in record.parameters.values() if "." not in p.name for name in re.findall(r"\w+", p.name)
    }
    is_named = unknowns & {*valued, *record.fixed} or (record.experiment and record.experiment.values)
    if not is_named or record.splines.keys() - unknowns:
        return None
    curves = {line.equation.lhs.name: line for line in _closed_forms(textbook, ansatz, scope)}
    kept = {*valued, *record.fixed, *record.splines, *curves}
    if record.hidden and is_whole:  # the constant that sets a hidden field's scale is 1, and no parameter
        kept |= {symbol.name for symbol in constants_in(sympy.Tuple(*ansatz), scope)}
    elif unknowns - kept and (record.hidden or is_whole):
        return None
    equations, dropped = [], list[str]()
    for equation, text in zip(ansatz, record.ansatz, strict=True):
        sides = list(map(_summands, text.split(" = ", 1)))
        names = {s: _unknowns(parse_written(s, scope), scope) for side in sides for s in side}
        lost = [summand for summand in names if names[summand] - kept]
        left, right = ([summand for summand in side if summand not in lost] for side in sides)
        if not left or any(names[summand] & kept for summand in lost):
            return None
        dropped += [summand.lstrip("+- ") for summand in lost]
        if equation.lhs.is_Derivative and (
            unmeasured := eliminated_terms(field_of(equation.lhs), record.scope)
        ):
            # Without its pressure, the equation was saved in sympy's order, which may not lead with the rate.
            left.sort(key=lambda summand: not parse_written(summand, scope).has(equation.lhs))
            left = [summand if summand[0] in "+-" else f"+{summand}" for summand in left]
            right += _summands(f"0 + {to_text(unmeasured, scope)}".replace("+ -", "- "))[1:]
        equations.append(DeclaredEquation(left, right))
    stated = [equation.left for equation in equations]
    sensors = record.experiment.sensors if record.experiment else {}
    equations += [
        DeclaredEquation([name], _summands(text)) for name, text in sensors.items() if [name] not in stated
    ]
    return DeclaredForm(scope, equations, dropped, list(curves.values()))
