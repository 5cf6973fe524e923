"""The errors of each probe and of each frame, as unknowns beside the field.

Each has a Gaussian prior of its usual size times a factor, which the marginal likelihood chooses, and which
is 0 where the samples show no such error.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symid.inference.choices import FAR_FROM_ZERO, ROWS_PER_PARAMETER, TEST_LEVEL
from symid.inference.nuisance import Scales, likeliest_scales
from symid.instrument.detector import DetectorError, Gains, Offsets, Positions
from symid.instrument.instrument import Instrument
from symid.latent.kriging import Process
from symid.observation.choices import MOST_MEMBERS
from symid.observation.points import Samples
from symid.operators.orthogonal import orthonormal

# Probes commonly have these errors, so a first law is allowed them.
USUAL: Scales = {effect.name: 1.0 for effect in (Offsets, Gains, Positions)}
# Larger errors would be noticed and mended, and would only stand in for physics.
FACTORS = (0.0, 0.1, 0.3, 1.0, 3.0)


class Group(NamedTuple):
    """One effect on one variable: each sample's `member`, their `places`, and the `unit` of an error."""

    effect: DetectorError
    variable: int
    member: np.ndarray
    places: np.ndarray
    unit: float

    @property
    def moves_probes(self) -> bool:
        return isinstance(self.effect, Positions)


def probes_of(samples: Samples) -> tuple[np.ndarray, np.ndarray] | None:
    """The places of the probes and each sample's probe, if a few fixed probes took the samples."""
    places, member = np.unique(samples.places[:, 1:], axis=0, return_inverse=True)
    return (
        (places, member) if 1 < len(places) <= min(MOST_MEMBERS, len(member) / ROWS_PER_PARAMETER) else None
    )


def groups_of(samples: Samples, variable: int, process: Process, instrument: Instrument) -> Iterator[Group]:
    """One group for each error of the detector that these samples could show."""
    times, frame = np.unique(samples.places[:, :1], axis=0, return_inverse=True)
    frames = (times, frame) if len(times) <= min(MOST_MEMBERS, len(frame) / ROWS_PER_PARAMETER) else None
    probes = probes_of(samples)
    for effect in instrument.effects:
        if isinstance(effect, DetectorError) and (members := frames if effect.is_of_frames else probes):
            places, member = members
            if unit := effect.prior_deviation(process.spread, places):
                yield Group(effect, variable, member, places, unit)


def _columns(group: Group, derivatives: Sequence[np.ndarray], process: Process) -> np.ndarray:
    """(samples, members): what one unit of each error adds, for this field and its derivatives in space."""
    # Far from zero, a gain would be little but an offset, and a huge one.
    field = derivatives[0] - process.mean * (abs(process.mean) > FAR_FROM_ZERO * process.spread)
    columns = np.zeros((len(field), len(group.places)))
    columns[np.arange(len(field)), group.member] = group.unit * group.effect.regressor(field, derivatives[-1])
    if group.moves_probes:
        # No sample can tell a shift or a stretch of all places, so those are left to `stretch_error`.
        trend = orthonormal(np.column_stack([np.ones(len(group.places)), group.places - group.places.mean()]))
        columns -= columns @ trend @ trend.T
    return columns


def stretch_error(groups: Sequence[Group], scales: Scales) -> float:
    """The standard deviation of the scale of the space axis, from the errors of the probes' places."""
    errors = [g.unit / np.linalg.norm(g.places - g.places.mean()) for g in groups if g.moves_probes]
    return scales.get(Positions.name, 0.0) * float(max(errors, default=0.0))


def split_by_group(groups: Sequence[Group], errors: np.ndarray) -> Iterator[tuple[Group, np.ndarray]]:
    return zip(groups, np.split(errors, np.cumsum([len(group.places) for group in groups])), strict=False)


def _spreads(groups: Sequence[Group], scales: Scales) -> np.ndarray:
    return np.repeat([scales.get(g.effect.name, 0.0) for g in groups], [len(g.places) for g in groups] or 0)


class Readings(NamedTuple):
    """One variable's `residuals`, and what is `left` of them after the likeliest errors for this field.

    `weighted` are the errors' columns times the samples' precisions, and `gram` their products with the
    columns.
    """

    residuals: np.ndarray
    left: np.ndarray
    weighted: np.ndarray
    gram: np.ndarray


def readings_of(
    values: np.ndarray,
    derivatives: Sequence[np.ndarray],
    precisions: np.ndarray,
    groups: Sequence[Group],
    scales: Scales,
    process: Process,
) -> Readings:
    """Regress the residuals on the errors of these groups, under their Gaussian priors."""
    residuals, spreads = values - derivatives[0], _spreads(groups, scales)
    blocks = [_columns(group, derivatives, process) for group in groups]
    columns = np.hstack([np.zeros((len(values), 0)), *blocks])
    gram = (weighted := precisions[:, None] * columns).T @ columns
    precision = spreads[:, None] * gram * spreads + np.eye(len(gram))
    covariance = spreads[:, None] * np.linalg.inv(precision) * spreads
    return Readings(residuals, residuals - columns @ (covariance @ (residuals @ weighted)), weighted, gram)


class ProbeErrors(NamedTuple):
    """A run's misfit as a quadratic in the law's columns, followed by the errors of these groups."""

    quadratic: np.ndarray
    groups: Sequence[Group]

    def marginalise(self, scales: Scales) -> "Marginal":
        """Integrate out the errors under their priors, which leaves a Schur complement."""
        spreads = _spreads(self.groups, scales)
        size = len(self.quadratic) - len(spreads)
        precision = spreads[:, None] * self.quadratic[size:, size:] * spreads + np.eye(len(spreads))
        inverse = np.linalg.inv(precision)
        covariance = spreads[:, None] * inverse * spreads
        errors = -covariance @ self.quadratic[size:, :size]
        misfit = self.quadratic[:size, :size] + self.quadratic[:size, size:] @ errors
        freedom, occam = len(spreads) - np.trace(inverse), np.linalg.slogdet(precision)[1]
        return Marginal(misfit, errors, freedom, occam)


class Marginal(NamedTuple):
    """For the law a, the `misfit` a' M a and the likeliest `errors @ a`.

    They take some degrees of `freedom`, which cost `occam` in the marginal likelihood.
    """

    misfit: np.ndarray
    errors: np.ndarray
    freedom: float
    occam: float


def likeliest_error_scales(
    runs: Sequence[ProbeErrors], least_misfit: Callable[[np.ndarray], float]
) -> Scales:
    """Maximise the marginal likelihood over the scales. `least_misfit` minimises a quadratic in the law."""

    def deviance(scales: Scales) -> float:
        parts = [run.marginalise(scales) for run in runs]
        misfit = least_misfit(np.sum([part.misfit for part in parts], axis=0))
        # Each effect is as likely beforehand as a false alarm, so that chance seldom shows any.
        log_prior = np.log(TEST_LEVEL) * sum(map(bool, scales.values()))
        return misfit + sum(part.occam for part in parts) - 2 * log_prior

    groups = [group for run in runs for group in run.groups]
    declared = {g.effect.name: 1.0 for g in groups if g.moves_probes and g.effect.declared}
    choices = {g.effect.name: FACTORS for g in groups if g.effect.name not in declared}
    starts = [{name: usual * USUAL.get(name, 0.0) for name in choices} | declared for usual in (0, 1)]
    return {name: scale for name, scale in likeliest_scales(deviance, choices, starts).items() if scale}
