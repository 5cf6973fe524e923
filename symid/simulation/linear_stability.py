"""The linearisation of a problem about a state, and what it says of fronts, advection and stability."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from symid.operators.dispersion import Slopes, dispersion_roots, grows_without_bound
from symid.simulation.field_operators import FieldOperator
from symid.simulation.problem import InitialValueProblem

# Growth by exp(36) lifts rounding error to the size of the field.
_FATAL_GROWTH = 36.0
# In radians per cell: the grid's shortest wave, and one that a grid four times finer would hold.
_GRID_WAVES = (np.pi, 4 * np.pi)
# Advection rules an axis when, for the shortest wave, all higher derivatives are below this share of
# it. For diffusion that is a cell Peclet number above 2 pi, where a front is thinner than a cell.
_ADVECTION_RULES = 0.5
# A diffusivity that vanishes within this share of the field's range from an end is degenerate. If it
# turns negative deeper inside, the equation is ill-posed.
_DEGENERATE_MARGIN = 0.2
# Grid points at which the symbol is examined.
_PROBES = 200


@dataclass(frozen=True)
class LinearisedTerm:
    """The derivative of the rate of variable `row` by `operator` on variable `column`, on the grid."""

    row: int
    column: int
    operator: FieldOperator
    slope: np.ndarray


def linearise(
    problem: InitialValueProblem, values: list[np.ndarray], time: float, state: np.ndarray
) -> list[LinearisedTerm]:
    """Linearise the right side about `state`, at which its operators have these `values`."""
    system = problem.system
    terms = []
    constants = [(row, operator, np.asarray(constant)) for row, operator, constant in system.linear]
    for row, operator, slope in [*constants, *system.slopes(values, problem.mesh, time, state)]:
        column = system.variables.index(operator.variable)
        inner = system.inners[operator].slope(state[column]) if operator in system.inners else 1.0
        terms.append(LinearisedTerm(row, column, operator, np.broadcast_to(slope * inner, problem.shape)))
    return terms


def limit_degenerate_diffusion(problem: InitialValueProblem) -> bool:
    """Keep diffusion such as (u**2)_xx from running backwards where u strays just past its front.

    Noise or an undershoot would otherwise grow without bound. Returns whether there is such a front.
    """
    system, has_front = problem.system, False
    for field in system.fields:
        operators = [operator for operator in system.all_operators if operator.field == field]
        if np.iscomplexobj(problem.state) or any(sum(operator.orders) > 2 for operator in operators):
            continue
        fluxes = {r: system.inners[r] for r in operators if r.is_flux and sum(r.orders) == 2}
        values = problem.state[system.variables.index((field, 0))]
        low, high = values.min(), values.max()
        margin = _DEGENERATE_MARGIN * (high - low)
        ranges = [inner.positive_range(low, high) for r, inner in fluxes.items() if 2 in r.orders]
        known = [
            limits for limits in ranges if limits and limits[0] <= low + margin and limits[1] >= high - margin
        ]
        limits = (max((k[0] for k in known), default=-np.inf), min((k[1] for k in known), default=np.inf))
        for inner in fluxes.values():
            inner.limits = limits
        has_front |= bool(np.isfinite(limits).any())
    return has_front


def advection_speeds(
    problem: InitialValueProblem, terms: list[LinearisedTerm]
) -> dict[tuple[int, int], float]:
    """For each (variable, axis) ruled by advection, the top speed beyond what higher derivatives balance."""
    speeds = {}
    for row in range(len(problem.state)):
        for index, axis in enumerate(problem.axes):
            wavenumber = np.pi / axis.step
            sizes = [
                (term.operator.orders[index], float(np.abs(term.slope).max()))
                for term in _local(terms)
                if term.row == term.column == row and term.operator.orders[index] == sum(term.operator.orders)
            ]
            speed = sum(size for order, size in sizes if order == 1)
            higher = sum(size * wavenumber**order for order, size in sizes if order > 1)
            if axis.accuracy is None and (excess := speed - higher / (_ADVECTION_RULES * wavenumber)) > 0:
                speeds[row, index] = excess
    return speeds


def _frozen_coefficients(problem: InitialValueProblem, terms: list[LinearisedTerm]) -> Slopes:
    """Return the matrix that multiplies each space derivative, at some evenly spread grid points."""
    probes = np.unique(np.linspace(0, problem.state[0].size - 1, _PROBES).astype(int))
    zeros = np.zeros((len(probes), len(problem.state), len(problem.state)), complex)
    slopes = defaultdict(zeros.copy, {(0,) * problem.state.ndim: zeros.copy()})
    for term in _local(terms):
        slopes[0, *term.operator.orders][:, term.row, term.column] += term.slope.flat[probes]
    return slopes


def grid_rates(problem: InitialValueProblem, terms: list[LinearisedTerm]) -> np.ndarray:
    """Return the complex growth rates of the grid's shortest waves."""
    return dispersion_roots(_frozen_coefficients(problem, terms), [axis.step for axis in problem.axes], np.pi)


def ill_posed_share(problem: InitialValueProblem, terms: list[LinearisedTerm], duration: float) -> float:
    """Return the share of the grid where ever shorter waves grow ever faster, and fatally in `duration`."""
    slopes, steps = _frozen_coefficients(problem, terms), [axis.step for axis in problem.axes]
    return float(grows_without_bound(slopes, steps, _GRID_WAVES, _FATAL_GROWTH / duration).mean())


def _local(terms: list[LinearisedTerm]) -> list[LinearisedTerm]:
    return [term for term in terms if term.operator.is_local]
