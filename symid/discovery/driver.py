"""The one driver: the law that one source of evidence gives for a problem, from the narrowest library up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symid.discovery import libraries
from symid.discovery.delays import declared_with_delays
from symid.discovery.fit import Fit
from symid.discovery.search import Selection, search
from symid.discovery.solution import Solution, complete_solutions
from symid.discovery.vector_readings import mirrored, notes_on_vectors, other_readings
from symid.discovery.widenings import WIDENINGS, Widening
from symid.errors import InputError
from symid.evidence.source import Source
from symid.inference.delay_profile import DelayProfile
from symid.symbolic.library import Library, as_ansatz_text
from symid.symbolic.scope import Vector


def _search_all(source: Source, some: Sequence[Library]) -> list[Selection]:
    source.require(some)
    return [search(source, pilot) for pilot in source.start(some)]


def _read_as(source: Source, vectors: tuple[Vector, ...]) -> tuple[Source, list[Selection]]:
    """Search the built-in library with the fields taken as these vectors."""
    problem = replace(source.problem, observations=replace(source.observations, vectors=vectors))
    other = type(source)(problem, source.log)
    other.reason = source.reason
    source.log.append(
        f"Read the vectors anew. {' '.join(notes_on_vectors(problem.observations, False))}".strip()
    )
    return other, _search_all(other, libraries.plain_libraries(other))


def _search_readings(source: Source) -> tuple[Source, list[Selection]]:
    """Search the built-in library, under the first reading of the vectors that explains the data."""

    def explain(selections: Sequence[Selection]) -> bool:
        return all(s.best.diagnostics.is_adequate or s.best.diagnostics.is_static for s in selections)

    selections = _search_all(source, libraries.plain_libraries(source))
    for vectors in (
        other_readings(source.observations) if source.scope.vectors and not explain(selections) else ()
    ):
        with suppress(InputError):
            if explain((trial := _read_as(source, vectors))[1]):
                source, selections = trial
                break
            source.log.append("Rejected that reading, which does not explain the data either.")
    if vectors := mirrored(source.observations, [selection.best for selection in selections]):
        return _read_as(source, vectors)
    return source, selections


def _is_input(solution: Solution) -> bool:
    """Whether neither a law nor a random force changes its field."""
    return (
        solution.posterior.diagnostics.is_static and not solution.evidence.findings(solution.posterior).forces
    )


def _widen(
    source: Source, widening: Widening, solutions: list[Solution], tried: set[Library]
) -> list[Solution]:
    """Each solution, or the better one of a wider library. Those that were `tried` are passed over."""
    wider: dict[int, Library] = {}
    for place, solution in enumerate(solutions):
        library = widening.library(source, solution)
        if (
            library
            and library not in tried
            and source.is_worth_trying(library, solution.posterior.diagnostics)
        ):
            tried.add(wider.setdefault(place, library))
    if not wider:
        return solutions
    try:
        source.require(list(wider.values()))
    except InputError as error:
        source.log.append(f"Could not try {widening.title}: {error}")
        return solutions
    source.log.append(f"Widened the library by {widening.title}.")
    promising = {}
    for place, pilot in zip(wider, source.start(list(wider.values())), strict=True):
        if source.may_improve(pilot, solutions[place].candidate):
            selection = search(source, pilot, solutions[place].candidate)
            # Only a promising law is worth a second reading of a large record.
            if widening.is_promising(selection.best.diagnostics, solutions[place].posterior.diagnostics):
                promising[place] = selection
    completed = dict(zip(promising, complete_solutions(source, list(promising.values())), strict=True))
    better = {
        p: wide for p, wide in completed.items() if widening.is_better(wide.posterior, solutions[p].posterior)
    }
    for place, library in wider.items():
        choice = "Took" if place in better else "Did not take"
        source.log.append(
            f"{choice} the wider library's law for {as_ansatz_text(library.lhs[0], library.scope)}."
        )
    return [better.get(place, solution) for place, solution in enumerate(solutions)]


def _solve(source: Source) -> Fit:
    delays: list[DelayProfile] = []
    if source.problem.system:
        declared, delays = declared_with_delays(source)
        selections = _search_all(
            source, [libraries.with_instruments(source, library) for library in declared]
        )
    else:
        source, selections = _search_readings(source)
    solutions = complete_solutions(source, selections)
    if not source.problem.system:
        solutions = [solution for solution in solutions if not _is_input(solution)] or solutions
    checks = (check for solution in solutions for check in solution.posterior.source_checks)
    if not any(
        check.has_failed and check.code in source.premises | source.priority_checks for check in checks
    ):
        tried = {solution.library for solution in solutions}
        for widening in WIDENINGS:
            solutions = _widen(source, widening, solutions, tried)
    other_delays = [rival for profile in delays for rival in profile.rivals]
    solutions = [
        replace(s, posterior=replace(s.posterior, rivals=[*s.posterior.rivals, *other_delays]))
        for s in solutions
    ]
    return Fit(source, solutions, delays)


def solve_with(source: Source) -> Fit:
    """The fit of the source's problem. Raises an `InputError` if the source cannot take that."""
    try:
        return _solve(source)
    except np.linalg.LinAlgError:
        raise InputError(
            f"No law could be fitted by {source.title}: a term is infinite on this data, or the known terms "
            "are far too fast for it. Check the ansatz and its units."
        ) from None
