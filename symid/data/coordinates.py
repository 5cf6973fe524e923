"""One stored coordinate to an ascending float64 one, exactly even if it was even before rounding."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from symid.data.names import TIME, excerpt
from symid.data.options import Spacing
from symid.data.units import CELLS, COUNTS, FRAMES, TIME_UNITS, symbol_of
from symid.data.variables import index_variable
from symid.errors import InputError
from symid.operators.rounding import STEP_ROUNDING

Points = NDArray[np.float64]
Indexer = slice | NDArray[np.intp]

_HARMLESS_JITTER = 1e-4  # in steps; moves a coefficient by less than its printed digits
_ULPS = 4  # what a few floating-point operations lose
_ROUNDING_RESIDUAL = 0.75  # in last digits: half a digit of rounding, and the rest for the fitted line
_COARSEST_DIGIT = 0.5  # in steps; with a coarser last digit, a dropped frame would pass for rounding
_COARSEST_DIGIT_IF_FEW = 0.05  # a few short numbers (0, 0.2, 0.5) lie near a line by chance
_FEW_POINTS = 16
_MOST_DIGITS = 12  # longer numbers were not rounded enough to matter
_ABSOLUTE_TIMES = ("day as %Y%m%d.%f", "month as %Y%m.%f")
_FULL_TURN = 360.0
_EAST = re.compile(r"degrees?_?(east|E)")
_SEAM = 1.5  # in steps; a wider gap between the last longitude and the first is a true edge
_DIRECTION = ("reversed", "positive")  # attributes that outlast a new spacing


def even_step(points: ArrayLike) -> float | None:
    """Return the step of an even coordinate, or None if it is uneven or has fewer than two points."""
    values = np.asarray(points, dtype=float)
    if values.size < 2:
        return None
    step = (values[-1] - values[0]) / (values.size - 1)
    tolerance = max(STEP_ROUNDING * abs(step), _ULPS * np.spacing(np.abs(values).max()))
    deviation = np.abs(values - np.linspace(values[0], values[-1], values.size)).max()
    return float(step) if step != 0 and deviation <= tolerance else None


def snap_to_grid(points: Points) -> Points:
    """Recover the even grid that ascending points were rounded from, or else return the points.

    A line is fitted to the points by least squares, weighted by the size of each one's last digit. It is the
    grid if no residual is larger than rounding would leave.
    """
    if points.size < 3:
        return points
    if even_step(points) is not None:
        return np.linspace(points[0], points[-1], points.size)
    step = (points[-1] - points[0]) / (points.size - 1)
    coarsest = step * (_COARSEST_DIGIT if points.size >= _FEW_POINTS else _COARSEST_DIGIT_IF_FEW)
    digit = np.full(points.size, _HARMLESS_JITTER * step)
    for candidate in _last_digits(points):
        if candidate.max() <= coarsest:
            digit = np.maximum(digit, candidate)
    index = np.arange(points.size)
    if points[0] == 0:  # a stored zero is exact; a radius must not start just below it
        line = index * np.sum(index * points / digit**2) / np.sum(index**2 / digit**2)
    else:
        line = points[0] + np.polyval(np.polyfit(index, points - points[0], 1, w=step / digit), index)
    if np.abs(points - line).max() <= _ROUNDING_RESIDUAL * digit.max():
        return np.linspace(line[0], line[-1], points.size)
    return points


def _last_digits(points: Points) -> list[Points]:
    """Return the size of each point's last digit, for each kind of rounding that fits the points."""
    size = np.abs(points)
    digits = []
    precision = np.finfo(np.float64).eps
    if size.max() < np.finfo(np.float32).max and np.array_equal(points, points.astype(np.float32)):
        precision = np.finfo(np.float32).eps  # type: ignore[assignment]
        digits.append(np.full(points.size, _ULPS * precision * size.max()))
    decades = 10.0 ** np.floor(np.log10(np.maximum(size, size[size > 0].min())))
    for decade in (np.full(points.size, decades.max()), decades):  # fixed decimals; significant digits
        for count in range(_MOST_DIGITS):
            digit = decade / 10.0**count
            if np.all(np.abs(points - np.round(points / digit) * digit) <= _ULPS * precision * size):
                digits.append(digit)
                break
    return digits


