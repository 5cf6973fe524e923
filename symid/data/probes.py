"""One Dataset from series that were recorded separately, each at its own position."""

import os
from collections.abc import Mapping

import numpy as np
import xarray as xr

from symid.data.checks import check_dataset
from symid.data.conversion import convert_to_first_units
from symid.data.coordinates import even_step
from symid.data.loading import Source, as_dataset
from symid.data.names import TIME, axis_name, listed
from symid.data.options import FieldOption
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
    try:
        positions = np.array(list(probes.keys()), dtype=float)
    except (AttributeError, TypeError, ValueError):
        positions = np.array([])
    if positions.ndim != 1 or positions.size < 2 or axis == TIME:
        raise InputError(
            'Give two or more probes by their position on a space axis: {0.1: "near.csv", 0.2: "far.csv"}.'
        )
    span = None if baseline is None else _parse_baseline(baseline)
    series = [_read_series(position, source, time, field, span) for position, source in probes.items()]
    names = list(series[0].data_vars)
    for position, probe in zip(positions, series, strict=True):
        if set(probe.data_vars) != set(names):
            raise InputError(
                f"The probe at {position:g} has {listed(probe)}, but the first has {listed(names)}. "
                "Choose what they share with field=."
            )
    series = convert_to_first_units(series)
    clock = _common_times(series)
    notes = [f"{len(series)} probes were aligned on their common times, {clock[0]:g} to {clock[-1]:g}."]
    aligned = [_resample(probe, clock, notes) for probe in series]
    if span:
        notes.append(f"Each probe's mean over {span[0]:g} <= t < {span[1]:g} was subtracted.")
    fields = {
        name: ((TIME, axis), np.column_stack([probe[name] for probe in aligned]), series[0][name].attrs)
        for name in names
    }
    coordinates = {TIME: (TIME, clock, series[0][TIME].attrs), axis: positions}
    return check_dataset(xr.Dataset(fields, coordinates), {}, notes)


def _read_series(
    position: float,
    source: Source,
    time: str | None,
    field: FieldOption,
    baseline: tuple[float, float] | None,
) -> xr.Dataset:
    title = os.fspath(source) if isinstance(source, str | os.PathLike) else f"The probe at {position}"
    series = as_dataset(source, field=field, dims=None if time is None else [f"{TIME}={time}"])
    if list(series.dims) != [TIME] or series.sizes[TIME] < 2:
        raise InputError(
            f"{title} is not a series in time alone: its sizes are {dict(series.sizes)}. Use load."
        )
    if baseline is None:
        return series
    start, stop = baseline
    times = series[TIME].values + _SAME_TIME * _typical_step(series[TIME].values)  # 0 may be stored as -1e-16
    quiet = series.isel({TIME: (times >= start) & (times < stop)})
    if not all(values.count() for values in quiet.data_vars.values()):
        raise InputError(
            f"{title} has no values in {start:g} <= t < {stop:g}: it runs from {series[TIME].values[0]:g} "
            f"to {series[TIME].values[-1]:g}. Give baseline= a span inside that."
        )
    with xr.set_options(keep_attrs=True):
        return series - quiet.mean()


def _parse_baseline(baseline: tuple[float | None, float | None]) -> tuple[float, float]:
    try:
        start, stop = baseline
        return -np.inf if start is None else float(start), np.inf if stop is None else float(stop)
    except (TypeError, ValueError):
        raise InputError(f"baseline= is a span of time, such as (None, 0), not {baseline!r}.") from None


def _typical_step(times: np.ndarray) -> float:
    return even_step(times) or float(np.median(np.diff(times)))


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
