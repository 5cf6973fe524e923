"""The Fourier discretisation, for smooth solutions on grids that are periodic along every axis."""

from functools import cached_property, reduce

import numpy as np
from scipy import fft

from symid.operators.stencils import central_weights, half_width
from symid.simulation.axes import SpaceAxis
from symid.simulation.convolution import ConvolutionKernel
from symid.simulation.field_operators import FieldOperator, plain
from symid.simulation.linear_stability import LinearisedTerm, linearise
from symid.simulation.problem import InitialValueProblem
from symid.symbolic.field_derivatives import unit_orders

_Fields = dict[tuple[str, int], np.ndarray]


class FourierModes:
    """dv/dt = diagonal * v + remainder(t, v), for the Fourier coefficients v of the variables.

    `diagonal` takes each variable's own linear terms. It also takes the middle slope of nonlinear
    terms in high derivatives, such as a spline of u_xxxx, which would leave the remainder stiff.
    """

    def __init__(self, problem: InitialValueProblem, terms: list[LinearisedTerm]) -> None:
        self.problem, system = problem, problem.system
        self.evaluations = 0
        self._real = not np.iscomplexobj(problem.state)
        self._axes = tuple(range(-len(problem.axes), 0))
        self._multipliers = {operator: self._multiplier(operator) for operator in system.all_operators}
        spectra = self._forward(problem.state)
        self._inertia = np.ones(spectra.shape, complex)
        for row, operator, constant in system.inertia:
            self._inertia[row] -= constant * self._multipliers[operator]
        self._normals = [self._wave_directions(flow) for flow in system.flows]
        self.initial = self._project(spectra)
        exact, stiff = np.zeros_like(self.initial), np.zeros_like(self.initial)
        self._couplings = []
        for row, operator, constant in system.linear:
            column = system.variables.index(operator.variable)
            if column == row:
                exact[row] += constant * self._multipliers[operator]
            else:
                self._couplings.append((row, column, constant * self._multipliers[operator]))
        for term in terms[len(system.linear) :]:
            if term.row == term.column and term.operator.is_local and sum(term.operator.orders) > 1:
                stiff[term.row] += _midrange(term.slope) * self._multipliers[term.operator]
        # Growth must not move into the diagonal: there nothing would limit it.
        stiff = np.where(stiff.real > 0, 0, stiff)
        for rows, _ in self._normals:
            # Only what all components share commutes with the projection.
            stiff[rows] = (exact + stiff)[rows].mean(axis=0) - exact[rows]
        kept = self._unaliased if problem.crude else 1
        self._couplings += [(row, row, -part * kept) for row, part in enumerate(stiff) if part.any()]
        diagonal = (exact + stiff) / self._inertia
        self.diagonal = diagonal if diagonal.imag.any() else diagonal.real

    def _wave_directions(self, flow: list[tuple[int, int]]) -> tuple[list[int], np.ndarray]:
        """Return the rows of a solenoidal vector, and the unit wave vectors to which it is normal."""
        pairs = zip(flow, unit_orders(len(flow)), strict=True)
        waves = np.array([sign * self._multiplier(plain("", unit)).imag for (_, sign), unit in pairs])
        lengths = np.linalg.norm(waves, axis=0)
        return [row for row, _ in flow], waves / np.where(lengths > 0, lengths, 1)

    @cached_property
    def _unaliased(self) -> np.ndarray:
        """The mask of the modes that Orszag's two-thirds rule keeps. Data that obey a stencil need all."""
        masks = [(abs(fft.fftfreq(len(a.points))) < 1 / 3) | bool(a.accuracy) for a in self.problem.axes]
        return reduce(np.multiply.outer, masks)[..., : self.initial.shape[-1]]

    def _project(self, spectra: np.ndarray) -> np.ndarray:
        """Apply the Leray projection to each solenoidal vector, in place."""
        for rows, normal in self._normals:
            spectra[rows] -= normal * (normal * spectra[rows]).sum(axis=0)
        return spectra

    def remainder(self, time: float, spectra: np.ndarray) -> np.ndarray:
        self.evaluations += 1
        system, fields = self.problem.system, _Fields()
        if system.has_only_fluxes:
            rates = np.zeros_like(spectra)
        else:
            rest = np.empty_like(self.problem.state)
            values = [
                np.zeros(()) if r in system.fluxes else self._read(r, time, spectra, fields)
                for r in system.operators
            ]
            system.rest(values, self.problem.mesh, time, rest)
            rates = self._forward(rest)
        # A flux stays in Fourier space, which saves its transform there and back.
        for operator, row in system.fluxes.items():
            rates[row] += self._spectrum(operator, time, spectra, fields)
        if self.problem.crude:
            rates *= self._unaliased
        for row, column, multiplier in self._couplings:
            rates[row] += multiplier * spectra[column]
        return self._project(rates / self._inertia if self.problem.system.inertia else rates)

    def state(self, time: float, spectra: np.ndarray) -> np.ndarray:
        return self._backward(spectra)

    def terms(self, time: float, spectra: np.ndarray) -> list[LinearisedTerm]:
        values = [self._read(operator, time, spectra, {}) for operator in self.problem.system.operators]
        return linearise(self.problem, values, time, self._backward(spectra))

    def enforce_real(self, spectra: np.ndarray) -> np.ndarray:
        """Restore the Hermitian symmetry of real fields: the remainder would not limit any other part."""
        return self._forward(self._backward(spectra)) if self._real else spectra

    def _read(self, operator: FieldOperator, time: float, spectra: np.ndarray, fields: _Fields) -> np.ndarray:
        """Return the value of an operator on the grid. `fields` keeps the variables that were transformed."""
        if operator.is_value:
            return self._field(operator, time, spectra, fields)
        return self._backward(self._spectrum(operator, time, spectra, fields))

    def _spectrum(
        self, operator: FieldOperator, time: float, spectra: np.ndarray, fields: _Fields
    ) -> np.ndarray:
        system = self.problem.system
        if operator.inner is not None:
            operand = self._forward(system.inners[operator](self._field(operator, time, spectra, fields)))
        elif system.is_state(operator):
            operand = spectra[system.variables.index(operator.variable)]
        else:
            operand = self._forward(self._field(operator, time, spectra, fields))
        return self._multipliers[operator] * operand

    def _field(
        self, operator: FieldOperator, time: float, spectra: np.ndarray, fields: _Fields
    ) -> np.ndarray:
        system, variable = self.problem.system, operator.variable
        if not system.is_state(operator):
            return self.problem.recorded(variable, time - operator.lag)
        if variable not in fields:
            fields[variable] = self._backward(spectra[system.variables.index(variable)])
        return fields[variable]

    def _forward(self, values: np.ndarray) -> np.ndarray:
        if len(self._axes) == 1:  # the one-dimensional calls have half the overhead
            return np.fft.rfft(values) if self._real else np.fft.fft(values)
        return (fft.rfftn if self._real else fft.fftn)(values, axes=self._axes)

    def _backward(self, spectra: np.ndarray) -> np.ndarray:
        if len(self._axes) == 1:
            return (np.fft.irfft if self._real else np.fft.ifft)(spectra, self.problem.shape[0])
        return (fft.irfftn if self._real else fft.ifftn)(spectra, self.problem.shape, axes=self._axes)

    def _multiplier(self, operator: FieldOperator) -> np.ndarray:
        axes = self.problem.axes
        full = reduce(np.multiply.outer, map(_axis_multiplier, axes, operator.orders, operator.shifts))
        if operator.kernel is not None:
            full = full * ConvolutionKernel(operator.kernel, axes).spectrum
        return full[..., : full.shape[-1] // 2 + 1] if self._real else full


def _axis_multiplier(axis: SpaceAxis, order: int, shift: float) -> np.ndarray:
    """Return the Fourier symbol of a derivative and a shift, exact or of the axis' stencil."""
    angles = 2 * np.pi * fft.fftfreq(len(axis.points))
    if axis.accuracy is None:
        derivative = (1j * angles) ** order
    else:
        width = half_width(order, axis.accuracy)
        waves = np.exp(1j * np.outer(angles, np.arange(-width, width + 1)))
        total = waves @ central_weights(order, axis.accuracy)
        derivative = 1j * total.imag if order % 2 else total.real + 0j
    multiplier = derivative * np.exp(1j * angles * shift / axis.step) / axis.step**order
    # The shortest wave has no direction, so its odd derivatives vanish.
    return np.where(np.isclose(angles, -np.pi), multiplier.real, multiplier)


def _midrange(slope: np.ndarray) -> complex:
    """Return the centre of the slope's range, so that the explicit rest is no larger than this part."""
    return complex(slope.real.min() + slope.real.max(), slope.imag.min() + slope.imag.max()) / 2
