"""Several ansätze fitted to the same data in one way, so that their scores compare."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import logsumexp

from symid.discovery import proposals
from symid.discovery.cell_search import needs_cells, suits_cells
from symid.discovery.cells import CellFitter
from symid.discovery.decision import calls_for_refit, goes_first, is_predictable
from symid.discovery.delays import unknown_lags
from symid.discovery.described import (
    DescribedFit,
    DescribedProblem,
)
from symid.discovery.fit import Fit
from symid.discovery.libraries import declared
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import confirm
from symid.discovery.routing import SOURCES, solve
from symid.discovery.series import refit_series, suits_series
from symid.discovery.steps import StepFitter, suits_steps
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.evidence.source import OptionError
from symid.inference.choices import STRONG_EVIDENCE, TEST_LEVEL
from symid.inference.hypotheses import cost_of, log_odds_against
from symid.inference.posterior import Posterior
from symid.model.model import Model
from symid.prediction.modal.fitting import error_variance
from symid.prediction.redesign import common_deviances
from symid.prediction.segments import Unpredictable
from symid.printable import printable
from symid.symbolic.hidden import System
from symid.weakform.source import WeakForm


class _Hypothesis(NamedTuple):
    fit: Fit
    posteriors: Sequence[Posterior]
    model: Model


def blame(name: str, error: object) -> InputError:
    return InputError(f"The hypothesis {printable(name)}: {error}")


def _fit_hypothesis(name: str, problem: Problem) -> _Hypothesis:
    try:
        fit = solve(problem)
        return _Hypothesis(fit, posteriors := fit.posteriors(), fit.model_of(posteriors))
    except OptionError:
        raise
    except InputError as error:
        raise blame(name, error) from None


def _leader(problems: Mapping[str, Problem]) -> str | None:
    """Name the hypothesis whose least squares in the weak form leave the least, if all need one design."""
    sources = {name: WeakForm(problem, []) for name, problem in problems.items()}
    if not all(s.indication() and not unknown_lags(cast(System, s.problem.system)) for s in sources.values()):
        return None
    with suppress(InputError, np.linalg.LinAlgError):
        laws = {
            name: declared(source, cast(System, source.problem.system)) for name, source in sources.items()
        }
        if len({tuple(library.lhs for library in some) for some in laws.values()}) == 1:
            design = next(iter(sources.values())).design(
                [library for some in laws.values() for library in some]
            )
            pilots = {
                name: [design.pilot(library).estimate.moments for library in laws[name]] for name in laws
            }
            return min(pilots, key=lambda name: sum(m.gram.residual(m.pilot) for m in pilots[name]))
    return None


def _fit_by_one_source(problems: Mapping[str, Problem]) -> list[_Hypothesis]:
    """Fit all by the most particular source that any has taken, as misfits of two sources do not compare.

    In the weak form only the most promising hypothesis searches for a design, which the others then take.
    """
    leader = _leader(problems)
    first = _fit_hypothesis(leader, problems[leader]) if leader else None
    is_shared = first and isinstance(first.fit.source, WeakForm) and len(first.fit.solutions) == 1
    design = first.fit.solutions[0].candidate.evidence if first and is_shared else None
    fitted = {
        name: first if first and name == leader else _fit_hypothesis(name, replace(problem, design=design))
        for name, problem in problems.items()
    }
    common = next(kind for kind in SOURCES if any(isinstance(h.fit.source, kind) for h in fitted.values()))
    for name in [
        name for name, hypothesis in fitted.items() if not isinstance(hypothesis.fit.source, common)
    ]:
        fitted[name] = _fit_hypothesis(name, replace(problems[name], evidence=common.name))
    explained = {
        ", ".join(sorted(h.model.record.measured or [f for s in h.fit.solutions for f in s.library.fields]))
        for h in fitted.values()
    }
    if len(explained) > 1:
        names = " and ".join(sorted(explained))
        raise InputError(
            f"The hypotheses explain different fields: {names}. Give each an equation for the same ones."
        )
    return list(fitted.values())


class Contest(NamedTuple):
    """Models on one scale of `scores`, which are -2 log of their odds.

    `against` are the log odds that a law outside them is better than the best, and `refit` fits a problem
    in the way in which they were fitted.
    """

    problems: Sequence[Any]
    models: Sequence[Model]
    scores: np.ndarray
    against: float
    refit: Callable[[Any], Model]


def _by_sources(problems: Mapping[str, Problem]) -> Contest:
    fitted = _fit_by_one_source(problems)
    laws = [[(s.evidence, p) for s, p in zip(h.fit.solutions, h.posteriors, strict=True)] for h in fitted]
    try:
        scores = fitted[0].fit.source.common_misfits(laws) + [sum(map(cost_of, h.posteriors)) for h in fitted]
    except np.linalg.LinAlgError:
        raise InputError(
            "One hypothesis cannot be fitted under the weights of the best. Leave out the poorest."
        ) from None
    against = logsumexp(list(map(log_odds_against, fitted[int(np.argmin(scores))].posteriors)))
    models = [confirm(h.model, h.fit.source.problem) for h in fitted]
    return Contest(
        [h.fit.source.problem for h in fitted], models, scores, against, lambda p: solve(p).proposed_model()
    )


def _by_prediction(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the samples. Raises `Unpredictable` if some law cannot be simulated."""

    def refit(problem: Problem) -> Refit:
        assert problem.system is not None
        return Refitter(problem)(proposals.from_ansatz(problem.system), selects=False)

    for problem in problems.values():  # One that cannot be simulated is found before any is fitted.
        proposals.from_ansatz(cast(System, problem.system))
    refits = list(map(refit, problems.values()))
    fits = [refitted.assessment.fit for refitted in refits]
    if len({fit.segments[0].variables for fit in fits}) > 1:
        raise Unpredictable("The hypotheses explain different fields.")
    scores = common_deviances(fits) + STRONG_EVIDENCE * np.array([len(fit.law.constants) for fit in fits])
    against = np.log(TEST_LEVEL) * (1 if refits[int(np.argmin(scores))].assessment.is_exact else -1)
    models = [confirm(refitted.model(), refitted.problem) for refitted in refits]
    return Contest(list(problems.values()), models, scores, against, lambda problem: refit(problem).model())


