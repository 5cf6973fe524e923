"""A survey: runs as lists of samples, each at its own time and place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from symid.data import as_runs
from symid.data.names import called_as_in
from symid.data.scattered import axes_of, is_disconnected, is_scattered
from symid.data.tracks import is_tracks
from symid.errors import InputError
from symid.observation.experiment import Experiment, Names, names_in
from symid.observation.faults import Fault, WildValue, without_wild_values
from symid.observation.instrument import Instrument
from symid.observation.periodicity import wrap
from symid.observation.scoping import scope_of
from symid.symbolic.geometry import Geometry
from symid.symbolic.scope import Scope, Vector

# A field of more points is not read just to count its holes: that would take over 32 MB.
MOST_COUNTED = 2**22


class Samples(NamedTuple):
    """The known `values` (n,) of one variable in order of time, and their `places` (n, axes), time first."""

    places: np.ndarray
    values: np.ndarray

    def moved(self, shifts: np.ndarray) -> "Samples":
        """Along the last axis."""
        return self._replace(places=np.column_stack([self.places[:, :-1], self.places[:, -1] + shifts]))

    def where(self, chosen: np.ndarray) -> "Samples":
        return Samples(self.places[chosen], self.values[chosen])


SampledRun = Mapping[str, Samples]


def _samples(record: xr.Dataset, name: str) -> Samples:
    variable, axes = record[name], axes_of(record)
    values = np.asarray(variable, dtype=float)
    known = np.nonzero(~np.isnan(values))
    indices = known * len(axes) if is_scattered(record) else known
    places = np.column_stack([record[axis].values[index] for axis, index in zip(axes, indices, strict=True)])
    return Samples(places, values[known]).where(np.lexsort(places.T[::-1]))


@dataclass(frozen=True, repr=False)
class Survey:
    """Checked Datasets of one system, on grids or scattered, and the space axes that wrap around."""

    records: tuple[xr.Dataset, ...]
    periodic: tuple[str, ...] = ()
    instrument: Instrument = field(default_factory=Instrument)
    faults: tuple[Fault | WildValue, ...] = ()
    vectors: tuple[Vector, ...] = ()
    geometry: Geometry | None = None

    @classmethod
    def of(cls, records: Sequence[xr.Dataset], periodic: tuple[str, ...] = ()) -> Self:
        space = axes_of(records[0])[1:]
        if unknown := [axis for axis in periodic if axis not in space]:
            raise InputError(
                f"{unknown[0]} cannot be periodic: the space axes are {', '.join(space) or 'none'}."
            )
        return cls(tuple(one if is_scattered(one) else wrap(one, periodic) for one in records), periodic)

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.records, self.vectors, self.geometry)

    @property
    def size(self) -> int:
        """The samples of all runs. Of a huge field, its holes count too."""
        fields = [own for record in self.records for own in record.values()]
        return sum(own.size if own.size > MOST_COUNTED else int(own.count()) for own in fields)

    @cached_property
    def runs(self) -> list[SampledRun]:
        return [{name: _samples(record, name) for name in self.scope.fields} for record in self.records]

    def binned(self, most_frames: int) -> Self:
        """With the frames of a long grid averaged in even groups, which leaves a linear law exact."""

        def binned(record: xr.Dataset) -> xr.Dataset:
            factor = 1 if is_scattered(record) else -(-record.sizes["t"] // most_frames)
            if factor == 1:
                return record
            groups = record.coarsen(t=factor, boundary="trim")
            return groups.mean(keep_attrs=True).where(groups.count() == factor)  # type: ignore[attr-defined]

        return replace(self, records=tuple(map(binned, self.records)))

    def __repr__(self) -> str:
        lines = [f"  {record.attrs['understood'].splitlines()[0]}" for record in self.records]
        return "\n".join([f"Survey of {len(lines)} run{'s' * (len(lines) > 1)}", *lines])


def _is_masked_scatter(record: xr.Dataset) -> bool:
    """Whether it is a grid on which some field is NaN but for lonely samples."""
    if is_tracks(record) or any(own.size > MOST_COUNTED or own.dtype.kind != "f" for own in record.values()):
        return False
    masks = [~np.isnan(np.asarray(own)) for own in record.values()]
    if all(known.all() for known in masks):
        return False
    used = np.ix_(*_used(np.logical_or.reduce(masks)))
    return any(is_disconnected(known[used]) for known in masks)


def _used(known: np.ndarray) -> list[np.ndarray]:
    """Along each axis, the indices that have any sample."""
    return [
        np.flatnonzero(np.moveaxis(known, axis, 0).reshape(size, -1).any(axis=1))
        for axis, size in enumerate(known.shape)
    ]


def observed(
    data: Any, *, periodic: Names = (), as_grid: bool = False, names: str = "", **reading: Any
) -> Experiment | Survey:
    """Any data, read once: a survey if some run lies on no grid, or on one that is mostly holes.

    With `as_grid`, any grid makes an experiment. A field keeps its stored name if the text `names` uses that.
    The other options are those of `Experiment.of`.
    """
    if isinstance(data, Survey):
        if any(reading.values()):
            raise InputError(
                "This data has been read already. Pass the files or Datasets with these options."
            )
        return data
    if isinstance(data, Experiment):
        return Experiment.of(data, periodic=periodic, **reading)
    tile_points = reading.pop("tile_points", None)
    instrument = Instrument.of(reading.pop("instrument", None))
    records = [called_as_in(record, names) for record in as_runs(data, **reading)]
    if any(map(is_scattered, records)) or (not as_grid and all(map(_is_masked_scatter, records))):
        tame, wild = zip(*map(without_wild_values, records), strict=True)
        survey = Survey.of(list(map(instrument.calibrated, tame)), names_in(periodic))
        return replace(survey, instrument=instrument, faults=tuple(dict.fromkeys(chain(*wild))))
    return Experiment.of_runs(records, names_in(periodic), tile_points, instrument)


def as_survey(given: Experiment | Survey) -> Survey:
    if isinstance(given, Experiment) and given.complex_fields:
        raise InputError("A latent field must be real. Give the real and the imaginary part as two fields.")
    return (
        given
        if isinstance(given, Survey)
        else Survey(
            given.records, given.periodic, given.instrument, given.faults, given.vectors, given.geometry
        )
    )
