"""The constants of an ansatz: those that are fixed or bounded, and formulas that are not linear in theirs.

Such a formula, as V*u/(K + u) is, becomes a curve that can take no other form.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import summands
from symid.symbolic.library import Constants, DeclaredFormula, placeholders
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator


def constants_in(expression: sympy.Basic, scope: Scope) -> set[sympy.Symbol]:
    """Return the unknown constants of an expression: its symbols that are no coordinate or control."""
    return expression.free_symbols - scope.known_symbols


def _read_bounds(name: str, given: Any) -> tuple[float, float]:
    if isinstance(given, list | tuple) and len(given) == 2:
        low, high = -math.inf if given[0] is None else given[0], math.inf if given[1] is None else given[1]
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return float(low), float(high)
    raise InputError(
        f"The constant {name} takes a number, or its bounds from low to high, as in (0, 2) or (0, None). "
        f"It cannot take {given!r}."
    )


def declared_constants(
    given: Mapping[str, Any] | None, written: Sequence[sympy.Eq], scope: Scope
) -> Constants:
    """Read the user's constants: a number for each fixed one, and a pair for each bounded one."""
    names = sorted({symbol.name for equation in written for symbol in constants_in(equation, scope)})
    if not isinstance(given := {} if given is None else given, Mapping):
        raise InputError('Give the constants by name, as in {"K": 1.7, "m": (0, 4)}.')
    if unknown := [name for name in given if name not in names]:
        raise InputError(
            f"{unknown[0]} is no constant of the ansatz, which has {', '.join(names) or 'none'}."
        )
    fixed = {name: float(v) for name, v in given.items() if isinstance(v, Real) and math.isfinite(v)}
    limits = {name: _read_bounds(name, bounds) for name, bounds in given.items() if name not in fixed}
    return Constants(tuple(written), fixed, limits)


