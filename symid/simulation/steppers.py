"""Choose a discretisation and a time integrator for a problem, and present them all as a stream of steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from symid.errors import InputError
from symid.simulation.choices import CELL_ROUNDING, SHORTEST_STEP
from symid.simulation.differences import FiniteDifferences
from symid.simulation.exponential import exponential_steps
from symid.simulation.fourier import FourierModes
from symid.simulation.linear_stability import LinearisedTerm, grid_rates, limit_degenerate_diffusion
from symid.simulation.problem import InitialValueProblem

if TYPE_CHECKING:
    from scipy.integrate import OdeSolver

# An explicit Runge-Kutta step has this many stages, and is stable up to this over the largest eigenvalue.
_EXPLICIT_STAGES, _EXPLICIT_REACH = 6, 3.3
# While the whole run takes fewer such steps than this, nothing is gained by a stiff method.
_CHEAP_STEPS = 100
# Steps as short as the fastest transient, after which little of it is left.
_SETTLING_STEPS = 8
# An implicit step costs as much as several explicit ones, so it pays only if the fastest eigenvalue is
# this many times the rate at which the state changes.
_STIFF = 100.0
# Up to this many unknowns, factorising the Jacobian is cheap in any dimension.
_SMALL_SYSTEM = 1500
# Eigenvalues whose imaginary parts are below this share of the largest decay rate suit Chebyshev steps.
_NEARLY_REAL = 0.2
# Steps span no more than this many recorded frames, so that no event in an input is stepped over.
_FRAMES_PER_STEP = 16
# A longer record than this is taken to be oversampled, and counts as this many frames.
_FINEST_DIVISION = 1000

Semidiscretisation = FourierModes | FiniteDifferences


@dataclass(frozen=True)
class TimeStep:
    """The unknowns at the end of a step. `interpolant()` builds the dense output within the step."""

    time: float
    unknowns: np.ndarray
    interpolant: Callable[[], Callable[[np.ndarray], np.ndarray]] | None = None


def discretise(problem: InitialValueProblem) -> tuple[Semidiscretisation, list[LinearisedTerm]]:
    """Return the semidiscretisation that suits a problem, and its linearisation at the start.

    Fourier modes need a smooth solution, so shocks and porous fronts get finite differences on any grid.
    """
    system = problem.system
    has_fronts = limit_degenerate_diffusion(problem)
    differences = FiniteDifferences(problem)
    terms = (
        differences.terms_at(problem.start, problem.state)
        if system.is_implicit
        else differences.terms(problem.start, differences.initial)
    )
    has_shocks = differences.upwind(terms)
    periodic = bool(problem.axes) and all(axis.periodic for axis in problem.axes) and not problem.holes.any()
    if periodic and not (has_fronts or has_shocks or system.lags or system.map_step):
        return FourierModes(problem, terms), terms
    return differences, terms


def steps(
    ode: Semidiscretisation, terms: list[LinearisedTerm], times: np.ndarray, tolerance: float
) -> tuple[str, Iterator[TimeStep]]:
    """Return the method's name and its steps up to the last of `times`, which all lie after the start.

    The stream ends early if the method cannot go on.
    """
    shortest = SHORTEST_STEP * (times[-1] - ode.problem.start)
    if isinstance(ode, FourierModes):
        stream = exponential_steps(ode, times, tolerance, shortest)
        return "Fourier modes, exponential steps", (TimeStep(time, spectra) for time, spectra in stream)
    if ode.problem.system.map_step:
        return "iterated map", _map_steps(ode, ode.problem.system.map_step, times)
    if not np.isfinite(ode.rate(ode.problem.start, ode.initial)).all():
        return "none", iter(())  # scipy's solvers would search for a first step for ever
    solver = _choose_solver(ode, terms, times[-1], tolerance)
    return f"finite differences, {type(solver).__name__} steps", _solver_steps(ode, solver)


def _choose_solver(
    ode: FiniteDifferences, terms: list[LinearisedTerm], end: float, tolerance: float
) -> "OdeSolver":
    """Choose RK45 or, for a stiff problem, Radau if its Jacobian is cheap to factorise, or else RKC."""
    from scipy.integrate import RK45, Radau  # slow to import, and the Fourier method needs none

    from symid.simulation.chebyshev import Chebyshev

    problem = ode.problem
    start, initial = problem.start, ode.initial
    scales = ode.per_entry(problem.scales(end - start))
    options = {"rtol": tolerance, "atol": tolerance * scales, "max_step": _longest_step(ode)}
    arguments = ode.rate, start, initial, end
    radius = ode.radius(start, initial)
    if radius * (end - start) > _EXPLICIT_REACH * _CHEAP_STEPS and not problem.system.inertia:
        stiffness = radius / max(1 / (end - start), _relative_rate(ode, scales, radius))
        if (len(problem.axes) <= 1 or len(initial) <= _SMALL_SYSTEM) and not problem.system.flows:
            if stiffness > _STIFF:
                return Radau(*arguments, jac=ode.jacobian, **options)
        elif _suits_chebyshev(grid_rates(problem, terms), stiffness, tolerance):
            return Chebyshev(*arguments, radius=ode.radius, **options)
    return RK45(*arguments, **options)


def _suits_chebyshev(rates: np.ndarray, stiffness: float, tolerance: float) -> bool:
    """Return whether the shortest waves only decay, and RKC steps would cost less than RK45's."""
    from symid.simulation.chebyshev import stage_count

    reach = stiffness * tolerance ** (1 / 3)  # that step times the largest eigenvalue
    cheaper = stage_count(reach) + 1 < _EXPLICIT_STAGES * reach / _EXPLICIT_REACH
    return bool(cheaper and np.abs(rates.imag).max() < _NEARLY_REAL * -rates.real.min())


