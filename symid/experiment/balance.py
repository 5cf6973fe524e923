"""The equations of an experiment in the form that is integrated: d/dt storage = div flux + source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.experiment.formula import Table
from symid.experiment.jumps import with_steps
from symid.experiment.laws import commuted_lag
from symid.experiment.setup import Setup, velocity_name
from symid.symbolic.curves import SplineFunction, split_curve
from symid.symbolic.field_derivatives import (
    FieldDerivative,
    derivative_for,
    derivatives_in,
    orders_of,
    summands,
    total_derivative,
    unit_orders,
)
from symid.symbolic.parametric import slope_of
from symid.symbolic.printing import to_text
from symid.symbolic.reductions import Reduction
from symid.symbolic.scope import TIME

# A fractional power is rounded off within this share of a field's size from zero.
ROUNDED_SHARE = 1e-3
_SLOT = sympy.Dummy()


def size_symbol(name: str) -> sympy.Symbol:
    """It stands for the typical size of a field."""
    return sympy.Symbol(f"size|{name}")


def gauge_symbols(name: str) -> tuple[sympy.Symbol, sympy.Symbol]:
    """A sensor's unknown response is a spline of offset + gain * argument, which runs from 0 to 1."""
    return sympy.Symbol(f"offset|{name}"), sympy.Symbol(f"gain|{name}")


def wall_table(name: str, axis: str, side: int, order: int) -> str:
    return f"wall|{name}|{axis}|{side}|{order}"


def initial_table(name: str) -> str:
    return f"initial|{name}"


class Balance(NamedTuple):
    """d/dt storage = Σ_a d/da fluxes[a] + source, in flat derivatives of the fields along space."""

    storage: sympy.Expr
    fluxes: Mapping[str, sympy.Expr]
    source: sympy.Expr

    @property
    def parts(self) -> list[sympy.Expr]:
        return [self.storage, *self.fluxes.values(), self.source]


