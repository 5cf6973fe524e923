"""Functions of a model's parameters, with their intervals and units."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.units import displayed, parse_unit, unit_registry
from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.model.fitted_numbers import Uncertain
from symid.model.quantities import Parser, ansatz_of, dimensions_of
from symid.model.schema import ModelRecord
from symid.printable import printable
from symid.symbolic.constants import constants_in
from symid.symbolic.numeric import value_of

if TYPE_CHECKING:
    import pint


# Two constants are hardly separated if both are uncertain by this share, and their product or ratio by far
# less.
LOOSE_CONSTANT, SHARPER = 0.3, 4.0


def plus_minus(value: float, interval: tuple[float, float] | list[float]) -> tuple[str, str, int]:
    """The value and its half-width, to the second digit of that, over a power of ten that is given too."""
    half_width = max(value - interval[0], interval[1] - value)
    decade = math.floor(math.log10(max(abs(value), half_width) or 1))
    power = decade if not -2 <= decade <= 3 else 0
    if not half_width > abs(value) * np.finfo(float).eps:
        return f"{value / 10.0**power:.6g}", "", power
    decimals = 1 - math.floor(math.log10(half_width / 10.0**power))
    value, half_width = (round(number / 10.0**power, decimals) for number in (value, half_width))
    return f"{value:.{max(decimals, 0)}f}", f"{half_width:.{max(decimals, 0)}f}", power


@dataclass(frozen=True, repr=False)
class Derived:
    """A function of a model's parameters, with its 95% interval. `units` is None if the data states none."""

    formula: str
    value: float
    interval: tuple[float, float]
    units: str | None = None

    @property
    def quantity(self) -> "pint.Quantity[Any]":
        """The value as pint's quantity, which converts as in `.to("m/s")`."""
        if (unit := parse_unit(self.units or "")) is None:
            raise InputError(
                f"pint does not know the unit of {self.formula}: {self.units or 'the data states none'}."
            )
        if self.units in ("degC", "degF"):
            raise InputError(
                f"{self.formula} may be a temperature or a difference of two. Convert its value yourself."
            )
        return unit_registry().Quantity(self.value, unit)

    def __repr__(self) -> str:
        value, half_width, power = plus_minus(self.value, self.interval)
        number = f"{value} ± {half_width}" if half_width else value
        number = f"({number})e{power}" if power else number
        return printable(f"{self.formula} = {number} {displayed(self.units)}".rstrip())


def _uncertain(record: ModelRecord, formula: sympy.Expr, known: Mapping[str, tuple[str, float]]) -> Uncertain:
    """By the delta method. `known` has, for each symbol, its name in the covariance and its value."""
    real = {symbol: sympy.Dummy(real=True) for symbol in sorted(formula.free_symbols, key=str)}
    at, formula = {real[s]: np.array(known[s.name][1]) for s in real}, formula.xreplace(real)
    free = [symbol for symbol in real if symbol.name not in record.fixed]
    slopes = np.array([value_of(formula.diff(real[symbol]), at) for symbol in free])
    variance = (
        slopes @ record.covariance.of([known[s.name][0] for s in free]) @ slopes
        if free and record.covariance
        else 0
    )
    value = value_of(formula, at)
    return Uncertain(
        float(value) if np.isrealobj(value) else math.nan,
        DEVIATIONS_FOR_95 * math.sqrt(max(np.real(variance), 0)),
    )


def derived(record: ModelRecord, given: str | sympy.Expr, parse: Parser) -> Derived:
    if record.covariance is None:
        raise InputError("This model has no covariance, as it was edited or saved in format 1. Fit it again.")
    known = {one.symbol: (one.name, one.value) for e in record.equations for one in e.symbols}
    known |= {one.name: (one.name, one.value) for e in record.equations for one in e.parameters}
    known |= {name: (name, value) for name, value in record.fixed.items()}
    formula = given if isinstance(given, sympy.Expr) else parse(given)
    if unknown := sorted(s.name for s in formula.atoms(sympy.Symbol, AppliedUndef) if s.name not in known):
        raise InputError(
            f"{unknown[0]} is no parameter of this model, which has {', '.join(known) or 'none'}. Declare an "
            "ansatz to name the constants. Those of a term that was dropped have no value."
        )
    number, dimensions = _uncertain(record, formula, known), dimensions_of(record, parse)
    if not np.isfinite(number.interval).all():
        raise InputError(f"{given} has no real value, or no slope, at the fitted parameters.")
    formula = formula.xreplace({symbol: sympy.Symbol(symbol.name) for symbol in formula.free_symbols})
    first, *others = (
        (dimensions.of(summand) for summand in sympy.Add.make_args(formula) if not summand.is_number)
        if formula.free_symbols
        else [{}]
    )
    if any(dimensions.equate(first, other) for other in others):
        raise InputError(f"The units of the summands of {given} do not agree.")
    return Derived(str(given), number.value, (number.interval[0], number.interval[1]), dimensions.text(first))


def notes_on_constants(record: ModelRecord) -> Iterator[str]:
    """Of those that have no value, and of pairs that the data knows far better together than apart."""
    if any(equation.dropped for equation in record.equations):
        ansatz, scope = ansatz_of(record)
        named = " ".join(
            [*record.fixed, *(one.name for e in record.equations for one in e.parameters), *record.notes]
        )
        every = {symbol.name for equation in ansatz for symbol in constants_in(equation, scope)}
        if lost := sorted(every - set(re.findall(r"\w+", named))):
            yield f"The data supports no term that would give a value to {', '.join(lost)}."
    loose = {
        one.name: (one.name, one.value)
        for e in record.equations
        for one in e.parameters
        if one.name.isidentifier() and np.ptp(one.interval) / 2 > LOOSE_CONSTANT * abs(one.value) > 0
    }
    for first, second in combinations(map(sympy.Symbol, loose), 2):
        for formula in (first / second, first * second):
            numbers = [_uncertain(record, own, loose) for own in (formula, first, second)]
            joint, *apart = (number.half_width / abs(number.value) for number in numbers)
            if SHARPER * joint < min(apart):
                known = Derived(
                    str(formula), numbers[0].value, (numbers[0].interval[0], numbers[0].interval[1])
                )
                yield f"The data hardly separates {first} and {second}, but it does give {known}."
