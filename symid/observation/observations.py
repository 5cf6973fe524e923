"""The one container of what was observed: calibrated, cleaned runs of one system, and their instrument."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from symid.data import as_runs
from symid.data.names import called_as_in
from symid.data.options import Reading
from symid.data.scattered import is_scattered
from symid.data.tracks import is_tracks
from symid.errors import InputError
from symid.instrument.instrument import Instrument
from symid.observation.clock import on_clock
from symid.observation.derived import derived_fields
from symid.observation.divergence import ACCURACY, MOST_POINTS, SOLENOIDAL, Slopes
from symid.observation.faults import Fault, WildValue, without_faults
from symid.observation.measurement import Measurement
from symid.observation.particles import (
    DENSITY,
    Particles,
    counting_noise,
    density,
    is_linked,
    particles_of,
    with_even_clock,
)
from symid.observation.paths import INSIDE, Events, Steps, steps_of
from symid.observation.periodicity import require_space_axis
from symid.observation.points import is_mostly_holes
from symid.observation.regions.declared import declared_region
from symid.observation.regions.masks import Region, restricted
from symid.observation.regions.survey import survey
from symid.observation.run import Run
from symid.observation.samples import AS_IS, TILE_POINTS, cleaned
from symid.observation.scoping import scope_of
from symid.symbolic.geometry import Geometry
from symid.symbolic.scope import Scope, Vector

Names = str | Iterable[str]

# A smaller tile has no room for a window beside the margins of its stencils.
LEAST_TILE_POINTS = 1000
# A fit is designed on about so many runs, each of which may take dozens of megabytes. Others are streamed.
PILOT_RUNS = 8
# An input is rough, and not noisy, if what looks like noise is more than this share of its spread.
ROUGH_INPUT = 0.25
# These change how many particles are detected. The other keys are of the values that a detector reads.
KEYS_FOR_TRACKS = ("bleaching", "frame_gain")


def names_in(names: Names) -> tuple[str, ...]:
    """Names from a list, or from text with commas between them."""
    if not isinstance(names, Iterable):
        raise InputError(f'Give names as a list, or as text such as "x,y", not as {names!r}.')
    listed = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(str(name).strip() for name in listed if str(name).strip()))


@dataclass(frozen=True, repr=False)
class Observations:
    """Runs of one system: on grids, scattered, or as the density of tracked particles.

    Make it once, and pass it as the data to `discover`, `fit` and `Model.validate`.

    Attributes:
        is_gridded: Whether every run fills a grid, so that it can be differentiated.
        faults: What was set aside as no measurement.
        particles: What the tracks say beyond their density.
        is_interpolated: Whether the grids were made from scattered samples.
        derived: The fields that were left out, as they were computed from the others or are `still`.
        region: The part of the records that the runs are, unless no part was chosen.
    """

    runs: tuple[Run, ...]
    instrument: Instrument = Instrument()
    is_gridded: bool = True
    faults: tuple[Fault | WildValue, ...] = ()
    vectors: tuple[Vector, ...] = ()
    geometry: Geometry | None = None
    particles: Particles | None = None
    is_interpolated: bool = False
    derived: tuple[str, ...] = ()
    still: tuple[str, ...] = ()
    region: Region | None = None

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        periodic: Names = (),
        tile_points: int | None = None,
        instrument: Any = None,
        names: str = "",
        where: Any = None,
        crops: bool = True,
        **reading: Any,
    ) -> Self:
        """Read the data, undo what is known of the instrument, and estimate the noise.

        Args:
            data: A path, Dataset, DataArray or DataFrame, or a list of them for several runs. `Observations`
                are returned as they are.
            periodic: Space axes that wrap around.
            tile_points: The most points that are worked on at once. The default, 2**21, takes about 300 MB.
            instrument: What is known of it, as for `fit`.
            names: A text such as an ansatz. A field keeps its stored name if that uses it.
            where: The part that counts, as for `fit`.
            crops: Whether to cut off the margins in space that lie outside it. Declared walls need them.
            reading: `field`, `dims` and `spacing`, as for `load`.
        """
        axes = names_in(periodic)
        if unknown := [name for name in reading if name not in Reading.__annotations__]:
            raise InputError(f"There is no option {unknown[0]}= here. Leave it out.")
        if isinstance(data, cls):
            if reading or instrument or tile_points is not None or not set(axes) <= set(data.periodic):
                raise InputError(
                    "This Experiment has been read already. Give periodic=, tile_points=, instrument=, "
                    "field=, dims= and spacing= to Experiment.of, with the data."
                )
            return data if where is None else data.within(declared_region(where, data.records), crops)
        if tile_points is not None and not (
            isinstance(tile_points, int) and tile_points >= LEAST_TILE_POINTS
        ):
            raise InputError(
                f"tile_points must be a whole number from {LEAST_TILE_POINTS}, not {tile_points!r}."
            )
        records = [called_as_in(record, names) for record in as_runs(data, **reading)]
        for axis in axes:
            require_space_axis(records[0], axis)
        make = cls._of_tracks if is_tracks(records[0]) else cls._of_fields
        whole = make(records, axes, tile_points or TILE_POINTS, Instrument.of(instrument))
        return whole if where is None else whole.within(declared_region(where, records), crops)

    @classmethod
    def _of_fields(
        cls,
        records: Sequence[xr.Dataset],
        periodic: tuple[str, ...],
        tile_points: int,
        instrument: Instrument,
    ) -> Self:
        is_gridded = not (any(map(is_scattered, records)) or all(map(is_mostly_holes, records)))
        runs, faults = [], list[Fault | WildValue]()
        for record in records:
            samples, set_aside = without_faults(instrument.calibrated(record))
            run = Run.of(samples, periodic, tile_points)
            run = run.measured_with(instrument) if is_gridded else run
            runs.append(run if len(records) <= PILOT_RUNS else run.unloaded())
            faults += set_aside
        return cls(tuple(runs), instrument, is_gridded, tuple(dict.fromkeys(faults)))

    @classmethod
    def _of_tracks(
        cls,
        records: Sequence[xr.Dataset],
        periodic: tuple[str, ...],
        tile_points: int,
        instrument: Instrument,
        region: Region | None = None,
    ) -> Self:
        if refused := [key for key in instrument.declared if key not in KEYS_FOR_TRACKS]:
            raise InputError(
                f"Tracks hold positions and no values, so they take no {refused[0]}. Errors of localisation "
                f"are found by themselves. Of the instrument, they take {' and '.join(KEYS_FOR_TRACKS)}."
            )
        runs, parts = [], []
        for tracks in map(with_even_clock, records):
            inside = region.at(tracks).set_dims(tracks.sizes) if region else None
            parts.append(tracks if inside is None else restricted(tracks, inside, ()))
            grid = instrument.calibrated(density(parts[-1], periodic))
            noise = {DENSITY: counting_noise(grid)}
            run = Run.of(
                restricted(grid, region.at(grid), periodic) if region else grid, periodic, tile_points
            )
            # A step counts by where it starts, so the detections outside a region are kept.
            whole = replace(
                run.recording, tracks=tracks if inside is None else tracks.assign_coords({INSIDE: inside})
            )
            runs.append(Run(whole, replace(run.measurement, noise=noise)))
        return cls(tuple(runs), instrument, particles=particles_of(parts, periodic), region=region)

    @property
    def has_steps(self) -> bool:
        """Whether every run has tracks with identities, or is real series in time alone."""
        if self.particles or any(run.recording.tracks is not None for run in self.runs):
            return all(
                run.recording.tracks is not None and is_linked(run.recording.tracks) for run in self.runs
            )
        return self.is_gridded and not (self.scope.space or self.complex_fields)

    def steps(
        self, stride: int = 1, span: tuple[float, float] | None = None, periodic: Collection[str] = ()
    ) -> tuple[Steps, Events]:
        """Between every `stride`-th frame, within a span of time and within that of each run's samples."""
        records = []
        for run in self.runs:
            record, ends = run.recording.tracks, run.samples["t"].values[[0, -1]]
            if record is None:
                record = run.samples.assign_coords(t=on_clock(run.samples["t"].values))
                ends = np.array([-np.inf, np.inf])
            low, high = np.clip(span or ends, *ends)
            slack = 1e-6 * np.ptp(record["t"].values)
            is_within = (record["t"].values >= low - slack) & (record["t"].values <= high + slack)
            if not is_within.any():
                raise InputError(f"The span from {low:g} to {high:g} holds no step.")
            records.append(record.isel({record["t"].dims[0]: is_within}))
        return steps_of(
            records,
            [axis in {*self.periodic, *periodic} for axis in self.scope.space or self.scope.fields],
            stride,
        )

    def _of_parts(self, parts: Iterable[xr.Dataset], region: Region) -> Self:
        runs = map(self.runs[0].remade, parts)
        measured = (run.measured_with(self.instrument) if self.is_gridded else run for run in runs)
        return replace(self, runs=tuple(measured), region=region)

    def _whole_axes(self, crops: bool) -> tuple[str, ...]:
        return self.periodic if crops else self.scope.space

    def within(self, region: Region, crops: bool = True) -> Self:
        """The samples inside a region, measured anew."""
        if tracks := [run.recording.tracks for run in self.runs if run.recording.tracks is not None]:
            whole = [record.drop_vars(INSIDE, errors="ignore") for record in tracks]
            return self._of_tracks(
                whole, self.periodic, self.runs[0].recording.tile_points, self.instrument, region
            )
        if all(region.at(record).values.all() for record in self.records):
            return replace(self, region=region)
        return self._of_parts(
            (restricted(r, region.at(r), self._whole_axes(crops)) for r in self.records), region
        )

    def surveyed(self, crops: bool = True) -> Self:
        """Without what the records show to be no part of their dynamics, unless a region was chosen.

        Each stretch between jumps becomes a run.
        """
        if self.region or self.particles or not self.is_gridded or self.other_runs:
            return self
        if not any(surveys := list(map(survey, self.records))):
            return self
        parts = []
        for record, found in zip(self.records, surveys, strict=True):
            cuts = [record.isel(t=frames) for frames in found.stretches] if found else []
            parts += [restricted(c, found.region.at(c), self._whole_axes(crops)) for c in cuts if found] or [
                record
            ]
        regions = [found.region if found else Region(1.0, "") for found in surveys]
        texts = [
            f"Run {n}: {r.text}" if len(regions) > 1 else r.text for n, r in enumerate(regions, 1) if r.text
        ]
        share, active, dark = np.mean([(r.share, r.active_share, r.background) for r in regions], 0).tolist()
        return self._of_parts(parts, Region(share, " ".join(texts), "", [], True, active, dark))

    @cached_property
    def in_pieces(self) -> Self:
        """The runs cut at their pauses, across which no derivative can be taken."""
        pieces = (piece for run in self.runs for piece in run.pieces())
        return replace(self, runs=tuple(piece.measured_with(self.instrument) for piece in pieces))

    def remeasured(self, revise: Callable[[Measurement], Measurement]) -> Self:
        """The same samples, under a revised model of each run's measurement."""
        return replace(self, runs=tuple(Run(run.recording, revise(run.measurement)) for run in self.runs))

    def wrapped(self, periodic: Iterable[str]) -> Self:
        """The same samples, with exactly these axes periodic."""
        if set(axes := tuple(periodic)) == set(self.periodic):
            return self
        if self.particles:
            raise InputError(
                "Tracks are unwrapped as they are read, so name their periodic axes in periodic=."
            )
        runs = (Run.of(run.samples, axes, run.recording.tile_points).recording for run in self.runs)
        return replace(self, runs=tuple(map(Run, runs, (run.known_measurement for run in self.runs))))

    def seen_through(self, instrument: Instrument) -> Self:
        """Add those effects of another instrument, such as a model's, that were not declared here."""
        merged = instrument.overridden_by(self.instrument)
        added = Instrument(
            tuple(effect for effect in instrument.effects if any(effect is e for e in merged.effects))
        )
        pairs = ((run, added.calibrated(run.samples)) for run in self.runs)
        runs = tuple(run if samples is run.samples else run.with_samples(samples) for run, samples in pairs)
        return replace(self, runs=runs, instrument=merged)

    def without_derived(self, inputs: Collection[str]) -> Self:
        """Leave out scalars that are constant or computed from others, unless only inputs would remain."""
        if not self.is_gridded or len(self.scope.fields) < 2:
            return self
        scalars = [str(name) for name in self.records[0] if not self.scope.vector_of(str(name))]
        suspects = sorted(scalars, key=inputs.__contains__)[::-1]
        derived = sorted(set.intersection(*(derived_fields(run, suspects) for run in self.pilot_runs)))
        still = [name for name in scalars if name in self.constant_fields and name not in derived]
        derived += still
        if not derived or {*derived, *inputs} >= set(self.scope.fields):
            return self
        runs = (run.remade(run.samples.drop_vars(derived)) for run in self.runs)
        measured = (run.measured_with(self.instrument).unloaded() for run in runs)
        return replace(self, runs=tuple(measured), derived=tuple(derived), still=tuple(still))

    def with_exact_inputs(self, names: Collection[str]) -> Self:
        """Take these fields as they are, with no outliers and no clipping.

        Noise on a smooth signal is still allowed for. What is rough throughout, as rain is, is no noise.
        """

        def exact(run: Run) -> Run:
            marked = {name: run.samples[name].assign_attrs({AS_IS: 1}) for name in names}
            run = run.remade(run.samples.assign(marked))
            if not self.is_gridded:
                return run
            rough = [name for name in names if run.measurement.is_noisy(name, ROUGH_INPUT)]
            run = run.measured_with(self.instrument)
            return replace(run, known_measurement=run.measurement.without_noise_in(rough))

        is_marked = all(AS_IS in self.records[0][name].attrs for name in names)
        return self if is_marked else replace(self, runs=tuple(map(exact, self.runs)))

    def uniform_fields(self, names: Iterable[str]) -> list[str]:
        """Those of these fields that are the same at every place, as a pump's rate or the rain is."""
        uniform = {*self.scope.space}.issubset
        return [
            n
            for n in names
            if n in self.records[0] and uniform(self.records[0][n].attrs.get("constant_along", "").split())
        ]

    def binned(self, most_frames: int) -> Self:
        """Clean each long grid and average its frames in even groups, which leaves a linear law exact."""

        def binned(run: Run) -> Run:
            if is_scattered(run.samples) or (factor := -(-run.samples.sizes["t"] // most_frames)) == 1:
                return run
            fields = {name: cleaned(np.asarray(field, float))[0] for name, field in run.samples.items()}
            groups: Any = run.samples.copy(data=fields).coarsen(t=factor, boundary="trim")
            means = groups.mean(keep_attrs=True).where(groups.count() > factor // 2)
            return run.remade(means)

        return replace(self, runs=tuple(map(binned, self.runs)))

    @cached_property
    def _pilot_places(self) -> list[int]:
        """The runs at the ends of each field's and control's range, the shortest, and a few between."""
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
    def notes(self) -> list[str]:
        """What a reader of any law should know of how these were prepared."""
        causes = "was computed from the other fields", "is one number throughout"
        return [
            f"{name} {causes[name in self.still]}, so it was left out. Declare an ansatz to use it."
            for name in self.derived
        ]

    @property
    def records(self) -> tuple[xr.Dataset, ...]:
        return tuple(run.samples for run in self.runs)

    @property
    def pilot_runs(self) -> list[Run]:
        """The runs whose pilot tiles stay in memory."""
        return [self.runs[place] for place in self._pilot_places]

    @property
    def other_runs(self) -> list[Run]:
        return [run for place, run in enumerate(self.runs) if place not in self._pilot_places]

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.records, self.vectors, self.geometry)

    @property
    def has_slopes(self) -> bool:
        """Whether `slopes` can tell which fields are a flow."""
        if not self.is_gridded:
            return False
        scope, sizes = self.scope, self.runs[0].samples.sizes
        is_flat = scope.geometry.kind == "cartesian" and len(scope.space) in MOST_POINTS
        real = set(scope.fields) - self.complex_fields
        return (
            is_flat and len(real) >= len(scope.space) and min(sizes[a] for a in scope.space) >= 2 * ACCURACY
        )

    def has_no_curl(self, vector: Vector) -> bool:
        """Whether a compressible vector in a plane is a gradient."""
        is_plane = len(vector.components) == 2 and not vector.is_solenoidal and self.has_slopes
        return is_plane and self.slopes.divergence(vector.turned) < SOLENOIDAL

    @cached_property
    def slopes(self) -> Slopes:
        """The products of the real fields' slopes, on the first pilot tile."""
        fields = [name for name in self.scope.fields if name not in self.complex_fields]
        return Slopes(self.pilot_runs[0].first_tile, fields)

    @property
    def periodic(self) -> tuple[str, ...]:
        """The axes that were declared periodic."""
        return self.runs[0].recording.periodic

    @cached_property
    def constant_fields(self) -> frozenset[str]:
        """The fields of a grid that are one number on all pilot tiles."""
        runs = self.pilot_runs if self.is_gridded else []
        tiles = [tile.fields for run in runs for tile in run.recording.pilot_tiles]
        first = tiles[0] if tiles else {}
        return frozenset(
            name for name in first if all((tile[name] == first[name].flat[0]).all() for tile in tiles)
        )

    @property
    def complex_fields(self) -> frozenset[str]:
        fields = (pair for record in self.records for pair in record.data_vars.variables.items())
        return frozenset(str(name) for name, field in fields if field.dtype.kind == "c")

    def __repr__(self) -> str:
        lines = []
        for run in self.runs:
            fields = self.scope.fields if self.is_gridded else ()
            noise = [f"noise {run.measurement.level(name):.2g} in {name}" for name in fields]
            controls = [f"{name} = {value:g}" for name, value in run.controls.items()]
            lines.append(
                "  " + "; ".join([run.samples.attrs["understood"].splitlines()[0], *noise, *controls])
            )
        return "\n".join([f"Experiment of {len(self.runs)} run{'s' * (len(self.runs) > 1)}", *lines])


# The name under which users know it.
Experiment = Observations
