"""The page's pictures. Each panel is an image of its own, so that they stack on a narrow screen."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symid.data.scattered import is_scattered
from symid.inference.transformation import Transformation
from symid.model.model import Model
from symid.plots import plot_delay
from symid.plots.field import field_panel
from symid.plots.panels import PANEL_SIZE, Panel
from symid.plots.prediction import MOST_CURVES, count_curves, curve_panels
from symid.plots.regions import region_panels
from symid.plots.samples import MOST_MARKS, fields_in, reconstruction_panels
from symid.plots.subjects import FitLike
from symid.plots.transformations import function_panels, transformation_panels
from symid.plots.validation import simulated_fields, validation_panels
from symid.report.runs import CheckedRun

# Of the fields, which are pixels within a vector picture: sharp on a phone, and on paper at this size.
DOTS_PER_INCH = 160
# Of a system with more fields than this, the first are shown.
MOST_FIELDS = 6


def of_functions(model: Model) -> list[Panel]:
    return [] if model.status == "none" else function_panels(model)


def _curves(fit: FitLike) -> dict[str, Transformation]:
    """A constant, and a left side that is not transformed, are straight lines and show nothing."""
    return {name: curve for name, curve in fit.transformations.items() if f"{name}(" in curve.term}


def of_transformations(model: Model) -> list[Panel]:
    if model.status == "none" or model.proposal is None:
        return []
    curves = _curves(model.proposal)
    return transformation_panels(
        model, [n for n, curve in curves.items() if curve.kept and len(curve.at) == 1]
    )


def of_redundant_terms(model: Model) -> list[Panel]:
    """Panels of the terms before they were dropped. The built-in ansatz has dozens, and gets none."""
    fit = model.proposal
    if fit is None or not fit.dropped or not fit.is_declared:
        return []
    whole = replace(fit, selected=False)
    return transformation_panels(whole, [name for name, curve in _curves(whole).items() if not curve.kept])


def of_delays(model: Model) -> list[Panel]:
    def draw(name: str, ax: Axes) -> None:
        plot_delay(model, name, ax=ax)

    scans = model.proposal.delays if model.proposal else ()
    return [Panel(f"The fit against the delay {scan.name}", partial(draw, scan.name)) for scan in scans]


def of_latent_fields(model: Model) -> list[Panel]:
    """Panels of the latent fields of the first run."""
    if model.status == "none" or not (fitted := model.refit or model.proposal) or not fitted.reconstructions:
        return []
    fields, record = model.reconstructions[0], fitted.experiment.records[0]
    names = fields_in(fields)[:MOST_FIELDS]
    return [panel for name in names for panel in reconstruction_panels(fields, name, record)]


def of_region(model: Model, runs: Sequence[CheckedRun]) -> list[Panel]:
    """The part of the first record that was fitted, unless that is all of it."""
    data = runs[0].data
    return (
        region_panels(model, data)
        if model.record.region.share < 1 and data and not is_scattered(data)
        else []
    )


def of_run(run: CheckedRun) -> list[Panel]:
    """The panels of a run. The first show its data with the prediction, as suits its sampling."""
    if (check := run.validation) and (fields := simulated_fields(check)[:MOST_FIELDS]):
        maps = validation_panels(check, fields)
        curves = [panel for name in fields for panel in curve_panels(check, name)]
        if any(statistic.name == "mean square displacement" for statistic in check.statistics):
            return maps[len(maps) - len(check.statistics) :]  # a picture of a few particles shows nothing
        if count_curves(check) > MOST_CURVES:
            return maps + curves[::2]
        return curves[::2] + curves[1::2] + maps[3 * len(fields) :] if curves else maps
    if (data := run.data) is None:
        return []
    return [field_panel(data, str(name)) for name in list(data)[:MOST_FIELDS]]


def rendered(panel: Panel, kind: str) -> bytes:
    """Draw as "svg" or "pdf", with no date or random names, so that the same result gives the same file."""
    figure, file = Figure(figsize=PANEL_SIZE, layout="constrained"), io.BytesIO()  # unknown to pyplot
    panel.draw(ax := figure.add_subplot())
    for marks in (marks for marks in ax.collections if np.size(marks.get_offsets()) > MOST_MARKS):
        marks.set_rasterized(True)  # each would take about 100 bytes
    with rc_context({"svg.hashsalt": "symid"}):
        metadata = {"Creator": None, "Date" if kind == "svg" else "CreationDate": None}
        figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=metadata, bbox_inches="tight")
    figure.clear()  # a figure is full of cycles, and would hold its arrays until the next collection
    return file.getvalue()


def data_address(panel: Panel) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(rendered(panel, 'svg')).decode()}"
