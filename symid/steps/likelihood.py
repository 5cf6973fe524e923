"""The exact likelihood of steps under a linear drift, diffusion, and the errors of tracking.

Along each axis, dx = (v - k x) dt + √(2D) dW, with x measured from the centre of the data. A detection y is x
plus white noise of variance η. A mean over an exposure acts as a negative η. With φ = exp(-k Δt), the
differences y' - φ y have a tridiagonal covariance, whose Cholesky factor gives each step's innovation.
See A. J. Berglund, Phys. Rev. E 82, 011917 (2010).
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import exprel, ndtr

from symid.inference.choices import FORWARD_DIFFERENCE, MAX_ITERATIONS
from symid.observation.paths import Steps
from symid.operators.covariance import inverse_of
from symid.operators.minimiser import Expansion, minimise
from symid.prediction.choices import CONVERGED_GAIN
from symid.prediction.segments import Unpredictable

# The places of an axis's parameters: log D, v, k and η.
DIFFUSION, VELOCITY, STIFFNESS, NUGGET = range(4)
# No step that was linked had a smaller chance of it.
LEAST_SHARE = 1e-4


class Transition(NamedTuple):
    """A step along one axis is `drift` - `loss` * x, plus noise of the covariance L diag(variances) L'.

    L has ones on its diagonal and the `couplings` below. x is the start, from the centre.
    """

    drift: np.ndarray
    loss: np.ndarray
    couplings: np.ndarray
    variances: np.ndarray


def solve_bidiagonal(below: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The z with z[i] + below[i - 1] z[i - 1] = values[i]."""
    bands = np.ones((2, len(values)), order="F")
    bands[1, :-1] = below
    return lapack.dtbtrs(bands, values[:, None], uplo="L", diag="U")[0][:, 0]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Of the steps that count.

    Attributes:
        reach: The longest step that the linker made. The likelihood is given that each was within it.
        has_stage: Whether all particles of a frame share a shift, beyond the mean of all frames.
    """

    steps: Steps
    reach: float = np.inf
    has_stage: bool = False

    @cached_property
    def _lengths(self) -> tuple[np.ndarray, np.ndarray]:
        lengths, places = np.unique(self.steps.lengths, return_inverse=True)
        return lengths, places

    @cached_property
    def offsets(self) -> np.ndarray:
        """(axes, steps): the starts, from the centre."""
        return self.steps.starts - self.steps.centres[:, None]

    @cached_property
    def _spreads(self) -> np.ndarray:
        return np.maximum(self.offsets.std(axis=1), self.steps.sizes / 2)

    @cached_property
    def _counted(self) -> np.ndarray | slice:
        return slice(None) if self.steps.is_counted.all() else np.flatnonzero(self.steps.is_counted)

    def transition(self, axis: int, parameters: np.ndarray) -> Transition:
        """Raises `LinAlgError` if no covariance has these parameters."""
        (lengths, places), is_first = self._lengths, self.steps.is_first
        log_diffusivity, velocity, stiffness, nugget = parameters
        kept = np.exp(-stiffness * lengths)
        kicks = 2 * np.exp(log_diffusivity) * lengths * exprel(-2 * stiffness * lengths)
        diagonal, loss = (kicks + nugget * (1 + kept**2))[places], (1 - kept)[places]
        below = -nugget * kept[places[1:]] * ~is_first[1:]
        # A first detection far from the centre is likely to owe some of that to its own error.
        shares = nugget / self._spreads[axis] ** 2 * (1 - loss[is_first])
        diagonal[is_first] -= shares * nugget * (1 - loss[is_first])
        loss[is_first] += shares
        variances, couplings, failure = lapack.dpttrf(diagonal, below)
        if failure:
            raise np.linalg.LinAlgError
        return Transition(
            (velocity * lengths * exprel(-stiffness * lengths))[places], loss, couplings, variances
        )

    @cached_property
    def _in_frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The counted steps of one frame, and their number in each frame."""
        chosen = np.flatnonzero(self.steps.is_counted & (self.steps.spans == 1))
        return chosen, np.bincount(self.steps.frames[0, chosen], minlength=self.steps.frames.max())

    @property
    def frame_counts(self) -> np.ndarray:
        return self._in_frames[1]

    def differences(self, axis: int, transition: Transition) -> np.ndarray:
        return self.steps.shifts[axis] + transition.loss * self.offsets[axis] - transition.drift

    def frame_means(self, values: np.ndarray) -> np.ndarray:
        """For each frame, the mean of its steps' values less that of all frames. It is zero with no step."""
        chosen, counts = self._in_frames
        sums = np.bincount(
            self.steps.frames[0, chosen],
            values[chosen] - values[chosen].sum() / max(len(chosen), 1),
            len(counts),
        )
        return sums / np.maximum(counts, 1)

    def innovations(self, axis: int, parameters: np.ndarray) -> np.ndarray:
        """(2, counted steps): the error of each one's prediction from its track's past, and its variance."""
        transition = self.transition(axis, parameters)
        differences, variances = self.differences(axis, transition), transition.variances
        if self.has_stage:
            stage = np.cumsum(np.r_[0, self.frame_means(differences)])
            differences -= np.diff(stage[self.steps.frames], axis=0)[0]
            variances = variances * (1 - np.count_nonzero(self.frame_counts) / self.frame_counts.sum())
        return np.array([solve_bidiagonal(transition.couplings, differences), variances])[:, self._counted]

    def linked_shares(self, innovations: np.ndarray, reach: float, every: int = 1) -> np.ndarray:
        """The chance that a step lies within a reach, from the innovations (axes, 2, counted steps)."""
        shifts, innovations = self.steps.shifts[:, self._counted][:, ::every], innovations[..., ::every]
        means, deviations = shifts - innovations[:, 0], np.sqrt(innovations[:, 1])
        # The wider axis is integrated by quadrature, and the narrower one exactly.
        narrow, wide = np.argsort(self.steps.sizes)[[0, -1]]

        def within(half: float) -> np.ndarray:
            return ndtr((half - means[narrow]) / deviations[narrow]) - ndtr(
                (-half - means[narrow]) / deviations[narrow]
            )

        if len(means) == 1:
            return within(reach)
        # Over the angle, the midpoint rule converges faster than any power. Opposite chords are equal.
        count, total = int(3 + 1.5 * reach / self.steps.sizes[wide]), np.zeros(means.shape[1])
        for angle in (np.arange(count) + 0.5) * np.pi / (2 * count):
            half, across = reach * np.cos(angle), reach * np.sin(angle) * np.array([[1], [-1]])
            total += (
                half
                * within(half)
                * np.exp(-(((across - means[wide]) / deviations[wide]) ** 2) / 2).sum(axis=0)
            )
        return total * np.sqrt(np.pi / 8) / (count * deviations[wide])

    def logarithms(self, innovations: np.ndarray) -> np.ndarray:
        """The log likelihood of each counted step."""
        plain = -np.sum(innovations[:, 0] ** 2 / innovations[:, 1] + np.log(innovations[:, 1]), axis=0) / 2
        if self.reach == np.inf:
            return plain
        # A share that has lost its digits would pass for a huge likelihood.
        return plain - np.log(self.linked_shares(innovations, self.reach).clip(LEAST_SHARE))

    @cached_property
    def sizes(self) -> np.ndarray:
        """(axes, 4): of each parameter, the change that alters a step by about its own size."""
        sizes, interval = self.steps.sizes, self.steps.interval
        return np.transpose([sizes / sizes, sizes / interval, sizes / self._spreads / interval, sizes**2])

    def start(self) -> np.ndarray:
        """(axes, 4): by regression of the steps on their starts, with no noise."""
        rows, lengths = [], self.steps.lengths
        for shifts, offsets, size in zip(self.steps.shifts, self.offsets, self.steps.sizes, strict=True):
            design = np.transpose([lengths, -lengths * offsets / size])
            velocity, slope = solution = np.linalg.lstsq(design, shifts)[0]
            variance = (
                np.mean((shifts - design @ solution) ** 2 / lengths)
                + (FORWARD_DIFFERENCE * size) ** 2 / lengths.mean()
            )
            rows.append([np.log(variance / 2), velocity, slope / size, 0.0])
        return np.array(rows)


