"""Pool the scores of several forecasts, and judge them against what a right equation would leave."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from symid.validation.scores import PARTED, Scores, chance, unexplained

# A right equation may stray this many times as far as the twins on average, and further where few of
# them were pooled: each is only one draw of the errors.
_TWIN_FACTOR, _LONE_TWIN_SURCHARGE = 1.5, 2.0
# Errors that have outgrown the noise come from a few growing modes, so draws differ this much more.
_GROWN_SURCHARGE = 2.0
# It may also miss this many times the part of the field that the grid cannot resolve, as at a shock.
_ROUGH_FACTOR = 3.0
# And this share of the noise, for what denoising does to the starting frame and its twin alike.
_NOISE_SHARE = 0.15
# And this share of the field's spread, for the error of the integration.
_NUMERICAL_SHARE = 3e-5
# And this share of the values themselves, which may have been stored in single precision.
_ROUNDING_SHARE = 1e-6
# The last band of leads ends at least this many times as late as it begins, so that it is no sliver.
_LAST_BAND = 1.5


def relative(scores: Sequence[Scores], lengths: Sequence[int], name: str) -> float:
    """The root of a pooled mean square over the record's, in the first `lengths` leads of each forecast.

    Several fields count equally, whatever their units.
    """
    squares, power = (_pooled(scores, [slice(length) for length in lengths], key) for key in (name, "power"))
    return float(np.sqrt(np.mean(np.maximum(squares, 0) / np.where(power > 0, power, 1.0))))


def skill_by_lead(scores: Sequence[Scores], fields: Sequence[str]) -> xr.Dataset:
    """Root mean squares for predictable leads, pooled over all forecasts in bands that double in length.

    Each band is judged alone, as an error that is plain early may drown in what is allowed later.
    """
    longest = max(one.predictable for one in scores)
    edges = [
        0,
        *(2**power for power in range(longest.bit_length()) if _LAST_BAND * 2**power <= longest),
        longest,
    ]
    bands = [
        [slice(min(low, one.predictable), min(high, one.predictable)) for one in scores]
        for low, high in zip(edges, edges[1:], strict=False)
    ]
    leads = [
        np.concatenate([one.leads[part] for one, part in zip(scores, band, strict=True)]).mean()
        for band in bands
    ]
    table = np.sqrt(np.maximum([_band(scores, band) for band in bands], 0))
    names = "error", "unexplained", "allowed", "persistence"
    variables = {name: (("lead", "field"), table[:, index]) for index, name in enumerate(names)}
    return xr.Dataset(variables, coords={"lead": leads, "field": list(fields)})


def _band(scores: Sequence[Scores], band: list[slice]) -> list[np.ndarray]:
    def pooled(name: str) -> np.ndarray:
        return _pooled(scores, band, name)

    noise, spread = scores[0].noise, scores[0].spread
    count = np.sum([one.count[part].sum(axis=0) for one, part in zip(scores, band, strict=True)], axis=0)
    draws = sum(part.stop > part.start for part in band)
    twin = np.nan_to_num(pooled("twin"), posinf=0.0)
    surcharge = _LONE_TWIN_SURCHARGE * np.where(twin > noise**2, _GROWN_SURCHARGE, 1.0)
    allowed = (
        (_TWIN_FACTOR + surcharge / draws) ** 2 * twin
        + pooled("slip")  # for where the twin's errors cancel
        + np.clip(_ROUGH_FACTOR**2 * pooled("rough"), 0, (PARTED * spread) ** 2)
        + (_NOISE_SHARE * noise) ** 2
        + chance(noise, count)
        + (_NUMERICAL_SHARE * spread) ** 2
        + _ROUNDING_SHARE**2 * pooled("power")
    )
    return [
        pooled("misfit"),
        unexplained(pooled("misfit"), pooled("carried"), noise),
        allowed,
        pooled("persistence"),
    ]


def _pooled(scores: Sequence[Scores], parts: Sequence[slice], name: str) -> np.ndarray:
    """The mean over these leads of each forecast, weighted by their points; one value for each field."""
    counts = np.concatenate([one.count[part] for one, part in zip(scores, parts, strict=True)])
    squares = np.concatenate([getattr(one, name)[part] for one, part in zip(scores, parts, strict=True)])
    return (counts * np.where(counts > 0, squares, 0)).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
