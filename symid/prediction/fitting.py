"""Fit a law's constants and the states of its segments, by Gauss-Newton steps on the error of prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from symid.inference.choices import DOMINANCE, FEW, MAX_ITERATIONS, WORTHWHILE_GAIN
from symid.prediction.choices import (
    CONVERGED_GAIN,
    MOST_ENTRIES,
    MOST_PROBES,
    RELAXATION,
    STEP_ERROR,
)
from symid.prediction.dynamics import Diverged, Dynamics
from symid.prediction.forward_model import ForwardModel
from symid.prediction.galerkin import Forcing
from symid.prediction.probes import OFFSETS, ProbeErrors, probe_columns
from symid.prediction.regression import Regression
from symid.prediction.residuals import ResidualVariances, Weights, residual_variances
from symid.prediction.segments import Segment, Unpredictable
from symid.prediction.smoother import ProbeColumns, Smoother
from symid.symbolic.parametric import ParametricLaw, Values

# A step is taken back if it raises the misfit by this share. The misfit is only that of a linearisation.
SETBACK = 0.02
# At the start, a law is taken to miss this share of the spread.
FIRST_ERROR = 0.3
# A step is halved down to this share of it.
SHORTEST_STEP = 1 / 32
# The states have converged once their samples move by this share of the residual.
CONVERGED_STATES = 0.1

# Gives further columns for a segment's regression, from its model and its present states.
Extras = Callable[[ForwardModel, np.ndarray], Forcing]


class Iterate(NamedTuple):
    """The `values` of the law's constants, in their order, and the `states` of each segment."""

    values: np.ndarray
    states: Sequence[np.ndarray]