def _relative_rate(ode: FiniteDifferences, scales: np.ndarray, radius: float) -> float:
    """Return how fast the state changes relative to its size, once its fastest transients have died."""
    time, unknowns, size = ode.problem.start, ode.initial, 1 / radius
    rate = ode.rate(time, unknowns)
    for _ in range(_SETTLING_STEPS):  # the midpoint rule
        unknowns = unknowns + size * ode.rate(time + size / 2, unknowns + size / 2 * rate)
        time += size
        rate = ode.rate(time, unknowns)
    return float(np.sqrt(np.mean((rate / scales) ** 2)))


def _longest_step(ode: FiniteDifferences) -> float:
    """Return the longest step that outruns neither a delay nor the frames that it reads."""
    problem = ode.problem
    read = problem.system.inputs if ode.free.all() else problem.histories
    # An input that is not smooth may hold a pulse of one frame, which a longer step would pass by.
    limits = [
        _FRAMES_PER_STEP * max(gaps.mean(), gaps.sum() / _FINEST_DIVISION)
        if history.hold == "smooth"
        else gaps.mean()
        for history in map(problem.histories.__getitem__, read)
        if len(gaps := np.diff(history.times))
    ]
    return min([*problem.system.lags, *limits], default=np.inf)


def _solver_steps(ode: FiniteDifferences, solver: "OdeSolver") -> Iterator[TimeStep]:
    try:
        while solver.status == "running":
            try:
                solver.step()
            except RuntimeError:  # the factorisation of a Jacobian that has overflowed
                return
            if solver.status == "failed":
                return
            if ode.problem.system.lags:
                ode.past.append(solver.t, solver.dense_output())
            yield TimeStep(solver.t, solver.y, solver.dense_output)
    finally:
        # scipy's solvers refer to themselves, which would keep all frames alive until a full collection.
        vars(solver).clear()


def _map_steps(ode: FiniteDifferences, size: float, times: np.ndarray) -> Iterator[TimeStep]:
    start, unknowns = ode.problem.start, ode.initial
    counts = (times - start) / size
    if np.abs(counts - np.rint(counts)).max() > CELL_ROUNDING:
        raise InputError(
            f"This map advances by {size:g}: ask for times that are whole steps after {start:g}."
        )
    exact = dict(zip(np.rint(counts).astype(int).tolist(), times.tolist(), strict=True))
    for count in range(1, max(exact) + 1):
        unknowns = ode.rate(start + (count - 1) * size, unknowns)
        # Half a step later, so that a time that is off by rounding finds this state too.
        ode.past.append(start + (count + 0.5) * size, _constant(unknowns))
        yield TimeStep(exact.get(count, start + count * size), unknowns)


def _constant(unknowns: np.ndarray) -> Callable[[float], np.ndarray]:
    return lambda _: unknowns
