"""Dimensional analysis. A unit is a product of powers of names, and the unknown ones solve linear equations.

Names stay the data's own text, so one that pint does not know is carried along. pint says where two differ
only in size.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.units import COUNTS, conversion, powers_in
from symid.errors import InputError
from symid.operators.rounding import ROUNDING
from symid.symbolic.curves import convolve, split_curve
from symid.symbolic.left_side import solved
from symid.symbolic.library import Constants
from symid.symbolic.printing import to_text
from symid.symbolic.reductions import Reduction
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator, vector

# The power of each unit, which is text, and of the unit of each unknown, which is a symbol.
Dimension = dict[str | sympy.Symbol, float]

# A fitted exponent is shown with so many digits.
POWER_DIGITS = 3
# Powers are written as fractions up to this denominator.
FINEST_ROOT = 4
_SAME_AS_ARGUMENT = (sympy.Abs, sympy.conjugate, sympy.re, sympy.im)


def combined(*factors: tuple[Dimension, float]) -> Dimension:
    """Multiply dimensions, each raised to its power."""
    total: Counter = Counter()
    for dimension, power in factors:
        total.update({key: exponent * power for key, exponent in dimension.items()})
    return {key: power for key, power in total.items() if abs(power) > ROUNDING}


def _format_power(unit: str, power: float) -> str:
    base = f"({unit})" if set(unit) & set(" */^-.") else unit
    fraction = Fraction(power).limit_denominator(FINEST_ROOT)
    if abs(fraction - power) > ROUNDING:
        return f"{base}^{power:.{POWER_DIGITS}g}"
    if fraction.denominator > 1:
        return f"{base}^({fraction})"
    return base if fraction == 1 else f"{base}^{fraction}"


def unit_text(dimension: Dimension) -> str:
    """Spell a dimension as pint reads it: "mm^2/s", or "1" for a pure number."""
    if list(dimension.values()) == [1]:
        return str(*dimension)
    powers = sorted(dimension.items())
    above = " ".join(_format_power(str(unit), power) for unit, power in powers if power > 0) or "1"
    below = [_format_power(str(unit), -power) for unit, power in powers if power < 0]
    return f"{above}/({' '.join(below)})" if len(below) > 1 else "/".join([above, *below])


def _is_scaled(term: sympy.Expr) -> bool:
    return abs(term.as_coeff_Mul()[0]) != 1


class Dimensions:
    """Gathers what equations demand of the units. `values` are those of the constants, for use as exponents.

    A number other than 1 carries whatever unit it needs, as in 273.15 + T or u/200.
    """

    def __init__(
        self, scope: Scope, stated: Mapping[str, str], values: Mapping[str, float] | None = None
    ) -> None:
        self.scope, self._variables = scope, {*scope.names, *scope.axes, *scope.controls}
        self.values = {sympy.Symbol(name): value for name, value in (values or {}).items()}
        self.stated = {name: unit for name, unit in stated.items() if unit not in ("", *COUNTS)}
        if scope.geometry.kind == "sphere":
            self.stated |= dict.fromkeys(scope.space, "1")
        self._solved: dict[sympy.Symbol, Dimension] = {}

    def named(self, name: str) -> Dimension:
        """Return the dimension of a field, an axis or a constant: the stated one, or else an unknown."""
        whole = self.scope.vector_of(name)
        name = whole.components[0] if whole and name == whole.name else name
        return dict(powers_in(self.stated[name])) if name in self.stated else {sympy.Symbol(name): 1.0}

    def reduced(self, dimension: Dimension) -> Dimension:
        """Substitute the unknowns that have been solved for."""
        factors = (
            self.reduced(self._solved[key]) if key in self._solved else {key: 1.0} for key in dimension
        )
        return combined(*zip(factors, dimension.values(), strict=True))

    def equate(self, first: Dimension, second: Dimension) -> Dimension:
        """Solve for an unknown so that two dimensions agree. If there is none, return their ratio."""
        ratio = self.reduced(combined((first, 1), (second, -1)))
        if not (unknowns := [key for key in ratio if isinstance(key, sympy.Symbol)]):
            return ratio
        unknown = min(unknowns, key=lambda key: (key.name in self.scope.names + self.scope.axes, key.name))
        power = ratio.pop(unknown)
        self._solved[unknown] = combined((ratio, -1 / power))
        return {}

    def _of_sum(self, parts: Sequence[sympy.Expr]) -> Dimension:
        """Return the dimension of a sum: that of a plain 1, or else of the summands that no number scales."""
        plain = sorted((self.of(part) for part in parts if not _is_scaled(part)), key=bool)
        scaled = sorted((self.of(part) for part in parts if _is_scaled(part)), key=bool)
        first, *others = plain or scaled[:1]
        for other in others:
            self._bind(first, other)
        return first

    def _bind(self, first: Dimension, second: Dimension) -> None:
        """Equate two dimensions only if that settles a constant, as a number may carry any unit."""
        ratio = self.reduced(combined((first, 1), (second, -1)))
        if any(isinstance(key, sympy.Symbol) and key.name not in self._variables for key in ratio):
            self.equate(first, second)

    def of(self, node: sympy.Expr) -> Dimension:
        """Return the dimension of an expression, and record what its sums and functions demand."""
        if node.is_number:
            return {}
        if node.is_Symbol:
            return self.named(node.name)
        if self.scope.is_field(node):
            for argument in node.args:
                self.of(argument)
            return self.named(node.name)
        if isinstance(node, sympy.Derivative):
            denominators = ((self.of(by), -int(order)) for by, order in node.variable_count)
            return combined((self.of(node.expr), 1), *denominators)
        if curve := split_curve(node):
            slopes = ((self.of(argument), -order) for order, argument in zip(*curve[1:], strict=True))
            return combined((self.named(curve[0].name), 1), *slopes)
        if node.is_Add or isinstance(node, vector | sympy.Max | sympy.Min):
            return self._of_sum(node.args)
        if isinstance(node, sympy.Piecewise):
            for condition in node.atoms(sympy.Rel):
                self._of_sum(condition.args)
            return self._of_sum([piece.expr for piece in node.args])
        if node.is_Pow:
            base, exponent = self.of(node.base), node.exp.xreplace(self.values)
            self._bind(self.of(node.exp), {})
            if not base or sympy.sympify(exponent).is_real:
                return combined((base, float(exponent))) if base else {}
            return {sympy.Dummy(): 1.0}
        if isinstance(node, Reduction):
            for condition in node.atoms(sympy.Rel):
                self._of_sum(condition.args)
            return self.of(node.args[0])
        if isinstance(node, sympy.Heaviside | sympy.DiracDelta):
            return combined((self.of(node.args[0]), -isinstance(node, sympy.DiracDelta)))
        factors = [(self.of(argument), 1.0) for argument in node.args if isinstance(argument, sympy.Expr)]
        if isinstance(node, Operator):
            length = self.named(self.scope.space[0]) if self.scope.space else {}
            return combined(*factors, (length, -node.order))
        if isinstance(node, convolve):
            lags = node.args[0].free_symbols & set(self.scope.coordinates)
            return combined(*factors, *((self.of(lag), 1) for lag in lags))
        if node.is_Mul and (number := node.as_coeff_Mul()[0]).is_Float:
            # In 0.7*u/(1 + 0.7*u) both numbers are one constant, whose unit the sum settles.
            pairs = ((total, part) for total in node.atoms(sympy.Add) for part in total.args if part.is_Mul)
            if pair := next((pair for pair in pairs if pair[1].as_coeff_Mul()[0] == number), None):
                factors += [(self.of(pair[0]), 1.0), (self.of(pair[1]), -1.0)]
        if node.is_Mul or isinstance(node, _SAME_AS_ARGUMENT):
            return combined(*factors)
        for argument in node.args:
            if isinstance(argument, sympy.Expr) and not argument.as_coeff_Mul()[0].is_Float:
                self._bind(self.of(argument), {})
        return {}

    def demand(self, equation: sympy.Eq) -> list[tuple[sympy.Expr, Dimension]]:
        """Equate the dimensions of an equation's terms, and return each that conflicts with its excess.

        A decimal coefficient may have any unit. A whole number has none where that settles a constant.
        """
        left, conflicts = self.of(equation.lhs) if equation.lhs != 0 else {sympy.Dummy(): 1.0}, []
        for term in sorted(sympy.Add.make_args(equation.rhs), key=_is_scaled):
            dimension, number = self.of(term), term.as_coeff_Mul()[0]
            is_open = number.is_Float or term.is_number or (abs(number) != 1 and not self._has_unknowns(term))
            if not is_open and (excess := self.equate(dimension, left)) and abs(number) == 1:
                conflicts.append((term, excess))
        return conflicts

    def _has_unknowns(self, term: sympy.Expr) -> bool:
        return any(atom.name not in self._variables for atom in term.atoms(sympy.Symbol, AppliedUndef))

    def text(self, dimension: Dimension) -> str | None:
        """Spell a dimension, or return None unless the data states every unit that it takes."""
        known = self.reduced(dimension)
        if "degC" in known and known != {"degC": 1}:  # only a difference of temperatures can be multiplied
            known = combined((known, 1), ({"degC": -1, "K": 1}, known["degC"]))
        return unit_text(known) if self.stated and all(isinstance(key, str) for key in known) else None


def check_agreement(constants: Constants, scope: Scope, stated: Mapping[str, str]) -> None:
    """Refuse an ansatz in which a constant needs two units, or a term without one has the wrong unit."""
    dimensions = Dimensions(scope.with_eliminated, stated, constants.fixed)
    lengths = sorted({unit_text(dimensions.named(a)) for a in scope.space if a in dimensions.stated})
    nablas = [node for equation in constants.ansatz for node in equation.atoms(Operator) if node.order]
    if nablas and len(lengths) > 1 and not scope.geometry.is_curved:
        raise InputError(
            f"The units of the term {to_text(min(nablas, key=str), dimensions.scope)} cannot agree: its "
            f"axes are in {' and '.join(lengths)}, which cannot be converted to one length. Give their steps "
            "in one unit, with --spacing and --units."
        )
    for equation in (solved(e, dimensions.scope) for e in constants.ansatz if dimensions.stated):
        for term, excess in dimensions.demand(equation):
            factor = conversion(unit_text(excess), "m/m")
            has_numbers = any(not part.free_symbols for total in term.atoms(sympy.Add) for part in total.args)
            if has_numbers or (factor and np.isclose(factor[0], 1)):
                continue
            left = dimensions.of(equation.lhs)
            sides = [combined((left, 1), (excess, 1)), left]
            cause = f"it has {unit_text(excess)} more than the left side"
            if all(map(dimensions.text, sides)):
                cause = "it has {}, but the left side has {}".format(
                    *map(unit_text, map(dimensions.reduced, sides))
                )
            raise InputError(
                f"The units of the term {to_text(term, dimensions.scope)} cannot agree: {cause}. Give it a "
                "constant of its own, or its coefficient as a decimal number, such as "
                f"{factor[0] if factor else 1.0:.6}."
            )
