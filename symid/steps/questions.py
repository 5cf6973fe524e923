"""Score tests on the innovations: whether one linear law holds for all places, times and particles."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from symid.inference.choices import (
    LARGEST_ARTEFACT,
    LEVEL_UNCERTAINTY,
    ROUGH_SHARE,
    SIGNIFICANT,
    TEST_LEVEL,
)
from symid.inference.verdict import Check, Criterion
from symid.observation.paths import Events, Steps
from symid.prediction.segments import Unpredictable
from symid.printable import percent
from symid.steps.likelihood import DIFFUSION, STIFFNESS, VELOCITY, StepFit
from symid.steps.tracking import STEP_TEST_LEVEL, Tracked, block_sums

# The steps are grouped by so many places and stretches of time, if each group then has so many steps.
PLACES, STRETCHES, STEPS_IN_GROUP = 16, 4, 50
# Each innovation is compared with so many earlier ones.
LAGS = 8
# A memory is outlasted by steps over so many frames.
STRIDES = (2, 4, 8)
# Beyond this share of cut steps, the diffusivity hangs on the steps being exactly Gaussian.
MOST_CUT = 0.25
# Beads of one nominal size differ by less than this in their diffusivities.
MOST_DISPERSITY = 0.25

DRIFT = Criterion("linear-drift", "approximate", "The drift is linear in the place, and steady.")
DIFFUSIVITY = Criterion(
    "even-diffusivity", "approximate", "The diffusivity is the same at all places and times."
)
GROWTH = Criterion("even-growth", "approximate", "Particles appear or vanish at a steady rate.")
MEMORY = Criterion("white-residual", "approximate", "No step depends on earlier ones, but by noise and blur.")
SHORT_TIMES = Criterion("short-times", "approximate", "The law holds from one frame to the next.")
ALIKE = Criterion("one-population", "approximate", "The particles have about the same diffusivity.")
LINKED = Criterion("linker", "ambiguous", "The linker has left most steps whole.")
UNSWAPPED = Criterion("swapped-links", "ambiguous", "The linker has seldom confused two particles.")
RESOLVED = Criterion("sampling", "ambiguous", "A trap takes more than a frame to relax.")
UNCOUPLED = Criterion("independent-forces", "approximate", "The variables of a series move independently.")
RANDOM = Criterion("force", "none", "A random walk stands out of the noise.")
_REMEMBERS = "The steps remember earlier ones, as behind a slow camera, in a gel or cage, or for a swimmer."
# Where one of these fails, a law with other terms may hold.
OF_TERMS = frozenset({DRIFT.code, DIFFUSIVITY.code, GROWTH.code, UNCOUPLED.code})


class Excess(NamedTuple):
    """A test's `chance`, and the `size` of what it shows, which is zero unless that is significant."""

    chance: float
    size: float

    @staticmethod
    def of(squares: float, freedom: float, size: float) -> "Excess":
        chance = float(chdtrc(freedom, squares)) if freedom > 0 else 1.0
        return Excess(chance, float(size) if chance < STEP_TEST_LEVEL else 0.0)


