"""A law with its numbers and splines drawn from the fitted Gaussian."""

from functools import partial

import numpy as np
import sympy
from scipy.interpolate import NdBSpline

from symid.model import schema
from symid.model.schema import ModelRecord
from symid.symbolic.canonical import map_right_sides, with_values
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


def _replace_spline(new: type[SplineFunction], side: sympy.Expr) -> sympy.Expr:
    """Put `new` in the place of the spline of its name."""
    return side.replace(
        lambda node: isinstance(node, SplineFunction) and node.name == new.name,
        lambda node: new.differentiated(node.orders)(*node.args),
    )


def drawn_law(
    record: ModelRecord, equations: list[sympy.Eq], generator: np.random.Generator
) -> list[sympy.Eq]:
    """Put drawn splines and numbers into the symbolic equations."""
    assert record.covariance is not None
    symbols = {free.name: symbol for symbol, free in record.symbols.items()}
    rows = {
        name: schema.coefficient_names(name, curve.spline.c.size) for name, curve in record.curves.items()
    }
    rows = {name: block for name, block in rows.items() if set(block) <= set(record.covariance.names)}
    names = [*symbols, *(name for block in rows.values() for name in block)]
    shifts = dict(zip(names, _draw_gaussian(record.covariance.of(names), generator), strict=True))
    for name, block in rows.items():
        old = record.curves[name].spline
        new = NdBSpline(old.t, old.c + np.reshape([shifts[row] for row in block], old.c.shape), old.k)
        equations = map_right_sides(partial(_replace_spline, spline_function(name, new)), equations)
    return with_values(equations, {s: record.values[s] + shifts[name] for name, s in symbols.items()})
