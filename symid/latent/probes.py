"""The errors of each probe and of each frame, as unknowns beside the field.

Each has a Gaussian prior of its usual size times a factor, which the marginal likelihood chooses, and which
is 0 where the samples show no such error.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symid.inference.choices import FAR_FROM_ZERO
from symid.inference.effects import Effect
from symid.latent.kriging import Process
from symid.observation.survey import Samples
from symid.operators.orthogonal import orthonormal

EFFECTS = (Effect.OFFSETS, Effect.GAINS, Effect.POSITIONS, Effect.FLICKER)
# Of the field's spread, of its value, of the gap between probes, and of its value again.
USUAL_SIZES = (0.03, 0.02, 0.05, 0.01)
NONE, USUAL = (0.0,) * len(EFFECTS), (1.0, 1.0, 1.0, 0.0)
# Larger errors would be noticed and mended, and would only stand in for physics.
FACTORS = (0.0, 0.1, 0.3, 1.0, 3.0)
# -2 ln of the prior odds of each effect: one in a hundred and fifty, so that chance seldom shows any.
EFFECT_COST = 10.0
# A probe or a frame has at least so many samples. With more of them than the most, each matters little.
FEWEST_SAMPLES, MOST_MEMBERS = 8, 64


class Group(NamedTuple):
    """One effect on one variable: each sample's `member`, their `places`, and the `unit` of an error."""

    effect: Effect
    variable: int
    member: np.ndarray
    places: np.ndarray
    unit: float


def probes_of(samples: Samples) -> tuple[np.ndarray, np.ndarray] | None:
    """Their places and each sample's probe, if a few fixed probes took the samples."""
    places, member = np.unique(samples.places[:, 1:], axis=0, return_inverse=True)
    return (places, member) if 1 < len(places) <= min(MOST_MEMBERS, len(member) / FEWEST_SAMPLES) else None


def groups_of(samples: Samples, variable: int, process: Process, position_error: float) -> Iterator[Group]:
    """A declared `position_error` takes the place of the usual one."""
    if probes := probes_of(samples):
        places, member = probes
        yield Group(Effect.OFFSETS, variable, member, places, USUAL_SIZES[0] * process.spread)
        yield Group(Effect.GAINS, variable, member, places, USUAL_SIZES[1])
        if places.shape[1] == 1:
            usual = USUAL_SIZES[2] * float(np.median(np.diff(places[:, 0])))
            yield Group(Effect.POSITIONS, variable, member, places, position_error or usual)
    times, frame = np.unique(samples.places[:, 0], return_inverse=True)
    if len(times) <= min(MOST_MEMBERS, len(frame) / FEWEST_SAMPLES):
        yield Group(Effect.FLICKER, variable, frame, times[:, None], USUAL_SIZES[3])


def _columns(group: Group, derivatives: Sequence[np.ndarray], process: Process) -> np.ndarray:
    """(samples, members): what one unit of each error adds, for this field and its derivatives in space."""
    if group.effect is Effect.OFFSETS:
        shape = np.ones(len(group.member))
    elif group.effect is Effect.POSITIONS:
        shape = derivatives[1]
    else:
        # Far from zero, a gain would be little but an offset, and a huge one.
        shape = derivatives[0] - process.mean * (abs(process.mean) > FAR_FROM_ZERO * process.spread)
    columns = np.zeros((len(shape), len(group.places)))
    columns[np.arange(len(shape)), group.member] = group.unit * shape
    if group.effect is Effect.POSITIONS:
        # No sample can tell a shift or a stretch of all places, so those are left to `stretch_error`.
        trend = orthonormal(np.column_stack([np.ones(len(group.places)), group.places - group.places.mean()]))
        columns -= columns @ trend @ trend.T
    return columns


def stretch_error(groups: Sequence[Group], factors: Sequence[float]) -> float:
    """The standard deviation of the scale of the space axis, from the errors of the probes' places."""
    own = [
        g.unit / np.linalg.norm(g.places - g.places.mean()) for g in groups if g.effect is Effect.POSITIONS
    ]
    return factors[EFFECTS.index(Effect.POSITIONS)] * float(max(own, default=0.0))


