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


ALLEE = {0: -a * r, 1: r + a * r / K, 2: -r / K}


@pytest.mark.parametrize("unit", [1, 1e-6, 1e9])
def test_the_roots_of_a_cubic_can_trade_places(unit):
    """1.5 u (1 - u/2) (u - 0.5) is also 0.375 u (1 - u/0.5) (u - 2), in any unit of u."""
    numbers = np.array([-0.75, 1.875 / unit, -0.75 / unit**2])
    constants = named_constants(fitted(numbers, abs(numbers) / 100), ALLEE, {})
    assert constants.values == pytest.approx({"r": 1.5 / unit, "K": 2 * unit, "a": 0.5 * unit})
    (other,) = constants.alternatives
    assert other == pytest.approx({"r": 0.375 / unit, "K": 0.5 * unit, "a": 2 * unit}, rel=0.03)


def test_a_bound_chooses_among_the_roots():
    constants = named_constants(fitted([-0.75, 1.875, -0.75], [0.01] * 3), ALLEE, {"a": (1, 3)})
    assert constants.values == pytest.approx({"r": 0.375, "K": 0.5, "a": 2})
    assert not constants.alternatives and not constants.at_limits
