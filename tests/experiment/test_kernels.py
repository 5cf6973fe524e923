import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import NdBSpline

from symid.experiment.balance import Balances
from symid.experiment.banded import BandedPattern
from symid.experiment.combinations import settled_combinations
from symid.experiment.formula import spline_values
from symid.experiment.least_squares import covariance_of
from symid.experiment.mesh import Basis, graded_breaks
from symid.experiment.reading import Description, read_setup
from symid.experiment.scales import Scales
from symid.experiment.shooting import Shooting
from symid.experiment.smoothing import smoothing_spline
from symid.experiment.starts import unknowns_at
from symid.experiment.unknowns import UnknownCurve
from symid.experiment.windows import Window
from symid.symbolic.scope import Scope


def scales_of(ansatz, record, **description):
    sampled = {axis: record[axis].values for axis in ("t", "x")}
    setup = read_setup(ansatz, Scope(("u",), ("x",)), sampled, Description(**description))[0]
    return Scales(balances := Balances(setup, {}), [Window.of(balances, record)])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(-0.9, 0.9), st.floats(1e-4, 0.05))
def test_a_mesh_is_fine_at_a_feature_and_grows_gently(place, size):
    breaks = graded_breaks(-50, 50, (-1, 1), 0.1, 0.3, np.array([[place, size]]), 3)
    widths = np.diff(breaks)
    assert breaks[[0, -1]] == pytest.approx([-50, 50])
    assert widths[np.searchsorted(breaks, place) - 1] < 1.5 * size
    assert abs(np.diff(np.log(widths))).max() < np.log(1.5)


@pytest.mark.parametrize("degree", [3, 5])
def test_a_basis_differentiates_a_polynomial_exactly(degree):
    basis, x = Basis(np.geomspace(1, 3, 8), degree, power=1), np.linspace(1, 3, 9)
    coefficients = basis.projector(1) @ basis.quadrature()[0] ** 3
    for order, exact in enumerate([x**3, 3 * x**2, 6 * x]):
        assert basis.at(x, order) @ coefficients == pytest.approx(exact)
    tests = basis.vanishing([[0, 1], [2]])
    assert tests.shape == (basis.size, basis.size - 3)
    assert (basis.at(x[:1], 1) @ tests).toarray() == pytest.approx(0, abs=1e-10)
    assert (basis.at(x[-1:], 2) @ tests).toarray() == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("is_ring", [False, True])
def test_a_banded_solver_equals_a_dense_one(is_ring):
    random, distances = np.random.default_rng(0), abs(np.subtract.outer(*[np.arange(20)] * 2))
    is_near = (np.minimum(distances, 20 - distances) if is_ring else distances) < 3
    matrix = (np.tile(is_near, (2, 2)) * random.normal(size=(40, 40)) * (1 + 1j))[random.permutation(40)]
    rows, columns = np.nonzero(matrix)
    solve, right = (
        BandedPattern(rows, columns, 40, 2).solver(matrix[rows, columns]),
        random.normal(size=(40, 3)),
    )
    assert solve(right + 0j) == pytest.approx(np.linalg.solve(matrix, right))


def test_a_smoothing_spline_puts_its_knots_at_a_front():
    x = np.linspace(0, 10, 400)
    clean = np.tanh(5 * (x - 3))
    spline = smoothing_spline(clean + 0.02 * np.random.default_rng(0).normal(size=400), [x])
    assert spline.c.size < 40
    assert np.std(spline(x[:, None]) - clean) < 0.01


def test_a_batch_of_splines_is_right_to_first_order():
    knots, random = np.r_[0, 0, 0, np.linspace(0, 1, 5), 1, 1, 1], np.random.default_rng(0)
    coefficients = random.normal(size=(7, 1)) + 1e-6 * random.normal(size=(7, 3))
    points = random.random((9, 1)) + 1e-6 * random.normal(size=(9, 3))
    values = spline_values(NdBSpline((knots,), coefficients, 3), [0], [points])
    exact = [NdBSpline((knots,), c, 3)(x[:, None]) for c, x in zip(coefficients.T, points.T, strict=True)]
    assert pytest.approx(np.array(exact), abs=1e-9) == values.T


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_curves_keep_their_shape_whatever_their_unknowns(seed):
    breaks, x = (0.0, 0.1, 0.5, 0.6, 2.0), np.linspace(0, 2, 50)[:, None]
    for shape, order in (("positive", 0), ("monotone", 1)):
        curve = UnknownCurve("f", shape, 2.0, breaks)
        assert (
            curve.value(3 * np.random.default_rng(seed).normal(size=(curve.size, 1)))(x, nu=[order]).min() > 0
        )
        assert curve.value(np.zeros((curve.size, 1)))(x, nu=[order]) == pytest.approx(2)


def test_the_balance_of_terms_follows_the_units(noisy):
    record = noisy(np.ones((5, 5)).cumsum(0), 0, t=np.linspace(0, 1e4, 5), x=np.linspace(0, 1e-3, 5))
    sizes = scales_of("u_t = D*u_xx - v*u_x", record, boundary={"x": ("u_x = -q", "u = 0")}).sizes()
    assert [sizes[name] for name in "Dvq"] == pytest.approx([1e-10, 1e-7, 4e3], rel=1e-3)


def test_sensitivities_are_the_differences_of_separate_simulations(noisy):
    record = noisy(np.arange(60.0).reshape(20, 3) / 60, t=np.linspace(0.1, 2, 20), x=np.array([0.2, 0.5, 1]))
    walls, values = (
        {"x": ("u = Heaviside(T - t)", "u_x = -h*u**2")},
        {"D": 0.4, "T": 0.73, "h": 2.0, "a": 0.6},
    )
    scales = scales_of(
        "u_t = diff(D*(1 + u)*u_x, x)",
        record,
        boundary=walls,
        domain={"x": (0, 1)},
        initial="Heaviside(x - a)",
    )
    unknowns = unknowns_at(scales, scales.sizes(), values)
    shooting = Shooting(scales.balances, scales.windows, scales.sizes(), unknowns, 1e-6)
    jacobian = shooting.linearise(unknowns)[1]
    for column, step in zip(jacobian.T, 1e-3 * np.eye(4), strict=True):
        change = shooting.predict(unknowns.at(unknowns.z + step)) - shooting.predict(
            unknowns.at(unknowns.z - step)
        )
        assert column == pytest.approx(change / 2e-3, abs=3e-3 * float(abs(column).max()))


@pytest.mark.parametrize(
    ("rows", "settled"),
    [
        ([[1, -1, 0], [0, 1, 1]], "a/b, a*c"),
        ([[2, 0, 1]], "a**2*c"),
        ([[2 / 5, 3 / 5, 0]], "a + b"),
        ([], ""),
    ],
)
def test_the_settled_combinations_span_the_rows_of_the_information(rows, settled):
    values, logarithmic = np.array([2.0, 3.0, 5.0]), 1e3 * np.reshape(rows, (-1, 3))
    covariance = covariance_of(logarithmic.T @ logarithmic) * np.outer(values, values)
    found = settled_combinations(dict(zip("abc", values, strict=True)), covariance)
    assert found == [sympy.sympify(text) for text in settled.split(", ") if text]
