"""Which source of evidence is asked, when a second one is, and how prediction decides between the two."""

import math
from collections.abc import Iterator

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

# From the most particular to the most general. The first that the data calls for is asked first.
SOURCES: tuple[type[Source], ...] = (LatentSource, Increments, WeakForm)


def _ask(source: Source, reason: str) -> Fit:
    source.log.append(f"Asked {source.title}, as {reason}.")
    source.reason = reason
    return solve_with(source)


def _first_fit(sources: list[Source]) -> Fit:
    """The fit of the first source that suits the data and can take it. Those asked leave the list."""

    def indicated() -> Iterator[tuple[Source, str]]:
        return ((source, reason) for source in sources if (reason := source.indication()))

    while True:
        source, reason = next(indicated())
        sources.remove(source)
        try:
            fit = _ask(source, reason)
        except InputError as error:
            if isinstance(error, OptionError) or not any(indicated()):
                raise
            source.log.append(f"It could not take the problem: {error}")
            continue
        if not (failed := fit.failed_checks & source.premises) or not any(indicated()):
            return fit
        source.log.append(f"Withdrew it, as the check {min(failed)} failed.")


def _second_fit(first: Fit, sources: list[Source]) -> Fit | None:
    """That of one more source, if it is the remedy for a check that has failed."""
    for source in (source for source in sources if source.is_remedy(first.source.name, first.failed_checks)):
        try:
            fit = _ask(
                source, f"{first.source.title} failed the check {', '.join(sorted(first.failed_checks))}"
            )
        except InputError as error:
            source.log.append(f"It could not take the problem: {error}")
            continue
        if not (failed := fit.failed_checks & source.premises):
            return fit
        source.log.append(f"Withdrew it, as the check {min(failed)} failed.")
        break
    return None


def _better_predictor(first: Fit, second: Fit) -> Fit:
    """The fit whose law predicts the same samples better.

    The second was asked to remedy a fault of the first, so it wins a near tie, unless the first would be the
    remedy for its own faults.
    """
    from symid.model.checking import prediction_errors  # most fits need not wait for scipy's integrators

    log = first.source.log
    # Without a law there is nothing to predict with, and an ill-posed one has no forecast.
    for fatal in (NO_LAW, {"well-posed"}):
        if unfit := [fit for fit in (first, second) if fit.failed_checks & fatal]:
            log.append(
                f"No prediction can be made by the law from {' or '.join(f.source.title for f in unfit)}."
            )
            return first if unfit == [second] else second
    models = [fit.select().closed_form() for fit in (first, second)]
    is_mutual = first.source.is_remedy(second.source.name, second.failed_checks)
    if models[0].intervals.keys() == models[1].intervals.keys() and not is_mutual:
        log.append("Both sources give the same terms.")
        return second
    errors = prediction_errors(models, second.experiment)
    texts = [percent(error) if math.isfinite(error) else "no prediction" for error in errors]
    log.append(
        f"The errors of prediction are {texts[0]} for {first.source.title} "
        f"and {texts[1]} for {second.source.title}."
    )
    return first if errors[0] < (1 - WORTHWHILE_GAIN * (not is_mutual)) * errors[1] else second


def solve(problem: Problem) -> Fit:
    """The fit from the source that was asked for, or else from the one that suits the data."""
    log: list[str] = []
    sources = [source(problem, log) for source in SOURCES]
    if problem.evidence:
        return _ask(next(source for source in sources if source.name == problem.evidence), "it was asked for")
    fit = _first_fit(sources)
    if second := _second_fit(fit, sources):
        fit = _better_predictor(fit, second)
        log.append(f"Took the law from {fit.source.title}.")
    return fit
