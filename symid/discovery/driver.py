"""The iteration between a source of evidence and the inference. Neither calls the other.

The source turns a design and a pilot law into moments. The inference turns moments into a law, which is the
next pilot, and may ask for another design. All of that happens on the pilot tiles. The other tiles are then
added, and the final law, its rivals and its verdict come from the sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from symid.inference.admissibility import behind_identity, of_highest_order
from symid.inference.choices import (
    BLEACHING_COST,
    ILLUMINATION_COST,
    LAWLESS_SHARE,
    ROUGH_SHARE,
    WORTHWHILE_WINDOWS,
)
from symid.inference.closed_forms import TemplatesByCurve, rival_forms, symbolic_fit
from symid.inference.cross_validation import cross_validated
from symid.inference.diagnostics import Diagnostics
from symid.inference.effects import Effect
from symid.inference.estimate import Estimate, best_under_own_weights
from symid.inference.law import Law
from symid.inference.moments import Nuisance
from symid.inference.omissions import likeliest_omission
from symid.inference.origins import about_best_origins
from symid.inference.posterior import OtherTerms, Posterior
from symid.inference.prior import Support
from symid.inference.rivals import RivalSearch
from symid.inference.shapes import shapes_of
from symid.latent.source import LatentSource
from symid.observation.summary import Summary
from symid.stochastic.force import Force
from symid.symbolic.library import Library
from symid.weakform import redesign
from symid.weakform.source import WeakForm, on_all_data

Source = WeakForm | LatentSource

# Of iterated GMM. The first proposal nearly always stands.
MAX_ROUNDS = 4
# The first revision of the noise is made with distorted columns, so a second may be needed.
NOISE_REVISIONS = 2
# The first is made with the terms that were chosen about a poor origin.
ORIGIN_SEARCHES = 2
# So often are terms excluded from a law that cannot be. Each time takes one order, or one term.
EXCLUSIONS = 2
# After so many steps, windows span their axes or single points.
WINDOW_STEPS = 4


@dataclass(frozen=True)
class PilotFit:
    """An estimate from the pilot tiles alone, and the source that made its moments.

    `replaces_ill_posed` says that an ill-posed law fitted better.
    """

    source: WeakForm
    estimate: Estimate
    replaces_ill_posed: bool = False

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            self.estimate, self.source.coverage(self.estimate.moments, self.source.pilot_summary)
        )


@dataclass(frozen=True)
class Solution:
    """The posterior of one library from all the data, which for the weak form `summary` describes.

    `forces` has the random force in each field's equation, if there is one.
    """

    source: Source
    posterior: Posterior
    summary: Summary | None = None
    forces: Mapping[str, Force] = field(default_factory=dict)


def first_estimate(source: WeakForm, library: Library) -> Estimate:
    return Estimate.first(source.moments(source.dictionary(library)))


def reweighed(source: WeakForm, estimate: Estimate, support: Support) -> Estimate:
    return estimate.under(source.moments(estimate.dictionary, estimate.pilot_for(support)), support)


def _iterated_gmm(source: WeakForm, estimate: Estimate) -> PilotFit:
    """Reweigh until a law is the best under its own weights. Of a cycle of laws, take the best."""
    tried: list[Estimate] = []
    for _ in range(MAX_ROUNDS):
        tried.append(estimate := reweighed(source, estimate, estimate.proposal))
        supports = [other.support for other in tried]
        if estimate.proposal in supports:
            tried = tried[supports.index(estimate.proposal) :]
            break
    if estimate.support.curves and estimate.moments.gram.noise.any():
        # A rough curve can bend the weights in its own favour, so the best law without one is tried too.
        sparse = estimate.without_curves(estimate.for_selection, estimate.support)
        other = reweighed(source, estimate, sparse)
        # Projected moments bring no noise that could be bent, and a poor law would only excuse itself.
        if not other.moments.is_projected or other.lack_of_fit <= estimate.lack_of_fit:
            tried.append(other)
    return PilotFit(source, best_under_own_weights(tried))


def iterated(source: WeakForm, estimate: Estimate) -> PilotFit:
    """About other origins the law is shorter, and other terms may then stand out."""
    fit = _iterated_gmm(source, estimate)
    for _ in range(ORIGIN_SEARCHES):
        if (moved := about_best_origins(fit.estimate)) is fit.estimate:
            break
        fit = PilotFit(source, moved) if moved.proposal == moved.support else _iterated_gmm(source, moved)
    return fit


def _refitted(fit: PilotFit, source: WeakForm) -> PilotFit:
    return iterated(source, first_estimate(source, fit.estimate.dictionary.library))


def _with_exact_stencils(fits: list[PilotFit]) -> list[PilotFit]:
    """Data from a finite-difference solver is fitted with that solver's stencils, in every equation."""
    found = {a: n for fit in fits for a, n in redesign.exact_stencils(fit.source, fit.estimate).items()}
    if not found:
        return fits
    sources = {old: redesign.with_stencils(old, found) for old in dict.fromkeys(fit.source for fit in fits)}
    return [_refitted(fit, sources[fit.source]) for fit in fits]