@dataclass(eq=False)
class PredictionFit:
    """A law on its segments, at one iterate of the fit.

    Attributes:
        weights, priors, relaxation: Under which the next step is taken.
        probe_errors: The kinds of error that each of a few probes may have.
        probed_states: Those by which the gains and the positions of the probes act. If they followed the
            iterate, the noise of its slopes would keep the fit from converging.
        substeps: For each segment, how many a step from frame to frame takes.
        substeps_for: The constants and the tolerance for which those were chosen.
        is_converged: Whether a further step would change nothing that matters.
        is_refined: Whether a finer basis would not either.
    """

    law: ParametricLaw
    models: Sequence[ForwardModel]
    iterate: Iterate
    weights: Weights
    priors: Sequence[Any]
    substeps: Sequence[int]
    relaxation: float = 0.0
    probe_errors: ProbeErrors = OFFSETS
    probed_states: Sequence[np.ndarray] = ()
    substeps_for: Sequence[float] | np.ndarray = ()
    is_converged: bool = field(default=False, init=False)
    is_refined: bool = field(default=False, init=False)

    @property
    def segments(self) -> list[Segment]:
        return [model.segment for model in self.models]

    @property
    def values(self) -> dict[sympy.Symbol, float]:
        return dict(zip(self.law.constants, self.iterate.values.tolist(), strict=True))

    @property
    def has_few_frames(self) -> bool:
        """Whether its first states take up a large share of the samples."""
        return all(len(segment.times) < FEW for segment in self.segments)

    @cached_property
    def truncation(self) -> float:
        """The largest share of the signal's nonlinear terms that a basis loses, where samples are finer."""
        shares = [0.0]
        for model, dynamics in zip(self.models, self.dynamics, strict=True):
            if model.segment.place_count > 2 * model.segment.basis.size:
                shares.append(dynamics.truncation(self.signal(model, dynamics.states)))
        return max(shares)

    def signal(self, model: ForwardModel, states: np.ndarray) -> np.ndarray:
        """These states less any noise, which only the vague prior of a few pictures lets in."""
        is_noisy = model.segment.is_box and self.has_few_frames and not self.law.hidden
        return model.signal_of(states) if is_noisy else states

    @property
    def work(self) -> float:
        """The multiplications of one pass."""
        return sum(smoother.work for smoother in self.linearised)

    @cached_property
    def dynamics(self) -> list[Dynamics]:
        pairs = zip(self.models, self.iterate.states, strict=True)
        return [model.scheme.dynamics(model.galerkin, self.values, states) for model, states in pairs]

    @cached_property
    def probe_columns(self) -> list[ProbeColumns]:
        """For each segment, what the errors of the probes add to its samples."""
        return probe_columns(self.models, self.probed_states or self.iterate.states, self.probe_errors)

    def forcing(self, place: int, extras: Extras | None = None) -> Forcing:
        """On one segment, the slopes of the law by its constants, and then the extras."""
        model, states = self.models[place], self.iterate.states[place]
        slopes = model.galerkin.forcing(list(map(model.law.slopes, self.law.constants)), self.values)
        each = [model.signal_forcing(slopes, states), *([extras(model, states)] if extras else [])]
        return lambda *at: np.concatenate([columns(*at) for columns in each], axis=1)

    def linearise(self, extras: Extras | None = None) -> tuple[list[Smoother], Regression]:
        """Predict every sample from the earlier ones, with a column for each constant and each extra."""
        linearised, parts, constants = [], [], self.law.constants
        for place, (model, dynamics) in enumerate(zip(self.models, self.dynamics, strict=True)):
            forcing, prior = self.forcing(place, extras), self.priors[place]
            if self.probe_errors != OFFSETS and not model.segment.is_box:
                # A tight prior would favour any gain under which the walls move less.
                prior = prior._replace(wall_noise=DOMINANCE**2 * prior.wall_noise)
            settings = self.substeps[place], forcing, prior, self.weights, self.relaxation
            linearised.append(model.scheme.smoother(dynamics, model.samples, *settings))
            parts.append(linearised[-1].innovations(self.probe_columns[place]))
        rows, labels = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        ends = [1 + len(constants), rows.shape[1] - len(self.probe_columns[0].errors)]
        columns = [part.tolist() for part in np.split(np.arange(rows.shape[1]), ends)]
        log_determinant = sum(model.log_determinant for model in linearised)
        regression = Regression(rows, labels, columns[0][1:], columns[1], columns[2], log_determinant)
        if not np.isfinite(regression.gram).all():
            raise Diverged
        return linearised, regression

    @cached_property
    def _linearisation(self) -> tuple[list[Smoother], Regression]:
        return self.linearise()

    @property
    def linearised(self) -> list[Smoother]:
        return self._linearisation[0]

    @property
    def regression(self) -> Regression:
        return self._linearisation[1]

    def free_columns(self, regression: Regression) -> list[int]:
        """Those of the constants, but for any that lies at a limit and that the data would take beyond it."""
        step = regression.solve(regression.constants, 0.0)[regression.constants]
        is_held = np.clip(self.iterate.values + step, *self.limits) == self.iterate.values
        return np.array(regression.constants, int)[~is_held | (step == 0)].tolist()

    @cached_property
    def limits(self) -> np.ndarray:
        """(2, constants): the least and the largest value of each."""
        limits = [self.law.limits.get(constant.name, (-np.inf, np.inf)) for constant in self.law.constants]
        return np.reshape(limits, (-1, 2)).T

    def step(self, moves_constants: bool = True) -> "Step":
        """The Gauss-Newton step from this iterate."""
        linearised, regression = self._linearisation
        free = self.free_columns(regression) if moves_constants else []
        scale = regression.best_offsets(free)[1]
        coefficients = regression.solve(free, scale)
        change = coefficients[regression.constants]
        change = np.clip(self.iterate.values + change, *self.limits) - self.iterate.values
        offsets = [columns.total(coefficients[regression.offsets]) for columns in self.probe_columns]
        states = [model.smoothed(change, offset) for model, offset in zip(linearised, offsets, strict=True)]
        offsets = [o.reshape(s.values.shape) for o, s in zip(offsets, self.segments, strict=True)]
        predictions = [
            m.predict(z) + offset for m, z, offset in zip(self.models, states, offsets, strict=True)
        ]
        before, after = (
            float(regression.gram[0] @ regression.solve(columns, scale)) for columns in ((), free)
        )
        variances = residual_variances(self.segments, predictions)
        weights = variances.weights
        if regression.offsets and not (scale or variances.is_white):
            # Offsets that are taken for an error of the law would lower their own weight until they
            # did not show.
            means = [
                np.nan_to_num(np.nanmean(s.values - p, axis=0))
                for s, p in zip(self.segments, predictions, strict=True)
            ]
            centred = residual_variances(self.segments, list(map(np.add, predictions, means)))
            weights = (
                centred.weights if np.all(variances.long_run > DOMINANCE * centred.long_run) else weights
            )
        return Step(
            Iterate(self.iterate.values + change, states),
            coefficients[regression.offsets],
            offsets,
            predictions,
            variances,
            weights,
            before,
            after,
        )

    @cached_property
    def last_step(self) -> "Step":
        return self.step()

    def toward(self, target: Iterate, share: float) -> "PredictionFit":
        """Go this share of the way. A divisor moves as its reciprocal does, even through infinity."""
        (values, states), is_divisor = self.iterate, [c in self.law.divisors for c in self.law.constants]
        change = share * (target.values - values)
        values = np.where(is_divisor, values / (1 - change / values), values + change).clip(*self.limits)
        states = [old + share * (new - old) for old, new in zip(states, target.states, strict=True)]
        return replace(self, iterate=Iterate(values, states))

    def choose_substeps(self) -> None:
        """Take enough substeps to be as accurate as the constants can be.

        That test costs as much as a linearisation, so it is repeated only once the constants or the
        weights have moved.
        """
        first, samples = self.segments[0], sum(segment.values[:, 0].size for segment in self.segments)
        inner, outer = self.weights
        # The errors of all steps together need only be lost in the law's own, which no samples average out.
        variance = np.maximum(inner / samples, (inner - outer) / len(first.steps) ** 2)
        precision = np.inf if self.relaxation else np.min(first.noise / first.spread * np.sqrt(variance))
        tolerance = float(np.clip(precision / 4, *STEP_ERROR))
        settings = np.append(self.iterate.values, tolerance)
        if len(self.substeps_for) and np.allclose(settings, self.substeps_for, WORTHWHILE_GAIN, 0):
            return
        entries = sum(
            len(d.states) * d.space.size**2
            for d in self.dynamics
            if not d.segment.is_box and (not d.is_linear or len(d.groups) > FEW)
        )
        if entries > MOST_ENTRIES:
            raise Unpredictable(
                "The record is too long and too detailed for a fit of this law by prediction."
            )
        is_looser = len(self.substeps_for) and tolerance > 2 * self.substeps_for[-1]
        pairs = zip(self.dynamics, self.substeps, strict=True)
        self.substeps = [dynamics.substeps(1 if is_looser else least, tolerance) for dynamics, least in pairs]
        self.substeps_for = settings


