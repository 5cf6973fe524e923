"""Samples that lie on no grid.

In a checked Dataset of them every field has the one dimension "sample", with NaN where it was not measured.
Time and the space axes are coordinates along that dimension, and so is "run" if a table held several.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from symid.data.names import RUN, TIME, axis_meant_by, axis_name
from symid.data.tracks import TRACK_AXES, is_tracks

SAMPLE = "sample"
# The attribute of a time that the source did not have.
STEADY = "steady"

# Samples that fill under this share of the grid through them are scattered, whatever their pattern.
EMPTIEST_GRID = 0.1
# So are those of which under this share has a neighbour along some axis.
CONNECTED = 0.5
# In steps: how far a logger's stamps may lie from its beat.
CLOCK_JITTER = 0.1


def is_scattered(data: xr.Dataset) -> bool:
    return set(data.dims) == {SAMPLE} and TIME in data.coords and data[TIME].dims == (SAMPLE,)


def is_steady(data: xr.Dataset, axis: str = TIME) -> bool:
    """Return whether a checked Dataset has this axis only in name, as a profile with no time has t = 0."""
    return axis in data.coords and STEADY in data[axis].attrs


def axes_of(data: xr.Dataset) -> tuple[str, ...]:
    """Return the axes of any checked Dataset: time, then the space axes in alphabetical order."""
    if is_tracks(data):
        return tuple(axis for axis in TRACK_AXES if axis in data.coords)
    along = (name for name, points in data.coords.items() if points.ndim and name not in (SAMPLE, RUN))
    return (TIME, *sorted(set(map(str, along if is_scattered(data) else data.dims)) - {TIME}))


def is_disconnected(known: np.ndarray) -> bool:
    """Return whether, along some axis, too few of the known points have a neighbour for a difference.

    That tells scattered samples from a grid with holes.
    """
    lines = (np.moveaxis(known, axis, 0) for axis in range(known.ndim))
    return any((line[1:] & line[:-1]).sum() < CONNECTED * line[1:].sum() for line in lines)


def fills_grid(indices: Sequence[np.ndarray], shape: tuple[int, ...]) -> bool:
    """Return whether samples at these indices along each axis are a grid, perhaps with holes."""
    if len(indices[0]) < EMPTIEST_GRID * math.prod(shape):
        return False
    known = np.zeros(shape, bool)
    known[tuple(indices)] = True
    return not is_disconnected(known)


def split_samples(data: xr.Dataset) -> list[xr.Dataset]:
    """Split checked, scattered samples into runs, and put on a grid each run that fills one."""
    if RUN not in data.coords:
        return [_grid_if_possible(data)]
    runs = []
    for label, places in data.groupby(RUN).groups.items():
        run = data.isel({SAMPLE: places}).drop_vars(RUN)
        source = f"{data.attrs['source']}, run {label}" if "source" in data.attrs else f"run {label}"
        runs.append(_grid_if_possible(run.assign_attrs(source=source)))
    return runs


def _grid_if_possible(run: xr.Dataset) -> xr.Dataset:
    axes = axes_of(run)
    points, indices = zip(*(np.unique(run[axis].values, return_inverse=True) for axis in axes), strict=True)
    if not fills_grid(indices, tuple(map(len, points))):
        return run
    indexed = run.set_index({SAMPLE: axes})
    if not indexed.indexes[SAMPLE].is_unique:
        return run
    grid = indexed.unstack(SAMPLE) if len(axes) > 1 else indexed.rename({SAMPLE: TIME})
    return grid.assign_coords({axis: grid[axis].assign_attrs(run[axis].attrs) for axis in axes})


def place_labels(data: xr.Dataset) -> dict[str, Hashable]:
    """Find the variable for each axis, if a Dataset lists its samples or probes rather than holding a grid.

    That is so if one dimension has several axes along it, or if a position changes with time.
    """
    times = {dim for dim in data.dims if axis_name(str(dim)) == TIME}
    labels: dict[str, Hashable] = {}
    # T may be a temperature, so any other name of time goes first.
    for label in sorted(data.variables, key=lambda label: label == "T"):
        array, axis = data.variables[label], axis_meant_by(str(label))
        is_series = label in data.data_vars and (set(array.dims) <= times or array.ndim > 1)
        if axis and array.ndim and not is_series and array.dtype.kind in "iufMmO":
            labels.setdefault(axis, label)
    dims = [set(data.variables[label].dims) for label in labels.values()]
    listing = set().union(*dims) - times
    if TIME not in labels or len(listing) != 1 or any(axis_meant_by(str(dim)) for dim in listing):
        return {}
    along = [spanned for spanned in dims if spanned & listing]
    if not times and all(label in data.data_vars for label in labels.values()):
        order = data.variables[labels[TIME]].values
        labels = {
            axis: label
            for axis, label in labels.items()
            if axis == TIME or are_positions(order, data.variables[label].values)
        }
        along = along[: len(labels)]
    has_field = any(name not in labels.values() and array.ndim for name, array in data.data_vars.items())
    return labels if has_field and (len(along) > 1 or len(along[0]) > 1) else {}


def are_positions(times: np.ndarray, values: np.ndarray) -> bool:
    """Return whether a column with the name of an axis holds positions, rather than a series in time.

    A series has each time once. It either follows a clock or, from one time to the next, changes little.
    """
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order])
    if values.dtype.kind not in "iuf" or not gaps.all():
        return values.dtype.kind in "iuf"
    steps = gaps / np.median(gaps)
    is_clocked = np.allclose(steps, np.round(steps), atol=CLOCK_JITTER) and (np.diff(order) == 1).all()
    return not is_clocked and bool(np.nanmean(np.diff(values[order]) ** 2) > np.nanvar(values))
