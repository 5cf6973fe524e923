"""Gives each kept curve its simplest adequate closed form.

A formula is judged through its projection on the curve's splines, so no pass over the data is needed,
and the correction for noise in the argument carries over.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from symid.ansatz.terms import placeholders
from symid.assembly.integrands import plain_value
from symid.assembly.lowering import lower
from symid.forms import ARGUMENT, Form, rank_forms
from symid.regression.selection import Choice
from symid.regression.subsets import SubsetSearch, orthonormal
from symid.workflow.candidates import directions, parameter_cost
from symid.workflow.estimation import UNSEEN_ERROR, Estimate
from symid.workflow.law import Law
from symid.workflow.shapes import Formula, Polynomial, Shape, Spline, polynomials, shapes_of

# Five points or more for each spline.
GRID_POINTS = 220
# The projection follows the data's density, but no part of the range counts less than this share of the mean.
LEAST_DENSITY = 0.05
# Just enough smoothing to settle splines that lie beyond the grid.
PROJECTION_SMOOTHING = 1e-9
# Polynomials up to this degree are the commonest laws: a formula must beat one by this much chi-square.
COMMON_DEGREE, POLYNOMIAL_HEAD_START = 3, 6.0
# A formula is adequate if its misfit is within this many deviations of what its fewer parameters explain.
ADEQUACY_DEVIATIONS = 3.5
# The formula is already fitted when the joint refit starts, so Gauss-Newton converges at once.
REFITS = 2


@dataclass(frozen=True)
class Alternative:
    """A closed form in `placeholders(1)` with numbers for parameters. A lower score is better."""

    kind: str
    expression: sympy.Expr
    misfit: float
    complexity: float
    score: float

    def differs_from(self, other: "Alternative", at: np.ndarray, share: float) -> bool:
        own, theirs = (plain_value(form.expression, {placeholders(1)[0]: at}) for form in (self, other))
        return bool(np.std(own - theirs) > share * np.std(own))


def _transfer(estimate: Estimate, term: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid over the range of a curve's argument, and the map from values on it to coefficients."""
    layout, curve = estimate.layout, estimate.layout.curves[term]
    line, blur, parts = curve.basis.lines[0], curve.blur[0], layout.terms[term].parts
    if parts[0].kernel:
        grid = np.interp(np.linspace(0, 1, GRID_POINTS), np.linspace(0, 1, len(line.breaks)), line.breaks)
        weights = np.ones(GRID_POINTS)
    else:
        sample = np.concatenate([estimate.survey.sample(part.arguments[0]).real for part in parts])
        margin = min(blur, (line.breaks[-1] - line.breaks[0]) / 4)
        grid = np.linspace(line.breaks[0] + margin, line.breaks[-1] - margin, GRID_POINTS)
        counts, edges = np.histogram(sample, len(line.breaks) - 1, (grid[0], grid[-1]))
        weights = np.sqrt(
            np.interp(grid, (edges[1:] + edges[:-1]) / 2, counts / max(counts.mean(), 1)) + LEAST_DENSITY
        )
    design = curve.law([grid]) * weights[:, None]
    norms = np.maximum(np.linalg.norm(design, axis=0), np.finfo(float).tiny)
    penalty = np.diag(np.sqrt(PROJECTION_SMOOTHING * curve.roughness))
    parameters = (
        np.linalg.pinv(np.vstack([design, penalty]) / norms)[:, :GRID_POINTS] * weights / norms[:, None]
    )
    return grid, directions(layout, term, curve.columns(layout.size), estimate.gram) @ parameters


def _is_worth_a_search(shape: Shape, estimate: Estimate, has_templates: bool) -> bool:
    term = estimate.layout.terms[shape.term]
    if term.arity != 1 or term.transforms_lhs:
        return False
    is_simplest = (
        isinstance(shape, Polynomial) and len(shape.exponents) == 1 and shape.exponents[0][0] <= COMMON_DEGREE
    )
    return has_templates or not is_simplest


def _linearised(formula: Formula, point: np.ndarray) -> Formula:
    moved = replace(formula, point=point)
    return replace(moved, directions=moved.transfer @ moved.jacobian([moved.grid]))


def _in_placeholder(form: Form) -> sympy.Expr:
    return form.expression.xreplace({ARGUMENT: placeholders(1)[0]})


