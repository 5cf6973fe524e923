"""What an unknown can turn out to be: a polynomial (or constant), a formula, or a spline.

Each shape is linear in its parameters theta, a formula to first order: it adds offset + directions @ theta
to the coefficients of the columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import sympy

from symid.inference.dictionary import CurveBasis, Exponents, monomial
from symid.inference.estimate import Estimate
from symid.inference.prior import Support
from symid.symbolic.curves import spline_function
from symid.symbolic.library import placeholders
from symid.symbolic.numeric import value_of

# Points for each spline on which a blurred curve is refitted as a plain one.
REFIT_POINTS = 4


@dataclass(frozen=True, eq=False)
class Shape:
    """The unknown of one term. `directions` (P, parameters) are the coefficients for each parameter."""

    term: int
    directions: np.ndarray

    @property
    def roughness(self) -> np.ndarray:
        return np.zeros(self.directions.shape[1])

    @property
    def offset(self) -> np.ndarray:
        return np.zeros(len(self.directions))

    def jacobian(self, arguments: list[np.ndarray]) -> np.ndarray:
        """(points, parameters): the derivative of the unknown with respect to theta."""
        raise NotImplementedError

    def values(self, arguments: list[np.ndarray], theta: np.ndarray) -> np.ndarray:
        return self.jacobian(arguments) @ theta

    def expression(self, name: str, symbols: list[sympy.Symbol], theta: np.ndarray) -> sympy.Expr:
        """The unknown in `placeholders`, with `symbols` for those parameters that a reader should see.

        They stand for the arguments less their origins.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Polynomial(Shape):
    """A sum of `atoms`, with these exponents, in the arguments less their `origins`."""

    atoms: tuple[int, ...]
    exponents: tuple[Exponents, ...]
    origins: tuple[float, ...]

    def jacobian(self, arguments: list[np.ndarray]) -> np.ndarray:
        return np.column_stack([monomial(arguments, exponents, self.origins) for exponents in self.exponents])

    def expression(self, name: str, symbols: list[sympy.Symbol], theta: np.ndarray) -> sympy.Expr:
        powers = [sympy.Mul(*map(sympy.Pow, placeholders(len(e)), e)) for e in self.exponents]
        return sympy.Add(*[symbol * power for symbol, power in zip(symbols, powers, strict=True)])


@dataclass(frozen=True, eq=False)
class Spline(Shape):
    curve: CurveBasis
    used: np.ndarray

    @property
    def roughness(self) -> np.ndarray:
        return self.curve.roughness[self.used]

    def jacobian(self, arguments: list[np.ndarray]) -> np.ndarray:
        return self.curve.functions(arguments)[:, self.used]

    @cached_property
    def to_coefficients(self) -> np.ndarray:
        """(splines, parameters): the map from theta to the coefficients of a plain, unblurred spline."""
        basis = self.curve.basis
        intervals = [len(line.breaks) - 1 for line in basis.lines]
        axes = [
            np.interp(np.linspace(0, n, REFIT_POINTS * n + 1), np.arange(n + 1), line.breaks)
            for n, line in zip(intervals, basis.lines, strict=True)
        ]
        points = [axis.ravel() for axis in np.meshgrid(*axes)]
        return np.linalg.lstsq(basis.blurred(points, (0.0,) * len(points)), self.jacobian(points))[0]

    def expression(self, name: str, symbols: list[sympy.Symbol], theta: np.ndarray) -> sympy.Expr:
        spline = self.curve.basis.spline(self.to_coefficients @ theta)
        return spline_function(name, spline)(*placeholders(len(spline.t)))


@lru_cache
def _slopes(formula: sympy.Expr, parameters: tuple[sympy.Symbol, ...]) -> list[sympy.Expr]:
    # Real symbols, so that Abs and Max have derivatives.
    real = {symbol: sympy.Dummy(real=True) for symbol in formula.free_symbols}
    back = {dummy: symbol for symbol, dummy in real.items()}
    return [formula.xreplace(real).diff(real[parameter]).xreplace(back) for parameter in parameters]


@dataclass(frozen=True, eq=False)
class Formula(Shape):
    """A closed form about `point`. `transfer` (P, grid) takes a curve's values on `grid` to coefficients.

    It is written in its argument less `origin`, which is fixed.
    """

    kind: str
    formula: sympy.Expr
    parameters: tuple[sympy.Symbol, ...]
    point: np.ndarray
    grid: np.ndarray
    transfer: np.ndarray
    origin: float

    def _at(self, expression: sympy.Expr, parameters: dict, points: np.ndarray) -> np.ndarray:
        # Conditions on the parameters alone must have the shape of those on the argument.
        values = {symbol: np.broadcast_to(value, points.shape) for symbol, value in parameters.items()}
        return np.broadcast_to(
            value_of(expression, {**values, placeholders(1)[0]: points - self.origin}).real, points.shape
        )

    def values(self, arguments: list[np.ndarray], theta: np.ndarray) -> np.ndarray:
        return self._at(self.formula, dict(zip(self.parameters, theta, strict=True)), arguments[0])

    def jacobian(self, arguments: list[np.ndarray]) -> np.ndarray:
        values = dict(zip(self.parameters, self.point, strict=True))
        slopes = _slopes(self.formula, self.parameters)
        return np.nan_to_num(np.column_stack([self._at(slope, values, arguments[0]) for slope in slopes]))

    def about(self, point: np.ndarray) -> "Formula":
        moved = replace(self, point=point)
        return replace(moved, directions=self.transfer @ moved.jacobian([self.grid]))

    @cached_property
    def offset(self) -> np.ndarray:  # type: ignore[override]
        return self.transfer @ self.values([self.grid], self.point) - self.directions @ self.point

    def expression(self, name: str, symbols: list[sympy.Symbol], theta: np.ndarray) -> sympy.Expr:
        return self.formula.xreplace(dict(zip(self.parameters, symbols, strict=True)))


def polynomials(estimate: Estimate, atoms: tuple[int, ...]) -> list[Polynomial]:
    by_term: dict[int, list[int]] = {}
    for atom in atoms:
        by_term.setdefault(estimate.dictionary.atoms[atom].term, []).append(atom)
    return [
        Polynomial(
            term,
            estimate.prior.atoms[:, powers],
            tuple(powers),
            tuple(estimate.dictionary.atoms[a].exponents for a in powers),
            estimate.dictionary.origins_of_arguments(term, estimate.prior.origins),
        )
        for term, powers in by_term.items()
    ]


def free_spline(estimate: Estimate, term: int) -> Spline:
    used = estimate.dictionary.owned_parameters(term)
    return Spline(term, estimate.prior.curves[term].directions, estimate.dictionary.curves[term], used)


def shapes_of(estimate: Estimate, support: Support) -> list[Shape]:
    shapes = [
        *polynomials(estimate, support.atoms),
        *(free_spline(estimate, term) for term in support.curves),
    ]
    return sorted(shapes, key=lambda shape: shape.term)
