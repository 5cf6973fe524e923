"""The validation of a law of particles, or of a series, by their steps and by those of a replicate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95, LARGEST_ARTEFACT, ROUGH_SHARE, SIGNIFICANT
from symid.inference.verdict import Check
from symid.observation.observations import Observations, names_in
from symid.observation.particles import density_on
from symid.observation.paths import MARGIN, Steps
from symid.printable import percent
from symid.steps.assessment import quantity_names
from symid.steps.laws import motion_of
from symid.steps.likelihood import DIFFUSION, NUGGET, solve_bidiagonal
from symid.steps.motion import PER_AXIS, Motion
from symid.steps.questions import beyond_memory, checks_of
from symid.steps.tracking import Tracked
from symid.symbolic.parametric import ParametricLaw
from symid.validation.predictor import NumericLaw, Predictor
from symid.validation.result import ERROR, FINITE, STATISTICS, Statistic, Validation

# The mean square displacement is compared over these numbers of steps, where enough windows have them.
LAGS, FEWEST_WINDOWS = np.unique(np.geomspace(1, 100, 16).round().astype(int)), 20
PROBABILITIES = np.linspace(0.01, 0.99, 50)
# So many draws show the uncertainty of the law's own numbers.
DRAWS = 6


def _replicate(tracked: Tracked, parameters: np.ndarray) -> Steps:
    """Tracks with the same first places, times and stage, under other parameters (axes, 4)."""
    likelihood, steps, random, rows = tracked.fit.likelihood, tracked.steps, np.random.default_rng(0), []
    for axis, (offsets, stage) in enumerate(zip(likelihood.offsets, tracked.stage_shifts, strict=True)):
        drift, loss, couplings, variances = likelihood.transition(axis, parameters[axis])
        kicks = np.sqrt(variances) * random.standard_normal(len(steps))
        kicks[1:] += couplings * kicks[:-1]
        if likelihood.has_stage:
            kicks += np.diff(
                np.cumsum(np.r_[0, stage - likelihood.frame_means(kicks)])[steps.frames], axis=0
            )[0]
        below = (loss - 1)[1:] * ~steps.is_first[1:]
        ends = solve_bidiagonal(below, drift + kicks + steps.is_first * (1 - loss) * offsets)
        starts = np.where(steps.is_first, offsets, np.roll(ends, 1))
        rows.append([starts + steps.centres[axis], ends - starts])
    starts, shifts = np.swapaxes(rows, 0, 1)
    return replace(steps, starts=starts, shifts=shifts)


def _displacements(steps: Steps, layout: Steps, reach: float) -> Iterator[tuple[float, float, float]]:
    """For each lag: its mean time, the mean square displacement, and the relative error of that.

    A window counts if the linker would have made it, and if the `layout` has it far from the edges.
    """
    places = np.pad(np.cumsum(steps.shifts, axis=1), ((0, 0), (1, 0)))
    cuts, clock = (
        np.r_[0, np.cumsum(v)] for v in (np.linalg.norm(steps.shifts, axis=0) > reach, steps.lengths)
    )
    for lag in LAGS[len(steps) > LAGS]:
        count = len(steps) - lag + 1
        room = MARGIN * layout.sizes * np.sqrt(lag) + lag * abs(layout.shifts.mean(axis=1))
        is_deep = layout.is_counted[:count] & np.all(layout.depths[:, :count] > room[:, None], axis=0)
        is_whole = (steps.particles[lag - 1 :] == steps.particles[:count]) & (cuts[lag:] == cuts[:count])
        if (windows := np.sum(is_kept := is_deep & is_whole)) < FEWEST_WINDOWS * lag:
            return
        squares = np.sum((places[:, lag:] - places[:, :count]) ** 2, axis=0)
        yield (
            (clock[lag:] - clock[:count])[is_kept].mean(),
            squares[is_kept].mean(),
            np.sqrt(2 * lag / windows),
        )


def _statistics(name: str, steps: Steps, replicate: Steps, reach: float) -> Iterator[Statistic]:
    sides = DEVIATIONS_FOR_95 * np.array([-1, 1])
    pairs = list(zip(*(_displacements(some, steps, reach) for some in (steps, replicate)), strict=False))
    if pairs:
        (times, observed, errors), (_, simulated, _) = np.moveaxis(np.array(pairs), 0, -1)
        gaps, allowed = (
            abs(np.log(observed / simulated)),
            np.hypot(LARGEST_ARTEFACT, SIGNIFICANT * np.sqrt(2) * errors),
        )
        worst = np.argmax(gaps / allowed)
        band = observed * np.exp(np.outer(sides, errors))
        yield Statistic(
            "mean square displacement", name, times, observed, simulated, gaps[worst], allowed[worst], band
        )
    is_single = steps.is_counted & (steps.spans == 1)
    shifts = [
        s.shifts[:, is_single & (np.linalg.norm(s.shifts, axis=0) <= reach)] for s in (steps, replicate)
    ]
    if min(some.size for some in shifts) > FEWEST_WINDOWS:
        observed, simulated = (np.quantile(some, PROBABILITIES) for some in shifts)
        gap, chance = (
            np.mean(abs(observed - simulated)) / shifts[0].std(),
            SIGNIFICANT / np.sqrt(shifts[0].size),
        )
        # The count of steps below a quantile is binomial.
        reaches = np.outer(sides, np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / shifts[0].size))
        band = np.quantile(shifts[0], np.clip(PROBABILITIES + reaches, 0, 1))
        curves = PROBABILITIES, observed, simulated
        yield Statistic("distribution of steps", name, *curves, gap, np.hypot(LARGEST_ARTEFACT, chance), band)


def _check_statistics(statistics: Sequence[Statistic], questions: Sequence[Check]) -> Check:
    objections = [check.text for check in questions if check.has_failed and check.status != "ambiguous"]
    objections += [
        f"The {s.name} is off by {percent(s.distance)}, where chance allows {percent(s.allowed)}."
        for s in statistics
        if s.distance > s.allowed
    ]
    return STATISTICS.result(objections and objections[0])


class BySteps(Predictor):
    """The effects of tracking are fitted anew. The diffusivities, drifts and growth are the law's."""

    title = "the steps of single particles"
    unused = ("noise", "large_scale_noise", "accuracy", "ranges", "effort", "wraps")

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        return law.source == "steps" and observations.has_steps

    @cached_property
    def _tracked(self) -> Tracked:
        walls = self.options.boundary or {}
        if not isinstance(walls, Mapping) or any(wall != "periodic" for wall in walls.values()):
            raise InputError('The steps near a wall are left out, so boundary= takes only "periodic" axes.')
        read = partial(
            self.observations.steps,
            span=self.options.span,
            periodic=[*names_in(self.options.periodic), *walls],
        )
        return beyond_memory(read, not self.observations.scope.space)

    def _values(self, equations: Sequence[sympy.Eq]) -> np.ndarray:
        """Those of the `Motion` of these equations."""
        scope = self.observations.scope
        forces = [sympy.Float(force.strengths[0] ** 2 / 2) for _, force in sorted(self.law.forces.items())]
        law = ParametricLaw(scope, tuple(equations), {name: {name: 1.0} for name in scope.fields})
        values = np.array(motion_of(law, self._tracked.steps.centres.tolist(), forces), float)
        values[DIFFUSION:-1:PER_AXIS] = np.log(values[DIFFUSION:-1:PER_AXIS].clip(np.finfo(float).tiny))
        return values

    def _check_motion(self, values: np.ndarray) -> Check:
        motion, scope = (
            Motion.of(self._tracked, self.observations.instrument.size("bleaching")),
            self.observations.scope,
        )
        random, draw = np.random.default_rng(0), self.options.draw
        draws = [self._values(equations) for _ in range(DRAWS) if draw and (equations := draw(random))]
        variances = np.diag(motion.covariance) + np.mean((np.array(draws or [values]) - values) ** 2, axis=0)
        variances[DIFFUSION:-1:PER_AXIS] += (ROUGH_SHARE / SIGNIFICANT) ** 2
        gaps = (motion.values - values) / np.sqrt(variances)
        # Any record may lose its particles to bleaching.
        gaps[-1] *= gaps[-1] > 0 or values[-1] > 0
        worst = int(np.argmax(abs(gaps)))
        name = quantity_names(scope.space or scope.fields)[worst]
        shown = np.exp if worst % PER_AXIS == DIFFUSION and worst < len(gaps) - 1 else float
        return ERROR.result(
            abs(gaps[worst]) > SIGNIFICANT
            and f"The {name} is {shown(motion.values[worst]):.3g} in the steps, and "
            f"{shown(values[worst]):.3g} in the law.",
            effect=abs(gaps[worst]) / SIGNIFICANT,
        )

    def _frames(self, replicate: Steps, span: tuple[float, float]) -> tuple[xr.Dataset, xr.Dataset]:
        """The density or the series, of the record and of the replicate."""
        observed, is_first = self.run.samples.sel(t=slice(*span)), replicate.is_first
        if self._tracked.finest and self.observations.particles:
            gaps = abs(observed["t"].values[:, None] - np.unique(replicate.times)).min(axis=1)
            observed = observed.isel(t=gaps == gaps.min())
        times = np.r_[replicate.times[is_first], replicate.times + replicate.lengths]
        places = np.hstack([replicate.starts[:, is_first], replicate.starts + replicate.shifts])
        if self.observations.particles:
            return observed, density_on(observed, times, places, self.observations.periodic)
        series = {
            name: np.interp(observed["t"], times, along)
            for name, along in zip(sorted(map(str, observed)), places, strict=True)
        }
        return observed, observed.copy(data=series)

    @np.errstate(all="ignore")
    def validate(self) -> Validation:
        tracked, values = self._tracked, self._values(self.law.equations)
        steps, parameters = tracked.steps, tracked.fit.parameters.copy()
        parameters[:, :PER_AXIS] = values[:-1].reshape(-1, PER_AXIS)
        # The blur of a record that is faster than the law could exceed the law's own steps.
        ratios = np.exp(parameters[:, DIFFUSION] - tracked.fit.parameters[:, DIFFUSION])
        parameters[:, NUGGET] *= np.where(parameters[:, NUGGET] < 0, np.minimum(ratios, 1), 1)
        try:
            replicate = _replicate(tracked, parameters)
        except np.linalg.LinAlgError:
            parameters[:, NUGGET] = parameters[:, NUGGET].clip(0)
            replicate = _replicate(tracked, parameters)
        reach, name = tracked.fit.likelihood.reach, self.observations.scope.fields[0]
        statistics = list(_statistics(name, steps, replicate, reach))
        errors, variances = np.swapaxes(
            [tracked.fit.likelihood.innovations(*p) for p in enumerate(parameters)], 0, 1
        )
        spread = np.sqrt((steps.starts + steps.shifts).var(axis=1).mean())
        error, floor, unchanged = (
            float(np.sqrt(squares.mean()) / spread)
            for squares in (errors**2, variances, steps.shifts[:, steps.is_counted] ** 2)
        )
        span = float(steps.times.min()), float(np.max(steps.times + steps.lengths))
        return Validation(
            [
                FINITE.result(""),
                self._check_motion(values),
                _check_statistics(statistics, checks_of(tracked)),
            ],
            span,
            *self._frames(replicate, (span[0], span[1] + steps.interval / 2)),
            "The steps have the law's diffusivity and drift, and its mean square displacement.",
            error=error,
            noise_floor=floor,
            persistence=unchanged,
            normalised_error=error,
            starts=[span[0]],
            statistics=statistics,
            notes=["The error is that of forecasting one step, of which a right law leaves the noise floor."],
        )
