"""What every effect of an instrument can do, and how a model records one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr
from msgspec import Meta, Struct

from symid.errors import InputError
from symid.inference.nuisance import NuisanceBlock
from symid.symbolic.flux_form import Piece
from symid.symbolic.scope import Scope

Finite = Annotated[float, Meta(ge=float(np.finfo(float).min), le=float(np.finfo(float).max))]
Interval = Annotated[list[Finite], Meta(min_length=2, max_length=2)]


class EffectRecord(Struct, frozen=True, omit_defaults=True):
    """What the instrument was `declared` or found to do, in a sentence of `text`.

    Attributes:
        size, interval: A standard deviation or a rate, in the data's units, and its 95% interval.
        widths: Of a blur or an exposure, its standard deviation along each axis.
        gain: Of uneven light or bleaching, the factor by which the record is corrected, in its coordinates.
        at, values: Each probe's place or each frame's time, and its error, in the first run.
    """

    effect: str
    text: str
    declared: bool = False
    field: str | None = None
    size: Finite | None = None
    interval: Interval | None = None
    widths: dict[str, Finite] = {}
    gain: str | None = None
    at: list[list[Finite]] = []
    values: list[Finite] = []


class Sampling(NamedTuple):
    """How a run was sampled, as far as an effect depends on that.

    Attributes:
        steps: The spacing of each axis, time first. It is 0 where the samples are no pixels or frames.
        extents: The ends of time, and of each space axis that does not wrap around.
        intensities: The mean of each field, if all may be intensities of light. Otherwise it is empty.
        found: The names of the undeclared effects that the record has shown.
    """

    scope: Scope
    steps: Sequence[float]
    extents: Mapping[str, Sequence[float]] = {}
    intensities: Mapping[str, float] = {}
    found: Collection[str] = ()


class GridAxis(NamedTuple):
    """An average keeps the slope at an end that does not wrap, or with `keeps_ends` the value there."""

    name: str
    points: np.ndarray
    periodic: bool = False
    keeps_ends: bool = False


def nonnegative(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The instrument's {key} must be a number that is not negative, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Effect:
    """One way in which samples differ from the field. Each method does nothing until a subclass needs it.

    An effect that is known and invertible gives a `calibration`, which is applied once, to the data. One of
    unknown size gives `nuisance` columns, which a fit integrates out. One that cannot be undone is `applied`
    to every prediction.

    Attributes:
        name: As a model lists it.
        keys: By which a user declares it.
        is_routine: Whether every fit makes its nuisance columns, and not only one that has cause to.
        declaration: All that was declared of the instrument.
    """

    name: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()
    is_routine: ClassVar[bool] = False
    declaration: Mapping[str, Any] = field(default_factory=dict)

    @property
    def declared(self) -> dict[str, Any]:
        """The values of its own keys."""
        return {key: self.declaration[key] for key in self.keys if key in self.declaration}

    def size(self, key: str) -> float:
        """The number that was declared under a key, or 0."""
        return nonnegative(key, self.declaration.get(key, 0.0))

    def check(self, record: xr.Dataset) -> None:
        """Refuse a declaration that cannot hold for this record."""
        for key in self.declared:
            self.size(key)

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        """The offset and the gain by which (record - offset) / gain undoes it."""
        return None

    def nuisance(self, law: Sequence[Piece], sampling: Sampling) -> NuisanceBlock | None:
        """The columns that it adds, to first order, to the law with these summands."""
        return None

    def applied(self, values: np.ndarray, axes: Sequence[GridAxis]) -> np.ndarray:
        """The samples that it makes of a field, whose last dimensions lie along these axes."""
        return values

    def report_declared(self, units: Mapping[str, str]) -> Iterator[EffectRecord]:
        """Say what was declared. `units` has those of each axis, time first."""
        for key, value in self.declared.items():
            size = float(value) if isinstance(value, int | float) else None
            text = f"The instrument's {key!r} was declared{'' if size is None else f' as {size:g}'}."
            yield EffectRecord(self.name, text, True, size=size)

    def report_fitted(self, sizes: np.ndarray, errors: np.ndarray, sampling: Sampling) -> EffectRecord | None:
        """Say what the coefficients of its nuisance columns, with these standard errors, show."""
        return None

    @classmethod
    def restored(cls, record: EffectRecord, scope: Scope) -> Self:
        """The effect as far as a saved model keeps it for other records."""
        return cls()
