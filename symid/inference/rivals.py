"""The search for other supports that the data can hardly tell from the best one."""

from collections.abc import Sequence
from dataclasses import replace
from heapq import nsmallest

import numpy as np

from symid.inference.choices import (
    CHANCE_MARGIN,
    DOMINANCE,
    FEW_PARAMETERS,
    FORBIDDING_COST,
    MAX_RIVALS,
    RIVAL_LEVEL,
    STRONG_EVIDENCE,
)
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.gmm import largest_misfit
from symid.inference.posterior import OtherTerms
from symid.inference.prior import Support
from symid.inference.selection import Selector

# One drift or decay fits any travelling wave or single mode, and the true law may have up to this many more.
LONGER_THAN_ONE_TERM = 2


def _needs_every_term(selector: Selector, rival: Support) -> bool:
    misfits = (selector.scored(atoms, rival.curves).misfit for atoms in rival.one_atom_fewer)
    return all(misfit > rival.misfit + STRONG_EVIDENCE for misfit in misfits)


def _with_instruments(estimate: Estimate) -> Estimate:
    """Let each built-in term stand in for a term of a declared law, at the cost of the dearest of those."""
    dictionary, costs = estimate.dictionary, estimate.prior.costs
    if not dictionary.library.declared:
        return estimate
    price = max(costs[list(estimate.support.atoms)], default=FORBIDDING_COST)
    is_instrument = [dictionary.term_of(atom).instrument_only for atom in range(len(costs))]
    costs = np.where(dictionary.selectable_atoms, costs, np.where(is_instrument, price, FORBIDDING_COST))
    return replace(estimate, prior=replace(estimate.prior, costs=costs))


def _powers(estimate: Estimate, support: Support) -> set[tuple]:
    """The summands of a support, once all is multiplied out."""
    dictionary = estimate.dictionary
    summands = [summand for atom in support.atoms for summand in dictionary.series_of(atom)]
    columns = {summand.column for summand in summands if dictionary.centres or not any(summand.powers)}
    pieces = [piece for column in columns for piece in dictionary.pieces_of(column)]
    return {(piece.field, piece.operators, piece.integrand.factor) for piece in pieces}


def _nearby(selector: Selector, best: Support, allowed: np.ndarray, is_plain: bool) -> list[Support]:
    """List the neighbours of the best support, and the best that lack one or all of its terms, by score."""
    search, size, places = selector.search(best.curves), len(best.atoms), np.arange(len(allowed))
    search.polish(best.atoms, allowed)
    near = set(search.seen)
    for atom, others in zip(best.atoms, best.one_atom_fewer, strict=True):
        near.add(search.polish(others, allowed & (places != atom), len(others) + FEW_PARAMETERS))
    longest = size + (LONGER_THAN_ONE_TERM if is_plain else 1)
    search.explore(allowed & ~np.isin(places, best.atoms), longest)
    strangers = [subset for subset in search.seen if set(subset).isdisjoint(best.atoms)]
    for length in range(1, longest + 1) if size else ():
        near.update(nsmallest(MAX_RIVALS, (s for s in strangers if len(s) == length), key=search.score))
    hopeless = np.inf if is_plain else DOMINANCE * (best.misfit + len(selector.matrix))
    scored = [
        selector.scored(atoms, best.curves) for atoms in sorted(near) if search.misfit(atoms) < hopeless
    ]
    return sorted(scored, key=lambda support: support.score)


def nearby_supports(estimate: Estimate) -> list[Support]:
    """List the supports of the ansatz that differ little from the estimate's, or wholly, by score."""
    selector, best = estimate.selector(estimate.for_selection), estimate.scored
    allowed = estimate.dictionary.selectable_atoms & (estimate.prior.costs < FORBIDDING_COST)
    return _nearby(selector, best, selector.allowed_beside(best.curves, allowed), is_plain=False)


