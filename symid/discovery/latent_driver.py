"""The iteration between a latent field and the inference, from a problem to a solution."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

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
from symid.inference.shapes import shapes_of
from symid.latent import tuning
from symid.latent.field import LatentField
from symid.latent.finalist import Finalist
from symid.latent.problem import Problem
from symid.latent.refinement import Refinement, refined
from symid.latent.ridge import Ridge, ridge_through
from symid.latent.search import Search, linear_support, loosely_fitted, plain_support, whole_support
from symid.latent.source import LatentSource

# No first grid errs by this many times the noise's variance.
HOPELESS_EXCESS = 10.0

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
        estimate, source.coverage(best.dictionary), latent=LatentChecks(best.found.is_converged, True)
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
        estimate, source.coverage(estimate.dictionary), latent=LatentChecks(True, False)
    )
    return Solution(source, Posterior(Law(estimate, shapes_of(estimate, estimate.support)), diagnostics, []))


def _strictly(loose: Finalist, nominees: Sequence[Nominee], search: Search) -> Finalist:
    """The best nominee, or else the law that was fitted loosely."""
    search.heats(loose, nominees)
    if search.finalists:
        return min(search.finalists, key=lambda one: one.score)
    return loose.refitted(tuning.strict(loose.field))


def _solved(start: Start, selects: bool, progress: tqdm) -> Solution:
    searched, problem = _strictly(*start, search := Search(progress)), start[0].field.problem
    if problem.hidden and (ridge := ridge_through(searched := searched.settled())):
        return _undetermined(ridge)
    if selects:
        searched = search.best_from(searched)
    refinement = _settled(searched)
    if selects and (refinement.has_moved or _has_other_weights(refinement.finalist, searched)):
        # A term may only have made up for the coarser grid, or for an error of the probes.
        searched = (search := Search(progress)).best_from(refinement.finalist)
        refinement = refinement if searched is refinement.finalist else _settled(searched)
    return _solution(refinement, searched, search)


def _settled(law: Finalist) -> Refinement:
    law = law.refitted(tuning.with_shaped_noise(law.field)).settled()
    # A finer grid would only let a law that is roughly true mimic its own errors.
    return Refinement(law, np.zeros(0), False) if law.excess > HOPELESS_EXCESS else refined(law)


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
