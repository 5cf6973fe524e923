"""The weights of the misfit: how strict the law is, how weak the prior, and how large the noise."""

import numpy as np
import scipy

from symid.inference.choices import (
    ALIKE_NOISE,
    DISCREPANCY_FREEDOM,
    DISCRETISATION_SHARE,
    FEW,
    SIGNIFICANT,
    TEST_LEVEL,
)
from symid.instrument.instrument import Instrument
from symid.latent.field import Assimilation, Family, LatentField, linearisation_at, minimise_over
from symid.latent.inverse_problem import NOISE_TOLERANCE
from symid.latent.kriging import NOISE_RANGE
from symid.latent.probes import USUAL, likeliest_error_scales, probes_of
from symid.latent.run import Precisions
from symid.latent.smoothness import FREE_WEIGHT
from symid.observation.binning import bin_means
from symid.observation.points import Samples

# Each stage has a model error precision, the weight of the prior on the whole field, and a window. At a
# precision of 1, an error of the law costs as much as the misfit that it makes in one correlation time. The
# law starts far looser, so that a poor one does not bend the field. Without windows, the noise in the field's
# fine scales would then shrink the coefficients of high derivatives, as it does in least squares.
STAGES = ((0.01, 1.0, 0.4), (0.1, 1.0, 0.4), (1.0, 0.3, 0.35), (10.0, 0.1, 0.3), (100.0, 0.01, 0.2))
# In the end, an error that lasts the whole record costs so many times its misfit. The most keeps the normal
# equations well conditioned.
STRICT, PRECISION_RANGE = 30.0, (300.0, 1e4)
# What is then left of the prior on the whole field only keeps an ill-posed law solvable.
LAST_PRIOR = 1e-4
# A first state or wall that costs more than this for each degree of freedom is rougher than the rest of the
# record. Its prior is then weakened, provided that the law fits.
ROUGH_START = 0.5
# Errors that are correlated along one axis are so along the other too, over about this many samples.
CROSS_CORRELATION = 2.0
# Probes differ in noise if their variances have this ratio, and Bartlett's test objects.
UNEQUAL_RATIO = 5.0
# Values within this share of a step from whole multiples of it are counts, even if they were saved rounded.
WHOLE_COUNT = 0.2
# With more than this many in a sample, the steps can no longer be told from rounding.
MOST_COUNTS = 1e5


def _signal_to_noise(field: LatentField) -> float:
    spreads = np.array([process.spread for process in field.problem.measured.values()])
    return float(np.average(spreads**2 / field.weights.variances, weights=field.counts))


def at_stage(field: LatentField, stage: int) -> LatentField:
    """Weigh the law, the background and the window as this stage of the continuation does."""
    precision, prior, window = STAGES[stage]
    return field.reweight(
        model_error_precision=precision * _signal_to_noise(field), prior=prior, window=window
    )


def strict(field: LatentField) -> LatentField:
    """Weigh the law so that it holds over the whole record, with next to no background."""
    duration = max(np.ptp(run.grid.edges) for run in field.runs)
    lifetimes = duration / min(prior.lengths[0] for prior in field.problem.priors)
    model_error_precision = float(np.clip(STRICT * lifetimes**2, *PRECISION_RANGE)) * _signal_to_noise(field)
    return field.reweight(model_error_precision=model_error_precision, prior=LAST_PRIOR, window=0.0)


