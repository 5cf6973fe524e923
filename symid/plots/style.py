"""Colours, and labels that stay plain text."""

import textwrap
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from symid.printable import printable

# Blue and orange stay apart for colour-blind readers, and in print.
DATA, MODEL, FAINT, INK = "#1f5fa8", "#d95f02", "#8a8f98", "#22262b"
# Colour maps. The last two are white at zero, and differ so that a difference is not taken for a field.
ONE_SIGN, BOTH_SIGNS, DIFFERENCE = "viridis", "RdBu_r", "PuOr_r"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# A line of a label is about as wide as a panel, and more lines would crowd out the picture.
LABEL_WIDTH, LABEL_LINES = 42, 2


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(_fitted(title), fontsize="medium", **PLAIN)
    ax.set_xlabel(_fitted(x), **PLAIN)
    ax.set_ylabel(_fitted(y), **PLAIN)


def legend(ax: Axes) -> None:
    ax.legend(fontsize="x-small", loc="best", framealpha=0.8, edgecolor="none")


def with_unit(values: xr.DataArray) -> str:
    unit = values.attrs.get("units")
    return printable(f"{values.name} ({unit})" if unit else values.name)


def _fitted(text: str) -> str:
    return textwrap.fill(printable(text), LABEL_WIDTH, max_lines=LABEL_LINES, placeholder=" ...")
