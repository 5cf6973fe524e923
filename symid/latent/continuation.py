"""Continuation in the precision of the law: from a smoothed field to one that nearly obeys a pilot law.

A linearised misfit errs far from its own field, so each stage only proposes laws. See T. van Leeuwen and
F. J. Herrmann, Inverse Problems 32, 015007 (2016), for the penalty method.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.nomination import Proposal, plain_atoms, simple_proposals
from symid.inference.prior import Prior, Support, prior_of
from symid.latent import tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.evidence import LatentEvidence
from symid.latent.field import LOOSE_STEPS, WARM_STEPS, LatentField

# Before this stage the field has hardly felt the law, and its proposals are poor.
FIRST_PROPOSING_STAGE = 2


def loose_steps(field: LatentField) -> int:
    """The steps of Gauss-Newton under a loose law. A hidden field has no samples, and needs more."""
    return WARM_STEPS if field.problem.hidden else LOOSE_STEPS


def simplest_first(prior: Prior, proposals: Iterable[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda proposal: prior.cost_of(proposal.support))


def continue_through_stages(
    starts: Sequence[LatentField], support_in: Callable[[Dictionary], Support], proposes: bool
) -> LatentCandidate:
    """Take a pilot through all stages under one support, and collect the laws that the stages propose.

    Of several `starts`, the one that does best in the first stage goes on.
    """
    steps, firsts, proposals = WARM_STEPS if starts[0].problem.hidden else 1, [], list[Proposal]()
    for field in starts:
        dictionary = LatentEvidence(field).dictionary()
        first = Proposal(support_in(dictionary), dictionary.fixed)
        prior, loosest = prior_of(dictionary, None), tuning.at_stage(field, 0)
        firsts.append(LatentCandidate.of(dictionary, prior, first, loosest, steps))
    pilot = min(firsts, key=lambda candidate: candidate.risk)
    for stage in range(1, len(tuning.STAGES)):
        field = tuning.at_stage(pilot.field, stage)
        if proposes and stage >= FIRST_PROPOSING_STAGE:
            moments = LatentEvidence(field).moments(pilot.dictionary, pilot.assimilation.coefficients)
            proposals = [*simple_proposals(Estimate(moments, pilot.prior)), *proposals]
        pilot = pilot.refit(field, steps)
    proposals = simplest_first(pilot.prior, proposals)
    return replace(pilot, is_pilot=True, proposals=proposals, pilot_excess=pilot.excess)


def calibrate_pilot(pilot: LatentCandidate) -> LatentCandidate:
    """Refit the pilot under the noise and the errors of the probes that its residuals show."""
    steps = loose_steps(pilot.field)
    pilot = pilot.refit(pilot.field.regrid(pilot.field.steps, repaces=True), steps)
    return pilot.calibrate(partial(tuning.at_stage, stage=-1), steps)


def plain_support(dictionary: Dictionary) -> Support:
    """All plain terms at once, so that none is missed for a field that another bent."""
    return Support(tuple(np.flatnonzero(plain_atoms(dictionary)).tolist()))
