"""The kernels of the fit on cells, against exact solutions and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy.linalg import expm
from scipy.special import jn_zeros

from symid.discovery.cells import split_of
from symid.observation.observations import Observations
from symid.prediction.modal.binning import Binner, is_relaxing
from symid.prediction.modal.fitting import CellFit, fit_on_cells
from symid.prediction.modal.mesh import Mesh, neighbour_differences
from symid.prediction.modal.priors import best_posterior
from symid.prediction.modal.walls import WallNoise
from symid.prediction.segments import Unpredictable
from symid.symbolic.hidden import system_of
from symid.symbolic.scope import Scope

T, X = np.linspace(0, 1, 41), np.linspace(0, 2, 30)


def fit_at(values, ansatz, constants, profile=(), **axes):
    """A law with these constants on a movie of u, before any step."""
    observations = Observations.of(xr.Dataset({"u": (list(axes), values)}, axes))
    split = split_of(system_of(ansatz, observations.scope))
    movies = Binner(observations.runs[0], 0, ["u"], crops=False).movies(1000, thins=False)
    numbers = np.array([constants[c.name] for c in split.constants], float)
    return CellFit(split, movies, numbers, abs(numbers), np.array(profile, float))


def test_the_modes_of_a_rectangle_have_the_exact_eigenvalues():
    x, y = np.linspace(0, 2, 21), np.linspace(0, 1, 16)
    exact = np.sort(
        np.add.outer((np.pi * np.arange(1, 9) / 2) ** 2, (np.pi * np.arange(1, 9)) ** 2), axis=None
    )
    assert Mesh([x, y], np.ones((21, 16), bool)).spectrum[0][:10] == pytest.approx(exact[:10], rel=1e-3)


def test_a_disc_has_bessels_first_eigenvalue_and_holds_a_harmonic_function():
    x = np.linspace(-1, 1, 37)
    mesh = Mesh([x, x], np.hypot(x, x[:, None]) <= 1)
    radius = np.sqrt((mesh.is_inner.sum() + 0.4 * np.sum(~mesh.is_inner)) / np.pi) * mesh.steps[0]
    assert mesh.spectrum[0][0] == pytest.approx((jn_zeros(0, 1)[0] / radius) ** 2, rel=0.02)
    saddle = (x**2 - x[:, None] ** 2 + x)[mesh.is_known]
    assert saddle[~mesh.is_inner] @ mesh.lift @ mesh.spectrum[1].T == pytest.approx(
        saddle[mesh.is_inner], abs=1e-9
    )
    assert mesh.derivative(saddle, (0, 2)) == pytest.approx(2)


def test_binding_is_predicted_exactly_between_walls_that_see_only_the_sum():
    rates = np.array([[-0.05 * 3**2 - 2, 1], [2, -1]])
    amplitudes = np.array([(expm(rates * t) @ [0.4, 0.6]).sum() for t in T])
    ansatz = "m_t = D*m_xx - a*m + c*b; b_t = a*m - c*b; u = m + b"
    truth = {"D": 0.05, "a": 2, "c": 1, "b.share": 0.6}
    right, wrong = (
        fit_at(np.outer(amplitudes, np.cos(3 * X + 1)), ansatz, constants, t=T, x=X)
        for constants in (truth, truth | {"a": 2.4})
    )
    assert right.misfit < 1e-4 * right.signal and wrong.misfit > 2 * right.misfit


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_field_that_follows_is_fitted_in_any_unit_of_time(unit):
    rates = [np.array([[-0.05 * k**2, -1], [6, -1.5]]) for k in (2, 5)]
    amplitudes = np.array([[(expm(rate * t) @ [1, 0.5])[0] for rate in rates] for t in T])
    values = amplitudes @ np.cos(np.outer([2, 5], X) + 1) + np.random.default_rng(0).normal(0, 1e-3, (41, 30))
    ansatz, ones = "u_t = D*u_xx - v; v_t = a*u - b*v", dict.fromkeys(["D", "a", "b", "v.share"], 1)
    start = fit_at(values, ansatz, ones, t=unit * T, x=X)
    fit = fit_on_cells(start.split, start.movies, {})
    assert fit.values * unit ** np.array([1, 2, 1, 1]) == pytest.approx([0.05, 6, 1.5, 0.5], rel=0.05)


@pytest.mark.parametrize(
    "ansatz", ["u_t = diff(D(x)*u_x, x)", "u_t = 0.1*u_xx + k(x)*u", "u_t = 0.1*u_xx + b(t)*u_x"]
)
def test_the_columns_of_a_function_match_finite_differences(ansatz):
    random, count = np.random.default_rng(0), len(T) - 1 if "(t)" in ansatz else len(X) - ("D(x)" in ansatz)
    values = np.exp(-T[:, None]) * np.sin(2 * X) + T[:, None] * X**2
    fit = fit_at(values, ansatz, {}, -2 + 0.1 * random.normal(size=count), t=T, x=X)
    direction = np.sin(np.linspace(0, 4, count))
    moved = replace(fit, profile=fit.profile + 1e-6 * direction)
    # The rate that stands in for a diffusivity is only a weight, and has no derivative.
    moved.responses[0].__dict__["_base"] = fit.responses[0]._base
    change = (fit.denoised_residuals[0] - moved.denoised_residuals[0]) / 1e-6
    assert direction @ fit.columns.gram @ direction == pytest.approx(np.sum(change**2), rel=1e-3)
    assert direction @ fit.columns.products(change[:, None]) == pytest.approx(np.sum(change**2), rel=1e-3)


def test_the_weighting_for_noisy_walls_gives_the_variance_of_the_score():
    values = np.exp(-4 * T[:, None]) * np.sin(2 * X + 0.5)
    fit = fit_at(
        values + 0.01 * np.random.default_rng(0).normal(size=values.shape), "u_t = D*u_xx", {"D": 1}, t=T, x=X
    )
    draws = [fit.noise_residuals(seed)[0] for seed in range(150)]
    (jacobian,) = fit.jacobians
    weighted = WallNoise(fit.responses[0], jacobian).weighted(jacobian)
    plain, best = (
        np.var([np.vdot(c, r) for r in draws]) / np.vdot(c, jacobian) ** 2 for c in (jacobian, weighted)
    )
    assert best == pytest.approx(1 / np.vdot(weighted, jacobian), rel=0.35) and best < plain


@pytest.mark.parametrize("is_sharp", [False, True])
def test_the_prior_suits_the_function(is_sharp):
    x = np.linspace(-1, 1, 80)
    truth = 1.0 * (abs(x) < 0.3) if is_sharp else np.exp(-8 * x**2)
    blur = np.exp(-(((x - x[:, None]) / 0.04) ** 2)) / 0.1
    samples = blur @ truth + np.random.default_rng(1).normal(size=80)
    posterior = best_posterior(blur.T @ blur, blur.T @ samples, neighbour_differences(np.ones(80, bool), 0))
    assert posterior.is_sharp == is_sharp
    assert np.linalg.norm(posterior.mean - truth) < 0.06 * np.linalg.norm(truth)
    assert np.mean(abs(posterior.mean - truth) < 2 * posterior.deviations) > 0.9


def test_a_frame_that_the_camera_dropped_is_left_out():
    values = np.outer(np.exp(-0.45 * T), np.cos(3 * X)) + 2
    values[17] = 0
    fit = fit_at(values, "u_t = D*u_xx", {"D": 0.05}, t=T, x=X)
    assert T[17] not in fit.movies[0].times and fit.misfit < 1e-4 * fit.signal


def test_a_spot_relaxes_and_a_travelling_pulse_does_not():
    assert is_relaxing(np.exp(-((X - 1) ** 2) / (0.05 + T[:, None])) / np.sqrt(0.05 + T[:, None]))
    assert not is_relaxing(np.exp(-((X - 2 * T[:, None]) ** 2) / 0.01))


@pytest.mark.parametrize(
    "ansatz",
    [
        "u_tt = D*u_xx",
        "u_t = -v*u_x + s(x)",
        "u_t = D*u_xx + f(u)",
        "u_t = D*u_xx + a*u_xxx",
        "u_t = D*u_xx + s(x, t)",
        "u_t = D*u_xx + a*u(t - 1)",
        "u_t = D*u_xx - u*v; v_t = a*u",
        "m_t = D*m_xx; b_t = E*b_xx; u = m + b",
    ],
)
def test_a_law_without_such_a_form_is_refused(ansatz):
    with pytest.raises(Unpredictable):
        split_of(system_of(ansatz, Scope(("u",), ("x",))))
