"""One segment under one law: its states and their samples, in the scheme for its number of axes."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from symid.observation.denoising import denoise
from symid.prediction.box.dynamics import BoxDynamics
from symid.prediction.box.smoother import BoxSmoother
from symid.prediction.box.states import BoxStates
from symid.prediction.dynamics import Dynamics
from symid.prediction.galerkin import Forcing, Galerkin
from symid.prediction.kronecker import Operator, apply, stacked
from symid.prediction.line.dynamics import LineDynamics
from symid.prediction.line.smoother import LineSmoother
from symid.prediction.line.states import LineStates
from symid.prediction.segments import Segment
from symid.prediction.smoother import Smoother
from symid.prediction.state_space import StateSpace, orders_of_law
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.real_form import real_form


class Scheme(NamedTuple):
    """What makes the states, their dynamics, and the smoother of those."""

    states: Callable[..., StateSpace]
    dynamics: Callable[..., Dynamics]
    smoother: Callable[..., Smoother]


LINE, BOX = Scheme(LineStates, LineDynamics, LineSmoother), Scheme(BoxStates, BoxDynamics, BoxSmoother)


class ForwardModel:
    """A real law on one segment. `samples` (variables * places, state) maps a state to what is measured."""

    def __init__(self, law: ParametricLaw, segment: Segment) -> None:
        self.law = law = real_form(law, segment.complex_fields)
        self.segment, self.scheme = segment, BOX if segment.is_box else LINE
        self.space = self.scheme.states(segment, orders_of_law(law))
        self.galerkin = Galerkin(self.space, law)
        self.samples = stacked(
            [segment.sampler @ self.coefficients_of(law.sums[n]) for n in segment.variables]
        )

    def coefficients_of(self, weights: Mapping[str, float]) -> Operator:
        """(basis, state): the map from a state to the coefficients of a sum of fields."""
        return sum(weight * self.space.coefficients(field) for field, weight in weights.items())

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

    def prior(self, states: np.ndarray, is_fitted: bool = False) -> Any:
        """The prior from the denoised frames, and for hidden fields from these states.

        States that were fitted know the scales that the noise hides, and give the spectrum instead.
        """
        mixed = self.first_guess.copy()
        for layout in (self.space.layouts[field] for field in self.law.hidden):
            mixed[:, layout.entries] = states[:, layout.entries]
        return self.space.prior(states if is_fitted else mixed, mixed)

    def predict(self, states: np.ndarray) -> np.ndarray:
        """The samples of these states, in the shape of the segment's values."""
        return (states @ self.samples.T).reshape(self.segment.values.shape)

    def signal_of(self, states: np.ndarray) -> np.ndarray:
        """These states less what lies below the noise."""
        segment = self.segment
        pairs = zip(segment.on_grid(self.predict(states)).swapaxes(0, 1), segment.noise, strict=True)
        periodic = [axis.is_periodic for axis in segment.axes]
        signal = np.stack([denoise(*pair, periodic) for pair in pairs], axis=1)
        return self._states_of(signal.reshape(segment.values.shape))

    def signal_forcing(self, forcing: Forcing, states: np.ndarray) -> Forcing:
        """For a dispersive law, the forcing on the signal of these states.

        Spare waves of the first state fit the noise at their present frequencies, and would then hold the
        constants there. So the sensitivities come from the signal alone, as instruments (Young, Automatica
        6, 271, 1970).
        """
        segment, orders = self.segment, orders_of_law(self.law).values()
        is_dispersive = any(o.in_space == 3 or (o.in_time > 1 and o.in_space > 2) for o in orders)
        if not is_dispersive or self.law.hidden or segment.place_count < segment.basis.size:
            return forcing
        spline = CubicSpline(segment.times, self.signal_of(states))
        return lambda times, _: forcing(times, spline(times))
