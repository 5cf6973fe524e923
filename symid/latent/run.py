"""One run on its grid, and the Gauss-Newton model of its misfit.

The misfit is the cost of weak-constraint 4D-Var (Y. Trémolet, Q. J. R. Meteorol. Soc. 132, 2483, 2006). For a
state U and coefficients c it is

    |H U - y|**2 / variance  +  model_error_precision * mean((X(U) c)**2)  +  prior * (U - m)' K (U - m).

With X(U + d) c taken as X(U) c + J d, the best d is linear in c. Eliminating it leaves a quadratic in c.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial import KDTree

from symid.inference.choices import NEGLIGIBLE_SHARE
from symid.inference.nuisance import Scales
from symid.latent.equations import Equations
from symid.latent.grid import STAGES, Grid
from symid.latent.interpolation import Interpolation
from symid.latent.inverse_problem import Component, InverseProblem
from symid.latent.law_rows import LawRows, relaxation
from symid.latent.probes import Group, ProbeErrors, Readings, groups_of, readings_of
from symid.latent.smoothness import FREE_WEIGHT, Smoothness
from symid.latent.tridiagonal import Cholesky
from symid.latent.walls import KnownWall
from symid.observation.points import Samples
from symid.symbolic.flux_form import Feature

# Random signs give the trace of the hat matrix within about two. All laws get the same, so they err alike.
SIGNS = 24
# In a plane, the law holds within this many typical gaps of a sample. Of random samples, few gaps are wider.
REACH = 3.0


class Weights(NamedTuple):
    """The weights of the cost function of weak-constraint 4D-Var.

    Attributes:
        variances: R, for each measured variable. Where a law is only roughly true, they are those of white
            noise that would do as much harm as its errors, and the `noises` alone are smaller.
        model_error_precision: The inverse of Q, which weighs the law's residual.
        prior, free: The weights of the background on the whole field, and on the first state and the walls.
        window: The law's residual is first averaged over so many correlation lengths in space.
        error_scales: The factors on the usual errors of the probes and frames. Others are absent.
    """

    variances: tuple[float, ...]
    model_error_precision: float
    prior: float
    window: float = 0.0
    free: float = FREE_WEIGHT
    error_scales: Scales = {}
    noises: tuple[float, ...] = ()

    @property
    def variance_inflation(self) -> float:
        """By what factor the law's errors raise the variance."""
        return float(np.max(np.divide(self.variances, self.noises)))


class GaussNewtonModel(NamedTuple):
    """For coefficients `directions @ a`, the least misfit is a' `misfit` a, after the step `steps @ a`.

    Attributes:
        residuals, freedom: For each variable, its weighted residuals before the step, less the errors of the
            probes, and the degrees of freedom that the field and those errors take from it.
        background_cost: The prior's part of the misfit before the step.
        draws: Errors of the state for given coefficients, in the last axis.
        probes: The misfit before the errors of the probes were integrated out.
    """

    misfit: np.ndarray
    steps: np.ndarray
    residuals: Sequence[np.ndarray]
    freedom: np.ndarray
    background_cost: float
    draws: np.ndarray
    probes: ProbeErrors


class Linearisation(NamedTuple):
    """The point at which the residual is linearised, and the directions of the parameters.

    Attributes:
        features, coefficients: The law whose Jacobian is taken.
        columns: Gives the residual along each direction. The coefficient of the column `unit` is always 1.
        draws: So many draws of the state's error are wanted.
        tests_probes: Whether their errors get columns even if the weights rule them out.
    """

    features: Sequence[Feature]
    coefficients: np.ndarray
    columns: Callable[[Equations], np.ndarray]
    unit: int = 0
    draws: int = 0
    tests_probes: bool = False


class Precisions(NamedTuple):
    """Of each sample of a variable, up to a common factor, and whether they differ as counts do."""

    is_counted: bool
    values: np.ndarray


class _Channel(NamedTuple):
    """A weighted sum of the components, and where it was measured."""

    mixture: np.ndarray
    operator: Interpolation

    def observe(self, state: np.ndarray) -> np.ndarray:
        return self.operator(np.tensordot(self.mixture, state, (0, 1)))


