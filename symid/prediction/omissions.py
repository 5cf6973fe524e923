"""Score tests on the errors of prediction: directed questions about what a law may omit.

Each question is a few more columns of the regression, so none needs a fit. See C. R. Rao, Proc. Cambridge
Philos. Soc. 44, 50 (1948), and for noise that varies J. M. Wooldridge, Econom. Theory 6, 17 (1990).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import toeplitz
from scipy.special import chdtrc

from symid.inference.choices import NUMERICAL_ERROR
from symid.operators.covariance import inverse_of
from symid.prediction.fitting import PredictionFit
from symid.prediction.forward_model import ForwardModel
from symid.prediction.galerkin import Forcing
from symid.prediction.regression import Regression
from symid.prediction.selection import Term, columns_of

# A hidden field is tried with these lags, as shares of the record. Other lags look much like their mixtures.
LAGS = (0.1, 0.25, 0.6)
# A smooth source has so many modes in space, and is a polynomial with so many coefficients in time.
SOURCE_MODES, SOURCE_POWERS = 7, 3
# A slow change is represented at so many even times.
SLOW_TIMES = 256

HIDDEN_FIELD = (
    "The error of prediction follows the field's past, as a field that was not measured would make it. "
    "Measure that field, or declare it."
)
SOURCE = (
    "The error of prediction has a smooth pattern, as a source that the law lacks would leave. Declare one, "
    "or record a blank."
)
DRIFT = (
    "The prediction asks for coefficients that change in time or in space. Compare with a part of the record."
)


class Omissions(NamedTuple):
    """The p-value of each cause and of each further term, and the regression that has their columns."""

    causes: dict[str, float]
    terms: dict[Term, float]
    regression: Regression


class _Questions:
    """The columns of the causes, in measured fields' equations. `tests` has the causes and columns."""

    def __init__(self, fit: PredictionFit) -> None:
        self.fit, model = fit, fit.models[0]
        self.fields = [
            field for field in model.space.layouts if field not in model.law.hidden
        ] or model.law.hidden[:1]
        self.modes = min(SOURCE_MODES, *(min(s.basis.size, int(s.is_inner.sum())) for s in fit.segments))
        lags, start = 2 * len(LAGS), 0
        self.tests: list[tuple[str, range]] = []
        for _ in self.fields:
            # A hidden field most often starts from nothing. That is asked for each lag, and then any start.
            self.tests += [(HIDDEN_FIELD, range(start + lag, start + lag + 1)) for lag in range(0, lags, 2)]
            ends = start + np.cumsum([0, lags, self.modes, SOURCE_POWERS * self.modes])
            self.tests += zip((HIDDEN_FIELD, SOURCE, SOURCE), map(range, ends, ends[1:]), strict=True)
            start = int(ends[-1])
        self.tests.append((DRIFT, range(start, start + len(fit.law.scope.axes) * len(fit.law.coefficients))))

    def __call__(self, model: ForwardModel, states: np.ndarray) -> Forcing:
        times, basis, fit = model.segment.times, model.segment.basis, self.fit
        even = np.linspace(times[0], times[-1], SLOW_TIMES)
        slopes = list(map(model.law.slopes, fit.law.coefficients))
        shifts = [axis - np.mean(f.ends) for axis, f in zip(model.galerkin.axes, basis.factors, strict=False)]
        uneven = [{f: shift * s for f, s in slope.items()} for shift in shifts for slope in slopes]
        drifts = model.galerkin.forcing([*slopes, *uneven], fit.values)
        lagging, smoothest = {}, basis.smoothest(self.modes)
        for field in self.fields:
            history = states @ (model.space.layouts[field].to_inner @ model.space.coefficients(field)).T
            # Means over even intervals, so that a fast oscillation leaves no alias.
            integral = make_interp_spline(times, history, 1).antiderivative()(even)
            means, columns = np.gradient(integral, even, axis=0), []
            for decay in np.exp(-1 / (SLOW_TIMES * np.array(LAGS))):
                memory = decay ** np.arange(SLOW_TIMES)
                columns += [np.tril(toeplitz((1 - decay) * memory)) @ means, np.outer(memory, history[0])]
            lagging[field] = make_interp_spline(even, np.stack(columns, axis=1), 1)

        def forcing(at: np.ndarray, states: np.ndarray) -> np.ndarray:
            powers = np.polynomial.legendre.legvander(2 * (at - times[0]) / np.ptp(times) - 1, SOURCE_POWERS)
            blocks = []
            for field in self.fields:
                shapes = smoothest @ model.space.layouts[field].to_inner.T
                sources = (powers[:, :, None, None] * shapes).reshape(len(at), -1, shapes.shape[1])
                blocks.append(np.zeros((len(at), 2 * len(LAGS) + sources.shape[1], model.space.size)))
                blocks[-1][..., model.galerkin.rows[field]] = np.concatenate([lagging[field](at), sources], 1)
            changes = drifts(at, states)
            changes[:, : len(slopes)] *= powers[:, 1, None, None]
            return np.concatenate([*blocks, changes], axis=1)

        return forcing


