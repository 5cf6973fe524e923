"""In words: the boundaries of a run, what it had to assume, and where it left the data's range."""

from collections.abc import Mapping

import numpy as np

from symid.simulation.law import Law
from symid.simulation.problem import Axis, Problem, derivative_name

# Leaving a range by less than this share of it is no extrapolation worth a note.
_RANGE_SLACK = 0.02


def describe_boundaries(axes: list[Axis]) -> str:
    """The conditions along all axes, as in "x: periodic; y: edges from the data"."""
    return "; ".join(map(_describe_walls, axes))


def _describe_walls(axis: Axis) -> str:
    by_field = {
        field: str(low) if low == high else f"{low} at the low end, {high} at the high end"
        for field, (low, high) in axis.walls.items()
    }
    if len(set(by_field.values())) == 1:
        return f"{axis.name}: {next(iter(by_field.values()))}"
    return f"{axis.name}: " + "; ".join(f"for {field} {text}" for field, text in by_field.items())


def range_notes(
    law: Law, frames: np.ndarray, times: np.ndarray, ranges: Mapping[str, tuple[float, float]] | None
) -> list[str]:
    """A sentence for each field that leaves the range that the law's data supported."""
    notes = []
    for row, field in enumerate(law.fields):
        if not ranges or field not in ranges or not len(frames):
            continue
        low, high = ranges[field]
        values = frames[:, row].reshape(len(frames), -1)
        values = np.abs(values) if np.iscomplexobj(values) else values
        lows, highs = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
        slack = _RANGE_SLACK * (high - low)
        outside = np.flatnonzero((lows < low - slack) | (highs > high + slack))
        if len(outside):
            notes.append(
                f"{field} leaves the range {low:.4g} to {high:.4g} that the data supported at "
                f"t = {times[outside[0]]:.4g}, and spans {lows.min():.4g} to {highs.max():.4g}."
            )
    return notes


def assumption_notes(problem: Problem, end: float) -> list[str]:
    """A sentence for each thing that a run up to `end` needs and the frames do not give."""
    law, start, notes = problem.law, problem.start, []
    own = problem.tracks[law.fields[0]]
    if law.lags and not own.covers(start - law.lags[-1], start):
        notes.append(
            f"The frames do not reach {law.lags[-1]:g} back from the start: before them the state is held."
        )
    if (any(axis.follows_data for axis in problem.axes) or problem.holes.any()) and not own.covers(
        start, end
    ):
        notes.append(f"The frames end at t = {own.times[-1]:g}: after that the edges are held.")
    for name in map(derivative_name, law.variables):
        if name not in problem.tracks and len(own.times) == 1:
            notes.append(f"One frame gives no {name}, so it starts at zero.")
    for name in law.inputs:
        if not problem.tracks[name].covers(start, end):
            notes.append(f"The input {name} does not span the run: its nearest frame is held.")
    return notes
