"""A law's dynamics on a line, with the full matrix of sensitivities for each step."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symid.prediction.dynamics import Diverged, Dynamics
from symid.prediction.exponential import ExponentialStep
from symid.prediction.galerkin import Forcing
from symid.prediction.kronecker import apply
from symid.prediction.line.states import LineStates

# A batch of steps holds about so many numbers in each array, which keeps it in the processor's cache.
BATCH_VALUES = 100_000
# So many products of two matrices make one substep of a nonlinear law.
PRODUCTS = 8


class Linearisation(NamedTuple):
    """To first order, the state after step k is ends[k] + transitions[k] @ (a change of its first state).

    `responses` (steps, columns, size) are the changes of that state under each column of the forcing.
    Steps with one transition share the very same array.
    """

    ends: np.ndarray
    transitions: list[np.ndarray]
    responses: np.ndarray


class LineDynamics(Dynamics):
    """L has all linear terms, by exact quadrature, which keeps their symmetry."""

    space: LineStates
    takes_maps = True

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix, (basis,), galerkin = self.space.kinematics(), self.space.basis.factors, self.galerkin
        points, weights = basis.quadrature
        for field, derivative, factor in self.linear:
            weighted = basis.at_quadrature(0).T * (weights * galerkin.value_of(factor, self.values, points))
            products = weighted @ basis.at_quadrature(sum(derivative.orders[1:]))
            trials = self.space.coefficients(derivative.field, derivative.orders[0])
            matrix[galerkin.rows[field]] += self.space.splits[field].inner_functions.T @ products @ trials
        return matrix

    def _step_of(self, size: float) -> ExponentialStep:
        return ExponentialStep(self.matrix, size, self.space.units(size))

    @property
    def substep_work(self) -> float:
        return PRODUCTS * len(self.states) * self.space.size**3 * (not self.is_linear)

    def _jacobians(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The transposed Jacobian of N at each state, of shape (count, size, size)."""
        galerkin, evaluate = self.galerkin, self.galerkin.evaluator(self.values, times, states)
        jacobians = np.zeros((len(times), self.space.size, self.space.size), np.float32)
        for field, projection in galerkin.projections.items():
            parts = [
                evaluate(slope).astype(np.float32)[:, None] * galerkin.at_nodes(d).T.astype(np.float32)
                for (row, d), slope in self.slopes.items()
                if row == field
            ]
            if parts:
                jacobians[..., galerkin.rows[field]] = apply(
                    projection.astype(np.float32), sum(parts[1:], parts[0])
                )
        return jacobians

    def _tangents(
        self, indices: np.ndarray, substeps: int, forcing: Forcing, columns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of these steps, and their sensitivities (steps, columns, size) to second order.

        Under a nonlinear law, the sensitivities to the first state follow those to the forcing.
        """
        size, step = self.space.size, self.step(self.segment.steps[indices[0]] / substeps)
        propagator, constant, ramp = (
            m.astype(np.float32) for m in (step.propagator, step.constant, step.ramp)
        )
        times, states = self.segment.times[indices], self.states[indices]
        first = np.eye(columns + size * (not self.is_linear), size, -columns, np.float32)
        tangents = np.tile(first, (len(indices), 1, 1))

        def rates_at(times: np.ndarray, states: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            forced = forcing(times, states).astype(np.float32)
            if self.is_linear:
                return lambda _: forced
            jacobians = self._jacobians(times, states)

            def rates(tangents: np.ndarray) -> np.ndarray:
                total = tangents @ jacobians
                total[:, :columns] += forced
                return total

            return rates

        rates = rates_at(times, states)
        for _ in range(substeps):
            before = rates(tangents)
            states, times = self._advance(step, times, states), times + step.size
            rates = rates_at(times, states)
            tangents = apply(propagator, tangents) + apply(constant, before)
            tangents += apply(ramp, rates(tangents) - before)
        return states, tangents

    def linearise(self, substeps: int, forcing: Forcing) -> Linearisation:
        size, count = self.space.size, len(self.segment.steps)
        columns = forcing(self.segment.times[:1], self.states[:1]).shape[1]
        ends, responses = np.empty((count, size)), np.empty((count, columns, size), np.float32)
        transitions: list = [None] * count
        batch = max(BATCH_VALUES // (size * (columns + 1 + size * (not self.is_linear))), 1)
        for group in self.groups:
            shared = np.linalg.matrix_power(
                self.step(self.segment.steps[group[0]] / substeps).propagator, substeps
            )
            for indices in np.split(group, range(batch, len(group), batch)):
                ends[indices], tangents = self._tangents(indices, substeps, forcing, columns)
                responses[indices] = tangents[:, :columns]
                for index, tangent in zip(indices.tolist(), tangents, strict=True):
                    transitions[index] = shared if self.is_linear else tangent[columns:].T
                if not np.isfinite(tangents).all():
                    raise Diverged
        if not np.isfinite(ends).all():
            raise Diverged
        return Linearisation(ends, transitions, responses)