class Step(NamedTuple):
    """Where a Gauss-Newton step leads, with the samples of each segment, and the probes' `offsets` in those.

    `weights` suit its residuals. The chi-square is `before` at the old constants, and
    `after` at the new ones to first order.
    """

    iterate: Iterate
    probe_coefficients: np.ndarray
    offsets: Sequence[np.ndarray]
    predictions: Sequence[np.ndarray]
    variances: ResidualVariances
    weights: Weights
    before: float
    after: float


def first_iterate(law: ParametricLaw, values: Values, segments: Sequence[Segment]) -> PredictionFit:
    """The law with these constants, at the denoised frames, which it need not connect."""
    models = [ForwardModel(law, segment) for segment in segments]
    states, ones = [model.first_guess for model in models], np.ones(len(segments[0].variables))
    priors = [model.prior(model.first_guess) for model in models]
    iterate = Iterate(np.array([values[constant] for constant in law.constants], float), states)
    # Until the law is near, few probes must hold the walls in place, as they do in a plain simulation.
    first = segments[0]
    inner = np.maximum(FIRST_ERROR * first.spread / first.noise * (first.place_count <= MOST_PROBES), 1) ** 2
    fit = PredictionFit(law, models, iterate, Weights(inner, ones), priors, [1] * len(models))
    return replace(fit, iterate=iterate._replace(values=iterate.values.clip(*fit.limits)))


