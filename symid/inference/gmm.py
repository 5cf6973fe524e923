"""The generalised method of moments (GMM), for columns that all carry noise (errors in variables).

For the true coefficients c, the moments (X'X - N) c have mean zero, where N is the expected product of the
columns' noise. Whitening them by their covariance gives a small matrix A with |A c|**2 distributed as
chi-square, although the rows of X are correlated and unequal in variance. See L. P. Hansen,
Econometrica 50, 1029 (1982), and W. A. Fuller, Measurement Error Models (1987).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from symid.inference.choices import COVARIANCE_FLOOR, LEVEL_UNCERTAINTY, MAX_NOISE_SHARE
from symid.operators.orthogonal import orthonormaliser

# The second part of the fluctuation of noise times noise lies between none and all of the first.
SECOND_PART = 0.5


@dataclass(frozen=True)
class Gram:
    """Second moments of the columns X (rows, P). Those of independent blocks of data add up.

    Attributes:
        data: X'X.
        noise: The expectation of the part of X'X that is noise times noise.
        covariance: That of X'X @ pilot under the noise, for the pilot coefficients that it was made with.
    """

    data: np.ndarray
    noise: np.ndarray
    covariance: np.ndarray
    rows: int

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(
            self.data + other.data,
            self.noise + other.noise,
            self.covariance + other.covariance,
            self.rows + other.rows,
        )

    def residual(self, coefficients: np.ndarray) -> float:
        """The sum of squared residuals."""
        return max(float(coefficients @ self.data @ coefficients), 0.0)

    def sizes(self, directions: np.ndarray) -> np.ndarray:
        """The sum of squares of each column of X @ directions."""
        return np.sum(directions * (self.data @ directions), axis=0)

    def noise_residual(self, coefficients: np.ndarray) -> float:
        """The sum of squared residuals that noise alone would leave."""
        return max(float(coefficients @ self.noise @ coefficients), 0.0)


def largest_misfit(freedom: int, level: float) -> float:
    """The critical value of Hansen's J test at this level, for so many spare moments."""
    return float(chdtri(max(freedom, 1), level))


def least_squares(gram: np.ndarray, fixed: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The c = fixed + free @ theta that minimises c' gram c."""
    basis = free @ orthonormaliser(free.T @ gram @ free)
    return fixed - basis @ (basis.T @ gram @ fixed)


@dataclass(frozen=True)
class WhitenedMoments:
    """|matrix @ c|**2 is the misfit of c. `nuisance @ c` are the likeliest nuisance coefficients for it.

    Attributes:
        discrepancy: The variance that was added to each moment, for errors that are not noise.
        occam: What the nuisance coefficients' freedom costs in the marginal likelihood, as a misfit.
        doubts: The posterior variance of each nuisance coefficient, for a given law.
    """

    matrix: np.ndarray
    nuisance: np.ndarray
    discrepancy: float
    occam: float
    doubts: np.ndarray

    def misfit(self, coefficients: np.ndarray) -> float:
        return float(np.sum((self.matrix @ coefficients) ** 2))

    def completed(self, coefficients: np.ndarray) -> np.ndarray:
        """A law's coefficients with the likeliest ones of the nuisance columns filled in."""
        return coefficients + self.nuisance @ coefficients


class Whitener:
    """The moments of a Gram against the columns `instruments`, in a basis where they are uncorrelated.

    `rows` is the number of independent rows. The Gram's covariance is multiplied by `inflation`.
    """

    def __init__(
        self, gram: Gram, instruments: np.ndarray, pilot: np.ndarray, rows: float, inflation: float = 1.0
    ) -> None:
        block = np.ix_(instruments, instruments)
        basis = orthonormaliser(gram.data[block])
        noise_shares, axes = np.linalg.eigh(basis.T @ gram.noise[block] @ basis)
        is_strong = noise_shares < MAX_NOISE_SHARE
        basis, noise_shares = (basis @ axes)[:, is_strong], noise_shares[is_strong]
        # Noise times noise fluctuates in two parts, of which the Gram's covariance holds only the larger.
        second_part = SECOND_PART * noise_shares**2 * gram.noise_residual(pilot) / rows
        covariance = basis.T @ gram.covariance[block] @ basis + np.diag(second_part)
        variances, axes = np.linalg.eigh(inflation * covariance)
        self._variances = np.maximum(variances, COVARIANCE_FLOOR * variances.sum() / max(len(variances), 1))
        basis = basis @ axes
        self._moments = basis.T @ (gram.data - gram.noise)[instruments]
        self._level = LEVEL_UNCERTAINTY * basis.T @ (gram.noise @ pilot)[instruments]

    def whitened(self, discrepancy: float, spreads: np.ndarray) -> WhitenedMoments:
        """Whiten the moments by (S + discrepancy * I + D D')**(-1/2), through the SVD of the scaled D.

        S is their covariance under the noise, and `discrepancy` is the squared length of a further error
        that may lie along any one column. D holds the drift of the moments with the noise level, and with
        each nuisance coefficient j that is integrated out. `spreads[j]` is its prior deviation, or 0.
        """
        scale = 1 / np.sqrt(self._variances + discrepancy)[:, None]
        moments = scale * self._moments
        drifts = np.column_stack([(self._moments * spreads)[:, spreads > 0], self._level])
        left, sizes, right = np.linalg.svd(scale * drifts, full_matrices=False)
        along = left.T @ moments
        matrix = moments - left @ ((1 - 1 / np.sqrt(1 + sizes**2))[:, None] * along)
        nuisance = np.zeros((len(spreads),) * 2)
        estimates = -right.T @ ((sizes / (1 + sizes**2))[:, None] * along)
        nuisance[spreads > 0] = spreads[spreads > 0, None] * estimates[:-1]
        doubts = spreads**2
        doubts[spreads > 0] *= 1 - (sizes**2 / (1 + sizes**2) @ right**2)[:-1]
        return WhitenedMoments(matrix, nuisance, discrepancy, float(np.sum(np.log1p(sizes**2))), doubts)