class LatentRun:
    """The observation operators, the background and the weights of one run on one grid.

    Args:
        precisions: For each measured variable whose samples differ in noise.
    """

    def __init__(
        self,
        problem: InverseProblem,
        index: int,
        grid: Grid,
        precisions: Mapping[str, Precisions],
    ) -> None:
        self.problem, self.grid, self.precisions = problem, grid, precisions
        self.index, self.samples = index, problem.runs[index]
        self.channels = [
            _Channel(self.mixture(weights), self._operator(self.samples[name], precisions.get(name)))
            for name, weights in problem.sums.items()
        ]
        self.groups = [
            group
            for place, (name, process) in enumerate(problem.measured.items())
            for group in groups_of(self.samples[name], place, process, problem.observations.instrument)
        ]
        self._walls = [self._wall(wall) for wall in problem.walls[index]]
        self.domain = self._near(problem.places(index))
        inside = grid.inner.ravel()[self.domain]
        self._priors = [Smoothness(grid, process, inside) for process in problem.priors]
        self._row_weights = self._unit_weights()
        self._spreads = np.repeat([p.spread for p in problem.priors], grid.size) * len(inside) ** 0.5
        random = np.random.default_rng(index)
        self._signs = []
        for channel in self.channels:
            signs = random.choice([-1.0, 1.0], (len(channel.operator.values), SIGNS))
            self._signs.append(self._adjoint(channel, np.sqrt(channel.operator.precisions[:, None]) * signs))

    def _operator(self, samples: Samples, precisions: Precisions | None = None) -> Interpolation:
        instrument, axes = self.problem.observations.instrument, self.problem.library.scope.array_axes
        return Interpolation(
            self.grid, samples, precisions.values if precisions else 1.0, (), instrument, axes
        )

    def mixture(self, weights: Mapping[str, float]) -> np.ndarray:
        return np.array([0.0 if c.rate else weights.get(c.field, 0.0) for c in self.problem.components])

    def _wall(self, wall: KnownWall) -> _Channel:
        """Turn a known wall into precise samples, at every level and all along it."""
        along = [
            [wall.position] if a == wall.axis else line.nodes[line.inner]
            for a, line in enumerate(self.grid.lines)
        ]
        places = np.reshape(np.meshgrid(self.grid.times, *along, indexing="ij"), (1 + len(along), -1)).T
        prior = self.problem.priors[self.problem.components.index(Component(wall.field))]
        error = NEGLIGIBLE_SHARE * prior.spread / prior.lengths[1 + wall.axis] ** wall.order
        orders = tuple(wall.order * (axis == wall.axis) for axis in range(len(along)))
        samples = Samples(places, wall.value(places[:, 0]))
        return _Channel(self.mixture({wall.field: 1.0}), Interpolation(self.grid, samples, error**-2, orders))

    def _near(self, samples: np.ndarray) -> np.ndarray:
        """Which inner nodes lie in the domain. In a plane, that may have any shape."""
        nodes = self.grid.nodes[self.grid.inner.ravel()]
        if len(self.grid.lines) < 2:
            return np.ones(len(nodes), bool)
        steps = [line.step for line in self.grid.lines]
        places = np.unique(samples[:, 1:], axis=0) / steps
        tree = KDTree(places)
        return tree.query(nodes / steps)[0] <= max(REACH * np.median(tree.query(places, [2])[0]), 1.0)

    def _unit_weights(self) -> np.ndarray:
        """(equations, inner nodes): roots of weights under which each left side has a mean square near 1."""
        problem = self.problem
        changing = [Component(lhs.field, lhs.orders[0] - 1) for lhs in problem.library.lhs]
        changing += [Component(c.field) for c in problem.components if c.rate]
        priors = [problem.priors[problem.components.index(component)] for component in changing]
        rates = np.array([prior.spread / prior.lengths[0] for prior in priors])
        return np.sqrt(self.domain / self.domain.sum()) / rates[:, None]

    def _windows(self, width: float) -> np.ndarray:
        """(inner nodes, inner nodes): Gaussians, which fade toward each wall."""
        lengths, factors = np.min([prior.lengths[1:] for prior in self.problem.priors], axis=0), []
        for line, reach in zip(self.grid.lines, width * lengths, strict=True):
            nodes, period = line.nodes[line.inner], line.high - line.low
            gaps = nodes - nodes[:, None]
            gaps = (gaps + period / 2) % period - period / 2 if line.periodic else gaps
            bells = np.exp(-((gaps / reach) ** 2) / 2)
            depths = (np.minimum(nodes - line.low, line.high - nodes) + line.step) / reach
            fading = 1 if line.periodic else (1 - np.exp(-(depths**2) / 2)) ** 2
            factors.append(bells / bells.sum(axis=1).max() * fading)
        return reduce(np.kron, factors) * self.domain

    def _adjoint(self, channel: _Channel, values: np.ndarray) -> np.ndarray:
        """H' values, with the shape (levels, components, nodes, columns)."""
        return channel.mixture[:, None, None] * channel.operator.adjoint(values)[:, None]

    def predict(self, state: np.ndarray) -> list[np.ndarray]:
        """Predict the samples of each variable, from a state or from several in a last axis."""
        return [c.observe(state) for c in self.channels]

    def at(self, name: str, places: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Interpolate a measured variable to other places, which are in order of time."""
        operator = self._operator(Samples(places, np.zeros(len(places))))
        return _Channel(self.mixture(self.problem.sums[name]), operator).observe(state)

    def _readings(self, state: np.ndarray, weights: Weights, groups: Sequence[Group]) -> Iterator[Readings]:
        for place, process in enumerate(self.problem.measured.values()):
            mixture, operator = self.channels[place]
            field = np.tensordot(mixture, state, (0, 1))
            acting, derivatives = [group for group in groups if group.variable == place], [operator(field)]
            if any(group.moves_probes for group in acting):
                derivatives.append(operator(field @ self.grid.derivative((1,)).T))
            precisions = operator.precisions / weights.variances[place]
            yield readings_of(operator.values, derivatives, precisions, acting, weights.error_scales, process)

    def _prior_weights(self, weights: Weights) -> list[float]:
        """A field that has no law has only its prior to fill in between the samples."""
        return [
            weights.prior if c.field in self.problem.library.fields else 1.0 for c in self.problem.components
        ]

    def _weighted_channels(self, weights: Weights) -> list[tuple[_Channel, float]]:
        return [*zip(self.channels, weights.variances, strict=True), *((wall, 1.0) for wall in self._walls)]

    def _information(self, element: int, weights: Weights) -> np.ndarray:
        """An element's part of the normal matrix, from all but the law: (4, unknowns, 4, unknowns)."""
        matrix = np.zeros((STAGES + 1, len(self._priors), self.grid.size) * 2)
        for channel, variance in self._weighted_channels(weights):
            for (a, b), factor in np.ndenumerate(np.outer(channel.mixture, channel.mixture) / variance):
                if factor and element in channel.operator.gram:
                    matrix[:, a, :, :, b] += factor * channel.operator.gram[element]
        for place, (prior, weight) in enumerate(zip(self._priors, self._prior_weights(weights), strict=True)):
            first, later = prior.in_space(weight, weights.free)
            if element == 0:
                matrix[0, place, :, 0, place] += first
            for (i, j), factor in np.ndenumerate(prior.in_time[element]):
                if factor and i >= j:
                    matrix[i, place, :, j, place] += factor * later
        return matrix.reshape((STAGES + 1, matrix.shape[1] * self.grid.size) * 2)

    def _without_law(
        self, state: np.ndarray, weights: Weights, readings: Sequence[Readings]
    ) -> tuple[np.ndarray, float, float]:
        """Of all terms but the law's, return minus half the gradient, the cost and the background's part."""
        side, total, background_cost = np.zeros(state.shape), 0.0, 0.0
        at_walls = [wall.operator.values - wall.observe(state) for wall in self._walls]
        residuals = [*(reading.residuals for reading in readings), *at_walls]
        for (channel, variance), residual in zip(self._weighted_channels(weights), residuals, strict=True):
            weighted = channel.operator.precisions * residual / variance
            side += self._adjoint(channel, weighted[:, None])[..., 0]
            total += float(weighted @ residual)
        for place, (prior, weight) in enumerate(zip(self._priors, self._prior_weights(weights), strict=True)):
            gradient = prior.gradient(state[:, place], weight, weights.free)
            side[:, place] -= gradient
            background_cost += float(np.vdot(gradient, state[:, place] - prior.mean))
        return side, total + background_cost, background_cost

    def _law(
        self, state: np.ndarray, weights: Weights, linearisation: Linearisation
    ) -> tuple[LawRows, np.ndarray]:
        """Return the law's weighted rows of J, and its columns, which lack only the stages' weights."""
        equations = Equations(self.problem, self.grid, state, self.index)
        count = sum(len(channel.operator.values) for channel in self.channels)
        by_stage, roots = weights.model_error_precision * count * self.grid.shares, self._row_weights
        with np.errstate(all="ignore"):
            columns = linearisation.columns(equations)
            columns[:, len(equations.fields) :, :, linearisation.unit] = equations.definitions()
            parts = equations.jacobian(linearisation.features, linearisation.coefficients)
            parts = [part.reshape(*part.shape[:3], -1) for part in parts]
            if weights.window and self.grid.lines:
                windows = self._windows(weights.window)
                columns, *parts = (windows @ part for part in (columns, *parts))
            columns, *parts = (
                (p * roots[..., None]).reshape(len(p), roots.size, -1) for p in (columns, *parts)
            )
            if (soften := relaxation(parts[0].mean(axis=0) * self._spreads)) is not None:
                columns, *parts = (soften @ part for part in (columns, *parts))
        return LawRows(self.grid, parts, by_stage), columns

    def linearise(self, state: np.ndarray, weights: Weights, point: Linearisation) -> GaussNewtonModel:
        """Build the Gauss-Newton model about a state, and eliminate the step of that state.

        With the normal matrix L L', and the right sides B of the law's columns and the probes' errors, the
        misfit's matrix loses B' inverse(L L') B. The trace of the hat matrix is Hutchinson's estimate.
        Raises LinAlgError where the law is undefined, or too stiff for the weights.
        """
        rows, columns = self._law(state, weights, point)
        if not np.isfinite(columns).all():
            raise np.linalg.LinAlgError("The law is not finite on this field.")
        groups = [g for g in self.groups if point.tests_probes or g.effect.name in weights.error_scales]
        readings = list(self._readings(state, weights, groups))
        side, misfit, background_cost = self._without_law(state, weights, readings)
        count, unit, residuals = columns.shape[-1], point.unit, []
        sides = -rows.adjoint(columns).reshape(state.size, -1)
        sides[:, unit] += side.ravel()
        for channel, reading in zip(self.channels, readings, strict=True):
            residuals.append(np.sqrt(channel.operator.precisions) * reading.left)
            if reading.weighted.size:
                sides = np.hstack([sides, -self._adjoint(channel, reading.weighted).reshape(state.size, -1)])
        flat = (np.sqrt(rows.weights).reshape(-1, 1, 1) * columns).reshape(-1, count)
        quadratic = block_diag(flat.T @ flat, *(reading.gram for reading in readings))
        quadratic[unit, unit] += misfit
        coupling = np.concatenate([reading.residuals @ reading.weighted for reading in readings])
        quadratic[unit, count:] = quadratic[count:, unit] = -coupling
        factor = Cholesky(self._elements(rows, weights))
        pairs = zip(self._signs, weights.variances, strict=True)
        signs = [adjoint.reshape(state.size, -1) / np.sqrt(variance) for adjoint, variance in pairs]
        solved, hats = np.split(factor.forward(np.hstack([sides, *signs])), [sides.shape[1]], axis=1)
        if not np.isfinite(quadratic := quadratic - solved.T @ solved).all():
            raise np.linalg.LinAlgError("The law is not finite on this field.")
        law = (probes := ProbeErrors(quadratic, groups)).marginalise(weights.error_scales)
        noise = np.random.default_rng(0).normal(size=(state.size, point.draws))
        solved = solved[:, :count] + solved[:, count:] @ law.errors
        solutions = factor.backward(np.hstack([solved, noise])).reshape(*state.shape, -1)
        steps, draws = np.split(solutions, [count], axis=-1)
        freedom = np.sum(hats**2, axis=0).reshape(-1, SIGNS).mean(axis=1) + law.freedom / len(self.channels)
        return GaussNewtonModel(law.misfit, steps, residuals, freedom, background_cost, draws, probes)

    def _elements(self, rows: LawRows, weights: Weights) -> Iterator[np.ndarray]:
        for element in range(self.grid.elements):
            rows.add_gram(element, matrix := self._information(element, weights))
            yield matrix.reshape((STAGES + 1) * matrix.shape[1], -1)
