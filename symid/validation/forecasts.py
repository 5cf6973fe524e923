"""Forecasts from frames of a stretch, each with a twin that shows how far a right equation may stray.

The twin starts from a frame with fresh denoising errors, and runs with slightly wrong coefficients. Its
distance from the forecast is what noise and an honest fit's error do to this system in this state.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy

from symid.simulation.holes import holes_at
from symid.simulation.integrate import Run, integrate
from symid.simulation.law import Law
from symid.simulation.problem import Axis, Problem
from symid.validation.scores import Scores, score
from symid.validation.stretches import Stretch

# The relative error of the twin's coefficients: on clean data, and for each unit of noise over spread.
_CLEAN_SLACK, _NOISY_SLACK = 0.005, 0.04
# The error of one time step: far below the slack on clean data, and far below the noise otherwise.
_TIGHTEST, _LOOSEST, _STEP_ERROR_PER_NOISE = 1e-5, 1e-3, 3e-3
# Forecasts after the first: more of them where each is short, and most where a frame has few points.
_LATER_STARTS, _SENSITIVE_STARTS, _FEW_POINT_STARTS, _FEW_POINTS = 3, 7, 24, 16
# A later forecast runs for this many horizons of the first, and at least this many frames.
_HORIZONS, _FEWEST_LEADS = 2, 8
# The first forecast and its twin may each take this share of the work; the later ones share the rest.
_FIRST_SHARE = 0.35


@dataclass
class Forecast:
    """A run from frame `start` of a stretch, its twin, and their scores."""

    start: int
    run: Run
    twin: Run
    scores: Scores


class Forecaster:
    """Makes the forecasts of one stretch."""

    def __init__(self, law: Law, axes: list[Axis], stretch: Stretch) -> None:
        self.law, self.axes, self.stretch = law, axes, stretch
        level = float((stretch.noise / stretch.spread).max())
        slack = _CLEAN_SLACK + _NOISY_SLACK * level
        self.twin_law = _with_slack(law, slack)
        self.pace_error = None if law.map_step else slack
        self.tolerance = min(max(_STEP_ERROR_PER_NOISE * level, _TIGHTEST), _LOOSEST)
        self.missing = np.isnan(stretch.observed).any(axis=1)

    def forecasts(self, budget: float) -> Iterator[Forecast]:
        """One forecast to the end of the stretch or of its budget, then shorter ones from later frames."""
        last = len(self.stretch.times) - 1
        first = self._forecast(self._usable(self.stretch.first), last, _FIRST_SHARE * budget)
        start, left = first.start, budget - first.run.work - first.twin.work
        horizon, length = first.scores.predictable, len(first.scores.leads)
        yield first
        del first  # its frames may be as large as the stretch
        count = _LATER_STARTS if horizon == length else _SENSITIVE_STARTS
        count = _FEW_POINT_STARTS if self.missing[0].size < _FEW_POINTS and horizon < length else count
        marks = np.unique(np.linspace(start, last, count + 2).astype(int)).tolist()
        longest = max(_HORIZONS * horizon, _FEWEST_LEADS) if horizon < length else last
        for index, (mark, following) in enumerate(zip(marks[1:-1], marks[2:], strict=True)):
            begin = self._usable(mark)
            if left > 0 and begin < following:
                later = self._forecast(
                    begin, min(following, begin + longest), left / (len(marks) - 2 - index) / 2
                )
                left -= later.run.work + later.twin.work
                yield later

    def _usable(self, frame: int) -> int:
        """The first frame from here on that is not mostly missing, compared with the best of the next few."""
        gaps = self.missing[frame : min(frame + _FEWEST_LEADS, len(self.missing) - 1)]
        known = 1 - gaps.reshape(len(gaps), -1).mean(axis=1)
        return frame + int(np.argmax(known >= 0.9 * known.max()))

    def _forecast(self, start: int, end: int, budget: float) -> Forecast:
        stretch = self.stretch
        times = stretch.times[start : end + 1]
        holes = np.asarray(holes_at(self.missing, start) & bool(self.axes))
        problem = Problem(self.law, self.axes, stretch.tracks, float(times[0]), holes)
        run = twin = integrate(problem, times, self.tolerance, budget)
        if not run.failure:
            problem = Problem(self.twin_law, self.axes, stretch.shaken, float(times[0]), holes)
            twin = integrate(problem, times[: len(run.frames)], self.tolerance, 2 * budget)
        return Forecast(start, run, twin, score(stretch, start, run, twin, self.pace_error))


def _with_slack(law: Law, slack: float) -> Law:
    """The law with its terms made larger and smaller by turns. All alike would only change the pace."""
    equations, sign = [], 1
    for equation in law.equations:
        terms = []
        for term in equation.rhs.as_ordered_terms():
            terms.append((1 + sign * slack) * term)
            sign = -sign
        equations.append(sympy.Eq(equation.lhs, sympy.Add(*terms), evaluate=False))
    return Law(equations)
