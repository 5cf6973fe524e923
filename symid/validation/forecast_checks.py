"""From the scores of all forecasts to the checks of a validation."""

import numpy as np

from symid.inference.verdict import Check
from symid.printable import percent
from symid.validation.hindcast import Hindcast
from symid.validation.result import ERROR, FINITE, POWER, SKILL, STATISTICS, Errors, Statistic, Validation
from symid.validation.scores import Scores
from symid.validation.skill import Comparison, relative, skill_by_lead


def check_forecasts(hindcast: Hindcast) -> Validation:
    """Pool the errors of the forecasts, and check them against what a right law would leave."""
    scores, first = hindcast.scores, hindcast.scores[0]
    sensitive = first.is_sensitive and not hindcast.failure
    counted = scores if sensitive else [first]
    lengths = [forecast.predictable if sensitive else len(forecast.leads) for forecast in counted]
    ratios = ("misfit", "power"), ("noisy", "power"), ("persistence", "power"), ("misfit", "variance")
    errors = Errors(*(relative(counted, lengths, *names) if lengths[0] else np.nan for names in ratios))
    ends = [
        forecast.start + _lead(forecast, length) for forecast, length in zip(counted, lengths, strict=True)
    ]
    horizon = _horizon(scores) if sensitive else None
    skill = None if hindcast.failure else skill_by_lead(scores, list(map(str, hindcast.observed.data_vars)))
    if skill is None:
        checks, agreement = [FINITE.result(f"{hindcast.failure}.")], ""
    else:
        # Both ways, as an offset gives each of several fields another weight.
        no_change = relative(counted, lengths, "persistence", "variance")
        is_skilful = errors.error < errors.persistence and errors.normalised_error < no_change
        checks, agreement = _checks(hindcast, Comparison(skill), is_skilful, horizon)
    return Validation(
        checks,
        (first.start, max(ends)),
        hindcast.observed,
        hindcast.simulated,
        agreement,
        *errors,
        [forecast.start for forecast in scores],
        horizon,
        skill,
        hindcast.statistics,
        hindcast.notes,
    )


def _lead(scores: Scores, count: int) -> float:
    return float(scores.leads[count - 1]) if count else 0.0


def _horizon(scores: list[Scores]) -> float:
    """The median time until a forecast leaves the record. One that ended sooner counts like the first."""
    times = [_lead(forecast, forecast.followed) for forecast in scores]
    ended = [forecast.followed == len(forecast.leads) for forecast in scores]
    return float(np.median(np.where(ended, np.maximum(times, times[0]), times)))


def _checks(
    hindcast: Hindcast, comparison: Comparison, is_skilful: bool, horizon: float | None
) -> tuple[list[Check], str]:
    """The checks of forecasts that stayed finite, and what to say if they all pass."""
    count, no_skill = len(hindcast.scores), "forecast is no better than forecasting no change."
    forecasts = f"forecasts from {count} frames" if count > 1 else "the forecast frames"
    doubt = comparison.doubt()
    checks = [
        FINITE.result(""),
        ERROR.result(comparison.miss(forecasts), effect=np.max(comparison.missed / comparison.allowed)),
        STATISTICS.result(_long_run_miss(hindcast.statistics))
        if hindcast.statistics
        else STATISTICS.not_run("It needs a stationary record that no single forecast can follow."),
        POWER.result(
            doubt
            and f"there is too little to test the equation: {doubt}{f' The {no_skill}' * (not is_skilful)}"
        ),
        SKILL.not_run("The record has too little to test.")
        if doubt
        else SKILL.result(not is_skilful and f"the {no_skill}"),
    ]
    agreement = comparison.agreement(forecasts)
    if horizon is not None:
        agreement += f" Small errors grow here, so a forecast holds for a time of about {horizon:.3g}"
        agreement += "; the long-run spectrum and distribution match." if hindcast.statistics else "."
    return checks, agreement


def _long_run_miss(statistics: list[Statistic]) -> str:
    for statistic in statistics:
        if statistic.distance > statistic.allowed:
            return (
                f"short forecasts hold, but the long-run {statistic.name} of {statistic.field} is off by "
                f"{percent(statistic.distance)}, where chance allows {percent(statistic.allowed)}."
            )
    return ""