class FormulaReader:
    """Replaces each formula that is nonlinear in its constants by a curve, and keeps the `formulas`."""

    def __init__(self, scope: Scope, equations: Iterable[sympy.Eq]) -> None:
        self.scope, self.formulas = scope, dict[str, DeclaredFormula]()
        self._taken = {atom.name for atom in sympy.Tuple(*equations).atoms(AppliedUndef, sympy.Symbol)}
        self._names: dict[sympy.Expr, str] = {}

    def _is_constant(self, expression: sympy.Expr) -> bool:
        return expression.free_symbols == constants_in(expression, self.scope)

    def _is_nonlinear(self, factor: sympy.Expr) -> bool:
        """Return whether a factor has constants inside it, other than a delay, which has its own search."""
        is_linear = isinstance(factor, sympy.Derivative | Operator | AppliedUndef | convolve)
        if is_linear or self._is_constant(factor):
            return False
        plain = factor.xreplace(dict.fromkeys(factor.atoms(AppliedUndef), self.scope.coordinates[0]))
        has_curves = not all(map(self.scope.is_field, factor.atoms(AppliedUndef)))
        return bool(constants_in(plain, self.scope)) and not has_curves

    def _has_formula(self, expression: sympy.Expr) -> bool:
        if expression.is_Add or expression.is_Mul or isinstance(expression, sympy.Derivative | Operator):
            return any(map(self._has_formula, expression.args))
        return isinstance(expression, sympy.Expr) and self._is_nonlinear(expression)

    def _variables(self, expression: sympy.Expr) -> set[sympy.Expr]:
        if isinstance(expression, sympy.Derivative | Operator | AppliedUndef | sympy.Symbol):
            return set() if self._is_constant(expression) else {expression}
        return set().union(*map(self._variables, expression.args))

    def _split(self, summand: sympy.Expr, variable: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """Split a product into the factors that depend on no other variable, and the rest."""
        factors = sympy.Mul.make_args(summand)
        inside, outside = sympy.sift(factors, lambda f: self._variables(f) <= {variable}, binary=True)
        return sympy.Mul(*inside), sympy.Mul(*outside)

    def _variable_of(self, summand: sympy.Expr) -> sympy.Expr | None:
        variables = self._variables(sympy.Mul(*filter(self._is_nonlinear, sympy.Mul.make_args(summand))))
        if len(variables) > 1:
            names = " and ".join(sorted(to_text(variable, self.scope) for variable in variables))
            raise InputError(
                f"Cannot fit the term {to_text(summand, self.scope)}: constants stand inside functions of "
                f"both {names}, but a formula takes one variable. Fix those of one, or write a surface "
                "h(u, v)."
            )
        return next(iter(variables), None)

    def _with_curves_in_flux(self, summand: sympy.Expr) -> sympy.Expr:
        """Replace a formula inside a flux, with the constants before the flux as part of that formula."""
        constant, rest = summand.as_independent(*self.scope.known_symbols, as_Add=False)
        flux = next((f for f in sympy.Mul.make_args(rest) if self._has_formula(f)), None)
        if flux is None:
            return summand
        place = next(place for place, operand in enumerate(flux.args) if self._has_formula(operand))
        number, constant = constant.as_coeff_Mul()
        operands = [self.with_curves(constant * a) if n == place else a for n, a in enumerate(flux.args)]
        return number * flux.func(*operands) * (rest / flux)

    def with_curves(self, expression: sympy.Expr) -> sympy.Expr:
        """Replace each formula by a curve. Summands with the same variable and cofactor join it."""
        if not self._has_formula(expression):
            return expression
        terms, rest = summands(expression), []
        groups: dict[tuple[sympy.Expr, sympy.Expr], list[sympy.Expr]] = {
            (variable, self._split(term, variable)[1]): []
            for term in terms
            if (variable := self._variable_of(term))
        }
        for term in terms:
            for (variable, cofactor), parts in groups.items():
                if (split := self._split(term, variable))[1] == cofactor:
                    parts.append(split[0])
                    break
            else:
                rest.append(self._with_curves_in_flux(term))
        curves = [cofactor * self._curve(parts, variable) for (variable, cofactor), parts in groups.items()]
        return sympy.Add(*rest, *curves)

    def _curve(self, parts: Sequence[sympy.Expr], variable: sympy.Expr) -> sympy.Expr:
        formula = sympy.Add(*parts).xreplace({variable: placeholders(1)[0]})
        number, formula = formula.as_coeff_Mul()
        if number.is_Float or number == -1:
            number, formula = sympy.S.One, number * formula
        if formula not in self._names:
            wishes = (f"{letter}{count or ''}" for count in range(len(self._taken)) for letter in "fgh")
            name = next(w for w in wishes if w not in self._taken and self.scope.unused(w) == w)
            self._taken.add(name)
            self._names[formula], self.formulas[name] = name, _reparametrise(formula)
        return number * sympy.Function(self._names[formula])(variable)


def _reparametrise(formula: sympy.Expr) -> DeclaredFormula:
    """Make each product of constants one parameter, as a formula alone cannot take D*(u/K)**m apart."""
    (argument,), symbols = placeholders(1), dict[sympy.Expr, sympy.Symbol]()

    def parameter(constant: sympy.Expr, is_plain: bool) -> sympy.Expr:
        if not constant.free_symbols or is_plain:
            return constant
        return symbols.setdefault(constant, sympy.Symbol(f"product|{len(symbols)}"))

    def grouped(node: sympy.Expr) -> sympy.Expr:
        constant, rest = node.as_independent(argument, as_Add=False)
        return parameter(constant, len(constant.free_symbols) < 2) * rest

    weights: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in sympy.Add.make_args(formula):
        factors = (sympy.expand_power_base(f, deep=False, force=True) for f in sympy.Mul.make_args(summand))
        constant, rest = sympy.Mul(*factors).as_independent(argument, as_Add=False)
        weights[rest] += constant
    total = sympy.S.Zero
    for rest, constant in weights.items():
        others = sympy.Tuple(*weights, *(weight for key, weight in weights.items() if key != rest))
        is_plain = (symbol := constant.as_coeff_Mul()[1]).is_Symbol and not others.has(symbol)
        total += parameter(constant, is_plain) * rest.replace(lambda n: n.is_Mul and n.has(argument), grouped)
    meanings = {symbol: symbol for symbol in total.free_symbols - {argument}}
    return DeclaredFormula(total, meanings | {symbol: meaning for meaning, symbol in symbols.items()})
