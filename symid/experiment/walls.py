"""Boundary conditions as users give them, as equations that are checked against the laws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment

from symid.errors import InputError
from symid.experiment.jumps import SCANNED_POINTS
from symid.experiment.laws import check_local, derivatives_of, read_equations
from symid.experiment.setup import End, Setup
from symid.experiment.smoothing import known_function
from symid.simulation.boundaries import KINDS, Wall, parse_sides
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.symbolic.vocabulary import Vocabulary

# An end without any condition, as the outflow of plain advection is.
FREE = "none"


def is_equation(condition: object) -> bool:
    """Whether a wall is written as equations, rather than by its kind."""
    if not isinstance(condition, str):
        return isinstance(condition, sympy.Eq)
    left, equals, _ = condition.partition("=")
    return bool(equals) and left.strip().lower() not in KINDS


def has_equations(boundary: object) -> bool:
    """Whether any wall in a `boundary` option is written as equations."""
    if isinstance(boundary, Mapping | list | tuple):
        return any(map(has_equations, boundary.values() if isinstance(boundary, Mapping) else boundary))
    return is_equation(boundary)


def ends_of(condition: object) -> tuple[Any, Any]:
    """The low and the high end of a condition that holds for both, or of a pair."""
    pair = condition if isinstance(condition, tuple | list) else (condition, condition)
    if len(pair) != 2:
        raise InputError(
            f"An axis has two ends, but {len(pair)} conditions were given. Put ';' between two conditions "
            'at one end, as in ("u = 0; u_x = 0", "neumann").'
        )
    return pair[0], pair[1]


def kind_of(condition: object) -> Wall | None:
    """The wall that a name, a number or a function stands for. None for equations, and for no condition."""
    return (
        None
        if condition is None or condition == FREE or is_equation(condition)
        else parse_sides(condition, "")[0]
    )


class WallReader:
    """Reads the conditions along one axis.

    A field needs as many conditions in all as its highest derivative along the axis has orders, and half of
    them at each end. `times` is the span of the record, over which a wall's function is tabulated.
    """

    def __init__(self, axis: str, setup: Setup, vocabulary: Vocabulary, times: tuple[float, float]) -> None:
        self.axis, self.vocabulary, self.times = axis, vocabulary, times
        self.scope: Scope = vocabulary.scope
        self.index = self.scope.array_axes.index(axis)
        self.orders = {name: orders[self.index] for name, orders in setup.orders.items()}

    def _equations(self, condition: Any) -> list[sympy.Eq]:
        try:
            equations = read_equations(condition, self.vocabulary)[1]
        except InputError as error:
            raise InputError(str(error).replace("in the ansatz", f"in a wall along {self.axis}")) from None
        for equation in equations:
            check_local(equation, self.scope)
            derivatives = [d for d in derivatives_of(equation, self.scope) if d.field in self.orders]
            bounded = [name for name, order in self.orders.items() if order]
            if not any(d.field in bounded for d in derivatives):
                raise InputError(
                    f"The wall {to_text(equation, self.scope)} says nothing of a field that needs a "
                    f"condition along {self.axis}. Those are: {', '.join(bounded) or 'none'}."
                )
            for d in derivatives:
                if d.orders[self.index] >= max(self.orders[d.field], 1):
                    raise InputError(
                        f"The wall {to_text(equation, self.scope)} has a derivative of {d.field} of order "
                        f"{d.orders[self.index]} along {self.axis}, but the law allows at most order "
                        f"{max(self.orders[d.field] - 1, 0)} in a wall."
                    )
        return equations

    def _by_field(self, equations: Sequence[sympy.Eq]) -> dict[str, tuple[sympy.Eq, ...]]:
        """Give each condition to a field that stands in it, if possible on its left and with a derivative."""
        slots = [name for name, order in self.orders.items() for _ in range((order + 1) // 2)]
        merits = np.zeros((len(equations), len(slots)))
        for row, equation in enumerate(equations):
            for d in derivatives_of(equation, self.scope):
                merit = 100 + 2 * d.orders[self.index] + equation.lhs.has(self.scope.field(d.field))
                merits[row] = np.maximum(merits[row], merit * (np.array(slots) == d.field))
        rows, columns = linear_sum_assignment(merits, maximize=True)
        if len(rows) < len(equations) or not merits[rows, columns].all():
            texts = "; ".join(to_text(equation, self.scope) for equation in equations)
            raise InputError(f"The wall {texts} has too many conditions. {self._needs()}")
        pairs = list(zip(rows, columns, strict=True))
        return {
            name: tuple(equations[row] for row, slot in pairs if slots[slot] == name) for name in self.orders
        }

    def _needs(self) -> str:
        needs = [
            f"{order // 2} for {name} at each end"
            if order % 2 == 0
            else f"{order} for {name} at both ends together"
            for name, order in self.orders.items()
            if order
        ]
        return f"Along {self.axis} the law needs {' and '.join(needs) or 'none'}."

    def _of_kind(self, wall: Wall, name: str, count: int, side: int) -> End:
        """A Dirichlet wall also sets the even derivatives to zero, and a Neumann wall the odd ones."""
        if wall.kind == "data":
            return "data" if count else ()
        if callable(wall.value):
            times = np.linspace(*self.times, SCANNED_POINTS)
            label = self.scope.unused(f"{name}{self.axis}{('low', 'high')[side]}".replace("_", ""))
            value = known_function(label, wall.value_at(times), [times])(self.scope.coordinates[-1])
        else:
            value = (
                sympy.nsimplify(wall.value) if wall.value == round(wall.value) else sympy.Float(wall.value)
            )
        lowest = int(wall.kind == "neumann" and self.orders[name] > 1)
        sides = [
            self.scope.derivative(self.scope.field(name), {self.axis: lowest + 2 * n}) for n in range(count)
        ]
        return tuple(sympy.Eq(left, 0 if n else value, evaluate=False) for n, left in enumerate(sides))

    def _ends(self, name: str, given: Sequence[tuple[sympy.Eq, ...] | Wall]) -> tuple[End, End]:
        order = self.orders[name]
        counts = [len(end) if isinstance(end, tuple) else order // 2 for end in given]
        # The odd condition goes to an end that sets a value.
        takers = [side for side, end in enumerate(given) if isinstance(end, Wall) and end.kind != "neumann"]
        if sum(counts) < order and order % 2 and takers:
            counts[min(takers, key=lambda side: given[side].kind == "data")] += 1  # type: ignore[union-attr]
        if sum(counts) != order or abs(counts[0] - counts[1]) > 1:
            raise InputError(
                f"The walls along {self.axis} give {counts[0]} and {counts[1]} conditions for {name}. "
                f"{self._needs()} Put ';' between two at one end."
            )
        low, high = (
            end if isinstance(end, tuple) else self._of_kind(end, name, count, side)
            for side, (end, count) in enumerate(zip(given, counts, strict=True))
        )
        return low, high

    def read(self, condition: object, defaults: Mapping[str, Sequence[str]]) -> dict[str, tuple[End, End]]:
        """Both ends for each field. An end for which the condition is None takes the field's default kind."""
        by_field = condition if isinstance(condition, Mapping) else dict.fromkeys(self.orders, condition)
        walls = {}
        for name, order in self.orders.items():
            if order and name not in by_field:
                raise InputError(f"The boundary conditions name fields, but not {name}. Give each field one.")
            given: list[Any] = []
            for end, default in zip(ends_of(by_field.get(name)), defaults[name], strict=True):
                if is_equation(end) and isinstance(condition, Mapping):
                    given.append(tuple(self._equations(end)))
                elif is_equation(end):
                    given.append(self._by_field(self._equations(end))[name])
                else:
                    given.append(kind_of(default if end is None else end) or ())
            walls[name] = self._ends(name, given)
        return walls
