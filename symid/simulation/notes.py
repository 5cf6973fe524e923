"""The notes of a run: what it had to assume, and where it left the data's range."""

from collections.abc import Mapping

import numpy as np

from symid.printable import range_text
from symid.simulation.problem import InitialValueProblem, derivative_name
from symid.simulation.system import EvolutionSystem

# Leaving a range by less than this share of it is no extrapolation worth a note.
_RANGE_SLACK = 0.02


def range_notes(
    system: EvolutionSystem,
    frames: np.ndarray,
    times: np.ndarray,
    ranges: Mapping[str, tuple[float, float]] | None,
    origins: Mapping[str, float] | None = None,
) -> list[str]:
    """Return a note for each field that leaves the range that the fit's data supported.

    The frames are measured from the `origins`, if there are any.
    """
    notes = []
    for row, field in enumerate(system.fields):
        if not ranges or field not in ranges or not len(frames):
            continue
        low, high = ranges[field]
        values = frames[:, row].reshape(len(frames), -1)
        values = np.abs(values) if np.iscomplexobj(values) else values
        origin = origins[field] if origins else 0.0
        lows, highs = origin + np.fmin.reduce(values, axis=1), origin + np.fmax.reduce(values, axis=1)
        slack = _RANGE_SLACK * (high - low)
        outside = np.flatnonzero((lows < low - slack) | (highs > high + slack))
        if len(outside):
            notes.append(
                f"{field} leaves the range {range_text(low, high)} that the data supported at "
                f"t = {times[outside[0]]:.4g}, and spans {range_text(lows.min(), highs.max())}."
            )
    return notes


def assumption_notes(problem: InitialValueProblem, end: float) -> list[str]:
    """Return a note for each value that a run up to `end` needs and the frames do not give."""
    system, start, notes = problem.system, problem.start, []
    history = problem.histories[system.fields[0]]
    has_edges = any(axis.follows_data for axis in problem.axes) or problem.holes.any()
    if system.lags and not history.covers(start - system.lags[-1], start):
        notes.append(
            f"The frames do not reach {system.lags[-1]:g} back from the start: before them the state is held."
        )
    if has_edges and not history.covers(start, end):
        notes.append(f"The frames end at t = {history.times[-1]:g}: after that the edges are held.")
    spans = {wall.span for axis in problem.axes for sides in axis.walls.values() for wall in sides}
    for first, last in sorted(span for span in spans if start < span[0] or end > span[1]):
        notes.append(f"A wall is known only from t = {first:g} to {last:g}: beyond that it is held.")
    for name in map(derivative_name, system.variables):
        if name not in problem.histories and len(history.times) == 1:
            notes.append(f"One frame gives no {name}, so it starts at zero.")
    for name in system.inputs:
        if not problem.histories[name].covers(start, end):
            notes.append(f"The input {name} does not span the run: its nearest frame is held.")
    return notes
