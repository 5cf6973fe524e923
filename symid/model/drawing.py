"""A law with its numbers and splines drawn from the fitted Gaussian."""

from collections.abc import Mapping

import numpy as np
import sympy
from scipy.interpolate import NdBSpline

from symid.model import schema
from symid.model.schema import ModelRecord
from symid.symbolic.curves import SplineFunction, spline_function


def _draw_gaussian(covariance: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draw from a Gaussian of mean zero, through the correlations, as the numbers differ in scale."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
    if not len(deviations):
        return deviations
    scales = np.where(deviations > 0, deviations, 1.0)
    correlation = covariance / np.outer(scales, scales)
    standard = generator.multivariate_normal(0 * scales, correlation, check_valid="ignore", method="eigh")
    return deviations * standard


def _replace_spline(equation: sympy.Eq, new: type[SplineFunction]) -> sympy.Eq:
    """Put `new` in the place of the spline of its name."""
    rhs = equation.rhs.replace(
        lambda node: isinstance(node, SplineFunction) and node.name == new.name,
        lambda node: new.differentiated(node.orders)(*node.args),
    )
    return sympy.Eq(equation.lhs, rhs, evaluate=False)


def draw_parameters(
    record: ModelRecord,
    equations: list[sympy.Eq],
    curves: Mapping[str, type[SplineFunction]],
    generator: np.random.Generator,
) -> tuple[list[sympy.Eq], dict[sympy.Symbol, float]]:
    """Draw a law: return the symbolic equations with drawn splines, and drawn values for their symbols."""
    assert record.covariance is not None
    symbols = {symbol.name: symbol for equation in record.equations for symbol in equation.symbols}
    rows = {name: schema.coefficient_names(name, curve.spline.c.size) for name, curve in curves.items()}
    rows = {name: block for name, block in rows.items() if set(block) <= set(record.covariance.names)}
    names = [*symbols, *(name for block in rows.values() for name in block)]
    shifts = dict(zip(names, _draw_gaussian(record.covariance.of(names), generator), strict=True))
    for name, block in rows.items():
        old = curves[name].spline
        new = NdBSpline(old.t, old.c + np.reshape([shifts[row] for row in block], old.c.shape), old.k)
        equations = [_replace_spline(equation, spline_function(name, new)) for equation in equations]
    return equations, {sympy.Symbol(s.symbol): s.value + shifts[s.name] for s in symbols.values()}
