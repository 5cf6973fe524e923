"""The iteration between a latent field and the inference, from a problem to a solution."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import gt
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from symid.discovery.driver import Solution, rival_terms, with_omissions
from symid.errors import InputError
from symid.inference.choices import (
    ALIKE_NOISE,
    DISCREPANCY_FREEDOM,
    EXTENSION_COST,
    RIVAL_MARGIN,
    UNSEEN_DISCREPANCY,
)
from symid.inference.diagnostics import Diagnostics, LatentChecks
from symid.inference.law import Law
from symid.inference.nomination import Nominee
from symid.inference.origins import about_best_origins
from symid.inference.posterior import OtherTerms, Posterior
from symid.inference.prior import whole_support
from symid.inference.shapes import shapes_of
from symid.latent import tuning
from symid.latent.field import LatentField
from symid.latent.finalist import Finalist
from symid.latent.problem import Problem
from symid.latent.refinement import Refinement, refined
from symid.latent.ridge import Ridge, ridge_through
from symid.latent.search import (
    Search,
    linear_support,
    loosely_fitted,
    plain_support,
    sharpened,
)
from symid.latent.source import LatentSource

# A law that needs more than so many small terms beside those that matter only mimics its own errors.
SMALL_TERMS = 2
# Terms that move the field by more than this share of its spread would have stood out already.
SMALL_ERROR = 0.03

# A law that was fitted loosely, and the others that were nominated on the way.
Start = tuple[Finalist, list[Nominee]]


def _rivals(best: Finalist, search: Search, diagnostics: Diagnostics) -> list[OtherTerms]:
    """The finalists that come close."""
    own, rivals = diagnostics.summands(best.support.atoms), []
    for other in search.finalists:
        summands = diagnostics.summands(other.support.atoms)
        handicap = best.handicap_of(other) + EXTENSION_COST * (summands > own)
        if (
            other.support.curves.keys() == best.support.curves.keys()
            and summands != own
            and handicap < RIVAL_MARGIN
        ):
            rivals.append(OtherTerms(handicap, other.support))
    return rivals


def _solution(refinement: Refinement, searched: Finalist, search: Search) -> Solution:
    """`searched` is the law as it won the `search`, before its noise and grid were settled."""
    best, axes = refinement.finalist, refinement.finalist.dictionary.library.scope.array_axes
    # An interval's variance then grows by the square of the grid's error.
    error = float(refinement.errors.sum()) * DISCREPANCY_FREEDOM / (UNSEEN_DISCREPANCY + 1)
    coarse = {
        *refinement.coarse_axes,
        *(a for own in best.field.problem.measured.values() for a in own.unresolved),
    }
    source = LatentSource(best.field, error, tuple(axes[axis] for axis in sorted(coarse)))
    moments = best.estimate.moments
    moments = replace(moments, discretisation=replace(moments.discretisation, certain=error))
    estimate = about_best_origins(plain := replace(best.estimate, moments=moments))
    diagnostics = Diagnostics(
        estimate,
        source.coverage(best.dictionary),
        latent=LatentChecks(best.found.is_converged, is_rough=best.is_rough),
    )
    diagnostics = with_omissions(source, diagnostics)
    rivals = rival_terms(source, diagnostics)
    if estimate is plain and diagnostics.is_adequate:
        rivals = [
            *_rivals(searched, search, diagnostics),
            *(r for r in rivals if r.support not in search.tried),
        ]
    law = Law(estimate, shapes_of(estimate, estimate.support))
    return Solution(source, Posterior(law, diagnostics, sorted(rivals, key=lambda rival: rival.handicap)))


def _undetermined(ridge: Ridge) -> Solution:
    """A term may be zero at one end of a ridge and large at the other, so none is dropped."""
    source, estimate = LatentSource(ridge.best.field), replace(ridge.best.estimate, moments=ridge.moments)
    diagnostics = Diagnostics(
        estimate, source.coverage(estimate.dictionary), latent=LatentChecks(is_determined=False)
    )
    return Solution(source, Posterior(Law(estimate, shapes_of(estimate, estimate.support)), diagnostics, []))


def _strictly(loose: Finalist, nominees: Sequence[Nominee], search: Search) -> Finalist:
    """The best nominee, or else the law that was fitted loosely."""
    search.heats(loose, nominees)
    if search.finalists:
        return min(search.finalists, key=lambda one: one.score)
    return loose.refitted(tuning.strict(loose.field))


def _settled(law: Finalist) -> Finalist:
    return law.refitted(tuning.with_shaped_noise(law.field)).settled()


class _Outcome(NamedTuple):
    """A law with its noise and grid settled, that law as it won, and the search that it won."""

    refinement: Refinement
    searched: Finalist
    search: Search

    @property
    def law(self) -> Finalist:
        return self.refinement.finalist


def _polished(searched: Finalist, search: Search, selects: bool) -> _Outcome:
    settled = _settled(searched)
    if (
        selects
        and any(map(gt, settled.field.weights.flaws, searched.field.weights.flaws))
        and not settled.is_rough
    ):
        # A term may only have made up for errors of the probes, and a finer grid would help it do so.
        searched = (search := Search(search.progress)).best_from(settled)
        settled = settled if searched is settled else _settled(searched)
    refinement = refined(settled)
    has_changed = refinement.has_moved or _has_other_weights(refinement.finalist, searched)
    if selects and has_changed and not refinement.finalist.is_rough:
        # A term may only have made up for the coarser grid, or for an error of the probes.
        searched = (search := Search(search.progress)).best_from(refinement.finalist)
        refinement = refinement if searched is refinement.finalist else refined(_settled(searched))
    return _Outcome(refinement, searched, search)


def _searched(start: Start, selects: bool, progress: tqdm) -> _Outcome:
    first = _strictly(*start, search := Search(progress))
    return _polished(search.best_from(first) if selects else first, search, selects)


def _as_rough(outcome: _Outcome) -> _Outcome:
    """With the few terms that matter, under weights that allow for what they miss."""
    law, searched = outcome.law, outcome.searched
    variances = tuple(map(max, law.field.weights.variances, searched.field.weights.variances))
    law = law.refitted(tuning.strict(law.field.weighted(variances=variances)))
    return outcome._replace(refinement=outcome.refinement._replace(finalist=law))


def _solved(start: Start, selects: bool, progress: tqdm) -> Solution:
    """A dense record is first searched as if any law were only roughly true, which finds the terms that
    matter.
    """
    loose = start[0]
    if loose.field.problem.hidden:
        start = sharpened(loose, nominates=False) if loose.is_rough else start
        first = _strictly(*start, search := Search(progress)).settled()
        if ridge := ridge_through(first):
            return _undetermined(ridge)
        return _solution(*_polished(search.best_from(first) if selects else first, search, selects))
    sharp = None
    if selects and (loose.is_rough or loose.is_poor or loose.field.has_probes):
        sharp = sharpened(loose, nominates=False)[0]
        if (coarser := tuning.with_discrepancy(loose.field, sharp.found)) is not loose.field:
            start = loosely_fitted([coarser], plain_support, nominates=True)
    outcome = _searched(start, selects, progress)
    if sharp and outcome.law.is_rough and start[0].is_rough and outcome.law.error_share < SMALL_ERROR:
        # What those terms miss may be a few small ones.
        finer = _searched(sharpened(sharp, nominates=True), selects, progress)
        is_short = (
            finer.law.support.size <= outcome.law.support.size + SMALL_TERMS or finer.law.support.curves
        )
        if is_short and not (finer.law.is_rough or finer.law.is_ill_posed):
            outcome = finer
    return _solution(*_as_rough(outcome) if outcome.law.is_rough else outcome)


def _has_other_weights(settled: Finalist, searched: Finalist) -> bool:
    new, old = settled.field.weights, searched.field.weights
    change = np.abs(np.log(np.divide(new.variances, old.variances))).max()
    return bool(change > np.log(ALIKE_NOISE) or (np.sign(new.flaws) != np.sign(old.flaws)).any())


@contextmanager
def _solvable() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise InputError(
            "No latent field could be fitted: a term is infinite on this data, or the known terms are far "
            "too fast for it. Check the ansatz and its units."
        ) from None


@_solvable()
def start_for(problem: Problem, selects: bool = True) -> Start:
    """Without `selects`, the law has every term of the ansatz."""
    starts = tuning.with_rough_law(tuning.with_shaped_noise(LatentField.smoothed(problem))).starts()
    if not selects or problem.hidden:
        return loosely_fitted(starts, plain_support if selects else whole_support, nominates=False)
    tries = [loosely_fitted(starts, plain_support, nominates=True)]
    if tries[0][0].is_poor:
        tries.append(loosely_fitted(starts, linear_support, nominates=True))
    return min(tries, key=lambda start: start[0].excess)


@_solvable()
def latent_solution(start: Start, selects: bool = True) -> Solution:
    # disable=None shows the count only in a terminal.
    with tqdm(desc="Fitting a latent field", leave=False, unit=" laws", disable=None) as progress:
        return _solved(start, selects, progress)
