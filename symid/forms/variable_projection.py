"""Variable projection (Golub and Pereyra 1973; Kaufman 1975), for many starts at once.

A form is sum(c[j]*term[j](u; p)). For given p the best c solve a linear least-squares problem, so only p is
searched: by Levenberg-Marquardt, with Kaufman's Jacobian of the projected residual. scipy's `least_squares`
takes one start at a time, and its overhead for each is longer than a whole family takes here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symid.forms.family import Family, TermIndices
from symid.forms.misfit import QuadraticMisfit
from symid.operators.orthogonal import RANK_TOLERANCE

DIFFERENCE_STEP = 1e-7  # relative; near the root of the rounding error, the best for a forward difference
# The scan starts each fit near an optimum, so nearly full steps are tried first. After a failed step, less
# damping than this would hardly change it.
FIRST_DAMPING = 1e-3
DAMPING_FACTOR = 10.0  # Marquardt's


@dataclass(frozen=True)
class StoppingRule:
    """A fit stops once its next step promises less than relative*misfit + absolute, or after `steps`."""

    relative: float
    absolute: float
    steps: int


@dataclass(frozen=True, eq=False)
class FamilyFit:
    """One member of a family, fitted. `coordinates` are the search coordinates of its parameters."""

    family: Family
    support: TermIndices
    coordinates: np.ndarray
    coefficients: np.ndarray
    misfit: float

    def score(self, penalty: float) -> float:
        return self.misfit + penalty * self.family.complexity(self.support)


def refine(
    objective: QuadraticMisfit,
    family: Family,
    supports: Sequence[TermIndices],
    starts: np.ndarray,
    stop: StoppingRule,
) -> list[FamilyFit]:
    """Fit each support from its start, of shape (supports, parameters). Failed fits are dropped."""
    size = max(map(len, supports))
    indices = np.array([[*support, *[-1] * (size - len(support))] for support in supports], dtype=int)
    low, high = _bounds(family)
    position = starts.copy()
    state = _linearise(objective, family, indices, position)
    misfit, coefficients, curvature, gradient = state
    damping = np.full(len(supports), FIRST_DAMPING)
    for _ in range(stop.steps if family.parameters else 0):
        step, promise = _damped_step(curvature, gradient, damping, position <= low, position >= high)
        active = np.flatnonzero(promise > stop.relative * misfit + stop.absolute)
        if not active.size:
            break
        trial = np.clip(position[active] + step[active], low, high)
        outcome = _linearise(objective, family, indices[active], trial)
        better = outcome[0] < misfit[active]
        for kept, new in zip((position, *state), (trial, *outcome), strict=True):
            kept[active[better]] = new[better]
        stiffer = np.maximum(damping[active] * DAMPING_FACTOR, FIRST_DAMPING)
        damping[active] = np.where(better, damping[active] / DAMPING_FACTOR, stiffer)
    return [
        FamilyFit(family, support, position[row], coefficients[row, : len(support)], float(misfit[row]))
        for row, support in enumerate(supports)
        if np.isfinite(misfit[row])
    ]


def _bounds(family: Family) -> np.ndarray:
    ends = [(-np.inf, np.inf) if p.unbounded else (p.scan[0], p.scan[-1]) for p in family.parameters]
    return np.reshape(ends, (-1, 2)).T


def _damped_step(
    curvature: np.ndarray, gradient: np.ndarray, damping: np.ndarray, at_low: np.ndarray, at_high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Levenberg-Marquardt step and its predicted gain. A parameter at an active bound is held."""
    lengths = np.sqrt(np.einsum("rpp->rp", curvature))
    held = (at_low & (gradient > 0)) | (at_high & (gradient < 0)) | (lengths == 0)
    units = np.where(held, 0.0, 1 / lengths)
    system = curvature * units[:, :, None] * units[:, None, :]
    system += (damping + RANK_TOLERANCE)[:, None, None] * np.eye(gradient.shape[1])
    step = -units * np.linalg.solve(system, (units * gradient)[..., None])[..., 0]
    return step, -np.einsum("rp,rp->r", step, gradient)


def images_and_slopes(
    objective: QuadraticMisfit, family: Family, indices: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the images (rows, size + 1, m) of chosen terms and the target, and their derivatives.

    `indices` (rows, size) is padded with -1, for which the image is zero. Slopes have the shape
    (rows, parameters, size + 1, m).
    """
    rows, count = position.shape
    steps = DIFFERENCE_STEP * family.scales(position)
    points = position[:, None] + np.eye(count + 1, count, -1) * steps[:, None]
    images = objective.images(family, points.reshape(rows * (count + 1), count))
    images = images.reshape(rows, count + 1, *images.shape[1:])
    columns = np.column_stack([indices, np.full(rows, -1)])
    chosen = images[np.arange(rows)[:, None], :, columns]
    chosen[:, :-1][indices < 0] = 0.0
    chosen = chosen.transpose(0, 2, 1, 3)
    return chosen[:, 0], (chosen[:, 1:] - chosen[:, :1]) / steps[:, :, None, None]


def _linearise(
    objective: QuadraticMisfit, family: Family, indices: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the misfit, the coefficients, and J'J and J'r for Kaufman's Jacobian J of the residual r."""
    images, slopes = images_and_slopes(objective, family, indices, position)
    broken = ~np.isfinite(images.sum(axis=(1, 2)) + slopes.sum(axis=(1, 2, 3)))
    images[broken], slopes[broken] = 0.0, 0.0
    terms, target = images[:, :-1], images[:, -1]
    basis, coefficients = _least_squares(terms, target)
    residual = target - np.einsum("rk,rkm->rm", coefficients, terms)
    jacobian = slopes[:, :, -1] - np.einsum("rk,rpkm->rpm", coefficients, slopes[:, :, :-1])
    jacobian -= jacobian @ basis @ basis.transpose(0, 2, 1)
    misfit = np.where(broken, np.inf, np.einsum("rm,rm->r", residual, residual))
    return (
        misfit,
        coefficients,
        jacobian @ jacobian.transpose(0, 2, 1),
        np.einsum("rpm,rm->rp", jacobian, residual),
    )


def _least_squares(terms: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an orthonormal basis (rows, m, size) of terms (rows, size, m), and their coefficients."""
    rows, size, count = terms.shape
    lengths = np.sqrt(np.einsum("rkm,rkm->rk", terms, terms))
    lengths[lengths == 0] = np.inf
    stacked = np.empty((rows, count + size, size))
    stacked[:, :count] = (terms / lengths[..., None]).transpose(0, 2, 1)
    stacked[:, count:] = RANK_TOLERANCE * np.eye(size)  # a ridge, which keeps equal terms solvable
    basis, triangle = np.linalg.qr(stacked)
    basis = basis[:, :count]
    return basis, np.linalg.solve(triangle, (target[:, None] @ basis).transpose(0, 2, 1))[..., 0] / lengths
