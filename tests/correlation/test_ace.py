import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import BSpline

import symid
from symid.correlation.sample_splines import SampleSplines


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


def additive_sample(rows=2000, noise=0.2, seed=0):
    """log(y) = sin(2 x1) + x2**2/2 + noise, with correlated predictors and a third that plays no part."""
    generator = np.random.default_rng(seed)
    X = generator.uniform(-1, 1, (rows, 3)) + 0.5 * generator.uniform(-1, 1, (rows, 1))
    return np.exp(np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + noise * generator.normal(size=rows)), X


def gaussian_pair(rows, rho, seed=0):
    first, second = np.random.default_rng(seed).normal(size=(2, rows))
    return rho * first + np.sqrt(1 - rho**2) * second, first


def alternate(y, X, sweeps=100):
    """The textbook iteration, with means over equally filled bins as conditional expectations."""
    labels = [(stats.rankdata(v, "min") - 1) * 50 // len(v) for v in (y, *X.T)]

    def expectation(values, label):
        return (np.bincount(label, values) / np.maximum(np.bincount(label), 1))[label]

    left, right = stats.zscore(y), np.zeros(X.T.shape)
    for _ in range(sweeps):
        for index, label in enumerate(labels[1:]):
            right[index] = expectation(left - right.sum(axis=0) + right[index], label)
        left = stats.zscore(expectation(right.sum(axis=0), labels[0]))
    return left, right.T


def assert_normalised(analysis):
    assert analysis.transformed_y.mean() == pytest.approx(0, abs=1e-7)
    assert analysis.transformed_y.var() == pytest.approx(1, abs=1e-7)
    np.testing.assert_allclose(analysis.transformed_x.mean(axis=0), 0, atol=1e-7)
    assert 0 <= analysis.psi <= 1


def test_agrees_with_the_alternating_iteration():
    y, X = additive_sample(rows=20_000, noise=0.4)
    analysis, (left, right) = symid.ace(y, X), alternate(y, X)
    assert analysis.psi == pytest.approx(correlation(left, right.sum(axis=1)), abs=0.004)
    assert np.std(analysis.transformed_y - left) < 0.07
    assert np.std(analysis.transformed_x - right, axis=0).max() < 0.05


def test_recovers_the_true_transformations():
    # Only as the noise vanishes are the optimal transformations those that made the data.
    y, X = additive_sample(noise=0.03)
    analysis, scale = symid.ace(y, X), np.log(y).std()
    assert_normalised(analysis)
    assert analysis.monotone
    assert correlation(analysis.transformed_y, np.log(y)) > 0.998
    truth = np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] ** 2 / 2, np.zeros(len(y))]) / scale
    assert np.std(analysis.transformed_x - truth, axis=0).max() < 0.04
    assert analysis.psi == pytest.approx(
        correlation(analysis.transformed_y, analysis.transformed_x.sum(axis=1))
    )


@pytest.mark.parametrize(
    "distort", [np.positive, np.exp, lambda v: v**3, lambda v: stats.cauchy.ppf(stats.norm.cdf(v))]
)
@pytest.mark.parametrize("rho", [0.6, -0.9])
def test_a_distorted_gaussian_pair_has_the_maximal_correlation_of_the_original(distort, rho):
    y, x = gaussian_pair(20_000, rho)
    analysis = symid.ace(distort(y), distort(x))
    assert analysis.psi == pytest.approx(abs(rho), abs=0.012)
    assert correlation(analysis.transformed_y, y) > 0.98
    assert analysis.monotone


def test_points_in_a_disc_have_a_third_and_an_even_phi0():
    area, turn = np.random.default_rng(0).random((2, 40_000))
    points = np.sqrt(area) * np.exp(2j * np.pi * turn)
    analysis = symid.ace(points.imag, points.real)
    assert analysis.psi == pytest.approx(1 / 3, abs=0.012)
    assert abs(correlation(analysis.transformed_y, points.imag**2)) > 0.99
    assert not analysis.monotone


def test_discrete_variables_have_the_second_singular_value_of_their_table():
    generator = np.random.default_rng(0)
    x = generator.integers(0, 4, 20_000)
    y = (x**2 + generator.binomial(2, 0.2, len(x))) % 3
    table = pd.crosstab(x, y).to_numpy()
    singular = np.linalg.svd(table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0))))[1]
    assert symid.ace(y, x).psi == pytest.approx(singular[1], abs=1e-4)


def test_two_binary_variables_have_their_plain_correlation():
    y, x = (values > 0 for values in gaussian_pair(300, -0.7))
    assert symid.ace(y, x).psi == pytest.approx(-correlation(y, x), abs=1e-9)


def test_an_exact_linear_law_stays_linear_among_nearly_collinear_predictors():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 1)) + 0.02 * generator.normal(size=(1000, 4))
    slopes = np.array([-2.0, 1.0, 3.0, 0.0])
    analysis = symid.ace(X @ slopes, X)
    np.testing.assert_allclose(
        analysis.transformed_x, (X - X.mean(axis=0)) * slopes / np.std(X @ slopes), atol=1e-4
    )


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy"])
@pytest.mark.parametrize(("rows", "columns"), [(30, 1), (50, 4)])
def test_small_samples_of_unrelated_variables_fit_little_better_than_lines(draw, rows, columns):
    samples = getattr(np.random.default_rng(0), draw)((15, rows, columns + 1))
    psis = [symid.ace(sample[:, 0], sample[:, 1:]).psi for sample in samples]
    assert np.mean(psis) < 1.4 * np.sqrt(columns / rows)


def test_a_small_sample_carries_over_to_new_data():
    analysis, (y, X) = symid.ace(*additive_sample(rows=100)), additive_sample(seed=1)
    right = sum(phi(column) for phi, column in zip(analysis.phi, X.T, strict=True))
    assert correlation(analysis.phi0(y), right) > max(analysis.psi - 0.04, 0.93)


