"""The record of a law that was fitted by prediction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np
import sympy
from msgspec.structs import replace
from scipy.special import softmax

from symid.inference.law import NOTICED_DEVIATIONS
from symid.inference.verdict import Check, verdict_of
from symid.model.edits import sealed_record
from symid.model.fitted_numbers import DEFAULT_DIGITS, FittedNumbers, Uncertain
from symid.model.schema import (
    Bound,
    Curve,
    Equation,
    FreeSymbol,
    ModelRecord,
    Parameter,
    Provenance,
)
from symid.operators.covariance import inverse_of
from symid.prediction.assessment import RivalLaw
from symid.prediction.selection import Term
from symid.prediction.uncertainty import Alternative
from symid.symbolic.field_derivatives import summands, to_fields
from symid.symbolic.library import as_ansatz_text
from symid.symbolic.origins import about, level_name
from symid.symbolic.parametric import ParametricLaw, Values, pointwise
from symid.symbolic.parser import parse_expression
from symid.symbolic.printing import in_order, to_text
from symid.symbolic.products import product, with_numbers
from symid.symbolic.scope import Scope


class Assessed(Protocol):
    """What a record needs of a fit by prediction, as `prediction.assessment.Assessment` describes it.

    `values` may have further constants than the law, which then belong to its first equation.
    """

    @property
    def law(self) -> ParametricLaw: ...
    @property
    def values(self) -> Values: ...
    @property
    def local_covariance(self) -> np.ndarray: ...
    @property
    def covariance(self) -> np.ndarray: ...
    @property
    def checks(self) -> list[Check]: ...
    @property
    def correlation(self) -> float: ...
    @property
    def unexplained(self) -> float: ...
    @property
    def is_declared(self) -> bool: ...
    @property
    def missing(self) -> Sequence[Term]: ...
    @property
    def signed(self) -> Collection[sympy.Symbol]: ...
    @property
    def equally_good(self) -> Sequence[Alternative]: ...
    @property
    def rivals(self) -> Sequence[RivalLaw]: ...
    @property
    def bounds(self) -> Mapping[Term, tuple[float, float]]: ...


def expanded_terms(
    equation: sympy.Eq, scope: Scope, values: Values, origins: Mapping[str, sympy.Symbol]
) -> dict[sympy.Expr, sympy.Expr]:
    """The summands of a right side about these origins, each with its coefficient in the constants."""
    right = pointwise(equation.rhs, scope)
    origins = {name: origin for name, origin in origins.items() if right.has(origin)}
    shifted = {s: s + origins[name] for s in right.free_symbols if (name := level_name(s) or "") in origins}
    collected: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in summands(right.xreplace(shifted)):
        coefficient, term = summand.as_independent(*summand.free_symbols - {*values}, as_Add=False)
        if coefficient.has(sympy.I):
            coefficient, term = coefficient / sympy.I, sympy.I * term
        collected[to_fields(with_numbers(about(term, origins), values), scope)] += coefficient
    return {term: collected[term] for term in in_order(collected, scope) if collected[term] != 0}


def total_of(terms: Mapping[sympy.Expr, sympy.Expr], values: Values) -> sympy.Expr:
    return sympy.Add(
        *[product(with_numbers(coefficient, values), term) for term, coefficient in terms.items()]
    )


class _Numbers(FittedNumbers):
    """Functions of a fit's constants, whose intervals also hold the optima that are equally good."""

    def __init__(self, assessment: Assessed) -> None:
        super().__init__(assessment.values, assessment.covariance)
        self.assessment, local = assessment, assessment.local_covariance
        self._local = FittedNumbers(
            self.values, local, NOTICED_DEVIATIONS / np.sqrt(np.diag(inverse_of(local)))
        )

    def add(self, name: str, expression: sympy.Expr) -> tuple[float, list[float], int]:
        self.gradients[name], assessment = self.gradient(expression), self.assessment
        number = self._local.uncertain(expression)
        value, half_width, ends = number.value, number.half_width, number.interval
        is_signed = expression.free_symbols <= {*assessment.signed} and not expression.is_Add
        if is_signed and half_width > abs(value) > 0:
            # The data rules out zero, so the interval is that of the logarithm. It spans six decades at most.
            ends = [value * np.exp(sign * min(half_width / abs(value), np.log(1e3))) for sign in (-1, 1)]
        for other in assessment.equally_good:
            values = dict(zip(self.values, other.values, strict=True))
            there = FittedNumbers(values, other.covariance).uncertain(expression)
            # A linearisation on a ridge holds no further than the value itself.
            ends += Uncertain(there.value, min(there.half_width, abs(there.value))).interval
        limits = assessment.law.limits.get(str(expression), (-np.inf, np.inf))
        interval = np.clip([min(ends), max(ends)], *limits)
        return value, interval.tolist(), Uncertain(value, float(np.ptp(interval)) / 2, number.slack).digits

    def curve(self, curve: Curve) -> Curve:
        """The same curve at the new constants. One whose terms were dropped has a formula in the others."""
        law = self.assessment.law
        formula = parse_expression(curve.formula or "0", law.scope)
        dropped = formula.free_symbols - {*law.constants} - law.scope.known_symbols
        formula = with_numbers(formula, dict.fromkeys(dropped, 0))
        return replace(
            curve,
            form=to_text(with_numbers(formula, self.values), law.scope),
            formula=to_text(formula, law.scope),
            **self.band(formula, parse_expression(curve.argument, law.scope), np.array(curve.at)),
        )


