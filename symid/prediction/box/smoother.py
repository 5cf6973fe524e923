"""The most probable states in a box, by conjugate gradients on the first state and the walls.

This is incremental 4D-Var: see P. Courtier, J.-N. Thepaut and A. Hollingsworth, Q. J. R. Meteorol. Soc. 120,
1367 (1994). Each column of the regression is one right side, and what the states leave of it are its rows.
"""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Self

import numpy as np
from scipy import fft

from symid.prediction.box.dynamics import BoxDynamics
from symid.prediction.box.preconditioner import Preconditioner
from symid.prediction.box.states import INNER, MOVING, BoxPrior, Memory
from symid.prediction.choices import STRETCHES
from symid.prediction.galerkin import Forcing
from symid.prediction.kronecker import Operator
from symid.prediction.residuals import Weights, sample_variances
from symid.prediction.smoother import Innovations, ProbeColumns, Smoother

# The preconditioner holds so many of the Hessian's eigenvalues.
RANK = 48
# The iteration ends once it could gain these shares of what is left of the data, and of another column.
DATA_TOLERANCE, COLUMN_TOLERANCE = 2e-6, 1e-3
# At most, for the law's own columns and for any other. What is left unsolved of one weakens its test.
MOST_ITERATIONS, TEST_ITERATIONS = 60, 10
# Columns are solved together while they have up to so many samples in all.
BATCH_SAMPLES = 8_000_000


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The scalar product of each pair of rows, in double precision."""
    return np.einsum("...ij,...ij->...i", first, second, dtype=float)


class BoxSmoother(Smoother):
    """The controls are the unknown entries of the first state and of each later frame's moving walls.

    They are departures from the prior's mean, in its deviations. Those of the walls are cosine modes in time,
    which makes the Hessian nearly diagonal. A `relaxation` has no effect.
    """

    def __init__(
        self,
        dynamics: BoxDynamics,
        samples: Operator,
        substeps: int,
        forcing: Forcing,
        prior: BoxPrior,
        weights: Weights,
        relaxation: float = 0.0,
    ) -> None:
        self.dynamics, self.samples, self.states = dynamics, samples, dynamics.states
        self.segment, kinds = dynamics.segment, dynamics.space.kinds
        ends, self._steps, self.responses = dynamics.linearise(substeps, forcing)
        self.work = substeps * dynamics.substep_work
        self._moving, self._deviations = np.flatnonzero(kinds == MOVING), prior.deviations.astype(np.float32)
        self._cosines = fft.dct(np.eye(len(ends), dtype=np.float32), axis=0, norm="ortho")
        self._defects = ((ends - self.states[1:]) * (kinds == INNER)).astype(np.float32)
        self._departures = ((prior.mean - self.states) * (prior.deviations > 0)).astype(np.float32)
        values = self.segment.values.reshape(len(self.states), -1)
        self._errors = np.nan_to_num(values - self.states @ samples.T)
        variances = sample_variances(self.segment, weights, slice(None)).reshape(values.shape)
        self._factors = (~np.isnan(values) / np.sqrt(variances)).astype(np.float32)[:, None]
        self._count = len(kinds) + len(ends) * len(self._moving)
        self._memory, self._own = prior.memory, 1 + len(dynamics.galerkin.law.constants)
        if self._memory.weights is not weights:
            rank = min(RANK, BATCH_SAMPLES // values.size)
            self._memory.preconditioner = Preconditioner(self._forward, self._backward, values.size, rank)
            self._memory.weights = weights
        self._preconditioner = self._memory.preconditioner
        self.log_determinant = self._preconditioner.log_determinant
        self._solutions: np.ndarray | None = None

    def _path(self, first: np.ndarray, moving: np.ndarray, drives: np.ndarray | None = None) -> np.ndarray:
        """The changes (frames, columns, size) of all states, from those of the first and of moving walls."""
        path = np.empty((len(self.states), *first.shape), np.float32)
        path[0], growth = first, np.zeros_like(first)
        for frame, step in enumerate(self._steps):
            growth[:, self._moving] = moving[frame] - path[frame][:, self._moving]
            path[frame + 1] = self.dynamics.tangent(step, path[frame], growth)
            if drives is not None:
                path[frame + 1] += drives[frame]
        return path

    def _controlled(self, controls: np.ndarray) -> np.ndarray:
        """The changes of all states that controls (columns, count) make."""
        first, later = np.split(controls, [len(self._deviations)], axis=1)
        later = later.reshape(len(controls), len(self._steps), len(self._moving)).swapaxes(0, 1)
        later = np.tensordot(self._cosines.T, later, 1)
        return self._path(first * self._deviations, later * self._deviations[self._moving])

    def _driven(self, coefficients: np.ndarray) -> np.ndarray:
        """The changes of all states with no controls, for each row of weights of the data and forcing."""
        data, forcing = coefficients[:, :1].astype(np.float32), coefficients[:, 1:].astype(np.float32)
        drives = data * self._defects[:, None] + forcing @ self.responses
        return self._path(data * self._departures[0], data * self._departures[1:, None, self._moving], drives)

    def _observed(self, path: np.ndarray) -> np.ndarray:
        return (path @ self.samples.T) * self._factors

    def _gradient(self, rows: np.ndarray) -> np.ndarray:
        """The transpose of the map from the controls to the whitened samples (frames, columns, samples)."""
        sources = (rows * self._factors) @ self.samples
        adjoints, later = sources[-1], []
        for frame in reversed(range(len(self._steps))):
            adjoints, by_walls = self.dynamics.adjoint(self._steps[frame], adjoints)
            later.append(by_walls[:, self._moving] * self._deviations[self._moving])
            adjoints[:, self._moving] -= by_walls[:, self._moving]
            adjoints += sources[frame]
        return np.hstack([adjoints * self._deviations, *np.tensordot(self._cosines, later[::-1], 1)])

    def _forward(self, controls: np.ndarray) -> np.ndarray:
        return self._observed(self._controlled(controls)).swapaxes(0, 1).reshape(len(controls), -1)

    def _backward(self, rows: np.ndarray) -> np.ndarray:
        return self._gradient(rows.reshape(len(rows), len(self.states), -1).swapaxes(0, 1))

    def _solve(self, rows: np.ndarray, controls: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Minimise each column's |rows - G v|² + |v|² from these controls. `rows` become residuals."""
        if controls.any():
            rows -= self._observed(self._controlled(controls))
        residuals = self._gradient(rows) - controls
        directions = self._preconditioner(residuals)
        gains, left = _dot(residuals, directions), _dot(rows, rows).sum(axis=0) + _dot(controls, controls)
        tolerances = np.where(columns, COLUMN_TOLERANCE, DATA_TOLERANCE)
        limits = np.where(columns < self._own, MOST_ITERATIONS, TEST_ITERATIONS)
        for iteration in range(MOST_ITERATIONS):
            if not len(active := np.flatnonzero((gains > tolerances * left) & (iteration < limits))):
                break
            direction = directions[active]
            images = self._observed(self._controlled(direction))
            lengths = gains[active] / (_dot(images, images).sum(axis=0) + _dot(direction, direction))
            left[active] -= lengths * gains[active]
            lengths = lengths.astype(np.float32)[:, None]
            controls[active] += lengths * direction
            rows[:, active] -= lengths * images
            residuals[active] -= lengths * (self._gradient(images) + direction)
            scaled = self._preconditioner(residuals[active])
            new_gains = _dot(residuals[active], scaled)
            directions[active] = scaled + (new_gains / gains[active]).astype(np.float32)[:, None] * direction
            gains[active] = new_gains
        return controls

    def _labels(self) -> np.ndarray:
        """For each sample of each frame. The groups of places are about as many tiles as stretches."""
        segment = self.segment
        count = round(STRETCHES ** (1 / len(segment.axes)))
        along = [np.arange(len(places)) * count // len(places) for places in segment.places]
        tiles = np.tile(
            reduce(lambda a, b: np.add.outer(count * a, b), along).ravel(), len(segment.variables)
        )
        labels = np.broadcast_arrays(segment.run, segment.stretches[:, None], tiles)
        return np.stack(labels, axis=-1, dtype=np.int16, casting="unsafe").reshape(-1, 3)

    def _starts(self, columns: np.ndarray) -> np.ndarray:
        """For the data the controls of the present states, and for other columns their last solutions."""
        units = np.where(self._deviations > 0, self._deviations, 1)
        moving = self._cosines @ (self._departures[1:] / units)[:, self._moving]
        known = {
            **dict(enumerate(self._memory.solutions)),
            0: -np.append(self._departures[0] / units, moving),
        }
        return np.array([known.get(column, np.zeros(self._count)) for column in columns.tolist()], np.float32)

    def innovations(self, probes: ProbeColumns | None = None) -> Innovations:
        """Pixels have no errors of their own, so there are no columns for `probes`."""
        count, samples = 1 + self.responses.shape[1], self._errors.size
        table = np.empty((samples + self._count, count), np.float32)
        batch = max(BATCH_SAMPLES // samples, 1)
        for columns in np.split(np.arange(count), range(batch, count, batch)):
            rows = -self._observed(self._driven(np.eye(count)[columns]))
            if columns[0] == 0:
                rows[:, :1] += self._errors[:, None] * self._factors
            controls = self._solve(rows, self._starts(columns), columns)
            table[:samples, columns] = rows.swapaxes(1, 2).reshape(samples, -1)
            table[samples:, columns] = controls.T
        self._solutions, labels = table[samples:].T.copy(), self._labels()
        self._memory.solutions = list(self._solutions[: self._own])
        # The rows of the prior belong to no stretch or place, and are shared out evenly.
        of_prior = labels[np.linspace(0, samples - 1, self._count).astype(int)]
        return Innovations(table, np.vstack([labels, of_prior]))

    def smoothed(self, coefficients: Sequence[float] | np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
        coefficients = np.r_[1.0, coefficients][None]
        if self._solutions is None:
            self.innovations()
        controls = coefficients.astype(np.float32) @ self._solutions
        return self.states + (self._driven(coefficients) + self._controlled(controls))[:, 0]

    def of_errors(self, errors: np.ndarray) -> Self:
        other = copy(self)
        other._errors, other._solutions, other._memory = errors.reshape(self._errors.shape), None, Memory()
        other._defects, other._departures = 0 * self._defects, 0 * self._departures
        return other

    def state_errors(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        controls = random.standard_normal((len(shifts), self._count), np.float32)
        path = self._driven(np.column_stack([0 * shifts[:, :1], shifts])) + self._controlled(controls)
        rows = self._observed(path)
        rows = random.standard_normal(rows.shape, np.float32) - rows
        return path + self._controlled(self._solve(rows, 0 * controls, np.ones(len(shifts))))
