"""What the driver asks of a wider library, and when a law is unsettled enough to want one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from symid.discovery.solution import Solution
from symid.evidence.source import SAMPLING, Source
from symid.inference.choices import (
    ALIKE_NOISE,
    DISCRETISATION_SHARE,
    FEW_PARAMETERS,
    NUMERICAL_SHARE,
    RIVAL_LEVEL,
    ROUGH_SHARE,
    WORTHWHILE_GAIN,
)
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.posterior import Posterior
from symid.inference.prior import Support
from symid.inference.verdict import failed_codes
from symid.symbolic.flux_form import Piece
from symid.symbolic.library import Library

# Splines of the coordinates and long lists of terms fit much of anything, so they must fit far better.
FLEXIBLE_REACH = 0.15


@dataclass(frozen=True, kw_only=True)
class Widening(ABC):
    """One step of the search to a wider library. Its `title` names the terms that it adds.

    It is searched only if all its terms together leave less than `reach` times what the narrow law does.
    One that `needs_law` is taken only for a law that accounts for most of the change already.
    """

    title: ClassVar[str]
    reach: ClassVar[float] = 0.5
    needs_law: bool = False

    def is_in_reach(self, pilot: Estimate, narrow: Diagnostics) -> bool:
        """By the least-squares fit of all terms, whose residual bounds that of any law among them."""
        moments, is_alike = (
            pilot.moments,
            pilot.dictionary.library.lhs == narrow.estimate.dictionary.library.lhs,
        )
        if pilot.dictionary.library.declared or not (is_alike and moments.has_plain_columns):
            return True
        excess = moments.gram.residual(moments.pilot) - ALIKE_NOISE * moments.gram.noise_residual(
            moments.pilot
        )
        return excess < max(self.reach * narrow.unexplained, NUMERICAL_SHARE) ** 2 * abs(moments.signal)

    @abstractmethod
    def library(self, source: Source, solution: Solution) -> Library | None:
        """The wider library for the equations of this solution, if they call for it."""

    def is_improving(self, first: Diagnostics, narrow: Solution) -> bool:
        """Whether the first law of the wider library is worth the trial of other designs.

        It must have a new term, and leave clearly less than the narrow library did under its first design.
        """
        bound = max((1 - WORTHWHILE_GAIN) * narrow.first_unexplained, DISCRETISATION_SHARE)
        is_closer = first.is_adequate or first.unexplained < bound
        return is_closer and self.is_used(first.estimate, narrow.posterior.estimate)

    def is_promising(self, wide: Diagnostics, narrow: Diagnostics) -> bool:
        """Whether the wider law, as fitted to the pilot tiles, is worth taking to all the data."""
        return True

    def is_used(self, wide: Estimate, narrow: Estimate) -> bool:
        """Whether the wider law has a term for which it was sought, and so is worth its rivals and tests."""
        return True

    @abstractmethod
    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        """Whether the wider law is to replace the narrower one."""


def is_coarse(posterior: Posterior) -> bool:
    """Whether the samples are too far apart for derivatives, which makes false terms in any library."""
    return SAMPLING.code in failed_codes(posterior.source_checks)


def builtin_field(solution: Solution) -> str | None:
    """The field of a built-in law for one scalar, or the first component of one vector. Otherwise None."""
    library = solution.library
    vector = library.scope.vector_of(library.fields[0])
    is_single = len(library.fields) == (len(vector.components) if vector else 1)
    return library.fields[0] if is_single and not library.declared else None


def missed_share(estimate: Estimate) -> float:
    """The share of the left side that a law misses, whether by its misfit or by the noise of its terms."""
    moments = estimate.moments
    missed = moments.gram.residual(estimate.coefficients) - moments.gram.noise_residual(moments.lhs)
    return float(np.sqrt(max(missed, 0) / moments.signal)) if moments.signal > 0 else 1.0


def may_be_mimicry(estimate: Estimate) -> bool:
    """Whether a law is so long and so noisy that it could stand in for a few standing waves."""
    return estimate.support.size > FEW_PARAMETERS and missed_share(estimate) > ROUGH_SHARE


def is_unsettled(diagnostics: Diagnostics) -> bool:
    return not diagnostics.is_adequate or may_be_mimicry(diagnostics.estimate)


def lacks_something(posterior: Posterior) -> bool:
    """Whether a score test shows something that the law leaves out."""
    return min((posterior.omissions or {}).values(), default=1) < RIVAL_LEVEL


def is_in_doubt(solution: Solution) -> bool:
    """Whether a law that moves its field leaves something over, or has rivals."""
    posterior = solution.posterior
    is_open = is_unsettled(posterior.diagnostics) or lacks_something(posterior) or bool(posterior.rivals)
    return is_open and not posterior.diagnostics.is_static


def pieces_of(dictionary: Dictionary, atoms: Iterable[int]) -> list[Piece]:
    return [piece for atom in atoms for piece in dictionary.pieces_of(dictionary.atoms[atom].column)]


def has_new_terms(wide: Dictionary, support: Support, narrow: Dictionary) -> bool:
    """Whether a support has a curve, or a summand, that the narrow dictionary lacks."""
    present, known = (
        {(piece.field, piece.operators, piece.integrand.factor) for piece in pieces}
        for pieces in (pieces_of(wide, support.atoms), pieces_of(narrow, range(len(narrow.atoms))))
    )
    # Two wider libraries may give one name to different curves.
    curves = {wide.terms[term].parts for term in support.curves}
    return not (present <= known and curves <= {term.parts for term in narrow.terms})
