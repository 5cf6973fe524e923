"""What the plots draw, known by its attributes alone: fits, models and validations call the plots."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import xarray as xr

from symid.inference.delay_profile import DelayProfile
from symid.inference.transformation import Transformation


@runtime_checkable
class FitLike(Protocol):
    @property
    def transformations(self) -> Mapping[str, Transformation]: ...

    @property
    def delays(self) -> Sequence[DelayProfile]: ...


@runtime_checkable
class ModelLike(Protocol):
    """A model. `record` is what it saves, and `proposal` the fit of a source, if it has one."""

    record: Any
    proposal: FitLike | None

    @property
    def functions(self) -> Sequence[Any]: ...

    @property
    def maps(self) -> xr.Dataset: ...

    def region(self, data: Any) -> xr.DataArray: ...


class ValidationLike(Protocol):
    horizon: float | None
    observed: xr.Dataset
    simulated: xr.Dataset
    skill: xr.Dataset | None
    statistics: list[Any]
    held_out: xr.Dataset | None

    @property
    def status(self) -> str: ...
