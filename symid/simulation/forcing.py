"""A run under a random force, by Heun's method for the drift and Itô's rule for the force."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, prod

import numpy as np
from scipy.ndimage import gaussian_filter

from symid.errors import InputError
from symid.simulation.choices import BLOW_UP
from symid.simulation.differences import FiniteDifferences
from symid.simulation.integrate import Trajectory
from symid.simulation.problem import InitialValueProblem

# A step is at most this share of the fastest mode's time. No mode's variance is then more than 10% low.
STEP_SHARE = 0.6
# Steps between two estimates of the spectral radius, and the most that a run may need.
STEPS_PER_ESTIMATE, MOST_STEPS = 50, 20_000_000


@dataclass(frozen=True)
class Forcing:
    """A random force on one field: white or conserved noise, times a strength that depends on the field.

    The strength is interpolated between `strengths` at `levels` of the field. The noise is correlated over
    `length`, and `offset` is added to the rate. A conserved force has a white one beside it, of `plain_share`
    times its strength.
    """

    levels: tuple[float, ...]
    strengths: tuple[float, ...]
    is_conserved: bool = False
    length: float = 0.0
    offset: float = 0.0
    plain_share: float = 0.0


def _draw_increment(
    force: Forcing, field: np.ndarray, problem: InitialValueProblem, random: np.random.Generator
) -> np.ndarray:
    """Draw the force's Wiener increment over a unit of time."""
    axes = problem.axes
    strength = (
        np.interp(field, force.levels, force.strengths) if len(force.levels) > 1 else force.strengths[0]
    )

    def noise() -> np.ndarray:
        white = random.standard_normal(field.shape)
        if force.length:
            modes = ["wrap" if axis.periodic else "reflect" for axis in axes]
            white = gaussian_filter(
                white, [force.length / np.sqrt(2) / axis.step for axis in axes], mode=modes
            )
        return strength * white / np.sqrt(prod(axis.step for axis in axes))

    if not force.is_conserved:
        return noise()
    total = force.plain_share * noise() if force.plain_share else np.zeros(field.shape)
    for index, axis in enumerate(axes):
        flux = noise()
        # The flux enters each cell from below, and is zero through a wall.
        flux[(slice(None),) * index + (0,)] *= axis.periodic
        total += (flux - np.roll(flux, -1, index)) / axis.step
    return total


def integrate_with_force(
    problem: InitialValueProblem,
    times: np.ndarray,
    forces: Mapping[str, Forcing],
    random: np.random.Generator,
    budget: float = np.inf,
) -> Trajectory:
    """Integrate under random forces to ascending `times`, or until `budget` steps are spent."""
    system = problem.system
    if system.map_step or system.lags or system.is_implicit or len(system.variables) > len(system.fields):
        raise InputError("A random force can be simulated only in a law for u_t with no delay or constraint.")
    ode = FiniteDifferences(problem)
    now, unknowns, frames, longest = problem.start, ode.initial, [], 0.0
    trajectory = Trajectory(np.zeros(0), ode.free, "finite differences, stochastic Heun steps")
    limit, kicks = BLOW_UP * (np.abs(unknowns).max() + 1), np.zeros(problem.state.shape)
    with np.errstate(all="ignore"):
        for time in times.tolist():
            while now < time and not trajectory.failure:
                if trajectory.work % STEPS_PER_ESTIMATE == 0:
                    longest = STEP_SHARE / (ode.radius(now, unknowns) or STEP_SHARE / (time - now))
                step, state = (time - now) / ceil((time - now) / longest), ode.state(now, unknowns)
                for field, force in forces.items():
                    row = system.fields.index(field)
                    increment = _draw_increment(force, state[row], problem, random)
                    kicks[row] = np.sqrt(step) * increment + step * force.offset
                kicked, rate = unknowns + kicks[ode.free], ode.rate(now, unknowns)
                now = time if time - now <= longest else now + step
                unknowns = kicked + step / 2 * (rate + ode.rate(now, kicked + step * rate))
                trajectory.work += 1
                if not np.abs(unknowns).max() < limit:
                    trajectory.failure = f"the solution blows up near t = {now:.4g}"
                elif (times[-1] - now) / longest > MOST_STEPS and budget == np.inf:
                    trajectory.failure = f"the steps are too short to go on from t = {now:.4g}"
            if trajectory.failure or trajectory.work > budget:
                break
            frames.append(ode.state(time, unknowns).copy())
    trajectory.frames = np.reshape(frames, (-1, *problem.state.shape))
    trajectory.frames[:, :, problem.holes] = np.nan
    return trajectory
