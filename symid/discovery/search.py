"""The one search: propose supports, refit each on its own terms, keep the best, and then question the design.

It is the same for every source of evidence. For the weak form and for increments it is iterated GMM, and
for a latent field it is Gauss-Newton with a choice of terms between the steps.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np

from symid.evidence.source import Candidate, Redesigner, Source
from symid.inference.choices import FEW_PARAMETERS, MAX_ROUNDS, ROUGH_SHARE, WORTHWHILE_GAIN
from symid.inference.nomination import Proposal, proposal_of
from symid.inference.prior import Support
from symid.symbolic.library import as_ansatz_text, describe

# Of an origin or a known factor in the log.
DIGITS = 4
# The redesigns that a poor law of a single field may try.
REDESIGNS_OF_POOR_LAW = 24


class NoPlainLaw(Exception):
    """The first look at a record shows no short law that leaves only noise."""


@dataclass
class Budget:
    """The redesigns left to one search. They bind only while its law is no more than roughly true."""

    redesigns: float

    @staticmethod
    def of(source: Source) -> "Budget":
        """Each scalar or vector has a search, and slows every step of the others, so they share it."""
        count = len({source.scope.vector_of(field) or field for field in source.scope.fields})
        return Budget(inf if source.problem.system else REDESIGNS_OF_POOR_LAW // count**2)

    def stops(self, best: Candidate) -> bool:
        return self.redesigns <= 0 and best.diagnostics.unexplained > ROUGH_SHARE


class Selection(NamedTuple):
    """The `best` law, and the last contest of terms that it went through.

    Attributes:
        winner: The same terms as they were fitted in that contest, before any later change of design.
        fitted, tried: All candidates of that contest, and all supports that were proposed in it.
        first_unexplained: The share that the library's best law left before any change of design.
    """

    best: Candidate
    winner: Candidate
    fitted: Sequence[Candidate]
    tried: Sequence[Support]
    first_unexplained: float = 1.0


def describe_terms(candidate: Candidate) -> str:
    """The left sides and the terms of a candidate, without coefficients, as in "u_t: u_xx, f(u)"."""
    dictionary, support = candidate.dictionary, candidate.support
    terms = [dictionary.as_term(atom, candidate.prior.origins) for atom in support.atoms]
    terms += [dictionary.terms[curve] for curve in support.curves]
    left = ", ".join(as_ansatz_text(lhs, dictionary.library.scope) for lhs in dictionary.library.lhs)
    right = ", ".join(describe(term, dictionary.library.scope, DIGITS) for term in terms)
    return f"{left}: {right or 'no term'}"


def select_terms(
    source: Source, start: Candidate, budget: Budget, seeds: Sequence[Proposal] = ()
) -> Selection:
    """Move to the best of the proposed supports until none beats the one that proposes.

    The `seeds` compete with the first proposals. Once the budget is spent, a poor law must improve to go on.
    """
    best, fitted = start, [start] * (not start.is_pilot)
    tried = [candidate.support for candidate in fitted]

    def untried(proposals: Iterator[Proposal]) -> Iterator[Proposal]:
        for proposal in proposals:
            if proposal.support not in tried:
                tried.append(proposal.support)
                yield proposal

    for _ in range(MAX_ROUNDS + 1):
        fitted += (challengers := source.fit(untried(chain(source.propose(best), seeds)), best))
        if best.is_pilot:
            best = min(challengers, key=lambda candidate: candidate.score)
        elif challengers and (leader := min([best, *challengers], key=best.handicap_of)) is not best:
            best, previous = leader, best
            if (
                budget.stops(best)
                and best.diagnostics.unexplained > (1 - WORTHWHILE_GAIN) * previous.diagnostics.unexplained
            ):
                break
        else:
            break
    return Selection(best, best, fitted, tried)


@contextmanager
def unless_singular(source: Source, title: str) -> Iterator[None]:
    """Pass over a step that could only improve on the law so far, if its equations are singular."""
    try:
        yield
    except np.linalg.LinAlgError:
        source.log.append(f"Could not try {title}, as its equations are singular.")


def revise_design(
    source: Source, selection: Selection, redesigners: Sequence[Redesigner], budget: Budget
) -> Selection:
    """Ask each redesigner in turn, and again for as long as its proposals are accepted.

    The source's last redesigner gives a poor law its final form, so it is asked whatever the budget.
    """
    for redesigner in redesigners:
        with unless_singular(source, "another design"):
            for _ in range(MAX_ROUNDS):
                is_cut = redesigner is not source.redesigns()[-1] and budget.stops(selection.best)
                if is_cut or (redesign := redesigner(selection.best)) is None:
                    break
                budget.redesigns -= 1
                trial = (
                    select_terms(source, redesign.start, budget)
                    if redesign.reselects
                    else selection._replace(best=redesign.start)
                )
                trial = revise_design(source, trial, redesign.then, budget)
                is_accepted = redesign.accepts(trial.best)
                terms = describe_terms(trial.best)
                source.log.append(
                    f"{'Took' if is_accepted else 'Tried and rejected'} {redesign.change}, for {terms}."
                )
                if not is_accepted:
                    break
                selection = trial
    return selection


def _same_terms(law: Candidate, pilot: Candidate) -> list[Proposal]:
    """An adequate law as a proposal in a wider library, which least squares might not lead back to."""
    narrow, wide = law.dictionary, pilot.dictionary
    kept = {narrow.pieces_of(narrow.atoms[atom].column) for atom in law.support.atoms}
    atoms = tuple(place for place, atom in enumerate(wide.atoms) if wide.pieces_of(atom.column) in kept)
    is_same = narrow.library.lhs == wide.library.lhs and len(atoms) == law.support.size
    return [proposal_of(pilot.estimate, Support(atoms))] if is_same and law.diagnostics.is_adequate else []


def _is_plain(source: Source, law: Candidate) -> bool:
    is_short = law.support.size <= FEW_PARAMETERS and not law.support.curves
    return is_short and law.diagnostics.is_adequate and not source.premises


def first_selection(source: Source, pilot: Candidate, incumbent: Candidate | None = None) -> Selection:
    """The best terms under the first design, from a pilot and the law of any narrower library."""
    seeds = _same_terms(incumbent, pilot) if incumbent else ()
    selection = select_terms(source, source.warm_up(pilot), Budget.of(source), seeds)
    if source.problem.is_first_look and not (incumbent or _is_plain(source, selection.best)):
        raise NoPlainLaw
    verb, count = "Selected" if source.problem.selects else "Fitted", len(selection.tried)
    source.log.append(f"{verb} {describe_terms(selection.best)}{f', of {count} laws tried' * (count > 1)}.")
    return selection


def with_best_design(source: Source, first: Selection) -> Selection:
    """The terms and the design that suit each other."""
    selection = revise_design(source, first, source.redesigns(), budget := Budget.of(source))
    if budget.stops(selection.best):
        source.log.append("Ended this search, as its budget is spent and its law still explains little.")
    return selection._replace(first_unexplained=first.best.diagnostics.unexplained)


def search(source: Source, pilot: Candidate) -> Selection:
    """Select the terms of a pilot's library, and then revise the design."""
    return with_best_design(source, first_selection(source, pilot))
