"""Every number that a model reports, with its interval and its covariance, by the delta method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from symid.inference.choices import DEVIATIONS_FOR_95
from symid.model.schema import ALL_DIGITS, Coefficient, Covariance, ModelRecord, band, label
from symid.symbolic.numeric import value_of
from symid.symbolic.parametric import Values, slope_of
from symid.symbolic.printing import in_order, to_text
from symid.symbolic.products import with_numbers
from symid.symbolic.scope import Scope

# Fewer digits look like a guess, and more are seldom of use.
MIN_DIGITS, MAX_DIGITS = 2, 6
# For a number that has no interval of its own, or that is only compared by eye.
DEFAULT_DIGITS = 4


def delta_half_width(gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the half-width of a 95% interval by the delta method, whose variance is gᵀ C g.

    The covariance C of the parameters is (p, p). The gradient g is (p,), or (p, n) for n functions.
    """
    variance = np.real(np.sum(gradient * (covariance @ gradient), axis=0))
    return DEVIATIONS_FOR_95 * np.sqrt(np.maximum(variance, 0))


@dataclass(frozen=True)
class Uncertain:
    """A number with the half-width of its 95% interval.

    `slack` is the change that would spoil the law if this number alone were changed.
    """

    value: float
    half_width: float
    slack: float = np.inf

    @property
    def interval(self) -> list[float]:
        return [self.value - self.half_width, self.value + self.half_width]

    def _digits_to_resolve(self, step: float) -> int:
        if not (self.value and step > 0):
            return MAX_DIGITS
        size = abs(self.value)
        return math.floor(math.log10(size)) - math.floor(math.log10(min(step, size))) + 1

    @property
    def digits(self) -> int:
        """The digits to print: to the first that the interval changes, and more where terms cancel."""
        supported = min(max(self._digits_to_resolve(self.half_width), MIN_DIGITS), MAX_DIGITS)
        return min(max(supported, self._digits_to_resolve(self.slack)), ALL_DIGITS)

    @property
    def stored(self) -> tuple[float, list[float], int]:
        """The value, interval and digits, as a saved parameter or coefficient has them."""
        return self.value, self.interval, self.digits


class FittedNumbers:
    """Functions of fitted parameters, with their intervals by the delta method.

    Attributes:
        values, covariance: Of the parameters.
        slack: For each parameter, the change that would spoil the law if it alone were changed.
        gradients: Of each function that was named, which is a row of the model's covariance.
    """

    def __init__(self, values: Values, covariance: np.ndarray, slack: np.ndarray | None = None) -> None:
        self.values, self.covariance, self.slack = values, covariance, slack
        self.gradients: dict[str, np.ndarray] = {}

    @staticmethod
    def of(record: ModelRecord, formula: sympy.Expr) -> "FittedNumbers":
        """Those of a model that stand in a formula: its symbols, parameters and fixed constants."""
        assert record.covariance is not None
        known, symbols = named_values(record), sorted(formula.free_symbols, key=str)
        stored = [known[symbol.name] for symbol in symbols if symbol.name in known]
        is_free = np.array([name not in record.fixed for name, _ in stored], bool)
        covariance = np.zeros((len(stored),) * 2)
        covariance[np.ix_(is_free, is_free)] = record.covariance.of(
            [name for name, _ in stored if name not in record.fixed]
        )
        return FittedNumbers({s: known[s.name][1] for s in symbols if s.name in known}, covariance)

    def value(self, expression: sympy.Expr) -> float:
        """NaN where the function has no real value."""
        number = complex(with_numbers(expression, self.values))
        return math.nan if number.imag else number.real

    def gradient(self, expression: sympy.Expr) -> np.ndarray:
        used = expression.free_symbols
        return np.array([self.value(slope_of(expression, s)) if s in used else 0.0 for s in self.values])

    def uncertain(self, expression: sympy.Expr) -> Uncertain:
        """Evaluate a function with its interval, without naming it."""
        gradient, slack = self.gradient(expression), np.inf
        if self.slack is not None:
            slack = np.min(abs(gradient) * self.slack, where=gradient != 0, initial=np.inf)
        half_width = float(delta_half_width(gradient, self.covariance))
        return Uncertain(self.value(expression), half_width, float(slack))

    def add(self, name: str, expression: sympy.Expr) -> tuple[float, list[float], int]:
        """Name a function, and return its value, its 95% interval and its digits."""
        self.gradients[name] = self.gradient(expression)
        return self.uncertain(expression).stored

    def add_terms(
        self, summands: Mapping[sympy.Expr, sympy.Expr], lhs: str, equations: int, scope: Scope
    ) -> list[Coefficient]:
        """Name each fitted coefficient after its term, in one of so many equations."""
        fitted = {
            to_text(t, scope): summands[t] for t in in_order(summands, scope) if summands[t].free_symbols
        }
        return [Coefficient(text, *self.add(label(text, lhs, equations), c)) for text, c in fitted.items()]

    def band(self, formula: sympy.Expr, argument: sympy.Expr, at: np.ndarray) -> dict[str, Any]:
        """Sample a formula in the parameters `at` values of its argument, as a `Curve` holds them."""
        function = formula.xreplace({argument: (place := sympy.Dummy())})
        known: dict = {**self.values, place: at}
        value, *slopes = (
            value_of(f, known) + 0 * at for f in [function, *(slope_of(function, s) for s in self.values)]
        )
        return band(at, value, delta_half_width(np.reshape(slopes, (-1, len(at))), self.covariance))

    @property
    def record(self) -> Covariance:
        return Covariance.propagated(self.gradients, self.covariance)


def covariance_with(record: ModelRecord, formulas: Mapping[str, sympy.Expr]) -> Covariance | None:
    """A model's covariance, with a row for each of these formulas in its symbols."""
    if not (formulas and (stored := record.covariance)):
        return record.covariance
    rows = dict(zip(stored.names, np.eye(len(stored.names)), strict=True))
    numbers = FittedNumbers.of(record, sympy.Tuple(*record.symbols))
    of_symbols = np.array([rows[record.symbols[symbol].name] for symbol in numbers.values])
    rows |= {name: numbers.gradient(formula) @ of_symbols for name, formula in formulas.items()}
    return Covariance.propagated(rows, stored.of(stored.names))


def named_values(record: ModelRecord) -> dict[str, tuple[str, float]]:
    """For each name that a formula may use, the name of that number in the covariance, and its value."""
    known = {free.symbol: (free.name, free.value) for free in record.symbols.values()}
    known |= {name: (name, parameter.value) for name, parameter in record.parameters.items()}
    return known | {name: (name, value) for name, value in record.fixed.items()}
