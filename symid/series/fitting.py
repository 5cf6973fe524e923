"""The fit of a law to a series: its constants, its trajectory and the variances, by Gauss-Newton.

Each step linearises about the present trajectory, and solves for all of them at once. This is the
errors-in-variables method of Britt and Luecke, Technometrics 15, 233 (1973).
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from symid.inference.choices import MAX_ITERATIONS, NUMERICAL_ERROR, RESOLUTION, STATE_DRAWS, STRONG_EVIDENCE
from symid.inference.projection import project_out
from symid.operators.covariance import inverse_of
from symid.operators.least_squares import scaled_lstsq
from symid.series.collocation import Steps
from symid.series.likelihood import PROCESS, ROUGH, DefectCovariance, with_floors
from symid.series.record import Series
from symid.simulation.history import HOLDS

# A fit has settled once its deviance changes by less than this.
SETTLED = 0.2
HALVINGS = 3
# The smooth part of the errors of a variable counts as so many independent ones.
SMOOTH_FREEDOM = 8
# That part is what so many earlier errors predict.
MEMORY = 2
# Where a spline is off, a law's rate on it may be off this many times as much.
SPLINE_ERROR = 30.0
# What it costs a law to need errors of its own, or errors with a memory, as a deviance.
ROUGHNESS_COST = 12.0


class Diverged(ArithmeticError):
    """A law has no value on the trajectory, or its steps overflow."""


class Dynamics(Protocol):
    """The right sides of a law with k constants, for m equations and n states."""

    def linearised(self, arguments: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """At `Series.arguments`: the rates (m, ...), and their slopes (m, n, ...) and (m, k, ...)."""

    def trusted(self, values: np.ndarray, step: np.ndarray) -> np.ndarray:
        """(k,): a step of the constants, clipped to where they may go."""


class Iterate(NamedTuple):
    """The constants (k,), the states at the frames and at the stages, and the variances (4, n)."""

    values: np.ndarray
    states: np.ndarray
    stages: np.ndarray
    variances: np.ndarray

    @classmethod
    def of_pilot(cls, series: Series, values: np.ndarray, share: float) -> Self:
        """On the smoothed samples, for a law that misses this share of each rate."""
        variances = np.zeros((4, len(series.states)))
        variances[:PROCESS, : len(series.orders)] = series.noise
        variances[PROCESS, series.driven] = (share * series.rate_sizes[series.driven]) ** 2
        variances[ROUGH, series.driven] = (SPLINE_ERROR * series.rate_sizes[series.driven]) ** 2
        return cls(values, *series.pilot, with_floors(variances, series))


def tempered(log_variance: np.ndarray, log_white_variance: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The deviance of `count` errors, whose variances are shares of the variable's own.

    Only the white part of the errors counts in full, and only above a solver's error.
    """
    white = np.logaddexp(log_white_variance, 2 * np.log(NUMERICAL_ERROR))
    return np.maximum(count - SMOOTH_FREEDOM, 0) * white + SMOOTH_FREEDOM * log_variance


class Linearisation:
    """The defects of a law about an iterate.

    Attributes:
        rates: (equations, steps, stages), the right sides.
        defects, design: (steps, n, 1) on the samples, and (steps, n, k), what each constant takes off them.
    """

    def __init__(self, series: Series, dynamics: Dynamics, iterate: Iterate) -> None:
        self.series, self.dynamics, self.iterate = series, dynamics, iterate
        stages, n = iterate.stages, len(series.states)
        self.rates, by_state, by_constant = dynamics.linearised(series.arguments(stages), iterate.values)
        rates, jacobian = np.zeros_like(stages), np.zeros((*stages.shape, n))
        self._slopes = np.zeros((*stages.shape, len(iterate.values)))
        rates[..., series.driven] = np.moveaxis(self.rates, 0, -1)
        jacobian[:, :, series.driven] = by_state.transpose(2, 3, 0, 1)
        self._slopes[:, :, series.driven] = by_constant.transpose(2, 3, 0, 1)
        for state, (variable, order) in enumerate(series.states):
            if order:
                lower = series.states.index((variable, order - 1))
                rates[..., lower], jacobian[..., lower, state] = stages[..., state], 1
        if not np.isfinite(rates.sum() + jacobian.sum() + self._slopes.sum()):
            raise Diverged
        self.steps = Steps(
            series.tableau, series.steps, series.is_linked, iterate.states, stages, rates, jacobian
        )
        self._residuals = np.nan_to_num(series.values - iterate.states)[..., None]
        self.defects = self.steps.defects[..., None] + self.steps.of_states(self._residuals)
        self.design = self.steps.of_rates(self._slopes)

    def under(self, variances: np.ndarray) -> "Regression":
        covariance = DefectCovariance(self.series, self.steps, self.iterate.states, variances)
        return Regression(self, covariance, covariance.whitened(np.dstack([self.defects, self.design])))

    def advanced(self, regression: "Regression") -> Iterate:
        """The iterate after the step that a regression asks for."""
        covariance, iterate, step = regression.covariance, self.iterate, regression.step
        multipliers = covariance.multipliers(regression.innovations[:, None])
        changes = (self._residuals - covariance.noise[..., None] * self.steps.to_states(multipliers))[..., 0]
        forcing = self._slopes @ step + (covariance.process * multipliers[..., 0])[:, None]
        stages = self.steps.moved_stages(changes, forcing)
        return Iterate(iterate.values + step, iterate.states + changes, stages, covariance.variances)


