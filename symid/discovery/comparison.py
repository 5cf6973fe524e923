"""Several ansätze on the same data: their probabilities, and their forecasts of what was held out."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit, logsumexp, softmax

from symid.discovery import proposals
from symid.discovery.cell_search import needs_cells, suits_cells
from symid.discovery.cells import CellFitter
from symid.discovery.decision import calls_for_refit, has_few_probes, is_predictable
from symid.discovery.described import (
    DescribedFit,
    DescribedProblem,
    is_described,
    observed,
    pose,
    pose_described,
)
from symid.discovery.fit import Fit
from symid.discovery.options import split_options
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import confirm
from symid.discovery.routing import SOURCES, solve
from symid.discovery.series import refit_series, suits_series
from symid.discovery.steps import StepFitter, suits_steps
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.evidence.source import OptionError
from symid.inference.choices import STRONG_EVIDENCE, TEST_LEVEL, WINNING_PROBABILITY
from symid.inference.hypotheses import cost_of, log_odds_against
from symid.inference.posterior import Posterior
from symid.model.model import Model
from symid.model.typesetting import tabular
from symid.observation.observations import Observations
from symid.prediction.modal.fitting import error_variance
from symid.prediction.redesign import common_deviances
from symid.prediction.segments import Unpredictable
from symid.printable import percent, printable
from symid.progress import entry_point
from symid.symbolic.escaping import escaped
from symid.symbolic.hidden import System
from symid.validation.hold_out import HELD_SHARE

# Each hypothesis takes a fit, and lends its terms to all others as instruments.
MOST_HYPOTHESES = 12
# A shorter record is not cut for a forecast. A latent field then holds out samples by itself.
FEWEST_FRAMES = 15
_HEAD = ("Hypothesis", "Probability", "Forecast error", "Status")


@dataclass(frozen=True)
class Ranked:
    """`probability` is given that one of the hypotheses is true.

    `forecast_error` is relative, on held-out data.
    """

    name: str
    probability: float
    forecast_error: float | None
    model: Model


def _chance(probability: float) -> str:
    """The odds are known no better than this."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The `models`, most probable first, and the probability that `none` of them is the law.

    `comparison["name"]` is that hypothesis as a `Model`.
    """

    models: Sequence[Ranked]
    none: float

    def __getitem__(self, name: str) -> Model:
        return {ranked.name: ranked.model for ranked in self.models}[name]

    @property
    def winner(self) -> str | None:
        """None unless the data clearly prefers one."""
        best = self.models[0]
        return best.name if best.probability >= WINNING_PROBABILITY and best.model.status != "none" else None

    @property
    def by_forecast(self) -> list[str]:
        """The names, with the best forecast first. Those that gave none are left out."""
        errors = {
            ranked.name: ranked.forecast_error for ranked in self.models if ranked.forecast_error is not None
        }
        return sorted(errors, key=errors.__getitem__)

    @property
    def verdict(self) -> str:
        choice = f"The data prefers {self.winner}." if self.winner else "The data cannot tell which is best."
        forecast = "".join(f" {name} has the best forecast." for name in self.by_forecast[:1])
        return f"{choice}{forecast} The chance that none of them is the whole law is {_chance(self.none)}."

    def to_dict(self) -> dict[str, Any]:
        models = [
            {
                "name": ranked.name,
                "probability": ranked.probability,
                "forecast_error": ranked.forecast_error,
                "forecast_rank": self.by_forecast.index(ranked.name) + 1
                if ranked.name in self.by_forecast
                else None,
                "status": ranked.model.status,
                "model": ranked.model.to_dict(),
            }
            for ranked in self.models
        ]
        return {"models": models, "winner": self.winner, "none": self.none, "verdict": self.verdict}

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (
                printable(ranked.name),
                _chance(ranked.probability),
                "none" if ranked.forecast_error is None else percent(ranked.forecast_error),
                ranked.model.status,
            )
            for ranked in self.models
        ]

    def latex_table(self) -> str:
        return tabular("lrrl", _HEAD, [list(map(escaped, row)) for row in self._rows()])

    def __repr__(self) -> str:
        rows = [_HEAD, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        laws = [f"{printable(ranked.name)}: {'; '.join(ranked.model.text())}" for ranked in self.models]
        return "\n".join([*table, printable(self.verdict), *laws])

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", _HEAD), *(("td", row) for row in self._rows())]
        )
        verdict = html.escape(printable(self.verdict))
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table><p>{verdict}</p></div>'


class _Hypothesis(NamedTuple):
    fit: Fit
    posteriors: Sequence[Posterior]
    model: Model


def _blame(name: str, error: object) -> InputError:
    return InputError(f"The hypothesis {printable(name)}: {error}")


def _pose_problems(
    ansatzes: Mapping[str, Any],
    observations: Observations,
    constants: Mapping[str, Any],
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """Each has the terms of the others as instruments, so that all are tested on the same moments."""
    shared = re.findall(r"\w+", str([options.get("boundary"), options.get("initial")]))
    if unused := [c for c in constants if c not in re.findall(r"\w+", str(list(ansatzes.values()))) + shared]:
        raise InputError(f"{unused[0]} is no constant of any hypothesis.")
    problems, refusals = {}, {}
    # Misfits compare only if all are fitted in one way.
    is_any_described = any(is_described(observations, ansatz, options) for ansatz in ansatzes.values())
    pose_one = pose_described if is_any_described else pose
    for name, ansatz in ansatzes.items():
        words, others = re.findall(r"\w+", str(ansatz)), [a for n, a in ansatzes.items() if n != name]
        if ansatz is None:
            raise _blame(name, "It needs an ansatz. symid.discover searches without one.")
        used = {key: value for key, value in constants.items() if key in words + shared}
        try:
            problems[name] = pose_one(observations, ansatz, constants=used, beside=others, **options)
        except InputError as error:
            refusals[name] = str(error)
    for name, refusal in refusals.items():
        # What all are refused for lies in the data or in the options that they share.
        is_shared = list(refusals.values()).count(refusal) == len(ansatzes)
        raise InputError(refusal) if is_shared else _blame(name, refusal)
    return problems


def _fit_hypothesis(name: str, problem: Problem) -> _Hypothesis:
    try:
        fit = solve(problem)
        return _Hypothesis(fit, posteriors := fit.posteriors(), fit.model_of(posteriors))
    except OptionError:
        raise
    except InputError as error:
        raise _blame(name, error) from None


def _fit_by_one_source(problems: Mapping[str, Problem]) -> list[_Hypothesis]:
    """Fit all by the most particular source that any has taken, as misfits of two sources do not compare."""
    fitted = {name: _fit_hypothesis(name, problem) for name, problem in problems.items()}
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


def _forecast_error(
    model: Model, problem: Problem, refit: Callable[[Problem], Model], boundary: object
) -> float | None:
    """The root mean square over the runs. On a grid, the law is fitted again without the last frames."""
    observations = problem.observations
    spans: list[tuple[float, float] | None] = [None] * len(runs := observations.runs)
    with suppress(InputError):
        if all(run.samples.sizes.get("t", 0) >= FEWEST_FRAMES for run in runs):
            cuts = [(run, round((1 - HELD_SHARE) * run.samples.sizes["t"])) for run in runs]
            parts = tuple(run.with_samples(run.samples.isel(t=slice(cut))) for run, cut in cuts)
            model = refit(replace(problem, observations=replace(observations, runs=parts)))
            spans = [tuple(run.samples["t"].values[[cut, -1]]) for run, cut in cuts]
        checks = [
            model.validate(
                replace(observations, runs=(run,)),
                boundary=None if model.record.experiment else boundary,
                span=span,
            )
            for run, span in zip(runs, spans, strict=True)
        ]
        if all(check.status != "diverged" and np.isfinite(check.error) for check in checks):
            return float(np.sqrt(np.mean([check.error**2 for check in checks])))
    return None


class _Contest(NamedTuple):
    """Models on one scale of `scores`, which are -2 log of their odds.

    `against` are the log odds that a law outside them is better than the best, and `refit` fits a problem
    in the way in which they were fitted.
    """

    problems: Sequence[Any]
    models: Sequence[Model]
    scores: np.ndarray
    against: float
    refit: Callable[[Any], Model]


def _by_sources(problems: Mapping[str, Problem]) -> _Contest:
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
    return _Contest(
        [h.fit.source.problem for h in fitted], models, scores, against, lambda p: solve(p).proposed_model()
    )


def _by_prediction(problems: Mapping[str, Problem]) -> _Contest:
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
    return _Contest(list(problems.values()), models, scores, against, lambda problem: refit(problem).model())


def _as_experiments(problems: Mapping[str, DescribedProblem]) -> _Contest:
    """Rank by the chi-square of the samples under the best fit's noise, and a price for each unknown."""
    fits = []
    for name, problem in problems.items():
        try:
            fits.append(DescribedFit.of(problem))
        except InputError as error:
            raise _blame(name, error) from None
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
    return _Contest(
        list(problems.values()), models, scores, against, lambda p: DescribedFit.of(p).closed_form()
    )


