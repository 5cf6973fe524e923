"""The instrument: all effects, with what a user declared of each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from symid.data.variables import PartKey, is_on_disk, lazy_variable
from symid.errors import InputError
from symid.instrument.averaging import Averaging, Blur, Exposure
from symid.instrument.detector import ConstantNoise, CountingNoise, Flicker, Gains, Offsets, Positions
from symid.instrument.effect import Effect, EffectRecord, GridAxis
from symid.instrument.lighting import Bleaching, Illumination
from symid.symbolic.scope import Scope

# Calibrations are undone in this order.
EFFECTS: tuple[type[Effect], ...] = (
    Exposure,
    Blur,
    Offsets,
    Gains,
    Flicker,
    Positions,
    Illumination,
    Bleaching,
    ConstantNoise,
    CountingNoise,
)
KEYS = tuple(key for effect in EFFECTS for key in effect.keys)

Calibration = tuple[xr.Variable, xr.Variable]


def _undo(
    values: xr.Variable, calibrations: Sequence[Calibration], key: PartKey | None = None
) -> xr.Variable:
    """(values - offset) / gain for each calibration in turn, on the part `key` or on the whole."""
    part = dict(zip(values.dims, key, strict=True)) if key else {}
    corrected = values.isel(part)
    dims = corrected.dims
    for pair in calibrations:
        offset, gain = (variable.isel(part, missing_dims="ignore") for variable in pair)
        corrected = (corrected - offset) / gain
    return corrected.transpose(*dims)


def _read_undone(values: xr.Variable, calibrations: Sequence[Calibration], key: PartKey) -> np.ndarray:
    return _undo(values, calibrations, key).values


@dataclass(frozen=True)
class Instrument:
    """One instance of each of the `EFFECTS`. docs/instrument.md has the keys by which they are declared."""

    effects: tuple[Effect, ...] = tuple(effect() for effect in EFFECTS)

    @classmethod
    def of(cls, declaration: Any) -> Self:
        """From a user's dict, or None."""
        if isinstance(declaration, cls):
            return declaration
        if not isinstance(declaration, Mapping | None):
            raise InputError('Declare the instrument as a dict, as in instrument={"blur": 1.5}.')
        given = {key: value for key, value in (declaration or {}).items() if value is not None}
        if unknown := [key for key in given if key not in KEYS]:
            raise InputError(f"The instrument has no {unknown[0]!r}. It may have {', '.join(KEYS)}.")
        return cls(tuple(effect(given) for effect in EFFECTS))

    @classmethod
    def restored(cls, records: Iterable[EffectRecord], scope: Scope) -> Self:
        """What a saved model keeps of its instrument."""
        by_name = {record.effect: record for record in records}
        return cls(tuple(e.restored(by_name[e.name], scope) if e.name in by_name else e() for e in EFFECTS))

    def overridden_by(self, other: "Instrument") -> "Instrument":
        """With each effect that the other declares in the place of this one's."""
        pairs = zip(self.effects, other.effects, strict=True)
        return Instrument(tuple(new if new.declared else old for old, new in pairs))

    @property
    def declared(self) -> dict[str, Any]:
        return {key: value for effect in self.effects for key, value in effect.declared.items()}

    def size(self, key: str) -> float:
        """The number that was declared under a key, or 0."""
        return float(self.declared.get(key, 0.0))

    def deviations(self, axes: Sequence[str]) -> tuple[float, ...]:
        """The standard deviation of the patch over which a sample averages, along each axis, time first."""
        known = [effect.deviations(axes) for effect in self.effects if isinstance(effect, Averaging)]
        return tuple(float(np.hypot.reduce([widths.get(axis, 0) for widths in known])) for axis in axes)

    def calibrated(self, record: xr.Dataset) -> xr.Dataset:
        """The record with every known offset and gain undone. Values on disk stay there."""
        for effect in self.effects:
            effect.check(record)
        if not (calibrations := [pair for effect in self.effects if (pair := effect.calibration(record))]):
            return record
        if any((gain <= 0).any() for _, gain in calibrations):
            raise InputError(
                "Every gain must be positive, and a flat frame brighter than the dark one. "
                "Mark a dead pixel with NaN."
            )
        fields = {}
        for name, values in record.data_vars.variables.items():
            if is_on_disk(values):
                read = partial(_read_undone, values, calibrations)
                fields[name] = lazy_variable(values.dims, read, values.shape, float)
            else:
                fields[name] = _undo(values, calibrations)
            fields[name].attrs = values.attrs
        return record.assign(fields)

    def applied(self, values: np.ndarray, axes: Sequence[GridAxis]) -> np.ndarray:
        """The calibrated samples, without noise, of a field whose last dimensions lie along these axes."""
        for effect in self.effects:
            values = effect.applied(values, axes)
        return values

    def inverted(self, samples: np.ndarray, axes: Sequence[GridAxis], steps: int) -> np.ndarray:
        """The field behind smooth samples, by so many steps of Van Cittert's iteration.

        After n steps, a mode that the instrument passes with the gain g errs by (1 - g)**(n + 1), and noise
        grows by at most n + 1. See P. H. van Cittert, Z. Phys. 69, 298 (1931).
        """
        field = samples
        for _ in range(steps):
            if (seen := self.applied(field, axes)) is field:
                break
            field = field + samples - seen
        return field
