"""What the walls' noise and the probes' errors do to the normal equations of a fit."""

import numpy as np

from symid.instrument.detector import Gains, Positions
from symid.prediction.fitting import PredictionFit
from symid.prediction.regression import gram_of


def noise_gram(fit: PredictionFit) -> np.ndarray:
    """The part of the Gram of the errors and the constants' columns that noise alone makes.

    Estimated walls hold some noise, which then seems to drive the law. As with errors in variables, that
    biases the constants and feigns information about them. One seeded draw of noise measures both: see
    J. R. Cook and L. A. Stefanski, J. Am. Stat. Assoc. 89, 1314 (1994).
    """
    random, gram = np.random.default_rng(0), np.zeros((1 + len(fit.law.constants),) * 2)
    for place, (linearised, segment) in enumerate(zip(fit.linearised, fit.segments, strict=True)):
        variances = fit.last_step.variances.total[:, None] * segment.noise_shape
        noise = segment.noise[:, None] * np.sqrt(variances) * random.normal(size=segment.values.shape)
        disturbed = linearised.of_errors(noise)
        states, model = disturbed.smoothed(np.zeros(len(gram) - 1), 0.0), fit.models[place]
        dynamics = model.scheme.dynamics(model.galerkin, fit.values, states)
        responses = dynamics.linearise(fit.substeps[place], fit.forcing(place))[2]
        disturbed.responses = responses - linearised.responses
        gram += gram_of(disturbed.innovations().rows)
    return gram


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
