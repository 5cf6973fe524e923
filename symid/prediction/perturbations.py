"""What errors of the samples do to the normal equations of a fit: the walls' noise, and the probes' gains."""

import numpy as np

from symid.instrument.detector import Gains
from symid.prediction.dynamics import Dynamics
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
        states = disturbed.smoothed(np.zeros(len(gram) - 1), np.zeros(1))
        dynamics = Dynamics(linearised.model.galerkin, fit.values, states)
        responses = dynamics.linearise(fit.substeps[place], fit.forcing(place)).responses
        disturbed.responses = responses - linearised.responses
        gram += gram_of(disturbed.innovations(fit.offset_patterns[place][:0]).rows)
    return gram


def gain_scores(fit: PredictionFit) -> np.ndarray:
    """(probes of all runs, constants): the score that a usual error of each probe's gain would make."""
    scores: dict[tuple[int, float], np.ndarray] = {}
    for linearised, predicted, patterns in zip(
        fit.linearised, fit.last_step.predictions, fit.offset_patterns, strict=True
    ):
        segment, changes = linearised.model.segment, Gains.usual_size * (predicted - predicted.mean(axis=0))
        for place in segment.places.tolist():
            disturbed = linearised.of_errors(changes * (segment.places == place))
            score = gram_of(disturbed.innovations(patterns[:0]).rows)[0, 1:]
            scores[segment.run, place] = scores.get((segment.run, place), 0.0) + score
    return np.array(list(scores.values()))
