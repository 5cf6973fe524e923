"""A law with its numbers and splines drawn from the fitted Gaussian."""

from collections.abc import Mapping

import numpy as np
import sympy
from scipy.interpolate import NdBSpline

from symid.model import schema
from symid.model.schema import ModelRecord
from symid.symbolic.curves import SplineFunction, spline_function


def _gaussian(covariance: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A draw of mean zero. The numbers differ in units, so it is made from their correlations."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
    if not len(deviations):
        return deviations
    scales = np.where(deviations > 0, deviations, 1.0)
    correlation = covariance / np.outer(scales, scales)
    return deviations * generator.multivariate_normal(
        0 * scales, correlation, check_valid="ignore", method="eigh"
    )


def _with_spline(equation: sympy.Eq, new: type[SplineFunction]) -> sympy.Eq:
    """With `new` in the place of the spline of its name."""
    rhs = equation.rhs.replace(
        lambda node: isinstance(node, SplineFunction) and node.name == new.name,
        lambda node: new.differentiated(node.orders)(*node.args),
    )
    return sympy.Eq(equation.lhs, rhs, evaluate=False)


def drawn(
    record: ModelRecord,
    equations: list[sympy.Eq],
    curves: Mapping[str, type[SplineFunction]],
    generator: np.random.Generator,
) -> tuple[list[sympy.Eq], dict[sympy.Symbol, float]]:
    """The symbolic equations with other splines, and other values for their symbols."""
    assert record.covariance is not None
    symbols = {one.name: one for equation in record.equations for one in equation.symbols}
    rows = {name: schema.coefficient_names(name, curve.spline.c.size) for name, curve in curves.items()}
    rows = {name: own for name, own in rows.items() if set(own) <= set(record.covariance.names)}
    names = [*symbols, *(name for own in rows.values() for name in own)]
    shifts = dict(zip(names, _gaussian(record.covariance.of(names), generator), strict=True))
    for name, own in rows.items():
        old = curves[name].spline
        new = NdBSpline(old.t, old.c + np.reshape([shifts[row] for row in own], old.c.shape), old.k)
        equations = [_with_spline(equation, spline_function(name, new)) for equation in equations]
    return equations, {sympy.Symbol(one.symbol): one.value + shifts[name] for name, one in symbols.items()}
