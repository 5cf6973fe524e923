"""The functions that shapes are written in, for arrays and for symbols, so that each is written once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy


class Numeric:
    """Evaluates a shape on the grid, which is the last axis."""

    exp, log, sqrt, sin, cos, atan = np.exp, np.log, np.sqrt, np.sin, np.cos, np.arctan
    sinh, cosh, tanh = np.sinh, np.cosh, np.tanh
    abs, max, min = np.abs, np.maximum, np.minimum

    @staticmethod
    def nonzero(values: np.ndarray, clearance: float = 0.0) -> np.ndarray:
        """A denominator. It becomes NaN unless it keeps one sign and at least `clearance` of its peak."""
        low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
        return np.where((low > clearance * high) | (high < clearance * low), values, np.nan)

    @staticmethod
    def clip(u: np.ndarray, low: Any, high: Any) -> np.ndarray:
        """The argument held between two breakpoints, of which either may be None."""
        return np.minimum(u if low is None else np.maximum(u, low), np.inf if high is None else high)


class Symbolic:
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
