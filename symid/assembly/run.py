"""One recording: the few tiles that stay in memory for planning, those that wait, and its noise."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from symid.assembly.scouting import telling_tiles
from symid.assembly.threads import on_threads
from symid.assembly.tiles import Grid, Tile, read_fields, tiles_of
from symid.data.noise import Noise, estimate_noise
from symid.errors import InputError

# In shares of a field's spread. Noise below the first needs no smoothing, and no saving of points. Below the
# second it is not followed at all, and counts as a systematic error.
NEGLIGIBLE_NOISE, NO_NOISE = 1e-3, 1e-6


@dataclass(frozen=True)
class Run:
    """`read` holds the tiles in memory, the busiest first. `noise` and `spreads` are those of its fields.

    `changes` counts the values that cleaning replaced.
    """

    data: xr.Dataset
    grid: Grid
    read: tuple[tuple[Grid, dict[str, np.ndarray]], ...]
    waiting: tuple[Tile, ...]
    noise: Mapping[str, Noise]
    spreads: Mapping[str, float]
    changes: Counter[str]

    @classmethod
    def of(cls, data: xr.Dataset, axes: tuple[str, ...], periodic: tuple[str, ...]) -> Self:
        whole, tiles = Grid.of(data, axes, periodic), tiles_of(data, axes)
        chosen = telling_tiles(data, tiles)
        parts = [(data.isel(tiles[index]), whole.cut(tiles[index])) for index in chosen]
        contents = list(on_threads(lambda part: read_fields(*part), parts))
        read = tuple((grid, fields) for (_, grid), (fields, _) in zip(parts, contents, strict=True))
        grid, fields = read[0]
        for name, values in fields.items():
            if np.isnan(values).all():
                raise InputError(f"The field {name} holds nothing but NaN.")
        uneven = [None if step else points for points, step in zip(grid.points, grid.steps, strict=True)]
        return cls(
            data,
            whole,
            read,
            tuple(tile for index, tile in enumerate(tiles) if index not in chosen),
            {name: estimate_noise(values, uneven) for name, values in fields.items()},
            {name: float(np.nanstd(values)) for name, values in fields.items()},
            sum((count for _, count in contents), Counter()),
        )

    def is_noisy(self, field: str) -> bool:
        return self.noise[field].std > NEGLIGIBLE_NOISE * self.spreads[field]

    def without_negligible_noise(self) -> Self:
        """Noise near the rounding error is no noise, and following it would only cost time."""
        if all(noise.std < NO_NOISE * self.spreads[name] for name, noise in self.noise.items()):
            return self.with_white_noise(0)
        return self

    def with_white_noise(self, factor: float) -> Self:
        """The same run with plain noise of `factor` times the variance."""
        white = ((1.0,),) * len(self.grid.names)
        return replace(
            self, noise={name: Noise(noise.variance * factor, white) for name, noise in self.noise.items()}
        )