class RivalSearch:
    """Finds supports that score nearly as well as the best, and those of wholly other terms that fit as well.

    A law of wholly other terms is judged by its misfit alone: a prior for short laws is no evidence that a
    travelling wave obeys u_t = -c u_x. Such a law may amplify the noise far more than the best one does, so
    it needs weights of its reweighted. While some are `pending`, the caller gets those and calls `settle`.
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._estimate, self._summands = diagnostics.estimate, diagnostics.summands
        estimate, best = self._estimate, self._estimate.scored
        selector = _with_instruments(estimate).selector(estimate.for_selection)
        present = self._summands(best.atoms)
        is_plain = len(best.atoms) == 1 and all(sum(o.order for o in summand[1]) <= 1 for summand in present)
        is_noisy = estimate.noise_variance > estimate.for_selection.discrepancy
        self._retrials = MAX_RIVALS if is_plain and is_noisy else 0
        self._rivals: dict[frozenset[tuple], OtherTerms] = {}
        self._in_reach: list[Support] = []
        allowed = selector.allowed_beside(best.curves, selector.prior.costs < FORBIDDING_COST)
        nearby = [(near, self._summands(near.atoms)) for near in _nearby(selector, best, allowed, is_plain)]
        # A law whose tie was given up keeps the score of the tied one, as its rivals may have that tie.
        score = min([best.score, *(other.score for other, summands in nearby if summands == present)])
        for rival, summands in nearby:
            is_builtin = not estimate.dictionary.selectable_atoms[list(rival.atoms)].all()
            if is_builtin and _powers(estimate, rival) == _powers(estimate, best):
                # The declared law, spelled about another origin.
                continue
            if (
                is_builtin
                and summands & present
                and (len(rival.atoms) > len(best.atoms) or summands > present)
            ):
                # A longer law that the data asks for is named as missing.
                continue
            handicap = rival.score - score + (CHANCE_MARGIN if summands > present else 0)
            is_stranger = not summands & present
            fits_as_well = rival.misfit - best.misfit < STRONG_EVIDENCE
            if is_stranger and fits_as_well and _needs_every_term(selector, rival):
                handicap = min(handicap, max(rival.misfit - best.misfit, 0))
            if summands != present and handicap < STRONG_EVIDENCE:
                self._rivals.setdefault(summands, OtherTerms(handicap, rival))
            elif is_stranger and rival.misfit < DOMINANCE * len(selector.matrix):
                self._in_reach.append(rival)

    def pending(self) -> list[Support]:
        """The next supports to be weighed on their own. One that extends another waits for its outcome."""
        batch: list[Support] = []
        waiting, self._in_reach = self._in_reach, []
        for rival in waiting:
            summands = self._summands(rival.atoms)
            if len(batch) == self._retrials or any(summands >= other for other in self._rivals):
                continue
            is_extension = any(summands >= self._summands(other.atoms) for other in batch)
            (self._in_reach if is_extension else batch).append(rival)
        self._retrials -= len(batch)
        return batch

    def settle(self, estimates: Sequence[Estimate]) -> None:
        """Keep those of the pending supports that fit under their own weights."""
        for reweighted in estimates:
            whitened = reweighted.moments.whitened(self._estimate.lack_of_fit)
            selector = reweighted.selector(whitened)
            rival = selector.scored(reweighted.support.atoms, reweighted.support.curves)
            freedom = len(whitened.matrix) - len(rival.atoms)
            if (
                rival.misfit < largest_misfit(freedom, RIVAL_LEVEL)
                and reweighted.moments.predicts(reweighted.fitted(whitened, rival))
                and _needs_every_term(selector, rival)
            ):
                self._rivals[self._summands(rival.atoms)] = OtherTerms(0.0, rival)

    @property
    def rivals(self) -> list[OtherTerms]:
        return sorted(self._rivals.values(), key=lambda rival: rival.support.score)[:MAX_RIVALS]