@dataclass(frozen=True, eq=False)
class Regression:
    """A linearisation at some variances. `table` is (rows, 1 + k): its whitened defects, and its design."""

    linearisation: Linearisation
    covariance: DefectCovariance
    table: np.ndarray

    @cached_property
    def step(self) -> np.ndarray:
        """Of the constants. Those that it would take too far are held at their limits."""
        target, design, values = self.table[:, 0], self.table[:, 1:], self.linearisation.iterate.values
        if not np.isfinite(self.table.sum()):
            raise Diverged
        step, is_free = np.zeros(len(values)), np.ones(len(values), bool)
        while is_free.any():
            step[is_free] = scaled_lstsq(design[:, is_free], target - design[:, ~is_free] @ step[~is_free])
            trusted = self.linearisation.dynamics.trusted(values, step)
            if not (is_held := is_free & (trusted != step)).any():
                break
            step, is_free = trusted, is_free & ~is_held
        return step

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the information about the constants."""
        return inverse_of(self.table[:, 1:].T @ self.table[:, 1:])

    @cached_property
    def innovations(self) -> np.ndarray:
        """(rows,): the whitened errors of prediction after the step."""
        return self.table[:, 0] - self.table[:, 1:] @ self.step

    @cached_property
    def by_variable(self) -> np.ndarray:
        """(steps, variables): the innovations. Those of unknown derivatives merely pin these down."""
        series = self.linearisation.series
        errors = self.innovations.reshape(-1, len(series.states))
        return errors[series.is_linked][:, series.driven]

    @cached_property
    def counts(self) -> np.ndarray:
        """(variables,): how many samples are predicted."""
        series = self.linearisation.series
        return np.isfinite(series.measured).sum(axis=0) - np.array(series.orders) * series.run_count

    @cached_property
    def log_variances(self) -> np.ndarray:
        """(variables,): the deviance for each predicted sample, as the log of a share of its variance."""
        series, variable_of = self.linearisation.series, [v for v, _ in self.linearisation.series.states]
        squares = np.bincount(
            variable_of, np.sum(self.innovations.reshape(-1, len(variable_of)) ** 2, axis=0)
        )
        volumes = np.bincount(variable_of, self.covariance.log_determinants)
        return volumes / self.counts + np.log(squares / self.counts / series.spreads**2)

    @property
    def misfit(self) -> float:
        """-2 ln of the Gaussian likelihood, up to a constant of the series."""
        return float(self.innovations @ self.innovations + self.covariance.log_determinants.sum())

    @cached_property
    def memory_gains(self) -> np.ndarray:
        """(variables,): by how much an autoregression of the innovations would lower the deviance."""
        gains = []
        for errors in self.by_variable.T:
            lagged = np.lib.stride_tricks.sliding_window_view(errors, MEMORY + 1)
            triangle = np.asarray(np.linalg.qr(lagged, mode="r"))
            gains.append(len(lagged) * np.log(np.sum(triangle[:, -1] ** 2) / triangle[-1, -1] ** 2))
        return np.array(gains)

    @cached_property
    def deviance(self) -> float:
        """-2 ln of the likelihood, up to a constant of the series, with smooth errors counted as few."""
        remembered = np.maximum(self.memory_gains - ROUGHNESS_COST, 0) / self.counts
        return float(tempered(self.log_variances, self.log_variances - remembered, self.counts).sum())


@dataclass(frozen=True, eq=False)
class SeriesFit:
    """The last step of a fit. `change` is by how much that step changed the deviance."""

    regression: Regression
    change: float

    @property
    def series(self) -> Series:
        return self.regression.linearisation.series

    @cached_property
    def iterate(self) -> Iterate:
        return self.regression.linearisation.advanced(self.regression)

    def state_errors(self) -> np.ndarray:
        """(frames, n): the standard deviation of each fitted state, over seeded draws of all the errors."""
        covariance, design = self.regression.covariance, self.regression.table[:, 1:]
        random = np.random.default_rng(0)
        noise, defects = (
            np.sqrt(v)[..., None] * random.normal(size=(*v.shape, STATE_DRAWS))
            for v in (covariance.noise, covariance.process)
        )
        innovations = project_out(design, covariance.whitened(covariance.steps.of_states(noise) + defects))
        pulls = covariance.steps.to_states(covariance.multipliers(innovations))
        return np.sqrt(np.mean((noise - covariance.noise[..., None] * pulls) ** 2, axis=-1))

    @cached_property
    def exact(self) -> Regression | None:
        """The same step for a law without errors of its own, unless it clearly has them."""
        variances = self.regression.covariance.variances.copy()
        variances[PROCESS:] = 0
        try:
            exact = self.regression.linearisation.under(variances)
            return exact if exact.deviance < self.regression.deviance + ROUGHNESS_COST else None
        except (np.linalg.LinAlgError, Diverged):
            return None

    @cached_property
    def missed_shares(self) -> np.ndarray:
        """(variables,): the share of each rate that the law's own errors make."""
        series, covariance = self.series, self.regression.covariance
        defects = covariance.process * covariance.multipliers(self.regression.innovations[:, None])[..., 0]
        shares = np.sqrt(np.mean(defects[series.is_linked] ** 2, axis=0)) / series.rate_sizes
        return np.minimum(shares[series.driven], 0.0 if self.exact else 1.0)

    @property
    def missed_share(self) -> float:
        return float(self.missed_shares.max())

    @property
    def leaves_structure(self) -> bool:
        """Whether the law has errors of its own, or its noise has a memory and is more than a solver's."""
        is_large = self.regression.log_variances > 2 * np.log(NUMERICAL_ERROR)
        remembers = is_large & (self.regression.memory_gains > ROUGHNESS_COST)
        return self.missed_share >= RESOLUTION or bool(remembers.any())

    @cached_property
    def deviance(self) -> float:
        """A fit that has not settled is taken to be worse by its last change."""
        rough = self.regression.deviance + ROUGHNESS_COST
        return (max(self.exact.deviance, rough - ROUGHNESS_COST) if self.exact else rough) + self.change