def check_coordinate(
    axis: str, size: int, stored: xr.Variable | None, spacing: Spacing | None, notes: list[str]
) -> tuple[xr.Variable, Indexer]:
    """Return the coordinate of an axis, and the indexer that puts the stored values in its order."""
    if spacing is not None:
        return _from_spacing(axis, size, stored, spacing, notes)
    if stored is None:
        units = FRAMES if axis == TIME else CELLS
        return index_variable(axis, np.arange(size, dtype=float), {"units": units}), slice(None)
    points, attrs = numeric_coordinate(axis, stored, notes)
    if axis.lower() in ("lon", "longitude") or _EAST.fullmatch(str(attrs.get("units", ""))):
        points = _unwrap_longitudes(axis, points, notes)
    order = _ascending_order(axis, points)
    if not isinstance(order, slice) or order.step:
        notes.append(f"{axis} was put in ascending order.")
    if isinstance(order, slice) and order.step:
        attrs["reversed"] = 1
    even = snap_to_grid(points[order])
    if size > 1 and even_step(points[order]) is None and even_step(even) is not None:
        notes.append(f"{axis} is even up to rounding, and was made exactly even.")
    return index_variable(axis, even, attrs), order


def _unwrap_longitudes(axis: str, points: Points, notes: list[str]) -> Points:
    """Make the longitudes of a region that lies across 0 or 180 degrees contiguous."""
    ordered = np.sort(points)
    gaps = np.diff(ordered)
    if gaps.size < 2 or not 0 < _FULL_TURN - np.ptp(points) <= _SEAM * np.median(gaps) < gaps.max():
        return points
    notes.append(f"{axis} passes the end of its range, and was continued across it.")
    is_beyond = points > ordered[gaps.argmax()]
    return points - _FULL_TURN * is_beyond if ordered[0] >= 0 else points + _FULL_TURN * ~is_beyond


def check_positions(axis: str, stored: xr.Variable, notes: list[str]) -> xr.Variable:
    """Return the finite, float64 coordinate of scattered samples or detections."""
    points, attrs = numeric_coordinate(axis, stored, notes)
    if not np.isfinite(points).all():
        raise InputError(f"A sample has no value of {axis}. Fill it in, or remove that sample.")
    return xr.Variable(stored.dims, points, attrs)


def _from_spacing(
    axis: str, size: int, stored: xr.Variable | None, spacing: Spacing, notes: list[str]
) -> tuple[xr.Variable, Indexer]:
    """Build a coordinate from a given step or range, in the order and with the gaps of any stored one."""
    order: Indexer = slice(None)
    steps, attrs = np.arange(size, dtype=float), {}
    if stored is not None:
        attrs = {key: stored.attrs[key] for key in _DIRECTION if key in stored.attrs}
        if stored.attrs.get("units") not in COUNTS:
            notes.append(f"The given spacing replaces the stored coordinate {axis}.")
        with suppress(InputError):  # giving the spacing is how users mend a broken coordinate
            coordinate, order = check_coordinate(axis, size, stored, None, [])
            attrs |= {key: coordinate.attrs[key] for key in _DIRECTION if key in coordinate.attrs}
            if size > 1:  # gaps, such as dropped frames, keep their width
                points = coordinate.values
                gaps = np.diff(points)
                is_count = stored.attrs.get("units") in COUNTS and not np.any(gaps % 1)
                steps = (points - points[0]) / (gaps.min() if is_count else np.median(gaps))
                steps = np.round(steps) if even_step(points) else steps
    if not isinstance(spacing, tuple):
        return index_variable(axis, steps * spacing, attrs), order
    if not isinstance(order, slice) or order.step:  # sorting has settled the direction; do not mirror again
        spacing = (min(spacing), max(spacing))
    points = spacing[0] + (spacing[1] - spacing[0]) * steps / (steps[-1] or 1)
    if spacing[0] < spacing[1]:
        return index_variable(axis, snap_to_grid(points), attrs), order
    turned = {"down": {"positive": "up"}, "up": {"positive": "down"}}.get(attrs.get("positive", ""), {})
    mirrored = np.arange(size)[order][::-1]
    return index_variable(axis, snap_to_grid(points[::-1]), {"reversed": 1, **turned}), mirrored


