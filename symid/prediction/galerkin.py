"""Galerkin's method: expressions in the fields, evaluated at nodes and projected onto a state's functions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np
import sympy
from scipy.interpolate import Akima1DInterpolator

from symid.prediction.kronecker import Operator, apply
from symid.prediction.state_space import StateSpace
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.numeric import compiled
from symid.symbolic.parametric import ParametricLaw, Values
from symid.symbolic.scope import TIME

# By field, something that is added to its right side, in flat field derivatives.
Addition = Mapping[str, sympy.Expr]
# From times (count,) and states (count, size) to additions to the states' rates, (count, columns, size).
Forcing = Callable[[np.ndarray, np.ndarray], np.ndarray]


@lru_cache(maxsize=1024)
def _function_of(expression: sympy.Expr) -> tuple[list[sympy.Symbol], Callable[..., np.ndarray]]:
    symbols = sorted(expression.free_symbols, key=str)
    return symbols, compiled(symbols, expression, optimise=True)


class Galerkin:
    """A law on a state space.

    Attributes:
        at_nodes: For a derivative of a field, the map from a state to its values at the nodes.
        projections, rows: By field, the map from a right side at the nodes to the rates of these entries.
    """

    def __init__(self, space: StateSpace, law: ParametricLaw) -> None:
        self.space, self.law, segment = space, law, space.segment
        self.axes = list(map(sympy.Symbol, law.scope.space))
        self._time, self._node_count = sympy.Symbol(TIME), len(space.basis.coordinates[0])
        self._controls = {sympy.Symbol(name): value for name, value in segment.controls.items()}
        self.at_nodes = cache(self._at_nodes)
        self.projections = {
            f: layout.to_inner @ space.basis.from_nodes for f, layout in space.layouts.items()
        }
        self.rows = {field: layout.interior[-1] for field, layout in space.layouts.items()}
        self._input_at_nodes = cache(self._interpolate_input)

    def _interpolate_input(self, derivative: FieldDerivative) -> Callable[[np.ndarray], np.ndarray]:
        """Akima's curve through the frames, which does not ring where an input is switched."""
        segment, basis = self.space.segment, self.space.basis
        to_nodes = basis.at(basis.nodes, derivative.orders[1:]) @ segment.interpolation
        frames = apply(to_nodes, segment.inputs[derivative.field])
        curve = Akima1DInterpolator(segment.times, frames, method="makima").derivative(derivative.orders[0])
        return lambda times: curve(times.clip(*segment.times[[0, -1]]))

    def _at_nodes(self, derivative: FieldDerivative) -> Operator:
        functions = self.space.basis.at(self.space.basis.nodes, derivative.orders[1:])
        return functions @ self.space.coefficients(derivative.field, derivative.orders[0])

    def value_of(self, expression: sympy.Expr, values: Values, *points: np.ndarray) -> np.ndarray:
        """An expression without fields or time, at these coordinates."""
        symbols, function = _function_of(expression)
        known: dict = {**values, **self._controls, **dict(zip(self.axes, points, strict=False))}
        return function(*map(known.get, symbols))

    def _constants(self, values: Values) -> dict:
        """What every symbol but time and the fields stands for."""
        # A float of numpy overflows to infinity, where one of Python raises.
        known: dict = {symbol: np.float64(value) for symbol, value in values.items()}
        return known | self._controls | dict(zip(self.axes, self.space.basis.coordinates, strict=False))

    def _evaluate(
        self, expression: sympy.Expr, known: dict, times: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Evaluate an expression, and keep in `known` the derivatives that it needed."""
        symbols, function = _function_of(expression)
        for symbol in symbols:
            if symbol in known:
                continue
            if symbol == self._time:
                known[symbol] = times[:, None]
            elif symbol.field in self.rows:
                known[symbol] = apply(self.at_nodes(symbol), states)
            else:
                known[symbol] = self._input_at_nodes(symbol)(times)
        result, shape = function(*map(known.get, symbols)), (len(times), self._node_count)
        return result if np.shape(result) == shape else np.broadcast_to(result, shape)

    def evaluator(
        self, values: Values, times: np.ndarray, states: np.ndarray
    ) -> Callable[[sympy.Expr], np.ndarray]:
        """A function that gives any expression at the nodes of these states, of shape (count, nodes)."""
        return partial(self._evaluate, known=self._constants(values), times=times, states=states)

    def forcing(self, additions: Sequence[Addition], values: Values) -> Forcing:
        """The forcing with one column for each of these additions to the right sides."""
        constants = self._constants(values)
        parts = [
            (column, self.rows[field], self.projections[field].T, expression)
            for column, addition in enumerate(additions)
            for field, expression in addition.items()
            if expression != 0
        ]

        def columns(times: np.ndarray, states: np.ndarray) -> np.ndarray:
            known, rates = dict(constants), np.zeros((len(times), len(additions), self.space.size))
            for column, rows, projection, expression in parts:
                at_nodes = self._evaluate(expression, known, times, states)
                rates[:, column, rows] = at_nodes.astype(float, copy=False) @ projection
            return rates

        return columns