def _equation(
    numbers: _Numbers,
    place: int,
    names: Mapping[sympy.Symbol, str],
    dropped: Sequence[str],
    checks: list[Check],
) -> Equation:
    assessment, law, values = numbers.assessment, numbers.assessment.law, numbers.assessment.values
    lhs, written, scope = list(law.rates)[place], law.equations[place], law.scope
    left, used = as_ansatz_text(lhs, scope), [c for c in law.constants if written.rhs.has(c)]
    origins = {
        name.rpartition(": ")[2].removesuffix(".origin"): c
        for c in used
        if (name := names.get(c, "")).endswith(".origin")
    }
    further = [c for c in values if c not in law.constants and not place]
    expanded = expanded_terms(written, scope, values, origins)
    rivals = [rival for rival in assessment.rivals if rival.law.rates[lhs] != law.rates[lhs]]
    return Equation(
        lhs=left,
        rhs=to_text(total_of(expanded, values), scope),
        conservation_form=to_text(written.rhs, scope),
        terms=numbers.add_terms(expanded, left, len(law.rates), scope),
        parameters=[Parameter(names[c], *numbers.add(names[c], c)) for c in [*used, *further] if c in names],
        symbols=[
            FreeSymbol(c.name, names.get(c, c.name), numbers.add(names.get(c, c.name), c)[0]) for c in used
        ],
        psi=assessment.correlation,
        **verdict_of(checks)._asdict(),
        unexplained=assessment.unexplained,
        curves=[],
        dropped=list(dropped),
        bounds=[
            Bound.of(to_text(term.expression, scope), sizes)
            for term, sizes in assessment.bounds.items()
            if term.field == lhs.field
            and (not assessment.is_declared or to_text(term.expression, scope) in dropped)
        ],
        rivals=[
            f"{left} = "
            + to_text(
                total_of(expanded_terms(r.law.equations[place], scope, r.values, origins), r.values),
                scope,
                DEFAULT_DIGITS,
            )
            for r in rivals
        ],
        probabilities=softmax(-np.array([0.0, *(rival.handicap for rival in rivals)]) / 2).tolist(),
        missing=[to_text(term.expression, scope) for term in assessment.missing if term.field == lhs.field],
        checksum=None,
        checks=checks,
    )


def record_of_prediction(
    assessment: Assessed,
    provenance: Provenance,
    names: Mapping[sympy.Symbol, str],
    dropped: Mapping[str, Sequence[str]],
    curves: Mapping[str, Sequence[Curve]] = {},
) -> ModelRecord:
    """The model of a fit by prediction.

    Args:
        names: Those of the constants that are reported as parameters.
        dropped, curves: By left side, the terms that were left out, and the curves of the law's first fit.
    """
    numbers, law, equations = _Numbers(assessment), assessment.law, []
    for place, lhs in enumerate(law.rates):
        left = as_ansatz_text(lhs, law.scope)
        equation = _equation(numbers, place, names, dropped.get(left, ()), assessment.checks)
        refitted = [numbers.curve(curve) for curve in curves.get(left, ())]
        equations.append(replace(equation, curves=[curve for curve in refitted if curve.formula != "0"]))
    return sealed_record(equations, numbers.record, provenance)
