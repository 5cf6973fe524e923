import numpy as np
import pytest
import xarray as xr

from symid.prediction.assessment import Assessment
from symid.prediction.omissions import DRIFT, HIDDEN_FIELD, SOURCE
from symid.prediction.redesign import fit_law
from symid.prediction.regression import Regression
from symid.prediction.starts import starts_for
from symid.prediction.uncertainty import jackknife


@pytest.fixture
def fitted(posed):
    def fit(data, ansatz):
        law, segments = posed(data, ansatz)
        return fit_law(law, starts_for(law, segments), segments)

    return fit


def test_the_deviations_are_those_of_repeated_experiments(fitted, probes):
    scores = []
    for seed in range(16):
        fit = fitted(probes(v=0.4, seed=seed, noise=0.02, frames=150), "u_t = D*u_xx - v*u_x")
        deviations = np.sqrt(np.diag(np.linalg.inv(fit.regression.of_constants)))
        scores.append((fit.iterate.values - [0.3, 0.4]) / deviations)
    assert np.abs(np.mean(scores, axis=0)).max() < 0.75 and 0.7 < np.std(scores) < 1.3


def test_offsets_are_found_and_leave_the_leak_alone(fitted, probes):
    offsets = np.array([0.03, -0.05, 0.0, 0.04, -0.02])
    fit = fitted(probes(k=0.5) + xr.DataArray(offsets, dims="x"), "u_t = D*u_xx - k*u")
    assert fit.iterate.values == pytest.approx([0.3, 0.5], rel=0.02) and fit.last_step.variances.is_white
    # An offset that the law itself could hold is left to the prior, so only the bends are known.
    assert np.diff(fit.last_step.offsets[0][0, 0], 2) == pytest.approx(np.diff(offsets, 2), abs=0.02)


def test_gaps_and_an_uneven_clock_change_nothing(fitted, probes):
    data, random = probes(frames=600), np.random.default_rng(2)
    data = data.isel(t=np.sort(random.choice(600, 450, replace=False)))
    fit = fitted(data.where(random.random(data.u.shape) > 0.05), "u_t = D*u_xx")
    assert fit.iterate.values == pytest.approx([0.3], rel=0.005)


def test_a_standing_wave_gets_its_walls_and_its_damping(fitted):
    t, x = np.linspace(0, 8, 200)[:, None], np.linspace(0, 1, 40)
    waves = np.pi * (np.arange(3) + 0.5)
    u = sum(np.exp(-0.1 * t) * np.cos(np.sqrt(k**2 - 0.01) * t) * np.sin(k * x) / k for k in waves)
    u += 0.01 * np.random.default_rng(0).normal(size=u.shape)
    fit = fitted(xr.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x}), "u_tt = a*u_xx - b*u_t")
    assert fit.segments[0].axes[0].steady_orders == ((0,), (1,))
    assert fit.iterate.values == pytest.approx([1, 0.2], rel=0.01)


def test_score_tests_name_a_hidden_store_and_spare_a_right_law(fitted, probes):
    def chances(**options):
        fit = fitted(probes(np.linspace(0, 1, 8), noise=0.03, **options), "u_t = D*u_xx")
        return Assessment(fit, True).omissions.causes

    assert min(chances().values()) > 0.01
    hidden = chances(rate=lambda pace: pace + 0.06 / (1 + 1.5 * pace))
    assert hidden[HIDDEN_FIELD] < 0.01 and hidden[HIDDEN_FIELD] < min(hidden[DRIFT], hidden[SOURCE])


def test_the_jackknife_of_a_mean_is_students_interval():
    samples = np.array([785.0, 507.0, 663.0])
    rows = np.column_stack([samples, -np.ones(3)]).astype(np.float32)
    regression = Regression(rows, np.zeros((3, 3), int), [1], [], [], 0.0)
    variance = jackknife(regression, regression.grams_by(np.arange(3)), [1], 0.0)
    assert 1.959964 * np.sqrt(variance[0, 0]) == pytest.approx(4.302653 * samples.std(ddof=1) / np.sqrt(3))