@dataclass(frozen=True, eq=False)
class Balances:
    """An experiment of first order in time, in which every function that is no field is a `Table`.

    `input_axes` has the axes along which each input varies.
    """

    setup: Setup
    input_axes: Mapping[str, tuple[str, ...]]

    @property
    def orders(self) -> dict[str, list[int]]:
        return self.setup.orders

    @cached_property
    def fields(self) -> list[str]:
        """Those with a law, and then the rates of those whose law is of second order."""
        return [*self.orders, *(velocity_name(name) for name, orders in self.orders.items() if orders[0] > 1)]

    def level(self, name: str) -> FieldDerivative:
        return FieldDerivative.of(name, (0,) * len(self.setup.scope.axes))

    @cached_property
    def responses(self) -> dict[str, str]:
        """The unknown curves of a field that are all that a sensor reads, each with its variable."""
        return {
            sensor.name: variable
            for variable, sensor in self.setup.sensors.items()
            if getattr(sensor, "name", "") in self.setup.curves and sensor.args[0].has(AppliedUndef)
        }

    @cached_property
    def known_splines(self) -> dict[str, type[SplineFunction]]:
        return {call.name: call.func for call in self.setup.expressions.atoms(SplineFunction)}

    def flat(self, node: sympy.Basic) -> sympy.Expr:
        """A canonical expression in flat derivatives and tables, with its derivatives carried out."""
        scope = self.setup.scope
        if isinstance(node, AppliedUndef) and node.name in scope.fields:
            if node.name in self.setup.laws:
                return derivative_for(node, scope)
            return Table.of(node.name, *map(sympy.Symbol, self.input_axes[node.name]))
        if isinstance(node, sympy.Derivative) and set(node.variables) <= set(scope.coordinates):
            return total_derivative(self.flat(node.expr), orders_of(node, scope), scope)
        if curve := split_curve(node):
            name, arguments = curve[0].name, list(map(self.flat, curve[2]))
            offset, gain = gauge_symbols(name) if name in self.responses else (0, 1)
            return gain ** sum(curve[1]) * Table.of(
                name, *(offset + gain * a for a in arguments), orders=curve[1]
            )
        arguments = list(map(self.flat, node.args))
        return node.func(*arguments) if arguments else node

    def _prepared(self, expression: sympy.Expr) -> sympy.Expr:
        return with_steps(expression, self.setup.scope.coordinates[:-1])

    def _first_order(self, flat: sympy.Expr) -> sympy.Expr:
        """Write u_t and u_tt as the velocity of u and its rate, if the law of u is of second order."""
        lowered = {
            d: FieldDerivative.of(velocity_name(d.field), (d.orders[0] - 1, *d.orders[1:]))
            for d in derivatives_in(flat)
            if d.orders[0] and self.orders[d.field][0] > 1
        }
        return flat.xreplace(lowered)

    def _outer_derivatives(
        self, summand: sympy.Expr, axes: Sequence[str]
    ) -> Iterator[tuple[str, sympy.Expr]]:
        """Yield each axis along which a summand is a derivative, with its antiderivative."""
        scope = self.setup.scope
        for axis, step in zip(axes, unit_orders(len(scope.axes)), strict=False):
            factor, rest = summand.as_independent(sympy.Symbol(axis), as_Add=False)
            if rest.is_Derivative and {sympy.Symbol(axis)} <= set(rest.variables) <= set(scope.coordinates):
                orders = tuple(n - m for n, m in zip(orders_of(rest, scope), step, strict=True))
                part = self.flat(factor) * total_derivative(self.flat(rest.expr), orders, scope)
                whole = self._first_order(total_derivative(part, step, scope))
                if any(d.orders[0] for d in derivatives_in(whole)) == (axis == TIME):
                    yield axis, self._first_order(part)

    def balance(self, equation: sympy.Eq, has_fluxes: bool = True) -> Balance:
        """Split an equation. A derivative stays outside where its factor does not vary along its axis."""
        scope, zero = self.setup.scope, sympy.S.Zero
        inner: dict[str, sympy.Expr] = defaultdict(lambda: zero)
        source = zero
        for summand in summands(self._prepared(equation.rhs - equation.lhs)):
            outer = next(self._outer_derivatives(summand, scope.array_axes if has_fluxes else [TIME]), None)
            if outer:
                inner[outer[0]] += outer[1]
            else:
                source += self._first_order(self.flat(summand))
        storage = -inner.pop(TIME, zero)
        if rates := [d for d in derivatives_in(source) if d.orders[0]]:
            # A rate with a factor that varies, as in C(T)*T_t: the whole equation is divided by that.
            whole = self._first_order(self.flat(self._prepared(equation.rhs - equation.lhs)))
            rate, *others = (d for d in derivatives_in(whole) if d.orders[0])
            if others or (capacity := -slope_of(whole, rate)).has(rate):
                raise InputError(
                    f"Cannot solve {to_text(equation, scope)} for its rates. Write them as one derivative, "
                    "as in diff(h(T), t)."
                )
            storage, inner = rates[0].derived((-1, *[0] * len(scope.space))), {}
            source = whole.xreplace({rate: zero}) / capacity
        return Balance(_real(storage, 1), {a: _real(flux, 0) for a, flux in inner.items()}, _real(source, 0))

    @cached_property
    def _lags(self) -> dict[str, tuple[sympy.Eq, sympy.Expr]]:
        laws = self.setup.laws.items()
        return {name: commuted_lag(law, name, self.setup.scope) for name, law in laws if law.has(Reduction)}

    @cached_property
    def laws(self) -> dict[str, Balance]:
        """For each of the `fields`."""
        laws = {}
        for name, law in {**self.setup.laws, **{name: law for name, (law, _) in self._lags.items()}}.items():
            if self.orders[name][0] > 1:
                laws[name] = Balance(self.level(name), {}, self.level(velocity_name(name)))
            laws[velocity_name(name) if name in laws else name] = self.balance(law)
        return {name: laws[name] for name in self.fields}

    @cached_property
    def is_steady(self) -> bool:
        return all(law.storage == 0 for law in self.laws.values())

    def face_axes(self, axis: str) -> list[str]:
        """The axes along which a wall's values may vary."""
        return [a for a in self.setup.scope.array_axes[self.is_steady :] if a != axis]

    def _following_data(self, name: str, axis: str, side: int, count: int) -> Iterator[Balance]:
        """The sensor, and for a second condition its slope, reads a spline through the outermost samples."""
        scope = self.setup.scope
        sensor, step = (
            self.sensors[self.setup.sensor_of(name) or ""],
            unit_orders(len(scope.axes))[scope.array_axes.index(axis)],
        )
        for order in range(count):
            series = Table.of(wall_table(name, axis, side, order), *map(sympy.Symbol, self.face_axes(axis)))
            yield Balance(sympy.S.Zero, {}, series - sensor)
            sensor = total_derivative(sensor, step, scope)

    @cached_property
    def walls(self) -> dict[tuple[str, str, int], list[Balance]]:
        """The conditions, by field, axis and side."""
        walls = {}
        for axis, by_field in self.setup.walls.items():
            for name, ends in by_field.items():
                order = self.orders[name][self.setup.scope.array_axes.index(axis)]
                for side, (end, other) in enumerate((ends, ends[::-1])):
                    count = (order + 1 - side) // 2 if other == "data" else order - len(other)
                    walls[name, axis, side] = (
                        list(self._following_data(name, axis, side, count))
                        if isinstance(end, str)
                        else [self.balance(condition, has_fluxes=False) for condition in end]
                    )
        return walls

    @cached_property
    def sensors(self) -> dict[str, sympy.Expr]:
        sensors = {**self.setup.sensors, **{name: sensor for name, (_, sensor) in self._lags.items()}}
        return {name: _real(self.flat(self._prepared(sensor)), 1) for name, sensor in sensors.items()}

    @cached_property
    def initial(self) -> dict[str, sympy.Expr]:
        return {name: self.flat(self._prepared(state)) for name, state in self.setup.initial.items()}

    @cached_property
    def dynamics(self) -> sympy.Tuple:
        """Every part of the laws and of the walls."""
        every = [*self.laws.values(), *(wall for walls in self.walls.values() for wall in walls)]
        return sympy.Tuple(*(part for balance in every for part in balance.parts))

    @cached_property
    def expressions(self) -> sympy.Tuple:
        return sympy.Tuple(*self.dynamics, *self.sensors.values(), *self.initial.values())

    def reservoirs(self, name: str) -> Iterator[tuple[int, sympy.Expr]]:
        """Yield each side of a line whose wall stores a field, with the declared state exactly there."""
        setup = self.setup
        for axis in setup.scope.space if name in setup.initial and len(setup.scope.space) == 1 else ():
            for side, end in enumerate(setup.domain[axis]):
                if any(wall.storage != 0 for wall in self.walls.get((name, axis, side), ())):
                    content = self.flat(setup.initial[name]).xreplace({sympy.Symbol(axis): sympy.Float(end)})
                    yield from [(side, content)] * (not content.has(sympy.DiracDelta))

    @cached_property
    def first_frames(self) -> dict[str, sympy.Expr]:
        """For each evolving field without a declared state, what its sensor reads in the first frame."""
        space = self.setup.scope.coordinates[:-1]
        evolving = [name for name in self.fields if name not in self.orders or self.orders[name][0]]
        return {name: Table.of(initial_table(name), *space) for name in evolving if name not in self.initial}

    @cached_property
    def tables(self) -> set[Table]:
        return sympy.Tuple(*self.expressions, *self.first_frames.values()).atoms(Table)

    def shape_of(self, curve: str) -> Literal["monotone", "positive", "free"]:
        """What a curve must be for the problem to be well posed, or for a sensor to be of use."""
        for law in self.laws.values():
            tables = [table for table in law.storage.atoms(Table) if table.name == curve]
            # A stored amount h(u) rises with u, and a factor of a stored field is positive.
            orders = [int(not derivatives_in(law.storage.xreplace({t: _SLOT}).diff(_SLOT))) for t in tables]
            rate = self.rate_of(law)
            highest = max((sum(d.orders) for d in derivatives_in(rate)), default=0)
            leading = [slope_of(rate, d) for d in derivatives_in(rate) if sum(d.orders) == highest > 1]
            orders += [table.orders[0] for table in sympy.Tuple(*leading).atoms(Table) if table.name == curve]
            if orders:
                return "monotone" if min(orders) else "positive"
        return "monotone" if curve in self.responses else "free"

    def rate_of(self, law: Balance) -> sympy.Expr:
        """div flux + source, carried out."""
        scope = self.setup.scope
        steps = dict(zip(scope.array_axes, unit_orders(len(scope.axes)), strict=True))
        return law.source + sum(
            total_derivative(flux, steps[axis], scope) for axis, flux in law.fluxes.items()
        )


def _real(expression: sympy.Expr, parity: int) -> sympy.Expr:
    """Continue each fractional power of a field below zero, where a spline may dip, as even or odd."""

    def rounded(power: sympy.Pow) -> sympy.Expr:
        if not isinstance(power.base, FieldDerivative):
            return sympy.Abs(power.base) ** power.exp
        square = power.base**2 + (ROUNDED_SHARE * size_symbol(power.base.field)) ** 2
        return power.base**parity * square ** ((power.exp - parity) / 2)

    return sympy.sympify(expression).replace(
        lambda node: node.is_Pow and not node.exp.is_integer and bool(derivatives_in(node.base)), rounded
    )
