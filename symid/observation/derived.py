"""Fields that were computed from the samples of others, as a gradient, a vorticity or an intensity is.

Such a field repeats their noise, which a fit takes to be independent, and its terms only respell theirs.
A regression on the other fields predicts even its noise, which none can do for a measured field.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement, product

import numpy as np

from symid.inference.choices import NEGLIGIBLE_SHARE
from symid.observation.choices import DIFFERENCE_ORDER, RARE_SHARE, SMALL_SAMPLE
from symid.observation.noise import components_of
from symid.observation.run import Run
from symid.operators.least_squares import scaled_lstsq


def _stencils(values: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """For each component, (neighbours, points): its centred values at these points, and along each axis."""
    steps = [sign * step for step in range(1, DIFFERENCE_ORDER // 2 + 1) for sign in (1, -1)]
    moves = [0, *(step * unit[:, None] for unit, step in product(np.eye(values.ndim, dtype=int)[1:], steps))]
    for component in components_of(values):
        yield np.array([component[tuple(points + move)] for move in moves]) - np.nanmean(component)


def _is_predicted(target: np.ndarray, regressors: list[np.ndarray], variance: float) -> bool:
    """Whether a regression leaves next to none of this variance, but at the few values that were cleaned."""
    design = np.column_stack([np.ones(len(target)), *regressors])
    kept = np.isfinite(design.sum(axis=1) + target)
    if kept.sum() * RARE_SHARE < design.shape[1]:
        return False
    for _ in range(2):
        squares = (target - design @ scaled_lstsq(design[kept], target[kept])) ** 2
        kept &= squares <= np.quantile(squares[kept], 1 - RARE_SHARE)
    return bool(squares[kept].mean() < NEGLIGIBLE_SHARE * variance)


def derived_fields(run: Run, suspects: Iterable[str]) -> set[str]:
    """The noisy suspects that are sums of the others' stencils in space and of their pairwise products.

    Of fields that determine each other, the first suspect is taken to be derived.
    """
    fields, measurement = run.first_tile.fields, run.measurement
    shape = np.array(next(iter(fields.values())).shape)
    margins = DIFFERENCE_ORDER // 2 * (np.arange(len(shape)) > 0)
    if (shape <= 2 * margins).any():
        return set()
    inner = shape - 2 * margins
    places = np.random.default_rng(0).choice(inner.prod(), min(inner.prod(), SMALL_SAMPLE // 4), False)
    points = np.array(np.unravel_index(places, inner)) + margins[:, None]
    stencils = {name: list(_stencils(values, points)) for name, values in fields.items()}
    for name in filter(measurement.is_noisy, suspects):
        others = [stencil for other in stencils if other != name for stencil in stencils[other]]
        regressors = [row for stencil in others for row in stencil]
        regressors += [a[0] * b[0] for a, b in combinations_with_replacement(others, 2)]
        if all(_is_predicted(own[0], regressors, measurement.noise[name].variance) for own in stencils[name]):
            del stencils[name]
    return fields.keys() - stencils.keys()
