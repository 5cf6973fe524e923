"""Penalised least squares, with each free curve smoothed as much as its marginal likelihood asks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symid.inference.choices import CONVERGED, DEVIATIONS_FOR_95, MAX_ITERATIONS
from symid.inference.projection import gram_schmidt


@dataclass(frozen=True)
class Gaussian:
    """Parameters with their covariance, and the effective degrees of freedom that they take."""

    mean: np.ndarray
    covariance: np.ndarray
    freedom: float

    @property
    def half_widths(self) -> np.ndarray:
        """The half-width of each parameter's 95% interval."""
        return DEVIATIONS_FOR_95 * np.sqrt(np.diag(self.covariance))


def penalised_fit(design: np.ndarray, target: np.ndarray, roughness: Sequence[np.ndarray]) -> Gaussian:
    """Minimise |target + design @ theta|**2 + sum over groups g of weight[g] * roughness[g] @ theta[g]**2.

    The groups follow each other along theta. The weights maximise the marginal likelihood, by the update of
    Wood and Fasiolo, Biometrics 73, 1071 (2017). An unpenalised column that earlier ones span gets 0.
    """
    rough = np.concatenate([*roughness, []])
    group = np.repeat(np.arange(len(roughness)), [len(values) for values in roughness])
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    keep = rough != 0
    keep[rough == 0] = gram_schmidt(design[:, rough == 0]).any(axis=0)
    unit, rough, group = (design / norms)[:, keep], (rough / norms**2)[keep], group[keep]
    penalised = [members for g in np.unique(group) if (members := (group == g) & (rough > 0)).any()]
    # Start with little smoothing: the update moves faster toward more.
    precision = np.zeros(len(rough))
    for members in penalised:
        precision[members] = rough[members] / rough[members].max() / (1 + target @ target)
    triangle = np.linalg.qr(np.column_stack([unit, target]), mode="r")
    for _ in range(MAX_ITERATIONS if penalised else 1):
        stacked = np.vstack([triangle, np.column_stack([np.diag(np.sqrt(precision)), np.zeros(len(rough))])])
        upper = np.asarray(np.linalg.qr(stacked, mode="r"))[: len(rough)]
        root = np.linalg.inv(upper[:, :-1])
        theta = -root @ upper[:, -1]
        freedom = 1 - precision * np.sum(root**2, axis=1)
        for members in penalised:
            if freedom[members].sum() > CONVERGED:
                energy = float(precision[members] @ theta[members] ** 2)
                precision[members] *= freedom[members].sum() / max(energy, CONVERGED**2)
    spread = np.eye(len(keep))[:, keep] / norms[:, None]
    return Gaussian(spread @ theta, spread @ root @ (spread @ root).T, float(freedom.sum()))
