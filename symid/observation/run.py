"""One run: its samples, as tiles of a grid or as points, and the model of their measurement."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from symid.data import controls_of
from symid.data.scattered import is_scattered
from symid.errors import InputError
from symid.instrument.instrument import Instrument
from symid.observation.measurement import Measurement
from symid.observation.outliers import scattered_outliers
from symid.observation.pauses import pieces_of
from symid.observation.periodicity import looks_periodic, wrap
from symid.observation.pilot_tiles import telling_regions
from symid.observation.points import SampledRun, Samples, is_mostly_holes
from symid.observation.samples import AS_IS, TILE_POINTS, Domain, Region, Tile, cleaned
from symid.threads import on_threads


@dataclass(frozen=True)
class Recording:
    """A checked Dataset. Its values stay on disk or in dask, but for a few pilot tiles.

    Every source reads cleaned samples from here: any record as `points`, and one on a grid as tiles too.
    A density keeps the `tracks` that it was made from.
    """

    samples: xr.Dataset
    periodic: tuple[str, ...]
    tile_points: int
    tracks: xr.Dataset | None = None

    @classmethod
    def of(cls, samples: xr.Dataset, periodic: tuple[str, ...], tile_points: int) -> Self:
        return cls(samples if is_scattered(samples) else wrap(samples, periodic), periodic, tile_points)

    @cached_property
    def _cleaned_points(self) -> tuple[SampledRun, Counter[str]]:
        points, corrections = {}, Counter[str]()
        for name, field in self.samples.items():
            if field.dtype.kind == "c":
                raise InputError(
                    "A latent field must be real. Give the real and the imaginary part as two fields."
                )
            values = np.asarray(field, dtype=float)
            if is_scattered(self.samples):
                samples = Samples.of(field, values)
                is_wild = scattered_outliers(samples.places, samples.values)
                points[str(name)], counts = samples.where(~is_wild), Counter(outliers=int(is_wild.sum()))
            else:
                values, counts = (values, Counter()) if AS_IS in field.attrs else cleaned(values)
                points[str(name)] = Samples.of(field, values)
            corrections += counts
        return points, corrections

    @property
    def points(self) -> SampledRun:
        return self._cleaned_points[0]

    @property
    def corrected_points(self) -> Counter[str]:
        """How many of the points cleaning changed, by kind."""
        return self._cleaned_points[1]

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.samples, self.periodic)

    @cached_property
    def _regions(self) -> tuple[list[Region], list[Region]]:
        regions = self.domain.regions(self.tile_points)
        chosen = telling_regions(self.samples, regions)
        others = [region for index, region in enumerate(regions) if index not in chosen]
        return [regions[index] for index in chosen], others

    @cached_property
    def pilot_tiles(self) -> tuple[Tile, ...]:
        """The few tiles that stay in memory, the busiest first. A fit is designed on them."""
        parts = [(self.samples.isel(region), self.domain.cut(region)) for region in self._regions[0]]
        return tuple(on_threads(lambda part: Tile.read(*part), parts))

    @property
    def other_regions(self) -> list[Region]:
        """Where the remaining tiles lie."""
        return self._regions[1]

    @cached_property
    def wrapping_axes(self) -> tuple[str, ...]:
        """The space axes that were declared periodic, or across whose ends a pattern is seen to pass."""
        space = () if is_scattered(self.samples) else self.domain.names[1:]
        return tuple(
            sorted(
                {*self.periodic, *(a for a in space if a in self.periodic or looks_periodic(self.samples, a))}
            )
        )


@dataclass(frozen=True)
class Run:
    """One recording, with the model of its measurement if that is known already."""

    recording: Recording
    known_measurement: Measurement | None = None

    @classmethod
    def of(cls, samples: xr.Dataset, periodic: tuple[str, ...] = (), tile_points: int = TILE_POINTS) -> Self:
        """The run of a checked Dataset."""
        return cls(Recording.of(samples, periodic, tile_points))

    @cached_property
    def measurement(self) -> Measurement:
        """The noise and the moments of each field of a run on a grid."""
        return self.known_measurement or Measurement.of(self.first_tile)

    @property
    def samples(self) -> xr.Dataset:
        return self.recording.samples

    @property
    def domain(self) -> Domain:
        return self.recording.domain

    @property
    def is_gridded(self) -> bool:
        return not (is_scattered(self.samples) or is_mostly_holes(self.samples))

    @property
    def first_tile(self) -> Tile:
        return self.recording.pilot_tiles[0]

    @property
    def controls(self) -> Mapping[str, float]:
        """The numbers that were held fixed during the run."""
        return controls_of(self.samples)

    def measured_with(self, instrument: Instrument) -> Self:
        """The run with what was declared of its noise in the place of the estimates."""
        return replace(self, known_measurement=self.measurement.as_declared(instrument, self.domain))

    def remade(self, samples: xr.Dataset) -> Self:
        """A run of other samples with the same periodic axes, whose measurement is estimated anew."""
        return self.of(samples, self.recording.periodic, self.recording.tile_points)

    def with_samples(self, samples: xr.Dataset) -> Self:
        """Other frames from the same instrument, such as those that were held out of a fit."""
        recording = Recording.of(samples, self.recording.periodic, self.recording.tile_points)
        return replace(self, recording=replace(recording, tracks=self.recording.tracks))

    def unloaded(self) -> Self:
        """The same run, with no tile in memory yet."""
        return replace(self, recording=replace(self.recording))

    def pieces(self) -> list[Self]:
        """The stretches between its pauses, each measured as a run of its own."""
        return [self.remade(self.samples.isel(cut)) if cut else self for cut in pieces_of(self.domain)]
