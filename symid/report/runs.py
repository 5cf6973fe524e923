"""The runs of a record, each with its validation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from symid.errors import InputError
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.printable import percent
from symid.validation import Validation
from symid.validation.result import severity

# A law that misses more of the change than this forecasts nothing, and is the slowest to simulate.
HOPELESS_SHARE = 0.5


def file_name(source: str) -> str:
    """Return the name of a file or a folder without the folders above it."""
    return os.path.basename(os.path.normpath(source))


@dataclass(frozen=True)
class CheckedRun:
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
    def name(self) -> str:
        """That of its file, without the number of the run."""
        return file_name((self.source or "").rsplit(", run ", 1)[0]) if self.source else ""

    @property
    def understood(self) -> str:
        return "" if self.data is None else self.data.attrs.get("understood", "")


def worst_first(runs: Sequence[CheckedRun]) -> list[CheckedRun]:
    """Sort by status and then by error, with the runs that were not validated last."""

    validated = [(run, severity(run.validation)) for run in runs if run.validation]
    ranked = sorted(validated, key=lambda pair: pair[1], reverse=True)
    return [run for run, _ in ranked] + [run for run in runs if not run.validation]


def check_run(model: Model, run: Observations, **options: Any) -> CheckedRun:
    """Validate a model on a run, or say why that could not be done."""
    data = run.records[0]
    if model.status == "none":
        return CheckedRun(data, "There is no law to re-simulate.")
    if (missed := model.record.unexplained) > HOPELESS_SHARE:
        return CheckedRun(
            data, f"The law misses {percent(missed)} of the change. symid validate tests it anyway."
        )
    for tested, validation in model.validations if options.get("span") is None else ():
        if tested is run.runs[0]:
            return CheckedRun(data, validation)
    try:
        return CheckedRun(data, model.validate(run, **options))
    except InputError as error:
        return CheckedRun(data, str(error))
    except Exception as error:  # the fit may have taken an hour, and stands without this check
        return CheckedRun(data, f"The simulation failed with {type(error).__name__}: {error}")
