"""One box of data, and the columns that it gives."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import sympy
from scipy.ndimage import distance_transform_edt

from symid.ansatz.leaves import Leaf
from symid.assembly.integrands import Values, Variances, evaluate
from symid.assembly.lowering import Feature, Integrand
from symid.assembly.plan import Grid, Plan
from symid.operators.axis import Axis, Step, along
from symid.regression.bases import SplineBasis

Steps = tuple[Step, ...]
Source = tuple[Integrand, SplineBasis | None]

# Integrands are evaluated in slabs of this many numbers, which stay in the processor's cache.
SLAB_SIZE = 200_000


class NotFiniteError(ValueError):
    """An integrand, the only argument, is infinite or undefined on the data."""


class Block:
    """Fields on a grid, with NaN in their holes. Rows are windows; those that touch a hole are zero."""

    def __init__(self, grid: Grid, fields: Mapping[str, np.ndarray], plan: Plan) -> None:
        self.grid, self.plan = grid, plan
        self.axes = [Axis(*setup) for setup in zip(grid.points, grid.periodic, plan.axes, strict=True)]
        self.shape = tuple(len(points) for points in grid.points)
        self.holes = np.logical_or.reduce([np.isnan(values) for values in fields.values()])
        self.has_holes = bool(self.holes.any())
        self.fields = dict(fields)
        if self.has_holes and not self.holes.all():
            # The smoother reaches a little into holes, so they get the nearest values.
            nearest = tuple(distance_transform_edt(self.holes, return_distances=False, return_indices=True))
            self.fields = {name: values[nearest] for name, values in fields.items()}
        elif self.has_holes:
            self.fields = {name: np.zeros_like(values) for name, values in fields.items()}
        self._leaves: dict[tuple[Leaf, bool], tuple[np.ndarray, float]] = {}
        self._windowed: dict[Source, dict[Steps, np.ndarray]] = defaultdict(dict)

    @cached_property
    def row_mask(self) -> np.ndarray:
        if not self.has_holes:
            return np.ones([axis.rows for axis in self.axes])
        touched = self.holes.astype(float)
        for index, axis in enumerate(self.axes):
            touched = along(axis.footprint(), touched, index)
        return (touched == 0).astype(float)

    @cached_property
    def interior(self) -> tuple[slice, ...]:
        """The samples on which every leaf is defined."""
        return tuple(axis.interior for axis in self.axes)

    def leaf(self, leaf: Leaf, smooth: bool) -> tuple[np.ndarray, float]:
        """A leaf's values, and the factor by which it multiplies the variance of the noise."""
        if (leaf, smooth) not in self._leaves:
            values, gain = self.fields[leaf.field], 1.0
            for index, (axis, order, shift) in enumerate(
                zip(self.axes, leaf.orders, leaf.shifts, strict=True)
            ):
                if order or shift or (smooth and axis.plan.smoothing):
                    matrix = axis.pointwise(Step(order, shift), smooth)
                    middle = matrix[[(axis.interior.start + axis.interior.stop) // 2]]
                    middle = np.ravel(middle if isinstance(middle, np.ndarray) else middle.toarray())
                    gain *= np.sum(np.convolve(middle, self.plan.noise[leaf.field].colour[index]) ** 2)
                    values = along(matrix, values, index)
            self._leaves[leaf, smooth] = values, gain
        return self._leaves[leaf, smooth]

    def take_underived_from(self, other: "Block") -> None:
        """Reuse the columns that hold no stencil, from a block that differs only in its stencils."""
        for source, windowed in other._windowed.items():
            if not any(any(leaf.orders) or any(leaf.shifts) for leaf in source[0].leaves):
                self._windowed[source] = {
                    steps: rows for steps, rows in windowed.items() if set(steps) == {Step()}
                }

    def release(self) -> None:
        """Free what can be made again."""
        self._leaves.clear()
        self._windowed.clear()

    def inputs(self, integrand: Integrand, index: tuple) -> tuple[Values, Variances]:
        """Leaves and coordinates at `index` (slices or an open mesh), and the leaves' noise variances."""
        mesh = np.ix_(*[points[i].ravel() for points, i in zip(self.grid.points, index, strict=True)])
        values = {sympy.Symbol(name): points for name, points in zip(self.grid.names, mesh, strict=True)}
        variances = {}
        for leaf in integrand.leaves:
            whole, gain = self.leaf(leaf, integrand.smooth)
            values[leaf] = whole[index]
            raw = self.plan.noise[leaf.field].variances_at(self.fields[leaf.field][index])
            variances[leaf] = tuple(gain * variance for variance in raw)
        return values, variances

    def _contracted(
        self, values: np.ndarray, order: list[int], wanted: Iterable[Steps]
    ) -> dict[Steps, np.ndarray]:
        """Apply each wanted tuple of steps along the axes in `order`, sharing common prefixes."""
        if not order:
            return {(): values}
        branches: dict[Step, set[Steps]] = defaultdict(set)
        for steps in wanted:
            branches[steps[0]].add(steps[1:])
        results: dict[Steps, np.ndarray] = {}
        for step, tails in branches.items():
            reduced = along(self.axes[order[0]].weak(step), values, order[0])
            results |= {(step, *tail): v for tail, v in self._contracted(reduced, order[1:], tails).items()}
        return results

    def _finite(self, source: Source, index: tuple[slice, ...]) -> np.ndarray:
        values = evaluate(*source, *self.inputs(source[0], index))
        shape = self.holes[index].shape
        values = np.broadcast_to(values, (*shape, values.shape[-1]))
        if not source[0].factor.is_polynomial() and not np.isfinite(values).all():
            matters = np.zeros(self.shape, bool)
            matters[self.interior] = ~self.holes[self.interior]
            if not np.isfinite(values[matters[index]]).all():
                raise NotFiniteError(source[0])
            values = np.nan_to_num(values, posinf=0, neginf=0)
        return values

    def _window(self, source: Source, wanted: set[Steps]) -> None:
        cut = min(1, len(self.shape) - 1)
        others = [index for index in range(len(self.shape)) if index != cut]
        width = source[1].size if source[1] else 1
        thickness = max(1, SLAB_SIZE * self.shape[cut] // (self.holes.size * width))
        partial = {steps: tuple(steps[index] for index in others) for steps in wanted}
        slabs = []
        for start in range(0, self.shape[cut], thickness):
            index = tuple(
                slice(start, start + thickness) if i == cut else slice(None) for i in range(len(self.shape))
            )
            slabs.append(self._contracted(self._finite(source, index), others, partial.values()))
        joined = {key: np.concatenate([slab.pop(key) for slab in slabs], axis=cut) for key in list(slabs[0])}
        for steps, key in partial.items():
            rows = along(self.axes[cut].weak(steps[cut]), joined[key], cut)
            self._windowed[source][steps] = (rows * self.row_mask[..., None]).reshape(-1, width)

    def columns(self, features: Sequence[Feature], weights: Mapping[str, float]) -> np.ndarray:
        """Shape (equations, rows, columns). `weights` names the equations and scales each."""
        missing: dict[Source, set[Steps]] = defaultdict(set)
        for feature in features:
            for piece in feature.pieces:
                if piece.steps not in self._windowed[piece.integrand, feature.basis]:
                    missing[piece.integrand, feature.basis].add(piece.steps)
        for source, wanted in missing.items():
            self._window(source, wanted)
        is_complex = any(np.iscomplexobj(self.fields[field]) for field in weights)
        shape = (len(weights), sum(feature.width for feature in features), self.row_mask.size)
        columns, start = np.zeros(shape, complex if is_complex else float), 0
        for feature in features:
            for piece in feature.pieces:
                weight = weights[piece.field] * (piece.weight if piece.weight.imag else piece.weight.real)
                values = weight * self._windowed[piece.integrand, feature.basis][piece.steps].T
                equation = list(weights).index(piece.field)
                columns[equation, start : start + feature.width] += values if is_complex else values.real
            start += feature.width
        return columns.transpose(0, 2, 1)