def numeric_coordinate(axis: str, stored: xr.Variable, notes: list[str]) -> tuple[Points, dict[str, Any]]:
    """Return a coordinate's float64 points and its attributes. Dates become seconds from the first."""
    values = np.asarray(stored.values)
    seconds = _as_seconds(values, stored.attrs)
    if seconds is not None:
        notes.append(f"{axis} holds dates or durations, and was converted to seconds from the first.")
        return seconds - np.fmin.reduce(seconds), {"units": "s"}
    if values.dtype.kind == "c" and not values.imag.any():
        values = values.real
    with suppress(TypeError, ValueError):
        if values.dtype.kind != "c":
            return values.astype(float), _normalise_attrs(stored.attrs)
    raise InputError(
        f"The coordinate {axis} holds {excerpt(values[0])!r}, which is not a real number or a date. Store "
        f"numbers, or {_spacing_advice(axis)}. If {axis} tells runs or fields apart, call it run or "
        "channel with --dims (dims=)."
    )


def _normalise_attrs(stored: dict[Any, Any]) -> dict[str, Any]:
    attrs = dict(stored)
    if symbol_of(str(attrs.get("units", ""))) in COUNTS:
        attrs["units"] = symbol_of(attrs["units"])
    if "positive" in attrs:  # CF allows any letter case
        attrs["positive"] = str(attrs["positive"]).lower()
    return attrs


def _as_seconds(values: NDArray[Any], attrs: dict[Any, Any]) -> Points | None:
    """Convert dates and durations to seconds from an arbitrary origin. Return None for anything else."""
    if values.dtype.kind in "Mm":
        known = values[~np.isnat(values)]
        return (values - known[0]) / np.timedelta64(1, "s") if known.size else np.full(values.size, np.nan)
    if attrs.get("units") in _ABSOLUTE_TIMES:
        values = _absolute_dates(values, attrs)
    if values.dtype.kind == "O" and hasattr(values[0], "timetuple"):  # datetime, with a zone or a CF calendar
        return np.array([(moment - values[0]).total_seconds() for moment in values])
    unit, since, _ = str(attrs.get("units", "")).lower().partition(" since ")
    unit = symbol_of(unit.strip())
    if unit not in TIME_UNITS or not (since or str(attrs.get("dtype", "")).startswith("timedelta")):
        return None
    length = float(TIME_UNITS[unit])
    exact = values.astype(float if values.dtype.kind == "f" else np.int64)
    seconds = (exact - exact[0]) * length
    if values.dtype == np.float32:  # far from its epoch, it holds a time of day only to minutes
        resolution = float(np.spacing(np.abs(values).max())) * length
        for tick in (TIME_UNITS[name] for name in ("d", "h", "min", "s")):
            ticked = np.round(seconds / tick) * tick
            if _ULPS * resolution < tick and np.abs(seconds - ticked).max() <= resolution:
                return ticked
    return seconds


def _absolute_dates(values: Points, attrs: dict[Any, Any]) -> NDArray[Any]:
    """Read CDO's numbers, such as 20240131.5 or 202401.51, in their calendar. Months start on their first."""
    import cftime

    is_daily, calendar = attrs["units"].startswith("day"), attrs.get("calendar", "standard")
    digits = values.astype(int) if is_daily else 100 * values.astype(int) + 1
    days = [cftime.datetime(n // 10000, n // 100 % 100, n % 100, calendar=calendar) for n in digits]
    clocks = is_daily * (values % 1 * TIME_UNITS["d"]).round()
    return np.array([day + timedelta(seconds=float(clock)) for day, clock in zip(days, clocks, strict=True)])


def _ascending_order(axis: str, points: Points) -> Indexer:
    if not np.isfinite(points).all():
        raise InputError(
            f"The coordinate {axis} has missing or infinite values. Mend it, or {_spacing_advice(axis)}."
        )
    gaps = np.diff(points)
    if np.all(gaps > 0):
        return slice(None)
    if np.all(gaps < 0):
        return slice(None, None, -1)
    order = np.argsort(points)
    repeated = points[order][1:][np.diff(points[order]) == 0]
    if repeated.size:
        fault = "is constant at" if repeated.size == gaps.size else "has the repeated value"
        raise InputError(
            f"The coordinate {axis} {fault} {repeated[0]:g}. Store each point once and with enough digits, "
            f"or {_spacing_advice(axis)}."
        )
    return order


def _spacing_advice(axis: str) -> str:
    return f'give its step with --spacing {axis}=0.1 (spacing={{"{axis}": 0.1}} in Python)'