def _with_better_windows(fit: PilotFit) -> PilotFit:
    factor = redesign.window_factor(fit.source, fit.estimate)
    for _ in range(WINDOW_STEPS):
        if factor is None or redesign.window_factor(fit.source, fit.estimate) != factor:
            break
        if (source := redesign.with_windows(fit.source, factor)) is None:
            break
        trial = _refitted(fit, source)
        is_clearer = trial.estimate.z_score > WORTHWHILE_WINDOWS * fit.estimate.z_score
        if not (is_clearer and trial.estimate.moments.predicts(trial.estimate.coefficients)):
            break
        fit = trial
    return fit


def admissible(fit: PilotFit) -> PilotFit:
    """A law that cannot be gives way to the best one without the terms at fault, if that fits too."""
    if fit.estimate.dictionary.library.declared:
        return fit
    first = found = fit.diagnostics
    for _ in range(EXCLUSIONS if found.explains else 0):
        if not (found.identity or found.ill_posed):
            break
        if not (atoms := (behind_identity if found.identity else of_highest_order)(found.estimate)):
            break
        found = Diagnostics(iterated(fit.source, found.estimate.without(atoms)).estimate, first.coverage)
    if found is first or not found.is_adequate or found.identity:
        return fit
    return PilotFit(
        fit.source, found.estimate, replaces_ill_posed=bool(first.ill_posed and not first.identity)
    )


def _with_blur(fit: PilotFit) -> PilotFit:
    if (source := redesign.with_blur(fit.source, fit.estimate)) is None:
        return fit
    estimate = replace(fit.estimate, moments=replace(fit.estimate.moments, is_blurred=True))
    if estimate.proposal != estimate.support:
        estimate = iterated(source, estimate).estimate
    return replace(fit, source=source, estimate=estimate)


def _gain_of_light(estimate: Estimate) -> float:
    """-2 ln of the odds against a movie without the uneven light of these moments, each with its best law."""
    effects, scores = {one.effect for one in estimate.moments.artefacts.values()}, []
    for light in (False, True):
        whitened = estimate.moments.whitened(estimate.lack_of_fit, nuisance=Nuisance(light=light))
        best = estimate.selector(whitened).best(
            estimate.dictionary.selectable_atoms, [], estimate.support.atoms
        )
        scores.append(best.score + whitened.occam)
    return scores[0] - scores[1] - ILLUMINATION_COST - BLEACHING_COST * (Effect.BLEACHING in effects)


def _with_lighting(fit: PilotFit) -> PilotFit:
    if not (sources := redesign.with_lighting(fit.source, fit.estimate)):
        return fit
    sparse = fit.estimate.without_curves(fit.estimate.for_selection, Support())
    estimates = [reweighed(source, fit.estimate, sparse) for source in sources]
    gains = list(map(_gain_of_light, estimates))
    if max(gains) < 0:
        return fit
    best = gains.index(max(gains))
    lit = _with_blur(admissible(iterated(sources[best], estimates[best])))
    return (
        lit
        if lit.estimate.prior.cost_of(lit.estimate.support)
        <= fit.estimate.prior.cost_of(fit.estimate.support)
        else fit
    )


