"""One Dataset from series that were recorded separately, each at its own position."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from symid.data.checks import check_dataset
from symid.data.loading import Source, as_dataset
from symid.data.names import TIME, axis_name
from symid.data.options import FieldOption
from symid.data.runs import harmonise_runs
from symid.errors import InputError

_SAME_TIME = 1e-3  # in steps; clocks closer than this tick together, and their values are not interpolated


def load_probes(
    probes: Mapping[float, Source],
    *,
    axis: str = "x",
    time: str | None = None,
    field: FieldOption = None,
    baseline: tuple[float | None, float | None] | None = None,
) -> xr.Dataset:
    """Join {position: file or series} into a checked Dataset with the dimensions (t, axis).

    time: the column of a table that holds time, if it is not called t or time.
    field: as in `load`; "T=Tr" takes the column Tr and calls it T.
    baseline: (start, stop), where None is an open end. Each probe's own mean over start <= t < stop is
        subtracted from it, which removes the offset between sensors or runs.

    Only the span that every probe covers is kept, at the times of the most slowly sampled probe. Probes
    whose times differ from those are interpolated linearly. Dates count from each file's own first date.
    """
    axis = axis_name(axis)
    is_placed = isinstance(probes, Mapping) and all(isinstance(position, Real) for position in probes)
    if not is_placed or len(probes) < 2 or axis == TIME:
        raise InputError(
            'Give two or more probes by their position on a space axis: {0.1: "near.csv", 0.2: "far.csv"}.'
        )
    dims, notes = time and [f"{TIME}={time}"], list[str]()
    series = [as_dataset(source, field=field, dims=dims) for source in probes.values()]
    for position, probe in zip(probes, series, strict=True):
        if list(probe.dims) != [TIME] or probe.sizes[TIME] < 2:
            raise InputError(f"The probe at {position:g} is not a series in time alone. Use load.")
    series = harmonise_runs(series)
    if baseline is not None:
        series = [_subtract_baseline(probe, baseline, notes) for probe in series]
    clock = _common_times(series)
    notes.append(f"{len(series)} probes were aligned on their common times, {clock[0]:g} to {clock[-1]:g}.")
    aligned = [_resample(probe, clock, notes) for probe in series]
    fields = {
        name: ((TIME, axis), np.column_stack([probe[name] for probe in aligned]), first.attrs)
        for name, first in series[0].items()
    }
    coordinates = {TIME: (TIME, clock, series[0][TIME].attrs), axis: np.array(list(probes), float)}
    return check_dataset(xr.Dataset(fields, coordinates), {}, notes)


def _subtract_baseline(series: xr.Dataset, span: Any, notes: list[str]) -> xr.Dataset:
    if np.shape(span) != (2,) or not all(end is None or isinstance(end, Real) for end in span):
        raise InputError(f"baseline= is a span of time, such as (None, 0), not {span!r}.")
    start, stop = -np.inf if span[0] is None else span[0], np.inf if span[1] is None else span[1]
    times = series[TIME].values + _SAME_TIME * _typical_step(series[TIME].values)  # 0 may be stored as -1e-16
    quiet = series.isel({TIME: (times >= start) & (times < stop)})
    if not all(values.count() for values in quiet.values()):
        raise InputError(
            f"{series.attrs.get('source', 'A probe')} has no values in {start:g} <= t < {stop:g}: it runs "
            f"from {series[TIME].values[0]:g} to {series[TIME].values[-1]:g}. Give baseline= a span in that."
        )
    notes.append(f"Each probe's mean over {start:g} <= t < {stop:g} was subtracted.")
    with xr.set_options(keep_attrs=True):
        return series - quiet.mean()


def _typical_step(times: np.ndarray) -> float:
    return float(np.median(np.diff(times)))


def _common_times(series: list[xr.Dataset]) -> np.ndarray:
    clocks = [probe[TIME].values for probe in series]
    slowest = max(clocks, key=_typical_step)
    slack = _SAME_TIME * _typical_step(slowest)
    start, stop = max(clock[0] for clock in clocks), min(clock[-1] for clock in clocks)
    common = slowest[(slowest >= start - slack) & (slowest <= stop + slack)]
    if common.size < 2:
        raise InputError(
            f"The probes share no span of time: one starts at {start:g} and one ends at {stop:g}. "
            "Name with time= a column that counts from the same event in each."
        )
    return common


def _resample(series: xr.Dataset, clock: np.ndarray, notes: list[str]) -> dict[object, np.ndarray]:
    times = series[TIME].values
    nearest = np.rint(np.interp(clock, times, np.arange(times.size))).astype(int)
    if np.abs(times[nearest] - clock).max() <= _SAME_TIME * _typical_step(times):
        return {name: values.values[nearest] for name, values in series.data_vars.items()}
    notes.append("Probes that were sampled at other times were interpolated linearly.")
    return {name: np.interp(clock, times, values.values) for name, values in series.data_vars.items()}
