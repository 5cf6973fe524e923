"""The latent fields of all runs, and their assimilation to the samples under a law."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symid.inference.penalised import penalised_fit
from symid.latent.design import first_steps, grids_for, pace_of
from symid.latent.equations import Equations
from symid.latent.grid import Grid
from symid.latent.inverse_problem import Component, InverseProblem
from symid.latent.run import GaussNewtonModel, LatentRun, Linearisation, Precisions, Weights
from symid.observation.samples import is_in_dask
from symid.operators.orthogonal import orthonormaliser
from symid.symbolic.flux_form import Feature
from symid.threads import on_threads

# A Gauss-Newton step moves a field by at most this share of its spread, in the root mean square.
LONGEST_STEP = 0.5
# The iteration has converged once the least misfit moves by under this, or under this share of itself.
SETTLED, SETTLED_SHARE = 0.3, 1e-4
# A step after which the least misfit is this many times larger went too far, and is halved.
OVERSHOOT = 1.05
# Starts for the hidden fields: a lag behind the measured one in correlation times, and a sign.
HIDDEN_STARTS = ((1.0, 1.0), (1.0, -1.0))


class Family(NamedTuple):
    """The laws `fixed + directions @ theta` of some features. `roughness` is as for `penalised_fit`."""

    features: Sequence[Feature]
    fixed: np.ndarray
    directions: np.ndarray
    roughness: Sequence[np.ndarray]


class Assimilation(NamedTuple):
    """`misfit` is the least under the linearisation `last`, which has one entry for each run."""

    field: "LatentField"
    coefficients: np.ndarray
    misfit: float
    last: Sequence[GaussNewtonModel]
    is_converged: bool

    @property
    def quadratic(self) -> np.ndarray:
        """The misfit of (1, theta)."""
        return np.sum([one.misfit for one in self.last], axis=0)

    @property
    def residuals(self) -> list[list[np.ndarray]]:
        """For each variable, those of each run."""
        return [list(own) for own in zip(*(one.residuals for one in self.last), strict=True)]

    @property
    def scatter(self) -> np.ndarray:
        """For each variable, the variance that its residuals show."""
        squares = [sum(run @ run for run in own) for own in self.residuals]
        return squares / np.maximum(self.field.counts - sum(one.freedom for one in self.last), 1)

    @property
    def relocated(self) -> "LatentField":
        """The field, with each probe where it most likely lies."""
        field, pairs = self.field, list(zip(self.field.runs, self.last, strict=True))
        if not any(shifts.any() for run, one in pairs for shifts in (*run.shifts, *one.shifts)):
            return field
        runs = [
            LatentRun(field.problem, i, run.grid, run.precisions, one.shifts)
            for i, (run, one) in enumerate(pairs)
        ]
        return replace(field, runs=runs)

    @property
    def errors(self) -> np.ndarray:
        """For each variable, the variance of its residuals beyond the noise."""
        return np.maximum(self.scatter - self.field.weights.noises, 0)

    @property
    def freedom(self) -> float:
        """The degrees of freedom that the fields take."""
        return float(sum(one.freedom.sum() for one in self.last))


def _columns(features: Sequence[Feature], directions: np.ndarray, equations: Equations) -> np.ndarray:
    return equations.columns(features, directions)


def _linearised(job: tuple[LatentRun, np.ndarray, Weights, Linearisation]) -> GaussNewtonModel:
    return job[0].linearised(*job[1:])


def linearisation_at(
    features: Sequence[Feature], coefficients: np.ndarray, directions: np.ndarray, unit: int = 0
) -> Linearisation:
    return Linearisation(features, coefficients, partial(_columns, features, directions), unit)


def best_in(family: Family, quadratic: np.ndarray) -> np.ndarray:
    """(1, theta) of the least misfit."""
    basis = orthonormaliser(quadratic[1:, 1:])
    matrix = basis.T @ quadratic[1:]
    return np.append(
        1,
        penalised_fit(matrix[:, 1:], matrix[:, 0], family.roughness).mean
        if matrix.size
        else 0 * quadratic[0, 1:],
    )


@dataclass(frozen=True, eq=False)
class LatentField:
    """For each run its grid, and a state of the shape (levels, components, nodes). `steps` made the grids."""

    problem: InverseProblem
    steps: np.ndarray
    runs: Sequence[LatentRun]
    states: Sequence[np.ndarray]
    weights: Weights

    @staticmethod
    def smoothed(problem: InverseProblem) -> "LatentField":
        """From the samples and the prior alone."""
        steps, means = first_steps(problem), np.array([prior.mean for prior in problem.priors])
        runs = [LatentRun(problem, index, grid, {}) for index, grid in enumerate(grids_for(problem, steps))]
        states = [np.tile(means[:, None], (len(run.grid.times), 1, run.grid.size)) for run in runs]
        noises = tuple(process.noise**2 for process in problem.measured.values())
        weights = Weights(noises, 0.0, 1.0, noises=noises)
        flat = LatentField(problem, steps, runs, states, weights)
        found = flat.linearised(linearisation_at((), np.zeros(0), np.zeros((0, 1))))
        states = [state + one.steps[..., 0] for state, one in zip(states, found, strict=True)]
        for state, run in zip(states, runs, strict=True):
            for place, component in enumerate(problem.components):
                if component.rate:
                    field = state[:, problem.components.index(Component(component.field))]
                    state[:, place] = np.gradient(field, run.grid.times, axis=0)
        return replace(flat, states=states)

    def starts(self) -> list["LatentField"]:
        """Itself, or a few guesses at the hidden fields."""
        return [self._with_hidden_guess(*start) for start in HIDDEN_STARTS] if self.problem.hidden else [self]

    def _with_hidden_guess(self, lag: float, sign: float) -> "LatentField":
        """A start for the hidden fields: each follows a measured one, so many correlation times behind."""
        problem, states = self.problem, [state.copy() for state in self.states]
        summed = [field for weights in problem.sums.values() for field in weights]
        leader = problem.components.index(Component(summed[0]))
        first, hidden = problem.priors[leader], [field for field in problem.hidden if field != summed[0]]
        for turn, field in enumerate(hidden, 1):
            own = problem.priors[place := problem.components.index(Component(field))]
            for state, run in zip(states, self.runs, strict=True):
                lagged = state[:, leader].copy()
                for level, kept in enumerate(
                    np.exp(-np.diff(run.grid.times) / (turn * lag * first.lengths[0])), 1
                ):
                    lagged[level] += kept * (lagged[level - 1] - lagged[level])
                state[:, place] = own.mean + sign * (lagged - first.mean) * own.spread / first.spread
        return replace(self, states=states)

    @property
    def counts(self) -> np.ndarray:
        """The samples of each variable."""
        return np.sum(
            [[len(run[name].values) for name in self.problem.sums] for run in self.problem.runs], axis=0
        )

    @property
    def has_probes(self) -> bool:
        """Whether any probe or frame can have errors of its own."""
        return any(run.groups for run in self.runs)

    def weighted(self, **changes: object) -> "LatentField":
        return replace(self, weights=self.weights._replace(**changes))  # type: ignore[arg-type]

    def with_precisions(self, precisions: Sequence[Mapping[str, Precisions]]) -> "LatentField":
        runs = [
            LatentRun(self.problem, i, run.grid, precisions[i], run.shifts) for i, run in enumerate(self.runs)
        ]
        return replace(self, runs=runs)

    def on_steps(self, steps: np.ndarray, repaces: bool = False) -> "LatentField":
        """The same fields on other grids. New elements in time follow the fields' own pace."""
        runs, states, spreads = [], [], np.array([prior.spread for prior in self.problem.priors])
        paces = [pace_of(run.grid, state, spreads) for run, state in zip(self.runs, self.states, strict=True)]
        for index, grid in enumerate(grids_for(self.problem, steps, paces)):
            old = self.runs[index]
            grid = Grid(old.grid.edges, grid.lines) if steps[0] == self.steps[0] and not repaces else grid
            runs.append(LatentRun(self.problem, index, grid, old.precisions, old.shifts))
            states.append(old.grid.resampled(self.states[index], grid.times, grid.nodes))
        return replace(self, steps=steps, runs=runs, states=states)

    def linearised(self, linearisation: Linearisation) -> list[GaussNewtonModel]:
        """Of each run: on threads, or on dask's scheduler if the data was in dask."""
        jobs = [
            (run, state, self.weights, linearisation)
            for run, state in zip(self.runs, self.states, strict=True)
        ]
        if len(jobs) > 1 and any(map(is_in_dask, self.problem.observations.records)):
            from dask import compute, delayed

            return list(compute(*(delayed(_linearised)(delayed(job, traverse=False)) for job in jobs)))
        return list(on_threads(_linearised, jobs))

    def moved(self, steps: Sequence[np.ndarray], share: float = 1.0) -> "LatentField":
        return replace(self, states=[s + share * step for s, step in zip(self.states, steps, strict=True)])

    def safe_share(self, steps: Sequence[np.ndarray]) -> float:
        """How much of these steps may be taken at once."""
        spreads = np.array([prior.spread for prior in self.problem.priors])
        length = max(float(np.max(np.sqrt(np.mean(step**2, axis=(0, 2))) / spreads)) for step in steps)
        return LONGEST_STEP / max(length, LONGEST_STEP)

    def assimilated(self, family: Family, coefficients: np.ndarray, most_steps: int) -> Assimilation:
        """By Gauss-Newton from these coefficients. Raises LinAlgError if not even the first step can be made.

        Once the law is strict, a good step raises the misfit itself at second order. So a step is judged by
        the least misfit of the linearisation after it, as in sequential quadratic programming.
        """
        columns = np.column_stack([family.fixed, family.directions])
        field, best, share = self, None, 1.0
        for _ in range(most_steps):
            try:
                found = field.linearised(linearisation_at(family.features, coefficients, columns))
                quadratic = np.sum([one.misfit for one in found], axis=0)
                theta = best_in(family, quadratic)
                if (misfit := float(theta @ quadratic @ theta)) < -1:
                    raise np.linalg.LinAlgError("The normal equations have lost their digits.")
            except np.linalg.LinAlgError:
                if best is None:
                    raise
                misfit = np.inf
            if best is not None and misfit > OVERSHOOT * best.misfit + 1:
                share /= 2
            else:
                change = np.inf if best is None else abs(misfit - best.misfit)
                steps = [one.steps @ theta for one in found]
                start, origin, target, share = field, coefficients, columns @ theta, field.safe_share(steps)
                is_converged = share == 1 and change < SETTLED + SETTLED_SHARE * misfit
                best = Assimilation(
                    start.moved(steps, share), origin + share * (target - origin), misfit, found, is_converged
                )
                if is_converged:
                    break
            field, coefficients = start.moved(steps, share), origin + share * (target - origin)
        assert best is not None
        return best
