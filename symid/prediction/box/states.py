"""The state of a prediction in a box: for each field and rate, the coefficients of products of functions.

Along each axis the functions are the inner ones, and then those that carry the walls' values. A product of
inner functions evolves under the law. Any other product is a value on a face, an edge or a corner, which is
declared, or else unknown at every frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from symid.prediction.kronecker import Kronecker, Operator
from symid.prediction.segments import Segment
from symid.prediction.state_space import FieldLayout, Orders, StateSpace, WallSplit, split_at_walls
from symid.symbolic.field_derivatives import FieldDerivative

# A prior is this many times as wide as what the samples leave open. A tighter one would bias the constants:
# the many modes near the noise would then fit more of it under a law that lets them last.
VAGUE = 10.0
INNER, MOVING, DECLARED = range(3)


@dataclass
class Memory:
    """What the smoothers under one prior pass on: the `solutions` by column, and a `preconditioner`.

    That suits the `weights` under which it was made.
    """

    solutions: Sequence[np.ndarray] = ()
    preconditioner: Any = None
    weights: object = None


class BoxPrior(NamedTuple):
    """The `mean` (frames, size) of the entries that are unknown, and the `deviations` (size,) about it."""

    mean: np.ndarray
    deviations: np.ndarray
    memory: Memory


def _outer(combine: np.ufunc, vectors: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(combine.outer, vectors).ravel()


def _kinds(split: WallSplit) -> np.ndarray:
    walls = [DECLARED if wall.declared else MOVING for wall in split.walls]
    return np.array([INNER] * len(split.to_inner) + walls)


class BoxStates(StateSpace):
    """The state is an array (components, *basis.shape). A component is a field, or its rate.

    Attributes:
        splits: For each field, the functions of each axis.
        kinds: For each entry, whether it is INNER, MOVING or DECLARED.
    """

    def __init__(self, segment: Segment, orders: Mapping[str, Orders]) -> None:
        super().__init__(segment)
        self.components = [(field, rate) for field, order in orders.items() for rate in range(order.in_time)]
        self.size, count = len(self.components) * self.basis.size, self.basis.size
        self.splits, self._functions, kinds = {}, {}, []
        for field, order in orders.items():
            pairs = zip(segment.axes, self.basis.factors, order.along, strict=True)
            splits = self.splits[field] = [split_at_walls(*pair[:2], field, pair[2]) for pair in pairs]
            functions = [np.hstack([s.inner_functions, s.wall_functions]) for s in splits]
            # With unit norms, every entry is in the units of its field.
            self._functions[field] = [
                f / np.sqrt(np.diag(f.T @ basis.mass @ f))
                for f, basis in zip(functions, self.basis.factors, strict=True)
            ]
            start = self.components.index((field, 0)) * count
            interior = [slice(start + r * count, start + (r + 1) * count) for r in range(order.in_time)]
            to_inner = Kronecker([[np.vstack([s.to_inner, 0 * s.to_walls]) for s in splits]])
            self.layouts[field] = FieldLayout(interior, slice(start, interior[-1].stop), to_inner)
            kinds += [_outer(np.maximum, list(map(_kinds, splits)))] * order.in_time
        self.kinds, self.galerkin_factors = np.concatenate(kinds), cache(self._galerkin_factors)

    def _coefficients(self, field: str, rate: int = 0) -> Operator:
        selector = np.eye(1, len(self.components), self.components.index((field, rate)))
        return Kronecker([[selector, *self._functions[field]]])

    def _galerkin_factors(self, field: str, derivative: FieldDerivative) -> list[np.ndarray]:
        """For each axis, the map from the entries of a field to those of its derivative in this equation."""
        factors = []
        for axis, basis in enumerate(self.basis.factors):
            (points, weights), split = basis.quadrature, self.splits[field][axis]
            tests = basis.at(points) @ np.hstack([split.inner_functions, 0 * split.wall_functions])
            values = basis.at(points, derivative.orders[1 + axis]) @ self._functions[derivative.field][axis]
            factors.append(tests.T * weights @ values)
        return factors

    def _impose_walls(self, field: str, entries: np.ndarray) -> None:
        """Put the declared values into entries (frames, *basis.shape)."""
        inverses = list(map(np.linalg.inv, self._functions[field]))
        ones = [
            inverse @ basis.from_nodes.sum(axis=1)
            for inverse, basis in zip(inverses, self.basis.factors, strict=True)
        ]
        for axis, split in enumerate(self.splits[field]):
            sizes = np.diag(inverses[axis][len(split.to_inner) :] @ split.wall_functions)
            face = reduce(np.multiply.outer, ones[:axis] + ones[axis + 1 :])
            for place, (wall, size) in enumerate(zip(split.walls, sizes, strict=True), len(split.to_inner)):
                if wall.declared:
                    values = size * wall.declared.value_at(self.segment.times)
                    np.moveaxis(entries, axis + 1, 1)[:, place] = np.multiply.outer(values, face)

    def states_of(self, fields: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
        times, parts = self.segment.times, []
        for field, layout in self.layouts.items():
            to_entries = Kronecker([list(map(np.linalg.inv, self._functions[field]))])
            entries = [np.array(coefficients @ to_entries.T) for coefficients in fields[field]]
            kinds = self.kinds[layout.interior[0]]
            self._impose_walls(field, entries[0].reshape(len(times), *self.basis.shape))
            parts.append(entries[0])
            for rate in range(1, len(layout.interior)):
                slopes = CubicSpline(times, entries[0])(times, rate)
                parts.append(
                    np.where(kinds == INNER, entries[rate], slopes) if rate < len(entries) else slopes
                )
        return np.hstack(parts)

    def prior(self, states: np.ndarray, motion: np.ndarray) -> BoxPrior:
        """Vague where the samples resolve a mode, and falling with the wavenumber where they do not."""
        segment, deviations = self.segment, np.zeros(self.size)
        for field, layout in self.layouts.items():
            splits = self.splits[field]
            numbers = [np.r_[: len(s.to_inner), [0] * len(s.walls)] for s in splits]
            counts = [len(axis.places) for axis in segment.axes]
            is_resolved = _outer(np.logical_and, list(map(np.less, numbers, counts)))
            spectrum = 1 / (1 + _outer(np.add, [n**2 for n in numbers]))
            unseen = VAGUE * np.max(segment.noise / segment.spread) / np.sqrt(segment.place_count)
            for rate, part in enumerate(layout.interior):
                powers = np.mean(states[:, part] ** 2, axis=0)
                values = states @ (self.basis.at(self.basis.nodes) @ self.coefficients(field, rate)).T
                scale = values.std() or np.abs(values).max()
                deviations[part] = scale * spectrum + is_resolved * (scale * unseen + np.sqrt(powers))
                # The rate at a wall follows from the wall's values.
                deviations[part] *= (self.kinds[part] == INNER) | (rate == 0)
        return BoxPrior(motion, deviations * (self.kinds != DECLARED), Memory())
