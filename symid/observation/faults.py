"""Samples that are no measurements: of a probe that is dead, sticks or jumps, and a logger's codes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from symid.data.scattered import is_scattered
from symid.inference.choices import FEW
from symid.observation.choices import LONG_RECORD, MOST_MEMBERS
from symid.observation.samples import TILE_POINTS

# A fault is gross: what a probe does differs by this factor from what its neighbours do.
GROSS = 10.0
# A value that lies so many times the range of all others from them is a logger's code, such as -999.
WILD_GAP = 20.0


class WildValue(NamedTuple):
    field: str
    value: float

    def __str__(self) -> str:
        return f"The value {self.value:g} of {self.field} lies far from all others, and was set aside."


class Fault(NamedTuple):
    """The probe of a `field` at a `place` on an `axis` was set aside from the time `start` to `end`."""

    field: str
    axis: str
    place: float
    start: float
    end: float
    kind: str

    def __str__(self) -> str:
        span = "" if self.kind == "dead" else f" from t = {self.start:g} to {self.end:g}"
        probe = f"The probe of {self.field} at {self.axis} = {self.place:g}"
        return f"{probe} was {self.kind}{span}, and was set aside."


def _is_dead(series: np.ndarray, neighbours: np.ndarray) -> bool:
    """Whether a probe's series (n,) holds only noise, while its neighbours (2, n) move together."""
    signals = [max(probe.var() - np.mean(np.diff(probe) ** 2) / 2, 0) for probe in (series, *neighbours)]
    is_lively = min(signals[1:]) > max(GROSS**2 * signals[0], series.var()) and min(signals[1:]) > 0
    # Around a node of the field, they move against each other.
    return is_lively and np.corrcoef(neighbours)[0, 1] > 0


def _stuck_spans(series: np.ndarray, neighbours: np.ndarray) -> Iterator[slice]:
    """The spans in which a probe repeats one value, while its neighbours move together."""
    steps = np.diff(series)
    edges = np.flatnonzero(np.diff(np.r_[False, steps == 0, False])).reshape(-1, 2)
    for first, last in edges[np.ptp(edges, axis=1) >= FEW] if steps.any() else ():
        # At its highest or lowest value a probe is clipped, which is another matter.
        is_clipped = series[first] in (series.min(), series.max())
        moves = neighbours[:, first : last + 1]
        do_move = np.ptp(moves, axis=1).min() > GROSS * np.median(abs(steps[steps != 0]))
        if do_move and not is_clipped and np.corrcoef(moves)[0, 1] > 0:
            yield slice(first + 1, last + 1)


def _offset_spans(series: np.ndarray, neighbours: np.ndarray) -> Iterator[slice]:
    """The spans from a jump that the neighbours do not share to the one that undoes it, or to the end."""
    steps, others, jumps = np.diff(series), abs(np.diff(neighbours)).max(axis=0), []
    for place in np.flatnonzero(
        abs(steps) > GROSS * np.maximum(others, np.quantile(abs(steps), 0.9))
    ).tolist():
        near = slice(max(place - FEW, 0), place + FEW + 1)
        if abs(steps[place]) > GROSS * max(others[near].max(), np.quantile(abs(steps[near]), 0.8)) > 0:
            jumps.append(place)
    while jumps:
        first = jumps.pop(0)
        back = next((place for place in jumps if steps[place] * steps[first] < 0), len(steps))
        jumps = [place for place in jumps if place > back]
        # A lone wild value is an outlier, and needs no name.
        if back > first + 1:
            yield slice(first + 1, back + 1)


def _faults(values: np.ndarray) -> Iterator[tuple[int, slice, str]]:
    """The probe, frames and kind of each fault in values (t, probes)."""
    # A still outer probe may be a wall, but the field does not move most right beside one.
    for probe, inward in ((0, 1), (values.shape[1] - 1, -1)) if values.shape[1] > 3 else ():
        three = values[:, probe + inward * np.arange(3)]
        series, neighbours = np.split(three[~np.isnan(three).any(axis=1)].T, [1])
        if (
            series.size >= LONG_RECORD
            and _is_dead(series[0], neighbours)
            and np.diff(neighbours.var(axis=1)) < 0
        ):
            yield probe, slice(0, len(values)), "dead"
    for probe in range(1, values.shape[1] - 1):
        series, neighbours = values[:, probe], values[:, [probe - 1, probe + 1]].T
        if np.isnan(series).all() or np.isnan(neighbours).all(axis=1).any():
            continue
        known = np.flatnonzero(~np.isnan(series) & ~np.isnan(neighbours).any(axis=0))
        series, neighbours = series[known], neighbours[:, known]
        if len(known) < LONG_RECORD:
            continue
        if _is_dead(series, neighbours):
            yield probe, slice(0, len(values)), "dead"
            continue
        for kind, finder in (("stuck", _stuck_spans), ("off", _offset_spans)):
            yield from (
                (probe, slice(known[s.start], known[s.stop - 1] + 1), kind)
                for s in finder(series, neighbours)
            )


def without_faults(record: xr.Dataset) -> tuple[xr.Dataset, Sequence[Fault | WildValue]]:
    """The record with NaN in the place of a logger's codes, or of the faults of a few probes on a line."""
    if is_scattered(record):
        return _without_wild_values(record)
    space, faults = [str(axis) for axis in record.dims if axis != "t"], []
    if len(record.dims) != 2 or record.sizes[space[0]] > MOST_MEMBERS:
        return record, []
    times, places = record["t"].values, record[space[0]].values
    for name, field in record.items():
        if field.size > TILE_POINTS or field.dtype.kind == "c" or len(times) < LONG_RECORD:
            continue
        spans = list(_faults(values := np.array(field, dtype=float)))
        for probe, frames, kind in spans:
            values[frames, probe], (start, end) = np.nan, times[frames][[0, -1]].tolist()
            faults.append(Fault(str(name), space[0], float(places[probe]), start, end, kind))
        record = record.assign({name: field.copy(data=values)}) if spans else record
    return record, faults


def _without_wild_values(record: xr.Dataset) -> tuple[xr.Dataset, list[WildValue]]:
    """Scattered samples with NaN in the place of an extreme value that lies far from all others."""
    codes = []
    for name, field in record.items():
        if len(levels := np.unique(field.values[np.isfinite(field.values)])) < FEW:
            continue
        gaps = np.diff(levels)[[0, -1]]
        for value in levels[[0, -1]][gaps > WILD_GAP * (levels[-2] - levels[1])].tolist():
            record = record.assign({name: record[name].where(field != value)})
            codes.append(WildValue(str(name), value))
    return record, codes
