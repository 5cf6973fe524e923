"""An experiment in canonical sympy: the laws, the sensors, the domain, its walls and the initial state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.experiment.laws import derivatives_of
from symid.symbolic.constants import constants_in
from symid.symbolic.products import replaced
from symid.symbolic.reductions import Reduction
from symid.symbolic.scope import TIME, Scope

# The conditions on one field at one end, or "data" if it follows the outermost samples there.
End = tuple[sympy.Eq, ...] | Literal["data"]


def substituted(equation: sympy.Eq, values: Mapping[sympy.Basic, sympy.Expr]) -> sympy.Eq:
    return sympy.Eq(*(replaced(side, values) for side in equation.args), evaluate=False)


def as_numbers(values: Mapping[str, float]) -> dict[sympy.Basic, sympy.Expr]:
    """A whole number stays exact, so that a zero removes its term and a power stays whole."""
    return {
        sympy.Symbol(name): sympy.Integer(int(value)) if value == round(value) else sympy.Float(value)
        for name, value in values.items()
    }


def velocity_name(name: str) -> str:
    """The name of the rate of a field whose law is of second order in time."""
    return f"{name}_{TIME}"


@dataclass(frozen=True, eq=False)
class Setup:
    """An initial-boundary-value problem with its sensors. Its unknowns are symbols and undefined functions.

    Attributes:
        scope: It has the simulated fields, the measured variables and the inputs.
        laws: By the field that each determines.
        sensors: For each measured variable, what it is in terms of the fields.
        domain: The two ends of each space axis, which may be infinite.
        walls: By field, the two ends of each axis that is not periodic.
        initial: The fields, and any rates, at the time `start`. Others are fitted to the first frame.
        limits: The bounds of those constants that have any.
    """

    scope: Scope
    laws: Mapping[str, sympy.Eq]
    sensors: Mapping[str, sympy.Expr]
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    walls: Mapping[str, Mapping[str, tuple[End, End]]] = field(default_factory=dict)
    initial: Mapping[str, sympy.Expr] = field(default_factory=dict)
    start: float = 0.0
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def orders(self) -> dict[str, list[int]]:
        """For each field with a law, its highest derivative along each axis, time first."""
        derivatives = [d for law in self.laws.values() for d in derivatives_of(law, self.scope)]
        return {
            n: np.max([d.orders for d in derivatives if d.field == n], axis=0).tolist() for n in self.laws
        }

    @property
    def periodic(self) -> list[str]:
        return [axis for axis in self.scope.space if axis not in self.walls]

    @property
    def conditions(self) -> list[sympy.Eq]:
        """Those that hold at any wall."""
        ends = (end for by_field in self.walls.values() for pair in by_field.values() for end in pair)
        return [condition for end in ends if not isinstance(end, str) for condition in end]

    @cached_property
    def expressions(self) -> sympy.Tuple:
        """Both sides of every law and condition, every sensor, and every initial state."""
        sides = [side for equation in (*self.laws.values(), *self.conditions) for side in equation.args]
        return sympy.Tuple(*sides, *self.sensors.values(), *self.initial.values())

    @cached_property
    def constants(self) -> list[str]:
        """The unknown ones, in alphabetical order."""
        return sorted(symbol.name for symbol in constants_in(self.expressions, self.scope))

    @cached_property
    def curves(self) -> dict[str, sympy.Expr]:
        """The unknown functions, each with its first use."""
        calls = sorted(self.expressions.atoms(AppliedUndef), key=str, reverse=True)
        return dict(sorted({c.name: c for c in calls if c.name not in self.scope.names}.items()))

    @cached_property
    def inputs(self) -> list[str]:
        """The measured fields that act on the experiment."""
        used = {call.name for call in self.expressions.atoms(AppliedUndef)}
        return [name for name in self.scope.fields if name in used and name not in self.laws]

    def sensor_of(self, name: str) -> str | None:
        """The measured variable that reads this field alone, point by point, if there is one."""
        for variable, sensor in self.sensors.items():
            fields = {call.name for call in sensor.atoms(AppliedUndef)} & set(self.laws)
            if fields == {name} and not (
                sensor.has(sympy.Derivative, Reduction) or self.laws[name].has(Reduction)
            ):
                return variable
        return None

    def with_values(self, values: Mapping[sympy.Basic, sympy.Expr]) -> Self:
        """Put these expressions in the place of some constants."""

        def end(conditions: End) -> End:
            return (
                "data" if isinstance(conditions, str) else tuple(substituted(c, values) for c in conditions)
            )

        return replace(
            self,
            laws={name: substituted(law, values) for name, law in self.laws.items()},
            sensors={name: replaced(sensor, values) for name, sensor in self.sensors.items()},
            walls={
                axis: {name: (end(low), end(high)) for name, (low, high) in by_field.items()}
                for axis, by_field in self.walls.items()
            },
            initial={name: replaced(state, values) for name, state in self.initial.items()},
        )
