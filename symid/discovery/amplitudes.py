"""Two real fields as the parts of one complex amplitude, whose phase symmetry halves its unknowns."""

from itertools import combinations

import numpy as np

from symid.discovery import libraries
from symid.discovery.search import search
from symid.discovery.solution import Solution, complete_solutions
from symid.discovery.widenings.widening import builtin_field, is_in_doubt, lacks_something
from symid.evidence.source import Source
from symid.inference.choices import FEW_PARAMETERS
from symid.symbolic.wider import amplitude_library

# The parts of an amplitude whose phase turns have the same variance and no correlation, within this share.
MOST_NONCIRCULARITY = 0.3


def _is_circular(source: Source, names: list[str]) -> bool:
    """Whether the values of two fields fill a ring or a disc around zero."""
    u, v = (source.observations.runs[0].first_tile.fields[name] for name in names)
    return bool(abs(np.nanmean((u + 1j * v) ** 2)) < MOST_NONCIRCULARITY * np.nanmean(u**2 + v**2))


def with_amplitudes(source: Source, solutions: list[Solution]) -> list[Solution]:
    """Put the law of an amplitude in the place of two that are in doubt or long, if it leaves only noise."""
    scope = source.scope
    if source.name != "weak" or source.observations.complex_fields or scope.vectors or scope.controls:
        return solutions
    if scope.geometry.kind != "cartesian":
        return solutions
    for pair in combinations(filter(builtin_field, solutions), 2):
        names = [solution.library.fields[0] for solution in pair]
        is_long = max(solution.posterior.estimate.support.size for solution in pair) > FEW_PARAMETERS
        is_noisy = any(map(source.observations.runs[0].measurement.is_noisy, names))
        if (any(map(is_in_doubt, pair)) or (is_long and is_noisy)) and _is_circular(source, names):
            library = amplitude_library(*(libraries.builtin(source, name) for name in names))
            source.log.append(f"Took {' and '.join(names)} as the parts of a complex amplitude.")
            (joint,) = complete_solutions(source, [search(source, *source.start([library]))])
            if joint.posterior.diagnostics.is_adequate and not lacks_something(joint.posterior):
                return [joint if s is pair[0] else s for s in solutions if s is not pair[1]]
            source.log.append("Did not take the amplitude's law.")
    return solutions