def _as_experiments(problems: Mapping[str, DescribedProblem]) -> Contest:
    """Rank by the chi-square of the samples under the best fit's noise, and a price for each unknown."""
    fits = []
    for name, problem in problems.items():
        try:
            fits.append(DescribedFit.of(problem))
        except InputError as error:
            raise blame(name, error) from None
    points = [fit.assessment.point for fit in fits]
    if len({(tuple(p.shooting.windows[0].samples), len(p.predicted)) for p in points}) > 1:
        raise InputError("The hypotheses explain different fields. Give each an equation for the same ones.")
    best = min(points, key=lambda point: point.misfit)
    precision = best.shooting.layout.means(best.weights**2)
    misfits = [np.sum(precision[p.shooting.layout.variables] * p.noise.errors**2) for p in points]
    scores = misfits + STRONG_EVIDENCE * np.array([fit.assessment.freedom for fit in fits])
    models = [fit.closed_form() for fit in fits]
    against = np.log(TEST_LEVEL) * (
        1 if models[int(np.argmin(scores))].status in ("identified", "ambiguous") else -1
    )
    return Contest(
        list(problems.values()), models, scores, against, lambda p: DescribedFit.of(p).closed_form()
    )


def _on_cells(problems: Mapping[str, Problem]) -> Contest:
    """Rank by Akaike's criterion on the same cells. Raises `Unpredictable` if they cannot take some law."""
    systems = [cast(System, problem.system) for problem in problems.values()]
    fitter = CellFitter(next(iter(problems.values())), systems)
    assessments = [fitter.finished(fitter.pilot(system, {})) for system in systems]
    fits = [assessment.fit for assessment in assessments]
    if len({fit.movies[0].names for fit in fits}) > 1:
        raise Unpredictable("The hypotheses explain different fields.")
    variance = min(map(error_variance, fits))
    scores = np.array(
        [(fit.excess + fit.amplitudes) / variance + STRONG_EVIDENCE * len(fit.free) for fit in fits]
    )
    against = np.log(TEST_LEVEL) * (1 if assessments[int(np.argmin(scores))].is_exact else -1)
    models = list(map(confirm, map(fitter.model, systems, assessments), problems.values()))
    return Contest(list(problems.values()), models, scores, against, lambda p: CellFitter(p).declared())


def _by_steps(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the steps. Raises `Unpredictable` if some law is no linear motion."""
    systems, fitter = (
        [cast(System, p.system) for p in problems.values()],
        StepFitter(next(iter(problems.values()))),
    )
    fits = list(map(fitter.fit, systems))
    scores = np.array([fit.misfit + STRONG_EVIDENCE * len(fit.unknowns) for fit in fits])
    models = list(map(confirm, map(fitter.model, systems, fits), problems.values()))
    is_whole = models[int(np.argmin(scores))].status in ("identified", "ambiguous")
    against = np.log(TEST_LEVEL) * (1 if is_whole else -1)
    return Contest(list(problems.values()), models, scores, against, lambda p: StepFitter(p).declared())


def _by_series(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the series. Raises `Unpredictable` unless the best law leaves only noise."""
    refits = [refit_series(problem, selects=False) for problem in problems.values()]
    assessments = [refit.assessment for refit in refits]
    if len({frozenset(assessment.writer.variables) for assessment in assessments}) > 1:
        raise Unpredictable("The laws of a series are compared only if they are for the same variables.")
    scores = np.array([a.fit.deviance + STRONG_EVIDENCE * len(a.values) for a in assessments])
    is_whole = assessments[int(np.argmin(scores))].is_adequate
    if not (is_whole or refits[0].problem.evidence):
        raise Unpredictable("No law leaves only noise.")
    models = [confirm(refit.model(), refit.problem) for refit in refits]
    against = np.log(TEST_LEVEL) * (1 if is_whole else -1)
    return Contest(list(problems.values()), models, scores, against, lambda p: refit_series(p, False).model())


def hold_contest(problems: Mapping[str, Any]) -> Contest:
    """Prediction decides for few probes or frames, or where the sources' best law is in doubt."""
    first = next(iter(problems.values()))
    if isinstance(first, DescribedProblem):
        return _as_experiments(problems)
    if first.evidence == "prediction":
        return _by_prediction(problems)
    if first.evidence == "cells":
        return _on_cells(problems)
    if first.evidence == "steps":
        return _by_steps(problems)
    if first.evidence == "series":
        return _by_series(problems)
    with suppress(Unpredictable):
        if not first.evidence and all(map(suits_series, problems.values())):
            return _by_series(problems)
    with suppress(Unpredictable):
        if not first.evidence and all(map(suits_steps, problems.values())):
            return _by_steps(problems)
    with suppress(Unpredictable):
        if not first.evidence and any(suits_cells(p) and needs_cells(p) for p in problems.values()):
            return _on_cells(problems)
    is_possible = is_predictable(first)
    with suppress(Unpredictable):
        if is_possible and goes_first(first):
            is_possible = False
            return _by_prediction(problems)
    contest = _by_sources(problems)
    with suppress(Unpredictable):
        if is_possible and calls_for_refit(
            contest.models[int(np.argmin(contest.scores))], first.observations
        ):
            return _by_prediction(problems)
    return contest