def _spreads(groups: Sequence[Group], factors: Sequence[float]) -> np.ndarray:
    return np.repeat([factors[EFFECTS.index(g.effect)] for g in groups], [len(g.places) for g in groups] or 0)


class Readings(NamedTuple):
    """One variable's `residuals`, and what is `left` of them after the likeliest errors for the present
    field.

    `weighted` are the errors' columns times the samples' precisions, and `gram` their products with the
    columns.
    `shifts` are the errors of the samples' places.
    """

    residuals: np.ndarray
    left: np.ndarray
    weighted: np.ndarray
    gram: np.ndarray
    shifts: np.ndarray


def readings_of(
    values: np.ndarray,
    derivatives: Sequence[np.ndarray],
    precisions: np.ndarray,
    groups: Sequence[Group],
    factors: Sequence[float],
    process: Process,
) -> Readings:
    residuals, spreads = values - derivatives[0], _spreads(groups, factors)
    columns = np.hstack(
        [np.zeros((len(values), 0)), *(_columns(group, derivatives, process) for group in groups)]
    )
    gram = (weighted := precisions[:, None] * columns).T @ columns
    covariance = (
        spreads[:, None] * np.linalg.inv(spreads[:, None] * gram * spreads + np.eye(len(gram))) * spreads
    )
    errors, shifts = covariance @ (residuals @ weighted), np.zeros(len(values))
    for group, own in zip(groups, np.split(errors, np.cumsum([len(g.places) for g in groups])), strict=False):
        shifts += group.unit * own[group.member] * (group.effect is Effect.POSITIONS)
    return Readings(residuals, residuals - columns @ errors, weighted, gram, shifts)


class ProbeErrors(NamedTuple):
    """A run's misfit as a quadratic in the law's columns, followed by the errors of these groups."""

    quadratic: np.ndarray
    groups: Sequence[Group]

    def integrated(self, factors: Sequence[float]) -> "Integrated":
        spreads = _spreads(self.groups, factors)
        size = len(self.quadratic) - len(spreads)
        precision = spreads[:, None] * self.quadratic[size:, size:] * spreads + np.eye(len(spreads))
        inverse = np.linalg.inv(precision)
        covariance = spreads[:, None] * inverse * spreads
        errors = -covariance @ self.quadratic[size:, :size]
        misfit = self.quadratic[:size, :size] + self.quadratic[:size, size:] @ errors
        return Integrated(
            misfit, errors, covariance, len(spreads) - np.trace(inverse), np.linalg.slogdet(precision)[1]
        )


class Integrated(NamedTuple):
    """For the law a, the `misfit` a' M a, the likeliest `errors @ a` and their `covariance`.

    They take some degrees of `freedom`, which cost `occam` in the marginal likelihood.
    """

    misfit: np.ndarray
    errors: np.ndarray
    covariance: np.ndarray
    freedom: float
    occam: float


def likeliest_factors(
    runs: Sequence[ProbeErrors], least: Callable[[np.ndarray], float], known: Sequence[Effect]
) -> tuple[float, ...]:
    """`least` gives the least misfit of a quadratic in the law. The `known` effects have their usual size."""

    def implausibility(factors: tuple[float, ...]) -> float:
        parts = [run.integrated(factors) for run in runs]
        misfit = least(np.sum([part.misfit for part in parts], axis=0))
        return misfit + sum(part.occam for part in parts) + EFFECT_COST * np.count_nonzero(factors)

    present = {group.effect for run in runs for group in run.groups} - set(known)
    places, found = [EFFECTS.index(effect) for effect in sorted(present)], []
    for start in (NONE, USUAL):
        best = tuple(
            1.0 if e in known else size * (e in present) for e, size in zip(EFFECTS, start, strict=True)
        )
        while True:
            trials = [(*best[:place], factor, *best[place + 1 :]) for place in places for factor in FACTORS]
            if (better := min([best, *trials], key=implausibility)) == best:
                break
            best = better
        found.append(best)
    return min(found, key=implausibility)
