"""The symbolic fit: each kept curve gets its closed form, and all parameters are refitted jointly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from symid.inference.choices import COMMON_DEGREE, MAX_ITERATIONS, MAX_ROUNDS, ROUGH_SHARE, STRONG_EVIDENCE
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.formulas import RankedForm, best_formula, declared_formula
from symid.inference.law import Law
from symid.inference.moments import Coverage
from symid.inference.posterior import OtherForm
from symid.inference.prior import FreeCurve, Support
from symid.inference.shapes import Formula, Spline, shapes_of
from symid.symbolic.flux_form import lower
from symid.symbolic.limits import MAX_POWER

# Users' own formulas, by the name of their curve. Those under None are for all curves.
TemplatesByCurve = Mapping[str | None, Sequence[sympy.Expr]]

# A declared formula approaches its joint fit in steps, each this share of the way.
STEP_SHARE = 0.4
# A step may bend a formula from its linearisation by this share of its range. More is a pole or a runaway.
LINEARISATION_ERROR = 0.05


class SymbolicFit(NamedTuple):
    """The law, whose estimate knows its formulas, and the ranked forms of each curve by its term."""

    law: Law
    forms: dict[int, list[RankedForm]]


def _local_parts_of_kernels(estimate: Estimate) -> list[int]:
    """The atoms that equal the operand of a kept kernel. They take up any spike of the kernel."""
    dictionary = estimate.dictionary
    curves = [dictionary.terms[term].parts for term in estimate.prior.free_curves(estimate.support)]
    kernels = [parts for parts in curves if parts[0].kernel and parts[0].multiplier == 1]
    operands = [[piece[:3] for piece in lower(parts)] for parts in kernels]
    return [
        index
        for index, atom in enumerate(dictionary.atoms)
        if dictionary.selectable_atoms[index]
        and atom.term not in estimate.support.curves
        and [piece[:3] for piece in dictionary.pieces_of(atom.column)] in operands
    ]


def _doubtful_slopes(estimate: Estimate, coverage: Coverage) -> list[int]:
    """The linear parts of declared curves that a faint fit keeps, as dropping them would bias the rest."""
    atoms, kept = estimate.dictionary.atoms, estimate.support.atoms
    terms = {atoms[atom].term for atom in kept}
    slopes = [
        i for i, atom in enumerate(atoms) if atom.term in terms and atom.exponents == (1,) and i not in kept
    ]
    is_declared = estimate.dictionary.library.declared
    return slopes if is_declared and slopes and Diagnostics(estimate, coverage).is_faint else []


def _is_rough(estimate: Estimate) -> bool:
    """Whether a polynomial law fits so roughly that a formula would only mimic its misfit, as with a kink."""
    return not estimate.support.curves and estimate.lack_of_fit > ROUGH_SHARE**2 * estimate.moments.signal


def _is_worth_a_search(estimate: Estimate, term: int, has_templates: bool) -> bool:
    atoms = estimate.dictionary.atoms
    if estimate.dictionary.terms[term].transforms_lhs:
        return False
    if not (has_templates or estimate.dictionary.library.declared) and _is_rough(estimate):
        return False
    powers = [atoms[atom].exponents for atom in estimate.support.atoms if atoms[atom].term == term]
    return has_templates or len(powers) != 1 or powers[0][0] > COMMON_DEGREE


def _without_shared_powers(estimate: Estimate, term: int, support: Support) -> Support:
    """Low powers of a free curve times a field belong to plain terms, but its formula replaces them."""
    dictionary = estimate.dictionary
    if not (dictionary.terms[term].is_anchored and term in support.curves):
        return support
    shared = {power.column for power in dictionary.curves[term].powers}
    return replace(support, atoms=tuple(a for a in support.atoms if dictionary.atoms[a].column not in shared))


def _with_formula(estimate: Estimate, formula: Formula) -> Estimate:
    """Put a formula in the place of its curve, and select the other terms anew.

    Some of them may only have patched a polynomial, and others may now stand out.
    """
    old, size = estimate.prior, len(formula.point)
    powers = old.curves[formula.term].atoms
    curves = {**old.curves, formula.term: FreeCurve(formula.directions, np.zeros(size), powers, 0.0)}
    settled = {**old.settled, formula.term: size}
    prior = replace(old, fixed=old.fixed + formula.offset, curves=curves, settled=settled)
    start = Support(tuple(atom for atom in estimate.support.atoms if atom not in powers), settled)
    changed = Estimate(estimate.moments, prior, start, estimate.lack_of_fit)
    return replace(changed, support=changed.proposal)


def _is_runaway(changed: Estimate, estimate: Estimate) -> bool:
    """Whether a formula wins only by huge values where there is next to no data."""
    before, after = (fit.moments.predicts(fit.coefficients) for fit in (estimate, changed))
    return before and not after


def _is_near(law: Law) -> bool:
    """Whether each formula, once refitted, is still the curve that its linearisation promised."""
    for shape in (shape for shape in law.shapes if isinstance(shape, Formula)):
        grid, theta = [shape.grid], law.theta(shape)
        # A saved law with a higher power could not be read.
        exponents = {power.exp for power in shape.formula.atoms(sympy.Pow)}
        if any(
            p in exponents and abs(value) > MAX_POWER
            for p, value in zip(shape.parameters, theta, strict=True)
        ):
            return False
        promised = shape.values(grid, shape.point) + shape.jacobian(grid) @ (theta - shape.point)
        if not np.abs(shape.values(grid, theta) - promised).max() <= LINEARISATION_ERROR * np.ptp(promised):
            return False
    return True


def _relinearised(law: Law, share: float) -> Law:
    """Linearise each formula anew, this share of the way to its fitted parameters."""

    def moved(formula: Formula) -> Formula:
        return formula.about((1 - share) * formula.point + share * law.theta(formula))

    return Law(law.estimate, [moved(shape) if isinstance(shape, Formula) else shape for shape in law.shapes])


def _approached(law: Law) -> Law:
    """Take damped Gauss-Newton steps, as limits and shared constants may hold a formula far from its fit."""
    for _ in range(MAX_ITERATIONS):
        if _is_near(law):
            break
        law = _relinearised(law, STEP_SHARE)
    return law


def symbolic_fit(
    estimate: Estimate, coverage: Coverage, templates: TemplatesByCurve, kept: tuple[int, ...]
) -> SymbolicFit:
    """Give each kept curve its best closed form, and refit all parameters by Gauss-Newton.

    The atoms `kept` stay whatever their evidence. If the refit diverges, the law has no formulas.
    """

    def present() -> Support:
        spared = {*kept, *_local_parts_of_kernels(estimate), *_doubtful_slopes(estimate, coverage)}
        return Support(tuple(sorted(spared.union(estimate.support.atoms))), estimate.support.curves)

    without_formulas = Law(estimate, shapes_of(estimate, present()))
    formulas: dict[int, Formula] = {}
    dictionary, forms = estimate.dictionary, {}
    for term, marginal in coverage.marginals.items():
        if term not in estimate.kept_terms:
            continue
        name = dictionary.terms[term].name
        suggested = [*templates.get(None, ()), *templates.get(name, ())]
        if declared := dictionary.library.constants.formulas.get(name):
            if formula := declared_formula(estimate, term, declared.formula, marginal):
                formulas[term], estimate = formula, _with_formula(estimate, formula)
        elif _is_worth_a_search(estimate, term, bool(suggested)):
            formula, forms[term] = best_formula(
                estimate, term, _without_shared_powers(estimate, term, present()), suggested, marginal
            )
            if formula is not None and not _is_runaway(changed := _with_formula(estimate, formula), estimate):
                formulas[term], estimate = formula, changed
    first = [formulas.get(shape.term, shape) for shape in shapes_of(estimate, present())]
    law = Law(estimate, first)
    if any(formula.kind == "declared" for formula in formulas.values()):
        law = _approached(law)
    for _ in range(MAX_ROUNDS if formulas else 0):
        if not _is_near(law):
            break
        law = _relinearised(law, 1.0)
    if not _is_near(law):
        # The refit ran off along a direction that the data hardly settles. The formulas stay as ranked.
        law = Law(estimate, first, estimate.for_selection)
    return SymbolicFit(law if _is_near(law) else without_formulas, forms)


def rival_forms(fit: SymbolicFit, coverage: Coverage) -> list[OtherForm]:
    """Other closed forms of the kept curves that score nearly as well."""
    rivals = []
    for shape in fit.law.shapes:
        if isinstance(shape, Spline) or not fit.forms.get(shape.term):
            continue
        best, *others = fit.forms[shape.term]
        rivals += [
            OtherForm(form.score - best.score, shape.term, form)
            for form in others
            # A form with one more parameter often holds the best one as a special case, and is no rival.
            if form.complexity < best.complexity + 1
            and form.score < best.score + STRONG_EVIDENCE
            and form.differs_from(best, coverage.marginals[shape.term].supported_points())
        ]
    return rivals