def _correlation(series: np.ndarray) -> tuple[float, float]:
    """Estimate by batch means the variance of a series' correlated part, and its long-run variance.

    Both are 0 unless the means over blocks of some length scatter clearly more than chance allows.
    """
    white, variances = float(np.mean(series**2)), [(0.0, 0.0)]
    for length in (2**power for power in range(1, (len(series) // FEW).bit_length())):
        means = bin_means(series, [length])
        harm = length * float(np.mean(means**2))
        if harm > white * (1 + max(NOISE_TOLERANCE, SIGNIFICANT * np.sqrt(2 / len(means)))):
            variances.append(((harm - white) / (length - 1), harm))
    return max(error for error, _ in variances), max(harm for _, harm in variances)


def with_fitted_noise(fit: Assimilation) -> LatentField:
    """Take the noise from the residuals. What is not white, or beyond any noise, is the law's error."""
    field, noises, variances = fit.field, [], []
    for (name, process), scatter, runs in zip(
        field.problem.measured.items(), fit.scatter, fit.residuals, strict=True
    ):
        by_place = [
            series[np.lexsort(run[name].places.T)]
            for series, run in zip(runs, field.problem.runs, strict=True)
        ]
        error, harm = np.max([_correlation(np.concatenate(series)) for series in (runs, by_place)], axis=0)
        least = (NOISE_RANGE[0] * process.spread) ** 2
        noises.append(float(np.clip(scatter - error, least, max(process.most_noise**2, least))))
        # Under the least noise, only the grid's errors are left, and they are correlated too.
        inflated = float(max(scatter, CROSS_CORRELATION * harm))
        variances.append(inflated if scatter > noises[-1] else noises[-1])
    free, roughness = field.weights.free, sum(model.background_cost for model in fit.models)
    if variances == noises and not field.weights.window and roughness > ROUGH_START * fit.freedom:
        free = max(free * FREE_WEIGHT * fit.freedom / roughness, LAST_PRIOR)
    return field.reweight(variances=tuple(variances), noises=tuple(noises), free=free)


def with_rough_law(field: LatentField) -> LatentField:
    """Weigh the samples as if the law were only roughly true, and the probes had their usual errors.

    Many precise samples would otherwise force a poor first law into a field that is wild between the probes.
    """
    spans = np.mean([np.ptp(field.problem.places(run), axis=0) for run in range(len(field.runs))], axis=0)
    variances = []
    for process, count in zip(field.problem.measured.values(), field.counts / len(field.runs), strict=True):
        # The law's error is alike over each correlation length, which holds so many samples.
        neighbours = count * np.prod(np.minimum(process.lengths / spans, 1))
        error = (DISCRETISATION_SHARE * process.spread) ** 2 * neighbours
        variances.append(process.noise**2 + error * (error > process.noise**2))
    return field.reweight(variances=tuple(variances), error_scales=USUAL)


def with_discrepancy(field: LatentField, flexible: Assimilation) -> LatentField:
    """Inflate the variances until a flexible law's misfit counts as a few dozen errors in each run."""
    is_rough = flexible.field.weights.variance_inflation > ALIKE_NOISE
    variances = field.counts / len(field.runs) * flexible.errors / DISCREPANCY_FREEDOM * is_rough
    if (variances < ALIKE_NOISE * np.array(field.weights.variances)).all():
        return field
    return field.reweight(variances=tuple(np.maximum(variances, field.weights.variances).tolist()))


def with_likeliest_error_scales(fit: Assimilation, family: Family) -> LatentField:
    columns = np.column_stack([family.fixed, family.directions])
    linearisation = linearisation_at(family.features, fit.coefficients, columns)._replace(tests_probes=True)

    def least(quadratic: np.ndarray) -> float:
        return float((theta := minimise_over(family, quadratic)) @ quadratic @ theta)

    runs = [model.probes for model in fit.field.linearise(linearisation)]
    return fit.field.reweight(error_scales=likeliest_error_scales(runs, least))


def _count_of(values: np.ndarray) -> float:
    """What one count is worth, if the values are whole multiples of something. Otherwise 0."""
    levels = np.unique(values)
    if len(levels) < 2 or levels[0] < 0 or levels[-1] > MOST_COUNTS * (gap := np.diff(levels).min()):
        return 0.0
    gaps = np.diff(levels)
    step = float(np.ptp(levels) / np.round(gaps / gaps[gaps < 1.5 * gap].mean()).sum())
    is_whole = np.abs(levels / step - np.round(levels / step)).max() < WHOLE_COUNT
    return step if is_whole and len(levels) < len(values) else 0.0


def _counting_precisions(
    samples: list[Samples], fitted: list[np.ndarray], instrument: Instrument
) -> list[np.ndarray] | None:
    """The precisions of Poisson noise, if it was declared, or the values are counts and show it."""
    values, means = np.concatenate([run.values for run in samples]), np.concatenate(fitted)
    if not (count := instrument.size("count") or _count_of(values)):
        return None
    # Where nothing is expected, half a count keeps a stray one from ruling the fit.
    shapes = np.maximum(means, count / 2) + instrument.size("noise") ** 2 / count
    squares = (values - means) ** 2
    is_high = shapes > np.median(shapes)
    expected, seen = (
        squared[is_high].sum() / (squared[~is_high].sum() or np.inf) for squared in (shapes, squares)
    )
    # Half way in its logarithm, but the fit's own error hides a very steep growth.
    if not instrument.size("count") and seen < min(np.sqrt(expected), ALIKE_NOISE):
        return None
    return np.split(shapes.mean() / shapes, np.cumsum(list(map(len, fitted)))[:-1])


def _probe_precisions(samples: Samples, fitted: np.ndarray) -> np.ndarray | None:
    """The precisions from the differences of each probe's residuals, if Bartlett's test tells them apart."""
    if not (probes := probes_of(samples)):
        return None
    steps = [np.diff((samples.values - fitted)[probes[1] == probe]) for probe in range(len(probes[0]))]
    if (
        min(map(len, steps)) < 2
        or not (variances := np.array([np.mean(series**2) for series in steps])).all()
    ):
        return None
    if variances.max() < UNEQUAL_RATIO * np.median(variances):
        return None
    if scipy.stats.bartlett(*(series[::2] for series in steps)).pvalue > TEST_LEVEL:
        return None
    # A quiet probe gets no more weight than a usual one, as its other errors are no smaller.
    variances = np.maximum(variances, np.median(variances))[probes[1]]
    return variances.mean() / variances


def with_shaped_noise(field: LatentField) -> LatentField:
    """Give the samples a variance in proportion to the field if it is counted, or else one for each probe."""
    problem = field.problem
    fitted = [run.predict(state) for run, state in zip(field.runs, field.states, strict=True)]
    precisions: list[dict[str, Precisions]] = [{} for _ in field.runs]
    for place, name in enumerate(problem.sums):
        samples, means = [run[name] for run in problem.runs], [run[place] for run in fitted]
        counted = _counting_precisions(samples, means, problem.observations.instrument)
        for run, weights in zip(precisions, counted or map(_probe_precisions, samples, means), strict=True):
            if weights is not None:
                run[name] = Precisions(bool(counted), weights)
    is_shaped = any(precisions) or any(run.precisions for run in field.runs)
    return field.with_precisions(precisions) if is_shaped else field
