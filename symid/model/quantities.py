"""The units of a model's numbers and curves, and functions of its parameters with their intervals."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from msgspec.structs import replace
from sympy.core.function import AppliedUndef

from symid.data.units import displayed, parse_unit, unit_registry
from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.model.dimensions import Dimension, Dimensions, combined
from symid.model.fitted_numbers import Uncertain
from symid.model.schema import Coefficient, Equation, ModelRecord, Parameter
from symid.printable import printable
from symid.symbolic.numeric import value_of
from symid.symbolic.parser import parse_written
from symid.symbolic.scope import TIME, Scope

if TYPE_CHECKING:
    import pint

Parser = Callable[[str], sympy.Expr]

# Two constants are hardly separated if both are uncertain by this share, and their product or ratio by far
# less.
LOOSE_CONSTANT, SHARPER = 0.3, 4.0


def stated_units(record: ModelRecord) -> dict[str, str]:
    return {axis: own.units for axis, own in record.grid.items()} | record.units


def ansatz_of(record: ModelRecord) -> tuple[list[sympy.Eq], Scope]:
    """The equations as they were declared, and the scope with the sums of fields that were measured."""
    scope = record.scope.with_eliminated
    scope = scope.with_fields(tuple(dict.fromkeys([*scope.fields, *record.measured])))
    sides = [[parse_written(side, scope) for side in text.split(" = ", 1)] for text in record.ansatz]
    return [sympy.Eq(*pair, evaluate=False) for pair in sides], scope


def dimensions_of(record: ModelRecord, parse: Parser) -> Dimensions:
    """With what the ansatz and the closed forms demand of each constant and curve."""
    ansatz, scope = ansatz_of(record)
    values = {one.name: one.value for e in record.equations for one in e.parameters}
    values |= {one.symbol: one.value for e in record.equations for one in e.symbols}
    dimensions = Dimensions(scope, stated_units(record), values | record.fixed)
    for equation in ansatz if dimensions.stated else ():
        dimensions.demand(equation)
    for own in record.equations if dimensions.stated else ():
        left = parse(own.lhs)
        dimensions.demand(sympy.Eq(left, parse(own.conservation_form or "0"), evaluate=False))
        for curve in (curve for curve in own.curves if not curve.term.startswith(f"{curve.name}({own.lhs}")):
            term = sympy.Add.make_args(parse_written(curve.term, scope))[0]
            dimensions.equate(dimensions.of(term), dimensions.of(left))
    return dimensions


def with_units(record: ModelRecord, parse: Parser) -> ModelRecord:
    if not any(stated_units(record).values()):
        return record
    dimensions = dimensions_of(record, parse)

    def of_text(text: str) -> Dimension:
        return dimensions.of(parse_written(text, dimensions.scope))

    def terms(lhs: str, every: list[Coefficient]) -> list[Coefficient]:
        return [
            replace(
                one,
                units=None
                if "'" in one.term
                else dimensions.text(combined((of_text(lhs), 1), (of_text(one.term), -1))),
            )
            for one in every
        ]

    def parameter(one: Parameter, own: Equation) -> Parameter:
        name, _, suffix = one.name.rpartition(": ")[2].partition(".")
        if suffix == "origin":
            name = next((curve.argument for curve in own.curves if curve.name == name), name)
        elif suffix.isidentifier():
            name = next((s.symbol for s in own.symbols if s.name == one.name), "unknown")
        else:
            name = one.name
        return replace(one, units=dimensions.text(of_text(name)))

    def equation(own: Equation) -> Equation:
        curves = [
            replace(
                c,
                units=dimensions.text(dimensions.named(c.name)),
                argument_units=dimensions.text(of_text(c.argument)),
            )
            for c in own.curves
        ]
        if force := own.random_force:
            cell = [(dimensions.named(axis), 0.5) for axis in (TIME, *record.axes)]
            flux = [(dimensions.named(axis), 1.0) for axis in record.axes[: force.conserved]]
            force = replace(force, units=dimensions.text(combined((of_text(own.lhs), 1), *cell, *flux)))
        parameters = [parameter(one, own) for one in own.parameters]
        return replace(
            own, terms=terms(own.lhs, own.terms), parameters=parameters, curves=curves, random_force=force
        )

    statements = [replace(one, terms=terms(one.lhs, one.terms)) for one in record.statements]
    return replace(record, equations=list(map(equation, record.equations)), statements=statements)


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


def notes_on_combinations(record: ModelRecord) -> Iterator[str]:
    """Of pairs of constants that the data knows far better together than apart."""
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
