"""A law's dynamics in a box, with its tangent and adjoint steps."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from symid.prediction.box.states import INNER, BoxStates
from symid.prediction.dynamics import Diverged, Dynamics
from symid.prediction.exponential import ExponentialStep
from symid.prediction.galerkin import Forcing
from symid.prediction.kronecker import Kronecker, apply

# A pass applies the tangent or the adjoint step to about so many vectors.
VECTORS_PER_PASS = 30
# An entry beside a diagonal with less than this share of the largest one is rounding.
ROUNDING = 1e-9

# At the nodes, the slope of N by each derivative. They are of one state, or stacked for several.
Slopes = list[np.ndarray]


class TangentStep(NamedTuple):
    """The `matrices` of a substep, and the `slopes` at both ends of each substep of one step."""

    matrices: list[np.ndarray]
    slopes: list[Slopes]


class BoxDynamics(Dynamics):
    """L couples only the same mode of the components, so it is a matrix of diagonal blocks.

    The inner functions are modes of the Laplacian, so diffusion and waves are in L. The rest of the linear
    terms joins N, and holds what the walls do. Between frames the walls follow a spline.
    """

    space: BoxStates
    takes_maps = False

    @cached_property
    def _linear_parts(self) -> tuple[np.ndarray, Kronecker]:
        """The linear terms as diagonal blocks (m, m, modes), and all that lies beside those."""
        space, count = self.space, len(self.space.components)
        blocks, beside = np.zeros((count, count, space.basis.size)), []
        is_inner = space.kinds.reshape(count, -1) == INNER
        for row, (field, rate) in enumerate(space.components):
            if (field, rate + 1) in space.components:
                blocks[row, row + 1] = is_inner[row]
        for field, derivative, factor in self.linear:
            row = space.components.index((field, len(space.layouts[field].interior) - 1))
            column = space.components.index((derivative.field, derivative.orders[0]))
            number = float(self.galerkin.value_of(factor, self.values))
            factors = space.galerkin_factors(field, derivative)
            counts = [len(split.to_inner) for split in space.splits[derivative.field]]
            diagonals = [np.diag(f) * (np.arange(len(f)) < n) for f, n in zip(factors, counts, strict=True)]
            blocks[row, column] += number * reduce(np.multiply.outer, diagonals).ravel()
            selector = number * np.outer(*np.eye(count)[[row, column]])
            # A x B - a x b = (A - a) x B + a x (B - b), and so on for three axes.
            for axis, (matrix, diagonal) in enumerate(zip(factors, diagonals, strict=True)):
                if np.abs(other := matrix - np.diag(diagonal)).max() > ROUNDING * np.abs(matrix).max():
                    beside.append([selector, *map(np.diag, diagonals[:axis]), other, *factors[axis + 1 :]])
        return blocks, Kronecker(beside)

    @cached_property
    def matrix(self) -> np.ndarray:
        return self._linear_parts[0]

    @property
    def is_exact(self) -> bool:
        return not (self.rest or self._linear_parts[1].terms)

    def _step_of(self, size: float) -> ExponentialStep:
        return ExponentialStep(
            self.matrix, size, size ** -np.array([1.0 * r for _, r in self.space.components])
        )

    @property
    def substep_work(self) -> float:
        basis = self.space.basis
        transforms = 2 * len(self.slopes) * len(basis.coordinates[0]) + len(self.linear) * basis.size
        return VECTORS_PER_PASS * len(self.states) * transforms * max(basis.shape)

    @cached_property
    def _walls(self) -> Callable[[np.ndarray], np.ndarray]:
        walls = self.states[:, self.space.kinds != INNER]
        if not walls.size:
            return lambda times: walls[:1]
        return make_interp_spline(self.segment.times, walls, min(len(walls) - 1, 3))

    def _with_walls(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        states = states.copy()
        states[:, self.space.kinds != INNER] = self._walls(times)
        return states

    def _remainder(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        states, beside = self._with_walls(times, states), self._linear_parts[1]
        return super()._remainder(times, states) + (states @ beside.T if beside.terms else 0)

    def _advance(self, step: ExponentialStep, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._with_walls(times + step.size, super()._advance(step, times, states))

    def _slopes_at(self, times: np.ndarray, states: np.ndarray) -> Slopes:
        evaluate = self.galerkin.evaluator(self.values, times, states)
        return [evaluate(slope).astype(np.float32) for slope in self.slopes.values()]

    def _jacobian(self, slopes: Slopes, changes: np.ndarray) -> np.ndarray:
        """The change of N under these changes (..., size) of the state."""
        galerkin, beside, parts = self.galerkin, self._linear_parts[1], dict[str, np.ndarray]()
        rates = changes @ beside.T if beside.terms else np.zeros_like(changes)
        for (field, derivative), slope in zip(self.slopes, slopes, strict=True):
            parts[field] = parts.get(field, 0) + slope * (changes @ galerkin.at_nodes(derivative).T)
        for field, part in parts.items():
            rates[..., galerkin.rows[field]] += part @ galerkin.projections[field].T
        return rates

    def _transposed_jacobian(self, slopes: Slopes, adjoints: np.ndarray) -> np.ndarray:
        galerkin, beside = self.galerkin, self._linear_parts[1]
        total = adjoints @ beside if beside.terms else np.zeros_like(adjoints)
        parts = {
            f: adjoints[..., galerkin.rows[f]] @ galerkin.projections[f] for f in dict(self.slopes.keys())
        }
        for (field, derivative), slope in zip(self.slopes, slopes, strict=True):
            total += (slope * parts[field]) @ galerkin.at_nodes(derivative)
        return total

    def tangent(
        self,
        step: TangentStep,
        changes: np.ndarray,
        wall_changes: np.ndarray | float,
        forced: list | None = None,
    ) -> np.ndarray:
        """Carry changes (..., size) of a state through a step, to second order in its substeps.

        The walls' entries grow evenly by `wall_changes`. `forced` has rates to add at each substep's ends.
        """
        (propagator, constant, ramp), count = step.matrices, len(step.slopes) - 1
        growth = wall_changes / count
        for substep in range(count):
            if self.is_exact and forced is None:
                changes = apply(propagator, changes) + growth
                continue
            before = self._jacobian(step.slopes[substep], changes) + (forced[substep] if forced else 0)
            changes = apply(propagator, changes) + apply(constant, before) + growth
            after = self._jacobian(step.slopes[substep + 1], changes) + (forced[substep + 1] if forced else 0)
            changes += apply(ramp, after - before)
        return changes

    def adjoint(self, step: TangentStep, adjoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The transpose of `tangent`: the gradients by its changes and by its wall changes."""
        (propagator, constant, ramp), count = (m.swapaxes(0, 1) for m in step.matrices), len(step.slopes) - 1
        by_walls = np.zeros_like(adjoints)
        for substep in reversed(range(count)):
            if self.is_exact:
                by_walls += adjoints
                adjoints = apply(propagator, adjoints)
                continue
            by_after = apply(ramp, adjoints)
            adjoints = adjoints + self._transposed_jacobian(step.slopes[substep + 1], by_after)
            by_walls += adjoints
            by_before = apply(constant, adjoints) - by_after
            adjoints = apply(propagator, adjoints) + self._transposed_jacobian(
                step.slopes[substep], by_before
            )
        return adjoints, by_walls / count

    def linearise(self, substeps: int, forcing: Forcing) -> tuple[np.ndarray, list[TangentStep], np.ndarray]:
        ends, steps, responses = [], [], []
        for index, length in enumerate(self.segment.steps.tolist()):
            step, path = self.step(length / substeps), [self.states[index : index + 1]]
            times = self.segment.times[index] + step.size * np.arange(substeps + 1)
            for substep in range(substeps):
                path.append(self._advance(step, times[substep : substep + 1], path[-1]))
            states = np.vstack(path)
            slopes, forced = self._slopes_at(times, states), forcing(times, states).astype(np.float32)
            matrices = (m.astype(np.float32) for m in (step.propagator, step.constant, step.ramp))
            steps.append(TangentStep(list(matrices), [[s[k] for s in slopes] for k in range(substeps + 1)]))
            ends.append(states[-1])
            responses.append(self.tangent(steps[-1], 0 * forced[0], 0.0, list(forced)))
            if not (np.isfinite(ends[-1]).all() and np.isfinite(responses[-1]).all()):
                raise Diverged
        return np.array(ends), steps, np.array(responses)
