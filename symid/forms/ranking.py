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
from symid.forms.search import STOP_WHEN_RANKED, is_identifiable, search
from symid.forms.smooth import smooth_families
from symid.forms.templates import Template, template_family
from symid.forms.variable_projection import FamilyFit, StoppingRule, refine

MOST_FORMS = 5  # the winner and as many runners-up as anyone reads; each costs sympy time
SPARE_PARAMETERS = 1  # a form too long to win even if exact is still tried, as a runner-up, by this margin
STOP_WHEN_EXACT = StoppingRule(relative=1e-9, absolute=1e-12, steps=40)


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
    """Rank the closed forms of a curve f by misfit + penalty*complexity, best first.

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
        declared = [template_family(formula, objective) for formula in templates]
        built_in = [*smooth_families(objective.span), *piecewise_families(objective.span)]
        leaders = _best_of_families(objective, built_in, penalty, ceiling)
        leaders += [
            fit for family in declared for fit in _best_of_families(objective, [family], penalty, ceiling)
        ]
        forms = [_converged_form(objective, leader, penalty) for leader in leaders]
    return sorted(forms, key=lambda form: form.score)


def fitted_template(
    grid: np.ndarray, matrix: np.ndarray, target: np.ndarray, formula: sympy.Expr
) -> Form | None:
    """Fit one template as `rank_forms` does, or return None if its parameters are not identifiable."""
    objective = QuadraticMisfit(grid, matrix, target)
    with np.errstate(all="ignore"):
        leaders = _best_of_families(objective, [template_family(formula, objective)], 0.0, math.inf)
        return _converged_form(objective, leaders[0], 0.0) if leaders else None


def _best_of_families(
    objective: QuadraticMisfit, families: Iterable[Family], penalty: float, ceiling: float
) -> list[FamilyFit]:
    """Return the best member of each of the best few families, by branch and bound on the score."""
    leaders: list[FamilyFit] = []
    for family in families:
        best_score = leaders[0].score(penalty) if leaders else math.inf
        affordable = min(ceiling, best_score + SPARE_PARAMETERS * penalty)
        fits = search(objective, family, affordable / penalty if penalty else math.inf)
        hopeful = sorted(
            (fit for fit in fits if fit.score(penalty) < ceiling), key=lambda fit: _sort_key(fit, penalty)
        )
        if best := next((fit for fit in hopeful if is_identifiable(objective, fit)), None):
            leaders = sorted([*leaders, best], key=lambda fit: fit.score(penalty))[:MOST_FORMS]
            if len(leaders) == MOST_FORMS:
                ceiling = leaders[-1].score(penalty)
    return leaders


def _sort_key(fit: FamilyFit, penalty: float) -> tuple[float, int]:
    """Order fits by score, and a template's mirror images, as of a*sin(b*u), with the positive one first."""
    if not isinstance(fit.family, Template):
        return fit.score(penalty), 0
    # Closer scores differ only by where their refinement stopped.
    return round(fit.score(penalty) / STOP_WHEN_RANKED.absolute), int((fit.coordinates < 0).sum())


def _converged_form(objective: QuadraticMisfit, initial: FamilyFit, penalty: float) -> Form:
    """Refine a fit to full precision, unless it then loses its identifiability, and write its formula."""
    family, support = initial.family, initial.support
    (exact,) = refine(objective, family, [support], initial.coordinates[None], STOP_WHEN_EXACT)
    fit = exact if is_identifiable(objective, exact) else initial
    values = [value.item() for value in family.values(fit.coordinates[None], objective.span)]
    expression, fitted = family.express(dict(zip(support, fit.coefficients.tolist(), strict=True)), values)
    complexity = family.complexity(support)
    return Form(family.name, expression, fitted, fit.misfit, complexity, fit.score(penalty))
