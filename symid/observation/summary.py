"""Statistics of the fields that add up over tiles, so that a statement about the data covers all of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from symid.observation.samples import Tile


@dataclass(frozen=True)
class FieldSummary:
    """Of the known values: their number, their mean, their sum of squares about it, and their extremes.

    The extremes of a complex field are those of its modulus.
    """

    count: int = 0
    mean: complex = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    @staticmethod
    def of(values: np.ndarray) -> "FieldSummary":
        known = values[~np.isnan(values)] if np.isnan(mean := values.mean()) else values
        if not known.size:
            return FieldSummary()
        mean = known.mean() if np.isnan(mean) else mean
        centred, sizes = known - mean, np.abs(known) if np.iscomplexobj(known) else known
        squares = float(np.vdot(centred, centred).real)
        return FieldSummary(known.size, complex(mean), squares, float(sizes.min()), float(sizes.max()))

    def __add__(self, other: "FieldSummary") -> "FieldSummary":
        count, shift = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + abs(shift) ** 2 * self.count * share
        low, high = min(self.low, other.low), max(self.high, other.high)
        return FieldSummary(count, self.mean + share * shift, squares, low, high)

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(self.squares / max(self.count, 1)))

    @property
    def largest(self) -> float:
        return max(abs(self.low), abs(self.high))


def _varies(values: np.ndarray, axis: int) -> bool:
    lines = np.moveaxis(values, axis, 0)
    # Two slices nearly always settle it.
    return any((np.abs(np.diff(part, axis=0)) > 0).any() for part in (lines[:2], lines))


@dataclass(frozen=True)
class Summary:
    """`varying_axes` are those along which some field varies. `corrections` counts what cleaning changed."""

    fields: Mapping[str, FieldSummary]
    varying_axes: frozenset[str]
    corrections: Counter[str]

    @staticmethod
    def of(tile: Tile) -> "Summary":
        axes = enumerate(tile.domain.names)
        return Summary(
            {name: FieldSummary.of(values) for name, values in tile.fields.items()},
            frozenset(name for axis, name in axes if any(_varies(v, axis) for v in tile.fields.values())),
            tile.corrections,
        )

    def __add__(self, other: "Summary") -> "Summary":
        fields = {name: summary + other.fields[name] for name, summary in self.fields.items()}
        return Summary(fields, self.varying_axes | other.varying_axes, self.corrections + other.corrections)
