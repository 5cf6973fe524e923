"""Draws one transformation: a curve, or a surface for two arguments."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike
from scipy import ndimage

from symid.inference.transformation import Transformation
from symid.plots.style import BOTH_SIGNS, DATA, FAINT, INK, MODEL, PLAIN, in_units, label, legend
from symid.plots.views import colours_for

# Shown beyond the supported range on each side, as a share of it: far tails hold few data and wild values.
TAIL_SHARE = 0.3
# Of that tail: keeps the ends of a curve off the frame.
PADDING = 0.1
# Room above and below the curve, and the histogram's height, as shares of the curve's and the panel's height.
MARGIN, DENSITY_HEIGHT = 0.2, 0.14
# The lines on a surface enclose these shares of the data.
ENCLOSED = (0.98, 0.5)
# In bins: without it, the lines would ring every lone point.
DENSITY_BLUR = 1.0
# The grey behind a surface, which is unlike a white zero.
NO_DATA = "0.72"


def supported_values(curve: Transformation) -> np.ndarray:
    """Return the low and the high edge of the band, (2, points), wherever data support it."""
    inside = np.ones(curve.value.shape, bool)
    for axis, (low, high) in zip(np.meshgrid(*curve.at, indexing="ij"), curve.support, strict=True):
        inside &= (low <= axis) & (axis <= high)
    if len(curve.at) > 1:
        inside[:-1, :-1] &= curve.counts > 0
    inside = inside if inside.any() else ~inside
    return np.stack([curve.low[inside], curve.high[inside]])


def draw_curve(
    curve: Transformation, title: str, height: float, form: tuple[ArrayLike, ArrayLike] | None, ax: Axes
) -> None:
    """Draw a curve with its band, at least `height` tall, under the samples of any closed `form`."""
    (at,), ((low, high),) = curve.at, curve.support
    colour = DATA if curve.kept else FAINT
    ax.plot(at, curve.value, color=colour, linewidth=1.8, label="fit")
    ax.fill_between(at, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
    if form:
        ax.plot(*form, "--", color=MODEL, linewidth=1.4, label="closed form")
        legend(ax)
    for end in (low, high):
        ax.axvline(end, color=INK, linestyle=":", linewidth=1)
    if curve.counts.any():
        edges, bars = np.linspace(at[0], at[-1], len(curve.counts) + 1), curve.counts / curve.counts.max()
        place = ax.get_xaxis_transform()
        ax.stairs(DENSITY_HEIGHT * bars, edges, fill=True, color=FAINT, alpha=0.3, transform=place)
    if high > low:
        tail = TAIL_SHARE * (high - low)
        ax.set_xlim(max(at[0], low - tail) - PADDING * tail, min(at[-1], high + tail) + PADDING * tail)
    ax.set_ylim(*_limits(supported_values(curve), height))
    if f"{curve.name}(" in curve.term:
        x, y = map(in_units, (curve.arguments[0], f"{curve.name}({curve.arguments[0]})"), curve.units)
    else:  # a constant times an operator
        x = in_units(curve.term, curve.units[0])
        y = "" if curve.left else in_units("contribution", curve.units[1])
    label(ax, title, x, y)


def _limits(values: np.ndarray, height: float) -> tuple[float, float]:
    """Return vertical limits. A nearly constant curve is scaled by that constant, to hide its wiggles."""
    low, high = float(values.min()), float(values.max())
    middle = (low + high) / 2
    half = (max(high - low, height, MARGIN * abs(middle)) or 1.0) * (0.5 + MARGIN)
    return middle - half, middle + half


def draw_surface(surface: Transformation, title: str, height: float, ax: Axes) -> None:
    """Draw a surface where there is data, with contours of its density and the supported ranges."""
    corners = (
        surface.value[:-1, :-1] + surface.value[1:, :-1] + surface.value[:-1, 1:] + surface.value[1:, 1:]
    ) / 4
    density = ndimage.gaussian_filter(surface.counts, DENSITY_BLUR)
    cells = np.where((surface.counts > 0) | ndimage.binary_closing(surface.counts > 0), corners, np.nan)
    colours = colours_for(xr.DataArray(supported_values(surface)))
    if height > colours["vmax"] - colours["vmin"]:
        middle = (colours["vmin"] + colours["vmax"]) / 2
        colours = {"cmap": BOTH_SIGNS, "vmin": middle - height / 2, "vmax": middle + height / 2}
    mesh = ax.pcolormesh(*surface.at, cells.T, rasterized=True, **colours)
    half_width = np.median(np.diff(supported_values(surface), axis=0)) / 2
    ax.figure.colorbar(mesh, ax=ax).set_label(
        f"{in_units(surface.name, surface.units[2])}, typically ± {half_width:.2g}", **PLAIN
    )
    ranked = np.sort(density.ravel())[::-1]
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), ENCLOSED)])
    centres = [(edges[:-1] + edges[1:]) / 2 for edges in surface.at]
    ax.contour(*centres, density.T, levels, colors=INK, linewidths=0.6)
    (left, right), (bottom, top) = surface.support
    ax.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, color=INK, linestyle=":"))
    ax.set_facecolor(NO_DATA)
    label(ax, title, *map(in_units, surface.arguments, surface.units))
