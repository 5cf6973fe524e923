"""A gain for each frame, fitted beside a law: the flicker of the light.

The logarithms of the gains have a Gaussian prior with the spectrum 1 / f**n, whose size and exponent maximise
the marginal likelihood. A trend in them looks like a decay, so that prior sets the error of its rate.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg
from scipy.special import stdtrit

from symid.inference.choices import (
    DEVIATIONS_FOR_95,
    DISCRETISATION_SHARE,
    DOMINANCE,
    FEW,
    FORWARD_DIFFERENCE,
    MAX_ROUNDS,
    SIGNIFICANT,
)
from symid.instrument.detector import Flicker
from symid.operators.covariance import inverse_of
from symid.prediction.modal.assessment import CellAssessment
from symid.prediction.modal.choices import MOST_GAINS
from symid.prediction.modal.fitting import CellFit, error_variance, refitted
from symid.prediction.segments import Unpredictable

# The exponents n of white noise, of flicker noise, and of a smooth course, which is a law's and no lamp's.
WHITE, PINK, SMOOTH = 0, 1, 3
# Von Neumann's ratio is 2 for white noise, about 0.8 for flicker noise, and this for a period of 12 frames.
LEAST_ROUGHNESS = 0.25
# The deviations of the gains among which the marginal likelihood chooses.
SIZES = Flicker.usual_size * np.geomspace(0.01, 30, 60)


class _Posterior(NamedTuple):
    """That of the logarithms. `deviance` is -2 ln of the marginal likelihood over that of steady light."""

    deviance: float
    mean: np.ndarray
    covariance: np.ndarray


def _posterior(gram: np.ndarray, target: np.ndarray, exponent: int) -> _Posterior:
    """For the misfit x'(gram x - 2 target), under the likeliest size of a prior with this exponent."""
    count = len(gram)
    root = fft.idct(np.eye(count), axis=0, norm="ortho")[:, 1:] / np.arange(1, count) ** (exponent / 2)
    root *= np.sqrt(count / np.sum(root**2))
    information, turn = np.linalg.eigh(root.T @ gram @ root)
    root = root @ turn
    variances = 1 / (information.clip(0) + SIZES[:, None] ** -2)
    deviances = np.sum(np.log(SIZES[:, None] ** 2 / variances) - variances * (target @ root) ** 2, axis=1)
    covariance = root * variances[np.argmin(deviances)] @ root.T
    return _Posterior(float(deviances.min()), covariance @ target, covariance)


def _flat(series: list[np.ndarray]) -> np.ndarray:
    """(residuals, columns), from (frames, columns, variables, modes) for each movie."""
    return np.vstack([np.moveaxis(s, 1, -1).reshape(len(s) * np.prod(s.shape[2:]), -1) for s in series])


def _gain_columns(fit: CellFit) -> np.ndarray:
    """(residuals, frames): the derivatives of the residuals by each frame's gain."""
    blocks = []
    for response in fit.responses:
        movie = response.guide
        factors = 1 + FORWARD_DIFFERENCE * np.eye(len(movie.times))[..., None, None]
        moved = np.array([response.residuals(movie.with_values(movie.values * f)).ravel() for f in factors])
        blocks.append((moved - response.residuals(movie).ravel()).T / FORWARD_DIFFERENCE)
    return linalg.block_diag(*blocks)


def _with_longer_steps(fit: CellFit) -> CellFit | None:
    """The fit to every second frame, which shows the error of the terms that are straight between frames."""
    if not fit.split.parts or min(len(movie.times) for movie in fit.movies) < FEW:
        return None
    movies = [replace(movie, times=movie.times[::2], values=movie.values[::2]) for movie in fit.movies]
    return refitted(replace(fit, movies=movies), is_near=True)


class GainFit(NamedTuple):
    """A law on frames that were divided by their `gains`, whose errors its assessment allows for.

    Attributes:
        variance: That of a residual.
        price: What the gains add to the chi-square to make it -2 ln of the marginal likelihood.
        is_flicker: Whether the gains are clearly there, of a lamp's size, and rough in time.
    """

    assessment: CellAssessment
    gains: np.ndarray
    variance: float
    price: float
    is_flicker: bool


def with_gains(steady: CellFit, is_declared: bool) -> GainFit:
    """Steps in the constants and the gains. It may raise `Unpredictable`."""
    if (
        steady.split.functions
        or len(steady.movies[0].scale) != 2
        or sum(len(m.times) for m in steady.movies) > MOST_GAINS
    ):
        raise Unpredictable(
            "The gains of frames are fitted to a short record on a line, with no unknown function."
        )
    fit, columns = steady, _gain_columns(steady)
    logarithms, cuts = np.zeros(columns.shape[1]), np.cumsum([len(m.times) for m in steady.movies])[:-1]
    # With less noise than this, the error of the steps would decide between a trend and a decay.
    least = max((2 * DISCRETISATION_SHARE) ** 2 * steady.signal / steady.count, 1.0)
    for _ in range(MAX_ROUNDS):
        jacobian = _flat(fit.jacobians)
        slopes = inverse_of(jacobian.T @ jacobian) @ jacobian.T @ columns
        own = columns - jacobian @ slopes
        # The noise of the walls and of the terms is not white, and may favour these columns.
        draws = np.array([np.concatenate([r.ravel() for r in draw]) for draw in fit.noise_draws]) @ own
        variance = max(float(np.mean(draws**2) / np.mean(np.sum(own**2, axis=0))), least)
        residuals = np.concatenate([r.ravel() for r in fit.residuals])
        gram, target = own.T @ own / variance, own.T @ (residuals + own @ logarithms) / variance
        white, pink, smooth = (_posterior(gram, target, exponent) for exponent in (WHITE, PINK, SMOOTH))
        best = white if white.deviance < pink.deviance - DEVIATIONS_FOR_95**2 else pink
        change, logarithms = best.mean - logarithms, best.mean.clip(-1, 1)
        pairs = zip(steady.movies, np.split(np.exp(logarithms), cuts), strict=True)
        movies = [replace(movie, values=movie.values / gains[:, None, None]) for movie, gains in pairs]
        fit = refitted(replace(fit, movies=movies), is_near=True)
        if change @ gram @ change < 1:
            break
    # Few frames give the size of the prior only roughly.
    margin = stdtrit(max(len(logarithms) - 2, 1), 0.975) / DEVIATIONS_FOR_95
    errors = margin**2 * slopes @ best.covariance @ slopes.T
    is_clear = best.deviance < min(-(SIGNIFICANT**2) * error_variance(fit), smooth.deviance + SIGNIFICANT**2)
    is_rough = np.mean(np.diff(logarithms) ** 2) > LEAST_ROUGHNESS * logarithms.var()
    return GainFit(
        CellAssessment(fit, is_declared, _with_longer_steps(fit), errors),
        np.exp(logarithms),
        max(variance, error_variance(fit)),
        best.deviance + float(logarithms @ (2 * target - gram @ logarithms)),
        bool(is_clear and is_rough and 1 / DOMINANCE < logarithms.std() / Flicker.usual_size < SIGNIFICANT),
    )
