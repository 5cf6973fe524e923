"""The one driver: the law that one source of evidence gives for a problem, from the narrowest library up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symid.discovery import libraries
from symid.discovery.amplitudes import with_amplitudes
from symid.discovery.delays import declared_with_delays
from symid.discovery.fit import Fit
from symid.discovery.search import Selection, first_selection, search, unless_singular, with_best_design
from symid.discovery.solution import Solution, complete_solutions, solution_of
from symid.discovery.vector_readings import mirrored, notes_on_vectors, other_readings
from symid.discovery.widenings import WIDENINGS, Widening
from symid.discovery.widenings.widening import is_in_doubt, lacks_something
from symid.errors import InputError
from symid.evidence.source import Candidate, Source
from symid.inference.choices import ROUGH_SHARE
from symid.inference.delay_profile import DelayProfile
from symid.inference.verdict import failed_codes
from symid.observation.observations import Observations
from symid.observation.periodicity import ends_meet
from symid.symbolic.library import Library, as_ansatz_text
from symid.symbolic.scope import Vector


def _search_all(source: Source, some: Sequence[Library]) -> list[Selection]:
    source.require(some)
    return [search(source, pilot) for pilot in source.start(some)]


def _read_as(source: Source, observations: Observations, decision: str) -> tuple[Source, list[Selection]]:
    """Search the built-in library on another reading of the same samples."""
    other = type(source)(replace(source.problem, observations=observations), source.log)
    other.reason = source.reason
    source.log.append(decision)
    return other, _search_all(other, libraries.plain_libraries(other))


def _read_vectors_as(source: Source, vectors: tuple[Vector, ...]) -> tuple[Source, list[Selection]]:
    observations = replace(source.observations, vectors=vectors)
    notes = " ".join(notes_on_vectors(observations, False))
    return _read_as(source, observations, f"Read the vectors anew. {notes}".strip())


def _search_readings(source: Source) -> tuple[Source, list[Selection]]:
    """Search the built-in library, under the first reading of the vectors that explains the data."""

    def explain(selections: Sequence[Selection]) -> bool:
        return all(s.best.diagnostics.is_adequate or s.best.diagnostics.is_static for s in selections)

    selections = _search_all(source, libraries.plain_libraries(source))
    # Another reading of a compressible vector is another law, and never a small correction.
    is_close = max(s.best.diagnostics.unexplained for s in selections) < ROUGH_SHARE
    is_open = any(vector.is_solenoidal or not is_close for vector in source.scope.vectors)
    for vectors in other_readings(source.observations) if is_open and not explain(selections) else ():
        with suppress(InputError):
            if explain((trial := _read_vectors_as(source, vectors))[1]):
                source, selections = trial
                break
            source.log.append("Rejected that reading, which does not explain the data either.")
    if vectors := mirrored(source.observations, [selection.best for selection in selections]):
        return _read_vectors_as(source, vectors)
    return source, selections


def _with_seams_joined(source: Source, solutions: list[Solution]) -> tuple[Source, list[Solution]]:
    """Wrap the axes whose two ends go together, if the law is in doubt and holds across their seams.

    A pattern that began with a jump at a seam keeps its sharpest features there, which test a law best.
    """
    observations = source.observations
    if source.name != "weak" or observations.particles or not any(map(is_in_doubt, solutions)):
        return source, solutions
    free = (
        axis for axis in source.scope.space if axis not in {*observations.periodic, *source.problem.walls}
    )
    if not (axes := [axis for axis in free if all(ends_meet(run, axis) for run in observations.records)]):
        return source, solutions
    wrapped = observations.wrapped([*observations.periodic, *axes])
    other, selections = _read_as(source, wrapped, f"Joined the two ends of {' and '.join(axes)}.")
    joined = with_amplitudes(other, complete_solutions(other, selections))
    if all(s.posterior.diagnostics.is_adequate and not lacks_something(s.posterior) for s in joined):
        other.notes.append(f"The law holds across the ends of {' and '.join(axes)}, which were joined.")
        return other, joined
    source.log.append("Parted them again, as no law holds across them.")
    return source, solutions


def _is_input(solution: Solution) -> bool:
    """Whether neither a law nor a random force changes its field."""
    return (
        solution.posterior.diagnostics.is_static and not solution.evidence.findings(solution.posterior).forces
    )


def _search_wider(source: Source, widening: Widening, pilot: Candidate, narrow: Solution) -> Selection | None:
    """Search a wider library in steps of rising cost, and stop at the first that shows no gain."""
    diagnostics = narrow.posterior.diagnostics
    is_in_reach = source.name != "weak" or widening.is_in_reach(pilot.estimate, diagnostics)
    if not (is_in_reach and source.may_improve(pilot, narrow.candidate)):
        return None
    first = first_selection(source, pilot, narrow.candidate)
    if not widening.is_improving(first.best.diagnostics, narrow):
        return None
    selection = with_best_design(source, first)
    return selection if widening.is_promising(selection.best.diagnostics, diagnostics) else None


def _widen(
    source: Source, widening: Widening, solutions: list[Solution], tried: set[Library]
) -> list[Solution]:
    """Each solution, or the better one of a wider library. Those that were `tried` are passed over."""
    wider: dict[int, Library] = {}
    for place, solution in enumerate(solutions):
        is_due = solution.posterior.diagnostics.is_law or not widening.needs_law
        library = widening.library(source, solution) if is_due else None
        if (
            library
            and library not in tried
            and source.is_worth_trying(library, solution.posterior.diagnostics)
        ):
            tried.add(wider.setdefault(place, library))
    if not wider or (source.problem.is_explained and source.problem.is_explained()):
        return solutions
    try:
        source.require(list(wider.values()))
    except InputError as error:
        source.log.append(f"Could not try {widening.title}: {error}")
        return solutions
    source.log.append(f"Widened the library by {widening.title}.")
    promising = {}
    for place, pilot in zip(wider, source.start(list(wider.values())), strict=True):
        if selection := _search_wider(source, widening, pilot, solutions[place]):
            promising[place] = selection
    better, completed = {}, source.complete([s.best for s in promising.values()]) if promising else []
    for (place, selection), (evidence, estimate) in zip(promising.items(), completed, strict=True):
        if widening.is_used(estimate, (narrow := solutions[place].posterior).estimate):
            wide = solution_of(source, selection, evidence, estimate)
            if widening.is_better(wide.posterior, narrow):
                better[place] = wide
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
        source, solutions = _with_seams_joined(source, solutions)
        solutions = with_amplitudes(source, solutions)
        solutions = [solution for solution in solutions if not _is_input(solution)] or solutions
    checks = (check for solution in solutions for check in solution.posterior.source_checks)
    if not failed_codes(checks) & (source.premises | source.priority_checks):
        tried = {solution.library for solution in solutions}
        for widening in WIDENINGS:
            with unless_singular(source, widening.title):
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
