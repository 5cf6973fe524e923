"""Fit every family to one curve, and rank the best forms by misfit and complexity."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symid.errors import InputError
from symid.forms.family import Family
from symid.forms.misfit import QuadraticMisfit
from symid.forms.piecewise import piecewise_families
from symid.forms.search import is_identifiable, search
from symid.forms.smooth import smooth_families
from symid.forms.templates import Template, template_family
from symid.forms.variable_projection import FamilyFit, StoppingRule, refine

MOST_FORMS = 5  # the winner and as many runners-up as anyone reads; each costs sympy time
SPARE_PARAMETERS = 1  # a form too long to win even if exact is still tried, as a runner-up, by this margin
STOP_WHEN_EXACT = StoppingRule(relative=1e-9, absolute=1e-12, steps=40)
TIE_DECIMALS = 2  # scores that agree this far differ only by where their refinement stopped


@dataclass(frozen=True)
class Form:
    """A closed form with fitted parameters.

    Attributes:
        name: The kind of shape, in plain words.
        expression: The formula, in `ARGUMENT` and the parameters.
        values: The value of each parameter.
        misfit: The misfit to the evidence, in chi-square units.
        complexity: The number of parameters, plus a surcharge for an unusual shape.
        score: misfit + penalty*complexity. Lower is better.
    """

    name: str
    expression: sympy.Expr
    values: dict[sympy.Symbol, float]
    misfit: float
    complexity: float
    score: float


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
    objective = QuadraticMisfit(*(np.asarray(array) * 1.0 for array in (grid, matrix, target)))
    # A scan passes through poles and overflows by design; such points drop out as NaN.
    with np.errstate(all="ignore"):
        own = [template_family(formula, objective) for formula in templates]
        built_in = [*smooth_families(objective.span), *piecewise_families(objective.span)]
        leaders = _leaders(objective, built_in, penalty, ceiling)
        leaders += [found for family in own for found in _leaders(objective, [family], penalty, ceiling)]
        forms = [_as_form(objective, _finished(objective, leader), penalty) for leader in leaders]
    return sorted(forms, key=lambda form: form.score)


def fitted_template(
    grid: np.ndarray, matrix: np.ndarray, target: np.ndarray, formula: sympy.Expr
) -> Form | None:
    """As `rank_forms` fits it. None if the evidence does not determine its parameters."""
    objective = QuadraticMisfit(grid, matrix, target)
    with np.errstate(all="ignore"):
        found = _leaders(objective, [template_family(formula, objective)], 0.0, math.inf)
        return _as_form(objective, _finished(objective, found[0]), 0.0) if found else None


def _leaders(
    objective: QuadraticMisfit, families: Iterable[Family], penalty: float, ceiling: float
) -> list[FamilyFit]:
    """The best member of each of the best few families. Once they are known, the ceiling comes down."""
    leaders: list[FamilyFit] = []
    for family in families:
        best_score = leaders[0].score(penalty) if leaders else math.inf
        affordable = min(ceiling, best_score + SPARE_PARAMETERS * penalty)
        fits = search(objective, family, affordable / penalty if penalty else math.inf)
        hopeful = sorted(
            (fit for fit in fits if fit.score(penalty) < ceiling), key=lambda fit: _preference(fit, penalty)
        )
        if best := next((fit for fit in hopeful if is_identifiable(objective, fit)), None):
            leaders = sorted([*leaders, best], key=lambda fit: fit.score(penalty))[:MOST_FORMS]
            if len(leaders) == MOST_FORMS:
                ceiling = leaders[-1].score(penalty)
    return leaders


def _preference(fit: FamilyFit, penalty: float) -> tuple[float, int]:
    """By score. Of a template's mirror images, as in a*sin(b*u), the positive one comes first."""
    if not isinstance(fit.family, Template):
        return fit.score(penalty), 0
    return round(fit.score(penalty), TIE_DECIMALS), int((fit.coordinates < 0).sum())


def _finished(objective: QuadraticMisfit, rough: FamilyFit) -> FamilyFit:
    (exact,) = refine(objective, rough.family, [rough.support], rough.coordinates[None], STOP_WHEN_EXACT)
    return exact if is_identifiable(objective, exact) else rough


def _as_form(objective: QuadraticMisfit, fit: FamilyFit, penalty: float) -> Form:
    family, support = fit.family, fit.support
    values = [value.item() for value in family.values(fit.coordinates[None], objective.span)]
    expression, fitted = family.express(dict(zip(support, fit.coefficients.tolist(), strict=True)), values)
    complexity = family.complexity(support)
    return Form(family.name, expression, fitted, fit.misfit, complexity, fit.score(penalty))
