"""One field of a record."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from symid.data import as_dataset
from symid.errors import InputError
from symid.plots.panels import new_axes
from symid.plots.views import draw_view, part_of, view_of


def plot_field(
    data: Any,
    field: str | None = None,
    *,
    at: Mapping[str, float] | None = None,
    part: str = "abs",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a series, a space-time plane, a frame, or a slice of a frame, by the number of space axes.

    Args:
        data: A path, Dataset or DataArray. Of a file on disk, only the drawn values are read.
        field: Its name; by default the first.
        at: Where to cut, as in {"t": 2.5} or {"t": 2.5, "y": 0}. By default in the middle of t and of z.
        part: Of a complex field: "abs", "real", "imag" or "phase".
        style: For matplotlib's `plot` or `pcolormesh`, as in cmap="gray".
    """
    if isinstance(data, xr.Dataset | xr.DataArray) and not {"t", "time"} & set(data.dims):
        data = data.expand_dims("time" if "time" in data.coords else "t")  # one frame of a record
    record = as_dataset(data)
    names = list(map(str, record.data_vars))
    if field not in (None, *names):
        raise InputError(f"There is no field {field!r}. The fields are {', '.join(names)}.")
    view = part_of(view_of(record[field or names[0]], at), part)
    ax = new_axes(1, 1)[0] if ax is None else ax
    draw_view(ax, view, str(view.name), **style)
    return ax
