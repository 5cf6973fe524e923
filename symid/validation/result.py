"""The outcome of a validation."""

import html
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xarray as xr

from symid.inference.verdict import Check, Criterion, Verdict, verdict_of
from symid.printable import percent

# An offset that shrinks the relative error by more than this factor would mislead a reader.
_LARGE_OFFSET = 2.0
# An error within this factor of the noise floor is at it: the noise is known no better.
_AT_FLOOR = 1.1
# A useful forecast misses, beyond the noise, under this share of what no change misses: half of the variance.
_USEFUL = 0.5**0.5
# Values of the record, and as many of the simulation, that a result keeps for plots.
KEPT_VALUES = 1_000_000

PREDICTED_SUFFIX = "_predicted"

# From best to worst.
STATUSES = ("agrees", "inconclusive", "disagrees", "diverged")
FINITE = Criterion("finite", "diverged", "The prediction stays finite.")
ERROR = Criterion("error", "disagrees", "The prediction is as close as that of a right law would be.")
STATISTICS = Criterion("statistics", "disagrees", "The record has the statistics of the law's own runs.")
FACTORS = Criterion("factors", "disagrees", "A free factor on each term comes out near 1.")
POWER = Criterion("power", "inconclusive", "The record would have shown an error of the law.")
SKILL = Criterion("skill", "disagrees", "The prediction is better than forecasting no change.")


class Errors(NamedTuple):
    """The relative errors of a prediction, as `Validation` has them."""

    error: float
    noise_floor: float
    persistence: float
    normalised_error: float


@dataclass(frozen=True)
class Statistic:
    """One curve for the record and for the simulation, against `at`.

    For the "spectrum" the curve is the variance at all wavenumbers (or frequencies) up to `at`, and
    `distance` its largest gap over the record's variance. For the "distribution" it is the quantile
    at probability `at`, and `distance` its mean gap over the record's spread. `band` has the low
    and the high end of the record's 95% interval at each point, where that is known.
    """

    name: str
    field: str
    at: np.ndarray
    observed: np.ndarray
    simulated: np.ndarray
    distance: float
    allowed: float
    band: np.ndarray | None = None


@dataclass(repr=False)
class Validation:
    """How well re-simulated equations follow a record. Errors are relative L2 norms over the same points.

    Attributes:
        checks: the tests of the prediction, from which its `status` and `reason` follow.
        agreement: the reason if none of them fails.
        error: of the forecasts against the record, noise included. NaN if no frame was reached.
        noise_floor: the error that the record's noise alone would give.
        persistence: the error of forecasting that nothing changes.
        normalised_error: `error` with the field's standard deviation as its unit, which no offset changes.
        span: the first and last time that was compared.
        starts: the times from which forecasts were made.
        horizon: None if `error` is that of one forecast over the whole span. Otherwise small errors grow
            too fast for that; `error` then pools all forecasts while they are predictable, and this
            is the median time for which they followed the record.
        observed, simulated: the frames of the first forecast, thinned if there are many.
        skill: by `lead` and `field`, in the field's units, the root mean square `error` of all
            forecasts, its part `unexplained` by noise, the most that is `allowed` for that part, the
            error of `persistence`, the record's `change` beyond noise, the part of the allowance that is
            for `unresolved` scales, and that part as far as they change, `unresolved_change`.
            None after a divergence.
        statistics: long-run spectrum and distribution, where one forecast could not follow the record.
        notes: boundary conditions, what was left out, and ranges that the simulation left.
        held_out: None, unless the record was too sparse to start a simulation from. It then has the samples
            that were predicted, as in `u` and `u_predicted`. `observed` has the other samples, and
            `simulated` the latent fields that were fitted to those. There are no `starts` and no `skill`.
    """

    checks: list[Check]
    span: tuple[float, float]
    observed: xr.Dataset
    simulated: xr.Dataset
    agreement: str = ""
    error: float = np.nan
    noise_floor: float = np.nan
    persistence: float = np.nan
    normalised_error: float = np.nan
    starts: list[float] = field(default_factory=list)
    horizon: float | None = None
    skill: xr.Dataset | None = None
    statistics: list[Statistic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    held_out: xr.Dataset | None = None

    @property
    def status(self) -> str:
        """One of "agrees", "inconclusive" (the record has too little to test), "disagrees" and "diverged"."""
        return self._verdict.status

    @property
    def reason(self) -> str:
        return self._verdict.reason

    @property
    def _verdict(self) -> Verdict:
        return verdict_of(self.checks, STATUSES, Verdict(STATUSES[0], self.agreement))

    @property
    def conclusive(self) -> bool:
        return self.status != "inconclusive"

    @property
    def missed_share(self) -> float:
        """The error beyond the noise, as a share of that of forecasting no change. It is at most 1."""
        missed, change = (max(error**2 - self.noise_floor**2, 0) for error in (self.error, self.persistence))
        return (missed / change) ** 0.5 if self.status != "diverged" and missed < change else 1.0

    @property
    def quality(self) -> str:
        """What the forecast is worth: "within the noise", "useful" or "no better than no change"."""
        is_at_floor = self.error < self.persistence and self.error <= _AT_FLOOR * self.noise_floor
        if self.status == "agrees" or is_at_floor:
            return "within the noise"
        return "useful" if self.missed_share < _USEFUL else "no better than no change"

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the arrays, ready for JSON."""
        errors = {name: getattr(self, name) for name in Errors._fields}
        return {
            "status": self.status,
            "reason": self.reason,
            "quality": self.quality,
            **{name: value if isfinite(value) else None for name, value in errors.items()},
            "conclusive": self.conclusive,
            "span": list(self.span),
            "starts": self.starts,
            "held_out": None if self.held_out is None else self.held_out["t"].size,
            "horizon": self.horizon,
            "statistics": [
                {key: getattr(statistic, key) for key in ("name", "field", "distance", "allowed")}
                for statistic in self.statistics
            ],
            "checks": msgspec.to_builtins(self.checks),
            "notes": self.notes,
        }

    @property
    def details(self) -> list[str]:
        """Sentences on the errors and on what the forecast is worth, and then the notes."""
        if self.status == "diverged":
            return self.notes
        pooled = "" if self.horizon is None else f"{len(self.starts)} short forecasts within "
        if self.held_out is not None:
            pooled = f"{self.held_out['t'].size} held-out samples within "
        span = f"over {pooled}t = {self.span[0]:.4g} to {self.span[1]:.4g} " * (self.span[1] > self.span[0])
        errors = (
            f"Error {percent(self.error)} {span}"
            f"(noise floor {percent(self.noise_floor)}, no change {percent(self.persistence)})."
        )
        if self.normalised_error > _LARGE_OFFSET * self.error:
            errors += f" Without the offset, the error is {percent(self.normalised_error)} of the spread."
        worth = [] if self.status == "agrees" else [f"The forecast is {self.quality}."]
        return [errors, *worth, *self.notes]

    @property
    def headline(self) -> str:
        return f"Re-simulation {self.status}: {self.reason}"

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.details])

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        lines = [
            f"<pre style='white-space: pre-wrap'>{html.escape(text)}</pre>"
            for text in (self.reason, *self.details)
        ]
        return "\n\n".join([f"Re-simulation **{self.status}**", *lines])

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the record beside the simulation; see `symid.plots.plot_validation`."""
        from symid.plots import plot_validation

        return plot_validation(self, *args, **options)


def severity(validation: Validation) -> tuple[int, float]:
    """Order validations from best to worst: by status, and then by error."""
    return STATUSES.index(validation.status), float(np.nan_to_num(validation.error))
