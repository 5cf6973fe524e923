"""The fields of a fit by prediction as labelled arrays, with their standard deviations."""

from itertools import groupby

import numpy as np
import xarray as xr

from symid.prediction.fitting import PredictionFit
from symid.prediction.forward_model import LinearisedModel
from symid.prediction.state_space import StatePrior

# So many draws give a standard deviation within a tenth.
DRAWS = 48
# A long record gets fewer draws, so that they hold about so many values, but no fewer than the second number.
DRAWN_VALUES, FEWEST_DRAWS = 4_000_000, 8
DEVIATION_SUFFIX = "_std"


def _root(covariance: np.ndarray) -> np.ndarray:
    """A matrix R with R.T @ R = covariance, which may be singular."""
    scales = np.sqrt(np.diag(covariance)).clip(np.finfo(float).tiny ** 0.25)
    values, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    return np.sqrt(values.clip(0))[:, None] * axes.T * scales


def _state_errors(model: LinearisedModel, prior: StatePrior, covariance: np.ndarray) -> np.ndarray:
    """Draws (frames, draws, state) from the states' posterior about its mean, by smoothing random data.

    See J. Durbin and S. J. Koopman, Biometrika 89, 603 (2002).
    """
    random, count = (
        np.random.default_rng(0),
        int(np.clip(DRAWN_VALUES // model.states.size, FEWEST_DRAWS, DRAWS)),
    )
    first, constants = (
        random.normal(size=(count, len(c))) @ _root(c) for c in (prior.covariance, covariance)
    )
    walls = _root(prior.wall_noise)

    def observations(frames: slice) -> np.ndarray:
        return random.normal(
            size=(frames.stop - frames.start, count, len(model.sensing.designs[frames.start]))
        )

    def drives(frames: slice) -> np.ndarray:
        noise = random.normal(size=(frames.stop - frames.start, count, len(walls))) @ walls
        return noise + constants @ model.responses_of(frames)

    return model.filter.smooth(first, observations, drives)


def reconstructions(fit: PredictionFit, covariance: np.ndarray) -> list[xr.Dataset]:
    """For each run, each field and measured sum at the frames' times, with its deviation as in u_std."""
    scope, parts = fit.law.scope, []
    sums = {name: {name: 1.0} for name in scope.fields} | dict(fit.law.sums)
    for linearised, prior, states in zip(
        fit.linearised, fit.priors, fit.last_step.iterate.states, strict=True
    ):
        segment, space = linearised.model.segment, linearised.model.space
        is_sparse = len(segment.places) < segment.basis.size
        points = (
            np.linspace(segment.places[0], segment.places[-1], 2 * segment.basis.size)
            if is_sparse
            else segment.places
        )
        errors, variables = _state_errors(linearised, prior, covariance), {}
        shape = (len(states), len(points))[: len(scope.axes)]
        for name, weights in sums.items():
            sampler = segment.basis.at(points) @ sum(w * space.coefficients(f) for f, w in weights.items())
            variance = sum((draw @ sampler.T) ** 2 for draw in errors.swapaxes(0, 1)) / errors.shape[1]
            variables[name] = scope.array_axes, (states @ sampler.T).reshape(shape)
            variables[name + DEVIATION_SUFFIX] = scope.array_axes, np.sqrt(variance).reshape(shape)
        coordinates = dict(zip(scope.array_axes, (segment.times, points), strict=False))
        parts.append((segment.run, xr.Dataset(variables, coordinates)))
    runs = [[fields for _, fields in group] for _, group in groupby(parts, key=lambda part: part[0])]
    return [
        xr.concat(
            [
                f.interp({a: run[0][a] for a in scope.space}) if f is not run[0] and scope.space else f
                for f in run
            ],
            "t",
        )
        for run in runs
    ]
