"""What tracking did to the steps: the fit that allows for it, and each effect with its size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from symid.inference.choices import DEVIATIONS_FOR_95, FEW, SIGNIFICANT, TEST_LEVEL
from symid.instrument.effect import EffectRecord
from symid.observation.choices import SMALL_SAMPLE
from symid.observation.paths import Events, Steps
from symid.operators.covariance import inverse_of
from symid.prediction.segments import Unpredictable
from symid.printable import percent
from symid.steps.crossings import lost_to_swaps
from symid.steps.likelihood import DIFFUSION, NUGGET, Likelihood, StepFit, maximised

# A law of diffusion has four numbers along each axis, and its checks need several steps for each.
FEWEST_STEPS = 2 * FEW
# A few dozen tests are made of each record, so each has this level.
STEP_TEST_LEVEL = TEST_LEVEL / 50
# The shift of the stage is the mean step of at least so many particles in a frame.
FEWEST_IN_FRAME = 2


def block_sums(values: np.ndarray) -> np.ndarray:
    """Over a dozen successive stretches of the last axis."""
    return np.array([part.sum(axis=-1) for part in np.array_split(values, min(FEW, values.shape[-1]), -1)])


def _variance_of_change(counts: np.ndarray, least: float) -> float:
    """Of the last count less the first, for a random walk of at least this variance, plus short dips.

    The variogram gives both. Its slope has few degrees of freedom, so it is doubled.
    """
    short, long = max(len(counts) // (2 * FEW), 1), max(len(counts) // 4, 2)
    if len(counts) <= 2 * long:
        return np.inf
    dips, both = (np.mean((counts[lag:] - counts[:-lag]) ** 2) for lag in (short, long))
    return float(dips + max(2 * len(counts) * (both - dips) / (long - short), least))


def _is_cut(fit: StepFit, reach: float, events: Events) -> bool:
    """Whether many steps should exceed the longest one, and enough tracks end to account for them."""
    if reach > 2 * SIGNIFICANT * fit.likelihood.steps.sizes.max():
        return False
    every = max(len(fit.logarithms) // SMALL_SAMPLE, 1)
    missing = every * np.sum(1 - fit.likelihood.linked_shares(fit.innovations, reach, every))
    return bool(2 * SIGNIFICANT < missing < 2 * events.ends.sum())


def _has_stage(fit: StepFit) -> bool:
    """Whether the particles of a frame, or of a stretch of frames, move together more or less than by chance.

    They do so less if their mean step was taken off before.
    """
    likelihood, counts = fit.likelihood, fit.likelihood.frame_counts
    if counts.sum() < FEWEST_IN_FRAME * np.count_nonzero(counts) or np.count_nonzero(counts) < 2:
        return False
    scaled = np.zeros((len(fit.parameters), len(likelihood.steps)))
    scaled[:, likelihood.steps.is_counted] = fit.standardised
    sums = np.array(list(map(likelihood.frame_means, scaled))) * counts
    for totals, sizes in ((sums.T, counts), (block_sums(sums), block_sums(counts))):
        squares = np.sum(totals[sizes > 0] ** 2 / sizes[sizes > 0, None])
        chance = chdtrc(len(sums) * (np.count_nonzero(sizes) - 1), squares)
        if chance < STEP_TEST_LEVEL or (
            1 - chance < STEP_TEST_LEVEL and 2 * squares < np.count_nonzero(sizes) * len(sums)
        ):
            return True
    return False


@dataclass(frozen=True, eq=False)
class Tracked:
    """A `fit` with all the effects of tracking that its steps show. A series has only noise and blur.

    If frames were skipped to outlast a memory, `finest` has the steps between all of them.
    """

    fit: StepFit
    events: Events
    is_series: bool
    finest: "Tracked | None" = None

    @staticmethod
    def of(steps: Steps, events: Events, is_series: bool) -> "Tracked":
        """Raises `Unpredictable` for too few steps, or ones that are not random."""
        if len(steps) < FEWEST_STEPS or not steps.sizes.all() or steps.is_counted.sum() < FEWEST_STEPS:
            raise Unpredictable(
                f"A fit of the steps needs {FEWEST_STEPS} of them, away from the edges and along every axis."
            )
        fit, reach = maximised(Likelihood(steps)), float(np.linalg.norm(steps.shifts, axis=0).max())
        if _has_stage(fit):
            fit = maximised(replace(fit.likelihood, has_stage=True), fit.parameters)
        if not is_series and _is_cut(fit, reach, events):
            fit = maximised(replace(fit.likelihood, reach=reach), fit.parameters)
        return Tracked(fit, events, is_series)

    @property
    def steps(self) -> Steps:
        return self.fit.likelihood.steps

    @cached_property
    def cut_share(self) -> float:
        """Of all steps, those that were too long for the linker."""
        if (reach := self.fit.likelihood.reach) == np.inf:
            return 0.0
        return float(1 - 1 / np.mean(1 / self.fit.likelihood.linked_shares(self.fit.innovations, reach)))

    @cached_property
    def swapped_share(self) -> float:
        """Of the mean square step between successive frames, the part that confused links have taken."""
        return 0.0 if self.is_series else lost_to_swaps((self.finest or self).steps)

    @cached_property
    def stage_shifts(self) -> np.ndarray:
        """(axes, frames): the shift that all particles of each frame share, beyond the mean of all frames."""
        likelihood = self.fit.likelihood
        transitions = (likelihood.transition(*pair) for pair in enumerate(self.fit.parameters))
        return np.array([likelihood.frame_means(likelihood.differences(*p)) for p in enumerate(transitions)])

    @cached_property
    def growth(self) -> tuple[float, float]:
        """The net rate at which particles appear away from the edges, and its standard error.

        A broken track ends and starts again, which adds far less to the error than two lone events would.
        """
        lengths, present, ends, starts = (self.finest or self).events
        if not present.any():
            return 0.0, float(1 / lengths.sum())
        net, exposure = starts - ends, present @ lengths
        interval, share = exposure / present.sum(), net.sum() / present.sum()
        excess = np.r_[0, np.cumsum((net - net.sum() * present * lengths / exposure)[present > 0])]
        variance = min(ends.sum() + starts.sum(), _variance_of_change(excess, abs(net.sum()))) + 1
        return float(np.log(max(1 + share, 1 / FEW)) / interval), float(np.sqrt(variance) / exposure)

    def _noise_and_blur(self) -> Iterator[EffectRecord]:
        """Only their net effect on the steps can be told."""
        parameters, count = self.fit.parameters, len(self.fit.parameters)
        nugget, diffusivity = parameters[:, NUGGET].mean(), np.exp(parameters[:, DIFFUSION]).mean()
        variances = np.diag(inverse_of(self.fit.information)).reshape(count, -1)[:, NUGGET]
        if abs(nugget) < SIGNIFICANT * (error := np.sqrt(variances.sum()) / count):
            return
        ends = abs(nugget) + DEVIATIONS_FOR_95 * error * np.array([-1, 0, 1])
        if nugget > 0:
            low, size, high = np.sqrt(ends).tolist()
            subject, unit = ("value", "") if self.is_series else ("place", " in the unit of x")
            text = f"Each {subject} has an error of {size:.2g} ± {(high - low) / 2:.1g}{unit}, net of blur."
            yield EffectRecord("localisation", text, size=size, interval=[low, high])
        else:
            low, size, high = (3 * ends / diffusivity).tolist()
            share = percent(-nugget / (diffusivity * self.steps.interval))
            text = f"Motion blur takes {share} off a step's variance, as an exposure of {size:.2g} would."
            yield EffectRecord("motion blur", text, size=size, interval=[low, high])

    def _losses(self) -> Iterator[EffectRecord]:
        steps, (_, present, ends, starts) = self.steps, self.events
        broken = max(min(ends.sum(), starts.sum()) / max(present.sum(), 1) - self.cut_share, 0)
        if (missed := float(np.mean(steps.spans > 1) + broken)) > TEST_LEVEL / 2:
            text = f"About {percent(missed)} of the particles are missed in the next frame."
            yield EffectRecord("missed detections", text, size=missed)
        if self.cut_share:
            reach = self.fit.likelihood.reach
            text = f"No step beyond {reach:.3g} was linked, which cut {percent(self.cut_share)} of them."
            yield EffectRecord("linker", f"{text} The fit allows for that.", size=reach)
        if self.swapped_share:
            text = f"Swapped links between neighbours lower D by {percent(self.swapped_share)} or more."
            yield EffectRecord("swapped links", text, size=self.swapped_share)
        if near := float(np.mean(steps.is_inside & ~steps.is_counted)):
            text = f"The {percent(near)} of the steps that start near an edge of the view were left out."
            yield EffectRecord("edge of the view", text, size=near)

    def _stage(self) -> Iterator[EffectRecord]:
        if self.fit.likelihood.has_stage:
            size = float(np.sqrt(np.cumsum(self.stage_shifts, axis=1).var(axis=1).sum()))
            text = f"All particles wander together by {size:.2g}, as when a stage drifts. That was removed."
            if (
                np.mean(self.stage_shifts**2 * self.fit.likelihood.frame_counts)
                < np.mean(self.steps.sizes**2) / 2
            ):
                text = "The mean step of each frame had been taken off. The fit allows for that."
            yield EffectRecord("stage drift", text, size=size)

    @property
    def effects(self) -> list[EffectRecord]:
        finest = self.finest or self
        return [*finest._noise_and_blur(), *(() if self.is_series else (*finest._losses(), *self._stage()))]
