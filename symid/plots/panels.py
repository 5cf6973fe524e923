"""A plot is a list of panels, which go onto one figure here and onto one figure each in a report."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from symid.errors import InputError

# In inches: the default font is then readable both in a paper's column and on a phone.
PANEL_SIZE = (3.9, 3.0)


@dataclass(frozen=True)
class Panel:
    """One picture: a function that draws it, and a `description` of what it shows."""

    description: str
    draw: Callable[[Axes], object]


def new_axes(count: int, columns: int) -> list[Axes]:
    from matplotlib import pyplot  # only a figure of our own needs a backend

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(columns * PANEL_SIZE[0], rows * PANEL_SIZE[1]), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def draw_panels(panels: Sequence[Panel], axes: Axes | Iterable[Axes] | None, columns: int) -> np.ndarray:
    """Draw in reading order, and return the axes that were used as a flat array."""
    targets = np.array(new_axes(len(panels), columns) if axes is None else axes, dtype=object).ravel()
    if len(targets) < len(panels) or not all(isinstance(ax, Axes) for ax in targets):
        raise InputError(f"This plot has {len(panels)} panels. Give as many matplotlib axes, or none.")
    for panel, ax in zip(panels, targets, strict=False):
        panel.draw(ax)
    return targets[: len(panels)]
