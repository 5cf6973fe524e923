"""The simplest adequate closed form of one curve.

A formula is judged through its projection on the curve's splines, so no pass over the data is needed,
and the correction for noise in the argument carries over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from symid.forms import ARGUMENT, Form, fitted_template, rank_forms
from symid.inference.choices import (
    COMMON_DEGREE,
    NARROW_FIELD,
    NEGLIGIBLE_SHARE,
    RIVAL_LEVEL,
    STRONG_EVIDENCE,
    UNSEEN_DISCREPANCY,
)
from symid.inference.estimate import Estimate
from symid.inference.gmm import largest_misfit
from symid.inference.moments import CURVE_POINTS, Marginal
from symid.inference.penalised import penalised_fit
from symid.inference.prior import Support, on_the_right, parameter_cost, whole_support
from symid.inference.projection import project_out
from symid.inference.shapes import Formula, polynomials
from symid.operators.least_squares import scaled_lstsq
from symid.operators.orthogonal import orthonormal
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.library import placeholders
from symid.symbolic.numeric import value_of

# The projection follows the data's density, but no part of the range counts less than this share of the mean.
LEAST_DENSITY = 0.05
# Just enough smoothing to settle splines that lie beyond the grid.
PROJECTION_SMOOTHING = 1e-9
_KINKS = (sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise)


@dataclass(frozen=True)
class RankedForm:
    """A closed form in `placeholders(1)` with numbers for parameters. A lower score is better.

    The placeholder stands for the argument less `origin`.
    """

    kind: str
    expression: sympy.Expr
    misfit: float
    complexity: float
    score: float
    origin: float = 0.0

    def differs_from(self, other: "RankedForm", at: np.ndarray) -> bool:
        """Whether the two differ at these points by more than a constant and a negligible share."""
        first, second = (value_of(f.expression, {placeholders(1)[0]: at - f.origin}) for f in (self, other))
        is_finite = np.isfinite([first, second]).all()
        return bool(is_finite and np.std(first - second) > NEGLIGIBLE_SHARE * np.std(first))


def _curve_directions(estimate: Estimate, term: int) -> np.ndarray:
    """(P, parameters): the coefficients for each parameter of a curve, also those that other terms share."""
    dictionary = estimate.dictionary
    columns = dictionary.curves[term].columns(dictionary.size)
    return on_the_right(dictionary, term, columns, estimate.moments.gram)


def _transfer(
    estimate: Estimate, term: int, marginal: Marginal, is_positive: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A grid over the range of a curve's argument, and the map from values on it to coefficients."""
    dictionary, curve = estimate.dictionary, estimate.dictionary.curves[term]
    breaks, blur = curve.basis.lines[0].breaks, curve.blur[0]
    if dictionary.terms[term].parts[0].kernel:
        grid = np.interp(np.linspace(0, 1, CURVE_POINTS), np.linspace(0, 1, len(breaks)), breaks)
        weights = np.ones(CURVE_POINTS)
    else:
        margin = min(blur, (breaks[-1] - breaks[0]) / 4)
        low, high = breaks[0] + margin, breaks[-1] - margin
        grid = np.linspace(
            high / CURVE_POINTS if is_positive and low <= 0 < high else low, high, CURVE_POINTS
        )
        edges = np.linspace(grid[0], grid[-1], len(breaks))
        shares = marginal.shares(edges)
        density = np.interp(grid, (edges[1:] + edges[:-1]) / 2, shares / (shares.mean() or 1.0))
        weights = np.sqrt(density + LEAST_DENSITY)
    design = curve.functions([grid]) * weights[:, None]
    penalty = np.diag(np.sqrt(PROJECTION_SMOOTHING * curve.roughness))
    targets = np.vstack([np.diag(weights), np.zeros((len(penalty), len(grid)))])
    return grid, _curve_directions(estimate, term) @ scaled_lstsq(np.vstack([design, penalty]), targets)


def _misfit_of_curve(estimate: Estimate, term: int, support: Support) -> tuple[np.ndarray, np.ndarray]:
    """|matrix @ c - target|**2 is the misfit of the curve's coefficients c, with the rest refitted."""
    dictionary = estimate.dictionary
    # A formula's projection misses about as much as the spline does, which must not favour a longer one.
    matrix = estimate.moments.whitened(UNSEEN_DISCREPANCY * estimate.lack_of_fit).matrix[:, : dictionary.size]
    others = Support(
        tuple(atom for atom in support.atoms if dictionary.atoms[atom].term != term),
        {key: count for key, count in support.curves.items() if key != term},
    )
    matrix = project_out(matrix @ estimate.prior.directions(others), matrix)
    # What no curve could change is the same for every form, and is left out.
    reach = orthonormal(matrix @ _curve_directions(estimate, term))
    return reach.T @ matrix, -reach.T @ matrix @ estimate.prior.fixed


def _in_placeholder(form: Form) -> sympy.Expr:
    return form.expression.xreplace({ARGUMENT: placeholders(1)[0]})


