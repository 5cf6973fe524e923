"""Errors of the detector: each probe's offset, gain and place, each frame's gain, and the noise.

To first order each such error adds a multiple of 1, u or u_x to the samples of one probe or frame. A latent
field fits those multiples, and the weak form gives the rows that hold them less weight.
"""

import os
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from symid.data.loading import load_start
from symid.data.scattered import axes_of, is_scattered
from symid.errors import InputError
from symid.instrument.effect import Effect, EffectRecord
from symid.printable import percent

# So many of the probes or frames are named, the worst first.
NAMED = 3


def declared_frame(key: str, given: object, record: xr.Dataset, axes: tuple[str, ...]) -> xr.Variable:
    """A number, array or file as a variable along these axes of the record. A stack of frames is averaged."""
    if isinstance(given, str | os.PathLike):
        is_bare_image = len(axes) > 1 and str(given).endswith(".npy")
        given = load_start(given, axes, dims=axes[::-1] if is_bare_image else None)
    if isinstance(given, xr.Dataset):
        given = next(iter(given.values()))
    if isinstance(given, xr.DataArray):
        given = given.mean("t") if "t" in given.dims and "t" not in axes else given
        if given.ndim and set(given.dims) != set(axes):
            raise InputError(
                f"The {key} has the axes ({', '.join(map(str, given.dims))}), not ({', '.join(axes)})."
            )
        ascending = given.sortby([axis for axis in axes if axis in given.indexes])
        given = ascending.transpose(*axes[::-1], missing_dims="ignore")
    try:
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The {key} must be a number, an array or a file.") from None
    if values.ndim and is_scattered(record):
        raise InputError(f"Scattered samples have no frame, so their {key} can only be a number.")
    if values.ndim and values.shape != (shape := tuple(record.sizes[axis] for axis in axes[::-1])):
        raise InputError(
            f"The {key} has the shape {values.shape}, but the data has {shape} along {', '.join(axes[::-1])}."
        )
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError(f"The {key} must be finite. Mark a dead pixel with NaN.")
    return xr.Variable(axes[::-1] if values.ndim else (), values)


class DetectorError(Effect):
    """An error that each probe has, or if it `is_of_frames` each frame.

    Attributes:
        usual_size: Its prior deviation, as a share of the field's spread, its value, or the probes' gap.
        pattern_text: What it does to a record on a grid, with a place for its size.
    """

    is_of_frames: ClassVar[bool] = False
    usual_size: ClassVar[float]
    pattern_text: ClassVar[str]

    def check(self, record: xr.Dataset) -> None:
        """Its frames are checked as they are read."""

    def frame(self, key: str, default: float, record: xr.Dataset) -> xr.Variable:
        axes = ("t",) if self.is_of_frames else axes_of(record)[1:]
        return declared_frame(key, self.declaration.get(key, default), record, axes)

    def prior_deviation(self, spread: float, places: np.ndarray) -> float:
        """For a field of this spread, and probes at these `places` (probes, axes). 0 if it cannot occur."""
        return self.usual_size

    @staticmethod
    def regressor(field: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """What one unit of the error adds to each sample, given the field and its slope there."""
        return field

    @staticmethod
    def describe(error: float) -> tuple[str, str]:
        """The size of an error as text, and what a probe or frame with that error does."""
        return percent(abs(error)), f"reads {percent(abs(error))} {'high' if error > 0 else 'low'}"

    @classmethod
    def report_pattern(cls, field: str, size: float, spread: float) -> EffectRecord:
        """Say that the errors scatter by `size`, in a field of this spread."""
        text = cls.pattern_text.format(share=percent(size / spread), percent=percent(size), size=size)
        return EffectRecord(cls.name, f"The record of {field} {text}.", field=field, size=size)

    @classmethod
    def report_errors(
        cls, field: str, places: np.ndarray, errors: np.ndarray, axes: Sequence[str]
    ) -> EffectRecord:
        """Say how the `errors` scatter, and name the worst. `places` is (members, axes), or (frames, 1)."""

        def member(index: int) -> str:
            if cls.is_of_frames:
                return f"the frame at t = {places[index, 0]:g}"
            where = ", ".join(f"{axis} = {x:.4g}" for axis, x in zip(axes, places[index], strict=True))
            return f"probe {index + 1}, at {where},"

        size, worst = float(np.sqrt(np.mean(errors**2))), np.argsort(-abs(errors))[:NAMED].tolist()
        named = "; ".join(f"{member(index)} {cls.describe(errors[index])[1]}" for index in worst)
        subject = "frames' gains" if cls.is_of_frames else f"probes' {cls.name}"
        text = f"The {subject} for {field} scatter by about {cls.describe(size)[0]}: {named}."
        return EffectRecord(
            cls.name, text, field=field, size=size, at=places.tolist(), values=errors.tolist()
        )


class Offsets(DetectorError):
    name, keys, usual_size = "offsets", ("dark", "offset"), 0.03
    pattern_text = "has a fixed pattern of {share} of its spread"

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        offset = self.frame("dark", 0, record) + self.frame("offset", 0, record)
        return (offset, xr.Variable((), 1.0)) if self.declared else None

    def prior_deviation(self, spread: float, places: np.ndarray) -> float:
        return self.usual_size * spread

    @staticmethod
    def regressor(field: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return np.ones(len(field))

    @staticmethod
    def describe(error: float) -> tuple[str, str]:
        return f"{abs(error):.2g}", f"reads {abs(error):.2g} {'high' if error > 0 else 'low'}"


class Gains(DetectorError):
    name, keys, usual_size = "gains", ("flat", "gain"), 0.02
    pattern_text = "has gains that differ by {percent} from point to point"

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        """A flat frame, less the dark one, keeps the record's mean level."""
        gain = self.frame("gain", 1, record)
        if "flat" in self.declared:
            response = self.frame("flat", 1, record) - self.frame("dark", 0, record)
            gain = gain * response / (float(abs(response.mean())) or 1.0)
        return (xr.Variable((), 0.0), gain) if self.declared else None


class Positions(DetectorError):
    name, keys, usual_size = "positions", ("position_error",), 0.05
    pattern_text = "has probes that are off their places by {size:.2g} steps"

    def check(self, record: xr.Dataset) -> None:
        if self.size("position_error") and len(axes_of(record)) != 2:
            raise InputError("A position_error can be allowed for only along a line of probes. Leave it out.")

    def prior_deviation(self, spread: float, places: np.ndarray) -> float:
        if places.shape[1] != 1:
            return 0.0
        return self.size("position_error") or self.usual_size * float(np.median(np.diff(places[:, 0])))

    @staticmethod
    def regressor(field: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return slope

    @staticmethod
    def describe(error: float) -> tuple[str, str]:
        return f"{abs(error):.2g}", f"lies {abs(error):.2g} further {'up' if error > 0 else 'down'} the axis"


class Flicker(DetectorError):
    name, keys, usual_size, is_of_frames = "flicker", ("frame_gain",), 0.01, True
    pattern_text = "flickers by {percent} from frame to frame"

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        return (xr.Variable((), 0.0), self.frame("frame_gain", 1, record)) if self.declared else None


class ConstantNoise(Effect):
    """Its declared standard deviation takes the place of the estimated one."""

    name, keys = "noise", ("noise",)


class CountingNoise(Effect):
    """Poisson's noise, whose variance is the field times what one count adds to it."""

    name, keys = "counting noise", ("count",)
