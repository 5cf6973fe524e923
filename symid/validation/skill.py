"""Pool the scores of several forecasts, and judge them against what a right equation would leave."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

from symid.printable import percent
from symid.validation import choices
from symid.validation.scores import Scores, chance, unexplained

# The last band of leads ends at least this many times as late as it begins, so that it is no sliver.
_LAST_BAND = 1.5

# The scores of some forecasts, each with the leads that count.
Band = Sequence[tuple[Scores, slice]]


def _pooled(band: Band, name: str) -> np.ndarray:
    """The mean of one score over a band, weighted by the points; one value for each field."""
    counts = np.concatenate([scores.count[leads] for scores, leads in band])
    squares = np.concatenate([getattr(scores, name)[leads] for scores, leads in band])
    return (counts * np.where(counts > 0, squares, 0)).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)


def relative(forecasts: Sequence[Scores], lengths: Sequence[int], name: str, scale: str) -> float:
    """The root of one pooled mean square over another, in the first `lengths` leads of each forecast.

    Several fields count equally, whatever their units.
    """
    band = list(zip(forecasts, map(slice, lengths), strict=True))
    squares, sizes = _pooled(band, name), _pooled(band, scale)
    return float(np.sqrt(np.mean(np.maximum(squares, 0) / np.where(sizes > 0, sizes, 1.0))))


def skill_by_lead(forecasts: Sequence[Scores], fields: Sequence[str], has_margin: bool = True) -> xr.Dataset:
    """Root mean squares for predictable leads, pooled over all forecasts in bands that double in length.

    Each band is judged alone, as an error that is plain early may drown in what is allowed later.
    Unless it `has_margin`, a forecast may stray only as far as the members do.
    """
    longest = max(scores.predictable for scores in forecasts)
    edges = [2**power for power in range(longest.bit_length()) if _LAST_BAND * 2**power <= longest]
    bands = [
        [(scores, slice(low, min(high, scores.predictable))) for scores in forecasts]
        for low, high in pairwise([0, *edges, longest])
    ]
    leads = [np.concatenate([scores.leads[part] for scores, part in band]).mean() for band in bands]
    rows = [_mean_squares(band, has_margin) for band in bands]
    table = {name: (("lead", "field"), np.sqrt(np.maximum([r[name] for r in rows], 0))) for name in rows[0]}
    return xr.Dataset(table, coords={"lead": leads, "field": list(fields)})


def _mean_squares(band: Band, has_margin: bool) -> dict[str, np.ndarray]:
    """The squares of one row of `Validation.skill`. `choices` has the formula for what is allowed."""
    pooled, first = partial(_pooled, band), band[0][0]
    noise, spread = first.noise, np.sqrt(pooled("variance"))
    count = np.sum([scores.count[leads].sum(axis=0) for scores, leads in band], axis=0)
    members = sum(leads.stop > leads.start for _, leads in band)
    ensemble = np.nan_to_num(pooled("ensemble"), posinf=0.0)
    surcharge = choices.FEW_MEMBERS_SURCHARGE * np.where(ensemble > noise**2, choices.GROWN_SURCHARGE, 1.0)
    factor = choices.ENSEMBLE_FACTOR + surcharge / members if has_margin else 1.0
    pace = choices.PACE_ERROR + choices.ERROR_PER_NOISE * (noise / first.spread).max()
    # The pace is given its allowance only as far as it is seen to be off. Otherwise a long oscillation, whose
    # phase it would leave open, could have any amplitude.
    seen = np.max([_pace_error([forecast]) for forecast in band], axis=0)
    drift = np.minimum(choices.PACE_MARGIN * seen, factor * pace) ** 2 * pooled("drift")
    discrepancy, sampling = drift + pace**2 * pooled("change"), chance(noise, count)
    unresolved, unresolved_change = (
        np.clip(choices.UNRESOLVED_FACTOR**2 * (pooled(name) - sampling), 0, (choices.PARTED * spread) ** 2)
        for name in ("unresolved", "unresolved_change")
    )
    integration = (choices.INTEGRATION_ERROR * spread) ** 2
    return {
        "error": pooled("misfit"),
        "unexplained": unexplained(pooled("misfit"), pooled("carried"), noise),
        "allowed": factor**2 * ensemble + discrepancy + unresolved + sampling + integration,
        "persistence": pooled("persistence"),
        "change": pooled("persistence") - noise**2,
        "unresolved": unresolved,
        "unresolved_change": np.minimum(unresolved, unresolved_change),
    }


def _pace_error(band: Band) -> np.ndarray:
    """For each field, the size of the relative error in the pace that best explains the residuals."""
    lag, drift = _pooled(band, "lag"), _pooled(band, "drift")
    return np.abs(lag) / np.where(drift > 0, drift, np.inf)


class Comparison:
    """The columns of a table of skill, each of shape (leads, fields), and the two tests on them."""

    def __init__(self, skill: xr.Dataset) -> None:
        self.leads, self.fields = skill["lead"].values, skill["field"].values
        self.missed, self.allowed, self.change, self.unresolved = (
            skill[name].values for name in ("unexplained", "allowed", "change", "unresolved")
        )
        # Fine scales may spoil a forecast, but only those that change can hide a wrong coefficient.
        coarseness = skill["unresolved_change"].values
        hidden = np.sqrt(np.maximum(self.allowed**2 - self.unresolved**2, 0) + coarseness**2)
        with np.errstate(divide="ignore"):
            # The most that the equation's own error can be, as a share of the record's change.
            self.bound = (self.missed + hidden) / self.change
        self.is_resolved = coarseness <= choices.LARGEST_UNRESOLVED * self.change
        # An equivalence test for each field: not to be contradicted is not yet to be confirmed.
        self.is_confirmed = ((self.bound < choices.LARGEST_ERROR_BOUND) & self.is_resolved).any(axis=0)

    def miss(self, forecasts: str) -> str:
        """Where the record contradicts the forecasts most, or "" if nowhere."""
        excess = self.missed / self.allowed
        if excess.max() <= 1:
            return ""
        at = lead, field = np.unravel_index(excess.argmax(), excess.shape)
        coarse = "" if self.is_resolved[at] else " The grid is coarse, which may be the cause."
        return (
            f"at a lead of {self.leads[lead]:.3g}, {forecasts} miss {self.fields[field]} by "
            f"{self.missed[at]:.3g} beyond the noise, where {self.allowed[at]:.3g} is allowed and the record "
            f"changes by {self.change[at]:.3g}.{coarse}"
        )

    def doubt(self) -> str:
        """Why forecasts that nothing contradicts still confirm nothing, or "" if they do."""
        if self.is_confirmed.any():
            return ""
        if not (self.change > self.allowed).any():
            return "the record changes by less than a right equation may miss."
        if not self.is_resolved.flat[self.bound.argmin()]:
            return "the grid is too coarse to tell its error from that of the derivatives."
        return (
            "the noise and the uncertainty of the start and of the coefficients could hide an error of "
            f"{percent(self.bound.min())} of the record's change."
        )

    def agreement(self, forecasts: str) -> str:
        needs_grid = (self.missed**2 > self.allowed**2 - self.unresolved**2).any()
        limit = "the grid's resolution" if needs_grid else "small errors in the coefficients"
        untested = ", ".join(self.fields[~self.is_confirmed])
        weak = f" The record is too weak a test of {untested}." if untested else ""
        return f"{forecasts} stay as close as noise and {limit} allow.{weak}"


def leaves_no_doubt(scores: Scores) -> bool:
    """Whether one forecast holds at all its leads and confirms every field, without needing a margin."""
    if not 0 < len(scores.leads) == scores.predictable == scores.followed:
        return False
    fields = list(map(str, range(len(scores.noise))))
    strict = Comparison(skill_by_lead([scores], fields, has_margin=False))
    is_close = (strict.missed <= strict.allowed).all()
    return bool(is_close and Comparison(skill_by_lead([scores], fields)).is_confirmed.all())
