"""All families against one body of evidence."""

import math
from collections.abc import Iterable

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symid.errors import InputError
from symid.forms.evidence import Evidence
from symid.forms.family import Family
from symid.forms.form import Form
from symid.forms.piecewise import piecewise_families
from symid.forms.polishing import Candidate, Precision, polish
from symid.forms.search import is_identifiable, search
from symid.forms.smooth import smooth_families
from symid.forms.templates import Template, template_family

MOST_FORMS = 5  # the winner and as many runners-up as anyone reads; each costs sympy time
SPARE_PARAMETERS = 1  # a form too long to win even if exact is still tried, as a runner-up, by this margin
FULL_PRECISION = Precision(relative=1e-9, absolute=1e-12, steps=40)
TIE_DECIMALS = 2  # scores that agree this far differ only by where their polish stopped


def rank_forms(
    grid: ArrayLike,
    matrix: ArrayLike,
    target: ArrayLike,
    *,
    penalty: float,
    templates: Iterable[sympy.Expr] = (),
    ceiling: float = math.inf,
) -> list[Form]:
    """The best closed forms of a curve f, by misfit + penalty*complexity, best first.

    The misfit is |matrix @ f(grid) - target|**2. Each kind of shape appears once, with its best choice of
    terms. Plain polynomials are not among the shapes. Every form is finite and free of poles over the grid,
    and the evidence determines each of its parameters.

    Args:
        grid: Ascending values of the argument, of shape (n,); about 200 over the range of the data.
        matrix: Of shape (m, n). It may be blind to some directions, such as an offset.
        target: Of shape (m,).
        penalty: The misfit that a parameter must save.
        templates: Formulas in `ARGUMENT` and parameter symbols. They bear no surcharge, and are listed
            however low they rank.
        ceiling: Forms that do not score below this are left out.
    """
    if not 0 <= penalty < math.inf:
        raise InputError(f"The penalty must be a finite number that is not negative, not {penalty!r}.")
    evidence = Evidence(*(np.asarray(array) * 1.0 for array in (grid, matrix, target)))
    # A scan passes through poles and overflows by design; such points drop out as NaN.
    with np.errstate(all="ignore"):
        own = [template_family(formula, evidence) for formula in templates]
        built_in = [*smooth_families(evidence.span), *piecewise_families(evidence.span)]
        leaders = _leaders(evidence, built_in, penalty, ceiling)
        leaders += [found for family in own for found in _leaders(evidence, [family], penalty, ceiling)]
        forms = [_as_form(evidence, _finished(evidence, leader), penalty) for leader in leaders]
    return sorted(forms, key=lambda form: form.score)


def _leaders(
    evidence: Evidence, families: Iterable[Family], penalty: float, ceiling: float
) -> list[Candidate]:
    """The best member of each of the best few families. Once they are known, the ceiling comes down."""
    leaders: list[Candidate] = []
    for family in families:
        best_score = leaders[0].score(penalty) if leaders else math.inf
        affordable = min(ceiling, best_score + SPARE_PARAMETERS * penalty)
        candidates = search(evidence, family, affordable / penalty if penalty else math.inf)
        hopeful = sorted(
            (c for c in candidates if c.score(penalty) < ceiling), key=lambda c: _preference(c, penalty)
        )
        if best := next((c for c in hopeful if is_identifiable(evidence, c)), None):
            leaders = sorted([*leaders, best], key=lambda c: c.score(penalty))[:MOST_FORMS]
            if len(leaders) == MOST_FORMS:
                ceiling = leaders[-1].score(penalty)
    return leaders


def _preference(candidate: Candidate, penalty: float) -> tuple[float, int]:
    """By score. Of a template's mirror images, as in a*sin(b*u), the positive one comes first."""
    if not isinstance(candidate.family, Template):
        return candidate.score(penalty), 0
    return round(candidate.score(penalty), TIE_DECIMALS), int((candidate.coordinates < 0).sum())


def _finished(evidence: Evidence, rough: Candidate) -> Candidate:
    (exact,) = polish(evidence, rough.family, [rough.support], rough.coordinates[None], FULL_PRECISION)
    return exact if is_identifiable(evidence, exact) else rough


def _as_form(evidence: Evidence, candidate: Candidate, penalty: float) -> Form:
    family, support = candidate.family, candidate.support
    values = [value.item() for value in family.values(candidate.coordinates[None], evidence.span)]
    expression, fitted = family.express(
        dict(zip(support, candidate.coefficients.tolist(), strict=True)), values
    )
    complexity = family.complexity(support)
    return Form(family.name, expression, fitted, candidate.misfit, complexity, candidate.score(penalty))
