"""Exponential time differencing for dv/dt = L v + N(t, v) with a diagonal L.

The scheme is Krogstad's (2005), of fourth order. Its error is estimated by step doubling: the embedded
estimates of library integrators compare two values of N at one time, and so see neither a forcing
nor a fast linear oscillation.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import ceil, factorial

import numpy as np

from symid.operators.rounding import ROUNDING
from symid.simulation.choices import SAFETY, step_factor
from symid.simulation.fourier import FourierModes

# Below |z| = 1/2 the closed forms of the phi functions cancel; 12 Taylor terms reach rounding error.
_SERIES_RADIUS, _SERIES_TERMS = 0.5, 12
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

Remainder = Callable[[float, np.ndarray], np.ndarray]


def phi_functions(z: np.ndarray) -> list[np.ndarray]:
    """Return [phi_0, ..., phi_3], where phi_0 = exp(z) and phi_(k+1) = (phi_k - 1/k!) / z."""
    small = np.abs(z) < _SERIES_RADIUS
    divisor, near = np.where(small, 1, z), z[small]
    phis = [np.exp(z)]
    for order in range(3):
        phis.append((phis[-1] - 1 / factorial(order)) / divisor)
    series = np.polyval([1 / factorial(power + 3) for power in reversed(range(_SERIES_TERMS))], near)
    for order in (3, 2, 1):
        phis[order][small] = series
        series = near * series + 1 / factorial(order - 1)
    return phis


class Krogstad:
    """Krogstad's exponential Runge-Kutta step, with its coefficients for one step size."""

    def __init__(self, diagonal: np.ndarray, size: float) -> None:
        self.size = size
        self._half, half1, half2, _ = phi_functions(diagonal * size / 2)
        self._whole, phi1, phi2, phi3 = phi_functions(diagonal * size)
        self._stages = size * half1 / 2, size * half2, size * phi1, 2 * size * phi2
        self._weights = size * (2 * phi2 - 4 * phi3), size * (4 * phi3 - phi2)

    def __call__(self, remainder: Remainder, time: float, state: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Return the state after the step, given the remainder `first` at its start."""
        midway = self._half * state + self._stages[0] * first
        second = remainder(time + self.size / 2, midway) - first
        third = remainder(time + self.size / 2, midway + self._stages[1] * second) - first
        euler = self._whole * state + self._stages[2] * first
        fourth = remainder(time + self.size, euler + self._stages[3] * third) - first
        return euler + self._weights[0] * (second + third) + self._weights[1] * fourth


def exponential_steps(
    ode: FourierModes, times: np.ndarray, tolerance: float, shortest: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield (time, spectra) after each step, landing on all of `times`; stop if a step must be too short."""
    scheme = lru_cache(_CACHED_SIZES)(lambda size: Krogstad(ode.diagonal, size))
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
