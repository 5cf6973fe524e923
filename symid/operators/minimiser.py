"""Levenberg-Marquardt steps in a trust region, for a misfit that comes with its information matrix.

The misfit is a chi-square, or any -2 ln of a likelihood, for which the steps are Fisher's scoring. scipy's
least_squares takes only sums of squares under fixed weights, and decomposes the whole Jacobian where its
Gram matrix is enough. See J. Nocedal and S. J. Wright, Numerical Optimization (2006), chapters 4 and 10.
"""

from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

# The unknowns are scaled so that 1 is a large change. These are the first and the longest step in any of
# them, and one so short that the errors of the misfit itself rule it.
FIRST_RADIUS, LARGEST_RADIUS, SMALLEST_RADIUS = 1.0, 3.0, 1e-5
# An unknown that the data leaves open gets this deviation, in units of its own size.
OPEN_DEVIATION = 10.0
# Sensitivities have four good digits, so a smaller relative eigenvalue of their Gram is none at all.
NULL_EIGENVALUE = 1e-9


def _damped(information: np.ndarray, gradient: np.ndarray, radius: float) -> np.ndarray:
    """The least damped step within the radius."""
    values, axes = np.linalg.eigh(information)
    damping = max(OPEN_DEVIATION**-2, NULL_EIGENVALUE * values.max(initial=0) / 10)
    while abs(step := axes @ (gradient @ axes / (values.clip(0) + damping))).max(initial=0) > radius:
        damping *= 1.5
    return step


class Expansion(NamedTuple):
    """A misfit that a step s lowers by s @ (2 * gradient - information @ s).

    Attributes:
        enough: A smaller fall is not worth a step.
        room: The least and the largest step in each unknown.
        is_steady: Whether the weights of the misfit have settled.
    """

    information: np.ndarray
    gradient: np.ndarray
    enough: float
    room: tuple[np.ndarray | float, np.ndarray | float] = (-np.inf, np.inf)
    is_steady: bool = True

    def fall(self, step: np.ndarray) -> float:
        return float(step @ (2 * self.gradient - self.information @ step))

    def step(self, radius: float) -> np.ndarray:
        """The damped step that moves no unknown by more than the radius, nor beyond its room.

        The first unknown to reach a bound is held there, and the others are solved for again. A step that was
        merely clipped could raise the misfit.
        """
        gradient, (low, high), step = self.gradient, self.room, np.zeros(len(self.gradient))
        is_free = ~((low >= 0) & (gradient < 0) | (high <= 0) & (gradient > 0))
        while True:
            pull = (gradient - self.information @ np.where(is_free, 0, step))[is_free]
            step[is_free] = _damped(self.information[np.ix_(is_free, is_free)], pull, radius)
            clipped = np.clip(step, low, high)
            if not len(beyond := np.flatnonzero(abs(step) > abs(clipped))):
                return step
            first = beyond[np.argmin(clipped[beyond] / step[beyond])]
            step[first], is_free[first] = clipped[first], False


class Point(Protocol):
    """Values of the unknowns, with what is needed to improve them."""

    def expanded(self) -> tuple[Self, Expansion]:
        """The same values under any weights that their residuals ask for, and the misfit about them."""

    def moved(self, step: np.ndarray) -> tuple[Self, float]:
        """The point after a step, and the fall of the misfit. That is -inf where the misfit has no value."""


SomePoint = TypeVar("SomePoint", bound=Point)


def minimise(point: SomePoint, most_steps: int) -> tuple[SomePoint, bool]:
    """The best point within so many steps, and whether a further one would gain nothing that matters."""
    radius = FIRST_RADIUS
    for _ in range(most_steps):
        point, misfit = point.expanded()
        step, enough = misfit.step(radius), misfit.enough
        remaining, promised = misfit.fall(misfit.step(LARGEST_RADIUS)), misfit.fall(step)
        if remaining < enough and not misfit.is_steady:
            continue
        if remaining < enough or radius < SMALLEST_RADIUS or promised < enough / 10:
            # A gain within the scatter of a chi-square may be lost in the misfit's own errors.
            return point, bool(remaining < max(enough, np.sqrt(len(step))))
        trial, gain = point.moved(step)
        point, length = trial if gain > 0 else point, abs(step).max()
        if not gain >= promised / 4:
            radius = length / 3
        elif gain > promised / 2:
            radius = min(max(radius, 2 * length), LARGEST_RADIUS)
    return point, False
