"""One field of a record, and the latent fields of a model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from symid.data import as_dataset
from symid.data.scattered import SAMPLE, is_scattered
from symid.errors import InputError
from symid.plots.panels import Panel, draw_panels
from symid.plots.samples import draw_samples, fields_in, reconstruction_panels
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
    if isinstance(data, xr.Dataset | xr.DataArray) and not {"t", "time", SAMPLE} & set(data.dims):
        data = data.expand_dims("time" if "time" in data.coords else "t")  # one frame of a record
    record = as_dataset(data)
    names = list(map(str, record.data_vars))
    if field not in (None, *names):
        raise InputError(f"There is no field {field!r}. The fields are {', '.join(names)}.")
    return draw_panels([field_panel(record, field or names[0], at, part, **style)], ax, 1)[0]


def field_panel(
    record: xr.Dataset, name: str, at: Mapping[str, float] | None = None, part: str = "abs", **style: Any
) -> Panel:
    """Return the panel that `plot_field` draws of a checked record."""
    if is_scattered(record):
        return Panel(f"The data for {name}", lambda ax: draw_samples(ax, record, name, **style))
    view = part_of(view_of(record[name], at), part)
    return Panel(f"The data for {name}", lambda ax: draw_view(ax, view, str(view.name), **style))


def plot_reconstruction(
    model: Any, run: int = 0, *, at: Mapping[str, float] | None = None, axes: Iterable[Axes] | None = None
) -> np.ndarray:
    """Draw each latent field of a model under its samples, and its standard deviation: two axes for each.

    `run` counts from 0, and `at` is as for `plot_field`.
    """
    fields, record = model.reconstructions[run], (model.refit or model.proposal).experiment.records[run]
    panels = [
        panel for name in fields_in(fields) for panel in reconstruction_panels(fields, name, record, at=at)
    ]
    return draw_panels(panels, axes, 2)
