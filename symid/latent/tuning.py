"""The weights of the misfit: how strict the law is, how weak the prior, and how large the noise."""

import numpy as np

from symid.latent.field import Assimilation, LatentField
from symid.latent.kriging import NOISE_RANGE
from symid.observation.survey import Samples

# Each stage has a strictness, the weight of the prior on the whole field, and a window. At a strictness of 1,
# an error of the law costs as much as the misfit that it makes in one correlation time. The law starts far
# looser, so that a poor one does not bend the field. Without windows, the noise in the field's fine scales
# would then shrink the coefficients of high derivatives, as it does in least squares.
STAGES = ((0.01, 1.0, 0.4), (0.1, 1.0, 0.4), (1.0, 0.3, 0.35), (10.0, 0.1, 0.3), (100.0, 0.01, 0.2))
# In the end, an error that lasts the whole record costs so many times its misfit. The most keeps the normal
# equations well conditioned.
STRICT, STRICTNESS_RANGE = 30.0, (300.0, 1e4)
# What is then left of the prior on the whole field only keeps an ill-posed law solvable.
LAST_PRIOR = 1e-4
# Values within this share of a step from whole multiples of it are counts, even if they were saved rounded.
WHOLE_COUNT = 0.2
# With more than this many in a sample, the steps can no longer be told from rounding.
MOST_COUNTS = 1e5


def _signal_to_noise(field: LatentField) -> float:
    spreads = np.array([process.spread for process in field.problem.measured.values()])
    return float(np.average(spreads**2 / field.weights.variances, weights=field.counts))


def at_stage(field: LatentField, stage: int) -> LatentField:
    strictness, prior, window = STAGES[stage]
    return field.weighted(strictness=strictness * _signal_to_noise(field), prior=prior, window=window)


def strict(field: LatentField) -> LatentField:
    duration = max(np.ptp(run.grid.edges) for run in field.runs)
    lifetimes = duration / min(prior.lengths[0] for prior in field.problem.priors)
    strictness = float(np.clip(STRICT * lifetimes**2, *STRICTNESS_RANGE)) * _signal_to_noise(field)
    return field.weighted(strictness=strictness, prior=LAST_PRIOR, window=0.0)


def with_fitted_noise(found: Assimilation) -> LatentField:
    """With the noise that the residual shows, but no more than the samples allow without any law."""
    field = found.field
    squares, freedom = (sum(getattr(one, name) for one in found.last) for name in ("squares", "freedom"))
    variances = tuple(
        float(np.clip(variance, (NOISE_RANGE[0] * process.spread) ** 2, process.most_noise**2))
        for variance, process in zip(
            squares / np.maximum(field.counts - freedom, 1), field.problem.measured.values(), strict=True
        )
    )
    return strict(field.weighted(variances=variances))


def _count_of(values: np.ndarray) -> float:
    """What one count is worth, if the values are whole multiples of something. Otherwise 0."""
    levels = np.unique(values)
    if len(levels) < 2 or levels[0] < 0 or levels[-1] > MOST_COUNTS * (gap := np.diff(levels).min()):
        return 0.0
    gaps = np.diff(levels)
    step = float(np.ptp(levels) / np.round(gaps / gaps[gaps < 1.5 * gap].mean()).sum())
    is_whole = np.abs(levels / step - np.round(levels / step)).max() < WHOLE_COUNT
    return step if is_whole and len(levels) < len(values) else 0.0


def _counting_precisions(samples: list[Samples], fitted: list[np.ndarray]) -> list[np.ndarray] | None:
    """Those of Poisson noise, if the values are counts and their residuals do grow with them."""
    values, means = np.concatenate([run.values for run in samples]), np.concatenate(fitted)
    if not (count := _count_of(values)):
        return None
    # Where nothing is expected, half a count keeps a stray one from ruling the fit.
    shapes = np.maximum(means, count / 2)
    squares = (values - means) ** 2
    if np.log(np.mean(squares / shapes)) + np.log(shapes).mean() > np.log(squares.mean()):
        return None
    return np.split(shapes.mean() / shapes, np.cumsum(list(map(len, fitted)))[:-1])


def with_counting_noise(field: LatentField) -> LatentField:
    """With a variance in proportion to the fitted field, for each variable that is counted."""
    fitted = [run.predicted(state) for run, state in zip(field.runs, field.states, strict=True)]
    precisions: list[dict[str, np.ndarray]] = [{} for _ in field.runs]
    for place, name in enumerate(field.problem.sums):
        found = _counting_precisions(
            [run[name] for run in field.problem.runs], [own[place] for own in fitted]
        )
        for own, weights in zip(precisions, found or (), strict=False):
            own[name] = weights
    return field.with_precisions(precisions) if precisions[0] else field
