"""One segment under one law: its states, their samples, and the errors of predicting those."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from symid.observation.denoising import denoise
from symid.prediction.dynamics import Dynamics, Forcing, Galerkin
from symid.prediction.exponential import apply
from symid.prediction.kalman import KalmanFilter
from symid.prediction.residuals import Weights
from symid.prediction.segments import Segment
from symid.prediction.sensing import Sensing, sample_matrix
from symid.prediction.state_space import StatePrior, StateSpace, orders_of_law
from symid.symbolic.parametric import ParametricLaw


class ForwardModel:
    """A law on one segment. `samples` (variables * places, state) maps a state to what is measured."""

    def __init__(self, law: ParametricLaw, segment: Segment) -> None:
        self.law, self.segment = law, segment
        self.space = StateSpace(segment, orders_of_law(law))
        self.galerkin, self.samples = Galerkin(self.space, law), sample_matrix(self.space, law.sums)

    @cached_property
    def first_guess(self) -> np.ndarray:
        """The states of the denoised frames."""
        return self._states_of(self.segment.denoised)

    def _states_of(self, frames: np.ndarray) -> np.ndarray:
        """The states with these samples. Fields share a sum equally, and other hidden ones are zero."""
        segment, fields = self.segment, dict[str, list[np.ndarray]]()
        coefficients = apply(segment.interpolation, frames).swapaxes(0, 1)
        for name, values in zip(segment.variables, coefficients, strict=True):
            weights = self.law.sums[name]
            fields |= {
                f: [values / (len(weights) * w)]
                for f, w in weights.items()
                if f == name or f in self.law.hidden
            }
        return self.space.states_of(dict.fromkeys(self.law.hidden, [0 * coefficients[0]]) | fields)

    def prior(self, states: np.ndarray, is_fitted: bool = False) -> StatePrior:
        """The prior from the denoised frames, and for hidden fields from these states.

        States that were fitted know the scales that the noise hides, and give the spectrum instead.
        """
        mixed = self.first_guess.copy()
        for layout in (self.space.layouts[field] for field in self.law.hidden):
            entries = slice(layout.interior[0].start, layout.interior[-1].stop + layout.chain.size)
            mixed[:, entries] = states[:, entries]
        return self.space.prior(states if is_fitted else mixed, mixed)

    def predict(self, states: np.ndarray) -> np.ndarray:
        """The samples of these states, in the shape of the segment's values."""
        return (states @ self.samples.T).reshape(self.segment.values.shape)

    def signal_forcing(self, forcing: Forcing, states: np.ndarray) -> Forcing:
        """For a dispersive law, the forcing on these states less what lies below the noise.

        Spare waves of the first state fit the noise at their present frequencies, and would then hold the
        constants there. So the sensitivities come from the signal alone, as instruments (Young, Automatica
        6, 271, 1970).
        """
        segment, orders = self.segment, orders_of_law(self.law).values()
        is_dispersive = any(in_space == 3 or (in_time > 1 and in_space > 2) for in_time, in_space in orders)
        if not is_dispersive or self.law.hidden or len(segment.places) < segment.basis.size:
            return forcing
        pairs = zip(self.predict(states).swapaxes(0, 1), segment.noise, strict=True)
        signal = np.stack([denoise(values, noise, [segment.is_periodic]) for values, noise in pairs], axis=1)
        spline = CubicSpline(segment.times, self._states_of(signal))
        return lambda times, _: forcing(times, spline(times))


class Innovations(NamedTuple):
    """Whitened errors of prediction (rows, columns), and each row's run, stretch and group of places."""

    rows: np.ndarray
    labels: np.ndarray


