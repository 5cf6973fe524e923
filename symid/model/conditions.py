"""The sensors, walls and initial state of a saved experiment, as equations that can be printed."""

from typing import NamedTuple

import sympy

from symid.model.schema import ModelRecord
from symid.symbolic.curves import spline_function
from symid.symbolic.parser import parse_expression, read_equations
from symid.symbolic.printing import Digits, to_latex, to_text
from symid.symbolic.products import with_numbers
from symid.symbolic.scope import TIME, Scope
from symid.symbolic.vocabulary import Vocabulary


class Condition(NamedTuple):
    """An `equation` that holds `where` an axis has a value, or everywhere as a sensor's does."""

    equation: sympy.Eq
    where: tuple[str, float] | None = None

    def text(self, scope: Scope, digits: Digits = None) -> str:
        assert self.where
        return f"{to_text(self.equation, scope, digits)} at {self.where[0]} = {self.where[1]:g}"

    def latex(self, scope: Scope, digits: Digits = None) -> str:
        assert self.where
        axis = to_latex(sympy.Symbol(self.where[0]), scope)
        place = f"{self.where[1]:g}".replace("inf", r"\infty")
        return rf"{to_latex(self.equation, scope, digits)} \quad \text{{at }} {axis} = {place}"


def conditions_of(record: ModelRecord, has_numbers: bool = False) -> list[Condition]:
    """Those that were declared, in the constants' names or with their fitted numbers."""
    if not (setup := record.experiment):
        return []
    scope = record.scope
    curves = record.curves | {name: spline_function(name, s.spline()) for name, s in setup.arrays.items()}

    def stated(name: str, text: str) -> sympy.Eq:
        return sympy.Eq(*(parse_expression(side, scope, curves) for side in (name, text)), evaluate=False)

    conditions = [Condition(stated(*pair)) for pair in setup.sensors.items()]
    for axis, by_field in setup.boundary.items():
        for side, end in enumerate(setup.domain[axis]):
            place = axis, (2 * side - 1) * float("inf") if end is None else end
            texts = [walls[side] for walls in by_field.values() if "=" in walls[side]]
            conditions += [
                Condition(e, place) for text in texts for e in read_equations(text, Vocabulary(scope, curves))
            ]
    conditions += [Condition(stated(*pair), (TIME, setup.start)) for pair in setup.initial.items()]
    values = {sympy.Symbol(name): value for name, value in setup.values.items() if has_numbers}
    return [
        Condition(sympy.Eq(*(with_numbers(side, values) for side in equation.args), evaluate=False), where)
        for equation, where in conditions
    ]
