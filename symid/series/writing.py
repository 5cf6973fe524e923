"""A built-in law of a series in sympy, with a symbol for each of its numbers."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import sympy

from symid.series.record import Series
from symid.series.sums import SumOfTerms
from symid.series.terms import PHASE, Term
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import TIME, Scope


class Writer:
    """Writes the terms of a `series`, in a `scope` with no space."""

    def __init__(self, series: Series, scope: Scope) -> None:
        self.scope, self.variables = scope, series.variables
        fields = list(map(scope.field, series.variables))
        states = [scope.derivative(fields[variable], {TIME: order}) for variable, order in series.states]
        inputs = map(scope.field, series.input_names)
        self._arguments = [*states, *inputs, sympy.Symbol(TIME) - (series.origin or 0)]
        self._lefts = [scope.derivative(u, {TIME: n}) for u, n in zip(fields, series.orders, strict=True)]

    def term(self, term: Term, parameters: Sequence[sympy.Symbol] = ()) -> sympy.Expr:
        return sympy.sympify(term.value(sympy, self._arguments, parameters))

    def law(self, terms: SumOfTerms) -> tuple[ParametricLaw, dict[sympy.Symbol, float]]:
        """The law with the values of its constants: c1, c2, ... for coefficients, and K, w, ... in shapes."""
        values: dict[sympy.Symbol, float] = {}

        def symbol(stem: str, value: float) -> sympy.Symbol:
            names = (f"{stem}{number if number > 1 or stem == 'c' else ''}" for number in count(1))
            free = (sympy.Symbol(name) for name in names if self.scope.unused(name) == name)
            values[new := next(s for s in free if s not in values)] = float(value)
            return new

        rights: list[sympy.Expr] = [sympy.S.Zero] * len(self._lefts)
        for place, (term, coefficient, coordinates) in terms:
            numbers = term.shape.values(coordinates, terms.spans[term.places[0]]) if term.shape else []
            if PHASE in term.parameters:
                turns = round(numbers[1] / np.pi)
                numbers[1], coefficient = numbers[1] - turns * np.pi, coefficient * (-1) ** turns
            parameters = [symbol(p.name, number) for p, number in zip(term.parameters, numbers, strict=True)]
            rights[place] += symbol("c", coefficient) * self.term(term, parameters)
        equations = (sympy.Eq(*sides, evaluate=False) for sides in zip(self._lefts, rights, strict=True))
        return ParametricLaw(
            self.scope, (*equations,), {name: {name: 1.0} for name in self.variables}
        ), values
