"""Compares a fitted model with a known law."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from scipy.optimize import least_squares
from sympy.core.function import AppliedUndef

from symid.symbolic.parser import parse_equations, parse_expression
from symid.symbolic.scope import Scope

# A coefficient under this share of the largest true one is the rounding error of a change of origin.
VANISHED = 1e-7
PRESSURE = "p"


@dataclass(frozen=True)
class Score:
    """How close a model is to the truth.

    Attributes:
        right: Whether the expanded equations have exactly the true summands.
        error: The largest relative error of a true coefficient, 1 for a missing one.
        distances: For each true number that was found, how many half-widths it is from the fitted one.
    """

    right: bool
    error: float
    distances: list[float]

    @property
    def covered(self) -> list[bool]:
        """Whether each interval holds the truth."""
        return [distance <= 1 for distance in self.distances]


def _coefficients(expression: sympy.Expr, scope: Scope) -> dict[sympy.Expr, sympy.Expr]:
    """Expand an expression, and return each term's coefficient, which may hold a free shift of origin."""
    totals: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    known = *scope.known_symbols, sympy.I
    for summand in sympy.Add.make_args(sympy.expand(expression.doit())):
        number, rest = summand.as_coeff_Mul()
        factor, term = rest.as_independent(*known, as_Add=False)
        totals[term] += number * factor
    return {term: coefficient for term, coefficient in totals.items() if coefficient != 0}


def _shifted(expression: sympy.Expr, shifts: Mapping[str, Any]) -> sympy.Expr:
    calls = [call for call in expression.atoms(AppliedUndef) if call.name in shifts]
    return expression.xreplace({call: call + shifts[call.name] for call in calls}).doit()


def _distance(true: float, interval: Sequence[float]) -> float:
    return abs(2 * true - interval[0] - interval[1]) / (interval[1] - interval[0] or np.finfo(float).tiny)


def _score(law: dict[str, Any], rhs: sympy.Expr, scope: Scope, offsets: Mapping[str, float]) -> Score:
    """Score one equation. The truth is expanded about the nearest origin that suits the fitted terms."""
    numbers = {number["name"].split(": ")[-1]: number for number in law.get("parameters", ())}
    origins = {field: numbers[name] for field in scope.fields if (name := f"{field}.origin") in numbers}
    about = {field: origin["value"] for field, origin in origins.items()}

    def read(text: str) -> sympy.Expr:
        return _shifted(parse_expression(text, scope), about)

    terms = {read(term["term"]): term for term in law["terms"]}
    fitted = _coefficients(read(law["rhs"]), scope)
    # An origin without an interval is a convention: another one makes up for it.
    origins = {field: origin for field, origin in origins.items() if np.ptp(origin["interval"])}
    free = {field: sympy.Dummy() for field in origins}
    true = _coefficients(
        _shifted(rhs, {f: about.get(f, 0) - offsets.get(f, 0) for f in scope.fields} | free), scope
    )
    shifts = np.array([about[field] - offsets.get(field, 0) for field in origins])
    if free and (absent := [value for term, value in true.items() if term not in fitted]):
        remainder = sympy.lambdify([list(free.values())], absent)
        shifts = least_squares(remainder, shifts, xtol=1e-15, ftol=1e-15, gtol=None).x
    at = dict(zip(free.values(), map(sympy.Float, shifts), strict=True))
    values = {term: float(coefficient.xreplace(at)) for term, coefficient in true.items()}
    least = VANISHED * max(map(abs, values.values()), default=0) if free else 0
    values = {term: value for term, value in values.items() if abs(value) > least}
    distances = [_distance(values[term], fit["interval"]) for term, fit in terms.items() if term in values]
    distances += [
        _distance(shift + offsets.get(field, 0), origin["interval"])
        for shift, (field, origin) in zip(shifts, origins.items(), strict=True)
    ]
    error = max((abs(float(fitted.get(term, 0)) / value - 1) for term, value in values.items()), default=0.0)
    return Score(values.keys() == fitted.keys(), error, list(map(float, distances)))


def score(record: dict[str, Any], truth: str, offsets: Mapping[str, float] | None = None) -> Score:
    """Score a model's `to_dict()` against equations whose terms have plain numbers as coefficients.

    They hold for each field less its entry in `offsets`. A constraint among them is passed over.
    """
    controls = tuple(sorted({name for run in record.get("controls", ()) for name in run}))
    fields = dict.fromkeys([*record["fields"], *record.get("measured", ()), PRESSURE])
    scope = Scope(tuple(fields), tuple(record["axes"]), controls=controls)
    laws = {parse_expression(equation["lhs"], scope): equation for equation in record["equations"]}
    equations = [equation for equation in parse_equations(truth, scope) if not equation.lhs.is_Add]
    if any(equation.lhs not in laws for equation in equations):
        return Score(False, 1.0, [])
    scores = [_score(laws[equation.lhs], equation.rhs, scope, offsets or {}) for equation in equations]
    distances = [distance for part in scores for distance in part.distances]
    return Score(all(part.right for part in scores), max(part.error for part in scores), distances)


def curve_error(record: dict[str, Any], name: str, truth: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return a curve's RMS error over the central 98% of its data, relative to the true curve's RMS."""
    curves = [
        curve for equation in record["equations"] for curve in equation["curves"] if curve["name"] == name
    ]
    if not curves:
        return 1.0
    true = truth(np.array(curves[0]["at"]))
    return float(np.linalg.norm(curves[0]["value"] - true) / np.linalg.norm(true))
