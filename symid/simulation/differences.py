"""The finite-difference discretisation: any walls, holes, uneven points, shocks, delays and maps."""

import numpy as np
from scipy import sparse

from symid.errors import InputError
from symid.simulation import shocks
from symid.simulation.character import Term, advection_speeds, linearise
from symid.simulation.grid import Grid
from symid.simulation.problem import Problem
from symid.simulation.readings import Reading
from symid.simulation.stencil import Stencil
from symid.simulation.tracks import Past


class Differences:
    """dy/dt = rate(t, y), where y is a real vector of the variables at the free grid points.

    The other points are known at all times: they follow the data or lie on a Dirichlet wall. A complex
    value is two entries of y. For a map, `rate` is the next y.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.grid, law = problem, Grid(problem), problem.law
        self.evaluations = 0
        self.past = Past(max(law.lags, default=0.0))
        pinned = np.array([self.grid.pinned(variable) for variable in law.variables])
        self._held = np.array([self.grid.held(field) for field, _ in law.variables]) & np.isnan(pinned)
        self.free = ~self._held & np.isnan(pinned)
        if not self.free.any():
            raise InputError("No point is left to simulate between the edges and the holes.")
        self._all_free = bool(self.free.all())
        self._template = np.nan_to_num(pinned).astype(problem.state.dtype)
        self._edges = [
            (row, np.flatnonzero(held), problem.tracks[field].select(held), rate)
            for row, ((field, rate), held) in enumerate(zip(law.variables, self._held, strict=True))
            if held.any()
        ]
        self._linear: dict[tuple[int, int], Stencil] = {}
        self._convolutions = [term for term in law.linear if term[1].kernel is not None]
        for row, reading, constant in law.linear:
            if reading.kernel is None:
                self._add_linear(
                    row, law.variables.index(reading.variable), self.grid.stencil(reading) * constant
                )
        self._shocks: set[Reading] = set()
        self.initial = self._pack(problem.state)

    def upwind(self, terms: list[Term]) -> bool:
        """Damp the shortest waves where advection rules. Returns whether a flux may form shocks."""
        law = self.problem.law
        if law.map_step:
            return False
        for (row, index), speed in advection_speeds(self.problem, terms).items():
            fluxes = {
                reading
                for reading in law.inners
                if reading.variable == law.variables[row]
                and reading.orders[index] == sum(reading.orders) == 1
            }
            if fluxes and not np.iscomplexobj(self._template):
                self._shocks |= fluxes
            elif self.grid.accuracies[index] > 2:
                self._add_linear(row, row, self.grid.damping(index) * speed)
        return bool(self._shocks)

    def state(self, time: float, vector: np.ndarray) -> np.ndarray:
        """All variables on the whole grid, of shape (variables, *grid)."""
        values = np.ascontiguousarray(vector).view(self._template.dtype)
        if self._all_free:
            return values.reshape(self._template.shape)
        state = self._template.copy()
        state[self.free] = values
        for row, points, track, rate in self._edges:
            state[row].put(points, track.at(time, rate))
        return state

    def rate(self, time: float, vector: np.ndarray) -> np.ndarray:
        self.evaluations += 1
        law, state = self.problem.law, self.state(time, vector)
        padded = self._padded(state)
        rates = np.empty_like(state)
        law.rest(self._read(law.readings, time, state, padded), self.problem.mesh, time, rates)
        for (row, column), stencil in self._linear.items():
            rates[row] += stencil(padded[column])
        for row, reading, constant in self._convolutions:
            rates[row] += constant * self._read([reading], time, state, padded)[0]
        return self._pack(rates)

    def terms(self, time: float, vector: np.ndarray) -> list[Term]:
        state = self.state(time, vector)
        values = self._read(self.problem.law.readings, time, state, self._padded(state))
        return linearise(self.problem, values, time, state)

    def jacobian(self, time: float, vector: np.ndarray) -> sparse.csc_array:
        """d rate / dy, without convolutions, which are dense and never stiff."""
        law, state = self.problem.law, self.state(time, vector)
        padded, size = self._padded(state), state[0].size
        values = self._read(law.readings, time, state, padded)
        blocks = {place: stencil.matrix for place, stencil in self._linear.items()}
        for row, reading, slope in law.slopes(values, self.problem.mesh, time, state):
            if reading.kernel is None:
                column = law.variables.index(reading.variable)
                block = self.grid.stencil(reading).matrix * np.reshape(slope, (-1, 1))
                if reading.inner is not None:
                    block = block * law.inners[reading].slope(padded[column])
                blocks[row, column] = blocks.get((row, column), 0) + block
        layout = [[sparse.csr_array((size, size))] * len(state) for _ in state]
        for (row, column), block in blocks.items():
            ghosts = self.grid.ghosts[law.variables[column]]
            entries = ghosts.sign, (np.arange(len(ghosts.source)), ghosts.source)
            layout[row][column] = block @ sparse.csr_array(entries, shape=(len(ghosts.source), size))
        free = np.flatnonzero(self.free)
        matrix = sparse.block_array(layout, format="csr")[free][:, free]
        if np.iscomplexobj(state):
            matrix = sparse.kron(matrix.real, np.eye(2)) + sparse.kron(matrix.imag, [[0, -1], [1, 0]])
        matrix = sparse.csc_array(matrix)
        matrix.data = np.nan_to_num(matrix.data, posinf=0.0, neginf=0.0)
        return matrix

    def radius(self, time: float, vector: np.ndarray) -> float:
        """An estimate from above of the largest eigenvalue of the Jacobian."""
        bounds = np.zeros((len(self._template),) * 2)
        for term in self.terms(time, vector):
            if term.reading.kernel is None:
                bounds[term.row, term.column] += (
                    np.abs(term.slope).max() * self.grid.stencil(term.reading).norm
                )
        # Eigenvalues, unlike row sums, do not depend on the units of the variables.
        return float(np.abs(np.linalg.eigvals(np.nan_to_num(bounds))).max())

    def per_entry(self, sizes: np.ndarray) -> np.ndarray:
        """One number for each variable, repeated for each of its entries in y."""
        counts = self.free.reshape(len(sizes), -1).sum(axis=1)
        return np.repeat(sizes, counts * (2 if np.iscomplexobj(self._template) else 1))

    def _add_linear(self, row: int, column: int, stencil: Stencil) -> None:
        known = self._linear.get((row, column))
        self._linear[row, column] = known + stencil if known else stencil

    def _pack(self, state: np.ndarray) -> np.ndarray:
        return (state.ravel() if self._all_free else state[self.free]).view(float)

    def _padded(self, state: np.ndarray) -> list[np.ndarray]:
        return [self.grid.ghosts[name](state[row]) for row, name in enumerate(self.problem.law.variables)]

    def _read(
        self, readings: list[Reading], time: float, state: np.ndarray, padded: list[np.ndarray]
    ) -> list[np.ndarray]:
        law, found = self.problem.law, []
        for reading in readings:
            if law.is_state(reading):
                row = law.variables.index(reading.variable)
                found.append(state[row] if reading.is_value else self._apply(reading, padded[row]))
            else:
                values = self._elsewhere(reading.variable, time - reading.lag)
                ghosts = self.grid.ghosts[reading.variable]
                found.append(values if reading.is_value else self._apply(reading, ghosts(values)))
        return found

    def _elsewhere(self, variable: tuple[str, int], time: float) -> np.ndarray:
        variables = self.problem.law.variables
        if variable in variables and time > self.problem.start and self.past:
            return self.state(time, self.past.at(time))[variables.index(variable)]
        return self.problem.recorded(variable, time)

    def _apply(self, reading: Reading, padded: np.ndarray) -> np.ndarray:
        operand = padded if reading.inner is None else self.problem.law.inners[reading](padded)
        if reading in self._shocks:
            return self._shock_derivative(reading, operand, padded)
        result = self.grid.stencil(reading)(operand)
        return result if reading.kernel is None else self.grid.kernels[reading.kernel](result)

    def _shock_derivative(self, reading: Reading, flux: np.ndarray, values: np.ndarray) -> np.ndarray:
        index = reading.orders.index(1)
        speed = float(np.abs(self.problem.law.inners[reading].slope(values)).max())
        flux, values = (self.grid.lines(array, index, shocks.GHOST_POINTS) for array in (flux, values))
        differences = np.moveaxis(shocks.flux_differences(flux, values, speed), 0, index)
        return differences / self.grid.cells[index]
