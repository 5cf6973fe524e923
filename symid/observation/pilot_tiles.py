"""Chooses the pilot tiles, on which a fit is designed, from a glimpse of each tile."""

from collections.abc import Sequence
from math import prod

import numpy as np
import xarray as xr

from symid.observation.choices import SMALL_SAMPLE, WILD_SHARE
from symid.observation.samples import Fields, Region, delayed_fields, is_in_dask
from symid.threads import on_threads

# A glimpse has so many frames, or more if they still make a small sample.
GLIMPSED_FRAMES = 3
# Of a longer run, so many tiles are glimpsed.
GLIMPSED_TILES = 256
# A tile becomes a pilot tile for the sake of its values if they extend a field's range by this share.
NEW_RANGE = 0.15
# Each takes about 100 MB while the fit is designed.
MOST_TILES = 3


def _few_frames(region: Region) -> Region:
    points = prod(cut.stop - cut.start for axis, cut in region.items() if axis != "t")
    start, stop, count = region["t"].start, region["t"].stop, max(GLIMPSED_FRAMES, SMALL_SAMPLE // points)
    return {**region, "t": slice(start, stop, max((stop - 1 - start) // (count - 1), 1))}


def _summary(glimpse: Fields) -> np.ndarray:
    """(fields, 3): the variance in time, summed over the points, and the ends of the values or moduli."""
    rows = []
    for field in glimpse.values():
        values = np.ma.masked_invalid(np.ascontiguousarray(field, np.result_type(field.dtype, float)))
        known = (np.abs(values) if np.iscomplexobj(values) else values).compressed()
        ends = np.quantile(known, [WILD_SHARE, 1 - WILD_SHARE]) if len(known) else [np.inf, -np.inf]
        changes = np.abs((values - values.mean(axis=0)).compressed())
        rows.append([np.sum(changes**2) / len(values), *ends])
    return np.array(rows)


def _summaries(run: xr.Dataset, regions: Sequence[Region]) -> np.ndarray:
    parts = [run.isel(region) for region in regions]
    if not is_in_dask(run):
        return np.array(list(on_threads(_summary, parts)))
    import dask

    return np.array(dask.compute(*map(dask.delayed(_summary), map(delayed_fields, parts))))


def _extensions(lows: np.ndarray, highs: np.ndarray, chosen: list[int]) -> np.ndarray:
    """For each tile, the largest share of a field's whole range that it adds to that of the chosen ones."""
    with np.errstate(invalid="ignore", divide="ignore"):
        added = np.fmax(lows[chosen].min(axis=0) - lows, 0) + np.fmax(highs - highs[chosen].max(axis=0), 0)
        return np.fmax(added / (highs.max(axis=0) - lows.min(axis=0)), 0).max(axis=1)


def telling_regions(run: xr.Dataset, regions: list[Region]) -> list[int]:
    """Choose the busiest tile, any with values far beyond its range, and if there is room a typical one."""
    if len(regions) == 1:
        return [0]
    glimpsed = np.unique(np.linspace(0, len(regions) - 1, GLIMPSED_TILES).round().astype(int))
    summaries = _summaries(run, [_few_frames(regions[index]) for index in glimpsed])
    if not summaries[..., 0].any():
        # Whatever happens lies between the glimpses.
        glimpsed, summaries = np.arange(len(regions)), _summaries(run, regions)
    activity, lows, highs = summaries.transpose(2, 0, 1)
    shares = (activity / np.maximum(activity.sum(axis=0), np.finfo(float).tiny)).sum(axis=1)
    # A field that is all holes in a tile makes it useless.
    order = np.lexsort((-shares, (lows > highs).any(axis=1))).tolist()
    chosen, typical = [order[0]], order[np.count_nonzero(shares) // 2]
    while (
        len(chosen) < MOST_TILES and (gains := _extensions(lows, highs, [*chosen, typical])).max() > NEW_RANGE
    ):
        chosen.append(int(gains.argmax()))
    return glimpsed[list(dict.fromkeys([*chosen, typical]))[:MOST_TILES]].tolist()