def pilot_fits(source: WeakForm, libraries: Sequence[Library]) -> list[PilotFit]:
    """For each library, the design and the law that suit each other, starting from the source's design."""
    estimates = [first_estimate(source, library) for library in libraries]
    for _ in range(NOISE_REVISIONS):
        if (quieter := redesign.with_less_noise(source, estimates)) is None:
            break
        source, estimates = quieter, [first_estimate(quieter, library) for library in libraries]
    fits = _with_exact_stencils([iterated(source, estimate) for estimate in estimates])
    tuned = [_with_better_windows(fit) for fit in fits]
    if any(new is not old for new, old in zip(tuned, fits, strict=True)):
        fits = _with_exact_stencils(tuned)
    return [_with_lighting(_with_blur(admissible(fit))) for fit in fits]


def with_omissions(source: Source, diagnostics: Diagnostics) -> Diagnostics:
    """Only a law that passes the other tests is worth these."""
    variables = source.omitted_variables(diagnostics.estimate) if diagnostics.is_adequate else None
    cause = variables and likeliest_omission(diagnostics.estimate, variables)
    return replace(diagnostics, omission=cause) if cause != diagnostics.omission else diagnostics


def rival_terms(source: Source, diagnostics: Diagnostics) -> list[OtherTerms]:
    if not diagnostics.is_adequate:
        return []
    search, estimate = RivalSearch(diagnostics), diagnostics.estimate
    while supports := search.pending():
        search.settle(list(map(estimate.under, source.weighed_for(estimate, supports), supports)))
    return search.rivals


def with_terms_that_matter(solution: Solution) -> Solution:
    """Of a built-in law that is only roughly true. Any other solution is returned as it is."""
    source, found = solution.source, solution.posterior.diagnostics
    if not isinstance(source, WeakForm) or not ROUGH_SHARE < found.unexplained <= LAWLESS_SHARE:
        return solution
    estimate = found.estimate
    if any(estimate.dictionary.terms[term].is_source for term in estimate.kept_terms):
        return solution
    estimate = replace(estimate, support=estimate.without_curves(estimate.for_selection, estimate.support))
    estimate = cross_validated(estimate, source.folds(estimate))
    estimate = estimate.under(source.weighed_for(estimate, [estimate.support])[0], estimate.support)
    law, diagnostics = (
        Law(estimate, shapes_of(estimate, estimate.support)),
        Diagnostics(estimate, found.coverage),
    )
    return (
        replace(solution, posterior=Posterior(law, diagnostics, []))
        if diagnostics.is_incomplete
        else solution
    )


def solutions_of(fits: Sequence[PilotFit]) -> list[Solution]:
    """Add the other tiles, in one reading for all libraries, and choose again."""
    if not fits:
        return []
    every, summary = on_all_data([(fit.source, fit.estimate.moments) for fit in fits])
    solutions = []
    for fit, moments in zip(fits, every, strict=True):
        estimate = fit.estimate
        if moments is not estimate.moments:
            whole = about_best_origins(replace(estimate, moments=moments))
            estimate = replace(whole, support=whole.proposal)
        coverage = fit.source.coverage(moments, summary)
        diagnostics = Diagnostics(estimate, coverage, fit.replaces_ill_posed)
        diagnostics = with_omissions(fit.source, diagnostics)
        law = Law(estimate, shapes_of(estimate, estimate.support))
        posterior = Posterior(law, diagnostics, rival_terms(fit.source, diagnostics))
        solutions.append(Solution(fit.source, posterior, summary))
    return solutions


def in_closed_form(solution: Solution, templates: TemplatesByCurve, kept: tuple[int, ...]) -> Posterior:
    """With a closed form for each curve. The atoms `kept` stay whatever their evidence."""
    diagnostics, rivals = solution.posterior.diagnostics, list(solution.posterior.rivals)
    fit = symbolic_fit(diagnostics.estimate, diagnostics.coverage, templates, kept)
    if fit.law.estimate is not diagnostics.estimate:
        diagnostics = with_omissions(solution.source, replace(diagnostics, estimate=fit.law.estimate))
        others = [rival for rival in rivals if not isinstance(rival, OtherTerms)]
        rivals = [*rival_terms(solution.source, diagnostics), *others]
    if diagnostics.is_adequate:
        rivals += rival_forms(fit, diagnostics.coverage)
    return Posterior(fit.law, diagnostics, rivals, fit.forms)
