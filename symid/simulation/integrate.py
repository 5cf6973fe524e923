"""Run a problem through its output times, and stop early if it diverges."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symid.simulation.choices import BLOW_UP
from symid.simulation.differences import FiniteDifferences
from symid.simulation.linear_stability import ill_posed_share
from symid.simulation.problem import InitialValueProblem
from symid.simulation.steppers import Semidiscretisation, TimeStep, discretise, steps

# A state up to this many times the first one's size is ordinary enough to show the cause of a blow-up.
_ORDINARY = 2
# A run has stalled after this many steps in a row that are this much shorter than its longest.
_STALLED_STEPS, _STALLED_RATIO = 1000, 1e-4
# An equation that is ill-posed on more than this share of the grid is not worth starting.
_MOSTLY = 0.5
# The fixed cost of evaluating the right side, as a number of grid points.
_OVERHEAD = 2500
# The first output may take this many budgets, as a run without one says nothing.
_FIRST_OUTPUT_BUDGETS = 10
# An offset tightens the tolerance by at most this factor, which keeps it clear of rounding.
_LEAST_VARIATION = 1e-3

_ILL_POSED = "the equation is ill-posed: the shorter a wave, the faster it grows, as in backward diffusion"


@dataclass
class Trajectory:
    """The frames of an integration, and how it ended.

    Attributes:
        frames: the fields at the output times that were reached, of shape (times, fields, *grid).
        simulated: of shape (fields, *grid); False where a field was given rather than computed.
        failure: why the run diverged, or "" if it did not. It may also end because its budget is spent.
        work: evaluations of the right side, each weighted by the size of the state.
    """

    frames: np.ndarray
    simulated: np.ndarray
    method: str = "none"
    failure: str = ""
    work: float = 0.0


def integrate(
    problem: InitialValueProblem, times: np.ndarray, tolerance: float, budget: float = np.inf
) -> Trajectory:
    """Integrate to ascending `times`, none before the start, with this relative error in each step."""
    with np.errstate(all="ignore"):  # overflow is an outcome here, not an accident
        ode, terms = discretise(problem)
        rows = [problem.system.variables.index((field, 0)) for field in problem.system.fields]
        free = ode.free if isinstance(ode, FiniteDifferences) else np.ones(problem.state.shape, dtype=bool)
        trajectory = Trajectory(
            np.empty((len(times), len(rows), *problem.shape), problem.state.dtype), free[rows]
        )
        done = int(np.searchsorted(times, problem.start, side="right"))
        trajectory.frames[:done] = ode.state(problem.start, ode.initial)[rows]
        if done < len(times):
            if (
                not problem.system.map_step
                and ill_posed_share(problem, terms, times[-1] - problem.start) > _MOSTLY
            ):
                trajectory.failure = _ILL_POSED
            else:
                trajectory.method, stream = steps(
                    ode, terms, times[done:], tolerance * _relative_variation(problem)
                )
                done = _record(trajectory, ode, stream, times, done, rows, budget)
    trajectory.frames = trajectory.frames[:done]
    trajectory.frames[:, :, problem.holes] = np.nan
    return trajectory


def _relative_variation(problem: InitialValueProblem) -> float:
    """Return the least ratio of a field's spread to its size, so that no offset hides an error."""
    histories = [problem.histories[field].values for field in problem.system.fields]
    shares = [np.std(values) / np.sqrt(np.mean(np.abs(values) ** 2)) for values in histories]
    return float(max(min((share for share in shares if share > 0), default=1.0), _LEAST_VARIATION))


def _record(
    trajectory: Trajectory,
    ode: Semidiscretisation,
    stream: Iterator[TimeStep],
    times: np.ndarray,
    done: int,
    rows: list[int],
    budget: float,
) -> int:
    """Write the frames that the steps pass into `trajectory`, and return how many it then has."""
    monitor, first = _DivergenceMonitor(ode, times[-1]), done
    solves = (
        sum(projection.work for projection in ode.projections) if isinstance(ode, FiniteDifferences) else 0
    )
    for step in stream:
        trajectory.work = ode.evaluations * (ode.problem.state.size + _OVERHEAD + solves)
        if symptom := monitor.symptom(step):
            trajectory.failure = monitor.diagnose(symptom)
            return done
        passed = int(np.searchsorted(times, step.time, side="right"))
        if passed > done:
            due = times[done:passed]
            unknowns = step.interpolant()(due).T if step.interpolant else [step.unknowns] * len(due)
            for index, (time, values) in enumerate(zip(due.tolist(), unknowns, strict=True), done):
                trajectory.frames[index] = ode.state(time, values)[rows]
            done = passed
        if done == len(times) or (trajectory.work > budget and done > first):
            return done
        if trajectory.work > _FIRST_OUTPUT_BUDGETS * budget:
            trajectory.failure = monitor.diagnose("the steps are too short to reach the next frame")
            return done
    trajectory.failure = monitor.diagnose("the solution blows up or leaves the domain of a function")
    return done


class _DivergenceMonitor:
    """Follows the steps for signs of divergence."""

    def __init__(self, ode: Semidiscretisation, end: float) -> None:
        problem = ode.problem
        self._ode, self._duration = ode, end - problem.start
        self._last = self._healthy = TimeStep(problem.start, ode.initial)
        self._size = max(np.abs(ode.initial).max(), problem.scales(self._duration).max())
        self._longest, self._short_steps = 0.0, 0

    def symptom(self, step: TimeStep) -> str:
        """Return the sign of divergence that a step shows, or ""."""
        peak, length = np.abs(step.unknowns).max(), step.time - self._last.time
        if not peak < BLOW_UP * self._size:
            return "the solution blows up" if peak > 0 else "the solution is no longer a number"
        self._last, self._longest = step, max(self._longest, length)
        if peak <= _ORDINARY * self._size:
            self._healthy = step
        self._short_steps = self._short_steps + 1 if length < _STALLED_RATIO * self._longest else 0
        return "the time step collapses, as at a singularity" if self._short_steps > _STALLED_STEPS else ""

    def diagnose(self, symptom: str) -> str:
        """Add the time to a symptom, and its cause if the last state of ordinary size is ill-posed."""
        problem, text = self._ode.problem, f"{symptom} near t = {self._last.time:.4g}"
        terms = self._ode.terms(self._healthy.time, self._healthy.unknowns)
        if not problem.system.map_step and ill_posed_share(problem, terms, self._duration):
            return f"{text}; at some values of the field {_ILL_POSED}"
        return text
