"""A family of closed forms: sums of chosen terms that share a few nonlinear parameters.

Each term is written once, with the functions of an algebra: numpy's evaluates it, and sympy's prints it.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symid.forms.parameters import ArgumentRange, NonlinearParameter

# Real, so that Abs and Max differentiate cleanly.
ARGUMENT = sympy.Symbol("u", real=True)

# Surcharges, in parameters. They settle near ties for the shape that a reader would expect, and pay for the
# luck that one of many shapes has with any noise.
COMMON = 0.25
UNCOMMON = 0.5
RARE = 0.75
QUADRATIC_SURCHARGE = 0.25  # a shape plus a parabola fits nearly anything
ORDER_SURCHARGE = 0.01  # per place in a family's list, so that of equivalent terms the first is chosen

COEFFICIENT_NAMES = "acdefgh"  # b is the usual nonlinear parameter
BACKGROUND_POWERS = (0, 1, 2)

TermIndices = tuple[int, ...]  # the indices of the terms that a form uses
TermFormulas = Callable[..., Sequence[Any]]  # (algebra, u, *parameters) -> terms


class NumpyAlgebra:
    """Evaluates a shape on the grid, which is the last axis."""

    exp, log, sqrt, sin, cos, atan = np.exp, np.log, np.sqrt, np.sin, np.cos, np.arctan
    sinh, cosh, tanh = np.sinh, np.cosh, np.tanh
    abs, max, min = np.abs, np.maximum, np.minimum

    @staticmethod
    def nonzero(values: np.ndarray, clearance: float = 0.0) -> np.ndarray:
        """Return a denominator, or NaN unless it keeps one sign and `clearance` of its peak."""
        low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
        return np.where((low > clearance * high) | (high < clearance * low), values, np.nan)

    @staticmethod
    def clip(u: np.ndarray, low: Any, high: Any) -> np.ndarray:
        """Hold the argument between two breakpoints, of which either may be None."""
        return np.minimum(u if low is None else np.maximum(u, low), np.inf if high is None else high)


class SympyAlgebra:
    """Writes a shape as sympy, on the piece that holds the given point (argument and parameters)."""

    exp, log, sin, cos, atan = sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.atan
    sinh, cosh, tanh = sympy.sinh, sympy.cosh, sympy.tanh
    abs, max, min = sympy.Abs, sympy.Max, sympy.Min
    sqrt = staticmethod(sympy.sqrt)

    def __init__(self, point: Mapping[sympy.Symbol, float]) -> None:
        self._point = point

    @staticmethod
    def nonzero(value: sympy.Expr, clearance: float = 0.0) -> sympy.Expr:
        return value

    def clip(self, u: sympy.Symbol, low: sympy.Symbol | None, high: sympy.Symbol | None) -> sympy.Symbol:
        if low is not None and self._point[u] < self._point[low]:
            return low
        return high if high is not None and self._point[u] > self._point[high] else u


def subsets(indices: Sequence[int]) -> list[TermIndices]:
    """Return all subsets, the empty one first."""
    return [chosen for size in range(len(indices) + 1) for chosen in itertools.combinations(indices, size)]


@dataclass(frozen=True, eq=False)
class Family:
    """The forms sum(c[j]*term[j](u; parameters) for j in support), one for each support.

    Attributes:
        terms: The terms, written with the functions of an algebra so that they serve numpy and sympy.
        surcharges: For each support, what it costs beyond its count of parameters.
        breakpoints: How many of the parameters, counted from the first, divide the range into pieces.
        starts: From how many points of the scan a support is refined.
    """

    name: str
    terms: TermFormulas
    parameters: tuple[NonlinearParameter, ...]
    surcharges: Mapping[TermIndices, float]
    breakpoints: int = 0
    starts: int = 1

    def complexity(self, support: TermIndices) -> float:
        return len(self.parameters) + len(support) + self.surcharges[support]

    @cached_property
    def scan(self) -> np.ndarray:
        """The search coordinates to try, of shape (points, parameters)."""
        return np.array(list(itertools.product(*(parameter.scan for parameter in self.parameters))))

    def scales(self, coordinates: np.ndarray) -> np.ndarray:
        """Return for each coordinate the size of a significant change."""
        return np.maximum(np.abs(coordinates), [parameter.spacing for parameter in self.parameters])

    def values(self, coordinates: np.ndarray, span: ArgumentRange) -> list[np.ndarray]:
        """Convert search coordinates (points, parameters) to a value (points, 1) of each parameter."""
        values: list[np.ndarray] = []
        for index, parameter in enumerate(self.parameters):
            values.append(parameter.value(coordinates[:, index, None], span, values))
        return values

    def evaluate(self, grid: np.ndarray, values: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Return the terms, and last the part that has no coefficient; each (grid,) or (points, grid)."""
        return [*self.terms(NumpyAlgebra, grid, *values), np.zeros_like(grid)]

    def express(
        self, coefficients: Mapping[int, float], values: Sequence[float]
    ) -> tuple[sympy.Expr, dict[sympy.Symbol, float]]:
        """Return the formula with the terms that `coefficients` names, and the values of its symbols."""
        symbols = [sympy.Symbol(parameter.name, real=True) for parameter in self.parameters]
        factors = {
            j: sympy.Symbol(name, real=True) for j, name in zip(coefficients, COEFFICIENT_NAMES, strict=False)
        }
        fitted = {factors[j]: c for j, c in coefficients.items()} | dict(zip(symbols, values, strict=True))

        def piece(at: float) -> sympy.Expr:
            terms = self.terms(SympyAlgebra(fitted | {ARGUMENT: at}), ARGUMENT, *symbols)
            return sympy.Add(*[factor * terms[j] for j, factor in factors.items()])

        ends = [*values[: self.breakpoints], np.inf]
        conditions = [*(sympy.Lt(ARGUMENT, symbol) for symbol in symbols[: self.breakpoints]), True]
        pieces = [piece(np.nextafter(end, -np.inf)) for end in ends]
        return sympy.Piecewise(*zip(pieces, conditions, strict=True)), fitted


def with_background(terms: TermFormulas) -> TermFormulas:
    """Append 1, u and u**2 to the terms."""
    return lambda algebra, u, *values: [*terms(algebra, u, *values), *(u**p for p in BACKGROUND_POWERS)]


def background_surcharges(
    supports: Iterable[TermIndices], count: int, surcharge: float
) -> dict[TermIndices, float]:
    """Return the surcharge of each support among `count` terms, with each background."""
    return {
        support + tuple(count + power for power in powers): (
            surcharge + ORDER_SURCHARGE * support[0] + QUADRATIC_SURCHARGE * (2 in powers)
        )
        for support in supports
        for powers in subsets(BACKGROUND_POWERS)
    }


def shape(name: str, terms: TermFormulas, *parameters: NonlinearParameter, surcharge: float) -> Family:
    """Build the family of any one of these terms, plus any part of a parabola."""
    with np.errstate(all="ignore"):
        count = len(terms(NumpyAlgebra, *np.ones((1 + len(parameters), 1))))
    supports = [(index,) for index in range(count)]
    return Family(name, with_background(terms), parameters, background_surcharges(supports, count, surcharge))
