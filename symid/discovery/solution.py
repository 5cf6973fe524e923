"""From the outcome of a search to a posterior: the law on all the data, with its rivals and its tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symid.discovery.search import Selection
from symid.evidence.source import Candidate, Evidence, Source
from symid.inference.choices import CHANCE_MARGIN, STRONG_EVIDENCE
from symid.inference.closed_forms import TemplatesByCurve, rival_forms, symbolic_fit
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.law import Law
from symid.inference.omissions import omission_chances
from symid.inference.posterior import OtherTerms, Posterior
from symid.inference.rivals import RivalSearch
from symid.inference.shapes import shapes_of
from symid.symbolic.library import Library
from symid.weakform.iterated_gmm import GmmCandidate
from symid.weakform.source import WeakForm


@dataclass(frozen=True)
class Solution:
    """The `posterior` of one library, its final `evidence`, and the `candidate` that won the search.

    `first_unexplained` is the share that its best law left before any change of design.
    """

    candidate: Candidate
    evidence: Evidence
    posterior: Posterior
    first_unexplained: float = 1.0

    @property
    def library(self) -> Library:
        return self.posterior.estimate.dictionary.library


def _law_of(estimate: Estimate) -> Law:
    return Law(estimate, shapes_of(estimate, estimate.support))


def _linearised_rivals(evidence: Evidence, diagnostics: Diagnostics) -> list[OtherTerms]:
    search, estimate = RivalSearch(diagnostics), diagnostics.estimate
    while supports := search.pending():
        search.settle(list(map(estimate.with_moments, evidence.reweighted(estimate, supports), supports)))
    return search.rivals


def _assess(evidence: Evidence, law: Law, diagnostics: Diagnostics) -> Posterior:
    """Only a law that leaves nothing but noise is worth a search for rivals and for omitted variables."""
    checks = list(evidence.checks(diagnostics))
    if not diagnostics.is_adequate:
        return Posterior(law, diagnostics, source_checks=checks)
    variables = evidence.omitted_variables(diagnostics.estimate)
    omissions = omission_chances(diagnostics.estimate, variables) if variables else None
    return Posterior(law, diagnostics, _linearised_rivals(evidence, diagnostics), {}, checks, omissions)


def _with_fitted_rivals(posterior: Posterior, selection: Selection) -> Posterior:
    """A support that had a fit of its own is a rival by that fit, and not by the linearised misfit."""
    winner, diagnostics = selection.winner, posterior.diagnostics
    if not diagnostics.is_adequate or winner.prior is not posterior.estimate.prior:
        return posterior
    rivals = [r for r in posterior.rivals if isinstance(r, OtherTerms) and r.support not in selection.tried]
    present = diagnostics.summands(winner.support.atoms)
    for other in selection.fitted:
        summands = diagnostics.summands(other.support.atoms)
        is_other = summands != present and other.support.curves.keys() == winner.support.curves.keys()
        if (
            is_other
            and (handicap := winner.handicap_of(other) + CHANCE_MARGIN * (summands > present))
            < STRONG_EVIDENCE
        ):
            rivals.append(OtherTerms(handicap, other.support))
    return replace(posterior, rivals=sorted(rivals, key=lambda rival: rival.handicap))


def solution_of(source: Source, selection: Selection, evidence: Evidence, estimate: Estimate) -> Solution:
    """With the rivals and the tests of a law that was taken to all the data."""
    posterior = _assess(evidence, _law_of(estimate), evidence.diagnose(estimate))
    posterior = posterior if source.is_linear else _with_fitted_rivals(posterior, selection)
    return Solution(selection.best, evidence, posterior, selection.first_unexplained)


def complete_solutions(source: Source, selections: Sequence[Selection]) -> list[Solution]:
    """Take each law to all the data, which is read once for them all."""
    completed = source.complete([selection.best for selection in selections]) if selections else []
    return [solution_of(source, s, *pair) for s, pair in zip(selections, completed, strict=True)]


def fitted_with_same_terms(solutions: Sequence[Solution], source: WeakForm) -> list[Solution]:
    """The same terms, fitted to the samples of another source under its design, with no search or rivals."""
    design = source.design([solution.library for solution in solutions])
    estimates = (solution.posterior.estimate for solution in solutions)
    candidates = [GmmCandidate(design, design.reweight(estimate, estimate.support)) for estimate in estimates]
    return [
        Solution(candidate, evidence, Posterior(_law_of(estimate), evidence.diagnose(estimate)))
        for candidate, (evidence, estimate) in zip(candidates, source.complete(candidates), strict=True)
    ]


def in_closed_form(solution: Solution, templates: TemplatesByCurve, kept: tuple[int, ...]) -> Posterior:
    """The posterior with a closed form for each curve. The atoms `kept` stay whatever their evidence."""
    posterior = solution.posterior
    fit = symbolic_fit(posterior.estimate, posterior.diagnostics.coverage, templates, kept)
    if fit.law.estimate is not posterior.estimate:
        others = [rival for rival in posterior.rivals if not isinstance(rival, OtherTerms)]
        posterior = _assess(
            solution.evidence, fit.law, replace(posterior.diagnostics, estimate=fit.law.estimate)
        )
        posterior = replace(posterior, rivals=[*posterior.rivals, *others])
    forms = rival_forms(fit, posterior.diagnostics.coverage) if posterior.diagnostics.is_adequate else []
    return replace(posterior, law=fit.law, rivals=[*posterior.rivals, *forms], forms=fit.forms)
