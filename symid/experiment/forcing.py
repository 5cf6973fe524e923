"""How an experiment depends on time, so that no step crosses a switch or passes over a pulse."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from symid.experiment.balance import Balances
from symid.experiment.choices import FEWEST_FORCED_STEPS
from symid.experiment.formula import Parameters, Table, formula_of
from symid.experiment.jumps import SCANNED_POINTS, switches, zeros_of
from symid.symbolic.field_derivatives import derivatives_in

# A smooth forcing gets a mark wherever it has moved by this share of its range.
MARKED_CHANGE = 0.2


class Schedule(NamedTuple):
    """The `switches` (n, members) from the start to the end, and the times that mark each smooth forcing."""

    switches: np.ndarray
    marks: Sequence[np.ndarray]

    def longest(self, now: float) -> float:
        """A step has three stages, so it may span three intervals between marks."""
        following = (marks[np.searchsorted(marks, now, "right") + 2 :][:1] for marks in self.marks)
        return float(np.min(np.concatenate([[np.inf], *following])) - now)

    def allowance(self, steps: int) -> int:
        """The steps that a simulation may take, if it may take so many after each switch."""
        return steps * (len(self.switches) - 1) + 4 * sum(map(len, self.marks))


class Forcing:
    """The switches, splines and formulas of time in an experiment's laws, walls and sensors."""

    def __init__(self, balances: Balances) -> None:
        *self.space, self.time = balances.setup.scope.coordinates
        every = sympy.Tuple(*balances.dynamics, *balances.sensors.values())
        self.tables = {
            (t.name, n) for t in every.atoms(Table) for n, a in enumerate(t.arguments) if a == self.time
        }
        self.levels = [level for level in switches(every, self.time) if not level.has(*self.space)]
        formulas = sorted(set(self._formulas(every)), key=str)
        self.is_moving = any(formula.has(*self.space) for formula in formulas)
        self.formula = formula_of(tuple(formula for formula in formulas if not formula.has(*self.space)))

    def _formulas(self, node: sympy.Basic) -> Iterator[sympy.Expr]:
        """Yield each function of time that holds no field, but for the switches and the splines."""
        if isinstance(node, Table) or not node.has(self.time) or node.is_Relational:
            return
        is_plain = (
            not (derivatives_in(node) or node.has(Table))
            if isinstance(node, sympy.Function | sympy.Pow)
            else False
        )
        if is_plain and (node.has(*self.space) or not isinstance(node, sympy.Heaviside)):
            yield node
        else:
            yield from (formula for argument in node.args for formula in self._formulas(argument))

    def schedule(self, start: float, end: float, parameters: Parameters) -> Schedule:
        scanned, base = np.linspace(start, end, SCANNED_POINTS), parameters.base
        inner, margin = zeros_of(self.levels, self.time, scanned, parameters), 1e-9 * (end - start)
        inner = inner[(np.diff(inner[:, 0], prepend=start) > margin) & (inner[:, 0] < end - margin)]
        marks = [np.unique(base.splines[name].t[place]) for name, place in sorted(self.tables)]
        marks += [np.linspace(start, end, 3 * FEWEST_FORCED_STEPS)] * self.is_moving
        for values in self.formula({**base.constants, self.time: scanned}, base.splines):
            values = np.nan_to_num(values + 0 * scanned, posinf=0, neginf=0)
            travel = np.cumsum(abs(np.diff(values, prepend=values[0]))) / (np.ptp(values) or 1)
            # The first mark lies at the foot of a pulse.
            marks.append(scanned[1:][np.diff(np.ceil(travel / MARKED_CHANGE - 0.1)) > 0])
        ones = np.ones(parameters.members)
        return Schedule(np.vstack([start * ones, inner, end * ones]), marks)
