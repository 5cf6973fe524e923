"""Fixed-step integrators for the example data.

They share no method with the estimator or the simulator, so a test on these data cannot pass by making the
same mistake twice.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from symid.errors import InputError
from symid.operators.rounding import STEP_ROUNDING

RightHandSide = Callable[[np.ndarray, float], np.ndarray]  # (state, time) -> rate of change
Stepper = Callable[[np.ndarray, float, float], np.ndarray]  # (state, time, step) -> next state

CONTOUR_POINTS = 32  # the trapezoidal rule on a unit circle has reached rounding error by then
HISTORY_POINTS = 4  # cubic interpolation keeps the fourth order of the steppers


@dataclass(frozen=True)
class Schedule:
    """`frames` even samples of 0 <= t <= `duration`, after an unrecorded `spin_up`, in steps up to `step`."""

    duration: float
    frames: int
    step: float
    spin_up: float = 0.0

    def __post_init__(self) -> None:
        require_count("frames", self.frames, 2)
        if not (0 < self.duration < math.inf and 0 <= self.spin_up < math.inf):
            raise InputError("The duration must be positive, and the spin-up must not be negative.")

    @property
    def times(self) -> np.ndarray:
        return np.linspace(0.0, self.duration, self.frames)


def require_count(name: str, value: int, least: int) -> None:
    """Refuse a size that is not a whole number of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def advance(stepper: Stepper, state: np.ndarray, start: float, span: float, step: float) -> np.ndarray:
    """Return the state after `span`, reached in equal steps no longer than `step`."""
    count = math.ceil(span / step - STEP_ROUNDING)
    with np.errstate(all="ignore"):
        for index in range(count):
            state = stepper(state, start + index * span / count, span / count)
    if not np.isfinite(state).all():
        raise InputError(
            f"The example blew up before t = {start + span:g}. Choose milder coefficients, or more points "
            "and frames."
        )
    return state


def march(stepper: Stepper, state: np.ndarray, schedule: Schedule) -> np.ndarray:
    """Return the states at the schedule's times, stacked along a new first axis."""
    states = [advance(stepper, state, -schedule.spin_up, schedule.spin_up, schedule.step)]
    interval = schedule.duration / (schedule.frames - 1)
    for time in schedule.times[:-1]:
        states.append(advance(stepper, states[-1], time, interval, schedule.step))
    return np.stack(states)


def euler(rate: RightHandSide) -> Stepper:
    """The explicit Euler method, of first order."""
    return lambda state, time, step: state + step * rate(state, time)


def runge_kutta(rate: RightHandSide) -> Stepper:
    """The classical Runge-Kutta method, of fourth order."""

    def stepper(state: np.ndarray, time: float, step: float) -> np.ndarray:
        first = rate(state, time)
        second = rate(state + step / 2 * first, time + step / 2)
        third = rate(state + step / 2 * second, time + step / 2)
        fourth = rate(state + step * third, time + step)
        return state + step / 6 * (first + 2 * (second + third) + fourth)

    return stepper


def etdrk4(linear: np.ndarray, rest: RightHandSide) -> Stepper:
    """Cox and Matthews' fourth-order exponential method for v' = linear*v + rest(v, t), `linear` diagonal."""
    weights_for = cache(lambda step: _exponential_weights(linear, step))

    def stepper(state: np.ndarray, time: float, step: float) -> np.ndarray:
        half_decay, half_weight, start_weight, middle_weight, end_weight = weights_for(step)
        halfway = half_decay * state
        first = rest(state, time)
        midpoint = halfway + half_weight * first
        second = rest(midpoint, time + step / 2)
        third = rest(halfway + half_weight * second, time + step / 2)
        fourth = rest(half_decay * midpoint + half_weight * (2 * third - first), time + step)
        return (
            half_decay * halfway
            + start_weight * first
            + middle_weight * (second + third)
            + end_weight * fourth
        )

    return stepper


def _exponential_weights(linear: np.ndarray, step: float) -> list[np.ndarray]:
    """Return ETDRK4's weights by contour integrals, as they cancel near 0 (Kassam and Trefethen 2005)."""
    centres, positions = np.unique(step * linear, return_inverse=True)
    z = centres[:, None] + np.exp(2j * np.pi * (np.arange(CONTOUR_POINTS) + 0.5) / CONTOUR_POINTS)
    growth = np.exp(z)
    integrands = (
        (np.exp(z / 2) - 1) / z,
        (-4 - z + growth * (4 - 3 * z + z**2)) / z**3,
        2 * (2 + z + growth * (z - 2)) / z**3,
        (-4 - 3 * z - z**2 + growth * (4 - z)) / z**3,
    )
    weights = [np.exp(centres / 2), *(step * integrand.mean(axis=1) for integrand in integrands)]
    return [(w if np.iscomplexobj(linear) else w.real)[positions].reshape(linear.shape) for w in weights]


class History:
    """The past of a delay equation, constant before the start. The delay must be at least one step."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._states: list[np.ndarray] = []

    def recording(self, stepper: Stepper) -> Stepper:
        """Wrap a stepper, so that it stores each state here before it moves on."""

        def recording_stepper(state: np.ndarray, time: float, step: float) -> np.ndarray:
            self._times.append(time)
            self._states.append(state)
            return stepper(state, time, step)

        return recording_stepper

    def at(self, time: float) -> np.ndarray:
        """Return the state at an earlier time, by Lagrange interpolation between the nearest steps."""
        if time <= self._times[0]:
            return self._states[0]
        centred = bisect.bisect(self._times, time) - HISTORY_POINTS // 2
        first = max(0, min(centred, len(self._times) - HISTORY_POINTS))
        nodes = self._times[first : first + HISTORY_POINTS]
        weights = [math.prod((time - b) / (a - b) for b in nodes if b != a) for a in nodes]
        return np.tensordot(weights, self._states[first : first + HISTORY_POINTS], axes=1)
