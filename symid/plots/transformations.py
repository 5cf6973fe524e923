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
from symid.plots.regions import map_panels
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
    """Return a panel for each function of a law. With its fit, a model also shows densities and surfaces."""
    fitted = model.proposal.transformations if model.proposal else {}
    panels = []
    for curve in model.functions:
        shown, fit = _from_record(curve), fitted.get(curve.name)
        title = f"{curve.term}, with F = {curve.form}" if " in " in curve.term else curve.term
        if fit and fit.term == curve.term:
            old, new = (np.linspace(at[0], at[-1], len(fit.counts) + 1) for at in (fit.at[0], curve.at))
            shown = replace(shown, counts=np.diff(np.interp(new, old, np.append(0, fit.counts.cumsum()))))
        panels.append(Panel(f"The function {curve.term}", partial(draw_curve, shown, title, 0.0, None)))
    panels += map_panels(model)
    return panels + [_panel(fit, 0.0, None) for fit in fitted.values() if fit.kept and len(fit.at) > 1]


def transformation_panels(
    fit: FitLike | ModelLike,
    names: str | Iterable[str] | None = None,
    normalised: bool = False,
    scale: str = "auto",
) -> list[Panel]:
    """Return the panels that `plot_transformations` draws."""
    if scale not in SCALES:
        raise InputError(f"The scale is one of {', '.join(SCALES)}, not {scale!r}.")
    if not isinstance(fit, FitLike | ModelLike):
        raise InputError(f"Transformations belong to a Fit or a Model, not to a {type(fit).__name__}.")
    source, equations = (fit.proposal, fit.record.equations) if isinstance(fit, ModelLike) else (fit, [])
    closed = {curve.name: _from_record(curve) for equation in equations for curve in equation.curves}
    formulas = {curve.name for equation in equations for curve in equation.curves if curve.form}
    if source is None and normalised:
        raise InputError("A saved model has no data to normalise by. Fit it again, or leave normalised= out.")
    curves = list((source.transformations if source else closed).values())
    # A loaded model has only its closed forms, so there is nothing to draw them over.
    overlays = {c.name: closed[c.name] for c in curves if source and c.name in formulas}
    if normalised:
        overlays = {c.name: _rescale(overlays[c.name], c) for c in curves if c.name in overlays}
        curves = list(map(_normalise, curves))
    heights = _least_heights(curves, scale == "shared") if source and scale != "own" else {}
    return [_panel(c, heights.get(c.name, 0.0), overlays.get(c.name)) for c in _select(curves, names)]


def _panel(curve: Transformation, height: float, closed: Transformation | None) -> Panel:
    title = curve.term if curve.left or f"{curve.name}(" in curve.term else f"{curve.term} term"
    title += "" if curve.kept else ": redundant"
    if len(curve.at) > 1:
        return Panel(f"The surface {title}", partial(draw_surface, curve, title, height))
    form = (closed.at[0], closed.value) if closed else None
    return Panel(f"The transformation {title}", partial(draw_curve, curve, title, height, form))


def _select(curves: list[Transformation], names: str | Iterable[str] | None) -> list[Transformation]:
    if names is None:
        return curves
    chosen = []
    for name in [names] if isinstance(names, str) else names:
        if not (matches := [c for c in curves if name == c.name] or [c for c in curves if name == c.term]):
            known = ", ".join(curve.name for curve in curves) or "none"
            raise InputError(f"There is no transformation {name!r}. The names are: {known}.")
        chosen += matches
    return chosen


def _normalise(curve: Transformation) -> Transformation:
    low, high = ((edge - curve.mean) / curve.scale for edge in (curve.low, curve.high))
    return replace(
        curve, value=curve.normalised, low=low, high=high, units=(*curve.units[: len(curve.at)], "")
    )


def _rescale(curve: Transformation, like: Transformation) -> Transformation:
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


def _least_heights(curves: list[Transformation], shared: bool) -> dict[str, float]:
    """Return each panel's least height by name, as a negligible wiggle on its own scale looks like a law.

    `curves` has each equation's left side before its terms. A redundant term gets the height at which it
    would be as large as the left side. With `shared`, all summands of an equation get the height of the
    tallest.
    """
    heights = {}
    starts = [place for place, curve in enumerate(curves) if curve.left]
    for start, end in zip(starts, [*starts[1:], len(curves)], strict=True):
        equation = curves[start:end]
        spans = {c.name: float(np.ptp(supported_values(c))) for c in equation if _is_summand(c)}
        for curve in equation:
            if shared and curve.name in spans:
                heights[curve.name] = max(spans.values())
            elif not curve.kept:
                height = float(np.ptp(supported_values(curve).mean(axis=0))) / (curve.share or 1.0)
                heights[curve.name] = max(height, spans[curves[start].name] if curve.name in spans else 0.0)
    return heights


def _is_summand(curve: Transformation) -> bool:
    """Return whether a curve adds straight into its equation, and so has the units of the left side."""
    return (
        not curve.term.count(f"{curve.name}(") or curve.term == f"{curve.name}({', '.join(curve.arguments)})"
    )
