"""The most probable states on a line, by a Kalman filter and smoother."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import numpy as np

from symid.operators.covariance import covariance_root
from symid.prediction.galerkin import Forcing
from symid.prediction.kronecker import apply
from symid.prediction.line.dynamics import PRODUCTS, LineDynamics
from symid.prediction.line.kalman import KalmanFilter
from symid.prediction.line.sensing import Sensing
from symid.prediction.line.states import StatePrior
from symid.prediction.residuals import Weights
from symid.prediction.smoother import Innovations, ProbeColumns, Smoother


class LineSmoother(Smoother):
    """Every frame is a node of multiple shooting, and the filter eliminates the nodes in one sweep.

    That makes a Gauss-Newton step: see B. M. Bell, SIAM J. Optim. 4, 626 (1994). A `relaxation` lets each
    measured field depart from the law, by this share of the variance with which it does so now.
    """

    def __init__(
        self,
        dynamics: LineDynamics,
        samples: np.ndarray,
        substeps: int,
        forcing: Forcing,
        prior: StatePrior,
        weights: Weights,
        relaxation: float = 0.0,
    ) -> None:
        self.segment, self.states, self.prior, space = (
            dynamics.segment,
            dynamics.states,
            prior,
            dynamics.space,
        )
        self.sensing = Sensing(self.segment, samples, weights)
        ends, transitions, self.responses = dynamics.linearise(substeps, forcing)
        carried = ~(space.is_renewed | space.is_declared)
        defects = (ends * carried - self.states[1:]) * ~space.is_declared
        self._defects, self._first = np.vstack([defects, 0 * defects[:1]]), prior.mean - self.states[0]
        variances = np.zeros(space.size)
        for field, layout in space.layouts.items():
            for part in layout.interior if field in self.segment.variables else ():
                variances[part] = relaxation * np.mean(defects[:, part] ** 2, axis=0)
        noise = prior.wall_noise + np.diag(variances)
        transitions = [*transitions, transitions[-1]]
        self.filter = KalmanFilter(self.sensing.designs, transitions, carried, prior.covariance, noise)
        self._errors = np.nan_to_num(
            self.segment.values.reshape(len(self.states), -1) - self.states @ samples.T
        )
        self.log_determinant = self.filter.log_determinant
        # A steady gain costs next to nothing.
        self.work = (
            PRODUCTS * len(self.filter.gains) * space.size**3 * (1 + substeps * (not dynamics.is_linear))
        )

    def of_errors(self, errors: np.ndarray) -> Self:
        other = copy(self)
        other._errors = errors.reshape(self._errors.shape)
        other._defects, other._first = 0 * self._defects, 0 * self._first
        return other

    def _reducer(self, frames: slice) -> np.ndarray:
        return self.sensing.reducers[self.sensing.patterns[frames.start]]

    def _responses_of(self, frames: slice) -> np.ndarray:
        """With one more for the last frame, which leads nowhere."""
        responses = self.responses[frames]
        is_short = len(responses) < frames.stop - frames.start
        return np.concatenate([responses, self.responses[-1:]]) if is_short else responses

    def innovations(self, probes: ProbeColumns | None = None) -> Innovations:
        forced, size, segment = slice(1, 1 + self.responses.shape[1]), len(self._first), self.segment
        width = forced.stop + (len(probes.errors) if probes else 0)

        def observations(frames: slice) -> np.ndarray:
            reducer = self._reducer(frames)
            columns = np.zeros((frames.stop - frames.start, width, len(reducer)))
            columns[:, 0] = self._errors[frames] @ reducer.T
            if probes:
                columns[:, forced.stop :] = apply(-reducer, probes.during(frames))
            return columns

        def drives(frames: slice) -> np.ndarray:
            columns = np.zeros((frames.stop - frames.start, width, size))
            columns[:, 0], columns[:, forced] = self._defects[frames], self._responses_of(frames)
            return columns

        counts = np.array(list(map(len, self.sensing.groups)))[self.sensing.patterns]
        rows, start = np.empty((counts.sum(), width), np.float32), 0
        for _, _, block in self.filter.run(np.eye(width, 1) * self._first, observations, drives):
            rows[start : (start := start + block.size // width)] = block.swapaxes(1, 2).reshape(-1, width)
        groups = np.concatenate([self.sensing.groups[pattern] for pattern in self.sensing.patterns.tolist()])
        labels = np.column_stack([np.full(len(rows), segment.run), segment.stretches.repeat(counts), groups])
        return Innovations(rows, labels.astype(np.int16))

    def smoothed(self, coefficients: Sequence[float] | np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
        errors = self._errors - offsets

        def observations(frames: slice) -> np.ndarray:
            return (errors[frames] @ self._reducer(frames).T)[:, None]

        defects = self._defects.copy()
        defects[:-1] += np.asarray(coefficients, np.float32) @ self.responses
        drives: Callable[[slice], np.ndarray] = lambda frames: defects[frames, None]  # noqa: E731
        return self.states + self.filter.smooth(self._first[None], observations, drives)[:, 0]

    def state_errors(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count, walls = len(shifts), covariance_root(self.prior.wall_noise)

        def observations(frames: slice) -> np.ndarray:
            rows = len(self.sensing.designs[frames.start])
            return random.normal(size=(frames.stop - frames.start, count, rows))

        def drives(frames: slice) -> np.ndarray:
            noise = random.normal(size=(frames.stop - frames.start, count, len(walls))) @ walls
            return noise + shifts @ self._responses_of(frames)

        first = random.normal(size=(count, len(walls))) @ covariance_root(self.prior.covariance)
        return self.filter.smooth(first, observations, drives)
