"""The latent fields of all runs, and their assimilation to the samples under a law."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symid.inference.choices import MAX_ROUNDS
from symid.inference.penalised import penalised_fit
from symid.latent.design import choose_steps, make_grids, pace_of
from symid.latent.equations import Equations
from symid.latent.grid import Grid
from symid.latent.inverse_problem import Component, InverseProblem
from symid.latent.run import GaussNewtonModel, LatentRun, Linearisation, Precisions, Weights
from symid.observation.samples import is_in_dask
from symid.operators.orthogonal import orthonormaliser
from symid.symbolic.flux_form import Feature
from symid.threads import on_threads

# Steps of Gauss-Newton under a loose law, which is nearly linear in the field, and from a nearby optimum.
LOOSE_STEPS, WARM_STEPS = 2, 7
# A Gauss-Newton step moves a field by at most this share of its spread, in the root mean square.
LONGEST_STEP = 0.5
# The iteration has converged once the least misfit moves by under this, or under this share of itself.
SETTLED, SETTLED_SHARE = 0.3, 1e-4
# A step after which the least misfit is this many times larger went too far, and is halved.
OVERSHOOT = 1.05


class Family(NamedTuple):
    """The laws `fixed + directions @ theta` of some features. `roughness` is as for `penalised_fit`."""

    features: Sequence[Feature]
    fixed: np.ndarray
    directions: np.ndarray
    roughness: Sequence[np.ndarray]


class Assimilation(NamedTuple):
    """The analysis of weak-constraint 4D-Var: a field and the coefficients of its law.

    `misfit` is the least under the last Gauss-Newton `models`, of which there is one for each run.
    """

    field: "LatentField"
    coefficients: np.ndarray
    misfit: float
    models: Sequence[GaussNewtonModel]
    is_converged: bool

    @property
    def quadratic(self) -> np.ndarray:
        """The matrix A of the misfit a' A a, for a = (1, theta), once the field is eliminated."""
        return np.sum([model.misfit for model in self.models], axis=0)

    @property
    def residuals(self) -> list[list[np.ndarray]]:
        """For each variable, the weighted residuals of each run."""
        return [list(runs) for runs in zip(*(model.residuals for model in self.models), strict=True)]

    @property
    def scatter(self) -> np.ndarray:
        """For each variable, the variance that its residuals show."""
        squares = [sum(run @ run for run in runs) for runs in self.residuals]
        return squares / np.maximum(self.field.counts - sum(model.freedom for model in self.models), 1)

    @property
    def errors(self) -> np.ndarray:
        """For each variable, the variance of its residuals beyond the noise."""
        return np.maximum(self.scatter - self.field.weights.noises, 0)

    @property
    def freedom(self) -> float:
        """The degrees of freedom that the fields take."""
        return float(sum(model.freedom.sum() for model in self.models))


def _columns(features: Sequence[Feature], directions: np.ndarray, equations: Equations) -> np.ndarray:
    return equations.columns(features, directions)


def _linearise(job: tuple[LatentRun, np.ndarray, Weights, Linearisation]) -> GaussNewtonModel:
    return job[0].linearise(*job[1:])


def linearisation_at(
    features: Sequence[Feature], coefficients: np.ndarray, directions: np.ndarray, unit: int = 0
) -> Linearisation:
    return Linearisation(features, coefficients, partial(_columns, features, directions), unit)


def minimise_over(family: Family, quadratic: np.ndarray) -> np.ndarray:
    """Return the a = (1, theta) that minimises a' `quadratic` a, with the family's penalty on roughness."""
    matrix = orthonormaliser(quadratic[1:, 1:]).T @ quadratic[1:]
    if not matrix.size:
        return np.eye(len(quadratic))[0]
    return np.append(1, penalised_fit(matrix[:, 1:], matrix[:, 0], family.roughness).mean)


