"""A free source that varies in time, along a line, or in both."""

from dataclasses import dataclass

import numpy as np

from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.widening import (
    FLEXIBLE_REACH,
    Widening,
    builtin_field,
    is_unsettled,
    lacks_something,
    missed_share,
)
from symid.evidence.source import Source
from symid.inference.choices import FEW, RIVAL_LEVEL, ROUGH_SHARE, WORTHWHILE_GAIN
from symid.inference.estimate import Estimate
from symid.inference.omissions import Cause
from symid.inference.posterior import Posterior
from symid.observation.observations import Observations
from symid.symbolic.library import Library
from symid.symbolic.scope import TIME


def _uniform_share(observations: Observations, field: str) -> float:
    """The share of a real field's variance in time that all points of a grid have in common."""
    frames = np.ma.masked_invalid(observations.runs[0].first_tile.fields[field].real)
    changes = (frames - frames.mean(axis=0)).reshape(len(frames), -1)
    return float(changes.mean(axis=1).var() / (changes.var() or np.inf))


def has_source(estimate: Estimate) -> bool:
    return any(estimate.dictionary.terms[term].is_source for term in estimate.kept_terms)


def _lacks_source(posterior: Posterior) -> bool:
    """By the score test, which also sees a source that a long law has half imitated."""
    return (posterior.omissions or {}).get(Cause.SOURCE, 1) < RIVAL_LEVEL


@dataclass(frozen=True)
class FreeSource(Widening):
    in_space: bool
    in_time: bool

    title, reach = "a free source", FLEXIBLE_REACH

    def library(self, source: Source, solution: Solution) -> Library | None:
        field, posterior, observations = builtin_field(solution), solution.posterior, source.observations
        is_plain = observations.is_gridded and source.scope.space and not source.scope.vector_of(field or "")
        if not (field and is_plain) or has_source(posterior.estimate):
            return None
        is_open = is_unsettled(posterior.diagnostics)
        if not self.in_space:
            # Enough of the change must be common to all points to be what is missing, but not all of it.
            least = WORTHWHILE_GAIN * missed_share(posterior.estimate) ** 2 * is_open
            is_possible = least < _uniform_share(observations, field) < 1 - ROUGH_SHARE**2
        else:
            # Offsets of the pixels act as a steady source does.
            has_offsets = observations.runs[0].measurement.noise[field].patterns.of_pixels
            is_possible = source.name == "weak" and len(source.axis_sizes) == 1 and not any(has_offsets)
            is_possible = is_possible and source.axis_sizes[0] >= 4 * FEW and len(observations.runs) == 1
        if not (is_possible and (is_open or _lacks_source(posterior))):
            return None
        axes = (*source.scope.space * self.in_space, *[TIME] * self.in_time)
        return libraries.builtin(source, field, solution.library.lhs[0].orders[0], axes)

    def is_used(self, wide: Estimate, narrow: Estimate) -> bool:
        return has_source(wide)

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        if is_unsettled(narrow.diagnostics):
            is_whole = not (self.in_space and _lacks_source(wide))
        else:
            # Only a score test spoke against the narrow law, so none may speak against this one.
            is_whole = not lacks_something(wide)
        return wide.diagnostics.is_adequate and is_whole
