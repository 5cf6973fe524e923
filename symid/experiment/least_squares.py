"""Penalised least squares on the samples, with the weights of the samples and of each curve's roughness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from symid.experiment.residuals import Noise
from symid.experiment.shooting import Shooting
from symid.experiment.unknowns import Nuisance, UnknownCurve, Unknowns
from symid.inference.choices import MAX_ROUNDS, ROWS_PER_PARAMETER
from symid.operators.minimiser import NULL_EIGENVALUE, OPEN_DEVIATION, Expansion, minimise
from symid.prediction.choices import CONVERGED_GAIN, ROUGH_GAIN
from symid.prediction.dynamics import Diverged
from symid.prediction.regression import gram_of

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
    """A prediction with its Jacobian (samples, unknowns), and the weight of each curve's roughness.

    A step from it is worth taking if it lowers the chi-square by `enough`.
    """

    shooting: Shooting
    unknowns: Unknowns
    predicted: np.ndarray
    jacobian: np.ndarray
    smoothing: Sequence[float]
    is_converged: bool = False
    enough: float = CONVERGED_GAIN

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
    def information(self) -> np.ndarray:
        return self.gram + self.penalty

    @property
    def covariance(self) -> np.ndarray:
        """Of z, if the weights are right."""
        return covariance_of(self.information)

    @property
    def chi_square(self) -> float:
        return float(np.sum((self.weights * self.residuals) ** 2))

    @property
    def gradient(self) -> np.ndarray:
        """Half the rate at which the penalised misfit falls."""
        return self.score(self.residuals) - self.penalty @ self.unknowns.z

    @cached_property
    def misfit(self) -> float:
        """The geometric mean over the variables of the mean square residual, over that of their spread."""
        layout = self.shooting.layout
        return float(np.exp(np.log(layout.means(self.noise.errors**2) / layout.spreads**2 + 1e-30).mean()))

    @property
    def correlation(self) -> float:
        """Between the samples and their prediction."""
        return float(np.sqrt(max(1 - self.misfit, 0)))

    def with_fields(self, **changes: object) -> "Iterate":
        """A copy that keeps the noise and the Gram matrix."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        other.__dict__.update(noise=self.noise, weights=self.weights, gram=self.gram)
        return other

    def expanded(self) -> tuple["Iterate", Expansion]:
        point, (low, high) = _with_smoothing(self), self.unknowns.limits - self.unknowns.z
        enough = max(self.enough, ROUGH_GAIN * self.chi_square * (not self.noise.is_white))
        is_steady = np.allclose(self.smoothing, point.smoothing, 0.5)
        return point, Expansion(point.information, point.gradient, enough, (low, high), is_steady)

    def moved(self, step: np.ndarray) -> tuple["Iterate", float]:
        z = self.unknowns.z
        try:
            trial = Iterate.at(self.shooting, self.unknowns.at(z + step), self.smoothing)
        except Diverged:
            return self, -np.inf
        gain = self.weights**2 @ (self.residuals**2 - trial.residuals**2) - step @ self.penalty @ (
            2 * z + step
        )
        return replace(trial, enough=self.enough), gain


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
        covariance = point.covariance
        z, weights = point.unknowns.z + covariance @ point.gradient, []
        for (curve, place), weight in zip(_curves(point.unknowns), point.smoothing, strict=True):
            freedom = curve.size - 2 - weight * np.sum(covariance[place, place] * curve.roughness)
            best = max(freedom, 1e-6) / max(z[place] @ curve.roughness @ z[place], 1e-30)
            weights.append(float(np.clip(np.clip(best, weight / 2, 2 * weight), *SMOOTHING_RANGE)))
        point = point.with_fields(smoothing=weights)
    return point


def converge(point: Iterate, most_steps: int, enough: float = CONVERGED_GAIN) -> Iterate:
    """Iterate until a full step would lower the chi-square by less than `enough`."""
    point, is_converged = minimise(point.with_fields(enough=enough), most_steps)
    return point.with_fields(is_converged=is_converged)
