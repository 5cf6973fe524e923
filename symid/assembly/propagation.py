"""How measurement noise travels into a block's columns, and from there into its Gram.

To first order, a column's noise is a sum of operators applied to (sensitivity * noise), where the
sensitivity is the integrand's derivative with respect to a leaf. A leaf's own derivative moves into the
operator by Leibniz' rule. The sums over points that follow are
smooth, so they are taken on a thinned lattice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import combinations_with_replacement, product
from math import comb, prod
from typing import NamedTuple

import numpy as np
import sympy
from scipy import sparse

from symid.ansatz.leaves import Leaf, Orders, leaves_in
from symid.assembly.block import Block, Source, Steps
from symid.assembly.integrands import directions, evaluate, plain_value
from symid.assembly.lowering import Feature, Integrand, Piece
from symid.operators.axis import Matrix, Step, along, fastest
from symid.operators.stencils import banded, central_weights
from symid.regression.gram import Gram

# Dozens of points for each of a hundred columns: the covariance is then good to a few per cent. Where
# rows are many there must be more, or a column that lives on a few rows would be missed.
MIN_LATTICE_POINTS, MAX_LATTICE_POINTS, POINTS_PER_ROW = 8000, 32_000, 3
# An axis this short is kept whole, since its points play different roles in a stencil.
WHOLE_AXIS = 9
# Steps of the golden ratio never fall in time with the windows' stride.
GOLDEN_RATIO = (1 + np.sqrt(5)) / 2
# A central difference over this share of a leaf's spread gives the sensitivity to about eight digits.
DIFFERENCE_SHARE = 1e-4
# For leaves of higher order, whose noise is all in the leading term, the slope is taken to vary slowly.
LEIBNIZ_ORDER = 2


class _Response(NamedTuple):
    """The columns at `start` get weight * steps(sensitivity * noise) in the equation of `field`."""

    start: int
    weight: complex
    field: str
    steps: Steps
    sensitivity: tuple[Source, Leaf, complex, Orders]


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


def _real_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.conj().T @ right).real if np.iscomplexobj(left) else (left.T @ right).real


def _cells(shape: Sequence[int], rows: Sequence[int]) -> list[np.ndarray]:
    """Edges, along each axis, of the lattice's cells, spread like the rows."""
    counts, room = (
        list(shape),
        float(np.clip(POINTS_PER_ROW * prod(rows), MIN_LATTICE_POINTS, MAX_LATTICE_POINTS)),
    )
    waiting = sorted(range(len(shape)), key=lambda axis: (shape[axis] > WHOLE_AXIS, shape[axis] / rows[axis]))
    while waiting:
        density = (room / prod(rows[axis] for axis in waiting)) ** (1 / len(waiting))
        axis = waiting.pop(0)
        counts[axis] = min(shape[axis], max(WHOLE_AXIS, round(density * rows[axis])))
        room /= counts[axis]
    return [np.arange(count + 1) * size // count for size, count in zip(shape, counts, strict=True)]


class Propagation:
    """A block, with what is needed to follow its noise."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._cells = _cells(block.shape, [axis.rows for axis in block.axes])
        self.lattice = [
            edges[:-1] + ((np.arange(len(edges) - 1) * GOLDEN_RATIO + 0.5) % 1 * np.diff(edges)).astype(int)
            for edges in self._cells
        ]
        self._mesh = np.ix_(*self.lattice)
        self._shape = tuple(len(points) for points in self.lattice)
        self._volumes = reduce(np.multiply.outer, map(np.diff, self._cells)).ravel()
        self._matrices: dict[tuple, Matrix] = {}
        self._overlaps: dict[tuple, np.ndarray] = {}
        self._sensitivities: dict[tuple[Source, Leaf, complex, Orders], np.ndarray] = {}

    @cached_property
    def _denoised(self) -> dict[str, np.ndarray]:
        fields = dict(self.block.fields)
        for index, (axis, points) in enumerate(zip(self.block.axes, self.lattice, strict=True)):
            matrix = fastest(axis.smoothing(points))
            fields = {name: along(matrix, values, index) for name, values in fields.items()}
        return fields

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """Values of an expression in leaves on the lattice's inner points, as free of noise as they can be had."""
        leaves = leaves_in(expression)
        is_plain = not any(any(leaf.orders) or any(leaf.shifts) for leaf in leaves)
        values, _ = self.block.inputs(Integrand(expression, smooth=not is_plain), self._mesh)
        if is_plain:
            values = {**values, **{leaf: self._denoised[leaf.field] for leaf in leaves}}
        inner = [
            (p >= cut.start) & (p < cut.stop)
            for p, cut in zip(self.lattice, self.block.interior, strict=True)
        ]
        usable = reduce(np.logical_and.outer, inner) & ~self.block.holes[self._mesh]
        return np.broadcast_to(plain_value(expression, values), self._shape)[usable]

    def _slope(self, source: Source, leaf: Leaf, direction: complex, offsets: Orders) -> np.ndarray:
        """The integrand's derivative with respect to a leaf, at `offsets` cells from the lattice.

        Half of the noise variance is left in the values, and a wide difference averages over the other half.
        That reproduces the integrand's variance to second order in the noise.
        """
        places = zip(self.lattice, offsets, self.block.shape, self.block.grid.periodic, strict=True)
        mesh = np.ix_(*[(p + d) % n if wraps else np.clip(p + d, 0, n - 1) for p, d, n, wraps in places])
        values, variances = map(dict, self.block.inputs(source[0], mesh))
        for raw in source[0].leaves:
            if not (source[0].smooth or any(raw.orders) or any(raw.shifts) or any(offsets)):
                values[raw] = self._denoised[raw.field] + (values[raw] - self._denoised[raw.field]) / np.sqrt(
                    2
                )
        variance = variances[leaf][directions(values[leaf]).index(direction)]
        # A difference over +-d averages the derivative with variance d**2 / 3.
        move = np.maximum(
            np.sqrt(1.5 * np.asarray(variance)), DIFFERENCE_SHARE * (float(np.std(values[leaf])) or 1.0)
        )
        sides = [
            evaluate(*source, {**values, leaf: values[leaf] + s * move * direction}, variances)
            for s in (1, -1)
        ]
        with np.errstate(invalid="ignore"):
            slope = (sides[0] - sides[1]) / (2 * move)[..., None]
        return slope if np.isfinite(slope).all() else np.nan_to_num(slope, posinf=0, neginf=0)

    def _sensitivity(self, source: Source, leaf: Leaf, direction: complex, orders: Orders) -> np.ndarray:
        """The noise's standard deviation times a derivative of the slope: (width, lattice points)."""
        key = (source, leaf, direction, orders)
        if key not in self._sensitivities:
            stencils = [
                central_weights(order, 2) / axis.step**order
                for order, axis in zip(orders, self.block.axes, strict=True)
            ]
            total = sum(
                weight
                * self._slope(
                    source, leaf, direction, tuple(i - len(s) // 2 for i, s in zip(at, stencils, strict=True))
                )
                for at, weight in np.ndenumerate(reduce(np.multiply.outer, stencils))
                if weight
            )
            denoised = self._denoised[leaf.field]
            variance = self.block.plan.noise[leaf.field].variances_at(denoised)[
                directions(denoised).index(direction)
            ]
            table = np.asarray(total * np.sqrt(np.asarray(variance))[..., None])
            self._sensitivities[key] = np.ascontiguousarray(table.reshape(-1, table.shape[-1]).T)
        return self._sensitivities[key]

    def _responses(
        self, features: Sequence[Feature], weights: Mapping[str, float]
    ) -> dict[tuple, list[_Response]]:
        """For each independent noise, a field and a direction, what it does to the columns."""
        responses, start = defaultdict(list), 0
        for feature in features:
            for piece in feature.pieces:
                weight = weights[piece.field] * (piece.weight if piece.weight.imag else piece.weight.real)
                for leaf, multiple, steps, orders in _by_leibniz(piece):
                    for direction in directions(self.block.fields[leaf.field]):
                        key = ((piece.integrand, feature.basis), leaf, direction, orders)
                        responses[leaf.field, direction].append(
                            _Response(start, multiple * weight, piece.field, steps, key)
                        )
            start += feature.width
        return {
            noise: found for noise, found in responses.items() if self.block.plan.noise[noise[0]].variance > 0
        }

    def _operator(self, noisy: str, index: int, step: Step) -> Matrix:
        """From white noise along one axis to the rows."""
        colour, axis = self.block.plan.noise[noisy].colour[index], self.block.axes[index]
        if len(colour) == 1:
            return axis.weak(step)
        if (noisy, index, step) not in self._matrices:
            filtered = banded(len(axis.points), np.array(colour), -(len(colour) // 2), periodic=True)
            self._matrices[noisy, index, step] = fastest(sparse.csr_array(axis.weak(step) @ filtered))
        return self._matrices[noisy, index, step]

    def _overlap_along(self, noisy: str, index: int, first: Step, second: Step) -> Matrix:
        """(lattice cells, rows): the product of two operators along one axis, summed over each cell."""
        both = self._operator(noisy, index, first) * self._operator(noisy, index, second)
        edges = self._cells[index]
        return sparse.csr_array((np.ones(edges[-1]), np.arange(edges[-1]), edges)) @ both.T

    def _overlap(self, noisy: str, first: Steps, second: Steps) -> np.ndarray:
        """The product of two operators, summed over all rows and over each lattice cell."""
        keys = [(noisy, index, *pair) for index, pair in enumerate(zip(first, second, strict=True))]
        for key in (key for key in keys if key not in self._overlaps):
            matrix = self._overlap_along(*key)
            # Without holes the sum over rows can be taken one axis at a time.
            self._overlaps[key] = matrix if self.block.has_holes else matrix.sum(axis=1)
        if not self.block.has_holes:
            return reduce(np.multiply.outer, [self._overlaps[key] for key in keys]).ravel()
        total = self.block.row_mask
        for index, key in enumerate(keys):
            total = along(self._overlaps[key], total, index)
        return total.ravel()

    def _noise_gram(self, noisy: str, responses: list[_Response], size: int) -> np.ndarray:
        groups: dict[tuple[str, Steps], list[_Response]] = defaultdict(list)
        for response in responses:
            groups[response.field, response.steps].append(response)
        tables, columns = [], []
        for members in groups.values():
            sensitivities = [r.weight * self._sensitivity(*r.sensitivity) for r in members]
            tables.append(np.vstack(sensitivities))
            columns += [
                r.start + k
                for r, table in zip(members, sensitivities, strict=True)
                for k in range(len(table))
            ]
        ends = np.cumsum([0, *map(len, tables)])
        products = np.zeros((len(columns), len(columns)))
        for (i, (field, first)), (j, (other, second)) in combinations_with_replacement(enumerate(groups), 2):
            if field == other:
                weights = self._overlap(noisy, first, second)
                block = _real_product(tables[i].T, (tables[j] * weights).T)
                products[ends[i] : ends[i + 1], ends[j] : ends[j + 1]] = block
                products[ends[j] : ends[j + 1], ends[i] : ends[i + 1]] = block.T
        spread = np.eye(size)[:, columns]
        return spread @ products @ spread.T

    def _gradients(
        self, noisy: str, responses: list[_Response], columns: Mapping[str, np.ndarray], pilot: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Summands (lattice points, P) of the derivative of X'X @ pilot with respect to white noise."""
        active: dict[tuple[str, Steps], np.ndarray | float] = defaultdict(float)
        for response in responses:
            table = self._sensitivity(*response.sensitivity)
            coefficients = pilot[response.start : response.start + len(table)]
            if coefficients.any():
                active[response.field, response.steps] += response.weight * (coefficients @ table)
        partial: dict[tuple, np.ndarray] = {}
        for (field, steps), sensitivity in active.items():
            values = columns[field]
            for index, step in enumerate(steps):
                key = (field, steps[: index + 1])
                if key not in partial:
                    partial[key] = along(
                        self._operator(noisy, index, step)[:, self.lattice[index]].T, values, index
                    )
                values = partial[key] if index < len(steps) - 1 else partial.pop(key)
            values = values.reshape(-1, len(pilot))
            yield ((np.conj(sensitivity) * np.sqrt(self._volumes))[:, None] * values).real

    def gram(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray | None
    ) -> Gram:
        """The block's Gram. Without a pilot its scatter is zero."""
        columns = self.block.columns(features, weights)
        size = columns.shape[2]
        data = sum((_real_product(matrix, matrix) for matrix in columns), np.zeros((size, size)))
        noise, scatter = np.zeros((size, size)), np.zeros((size, size))
        for (noisy, _), responses in self._responses(features, weights).items():
            noise += self._noise_gram(noisy, responses, size)
            if pilot is not None:
                shaped = dict(
                    zip(weights, columns.reshape(len(weights), *self.block.row_mask.shape, size), strict=True)
                )
                gradient = sum(self._gradients(noisy, responses, shaped, pilot), np.zeros((1, size)))
                scatter += gradient.T @ gradient
        rows = int(self.block.row_mask.sum()) * len(weights) * len(directions(columns))
        return Gram(data, noise, scatter, rows)
