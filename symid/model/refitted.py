"""The record of a law that was fitted by prediction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np
import sympy
from msgspec.structs import asdict, replace
from scipy.special import softmax

from symid.inference.law import NOTICED_DEVIATIONS
from symid.inference.verdict import Check, Verdict, overall, verdict_of
from symid.model.construction import RIVAL_DIGITS
from symid.model.edits import checksum
from symid.model.fitted_numbers import Uncertain, delta_half_width
from symid.model.quantities import Parser
from symid.model.schema import (
    Bound,
    Coefficient,
    Covariance,
    Curve,
    Equation,
    FreeSymbol,
    ModelRecord,
    Parameter,
    Provenance,
    label,
)
from symid.prediction.assessment import RivalLaw
from symid.prediction.regression import inverse_of
from symid.prediction.selection import Term
from symid.prediction.uncertainty import Alternative
from symid.symbolic.field_derivatives import summands, to_fields
from symid.symbolic.library import as_ansatz_text
from symid.symbolic.numeric import value_of
from symid.symbolic.origins import about, level_name
from symid.symbolic.parametric import ParametricLaw, Values, pointwise, slope_of
from symid.symbolic.printing import summand_rank, to_text
from symid.symbolic.products import product, replaced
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
    numbers = {symbol: sympy.Float(value) for symbol, value in values.items()}
    origins = {name: origin for name, origin in origins.items() if right.has(origin)}
    shifted = {s: s + origins[name] for s in right.free_symbols if (name := level_name(s) or "") in origins}
    collected: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in summands(right.xreplace(shifted)):
        coefficient, term = summand.as_independent(*summand.free_symbols - {*values}, as_Add=False)
        if coefficient.has(sympy.I):
            coefficient, term = coefficient / sympy.I, sympy.I * term
        collected[to_fields(replaced(about(term, origins), numbers), scope)] += coefficient
    order = sorted(collected, key=lambda term: (summand_rank(term, scope), str(term)))
    return {term: collected[term] for term in order if collected[term] != 0}


def total_of(terms: Mapping[sympy.Expr, sympy.Expr], values: Values) -> sympy.Expr:
    numbers = {symbol: sympy.Float(value) if value else sympy.S.Zero for symbol, value in values.items()}
    return sympy.Add(*[product(coefficient.xreplace(numbers), term) for term, coefficient in terms.items()])


class _Numbers:
    """Functions of a fit's constants, with their intervals. Each named one is a row of the covariance."""

    def __init__(self, assessment: Assessed) -> None:
        self.assessment, self.constants = assessment, list(assessment.values)
        self.gradients: dict[str, np.ndarray] = {}
        self.local, self.covariance = assessment.local_covariance, assessment.covariance
        self._slack = NOTICED_DEVIATIONS / np.sqrt(np.diag(inverse_of(self.local)))

    def _at(self, expression: sympy.Expr, values: np.ndarray) -> float:
        return float(value_of(expression, dict(zip(self.constants, values, strict=True))))

    def _gradient(self, expression: sympy.Expr, values: np.ndarray) -> np.ndarray:
        return np.array([self._at(slope_of(expression, c), values) for c in self.constants])

    def add(self, name: str, expression: sympy.Expr) -> tuple[float, list[float], int]:
        """The value, the 95% interval and the digits of a function of the constants."""
        best = np.array(list(self.assessment.values.values()))
        self.gradients[name] = gradient = self._gradient(expression, best)
        value, half_width = self._at(expression, best), float(delta_half_width(gradient, self.local))
        ends = [value - half_width, value + half_width]
        if (
            half_width > abs(value) > 0
            and expression.free_symbols <= {*self.assessment.signed}
            and not expression.is_Add
        ):
            # The data rules out zero, so the interval is that of the logarithm. It spans six decades at most.
            ends = [value * np.exp(sign * min(half_width / abs(value), np.log(1e3))) for sign in (-1, 1)]
        for other in self.assessment.equally_good:
            # A linearisation on a ridge holds no further than the value itself.
            middle = self._at(expression, other.values)
            reach = min(
                float(delta_half_width(self._gradient(expression, other.values), other.covariance)),
                abs(middle),
            )
            ends += [middle - reach, middle + reach]
        interval = np.clip(
            [min(ends), max(ends)], *self.assessment.law.limits.get(str(expression), (-np.inf, np.inf))
        )
        slack = np.min(np.abs(gradient) * self._slack, where=gradient != 0, initial=np.inf)
        return value, interval.tolist(), Uncertain(value, float(np.ptp(interval)) / 2, float(slack)).digits

    def curve(self, curve: Curve, parse: Parser) -> Curve:
        """The same curve at the new constants. One whose terms were dropped has a formula in the others."""
        law, argument = self.assessment.law, sympy.Dummy()
        formula = parse(curve.formula or "0")
        formula = formula.xreplace(
            dict.fromkeys(formula.free_symbols - {*law.constants} - law.scope.known_symbols, sympy.S.Zero)
        )
        function, at = formula.xreplace({parse(curve.argument): argument}), np.array(curve.at)
        known: dict = {**self.assessment.values, argument: at}
        value, *slopes = (
            value_of(f, known) + 0 * at for f in [function, *(slope_of(function, c) for c in law.constants)]
        )
        half_width = delta_half_width(np.array(slopes), self.covariance)
        numbers = {symbol: sympy.Float(number) for symbol, number in self.assessment.values.items()}
        return replace(
            curve,
            form=to_text(replaced(formula, numbers), law.scope),
            formula=to_text(formula, law.scope),
            value=value.tolist(),
            low=(value - half_width).tolist(),
            high=(value + half_width).tolist(),
        )

    @property
    def record(self) -> Covariance:
        gradients = np.reshape(list(self.gradients.values()), (len(self.gradients), len(self.covariance)))
        matrix = gradients @ self.covariance @ gradients.T
        return Covariance(list(self.gradients), ((matrix + matrix.T) / 2).tolist())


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
    texts = {
        to_text(term, scope): coefficient
        for term, coefficient in expanded.items()
        if coefficient.free_symbols
    }
    rivals = [rival for rival in assessment.rivals if rival.law.rates[lhs] != law.rates[lhs]]
    equation = Equation(
        lhs=left,
        rhs=to_text(total_of(expanded, values), scope),
        conservation_form=to_text(written.rhs, scope),
        terms=[
            Coefficient(text, *numbers.add(label(text, left, len(law.rates)), c)) for text, c in texts.items()
        ],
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
            Bound(to_text(term.expression, scope), *(float(n) if np.isfinite(n) else None for n in sizes))
            for term, sizes in assessment.bounds.items()
            if term.field == lhs.field
            and (not assessment.is_declared or to_text(term.expression, scope) in dropped)
        ],
        rivals=[
            f"{left} = "
            + to_text(
                total_of(expanded_terms(r.law.equations[place], scope, r.values, origins), r.values),
                scope,
                RIVAL_DIGITS,
            )
            for r in rivals
        ],
        probabilities=softmax(-np.array([0.0, *(rival.handicap for rival in rivals)]) / 2).tolist(),
        missing=[to_text(term.expression, scope) for term in assessment.missing if term.field == lhs.field],
        checksum=None,
        checks=checks,
    )
    return replace(equation, checksum=checksum(equation))


def record_of_prediction(
    assessment: Assessed,
    provenance: Provenance,
    names: Mapping[sympy.Symbol, str],
    dropped: Mapping[str, Sequence[str]],
    curves: Mapping[str, Sequence[Curve]],
    parse: Parser,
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
        refitted = [numbers.curve(curve, parse) for curve in curves.get(left, ())]
        equations.append(replace(equation, curves=[curve for curve in refitted if curve.formula != "0"]))
    verdict = overall({equation.lhs: Verdict(equation.status, equation.reason) for equation in equations})
    return ModelRecord(
        **verdict._asdict(), equations=equations, covariance=numbers.record, splines={}, **asdict(provenance)
    )
