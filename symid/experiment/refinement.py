"""The last stage of a fit: the simulation is refined until its own error is harmless."""

from typing import NamedTuple

import numpy as np

from symid.experiment.choices import HARMLESS_SHIFT, LOOSEST_TOLERANCE
from symid.experiment.least_squares import Iterate, converge
from symid.experiment.residuals import FEWEST_INDEPENDENT
from symid.experiment.setup import Setup
from symid.experiment.shooting import Shooting
from symid.experiment.starts import SAME_MISFIT
from symid.inference.choices import LEAST_DEVIATION, MAX_ITERATIONS, MAX_ROUNDS, SIGNIFICANT
from symid.prediction.choices import LEAST_NOISE, ROUGH_GAIN, TOLERATED_CORRELATION
from symid.prediction.dynamics import Diverged

# Each finer simulation has cells and steps that are shorter by this factor.
REFINEMENT = 1.6
# A simulation of more unknowns times steps than this, which takes about a second, is refined no further.
MOST_WORK = 3e5


class ExperimentFit(NamedTuple):
    """The last iterate, and the `shift` of z by the last refinement of the simulation."""

    point: Iterate
    shift: np.ndarray

    @property
    def setup(self) -> Setup:
        return self.point.shooting.balances.setup


def tolerance_for(misfit: float) -> float:
    """The error that a step may have beside residuals with this share of the variance."""
    return float(np.clip(0.1 * np.sqrt(misfit), LEAST_NOISE / 5, LOOSEST_TOLERANCE))


def coarse_gain(shooting: Shooting) -> float:
    """The fall of the chi-square that a simulation's own errors may feign, before it is corrected."""
    return 1 + ROUGH_GAIN * min(len(shooting.layout.values), 10 * FEWEST_INDEPENDENT)


def _finer_samples(point: Iterate, finer: Shooting) -> tuple[Shooting, np.ndarray, np.ndarray]:
    """Refine until the next refinement is harmless. Return the last but one, the samples, and the shift."""
    covariance = point.covariance
    constants = list(point.unknowns.places.values())
    harmless = np.hypot(HARMLESS_SHIFT * np.sqrt(np.diag(covariance)), LEAST_DEVIATION)[constants]
    is_same = finer.refinement == point.shooting.refinement
    samples = point.predicted - point.shooting.correction if is_same else finer.predict(point.unknowns)
    coarser, shift = finer, np.zeros(len(covariance))
    for round_ in range(MAX_ROUNDS):
        finest = finer.refined(point.unknowns, REFINEMENT)
        try:
            following = finest.predict(point.unknowns)
        except Diverged:
            # Beyond the limits of the arithmetic, the last shift stands.
            if round_:
                break
            raise
        coarser, finer, change, samples = finer, finest, following - samples, following
        # The error that is left is a third of this change if the method has only the order three.
        shift = covariance @ point.score(change / 3)
        error = np.mean((change / 3 / point.noise.deviations) ** 2)
        is_harmless = error < TOLERATED_CORRELATION / 2 and (abs(shift[constants]) <= harmless).all()
        if is_harmless or finer.work > MOST_WORK:
            break
    return coarser, samples, shift


def finish(point: Iterate) -> ExperimentFit:
    """Converge on a coarse mesh, with the samples corrected by their difference from a fine simulation.

    That defect correction needs no fine sensitivities. See H. J. Stetter, Numer. Math. 29, 425 (1978).
    """
    point = converge(point, 2 * MAX_ITERATIONS, coarse_gain(point.shooting))
    finer, shift = point.shooting, np.zeros_like(point.unknowns.z)
    for _ in range(MAX_ROUNDS):
        try:
            finer, samples, shift = _finer_samples(point, finer)
            shooting = point.shooting.matched(point.unknowns, samples, tolerance_for(point.misfit))
            # The sensitivities are only as good as the steps with which they were taken.
            is_stale = shooting.tolerance < point.shooting.tolerance / 2
            jacobian = shooting.linearise(point.unknowns)[1] if is_stale else point.jacobian
        except Diverged:
            return ExperimentFit(point.with_fields(is_converged=False), shift)
        start = Iterate(shooting, point.unknowns, samples, jacobian, point.smoothing)
        point = converge(start, MAX_ITERATIONS)
        # The correction holds if the prediction has hardly moved since it was made.
        moved = np.sum((start.weights * (point.predicted - samples)) ** 2)
        law_error = 0 if start.noise.is_white else start.chi_square
        if moved < max(SIGNIFICANT, SAME_MISFIT * law_error):
            break
    return ExperimentFit(point, shift)
