"""The search for the best law of a latent field.

A linearised misfit errs far from its own field, so it only nominates. Each nominee gets a field of its own
under a loose law, and those that can still win get one under the strict law.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from tqdm import tqdm

from symid.inference.choices import RIVAL_MARGIN
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.nomination import COMPLEXITIES, Nominee, nominee, plain_atoms, simple_nominees
from symid.inference.prior import Prior, Support, prior_of
from symid.inference.rivals import nearby_supports
from symid.latent import tuning
from symid.latent.design import work_of
from symid.latent.field import LatentField
from symid.latent.finalist import Finalist
from symid.latent.source import LatentSource

# Before this stage the field has hardly felt the law, and its nominees are poor.
FIRST_NOMINATING_STAGE = 2
# Of Gauss-Newton: at each stage if a field is hidden, under the loosest law, and under the strict one.
HIDDEN_STEPS, LOOSE_STEPS, STRICT_STEPS = 6, 2, 7
# A round has this much work for its nominees, which is about a second's, but their number stays in this
# range.
ROUND_WORK, NOMINEES = 1.5e8, (5, 16)
ROUNDS = 5
# After this many rounds, a law that is still poor shows that no law is in reach.
HOPEFUL_ROUNDS = 2
# For each equation. A law of more terms, or of more free curves, is a black box and not worth a fit.
MOST_TERMS, MOST_CURVES = 9, 2
# A neighbour is nominated if its linearised score is within this of the best one's.
NOMINATION_MARGIN = 2 * RIVAL_MARGIN
# So many go on to the strict law, if their loose score is within this of the leader's, plus its lack of fit.
FINALISTS, FINAL_MARGIN = 3, 25.0


def loosely_fitted(
    starts: Sequence[LatentField], support_in: Callable[[Dictionary], Support], nominates: bool
) -> tuple[Finalist, list[Nominee]]:
    """Through all stages under one support, and the laws that the stages nominate, from the last stage back.

    Of several `starts`, the one that does best in the first stage goes on.
    """
    steps, firsts, nominees = HIDDEN_STEPS if starts[0].problem.hidden else 1, [], list[Nominee]()
    for field in starts:
        dictionary = LatentSource(field).dictionary()
        first = Nominee(support_in(dictionary), dictionary.fixed)
        firsts.append(
            Finalist.of(dictionary, prior_of(dictionary, None), first, tuning.at_stage(field, 0), steps)
        )
    loose = min(firsts, key=lambda one: one.risk)
    for stage in range(1, len(tuning.STAGES)):
        field = tuning.at_stage(loose.field, stage)
        if nominates and stage >= FIRST_NOMINATING_STAGE:
            moments = LatentSource(field).moments(loose.dictionary, loose.found.coefficients)
            nominees = [*simple_nominees(Estimate(moments, loose.prior)), *nominees]
        loose = loose.refitted(field, steps)
    return loose, _simplest_first(loose.prior, nominees)


def sharpened(loose: Finalist, nominates: bool) -> tuple[Finalist, list[Nominee]]:
    """A loose law under the noise and the errors of the probes that its residuals show, and its nominees."""
    steps, nominees = HIDDEN_STEPS if loose.field.problem.hidden else LOOSE_STEPS, list[Nominee]()
    loose = loose.refitted(loose.field.on_steps(loose.field.steps, repaces=True), steps)
    loose = loose.calibrated(partial(tuning.at_stage, stage=-1), steps)
    for stage in (FIRST_NOMINATING_STAGE, -1) if nominates else ():
        nominees += simple_nominees(loose.estimate_under(tuning.at_stage(loose.field, stage)))
    return loose, _simplest_first(loose.prior, nominees)


def linear_support(dictionary: Dictionary) -> Support:
    """The simplest linear terms. Where the first field is far off, they have fewer local minima."""
    plain = plain_atoms(dictionary, COMPLEXITIES[0])
    pieces = {a: dictionary.pieces_of(dictionary.atoms[a].column) for a in np.flatnonzero(plain).tolist()}
    return Support(tuple(a for a, own in pieces.items() if all(p.integrand.factor.is_Symbol for p in own)))


def plain_support(dictionary: Dictionary) -> Support:
    """All plain terms at once, so that none is missed for a field that another bent."""
    return Support(tuple(np.flatnonzero(plain_atoms(dictionary)).tolist()))


def _simplest_first(prior: Prior, nominees: Iterable[Nominee]) -> list[Nominee]:
    return sorted(nominees, key=lambda one: prior.cost_of(one.support))


def _is_readable(support: Support, field: LatentField) -> bool:
    library = field.problem.library
    equations = len(library.lhs)
    return library.declared or (
        len(support.atoms) <= MOST_TERMS * equations and len(support.curves) <= MOST_CURVES
    )


def _nominees_beside(best: Finalist) -> Iterator[Nominee]:
    """A false term keeps noise alive until the strict law needs it, so a loose one nominates too."""
    estimates = best.estimate, best.estimate_under(tuning.at_stage(best.field, -1))
    if not _is_readable(best.support, best.field):
        yield from _simplest_first(best.prior, (one for own in estimates for one in simple_nominees(own)))
        return
    yield from (nominee(own, own.proposal) for own in estimates)
    # Each step is dear with a hidden field, and its law was declared: only near ones are worth a fit.
    simple = [] if best.field.problem.hidden else _simplest_first(best.prior, simple_nominees(estimates[1]))
    yield from (one for one in simple if best.prior.cost_of(one.support) < best.cost)
    near = [(one.score - own.scored.score, own, one) for own in estimates for one in nearby_supports(own)]
    for handicap, own, support in sorted(near, key=lambda entry: entry[0]):
        if handicap < NOMINATION_MARGIN:
            yield nominee(own, support)


class Search:
    """Among laws on one grid and under one noise.

    It remembers the `finalists`, and every nominee in `tried`.
    """

    def __init__(self, progress: tqdm) -> None:
        self.progress = progress
        self.finalists: list[Finalist] = []
        self.tried: list[Support] = []

    def _fresh(self, nominees: Iterable[Nominee], field: LatentField) -> list[Nominee]:
        room = np.clip(ROUND_WORK / work_of(field.problem, [run.grid for run in field.runs]), *NOMINEES)
        fresh: list[Nominee] = []
        for one in nominees:
            if one.support not in self.tried and _is_readable(one.support, field):
                self.tried.append(one.support)
                fresh.append(one)
            if len(fresh) >= room:
                break
        return fresh

    def heats(self, start: Finalist, nominees: Iterable[Nominee]) -> None:
        """Add those of the nominees to the finalists that can compete with `start`."""
        field, loose = tuning.at_stage(start.field, -1), []
        steps = HIDDEN_STEPS if field.problem.hidden else LOOSE_STEPS
        fresh = self._fresh(nominees, field)
        for one in [start.nominee, *fresh] if fresh else []:
            with suppress(np.linalg.LinAlgError):
                loose.append(Finalist.of(start.dictionary, start.prior, one, field, steps))
            self.progress.update()
        if not loose:
            return
        loose.sort(key=lambda one: one.score)
        known = [one.support for one in self.finalists]
        limit = loose[0].score + FINAL_MARGIN + max(loose[0].found.misfit - field.counts.sum(), 0)
        # A law that leads only while it is loose must not shut out those that beat a finalist.
        limit = max([limit, *(one.score for one in loose if one.support in known)])
        for close in [one for one in loose if one.support not in known and one.score < limit][:FINALISTS]:
            with suppress(np.linalg.LinAlgError):
                self.finalists.append(close.refitted(tuning.strict(close.field), STRICT_STEPS))

    def _leader_beside(self, best: Finalist) -> Finalist:
        """A fit that has not converged may owe its misfit to one lucky linearisation, so it starts anew."""
        retried = [best]
        while (leader := min(self.finalists, key=best.handicap_of)) not in retried:
            if leader.found.is_converged:
                break
            self.finalists.remove(leader)
            with suppress(np.linalg.LinAlgError):
                retried.append(leader.refitted(leader.field, STRICT_STEPS))
                self.finalists.append(retried[-1])
        return leader

    def best_from(self, best: Finalist) -> Finalist:
        """The best law in reach of a finalist."""
        self.finalists += [] if best in self.finalists else [best]
        self.tried.append(best.support)
        for turn in range(1, ROUNDS + 1):
            self.heats(best, _nominees_beside(best))
            if (leader := self._leader_beside(best)) is best:
                break
            best = leader
            if turn >= HOPEFUL_ROUNDS and best.is_poor:
                break
        return best
