"""A source in time, and a law of second order in time.

The misfits of laws for u_t and for u_tt are of different left sides, so no score compares them. A law of
first order implies one of second, which says less, so that must do clearly better.
"""

import numpy as np

from symid.checks import run_checks
from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.widening import (
    Widening,
    builtin_field,
    is_unsettled,
    may_be_mimicry,
    missed_share,
)
from symid.evidence.source import Source
from symid.inference.choices import LARGEST_ARTEFACT, ROUGH_SHARE, WORTHWHILE_GAIN
from symid.inference.diagnostics import Diagnostics
from symid.inference.posterior import Posterior
from symid.observation.observations import Observations
from symid.symbolic.library import Library


def _uniform_share(observations: Observations, field: str) -> float:
    """The share of a real field's variance in time that all points of a grid have in common."""
    if not (observations.is_gridded and observations.scope.space) or field in observations.complex_fields:
        return 0.0
    frames = np.ma.masked_invalid(observations.runs[0].first_tile.fields[field])
    changes = (frames - frames.mean(axis=0)).reshape(len(frames), -1)
    return float(changes.mean(axis=1).var() / (changes.var() or np.inf))


def _has_source(posterior: Posterior) -> bool:
    return any(posterior.estimate.dictionary.terms[term].is_source for term in posterior.estimate.kept_terms)


class SourceInTime(Widening):
    title = "a source that varies in time"

    def library(self, source: Source, solution: Solution) -> Library | None:
        """If enough of the change is common to all points to be what is missing, but not all of it."""
        field, posterior = builtin_field(solution), solution.posterior
        if not field or source.scope.vector_of(field) or not is_unsettled(posterior.diagnostics):
            return None
        least, share = (
            WORTHWHILE_GAIN * missed_share(posterior.estimate) ** 2,
            _uniform_share(source.observations, field),
        )
        return (
            libraries.builtin(source, field, has_source=True) if least < share < 1 - ROUGH_SHARE**2 else None
        )

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        return _has_source(wide) and wide.diagnostics.is_adequate


class SecondOrder(Widening):
    title = "a second derivative in time"

    def library(self, source: Source, solution: Solution) -> Library | None:
        field, posterior = builtin_field(solution), solution.posterior
        is_wanted = field and is_unsettled(posterior.diagnostics) and not _has_source(posterior)
        return libraries.builtin(source, field, time_order=2) if field and is_wanted else None

    def is_promising(self, wide: Diagnostics, narrow: Diagnostics) -> bool:
        """Whether it leaves under half of what the law of first order does."""
        second, first = wide.estimate, narrow.estimate
        if not narrow.is_law or second.moments.is_reduced:
            return True
        is_simpler = may_be_mimicry(first) and second.support.size < first.support.size
        missed, gram = missed_share(first) if is_simpler else narrow.unexplained, second.moments.gram
        # A second derivative brings noise enough to hide what the first-order law left.
        largest = np.max(second.coefficients**2 * np.diag(gram.data - gram.noise))
        return bool(gram.residual(second.coefficients) < (missed / 2) ** 2 * largest)

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        """Whether it fails no check. Beside a poor law it need only be adequate, and beside none be a law."""
        if not narrow.diagnostics.is_law:
            return wide.diagnostics.is_law and not wide.diagnostics.ill_posed
        if narrow.diagnostics.unexplained > LARGEST_ARTEFACT:
            return wide.diagnostics.is_adequate
        return not any(
            check.has_failed for check in run_checks(wide, wide.estimate.dictionary.library.lhs[0])
        )