@dataclass(frozen=True, eq=False)
class LatentField:
    """For each run its grid, and a state of the shape (levels, components, nodes). `steps` made the grids."""

    problem: InverseProblem
    steps: np.ndarray
    runs: Sequence[LatentRun]
    states: Sequence[np.ndarray]
    weights: Weights

    @staticmethod
    def smooth(problem: InverseProblem) -> "LatentField":
        """Interpolate the samples under the background alone, with no law."""
        steps, means = choose_steps(problem), np.array([prior.mean for prior in problem.priors])
        runs = [LatentRun(problem, index, grid, {}) for index, grid in enumerate(make_grids(problem, steps))]
        states = [np.tile(means[:, None], (len(run.grid.times), 1, run.grid.size)) for run in runs]
        noises = tuple(process.noise**2 for process in problem.measured.values())
        weights = Weights(noises, 0.0, 1.0, noises=noises)
        flat = LatentField(problem, steps, runs, states, weights)
        models = flat.linearise(linearisation_at((), np.zeros(0), np.zeros((0, 1))))
        states = [state + model.steps[..., 0] for state, model in zip(states, models, strict=True)]
        for state, run in zip(states, runs, strict=True):
            for place, component in enumerate(problem.components):
                if component.rate:
                    field = state[:, problem.components.index(Component(component.field))]
                    state[:, place] = np.gradient(field, run.grid.times, axis=0)
        return replace(flat, states=states)

    def starts(self) -> list["LatentField"]:
        """The first guesses: the field itself, or one for each sign of the hidden fields."""
        return [self._with_hidden_guess(sign) for sign in (1, -1)] if self.problem.hidden else [self]

    def _with_hidden_guess(self, sign: int) -> "LatentField":
        """Let the n-th hidden field follow a measured one, with a first-order lag of n correlation times."""
        problem, states = self.problem, [state.copy() for state in self.states]
        summed = [field for weights in problem.sums.values() for field in weights]
        leader = problem.components.index(Component(summed[0]))
        first, hidden = problem.priors[leader], [field for field in problem.hidden if field != summed[0]]
        for turn, field in enumerate(hidden, 1):
            prior = problem.priors[place := problem.components.index(Component(field))]
            for state, run in zip(states, self.runs, strict=True):
                lagged = state[:, leader].copy()
                decays = np.exp(-np.diff(run.grid.times) / (turn * first.lengths[0]))
                for level, kept in enumerate(decays, 1):
                    lagged[level] += kept * (lagged[level - 1] - lagged[level])
                state[:, place] = prior.mean + sign * (lagged - first.mean) * prior.spread / first.spread
        return replace(self, states=states)

    @property
    def counts(self) -> np.ndarray:
        """The number of samples of each variable."""
        return np.array(
            [sum(len(run[name].values) for run in self.problem.runs) for name in self.problem.sums]
        )

    @property
    def has_probes(self) -> bool:
        """Whether any probe or frame can have errors of its own."""
        return any(run.groups for run in self.runs)

    def reweight(self, **changes: object) -> "LatentField":
        return replace(self, weights=self.weights._replace(**changes))  # type: ignore[arg-type]

    def with_precisions(self, precisions: Sequence[Mapping[str, Precisions]]) -> "LatentField":
        runs = [LatentRun(self.problem, i, run.grid, precisions[i]) for i, run in enumerate(self.runs)]
        return replace(self, runs=runs)

    def regrid(self, steps: np.ndarray, repaces: bool = False) -> "LatentField":
        """Interpolate the fields onto grids with these steps. New elements in time follow their pace."""
        runs, states, spreads = [], [], np.array([prior.spread for prior in self.problem.priors])
        paces = [pace_of(run.grid, state, spreads) for run, state in zip(self.runs, self.states, strict=True)]
        for index, grid in enumerate(make_grids(self.problem, steps, paces)):
            old = self.runs[index]
            grid = Grid(old.grid.edges, grid.lines) if steps[0] == self.steps[0] and not repaces else grid
            runs.append(LatentRun(self.problem, index, grid, old.precisions))
            states.append(old.grid.resample(self.states[index], grid.times, grid.nodes))
        return replace(self, steps=steps, runs=runs, states=states)

    def linearise(self, linearisation: Linearisation) -> list[GaussNewtonModel]:
        """Build the Gauss-Newton model of each run: on threads, or on dask if the data was in dask."""
        pairs = zip(self.runs, self.states, strict=True)
        jobs = [(run, state, self.weights, linearisation) for run, state in pairs]
        if len(jobs) > 1 and any(map(is_in_dask, self.problem.observations.records)):
            from dask import compute, delayed

            return list(compute(*(delayed(_linearise)(delayed(job, traverse=False)) for job in jobs)))
        return list(on_threads(_linearise, jobs))

    def advance(self, steps: Sequence[np.ndarray], share: float = 1.0) -> "LatentField":
        return replace(self, states=[s + share * step for s, step in zip(self.states, steps, strict=True)])

    def step_length(self, steps: Sequence[np.ndarray]) -> float:
        """The share of these steps that stays within the trust region."""
        spreads = np.array([prior.spread for prior in self.problem.priors])
        length = max(float(np.max(np.sqrt(np.mean(step**2, axis=(0, 2))) / spreads)) for step in steps)
        return LONGEST_STEP / max(length, LONGEST_STEP)

    def assimilate(self, family: Family, coefficients: np.ndarray, most_steps: int) -> Assimilation:
        """Minimise the cost over the field and the family, by damped Gauss-Newton from these coefficients.

        Once the law is strict, a good step raises the misfit itself at second order (the Maratos effect). So
        a step is judged by the least misfit of the linearisation after it, and is halved if that has risen.
        Raises LinAlgError if not even the first step can be made.
        """
        columns = np.column_stack([family.fixed, family.directions])
        field, best, share, misfits = self, None, 1.0, []
        for _ in range(most_steps):
            try:
                models = field.linearise(linearisation_at(family.features, coefficients, columns))
                quadratic = np.sum([model.misfit for model in models], axis=0)
                theta = minimise_over(family, quadratic)
                if (misfit := float(theta @ quadratic @ theta)) < -1:
                    raise np.linalg.LinAlgError("The normal equations have lost their digits.")
            except np.linalg.LinAlgError:
                if best is None:
                    raise
                misfit = np.inf
            misfits.append(misfit)
            if best is not None and misfit > OVERSHOOT * best.misfit + 1:
                # An iteration that still overshoots long after its least misfit has stalled.
                if len(misfits) - np.argmin(misfits) > MAX_ROUNDS:
                    break
                share /= 2
            else:
                change = np.inf if best is None else abs(misfit - best.misfit)
                steps = [model.steps @ theta for model in models]
                start, origin, target, share = field, coefficients, columns @ theta, field.step_length(steps)
                is_converged = share == 1 and change < SETTLED + SETTLED_SHARE * misfit
                reached = origin + share * (target - origin)
                best = Assimilation(start.advance(steps, share), reached, misfit, models, is_converged)
                if is_converged:
                    break
            field, coefficients = start.advance(steps, share), origin + share * (target - origin)
        assert best is not None
        return best
