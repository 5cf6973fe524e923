"""A law as ordinary differential equations for the state, which are split for an exponential integrator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import ClassVar

import numpy as np
import sympy

from symid.prediction.choices import MOST_WORK, SUBSTEP_CHANGE
from symid.prediction.exponential import ExponentialStep
from symid.prediction.galerkin import Forcing, Galerkin
from symid.prediction.segments import Unpredictable
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, summands
from symid.symbolic.parametric import Values, slope_of
from symid.symbolic.scope import TIME

# So many steps show how many substeps all need.
SAMPLED_STEPS = 16
# A law that needs more substeps between two frames is too stiff or too fast for this scheme.
MOST_SUBSTEPS = 128
# Noise of half a field's spread puts at most this share of it below zero, where a diffusivity may vanish.
BACKWARD_SHARE = 0.3


class Diverged(ArithmeticError):
    """The law cannot be simulated with these constants."""

    def __str__(self) -> str:
        return super().__str__() or "The law could not be simulated near the samples."


@lru_cache(maxsize=256)
def _split_linear(
    lhs: FieldDerivative, right: sympy.Expr, fields: tuple[str, ...], varying: tuple[sympy.Symbol, ...]
) -> tuple[dict[FieldDerivative, sympy.Expr], sympy.Expr]:
    """The coefficients of these fields' derivatives that have no `varying` symbol, and the other summands."""
    linear, rest = dict[FieldDerivative, sympy.Expr](), []
    for summand in summands(right):
        coefficient, operand = summand.as_independent(*derivatives_in(summand), as_Add=False)
        if isinstance(operand, FieldDerivative) and operand.field in fields and not coefficient.has(*varying):
            linear[operand] = linear.get(operand, sympy.S.Zero) + coefficient
        else:
            rest.append(summand)
    return linear, sympy.Add(*rest, _backward_diffusion(lhs, right))


def _own_derivatives(lhs: FieldDerivative, right: sympy.Expr) -> list[FieldDerivative]:
    """The highest even derivatives of the left side's field, each along one axis."""
    derivatives = [d for d in derivatives_in(right) if d.field == lhs.field and not d.orders[0]]
    order = max((sum(d.orders) for d in derivatives if sum(d.orders) % 2 == 0), default=0)
    return [d for d in derivatives if max(d.orders) == sum(d.orders) == order > 0]


def _backward_diffusion(lhs: FieldDerivative, right: sympy.Expr) -> sympy.Expr:
    """What cancels a diffusivity where it is negative, as one that vanishes with the field is below zero."""
    if any(sum(d.orders[1:]) > 2 for d in derivatives_in(right) if d.field == lhs.field):
        return sympy.S.Zero
    slopes = {derivative: slope_of(right, derivative) for derivative in _own_derivatives(lhs, right)}
    return sympy.Add(*[(abs(slope) - slope) / 2 * d for d, slope in slopes.items() if derivatives_in(slope)])


