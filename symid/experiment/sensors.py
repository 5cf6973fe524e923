"""What a sensor reads of a state, at any places."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import sympy
from scipy import sparse

from symid.errors import InputError
from symid.experiment.choices import SUBCELLS
from symid.experiment.formula import formula_of
from symid.experiment.galerkin import Space
from symid.experiment.jumps import indicator
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.reductions import Reduction, at


def _row_products(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """The Kronecker product of each row of one matrix with the same row of another."""
    left = sparse.kron(first, np.ones((1, second.shape[1])), "csr")
    return sparse.csr_array(left.multiply(sparse.kron(np.ones((1, first.shape[1])), second, "csr")))


def _outermost(node: sympy.Basic) -> set[Reduction]:
    return {node} if isinstance(node, Reduction) else set().union(*map(_outermost, node.args))


class Probe:
    """Evaluates expressions of the fields at `places` (n, axes). NaN marks an axis that is unknown."""

    def __init__(
        self, space: Space, places: np.ndarray, expressions: Sequence[sympy.Expr], subcells: int = 1
    ) -> None:
        reductions = sorted(_outermost(sympy.Tuple(*expressions)), key=str)
        symbols = {node: sympy.Symbol(f"reduction|{number}") for number, node in enumerate(reductions)}
        local = tuple(space.smoothed(expression.xreplace(symbols)) for expression in expressions)
        for axis, along in zip(space.axes, places.T, strict=True):
            if np.isnan(along).any() and (derivatives_in(*local) or sympy.Tuple(*local).has(axis)):
                raise InputError(
                    f"The data does not say where along {axis} it was measured. Give that place, as in "
                    f'at={{"{axis}": 30}} or --at {axis}=30, or say what the sensor reads, as in '
                    f"F = mean(c, {axis} < 2)."
                )
        self.space, self.count, self.formula = space, len(places), formula_of(local)
        self.known, ones = (
            space.coordinates(list(places.T), subcells),
            sparse.csr_array(np.ones((len(places), 1))),
        )
        self.trials = {
            d: reduce(
                _row_products,
                [b.at(x, n) for b, x, n in zip(space.bases, places.T, d.orders[1:], strict=True)] or [ones],
            )
            for d in derivatives_in(*local)
        }
        self.inner = {symbol: self._inner(node, places) for node, symbol in symbols.items()}

    def _inner(self, node: Reduction, places: np.ndarray) -> tuple["Probe", np.ndarray | None]:
        """The probe of a reduction's operand, and for a mean the volume of each of its places."""
        space = self.space
        if isinstance(node, at):
            places = places.copy()
            for axis, value in node.place.items():
                low, high = space.balances.setup.domain[axis.name]
                if not (value.is_number and low <= value <= high):
                    raise InputError(f"at() needs a number from {low:g} to {high:g} for {axis}, not {value}.")
                places[:, space.axes.index(axis)] = float(value)
            return Probe(space, places, node.args[:1]), None
        subcells, inside = -(-SUBCELLS[len(space.axes)] // 2), indicator(node.region)
        points, weights = zip(*(basis.quadrature(subcells) for basis in space.bases), strict=True)
        places = np.stack(np.meshgrid(*points, indexing="ij"), axis=-1).reshape(-1, len(points))
        volumes = reduce(np.kron, weights)
        if inside.free_symbols <= set(space.axes):
            shares = formula_of((space.smoothed(inside),))(space.coordinates(list(places.T), subcells), {})[0]
            is_inside = np.broadcast_to(np.ravel(shares) > 1e-9, volumes.shape)
            if not is_inside.any():
                raise InputError(f"No part of the domain has {node.region}, so there is no mean over it.")
            places, volumes = places[is_inside], volumes[is_inside]
        return Probe(space, places, [inside * node.args[0], inside], subcells), volumes

    def __call__(self, states: np.ndarray, known: Mapping, splines: Mapping) -> list[np.ndarray]:
        """Each expression, of shape (places, stages, members). `known` has the constants and the time."""
        values, shape = {**known, **self.known}, (self.count, *states.shape[1:])
        for derivative, trial in self.trials.items():
            part = states[self.space.slices[derivative.field]]
            values[derivative] = (trial @ part.reshape(len(part), -1)).reshape(shape)
        for symbol, (probe, volumes) in self.inner.items():
            parts = probe(states, known, splines)
            values[symbol] = (
                parts[0] if volumes is None else np.divide(*(np.tensordot(volumes, p, 1) for p in parts))
            )
        return [np.broadcast_to(value, shape) for value in self.formula(values, splines)]
