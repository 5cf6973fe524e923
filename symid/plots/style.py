"""Colours, and labels that stay plain text."""

import textwrap
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, ScalarFormatter

from symid.data.units import displayed
from symid.printable import printable

# Blue and orange stay apart for colour-blind readers, and in print.
DATA, MODEL, FAINT, INK = "#1f5fa8", "#d95f02", "#8a8f98", "#22262b"
# Colour maps. The last two are white at zero, and differ so that a difference is not taken for a field.
ONE_SIGN, BOTH_SIGNS, DIFFERENCE = "viridis", "RdBu_r", "PuOr_r"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# A line of a label is about as wide as a panel, and more lines would crowd out the picture.
LABEL_WIDTH, LABEL_LINES = 42, 2
# So many ticks of up to five characters fit along a panel.
MOST_TICKS, PLAIN_DECADES = 5, (-3, 4)


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Set the title and the axis labels as plain text, and keep the tick labels short."""
    ax.set_title(_wrap(title), fontsize="medium", **PLAIN)
    ax.set_xlabel(_wrap(x), **PLAIN)
    ax.set_ylabel(_wrap(y), **PLAIN)
    for axis in (ax.xaxis, ax.yaxis):
        # Long numbers would run into each other, so they share a power of ten.
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_powerlimits(PLAIN_DECADES)
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=MOST_TICKS)


def legend(ax: Axes, columns: int = 1) -> None:
    ax.legend(ncols=columns, fontsize="x-small", loc="best", framealpha=0.8, edgecolor="none")


def with_unit(values: xr.DataArray) -> str:
    return in_units(str(values.name), values.attrs.get("units"))


def in_units(name: str, units: object) -> str:
    shown = displayed(str(units or ""))
    return printable(f"{name} ({shown})" if shown else name)


def _wrap(text: str) -> str:
    return textwrap.fill(printable(text), LABEL_WIDTH, max_lines=LABEL_LINES, placeholder=" ...")
