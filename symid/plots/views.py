"""Cuts a field down to the line or plane that a panel can show, and draws that."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from symid.data.units import displayed
from symid.errors import InputError
from symid.plots.style import BOTH_SIGNS, DATA, DIFFERENCE, ONE_SIGN, PLAIN, label, with_unit

# More points than these along an axis are finer than any panel's pixels.
MOST_ACROSS, MOST_ALONG_A_LINE = 1024, 200_000
# A line of no more points than this shows each of them.
MOST_MARKED = 40
# A plane keeps its true shape unless one side is this many times the other.
MOST_ELONGATED = 4
# A few outliers should not take up the colour scale.
COLOUR_QUANTILES = (0.001, 0.999)
# Values get a scale that is white at zero if the weaker sign reaches this share of the other.
SIGNED_SHARE = 0.35

PARTS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "abs": (np.abs, "|{}|"),
    "real": (np.real, "Re {}"),
    "imag": (np.imag, "Im {}"),
    "phase": (np.angle, "arg {}"),
}


def view_of(field: xr.DataArray, at: Mapping[str, float] | None = None) -> xr.DataArray:
    """Cut a field down to at most two axes, thin it, and read only that into memory.

    The field is cut nearest to the places in `at`. If more axes remain, it is cut in the middle of the
    record, and then of its last space axis.
    """
    if unknown := [axis for axis in at or {} if axis not in field.dims]:
        raise InputError(f"Cannot cut at {unknown[0]}: the axes are {', '.join(map(str, field.dims))}.")
    cuts = {axis: int(np.abs(field[axis].values - place).argmin()) for axis, place in (at or {}).items()}
    cuts |= {str(axis): 0 for axis, size in field.sizes.items() if size == 1 and field.ndim > 1}
    for axis in ("t", str(field.dims[-1])):
        if field.ndim - len(cuts) > 2:
            cuts.setdefault(axis, field.sizes[axis] // 2)
    if len(cuts) == field.ndim:
        raise InputError("That cuts every axis, and leaves one number. Leave an axis out of at=.")
    most = MOST_ACROSS if field.ndim - len(cuts) == 2 else MOST_ALONG_A_LINE
    strides = {str(axis): slice(None, None, math.ceil(size / most)) for axis, size in field.sizes.items()}
    view = field.isel({**strides, **cuts}).compute()
    return view.astype(complex if view.dtype.kind == "c" else float)


def part_of(view: xr.DataArray, part: str) -> xr.DataArray:
    """Return this part of a complex view, or a real view as it is."""
    if part not in PARTS:
        raise InputError(f"The part of a complex field is one of {', '.join(PARTS)}, not {part!r}.")
    if view.dtype.kind != "c":
        return view
    take, name = PARTS[part]
    return view.copy(data=take(view.values)).rename(name.format(view.name))


def colours_for(view: xr.DataArray, signed: bool = False) -> dict[str, Any]:
    """Choose a colour map and its limits, centred on zero if the values have both signs or if `signed`."""
    finite = view.values[np.isfinite(view.values)]
    low, high = np.quantile(finite, COLOUR_QUANTILES) if finite.size else (0.0, 0.0)
    reach = max(abs(low), abs(high))
    if signed or min(-low, high) >= SIGNED_SHARE * reach:
        return {"cmap": DIFFERENCE if signed else BOTH_SIGNS, "vmin": -(reach or 1.0), "vmax": reach or 1.0}
    return {"cmap": ONE_SIGN, "vmin": low, "vmax": high}


def draw_view(ax: Axes, view: xr.DataArray, title: str, **style: Any) -> None:
    """Draw a line, or a plane with its colour bar. `style` goes to `plot` or to `pcolormesh`."""
    place = ", ".join(
        f"{axis} = {float(at):.4g} {displayed(at.attrs.get('units'))}".rstrip()
        for axis, at in view.coords.items()
        if at.ndim == 0
    )
    title = f"{title} at {place}" if place else title
    first = view[view.dims[0]]
    if view.ndim == 1:
        marker = "." if view.size <= MOST_MARKED else ""
        ax.plot(first.values, view.values, **{"color": DATA, "linewidth": 1, "marker": marker, **style})
        label(ax, title, with_unit(first), with_unit(view))
        return
    second = view[view.dims[1]]
    colours = {} if "norm" in style else colours_for(view)
    style = {"shading": "nearest", "rasterized": True, **colours, **style}
    mesh = ax.pcolormesh(first.values, second.values, view.values.T, **style)
    ax.figure.colorbar(mesh, ax=ax).set_label(with_unit(view), **PLAIN)
    elongation = np.ptp(first.values) / np.ptp(second.values) if "t" not in view.dims else np.inf
    if 1 / MOST_ELONGATED < elongation < MOST_ELONGATED:
        ax.set_aspect("equal")
    ax.yaxis.set_inverted(second.attrs.get("positive") == "down")  # as the rows of a picture run
    label(ax, title, with_unit(first), with_unit(second))
