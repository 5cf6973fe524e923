"""Averages over Gaussian noise are taken exactly, by Gauss-Hermite quadrature."""

import numpy as np
import pytest
import sympy
from scipy import stats

from symid.observation.noise import Scatter
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Integrand
from symid.weakform.integrands import evaluate

U, V = FieldDerivative.of("u", (0, 0)), FieldDerivative.of("v", (0, 0))
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
FIRST, SECOND = np.meshgrid(NODES, NODES)


def mean_of(factor, values, variances):
    scatters = {symbol: tuple(map(Scatter, parts)) for symbol, parts in variances.items()}
    corrected = evaluate(Integrand(factor), None, values, scatters)[..., 0]
    return WEIGHTS @ corrected @ WEIGHTS / WEIGHTS.sum() ** 2


@pytest.mark.parametrize("factor", [U, U**2, U**3, U**6, U**2 * V**3])
def test_powers_are_unbiased(factor):
    mean = mean_of(factor, {U: 0.7 + 0.8 * FIRST, V: -1.2 + 0.3 * SECOND}, {U: (0.64,), V: (0.09,)})
    assert mean == pytest.approx(float(factor.subs({U: 0.7, V: -1.2})))


@pytest.mark.parametrize(("plain", "conjugated"), [(2, 0), (1, 1), (2, 1), (3, 2)])
def test_complex_powers_are_unbiased_under_unequal_noise(plain, conjugated):
    value, factor = 0.7 - 0.4j, U**plain * sympy.conjugate(U) ** conjugated
    mean = mean_of(factor, {U: value + 0.5 * FIRST + 0.2j * SECOND}, {U: (0.25, 0.04)})
    assert mean == pytest.approx(value**plain * np.conj(value) ** conjugated)


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_powers_of_counts_are_unbiased(degree):
    count, dark, counts = 0.2, -1.0, np.arange(100)
    scatter = Scatter(count**2 * counts, count)
    powers = evaluate(Integrand(U**degree), None, {U: dark + count * counts}, {U: (scatter,)})
    assert stats.poisson.pmf(counts, 12) @ powers[:, 0] == pytest.approx((dark + count * 12) ** degree)


def test_the_bias_of_another_function_is_of_fourth_order_in_the_noise():
    biases = [mean_of(sympy.sin(U), {U: 1 + std * FIRST}, {U: (std**2,)}) - np.sin(1) for std in (0.2, 0.1)]
    assert biases[0] / biases[1] == pytest.approx(16, rel=0.05)