def _closed(
    estimate: Estimate, shape: Shape, others: list[Shape], templates: Sequence[sympy.Expr]
) -> tuple[Shape, list[Alternative]]:
    """The best shape for one curve while the others are refitted freely, and its ranked alternatives."""
    # A formula's projection misses about as much as the spline does, and that must not favour a longer formula.
    matrix = estimate.evidence(UNSEEN_ERROR * estimate.excess(estimate.chosen)).matrix[
        :, : estimate.layout.size
    ]
    counts = estimate.choice.curves
    free = [o.directions[:, : counts.get(o.term)] if isinstance(o, Spline) else o.directions for o in others]
    basis = orthonormal(matrix @ np.hstack([np.zeros((matrix.shape[1], 0)), *free]))
    matrix = matrix - basis @ (basis.T @ matrix)
    target = -matrix @ (estimate.layout.fixed + sum(other.offset for other in others))
    grid, transfer = _transfer(estimate, shape.term)
    reach = orthonormal(
        matrix
        @ directions(
            estimate.layout,
            shape.term,
            estimate.layout.curves[shape.term].columns(matrix.shape[1]),
            estimate.gram,
        )
    )
    beyond = float(target @ target - np.sum((reach.T @ target) ** 2))

    own = shape.directions[:, : counts.get(shape.term)]
    theta = np.linalg.lstsq(matrix @ own / np.linalg.norm(matrix @ own, axis=0), target)[0] / np.linalg.norm(
        matrix @ own, axis=0
    )
    misfit, size = float(np.sum((matrix @ own @ theta - target) ** 2)) - beyond, own.shape[1]
    penalty = parameter_cost(estimate.layout)
    score = misfit + penalty * size
    ceiling = score + penalty if isinstance(shape, Polynomial) else np.inf
    forms = rank_forms(
        grid,
        reach.T @ matrix @ transfer,
        reach.T @ target,
        penalty=penalty,
        templates=templates,
        ceiling=ceiling,
    )
    if any(sum(part.outer) > 1 for part in estimate.layout.terms[shape.term].parts):
        # The second derivative of a kink is a delta function, which no simulation can follow.
        forms = [
            form
            for form in forms
            if not form.expression.has(sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise)
        ]
    ranked = [
        Alternative(
            f.name, _in_placeholder(f).xreplace(f.values), f.misfit + beyond, f.complexity, f.score + beyond
        )
        for f in forms
    ]
    if isinstance(shape, Polynomial):
        degree = max(shape.exponents)[0]
        score += penalty * (degree - COMMON_DEGREE) / 2 if degree > COMMON_DEGREE else -POLYNOMIAL_HEAD_START
        polynomial = shape.expression("", list(map(sympy.Float, theta)), theta)
        ranked.append(Alternative("polynomial", polynomial, misfit + beyond, size, score + beyond))
        better = [form for form in forms if form.score < score]
    else:
        spare = [max(size - len(form.values), 1) for form in forms]
        better = [
            f
            for f, n in zip(forms, spare, strict=True)
            if f.misfit - misfit < n + ADEQUACY_DEVIATIONS * np.sqrt(2 * n) + penalty
        ]
    ranked.sort(key=lambda alternative: alternative.score)
    if not better:
        return shape, ranked
    best = better[0]
    point = np.array(list(best.values.values()))
    formula = Formula(
        shape.term, own, best.name, _in_placeholder(best), tuple(best.values), point, grid, transfer
    )
    return _linearised(formula, point), ranked


def _reselected(
    estimate: Estimate, shapes: list[Shape], atoms: tuple[int, ...], kept: tuple[int, ...]
) -> list[Shape]:
    """A formula may make up for atoms that were chosen to patch a polynomial, or leave room for new ones."""
    layout = estimate.layout
    matrix = estimate.evidence(UNSEEN_ERROR * estimate.excess(estimate.chosen)).matrix[:, : layout.size]
    curves = [shape for shape in shapes if not isinstance(shape, Polynomial)]
    allowed = estimate.inside[0] & ~np.isin(
        [atom.term for atom in layout.atoms], [shape.term for shape in curves]
    )
    forced = [
        s.directions[:, : estimate.choice.curves.get(s.term)] if isinstance(s, Spline) else s.directions
        for s in curves
    ]
    target = matrix @ (layout.fixed + sum(shape.offset for shape in curves))
    search = SubsetSearch(
        matrix @ estimate.candidates.atoms, target, estimate.candidates.costs, matrix @ np.hstack(forced)
    )
    chosen = search.polish(tuple(atom for atom in atoms if allowed[atom]), allowed)
    return sorted(
        [*polynomials(estimate, tuple(sorted({*chosen, *kept}))), *curves], key=lambda shape: shape.term
    )


def _local_parts_of_kernels(estimate: Estimate) -> list[int]:
    """A spike in a kernel acts like its operand alone. If the ansatz has that term, it owns the spike."""
    layout = estimate.layout
    kernels = [
        layout.terms[term].parts for term in estimate.choice.curves if layout.terms[term].parts[0].kernel
    ]
    operands = [[piece[:3] for piece in lower(parts)] for parts in kernels]
    return [
        index
        for index, atom in enumerate(layout.atoms)
        if estimate.inside[0][index] and atom.term not in estimate.choice.curves
        and [piece[:3] for piece in layout.pieces_of(atom.column)] in operands
    ]  # fmt: skip


def closed_law(
    estimate: Estimate, templates: Mapping[str | None, Sequence[sympy.Expr]], kept: tuple[int, ...]
) -> tuple[Law, dict[int, list[Alternative]]]:
    """The law in closed form, and the ranked forms of each curve. The atoms `kept` stay whatever their evidence.

    `templates` are by the curve's name; those under None apply to every curve.
    """
    atoms = tuple(sorted({*estimate.choice.atoms, *kept, *_local_parts_of_kernels(estimate)}))
    shapes = shapes_of(estimate, Choice(atoms, estimate.choice.curves))
    alternatives = {}
    for index, shape in enumerate(shapes):
        own = [*templates.get(None, ()), *templates.get(estimate.layout.terms[shape.term].name, ())]
        if _is_worth_a_search(shape, estimate, bool(own)):
            shapes[index], alternatives[shape.term] = _closed(
                estimate, shape, shapes[:index] + shapes[index + 1 :], own
            )
    if not any(isinstance(shape, Formula) for shape in shapes):
        return Law(estimate, shapes), alternatives
    law = Law(estimate, _reselected(estimate, shapes, atoms, kept))
    for _ in range(REFITS):
        moved = [_linearised(s, law.theta(s)) if isinstance(s, Formula) else s for s in law.shapes]
        if not all(np.isfinite(shape.offset).all() for shape in moved):
            break
        law = Law(estimate, moved)
    return law, alternatives
