"""Pairs each record with the outcome of its validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import xarray as xr

from symid.validation import Validation

_WORST_FIRST = ("diverged", "disagrees", "agrees")


@dataclass(frozen=True)
class Run:
    """`outcome` is a validation, or a sentence that says why there is none."""

    data: xr.Dataset | None
    outcome: Validation | str

    @property
    def validation(self) -> Validation | None:
        return None if isinstance(self.outcome, str) else self.outcome

    @property
    def source(self) -> str | None:
        return None if self.data is None else self.data.attrs.get("source")

    @property
    def understood(self) -> str:
        return "" if self.data is None else self.data.attrs.get("understood", "")


def worst_first(runs: Sequence[Run]) -> list[Run]:
    """By status and then by error, with the runs that were not validated last."""

    def rank(run: Run) -> tuple[int, float]:
        if run.validation is None:
            return len(_WORST_FIRST), 0.0
        return _WORST_FIRST.index(run.validation.status), -(run.validation.to_dict()["error"] or 0.0)

    return sorted(runs, key=rank)
