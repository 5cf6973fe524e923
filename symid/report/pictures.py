"""The page's pictures. Each panel is an image of its own, so that they stack on a narrow screen."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symid.data.scattered import is_scattered
from symid.model.model import Model
from symid.plots import plot_delay
from symid.plots.panels import PANEL_SIZE, Panel
from symid.plots.samples import draw_samples, fields_in, reconstruction_panels
from symid.plots.transformations import transformation_panels
from symid.plots.validation import simulated_fields, validation_panels
from symid.plots.views import draw_view, part_of, view_of
from symid.report.findings import CheckedRun

# Sharp on a phone, and on paper at this size.
DOTS_PER_INCH = 160
# The axes of a panel are then no wider than this. Each further point would cost about 150 bytes to draw.
MOST_PIXELS = 512
# Of a system with more fields than this, the first are shown.
MOST_FIELDS = 6


@dataclass(frozen=True)
class Picture:
    description: str
    address: str


def of_transformations(model: Model) -> list[Picture]:
    if model.status == "none":
        return []
    if model.fit is None:
        return _pictures(transformation_panels(model))
    # A left side that is not transformed is the identity, and shows nothing.
    shown = [
        name
        for name, one in model.fit.transformations.items()
        if one.kept and not (one.left and one.term == name)
    ]
    return _pictures(transformation_panels(model, shown))


def of_redundant_terms(model: Model) -> list[Picture]:
    """As they were before they were dropped. Only for a user's own ansatz: the built-in one has dozens."""
    fit = model.fit
    if fit is None or not fit.dropped or not fit.is_declared:
        return []
    whole = replace(fit, selected=False)
    return _pictures(
        transformation_panels(whole, [n for n, one in whole.transformations.items() if not one.kept])
    )


def of_delays(model: Model) -> list[Picture]:
    def draw(name: str, ax: Axes) -> None:
        plot_delay(model, name, ax=ax)

    scans = model.fit.delays if model.fit else ()
    return _pictures(
        Panel(f"The fit against the delay {scan.name}", partial(draw, scan.name)) for scan in scans
    )


def of_latent_fields(model: Model) -> list[Picture]:
    """Of the first run."""
    if model.status == "none" or model.fit is None or not model.fit.reconstructions:
        return []
    fields, record = model.reconstructions[0], model.fit.experiment.records[0]
    names = fields_in(fields)[:MOST_FIELDS]
    return _pictures(panel for name in names for panel in reconstruction_panels(fields, name, record))


def of_run(run: CheckedRun) -> list[Picture]:
    if run.validation and (fields := simulated_fields(run.validation)):
        return _pictures(validation_panels(run.validation, fields[:MOST_FIELDS]))
    if (data := run.data) is None:
        return []
    names = list(map(str, data))[:MOST_FIELDS]
    return _pictures(Panel(f"The data for {name}", partial(_draw_data, data, name)) for name in names)


def _draw_data(data: xr.Dataset, name: str, ax: Axes) -> None:
    if is_scattered(data):
        draw_samples(ax, data, name)
        return
    view = part_of(view_of(data[name], most_across=MOST_PIXELS), "abs")
    draw_view(ax, view, str(view.name))


def _pictures(panels: Iterable[Panel]) -> list[Picture]:
    return [Picture(panel.description, _data_address(panel)) for panel in panels]


def _data_address(panel: Panel) -> str:
    figure, file = Figure(figsize=PANEL_SIZE, layout="constrained"), io.BytesIO()  # unknown to pyplot
    panel.draw(figure.add_subplot())
    figure.savefig(file, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    figure.clear()  # a figure is full of cycles, and would hold its arrays until the next collection
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
