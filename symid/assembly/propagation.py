"""How measurement noise travels into a block's columns, and from there into its Gram.

To first order, a column's noise is a sum of operators applied to (sensitivity * noise), where the
sensitivity is the integrand's derivative with respect to a leaf. A leaf's own derivative moves into the
operator by Leibniz' rule. The sums over points that follow are
smooth, so they are taken on a thinned lattice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from math import comb, prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from symid.ansatz.leaves import Leaf, Orders
from symid.assembly.block import Block, Steps
from symid.assembly.integrands import directions
from symid.assembly.lattice import Lattice, Sensitivity
from symid.assembly.lowering import Feature, Piece
from symid.errors import InputError
from symid.operators.axis import Matrix, Step, along, fastest
from symid.operators.stencils import banded
from symid.regression.gram import Gram

# For leaves of higher order, whose noise is all in the leading term, the slope is taken to vary slowly.
LEIBNIZ_ORDER = 2
# Sums of squares of larger numbers overflow.
LARGEST_COLUMN = 1e140


class _Channel(NamedTuple):
    """steps(sensitivity * noise), in the equation of `field`."""

    field: str
    steps: Steps
    sensitivity: Sensitivity


class _Response(NamedTuple):
    """The columns from `start` on get `weight` times a channel."""

    start: int
    weight: complex
    channel: _Channel


def _by_leibniz(piece: Piece) -> Iterator[tuple[Leaf, int, Steps, Orders]]:
    """s * D^n e = sum over k of (-1)^k C(n, k) D^(n - k) (D^k s * e), as (leaf, multiple, steps, k)."""
    for leaf in piece.integrand.leaves:
        for orders in product(
            *[range(n + 1 if sum(leaf.orders) <= LEIBNIZ_ORDER else 1) for n in leaf.orders]
        ):
            steps = piece.steps
            if any(leaf.orders) or any(leaf.shifts):
                moves = zip(steps, leaf.orders, orders, leaf.shifts, strict=True)
                steps = tuple(s._replace(order=s.order + n - k, shift=s.shift + d) for s, n, k, d in moves)
            yield leaf, (-1) ** sum(orders) * prod(map(comb, leaf.orders, orders)), steps, orders


class _NoisePath:
    """The noise of one field, or of one component of it. It remembers the products of all channels so far."""

    def __init__(self, lattice: Lattice, field: str) -> None:
        self.lattice, self.block, self.field = lattice, lattice.block, field
        self._operators: dict[tuple[int, Step], Matrix] = {}
        self._overlaps: dict[tuple[int, Step, Step], Matrix] = {}
        self._places: dict[_Channel, np.ndarray] = {}
        self._groups: list[tuple[str, Steps, np.ndarray, np.ndarray]] = []
        self._products = np.zeros((0, 0))

    def _operator(self, index: int, step: Step) -> Matrix:
        """From white noise along one axis to the rows."""
        colour, axis = self.block.plan.noise[self.field].colour[index], self.block.axes[index]
        if len(colour) == 1:
            return axis.weak(step)
        if (index, step) not in self._operators:
            filtered = banded(len(axis.points), np.array(colour), -(len(colour) // 2), periodic=True)
            self._operators[index, step] = fastest(sparse.csr_array(axis.weak(step) @ filtered))
        return self._operators[index, step]

    def _overlap_along(self, index: int, first: Step, second: Step) -> Matrix:
        """The product of two operators along one axis, summed over each cell: (cells, rows).

        Without holes, the sum over rows can be taken here too.
        """
        if (index, first, second) not in self._overlaps:
            both, edges = (
                self._operator(index, first) * self._operator(index, second),
                self.lattice.cells[index],
            )
            if self.block.has_holes:
                summed = sparse.csr_array((np.ones(edges[-1]), np.arange(edges[-1]), edges)) @ both.T
            else:
                summed = np.add.reduceat(both.sum(axis=0), edges[:-1])
            self._overlaps[index, first, second] = self._overlaps[index, second, first] = summed
        return self._overlaps[index, first, second]

    def _overlap(self, first: Steps, second: Steps) -> np.ndarray:
        """The product of two operators, summed over all rows and over each cell."""
        factors = [
            self._overlap_along(index, *pair) for index, pair in enumerate(zip(first, second, strict=True))
        ]
        if not self.block.has_holes:
            return reduce(np.multiply.outer, factors).ravel()
        total = self.block.row_mask
        for index, factor in enumerate(factors):
            total = along(factor, total, index)
        return total.ravel()

    def _add_channels(self, channels: list[_Channel]) -> None:
        """Channels that share an operator share its overlaps, and are multiplied together."""
        groups: dict[tuple[str, Steps], list[_Channel]] = defaultdict(list)
        size = len(self._products)
        for channel in channels:
            groups[channel.field, channel.steps].append(channel)
            self._places[channel] = size + np.arange(len(self.lattice.sensitivity(*channel.sensitivity)))
            size += len(self._places[channel])
        self._products = np.pad(self._products, (0, size - len(self._products)))
        for (field, steps), members in groups.items():
            tables = [self.lattice.sensitivity(*channel.sensitivity) for channel in members]
            table = np.vstack(tables) if len(tables) > 1 else tables[0]
            places = np.concatenate([self._places[channel] for channel in members])
            self._groups.append((field, steps, table, places))
            self._products = self._products.astype(np.result_type(self._products, table), copy=False)
            for other_field, other_steps, other, other_places in self._groups:
                if other_field == field:
                    overlap = self._overlap(steps, other_steps)
                    is_smaller = len(table) < len(other)
                    block = (
                        (table * overlap).conj() @ other.T
                        if is_smaller
                        else table.conj() @ (other * overlap).T
                    )
                    self._products[places[:, None], other_places] = block
                    self._products[other_places[:, None], places] = block.conj().T

    def noise_gram(self, responses: list[_Response], size: int) -> np.ndarray:
        self._add_channels([c for c in dict.fromkeys(r.channel for r in responses) if c not in self._places])
        is_complex = any(isinstance(response.weight, complex) for response in responses)
        weights = np.zeros((len(self._products), size), complex if is_complex else float)
        for start, weight, channel in responses:
            places = self._places[channel]
            weights[places, start + np.arange(len(places))] += weight
        return (weights.conj().T @ self._products @ weights).real

    def scatter(
        self, responses: list[_Response], columns: Mapping[str, np.ndarray], pilot: np.ndarray
    ) -> np.ndarray:
        """The covariance of X'X @ pilot: the Gram of its derivatives by the white noise at each point."""
        active: dict[tuple[str, Steps], np.ndarray | float] = defaultdict(float)
        for start, weight, (field, steps, sensitivity) in responses:
            table = self.lattice.sensitivity(*sensitivity)
            if (coefficients := pilot[start : start + len(table)]).any():
                active[field, steps] += weight * (coefficients @ table)
        gradient = np.zeros((len(self.lattice.volumes), len(pilot)))
        shared: dict[tuple[str, Step], np.ndarray] = {}
        for (field, steps), total in active.items():
            adjoints = [self._operator(i, step)[:, self.lattice.points[i]].T for i, step in enumerate(steps)]
            if (field, steps[0]) not in shared:
                shared[field, steps[0]] = along(adjoints[0], columns[field], 0)
            values = shared[field, steps[0]]
            for index in range(1, len(steps)):
                values = along(adjoints[index], values, index)
            scale = np.conj(total) * np.sqrt(self.lattice.volumes)
            gradient += (scale[:, None] * values.reshape(gradient.shape)).real
        return gradient.T @ gradient