def _chance(regression: Regression, columns: Sequence[int], scale: float, floor: float) -> float:
    """The p-value of the smaller of the plain and the robust score statistic, less a `floor`."""
    base = regression.information(regression.gram, regression.constants, scale)[0]
    gram, robust_gram = (
        regression.with_prior(g, scale) for g in (regression.gram, regression.weighted_gram(scale))
    )
    # The parts of the columns that the law's own constants and the offsets cannot imitate.
    parts = np.eye(len(gram))[:, columns]
    parts[base] = -inverse_of(gram[np.ix_(base, base)]) @ gram[np.ix_(base, columns)]
    parts /= np.sqrt(np.diag(gram)[columns].clip(np.finfo(float).tiny))
    sizes, axes = np.linalg.eigh(parts.T @ gram @ parts)
    # Sensitivities are good to a hundredth at best, so what is left below a thousandth is their error.
    parts = parts @ (axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6]))
    if not parts.size:
        return 1.0
    scores = parts.T @ gram @ regression.solve(regression.constants, scale)
    robust = scores @ inverse_of(parts.T @ robust_gram @ parts) @ scores
    return float(chdtrc(len(scores), max(min(scores @ scores, robust) - floor, 0)))


def _chances_of_probe_errors(
    regression: Regression, columns: Sequence[int], probes: int, floor: float
) -> np.ndarray:
    """For the term in each column, the p-value of independent errors of the probes looking so much like it.

    A score test has no power here, as it takes the size of the errors from the very pattern in question. This
    is the likelihood ratio with that size fitted anew. The walls absorb two of n offsets, so a random pattern
    gains g with a chance of about exp(-g (n - 3) / (2 (n - 2))), which is the tail of Student's t.
    """
    without, *with_term = (
        regression.misfit(free, regression.best_offsets(free)[1])
        for free in (regression.constants, *([*regression.constants, column] for column in columns))
    )
    gains = np.maximum(without - np.array(with_term) - floor, 0)
    return chdtrc(1, gains * max(probes - 3, 0) / max(probes - 2, 1))


def score_omissions(fit: PredictionFit, terms: Sequence[Term]) -> Omissions:
    """Test for a hidden field, a source, drifting coefficients, and each of these further terms."""
    questions, term_columns = _Questions(fit), columns_of(terms, fit.law.scope)

    def extras(model: ForwardModel, states: np.ndarray) -> Forcing:
        forcings = term_columns(model, states), questions(model, states)
        return lambda *at: np.concatenate([forcing(*at) for forcing in forcings], axis=1)

    regression = fit.linearise(extras)[1]
    scale = regression.best_offsets(regression.constants)[1]
    floor = sum(
        segment.values[:, 0].size
        * np.sum((NUMERICAL_ERROR * segment.spread / segment.noise) ** 2 / fit.weights.inner)
        for segment in fit.segments
    )
    of_terms, of_causes = regression.extras[: len(terms)], regression.extras[len(terms) :]
    causes: dict[str, float] = {}
    for cause, places in questions.tests:
        chance = _chance(regression, [of_causes[place] for place in places], scale, floor)
        causes[cause] = min(causes.get(cause, 1.0), chance * len(questions.tests))
    chances = np.array([_chance(regression, [column], scale, floor) for column in of_terms])
    if scale:
        probes = fit.segments[0].place_count
        chances = np.minimum(chances, _chances_of_probe_errors(regression, of_terms, probes, floor))
    return Omissions(causes, dict(zip(terms, np.minimum(chances * len(terms), 1), strict=True)), regression)
