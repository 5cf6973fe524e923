"""What a right side reads from the fields: values, derivatives, neighbours, past values, integrals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic import curves

TIME = sympy.Symbol("t")
# The argument of `FieldOperator.inner`.
VALUE = sympy.Dummy("value")


@dataclass(frozen=True)
class FieldOperator:
    """A linear operator in space, applied to a function of one field.

    It stands for kernel * d^orders G(w)(x + shifts, t - lag), where w is the `rate`-th time derivative
    of `field`. G is `inner` plus the antiderivative of `integrand`, both expressions in VALUE; without an
    `inner` it is the identity. `orders` and `shifts` have one entry for each space axis. `is_flux` marks
    a summand of the field's own equation.
    """

    field: str
    orders: tuple[int, ...]
    shifts: tuple[float, ...]
    rate: int = 0
    lag: float = 0.0
    kernel: sympy.Expr | None = None
    inner: sympy.Expr | None = None
    integrand: sympy.Expr = sympy.S.Zero
    is_flux: bool = False

    @property
    def variable(self) -> tuple[str, int]:
        return self.field, self.rate

    @property
    def is_local(self) -> bool:
        """Whether the operator has no delay, shift or kernel."""
        return not self.lag and self.kernel is None and not any(self.shifts)

    @property
    def is_value(self) -> bool:
        """Whether the operator has no derivative, shift or kernel in space."""
        return self.kernel is None and not any(self.orders) and not any(self.shifts)


def plain(field: str, orders: Sequence[int], rate: int = 0) -> FieldOperator:
    """Return the operator of a derivative in space, applied to the `rate`-th time derivative of a field."""
    return FieldOperator(field, tuple(orders), (0.0,) * len(orders), rate)


class OperatorSymbols(dict[FieldOperator, sympy.Dummy]):
    """The operators met so far, each with the dummy that stands for it. Dummies keep names out of code."""

    def __init__(self, space: tuple[sympy.Symbol, ...]) -> None:
        super().__init__()
        self.space = space

    def __missing__(self, operator: FieldOperator) -> sympy.Dummy:
        self[operator] = sympy.Dummy()
        return self[operator]

    def substitute(self, expression: sympy.Expr) -> sympy.Expr:
        """Replace every use of a field by the dummy of its operator."""
        expression = expression.replace(
            lambda node: isinstance(node, sympy.Derivative) and not _is_operand(node.expr),
            lambda node: node.doit(),
        )
        uses = expression.atoms(sympy.Derivative, AppliedUndef, curves.convolve)
        # xreplace works from the outside in, so a derivative is replaced before the field within it.
        return expression.xreplace({use: self[self.read(use)] for use in sympy.ordered(uses)})

    def read(self, use: sympy.Expr) -> FieldOperator:
        """Return the operator of one use of a field: a value, a derivative or a convolution."""
        if isinstance(use, sympy.Derivative) and _is_operand(use.expr):
            return self._read_derivative(use)
        if isinstance(use, curves.convolve):
            return self._read_convolution(use)
        if not isinstance(use, AppliedUndef) or len(use.args) != len(self.space) + 1:
            raise _unfitted_error(use)
        offsets = [argument - axis for argument, axis in zip(use.args, (*self.space, TIME), strict=True)]
        if not all(offset.is_number and offset.is_real for offset in offsets):
            raise _unfitted_error(use)
        shifts = tuple(float(offset) for offset in offsets[:-1])
        return FieldOperator(use.func.__name__, (0,) * len(shifts), shifts, lag=-float(offsets[-1]))

    def _read_derivative(self, use: sympy.Derivative) -> FieldOperator:
        base = self.read(use.expr)
        counts = [use.variables.count(axis) for axis in (*self.space, TIME)]
        if sum(counts) != len(use.variables) or (counts[-1] and base.inner is not None):
            raise _unfitted_error(use)
        orders = tuple(old + new for old, new in zip(base.orders, counts, strict=False))
        return replace(base, orders=orders, rate=base.rate + counts[-1])

    def _read_convolution(self, use: sympy.Expr) -> FieldOperator:
        kernel, operand = use.args
        if kernel.atoms(AppliedUndef) or kernel.free_symbols - set(self.space):
            raise _unfitted_error(kernel)
        if isinstance(operand, AppliedUndef | sympy.Derivative):
            return replace(self.read(operand), kernel=kernel)
        field = next(iter(operand.atoms(AppliedUndef)), VALUE)
        inner = operand.xreplace({field: VALUE})
        if field == VALUE or inner.free_symbols != {VALUE}:
            raise InputError(f"Cannot simulate {use}: only a function of one field can be convolved.")
        return replace(self.read(field), kernel=kernel, inner=inner)


def _is_operand(expression: sympy.Expr) -> bool:
    return isinstance(expression, AppliedUndef | curves.convolve)


def _unfitted_error(use: sympy.Expr) -> InputError:
    return InputError(f"Cannot simulate {use}: give every unknown curve and delay a value first.")