def _on_cells(problems: Mapping[str, Problem]) -> _Contest:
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
    return _Contest(list(problems.values()), models, scores, against, lambda p: CellFitter(p).declared())


def _by_steps(problems: Mapping[str, Problem]) -> _Contest:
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
    return _Contest(list(problems.values()), models, scores, against, lambda p: StepFitter(p).declared())


def _by_series(problems: Mapping[str, Problem]) -> _Contest:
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
    return _Contest(
        list(problems.values()), models, scores, against, lambda p: refit_series(p, False).model()
    )


def _contest(problems: Mapping[str, Any]) -> _Contest:
    """Prediction decides for a few probes, or where the sources' best law is in doubt."""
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
        if is_possible and has_few_probes(first.observations):
            is_possible = False
            return _by_prediction(problems)
    contest = _by_sources(problems)
    with suppress(Unpredictable):
        if is_possible and calls_for_refit(
            contest.models[int(np.argmin(contest.scores))], first.observations
        ):
            return _by_prediction(problems)
    return contest


@entry_point("Comparing")
def compare(
    data: Any, hypotheses: Mapping[str, Any], *, constants: Mapping[str, Any] | None = None, **options: Any
) -> Comparison:
    """Rank ansätze, given by name, on the same data. Each is fitted whole: no constant is dropped.

    `constants` apply to each ansatz that has them. The other options are those of `fit`.
    """
    if not (isinstance(hypotheses, Mapping) and 2 <= len(hypotheses) <= MOST_HYPOTHESES):
        raise InputError(
            f"Give from 2 to {MOST_HYPOTHESES} hypotheses by name, "
            'as in {"Fisher": "u_t = ...", "porous": "u_t = ..."}.'
        )
    ansatzes = {str(name): ansatz for name, ansatz in hypotheses.items()}
    of_law, reading = split_options(options)
    observations = observed(data, list(ansatzes.values()), of_law, reading)
    contest = _contest(_pose_problems(ansatzes, observations, constants or {}, of_law))
    probabilities = softmax(-contest.scores / 2)
    ranked = [
        Ranked(
            name, float(chance), _forecast_error(model, problem, contest.refit, of_law.get("boundary")), model
        )
        for name, problem, model, chance in zip(
            ansatzes, contest.problems, contest.models, probabilities, strict=True
        )
    ]
    order = np.argsort(contest.scores, kind="stable")
    return Comparison(
        [ranked[place] for place in order], float(expit(contest.against + np.log(probabilities.max())))
    )
