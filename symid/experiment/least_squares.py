"""Penalised least squares on the samples, by Gauss-Newton steps in a trust region.

The weights of the samples and of each curve's roughness are estimated along the way. scipy's least_squares
keeps both fixed, and decomposes the whole Jacobian where its Gram matrix is enough.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from symid.experiment.choices import OPEN_DEVIATION
from symid.experiment.residuals import Noise
from symid.experiment.shooting import Shooting
from symid.experiment.unknowns import Nuisance, UnknownCurve, Unknowns
from symid.inference.choices import MAX_ROUNDS, ROWS_PER_PARAMETER
from symid.prediction.choices import CONVERGED_GAIN, ROUGH_GAIN
from symid.prediction.dynamics import Diverged
from symid.prediction.regression import gram_of

# The first and the longest step in any z, and one so short that the simulation's own errors rule it.
FIRST_RADIUS, LARGEST_RADIUS, SMALLEST_RADIUS = 1.0, 3.0, 1e-5
# The sensitivities have four good digits, so a smaller relative eigenvalue of their Gram is none at all.
NULL_EIGENVALUE = 1e-9
# The weight of a curve's roughness starts at the first, and stays between the others.
FIRST_SMOOTHING, SMOOTHING_RANGE = 1e3, (1.0, 1e8)


def covariance_of(information: np.ndarray) -> np.ndarray:
    """The inverse of an information matrix. What that leaves open gets the deviation `OPEN_DEVIATION`."""
    scales = np.sqrt(np.diag(information).clip(OPEN_DEVIATION**-2))
    outer = np.outer(scales, scales)
    values, axes = eigh(information / outer)
    known = axes * np.where(values > NULL_EIGENVALUE, values, 0) @ axes.T
    values, axes = eigh(known + np.diag((OPEN_DEVIATION * scales) ** -2))
    return axes / values.clip(1e-16) @ axes.T / outer


@dataclass(frozen=True, eq=False)
class Iterate:
    """A prediction with its Jacobian (samples, unknowns), and the weight of each curve's roughness."""

    shooting: Shooting
    unknowns: Unknowns
    predicted: np.ndarray
    jacobian: np.ndarray
    smoothing: Sequence[float]
    is_converged: bool = False

    @classmethod
    def at(cls, shooting: Shooting, unknowns: Unknowns, smoothing: Sequence[float] = ()) -> "Iterate":
        return cls(
            shooting,
            unknowns,
            *shooting.linearise(unknowns),
            smoothing or [FIRST_SMOOTHING] * len(_curves(unknowns)),
        )

    @property
    def residuals(self) -> np.ndarray:
        return self.shooting.layout.values - self.predicted

    @cached_property
    def noise(self) -> Noise:
        return self.shooting.layout.noise(self.predicted)

    @cached_property
    def weights(self) -> np.ndarray:
        """The factor that whitens each sample."""
        return 1 / self.noise.deviations / np.sqrt(self.noise.inflation)[self.shooting.layout.variables]

    @cached_property
    def gram(self) -> np.ndarray:
        return gram_of(self.jacobian, self.weights)

    def score(self, residuals: np.ndarray) -> np.ndarray:
        """Half the rate at which the misfit of these residuals falls along each unknown."""
        return np.einsum("s,su->u", residuals * self.weights**2, self.jacobian)

    @property
    def penalty(self) -> np.ndarray:
        """The precision of the prior of z: curves are smooth, and a nuisance stays near its samples."""
        matrix = np.diag(
            [float(isinstance(b, Nuisance)) for b in self.unknowns.blocks for _ in range(b.size)]
        )
        for (curve, place), weight in zip(_curves(self.unknowns), self.smoothing, strict=True):
            matrix[place, place] = weight * curve.roughness
        return matrix

    @property
    def gradient(self) -> np.ndarray:
        """Half the rate at which the penalised misfit falls."""
        return self.score(self.residuals) - self.penalty @ self.unknowns.z

    @cached_property
    def misfit(self) -> float:
        """The geometric mean over the variables of the mean square residual, over that of their spread."""
        layout = self.shooting.layout
        return float(np.exp(np.log(layout.means(self.noise.errors**2) / layout.spreads**2 + 1e-30).mean()))

    def with_fields(self, **changes: object) -> "Iterate":
        """A copy that keeps the noise and the Gram matrix."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        other.__dict__.update(noise=self.noise, weights=self.weights, gram=self.gram)
        return other


def unexplained_share(point: Iterate) -> float:
    """The root-mean-square share of the samples' variation that is neither predicted nor noise."""
    layout = point.shooting.layout
    total = layout.means(point.noise.errors**2)
    structured = point.noise.structured * total
    return float(
        np.sqrt(np.max(structured / np.maximum(layout.spreads**2 - total + structured, structured + 1e-300)))
    )


