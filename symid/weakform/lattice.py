"""A thinned lattice of a block's points, for sums and samples that need not visit every one."""

from collections.abc import Sequence
from functools import cached_property, partial, reduce
from math import prod
from operator import iadd

import numpy as np
import sympy
from scipy.constants import golden_ratio

from symid.inference.choices import DIFFERENCE_SHARE
from symid.operators.stencils import central_weights
from symid.symbolic.field_derivatives import FieldDerivative, Orders, derivatives_in
from symid.symbolic.flux_form import Integrand
from symid.symbolic.numeric import value_of
from symid.weakform.block import Block, IntegrandKey
from symid.weakform.design import MAX_ACCURACY
from symid.weakform.integrands import directions, evaluate

# Dozens of points for each of a hundred columns: the covariance is then good to a few per cent.
MIN_LATTICE_POINTS = 8000
# With 1 to 4 axes: the points for each row, so that a column that lives on a few rows is not missed, and the
# most in all. Many axes have few rows each, and the errors along one repeat along all the others.
POINTS_PER_ROW, MAX_LATTICE_POINTS = (3, 3, 5, 25), (32_000, 32_000, 32_000, 80_000)

# The arguments of `Lattice.sensitivity`.
Sensitivity = tuple[IntegrandKey, FieldDerivative, complex, Orders]


def _cells(shape: Sequence[int], rows: Sequence[int], least: int) -> list[np.ndarray]:
    """Edges, along each axis, of the lattice's cells, spread like the rows."""
    kind = min(len(shape), len(POINTS_PER_ROW)) - 1
    room = float(max(min(POINTS_PER_ROW[kind] * prod(rows), MAX_LATTICE_POINTS[kind]), least))
    # An axis no longer than a stencil is kept whole, since its points play different roles in it.
    counts, stencil = list(shape), len(central_weights(1, MAX_ACCURACY))
    waiting = sorted(range(len(shape)), key=lambda axis: (shape[axis] > stencil, shape[axis] / rows[axis]))
    while waiting:
        density = (room / prod(rows[axis] for axis in waiting)) ** (1 / len(waiting))
        axis = waiting.pop(0)
        counts[axis] = min(shape[axis], max(stencil, round(density * rows[axis])))
        room /= counts[axis]
    return [np.arange(count + 1) * size // count for size, count in zip(shape, counts, strict=True)]


class Lattice:
    """One point in each of the `cells`, which hold `volumes` points of the block."""

    def __init__(self, block: Block, least_points: int = MIN_LATTICE_POINTS) -> None:
        self.block = block
        self.cells = _cells(block.shape, [axis.rows for axis in block.axes], least_points)
        self.points = [
            edges[:-1] + ((np.arange(len(edges) - 1) * golden_ratio + 0.5) % 1 * np.diff(edges)).astype(int)
            for edges in self.cells
        ]
        self.volumes = reduce(np.multiply.outer, map(np.diff, self.cells)).ravel()
        self._mesh = np.ix_(*self.points)
        self.shape = tuple(len(points) for points in self.points)
        self._sensitivities: dict[Sensitivity, np.ndarray] = {}

    def release(self) -> None:
        """Free what can be made again."""
        self._sensitivities.clear()
        self.block.release()

    @cached_property
    def _denoised(self) -> dict[str, np.ndarray]:
        fields = dict(self.block.fields)
        for index, (axis, points) in enumerate(zip(self.block.axes, self.points, strict=True)):
            band = axis.smoothing(points)
            fields = {name: band.along(values, index) for name, values in fields.items()}
        return fields

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """Denoised values of an expression in field derivatives, on the lattice's inner points."""
        derivatives = derivatives_in(expression)
        is_plain = not any(any(derivative.orders) or any(derivative.shifts) for derivative in derivatives)
        values, _ = self.block.inputs(Integrand(expression, smooth=not is_plain), self._mesh)
        if is_plain:
            values = {**values, **{d: self._denoised[d.field] for d in derivatives}}
        inner = [
            (p >= cut.start) & (p < cut.stop) for p, cut in zip(self.points, self.block.interior, strict=True)
        ]
        usable = reduce(np.logical_and.outer, inner) & ~self.block.holes[self._mesh]
        return np.broadcast_to(value_of(expression, values), self.shape)[usable]

    def _slope(
        self, source: IntegrandKey, derivative: FieldDerivative, direction: complex, offsets: Orders
    ) -> np.ndarray:
        """The integrand's derivative by a field derivative, at `offsets` cells from the lattice.

        Half of the noise variance is left in the values, and a wide difference averages over the other half.
        That reproduces the integrand's variance to second order in the noise.
        """
        places = zip(self.points, offsets, self.block.shape, self.block.domain.periodic, strict=True)
        mesh = np.ix_(*[(p + d) % n if wraps else np.clip(p + d, 0, n - 1) for p, d, n, wraps in places])
        given, variances = self.block.inputs(source[0], mesh)
        values = dict(given)
        for raw in source[0].derivatives:
            if not (source[0].smooth or any(raw.orders) or any(raw.shifts) or any(offsets)):
                denoised = self._denoised[raw.field]
                values[raw] = denoised + (values[raw] - denoised) / np.sqrt(2)
        variance = variances[derivative][directions(values[derivative]).index(direction)].variance
        # A difference over +-d averages the derivative with variance d**2 / 3.
        move = np.maximum(
            np.sqrt(1.5 * np.asarray(variance)), DIFFERENCE_SHARE * (float(np.std(values[derivative])) or 1.0)
        )
        above, below = (
            evaluate(*source, {**values, derivative: values[derivative] + s * move * direction}, variances)
            for s in (1, -1)
        )
        with np.errstate(invalid="ignore"):
            slope = above - below
            slope *= (0.5 / move)[..., None]
        return slope if np.isfinite(slope.sum()) else np.nan_to_num(slope, posinf=0, neginf=0)

    def sensitivity(
        self, source: IntegrandKey, derivative: FieldDerivative, direction: complex, orders: Orders
    ) -> np.ndarray:
        """The noise's standard deviation times a derivative of the slope: (width, lattice points)."""
        key = (source, derivative, direction, orders)
        if key not in self._sensitivities:
            denoised = self._denoised[derivative.field]
            variances = self.block.design.noise[derivative.field].variances_at(denoised)
            deviation = np.sqrt(variances[directions(denoised).index(direction)])[..., None]
            stencils = [
                central_weights(n, 2) / axis.step**n for n, axis in zip(orders, self.block.axes, strict=True)
            ]
            middle = [len(stencil) // 2 for stencil in stencils]
            nodes = [(at, w) for at, w in np.ndenumerate(reduce(np.multiply.outer, stencils)) if w]
            slope_at = partial(self._slope, source, derivative, direction)
            table = reduce(
                iadd, (w * deviation * slope_at(tuple(np.subtract(at, middle))) for at, w in nodes)
            )
            self._sensitivities[key] = np.ascontiguousarray(table.reshape(-1, table.shape[-1]).T)
        return self._sensitivities[key]
