"""From the evidence of all forecasts to a status, with its reason in plain words."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from symid.printable import percent
from symid.validation.result import Validation
from symid.validation.scores import Scores
from symid.validation.skill import relative, skill_by_lead
from symid.validation.statistics import Statistic

# A record whose change is less than this many times the allowed error tests an equation only weakly.
_TELLING = 2.0


@dataclass
class Evidence:
    """What the forecasts gave. The frames and statistics are those of the first, long forecast."""

    observed: xr.Dataset
    simulated: xr.Dataset
    scores: list[Scores] = field(default_factory=list)
    statistics: list[Statistic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failure: str = ""


def is_sensitive(scores: Scores) -> bool:
    """Whether the forecast left the record, and its twin shows that a right equation would have too."""
    return max(scores.predictable, scores.followed) < len(scores.leads)


def judge(evidence: Evidence) -> Validation:
    scores, first = evidence.scores, evidence.scores[0]
    sensitive = is_sensitive(first) and not evidence.failure
    counted = scores if sensitive else [first]
    lengths = [one.predictable if sensitive else len(one.leads) for one in counted]
    error, noise_floor, persistence = (
        relative(counted, lengths, name) if lengths[0] else np.nan
        for name in ("misfit", "noisy", "persistence")
    )
    ends = [one.start + _lead(one, length) for one, length in zip(counted, lengths, strict=True)]
    horizon = _horizon(scores) if sensitive else None
    skill = None if evidence.failure else skill_by_lead(scores, list(map(str, evidence.observed.data_vars)))
    status, reason = (
        ("diverged", f"{evidence.failure}.") if skill is None else _status(evidence, skill, horizon)
    )
    return Validation(
        status,
        reason,
        error,
        noise_floor,
        persistence,
        (first.start, max(ends)),
        [one.start for one in scores],
        horizon,
        evidence.observed,
        evidence.simulated,
        skill,
        evidence.statistics,
        evidence.notes,
    )


def _lead(scores: Scores, count: int) -> float:
    return float(scores.leads[count - 1]) if count else 0.0


def _horizon(scores: list[Scores]) -> float:
    """The median time until a forecast leaves the record. One that ended sooner counts like the first."""
    times = [_lead(one, one.followed) for one in scores]
    ended = [one.followed == len(one.leads) for one in scores]
    return float(np.median(np.where(ended, np.maximum(times, times[0]), times)))


def _status(evidence: Evidence, skill: xr.Dataset, horizon: float | None) -> tuple[str, str]:
    count = len(evidence.scores)
    forecasts = f"forecasts from {count} frames" if count > 1 else "the forecast frames"
    excess = skill["unexplained"] / skill["allowed"]
    if excess.max() > 1:
        worst = skill.isel(excess.argmax(...))  # type: ignore[arg-type]
        return "disagrees", (
            f"{forecasts} miss {worst['field'].item()} by {float(excess.max()):.1f} times what noise and "
            f"small errors in the coefficients allow, at a lead of {float(worst['lead']):.3g}. That is "
            f"{percent(float(worst['error'] / worst['persistence']))} of the error of forecasting no change."
        )
    for statistic in evidence.statistics:
        if statistic.distance > statistic.allowed:
            return "disagrees", (
                f"short forecasts hold, but the long-run {statistic.name} of {statistic.field} is off by "
                f"{percent(statistic.distance)}, where chance allows {percent(statistic.allowed)}."
            )
    reason = f"{forecasts} stay as close as noise and small errors in the coefficients allow."
    if horizon is not None:
        reason += f" Small errors grow here, so a forecast holds for a time of about {horizon:.3g}"
        reason += "; the long-run spectrum and distribution match." if evidence.statistics else "."
    change = np.sqrt(np.maximum(skill["persistence"] ** 2 - evidence.scores[0].noise ** 2, 0))
    if not (change > _TELLING * skill["allowed"]).any():
        reason += " The record changes too little for this to be a strong test."
    return "agrees", reason
