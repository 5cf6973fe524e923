"""Where a law applies, and the maps of its sources and properties."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from symid.data import as_dataset
from symid.data.scattered import is_scattered
from symid.errors import InputError
from symid.plots.panels import Panel, draw_panels
from symid.plots.subjects import ModelLike
from symid.plots.views import draw_view, part_of, view_of

VEIL = ListedColormap([(1.0, 1.0, 1.0, 0.7)])


def map_panels(model: ModelLike) -> list[Panel]:
    """For each function of two coordinates, its values and their standard deviation."""
    titles = {name: (name, f"Standard deviation of {name}") for name in model.record.deviations}
    return [
        Panel(f"The map: {title}", partial(draw_view, view=model.maps[key], title=title))
        for name, pair in titles.items()
        if name in model.maps and model.maps[name].ndim == 2
        for key, title in zip((name, f"{name}_std"), pair, strict=True)
    ]


def _draw_veiled(field: xr.DataArray, inside: xr.DataArray, at: dict[str, float], ax: Axes) -> None:
    view = part_of(view_of(field, at), "abs")
    draw_view(ax, view, str(view.name))
    is_outside = ~inside.sel({axis: view[axis] for axis in inside.dims}).transpose(*view.dims).values
    points = [view[axis].values for axis in view.dims]
    if view.ndim == 1:
        ax.fill_between(
            points[0], 0, 1, is_outside, color=VEIL(0), zorder=3, transform=ax.get_xaxis_transform()
        )
    else:
        veil = np.ma.masked_where(~is_outside, is_outside).T
        ax.pcolormesh(*points, veil, cmap=VEIL, shading="nearest", rasterized=True)


def region_panels(model: ModelLike, data: xr.Dataset) -> list[Panel]:
    """The first field with a veil over what lies outside. A movie shows a frame, and a line through time."""
    field, inside = next(iter(data.values())), model.region(data)
    if field.ndim < 3:
        return [Panel("The region", partial(_draw_veiled, field, inside, {}))]
    times, space = field["t"].values, list(map(str, field.dims[1:]))
    first = int(np.argmax(inside.any(space).values))
    change = abs(field.isel(t=-1) - field.isel(t=first)).where(inside.isel(t=first), 0).fillna(0)
    busiest = np.unravel_index(np.argmax(change.values), change.shape)
    line = {axis: float(field[axis][index]) for axis, index in list(zip(space, busiest, strict=True))[1:]}
    return [
        Panel("The region in its first frame", partial(_draw_veiled, field, inside, {"t": times[first]})),
        Panel("The region along a line, over time", partial(_draw_veiled, field, inside, line)),
    ]


def plot_region(model: ModelLike, data: Any, *, axes: Iterable[Axes] | None = None) -> np.ndarray:
    """Draw the first field of a record on a grid, with a veil over what lies outside the model's region."""
    if not (record := as_dataset(data)) or is_scattered(record):
        raise InputError("A region is drawn only on a grid. model.region(data) gives it for any samples.")
    return draw_panels(region_panels(model, record), axes, 2)
