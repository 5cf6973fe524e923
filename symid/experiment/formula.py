"""Expressions as numpy functions of a batch of nearby parameters, whose differences are the sensitivities.

Every array ends in an axis over the members of the batch, of which the first is the base. An array that is
the same for all has the length 1 there.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy
from scipy.interpolate import BSpline, NdBSpline
from sympy.core.symbol import Str

from symid.symbolic.curves import SplineFunction
from symid.symbolic.numeric import compiled


class Table(sympy.Function):
    """``Table(name, orders, *arguments)`` is a derivative of a spline that is given later by name."""

    is_number = False

    @classmethod
    def of(cls, name: str, *arguments: sympy.Expr, orders: Sequence[int] = ()) -> sympy.Expr:
        arguments = arguments or (sympy.S.Zero,)
        return cls(Str(name), sympy.Tuple(*(orders or [0] * len(arguments))), *arguments)

    @classmethod
    def _should_evalf(cls, argument: sympy.Basic) -> int:
        return -1

    @property
    def name(self) -> str:
        return self.args[0].name

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(map(int, self.args[1]))

    @property
    def arguments(self) -> tuple[sympy.Expr, ...]:
        return self.args[2:]

    def _eval_derivative(self, variable: sympy.Symbol) -> sympy.Expr:
        raised = np.eye(len(self.orders), dtype=int) + self.orders
        return sympy.Add(
            *(
                Table.of(self.name, *self.arguments, orders=orders.tolist()) * argument.diff(variable)
                for orders, argument in zip(raised, self.arguments, strict=True)
            )
        )


class Parameters(NamedTuple):
    """The values (members,) of each constant, and each spline with its coefficients (..., members)."""

    constants: Mapping[sympy.Symbol, np.ndarray]
    splines: Mapping[str, NdBSpline]

    @property
    def members(self) -> int:
        return max([1, *map(len, self.constants.values()), *(s.c.shape[-1] for s in self.splines.values())])

    @property
    def base(self) -> "Parameters":
        return Parameters(
            {symbol: values[:1] for symbol, values in self.constants.items()},
            {name: NdBSpline(s.t, s.c[..., :1], s.k) for name, s in self.splines.items()},
        )


def _on_a_line(spline: NdBSpline, order: int, argument: np.ndarray) -> np.ndarray:
    """As `spline_values`, for one argument, where scipy is several times faster."""
    (knots,), (degree,) = spline.t, spline.k
    base = argument[..., 0].clip(knots[0], knots[-1])
    values = BSpline.construct_fast(knots, spline.c, degree)(base, order)
    offsets = argument - base[..., None]
    if order:
        is_inside = offsets[..., :1] == 0
        values, offsets = values * (is_inside | (order == 1)), offsets * is_inside
    if order < degree and offsets.any():
        slopes = BSpline.construct_fast(knots, spline.c[:, :1].copy(), degree)(base, order + 1)
        values = values + offsets * slopes
    return values


def spline_values(spline: NdBSpline, orders: Sequence[int], arguments: Sequence[np.ndarray]) -> np.ndarray:
    """A derivative of a batch of splines, to first order in the members' distance from the base.

    Beyond its knots, a spline of one argument continues as a straight line. Others keep their edge values.
    """
    if len(arguments) == 1:
        return _on_a_line(spline, orders[0], np.atleast_1d(arguments[0]))
    pairs = zip(np.broadcast_arrays(*map(np.atleast_1d, arguments)), spline.t, strict=True)
    points = np.stack([argument.clip(knots[0], knots[-1]) for argument, knots in pairs], axis=-1)
    base = points[..., 0, :]
    values = spline(base, nu=orders)
    for axis, offsets in enumerate(np.moveaxis(points - base[..., None, :], -1, 0)):
        if offsets.any():
            values = values + offsets * spline(base, nu=np.add(orders, np.arange(len(orders)) == axis))
    return values


class Formula:
    """A list of expressions in symbols and tables. `symbols` are those whose values a call needs."""

    def __init__(self, expressions: Sequence[sympy.Expr]) -> None:
        body = sympy.Tuple(*expressions)
        self.symbols = sorted(body.free_symbols, key=str)
        self._tables = []
        inner = {call for table in body.atoms(Table) for a in table.arguments for call in a.atoms(Table)}
        for table in sorted(body.atoms(Table), key=lambda table: (table in inner, str(table))):
            if body.has(table):
                body = body.xreplace({table: (symbol := sympy.Dummy())})
                self._tables.append((symbol, table.name, table.orders, formula_of(table.arguments)))
        self._arguments = sorted(body.free_symbols, key=str)
        self._function = compiled(self._arguments, list(body), optimise=not body.has(SplineFunction))

    def __call__(
        self, known: Mapping[sympy.Symbol, np.ndarray], splines: Mapping[str, NdBSpline]
    ) -> list[np.ndarray]:
        if self._tables:
            tables = {
                s: spline_values(splines[n], orders, of(known, splines)) for s, n, orders, of in self._tables
            }
            known = {**known, **tables}
        return self._function(*[known[symbol] for symbol in self._arguments])  # type: ignore[return-value]


@lru_cache(maxsize=512)
def formula_of(expressions: tuple[sympy.Expr, ...]) -> Formula:
    """A formula is compiled once for all meshes and windows."""
    return Formula(expressions)
