"""Choose a discretisation and a time integrator for a problem, and present them all as a stream of steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.integrate import RK45, OdeSolver, Radau

from symid.errors import InputError
from symid.simulation.character import Term, grid_rates, limit_degenerate_diffusion
from symid.simulation.chebyshev import Chebyshev
from symid.simulation.differences import Differences
from symid.simulation.exponential import exponential_steps
from symid.simulation.fourier import Fourier
from symid.simulation.problem import Problem

# A step below this share of the whole run means a singularity.
_SHORTEST_STEP = 1e-13
# An explicit Runge-Kutta step is stable up to about 3 / (largest eigenvalue). While the whole run takes
# fewer such steps than this, nothing is gained by a stiff method.
_CHEAP_STEPS = 100
# An implicit step costs as much as several explicit ones, so it pays only if the fastest eigenvalue is
# this many times the rate at which the state changes.
_STIFF = 100.0
# Up to this many unknowns, factorising the Jacobian is cheap in any dimension.
_SMALL_SYSTEM = 1500
# Eigenvalues whose imaginary parts are below this share of the largest decay rate suit Chebyshev steps.
_NEARLY_REAL = 0.2
# Output times within this many steps of a whole number belong to a map.
_STEP_ROUNDING = 1e-6
# Steps span no more than this many recorded frames, so that no event in an input is stepped over.
_FRAMES_PER_STEP = 16

System = Fourier | Differences


@dataclass(frozen=True)
class Step:
    """The system's unknowns at `time`, and a maker of the function that gives them within the step."""

    time: float
    unknowns: np.ndarray
    interpolant: Callable[[], Callable[[np.ndarray], np.ndarray]] | None = None


def discretise(problem: Problem) -> tuple[System, list[Term]]:
    """The system for this problem, and its linearisation at the start.

    Fourier modes need a smooth solution, so shocks and porous fronts get finite differences on any grid.
    """
    law = problem.law
    has_fronts = limit_degenerate_diffusion(problem)
    differences = Differences(problem)
    terms = differences.terms(problem.start, differences.initial)
    has_shocks = differences.upwind(terms)
    periodic = bool(problem.axes) and all(axis.periodic for axis in problem.axes) and not problem.holes.any()
    if periodic and not (has_fronts or has_shocks or law.lags or law.map_step):
        return Fourier(problem, terms), terms
    return differences, terms


def steps(
    system: System, terms: list[Term], times: np.ndarray, tolerance: float
) -> tuple[str, Iterator[Step]]:
    """The method's name and its steps up to the last of `times`, which all lie after the start.

    The stream ends early if the method cannot go on.
    """
    shortest = _SHORTEST_STEP * (times[-1] - system.problem.start)
    if isinstance(system, Fourier):
        stream = exponential_steps(system, times, tolerance, shortest)
        return "Fourier modes, exponential steps", (Step(time, spectra) for time, spectra in stream)
    if system.problem.law.map_step:
        return "iterated map", _map_steps(system, system.problem.law.map_step, times)
    if not np.isfinite(system.rate(system.problem.start, system.initial)).all():
        return "none", iter(())  # scipy's solvers would search for a first step for ever
    solver = _solver(system, terms, times[-1], tolerance)
    return f"finite differences, {type(solver).__name__} steps", _solver_steps(system, solver)


def _solver(system: Differences, terms: list[Term], end: float, tolerance: float) -> OdeSolver:
    problem = system.problem
    start, initial = problem.start, system.initial
    scales = system.per_entry(problem.scales(end - start))
    options = {"rtol": tolerance, "atol": tolerance * scales, "max_step": _longest_step(system)}
    arguments = system.rate, start, initial, end
    radius = system.radius(start, initial)
    if radius * (end - start) > 3 * _CHEAP_STEPS:
        rates = grid_rates(problem, terms)
        decays = np.abs(rates.imag).max() < _NEARLY_REAL * -rates.real.min()
        if len(problem.axes) <= 1 or len(initial) <= _SMALL_SYSTEM:
            if radius > _STIFF * _pace(system, scales, radius):
                return Radau(*arguments, jac=system.jacobian, **options)
        elif decays:
            return Chebyshev(*arguments, radius=system.radius, **options)
    return RK45(*arguments, **options)


def _pace(system: Differences, scales: np.ndarray, radius: float) -> float:
    """How fast the state changes once its fastest transients have died, relative to its size."""
    trial = RK45(
        system.rate,
        system.problem.start,
        system.initial,
        np.inf,
        first_step=1 / radius,
        max_step=1 / radius,
        rtol=1.0,
        atol=scales,
    )
    for _ in range(10):
        if trial.status == "running":
            trial.step()
    return float(np.sqrt(np.mean((trial.f / scales) ** 2)))


def _longest_step(system: Differences) -> float:
    """A step must not outrun a delay, as its own values are not known yet."""
    problem = system.problem
    read = problem.law.inputs if system.free.all() else problem.tracks
    frames = [np.diff(problem.tracks[name].times) for name in read]
    limits = [_FRAMES_PER_STEP * max(gaps.mean(), gaps.sum() / 1000) for gaps in frames if len(gaps)]
    return min([*problem.law.lags, *limits], default=np.inf)


def _solver_steps(system: Differences, solver: OdeSolver) -> Iterator[Step]:
    while solver.status == "running":
        try:
            solver.step()
        except RuntimeError:  # the factorisation of a Jacobian that has overflowed
            return
        if solver.status != "failed":
            if system.problem.law.lags:
                system.past.append(solver.t, solver.dense_output())
            yield Step(solver.t, solver.y, solver.dense_output)


def _map_steps(system: Differences, size: float, times: np.ndarray) -> Iterator[Step]:
    start, unknowns = system.problem.start, system.initial
    counts = (times - start) / size
    if np.abs(counts - np.rint(counts)).max() > _STEP_ROUNDING:
        raise InputError(
            f"This map advances by {size:g}: ask for times that are whole steps after {start:g}."
        )
    exact = dict(zip(np.rint(counts).astype(int).tolist(), times.tolist(), strict=True))
    for count in range(1, max(exact) + 1):
        unknowns = system.rate(start + (count - 1) * size, unknowns)
        # Half a step later, so that a time that is off by rounding finds this state too.
        system.past.append(start + (count + 0.5) * size, _constant(unknowns))
        yield Step(exact.get(count, start + count * size), unknowns)


def _constant(unknowns: np.ndarray) -> Callable[[float], np.ndarray]:
    return lambda _: unknowns
