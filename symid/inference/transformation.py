"""A term's transformation: its fitted function of its arguments, in the sense of ACE."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import NdBSpline, make_interp_spline

from symid.inference.law import Law
from symid.inference.moments import Coverage
from symid.inference.shapes import Shape

# Nodes of the spline that inverts a declared Phi0. They leave out the sparse tails of the rate.
INVERSE_NODES = np.linspace(0.005, 0.995, 61)


@dataclass(frozen=True)
class Transformation:
    """One term's function of its argument, in the units of the equation.

    Attributes:
        name: The unknown's name. For a constant, the argument is the term's operator and the function a line.
        term: The term as ansatz text.
        arguments, latex: The one or two arguments, as text and as LaTeX.
        at: For each argument, points over the whole range of the data.
        value, low, high: The function and its pointwise 95% band on the grid of `at`.
        support: For each argument, the range that holds the central 98% of the data.
        counts: The histogram of the data in equal bins over the range of `at`.
        mean, slope: The function's mean over the data, and its regression slope on the first argument.
        scale: The standard deviation of the left side's transformation.
        share: The term's root mean square over the left side's, in the fit's windows.
        kept: Whether the evidence keeps the term.
        left: Whether this is the transformation of the left side.
        units: Of each argument and then of the function, as a reader sees them. Empty where none is known.
    """

    name: str
    term: str
    arguments: tuple[str, ...]
    latex: tuple[str, ...]
    at: tuple[np.ndarray, ...]
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    support: tuple[tuple[float, float], ...]
    counts: np.ndarray
    mean: float
    slope: float
    scale: float = 1.0
    share: float = 1.0
    kept: bool = True
    left: bool = False
    units: tuple[str, ...] = ("", "", "")

    @property
    def normalised(self) -> np.ndarray:
        """In the paper's normalisation: all have mean 0, and that of the left side has variance 1."""
        return (self.value - self.mean) / self.scale


def function_of(law: Law, shape: Shape, arguments: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Values and 95% half-widths of a term's transformation. A declared Phi0 includes the identity."""
    term = law.dictionary.terms[shape.term]
    if not term.arity:
        value, half_width = law.band(shape, [])
        return value * arguments[0], half_width * np.abs(arguments[0])
    value, half_width = law.band(shape, arguments)
    if term.transforms_lhs:
        slope = 1 + shape.directions[law.dictionary.lhs_column(shape.term)] @ law.theta(shape)
        value = slope * arguments[0] - value
    return value, half_width


def inverse_spline(law: Law, shape: Shape, coverage: Coverage) -> NdBSpline | None:
    """The inverse of a declared Phi0, or None if Phi0 is not monotone over the data."""
    rates = np.unique(coverage.marginals[shape.term].quantile(INVERSE_NODES))
    values = function_of(law, shape, [rates])[0]
    if len(rates) < 4 or not (np.diff(values) > 0).all():
        return None
    spline = make_interp_spline(values, rates)
    return NdBSpline((spline.t,), spline.c, spline.k)
