"""The finite-difference discretisation: any walls, holes, uneven points, shocks, delays and maps."""

from functools import cached_property

import numpy as np
from scipy import sparse

from symid.errors import InputError
from symid.simulation.field_operators import FieldOperator
from symid.simulation.grid import DifferenceGrid
from symid.simulation.history import StepHistory
from symid.simulation.implicit import Inertia, Projection, projection_of, solenoidal_histories
from symid.simulation.linear_stability import LinearisedTerm, advection_speeds, linearise
from symid.simulation.problem import InitialValueProblem
from symid.simulation.stencils import WENO_GHOST_POINTS, Stencil, weno_differences


class FiniteDifferences:
    """dy/dt = rate(t, y), where y is a real vector of the variables at the free grid points.

    The other points are known at all times: they follow the data or lie on a Dirichlet wall. A complex
    value is two entries of y. For a map, `rate` is the next y.
    """

    def __init__(self, problem: InitialValueProblem) -> None:
        self.problem, self.grid, system = problem, DifferenceGrid(problem), problem.system
        self.evaluations = 0
        self.past = StepHistory(max(system.lags, default=0.0))
        self._walls = [
            (wall, (row, *index))
            for row, name in enumerate(system.variables)
            for wall, index in self.grid.pinned(name)
        ]
        pinned = np.zeros(problem.state.shape, bool)
        for _, index in self._walls:
            pinned[index] = True
        self._held = np.array([self.grid.held(field) for field, _ in system.variables]) & ~pinned
        self.free = ~self._held & ~pinned
        if not self.free.any():
            raise InputError("No point is left to simulate between the edges and the holes.")
        self._all_free = bool(self.free.all())
        self._template = np.zeros_like(problem.state, order="C")
        histories = (
            solenoidal_histories(self.grid) if system.flows and self._held.any() else problem.histories
        )
        self._edges = [
            (row, np.flatnonzero(held), histories[field].select(held), rate)
            for row, ((field, rate), held) in enumerate(zip(system.variables, self._held, strict=True))
            if held.any()
        ]
        self._linear: dict[tuple[int, int], Stencil] = {}
        self._convolutions = [term for term in system.linear if term[1].kernel is not None]
        for row, operator, constant in system.linear:
            if operator.kernel is None:
                self._add_linear(
                    row, system.variables.index(operator.variable), self.grid.stencil(operator) * constant
                )
        self._shocks: set[FieldOperator] = set()
        self._inertia = [
            Inertia(self.grid, row, self.free[row]) for row in {term[0] for term in system.inertia}
        ]
        start = problem.state.copy()
        for row, points, history, rate in self._edges if self._inertia else ():
            start[row].put(points, history.at(problem.start, rate))
        for inertia in self._inertia:
            inertia.apply(start, problem.start)
        self.initial = self._pack(start)

    @cached_property
    def projections(self) -> list[Projection]:
        flows = self.problem.system.flows
        return [projection_of(self.grid, flow, [self.free[row] for row, _ in flow]) for flow in flows]

    @cached_property
    def _implicit(self) -> list[Inertia | Projection]:
        return [*self._inertia, *self.projections]

    def upwind(self, terms: list[LinearisedTerm]) -> bool:
        """Add upwind damping where advection dominates, and return whether a flux may form shocks."""
        system = self.problem.system
        if system.map_step or system.inertia:
            return False
        for (row, index), speed in advection_speeds(self.problem, terms).items():
            fluxes = {
                operator
                for operator in system.inners
                if operator.is_flux
                and operator.variable == system.variables[row]
                and operator.orders[index] == sum(operator.orders) == 1
            }
            if fluxes and not (system.flows or np.iscomplexobj(self._template)):
                self._shocks |= fluxes
            elif self.grid.accuracies[index] > 2:
                self._add_linear(row, row, self.grid.damping(index) * (speed * (1 + self.problem.crude)))
        return bool(self._shocks)

    def state(self, time: float, vector: np.ndarray) -> np.ndarray:
        """Return all variables on the whole grid, of shape (variables, *grid)."""
        values = np.ascontiguousarray(vector).view(self._template.dtype)
        if self._all_free and not self._implicit:
            return values.reshape(self._template.shape)
        state = self._template.copy()
        state[self.free] = values
        for wall, index in self._walls:
            state[index] = wall.at(time)
        for row, points, history, rate in self._edges:
            state[row].put(points, history.at(time, rate))
        for implicit in self._implicit:
            implicit.resolve(state, time)
        return state

    def rate(self, time: float, vector: np.ndarray) -> np.ndarray:
        """Return dy/dt, or for a map the next y."""
        self.evaluations += 1
        system, state = self.problem.system, self.state(time, vector)
        padded = self._pad(state, time)
        rates = np.empty_like(state)
        system.rest(self._read(system.operators, time, state, padded), self.problem.mesh, time, rates)
        for (row, column), stencil in self._linear.items():
            rates[row] += stencil(padded[column])
        for row, operator, constant in self._convolutions:
            rates[row] += constant * self._read([operator], time, state, padded)[0]
        return self._pack(rates)

    def terms(self, time: float, vector: np.ndarray) -> list[LinearisedTerm]:
        """Linearise the right side about y."""
        return self.terms_at(time, self.state(time, vector))

    def terms_at(self, time: float, state: np.ndarray) -> list[LinearisedTerm]:
        values = self._read(self.problem.system.operators, time, state, self._pad(state, time))
        return linearise(self.problem, values, time, state)

    def jacobian(self, time: float, vector: np.ndarray) -> sparse.csc_array:
        """Return d rate / dy, without convolutions, which are dense and never stiff."""
        system, state = self.problem.system, self.state(time, vector)
        padded, size = self._pad(state, time), state[0].size
        values = self._read(system.operators, time, state, padded)
        blocks = {place: stencil.matrix for place, stencil in self._linear.items()}
        for row, operator, slope in system.slopes(values, self.problem.mesh, time, state):
            if operator.kernel is None:
                column = system.variables.index(operator.variable)
                block = self.grid.stencil(operator).matrix * np.reshape(slope, (-1, 1))
                if operator.inner is not None:
                    block = block * system.inners[operator].slope(padded[column])
                blocks[row, column] = blocks.get((row, column), 0) + block
        layout = [[sparse.csr_array((size, size))] * len(state) for _ in state]
        for (row, column), block in blocks.items():
            layout[row][column] = block @ self.grid.ghosts[system.variables[column]].matrix
        free = np.flatnonzero(self.free)
        matrix = sparse.block_array(layout, format="csr")[free][:, free]
        if np.iscomplexobj(state):
            matrix = sparse.kron(matrix.real, np.eye(2)) + sparse.kron(matrix.imag, [[0, -1], [1, 0]])
        matrix = sparse.csc_array(matrix)
        matrix.data = np.nan_to_num(matrix.data, posinf=0.0, neginf=0.0)
        return matrix

    def radius(self, time: float, vector: np.ndarray) -> float:
        """Estimate the Jacobian's spectral radius from above."""
        bounds = np.zeros((len(self._template),) * 2)
        for term in self.terms(time, vector):
            if term.operator.kernel is None:
                norm = self.grid.stencil(term.operator).norm
                bounds[term.row, term.column] += np.abs(term.slope).max() * norm
        # Eigenvalues, unlike row sums, do not depend on the units of the variables.
        return float(np.abs(np.linalg.eigvals(np.nan_to_num(bounds))).max())

    def per_entry(self, sizes: np.ndarray) -> np.ndarray:
        """Repeat one number for each variable over that variable's entries in y."""
        counts = self.free.reshape(len(sizes), -1).sum(axis=1)
        return np.repeat(sizes, counts * (2 if np.iscomplexobj(self._template) else 1))

    def _add_linear(self, row: int, column: int, stencil: Stencil) -> None:
        known = self._linear.get((row, column))
        self._linear[row, column] = known + stencil if known else stencil

    def _pack(self, state: np.ndarray) -> np.ndarray:
        return (state.ravel() if self._all_free else state[self.free]).view(float)

    def _pad(self, state: np.ndarray, time: float) -> list[np.ndarray]:
        return [
            self.grid.ghosts[name](state[row], time) for row, name in enumerate(self.problem.system.variables)
        ]

    def _read(
        self, operators: list[FieldOperator], time: float, state: np.ndarray, padded: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the value of each operator on the grid."""
        system = self.problem.system

        def read(operator: FieldOperator) -> np.ndarray:
            if system.is_state(operator):
                row = system.variables.index(operator.variable)
                return state[row] if operator.is_value else self._apply(operator, padded[row])
            values = self._past_or_input(operator.variable, time - operator.lag)
            ghosts = self.grid.ghosts[operator.variable]
            return values if operator.is_value else self._apply(operator, ghosts(values, time - operator.lag))

        return [read(operator) for operator in operators]

    def _past_or_input(self, variable: tuple[str, int], time: float) -> np.ndarray:
        variables = self.problem.system.variables
        if variable in variables and time > self.problem.start and self.past:
            return self.state(time, self.past.at(time))[variables.index(variable)]
        return self.problem.recorded(variable, time)

    def _apply(self, operator: FieldOperator, padded: np.ndarray) -> np.ndarray:
        operand = padded if operator.inner is None else self.problem.system.inners[operator](padded)
        if operator in self._shocks:
            return self._shock_derivative(operator, operand, padded)
        derivative = self.grid.stencil(operator)(operand)
        return derivative if operator.kernel is None else self.grid.kernels[operator.kernel](derivative)

    def _shock_derivative(self, operator: FieldOperator, flux: np.ndarray, values: np.ndarray) -> np.ndarray:
        index = operator.orders.index(1)
        speed = float(np.abs(self.problem.system.inners[operator].slope(values)).max())
        flux, values = (self.grid.lines(array, index, WENO_GHOST_POINTS) for array in (flux, values))
        differences = np.moveaxis(weno_differences(flux, values, speed), 0, index)
        return differences / self.grid.cells[index]
