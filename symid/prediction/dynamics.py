"""A law as ordinary differential equations for the state, by Galerkin's method, and their linearisation."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import sympy

from symid.prediction.choices import MOST_WORK, SUBSTEP_CHANGE
from symid.prediction.exponential import ExponentialStep, apply
from symid.prediction.segments import Unpredictable
from symid.prediction.state_space import StateSpace
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, summands
from symid.symbolic.numeric import compiled
from symid.symbolic.parametric import ParametricLaw, Values, slope_of
from symid.symbolic.scope import TIME

# A batch of steps holds about so many numbers in each array, which keeps it in the processor's cache.
BATCH_VALUES = 100_000
# So many steps show how many substeps all need.
SAMPLED_STEPS = 16
# A law that needs more substeps between two frames is too stiff or too fast for this scheme.
MOST_SUBSTEPS = 128
# So many products of two matrices make one substep of a nonlinear law.
PRODUCTS = 8

# By field, something that is added to its right side, in flat field derivatives.
Addition = Mapping[str, sympy.Expr]
# From times (count,) and states (count, size) to additions to the states' rates, (count, columns, size).
Forcing = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Diverged(ArithmeticError):
    """The law cannot be simulated with these constants."""

    def __str__(self) -> str:
        return "The law could not be simulated near the samples."


class Linearisation(NamedTuple):
    """To first order, the state after step k is ends[k] + transitions[k] @ (a change of its first state).

    `responses` (steps, columns, size) are the changes of that state under each column of the forcing.
    Steps with one transition share the very same array.
    """

    ends: np.ndarray
    transitions: list[np.ndarray]
    responses: np.ndarray


@lru_cache(maxsize=1024)
def _function_of(expression: sympy.Expr) -> tuple[list[sympy.Symbol], Callable[..., np.ndarray]]:
    symbols = sorted(expression.free_symbols, key=str)
    return symbols, compiled(symbols, expression, optimise=True)


@lru_cache(maxsize=256)
def _split_linear(
    lhs: FieldDerivative, right: sympy.Expr
) -> tuple[dict[FieldDerivative, sympy.Expr], sympy.Expr]:
    """The coefficient of each derivative that stands linearly, with no time in it, and the other summands."""
    linear, rest = dict[FieldDerivative, sympy.Expr](), []
    for summand in summands(right):
        coefficient, operand = summand.as_independent(*derivatives_in(summand), as_Add=False)
        if isinstance(operand, FieldDerivative) and not coefficient.has(sympy.Symbol(TIME)):
            linear[operand] = linear.get(operand, sympy.S.Zero) + coefficient
        else:
            rest.append(summand)
    return linear, sympy.Add(*rest, _backward_diffusion(lhs, right))


def _backward_diffusion(lhs: FieldDerivative, right: sympy.Expr) -> sympy.Expr:
    """What cancels a diffusivity where it is negative, as one that vanishes with the field is below zero."""
    own = {sum(d.orders): d for d in derivatives_in(right) if d.field == lhs.field and not d.orders[0]}
    if max(own, default=0) != 2 or not derivatives_in(diffusivity := slope_of(right, own[2])):
        return sympy.S.Zero
    return (sympy.Abs(diffusivity) - diffusivity) / 2 * own[2]


class Galerkin:
    """Evaluates expressions in the fields on a state space, and projects them onto its inner functions."""

    def __init__(self, space: StateSpace, law: ParametricLaw) -> None:
        self.space, self.law = space, law
        self.axes = list(map(sympy.Symbol, law.scope.space))
        self._controls = {sympy.Symbol(name): value for name, value in space.segment.controls.items()}
        self.at_nodes = cache(lambda derivative: self.sampling(derivative, space.basis.nodes))
        self.projections = {
            f: layout.to_inner @ space.basis.from_nodes for f, layout in space.layouts.items()
        }
        self.rows = {field: layout.interior[-1] for field, layout in space.layouts.items()}

    def sampling(self, derivative: FieldDerivative, points: np.ndarray) -> np.ndarray:
        """(points, state): the map from a state to a derivative of a field."""
        functions = self.space.basis.at(points, sum(derivative.orders[1:]))
        return functions @ self.space.coefficients(derivative.field, derivative.orders[0])

    def evaluator(
        self, values: Values, times: np.ndarray, states: np.ndarray
    ) -> Callable[[sympy.Expr], np.ndarray]:
        """A function that gives any expression at the nodes of these states, of shape (count, nodes)."""
        nodes = self.space.basis.nodes
        # A float of numpy overflows to infinity, where one of Python raises.
        known: dict = {symbol: np.float64(value) for symbol, value in values.items()}
        known |= {**self._controls, sympy.Symbol(TIME): times[:, None]}
        known |= dict.fromkeys(self.axes, nodes)

        def evaluate(expression: sympy.Expr) -> np.ndarray:
            symbols, function = _function_of(expression)
            for derivative in (symbol for symbol in symbols if symbol not in known):
                known[derivative] = apply(self.at_nodes(derivative), states)
            return np.broadcast_to(function(*map(known.get, symbols)), (len(times), len(nodes)))

        return evaluate

    def forcing(self, additions: Sequence[Addition], values: Values) -> Forcing:
        """The forcing with one column for each of these additions to the right sides."""

        def columns(times: np.ndarray, states: np.ndarray) -> np.ndarray:
            evaluate = self.evaluator(values, times, states)
            rates = np.zeros((len(times), len(additions), self.space.size))
            for column, addition in enumerate(additions):
                for field, expression in addition.items():
                    if expression != 0:
                        rates[:, column, self.rows[field]] = evaluate(expression) @ self.projections[field].T
            return rates

        return columns

    def matrix(
        self, field: str, derivative: FieldDerivative, factor: sympy.Expr, values: Values
    ) -> np.ndarray:
        """The rows of a field for a linear term, by exact quadrature, which keeps its symmetry."""
        basis, (symbols, function) = self.space.basis, _function_of(factor)
        points, weights = basis.quadrature
        known: dict = {**values, **self._controls, **dict.fromkeys(self.axes, points)}
        tests = basis.at(points) @ self.space.layouts[field].inner_functions
        return tests.T * (weights * function(*map(known.get, symbols))) @ self.sampling(derivative, points)


def _step_of(matrix: np.ndarray, space: StateSpace, size: float) -> ExponentialStep:
    return ExponentialStep(matrix, size, space.units(size))


class Dynamics:
    """dz/dt = L z + N(t, z) for one law at given `values` of its constants, near the `states` of a segment.

    L has the linear terms, and a constant slope of the others by each derivative, which N lacks in turn. For
    diffusion that is the largest slope, so that it does not limit the step, and otherwise the mean.
    """

    def __init__(self, galerkin: Galerkin, values: Values, states: np.ndarray) -> None:
        self.galerkin, self.values, self.states = galerkin, dict(values), states
        self.space, self.segment = galerkin.space, galerkin.space.segment
        self.matrix = self.space.kinematics()
        self._rest: dict[str, sympy.Expr] = {}
        self._slopes: dict[tuple[str, FieldDerivative], sympy.Expr] = {}
        sample = slice(None, None, -(-len(states) // SAMPLED_STEPS**2))
        evaluate = galerkin.evaluator(values, self.segment.times[sample], states[sample])
        for lhs, right in galerkin.law.rates.items():
            linear, nonlinear = _split_linear(lhs, right)
            rest, factors = nonlinear, dict(linear)
            for derivative in derivatives_in(nonlinear):
                slopes, order = evaluate(slope := slope_of(nonlinear, derivative)), sum(derivative.orders[1:])
                constant = sympy.Symbol(f"slope|{lhs.field}|{derivative.name}")
                is_diffusive = order and order % 2 == 0
                self.values[constant] = (
                    slopes.flat[np.abs(slopes).argmax()] if is_diffusive else slopes.mean()
                )
                factors[derivative] = factors.get(derivative, sympy.S.Zero) + constant
                rest, self._slopes[lhs.field, derivative] = rest - constant * derivative, slope - constant
            for derivative, factor in factors.items():
                self.matrix[galerkin.rows[lhs.field]] += galerkin.matrix(
                    lhs.field, derivative, factor, self.values
                )
            if rest != 0:
                self._rest[lhs.field] = rest
        if not np.isfinite(self.matrix).all() or self._is_ill_posed(evaluate):
            raise Diverged
        self._step = cache(partial(_step_of, self.matrix, self.space))

    def _is_ill_posed(self, evaluate: Callable[[sympy.Expr], np.ndarray]) -> bool:
        """Whether a field's highest even derivative makes short waves grow, in most of the states."""
        for lhs, right in self.galerkin.law.rates.items():
            own = {
                sum(d.orders[1:]): d
                for d in derivatives_in(right)
                if (d.field, d.orders[0]) == (lhs.field, 0)
            }
            order = max((order for order in own if order % 2 == 0), default=0)
            if order and (-1) ** (order // 2) * evaluate(slope_of(right, own[order])).mean() > 0:
                return True
        return False

    @property
    def is_linear(self) -> bool:
        return not self._slopes

    @cached_property
    def truncation(self) -> float:
        """The share of the nonlinear terms that the basis cannot hold, in a typical frame."""
        basis, sample = self.space.basis, slice(None, None, -(-len(self.states) // SAMPLED_STEPS))
        evaluate = self.galerkin.evaluator(self.values, self.segment.times[sample], self.states[sample])
        lost, shares = np.eye(len(basis.nodes)) - basis.at(basis.nodes) @ basis.from_nodes, [0.0]
        for rates in map(evaluate, self._rest.values()):
            shares.append(
                np.median(np.linalg.norm(rates @ lost.T, axis=1)) / np.median(np.linalg.norm(rates, axis=1))
            )
        return float(np.nanmax(shares))

    def _remainder(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.galerkin.forcing([self._rest], self.values)(times, states)[:, 0]

    def _jacobians(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The transposed Jacobian of N at each state, of shape (count, size, size)."""
        galerkin, evaluate = self.galerkin, self.galerkin.evaluator(self.values, times, states)
        jacobians = np.zeros((len(times), self.space.size, self.space.size), np.float32)
        for field, projection in galerkin.projections.items():
            parts = [
                evaluate(slope).astype(np.float32)[:, None] * galerkin.at_nodes(d).T.astype(np.float32)
                for (row, d), slope in self._slopes.items()
                if row == field
            ]
            if parts:
                jacobians[..., galerkin.rows[field]] = apply(
                    projection.astype(np.float32), sum(parts[1:], parts[0])
                )
        return jacobians

    def _advance(self, step: ExponentialStep, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return step(self._remainder if self._rest else None, times, states)

    def _flow(self, indices: np.ndarray, substeps: int) -> np.ndarray:
        """The states at the ends of these steps, which are of one length."""
        step, states = self._step(self.segment.steps[indices[0]] / substeps), self.states[indices]
        for substep in range(substeps):
            states = self._advance(step, self.segment.times[indices] + substep * step.size, states)
        return states

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The indices of the steps of each length."""
        return [np.flatnonzero(self.segment.steps == size) for size in np.unique(self.segment.steps)]

    def substeps(self, least: int, tolerance: float) -> int:
        """How many substeps, from `least` on, keep a step's error within this share of its change.

        It is found by step doubling, on a sample of the longest steps.
        """
        fields = [self.states[:, layout.interior[0]] for layout in self.space.layouts.values()]
        changes = [np.mean(np.diff(f, axis=0) ** 2) / (f.var(axis=0).mean() or np.inf) for f in fields]
        count = max(least, int(np.ceil(np.sqrt(max(changes)) / SUBSTEP_CHANGE)))
        work = PRODUCTS * len(self.states) * self.space.size**3 * (not self.is_linear)
        sample = self.groups[-1][:: -(-len(self.groups[-1]) // SAMPLED_STEPS)]
        # The samples show only the smoother modes.
        seen = len(self.segment.places) // 2 + 1
        rows = [
            np.arange(self.space.size)[layout.interior[0]][:seen] for layout in self.space.layouts.values()
        ]
        while self._rest:
            coarse, fine = self._flow(sample, count), self._flow(sample, 2 * count)
            errors, changes = (
                [np.linalg.norm((fine - z)[:, r]) for r in rows] for z in (coarse, self.states[sample])
            )
            if np.all(np.less_equal(errors, tolerance * np.array(changes))):
                break
            count += (count + 1) // 2
            if count > MOST_SUBSTEPS or count * work > MOST_WORK:
                raise Diverged
        if count * work > MOST_WORK:
            raise Unpredictable("The record is too long and too detailed for a nonlinear fit by prediction.")
        return count

    def _tangents(
        self, indices: np.ndarray, substeps: int, forcing: Forcing, columns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of these steps, and their sensitivities (steps, columns, size) to second order.

        Under a nonlinear law, the sensitivities to the first state follow those to the forcing.
        """
        size, step = self.space.size, self._step(self.segment.steps[indices[0]] / substeps)
        propagator, constant, ramp = (
            m.astype(np.float32) for m in (step.propagator, step.constant, step.ramp)
        )
        times, states = self.segment.times[indices], self.states[indices]
        first = np.eye(columns + size * (not self.is_linear), size, -columns, np.float32)
        tangents = np.tile(first, (len(indices), 1, 1))

        def rates_at(times: np.ndarray, states: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            forced = forcing(times, states).astype(np.float32)
            if self.is_linear:
                return lambda _: forced
            jacobians = self._jacobians(times, states)

            def rates(tangents: np.ndarray) -> np.ndarray:
                total = tangents @ jacobians
                total[:, :columns] += forced
                return total

            return rates

        rates = rates_at(times, states)
        for _ in range(substeps):
            before = rates(tangents)
            states, times = self._advance(step, times, states), times + step.size
            rates = rates_at(times, states)
            tangents = apply(propagator, tangents) + apply(constant, before)
            tangents += apply(ramp, rates(tangents) - before)
        return states, tangents

    def linearise(self, substeps: int, forcing: Forcing) -> Linearisation:
        """Advance every frame's state to the next frame, with the sensitivities of that."""
        size, count = self.space.size, len(self.segment.steps)
        columns = forcing(self.segment.times[:1], self.states[:1]).shape[1]
        ends, responses = np.empty((count, size)), np.empty((count, columns, size), np.float32)
        transitions: list = [None] * count
        batch = max(BATCH_VALUES // (size * (columns + 1 + size * (not self.is_linear))), 1)
        for group in self.groups:
            shared = np.linalg.matrix_power(
                self._step(self.segment.steps[group[0]] / substeps).propagator, substeps
            )
            for indices in np.split(group, range(batch, len(group), batch)):
                ends[indices], tangents = self._tangents(indices, substeps, forcing, columns)
                responses[indices] = tangents[:, :columns]
                for index, tangent in zip(indices.tolist(), tangents, strict=True):
                    transitions[index] = shared if self.is_linear else tangent[columns:].T
                if not np.isfinite(tangents).all():
                    raise Diverged
        if not np.isfinite(ends).all():
            raise Diverged
        return Linearisation(ends, transitions, responses)
