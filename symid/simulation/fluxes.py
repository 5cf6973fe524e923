"""The fluxes of a right side: those that it states, and those that can be collected from expanded terms.

u*u_x and d(u**2/2)/dx are one function but two discretisations. Only the second conserves u on a grid,
and so only it moves a shock or a porous front at the right speed.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sympy
from scipy.interpolate import CubicSpline, PPoly
from sympy.core.function import AppliedUndef

from symid.inference.choices import FORWARD_DIFFERENCE
from symid.operators.rounding import ROUNDING
from symid.simulation.field_operators import TIME, VALUE, FieldOperator, OperatorSymbols, plain
from symid.symbolic.field_derivatives import unit_orders
from symid.symbolic.numeric import compiled
from symid.symbolic.products import split_number

# Samples of a coefficient over the field's range: many to each knot of any fitted spline.
_SAMPLES = 2049
# A table reaches this share of the range past each end, so that it is seldom rebuilt.
_MARGIN = 0.25
# It is rebuilt once it is this many times as wide as the range, which leaves it a hundred samples.
_WIDEST = 20


def summands(expression: sympy.Expr) -> list[sympy.Expr]:
    """Split a sum into terms, with products distributed but powers and function arguments left alone."""
    parts: list[sympy.Expr] = []
    for term in sympy.Add.make_args(expression):
        has_sum = any(factor.is_Add for factor in term.args)  # expanding is slow, and seldom needed
        parts += sympy.Add.make_args(sympy.expand_mul(term, deep=False) if has_sum else term)
    return parts


@dataclass
class _Flux:
    """G = `inner` + the antiderivative of `integrand`, both in VALUE."""

    inner: sympy.Expr = sympy.S.Zero
    integrand: sympy.Expr = sympy.S.Zero


# By the derivative of the field that would stand there if G were the identity.
_Fluxes = defaultdict[FieldOperator, _Flux]


def to_flux_form(right: sympy.Expr, field: str, symbols: OperatorSymbols) -> sympy.Expr:
    """Rewrite the right side for `field` in the dummies of `symbols`, with each flux as one operator.

    A summand d^n G(w) or d^n (c(w)*w_a), for one field w and any order n in space, is kept as it is
    stated. Other outer derivatives are carried out. The result equals `right` exactly.
    """
    fluxes: _Fluxes = defaultdict(_Flux)
    is_complex = right.has(sympy.I)
    rest = [left for term in summands(right) for left in _take_stated(term, symbols, fluxes, is_complex)]
    expanded = _take_expanded(symbols.substitute(sympy.Add(*rest)), field, symbols, fluxes, is_complex)
    return expanded + sum(
        symbols[replace(key, inner=flux.inner, integrand=flux.integrand, is_flux=key.field == field)]
        for key, flux in fluxes.items()
    )


def _take_stated(
    term: sympy.Expr, symbols: OperatorSymbols, fluxes: _Fluxes, is_complex: bool
) -> list[sympy.Expr]:
    """Add the nonlinear fluxes of one summand to `fluxes`, and return the summands that are left."""
    factor, outer = split_number(term)
    if not isinstance(outer, sympy.Derivative) or not set(outer.variables) <= set(symbols.space):
        return [term]
    if isinstance(outer.expr, AppliedUndef):
        return [term]
    rest = []
    for part in summands(factor * outer.expr):
        size, shape = split_number(part)
        whole = size * sympy.Derivative(shape, *outer.variables)
        if isinstance(shape, sympy.Derivative):
            rest += _take_stated(whole, symbols, fluxes, is_complex)
            continue
        value = next(iter(part.atoms(AppliedUndef)), None)
        if value is None or value.args != (*symbols.space, TIME):
            rest.append(whole)
            continue
        gradients = {value.diff(axis): axis for axis in symbols.space}
        gradient = next(filter(part.has, gradients), sympy.S.One)
        function = (part / gradient).xreplace({value: VALUE})
        axes = [*outer.variables, gradients.get(gradient)]
        key = plain(value.func.__name__, [axes.count(axis) for axis in symbols.space])
        if shape == value or function.free_symbols != {VALUE} or function.has(sympy.Derivative):
            rest.append(whole)
        elif gradient == 1:
            fluxes[key].inner += function
        elif _has_antiderivative(function, VALUE, is_complex):
            fluxes[key].integrand += function
        else:
            rest.append(whole)
    return rest


def _take_expanded(
    right: sympy.Expr, field: str, symbols: OperatorSymbols, fluxes: _Fluxes, is_complex: bool
) -> sympy.Expr:
    """Move c(u)*u_a and c(u)*u_ab + c'(u)*u_a*u_b to `fluxes`, and return what is left of `right`.

    A linear term joins a stated flux of its order, as only their sum tells where diffusion degenerates.
    """
    value = symbols[plain(field, (0,) * len(symbols.space))]
    for operator, derivative in list(symbols.items()):
        if operator != plain(field, operator.orders) or sum(operator.orders) not in (1, 2):
            continue
        terms = summands(right)
        matching = [term for term in terms if (term / derivative).free_symbols <= {value}]
        coefficient = sympy.Add(*[term / derivative for term in matching])
        is_wanted = coefficient.has(value) or operator in fluxes
        if not is_wanted or not _has_antiderivative(coefficient, value, is_complex):
            continue
        rest = [term for term in terms if term not in matching]
        if sum(operator.orders) == 2 and coefficient.has(value):
            gradients = _gradient_product(operator, symbols)
            if not any((term / gradients).free_symbols <= {value} for term in rest):
                continue
            rest = _subtract(rest, summands(coefficient.diff(value) * gradients))
        if not any(term.has(sympy.Derivative, sympy.Subs) for term in rest):
            fluxes[operator].integrand += coefficient.xreplace({value: VALUE})
            right = sympy.Add(*rest)
    return right


def _has_antiderivative(coefficient: sympy.Expr, value: sympy.Symbol, is_complex: bool) -> bool:
    """Return whether a coefficient can be integrated: exactly, or by a table of real values."""
    if coefficient.has(sympy.I, sympy.conjugate):
        return False
    return not is_complex or bool(coefficient.is_polynomial(value))


def _gradient_product(operator: FieldOperator, operators: OperatorSymbols) -> sympy.Expr:
    pairs = zip(unit_orders(len(operator.orders)), operator.orders, strict=True)
    return sympy.Mul(*[operators[plain(operator.field, unit)] ** order for unit, order in pairs])


def _subtract(terms: list[sympy.Expr], removed: list[sympy.Expr]) -> list[sympy.Expr]:
    """Subtract terms from a sum, and drop what is left of each only by rounding."""
    before = sympy.Add(*terms).as_coefficients_dict()
    after = (sympy.Add(*terms) - sympy.Add(*removed)).as_coefficients_dict()
    return [size * shape for shape, size in after.items() if abs(size) > ROUNDING * abs(before[shape])]


class PointwiseFunction:
    """The function G under an operator. It is held constant outside `limits`."""

    def __init__(self, operator: FieldOperator) -> None:
        assert operator.inner is not None
        self.limits = (-np.inf, np.inf)
        inner, integrand = operator.inner, operator.integrand
        if integrand.is_polynomial(VALUE):
            inner, integrand = inner + sympy.horner(sympy.Poly(integrand, VALUE).integrate()), sympy.S.Zero
        self._inner = compiled([VALUE], inner, optimise=True)
        self._integrand = None if integrand == 0 else compiled([VALUE], integrand, optimise=True)
        self._table: PPoly | None = None
        self._covered = (np.inf, -np.inf)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = self._clip(values)
        flux = self._inner(values) + self._antiderivative(values) if self._integrand else self._inner(values)
        return flux if np.ndim(flux) else np.full_like(values, flux)

    def slope(self, values: np.ndarray) -> np.ndarray:
        """Return dG/dw, along the real axis."""
        return self._slope(self._clip(values))

    def positive_range(self, low: float, high: float) -> tuple[float, float] | None:
        """Return the longest interval near [low, high] where dG/dw > 0. An open end is infinite."""
        points, slopes = _sample_around(self._slope, low, high)
        edges = np.flatnonzero(np.diff(slopes > 0, prepend=False, append=False)).reshape(-1, 2)
        if not len(edges):
            return None
        first, end = edges[np.argmax(edges[:, 1] - edges[:, 0])]

        def root(outside: int, inside: int) -> float:
            return float(np.interp(0, slopes[[outside, inside]], points[[outside, inside]]))

        return root(first - 1, first) if first else -np.inf, root(end, end - 1) if end < _SAMPLES else np.inf

    def _clip(self, values: np.ndarray) -> np.ndarray:
        return values if self.limits == (-np.inf, np.inf) else np.clip(values, *self.limits)

    def _slope(self, values: np.ndarray) -> np.ndarray:
        nudge = FORWARD_DIFFERENCE * (np.abs(values).max() or 1.0)
        slope = np.nan_to_num(self._inner(values + nudge) - self._inner(values - nudge)) / (2 * nudge)
        return slope + (self._integrand(values) if self._integrand else np.zeros(values.shape))

    def _antiderivative(self, values: np.ndarray) -> np.ndarray:
        """Interpolate the antiderivative in a table. Its constant is arbitrary, as it is differentiated."""
        assert self._integrand is not None
        low, high = values.min(), values.max()
        if not np.isfinite(high - low):
            return np.full_like(values, np.nan)
        first, last = self._covered
        # A rejected step may have left a table that is far too wide, and so too coarse.
        if self._table is None or low < first or high > last or last - first > _WIDEST * (high - low):
            points, slopes = _sample_around(self._integrand, low, high)
            try:
                self._table = CubicSpline(points, slopes).antiderivative()
            except ValueError:  # overflow, in a step that is about to be rejected
                return np.full_like(values, np.nan)
            self._covered = points[0], points[-1]
        return self._table(values)


def _sample_around(
    function: Callable[..., np.ndarray], low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    margin = _MARGIN * max(high - low, FORWARD_DIFFERENCE * abs(high)) or 1.0
    points = np.linspace(low - margin, high + margin, _SAMPLES)
    # The margin may leave the function's domain, as with sqrt(u) below zero.
    return points, np.nan_to_num(function(points), posinf=0.0, neginf=0.0)
