"""Forecasts from frames of a segment, and an ensemble that shows how far a right equation may stray.

Each forecast has one member. That has coefficients drawn from their covariance, and starts from a state
with fresh errors of denoising and of interpolation between frames. Pooled over the forecasts, the members'
distances are what these errors do to this system.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.observation.gaps import holes_at
from symid.simulation.integrate import Trajectory, integrate
from symid.simulation.problem import InitialValueProblem
from symid.simulation.system import EvolutionSystem
from symid.validation.choices import ERROR_PER_NOISE, ROUNDING_ERROR
from symid.validation.predictor import Draw
from symid.validation.scores import Scores, score
from symid.validation.segments import Segment
from symid.validation.variants import about, rescaled

# The error of one time step: far below the members' errors on clean data, and far below the noise otherwise.
_TIGHTEST, _LOOSEST, _STEP_ERROR_PER_NOISE = 1e-5, 1e-3, 3e-3
# Forecasts after the first: more of them where each is short, and most where a frame has few points.
_LATER_STARTS, _SENSITIVE_STARTS, _FEW_POINT_STARTS, _FEW_POINTS = 3, 7, 24, 16
# A later forecast runs for this many horizons of the first, and at least this many frames.
_HORIZONS, _FEWEST_LEADS = 2, 8
# A frame serves as a start if it has this share of the points that the best of the next few has.
_NEARLY_COMPLETE = 0.9
# The first forecast and its member may each take this share of the work; the later ones share the rest.
_FIRST_SHARE = 0.35


@dataclass
class Forecast:
    """A trajectory from frame `start` of a segment, that of its member of the ensemble, and their scores."""

    start: int
    trajectory: Trajectory
    member: Trajectory
    scores: Scores


class Forecaster:
    """Makes the forecasts of one segment."""

    def __init__(
        self, system: EvolutionSystem, segment: Segment, draw: Draw | None, random: np.random.Generator
    ) -> None:
        self.segment, self._draw, self._random = segment, draw, random
        is_shifted = any(segment.origins.values())
        self.system = EvolutionSystem(about(system.equations, segment.origins)) if is_shifted else system
        self._histories = segment.estimate.histories(self.system, segment.memory)
        self._level = float((segment.noise / segment.spread).max())
        self.tolerance = min(max(_STEP_ERROR_PER_NOISE * self._level, _TIGHTEST), _LOOSEST)
        self.missing = np.isnan(segment.observed).any(axis=1)

    def forecasts(self, budget: float) -> Iterator[Forecast]:
        """One forecast to the end of the segment or of its budget, then shorter ones from later frames."""
        last = len(self.segment.times) - 1
        first = self._forecast(self._usable(self.segment.first), last, _FIRST_SHARE * budget)
        start, left = first.start, budget - first.trajectory.work - first.member.work
        horizon, length = first.scores.predictable, len(first.scores.leads)
        yield first
        del first  # its frames may be as large as the segment
        count = _LATER_STARTS if horizon == length else _SENSITIVE_STARTS
        count = _FEW_POINT_STARTS if self.missing[0].size < _FEW_POINTS and horizon < length else count
        marks = np.unique(np.linspace(start, last, count + 2).astype(int)).tolist()
        longest = max(_HORIZONS * horizon, _FEWEST_LEADS) if horizon < length else last
        for index, (mark, following) in enumerate(zip(marks[1:-1], marks[2:], strict=True)):
            begin = self._usable(mark)
            if left > 0 and begin < following:
                share = left / (len(marks) - 2 - index) / 2
                later = self._forecast(begin, min(following, begin + longest), share)
                left -= later.trajectory.work + later.member.work
                yield later

    def _usable(self, frame: int) -> int:
        """The first frame from here on that is not mostly missing, compared with the best of the next few."""
        gaps = self.missing[frame : min(frame + _FEWEST_LEADS, len(self.missing) - 1)]
        known = 1 - gaps.reshape(len(gaps), -1).mean(axis=1)
        return frame + int(np.argmax(known >= _NEARLY_COMPLETE * known.max()))

    def _forecast(self, start: int, end: int, budget: float) -> Forecast:
        segment, axes = self.segment, list(self.segment.estimate.axes)
        times = segment.times[start : end + 1]
        holes = np.asarray(holes_at(self.missing, start) & bool(axes))
        problem = InitialValueProblem(self.system, axes, self._histories, float(times[0]), holes)
        trajectory = member = integrate(problem, times, self.tolerance, budget)
        if not trajectory.failure:
            system = self._member()
            histories = segment.resampled.histories(system, segment.memory, crude=True)
            problem = InitialValueProblem(system, axes, histories, float(times[0]), holes)
            member = integrate(problem, times[: len(trajectory.frames)], self.tolerance, 2 * budget)
        trajectory = replace(trajectory, frames=segment.as_seen(trajectory.frames, start))
        member = replace(member, frames=segment.as_seen(member.frames, start, is_member=True))
        scores = score(segment, start, trajectory, member, bool(self.system.map_step))
        return Forecast(start, trajectory, member, scores)

    def _member(self) -> EvolutionSystem:
        drawn = self._draw(self._random) if self._draw else None
        if not drawn:
            return self._without_covariance
        return EvolutionSystem(rescaled(about(drawn, self.segment.origins), ROUNDING_ERROR, ROUNDING_ERROR))

    @cached_property
    def _without_covariance(self) -> EvolutionSystem:
        return EvolutionSystem(
            rescaled(self.system.equations, ROUNDING_ERROR + ERROR_PER_NOISE * self._level, ROUNDING_ERROR)
        )
