"""A law of second order in time.

The misfits of laws for u_t and for u_tt are of different left sides, so no score compares them. A law of
first order implies one of second, which says less, so that must do clearly better.
"""

import numpy as np

from symid.checks import run_checks
from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.sources import has_source
from symid.discovery.widenings.widening import (
    Widening,
    builtin_field,
    is_unsettled,
    may_be_mimicry,
    missed_share,
)
from symid.evidence.source import Source
from symid.inference.choices import LARGEST_ARTEFACT
from symid.inference.diagnostics import Diagnostics
from symid.inference.posterior import Posterior
from symid.symbolic.library import Library


class SecondOrder(Widening):
    title = "a second derivative in time"

    def library(self, source: Source, solution: Solution) -> Library | None:
        field, posterior = builtin_field(solution), solution.posterior
        is_wanted = field and is_unsettled(posterior.diagnostics) and not has_source(posterior.estimate)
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
