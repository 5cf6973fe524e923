"""The kernels of the fit of a series, against exact solutions and dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.ndimage import gaussian_filter1d

from symid.operators.spectrum import strongest_frequencies
from symid.series.assessment import SeriesAssessment
from symid.series.fitting import Iterate, Linearisation, fit_series
from symid.series.likelihood import CONSTANT, PROPORTIONAL
from symid.series.record import Series
from symid.series.search import SeriesSearch, search_series
from symid.series.smoothing import smoothed
from symid.series.sums import Summand, SumOfTerms
from symid.series.terms import Term, TermLibrary
from symid.series.writing import Writer
from symid.symbolic.scope import Scope

MATRIX = np.array([[-0.1, 1.0], [-2.0, -0.3]])


def spring(times, noise=0.0, seed=0):
    states = np.array([expm(MATRIX * t) @ [1.0, 0.5] for t in times])
    measured = states + noise * np.random.default_rng(seed).normal(size=states.shape)
    series = Series(times, np.zeros(len(times), int), measured, np.zeros((len(times), 0)), (1, 1))
    rows = tuple(tuple(Summand(Term((j,)), entry) for j, entry in enumerate(row)) for row in MATRIX)
    return series, SumOfTerms(rows, TermLibrary(series).spans, 2)


def test_a_step_of_a_linear_law_is_its_matrix_exponential():
    series, law = spring(np.cumsum(np.random.default_rng(0).uniform(0.2, 0.6, 30)))
    steps = Linearisation(series, law, Iterate.of_pilot(series, law.values, 0.1)).steps
    assert np.allclose(np.linalg.solve(steps.ends, steps.starts), [expm(MATRIX * h) for h in series.steps])


def test_the_likelihood_of_an_exact_law_is_that_of_shooting_from_a_free_state():
    series, law = spring(np.linspace(0, 6, 25), 0.05)
    variances = np.zeros((4, 2))
    variances[CONSTANT] = 0.05**2
    regression = Linearisation(series, law, Iterate.of_pilot(series, law.values, 0.1)).under(variances)
    design = np.vstack([expm(MATRIX * t) for t in series.times]) / 0.05
    squares = np.linalg.lstsq(design, series.measured.ravel() / 0.05)[1][0]
    volume = np.linalg.slogdet(design.T @ design)[1] + series.measured.size * np.log(0.05**2)
    assert np.sum(regression.table[:, 0] ** 2) == pytest.approx(squares)
    assert regression.covariance.log_determinants.sum() == pytest.approx(volume)


def test_a_swing_that_dies_early_is_not_smoothed_away():
    times = np.arange(5000) * 0.4
    swing = np.exp(-times / 200) * np.cos(0.9 * times)
    noisy = swing + 0.1 * swing.std() * np.random.default_rng(0).normal(size=len(times))
    assert np.std(smoothed(times, noisy).values - swing) < 0.1 * swing.std()


def test_a_swing_that_a_law_takes_for_noise_counts_as_left_over():
    times = np.arange(1000) * 0.3
    swing = np.exp(-times / 200) * np.cos(times) + 0.003 * np.random.default_rng(0).normal(size=1000)
    series = Series(times, np.zeros(1000, int), swing[:, None], np.zeros((1000, 0)), (1,))
    still = SumOfTerms.nothing(series, TermLibrary(series).spans)
    fit = fit_series(series, still, Iterate.of_pilot(series, still.values, 1.0), is_exact=True)
    assert fit.missed_share == 0 and fit.leaves_structure


@pytest.mark.parametrize(("swing", "share"), [(0.0, 0.0), (0.1, 0.1), (30.0, 1.0)])
def test_noise_with_a_memory_is_unexplained(swing, share):
    series, law = spring(np.linspace(0, 12, 300), 0.002)
    smooth = gaussian_filter1d(np.random.default_rng(1).normal(size=(300, 2)), 3, axis=0)
    series = replace(series, measured=series.measured + swing * series.spreads * smooth / smooth.std(axis=0))
    series = replace(series, variables=("u", "v"))
    law = SumOfTerms.nothing(series, law.spans) if share == 1 else law
    fit = fit_series(series, law, Iterate.of_pilot(series, law.values, 0.1), is_exact=True)
    written, _ = Writer(series, Scope(("u", "v"), ())).law(law)
    assert SeriesAssessment(written, fit, True).unexplained == pytest.approx(share, rel=0.15)


def test_a_search_ends_at_the_first_equation_that_no_term_improves(monkeypatch):
    values = gaussian_filter1d(np.random.default_rng(0).normal(size=(200, 3)), 4, axis=0)
    values += 0.002 * np.random.default_rng(1).normal(size=values.shape)
    series = Series(np.arange(200.0), np.zeros(200, int), values, np.zeros((200, 0)), (1, 1, 1))
    challenge, widened = SeriesSearch._challenge, []

    def counted(search, place, is_wide):
        widened.extend([place] * is_wide)
        challenge(search, place, is_wide)

    monkeypatch.setattr(SeriesSearch, "_challenge", counted)
    assert search_series(series).is_rough and len(widened) == 1


def test_three_samples_a_period_give_the_constants():
    series, law = spring(np.arange(25) * 1.4)
    series = Series(series.times, series.runs, series.measured, series.inputs, (1, 1), is_raw=True)
    fit = fit_series(series, law, Iterate.of_pilot(series, 1.1 * law.values, 0.1))
    assert np.allclose(fit.iterate.values, MATRIX.ravel(), atol=1e-4)


def test_the_errors_of_the_constants_are_as_large_as_their_covariance_says():
    squares = []
    for seed in range(30):
        series, law = spring(np.linspace(0, 12, 80), 0.03, seed)
        fit = fit_series(series, law, Iterate.of_pilot(series, law.values, 0.1), is_exact=True)
        squares.append(np.sum((fit.regression.table[:, 1:] @ (fit.iterate.values - MATRIX.ravel())) ** 2))
    assert 2.8 < np.mean(squares) < 5.6


def test_proportional_noise_is_told_from_even_noise():
    times, random = np.linspace(0, 4, 300), np.random.default_rng(0)
    measured = np.exp(-times) * (1 + 0.1 * random.normal(size=300))
    assert smoothed(times, measured).proportional == pytest.approx(0.01, rel=0.3)
    assert smoothed(times, np.exp(-times) + 0.02 * random.normal(size=300))[1:3] == pytest.approx(
        (4e-4, 0), rel=0.3
    )
    series = Series(times, np.zeros(300, int), measured[:, None], np.zeros((300, 0)), (1,))
    law = SumOfTerms(((Summand(Term((0,)), -0.5),),), TermLibrary(series).spans, 1)
    fit = fit_series(series, law, Iterate.of_pilot(series, law.values, 0.1))
    assert fit.iterate.variances[PROPORTIONAL, 0] == pytest.approx(0.01, rel=0.25)
    assert fit.iterate.values[0] == pytest.approx(-1, abs=0.015) and not fit.missed_share


def test_the_spectrum_gives_the_strongest_waves_first_on_uneven_times():
    times = np.sort(np.random.default_rng(0).uniform(0, 50, 600))
    signal = 0.5 * np.sin(2.3 * times) + np.cos(0.9 * times)
    assert strongest_frequencies(times, signal, 2) == pytest.approx([0.9, 2.3], abs=0.03)
