"""The covariance of a fit's constants: from the noise for an exact law, and from scatter for a rough one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtri, stdtrit

from symid.inference.choices import DEVIATIONS_FOR_95, FEW, LEAST_DEVIATION, MAX_NOISE_SHARE, TEST_LEVEL
from symid.instrument.detector import Positions
from symid.operators.covariance import inverse_of
from symid.prediction.choices import STRETCHES
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import PredictionFit, converge, first_iterate
from symid.prediction.perturbations import gain_scores, noise_gram, stretch_score
from symid.prediction.redesign import PILOT_STEPS, deviance
from symid.prediction.regression import Regression, loose_constants
from symid.prediction.segments import Unpredictable
from symid.prediction.starts import starts_for

# A scatter needs so many groups. With two, Student's factor of 13 would say nothing.
FEWEST_GROUPS = 3
# One draw of noise cannot tell a smaller share of the information from none.
LEAST_SIGNAL = 0.05


class Uncertainty(NamedTuple):
    """The `covariance` of the constants, and for each the scatter that set its variance, if any.

    It `is_noise_dominated` if noise makes most of the information about some combination of the constants.
    """

    covariance: np.ndarray
    scatters: Sequence[str] = ()
    is_noise_dominated: bool = False


def jackknife_covariance(estimates: np.ndarray) -> np.ndarray:
    """That of some unknowns, from their estimates (groups, unknowns) without each group of the data.

    It is widened so that a normal interval is Student's. See B. Efron and C. Stein, Ann. Stat. 9, 586 (1981).
    """
    count, deviations = len(estimates), estimates - estimates.mean(axis=0)
    return (stdtrit(count - 1, 0.975) / DEVIATIONS_FOR_95) ** 2 * (1 - 1 / count) * deviations.T @ deviations


def jackknife(
    regression: Regression, grams: np.ndarray, free: Sequence[int], scale: float
) -> np.ndarray | None:
    """The covariance of the `free` coefficients by leaving out each group of rows, whose Grams are given.

    None if too few groups bear on the coefficients.
    """
    shares = (grams[:, free, free] / regression.gram[free, free].clip(np.finfo(float).tiny)).max(axis=1)
    grams = grams[shares > STRETCHES**-2]
    if len(grams) < FEWEST_GROUPS:
        return None
    estimates = np.array([regression.solve(free, scale, regression.gram - gram)[free] for gram in grams])
    return jackknife_covariance(estimates)


def widest(covariances: Sequence[np.ndarray]) -> np.ndarray:
    """Each constant's largest variance, with the correlations of the sum."""
    total = np.sum(covariances, axis=0)
    factors = np.sqrt(
        np.max(list(map(np.diag, covariances)), axis=0) / np.diag(total).clip(np.finfo(float).tiny)
    )
    return total * np.outer(factors, factors)


def _with_noisy_states(fit: PredictionFit, inverse: np.ndarray, covariance: np.ndarray) -> Uncertainty:
    """Widen a covariance for the information that noise feigns, and by the bias that it makes.

    `inverse` is that of the information.
    """
    gram, root = noise_gram(fit), np.sqrt(np.diag(inverse))
    sizes, axes = eigh(inverse / np.outer(root, root))
    whitener = root[:, None] * axes * np.sqrt(sizes.clip(np.finfo(float).eps))
    shares, axes = eigh(whitener.T @ gram[1:, 1:] @ whitener)
    axes, signals = whitener @ axes, np.maximum(1 - shares, LEAST_SIGNAL)
    bias = axes @ (gram[0, 1:] @ axes / signals)
    widened = covariance + axes * (signals**-2 - 1) @ axes.T + np.outer(bias, bias)
    if shares.max() < MAX_NOISE_SHARE:
        return Uncertainty(widened)
    # The fit has then slid along a ridge, whose length no local figure shows. It may double any constant
    # that it moves.
    ridge = axes[:, -1]
    is_moved = 2 * ridge**2 > root**2
    length = np.abs(fit.iterate.values[is_moved] / ridge[is_moved]).max(initial=0.0)
    return Uncertainty(widened + length**2 * np.outer(ridge, ridge), is_noise_dominated=True)


