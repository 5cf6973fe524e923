"""The samples of one run on their domain, cut into tiles that fit in memory.

The cut depends on the run's shape alone, never on how a file or dask has chunked it.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import prod
from operator import and_
from typing import Any

import numpy as np
import xarray as xr

from symid.data import controls_of, even_step
from symid.errors import InputError
from symid.observation.clipping import without_clipping
from symid.observation.gaps import fill_gaps
from symid.observation.outliers import without_outliers

Region = dict[str, slice]
# A Dataset, or the arrays that dask has made of one.
Fields = Mapping[Hashable, xr.DataArray | np.ndarray]

# A tile and its working arrays then take about 300 MB, and few windows are lost at its faces.
TILE_POINTS = 2**21
# Frames are usually stored whole, and a cut in time costs the least reading: it is preferred this much.
TIME_PREFERENCE = 3
# The attribute of a field that no instrument measured, and that so has no outliers and no clipping.
AS_IS = "as_is"


@dataclass(frozen=True)
class Domain:
    """The axes of a grid, time first. `steps[axis]` is None where the points are uneven.

    `controls` were held fixed all over it.
    """

    names: tuple[str, ...]
    points: tuple[np.ndarray, ...]
    steps: tuple[float | None, ...]
    periodic: tuple[bool, ...]
    controls: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(samples: xr.Dataset, periodic: tuple[str, ...]) -> "Domain":
        names = tuple(map(str, next(iter(samples.values())).dims))
        points = tuple(np.asarray(samples[axis], dtype=float) for axis in names)
        wraps, controls = tuple(axis in periodic for axis in names), tuple(controls_of(samples).items())
        return Domain(names, points, tuple(map(even_step, points)), wraps, controls)

    def cut(self, region: Region) -> "Domain":
        """An axis stays periodic only if the region spans it."""
        points = tuple(whole[region[name]] for name, whole in zip(self.names, self.points, strict=True))
        is_whole = [len(part) == len(whole) for part, whole in zip(points, self.points, strict=True)]
        return replace(self, points=points, periodic=tuple(map(and_, self.periodic, is_whole)))

    def spacing(self, axis: int) -> float:
        """On an uneven axis: fine enough for its denser parts, without more than trebling the points."""
        gaps = np.diff(self.points[axis])
        return self.steps[axis] or float(max(np.quantile(gaps, 0.25), gaps.mean() / 3))

    def size(self, axis: int) -> int:
        return round(np.ptp(self.points[axis]) / self.spacing(axis)) + 1

    def regions(self, most_points: int) -> list[Region]:
        """Regions of about equal size that hold every point once."""
        sizes, cuts = [len(points) for points in self.points], [1] * len(self.points)
        while prod(lengths := [size / cut for size, cut in zip(sizes, cuts, strict=True)]) > most_points:
            cuts[int(np.argmax([lengths[0] * TIME_PREFERENCE, *lengths[1:]]))] += 1
        edges = [
            np.linspace(0, size, cut + 1).astype(int).tolist() for size, cut in zip(sizes, cuts, strict=True)
        ]
        return [
            dict(zip(self.names, region, strict=True))
            for region in product(*[[slice(*e) for e in pairwise(edge)] for edge in edges])
        ]


def cleaned(values: np.ndarray) -> tuple[np.ndarray, Counter[str]]:
    """Values (t, *space) without outliers and clipping, and how many of each were changed. NaN is unknown."""
    values, outliers = without_outliers(values)
    values, clipped = without_clipping(values)
    return values, Counter(outliers=outliers, clipped=clipped)


@dataclass(frozen=True)
class Tile:
    """A region of samples in memory: double precision, cleaned, short gaps filled, and NaN in the holes.

    `corrections` counts the values that cleaning changed, by kind. `filled` has the flat indices of the
    filled values.
    """

    domain: Domain
    fields: dict[str, np.ndarray]
    corrections: Counter[str]
    filled: dict[str, np.ndarray]

    @staticmethod
    def read(part: Fields, domain: Domain) -> "Tile":
        fields, corrections, filled = {}, Counter[str](), {}
        for name, field in part.items():
            values = np.ascontiguousarray(field, dtype=complex if field.dtype.kind == "c" else float)
            if np.isinf(values).any():
                raise InputError(
                    f"The field {name} holds infinite values. Replace them by NaN to mark them as missing."
                )
            values, count = (values, Counter()) if AS_IS in getattr(field, "attrs", ()) else cleaned(values)
            fields[str(name)], corrections = fill_gaps(values, list(domain.points)), corrections + count
            filled[str(name)] = np.flatnonzero(np.isnan(values) != np.isnan(fields[str(name)]))
        return Tile(domain, fields, corrections, filled)

    def measured(self, name: str) -> np.ndarray:
        """A copy of a field, with NaN in its filled gaps too."""
        values = self.fields[name].copy()
        values.flat[self.filled[name]] = np.nan
        return values


def is_in_dask(samples: xr.Dataset) -> bool:
    return any(field.chunks for field in samples.values())


def delayed_fields(part: xr.Dataset) -> dict[Hashable, Any]:
    """Each field as one dask task. Optimised on its own, every part would compute its chunks anew."""
    return {
        name: field.chunk(-1).data.to_delayed(optimize_graph=False).item() for name, field in part.items()
    }
