"""Choose which part of a record to compare, and read only that, so that memory stays bounded."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np
import xarray as xr

from symid.data.cleaning import cleaned
from symid.errors import InputError
from symid.simulation.holes import fill
from symid.simulation.law import Law
from symid.simulation.preparation import read_values
from symid.simulation.problem import Axis
from symid.simulation.tracks import Track
from symid.validation.denoising import denoise

# Values of all fields in one stretch. About ten copies are alive at the peak: 500 MB in all.
_MOST_VALUES = 6_000_000
# A record that does not fit is read in several stretches, each this share of that size.
_SAMPLED_SHARE = 0.5
# A frame is cropped until this many of them fit into a stretch, besides the history for a delay.
_FEWEST_FRAMES = 64
# A record that is too long is sampled at this many places.
_STRETCHES = 3
# Frames before the first start that serve only to denoise it, as a filter is poor at its very end.
_RUN_UP = 8
# The run-up takes no more than this share of a short record, and is skipped for noise below this share.
_RUN_UP_SHARE, _QUIET = 0.1, 1e-3
# A field that is never below this many noise levels under zero is taken to be an amount, never negative.
_ALMOST_POSITIVE = 1.0
# Among thousands of values, noise widens the range by about this many standard deviations at each end.
_EXTREME_NOISE = 3.0


@dataclass
class Stretch:
    """Consecutive frames in memory.

    Attributes:
        observed: the fields with an equation, as recorded, of shape (frames, fields, *grid).
        tracks: all fields, with gaps filled and noise removed.
        shaken: `tracks` with fresh noise added and removed again, which repeats about their own error.
        first: the first frame from which a forecast may start.
        noise, spread: for each field, the standard deviation of its noise and of its denoised values.
    """

    times: np.ndarray
    observed: np.ndarray
    tracks: dict[str, Track]
    shaken: dict[str, Track]
    first: int
    noise: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class Plan:
    """The slices to read: `crop` for each space axis that is cut, and `frames` for each stretch."""

    crop: dict[str, slice]
    frames: list[slice]
    earliest: float


def plan_reading(data: xr.Dataset, law: Law, span: tuple[float, float] | None) -> Plan:
    times = data["t"].values
    first, last = _frames_within(times, span)
    memory = max(law.lags, default=0.0)
    history = int(np.ceil(memory / np.diff(times).min()))
    begin = max(first - history - _RUN_UP, 0)
    per_point = sum(2 if field.dtype.kind == "c" else 1 for field in data.data_vars.values())
    sizes = {axis: data.sizes[axis] for axis in law.space}
    needed = min(history + _FEWEST_FRAMES, last + 1 - begin)
    fits = per_point * (last + 1 - begin) * np.prod(list(sizes.values())) <= _MOST_VALUES
    points = _MOST_VALUES / per_point * (1 if fits else _SAMPLED_SHARE)
    sizes = _shrunk(sizes, points / needed)
    crop = {
        axis: slice((data.sizes[axis] - size) // 2, (data.sizes[axis] + size) // 2)
        for axis, size in sizes.items()
        if size < data.sizes[axis]
    }
    length = max(int(points // np.prod(list(sizes.values()))), needed)
    return Plan(crop, _spread_out(begin, last + 1, length, needed), float(times[first]))


def _shrunk(sizes: dict[str, int], points: float) -> dict[str, int]:
    """A grid of at most this many points, cut along its longest axes by an eighth at a time."""
    while sizes and np.prod(list(sizes.values())) > max(points, 1):
        longest = max(sizes, key=sizes.__getitem__)
        sizes = {**sizes, longest: sizes[longest] * 7 // 8}
    return sizes


def _spread_out(begin: int, end: int, longest: int, shortest: int) -> list[slice]:
    """Stretches from the first frame to the last, which overlap only if they would be too short."""
    count = min(ceil((end - begin) / longest), _STRETCHES)
    length = max(min(longest, ceil((end - begin) / count)), shortest)
    return [
        slice(start, start + length) for start in np.linspace(begin, end - length, count).astype(int).tolist()
    ]


def _frames_within(times: np.ndarray, span: tuple[float, float] | None) -> tuple[int, int]:
    try:
        low, high = (times[0], times[-1]) if span is None else map(float, span)
    except (TypeError, ValueError):
        raise InputError("The span must be two times, as in span=(5, 10).") from None
    slack = 1e-9 * (times[-1] - times[0])  # the ends may be frame times up to rounding
    inside = np.flatnonzero((times >= low - slack) & (times <= high + slack))
    if len(inside) < 2:
        raise InputError(
            f"A forecast needs two frames, but {low:g} <= t <= {high:g} has {len(inside)}. "
            f"The record runs from {times[0]:g} to {times[-1]:g}."
        )
    return int(inside[0]), int(inside[-1])


def read_stretch(
    frames: xr.Dataset,
    law: Law,
    axes: list[Axis],
    noise: Mapping[str, float],
    earliest: float,
    large_scale_noise: Mapping[str, float] | None = None,
) -> Stretch:
    """Read these frames. No forecast will start before the time `earliest`."""
    times, periodic = frames["t"].values, [axis.periodic for axis in axes]
    raw = {str(name): cleaned(read_values(field))[0] for name, field in frames.items()}
    random = np.random.default_rng(0)
    tracks, shaken = {}, {}
    for name, values in raw.items():
        pair = _denoised_pair(fill(values), (large_scale_noise or noise).get(name, 0.0), periodic, random)
        if law.map_step and name in law.fields:
            pair = _within_noise_free_range(pair, values, noise.get(name, 0.0))
        tracks[name], shaken[name] = (Track(times, member) for member in pair)
    levels = np.array([noise.get(field, 0.0) for field in law.fields])
    spread = np.array([tracks[field].values.std() or 1.0 for field in law.fields])
    observed = np.stack([raw[field] for field in law.fields], axis=1)
    first = _first_start(times, law, earliest, noisy=bool((levels > _QUIET * spread).any()))
    return Stretch(times, observed, tracks, shaken, first, levels, np.maximum(spread, levels))


def _denoised_pair(
    values: np.ndarray, noise: float, periodic: list[bool], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    clean = denoise(values, noise, periodic)
    if clean is values:
        return values, values
    extra = random.standard_normal(values.shape, dtype=np.float32)
    if np.iscomplexobj(values):
        extra = (extra + 1j * random.standard_normal(values.shape, dtype=np.float32)) / np.sqrt(2)
    shaken = denoise(clean + noise * extra, noise, periodic)
    # Many laws of amounts, such as logistic growth, blow up from the least negative value.
    if not np.iscomplexobj(values) and clean.min() > -_ALMOST_POSITIVE * noise > -clean.max() / 2:
        return np.maximum(clean, 0, out=clean), np.maximum(shaken, 0, out=shaken)
    return clean, shaken


def _within_noise_free_range(
    pair: tuple[np.ndarray, np.ndarray], values: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """A map's frames are too rough to filter, and many maps escape from just outside their range."""
    low, high = (
        np.nanmin(values.real) + _EXTREME_NOISE * noise,
        np.nanmax(values.real) - _EXTREME_NOISE * noise,
    )
    if np.iscomplexobj(values) or low >= high:
        return pair
    return np.clip(pair[0], low, high), np.clip(pair[1], low, high)


def _first_start(times: np.ndarray, law: Law, earliest: float, noisy: bool) -> int:
    with_history = int(np.searchsorted(times, times[0] + max(law.lags, default=0.0) * (1 - 1e-9)))
    if with_history >= len(times) - 1:
        raise InputError(f"The record is too short to validate a delay of {law.lags[-1]:g}.")
    run_up = min(_RUN_UP, int(_RUN_UP_SHARE * len(times))) if noisy else 0
    # A velocity is best read from frames on both sides.
    centred = int(len(law.variables) > len(law.fields) and (noisy or len(times) < 5))
    first = max(with_history, run_up, centred, int(np.searchsorted(times, earliest)))
    return min(first, len(times) - 2)
