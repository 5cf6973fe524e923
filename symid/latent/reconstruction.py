"""A fitted latent field as labelled arrays, with its standard deviation."""

import numpy as np
import xarray as xr

from symid.inference.choices import STATE_DRAWS
from symid.latent.field import Family, LatentField, linearisation_at
from symid.operators.orthogonal import orthonormaliser

# The grid of the result is this many times finer than the latent one, so that plots are smooth.
FINER = 2
DEVIATION_SUFFIX = "_std"


def error_factors(field: LatentField, family: Family, coefficients: np.ndarray) -> list[np.ndarray]:
    """Factor each run's analysis error covariance as E E', where E is (levels, components, nodes, n).

    It holds the doubt about the first state and the walls, by random draws, and that about the family's
    parameters.
    """
    columns = np.column_stack([coefficients, family.directions])
    models = field.linearise(
        linearisation_at(family.features, coefficients, columns)._replace(draws=STATE_DRAWS)
    )
    root = orthonormaliser(np.sum([model.misfit for model in models], axis=0)[1:, 1:])
    return [
        np.concatenate([m.draws / np.sqrt(STATE_DRAWS), m.steps[..., 1:] @ root], axis=-1) for m in models
    ]


def reconstruction(field: LatentField, run: int, errors: np.ndarray) -> xr.Dataset:
    """Label each field and measured sum, and its deviation as in u_std. They are NaN outside the domain."""
    latent, scope = field.runs[run], field.problem.library.scope
    times = np.linspace(latent.grid.edges[0], latent.grid.edges[-1], FINER * len(latent.grid.times) - 1)
    finer = FINER if len(scope.space) < 2 else 1
    axes = [
        np.linspace(line.low, line.high, finer * line.cells + (not line.periodic), endpoint=not line.periodic)
        for line in latent.grid.lines
    ]
    shape = (len(times), *map(len, axes))
    positions = np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), int(np.prod(shape[1:])))).T
    outside = np.where(latent.domain, 0, np.nan) if finer == 1 else 0
    variables = {}
    sums = {name: {name: 1.0} for name in scope.fields} | dict(field.problem.sums)
    for name, weights in sums.items():
        mixture = latent.mixture(weights)
        value = latent.grid.resample(np.tensordot(mixture, field.states[run], (0, 1)), times, positions)
        spread = latent.grid.resample(np.tensordot(mixture, errors, (0, 1)).swapaxes(1, 2), times, positions)
        deviation = np.linalg.norm(spread, axis=1)
        for key, array in ((name, value), (name + DEVIATION_SUFFIX, deviation)):
            variables[key] = scope.array_axes, (array + outside).reshape(shape)
    return xr.Dataset(variables, dict(zip(scope.array_axes, (times, *axes), strict=True)))
