"""The samples as dots and their prediction as lines: a curve for each probe, or for each of a few frames."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from symid.data.scattered import axes_of
from symid.data.units import TIME_UNITS, displayed, symbol_of, units_of
from symid.errors import InputError
from symid.plots.panels import Panel, draw_panels
from symid.plots.samples import tabulated
from symid.plots.style import DATA, FAINT, MODEL, ONE_SIGN, in_units, label, legend, with_unit
from symid.plots.subjects import ValidationLike

# More probes or frames than these cannot be told apart, so a few evenly spaced frames stand for them.
MOST_CURVES, SHOWN_FRAMES = 12, 5
# Each curve is thinned to so many samples.
MOST_POINTS = 600


def _samples(validation: ValidationLike, name: str) -> pd.DataFrame:
    """Tabulate the axes, the `data` and its `prediction`, as far as the forecast can follow the record."""
    columns = {"data": validation.observed[name], "prediction": validation.simulated[name]}
    table = tabulated(validation.observed, columns)
    table = table.assign(**{key: table[key].abs() for key in table if table[key].dtype.kind == "c"})
    return table[table["t"] <= table["t"].min() + (validation.horizon or np.inf)]


def count_curves(validation: ValidationLike) -> int:
    """Count the probes or the frames, whichever are fewer. It is zero if the record has no such curves."""
    record, axes = validation.observed, axes_of(validation.observed)
    if validation.held_out is not None or len(axes) > 2 or record.sizes != validation.simulated.sizes:
        return 0
    count = min(np.unique(record[axis].values).size for axis in axes) if len(axes) > 1 else 1
    return count if count <= MOST_CURVES or "t" in record.dims else 0


def _draw(validation: ValidationLike, name: str, is_residual: bool, ax: Axes) -> None:
    record, table = validation.observed, _samples(validation, name)
    axes = sorted(axes_of(record), key=lambda axis: table[axis].nunique())
    across, along = (
        ("t", *set(axes) - {"t"}) if count_curves(validation) > MOST_CURVES else (axes[0], axes[-1])
    )
    units = {axis: units_of(record[axis]) for axis in axes}
    # Dates are read as seconds, of which a logger's record has too many for an axis.
    for unit in ("days", "h"):
        if units["t"] == "s" and np.ptp(table["t"]) > 2 * (seconds := TIME_UNITS[symbol_of(unit)]):
            table, units["t"] = table.assign(t=table["t"] / seconds), unit
    levels = np.unique(table[across]) if across != along else np.array([np.nan])
    if len(levels) > MOST_CURVES:
        levels = levels[np.linspace(0, len(levels) - 1, SHOWN_FRAMES).round().astype(int)]
    for level, shade in zip(levels, colormaps[ONE_SIGN](np.linspace(0, 0.85, len(levels))), strict=True):
        curve = (table if across == along else table[table[across] == level]).sort_values(along)
        curve = curve.iloc[:: len(curve) // MOST_POINTS + 1]
        dots, line = (shade, shade) if len(levels) > 1 else (DATA, MODEL)
        values = curve["data"] - curve["prediction"] if is_residual else curve["data"]
        ax.plot(
            curve[along], values, ".", color=dots, alpha=0.6, markersize=np.clip(200 / len(curve), 1.5, 5)
        )
        if not is_residual:
            place = f"{across} = {level:.4g} {displayed(units[across])}"
            ax.plot(curve[along], curve["prediction"], color=line, linewidth=1, label=place)
    if is_residual:
        ax.axhline(0, color=FAINT, linewidth=1)
    elif len(levels) > 1:
        legend(ax, columns=1 + (len(levels) > MOST_CURVES // 2))
    title = "data − prediction" if is_residual else "data (dots) and prediction (lines)"
    label(ax, title, in_units(along, units[along]), with_unit(record[name]))


def curve_panels(validation: ValidationLike, name: str) -> list[Panel]:
    """Return the panels of a field with its prediction, and of their difference, if it has curves."""
    return [
        Panel(f"The data for {name} with its prediction", partial(_draw, validation, name, False)),
        Panel(f"What the prediction leaves of {name}", partial(_draw, validation, name, True)),
    ] * bool(count_curves(validation))


def plot_prediction(validation: ValidationLike, *, axes: Iterable[Axes] | None = None) -> np.ndarray:
    """Draw each field's samples with their prediction, and beside that the residual.

    The record must be a series, or lie on a line. Each probe, or each of a few frames, is a curve.
    """
    panels = [panel for name in validation.simulated for panel in curve_panels(validation, str(name))]
    if not panels:
        raise InputError("Curves need a series, or probes or frames on a line. Use plot_validation.")
    return draw_panels(panels, axes, 2)
