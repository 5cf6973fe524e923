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
from symid.discovery.described import DescribedFit, DescribedProblem
from symid.discovery.fit import Fit
from symid.discovery.flicker import FlickerFitter, is_explained
from symid.discovery.libraries import declared
from symid.discovery.refit import Refitter
from symid.discovery.resimulation import confirm
from symid.discovery.routing import SOURCES, solve
from symid.discovery.series import refit_series, suits_series
from symid.discovery.solution import fitted_with_same_terms
from symid.discovery.steps import StepFitter, suits_steps
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.evidence.source import OptionError
from symid.inference.choices import STRONG_EVIDENCE, TEST_LEVEL
from symid.inference.hypotheses import cost_of, log_odds_against
from symid.inference.posterior import Posterior
from symid.model.model import Model
from symid.prediction.common_scale import common_deviances
from symid.prediction.modal.fitting import error_variance
from symid.prediction.segments import Unpredictable
from symid.printable import printable
from symid.symbolic.hidden import System
from symid.weakform.source import WeakForm


class _Hypothesis(NamedTuple):
    fit: Fit
    posteriors: Sequence[Posterior]
    model: Model


def refusal_of(name: str, error: object) -> InputError:
    """An error that names the hypothesis in which it lies."""
    return InputError(f"The hypothesis {printable(name)}: {error}")


def _fit_hypothesis(name: str, problem: Problem) -> _Hypothesis:
    try:
        fit = solve(problem)
        return _Hypothesis(fit, posteriors := fit.posteriors(), fit.model_of(posteriors))
    except OptionError:
        raise
    except InputError as error:
        raise refusal_of(name, error) from None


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
    If it leaves only noise, they take its source too.
    """
    leader = _leader(problems)
    first = _fit_hypothesis(leader, problems[leader]) if leader else None
    is_shared = first and isinstance(first.fit.source, WeakForm) and len(first.fit.solutions) == 1
    design = first.fit.solutions[0].candidate.evidence if first and is_shared else None
    # A source that takes a wrong law's error for a random force would only blur the right one.
    is_settled = first and all(posterior.diagnostics.is_adequate for posterior in first.posteriors)
    shared: dict[str, Any] = {"design": design} | (
        {"evidence": first.fit.source.name} if first and is_settled else {}
    )
    fitted = {
        name: first if first and name == leader else _fit_hypothesis(name, replace(problem, **shared))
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

    `against` are the log odds that a law outside them is better than the best. `refit` fits one of the
    models to another problem, in the way in which they were fitted.
    """

    problems: Sequence[Any]
    models: Sequence[Model]
    scores: np.ndarray
    against: float
    refit: Callable[[Model, Any], Model]


def _log_odds_against(leaves_only_noise: bool) -> float:
    """Those of a test of the best law's residuals at `TEST_LEVEL`."""
    return np.log(TEST_LEVEL) * (1 if leaves_only_noise else -1)


def _is_adequate(model: Model) -> bool:
    return model.status in ("identified", "ambiguous")


def _systems(problems: Mapping[str, Problem]) -> list[System]:
    return [cast(System, problem.system) for problem in problems.values()]


def _refit_by_source(model: Model, problem: Problem) -> Model:
    """Under a shared design the terms and the weights are known, so nothing is searched again."""
    if not problem.design:
        return solve(problem).proposed_model()
    source = WeakForm(problem, [])
    return Fit(
        source, fitted_with_same_terms(model.proposal.solutions, source), model.proposal.delays
    ).proposed_model()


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
    return Contest([h.fit.source.problem for h in fitted], models, scores, against, _refit_by_source)


