"""Dimensional analysis. A unit is a product of powers of names, and the unknown ones solve linear equations.

Names stay the data's own text, so one that pint does not know is carried along. pint says where two differ
only in size.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.units import COUNTS, conversion, powers_in
from symid.errors import InputError
from symid.symbolic.curves import convolve, split_curve
from symid.symbolic.library import Constants
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator, vector

# The power of each unit, which is text, and of the unit of each unknown, which is a symbol.
Dimension = dict[str | sympy.Symbol, float]

# Below this, a power is rounding error. A fitted exponent is shown with so many digits.
NO_POWER, POWER_DIGITS = 1e-9, 3
# Powers are written as fractions up to this denominator.
FINEST_ROOT = 4
_SAME_AS_ARGUMENT = (sympy.Abs, sympy.conjugate, sympy.re, sympy.im)


def combined(*factors: tuple[Dimension, float]) -> Dimension:
    """The product of dimensions, each to its power."""
    total: Counter = Counter()
    for dimension, power in factors:
        total.update({key: own * power for key, own in dimension.items()})
    return {key: power for key, power in total.items() if abs(power) > NO_POWER}


def _power_text(unit: str, power: float) -> str:
    base, fraction = (
        f"({unit})" if set(unit) & set(" */^-.") else unit,
        Fraction(power).limit_denominator(FINEST_ROOT),
    )
    if abs(fraction - power) > NO_POWER:
        return f"{base}^{power:.{POWER_DIGITS}g}"
    return (
        base
        if fraction == 1
        else f"{base}^{fraction}"
        if fraction.denominator == 1
        else f"{base}^({fraction})"
    )


def unit_text(dimension: Dimension) -> str:
    """As pint reads it: "mm^2/s", or "1" for a pure number."""
    if list(dimension.values()) == [1]:
        return str(*dimension)
    above, below = (
        [_power_text(str(unit), sign * own) for unit, own in sorted(dimension.items()) if sign * own > 0]
        for sign in (1, -1)
    )
    return (" ".join(above) or "1") + (
        f"/({' '.join(below)})" if below[1:] else "".join(f"/{u}" for u in below)
    )


class Dimensions:
    """Gathers what equations demand of the units. `values` are those of the constants, for use as exponents.

    A number other than 1 carries whatever unit it needs, as in 273.15 + T or u/200.
    """

    def __init__(
        self, scope: Scope, stated: Mapping[str, str], values: Mapping[str, float] | None = None
    ) -> None:
        self.scope, self.values = scope, {sympy.Symbol(name): own for name, own in (values or {}).items()}
        self.stated = {name: own for name, own in stated.items() if own not in ("", *COUNTS)}
        if scope.geometry.kind == "sphere":
            self.stated |= dict.fromkeys(scope.space, "1")
        self._solved: dict[sympy.Symbol, Dimension] = {}

    def named(self, name: str) -> Dimension:
        own = self.scope.vector_of(name)
        name = own.components[0] if own and name == own.name else name
        return dict(powers_in(self.stated[name])) if name in self.stated else {sympy.Symbol(name): 1.0}

    def reduced(self, dimension: Dimension) -> Dimension:
        """With what is known of the unknowns put in."""
        own = (
            (self.reduced(self._solved[k]) if k in self._solved else {k: 1.0}, p)
            for k, p in dimension.items()
        )
        return combined(*own)

    def equate(self, one: Dimension, other: Dimension) -> Dimension:
        """What is left over if the two cannot be the same."""
        ratio = self.reduced(combined((one, 1), (other, -1)))
        if not (unknowns := [key for key in ratio if isinstance(key, sympy.Symbol)]):
            return ratio
        unknown = min(unknowns, key=lambda key: (key.name in self.scope.names + self.scope.axes, key.name))
        power = ratio.pop(unknown)
        self._solved[unknown] = combined((ratio, -1 / power))
        return {}

    def _common(self, parts: Iterable[sympy.Expr]) -> Dimension:
        """That of a plain 1, or else of the summands that no number scales."""
        every = list(parts)
        plain = [self.of(part) for part in every if abs(part.as_coeff_Mul()[0]) == 1]
        plain.sort(key=bool)
        scaled = [self.of(part) for part in every if abs(part.as_coeff_Mul()[0]) != 1]
        first, *others = plain or sorted(scaled, key=bool)[:1]
        for other in others:
            self._bind(first, other)
        return first

    def _bind(self, one: Dimension, other: Dimension) -> None:
        """Inside a formula a number may carry any unit, so only a constant is held to one."""
        variables = {*self.scope.names, *self.scope.axes, *self.scope.controls}
        ratio = self.reduced(combined((one, 1), (other, -1)))
        if any(isinstance(key, sympy.Symbol) and key.name not in variables for key in ratio):
            self.equate(one, other)

    def of(self, node: sympy.Expr) -> Dimension:
        if node.is_number:
            return {}
        if node.is_Symbol:
            return self.named(node.name)
        if self.scope.is_field(node):
            for argument in node.args:
                self.of(argument)
            return self.named(node.name)
        if isinstance(node, sympy.Derivative):
            return combined(
                (self.of(node.expr), 1), *((self.of(by), -int(n)) for by, n in node.variable_count)
            )
        if curve := split_curve(node):
            slopes = ((self.of(argument), -order) for order, argument in zip(*curve[1:], strict=True))
            return combined((self.named(curve[0].name), 1), *slopes)
        if node.is_Add or isinstance(node, vector | sympy.Max | sympy.Min):
            return self._common(node.args)
        if isinstance(node, sympy.Piecewise):
            for condition in node.atoms(sympy.Rel):
                self._common(condition.args)
            return self._common(piece.expr for piece in node.args)
        if node.is_Pow:
            base, exponent = self.of(node.base), node.exp.xreplace(self.values)
            self._bind(self.of(node.exp), {})
            if not base or sympy.sympify(exponent).is_real:
                return combined((base, float(exponent))) if base else {}
            return {sympy.Dummy(): 1.0}
        factors = [(self.of(argument), 1.0) for argument in node.args if isinstance(argument, sympy.Expr)]
        if isinstance(node, Operator):
            length = self.named(self.scope.space[0]) if self.scope.space else {}
            return combined(*factors, (length, -node.order))
        if isinstance(node, convolve):
            lags = node.args[0].free_symbols & set(self.scope.coordinates)
            return combined(*factors, *((self.of(lag), 1) for lag in lags))
        if node.is_Mul or isinstance(node, _SAME_AS_ARGUMENT):
            return combined(*factors)
        for argument in (one for one in node.args if isinstance(one, sympy.Expr)):
            if not argument.as_coeff_Mul()[0].is_Float:
                self._bind(self.of(argument), {})
        return {}

    def demand(self, equation: sympy.Eq) -> list[tuple[sympy.Expr, Dimension]]:
        """Returns each term that cannot have the unit of the left side, with what it has beyond that.

        A term with a number may have any. A whole one is taken to have none where that settles a constant.
        """
        left, conflicts = self.of(equation.lhs), []
        for term in sorted(
            sympy.Add.make_args(equation.rhs), key=lambda one: abs(one.as_coeff_Mul()[0]) != 1
        ):
            own, number = self.of(term), term.as_coeff_Mul()[0]
            is_open = number.is_Float or term.is_number or (abs(number) != 1 and not self._has_unknowns(term))
            if not is_open and (excess := self.equate(own, left)) and abs(number) == 1:
                conflicts.append((term, excess))
        return conflicts

    def _has_unknowns(self, term: sympy.Expr) -> bool:
        names = {one.name for one in term.atoms(sympy.Symbol, AppliedUndef)}
        return bool(names - {*self.scope.names, *self.scope.axes, *self.scope.controls})

    def text(self, dimension: Dimension) -> str | None:
        """None unless the data states every unit that it takes."""
        known = self.reduced(dimension)
        if "degC" in known and known != {"degC": 1}:  # only a difference of temperatures can be multiplied
            known = combined((known, 1), ({"degC": -1, "K": 1}, known["degC"]))
        return unit_text(known) if self.stated and all(isinstance(key, str) for key in known) else None


def check_agreement(constants: Constants, scope: Scope, stated: Mapping[str, str]) -> None:
    """Refuse an ansatz in which a constant needs two units, or a term without one has the wrong unit."""
    dimensions = Dimensions(scope.with_eliminated, stated, constants.fixed)
    lengths = sorted({unit_text(dimensions.named(a)) for a in scope.space if a in dimensions.stated})
    nablas = [one for e in constants.ansatz for one in e.atoms(Operator) if one.order]
    if nablas and len(lengths) > 1 and not scope.geometry.is_curved:
        raise InputError(
            f"The units of the term {to_text(min(nablas, key=str), dimensions.scope)} cannot agree: its "
            f"axes are in {' and '.join(lengths)}, which cannot be converted to one length. Give their steps "
            "in one unit, with --spacing and --units."
        )
    for equation in constants.ansatz if dimensions.stated else ():
        for term, excess in dimensions.demand(equation):
            factor = conversion(unit_text(excess), "m/m")
            has_numbers = any(not one.free_symbols for s in term.atoms(sympy.Add) for one in s.args)
            if has_numbers or (factor and np.isclose(factor[0], 1)):
                continue
            left = dimensions.of(equation.lhs)
            units = [
                unit_text(dimensions.reduced(own)) if dimensions.text(own) else ""
                for own in (combined((left, 1), (excess, 1)), left)
            ]
            found = (
                f"it has {units[0]}, but the left side has {units[1]}"
                if all(units)
                else f"it has {unit_text(excess)} more than the left side"
            )
            raise InputError(
                f"The units of the term {to_text(term, dimensions.scope)} cannot agree: {found}. Give it a "
                "constant of its own, or its coefficient as a decimal number, such as "
                f"{factor[0] if factor else 1.0:.6}."
            )
