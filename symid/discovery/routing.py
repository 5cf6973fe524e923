"""Which source of evidence is asked, when a second one is, and how prediction decides between the two."""

import math
from collections.abc import Sequence

from symid.discovery.driver import solve_with
from symid.discovery.fit import Fit
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.evidence.source import NO_LAW, OptionError, Source
from symid.inference.choices import WORTHWHILE_GAIN
from symid.latent.source import LatentSource
from symid.printable import percent
from symid.stochastic.source import Increments
from symid.weakform.source import WeakForm

# From the most particular to the most general, which is also the cheapest.
SOURCES: tuple[type[Source], ...] = (LatentSource, Increments, WeakForm)

# The fit of each source that was asked, or None if it could not take the problem or its premise failed.
Answers = dict[Source, Fit | None]


def _ask(source: Source, reason: str) -> Fit:
    source.log.append(f"Asked {source.title}, as {reason}.")
    source.reason = reason
    return solve_with(source)


def _ask_tentatively(source: Source, reason: str, is_bound_by_options: bool) -> Fit | None:
    """The fit of a source for which another can stand in, unless it refuses or its premise fails."""
    try:
        fit = _ask(source, reason)
    except InputError as error:
        if is_bound_by_options and isinstance(error, OptionError):
            raise
        source.log.append(f"It could not take the problem: {error}")
        return None
    if failed := fit.failed_checks & source.premises:
        source.log.append(f"Withdrew it, as the check {min(failed)} failed.")
        return None
    if failed := fit.failed_checks & source.priority_checks:
        source.log.append(f"Set it aside, as the check {min(failed)} failed.")
    return fit


def _first_fit(sources: Sequence[Source], answers: Answers) -> Fit:
    """The fit of the first source that suits the data, can take it, and is not in doubt."""
    *particular, last = [(source, reason) for source in sources if (reason := source.indication())]
    for source, reason in particular:
        answers[source] = fit = _ask_tentatively(source, reason, is_bound_by_options=True)
        if fit and not fit.failed_checks & source.priority_checks:
            return fit
    return _ask(*last)


def _second_fit(first: Fit, sources: Sequence[Source], answers: Answers) -> Fit | None:
    """The fit of one more source, the cheapest that is the remedy for a check that has failed."""
    reason = f"{first.source.title} failed the check {', '.join(sorted(first.failed_checks))}"
    for source in reversed(sources):
        if source.name != first.source.name and source.is_remedy(first.source.name, first.failed_checks):
            if answers.get(source):
                source.log.append(f"Took up {source.title} again, as {reason}.")
            if fit := answers[source] if source in answers else _ask_tentatively(source, reason, False):
                return fit
    return None


def _better_predictor(first: Fit, second: Fit) -> Fit:
    """The fit whose law predicts the same samples better.

    The second was asked to remedy a fault of the first, so it wins a near tie.
    """
    from symid.model.checking import prediction_errors  # most fits need not wait for scipy's integrators

    log = first.source.log
    # Without a law there is nothing to predict with, and an ill-posed one has no forecast.
    for fatal in (NO_LAW, {"well-posed"}):
        if unfit := [fit.source.title for fit in (first, second) if fit.failed_checks & fatal]:
            log.append(f"No prediction can be made by the law from {' or '.join(unfit)}.")
            return first if unfit == [second.source.title] else second
    models = [fit.select().proposed_model() for fit in (first, second)]
    if len({frozenset([*model.terms, *model.record.parameters]) for model in models}) == 1:
        log.append("Both sources give the same terms.")
        return second
    errors = prediction_errors(models, second.experiment)
    texts = [percent(error) if math.isfinite(error) else "infinite" for error in errors]
    log.append(
        f"The errors of prediction are {texts[0]} for {first.source.title} "
        f"and {texts[1]} for {second.source.title}."
    )
    return first if errors[0] < (1 - WORTHWHILE_GAIN) * errors[1] else second


def solve(problem: Problem) -> Fit:
    """The fit from the source that was asked for, or else from the one that suits the data."""
    if (particles := problem.observations.particles) and particles.limit:
        raise InputError(
            f"{particles.limit} discover fits a linear drift to the steps of any number of them."
        )
    log: list[str] = []
    sources = [source(problem, log) for source in SOURCES]
    if problem.evidence not in (None, "prediction", "cells", "steps", "series"):
        return _ask(next(source for source in sources if source.name == problem.evidence), "it was asked for")
    answers: Answers = {}
    fit = _first_fit(sources, answers)
    if second := _second_fit(fit, sources, answers):
        fit = _better_predictor(fit, second)
        log.append(f"Took the law from {fit.source.title}.")
    return fit
