"""An experiment: runs of one system, each with its samples, domain, controls and model of the measurement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from symid.data import as_runs, controls_of
from symid.data.scattered import is_scattered
from symid.data.tracks import is_tracks
from symid.errors import InputError
from symid.observation.divergence import Slopes
from symid.observation.faults import Fault, without_faults
from symid.observation.instrument import Instrument
from symid.observation.measurement import Measurement
from symid.observation.particles import DENSITY, Particles, counting_noise, density, particles_of
from symid.observation.pauses import pieces_of
from symid.observation.periodicity import looks_periodic, wrap
from symid.observation.pilot_tiles import telling_regions
from symid.observation.samples import TILE_POINTS, Domain, Region, Tile
from symid.observation.scoping import scope_of
from symid.symbolic.geometry import Geometry
from symid.symbolic.scope import Scope, Vector
from symid.threads import on_threads

Names = str | Iterable[str]

# A smaller tile has no room for a window beside the margins of its stencils.
LEAST_TILE_POINTS = 1000
# A fit is designed on about so many runs, each of which may take dozens of megabytes. Others are streamed.
PILOT_RUNS = 8


def names_in(names: Names) -> tuple[str, ...]:
    """Names from a list, or from text with commas between them."""
    listed = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(str(name).strip() for name in listed if str(name).strip()))


@dataclass(frozen=True)
class Recording:
    """A checked Dataset on its domain. Its values stay on disk or in dask, but for a few pilot tiles."""

    samples: xr.Dataset
    domain: Domain
    tile_points: int

    @classmethod
    def of(cls, samples: xr.Dataset, periodic: tuple[str, ...], tile_points: int) -> Self:
        wrapped = wrap(samples, periodic)
        return cls(wrapped, Domain.of(wrapped, periodic), tile_points)

    @cached_property
    def _regions(self) -> tuple[list[Region], list[Region]]:
        regions = self.domain.regions(self.tile_points)
        chosen = telling_regions(self.samples, regions)
        return [regions[index] for index in chosen], [
            region for i, region in enumerate(regions) if i not in chosen
        ]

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
        declared = self.domain.periodic_axes
        return tuple(a for a in self.domain.names[1:] if a in declared or looks_periodic(self.samples, a))


@dataclass(frozen=True)
class Run:
    """One recording, how it was measured, and the `controls` that were held fixed during it."""

    recording: Recording
    measurement: Measurement
    controls: Mapping[str, float]

    @classmethod
    def of(cls, samples: xr.Dataset, periodic: tuple[str, ...] = (), tile_points: int = TILE_POINTS) -> Self:
        """From a checked Dataset."""
        recording = Recording.of(samples, periodic, tile_points)
        return cls(recording, Measurement.of(recording.pilot_tiles[0]), controls_of(samples))

    @property
    def samples(self) -> xr.Dataset:
        return self.recording.samples

    @property
    def domain(self) -> Domain:
        return self.recording.domain

    def with_samples(self, samples: xr.Dataset) -> Self:
        """Other frames from the same instrument, such as those that were held out of a fit."""
        recording = Recording.of(samples, self.domain.periodic_axes, self.recording.tile_points)
        return replace(self, recording=recording)

    def unloaded(self) -> Self:
        """The same run, with no tile in memory yet."""
        return replace(self, recording=replace(self.recording))

    def pieces(self) -> list[Self]:
        """The stretches between its pauses, each measured as a run of its own."""
        periodic, tile_points = self.domain.periodic_axes, self.recording.tile_points
        regions = pieces_of(self.domain)
        return [self.of(self.samples.isel(cut), periodic, tile_points) if cut else self for cut in regions]


@dataclass(frozen=True, repr=False)
class Experiment:
    """Runs of one system. Make it once, and pass it as the data to `discover`, `fit` and `Model.validate`."""

    runs: tuple[Run, ...]
    instrument: Instrument = field(default_factory=Instrument)
    faults: tuple[Fault, ...] = ()
    vectors: tuple[Vector, ...] = ()
    geometry: Geometry | None = None
    particles: Particles | None = None

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        periodic: Names = (),
        tile_points: int | None = None,
        instrument: Any = None,
        **reading: Any,
    ) -> Self:
        """Read the data, and estimate how it was measured.

        Args:
            data: A path, Dataset or DataArray, or a list of them for several runs. An `Experiment` is
                returned as it is.
            periodic: Space axes that wrap around.
            tile_points: The most points that are worked on at once. The default, 2**21, takes about 300 MB.
            instrument: What is known of it, as for `fit`.
            reading: `field`, `dims` and `spacing`, as for `load`.
        """
        axes = names_in(periodic)
        if isinstance(data, cls):
            if reading or instrument or tile_points is not None or not set(axes) <= set(data.periodic):
                raise InputError(
                    "This Experiment has been read already. Give periodic=, tile_points=, "
                    "instrument=, field=, "
                    "dims= and spacing= to Experiment.of, with the data."
                )
            return data
        return cls.of_runs(as_runs(data, **reading), axes, tile_points, Instrument.of(instrument))

    @classmethod
    def of_runs(
        cls,
        every: Sequence[xr.Dataset],
        axes: tuple[str, ...],
        tile_points: int | None,
        instrument: Instrument,
    ) -> Self:
        """From checked Datasets."""
        if is_tracks(every[0]):
            return cls._of_tracks(every, axes)
        if any(map(is_scattered, every)):
            raise InputError(
                "An Experiment needs data on a grid. Pass scattered samples to discover as they are."
            )
        points = TILE_POINTS if tile_points is None else tile_points
        if not isinstance(points, int) or points < LEAST_TILE_POINTS:
            raise InputError(f"tile_points must be a whole number from {LEAST_TILE_POINTS}, not {points!r}.")
        checked = [without_faults(instrument.calibrated(samples)) for samples in every]
        runs = (Run.of(samples, axes, points) for samples, _ in checked)
        faults = tuple(fault for _, own in checked for fault in own)
        experiment = cls(
            tuple(runs if len(every) <= PILOT_RUNS else map(Run.unloaded, runs)), instrument, faults
        )
        return experiment.remeasured(lambda measurement: measurement.as_declared(instrument))

    @classmethod
    def _of_tracks(cls, every: Sequence[xr.Dataset], axes: tuple[str, ...]) -> Self:
        runs = []
        for grid in (density(tracks, axes) for tracks in every):
            run, noise = Run.of(grid, axes), {DENSITY: counting_noise(grid)}
            runs.append(replace(run, measurement=replace(run.measurement, noise=noise)))
        return cls(tuple(runs), particles=particles_of(every, axes))

    def in_pieces(self) -> Self:
        """With each run cut at its pauses, across which no derivative can be taken."""
        pieces = replace(self, runs=tuple(piece for run in self.runs for piece in run.pieces()))
        return pieces.remeasured(lambda measurement: measurement.as_declared(self.instrument))

    @cached_property
    def _pilot_places(self) -> list[int]:
        """The runs at the ends of each field's and control's range, the shortest along each axis, and some
        between.
        """
        if len(self.runs) <= PILOT_RUNS:
            return list(range(len(self.runs)))
        places = [int(np.argmin([run.samples.sizes[a] for run in self.runs])) for a in self.scope.array_axes]
        for name in self.scope.fields:
            means = np.array([run.measurement.means[name].real for run in self.runs])
            spreads = np.array([run.measurement.spreads[name] for run in self.runs])
            places += [int(np.argmin(means - spreads)), int(np.argmax(means + spreads))]
        for name in self.scope.controls:
            values = [run.controls.get(name, 0.0) for run in self.runs]
            places += [int(np.argmin(values)), int(np.argmax(values))]
        between = np.linspace(0, len(self.runs) - 1, max(PILOT_RUNS - len(set(places)), 0)).astype(int)
        return sorted({*places, *between.tolist()})

    @property
    def records(self) -> tuple[xr.Dataset, ...]:
        return tuple(run.samples for run in self.runs)

    @property
    def pilot_runs(self) -> list[Run]:
        """Those whose pilot tiles stay in memory."""
        return [self.runs[place] for place in self._pilot_places]

    @property
    def other_runs(self) -> list[Run]:
        return [run for place, run in enumerate(self.runs) if place not in self._pilot_places]

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.records, self.vectors, self.geometry)

    @cached_property
    def slopes(self) -> Slopes:
        """Of the real fields, on the first pilot tile."""
        fields = [name for name in self.scope.fields if name not in self.complex_fields]
        return Slopes(self.pilot_runs[0].recording.pilot_tiles[0], fields)

    @property
    def periodic(self) -> tuple[str, ...]:
        """The axes that were declared periodic."""
        return self.runs[0].domain.periodic_axes

    @property
    def complex_fields(self) -> frozenset[str]:
        return frozenset().union(*(run.measurement.complex_fields for run in self.runs))

    def remeasured(self, revise: Callable[[Measurement], Measurement]) -> Self:
        """The same samples, under a revised model of each run's measurement."""
        return replace(self, runs=tuple(replace(r, measurement=revise(r.measurement)) for r in self.runs))

    def __repr__(self) -> str:
        lines = []
        for run in self.runs:
            noise = [f"noise {run.measurement.level(name):.2g} in {name}" for name in self.scope.fields]
            controls = [f"{name} = {value:g}" for name, value in run.controls.items()]
            lines.append(
                "  " + "; ".join([run.samples.attrs["understood"].splitlines()[0], *noise, *controls])
            )
        return "\n".join([f"Experiment of {len(self.runs)} run{'s' * (len(self.runs) > 1)}", *lines])
