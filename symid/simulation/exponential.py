"""Exponential time differencing for dv/dt = L v + N(t, v) with a diagonal L.

The scheme is that of S. Krogstad, J. Comput. Phys. 203, 75 (2005), of fourth order. Its error is estimated
by step doubling: the embedded estimates of library integrators compare two values of N at one time, and so
see neither a forcing nor a fast linear oscillation.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import ceil, factorial
from typing import Any

import numpy as np

from symid.operators.rounding import ROUNDING
from symid.simulation.choices import SAFETY, step_factor
from symid.simulation.fourier import FourierModes

# Below |z| = 1/2 the closed forms of the phi functions cancel; 12 Taylor terms reach rounding error.
_SERIES_RADIUS, TAYLOR_TERMS = 0.5, 12
# The error of one step grows as this power of its size.
_ERROR_POWER = 5
# Two half steps of a fourth-order scheme differ from one whole step by 15 times their error.
_DOUBLING_GAIN = 15
# A step is lengthened only by at least this factor, so that its coefficients are mostly reused.
_WORTHWHILE_GROWTH = 1.3
# Where one step between outputs is well within the tolerance, this many more go unchecked.
_TRUSTED_STEPS = 3
# Sets of coefficients that are kept: the whole and half steps of the last three sizes.
_CACHED_SIZES = 6

Remainder = Callable[[Any, np.ndarray], np.ndarray]
Phis = Sequence[np.ndarray]


def phi_functions(z: np.ndarray) -> list[np.ndarray]:
    """Return [phi_0, ..., phi_3], where phi_0 = exp(z) and phi_(k+1) = (phi_k - 1/k!) / z."""
    small = np.abs(z) < _SERIES_RADIUS
    divisor, near = np.where(small, 1, z), z[small]
    phis = [np.exp(z)]
    for order in range(3):
        phis.append((phis[-1] - 1 / factorial(order)) / divisor)
    series = np.polyval([1 / factorial(power + 3) for power in reversed(range(TAYLOR_TERMS))], near)
    for order in (3, 2, 1):
        phis[order][small] = series
        series = near * series + 1 / factorial(order - 1)
    return phis


class Krogstad:
    """An exponential Runge-Kutta step of this `size`, from the phi functions of `half` and the `whole` of it.

    `apply` multiplies a state by one of those functions.

    Attributes:
        propagator: exp(size L).
        constant, ramp: The responses over the step to a forcing that is 1, and that grows from 0 to 1.
    """

    def __init__(self, half: Phis, whole: Phis, size: float, apply: Callable = np.multiply) -> None:
        self.size, self._apply, (self.propagator, first, second, third) = size, apply, whole
        self.constant, self.ramp = size * first, size * second
        self._half = half[0], size / 2 * half[1], size * half[2]
        self._weights = size * (2 * second - 4 * third), size * (4 * third - second)

    @staticmethod
    def of_diagonal(diagonal: np.ndarray, size: float) -> "Krogstad":
        return Krogstad(phi_functions(diagonal * size / 2), phi_functions(diagonal * size), size)

    def advance(self, remainder: Remainder, time: Any, state: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Return the state after the step, given the remainder `first` at its start."""
        apply, middle = self._apply, time + self.size / 2
        midway = apply(self._half[0], state) + apply(self._half[1], first)
        second = remainder(middle, midway) - first
        third = remainder(middle, midway + apply(self._half[2], second)) - first
        euler = apply(self.propagator, state) + apply(self.constant, first)
        fourth = remainder(time + self.size, euler + 2 * apply(self.ramp, third)) - first
        return euler + apply(self._weights[0], second + third) + apply(self._weights[1], fourth)


def exponential_steps(
    ode: FourierModes, times: np.ndarray, tolerance: float, shortest: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield (time, spectra) after each step, landing on all of `times`; stop if a step must be too short."""
    scheme = lru_cache(_CACHED_SIZES)(lambda size: Krogstad.of_diagonal(ode.diagonal, size).advance)
    time, state, trusted = ode.problem.start, ode.initial, 0
    # By Parseval's theorem, this is the norm of the spectrum of a field of typical size.
    scales = ode.problem.scales(times[-1] - time) * np.prod(ode.problem.shape)
    wanted = float(times[0] - time)
    for target in times.tolist():
        while time < target:
            count = ceil((target - time) / wanted * (1 - ROUNDING))  # rounding must not add a step
            size = float(f"{(target - time) / count:.10e}")  # nor miss the cache
            first = ode.remainder(time, state)
            reached = whole = scheme(size)(ode.remainder, time, state, first)
            if trusted and count == 1 and np.isfinite(whole).all():
                trusted -= 1
            else:
                midway = scheme(size / 2)(ode.remainder, time, state, first)
                middle = time + size / 2
                reached = scheme(size / 2)(ode.remainder, middle, midway, ode.remainder(middle, midway))
                sizes = np.maximum(_norms(state), scales)
                error = float(np.max(_norms(reached - whole) / sizes)) / (_DOUBLING_GAIN * tolerance)
                trusted = (
                    _TRUSTED_STEPS if count == 1 and error * _DOUBLING_GAIN < SAFETY**_ERROR_POWER else 0
                )
                following = size * step_factor(error, _ERROR_POWER)
                wanted = wanted if error <= 1 and following <= _WORTHWHILE_GROWTH * wanted else following
                if wanted < shortest:
                    return
                if not error <= 1:
                    continue
                reached = ode.enforce_real(reached)
            time, state = (target if count == 1 else time + size), reached
            yield time, state


def _norms(spectra: np.ndarray) -> np.ndarray:
    return np.array([np.vdot(spectrum, spectrum).real for spectrum in spectra]) ** 0.5
