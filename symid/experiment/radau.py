"""Radau IIA of order five for d/dt storage(c) = rate(c, t), and Newton's method for a steady state.

scipy's Radau takes no storage and no algebraic rows. All members of a batch take the base's steps and share
its factorisation, so that their differences are smooth in the parameters (internal numerical
differentiation: H. G. Bock, in Modelling of Chemical Reaction Systems, Springer 1981). For the method see
E. Hairer and G. Wanner, Solving Ordinary Differential Equations II (1996), section IV.8.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from symid.experiment.banded import Solver
from symid.experiment.formula import Parameters
from symid.experiment.galerkin import RATE, STORAGE, Galerkin
from symid.operators.radau import radau_rule
from symid.prediction.dynamics import Diverged
from symid.simulation.choices import SHORTEST_STEP

RULE = radau_rule(3)
# The slopes at the nodes of the cubic that starts at zero and has given values at the stages.
_SLOPES = RULE.differentiation[:, 1:]
_eigenvalues, _eigenvectors = np.linalg.eig(_SLOPES[1:])
# One real mode, and one of a conjugate pair.
_MODES = np.argsort(_eigenvalues.imag)[1:]
_RATES, _TO_MODES = _eigenvalues[_MODES], np.linalg.inv(_eigenvectors)[_MODES]
_FROM_MODES = _eigenvectors[:, _MODES] * [1, 2]

NEWTON_STEPS, DAMPED_STEPS = 7, 40
# Newton's method stops at this share of the tolerance. A Jacobian is renewed if it contracts less.
NEWTON_TOLERANCE, SLOW_CONTRACTION = 0.1, 0.03
# The first step after a switch, as a share of the time to the next.
FIRST_STEP = 1e-4
# A field that exceeds its size this many times has blown up.
BLOWN_UP = 1e7


class Step(NamedTuple):
    """The `times` (4, members) of the nodes of one step, and the `states` (unknowns, 4, members) then."""

    times: np.ndarray
    states: np.ndarray


class _Newton(NamedTuple):
    """The Jacobian of the storage, and the solvers of the two modes."""

    mass: csr_array
    real: Solver
    complex: Solver


class Radau:
    """Integrates one batch.

    Args:
        scales: For each unknown, the size of its field, to which the `tolerance` is relative.
        weights: For each unknown, its share in the mean square of an error.
    """

    def __init__(
        self,
        system: Galerkin,
        parameters: Parameters,
        scales: np.ndarray,
        weights: np.ndarray,
        tolerance: float,
    ) -> None:
        self.system, self.parameters, self.base = system, parameters, parameters.base
        self.scales, self.weights, self.tolerance = scales, weights / weights.sum(), tolerance

    def _norm(self, change: np.ndarray) -> float:
        """The root mean square of the base member's change, in tolerances."""
        relative = change[..., 0] / self.scales[:, None]
        return float(np.sqrt(np.mean(self.weights @ relative**2))) / self.tolerance

    def consistent(self, state: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The state (unknowns, 1, members) with the same storage that meets the algebraic rows at this time.

        A step of Newton's is halved until the next correction is smaller (P. Deuflhard, Newton Methods for
        Nonlinear Problems, 2004, section 3.3). If every row is algebraic, this is the steady state.
        """
        system, is_algebraic = self.system, self.system.is_algebraic
        totals = system.evaluate(state, time[None], self.parameters)
        stored = totals[STORAGE].copy()

        def defect(totals: np.ndarray) -> np.ndarray:
            return np.where(is_algebraic[:, None, None], totals[RATE], totals[STORAGE] - stored)[:, 0]

        for _ in range(DAMPED_STEPS):
            jacobians = system.jacobians(state[..., :1], time[0], self.base)
            solve = self.system.pattern.solver(
                np.where(is_algebraic[system.pattern.rows], jacobians[RATE], jacobians[STORAGE])
            )
            step = solve(defect(totals))[:, None]
            for damping in 0.5 ** np.arange(DAMPED_STEPS // 2):
                totals = system.evaluate(trial := state - damping * step, time[None], self.parameters)
                following = solve(defect(totals))[:, None]
                if self._norm(following) < NEWTON_TOLERANCE**2:
                    return trial - following
                if self._norm(following) < self._norm(step):
                    break
            else:
                break
            state = trial
        raise Diverged("Newton's method found no state that meets the walls.")

    def _stages(
        self, guess: np.ndarray, times: np.ndarray, lengths: np.ndarray, stored: np.ndarray, newton: _Newton
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        """The stages by simplified Newton steps, their storage, and the contraction. None if that fails."""
        stages, previous = guess, np.inf
        for count in range(NEWTON_STEPS):
            storage, rate = self.system.evaluate(stages, times, self.parameters)
            modes = _TO_MODES @ (rate - _SLOPES[1:] @ (storage - stored) / lengths)
            changes = np.stack([newton.real(modes[:, 0].real), newton.complex(modes[:, 1])], axis=1)
            size = self._norm(step := (_FROM_MODES @ changes).real)
            # The members need the second step, in which their own residuals are those of a solution.
            if count and size < NEWTON_TOLERANCE:
                storage += (newton.mass @ step.reshape(len(step), -1)).reshape(step.shape)
                return stages + step, storage, size / previous if previous > NEWTON_TOLERANCE else 0.0
            if not size < previous:
                return None
            stages, previous = stages + step, size
        return None

    def _newton(self, jacobians: np.ndarray, length: float) -> _Newton:
        shifts = _RATES[0].real / length, _RATES[1] / length
        solvers = (
            self.system.pattern.solver(shift * jacobians[STORAGE] - jacobians[RATE]) for shift in shifts
        )
        return _Newton(self.system.pattern.matrix(jacobians[STORAGE]), *solvers)

    def _steps_between(
        self, state: np.ndarray, start: np.ndarray, end: np.ndarray, longest: Callable[[float], float]
    ) -> Iterator[Step | None]:
        """Yield each step, and None for each rejected one. Lengths are shares of each member's span."""
        system, span = self.system, end - start
        # The equations are read just inside the span, at whose ends they may jump.
        inset = 1e-10 * span[0] + 4 * np.spacing(abs(end[0]))
        state, done, length = self.consistent(state, start + inset), 0.0, FIRST_STEP
        last: tuple[float, np.ndarray] | None = None
        jacobians, is_fresh, factorised = None, False, 0.0
        while done < 1:
            now = start + done * span + inset
            if length < SHORTEST_STEP or not (abs(state[:, 0, 0]) < BLOWN_UP * self.scales).all():
                raise Diverged(f"The simulation blew up at t = {now[0]:.4g}.")
            length = min(length, longest(now[0]) / span[0])
            length = 1 - done if done + 1.1 * length > 1 else length
            if last is None:
                stored, rate = system.evaluate(state, now[None], self.parameters)
            times = start + (done + length * RULE.nodes[:, None]) * span
            guess = (
                RULE.interpolation(1 + RULE.nodes[1:] * length / last[0]) @ last[1]
                if last
                else state.repeat(3, 1)
            )
            if jacobians is None:
                # In the middle of the step, it is nearest to that of every stage.
                jacobians = system.jacobians(guess[:, 1:2, :1], times[2, 0], self.base)
                is_fresh, factorised = True, 0.0
            if length != factorised:
                newton, factorised = self._newton(jacobians, length * span[0]), length
            solved = self._stages(guess, np.minimum(times[1:], end - inset), length * span, stored, newton)
            if solved is None:
                length, jacobians, last = (length / 2, None, None) if is_fresh else (length, None, last)
                yield None
                continue
            stages, storage, contraction = solved
            # The collocation polynomial misses the equations at the step's start by about the step's error.
            slopes = _SLOPES @ (storage - stored) / (length * span)
            defect = np.where(system.is_algebraic[:, None], 0, rate[:, 0, :1] - slopes[:, 0, :1])
            error = self._norm(newton.real(defect)[:, None])
            # A longer step would contract less.
            factor = float(
                np.clip(0.9 * max(error, 1e-10) ** -0.25, 0.2, np.clip(0.3 / max(contraction, 1e-10), 1, 8))
            )
            if error > 1:
                length *= factor
                yield None
                continue
            last = length, np.concatenate([state, stages], axis=1)
            yield Step(times, last[1])
            state, stored, rate = stages[:, 2:], storage[:, 2:], slopes[:, 3:]
            done, is_fresh = 1.0 if length == 1 - done else done + length, False
            jacobians = None if contraction > SLOW_CONTRACTION else jacobians
            # A step of the same length keeps the factorisation.
            length *= 1 if 0.9 < factor < (1.4 if len(system.space.axes) < 2 else 2.5) else factor

    def steps(
        self, state: np.ndarray, switches: np.ndarray, longest: Callable[[float], float], most: int
    ) -> Iterator[Step]:
        """Yield the steps from the first of the `switches` (n, members) to the last. It tries `most`.

        The equations may jump at each. Between two, each member's clock runs so that all arrive together.
        `longest` gives the longest step that may start at a time.
        """
        for start, end in pairwise(switches):
            for step in self._steps_between(state, start, end, longest):
                if (most := most - 1) < 0:
                    raise Diverged("The simulation needs too many steps.")
                if step:
                    state = step.states[:, 3:]
                    yield step
