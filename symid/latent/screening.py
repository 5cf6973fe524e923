"""Which laws are worth a field of their own, and their fit in two passes.

Each proposal is first assimilated under a loose law, which takes few steps. Only those that can still win are
then assimilated under the strict one.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from symid.inference.choices import MANY_PARAMETERS, STRONG_EVIDENCE
from symid.inference.nomination import Proposal, proposal_of, simple_proposals
from symid.inference.prior import Support
from symid.inference.rivals import nearby_supports
from symid.latent import tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.continuation import loose_steps, simplest_first
from symid.latent.design import SPARE_WORK, work_of
from symid.latent.field import WARM_STEPS
from symid.progress import with_bar
from symid.symbolic.library import Library

# A round takes as many proposals as the spare work allows, within this range.
PROPOSALS = (5, 16)
# A law of more free curves, like one of many terms, is a black box and not worth a fit.
MOST_CURVES = 2
# So many go on to the strict law, if their loose score is within this of the leader's, plus its lack of fit.
SURVIVORS, SURVIVAL_MARGIN = 3, 25.0


def is_readable(support: Support, library: Library) -> bool:
    is_short = len(support.atoms) <= MANY_PARAMETERS * len(library.lhs) and len(support.curves) <= MOST_CURVES
    return library.declared or is_short


def proposals_near(best: LatentCandidate) -> Iterator[Proposal]:
    """Yield the supports that the misfit favours about `best`, the likeliest first.

    A false term keeps noise alive until the strict law needs it, so a loose law proposes too.
    """
    estimates = best.estimate, best.estimate_under(tuning.at_stage(best.field, -1))
    if not is_readable(best.support, best.dictionary.library):
        yield from simplest_first(best.prior, chain.from_iterable(map(simple_proposals, estimates)))
        return
    yield from (proposal_of(estimate, estimate.proposal) for estimate in estimates)
    # Each step is dear with a hidden field, and its law was declared: only near ones are worth a fit.
    simple = [] if best.field.problem.hidden else simplest_first(best.prior, simple_proposals(estimates[1]))
    yield from (proposal for proposal in simple if best.prior.cost_of(proposal.support) < best.cost)
    near = [(other.score - e.scored.score, e, other) for e in estimates for other in nearby_supports(e)]
    for handicap, estimate, support in sorted(near, key=lambda entry: entry[0]):
        if handicap < 2 * STRONG_EVIDENCE:
            yield proposal_of(estimate, support)


def fit_strictly(loose: LatentCandidate, steps: int = WARM_STEPS) -> LatentCandidate:
    strict = loose.refit(tuning.strict(loose.field), steps)
    return replace(strict, is_pilot=False, proposals=(), selected_under=strict.field.weights)


def _is_respelling(support: Support, near: LatentCandidate) -> bool:
    """Whether a support has the summands and the size of a fitted candidate, at no lower cost."""
    prior, known = near.prior, near.support
    if near.is_pilot or support.curves or known.curves or not 0 < support.size == known.size:
        return False
    is_same = near.diagnostics.summands(support.atoms) == near.diagnostics.summands(known.atoms)
    return is_same and prior.cost_of(support) >= prior.cost_of(known)


def _survivors(proposals: Iterable[Proposal], near: LatentCandidate) -> list[LatentCandidate]:
    """Fit the proposals under a loose law, and return the few that can compete with `near`."""
    field, loose = tuning.at_stage(near.field, -1), []
    room = np.clip(SPARE_WORK / work_of(field.problem, [run.grid for run in field.runs]), *PROPOSALS)
    fresh = [p for p in islice(proposals, int(np.ceil(room))) if not _is_respelling(p.support, near)]
    offspring = replace(near, generation=near.generation + 1, is_calibrated=False, grid_errors=None)
    fresh = fresh and [near.as_proposal, *fresh]
    # disable=None shows the count only in a terminal.
    for support, coefficients in with_bar(fresh, "Fitting laws"):
        guess = near.assimilation._replace(coefficients=coefficients)
        start = replace(offspring, support=support, assimilation=guess)
        with suppress(np.linalg.LinAlgError):
            loose.append(start.refit(field, loose_steps(field)))
    if not loose:
        return []
    loose.sort(key=lambda candidate: candidate.score)
    limit = loose[0].score + SURVIVAL_MARGIN + max(loose[0].assimilation.misfit - field.counts.sum(), 0)
    if near.is_pilot:
        return [candidate for candidate in loose if candidate.score < limit][:SURVIVORS]
    # A law that leads only while it is loose must not shut out those that beat the best so far.
    limit = max([limit, *(candidate.score for candidate in loose if candidate.support == near.support)])
    return [other for other in loose if other.support != near.support and other.score < limit][:SURVIVORS]


def screen_candidates(proposals: Iterable[Proposal], near: LatentCandidate) -> list[LatentCandidate]:
    """The strict fits of the proposals that can compete with `near`."""
    fits = []
    for loose in _survivors(proposals, near):
        with suppress(np.linalg.LinAlgError):
            strict = fit_strictly(loose)
            # A fit that has not converged may owe its lead to one lucky linearisation, so it starts anew.
            if not (near.is_pilot or strict.assimilation.is_converged) and near.handicap_of(strict) < 0:
                strict = strict.refit(strict.field, WARM_STEPS)
            fits.append(strict)
    return fits