def _quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    sample = values[:: max(len(values) // 10_000, 1)]
    return np.searchsorted(np.quantile(sample, np.arange(1, count) / count), values)


def _groupings(fit: StepFit) -> Iterator[np.ndarray]:
    """The group of each counted step: by its start, and by that and its time."""
    steps = fit.likelihood.steps
    starts, most = steps.starts[:, steps.is_counted], steps.is_counted.sum() // STEPS_IN_GROUP
    count = max(int(min(PLACES, most) ** (1 / len(starts))), 1)
    places = np.ravel_multi_index([_quantile_bins(along, count) for along in starts], (count,) * len(starts))
    yield places
    stretches = int(np.clip(most // count ** len(starts), 1, STRETCHES))
    yield places * stretches + _quantile_bins(steps.frames[0, steps.is_counted], stretches)


def _pooled_variances(scores: np.ndarray, groups: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """(axes, groups): of each group's sum of scores, by an analysis of variance of particles within groups.

    A score of the diffusivity is skewed, so a group's own scatter would be low just where its sum is.
    """
    counts, width = np.bincount(groups).clip(1), groups.max() + 1
    keys, cells, sizes = np.unique(particles * width + groups, return_inverse=True, return_counts=True)
    pairs = np.bincount(keys % width, sizes**2)
    centred = [along - (np.bincount(groups, along) / counts)[groups] for along in scores]
    between, each = [np.sum(np.bincount(cells, along) ** 2 / sizes) for along in centred], scores.var(axis=1)
    # A particle that differs from the others brings that into all its steps within a group.
    shared = (between - (len(keys) - np.count_nonzero(pairs)) * each) / max(
        np.sum(counts - pairs / counts), 1
    )
    return np.outer(each, counts) + np.outer(shared.clip(0), pairs)


def variation(fit: StepFit, parameter: int) -> Excess:
    """How much a parameter differs between groups. The size is a root mean square, in that of a step."""
    scores, excesses = fit.scores[parameter :: fit.parameters.shape[1]], []
    particles = fit.likelihood.steps.particles[fit.likelihood.steps.is_counted]
    for groups in _groupings(fit):
        counts = np.bincount(groups)
        sums, variances = (np.array([np.bincount(groups, s**power) for s in scores]) for power in (1, 2))
        if parameter == DIFFUSION:
            variances = _pooled_variances(scores, groups, particles)
        is_large = 2 * counts >= STEPS_IN_GROUP  # the sum of a few scores is far from Gaussian
        squares = np.sum(sums[:, is_large] ** 2 / variances[:, is_large])
        freedom = len(scores) * (int(is_large.sum()) - 1)
        information = np.sum(scores**2) if parameter == DIFFUSION else scores.size
        excesses.append(Excess.of(squares, freedom, np.sqrt(max(squares - freedom, 0) / information)))
    return min(excesses)


def memory(fit: StepFit) -> Excess:
    """The correlation of the innovations, and the share by which it changes their long-run variance."""
    steps, scaled = fit.likelihood.steps, fit.standardised
    particles, sums, variances = steps.particles[steps.is_counted], [], []
    for lag in range(1, LAGS + 1):
        products = (scaled[:, lag:] * scaled[:, :-lag])[:, particles[lag:] == particles[:-lag]]
        if products.size > STEPS_IN_GROUP:
            sums.append([products.sum(), products.size])
            variances.append(np.sum(products**2))
    if not sums:
        return Excess(1.0, 0.0)
    totals, counts = np.transpose(sums)
    size = 2 * abs(np.cumsum(totals / counts)).max()
    return Excess.of(np.sum(totals**2 / variances), len(totals), size)


def coupling(fit: StepFit) -> Excess:
    """The largest correlation between the innovations of two variables."""
    scaled = fit.standardised
    correlations = (scaled @ scaled.T)[np.triu_indices(len(scaled), 1)] / scaled.shape[1]
    return Excess.of(
        scaled.shape[1] * np.sum(correlations**2), len(correlations), abs(correlations).max(initial=0)
    )


def dispersity(fit: StepFit) -> Excess:
    """The coefficient of variation of the diffusivity between particles."""
    steps = fit.likelihood.steps
    excess = np.mean(fit.standardised**2, axis=0) - 1
    firsts = np.flatnonzero(np.diff(steps.particles[steps.is_counted], prepend=-1))
    counts = np.diff(firsts, append=len(excess))
    if not (pairs := counts @ (counts - 1.0)) or len(firsts) < 2:
        return Excess(1.0, 0.0)
    shared = (np.sum(np.add.reduceat(excess, firsts) ** 2) - np.sum(excess**2)) / pairs
    # The sum over pairs is as skewed as a chi-square with the effective number of tracks.
    freedom = float(pairs**2 / np.sum((counts * (counts - 1.0)) ** 2))
    squares = freedom + shared / (excess.var() * np.sqrt(2 / pairs)) * np.sqrt(2 * freedom)
    return Excess.of(max(squares, 0), freedom, np.sqrt(max(shared, 0)))


def _uneven_growth(tracked: Tracked) -> Excess:
    """Leaving out short tracks thins both ends of a record, so only a net growth is questioned."""
    (rate, error), (lengths, present, ends, starts) = tracked.growth, (tracked.finest or tracked).events
    if abs(rate) < SIGNIFICANT * error:
        return Excess(1.0, 0.0)
    exposures, nets, events = map(block_sums, (present * lengths, starts - ends, starts + ends))
    expected = nets.sum() * exposures / (exposures.sum() or 1)
    squares = np.sum((nets - expected) ** 2 / (np.maximum(events, abs(expected)) + SIGNIFICANT))
    return Excess.of(squares, len(nets) - 1.0, abs(np.cumsum(nets - expected)).max() / (present.mean() or 1))


def beyond_memory(read: Callable[[int], tuple[Steps, Events]], is_series: bool) -> Tracked:
    """The fit of all steps or, if they remember each other, of those between fewer frames.

    `read` gives the steps for a stride. It is twice the least at which no memory shows, as a little may hide.
    """
    finest = Tracked.of(*read(1), is_series)
    if memory(finest.fit).size <= LEVEL_UNCERTAINTY or finest.cut_share > TEST_LEVEL:
        return finest
    # A drift that the law lacks looks like a memory, and does more harm over longer steps.
    if variation(finest.fit, VELOCITY).size > 2 * ROUGH_SHARE:
        return finest
    with suppress(Unpredictable):
        for stride in STRIDES:
            if not memory(Tracked.of(*read(stride), is_series).fit).size:
                coarse = Tracked.of(*read(2 * stride), is_series)
                is_resolved = np.all(coarse.fit.parameters[:, STIFFNESS] * coarse.steps.interval < 1)
                return replace(coarse, finest=finest) if is_resolved else finest
    return finest


def checks_of(tracked: Tracked) -> list[Check]:
    """All that does not depend on the terms of a law."""
    fit, subject = tracked.fit, "value" if tracked.is_series else "place"
    drift, diffusivity, lasting = variation(fit, VELOCITY), variation(fit, DIFFUSION), memory(fit)
    kicks = 2 * np.exp(fit.parameters[:, DIFFUSION]) * tracked.steps.interval / tracked.steps.sizes**2
    checks = [
        RANDOM.result(
            np.any(kicks < ROUGH_SHARE**2)
            and "The steps are those of noise alone, around a smooth course"
            + ("." if tracked.is_series else " (if each bead has its own trap, subtract each track's mean)."),
        ),
        RESOLVED.result(
            np.any(fit.parameters[:, STIFFNESS] * tracked.steps.interval > 1)
            and "The trap relaxes within a frame, so its force can hardly be told from noise. Record faster."
        ),
        DRIFT.result(
            drift.size > 0 and f"The drift is not linear in the {subject}, or it changes with time.", *drift
        ),
        DIFFUSIVITY.result(
            diffusivity.size > ROUGH_SHARE
            and f"The diffusivity varies by {percent(diffusivity.size)} with the {subject} or the time.",
            *diffusivity,
        ),
        MEMORY.result(
            lasting.size > LEVEL_UNCERTAINTY
            and f"{_REMEMBERS} That changes the diffusivity by {percent(lasting.size)} over longer times.",
            *lasting,
        ),
    ]
    if tracked.is_series:
        shared, objection = coupling(fit), "The variables move together, so one may drive another."
        return [*checks, UNCOUPLED.result(shared.size > LARGEST_ARTEFACT and objection, *shared)]
    unlike, growth = dispersity(fit), _uneven_growth(tracked)
    return [
        ALIKE.result(
            unlike.size > MOST_DISPERSITY
            and f"The particles' diffusivities differ by {percent(unlike.size)}, so this is only a mean.",
            *unlike,
        ),
        *checks,
        GROWTH.result(
            growth.size > LEVEL_UNCERTAINTY and "The rate at which particles appear or vanish changes.",
            *growth,
        ),
        LINKED.result(
            tracked.cut_share > MOST_CUT
            and f"The linker has cut {percent(tracked.cut_share)} of the steps. Give it a longer reach.",
            effect=tracked.cut_share,
        ),
        UNSWAPPED.result(
            tracked.swapped_share > ROUGH_SHARE / 2
            and "The particles lie too close to be linked safely. Dilute them, or record faster.",
            effect=tracked.swapped_share,
        ),
    ]


def check_stride(tracked: Tracked) -> Iterator[Check]:
    """No record tells whether a memory is the camera's or the particles' own."""
    if tracked.finest:
        text = f"{_REMEMBERS} This law holds for times from {tracked.steps.interval:.2g}."
        yield SHORT_TIMES.result(text)
