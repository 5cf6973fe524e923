"""A derivative of a field at some offset, as one flat symbol.

Algebra on flat symbols is fast, and safe from sympy's substitution inside derivatives.
Orders and shifts follow the arrays' axis order, time first.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Self

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.products import replaced
from symid.symbolic.scope import Scope

Orders = tuple[int, ...]
Shifts = tuple[float, ...]

# Far above any hand-written term, and low enough to refuse a runaway product at once.
MAX_SUMMANDS = 2000
# Each is differentiated as a real variable, so that Abs and Max have derivatives.
_REAL = sympy.Dummy(real=True)


@cache
def _decode(name: str) -> tuple[str, Orders, Shifts]:
    field, orders, shifts = name.split("|")
    return field, tuple(map(int, orders.split(","))), tuple(map(float, shifts.split(",")))


class FieldDerivative(sympy.Symbol):
    """A derivative of a field at an offset. Its name holds all of that, so it survives pickling."""

    @classmethod
    def of(cls, field: str, orders: Orders, shifts: Shifts | None = None) -> Self:
        offsets = [repr(float(shift) + 0.0) for shift in shifts or [0.0] * len(orders)]
        return cls(f"{field}|{','.join(map(str, orders))}|{','.join(offsets)}")

    @property
    def field(self) -> str:
        return _decode(self.name)[0]

    @property
    def orders(self) -> Orders:
        return _decode(self.name)[1]

    @property
    def shifts(self) -> Shifts:
        return _decode(self.name)[2]

    @property
    def underived(self) -> "FieldDerivative":
        return FieldDerivative.of(self.field, (0,) * len(self.orders), self.shifts)

    def derived(self, orders: Orders) -> "FieldDerivative":
        return FieldDerivative.of(self.field, add_orders(self.orders, orders), self.shifts)


def add_orders(first: Orders, second: Orders) -> Orders:
    return tuple(a + b for a, b in zip(first, second, strict=True))


def unit_orders(count: int) -> list[Orders]:
    """Return the orders of the first derivative along each of `count` axes."""
    return [tuple(int(other == axis) for other in range(count)) for axis in range(count)]


def derivatives_in(*expressions: sympy.Expr) -> list[FieldDerivative]:
    """Return the field derivatives in some expressions, sorted by name."""
    symbols = {symbol for e in expressions for symbol in e.free_symbols}
    return sorted((s for s in symbols if isinstance(s, FieldDerivative)), key=lambda symbol: symbol.name)


def orders_of(node: sympy.Derivative, scope: Scope) -> Orders:
    """Return the orders of an unevaluated derivative, time first."""
    counts = dict.fromkeys(scope.array_axes, 0)
    for variable, count in node.variable_count:
        counts[variable.name] += int(count)
    return tuple(counts.values())


def derivative_for(field: AppliedUndef, scope: Scope) -> FieldDerivative:
    """Return the symbol of a field that is applied to its coordinates plus constant offsets."""
    offsets = {axis: at - sympy.Symbol(axis) for axis, at in zip(scope.axes, field.args, strict=True)}
    if not all(offset.is_number and offset.is_real for offset in offsets.values()):
        raise InputError(f"{field}: a field can only be shifted by a constant, as in {field.name}(t - 2).")
    axes = scope.array_axes
    return FieldDerivative.of(field.name, (0,) * len(axes), tuple(float(offsets[axis]) for axis in axes))


def flattened(
    expression: sympy.Expr, scope: Scope, outer: Callable[[sympy.Expr, Orders], sympy.Expr]
) -> sympy.Expr:
    """Replace fields and their derivatives by flat symbols, and other derivatives along axes by `outer`."""
    if isinstance(expression, AppliedUndef) and expression.name in scope.fields:
        return derivative_for(expression, scope)
    if isinstance(expression, sympy.Derivative) and set(expression.variables) <= set(scope.coordinates):
        operand, orders = flattened(expression.expr, scope, outer), orders_of(expression, scope)
        return operand.derived(orders) if isinstance(operand, FieldDerivative) else outer(operand, orders)
    arguments = [flattened(argument, scope, outer) for argument in expression.args]
    return expression.func(*arguments) if arguments else expression


def with_derivative(expression: sympy.Expr, orders: Orders, scope: Scope) -> sympy.Expr:
    """Return the unevaluated derivative of a canonical expression."""
    return scope.derivative(expression, dict(zip(scope.array_axes, orders, strict=True)))


@cache
def _applied(derivative: FieldDerivative, scope: Scope) -> sympy.Expr:
    shifts = dict(zip(scope.array_axes, derivative.shifts, strict=True))
    offsets = [int(shifts[axis]) if shifts[axis].is_integer() else shifts[axis] for axis in scope.axes]
    places = [sympy.Symbol(axis) + offset for axis, offset in zip(scope.axes, offsets, strict=True)]
    return with_derivative(sympy.Function(derivative.field)(*places), derivative.orders, scope)


def to_fields(expression: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Spell the field derivatives as u(x, t) and Derivative."""
    return replaced(expression, {d: _applied(d, scope) for d in derivatives_in(expression)})


@lru_cache(maxsize=1024)
def _derivative_along(expression: sympy.Expr, index: int, scope: Scope) -> sympy.Expr:
    step = unit_orders(len(scope.axes))[index]
    # A conjugate is a variable of its own to the chain rule.
    conjugates = {
        c: sympy.Dummy() for c in expression.atoms(sympy.conjugate) if isinstance(c.args[0], FieldDerivative)
    }
    flat = expression.xreplace(conjugates)
    total = flat.diff(sympy.Symbol(scope.array_axes[index]))
    for derivative in derivatives_in(flat):
        slope = flat.xreplace({derivative: _REAL}).diff(_REAL).xreplace({_REAL: derivative})
        total += slope * derivative.derived(step)
    for conjugate, dummy in conjugates.items():
        total += flat.diff(dummy) * sympy.conjugate(conjugate.args[0].derived(step))
    return total.xreplace({dummy: conjugate for conjugate, dummy in conjugates.items()})


def total_derivative(expression: sympy.Expr, orders: Orders, scope: Scope) -> sympy.Expr:
    """Return the total derivative of an expression in field derivatives, by the chain rule."""
    if isinstance(expression, FieldDerivative):
        return expression.derived(orders)
    for index, order in enumerate(orders):
        for _ in range(order):
            expression = _derivative_along(expression, index, scope)
    return expression


def summands(expression: sympy.Expr) -> list[sympy.Expr]:
    """Multiply out products of sums, and leave the inside of functions and fractions alone."""
    if expression.is_Add:
        return [summand for argument in expression.args for summand in summands(argument)]
    is_power_of_sum = expression.is_Pow and expression.base.is_Add and expression.exp.is_Integer
    if is_power_of_sum and expression.exp > 1:
        factors = [expression.base] * int(expression.exp)
    elif expression.is_Mul:
        factors = list(expression.args)
    else:
        return [expression]
    products = [sympy.S.One]
    for factor in factors:
        pieces = summands(factor)
        if len(products) * len(pieces) > MAX_SUMMANDS:
            raise InputError(f"A term multiplies out to more than {MAX_SUMMANDS} summands. Simplify it.")
        products = list(sympy.Add.make_args(sympy.Add(*[a * b for a in products for b in pieces])))
    return products