class Dynamics(ABC):
    """dz/dt = L z + N(t, z) for one law at given `values` of its constants, near the `states` of a segment.

    The linear terms gain a constant slope of the others by each derivative, which those lack in turn. For
    diffusion that is the largest slope, so that it does not limit the step, and otherwise the mean.

    Attributes:
        linear: For each linear term, the field whose equation has it, its derivative and its coefficient.
        rest: By field, the other terms.
        slopes: Of those, by field and derivative.
        takes_maps: Whether a coefficient of a linear term may vary in space.
    """

    takes_maps: ClassVar[bool]

    def __init__(self, galerkin: Galerkin, values: Values, states: np.ndarray) -> None:
        self.galerkin, self.values, self.states = galerkin, dict(values), states
        self.space, self.segment = galerkin.space, galerkin.space.segment
        self.linear: list[tuple[str, FieldDerivative, sympy.Expr]] = []
        self.rest: dict[str, sympy.Expr] = {}
        self.slopes: dict[tuple[str, FieldDerivative], sympy.Expr] = {}
        sample = slice(None, None, -(-len(states) // SAMPLED_STEPS**2))
        evaluate = galerkin.evaluator(values, self.segment.times[sample], states[sample])
        varying = (sympy.Symbol(TIME), *(() if self.takes_maps else galerkin.axes))
        for lhs, right in galerkin.law.rates.items():
            linear, nonlinear = _split_linear(lhs, right, (*galerkin.rows,), varying)
            rest, factors = nonlinear, dict(linear)
            for derivative in (d for d in derivatives_in(nonlinear) if d.field in galerkin.rows):
                slopes, order = evaluate(slope := slope_of(nonlinear, derivative)), sum(derivative.orders[1:])
                constant = sympy.Symbol(f"slope|{lhs.field}|{derivative.name}")
                is_diffusive = order and order % 2 == 0
                self.values[constant] = (
                    slopes.flat[np.abs(slopes).argmax()] if is_diffusive else slopes.mean()
                )
                factors[derivative] = factors.get(derivative, sympy.S.Zero) + constant
                rest, self.slopes[lhs.field, derivative] = rest - constant * derivative, slope - constant
            self.linear += [(lhs.field, *pair) for pair in factors.items()]
            if rest != 0:
                self.rest[lhs.field] = rest
        if not np.isfinite(self.matrix).all() or self._is_ill_posed(evaluate):
            raise Diverged
        self._steps: dict[float, ExponentialStep] = {}

    def step(self, size: float) -> ExponentialStep:
        """A step of this length, which is made once."""
        if size not in self._steps:
            self._steps[size] = self._step_of(size)
        return self._steps[size]

    @cached_property
    @abstractmethod
    def matrix(self) -> np.ndarray:
        """L."""

    @abstractmethod
    def _step_of(self, size: float) -> ExponentialStep:
        """Make that step."""

    @property
    @abstractmethod
    def substep_work(self) -> float:
        """The multiplications that one substep in each step adds to a pass over the segment."""

    @abstractmethod
    def linearise(self, substeps: int, forcing: Forcing) -> tuple[np.ndarray, list, np.ndarray]:
        """Advance every frame's state to the next frame.

        Returns those ends, the tangent of each step, and its responses (steps, columns, size) to the forcing.
        """

    def _is_ill_posed(self, evaluate: Callable[[sympy.Expr], np.ndarray]) -> bool:
        """Whether a field's highest even derivative makes short waves grow, more than noise explains."""
        growths = (
            (-1) ** (sum(derivative.orders) // 2) * evaluate(slope_of(right, derivative))
            for lhs, right in self.galerkin.law.rates.items()
            for derivative in _own_derivatives(lhs, right)
        )
        return any(np.linalg.norm(g.clip(0)) > BACKWARD_SHARE * np.linalg.norm(g) for g in growths)

    @property
    def is_exact(self) -> bool:
        """Whether L is the whole law, so that a step of any length makes no error."""
        return not self.rest

    @property
    def is_linear(self) -> bool:
        return not self.slopes

    def truncation(self, states: np.ndarray) -> float:
        """The share of the nonlinear terms that the basis cannot hold, in a typical one of these frames."""
        basis, sample = self.space.basis, slice(None, None, -(-len(self.states) // SAMPLED_STEPS))
        evaluate = self.galerkin.evaluator(self.values, self.segment.times[sample], states[sample])
        shares = [0.0]
        for rates in map(evaluate, self.rest.values()):
            lost = rates - rates @ basis.from_nodes.T @ basis.at(basis.nodes).T
            shares.append(np.median(np.linalg.norm(lost, axis=1)) / np.median(np.linalg.norm(rates, axis=1)))
        return float(np.nanmax(shares))

    @cached_property
    def _rest_forcing(self) -> Forcing:
        return self.galerkin.forcing([self.rest], self.values)

    def _remainder(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._rest_forcing(times, states)[:, 0]

    def _advance(self, step: ExponentialStep, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return step(None if self.is_exact else self._remainder, times, states)

    def _flow(self, indices: np.ndarray, substeps: int) -> np.ndarray:
        """The states at the ends of these steps, which are of one length."""
        step, states = self.step(self.segment.steps[indices[0]] / substeps), self.states[indices]
        for substep in range(substeps):
            states = self._advance(step, self.segment.times[indices] + substep * step.size, states)
            if not np.isfinite(states.sum()):
                break
        return states

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The indices of the steps of each length."""
        return [np.flatnonzero(self.segment.steps == size) for size in np.unique(self.segment.steps)]

    def substeps(self, least: int, tolerance: float) -> int:
        """How many substeps, from `least` on, keep a step's error within this share of its change.

        Each count is compared with the next, half as large again, on a sample of the longest steps.
        """
        fields = [self.states[:, layout.interior[0]] for layout in self.space.layouts.values()]
        changes = [np.mean(np.diff(f, axis=0) ** 2) / (f.var(axis=0).mean() or np.inf) for f in fields]
        count = max(least, int(np.ceil(np.sqrt(max(changes)) / SUBSTEP_CHANGE)))
        work = self.substep_work
        sample = self.groups[-1][:: -(-len(self.groups[-1]) // SAMPLED_STEPS)]
        # The samples show only the smoother modes.
        seen = self.segment.place_count // 2 + 1
        rows = [
            np.arange(self.space.size)[layout.interior[0]][:seen] for layout in self.space.layouts.values()
        ]
        flow = cache(lambda substeps: self._flow(sample, substeps))
        while not self.is_exact:
            coarse, fine = flow(count), flow(more := count + (count + 1) // 2)
            errors, changes = (
                [np.linalg.norm((fine - z)[:, r]) for r in rows] for z in (coarse, self.states[sample])
            )
            # The finer one has a part of the error too, as the scheme is of the fourth order.
            if np.all(np.less_equal(errors, (1 - (count / more) ** 4) * tolerance * np.array(changes))):
                break
            count = more
            if count > MOST_SUBSTEPS or count * work > MOST_WORK:
                raise Diverged
        if count * work > MOST_WORK:
            raise Unpredictable("The record is too long and too detailed for a nonlinear fit by prediction.")
        return count
