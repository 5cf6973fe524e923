"""An equation that was edited in its file keeps working, but loses what the fit said about it."""

import hashlib
import json
import math
from typing import Any

import sympy
from msgspec.structs import asdict, astuple, replace
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.inference.verdict import Criterion, Verdict, overall, verdict_of
from symid.model.schema import Covariance, Equation, ModelRecord, Provenance, label
from symid.symbolic.hidden import IMMOBILE
from symid.symbolic.parser import scalar_equations
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

# Hexadecimal digits: enough that no edit keeps the checksum by chance.
CHECKSUM_LENGTH = 16

EDITED = Criterion("unedited", "approximate", "The equation is as it was fitted.").result(
    "The model was edited after the fit, whose verdict, intervals and Psi do not apply to it."
)


def checksum(equation: Equation) -> str:
    """Of every spelling of the law. `terms` omits known summands, so it alone cannot show an added one."""
    parts = [equation.lhs, equation.rhs, [[term.term, float(term.coefficient)] for term in equation.terms]]
    if equation.conservation_form is not None:
        parts += [equation.conservation_form, list(map(astuple, equation.symbols))]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:CHECKSUM_LENGTH]


def _verdict(equations: list[Equation]) -> Verdict:
    return overall({equation.lhs: Verdict(equation.status, equation.reason) for equation in equations})


def sealed_record(
    equations: list[Equation], covariance: Covariance, provenance: Provenance, **rest: Any
) -> ModelRecord:
    """The model of freshly fitted equations, with their checksums and the worst of their verdicts."""
    sealed = [replace(equation, checksum=checksum(equation)) for equation in equations]
    rest = {"splines": {}, **rest, **_verdict(equations)._asdict(), **asdict(provenance)}
    return ModelRecord(equations=sealed, covariance=covariance, **rest)


def _is_edited(equation: Equation, record: ModelRecord) -> bool:
    """By its checksum. Format 1 needed none: then by whether `rhs` holds each term with its coefficient."""
    if equation.checksum is not None or equation.conservation_form is not None:
        return equation.checksum != checksum(equation)
    try:
        terms = sympy.Add(*[term.coefficient * record.parse(term.term) for term in equation.terms])
    except InputError:
        return True
    written, listed = (
        sympy.expand_mul(side).as_coefficients_dict() for side in (record.parse(equation.rhs), terms)
    )
    return any(value and not math.isclose(value, written.get(term, 0)) for term, value in listed.items())


def _variables(expression: sympy.Expr, scope: Scope) -> set[sympy.Expr]:
    """The measured or hidden fields and their derivatives in an expression, with any shifts left out."""
    if expression.is_Derivative and scope.is_field(expression.expr):
        fields = _variables(expression.expr, scope)
        return {sympy.Derivative(field, *expression.variable_count).canonical for field in fields}
    if isinstance(expression, AppliedUndef) and expression.name in scope.fields:
        return {scope.field(expression.name)}
    return set().union(*(_variables(argument, scope) for argument in expression.args))


def _products(expression: sympy.Expr, scope: Scope) -> set[sympy.Expr]:
    """The summands of a polynomial in the fields, without their coefficients. Anything else has none."""
    summands = sympy.Add.make_args(sympy.expand(expression))
    products = {term.as_independent(AppliedUndef, as_Add=False)[1] for term in summands}
    powers = (factor.as_base_exp() for product in products - {1} for factor in sympy.Mul.make_args(product))
    variables = _variables(expression, scope)
    return products if all(base in variables and power.is_Integer for base, power in powers) else set()


def beyond_ansatz(record: ModelRecord, equations: list[sympy.Eq]) -> str:
    """A left side, term or named constant of the law that its ansatz cannot have given, or else "".

    The law may have less than the ansatz, as terms are dropped.
    """
    written, scope = record.declared
    declared = [(e.lhs - e.rhs).doit() for e in scalar_equations(written, scope)]
    unmeasured = {*scope.fields} - {*record.fields}
    for law in equations:
        left = _variables(law.lhs, record.scope)
        origins = [side for side in declared if left <= _variables(side, record.scope)]
        if not origins:
            return f"an equation for {to_text(law.lhs, scope)}"
        stray = _variables(law.lhs - law.rhs, record.scope).difference(
            *(_variables(o, scope) for o in origins)
        )
        if all(products := [_products(origin, scope) for origin in origins]):
            stray |= _products(law.rhs, record.scope).difference(*products)
        if stray := {term for term in stray if not any(term.has(scope.field(name)) for name in unmeasured)}:
            return to_text(min(stray, key=str), scope)
    names = {symbol.name for equation in written for symbol in equation.free_symbols}
    named = (p.name.removesuffix("_im") for p in record.parameters.values() if p.name.isidentifier())
    return next((f"the constant {name}" for name in named if name not in {*names, IMMOBILE}), "")


def _withdrawn(equation: Equation) -> Equation:
    evidence = (
        "symbols",
        "terms",
        "parameters",
        "curves",
        "dropped",
        "bounds",
        "rivals",
        "probabilities",
        "missing",
    )
    return replace(
        equation,
        conservation_form=None,
        **{key: [] for key in evidence},
        checks=[EDITED],
        **verdict_of([EDITED])._asdict(),
    )


def _names(equations: list[Equation], count: int) -> set[str]:
    """Under which the covariance has the numbers of these equations, of `count` in all."""
    terms = {label(term.term, e.lhs, count) for e in equations for term in e.terms}
    return (
        terms
        | {p.name for e in equations for p in e.parameters}
        | {s.name for e in equations for s in e.symbols}
    )


def without_stale_evidence(record: ModelRecord) -> ModelRecord:
    """Only `lhs` and `rhs` of an edited equation stand. A worse status of another equation stands too."""
    equations = [_withdrawn(e) if _is_edited(e, record) else e for e in record.equations]
    if equations == record.equations:
        return record
    covariance, count = record.covariance, len(equations)
    if covariance and any(equation.conservation_form for equation in equations):
        stale = _names(record.equations, count) - _names(equations, count)
        names = [name for name in covariance.names if name not in stale]
        covariance = Covariance(names, covariance.of(names).tolist())
    else:
        covariance = None
    verdict = _verdict(equations)
    notes = record.notes if EDITED.text in verdict.reason else [*record.notes, EDITED.text]
    return replace(
        record,
        equations=equations,
        covariance=covariance,
        notes=notes,
        statements=[],
        ansatz=[],
        forecast=None,
        **verdict._asdict(),
    )
