"""The region that a record shows by itself, before any law is fitted."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np
import xarray as xr

from symid.data.scattered import is_scattered
from symid.inference.choices import FEW
from symid.observation.regions.jumps import stretches_between_jumps
from symid.observation.regions.masks import Mask, Region
from symid.observation.regions.places import background, frozen_or_random
from symid.observation.samples import TILE_POINTS, is_in_dask
from symid.printable import percent

# A record of more samples is not surveyed, as that would take one more reading of it.
LARGEST_RECORD = 1_000_000_000


class Survey(NamedTuple):
    """A region, and the frames of each of its stretches, between which the record jumps."""

    region: Region
    stretches: list[slice]


def _stacked(record: xr.Dataset, **cuts: slice) -> np.ndarray:
    """(frames, fields, *space)."""
    return np.stack([np.asarray(field.isel(cuts), np.float32) for field in record.values()], axis=1)


def _texts_on_times(times: np.ndarray, stretches: list[tuple[slice, bool]]) -> Iterator[str]:
    is_kept = np.concatenate([np.full(len(times[cut]), counts) for cut, counts in stretches])
    is_kept, jumps = np.pad(is_kept, 1, constant_values=True), [times[cut.start] for cut, _ in stretches[1:]]
    listed = ", ".join(f"{time:.6g}" for time in jumps[:FEW])
    yield f"The record jumps at t = {listed}, as it would at a bleach or when a probe is moved."
    for first, end in np.flatnonzero(np.diff(is_kept)).reshape(-1, 2)[:FEW].tolist():
        if end - first == 1:
            yield f"Frame {end} (t = {times[first]:.6g}) was left out."
        else:
            span = f"t = {times[first]:.6g} to {times[end - 1]:.6g}"
            yield f"Frames {first + 1} to {end} ({span}) were left out."


def _extent(is_marked: np.ndarray, record: xr.Dataset, axes: list[str]) -> str:
    places = [record[axis].values[index] for axis, index in zip(axes, np.nonzero(is_marked), strict=True)]
    return " and ".join(
        f"{axis} = {at.min():.4g} to {at.max():.4g}" for axis, at in zip(axes, places, strict=True)
    )


def survey(record: xr.Dataset) -> Survey | None:
    """None if all of a record counts, or if it is no real grid in space that can be read in a moment."""
    first = next(iter(record.values()))
    is_large = is_in_dask(record) or first.size * len(record) > LARGEST_RECORD
    if is_scattered(record) or is_large or first.ndim < 2 or first.shape[0] < FEW // 2:
        return None
    if any(field.dtype.kind == "c" for field in record.values()):
        return None
    times, axes = record["t"].values, list(map(str, first.dims[1:]))
    stride = int(np.ceil((4 * first.size * len(record) / TILE_POINTS) ** (1 / len(axes))))
    cuts = {axis: slice(None, None, min(stride, max(record.sizes[axis] // (4 * FEW), 1))) for axis in axes}
    stretches = list(stretches_between_jumps(_stacked(record, **cuts), times))
    is_kept = np.concatenate([np.full(len(times[cut]), counts) for cut, counts in stretches])
    texts = list(_texts_on_times(times, stretches)) if len(stretches) > 1 else []
    dark, is_empty = 0.0, np.zeros(first.shape[1:], bool)
    is_frozen = is_random = is_empty
    if len(axes) > 1 and min(first.shape[1:]) >= 2 * FEW and prod(first.shape[1:]) <= 2 * TILE_POINTS:
        frames = _stacked(record, t=slice(None, None, -(-len(times) // (2 * FEW))))
        if (is_empty := background(frames[:, 0]) & (len(record) == 1)).any():
            inside = (
                f"{percent(1 - is_empty.mean())} of the picture, within {_extent(~is_empty, record, axes)}"
            )
            texts.append(f"The field has an outline around {inside}. The background was left out.")
            dark = float(f"{np.median(frames[:, 0].mean(axis=0)[is_empty]):.3g}")
        start = max((cut for cut, _ in stretches), key=lambda cut: cut.stop - cut.start).start
        successive = _stacked(record, t=slice(start, start + 2 * FEW)).swapaxes(0, 1)
        patches = np.any(list(map(frozen_or_random, successive)), axis=0) & ~is_empty
        for patch, kind in zip(patches, ("never changes", "holds only noise"), strict=True):
            if patch.any():
                where = f"{percent(patch.mean())} of the picture, within {_extent(patch, record, axes)}"
                texts.append(f"A part that {kind} was left out: {where}.")
        is_frozen, is_random = patches
    is_moving = ~(is_empty | is_frozen)
    if not texts or not np.any(is_moving & ~is_random):
        return None
    places = xr.DataArray(is_moving & ~is_random, {axis: record[axis].values for axis in axes}, axes)
    masks = [Mask.of(xr.DataArray(is_kept, {"t": times})), Mask.of(places)]
    share, active = float(is_kept.mean() * places.mean()), float(1 - is_random[is_moving].mean())
    region = Region(share, " ".join(texts), "", [mask for mask in masks if mask.edges], True, active, dark)
    return Survey(region, [cut for cut, counts in stretches if counts])
