"""From the coefficients of a law to its named constants, against the delta method by hand."""

import numpy as np
import pytest
import sympy

from symid.inference.constants import named_constants
from symid.inference.penalised import Gaussian

r, K, a = sympy.symbols("r K a")


def fitted(numbers, deviations):
    return Gaussian(np.array(numbers), np.diag(np.square(deviations)), np.inf)


def deviation(constants, name):
    return np.sqrt(constants.gains[name] @ constants.parameters.covariance @ constants.gains[name])


def test_a_capacity_has_the_error_of_a_quotient():
    constants = named_constants(fitted([0.8, -0.4], [0.008, 0.004]), {0: r, 1: -r / K}, {})
    assert constants.values == pytest.approx({"r": 0.8, "K": 2})
    assert deviation(constants, "K") == pytest.approx(2 * np.hypot(0.01, 0.01))


def test_the_factors_of_one_product_are_inseparable():
    constants = named_constants(fitted([0.8, -0.4], [0.008, 0.004]), {0: r * a, 1: -r * a / K}, {})
    assert set(constants.inseparable) == {"a", "r"} and constants.values == pytest.approx({"K": 2})


@pytest.mark.parametrize("cubic", [4e-4, -4e-4, 1e-4])
def test_a_root_far_away_leaves_a_vague_coefficient_vague(cubic):
    """The cubic r u (1 - u/K) (u - a) is nearly a parabola, so that a is huge."""
    meanings = {0: -a * r, 1: r + a * r / K, 2: -r / K}
    constants = named_constants(fitted([0.8, -0.4, cubic], [0.004, 0.01, 0.006]), meanings, {})
    assert constants.parameters.covariance[2, 2] == pytest.approx(0.006**2)
