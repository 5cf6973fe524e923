"""What the noise in the fitted states and the probes' errors do to the normal equations of a fit."""

from collections.abc import Iterator

import numpy as np

from symid.instrument.detector import Gains, Positions
from symid.prediction.fitting import PredictionFit
from symid.prediction.regression import gram_of
from symid.prediction.smoother import Smoother

# Noise is drawn until it has filled so many samples, which takes one draw for most records.
DRAWN_SAMPLES = 1000
# The states are moved by this share of what the noise does to them. The whole could make a law blow up.
LINEAR_SHARE = 0.1


def _noise_draws(fit: PredictionFit, variances: np.ndarray, count: int) -> Iterator[tuple[int, Smoother]]:
    """For each seeded draw and each segment, the segment's place and its smoother of pure noise."""
    random = np.random.default_rng(0)
    for place, segment in [*enumerate(fit.segments)] * count:
        deviations = segment.noise[:, None] * np.sqrt(variances[:, None] * segment.noise_shape)
        yield place, fit.linearised[place].of_errors(deviations * random.normal(size=segment.values.shape))


def noise_misfits(fit: PredictionFit, count: int) -> np.ndarray:
    """(count,): the chi-square that the states leave of draws of pure noise, which are alike for any law.

    Its mean is the number of samples less the states' effective degrees of freedom.
    """
    misfits = [gram_of(d.innovations().rows)[0, 0] for _, d in _noise_draws(fit, fit.weights.inner, count)]
    return np.reshape(misfits, (count, -1)).sum(axis=1)


def noise_gram(fit: PredictionFit) -> np.ndarray:
    """The part of the Gram of the errors and the constants' columns that noise alone makes.

    Estimated walls and first states hold some noise, which then seems to drive the law. As with errors in
    variables, that biases the constants and feigns information about them. Seeded draws of noise measure
    both: see J. R. Cook and L. A. Stefanski, J. Am. Stat. Assoc. 89, 1314 (1994).
    """
    count = -(-DRAWN_SAMPLES // sum(segment.values.size for segment in fit.segments))
    gram = np.zeros((1 + len(fit.law.constants),) * 2)
    for place, disturbed in _noise_draws(fit, fit.last_step.variances.total, count):
        model, shift = fit.models[place], disturbed.smoothed(np.zeros(len(gram) - 1), 0.0) - disturbed.states
        dynamics = model.scheme.dynamics(model.galerkin, fit.values, disturbed.states + LINEAR_SHARE * shift)
        responses = dynamics.linearise(fit.substeps[place], fit.forcing(place))[2]
        disturbed.responses = (responses - fit.linearised[place].responses) / LINEAR_SHARE
        gram += gram_of(disturbed.innovations().rows)
    return gram / count


def stretch_score(fit: PredictionFit) -> np.ndarray:
    """(constants,): the score of the stretch that probes' errors of position give their line by chance."""
    score, row = 0.0, fit.probe_errors.index(Positions)
    scale = fit.regression.best_offsets(fit.regression.constants)[1]
    for linearised, columns, segment in zip(fit.linearised, fit.probe_columns, fit.segments, strict=True):
        if len(columns.regressors):
            errors, places = fit.last_step.probe_coefficients @ columns.errors[:, row], segment.places[0]
            seen = np.mean(errors**2) * len(places) / (len(places) - 2)
            deviation = max(np.sqrt(seen), scale * np.linalg.norm(columns.errors[:, row], 2))
            trend = np.tile(places - places.mean(), len(segment.variables)) / places.std()
            changes = deviation / np.sqrt(len(places)) * trend * columns.regressors[row]
            score = score + gram_of(linearised.of_errors(changes).innovations().rows)[0, 1:]
    return np.asarray(score)


def gain_scores(fit: PredictionFit) -> np.ndarray:
    """(probes of all runs, constants): the score that a usual error of each probe's gain would make."""
    scores: dict[tuple[int, float], np.ndarray] = {}
    for linearised, predicted, segment in zip(
        fit.linearised, fit.last_step.predictions, fit.segments, strict=True
    ):
        changes, (places,) = Gains.usual_size * (predicted - predicted.mean(axis=0)), segment.places
        for place in places.tolist():
            score = gram_of(linearised.of_errors(changes * (places == place)).innovations().rows)[0, 1:]
            scores[segment.run, place] = scores.get((segment.run, place), 0.0) + score
    return np.array(list(scores.values()))
