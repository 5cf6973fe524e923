import numpy as np
import pytest
from scipy.linalg import eigvalsh

from symid.observation.modes import Bands, cosines
from symid.stochastic.sheet import Sheet, packed
from symid.stochastic.weighting import Scatter

INCREMENTS, POINTS, DRAWS = 120, 48, 2000
BANDS = Bands.of_cosines((POINTS,), (1.0,))
T, X = np.arange(INCREMENTS)[:, None], (np.arange(POINTS) + 0.5) / POINTS
BUMP = 0.2 + np.exp(-(((X - 0.3) / 0.15) ** 2))
# Slow and fast in time, long and short in space, and where the bump is and is not.
TESTS = np.array(
    [
        np.sin(np.pi * (T + 1) / (INCREMENTS + 1)) * np.cos(12 * np.pi * X),
        np.sin(T / 2) * np.cos(25 * np.pi * X) * (X < 0.5),
        np.sin(2 * T) * np.cos(18 * np.pi * X) * (X > 0.5),
        np.random.default_rng(1).normal(size=(INCREMENTS, POINTS)),
    ]
)


def draw_residual(random, noise, amplitude, is_conserved):
    """The residual of a true law: a force that is white in time, and the difference of measurement noise."""
    force = amplitude * random.normal(size=(INCREMENTS, POINTS))
    if is_conserved:
        force = np.diff(force[:, 1:], prepend=0, append=0)
    return force + noise * np.diff(random.normal(size=(INCREMENTS + 1, POINTS)), axis=0)


def covariance_of_unweighted_tests(scatter):
    tests = packed(cosines(TESTS, (POINTS,)) / scatter.weights, BANDS)
    return Sheet(BANDS, (POINTS,), tests, tests, np.ones(POINTS), np.ones(4), np.ones(4)).covariance(scatter)


@pytest.mark.parametrize(
    ("noise", "amplitude", "is_conserved"),
    [(0, 1, False), (1, 1, False), (3, 1, False), (0.5, 1, True), (0, BUMP, False), (0, BUMP, True)],
    ids=["force", "as much noise", "mostly noise", "conserved", "uneven", "uneven and conserved"],
)
def test_the_predicted_covariance_is_that_of_monte_carlo(noise, amplitude, is_conserved):
    random = np.random.default_rng(0)
    residuals = np.array([draw_residual(random, noise, amplitude, is_conserved) for _ in range(DRAWS)])
    moments = np.tensordot(TESTS, residuals, ((1, 2), (1, 2)))
    scatters = [Scatter.of(modes, BANDS, (POINTS,), False) for modes in cosines(residuals[:20], (POINTS,))]
    predicted = np.mean([covariance_of_unweighted_tests(scatter) for scatter in scatters], axis=0)
    # The generalised eigenvalues bound the ratio of variances for any combination of the moments.
    assert eigvalsh(np.cov(moments), predicted) == pytest.approx(1, abs=0.15)