@np.errstate(all="ignore")
def fit_series(
    series: Series,
    dynamics: Dynamics,
    start: Iterate,
    is_exact: bool = False,
    ceiling: float = np.inf,
    most_steps: int = MAX_ITERATIONS,
) -> SeriesFit:
    """Fit a law from a start, and raise `Diverged` if that fails.

    A law that `is_exact` has no errors of its own. A fit is cut short if its deviance cannot get below the
    `ceiling` at its present pace.
    """
    is_free = np.zeros(start.variances.shape, bool)
    is_free[:PROCESS, : len(series.orders)], is_free[PROCESS:, series.driven] = True, not is_exact
    iterate, deviances = start._replace(variances=start.variances * is_free), [np.inf]
    try:
        while True:
            linearisation = Linearisation(series, dynamics, iterate)
            regression = linearisation.under(iterate.variances)
            variances = regression.covariance.scored_variances(regression.innovations, is_free)
            # Scoring overshoots where two variances can stand in for each other.
            for _ in range(HALVINGS):
                if (trial := linearisation.under(variances)).misfit < regression.misfit + 1:
                    break
                variances = (variances + iterate.variances) / 2
            regression = trial
            deviances.append(regression.deviance)
            if not np.isfinite(deviances[-1]):
                raise Diverged
            fit, left = (
                SeriesFit(regression, abs(deviances[-1] - deviances[-2])),
                most_steps + 1 - len(deviances),
            )
            if fit.change < SETTLED or not left or deviances[-1] - min(left, 3) * fit.change > ceiling:
                return fit
            iterate = fit.iterate
    except (np.linalg.LinAlgError, ValueError, RuntimeError):
        raise Diverged from None


def with_best_hold(fit: SeriesFit) -> SeriesFit:
    """Refit under each other hold of the inputs, and take the best if the evidence for it is strong."""
    trials, dynamics = [(fit.deviance - STRONG_EVIDENCE, fit)], fit.regression.linearisation.dynamics
    for hold in (hold for hold in HOLDS if fit.series.inputs.size and hold != fit.series.hold):
        with suppress(Diverged):
            trial = fit_series(replace(fit.series, hold=hold), dynamics, fit.iterate)
            trials.append((trial.deviance, trial))
    return min(trials, key=lambda pair: pair[0])[1]
