"""Pool the scores of several forecasts, and judge them against what a right equation would leave."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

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


def skill_by_lead(forecasts: Sequence[Scores], fields: Sequence[str]) -> xr.Dataset:
    """Root mean squares for predictable leads, pooled over all forecasts in bands that double in length.

    Each band is judged alone, as an error that is plain early may drown in what is allowed later.
    """
    longest = max(scores.predictable for scores in forecasts)
    edges = [2**power for power in range(longest.bit_length()) if _LAST_BAND * 2**power <= longest]
    bands = [
        [(scores, slice(low, min(high, scores.predictable))) for scores in forecasts]
        for low, high in pairwise([0, *edges, longest])
    ]
    leads = [np.concatenate([scores.leads[part] for scores, part in band]).mean() for band in bands]
    rows = list(map(_mean_squares, bands))
    table = {name: (("lead", "field"), np.sqrt(np.maximum([r[name] for r in rows], 0))) for name in rows[0]}
    return xr.Dataset(table, coords={"lead": leads, "field": list(fields)})


def _mean_squares(band: Band) -> dict[str, np.ndarray]:
    """The squares of one row of `Validation.skill`. `choices` has the formula for what is allowed."""
    pooled, first = partial(_pooled, band), band[0][0]
    noise, spread = first.noise, np.sqrt(pooled("variance"))
    count = np.sum([scores.count[leads].sum(axis=0) for scores, leads in band], axis=0)
    members = sum(leads.stop > leads.start for _, leads in band)
    ensemble = np.nan_to_num(pooled("ensemble"), posinf=0.0)
    surcharge = choices.FEW_MEMBERS_SURCHARGE * np.where(ensemble > noise**2, choices.GROWN_SURCHARGE, 1.0)
    factor = choices.ENSEMBLE_FACTOR + surcharge / members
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
