"""The Kalman filter and smoother of a linear model, for several right-hand sides at once.

    x[k + 1] = transitions[k] x[k] + drives[k] + w[k],    y[k] = designs[k] x[k] + e[k]

The e[k] are white with unit variance. See J. Durbin and S. J. Koopman, Time Series Analysis by State Space
Methods (2nd edition, 2012): chapter 4, and section 6.2 for regression effects as further columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np
from scipy.linalg import lapack

from symid.prediction.kronecker import apply

# A gain is steady once the innovations' deviations change by less than this share from frame to frame.
STEADY = 1e-5
# Frames under one gain are filtered in blocks of at most so many, which bounds the memory.
LONGEST_BLOCK = 256

# For a slice of frames, an array (frames, columns, size).
ByFrames = Callable[[slice], np.ndarray]


def linear_recurrence(matrix: np.ndarray, first: np.ndarray, drives: np.ndarray) -> np.ndarray:
    """All x[0], ..., x[n] of x[k + 1] = matrix x[k] + drives[k], in about 3 sqrt(n) products.

    `first` is (columns, size), and `drives` is (n, columns, size).
    """
    count, length = len(drives), isqrt(len(drives)) + 1
    padded = np.zeros((length * length, *first.shape))
    padded[:count] = drives
    blocks = padded.reshape(length, length, *first.shape).swapaxes(0, 1)
    forced = np.zeros_like(blocks[0])
    for drive in blocks:
        forced = apply(matrix, forced) + drive
    starts, power = [first], np.linalg.matrix_power(matrix, length)
    for end in forced[:-1]:
        starts.append(starts[-1] @ power.T + end)
    states = np.array(starts)
    for drive in blocks:
        drive[...], states = states, apply(matrix, states) + drive
    return padded[: count + 1]


@dataclass(eq=False)
class Gain:
    """The filter at one frame, or at all of a block of `frames`.

    Attributes:
        covariance: Of the state, given the earlier frames.
        whitener: The inverse Cholesky factor of the innovations' covariance.
        update: The change of the state for a unit of each whitened innovation.
    """

    frames: slice
    design: np.ndarray
    transition: np.ndarray
    covariance: np.ndarray
    whitener: np.ndarray
    update: np.ndarray

    @property
    def count(self) -> int:
        return self.frames.stop - self.frames.start

    @cached_property
    def closed_loop(self) -> np.ndarray:
        return self.transition - self.transition @ self.update @ self.whitener @ self.design


class KalmanFilter:
    """The gains for these matrices, one of each for every frame. They do not depend on the data.

    The first state has this `covariance`. Only the entries `carried` pass from step to step, and each
    step adds the covariance `noise`. Where the same arrays repeat, the gain is held once it is steady.
    Raises `LinAlgError` if the covariance overflows.
    """

    def __init__(
        self,
        designs: Sequence[np.ndarray],
        transitions: Sequence[np.ndarray],
        carried: np.ndarray,
        covariance: np.ndarray,
        noise: np.ndarray,
    ) -> None:
        self.gains: list[Gain] = []
        # Without a floor, the variance of a damped mode becomes subnormal, which is many times slower.
        noise = noise + np.finfo(float).eps ** 2 * np.diag(covariance.diagonal())
        is_steady, before, mask = False, None, carried[:, None].astype(float)
        for frame, pair in enumerate(zip(designs, transitions, strict=True)):
            repeats = before is not None and pair[0] is before[0] and pair[1] is before[1]
            if repeats and is_steady:
                last = self.gains[-1]
                if last.count < LONGEST_BLOCK:
                    last.frames = slice(last.frames.start, frame + 1)
                else:
                    self.gains.append(
                        Gain(
                            slice(frame, frame + 1),
                            *pair[:1],
                            last.transition,
                            last.covariance,
                            last.whitener,
                            last.update,
                        )
                    )
                continue
            design, transition = pair[0], self.gains[-1].transition if repeats else pair[1] * mask
            cross = design @ covariance
            innovation = cross @ design.T
            innovation.flat[:: len(design) + 1] += 1
            factor, failure = lapack.dpotrf(innovation, lower=True)
            if failure or not np.isfinite(factor.diagonal()).all():
                raise np.linalg.LinAlgError("The covariance of the innovations is not positive.")
            # A frame without any sample only carries the covariance on.
            whitener = lapack.dtrtri(factor, lower=True)[0] if factor.size else factor
            update = (whitener @ cross).T
            is_steady = (
                bool(repeats and factor.size)
                and abs(factor.diagonal() * self.gains[-1].whitener.diagonal() - 1).max() < STEADY
            )
            self.gains.append(Gain(slice(frame, frame + 1), design, transition, covariance, whitener, update))
            covariance = transition @ (covariance - update @ update.T) @ transition.T + noise
            covariance, before = (covariance + covariance.T) / 2, pair

    @property
    def log_determinant(self) -> float:
        """Of the covariance of all observations."""
        return -2 * float(sum(gain.count * np.log(gain.whitener.diagonal()).sum() for gain in self.gains))

    def run(
        self, first: np.ndarray, observations: ByFrames, drives: ByFrames
    ) -> Iterator[tuple[Gain, np.ndarray, np.ndarray]]:
        """Yield each gain with the predicted states and the whitened innovations of its frames.

        `first` (columns, size) is the mean of the first state. Both results are (frames, columns, ...).
        """
        state = first
        for gain in self.gains:
            observed, drive = observations(gain.frames), drives(gain.frames)
            if gain.count == 1:
                innovation = (observed[0] - state @ gain.design.T) @ gain.whitener.T
                yield gain, state[None], innovation[None]
                state = (state + innovation @ gain.update.T) @ gain.transition.T + drive[0]
            else:
                drive = drive + apply(gain.transition @ gain.update @ gain.whitener, observed)
                states = linear_recurrence(gain.closed_loop, state, drive)
                yield gain, states[:-1], apply(gain.whitener, observed - apply(gain.design, states[:-1]))
                state = states[-1]

    def smooth(self, first: np.ndarray, observations: ByFrames, drives: ByFrames) -> np.ndarray:
        """The mean of every state given all observations, of shape (frames, columns, size)."""
        adjoint, smoothed = np.zeros_like(first), []
        for gain, states, innovations in reversed(list(self.run(first, observations, drives))):
            if gain.count == 1:
                adjoint = adjoint @ gain.transition
                adjoint = adjoint + (innovations[0] - adjoint @ gain.update) @ gain.whitener @ gain.design
                smoothed.append(states + adjoint @ gain.covariance)
            else:
                drive = apply((gain.whitener @ gain.design).T, innovations[::-1])
                adjoints = linear_recurrence(gain.closed_loop.T, adjoint, drive)[:0:-1]
                smoothed.append(states + apply(gain.covariance, adjoints))
                adjoint = adjoints[0]
        return np.concatenate(smoothed[::-1])
