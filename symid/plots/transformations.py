"""The transformations of a fit, one panel each."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symid.errors import InputError
from symid.inference.transformation import Transformation
from symid.plots.curve import draw_curve, draw_surface, supported_values
from symid.plots.panels import Panel, draw_panels
from symid.plots.subjects import FitLike, ModelLike

COLUMNS = 4
SCALES = ("auto", "shared", "own")


def plot_transformations(
    fit: FitLike | ModelLike,
    names: str | Iterable[str] | None = None,
    *,
    normalised: bool = False,
    scale: str = "auto",
    axes: Axes | Iterable[Axes] | None = None,
) -> np.ndarray:
    """Draw each transformation with its 95% band, the density of the data, and the range of 98% of it.

    Args:
        fit: A `Fit`, or a `Model`, whose closed forms are then drawn over its fit. A model that was loaded
            from a file has only its curves of one argument, with no density.
        names: Those to show, in this order, each by its name ("Phi4") or its term ("Phi4(u_xx)").
        normalised: As in the paper: each has mean 0, and that of the left side has variance 1.
        scale: The height of the panels. "auto" fits a kept term, and gives a redundant one the height at
            which it would be as large as the left side, so that it looks as flat as it is. "shared" gives
            one height to all terms that have the units of the left side, and "own" fits each.
        axes: One for each panel.

    Returns:
        The axes, as a flat array.
    """
    if not (panels := transformation_panels(fit, names, normalised, scale)):
        raise InputError("There is no curve to draw: a saved model keeps only its curves of one argument.")
    return draw_panels(panels, axes, COLUMNS)


def plot_functions(model: ModelLike, *, axes: Axes | Iterable[Axes] | None = None) -> np.ndarray:
    """Draw each nonlinear function of a law as one curve with its 95% band, over the data's values."""
    if not (panels := function_panels(model)):
        raise InputError(
            "This law has no nonlinear function to draw. model.validate(data).plot() shows its forecast."
        )
    return draw_panels(panels, axes, COLUMNS)


def function_panels(model: ModelLike) -> list[Panel]:
    """A model that has its fit also shows where the data lies, and its surfaces."""
    fitted = model.fit.transformations if model.fit else {}
    panels = []
    for curve in model.functions:
        one, own = _from_record(curve), fitted.get(curve.name)
        title = f"{curve.term}, with F = {curve.form}" if " in " in curve.term else curve.term
        if own and own.term == curve.term:
            edges = np.linspace(own.at[0][0], own.at[0][-1], len(own.counts) + 1)
            below = np.interp(
                np.linspace(curve.at[0], curve.at[-1], len(edges)), edges, np.append(0, np.cumsum(own.counts))
            )
            one = replace(one, counts=np.diff(below))
        panels.append(Panel(f"The function {curve.term}", partial(draw_curve, one, title, 0.0, None)))
    return panels + [_panel(one, 0.0, None) for one in fitted.values() if one.kept and len(one.at) > 1]


def transformation_panels(
    fit: FitLike | ModelLike,
    names: str | Iterable[str] | None = None,
    normalised: bool = False,
    scale: str = "auto",
) -> list[Panel]:
    if scale not in SCALES:
        raise InputError(f"The scale is one of {', '.join(SCALES)}, not {scale!r}.")
    if not isinstance(fit, FitLike | ModelLike):
        raise InputError(f"Transformations belong to a Fit or a Model, not to a {type(fit).__name__}.")
    source, equations = (fit.fit, fit.record.equations) if isinstance(fit, ModelLike) else (fit, [])
    closed = {curve.name: _from_record(curve) for equation in equations for curve in equation.curves}
    formulas = {curve.name for equation in equations for curve in equation.curves if curve.form}
    if source is None and normalised:
        raise InputError("A saved model has no data to normalise by. Fit it again, or leave normalised= out.")
    every = list((source.transformations if source else closed).values())
    if normalised:
        closed = {one.name: _rescaled(closed[one.name], one) for one in every if one.name in closed}
        every = list(map(_normalised, every))
    heights = _least_heights(every, scale == "shared") if source and scale != "own" else {}
    return [
        _panel(one, heights.get(one.name, 0.0), closed[one.name] if source and one.name in formulas else None)
        for one in _chosen(every, names)
    ]


def _panel(one: Transformation, height: float, closed: Transformation | None) -> Panel:
    title = one.term if one.left or f"{one.name}(" in one.term else f"{one.term} term"
    title += "" if one.kept else ": redundant"
    if len(one.at) > 1:
        return Panel(f"The surface {title}", partial(draw_surface, one, title, height))
    form = (closed.at[0], closed.value) if closed else None
    return Panel(f"The transformation {title}", partial(draw_curve, one, title, height, form))


def _chosen(every: list[Transformation], names: str | Iterable[str] | None) -> list[Transformation]:
    if names is None:
        return every
    chosen = []
    for name in [names] if isinstance(names, str) else names:
        if not (found := [one for one in every if name == one.name] or [o for o in every if name == o.term]):
            known = ", ".join(one.name for one in every) or "none"
            raise InputError(f"There is no transformation {name!r}. The names are: {known}.")
        chosen += found
    return chosen


def _normalised(one: Transformation) -> Transformation:
    low, high = ((edge - one.mean) / one.scale for edge in (one.low, one.high))
    return replace(one, value=one.normalised, low=low, high=high, units=(*one.units[: len(one.at)], ""))


def _rescaled(curve: Transformation, like: Transformation) -> Transformation:
    return replace(curve, value=(curve.value - like.mean) / like.scale)


def _from_record(curve: Any) -> Transformation:
    return Transformation(
        name=curve.name,
        term=curve.term,
        arguments=(curve.argument,),
        latex=(),
        at=(np.array(curve.at),),
        value=np.array(curve.value),
        low=np.array(curve.low),
        high=np.array(curve.high),
        support=((curve.support[0], curve.support[1]),),
        counts=np.zeros(0),
        mean=np.nan,
        slope=np.nan,
        units=(curve.argument_units or "", curve.units or ""),
    )


def _least_heights(every: list[Transformation], shared: bool) -> dict[str, float]:
    """By name: on a scale of its own, a negligible wiggle would look like a law.

    `every` has each equation's left side before its terms. A redundant term gets the height at which it would
    be as large as the left side. With `shared`, all summands of an equation get the height of the tallest.
    """
    heights = {}
    starts = [place for place, one in enumerate(every) if one.left]
    for start, end in zip(starts, [*starts[1:], len(every)], strict=True):
        spans = {
            one.name: float(np.ptp(supported_values(one))) for one in every[start:end] if _is_summand(one)
        }
        for one in every[start:end]:
            if shared and one.name in spans:
                heights[one.name] = max(spans.values())
            elif not one.kept:
                own = float(np.ptp(supported_values(one).mean(axis=0))) / (one.share or 1.0)
                heights[one.name] = max(own, spans[every[start].name] if one.name in spans else 0.0)
    return heights


def _is_summand(one: Transformation) -> bool:
    """Whether the values add straight into the equation, and so have the units of its left side."""
    return not one.term.count(f"{one.name}(") or one.term == f"{one.name}({', '.join(one.arguments)})"