def _by_prediction(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the samples. Raises `Unpredictable` if some law cannot be simulated."""

    def refit(model: Model, problem: Problem) -> Model:
        near = proposals.from_ansatz(cast(System, problem.system)).starting_at(model.parameters)
        return Refitter(problem)(near, selects=False).model()

    # One that cannot be simulated is found before any is fitted.
    proposed = list(map(proposals.from_ansatz, _systems(problems)))
    refits = [Refitter(p)(law, selects=False) for p, law in zip(problems.values(), proposed, strict=True)]
    fits = [refitted.assessment.fit for refitted in refits]
    if len({fit.segments[0].variables for fit in fits}) > 1:
        raise Unpredictable("The hypotheses explain different fields.")
    scores = common_deviances(fits) + STRONG_EVIDENCE * np.array([len(fit.law.constants) for fit in fits])
    against = _log_odds_against(refits[np.argmin(scores)].assessment.is_exact)
    models = [confirm(refitted.model(), refitted.problem) for refitted in refits]
    return Contest(list(problems.values()), models, scores, against, refit)


def _as_experiments(problems: Mapping[str, DescribedProblem]) -> Contest:
    """Rank by the chi-square of the samples under the best fit's noise, and a price for each unknown."""
    fits = []
    for name, problem in problems.items():
        try:
            fits.append(DescribedFit.of(problem))
        except InputError as error:
            raise refusal_of(name, error) from None
    points = [fit.assessment.point for fit in fits]
    if len({(tuple(p.shooting.windows[0].samples), len(p.predicted)) for p in points}) > 1:
        raise InputError("The hypotheses explain different fields. Give each an equation for the same ones.")
    best = min(points, key=lambda point: point.misfit)
    precision = best.shooting.layout.means(best.weights**2)
    misfits = [np.sum(precision[p.shooting.layout.variables] * p.noise.errors**2) for p in points]
    scores = misfits + STRONG_EVIDENCE * np.array([fit.assessment.freedom for fit in fits])
    models = [fit.closed_form() for fit in fits]
    against = _log_odds_against(_is_adequate(models[np.argmin(scores)]))
    return Contest(
        [*problems.values()], models, scores, against, lambda _, p: DescribedFit.of(p).closed_form()
    )


def _on_cells(problems: Mapping[str, Problem]) -> Contest:
    """Rank by Akaike's criterion on the same cells. Raises `Unpredictable` if they cannot take some law."""
    systems = _systems(problems)
    fitter = CellFitter(next(iter(problems.values())), systems)
    assessments = [fitter.finished(fitter.pilot(system, {})) for system in systems]
    fits = [assessment.fit for assessment in assessments]
    if len({fit.movies[0].names for fit in fits}) > 1:
        raise Unpredictable("The hypotheses explain different fields.")
    variance = min(map(error_variance, fits))
    scores = np.array(
        [(fit.excess + fit.amplitudes) / variance + STRONG_EVIDENCE * len(fit.free) for fit in fits]
    )
    against = _log_odds_against(assessments[np.argmin(scores)].is_exact)
    models = list(map(confirm, map(fitter.model, systems, assessments), problems.values()))
    return Contest(list(problems.values()), models, scores, against, lambda _, p: CellFitter(p).declared())


def _under_flicker(problems: Mapping[str, Problem]) -> Contest:
    """Rank with a gain for each frame. Raises `Unpredictable` unless the best law is then exact."""

    def refit(_: Model, problem: Problem) -> Model:
        return (fitter := FlickerFitter(problem)).model(fitter.fitted())

    fitters = list(map(FlickerFitter, problems.values()))
    fitted = [fitter.fitted() for fitter in fitters]
    variance = min(each.variance for each in fitted)
    scores = np.array(
        [
            each.assessment.fit.misfit / variance + each.price + STRONG_EVIDENCE * len(each.assessment.values)
            for each in fitted
        ]
    )
    if not is_explained(fitted[np.argmin(scores)]):
        raise Unpredictable("Flicker does not explain what the best law leaves.")
    models = list(map(confirm, map(FlickerFitter.model, fitters, fitted), problems.values()))
    return Contest(list(problems.values()), models, scores, _log_odds_against(True), refit)


def _by_steps(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the steps. Raises `Unpredictable` if some law is no linear motion."""
    systems, fitter = _systems(problems), StepFitter(next(iter(problems.values())))
    fits = list(map(fitter.fit, systems))
    scores = np.array([fit.misfit + STRONG_EVIDENCE * len(fit.unknowns) for fit in fits])
    models = list(map(confirm, map(fitter.model, systems, fits), problems.values()))
    against = _log_odds_against(_is_adequate(models[np.argmin(scores)]))
    return Contest(list(problems.values()), models, scores, against, lambda _, p: StepFitter(p).declared())


def _by_series(problems: Mapping[str, Problem]) -> Contest:
    """Rank by the likelihood of the series. Raises `Unpredictable` if some law cannot be fitted to it.

    If the best law leaves more than white noise, a source that explains the rest decides instead. A plain
    simulation does not, as it would count a slow drift of the noise as evidence for any further term.
    """
    refits = [refit_series(problem, selects=False) for problem in problems.values()]
    assessments = [refit.assessment for refit in refits]
    if len({frozenset(assessment.fit.series.variables) for assessment in assessments}) > 1:
        raise Unpredictable("The laws of a series are compared only if they are for the same variables.")
    scores = np.array([a.fit.deviance + STRONG_EVIDENCE * len(a.values) for a in assessments])
    is_adequate = assessments[np.argmin(scores)].is_adequate
    if not (is_adequate or refits[0].problem.evidence):
        with suppress(InputError):
            other = _by_sources(problems)
            if _is_adequate(other.models[int(np.argmin(other.scores))]):
                return other
    against = _log_odds_against(is_adequate)
    models = [confirm(refit.model(), refit.problem) for refit in refits]
    return Contest([*problems.values()], models, scores, against, lambda _, p: refit_series(p, False).model())


# In the order of trial: each way by name, and what all or any of the problems must be like for it.
_WAYS = (
    ("series", _by_series, all, suits_series),
    ("steps", _by_steps, all, suits_steps),
    ("cells", _on_cells, any, lambda problem: suits_cells(problem) and needs_cells(problem)),
)


def hold_contest(problems: Mapping[str, Any]) -> Contest:
    """Prediction decides for few probes or frames, or where the sources' best law is in doubt."""
    first = next(iter(problems.values()))
    if isinstance(first, DescribedProblem):
        return _as_experiments(problems)
    if first.evidence == "prediction":
        return _by_prediction(problems)
    for name, contest_by, holds_for, suits in _WAYS:
        if first.evidence == name:
            return contest_by(problems)
        with suppress(Unpredictable):
            if not first.evidence and holds_for(map(suits, problems.values())):
                return contest_by(problems)
    with suppress(Unpredictable):
        return _under_flicker(problems)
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
