"""An equation that was edited in its file keeps working, but loses what the fit said about it."""

import hashlib
import json
import math

import sympy
from msgspec.structs import astuple, replace

from symid.errors import InputError
from symid.inference.verdict import Criterion, Verdict, overall, verdict_of
from symid.model.quantities import Parser
from symid.model.schema import Covariance, Equation, ModelRecord, label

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


def _is_edited(equation: Equation, parse: Parser) -> bool:
    """By its checksum. Format 1 needed none: then by whether `rhs` holds each term with its coefficient."""
    if equation.checksum is not None or equation.conservation_form is not None:
        return equation.checksum != checksum(equation)
    try:
        terms = sympy.Add(*[term.coefficient * parse(term.term) for term in equation.terms])
    except InputError:
        return True
    written, listed = (sympy.expand_mul(side).as_coefficients_dict() for side in (parse(equation.rhs), terms))
    return any(value and not math.isclose(value, written.get(term, 0)) for term, value in listed.items())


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


def without_stale_evidence(record: ModelRecord, parse: Parser) -> ModelRecord:
    """Only `lhs` and `rhs` of an edited equation stand. A worse status of another equation stands too."""
    equations = [_withdrawn(e) if _is_edited(e, parse) else e for e in record.equations]
    if equations == record.equations:
        return record
    covariance, count = record.covariance, len(equations)
    if covariance and any(equation.conservation_form for equation in equations):
        stale = _names(record.equations, count) - _names(equations, count)
        names = [name for name in covariance.names if name not in stale]
        covariance = Covariance(names, covariance.of(names).tolist())
    else:
        covariance = None
    verdict = overall({equation.lhs: Verdict(equation.status, equation.reason) for equation in equations})
    notes = record.notes if EDITED.text in verdict.reason else [*record.notes, EDITED.text]
    return replace(
        record,
        equations=equations,
        covariance=covariance,
        notes=notes,
        statements=[],
        ansatz=[],
        **verdict._asdict(),
    )
