"""Functions of a model's parameters, with their intervals and units."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.units import conversion, displayed, parse_unit, unit_registry
from symid.errors import InputError
from symid.model.fitted_numbers import FittedNumbers, Uncertain, named_values
from symid.model.quantities import dimensions_of
from symid.model.schema import ModelRecord, Parameter
from symid.printable import printable
from symid.symbolic.constants import constants_in
from symid.symbolic.printing import format_float

if TYPE_CHECKING:
    import pint


# Two constants are hardly separated if each is uncertain by this share, and their product or ratio is
# this many times sharper.
LOOSE_CONSTANT, SHARPER = 0.3, 4.0
UNSUPPORTED = "The data supports no term that would give a value to"
# A formula may start with a name of its own, as in "c = 2*sqrt(D*r)".
_NAMED = re.compile(r"^\s*\w+\s*=(?!=)")


def plus_minus(value: float, interval: Sequence[float]) -> tuple[str, str, int]:
    """Format a value and its half-width to two digits of the latter, and return their power of ten."""
    half_width = max(value - interval[0], interval[1] - value)
    decade = math.floor(math.log10(max(abs(value), half_width) or 1))
    power = decade if not -2 <= decade <= 3 else 0
    if not half_width > abs(value) * np.finfo(float).eps:
        return f"{value / 10.0**power:.6g}", "", power
    decimals = 1 - math.floor(math.log10(float(f"{half_width / 10.0**power:.1e}")))
    value, half_width = (round(number / 10.0**power, decimals) + 0.0 for number in (value, half_width))
    return f"{value:.{max(decimals, 0)}f}", f"{half_width:.{max(decimals, 0)}f}", power


def with_interval(value: float, interval: Sequence[float]) -> str:
    """Format a value as 2.06 ± 0.65, or with both ends of an interval that is far from symmetric."""
    below, above = value - interval[0], interval[1] - value
    if max(below, above) > 2 * min(below, above):
        digits = Uncertain(value, max(below, above)).digits
        return "{} (from {} to {})".format(*(format_float(float(n), digits) for n in (value, *interval)))
    centre, half_width, power = plus_minus(value, interval)
    number = f"{centre} ± {half_width}" if half_width else centre
    return f"({number})e{power}" if power else number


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
            stated = self.units or "the data states none"
            raise InputError(f"pint does not know the unit of {self.formula}: {stated}.")
        if self.units in ("degC", "degF"):
            raise InputError(
                f"{self.formula} may be a temperature or a difference of two. Convert its value yourself."
            )
        return unit_registry().Quantity(self.value, unit)

    def to(self, units: str) -> "Derived":
        """Convert the value and its interval to another unit."""
        factor, offset = (self.units and conversion(self.units, units)) or (0.0, 0.0)
        if offset or not factor:
            stated = displayed(self.units) or "no known unit"
            raise InputError(f"{self.formula} is in {stated}, which no factor converts to {units}.")
        low, high = self.interval
        return Derived(self.formula, factor * self.value, (factor * low, factor * high), units)

    def called(self, name: str) -> Parameter:
        digits = Uncertain(self.value, self.interval[1] - self.value).digits
        return Parameter(name, self.value, list(self.interval), digits, self.units)

    def __repr__(self) -> str:
        number = with_interval(self.value, self.interval)
        return printable(f"{self.formula} = {number} {displayed(self.units)}".rstrip())


def _evaluate(record: ModelRecord, formula: sympy.Expr) -> Derived:
    number = FittedNumbers.of(record, formula).uncertain(formula)
    low, high = number.interval
    return Derived(str(formula), number.value, (low, high))


def _relative_error(number: Derived | Parameter) -> float:
    return (number.interval[1] - number.interval[0]) / 2 / abs(number.value)


def derived(record: ModelRecord, given: str | sympy.Expr, defined: Mapping[str, sympy.Expr] = {}) -> Derived:
    """Evaluate a formula in a model's parameters, with its interval by the delta method and its unit.

    It may also use the names that are `defined` as formulas in those.
    """
    if record.covariance is None:
        raise InputError("This model has no covariance, as it was edited or saved in format 1. Fit it again.")
    known = [*named_values(record), *defined]
    formula = given if isinstance(given, sympy.Expr) else record.parse(_NAMED.sub("", given))
    if unknown := sorted(s.name for s in formula.atoms(sympy.Symbol, AppliedUndef) if s.name not in known):
        law = "; ".join(f"{e.lhs} = {e.conservation_form}" for e in record.equations if e.conservation_form)
        where = f", as in {law}" * bool(law and not record.ansatz)
        raise InputError(
            f"{unknown[0]} is no parameter of this model, which has {', '.join(known) or 'none'}{where}. "
            "Declare an ansatz to name the constants. Those of a term that was dropped have no value."
        )
    formula = formula.xreplace({s: defined.get(s.name, sympy.Symbol(s.name)) for s in formula.free_symbols})
    number, dimensions = _evaluate(record, formula), dimensions_of(record)
    if not np.isfinite(number.interval).all():
        raise InputError(f"{given} has no real value, or no slope, at the fitted parameters.")
    summands = [summand for summand in sympy.Add.make_args(formula) if not summand.is_number]
    first, *others = map(dimensions.of, summands or [formula])
    if any(dimensions.equate(first, other) for other in others):
        raise InputError(f"The units of the summands of {given} do not agree.")
    return replace(number, formula=str(given), units=dimensions.text(first))


def notes_on_constants(record: ModelRecord) -> Iterator[str]:
    """Report constants that have no value, and those that the data knows only, or far better, together."""
    parameters = record.parameters.values()
    combined = [p.name for p in parameters if record.ansatz and not (p.name.isidentifier() or "." in p.name)]
    if combined and not record.experiment:
        ansatz, scope = record.declared
        declared = {symbol.name for equation in ansatz for symbol in constants_in(equation, scope)}
        if inseparable := sorted(declared & {*re.findall(r"\w+", " ".join(combined))} - {*record.parameters}):
            yield (
                f"The data cannot separate {', '.join(inseparable)}: the law has only {', '.join(combined)}. "
                "Fix one of them to get the others."
            )
    if any(equation.dropped for equation in record.equations):
        ansatz, scope = record.declared
        named = " ".join([*record.fixed, *(parameter.name for parameter in parameters), *record.notes])
        declared = {symbol.name for equation in ansatz for symbol in constants_in(equation, scope)}
        if lost := sorted(declared - set(re.findall(r"\w+", named))):
            yield f"{UNSUPPORTED} {', '.join(lost)}."
    loose = (p.name for p in parameters if p.value and _relative_error(p) > LOOSE_CONSTANT)
    for first, second in combinations(map(sympy.Symbol, filter(str.isidentifier, loose)), 2):
        apart = min(_relative_error(_evaluate(record, symbol)) for symbol in (first, second))
        for formula in (first / second, first * second):
            if SHARPER * _relative_error(joint := _evaluate(record, formula)) < apart:
                yield f"The data hardly separates {first} and {second}, but it does give {joint}."
