"""One independent noise on its way into a block's columns: its Gram, and the covariance of the moments."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symid.operators.axis import AxisOperator
from symid.operators.band import Band
from symid.weakform.block import Operators
from symid.weakform.lattice import Lattice, Sensitivity

# So many columns of the moments' gradient stay in the cache. With fewer at once, the many short calls would
# hold up a second thread.
SUMMED_COLUMNS = 4

# By the field of an equation, and operators along its axes.
ByOperators = dict[tuple[str, Operators], np.ndarray]


class Channel(NamedTuple):
    """operators(sensitivity * noise), in the equation of `field`."""

    field: str
    operators: Operators
    sensitivity: Sensitivity


class Response(NamedTuple):
    """The columns from `start` on get `weight` times a channel."""

    start: int
    weight: complex
    channel: Channel


class _Group(NamedTuple):
    """Channels with one operator: their sensitivities (n, lattice points), and their n places among all."""

    field: str
    operators: Operators
    table: np.ndarray
    places: np.ndarray


class NoisePath:
    """The noise of one field, or of one component of it. It remembers the products of all channels so far."""

    def __init__(self, lattice: Lattice, field: str) -> None:
        self.lattice, self.block, self.field = lattice, lattice.block, field
        self._bands: dict[tuple[int, AxisOperator], Band] = {}
        self._adjoints: dict[tuple[int, AxisOperator], Band] = {}
        self._overlaps: dict[tuple[int, AxisOperator, AxisOperator], Any] = {}
        self._places: dict[Channel, np.ndarray] = {}
        self._groups: list[_Group] = []
        self._products = np.zeros((0, 0))

    def _band(self, index: int, operator: AxisOperator) -> Band:
        """The map from white noise along one axis to the rows."""
        if (index, operator) not in self._bands:
            weights = self.block.design.noise[self.field].correlation_filter[index]
            band = self.block.axes[index].weak(operator)
            if len(weights) > 1:
                # Wrapped around, the noise at the ends is as strong as elsewhere.
                band = replace(band, periodic=True).after_stencil(np.array(weights), -(len(weights) // 2))
            self._bands[index, operator] = band
        return self._bands[index, operator]

    def _adjoint(self, index: int, operator: AxisOperator) -> Band:
        """The map from the rows back to the lattice, along one axis."""
        if (index, operator) not in self._adjoints:
            self._adjoints[index, operator] = self._band(index, operator).transposed(
                self.lattice.points[index]
            )
        return self._adjoints[index, operator]

    def _overlap_along(self, index: int, first: AxisOperator, second: AxisOperator) -> Any:
        """The product of two operators along one axis, summed over each cell: a `Band` (cells, rows).

        Without holes, the sum over rows is taken here too, which leaves an array.
        """
        if (overlap := self._overlaps.get((index, first, second))) is None:
            band, edges = self._band(index, first), self.lattice.cells[index]
            columns, values = band.times(self._band(index, second))
            if self.block.has_holes:
                cells = np.searchsorted(edges, columns.ravel(), "right") - 1
                rows = np.repeat(np.arange(band.rows), columns.shape[1])
                anchors = self._adjoint(index, first).anchors
                overlap = Band.of_entries(cells, rows, values.ravel(), anchors, band.rows, band.periodic)
            else:
                overlap = np.add.reduceat(np.bincount(columns.ravel(), values.ravel(), edges[-1]), edges[:-1])
            self._overlaps[index, first, second] = self._overlaps[index, second, first] = overlap
        return overlap

    def _overlap(self, first: Operators, second: Operators) -> np.ndarray:
        """The product of two operators, summed over all rows and over each cell."""
        factors = [
            self._overlap_along(index, *pair) for index, pair in enumerate(zip(first, second, strict=True))
        ]
        if not self.block.has_holes:
            # From the last axis back, as numpy is fastest where the inner loop is the long one.
            return reduce(lambda inner, factor: np.multiply.outer(factor, inner).ravel(), factors[::-1])
        total = self.block.row_mask
        for index, factor in enumerate(factors):
            total = factor.along(total, index)
        return total.ravel()

    def _new_groups(self, channels: list[Channel]) -> list[_Group]:
        members: dict[tuple[str, Operators], list[Channel]] = defaultdict(list)
        for channel in channels:
            members[channel.field, channel.operators].append(channel)
        groups, size = [], len(self._products)
        for (field, operators), alike in members.items():
            tables, start = [self.lattice.sensitivity(*channel.sensitivity) for channel in alike], size
            for channel, table in zip(alike, tables, strict=True):
                self._places[channel], size = size + np.arange(len(table)), size + len(table)
            table = np.vstack(tables) if len(tables) > 1 else tables[0]
            groups.append(_Group(field, operators, table, np.arange(start, size)))
        return groups

    def _multiply(self, group: _Group, others: list[_Group]) -> None:
        places = np.concatenate([other.places for other in others])
        weighted, start = np.empty((len(places), group.table.shape[1]), self._products.dtype), 0
        for other in others:
            overlap = self._overlap(group.operators, other.operators)
            np.multiply(other.table, overlap, out=weighted[start : start + len(other.table)])
            start += len(other.table)
        # For a small result `@` keeps the interpreter's lock, however long the sum.
        block = np.dot(group.table.conj(), weighted.T)
        self._products[group.places[:, None], places] = block
        self._products[places[:, None], group.places] = block.conj().T

    def _add_channels(self, channels: list[Channel]) -> None:
        known, new = len(self._products), self._new_groups(channels)
        kind = np.result_type(self._products, *(group.table for group in new))
        self._products = np.pad(self._products.astype(kind), (0, sum(len(group.table) for group in new)))
        # Of each pair, the smaller table is the one to be weighted by the overlap.
        self._groups = sorted(self._groups + new, key=lambda group: len(group.table))
        for rank, group in enumerate(self._groups):
            is_new = group.places[0] >= known
            others = [
                other
                for other in self._groups[: rank + 1]
                if other.field == group.field and (is_new or other.places[0] >= known)
            ]
            if others:
                self._multiply(group, others)

    def noise_gram(self, responses: list[Response], size: int) -> np.ndarray:
        """Return (size, size): the expectation of E'E, where E is this noise's part of the columns."""
        self._add_channels([c for c in dict.fromkeys(r.channel for r in responses) if c not in self._places])
        is_complex = any(isinstance(response.weight, complex) for response in responses)
        weights = np.zeros((len(self._products), size), complex if is_complex else float)
        for start, weight, channel in responses:
            places = self._places[channel]
            weights[places, start + np.arange(len(places))] += weight
        return (weights.conj().T @ self._products @ weights).real

    def _strengths(self, responses: list[Response], pilot: np.ndarray) -> ByOperators:
        """How much noise each operator of the pilot law takes in, at each point of the lattice."""
        totals: dict[tuple[str, Operators], np.ndarray | float] = defaultdict(float)
        for start, weight, (field, operators, sensitivity) in responses:
            table = self.lattice.sensitivity(*sensitivity)
            if (coefficients := pilot[start : start + len(table)]).any():
                # Not in place, as a complex summand may follow a real one.
                totals[field, operators] = totals[field, operators] + weight * (coefficients @ table)
        roots = np.sqrt(self.lattice.volumes)
        return {key: (np.conj(total) * roots).reshape(self.lattice.shape) for key, total in totals.items()}

    def _back(self, field: str, operators: Operators, known: ByOperators) -> np.ndarray:
        """The columns under the adjoint of `operators`. `known` has them for some beginning of these."""
        if (field, operators) in known:
            return known[field, operators]
        known[field, operators[:-1]] = inner = self._back(field, operators[:-1], known)
        return self._adjoint(len(operators) - 1, operators[-1]).along(inner, len(operators))

    def covariance(
        self, responses: list[Response], columns: Mapping[str, np.ndarray], pilot: np.ndarray
    ) -> np.ndarray:
        """The covariance of Z'X @ pilot: the Gram of its derivatives by the white noise at each point.

        `columns` are the instruments Z in each equation, with the shape (instruments, *rows).
        """
        strengths, points = self._strengths(responses, pilot), len(self.lattice.volumes)
        size = len(next(iter(columns.values())))
        gradient = np.zeros((size, *self.lattice.shape))
        for batch in (slice(start, start + SUMMED_COLUMNS) for start in range(0, size, SUMMED_COLUMNS)):
            known: ByOperators = {(field, ()): columns[field][batch] for field in columns}
            for key, strength in strengths.items():
                gradient[batch] += (strength * self._back(*key, known)).real
        gradient = gradient.reshape(size, points)
        return gradient @ gradient.T
