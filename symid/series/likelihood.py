"""The covariance of the defects that a law leaves on noisy samples, and the variances in it.

A sample x has noise of variance a + b x², and the law itself errs by a white rate of variance q + r ρ².
Here ρ is the roughness of a step: solvers, and first guesses, err most where the motion is fast. The
defects are linear in both, so their covariance C is block tridiagonal, and its Cholesky factor gives the
errors of predicting each frame from all earlier ones. With q = r = 0 that is the likelihood of shooting from
a free first state, but it stays stable under chaos.
"""

from functools import cache

import numpy as np
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import nnls

from symid.operators.rounding import ROUNDING
from symid.series.collocation import Steps
from symid.series.record import Series

# The rows of an array of variances (4, states).
CONSTANT, PROPORTIONAL, PROCESS, ROUGH = range(4)
# So many random vectors estimate the traces. They cost the deviance about 1 / PROBES for each variance.
PROBES = 8
# No noise fades below this share of its mean level.
LEAST_PROPORTION = 3e-3
# An unknown value counts as a sample at its present estimate, with this many times the variance of a step.
VAGUE = 1e4
# A variable that dies out and returns makes C singular in floating point. Its diagonal gains this share.
JITTER = 1e-12
# A variance falls by at most this factor in one step, as the information is that of the present ones.
STEEPEST_FALL = 1e-4


@cache
def _probes(rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice([-1.0, 1.0], (rows, PROBES)) / np.sqrt(PROBES)


class DefectCovariance:
    """C at these variances (4, states), for the `steps` about a trajectory of these `states` (frames, n).

    It raises `LinAlgError` if C is not positive.

    Attributes:
        noise, process: (frames, n) and (steps, n), the variance of each sample and of each defect.
        log_determinants: (n,), the share of each state in that of the covariance of the samples.
    """

    def __init__(self, series: Series, steps: Steps, states: np.ndarray, variances: np.ndarray) -> None:
        self.series, self.steps, self.variances = series, steps, variances
        (count, n), is_seen = steps.defects.shape, np.isfinite(series.values)
        step = float(np.median(series.steps))
        even = series.is_linked * step / series.steps
        self._shapes = is_seen * 1.0, is_seen * states**2, even[:, None], series.roughness[:, None] ** 2
        self.process = variances[PROCESS] * self._shapes[PROCESS] + variances[ROUGH] * self._shapes[ROUGH]
        sampled = variances[CONSTANT] + variances[PROPORTIONAL] * states**2
        vague = np.zeros(n)
        for state, (variable, order) in enumerate(series.states):
            driven, highest = series.driven[variable], series.orders[variable]
            unknown = sampled[:, variable].mean() + self.process[:, driven].mean() * step ** (2 * highest)
            vague[state] = VAGUE * unknown / step ** (2 * order)
        self.noise = np.where(is_seen, sampled, vague)
        starts, ends = steps.starts * self.noise[:-1, None], steps.ends * self.noise[1:, None]
        blocks = np.zeros((count, 3 * n, n))
        blocks[:, :n] = starts @ steps.starts.swapaxes(1, 2) + ends @ steps.ends.swapaxes(1, 2)
        blocks[:, range(n), range(n)] += np.where(series.is_linked[:, None], self.process, 1)
        blocks[:-1, n : 2 * n] = -starts[1:] @ steps.ends[:-1].swapaxes(1, 2)
        columns = np.arange(n)[:, None]
        bands = blocks[:, columns + np.arange(2 * n), columns].reshape(count * n, 2 * n).T
        bands[0] *= 1 + JITTER
        self._root = cholesky_banded(bands, lower=True, check_finite=False)
        logs = 2 * np.log(self._root[0]).reshape(count, n).sum(axis=0)
        # A run's first derivatives have a flat prior, whose width is a spread for each step.
        logs -= 2 * series.run_count * np.log(step) * np.array([order for _, order in series.states])
        self.log_determinants = logs - (~is_seen).sum(axis=0) * np.log(vague) + 2 * steps.log_volume / n

    def whitened(self, defects: np.ndarray) -> np.ndarray:
        """L⁻¹ times (steps, n, k), as (steps * n, k), where C = L Lᵀ."""
        columns = defects.reshape(self._root.shape[1], -1)
        return dtbtrs(self._root, columns, uplo="L")[0] if columns.size else columns

    def multipliers(self, whitened: np.ndarray) -> np.ndarray:
        """L⁻ᵀ times (steps * n, k), as (steps, n, k)."""
        return dtbtrs(self._root, whitened, uplo="L", trans="T")[0].reshape(*self.steps.defects.shape, -1)

    def scored_variances(self, innovations: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """The variances (4, n) after a step of Fisher's scoring, for these whitened defects (steps * n,).

        C is linear in them, so the step is Rao's MINQUE (J. Am. Stat. Assoc. 67, 112, 1972), kept positive.
        """
        series, steps = self.series, self.steps
        vectors = np.column_stack([innovations, _probes(len(innovations))])
        multipliers = self.multipliers(vectors)
        pulls, images = steps.to_states(multipliers), []
        for kind, state in np.argwhere(is_free).tolist():
            image = np.zeros_like(multipliers if kind >= PROCESS else pulls)
            if kind >= PROCESS:
                image[:, state] = self._shapes[kind] * multipliers[:, state]
            else:
                image[:, state] = self._shapes[kind][:, [state]] * pulls[:, state]
            images.append(image if kind >= PROCESS else steps.of_states(image))
        whitened = self.whitened(np.stack(images, axis=2)).reshape(len(vectors), len(images), -1)
        probed = whitened[..., 1:].swapaxes(0, 1).reshape(len(images), -1)
        information, squares = probed @ probed.T, innovations @ whitened[..., 0]
        scales = np.sqrt(np.diag(information))
        root = np.linalg.cholesky(information / np.outer(scales, scales) + ROUNDING * np.eye(len(scales)))
        variances = self.variances * STEEPEST_FALL
        variances[is_free] = np.maximum(
            nnls(root.T, np.linalg.solve(root, squares / scales))[0] / scales, variances[is_free]
        )
        return with_floors(np.where(is_free, variances, self.variances), series)


def with_floors(variances: np.ndarray, series: Series) -> np.ndarray:
    """Raise the constant part of the noise to what rounding, and the error of a level near zero, leave."""
    count, floored = len(series.orders), variances.copy()
    proportional = variances[PROPORTIONAL, :count] * np.mean(series.smooth**2, axis=0)
    least = (ROUNDING * series.spreads) ** 2 + LEAST_PROPORTION**2 * proportional
    floored[CONSTANT, :count] = np.maximum(variances[CONSTANT, :count], least)
    return floored
