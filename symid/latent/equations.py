"""A law on the latent grid: its columns, and its derivative by the fields.

The state has the shape (levels, components, nodes). There is a row for each stage, equation and inner node.
A law of second order has one more equation, which says that its field's rate is that component.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from symid.inference.choices import DIFFERENCE_SHARE
from symid.latent.grid import Grid
from symid.latent.inverse_problem import Component, InverseProblem
from symid.operators.axis import AxisOperator
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature, Integrand, Piece
from symid.symbolic.numeric import Values

# A node on the axis is taken this share of a cell off it. The law there then says that the field is flat.
OFF_AXIS = 0.05


class Equations:
    """The collocation residual X(U) c of one run at the state U, where X has a column for each feature."""

    def __init__(self, problem: InverseProblem, grid: Grid, state: np.ndarray, run: int = 0) -> None:
        self.controls = problem.observations.runs[run].controls
        scope = problem.library.scope
        self._curved = scope.geometry.curved_axis(scope.space)
        self.grid, self.state, self.components = grid, state, problem.components
        self.axes, self.fields = problem.library.scope.array_axes, problem.library.fields
        self.rates = [component for component in self.components if component.rate]
        self.count, self.inner = len(self.fields) + len(self.rates), grid.inner.ravel()
        self._values: dict[sympy.Symbol, np.ndarray] = {}

    def _component(self, derivative: FieldDerivative) -> int:
        return self.components.index(Component(derivative.field, derivative.orders[0]))

    def value(self, symbol: sympy.Symbol) -> np.ndarray:
        """Evaluate a field derivative, a coordinate or a control, with the shape (levels, nodes)."""
        if symbol not in self._values:
            if symbol.name in self.controls:
                values = np.asarray(self.controls[symbol.name])
            elif not isinstance(symbol, FieldDerivative):
                axis = self.axes.index(symbol.name)
                values = self.grid.nodes[:, axis - 1] if axis else self.grid.times[:, None]
                if symbol.name == self._curved:
                    least = OFF_AXIS * self.grid.lines[axis - 1].step
                    values = np.where(abs(values) < least, least, values)
            elif Component(symbol.field, symbol.orders[0]) in self.components:
                values = self.state[:, self._component(symbol)]
                values = (
                    values @ self.grid.derivative(symbol.orders[1:]).T if any(symbol.orders[1:]) else values
                )
            else:
                slower = FieldDerivative.of(symbol.field, (symbol.orders[0] - 1, *symbol.orders[1:]))
                values = self.grid.rate(self.value(slower))[np.maximum(np.arange(len(self.state)) - 1, 0)]
            self._values[symbol] = np.broadcast_to(values, self.state[:, 0].shape)
        return self._values[symbol]

    def _inputs(self, integrand: Integrand) -> Values:
        return {s: self.value(s) for e in (integrand.factor, *integrand.arguments) for s in e.free_symbols}

    def _of_first_order(self, piece: Piece) -> Piece:
        """Move one time derivative of a piece onto the rate, where that is a component."""
        factor, (in_time, *in_space) = piece.integrand.factor, piece.operators
        is_plain = (
            isinstance(factor, FieldDerivative) and not piece.integrand.arguments and not any(factor.orders)
        )
        if not (in_time.order and is_plain and Component(factor.field, 1) in self.rates):
            return piece
        rate = Integrand(factor.derived((1, *factor.orders[1:])))
        return piece._replace(operators=(AxisOperator(in_time.order - 1), *in_space), integrand=rate)

    def _pieces(self, feature: Feature) -> Iterator[tuple[Piece, int, tuple[int, ...]]]:
        """Yield each piece of a feature, with its outer orders in time and in space."""
        for piece in map(self._of_first_order, feature.pieces):
            yield piece, piece.operators[0].order, tuple(operator.order for operator in piece.operators[1:])

    def columns(self, features: Sequence[Feature], directions: np.ndarray) -> np.ndarray:
        """Evaluate X @ directions, with the shape (stages, equations, inner nodes, directions)."""
        columns = np.zeros((len(self.state) - 1, self.count, len(self.inner), directions.shape[1]))
        for feature, weights in _used(features, directions):
            used = np.flatnonzero(weights.any(axis=0))
            for piece, in_time, in_space in self._pieces(feature):
                values = piece.integrand.at(self._inputs(piece.integrand), feature.basis) @ weights[:, used]
                values = np.broadcast_to(piece.weight.real * values, (*self.state[:, 0].shape, len(used)))
                values = self.grid.rate(values) if in_time else values[1:]
                values = self.grid.derivative(in_space) @ values if any(in_space) else values
                columns[:, self.fields.index(piece.field)][..., used] += values[:, self.inner]
        return columns

    def definitions(self) -> np.ndarray:
        """(stages, rates, inner nodes): how far each rate is from the derivative of its field."""
        fields = [self.components.index(Component(rate.field)) for rate in self.rates]
        rates = self.state[1:, len(self.components) - len(fields) :]
        return (self.grid.rate(self.state)[:, fields] - rates)[..., self.inner]

    def _slope(
        self, feature: Feature, integrand: Integrand, by: FieldDerivative, weights: np.ndarray
    ) -> np.ndarray:
        """Differentiate an integrand pointwise by one of its inputs, with a central difference."""
        if integrand.factor == by and feature.basis is None:
            return weights
        values = self._inputs(integrand)
        step = DIFFERENCE_SHARE * (float(values[by].std()) or 1.0)
        above, below = (integrand.at({**values, by: values[by] + s}, feature.basis) for s in (step, -step))
        return (above - below) @ weights / (2 * step)

    def jacobian(self, features: Sequence[Feature], coefficients: np.ndarray) -> list[np.ndarray]:
        """Differentiate the residual by the state: a small change d changes it by G d + d/dt (M d).

        Returns G and M, each (levels, equations, inner nodes, components, nodes). A part that is the same at
        all times has one level.
        """
        slopes: dict[tuple, np.ndarray | float] = defaultdict(float)
        for feature, weights in _used(features, coefficients):
            for piece, in_time, in_space in self._pieces(feature):
                equation = self.fields.index(piece.field)
                for by in piece.integrand.derivatives:
                    key = in_time, equation, self._component(by), in_space, by.orders[1:]
                    pointwise = self._slope(feature, piece.integrand, by, weights)
                    slopes[key] = slopes[key] + piece.weight.real * pointwise
        none = (0,) * len(self.grid.lines)
        for equation, rate in enumerate(self.rates, len(self.fields)):
            slopes[1, equation, self.components.index(Component(rate.field)), none, none] = 1.0
            slopes[0, equation, self.components.index(rate), none, none] = -1.0
        levels = [
            len(self.state) if any(k[0] == n and np.ndim(s) > 1 for k, s in slopes.items()) else 1
            for n in (0, 1)
        ]
        parts = [np.zeros((count, self.count, len(self.inner), *self.state.shape[1:])) for count in levels]
        for (in_time, equation, component, outer, inner), slope in slopes.items():
            by_node = np.expand_dims(slope, 1) if np.ndim(slope) > 1 else slope
            block = self.grid.derivative(outer)[self.inner] * by_node
            block = block @ self.grid.derivative(inner) if any(inner) else block
            parts[in_time][:, equation, :, component] += block
        return parts


def _used(features: Sequence[Feature], coefficients: np.ndarray) -> Iterator[tuple[Feature, np.ndarray]]:
    """Yield the features that have a nonzero coefficient, each with its rows of `coefficients`."""
    start = 0
    for feature in features:
        weights, start = coefficients[start : start + feature.width], start + feature.width
        if weights.any():
            yield feature, weights
