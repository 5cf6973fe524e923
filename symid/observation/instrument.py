"""What a user declares of the instrument, and the record with that undone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import xarray as xr

from symid.data.loading import load_start
from symid.data.scattered import axes_of, is_scattered
from symid.data.variables import PartKey, is_on_disk, lazy_variable
from symid.errors import InputError

_WIDTHS = ("blur", "binning")
_SIZES = ("exposure", "bleaching", "noise", "count", "position_error")
_FRAMES = ("dark", "flat", "offset", "gain")
KEYS = (*_WIDTHS, *_SIZES, *_FRAMES, "frame_gain")
# The variance of a box is its width squared over this.
BOX = 12
# A patch whose standard deviation is more than this share of the record leaves nothing to fit.
WIDEST_BLUR = 0.2
# In factors of e. No camera spans more.
MOST_BLEACHING = 15.0


def _size(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The instrument's {key} must be a number that is not negative, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Instrument:
    """docs/instrument.md has each key of `declared`."""

    declared: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, declared: Any) -> Self:
        if isinstance(declared, cls):
            return declared
        if not isinstance(declared, Mapping | None):
            raise InputError('Declare the instrument as a dict, as in instrument={"blur": 1.5}.')
        checked = {key: value for key, value in (declared or {}).items() if value is not None}
        for key, value in checked.items():
            if key not in KEYS:
                raise InputError(f"The instrument has no {key!r}. It may have {', '.join(KEYS)}.")
            if key in _WIDTHS and isinstance(value, Mapping):
                checked[key] = {axis: _size(key, own) for axis, own in value.items()}
            elif key in (*_WIDTHS, *_SIZES):
                checked[key] = _size(key, value)
        return cls(checked)

    def size(self, key: str) -> float:
        """0 unless it was declared."""
        return self.declared.get(key, 0.0)

    def deviations(self, axes: tuple[str, ...]) -> tuple[float, ...]:
        """Of the patch over which a sample averages, along each axis, time first."""
        variances = dict.fromkeys(axes[1:], 0.0)
        for key, divisor in zip(_WIDTHS, (1, BOX), strict=True):
            given = self.declared.get(key, {})
            if given and not variances:
                raise InputError(
                    f"The data has no space axis, so it has no {key}. Declare an exposure instead."
                )
            for axis, width in (
                given.items() if isinstance(given, Mapping) else dict.fromkeys(axes[1:], given).items()
            ):
                if axis not in variances:
                    raise InputError(
                        f"The {key} names {axis!r}, but the space axes are {', '.join(axes[1:])}."
                    )
                variances[axis] += width**2 / divisor
        return self.size("exposure") / BOX**0.5, *(variance**0.5 for variance in variances.values())

    def _frame(self, key: str, record: xr.Dataset, axes: tuple[str, ...]) -> xr.Variable:
        """A declared array along these axes, or a number. A stack of frames is averaged."""
        given = self.declared.get(key, float(key in ("flat", "gain", "frame_gain")))
        if isinstance(given, str | os.PathLike):
            given = load_start(
                given, axes, dims=None if len(axes) < 2 or not str(given).endswith(".npy") else axes[::-1]
            )
        if isinstance(given, xr.Dataset):
            given = next(iter(given.values()))
        if isinstance(given, xr.DataArray):
            given = given.mean("t") if "t" in given.dims and "t" not in axes else given
            if given.ndim and set(given.dims) != set(axes):
                raise InputError(
                    f"The {key} has the axes ({', '.join(map(str, given.dims))}), not ({', '.join(axes)})."
                )
            given = given.sortby([axis for axis in axes if axis in given.indexes]).transpose(
                *axes[::-1], missing_dims="ignore"
            )
        try:
            values = np.asarray(given, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"The {key} must be a number, an array or a file.") from None
        if values.ndim and is_scattered(record):
            raise InputError(f"Scattered samples have no frame, so their {key} can only be a number.")
        if values.ndim and values.shape != (shape := tuple(record.sizes[axis] for axis in axes[::-1])):
            raise InputError(
                f"The {key} has the shape {values.shape}, but the data has {shape} along "
                f"{', '.join(axes[::-1])}."
            )
        if np.isinf(values).any() or np.isnan(values).all():
            raise InputError(f"The {key} must be finite. Mark a dead pixel with NaN.")
        return xr.Variable(axes[::-1] if values.ndim else (), values)

    def calibrated(self, record: xr.Dataset) -> xr.Dataset:
        """(record - dark - offset) / gains, where a flat frame keeps the mean level.

        Lazy values stay lazy.
        """
        for axis, deviation in zip(axes := axes_of(record), self.deviations(axes), strict=True):
            if deviation > WIDEST_BLUR * (span := float(np.ptp(record[axis].values))) > 0:
                raise InputError(
                    "The instrument would average over much of the record, which spans "
                    f"{span:.4g} in {axis}. "
                    "Give a blur, a binning or an exposure in the units of the coordinates, "
                    "not in pixels or frames."
                )
        if not self.declared.keys() & {*_FRAMES, "frame_gain", "bleaching"}:
            return record
        dark, flat, offset, gain = (self._frame(key, record, axes[1:]) for key in _FRAMES)
        if "flat" in self.declared:
            gain = gain * (flat - dark) / (float(abs((flat - dark).mean())) or 1.0)
        times = record["t"].variable.to_base_variable()
        pace = self._frame("frame_gain", record, ("t",)) * np.exp(
            -self.size("bleaching") * (times - times.min())
        )
        if self.size("bleaching") * float(np.ptp(times.values)) > MOST_BLEACHING:
            raise InputError("At that rate of bleaching no light would be left. Give it per unit of t.")
        if (gain <= 0).any() or (pace <= 0).any():
            raise InputError(
                "Every gain must be positive, and a flat frame brighter than the dark one. "
                "Mark a dead pixel with NaN."
            )
        return divided(record, dark + offset, [gain, pace])


def _corrected(values: xr.Variable, offset: xr.Variable, gains: list[xr.Variable]) -> xr.Variable:
    found = values - offset
    for gain in gains:
        found = found / gain
    return found.transpose(*values.dims)


def _read(values: xr.Variable, offset: xr.Variable, gains: list[xr.Variable], key: PartKey) -> np.ndarray:
    part = dict(zip(values.dims, key, strict=True))
    first, second, *rest = (own.isel(part, missing_dims="ignore") for own in (values, offset, *gains))
    return _corrected(first, second, rest).values


def divided(record: xr.Dataset, offset: xr.Variable, gains: list[xr.Variable]) -> xr.Dataset:
    """Each field less the offset, over the gains."""
    fields = {}
    for name, values in record.data_vars.variables.items():
        if is_on_disk(values):
            fields[name] = lazy_variable(
                values.dims, partial(_read, values, offset, gains), values.shape, float
            )
        else:
            fields[name] = _corrected(values, offset, gains)
        fields[name].attrs = values.attrs
    return record.assign(fields)