@pytest.mark.parametrize("size", [8.0, 1e12])
def test_one_row_that_is_wild_on_both_sides_does_not_make_the_correlation_perfect(size):
    y, x = gaussian_pair(1000, 0.5)
    y[0] = x[0] = size
    assert symid.ace(y, x).psi == pytest.approx(0.5, abs=0.08)


def test_constant_columns_vanish_and_copies_share():
    y, X = additive_sample()
    analysis = symid.ace(y, np.column_stack([X[:, 0], np.full(len(y), 7.0), 3 - 2 * X[:, 0], X[:, 1]]))
    alone = symid.ace(y, X[:, :2])
    assert not analysis.transformed_x[:, 1].any()
    assert analysis.psi == pytest.approx(alone.psi, abs=1e-3)
    for copy in (0, 2):
        assert np.std(analysis.transformed_x[:, copy] - alone.transformed_x[:, 0] / 2) < 0.02


def test_transformations_are_callables_that_hold_their_end_values():
    y, X = additive_sample(rows=300)
    analysis = pickle.loads(pickle.dumps(symid.ace(y, X)))
    np.testing.assert_array_equal(analysis.phi0(y.reshape(20, 15)).ravel(), analysis.transformed_y)
    np.testing.assert_array_equal(analysis.phi[1](list(X[:, 1])), analysis.transformed_x[:, 1])
    assert analysis.phi0.support == (y.min(), y.max())
    assert analysis.phi0(1e6) == analysis.phi0(y.max())
    assert np.isnan(analysis.phi0(np.nan))


def test_the_fast_splines_are_those_of_scipy():
    sample = np.random.default_rng(0).gamma(2, size=500)
    splines = SampleSplines.of(sample, 9)
    design = np.ones((splines.line.size, len(sample)))
    splines.fill(splines.locate(sample), design)
    expected = BSpline.design_matrix(sample / splines.unit, splines.line.knots, 3).toarray()
    np.testing.assert_allclose(design.T, expected, atol=1e-12)


def test_lists_tables_and_columns_give_the_same_answer_and_are_left_alone():
    y, X = additive_sample(rows=100)
    for array in (y, X):
        array.flags.writeable = False
    expected, table = symid.ace(y, X), symid.ace(pd.Series(y), pd.DataFrame(X, columns=["a", "b", "c"]))
    assert (expected.names, table.names) == (("x1", "x2", "x3"), ("a", "b", "c"))
    assert table.psi == symid.ace(y.tolist(), X.tolist()).psi == symid.ace(y[:, None], X).psi == expected.psi
    assert symid.ace(y, X[:, 0]).psi == symid.ace(y, X[:, :1]).psi


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-290, 290), min_size=4, max_size=4), st.floats(-1e6, 1e6), st.permutations(range(3))
)
def test_units_offsets_and_order_do_not_matter(exponents, offset, order):
    y, X = additive_sample(rows=200)
    units, expected = 10.0 ** np.array(exponents), symid.ace(y, X)
    analysis = symid.ace((y[::-1] + offset) * units[0], (X[::-1, order] + offset) * units[1:])
    np.testing.assert_allclose(analysis.transformed_y[::-1], expected.transformed_y, atol=1e-5)
    np.testing.assert_allclose(analysis.transformed_x[::-1], expected.transformed_x[:, order], atol=1e-5)


AWKWARD = [
    np.round,
    np.sign,
    lambda v: np.maximum(v, 0),
    lambda v: 1 / v,
    lambda v: np.exp(20 * v),
    lambda v: v == v.max(),
    lambda v: np.sign(v) + 1e-15 * v,
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=4), st.integers(20, 400), st.booleans())
def test_awkward_variables_keep_the_normalisation(distortions, rows, related):
    values = np.random.default_rng(rows).normal(size=(len(distortions), rows))
    y, *columns = (distort(values[0 if related else index]) for index, distort in enumerate(distortions))
    assert_normalised(symid.ace(y, np.column_stack(columns)))


RAMP = np.arange(30.0)


@pytest.mark.parametrize(
    ("y", "X", "message"),
    [
        (np.append(RAMP[1:], np.inf), RAMP, "y has NaN or an infinite value, first at index 29"),
        (RAMP, pd.DataFrame({"a": RAMP, "b": np.where(RAMP == 4, np.nan, RAMP)}), "Column b of X has NaN"),
        (np.ma.masked_equal(RAMP, 3), RAMP, "y has NaN"),
        (RAMP, RAMP[1:], "one row for each of the 30"),
        (RAMP, np.ones((2, 30)), "one row for each of the 30"),
        (RAMP, np.ones((30, 2, 2)), "one column for each predictor"),
        (np.ones((30, 2)), RAMP, "y must be a vector"),
        (1.0, RAMP, "y must be a vector"),
        (RAMP[:5], RAMP[:5], "5 rows.*needs 10"),
        (RAMP, np.eye(30), "30 rows.*needs 93"),
        (RAMP, np.ones((30, 0)), "0 columns"),
        (RAMP, np.ones((30, 201)), "from 1 to 200"),
        (RAMP, pd.DataFrame({"a": ["text"] * 30}), "X must hold real numbers"),
        (RAMP * 1j, RAMP, "y must hold real numbers"),
        (RAMP[:2], [[1, 2], [3]], "rows of equal length"),
        (np.ones(30), RAMP, "y is constant"),
        (RAMP, np.ones((30, 2)), "Every column of X is constant"),
    ],
)
def test_bad_input_is_refused_with_its_cause(y, X, message):
    with pytest.raises(symid.InputError, match=message):
        symid.ace(y, X)