class LinearisedModel:
    """A forward model about the states of its `dynamics`, with the Kalman filter for the states' changes.

    Every frame is a node of multiple shooting, and the filter eliminates the nodes in one sweep. That makes
    a Gauss-Newton step: see B. M. Bell, SIAM J. Optim. 4, 626 (1994). A `relaxation` lets each measured
    field depart from the law, by this share of the variance with which it does so now.
    """

    def __init__(
        self,
        model: ForwardModel,
        dynamics: Dynamics,
        substeps: int,
        forcing: Forcing,
        prior: StatePrior,
        weights: Weights,
        relaxation: float = 0.0,
    ) -> None:
        self.model, self.states, space = model, dynamics.states, model.space
        self.sensing = Sensing(space, model.samples, weights)
        ends, transitions, self.responses = dynamics.linearise(substeps, forcing)
        carried = ~(space.is_renewed | space.is_declared)
        defects = (ends * carried - self.states[1:]) * ~space.is_declared
        self._defects, self._first = np.vstack([defects, 0 * defects[:1]]), prior.mean - self.states[0]
        variances = np.zeros(space.size)
        for field, layout in space.layouts.items():
            for part in layout.interior if field in model.segment.variables else ():
                variances[part] = relaxation * np.mean(defects[:, part] ** 2, axis=0)
        noise = prior.wall_noise + np.diag(variances)
        transitions = [*transitions, transitions[-1]]
        self.filter = KalmanFilter(self.sensing.designs, transitions, carried, prior.covariance, noise)
        self._errors = np.nan_to_num(model.segment.values - model.predict(self.states)).reshape(
            len(ends) + 1, -1
        )

    def of_errors(self, errors: np.ndarray) -> "LinearisedModel":
        """The same filter for these errors of the samples alone, about states that are otherwise right."""
        other = copy(self)
        other._errors = errors.reshape(self._errors.shape)
        other._defects, other._first = 0 * self._defects, 0 * self._first
        return other

    def _reducer(self, frames: slice) -> np.ndarray:
        return self.sensing.reducers[self.sensing.patterns[frames.start]]

    def responses_of(self, frames: slice) -> np.ndarray:
        """With one more for the last frame, which leads nowhere."""
        responses = self.responses[frames]
        is_short = len(responses) < frames.stop - frames.start
        return np.concatenate([responses, self.responses[-1:]]) if is_short else responses

    def innovations(self, offsets: np.ndarray) -> Innovations:
        """With columns for the data, the forcing, and these changes (count, samples) of every frame."""
        forced, size, segment = slice(1, 1 + self.responses.shape[1]), len(self._first), self.model.segment
        width = forced.stop + len(offsets)

        def observations(frames: slice) -> np.ndarray:
            reducer = self._reducer(frames)
            columns = np.zeros((frames.stop - frames.start, width, len(reducer)))
            columns[:, 0], columns[:, forced.stop :] = self._errors[frames] @ reducer.T, -offsets @ reducer.T
            return columns

        def drives(frames: slice) -> np.ndarray:
            columns = np.zeros((frames.stop - frames.start, width, size))
            columns[:, 0], columns[:, forced] = self._defects[frames], self.responses_of(frames)
            return columns

        counts = np.array(list(map(len, self.sensing.groups)))[self.sensing.patterns]
        rows, start = np.empty((counts.sum(), width), np.float32), 0
        for _, _, block in self.filter.run(np.eye(width, 1) * self._first, observations, drives):
            rows[start : (start := start + block.size // width)] = block.swapaxes(1, 2).reshape(-1, width)
        groups = np.concatenate([self.sensing.groups[pattern] for pattern in self.sensing.patterns.tolist()])
        labels = np.column_stack([np.full(len(rows), segment.run), segment.stretches.repeat(counts), groups])
        return Innovations(rows, labels.astype(np.int16))

    def smoothed(self, coefficients: Sequence[float] | np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The most probable states, given the coefficients of the forcing and the offset of each sample."""

        def observations(frames: slice) -> np.ndarray:
            return ((self._errors[frames] - offset) @ self._reducer(frames).T)[:, None]

        defects = self._defects.copy()
        defects[:-1] += np.asarray(coefficients, np.float32) @ self.responses
        drives: Callable[[slice], np.ndarray] = lambda frames: defects[frames, None]  # noqa: E731
        return self.states + self.filter.smooth(self._first[None], observations, drives)[:, 0]
