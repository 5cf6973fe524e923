"""A record beside its re-simulation, and how the forecasts fare."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from symid.data.scattered import is_scattered
from symid.data.units import units_of
from symid.errors import InputError
from symid.plots.panels import Panel, draw_panels
from symid.plots.samples import fields_in, prediction_panels, reconstruction_panels
from symid.plots.style import DATA, FAINT, INK, MODEL, in_units, label, legend
from symid.plots.subjects import ValidationLike
from symid.plots.views import colours_for, draw_view, part_of, view_of

# Data, simulation and difference make a row.
COLUMNS = 3
# A noise floor this far under every error would only squeeze the curves together.
FARTHEST_FLOOR = 1e-3
# A cumulative spectrum is flat beyond the wavenumber that holds this share of the variance.
SHOWN_VARIANCE = 0.999


def plot_validation(
    validation: ValidationLike,
    fields: str | Iterable[str] | None = None,
    *,
    at: Mapping[str, float] | None = None,
    part: str = "abs",
    axes: Iterable[Axes] | None = None,
) -> np.ndarray:
    """Draw data, simulation and their difference, the error against lead time, and statistics for chaos.

    Where samples were held out, each field has these instead: the latent field under the samples, its
    standard deviation and, if it was measured, the held-out samples against their predictions.

    Args:
        fields: Those to show; by default all that have an equation.
        at: Where to cut, as for `plot_field`. With two or three space axes, the default is the last frame
            that the forecast reached, or the one at its horizon.
        part: Of a complex field: "abs", "real", "imag" or "phase". Its difference is always the modulus.
        axes: Three for each field, then one for each field unless the run diverged,
            then one for each of `validation.statistics`.

    Returns:
        The axes in that order, as a flat array.
    """
    panels = validation_panels(validation, fields, at, part)
    drawn = draw_panels(panels, axes, COLUMNS)
    if axes is None:
        drawn[0].figure.suptitle(f"Re-simulation {validation.status}")
    return drawn


def simulated_fields(validation: ValidationLike) -> list[str]:
    simulated = validation.simulated
    return list(map(str, simulated)) if validation.held_out is None else fields_in(simulated)


def validation_panels(
    validation: ValidationLike,
    fields: str | Iterable[str] | None = None,
    at: Mapping[str, float] | None = None,
    part: str = "abs",
) -> list[Panel]:
    """Return the panels that `plot_validation` draws."""
    known = simulated_fields(validation)
    names = known if fields is None else [fields] if isinstance(fields, str) else list(fields)
    if not names or any(name not in known for name in names):
        raise InputError(f"Choose among the simulated fields, {', '.join(known)}, not {names}.")
    if (held_out := validation.held_out) is not None:
        return [
            panel
            for name in names
            for panel in reconstruction_panels(validation.simulated, name, validation.observed, held_out, at)
            + prediction_panels(held_out, name)
        ]
    if is_scattered(validation.observed):
        predicted = {f"{name}_predicted": validation.simulated[name] for name in names}
        return [
            panel
            for name in names
            for panel in prediction_panels(validation.observed.assign(predicted), name, "samples")
        ]
    place = {**_default_cut(validation), **(at or {})}
    panels = [panel for name in names for panel in _comparison_panels(validation, name, place, part)]
    if validation.skill is not None:
        for name in names:
            draw = partial(_draw_skill, validation.skill.sel(field=name), validation.observed)
            panels.append(Panel(f"Forecast error of {name} against lead time", draw))
    for statistic in validation.statistics:
        if statistic.field in names:
            draw = partial(_draw_statistic, statistic, validation.observed)
            panels.append(Panel(f"The {statistic.name} of {statistic.field}", draw))
    return panels


def _default_cut(validation: ValidationLike) -> dict[str, float]:
    """Choose the frame that stands for a run. Past the horizon, even a right model has left the record."""
    times = validation.simulated["t"].values
    if len(validation.simulated.dims) <= 2 or len(times) == 1:
        return {}
    return {"t": times[-1] if validation.horizon is None else times[0] + validation.horizon}


def _comparison_panels(
    validation: ValidationLike, name: str, at: Mapping[str, float], part: str
) -> list[Panel]:
    observed, simulated = (
        view_of(frames[name], at) for frames in (validation.observed, validation.simulated)
    )
    difference = part_of(simulated - observed, "abs")
    data, model = part_of(observed, part), part_of(simulated, part)
    # One colour scale, the data's, so that equal colours are equal values even after a blow-up.
    shared = colours_for(data)
    is_signed = simulated.dtype.kind != "c"
    title = "simulation − data" if is_signed else "|simulation − data|"

    def draw_simulation(ax: Axes) -> None:
        if model.ndim == 2:
            draw_view(ax, model, "simulation", **shared)
            return
        draw_view(ax, data, "", color=FAINT, label="data")
        draw_view(ax, model, "simulation", color=MODEL, label="simulation")
        legend(ax)

    style = colours_for(difference, is_signed) if difference.ndim == 2 else {"color": INK}
    return [
        Panel(f"The data for {name}", lambda ax: draw_view(ax, data, "data")),
        Panel(f"The simulation of {name}", draw_simulation),
        Panel(f"The residual of {name}", lambda ax: draw_view(ax, difference, title, **style)),
    ]


def _units(record: xr.Dataset, *names: Hashable) -> list[str]:
    return [units_of(record[name]) if name in record.variables else "" for name in names]


def _draw_skill(skill: xr.Dataset, record: xr.Dataset, ax: Axes) -> None:
    lead, error = skill["lead"].values, skill["error"].values
    # What the noise explains of the error: the error of a perfect forecast.
    floor = np.sqrt(np.maximum(error**2 - skill["unexplained"].values ** 2, 0))
    limit = np.hypot(floor, skill["allowed"].values)
    ax.plot(lead, skill["persistence"].values, ".-", color=FAINT, label="assuming no change")
    ax.plot(lead, limit, "_--", color=INK, linewidth=1, label="tolerance")
    ax.plot(lead, error, "o-", color=MODEL, markersize=4, label="forecast")
    if floor.max() > FARTHEST_FLOOR * error.min():
        ax.plot(lead, floor, "_:", color=DATA, label="noise floor")
    ax.set_yscale("log", nonpositive="mask")
    ax.set_xlim(left=0)
    time, size = _units(record, "t", field := skill["field"].item())
    label(ax, f"forecasts of {field}", in_units("lead time", time), in_units("RMS error", size))
    legend(ax)


def _squared(units: str) -> str:
    return units and (f"{units}^2" if units.isalpha() else f"({units})^2")


def _draw_statistic(statistic: Any, record: xr.Dataset, ax: Axes) -> None:
    time, size, length = _units(record, "t", statistic.field, list(record.sizes)[-1])
    at, field, step = statistic.at, statistic.field, length if len(record.dims) > 1 else size
    ax.plot(at, statistic.observed, color=DATA, label="data")
    if statistic.band is not None:
        ax.fill_between(at, *statistic.band, color=DATA, alpha=0.25, linewidth=0, label="95% interval")
    ax.plot(at, statistic.simulated, "--", color=MODEL, label="simulation")
    gap = f"difference {statistic.distance:.2g}, tolerance {statistic.allowed:.2g}"
    title = f"{statistic.name}: {gap}"
    if statistic.name == "spectrum":
        ends = [np.searchsorted(c, SHOWN_VARIANCE * c[-1]) for c in (statistic.observed, statistic.simulated)]
        ax.set_xlim(0, at[min(max(ends) + 1, len(at) - 1)])
        label(ax, title, "wavenumber or frequency", f"cumulative variance of {field}")
    elif statistic.name == "distribution":
        label(ax, title, "probability", in_units(f"quantile of {field}", size))
    elif statistic.name == "distribution of steps":
        label(ax, gap, "probability", in_units("quantile of the steps", step))
    elif statistic.name == "mean square displacement":
        label(ax, gap, in_units("lag", time), in_units(statistic.name, _squared(step)))
    else:
        ax.set_yscale("log", nonpositive="mask")
        is_forecast = "forecast" in statistic.name
        quantity = "mean square error" if is_forecast else statistic.name
        along = (
            in_units("lead time", time) if is_forecast else in_units("wavenumber", length and f"1/{length}")
        )
        label(
            ax, gap, along, in_units(f"{quantity} of {field}", time if "time" in quantity else _squared(size))
        )
    legend(ax)
