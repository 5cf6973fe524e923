"""One tile under a design, and its columns: each integrand, integrated against each window."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise
from math import ceil, prod

import numpy as np
import sympy
from scipy.ndimage import distance_transform_edt

from symid.observation.samples import Tile
from symid.operators.axis import AxisOperator, AxisOperators
from symid.operators.splines import SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import CONVOLVED, Feature, Integrand
from symid.weakform.design import Design
from symid.weakform.integrands import Values, Variances, evaluate

Operators = tuple[AxisOperator, ...]
Slices = tuple[slice, ...]
IntegrandKey = tuple[Integrand, SplineBasis | None]

# Integrands are evaluated in slabs of this many numbers. Smaller ones are no faster, and with every call of
# numpy a second thread may have to wait for the interpreter.
SLAB_SIZE = 500_000


class NotFiniteError(ValueError):
    """An integrand, the only argument, is infinite or undefined on the data."""


@cache
def _is_always_finite(factor: sympy.Expr) -> bool:
    return bool(factor.is_polynomial())


class Block:
    """Fields on a grid, with NaN in their holes. Rows are windows; those that touch a hole are zero."""

    def __init__(self, tile: Tile, design: Design) -> None:
        domain, fields = tile.domain, tile.fields
        self.domain, self.design = domain, design
        self.axes = [
            AxisOperators(*setup) for setup in zip(domain.points, domain.periodic, design.axes, strict=True)
        ]
        self.shape = tuple(len(points) for points in domain.points)
        self.holes = np.logical_or.reduce([np.isnan(values) for values in fields.values()])
        self.has_holes = bool(self.holes.any())
        self.fields = dict(fields)
        if self.has_holes and not self.holes.all():
            # The smoother reaches a little into holes, so they get the nearest values.
            nearest = tuple(distance_transform_edt(self.holes, return_distances=False, return_indices=True))
            self.fields = {name: values[nearest] for name, values in fields.items()}
        elif self.has_holes:
            self.fields = {name: np.zeros_like(values) for name, values in fields.items()}
        self._convolution: tuple[object, np.ndarray] = None, np.zeros(())
        self._smoothed: dict[str, np.ndarray] = {}
        self._derivatives: dict[tuple[FieldDerivative, bool], tuple[np.ndarray, float]] = {}
        self._windowed: dict[IntegrandKey, dict[Operators, np.ndarray]] = defaultdict(dict)

    @cached_property
    def row_mask(self) -> np.ndarray:
        if not self.has_holes:
            return np.ones([axis.rows for axis in self.axes])
        touched = self.holes.astype(float)
        for index, axis in enumerate(self.axes):
            touched = axis.footprint().along(touched, index)
        return (touched == 0).astype(float)

    @cached_property
    def interior(self) -> tuple[slice, ...]:
        """The samples on which every derivative is defined."""
        return tuple(axis.interior for axis in self.axes)

    def _smoothed_field(self, field: str) -> np.ndarray:
        """A field without the noise beyond its band."""
        if field not in self._smoothed:
            values = self.fields[field]
            for index, axis in enumerate(self.axes):
                values = axis.smoothed(values, index)
            self._smoothed[field] = values
        return self._smoothed[field]

    def derivative(self, derivative: FieldDerivative, smooth: bool) -> tuple[np.ndarray, float]:
        """A field derivative's values, and the factor by which it multiplies the variance of the noise."""
        if (derivative, smooth) not in self._derivatives:
            values = self._smoothed_field(derivative.field) if smooth else self.fields[derivative.field]
            operators, gain = map(AxisOperator, derivative.orders, derivative.shifts), 1.0
            for index, (axis, operator) in enumerate(zip(self.axes, operators, strict=True)):
                if operator != AxisOperator():
                    values = axis.pointwise(operator, np.arange(self.shape[index])).along(values, index)
                if operator != AxisOperator() or smooth:
                    correlation_filter = self.design.noise[derivative.field].correlation_filter[index]
                    gain *= np.sum(np.convolve(axis.response(operator, smooth), correlation_filter) ** 2)
            self._derivatives[derivative, smooth] = values, gain
        return self._derivatives[derivative, smooth]

    def take_underived_from(self, other: "Block") -> None:
        """Reuse the columns that hold no stencil, from a block that differs only in its stencils."""
        plain = (AxisOperator(),) * len(self.shape)
        for source, windowed in other._windowed.items():
            if plain in windowed and not any(any(d.orders) or any(d.shifts) for d in source[0].derivatives):
                self._windowed[source] = {plain: windowed[plain]}

    def release(self) -> None:
        """Free what can be made again."""
        self._smoothed.clear()
        self._derivatives.clear()
        self._windowed.clear()
        for axis in self.axes:
            axis.release()

    def _convolved(self, operand: sympy.Expr, operators: Operators) -> np.ndarray:
        """Convolve an operand with the operators' kernels. Beyond a bounded axis it counts as zero."""
        if self._convolution[0] != (operand, operators):
            values = self._finite((Integrand(operand), None), (slice(None),) * len(self.shape))[..., 0]
            for index, (axis, operator) in enumerate(zip(self.axes, operators, strict=True)):
                if operator.kernel:
                    values = axis.pointwise(operator, np.arange(self.shape[index])).along(values, index)
            self._convolution = (operand, operators), values
        return self._convolution[1]

    def inputs(self, integrand: Integrand, index: tuple) -> tuple[Values, Variances]:
        """Derivatives and coordinates at `index` (slices or an open mesh), and the variances of the noise."""
        values, variances = {}, {}
        if integrand.has_coordinates:
            mesh = np.ix_(*[points[i].ravel() for points, i in zip(self.domain.points, index, strict=True)])
            values = dict(zip(map(sympy.Symbol, self.domain.names), mesh, strict=True))
            values |= {
                sympy.Symbol(name): np.full((1,) * len(mesh), level) for name, level in self.domain.controls
            }
        if integrand.convolution:
            values[CONVOLVED] = self._convolved(*integrand.convolution)[index]
        for derivative in integrand.derivatives:
            whole, gain = self.derivative(derivative, integrand.smooth)
            values[derivative] = whole[index]
            noise, field = self.design.noise[derivative.field], self.fields[derivative.field]
            variances[derivative] = noise.scatter_at(field if noise.is_uniform else field[index], gain)
        return values, variances

    def _finite(self, source: IntegrandKey, box: Slices) -> np.ndarray:
        values = evaluate(*source, *self.inputs(source[0], box))
        if values.shape[:-1] != self.holes[box].shape:
            values = np.broadcast_to(values, (*self.holes[box].shape, values.shape[-1]))
        if not _is_always_finite(source[0].factor) and not np.isfinite(values).all():
            matters = np.zeros(self.shape, bool)
            matters[self.interior] = ~self.holes[self.interior]
            if not np.isfinite(values[matters[box]]).all():
                raise NotFiniteError(source[0])
            values = np.nan_to_num(values, posinf=0, neginf=0)
        return values

    def _contracted(
        self, source: IntegrandKey, order: list[int], wanted: set[Operators], box: Slices
    ) -> dict[Operators, np.ndarray]:
        """The source in a box, after each wanted tuple of operators along the axes in `order`.

        The box spans these axes, and a large one is cut along another. Tuples share their common beginnings.
        """
        if not order:
            return {(): self._finite(source, box)}
        *earlier, last = order
        sizes = [self.axes[i].rows if i in earlier else cut.stop - cut.start for i, cut in enumerate(box)]
        slabs = ceil(prod(sizes) * (source[1].size if source[1] else 1) / SLAB_SIZE)
        free = next((axis for axis, size in enumerate(sizes) if axis not in order and size > 1), None)
        if slabs == 1 or free is None:
            inner = self._contracted(source, earlier, {operators[:-1] for operators in wanted}, box)
            return {
                operators: self.axes[last].weak(operators[-1]).along(inner[operators[:-1]], last)
                for operators in wanted
            }
        slabs = min(slabs, sizes[free])
        edges = [box[free].start + sizes[free] * turn // slabs for turn in range(slabs + 1)]
        boxes = [(*box[:free], slice(*ends), *box[free + 1 :]) for ends in pairwise(edges)]
        parts = [self._contracted(source, order, wanted, part) for part in boxes]
        return {
            operators: np.concatenate([part.pop(operators) for part in parts], free) for operators in wanted
        }

    def _window(self, source: IntegrandKey, wanted: set[Operators]) -> None:
        # Time first, then from the last axis back: the slabs are then cut along the axis that memory favours.
        order, whole = [0, *range(len(self.shape) - 1, 0, -1)], tuple(slice(0, size) for size in self.shape)
        in_order = {operators: tuple(operators[axis] for axis in order) for operators in wanted}
        contracted = self._contracted(source, order, set(in_order.values()), whole)
        for operators, key in in_order.items():
            rows = contracted[key] * self.row_mask[..., None] if self.has_holes else contracted[key]
            self._windowed[source][operators] = rows.reshape(self.row_mask.size, -1)

    def columns(self, features: Sequence[Feature], weights: Mapping[str, float]) -> np.ndarray:
        """Integrate the features against each window, giving the shape (equations, rows, columns).

        `weights` names the equations and scales each. Raises `NotFiniteError` for an undefined integrand.
        """
        missing: dict[IntegrandKey, set[Operators]] = defaultdict(set)
        for feature in features:
            for piece in feature.pieces:
                if piece.operators not in self._windowed[piece.integrand, feature.basis]:
                    missing[piece.integrand, feature.basis].add(piece.operators)
        for source, wanted in missing.items():
            self._window(source, wanted)
        is_complex = any(np.iscomplexobj(self.fields[field]) for field in weights)
        shape = (len(weights), sum(feature.width for feature in features), self.row_mask.size)
        columns, start = np.zeros(shape, complex if is_complex else float), 0
        for feature in features:
            for piece in feature.pieces:
                weight = weights[piece.field] * (piece.weight if piece.weight.imag else piece.weight.real)
                values = weight * self._windowed[piece.integrand, feature.basis][piece.operators].T
                equation = list(weights).index(piece.field)
                columns[equation, start : start + feature.width] += values if is_complex else values.real
            start += feature.width
        return columns.transpose(0, 2, 1)

    def on_rows(self, columns: np.ndarray) -> np.ndarray:
        """Reshape columns from (equations, rows, n) to the grid of windows, (equations, n, *rows)."""
        return columns.transpose(0, 2, 1).reshape(len(columns), -1, *self.row_mask.shape)