def _as_formula(form: Form, term: int, grid: np.ndarray, transfer: np.ndarray, origin: float) -> Formula:
    """The shape of a fitted form, linearised about its parameters."""
    parameters, point = tuple(form.values), np.array(list(form.values.values()))
    expression = _in_placeholder(form)
    return Formula(term, transfer, form.name, expression, parameters, point, grid, transfer, origin).about(
        point
    )


def declared_formula(
    estimate: Estimate, term: int, formula: sympy.Expr, marginal: Marginal
) -> Formula | None:
    """Fit a formula of the ansatz. All constants take part, as the curve may have stood in for some."""
    dictionary, (argument,) = estimate.dictionary, placeholders(1)
    constants = whole_support(dictionary).atoms
    support = Support(tuple(sorted({*estimate.support.atoms, *constants})), estimate.support.curves)
    matrix, target = _misfit_of_curve(estimate, term, support)
    # Noise takes a density below zero, where its powers and its logarithm have no value.
    roots = [power for power in formula.atoms(sympy.Pow) if not power.exp.is_Integer]
    is_positive = any(
        node.args[0].has(argument) and not node.args[0].is_Add for node in (*roots, *formula.atoms(sympy.log))
    )
    grid, transfer = _transfer(estimate, term, marginal, is_positive)
    if not (form := fitted_template(grid, matrix @ transfer, target, formula.xreplace({argument: ARGUMENT}))):
        return None
    return _as_formula(replace(form, name="declared"), term, grid, transfer, 0.0)


def best_formula(
    estimate: Estimate, term: int, support: Support, templates: Sequence[sympy.Expr], marginal: Marginal
) -> tuple[Formula | None, list[RankedForm]]:
    """A formula, if one is better than the polynomial or spline in `support`, and all forms by rank."""
    matrix, target = _misfit_of_curve(estimate, term, support)
    grid, transfer = _transfer(estimate, term, marginal)
    powers = tuple(atom for atom in support.atoms if estimate.dictionary.atoms[atom].term == term)
    directions = estimate.prior.directions(Support(powers, {} if powers else {term: support.curves[term]}))
    size, penalty = directions.shape[1], parameter_cost(estimate.dictionary)
    theta = penalised_fit(matrix @ directions, -target, [np.zeros(size)]).mean
    misfit = float(np.sum((matrix @ directions @ theta - target) ** 2))
    score = misfit + penalty * size
    ceiling = score + 2 * penalty if powers else np.inf

    def fits_like_spline(form: Form) -> bool:
        return form.misfit < misfit + penalty + largest_misfit(size - len(form.values), RIVAL_LEVEL)

    forms: list[tuple[Form, float]] = []
    (centre,) = estimate.dictionary.origins_of_arguments(term, estimate.dictionary.centres)
    # Far from zero, most forms need an origin amid the data. Arrhenius' law or a template needs the true one.
    is_zero_in_reach = np.ptp(grid) > NARROW_FIELD * abs(centre) or bool(templates)
    for origin in dict.fromkeys([centre, 0.0] if is_zero_in_reach else [centre]):
        surcharge = STRONG_EVIDENCE if origin and is_zero_in_reach else 0.0
        fitted = rank_forms(
            grid - origin,
            matrix @ transfer,
            target,
            penalty=penalty,
            templates=() if origin else templates,
            ceiling=ceiling,
        )
        forms += [(replace(form, score=form.score + surcharge), origin) for form in fitted]
    if any(sum(part.outer) > 1 for part in estimate.dictionary.terms[term].parts):
        # The second derivative of a kink is a delta function, which no simulation can follow.
        forms = [(form, origin) for form, origin in forms if not form.expression.has(*_KINKS)]
    forms.sort(key=lambda pair: pair[0].score)
    ranked = [
        RankedForm(f.name, _in_placeholder(f).xreplace(f.values), f.misfit, f.complexity, f.score, origin)
        for f, origin in forms
    ]
    if powers:
        (polynomial,) = polynomials(estimate, powers)
        degree, origins = max(polynomial.exponents)[0], np.count_nonzero(polynomial.origins)
        size, score = size + origins, score + penalty * origins
        if degree > COMMON_DEGREE:
            score += penalty * (degree - COMMON_DEGREE) / 2
        elif derivatives_in(*estimate.dictionary.terms[term].parts[0].arguments):
            score -= STRONG_EVIDENCE
        expression = polynomial.expression("", list(map(sympy.Float, theta)), theta)
        ranked.append(RankedForm("polynomial", expression, misfit, size, score, *polynomial.origins))
        ranked.sort(key=lambda form: form.score)
        better = [(form, origin) for form, origin in forms if form.score < score]
    else:
        better = [(form, origin) for form, origin in forms if fits_like_spline(form)]
    if not better:
        return None, ranked
    best, origin = better[0]
    return _as_formula(best, term, grid, transfer, origin), ranked
