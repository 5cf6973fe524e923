"""Refines the latent grid, axis by axis, until the law stops moving."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symid.inference.choices import ALIKE_NOISE, MAX_ROUNDS, STRONG_EVIDENCE
from symid.latent.candidate import LatentCandidate
from symid.latent.design import REFINEMENT, SPARE_WORK, is_affordable, make_grids
from symid.latent.field import WARM_STEPS
from symid.latent.grid import STAGES
from symid.operators.least_squares import scaled_lstsq

# A grid is fine enough if a finer one is not strongly favoured, and moves the law by under this misfit.
SHIFT = 1.0


def _richardson_share(ratio: float, order: int) -> float:
    """The error on the finer of two grids, as a share of the difference between them."""
    return 1 / (ratio**order - 1)


def _shift(coarse: LatentCandidate, fine: LatentCandidate) -> float:
    """By how much the coarse grid's law misfits on the fine one."""
    change = coarse.assimilation.coefficients - fine.assimilation.coefficients
    theta = scaled_lstsq(fine.family.directions, change)
    return max(float(theta @ fine.assimilation.quadratic[1:, 1:] @ theta), 0.0)


def refine(best: LatentCandidate) -> tuple[LatentCandidate, bool]:
    """Refine the grid, and return the law with its `grid_errors` and whether the first grid was too coarse.

    An axis that is too costly to refine even once has no known error.
    """
    problem, axes = best.field.problem, np.arange(len(best.field.steps))
    errors, waiting, has_moved = np.zeros(len(axes)), axes[::-1].tolist(), False
    remaining = _richardson_share(REFINEMENT, STAGES + 1) ** 2
    for _ in range(MAX_ROUNDS):
        for axis in waiting.copy():
            steps = best.field.steps / np.where(axes == axis, REFINEMENT, 1)
            if not is_affordable(problem, make_grids(problem, steps), SPARE_WORK):
                continue
            with suppress(np.linalg.LinAlgError):
                finer = best.refit(best.field.regrid(steps), WARM_STEPS)
                errors[axis] = _shift(best, finer)
                if errors[axis] < SHIFT and best.risk - finer.risk < STRONG_EVIDENCE:
                    waiting.remove(axis)
                    # The coarser grid stays if it errs no more than a finer one is allowed to.
                    if errors[axis] < remaining * SHIFT or not finer.assimilation.is_converged:
                        continue
                else:
                    finer = finer.settle()
                    before, after = (law.field.weights.variance_inflation for law in (best, finer))
                    if after > max(ALIKE_NOISE, before / REFINEMENT):
                        # The error is the law's, and a finer grid only lets the walls mimic it.
                        errors[axis] = 0
                        waiting.remove(axis)
                        continue
                    has_moved = True
                best, errors[axis] = finer, remaining * errors[axis]
    return replace(best, grid_errors=errors), has_moved
