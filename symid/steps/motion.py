"""The diffusivities, drifts and growth that the steps give, and the laws that come nearest to them.

They are estimated once, with their covariance. Any law is then fitted to them by minimum distance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from symid.inference.choices import SIGNIFICANT, STRONG_EVIDENCE
from symid.inference.projection import project_out
from symid.operators.covariance import inverse_of
from symid.operators.orthogonal import orthonormaliser
from symid.prediction.uncertainty import widest
from symid.steps.likelihood import DIFFUSION, NUGGET, STIFFNESS, VELOCITY
from symid.steps.questions import memory
from symid.steps.tracking import Tracked, block_sums

# A motion has so many values for each axis: log D, v and k.
PER_AXIS = 3
# The scatter of the scores is measured between at least so many groups of steps.
GROUPS = 200
# The chi-square that a constant must save. The test for a trap in a free walk has wider tails.
PRICE, TRAP_PRICE = 2 * STRONG_EVIDENCE, SIGNIFICANT**2


def _covariance(tracked: Tracked) -> np.ndarray:
    """Of all parameters: the widest of Fisher's, and of the sandwiches over steps and over particles."""
    fit, steps = tracked.fit, tracked.steps
    inverse, particles = inverse_of(fit.information), steps.particles[steps.is_counted]
    is_start = np.diff(particles, prepend=-1) != 0
    if is_start.sum() < GROUPS // 4:
        is_start[:: max(len(particles) // GROUPS, 1)] = True
    sums = fit.scores, np.add.reduceat(fit.scores, np.flatnonzero(is_start), axis=1)
    return widest([inverse, *(inverse @ some @ some.T @ inverse for some in sums)])


def _doubts(tracked: Tracked, blurs: np.ndarray) -> np.ndarray:
    """(axes, 4): the further deviations from a memory, swapped links, a stage and the unknown exposure."""
    parameters, doubts = tracked.fit.parameters, np.zeros(tracked.fit.parameters.shape)
    lasting = memory(tracked.fit).size / 2
    # A swap also turns the next step back, which lowers D by about as much again.
    doubts[:, DIFFUSION] = np.hypot(lasting + 1.5 * tracked.swapped_share, np.ptp(blurs, axis=0) / 3)
    doubts[:, STIFFNESS] = lasting * parameters[:, STIFFNESS]
    if tracked.fit.likelihood.has_stage:
        duration = np.count_nonzero(tracked.fit.likelihood.frame_counts) * tracked.steps.interval
        doubts[:, VELOCITY] = np.sqrt(2 * np.sum(block_sums(tracked.stage_shifts) ** 2, axis=0)) / duration
    return doubts


@dataclass(frozen=True, eq=False)
class Motion:
    """The `values` are log D, v and k for each axis in turn, and last the rate of growth.

    v is the velocity at the `centres`. The steps of all particles together take the time `duration`.
    """

    values: np.ndarray
    covariance: np.ndarray
    centres: np.ndarray
    duration: float

    @staticmethod
    def of(tracked: Tracked, bleaching: float = 0.0) -> "Motion":
        """The growth is that without a known rate of bleaching."""
        parameters, steps = tracked.fit.parameters.copy(), tracked.steps
        # In a trap, an exposure τ raises D by (kτ)²/12. It is at most a frame, and at least what η asks for.
        shortest = np.clip(-3 * parameters[:, NUGGET] / np.exp(parameters[:, DIFFUSION]), 0, steps.interval)
        blurs = (parameters[:, STIFFNESS] * np.array([shortest, steps.interval + 0 * shortest])) ** 2 / 12
        parameters[:, DIFFUSION] -= blurs.mean(axis=0)
        kept = np.arange(parameters.size) % parameters.shape[1] != NUGGET
        covariance = (_covariance(tracked) + np.diag(_doubts(tracked, blurs).ravel() ** 2))[
            np.ix_(kept, kept)
        ]
        rate, error = (0.0, 1.0) if tracked.is_series else tracked.growth
        return Motion(
            np.append(parameters.ravel()[kept], rate + bleaching),
            linalg.block_diag(covariance, error**2),
            steps.centres,
            float(steps.lengths[steps.is_counted].sum()),
        )

    @cached_property
    def whitener(self) -> np.ndarray:
        """A matrix W with W C W' = I, for the covariance C."""
        return orthonormaliser(self.covariance).T

    def unbiased(self, directions: np.ndarray) -> np.ndarray:
        """The values for a law that can move along these columns.

        A stiffness comes out too high by 2 over the duration, and by 4 if the trap's centre is fitted too.
        See M. G. Kendall, Biometrika 41, 403 (1954).
        """
        values = self.values.copy()
        for place in range(STIFFNESS, len(values), PER_AXIS):
            rows = directions[[place, place - 1]]
            if rows[0].any():
                scaled = rows / np.maximum(np.linalg.norm(rows, axis=0), np.finfo(float).tiny)
                bias = 2 * np.linalg.matrix_rank(scaled) / self.duration
                values -= bias * self.covariance[place] / self.covariance[place, place]
        return values


class Form(NamedTuple):
    """The terms of a built-in law. Each list has the groups of axes that share one constant.

    An axis in no group of `traps` has none. Among the `drifts`, a trap has a centre other than zero.
    """

    diffusivities: Sequence[tuple[int, ...]]
    traps: Sequence[tuple[int, ...]]
    drifts: tuple[int, ...]
    grows: bool

    def directions(self, centres: np.ndarray) -> np.ndarray:
        """(values, constants)."""
        units = np.eye(PER_AXIS * len(centres) + 1)
        log, velocity, stiffness = (units[place:-1:PER_AXIS] for place in (DIFFUSION, VELOCITY, STIFFNESS))
        about = np.where(np.isin(range(len(centres)), self.drifts), 0, centres)
        pulls = stiffness - about[:, None] * velocity
        columns = [log[list(axes)].sum(axis=0) for axes in self.diffusivities]
        columns += [pulls[list(axes)].sum(axis=0) for axes in self.traps]
        return np.transpose([*columns, *velocity[list(self.drifts)], *[units[-1]] * self.grows])

    @property
    def price(self) -> float:
        return PRICE * (len(self.diffusivities) + len(self.drifts) + self.grows) + TRAP_PRICE * len(
            self.traps
        )

    @property
    def kind(self) -> tuple:
        """What no shift of the origin changes."""
        trapped = {axis for axes in self.traps for axis in axes}
        return self.diffusivities, self.traps, set(self.drifts) - trapped, self.grows


def _forms(wraps: Sequence[bool], is_series: bool) -> Iterator[Form]:
    """Series share no constant, and have no growth."""
    axes = range(len(wraps))
    subsets = [tuple(a for a in axes if chosen[a]) for chosen in product((False, True), repeat=len(axes))]
    shared = [(tuple(axes),)] * (len(axes) > 1 and not is_series)
    *traps, apart = [tuple((axis,) for axis in some) for some in subsets]
    for form in product([*shared, apart], [*shared, *traps, apart], subsets, {False, not is_series}):
        if not any(wraps[axis] for group in form[1] for axis in group):
            yield Form(*form)


def ranked_forms(motion: Motion, wraps: Sequence[bool], is_series: bool) -> list[tuple[float, Form]]:
    """Each built-in law with its chi-square plus its price, the best first."""
    scored, target = [], motion.whitener @ motion.values
    for form in _forms(wraps, is_series):
        left = project_out(motion.whitener @ form.directions(motion.centres), target)
        scored.append((float(left @ left) + form.price, form))
    return sorted(scored, key=lambda pair: pair[0])
