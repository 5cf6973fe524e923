"""Several ansätze on the same data: their probabilities, and their forecasts of what was held out."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from symid.discovery.contest import Contest, hold_contest, refusal_of
from symid.discovery.described import is_described, observed, pose, pose_described
from symid.discovery.options import split_options
from symid.discovery.ranking import Comparison, Ranked
from symid.errors import InputError
from symid.model.checking import validated
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.progress import entry_point
from symid.validation.hold_out import HELD_SHARE
from symid.weakform.source import WeakForm

# Each hypothesis takes a fit, and lends its terms to all others as instruments.
MOST_HYPOTHESES = 12
# A shorter record is not cut for a forecast. A latent field then holds out samples by itself.
FEWEST_FRAMES = 15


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
            raise refusal_of(name, "It needs an ansatz. symid.discover searches without one.")
        used = {key: value for key, value in constants.items() if key in words + shared}
        try:
            problems[name] = pose_one(observations, ansatz, constants=used, beside=others, **options)
        except InputError as error:
            refusals[name] = str(error)
    for name, refusal in refusals.items():
        # What all are refused for lies in the data or in the options that they share.
        is_shared = list(refusals.values()).count(refusal) == len(ansatzes)
        raise InputError(refusal) if is_shared else refusal_of(name, refusal)
    return problems


def _without_last_frames(contest: Contest) -> tuple[list[Model | None], list[tuple[float, float] | None]]:
    """Refit each law to the earlier frames of the runs, and return the spans that were held out."""
    observations, problems = contest.problems[0].observations, contest.problems
    if any(run.samples.sizes.get("t", 0) < FEWEST_FRAMES for run in observations.runs):
        return list(contest.models), [None] * len(observations.runs)
    cuts = [(run, round((1 - HELD_SHARE) * run.samples.sizes["t"])) for run in observations.runs]
    parts = tuple(run.with_samples(run.samples.isel(t=slice(cut))) for run, cut in cuts)
    earlier = replace(observations, runs=parts)
    problems, models = [replace(problem, observations=earlier) for problem in problems], list[Model | None]()
    if design := next(filter(None, (getattr(problem, "design", None) for problem in problems)), None):
        try:
            design = WeakForm(problems[0], []).adopted(design)
        except InputError:  # the shorter runs have no room for these windows
            design = None
        problems = [replace(problem, design=design) for problem in problems]
    for model, problem in zip(contest.models, problems, strict=True):
        try:
            models.append(contest.refit(model, problem))
        except InputError:
            models.append(None)
    return models, [tuple(run.samples["t"].values[[cut, -1]]) for run, cut in cuts]


def _error_of(model: Model, run: Observations, boundary: object, span: tuple[float, float] | None) -> float:
    """Return the relative error of a forecast, or NaN. Its verdict is not needed, so no reserve is asked."""
    with suppress(InputError):
        if model.record.experiment:
            check = model.validate(run, span=span)
        else:
            check = validated(model, run, {"boundary": boundary, "span": span}, needs_verdict=False)
        return check.error if check.status != "diverged" else np.nan
    return np.nan


def _forecast_errors(contest: Contest, boundary: object) -> Iterator[float | None]:
    """Yield for each law the root mean square over the runs, or None if it gives no forecast."""
    observations, (models, spans) = contest.problems[0].observations, _without_last_frames(contest)
    for model in models:
        errors = [
            _error_of(model, replace(observations, runs=(run,)), boundary, span) if model else np.nan
            for run, span in zip(observations.runs, spans, strict=True)
        ]
        yield float(np.sqrt(np.mean(np.square(errors)))) if np.isfinite(errors).all() else None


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
    contest = hold_contest(_pose_problems(ansatzes, observations, constants or {}, of_law))
    probabilities = softmax(-contest.scores / 2)
    errors = _forecast_errors(contest, of_law.get("boundary"))
    ranked = list(map(Ranked, ansatzes, probabilities.tolist(), errors, contest.models))
    order = np.argsort(contest.scores, kind="stable")
    return Comparison(
        [ranked[place] for place in order], float(expit(contest.against + np.log(probabilities.max())))
    )
