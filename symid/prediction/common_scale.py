"""The deviances of several laws that were fitted by prediction, on one scale."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import PredictionFit
from symid.prediction.forward_model import ForwardModel
from symid.prediction.perturbations import noise_misfits
from symid.prediction.redesign import deviance, reweighted, warm_start
from symid.prediction.residuals import Weights
from symid.prediction.segments import Segment
from symid.prediction.state_space import orders_of_law

# So many draws of noise give the variance of a difference of deviances within a quarter.
NOISE_DRAWS = 32


def _on_segments(fit: PredictionFit, segments: Sequence[Segment], weights: Weights) -> PredictionFit:
    """The fit on these segments. If its states cannot be simulated there, it keeps its own."""
    start = warm_start(fit, fit.law, fit.values, segments)
    priors = list(map(ForwardModel.prior, start.models, start.iterate.states))
    for trial in (replace(start, priors=priors), fit):
        with suppress(Diverged):
            return reweighted(trial, weights)
    return fit


def _beyond_noise(deviances: np.ndarray, of_noise: np.ndarray) -> np.ndarray:
    """Twice the log odds against each law, given its deviances (laws, draws) on pure noise too.

    A law that damps less lets its first state fit more of the noise, so the mean of those is taken off. A
    difference d then scatters with the variance 4m + v about its mean m, where v is that on pure noise, and
    not with the 4m of a likelihood ratio. It is shrunk by the ratio of the two, at the cautious m = d - √v.
    """
    deviances = deviances - of_noise.mean(axis=1)
    best = np.argmin(deviances)
    excess, variances = deviances - deviances[best], np.var(of_noise - of_noise[best], axis=1, ddof=1)
    means = np.maximum(excess - np.sqrt(variances), np.minimum(excess, 1)) + np.finfo(float).tiny
    return excess * means / (means + variances / 4)


def common_deviances(fits: Sequence[PredictionFit]) -> np.ndarray:
    """The deviances of several laws on the same samples, in the finest basis, up to a constant.

    All have the best one's noise and steady walls, and one prior for the measured fields. Where a law has
    more unknown walls than another, the states are integrated out, so that it pays for that freedom.
    """
    sizes = np.max([[segment.basis.shape for segment in fit.segments] for fit in fits], axis=0).tolist()
    best = min(fits, key=lambda fit: fit.last_step.variances.total.prod())
    weights = Weights(*[best.last_step.variances.long_run] * 2)
    segments = [replace(segment, sizes=(*size,)) for segment, size in zip(best.segments, sizes, strict=True)]
    fits = [_on_segments(fit, segments, weights) for fit in fits]
    is_marginal = len({max(orders_of_law(fit.law).values())[:2] for fit in fits}) > 1
    deviances = np.array([deviance(fit, weights, is_marginal) for fit in fits])
    if is_marginal or segments[0].is_box or not (best.has_few_frames and np.isfinite(deviances).all()):
        return deviances
    return _beyond_noise(deviances, np.array([noise_misfits(fit, NOISE_DRAWS) for fit in fits]))
