"""The Runge-Kutta-Chebyshev method of second order (Sommeijer, Shampine and Verwer 1997), as a scipy solver.

It is explicit, yet s stages are stable for decay rates up to 0.65 s**2 per step. So diffusion in two
or three dimensions needs no factorisation, whose fill-in would rule both time and memory.
"""

from collections.abc import Callable
from functools import cache
from math import ceil, sqrt

import numpy as np
from scipy.integrate import OdeSolver
from scipy.interpolate import CubicHermiteSpline

from symid.simulation.choices import step_factor

# The usual damping, which keeps the stability region from touching the real axis, and the squared
# stages that it needs for each unit of step * decay rate.
_DAMPING, _STAGE_COST = 2 / 13, 1.54
# Rounding error grows with the square of the stage count.
_MOST_STAGES = 250
# Steps between two estimates of the fastest decay rate, which is raised to cover its drift.
_RADIUS_LIFE, _RADIUS_MARGIN = 10, 1.1
# In spacings of the floats at the present time. Rounding would undo the shortening of a shorter step.
_SHORTEST_STEP = 10

Rate = Callable[[float, np.ndarray], np.ndarray]


def stage_count(reach: float) -> int:
    """Return the fewest stages of a stable step, whose size times the fastest decay rate is `reach`."""
    return max(2, ceil(sqrt(1 + _STAGE_COST * reach)))


def chebyshev_step(
    rate: Rate, time: float, state: np.ndarray, first: np.ndarray, size: float, stages: int
) -> np.ndarray:
    """Return the state after one step, given the rate `first` at its start."""
    opening, recurrence = _coefficients(stages)
    # In changes from `state`, the three-term recurrence needs one array operation less.
    older, change = np.zeros_like(state), opening * size * first
    for last, before, new, start, moment in recurrence:
        slope = rate(time + moment * size, state + change)
        older, change = change, last * change + before * older + (new * size) * slope + (start * size) * first
    return state + change


@cache
def _coefficients(stages: int) -> tuple[float, list[tuple[float, ...]]]:
    """Return the weight of the first stage, and the recurrence's weights and time for each later one."""
    w0 = 1 + _DAMPING / stages**2
    value, slope, bend = [1.0, w0], [0.0, 1.0], [0.0, 0.0]  # T_j and its derivatives at w0
    for _ in range(2, stages + 1):
        bend.append(2 * w0 * bend[-1] + 4 * slope[-1] - bend[-2])
        slope.append(2 * w0 * slope[-1] + 2 * value[-1] - slope[-2])
        value.append(2 * w0 * value[-1] - value[-2])
    w1 = slope[-1] / bend[-1]
    b = [bend[max(j, 2)] / slope[max(j, 2)] ** 2 for j in range(stages + 1)]
    recurrence: list[tuple[float, ...]] = []
    for j in range(2, stages + 1):
        new = 2 * w1 * b[j] / b[j - 1]
        start = -(1 - b[j - 1] * value[j - 1]) * new
        recurrence.append(
            (2 * w0 * b[j] / b[j - 1], -b[j] / b[j - 2], new, start, w1 * b[j - 1] * slope[j - 1])
        )
    return b[1] * w1, recurrence


class Chebyshev(OdeSolver):
    """Adaptive RKC steps, for a Jacobian with eigenvalues near the real axis and within `radius(t, y)`."""

    def __init__(
        self,
        fun: Rate,
        t0: float,
        y0: np.ndarray,
        t_bound: float,
        *,
        radius: Callable[[float, np.ndarray], float],
        rtol: float,
        atol: np.ndarray,
        max_step: float,
    ) -> None:
        super().__init__(fun, t0, y0, t_bound, vectorized=False)
        self._estimate_radius, self._rtol, self._atol, self._max_step = radius, rtol, atol, max_step
        self._radius, self._age = _RADIUS_MARGIN * radius(t0, y0), 0
        self._rate = self.fun(t0, y0)
        self._wanted = 1 / self._radius
        self._before = y0, self._rate

    def _step_impl(self) -> tuple[bool, str | None]:
        time, state, first = self.t, self.y, self._rate  # type: ignore[has-type]
        while True:
            if self._age >= _RADIUS_LIFE:
                self._radius, self._age = _RADIUS_MARGIN * self._estimate_radius(time, state), 0
            longest = _MOST_STAGES**2 / (_STAGE_COST * self._radius)
            size = min(self._wanted, self._max_step, longest)
            if not size > _SHORTEST_STEP * np.spacing(abs(time)):
                return False, self.TOO_SMALL_STEP
            end = min(time + size, self.t_bound)
            size = end - time
            stages = stage_count(size * self._radius)
            reached = chebyshev_step(self.fun, time, state, first, size, stages)
            last = self.fun(end, reached)
            # The defect of the trapezoidal rule, scaled to this method's leading error term.
            defect = 0.8 * (state - reached) + 0.4 * size * (first + last)
            error = np.sqrt(np.mean((defect / (self._atol + self._rtol * np.abs(state))) ** 2))
            self._wanted = size * step_factor(error, 3)
            self._age += 1 if error <= 1 else _RADIUS_LIFE
            if error <= 1:
                self._before, self.t, self.y, self._rate = (state, first), end, reached, last
                return True, None

    def _dense_output_impl(self) -> CubicHermiteSpline:
        values, rates = np.stack([self._before, (self.y, self._rate)], axis=-1)
        return CubicHermiteSpline([self.t_old, self.t], values, rates, axis=1)