class Propagation:
    """A block, with what is needed to follow its noise."""

    def __init__(self, block: Block) -> None:
        self.block, self.lattice = block, Lattice(block)
        self._paths: dict[tuple[str, complex], _NoisePath] = {}

    def release(self) -> None:
        """Free what can be made again."""
        self._paths.clear()
        self.lattice.release()

    def _responses(
        self, features: Sequence[Feature], weights: Mapping[str, float]
    ) -> dict[tuple[str, complex], list[_Response]]:
        """For each independent noise, a field and a direction, what it does to the columns."""
        responses, start = defaultdict(list), 0
        for feature in features:
            for piece in feature.pieces:
                weight = weights[piece.field] * (piece.weight if piece.weight.imag else piece.weight.real)
                for leaf, multiple, steps, orders in _by_leibniz(piece):
                    for direction in directions(self.block.fields[leaf.field]):
                        channel = _Channel(
                            piece.field, steps, ((piece.integrand, feature.basis), leaf, direction, orders)
                        )
                        responses[leaf.field, direction].append(_Response(start, multiple * weight, channel))
            start += feature.width
        return {
            noise: found for noise, found in responses.items() if self.block.plan.noise[noise[0]].variance > 0
        }

    def gram(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray | None
    ) -> Gram:
        """The block's Gram. Without a pilot its scatter is zero."""
        columns = self.block.columns(features, weights)
        size = columns.shape[2]
        data, noise, scatter = np.zeros((3, size, size))
        if not np.abs(columns).max() < LARGEST_COLUMN:
            raise InputError(
                f"In these units a term exceeds {LARGEST_COLUMN:g}. "
                "Choose units that bring the fields nearer 1."
            )
        for matrix in columns:
            data += (matrix.conj().T @ matrix).real if np.iscomplexobj(matrix) else matrix.T @ matrix
        on_grid = dict(
            zip(weights, columns.reshape(len(weights), *self.block.row_mask.shape, size), strict=True)
        )
        for source, responses in self._responses(features, weights).items():
            path = self._paths.setdefault(source, _NoisePath(self.lattice, source[0]))
            noise += path.noise_gram(responses, size)
            if pilot is not None:
                scatter += path.scatter(responses, on_grid, pilot)
        rows = int(self.block.row_mask.sum()) * len(weights) * len(directions(columns))
        return Gram(data, noise, scatter, rows)
