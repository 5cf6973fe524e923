"""A fitted law as a textbook writes it: with its fluxes whole, and a logistic term factored."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import isclose, nan
from typing import NamedTuple

import sympy
from msgspec.structs import astuple
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.model.derivation import derived
from symid.model.schema import Coefficient, ModelRecord
from symid.symbolic.printing import to_text
from symid.symbolic.products import product, with_numbers
from symid.symbolic.vector_calculus import Operator

# As a share of the data's range: how far from its low end a baseline may lie, since noise widens the range.
BASELINE_MARGIN = 0.1
# The constants of r (u - b) (1 - (u - b)/K).
LOGISTIC = {"r": "growth rate", "K": "capacity", "b": "baseline"}


class Line(NamedTuple):
    """An equation in numbers, with the fitted ones that a reader should see."""

    equation: sympy.Eq
    terms: list[Coefficient]

    def with_right_side(self, right: sympy.Expr, terms: list[Coefficient]) -> "Line":
        return Line(sympy.Eq(self.equation.lhs, right, evaluate=False), terms)


def field_of(left: sympy.Expr) -> str:
    """Return the name of the field in a left side such as u_t, or else ""."""
    return getattr(getattr(left, "expr", left), "name", "")


class Textbook:
    """Rewrites the sides of one model. The intervals of new coefficients follow by the delta method.

    `formulas` gathers the numbers of the rewritten sides, each in the symbols of the conservation form.
    """

    def __init__(self, record: ModelRecord) -> None:
        self.record, self.parse, self.scope = record, record.parse, record.law_scope
        self.values, self.formulas = record.values, list[sympy.Expr](record.symbols)

    def _coefficient(self, name: str, formula: sympy.Expr) -> Coefficient:
        self.formulas.append(formula)
        return Coefficient(*astuple(derived(self.record, formula).called(name)))

    def _split(self, symbolic: sympy.Expr) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
        """Yield the real coefficient, in symbols, and the term of each summand."""
        known = self.scope.known_symbols
        for summand in sympy.Add.make_args(symbolic):
            coefficient, term = summand.as_independent(*known, as_Add=False)
            # A sum such as 1 - u/K hides a coefficient, while u - u0 is one variable.
            sums = (factor for factor in sympy.Mul.make_args(term) if factor.is_Add)
            nested = (s for s in sums if any(a.has(*known) and a.free_symbols - known for a in s.args))
            if (total := next(nested, None)) is not None:
                yield from self._split(sympy.Add(*(summand / total * part for part in total.args)))
            else:
                yield (
                    (coefficient / sympy.I, sympy.I * term)
                    if coefficient.has(sympy.I)
                    else (coefficient, term)
                )

    def _flux(self, term: sympy.Expr) -> sympy.Expr:
        """Carry out a derivative if that gives one term, as u*u_x. Write (u²)_xx as 2 (u u_x)_x."""
        if not isinstance(term, sympy.Derivative):
            return term
        carried_out = term.doit()
        if not any(
            total.has(sympy.Derivative) or total == carried_out for total in carried_out.atoms(sympy.Add)
        ):
            return carried_out
        (axis, order), *others = term.variable_count
        is_diffusion = order == 2 and not others and term.expr.is_Pow and term.expr.exp == 2
        if is_diffusion and len(self.scope.space) == 1:
            return 2 * sympy.Derivative(term.expr.base * term.expr.base.diff(axis), axis)
        return term

    def _has_fluxes(self, symbolic: sympy.Expr) -> bool:
        """Return whether carrying out its derivatives would give a coefficient to several terms."""
        terms = [self._flux(term).as_coeff_Mul()[1] for _, term in self._split(symbolic)]
        coefficients = [c.as_coeff_Mul()[1] for c, _ in self._split(symbolic) if c.free_symbols]
        is_flux = (isinstance(t, sympy.Derivative) and not self.scope.is_field(t.expr) for t in terms)
        return any(is_flux) or any(t.is_Add for t in terms) or len(set(coefficients)) < len(coefficients)

    def _with_fluxes(self, line: Line, symbolic: sympy.Expr) -> Line:
        """Put the numbers into a side in symbols, with each coefficient once, before all its terms."""
        groups: dict[sympy.Expr, list[tuple[sympy.Expr, sympy.Expr]]] = defaultdict(list)
        for coefficient, term in self._split(symbolic):
            factor, term = self._flux(term).as_coeff_Mul()
            number, symbol = (factor * coefficient).as_coeff_Mul()
            groups[symbol].append((number, with_numbers(term, self.values)))
        summands, terms = [product(*pair) for pair in groups.pop(sympy.S.One, [])], []
        for symbol, members in groups.items():
            scale = members[0][0]
            total = sympy.Add(*(product(number / scale, term) for number, term in members))
            terms.append(self._coefficient(to_text(total, self.scope), scale * symbol))
            value = sympy.Float(terms[-1].coefficient)
            summands.append(sympy.Mul(value, total, evaluate=not total.is_Add))
        return line.with_right_side(sympy.Add(*summands), terms)

    def _is_local(self, term: sympy.Expr, field: sympy.Expr) -> bool:
        """Return whether a term is constant, or a function of this field's value alone."""
        plain = term.xreplace({field: sympy.Dummy()})
        return not plain.has(sympy.Derivative, Operator, AppliedUndef, *self.scope.known_symbols)

    def _logistic_form(
        self, local: dict[sympy.Expr, sympy.Expr], field: sympy.Expr
    ) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr, sympy.Expr] | None:
        """Return v, r, K and b of r (v - b) (1 - (v - b)/K), if these terms with their coefficients are that.

        A constant term counts as a baseline b only if the data rests there, as on a camera's offset.
        """
        level = next((term for term in local if term != 1 and {term, term**2} == set(local) - {1}), None)
        if level is None or level.diff(field) != 1:
            return None
        rate, crowding, baseline = local[level], -local[level**2], sympy.S.Zero
        if (constant := local.get(sympy.S.One)) is not None:
            rate = sympy.sqrt(rate**2 + 4 * crowding * constant)
            baseline = (local[level] - rate) / (2 * crowding)
        if not all(c.free_symbols and with_numbers(c, self.values).is_positive for c in (rate, crowding)):
            return None
        if baseline:
            low, high = self.record.ranges.get(field.name, (nan, nan))
            if level != field or not abs(
                float(with_numbers(baseline, self.values)) - low
            ) < BASELINE_MARGIN * (high - low):
                return None
        return level, rate, rate / crowding, baseline

    def _with_logistic_term(self, line: Line, symbolic: sympy.Expr, name: str) -> Line:
        """Factor a u - b u² as r u (1 - u/K), if a and b are positive and are all the field's own growth."""
        if name not in self.record.fields:
            return line
        field = self.scope.field(name)
        local = {term: c for c, term in self._split(symbolic) if self._is_local(term, field)}
        if (form := self._logistic_form(local, field)) is None:
            return line
        constants = {letter: formula for letter, formula in zip(LOGISTIC, form[1:], strict=True) if formula}
        terms = [self._coefficient(f"{LOGISTIC[key]} of {name}", c) for key, c in constants.items()]
        r, capacity, *baseline = (sympy.Float(term.coefficient) for term in terms)
        level = with_numbers(form[0], self.values) - sum(baseline)
        share = sympy.Mul(-1, level, sympy.Pow(capacity, -1, evaluate=False), evaluate=False)
        logistic = sympy.Mul(r, level, sympy.Add(1, share, evaluate=False), evaluate=False)
        rest = [term for term in sympy.Add.make_args(line.equation.rhs) if not self._is_local(term, field)]
        factored = [float(with_numbers(coefficient, self.values)) for coefficient in local.values()]
        kept = [term for term in line.terms if not any(isclose(term.coefficient, c) for c in factored)]
        return line.with_right_side(sympy.Add(logistic, *rest, evaluate=False), [*terms, *kept])

    def _rewritten(self, line: Line, symbolic: sympy.Expr, name: str, regroups: bool) -> Line:
        for coefficient, term in self._split(symbolic):
            multiples = (1, self._flux(term).as_coeff_Mul()[0]) * bool(coefficient.free_symbols)
            self.formulas += [multiple * coefficient for multiple in multiples]
        with suppress(InputError):  # without a covariance there are no intervals for new coefficients
            line = self._with_fluxes(line, symbolic) if regroups else line
            line = self._with_logistic_term(line, symbolic, name)
        return line

    def definition(self, call: sympy.Expr, formula: sympy.Expr, name: str) -> Line:
        """Equate a curve with its formula, which is in symbols and may be logistic in the field `name`."""
        line = Line(sympy.Eq(call, with_numbers(formula, self.values), evaluate=False), [])
        return self._rewritten(line, formula, name, regroups=True)

    def lines(self) -> list[Line]:
        """Write each equation, in vector calculus if the law was found in that."""
        record, lines = self.record, []
        forms = {e.lhs: self.parse(e.conservation_form or "0") for e in record.equations}
        by_field = {field_of(self.parse(lhs)): form for lhs, form in forms.items()}
        for law in record.statements:
            line = Line(sympy.Eq(*map(record.parse_written, (law.lhs, law.rhs)), evaluate=False), law.terms)
            lines.append(self._rewritten(line, by_field[law.fields[0]], field_of(line.equation.lhs), False))
        for e in () if record.statements else record.equations:
            line, form = Line(record.equation(e.lhs, e.rhs), e.terms), forms[e.lhs]
            lines.append(self._rewritten(line, form, field_of(line.equation.lhs), self._has_fluxes(form)))
        return lines
