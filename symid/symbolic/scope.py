"""The names that the data gives to an ansatz, and the canonical sympy form of fields and derivatives."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy
from sympy.core.function import AppliedUndef

from symid.symbolic.geometry import Geometry

TIME = "t"
TIME_ALIAS = "time"


@dataclass(frozen=True)
class Vector:
    """A field along each space axis, times -1 where that field is counted against its axis.

    A solenoidal vector has no divergence. Its law may have a `pressure` and a steady `force` that were not
    measured: these are their names.
    """

    name: str
    components: tuple[str, ...]
    signs: tuple[int, ...]
    is_solenoidal: bool = False
    pressure: str = ""
    force: str = ""

    @property
    def turned(self) -> "Vector":
        """In a plane: turned by a right angle, which exchanges its divergence and its curl."""
        return Vector(self.name, self.components[::-1], (1, -self.signs[0] * self.signs[1]))

    @property
    def forcing(self) -> "Vector":
        """The steady force on this vector, as a vector itself."""
        return Vector(self.force, tuple(self.force + name for name in self.components), self.signs)


@dataclass(frozen=True)
class Scope:
    """The fields and space axes of a data set, and its controls. Time is always ``t``."""

    fields: tuple[str, ...]
    space: tuple[str, ...]
    vectors: tuple[Vector, ...] = ()
    geometry: Geometry = Geometry()
    controls: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the fields, and of the vectors that they make."""
        return (*self.fields, *(vector.name for vector in self.vectors))

    def vector_of(self, name: str) -> Vector | None:
        """Return the vector that has this name or this component, if any."""
        return next((vector for vector in self.vectors if name in (vector.name, *vector.components)), None)

    def with_vector(self, vector: Vector) -> "Scope":
        """Add a vector, or replace the one of the same name."""
        return replace(self, vectors=tuple({v.name: v for v in (*self.vectors, vector)}.values()))

    def with_fields(self, fields: tuple[str, ...]) -> "Scope":
        """Replace the fields, and drop the vectors that then lack a component."""
        complete = tuple(vector for vector in self.vectors if set(vector.components) <= set(fields))
        return replace(self, fields=fields, vectors=complete)

    @cached_property
    def with_eliminated(self) -> "Scope":
        """This scope with each pressure and steady force as a field, as a law is written."""
        forces = tuple(vector.forcing for vector in self.vectors if vector.force)
        names = [vector.pressure for vector in self.vectors if vector.pressure]
        names += [name for force in forces for name in force.components]
        return replace(
            self, fields=tuple(dict.fromkeys([*self.fields, *names])), vectors=self.vectors + forces
        )

    def unused(self, wish: str, others: Iterable[str] = ()) -> str:
        """Return the name `wish`, with a number after it if it has a meaning here or is among `others`."""
        taken = {*self.with_eliminated.names, *self.axes, *self.controls, *others}
        return next(
            name for name in (wish, *(f"{wish}{n + 2}" for n in range(len(taken)))) if name not in taken
        )

    @property
    def axes(self) -> tuple[str, ...]:
        """The arguments of every field: the space axes, then time."""
        return (*self.space, TIME)

    @property
    def array_axes(self) -> tuple[str, ...]:
        """The axes in the order of the arrays, and of all tuples of orders and shifts: time first."""
        return (TIME, *self.space)

    @property
    def coordinates(self) -> tuple[sympy.Symbol, ...]:
        """The axes as symbols without assumptions."""
        return tuple(sympy.Symbol(axis) for axis in self.axes)

    @property
    def known_symbols(self) -> set[sympy.Symbol]:
        """The coordinates and the controls. Any other symbol of an ansatz is an unknown constant."""
        return {*self.coordinates, *map(sympy.Symbol, self.controls)}

    @property
    def scalars(self) -> list[sympy.Expr]:
        """The fields that are no component of a vector."""
        return [self.field(name) for name in self.fields if not self.vector_of(name)]

    def field(self, name: str) -> sympy.Expr:
        """Return a field at the present point, such as ``u(x, y, t)``."""
        return sympy.Function(name)(*self.coordinates)

    def is_field(self, expression: sympy.Basic) -> bool:
        """Return whether an expression is an undifferentiated field, shifted or not."""
        return isinstance(expression, AppliedUndef) and expression.name in self.names

    def axis_named(self, name: str) -> str | None:
        """Return the axis that a name stands for, if any. ``time`` is another name for ``t``."""
        if name in self.axes:
            return name
        return TIME if name == TIME_ALIAS and name not in self.fields else None

    def derivative(self, expression: sympy.Expr, orders: Mapping[str, int]) -> sympy.Expr:
        """Build an unevaluated derivative, merged with any that it wraps, in the order of the axes.

        sympy holds ``Derivative(u, x, y)`` and ``Derivative(u, y, x)`` to be different, hence one order.
        """
        total = Counter(orders)
        counts = []
        if isinstance(expression, sympy.Derivative):
            coordinates = self.coordinates
            total.update(variable.name for variable in expression.variables if variable in coordinates)
            counts = [pair for pair in expression.variable_count if pair[0] not in coordinates]
            expression = expression.expr
        counts += [(sympy.Symbol(axis), total[axis]) for axis in self.axes if total[axis]]
        return sympy.Derivative(expression, *counts) if counts else expression

    def differentiated(self, expression: sympy.Expr, orders: Mapping[str, int]) -> sympy.Expr:
        """Differentiate by linearity alone, and apply neither the product rule nor the chain rule."""
        if not all(expression.has(sympy.Symbol(axis)) for axis in orders):
            return sympy.S.Zero
        if expression.is_Add:
            return sympy.Add(*[self.differentiated(summand, orders) for summand in expression.args])
        constant, varying = expression.as_independent(*self.coordinates, as_Add=False)
        if varying.is_Add:
            return sympy.Add(*[self.differentiated(constant * summand, orders) for summand in varying.args])
        return constant * self.derivative(varying, orders)

    def read_subscript(self, subscript: str) -> Counter[str] | None:
        """Return the orders that a subscript such as ``xxy``, ``latlon`` or ``lat_lon`` spells, or None."""
        spellings = sorted((*self.axes, TIME_ALIAS), key=len, reverse=True)
        # Readings of ever longer prefixes: one axis name may be the beginning of another.
        readings: dict[int, Counter[str]] = {0: Counter()}
        for start in range(len(subscript)):
            if start not in readings:
                continue
            if start and subscript[start] == "_":
                readings.setdefault(start + 1, readings[start])
            for spelling in spellings:
                if subscript.startswith(spelling, start) and (axis := self.axis_named(spelling)):
                    readings.setdefault(start + len(spelling), readings[start] + Counter([axis]))
        return readings.get(len(subscript)) or None

    def read_field(self, name: str) -> tuple[str, Counter[str]] | None:
        """Return the field and the orders that a name such as ``u`` or ``u_xxy`` spells, or None."""
        if name in self.names:
            return name, Counter()
        for field in sorted(self.names, key=len, reverse=True):
            if name.startswith(f"{field}_") and (orders := self.read_subscript(name[len(field) + 1 :])):
                return field, orders
        return None
