import numpy as np
import pytest

from symid.operators.covariance import covariance_root, inverse_of, whitener_of

CORRELATION = np.array([[1, 0.9, -0.2], [0.9, 1, 0.1], [-0.2, 0.1, 1]])
SCALES = np.array([1e-12, 1, 1e9])
COVARIANCE = CORRELATION * np.outer(SCALES, SCALES)


def test_the_units_do_not_cost_any_digits():
    whitener, root = whitener_of(COVARIANCE), covariance_root(COVARIANCE)
    assert whitener @ COVARIANCE @ whitener.T == pytest.approx(np.eye(3), abs=1e-12)
    assert root.T @ root == pytest.approx(COVARIANCE, rel=1e-12, abs=0)
    assert inverse_of(COVARIANCE) * np.outer(SCALES, SCALES) == pytest.approx(np.linalg.inv(CORRELATION))


def test_a_direction_without_information_has_a_huge_variance():
    inverse, known, unknown = inverse_of(np.ones((2, 2))), np.array([1, 1]), np.array([1, -1])
    assert known @ inverse @ known == pytest.approx(1, rel=1e-3)
    assert unknown @ inverse @ unknown > 1e10


def test_an_entry_without_variance_is_never_drawn():
    assert not covariance_root(np.diag([4.0, 0.0]))[:, 1].any()
