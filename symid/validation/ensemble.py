"""Forecasts from frames of a segment, and an ensemble that shows how far a right equation may stray.

A forecast has one member. That has coefficients drawn from their covariance and a cruder discretisation, and
starts from a state with fresh errors of denoising and of interpolation between frames. Pooled over the
forecasts, the members' distances are what these errors do to this system.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.observation.divergence import SOLENOIDAL
from symid.observation.gaps import holes_at
from symid.simulation.grid import DifferenceGrid
from symid.simulation.history import FrameHistory
from symid.simulation.implicit import Projection, solenoidal_histories
from symid.simulation.integrate import Trajectory, integrate
from symid.simulation.problem import InitialValueProblem
from symid.simulation.system import EvolutionSystem
from symid.validation.choices import ERROR_PER_NOISE, PARTED, ROUNDING_ERROR
from symid.validation.predictor import Draw
from symid.validation.scores import Scores, score
from symid.validation.segments import Segment
from symid.validation.skill import leaves_no_doubt
from symid.validation.state_estimate import StateEstimate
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
    """A trajectory from frame `start` of a segment, that of its member of the ensemble, and their scores.

    Where no member was run, the trajectory stands in for it.
    """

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
        self._members = deque[EvolutionSystem]()
        self._histories = segment.estimate.histories(self.system, segment.memory)
        self._level = float((segment.noise / segment.spread).max())
        self.tolerance = min(max(_STEP_ERROR_PER_NOISE * self._level, _TIGHTEST), _LOOSEST)
        self.missing = np.isnan(segment.observed).any(axis=1)
        # A flow's pressure solvers and projected frames are kept while the holes stay the same.
        self._holes, self._projections = np.zeros(0, bool), dict[tuple, Projection]()
        self._solenoidal: dict[bool, Mapping[str, FrameHistory]] = {}

    def forecasts(self, budget: float, may_stop: bool) -> Iterator[Forecast]:
        """One forecast to the end of the segment or of its budget, then shorter ones from later frames.

        If it `may_stop`, the test is sequential: once the first forecast follows the whole segment and leaves
        no doubt, neither its member nor another forecast is added.
        """
        last, start = len(self.segment.times) - 1, self._usable(self.segment.first)
        trajectory = self._run(start, last + 1, _FIRST_SHARE * budget, is_member=False)
        may_stop = may_stop and start + len(trajectory.frames) > last
        first = self._scored(start, trajectory, trajectory)
        if not (is_settled := may_stop and leaves_no_doubt(first.scores)):
            first = self._with_member(start, trajectory, _FIRST_SHARE * budget)
            is_settled = may_stop and leaves_no_doubt(first.scores)
        left = budget - first.trajectory.work - first.member.work
        horizon, length = first.scores.predictable, len(first.scores.leads)
        # With less than the work of one frame, a run that is only cut short would pass for a stalled one.
        least = first.trajectory.work / max(length, 1)
        yield first
        if is_settled:
            return
        del first, trajectory  # their frames may be as large as the segment
        count = _LATER_STARTS if horizon == length else _SENSITIVE_STARTS
        count = _FEW_POINT_STARTS if self.missing[0].size < _FEW_POINTS and horizon < length else count
        marks = np.unique(np.linspace(start, last, count + 2).astype(int)).tolist()
        longest = max(_HORIZONS * horizon, _FEWEST_LEADS) if horizon < length else last
        for index, (mark, following) in enumerate(zip(marks[1:-1], marks[2:], strict=True)):
            begin = self._usable(mark)
            if left > 0 and begin < following:
                share = max(left / (len(marks) - 2 - index) / 2, least)
                trajectory = self._run(begin, min(following, begin + longest) + 1, share, is_member=False)
                later = self._with_member(begin, trajectory, share)
                left -= later.trajectory.work + later.member.work
                yield later

    def _usable(self, frame: int) -> int:
        """The first frame from here on that is not mostly missing, compared with the best of the next few."""
        gaps = self.missing[frame : min(frame + _FEWEST_LEADS, len(self.missing) - 1)]
        known = 1 - gaps.reshape(len(gaps), -1).mean(axis=1)
        return frame + int(np.argmax(known >= _NEARLY_COMPLETE * known.max()))

    def _with_member(self, start: int, trajectory: Trajectory, budget: float) -> Forecast:
        if trajectory.failure:
            return self._scored(start, trajectory, trajectory)
        member = self._run(
            start, start + self._worth_following(start, trajectory), 2 * budget, is_member=True
        )
        return self._scored(start, trajectory, member)

    def _worth_following(self, start: int, trajectory: Trajectory) -> int:
        """The frames that need a member: all, unless the forecast runs away, where steps are the dearest.

        It does if it ends so far off that the rounding of the coefficients alone would part the two. The
        member then ends once the forecast has plainly left the record.
        """
        frames, spread = trajectory.frames, self.segment.spread

        def misses(lead: int, spreads: float) -> bool:
            errors = abs(frames[lead] - self.segment.observed[start + lead]).reshape(len(spread), -1)
            return bool((errors > spreads * spread[:, None]).any())

        if not misses(len(frames) - 1, PARTED / ROUNDING_ERROR):
            return len(frames)
        return 1 + next(lead for lead in range(len(frames)) if misses(lead, 1 / PARTED))

    def _scored(self, start: int, trajectory: Trajectory, member: Trajectory) -> Forecast:
        scores = score(self.segment, start, trajectory, member, bool(self.system.map_step))
        return Forecast(start, trajectory, member, scores)

    def _run(self, start: int, stop: int, budget: float, is_member: bool) -> Trajectory:
        """Simulate from frame `start`, as the instrument would see it."""
        segment, system = self.segment, self._member() if is_member else self.system
        state = segment.resampled if is_member else segment.estimate
        histories = state.histories(system, segment.memory, crude=True) if is_member else self._histories
        times, holes = segment.times[start:stop], np.asarray(holes_at(self.missing, start) & bool(state.axes))
        if not np.array_equal(holes, self._holes):
            self._holes, self._projections, self._solenoidal = holes, {}, {}
        problem = InitialValueProblem(
            system, list(state.axes), histories, float(times[0]), holes, is_member, self._projections
        )
        if system.flows and (holes.any() or any(axis.follows_data for axis in state.axes)):
            if is_member not in self._solenoidal:
                self._solenoidal[is_member] = solenoidal_histories(DifferenceGrid(problem))
            problem = replace(problem, histories=self._solenoidal[is_member])
        run = integrate(problem, times, self.tolerance, budget)
        self._restore_divergence(run.frames, start, state, problem)
        return replace(run, frames=segment.as_seen(run.frames, start, is_member))

    def _restore_divergence(
        self, frames: np.ndarray, start: int, state: StateEstimate, problem: InitialValueProblem
    ) -> None:
        """Add to the frames what the projection took from the record, if that is as little as a fit accepts.

        Sound, or flow through the plane of view, is no error of the momentum equation.
        """
        during = slice(start, start + len(frames))
        for row, field in enumerate(self.system.fields):
            if (history := problem.histories[field]).is_solenoidal:
                gradient = state.fields[field][during] - history.values[during]
                if np.sqrt(np.mean(gradient**2)) < SOLENOIDAL * self.segment.spread[row]:
                    frames[:, row] += gradient

    def _member(self) -> EvolutionSystem:
        """Compiling a law takes longer than a forecast of few points, so their many starts share draws."""
        members = self._members
        members.append(members.popleft() if len(members) > _SENSITIVE_STARTS else self._drawn())
        return members[-1]

    def _drawn(self) -> EvolutionSystem:
        drawn = self._draw(self._random) if self._draw else None
        if not drawn:
            return self._without_covariance
        return EvolutionSystem(rescaled(about(drawn, self.segment.origins), ROUNDING_ERROR, ROUNDING_ERROR))

    @cached_property
    def _without_covariance(self) -> EvolutionSystem:
        return EvolutionSystem(
            rescaled(self.system.equations, ROUNDING_ERROR + ERROR_PER_NOISE * self._level, ROUNDING_ERROR)
        )
