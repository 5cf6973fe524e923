"""Names for the numbers of a law that is printed in numbers: the usual ones, such as D and v, or else c1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import isclose
from typing import NamedTuple

import sympy

from symid.model.fitted_numbers import named_values
from symid.model.naming import SymbolNames
from symid.model.schema import Coefficient, Parameter
from symid.model.textbook import LOGISTIC, Line, Textbook, field_of
from symid.symbolic.products import with_numbers
from symid.symbolic.scope import TIME, Scope
from symid.symbolic.vector_calculus import iterated_laplacian


class LawConstant(NamedTuple):
    """A `number` under its name, and its `formula` in the symbols of the conservation form.

    It stands for the coefficient of a printed `term`, or for minus that. Its `meaning` may be empty.
    """

    term: Coefficient
    meaning: str
    number: Parameter
    formula: sympy.Expr


def _nearest(size: float, values: Iterable[float]) -> float:
    """The value that has this size up to rounding, or else zero. Exact data may give several."""
    nearest = min(values, key=lambda value: abs(abs(value) - size), default=0.0)
    return nearest * isclose(abs(nearest), size)


def _usual_names(left: sympy.Expr, is_positive: bool, scope: Scope) -> dict[sympy.Expr, tuple[str, str, int]]:
    """For the linear terms of a first-order equation: the meaning, symbol and sign of each coefficient."""
    if not (left.is_Derivative and scope.is_field(left.expr) and left.variables == (sympy.Symbol(TIME),)):
        return {}
    field, vector = left.expr, scope.vector_of(left.expr.name)
    names = {field: ("growth rate", "r", 1) if is_positive else ("decay rate", "k", -1)}
    meaning, letter = ("viscosity", "nu") if vector and vector.pressure else ("diffusivity", "D")
    bends = {scope.derivative(field, {axis: 2}): axis * (len(scope.space) > 1) for axis in scope.space}
    for axis, suffix in zip(scope.space, bends.values(), strict=True):
        names[scope.derivative(field, {axis: 1})] = "velocity", f"v{suffix}", -1
    if scope.space:
        bends |= {sympy.Add(*bends): "", iterated_laplacian(field, 1): ""}
    return names | {bend: (meaning, letter + suffix, 1) for bend, suffix in bends.items() if is_positive}


def law_constants(textbook: Textbook, lines: Sequence[Line]) -> Iterator[LawConstant]:
    """Name each number of these lines that is no parameter yet. Of a curve, only a logistic one has names."""
    record, scope = textbook.record, textbook.scope
    names = SymbolNames(scope, {*named_values(record), *re.findall(r"\w+", " ".join(record.ansatz))})
    formulas = {float(with_numbers(formula, textbook.values)): formula for formula in textbook.formulas}
    known, letters = [p.value for p in record.parameters.values()], {m: s for s, m in LOGISTIC.items()}
    for equation, term in ((line.equation, term) for line in lines for term in line.terms):
        size, (meaning, _, owner) = abs(term.coefficient), term.term.partition(" of ")
        value = _nearest(size, formulas)
        if not value or _nearest(size, known):
            continue
        if owner:
            letter, sign = letters[meaning], 1
        elif equation.lhs.is_Derivative:
            usual, owner = _usual_names(equation.lhs, term.coefficient > 0, scope), field_of(equation.lhs)
            meaning, letter, sign = usual.get(record.parse_written(term.term).as_coeff_Add()[1], ("", "", 1))
        else:
            continue
        formula = formulas.pop(value) * round(sign * term.coefficient / value)
        wish = letter + owner * (len(record.statements or record.equations) > 1)
        if formula.is_Symbol and (not letter or formula.name == wish):
            name = formula.name
        else:
            name = names.new(*[wish, f"{wish}2"] * bool(letter))
        interval = sorted(sign * end for end in term.interval)
        number = Parameter(name, sign * term.coefficient, interval, term.digits, term.units)
        yield LawConstant(term, meaning, number, formula)


def in_names(equation: sympy.Eq, constants: Sequence[LawConstant]) -> sympy.Eq:
    """Put the name of each constant in the place of its number."""
    symbols = {constant.number.value: sympy.Symbol(constant.number.name) for constant in constants}
    values = {number: _nearest(abs(float(number)), symbols) for number in equation.rhs.atoms(sympy.Float)}
    names = {number: symbols[value] * round(number / value) for number, value in values.items() if value}
    return sympy.Eq(equation.lhs, equation.rhs.xreplace(names), evaluate=False)