def uncertainty_of(fit: PredictionFit, is_rough: bool) -> Uncertainty:
    """For a rough law, the widest of the scatters between stretches of time, places and runs."""
    regression, free = fit.regression, fit.regression.constants
    scale = regression.best_offsets(free)[1]
    scatters = {}
    if is_rough and free:
        groups = {
            "stretches of time": regression.stretch_grams,
            "places": regression.grams_by(regression.labels[:, 2]),
            "runs": regression.grams_by(regression.labels[:, 0]),
        }
        scatters = {name: jackknife(regression, grams, free, scale) for name, grams in groups.items()}
    known = {name: covariance for name, covariance in scatters.items() if covariance is not None}
    floor = np.diag((LEAST_DEVIATION * fit.iterate.values) ** 2)
    if free and Positions in fit.probe_errors:
        shift = stretch_score(fit) @ inverse_of(regression.of_constants)
        floor = floor + np.outer(shift, shift)
    inverse, kept = inverse_of(regression.information(regression.gram, free, scale)[1]), slice(len(free))
    has_probes = free and all(
        s.drives_wall.any() and len(s.times) >= FEW and not s.is_box for s in fit.segments
    )
    if known:
        if has_probes and "places" not in known and fit.segments[0].place_count < FEW:
            # Too few probes to show their own scatter.
            shifts = gain_scores(fit) @ inverse_of(regression.of_constants)
            known["probes whose gains differ as they usually do"] = shifts.T @ shifts
        names = [list(known)[place] for place in np.argmax(list(map(np.diag, known.values())), axis=0)]
        return Uncertainty(widest(list(known.values())) + floor, names)
    # By the weights of the rows, and by their actual squares, which allows for noise that varies.
    squares = regression.information(regression.weighted_gram(scale), free, scale)[1]
    excess = np.max(fit.last_step.variances.long_run / fit.weights.inner)
    plain = excess * regression.covariance_over_scales(free, scale)
    covariance = widest([plain, (inverse @ squares @ inverse)[kept, kept]]) + floor
    if has_probes or (free and fit.has_few_frames):
        with suppress(Diverged), np.errstate(all="ignore"):
            return _with_noisy_states(fit, inverse[kept, kept], covariance)
    return Uncertainty(covariance)


class Alternative(NamedTuple):
    """Other `values` of the constants that predict as well, with their own `covariance`."""

    values: np.ndarray
    covariance: np.ndarray


def equally_good(fit: PredictionFit, covariance: np.ndarray) -> list[Alternative]:
    """If a constant is loose, hold those of hidden fields far apart, and keep the refits that are as good.

    Those lie in the joint confidence region of the likelihood ratio.
    A quadratic misfit says nothing about a curved ridge, or about other optima. See D. M. Bates and
    D. G. Watts, Nonlinear Regression Analysis and Its Applications (1988), chapter 6.
    """
    starts = starts_for(fit.law, fit.segments) if len(loose_constants(fit.iterate.values, covariance)) else []
    trials = {(c, start[c]): start for start in starts for c in fit.law.hidden_coefficients}
    least, alternatives = deviance(fit, fit.weights), []
    for (constant, value), start in trials.items():
        held = float(np.clip(value, *fit.limits[:, fit.law.constants.index(constant)]))
        law = replace(fit.law, limits={**fit.law.limits, constant.name: (held, held)})
        with suppress(Diverged, Unpredictable):
            other = converge(first_iterate(law, start, fit.segments), most_steps=2 * PILOT_STEPS)
            if deviance(other, fit.weights) < least + chdtri(len(fit.law.constants), TEST_LEVEL):
                alternatives.append(
                    Alternative(other.iterate.values, uncertainty_of(other, False).covariance)
                )
    return alternatives
