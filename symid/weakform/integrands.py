"""Evaluates an integrand on noisy values so that its mean is the integrand of the true ones.

A power becomes a Hermite polynomial (in each component of a complex value), which is exactly unbiased under
Gaussian noise. Where the variance grows with the value it becomes a factorial polynomial, which is so under
Poisson's noise. Any other known function f becomes f - variance * f''/2, by differences. A spline basis is
left as it is: its mean is the blurred basis, and the fitted curve is read in that one.
See L. A. Stefanski, Commun. Stat. Theory Methods 18, 4335 (1989).
"""

from collections.abc import Mapping
from functools import cache
from math import comb, factorial

import numpy as np
import sympy

from symid.observation.noise import Scatter
from symid.operators.splines import SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Integrand
from symid.symbolic.numeric import Values, value_of

# One for a real value; for a complex one, that of each component.
Variance = tuple[Scatter, ...]
Variances = Mapping[sympy.Symbol, Variance]


@cache
def _split(factor: sympy.Expr) -> tuple[dict[FieldDerivative, list[int]], sympy.Expr]:
    """Powers [of it, of its conjugate] of each derivative that enters in no other way, and the rest."""
    monomial: dict[sympy.Expr, tuple[FieldDerivative, bool, int]] = {}
    for multiplicand in sympy.Mul.make_args(factor):
        base, power = multiplicand.as_base_exp()
        conjugated = isinstance(base, sympy.conjugate)
        derivative = base.args[0] if conjugated else base
        if isinstance(derivative, FieldDerivative) and power.is_Integer and power > 0:
            monomial[multiplicand] = derivative, conjugated, int(power)
    rest = sympy.Mul(
        *[multiplicand for multiplicand in sympy.Mul.make_args(factor) if multiplicand not in monomial]
    )
    entangled = rest.free_symbols
    powers: dict[FieldDerivative, list[int]] = {}
    for multiplicand, (derivative, conjugated, power) in monomial.items():
        if derivative in entangled:
            rest *= multiplicand
        else:
            powers.setdefault(derivative, [0, 0])[conjugated] += power
    return powers, rest


def _real_power(values: np.ndarray, degree: int, scatter: Scatter) -> np.ndarray:
    """The polynomial in noisy values whose mean is this power of the true ones.

    Without growth it is s**n He_n(y / s) for s**2 = variance. For counts it is y (y - 1) ... (y - n + 1).
    """
    if degree < 2:
        return values if degree else np.ones(())
    variance, growth = scatter
    # The coefficients are the moments of an "inverse noise", which follow from its cumulants.
    cumulants = [-variance * factorial(k) * (-growth) ** (k - 1) for k in range(1, degree)]
    moments, total = [1.0, 0.0], values.copy()
    for n in range(2, degree + 1):
        moments.append(sum(comb(n - 1, k) * cumulants[k - 1] * moments[n - 1 - k] for k in range(1, n)))
        total *= values
        total += comb(degree, n) * moments[n]
    return total


def _unbiased_power(values: np.ndarray, plain: int, conjugated: int, variance: Variance) -> np.ndarray:
    if not np.iscomplexobj(values):
        return _real_power(values, plain + conjugated, variance[0])
    # Expand (a + ib)**plain (a - ib)**conjugated: the components are independent.
    direct, mirrored = (
        [comb(n, k) * unit**k for k in range(n + 1)] for n, unit in ((plain, 1j), (conjugated, -1j))
    )
    weights = np.convolve(direct, mirrored)
    real, imaginary = np.ascontiguousarray(values.real), np.ascontiguousarray(values.imag)
    degree = plain + conjugated
    products = (
        _real_power(real, degree - k, variance[0]) * _real_power(imaginary, k, variance[1])
        for k in range(degree + 1)
    )
    return np.asarray(sum(weight * product for weight, product in zip(weights, products, strict=True)))


def directions(values: np.ndarray) -> tuple[complex, ...]:
    """The independent directions in which noise moves these values."""
    return (1, 1j) if np.iscomplexobj(values) else (1,)


def _unbiased_function(expression: sympy.Expr, values: Values, variances: Variances) -> np.ndarray:
    centre = total = value_of(expression, values)
    for symbol in sorted(expression.free_symbols & variances.keys(), key=str):
        for direction, (variance, _) in zip(directions(values[symbol]), variances[symbol], strict=True):
            move = direction * np.sqrt(variance)
            sides = [value_of(expression, {**values, symbol: values[symbol] + s * move}) for s in (1, -1)]
            with np.errstate(invalid="ignore"):
                total = total - np.nan_to_num((sides[0] + sides[1]) / 2 - centre, posinf=0, neginf=0)
    return total


def evaluate(
    integrand: Integrand, basis: SplineBasis | None, values: Values, variances: Variances
) -> np.ndarray:
    """Evaluate an integrand without bias, with shape (..., width). The other axes broadcast."""
    values = integrand.about_centres(values)
    powers, rest = _split(integrand.factor)
    factors = [
        _unbiased_power(values[derivative], plain, conjugated, variances[derivative])
        for derivative, (plain, conjugated) in powers.items()
    ]
    if rest != 1:
        factors.append(_unbiased_function(rest, values, variances))
    columns = [factor[..., None] for factor in factors]
    if basis is not None:
        columns.append(basis([value_of(a, values).real for a in integrand.arguments], integrand.order))
    product = columns[0] if columns else np.ones(1)
    for column in columns[1:]:
        product = product * column
    return product