def _trusted_share(fit: PredictionFit, step: Step) -> float:
    """The share of a step within which no constant inside a function changes by more than half."""
    inside = [constant not in (*fit.law.coefficients, *fit.law.divisors) for constant in fit.law.constants]
    changes = np.abs(step.iterate.values / fit.iterate.values - 1)[inside]
    return float(1 / np.max(2 * changes[np.isfinite(changes)], initial=1.0))


def _turns_back(fit: PredictionFit, step: Step, earlier: tuple[PredictionFit, Step] | None) -> bool:
    """Whether a step undoes most of the one before it, in the metric of the information."""
    if earlier is None or fit.relaxation or earlier[0].relaxation:
        return False
    taken, proposed = fit.iterate.values - earlier[0].iterate.values, step.iterate.values - fit.iterate.values
    information = fit.regression.of_constants
    return bool(2 * proposed @ information @ taken < -taken @ information @ taken)


def _is_setback(fit: PredictionFit, step: Step, earlier: PredictionFit, earlier_step: Step) -> bool:
    """Whether the misfit has risen. Under other weights, only a far larger residual shows that."""
    if earlier.relaxation:
        return not np.isfinite(step.before)
    if fit.weights is earlier.weights:
        return not step.before <= (1 + SETBACK) * earlier_step.before
    return not np.all(step.variances.total <= DOMINANCE * earlier_step.variances.total)


def _has_settled(fit: PredictionFit, step: Step, share: float) -> bool:
    """Whether this share of a step moves neither the constants nor the samples by much."""
    moves = [
        np.mean(((model.predict(new) - model.predict(old)) / model.segment.noise[:, None]) ** 2, axis=(0, 2))
        for model, new, old in zip(fit.models, step.iterate.states, fit.iterate.states, strict=True)
    ]
    is_still = np.all(np.mean(moves, axis=0) < CONVERGED_STATES**2 * step.variances.total)
    return bool(is_still and max(share, 1 / 4) ** 2 * (step.before - step.after) < CONVERGED_GAIN)


def converge(
    fit: PredictionFit,
    *,
    is_near: bool = False,
    keeps_weights: bool = False,
    most_steps: int = MAX_ITERATIONS,
    most_truncation: float = np.inf,
) -> PredictionFit:
    """Take damped Gauss-Newton steps, and update the weights by the residuals on the way.

    Unless the states are near the law's already, a nonlinear law or one with hidden fields is first imposed
    weakly, which widens the basin of convergence. It ends early on a basis that is too coarse.
    Raises `Diverged` if the law cannot be simulated at the start.
    """
    with np.errstate(all="ignore"):  # overflow is an outcome here
        has_hidden = bool(fit.law.hidden)
        is_easy = is_near or (fit.dynamics[0].is_linear and not has_hidden)
        relaxations = [] if is_easy else [*RELAXATION[:has_hidden], *RELAXATION]
        accepted: tuple[PredictionFit, Step] | None = None
        share = 1.0
        for _ in range(most_steps):
            try:
                fit = replace(fit, relaxation=next(iter(relaxations), 0.0))
                fit.choose_substeps()
                step = fit.step(False) if len(relaxations) > len(RELAXATION) else fit.last_step
                is_setback = accepted is not None and _is_setback(fit, step, *accepted)
            except (Diverged, np.linalg.LinAlgError):
                is_setback = True
            if is_setback:
                if accepted is None:
                    raise Diverged
                if (share := share / 2) < SHORTEST_STEP:
                    break
                fit = accepted[0].toward(accepted[1].iterate, share)
                continue
            is_reweighted = not keeps_weights and step.weights.differs_from(fit.weights)
            share = (
                min(2 * share, _trusted_share(fit, step))
                if not _turns_back(fit, step, accepted)
                else share / 2
            )
            if not (relaxations or is_reweighted) and _has_settled(fit, step, share):
                fit.is_converged = True
                return fit
            if accepted and (fit.truncation > most_truncation):
                return fit
            accepted = fit, step
            fit = fit.toward(step.iterate, share)
            if has_hidden and relaxations:
                fit = replace(fit, priors=list(map(ForwardModel.prior, fit.models, step.iterate.states)))
            if is_reweighted and not relaxations:
                fit = replace(fit, weights=step.weights)
            relaxations = relaxations[1:]
    assert accepted is not None
    return accepted[0]
