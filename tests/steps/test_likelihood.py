"""The likelihood of steps against dense Gaussian algebra and quadrature."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import multivariate_normal

from symid.observation.clock import on_clock
from symid.observation.paths import steps_of
from symid.steps.likelihood import DIFFUSION, Likelihood, StepFit, maximised
from symid.steps.questions import variation


def series(times, *values):
    record = xr.Dataset({f"u{n}": ("t", some) for n, some in enumerate(values)}, {"t": times})
    return steps_of([record], [False] * len(values))[0]


@pytest.mark.parametrize("nugget", [0.3, 0.0, -0.05])
def test_the_likelihood_is_that_of_a_stationary_trap_given_its_first_value(nugget):
    random, diffusivity, stiffness = np.random.default_rng(0), 0.7, 0.9
    times = np.cumsum(random.choice([0.2, 0.4, 1.0], 40))
    covariance = diffusivity / stiffness * np.exp(-stiffness * abs(times - times[:, None])) + nugget * np.eye(
        40
    )
    values = np.linalg.cholesky(covariance) @ random.normal(size=40)
    # The prior of the first place has the sample's own mean and variance.
    values = (values - values[:-1].mean()) / values[:-1].std() * np.sqrt(covariance[0, 0])
    exact = multivariate_normal(cov=covariance).logpdf(values)
    exact -= multivariate_normal(cov=covariance[0, 0]).logpdf(values[0])
    fit = StepFit(Likelihood(series(times, values)), np.array([[np.log(diffusivity), 0, stiffness, nugget]]))
    assert fit.logarithms.sum() - 39 * np.log(2 * np.pi) / 2 == pytest.approx(exact)


@pytest.mark.parametrize("axes", [1, 2])
def test_the_share_of_linked_steps_is_that_of_monte_carlo(axes):
    random, velocities = np.random.default_rng(0), np.array([0.8, -0.3])[:axes]
    sizes = np.array([1.0, 0.6])[:axes]
    likelihood = Likelihood(series(np.arange(5.0), *random.normal(size=(axes, 5))), reach=1.5)
    fit = StepFit(
        likelihood, np.array([[np.log(d**2 / 2), v, 0, 0] for v, d in zip(velocities, sizes, strict=True)])
    )
    share = np.mean(np.linalg.norm(velocities + sizes * random.normal(size=(200_000, axes)), axis=1) < 1.5)
    assert likelihood.linked_shares(fit.innovations, 1.5) == pytest.approx(share, abs=0.005)


def test_the_information_gives_the_scatter_of_the_estimates():
    walks = np.random.default_rng(0).normal(size=(150, 2, 500))
    fits = [
        maximised(Likelihood(series(np.arange(500.0), kicks.cumsum() + errors / 2)))
        for kicks, errors in walks
    ]
    estimates = np.array([fit.parameters[0, [0, 3]] for fit in fits])
    deviations = np.mean([np.sqrt(np.diag(np.linalg.inv(fit.information)))[[0, 3]] for fit in fits], axis=0)
    assert estimates.std(axis=0) == pytest.approx(deviations, rel=0.2)
    assert np.all(abs(estimates.mean(axis=0) - [np.log(0.5), 0.25]) < deviations / 2)


def test_rounded_and_dropped_times_return_to_their_clock_and_uneven_ones_stay():
    random = np.random.default_rng(0)
    exact = np.delete(np.arange(300) / 24, [7, 100, 101, *range(200, 240)])
    assert on_clock(exact.round(2)) == pytest.approx(exact, abs=0.003)
    assert np.ptp(np.diff(on_clock(exact.round(2))[:7])) < 1e-12
    uneven = np.cumsum(random.uniform(0.5, 1.5, 50))
    assert np.array_equal(on_clock(uneven), uneven)


def test_the_variation_of_an_even_diffusivity_has_the_chance_that_it_states():
    random, times = np.random.default_rng(0), np.arange(3300.0)
    walks = (series(times, *random.laplace(size=(2, len(times))).cumsum(axis=1)) for _ in range(12))
    chances = [variation(maximised(Likelihood(steps)), DIFFUSION).chance for steps in walks]
    assert np.median(chances) > 0.15
    kicks = random.normal(size=len(times)) * np.linspace(0.8, 1.2, len(times))
    uneven = variation(maximised(Likelihood(series(times, kicks.cumsum()))), DIFFUSION)
    assert uneven.size == pytest.approx(0.23, rel=0.3)
