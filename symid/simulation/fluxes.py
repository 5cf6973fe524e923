"""Exact fluxes, collected again from an expanded right side.

u*u_x and d(u**2/2)/dx are one function but two discretisations. Only the second conserves u on a grid,
and so only it moves a shock or a porous front at the right speed.
"""

from dataclasses import replace

import numpy as np
import sympy
from scipy.interpolate import CubicSpline, PPoly

from symid.simulation.readings import VALUE, Reading, Readings, compile_expression, plain

# A coefficient that cancels to this share of its size is rounding error.
_ROUNDING = 1e-9
# Samples of a coefficient over the field's range: many to each knot of any fitted spline.
_SAMPLES = 2049
# A table reaches this share of the range past each end, so that it is seldom rebuilt.
_MARGIN = 0.25
# Step of the difference quotient for a slope, as a share of the field's size.
_NUDGE = 1e-6


def summands(expression: sympy.Expr) -> list[sympy.Expr]:
    """The terms of a sum, with products distributed but the arguments of functions left alone."""
    terms = sympy.Add.make_args(expression)
    return [part for term in terms for part in sympy.Add.make_args(sympy.expand_mul(term, deep=False))]


def collect_fluxes(right: sympy.Expr, field: str, readings: Readings) -> sympy.Expr:
    """Rewrite c(u)*u_a as G(u)_a, and c(u)*u_ab + c'(u)*u_a*u_b as G(u)_ab, where G' = c.

    `right` is in the dummies of `readings`, and u is the equation's own field. The result equals
    `right` exactly: what does not cancel stays as an ordinary term.
    """
    dimensions = len(readings.space)
    value = readings[plain(field, (0,) * dimensions)]
    for reading, derivative in list(readings.items()):
        if reading != plain(field, reading.orders) or sum(reading.orders) not in (1, 2):
            continue
        terms = summands(right)
        own = [term for term in terms if (term / derivative).free_symbols <= {value}]
        coefficient = sympy.Add(*[term / derivative for term in own])
        if not coefficient.has(value) or coefficient.has(sympy.I, sympy.conjugate):
            continue
        rest = [term for term in terms if term not in own]
        if sum(reading.orders) == 2:
            gradients = _gradient_product(reading, readings)
            if not any((term / gradients).free_symbols <= {value} for term in rest):
                continue
            rest = _without(rest, summands(coefficient.diff(value) * gradients))
        flux = replace(reading, inner=coefficient.xreplace({value: VALUE}), integrated=True)
        if not any(term.has(sympy.Derivative, sympy.Subs) for term in rest):
            right = sympy.Add(*rest) + readings[flux]
    return right


def _gradient_product(reading: Reading, readings: Readings) -> sympy.Expr:
    units = np.eye(len(reading.orders), dtype=int).tolist()
    pairs = zip(units, reading.orders, strict=True)
    return sympy.Mul(*[readings[plain(reading.field, unit)] ** order for unit, order in pairs])


def _without(terms: list[sympy.Expr], removed: list[sympy.Expr]) -> list[sympy.Expr]:
    before = sympy.Add(*terms).as_coefficients_dict()
    after = (sympy.Add(*terms) - sympy.Add(*removed)).as_coefficients_dict()
    return [size * shape for shape, size in after.items() if abs(size) > _ROUNDING * abs(before[shape])]


class Inner:
    """The function under a reading's operator. It is held constant outside `limits`."""

    def __init__(self, reading: Reading) -> None:
        assert reading.inner is not None
        self.limits = (-np.inf, np.inf)
        self._given = compile_expression([VALUE], reading.inner)
        self._integrated = reading.integrated
        self._table: PPoly | None = None
        self._function = self._tabulated if reading.integrated else self._given
        if reading.integrated and reading.inner.is_polynomial(VALUE):
            antiderivative = sympy.Poly(reading.inner, VALUE).integrate().as_expr()
            self._function = compile_expression([VALUE], sympy.horner(antiderivative))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.limits != (-np.inf, np.inf):
            values = np.clip(values, *self.limits)
        return self._function(values)

    def slope(self, values: np.ndarray) -> np.ndarray:
        if self._integrated:
            return self._given(np.clip(values, *self.limits))
        nudge = _NUDGE * (np.abs(values).max() or 1.0)
        return (self._given(values + nudge) - self._given(values)) / nudge

    def positive_range(self, low: float, high: float) -> tuple[float, float] | None:
        """The longest stretch about [low, high] where the slope is positive; an open end is infinite."""
        points, slopes = self._sample(low, high)
        edges = np.flatnonzero(np.diff(slopes > 0, prepend=False, append=False)).reshape(-1, 2)
        if not len(edges):
            return None
        first, end = edges[np.argmax(edges[:, 1] - edges[:, 0])]

        def root(outside: int, inside: int) -> float:
            return float(np.interp(0, slopes[[outside, inside]], points[[outside, inside]]))

        return root(first - 1, first) if first else -np.inf, root(end, end - 1) if end < _SAMPLES else np.inf

    def _sample(self, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        margin = _MARGIN * max(high - low, _NUDGE * abs(high)) or 1.0
        points = np.linspace(low - margin, high + margin, _SAMPLES)
        # The margin may leave the coefficient's domain, as with sqrt(u) below zero.
        return points, np.nan_to_num(self._given(points), posinf=0.0, neginf=0.0)

    def _tabulated(self, values: np.ndarray) -> np.ndarray:
        """Antiderivative by table. Its offset changes with the table, which no derivative sees."""
        low, high = values.min(), values.max()
        if not np.isfinite(high - low):
            return np.full_like(values, np.nan)
        if self._table is None or low < self._table.x[0] or high > self._table.x[-1]:
            self._table = CubicSpline(*self._sample(low, high)).antiderivative()
        return self._table(values)