@dataclass(frozen=True, eq=False)
class StepFit:
    """A likelihood at these `parameters` (axes, 4)."""

    likelihood: Likelihood
    parameters: np.ndarray

    @cached_property
    def innovations(self) -> np.ndarray:
        """(axes, 2, counted steps)."""
        return np.array([self.likelihood.innovations(*pair) for pair in enumerate(self.parameters)])

    @cached_property
    def logarithms(self) -> np.ndarray:
        return self.likelihood.logarithms(self.innovations)

    @cached_property
    def _linearised(self) -> tuple[np.ndarray, np.ndarray]:
        likelihood, count = self.likelihood, self.parameters.shape[1]
        scores, information = (
            np.empty((self.parameters.size, len(self.logarithms))),
            np.eye(self.parameters.size),
        )
        for axis, (errors, variances) in enumerate(self.innovations):
            steps, block = (
                FORWARD_DIFFERENCE * likelihood.sizes[axis],
                slice(count * axis, count * (axis + 1)),
            )
            moved = np.array(
                [likelihood.innovations(axis, self.parameters[axis] + step) for step in np.diag(steps)]
            )
            slopes = (moved[:, 0] - errors) / np.sqrt(variances) / steps[:, None]
            growths = (moved[:, 1] / variances - 1) / steps[:, None]
            information[block, block] = slopes @ slopes.T + growths @ growths.T / 2
            scores[block] = growths * (errors**2 / variances - 1) / 2 - slopes * (errors / np.sqrt(variances))
            for place, other in enumerate(moved if likelihood.reach < np.inf else ()):
                changed = np.concatenate([self.innovations[:axis], other[None], self.innovations[axis + 1 :]])
                scores[count * axis + place] = (likelihood.logarithms(changed) - self.logarithms) / steps[
                    place
                ]
        # Cut steps hold less information than Fisher's formula for whole ones gives.
        return scores, scores @ scores.T if likelihood.reach < np.inf else information

    @property
    def scores(self) -> np.ndarray:
        """(axes * 4, counted steps): the derivatives of each log likelihood."""
        return self._linearised[0]

    @property
    def information(self) -> np.ndarray:
        return self._linearised[1]

    def expanded(self) -> tuple["StepFit", Expansion]:
        sizes = self.likelihood.sizes.ravel()
        information = self.information * np.outer(sizes, sizes)
        return self, Expansion(information, sizes * self.scores.sum(axis=1), CONVERGED_GAIN)

    def moved(self, step: np.ndarray) -> tuple["StepFit", float]:
        sizes = self.likelihood.sizes
        with suppress(np.linalg.LinAlgError):
            trial = StepFit(self.likelihood, self.parameters + sizes * step.reshape(sizes.shape))
            return trial, 2 * (trial.logarithms.sum() - self.logarithms.sum())
        return self, -np.inf

    @property
    def gain(self) -> float:
        """The fall of the chi-square that a further step promises."""
        score = self.scores.sum(axis=1)
        return float(score @ inverse_of(self.information) @ score)

    @cached_property
    def standardised(self) -> np.ndarray:
        """(axes, counted steps): the innovations less any mean that the linker gives them, at unit size."""
        deviations = np.sqrt(self.innovations[:, 1])
        ratios = self.innovations[:, 0] / deviations
        for axis in range(len(ratios) * (self.likelihood.reach < np.inf)):
            moved = self.innovations.copy()
            moved[axis, 0] -= FORWARD_DIFFERENCE * deviations[axis]
            ratios[axis] = (self.likelihood.logarithms(moved) - self.logarithms) / FORWARD_DIFFERENCE
        return ratios / np.sqrt(np.mean(ratios**2, axis=1, keepdims=True))


@np.errstate(all="ignore")
def maximised(likelihood: Likelihood, start: np.ndarray | None = None) -> StepFit:
    """By Fisher's scoring. Raises `Unpredictable` for steps that are not random."""
    with suppress(np.linalg.LinAlgError, ValueError):
        fit = minimise(StepFit(likelihood, likelihood.start() if start is None else start), MAX_ITERATIONS)[0]
        if np.isfinite(fit.gain):
            return fit
    raise Unpredictable("The steps are not those of a random walk.")
