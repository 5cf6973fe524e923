"""The fields of a fit by prediction as labelled arrays, with their standard deviations."""

from itertools import groupby

import numpy as np
import xarray as xr

from symid.inference.choices import STATE_DRAWS
from symid.operators.covariance import covariance_root
from symid.prediction.fitting import PredictionFit

# A long record gets fewer draws, so that they hold about so many values, but no fewer than the second number.
DRAWN_VALUES, FEWEST_DRAWS = 4_000_000, 8
DEVIATION_SUFFIX = "_std"


def reconstructions(fit: PredictionFit, covariance: np.ndarray) -> list[xr.Dataset]:
    """For each run, each field and measured sum at the frames' times, with its deviation as in u_std."""
    scope, law, parts = fit.law.scope, fit.models[0].law, []
    sums = {name: {name: 1.0} for name in fit.models[0].space.layouts}
    sums |= {name: dict(law.sums[name]) for name in law.variables}
    random = np.random.default_rng(0)
    for model, smoother, states in zip(fit.models, fit.linearised, fit.last_step.iterate.states, strict=True):
        segment, means, deviations = model.segment, {}, {}
        points = [
            np.linspace(places[0], places[-1], 2 * size) if len(places) < size else places
            for places, size in zip(segment.places, segment.basis.shape, strict=True)
        ]
        count = int(np.clip(DRAWN_VALUES // max(states.size, segment.values.size), FEWEST_DRAWS, STATE_DRAWS))
        shifts = random.normal(size=(count, len(covariance))) @ covariance_root(covariance)
        errors, shape = (
            smoother.state_errors(shifts, random),
            (len(states), *map(len, points))[: len(scope.axes)],
        )
        for name, weights in sums.items():
            sampler = segment.basis.at(points) @ model.coefficients_of(weights)
            variance = sum((draw @ sampler.T) ** 2 for draw in errors.swapaxes(0, 1)) / count
            means[name], deviations[name] = (
                (states @ sampler.T).reshape(shape),
                np.sqrt(variance).reshape(shape),
            )
        spreads = {name + DEVIATION_SUFFIX: abs(array) for name, array in segment.joined(deviations).items()}
        variables = {
            name: (scope.array_axes, array) for name, array in (segment.joined(means) | spreads).items()
        }
        coordinates = dict(zip(scope.array_axes, (segment.times, *points), strict=False))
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
