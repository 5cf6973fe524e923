"""A fitted latent field as labelled arrays, with its standard deviation."""

import numpy as np
import xarray as xr

from symid.latent.field import Family, LatentField, linearisation_at
from symid.operators.orthogonal import orthonormaliser

# So many draws give a standard deviation within a tenth.
DRAWS = 48
# The grid of the result is this many times finer than the latent one, so that plots are smooth.
FINER = 2
DEVIATION_SUFFIX = "_std"


def errors_of(field: LatentField, family: Family, coefficients: np.ndarray) -> list[np.ndarray]:
    """For each run, (levels, components, nodes, n), whose squares add up to the variance of its state.

    It holds the doubt about the first state and the walls, and that about the family's parameters.
    """
    columns = np.column_stack([coefficients, family.directions])
    found = field.linearised(linearisation_at(family.features, coefficients, columns)._replace(draws=DRAWS))
    root = orthonormaliser(np.sum([one.misfit for one in found], axis=0)[1:, 1:])
    return [np.concatenate([one.draws / np.sqrt(DRAWS), one.steps[..., 1:] @ root], axis=-1) for one in found]


def reconstruction(field: LatentField, run: int, errors: np.ndarray) -> xr.Dataset:
    """Each field and measured sum, and its standard deviation as in u_std. NaN lies outside the domain."""
    own, scope = field.runs[run], field.problem.library.scope
    times = np.linspace(own.grid.edges[0], own.grid.edges[-1], FINER * len(own.grid.times) - 1)
    finer = FINER if len(scope.space) < 2 else 1
    axes = [
        np.linspace(line.low, line.high, finer * line.cells + 1, endpoint=True)[
            : -1 if line.periodic else None
        ]
        for line in own.grid.lines
    ]
    shape = (len(times), *map(len, axes))
    positions = np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), int(np.prod(shape[1:])))).T
    outside = np.where(own.domain, 0, np.nan) if finer == 1 else 0
    variables = {}
    sums = {name: {name: 1.0} for name in scope.fields} | dict(field.problem.sums)
    for name, weights in sums.items():
        mixture = own.mixture(weights)
        value = own.grid.resampled(np.tensordot(mixture, field.states[run], (0, 1)), times, positions)
        spread = own.grid.resampled(np.tensordot(mixture, errors, (0, 1)).swapaxes(1, 2), times, positions)
        deviation = np.linalg.norm(spread, axis=1)
        for key, array in ((name, value), (name + DEVIATION_SUFFIX, deviation)):
            variables[key] = scope.array_axes, (array + outside).reshape(shape)
    return xr.Dataset(variables, dict(zip(scope.array_axes, (times, *axes), strict=True)))
