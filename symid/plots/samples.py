"""Samples over the latent field that was fitted to them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from symid.data.scattered import axes_of
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.plots.panels import Panel
from symid.plots.style import DATA, FAINT, INK, MODEL, PLAIN, label, legend, with_unit
from symid.plots.views import colours_for, draw_view, view_of

# More marks than these would hide the field.
MOST_MARKS = 1500
# In points squared: the area of all marks together, and the least and most of one.
INK_AREA, MARK_AREAS = 5000, (4, 36)
# A frame shows the samples within this share of the record's duration, or else the nearest.
NEAR_IN_TIME = 0.05


def tabulated(record: xr.Dataset, columns: Mapping[str, xr.DataArray]) -> pd.DataFrame:
    """Flatten arrays of one shape into a table, beside the coordinates of the record's axes."""
    columns = {**columns, **{axis: record[axis] for axis in axes_of(record)}}
    arrays = xr.broadcast(*columns.values())
    flat = (array.transpose(*arrays[0].dims).values.ravel() for array in arrays)
    return pd.DataFrame(dict(zip(columns, flat, strict=True)))


def _some_samples(record: xr.Dataset, name: str, time: float | None) -> pd.DataFrame:
    """Choose at most MOST_MARKS known samples at random, from near `time` if that is given."""
    known = tabulated(record, {name: record[name]}).dropna()
    if time is not None and len(known):
        lags = abs(known["t"] - time)
        known = known[lags <= max(lags.min(), NEAR_IN_TIME * np.ptp(known["t"]))]
    return known.sample(min(len(known), MOST_MARKS), random_state=0)


def _mark_samples(ax: Axes, record: xr.Dataset, name: str, view: xr.DataArray, edge: str, text: str) -> None:
    if name not in record:
        return
    shown = _some_samples(record, name, None if "t" in view.dims else float(view["t"]))
    style = {"s": np.clip(INK_AREA / max(len(shown), 1), *MARK_AREAS), "label": text, "rasterized": True}
    if view.ndim == 1:
        ax.scatter(shown[str(view.dims[0])], shown[name], color=DATA if edge == INK else edge, **style)
    else:
        across, up = (shown[str(axis)] for axis in view.dims)
        ax.scatter(across, up, c=shown[name], edgecolors=edge, linewidths=0.4, **colours_for(view), **style)


def draw_samples(ax: Axes, record: xr.Dataset, name: str, **style: Any) -> None:
    """Draw scattered samples alone, against time and the first space axis."""
    shown, axes = _some_samples(record, name, None), axes_of(record)
    if len(axes) == 1:
        ax.plot(shown["t"], shown[name], ".", **{"color": DATA, **style})
    else:
        colours = colours_for(xr.DataArray(shown[name])) | style
        marks = ax.scatter(shown["t"], shown[axes[1]], c=shown[name], s=MARK_AREAS[1] / 3, **colours)
        ax.figure.colorbar(marks, ax=ax).set_label(with_unit(record[name]), **PLAIN)
    label(ax, name, with_unit(record["t"]), with_unit(record[axes[1] if axes[1:] else name]))


def reconstruction_panels(
    fields: xr.Dataset,
    name: str,
    record: xr.Dataset,
    held_out: xr.Dataset | None = None,
    at: Mapping[str, float] | None = None,
) -> list[Panel]:
    """Return the panels of a latent field under the samples of `record`, and of its standard deviation."""
    view, deviation = (view_of(fields[key], at) for key in (name, f"{name}_std"))
    title = "latent field and samples" if name in record else "hidden field"

    def draw_field(ax: Axes) -> None:
        draw_view(ax, view, title, **({} if view.ndim > 1 else {"color": INK, "marker": ""}))
        if view.ndim == 1:
            low, high = (view + sign * DEVIATIONS_FOR_95 * deviation for sign in (-1, 1))
            ax.fill_between(view[view.dims[0]], low, high, color=FAINT, alpha=0.3, linewidth=0)
        if all(axis == "t" or axis in view.dims for axis in map(str, fields.dims)):
            _mark_samples(ax, record, name, view, INK, "fitted")
            if held_out is not None and name in held_out:
                _mark_samples(ax, held_out, name, view, MODEL, "held out")
                legend(ax)

    return [
        Panel(f"The latent field {name}", draw_field),
        Panel(f"The uncertainty of {name}", lambda ax: draw_view(ax, deviation, "standard deviation")),
    ]


def _draw_predictions(held_out: xr.Dataset, name: str, title: str, ax: Axes) -> None:
    stride = slice(None, None, held_out[name].size // MOST_MARKS + 1)
    ax.plot(held_out[f"{name}_predicted"][stride], held_out[name][stride], ".", color=MODEL, markersize=4)
    ax.axline((middle := float(held_out[name].mean()), middle), slope=1, color=FAINT, linewidth=1)
    label(ax, title, *(f"{kind} {with_unit(held_out[name])}" for kind in ("predicted", "measured")))


def prediction_panels(held_out: xr.Dataset, name: str, title: str = "held-out samples") -> list[Panel]:
    """Return a panel of held-out samples against their predictions, or none for a hidden field."""
    description = f"{title.capitalize()} of {name} against their predictions"
    is_measured = f"{name}_predicted" in held_out
    return [Panel(description, partial(_draw_predictions, held_out, name, title))] if is_measured else []


def fields_in(reconstruction: xr.Dataset) -> list[str]:
    """Return the names of the latent fields of a reconstruction."""
    return [str(name) for name in reconstruction if f"{name}_std" in reconstruction]