def has_signal(point: Iterate) -> bool:
    """Whether the prediction explains far more of the samples' variance than chance would."""
    return (1 - point.misfit) * len(point.predicted) > 2 * ROWS_PER_PARAMETER


def _curves(unknowns: Unknowns) -> list[tuple[UnknownCurve, slice]]:
    return [(block, place) for block, place in unknowns if isinstance(block, UnknownCurve) and block.breaks]


def _with_smoothing(point: Iterate) -> Iterate:
    """Raise the marginal likelihood of the linearised fit by the update of Fellner and Schall.

    See S. N. Wood and M. Fasiolo, Biometrics 73, 1071 (2017).
    """
    for _ in range(MAX_ROUNDS if point.smoothing else 0):
        covariance = covariance_of(point.gram + point.penalty)
        z, weights = point.unknowns.z + covariance @ point.gradient, []
        for (curve, place), weight in zip(_curves(point.unknowns), point.smoothing, strict=True):
            freedom = curve.size - 2 - weight * np.sum(covariance[place, place] * curve.roughness)
            best = max(freedom, 1e-6) / max(z[place] @ curve.roughness @ z[place], 1e-30)
            weights.append(float(np.clip(np.clip(best, weight / 2, 2 * weight), *SMOOTHING_RANGE)))
        point = point.with_fields(smoothing=weights)
    return point


def _step(point: Iterate, information: np.ndarray, radius: float) -> np.ndarray:
    """The damped Gauss-Newton step that moves no z by more than the radius, within the bounds."""
    z, gradient, (low, high) = point.unknowns.z, point.gradient, point.unknowns.limits
    is_free = ~((z <= low) & (gradient < 0) | (z >= high) & (gradient > 0))
    values, axes = eigh(information[np.ix_(is_free, is_free)])
    step, damping = np.zeros(len(z)), max(OPEN_DEVIATION**-2, NULL_EIGENVALUE * values.max(initial=0) / 10)
    while True:
        step[is_free] = axes @ (gradient[is_free] @ axes / (values.clip(0) + damping))
        if abs(step).max(initial=0) <= radius:
            return np.clip(z + step, low, high) - z
        damping *= 1.5


def converge(point: Iterate, most_steps: int, enough: float = CONVERGED_GAIN) -> Iterate:
    """Iterate until a full step would lower the chi-square by less than `enough`."""
    radius, least = FIRST_RADIUS, enough
    for _ in range(most_steps):
        if not len(point.unknowns.z):
            return point.with_fields(is_converged=True)
        former, point = point.smoothing, _with_smoothing(point)
        enough = (
            least
            if point.noise.is_white
            else max(least, ROUGH_GAIN * np.sum((point.weights * point.residuals) ** 2))
        )
        z, penalty = point.unknowns.z, point.penalty
        information, gradient = point.gram + penalty, point.gradient
        full, step = (_step(point, information, reach) for reach in (LARGEST_RADIUS, radius))
        remaining, promised = (s @ (2 * gradient - information @ s) for s in (full, step))
        if remaining < enough or radius < SMALLEST_RADIUS or promised < enough / 10:
            if np.allclose(former, point.smoothing, 0.5) or remaining >= enough:
                # A gain within the scatter of a chi-square may be lost in the simulation's errors.
                return point.with_fields(is_converged=bool(remaining < max(enough, np.sqrt(len(z)))))
            continue
        gain = -np.inf
        with suppress(Diverged):
            trial = Iterate.at(point.shooting, point.unknowns.at(z + step), point.smoothing)
            gain = point.weights**2 @ (point.residuals**2 - trial.residuals**2) - step @ penalty @ (
                2 * z + step
            )
        if gain > 0:
            point = trial
        length = abs(step).max()
        radius = (
            length / 3
            if gain < promised / 4
            else min(max(radius, 2 * length * (gain > promised / 2)), LARGEST_RADIUS)
        )
    return point
