"""Cuts a run into tiles that fit in memory. The cut depends on the run's shape alone, never on its chunks."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from operator import and_
from typing import Any

import numpy as np
import xarray as xr

from symid.data import even_step
from symid.data.cleaning import cleaned
from symid.data.holes import fill_gaps
from symid.errors import InputError

Tile = dict[str, slice]
# A Dataset, or the arrays that dask has made of one.
Fields = Mapping[Hashable, xr.DataArray | np.ndarray]

# A tile and its working arrays then take about 300 MB, and few windows are lost at its faces.
TILE_POINTS = 2**21
# Frames are usually stored whole, and a cut in time costs the least reading: it is preferred this much.
TIME_PREFERENCE = 3


@dataclass(frozen=True)
class Grid:
    """The axes of a block, time first. `steps[axis]` is None where the points are uneven."""

    names: tuple[str, ...]
    points: tuple[np.ndarray, ...]
    steps: tuple[float | None, ...]
    periodic: tuple[bool, ...]

    @staticmethod
    def of(run: xr.Dataset, axes: tuple[str, ...], periodic: tuple[str, ...]) -> "Grid":
        points = tuple(np.asarray(run[axis], dtype=float) for axis in axes)
        return Grid(axes, points, tuple(map(even_step, points)), tuple(axis in periodic for axis in axes))

    def cut(self, tile: Tile) -> "Grid":
        """An axis stays periodic only if the tile spans it."""
        points = tuple(whole[tile[name]] for name, whole in zip(self.names, self.points, strict=True))
        is_whole = [len(part) == len(whole) for part, whole in zip(points, self.points, strict=True)]
        return Grid(self.names, points, self.steps, tuple(map(and_, self.periodic, is_whole)))

    def spacing(self, axis: int) -> float:
        """On an uneven axis: fine enough for its denser parts, without more than trebling the points."""
        gaps = np.diff(self.points[axis])
        return self.steps[axis] or float(max(np.quantile(gaps, 0.25), gaps.mean() / 3))

    def size(self, axis: int) -> int:
        return round(np.ptp(self.points[axis]) / self.spacing(axis)) + 1


def tiles_of(run: xr.Dataset, axes: tuple[str, ...]) -> list[Tile]:
    sizes = [run.sizes[axis] for axis in axes]
    cuts = [1] * len(axes)
    while prod(lengths := [size / cut for size, cut in zip(sizes, cuts, strict=True)]) > TILE_POINTS:
        cuts[int(np.argmax([lengths[0] * TIME_PREFERENCE, *lengths[1:]]))] += 1
    edges = [
        np.linspace(0, size, cut + 1).astype(int).tolist() for size, cut in zip(sizes, cuts, strict=True)
    ]
    return [
        dict(zip(axes, box, strict=True))
        for box in product(*[[slice(*e) for e in pairwise(edge)] for edge in edges])
    ]


def read_fields(part: Fields, grid: Grid) -> tuple[dict[str, np.ndarray], Counter[str]]:
    """A tile's fields in double precision, cleaned and with short gaps filled, and what cleaning changed."""
    fields, changes = {}, Counter[str]()
    for name, field in part.items():
        values = np.ascontiguousarray(field, dtype=complex if field.dtype.kind == "c" else float)
        if np.isinf(values).any():
            raise InputError(
                f"The field {name} holds infinite values. Replace them by NaN to mark them as missing."
            )
        values, count = cleaned(values)
        fields[str(name)], changes = fill_gaps(values, list(grid.points)), changes + count
    return fields, changes


def is_in_dask(run: xr.Dataset) -> bool:
    return any(field.chunks for field in run.values())


def delayed_fields(part: xr.Dataset) -> dict[Hashable, Any]:
    """Each field as one dask task. Optimised on its own, every part would compute its chunks anew."""
    return {
        name: field.chunk(-1).data.to_delayed(optimize_graph=False).item() for name, field in part.items()
    }
