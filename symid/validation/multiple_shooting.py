"""Validation by the simulation that a fit by prediction uses, with its first state and walls estimated.

The outermost probes and the first frame tell how the experiment ran, and the other samples are predicted.
Each term also gets a free factor, which must be near 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.evidence.walls import read_walls
from symid.inference.choices import FEW, MAX_ROUNDS
from symid.inference.verdict import Check
from symid.latent.sampling import is_coarsely_sampled, why_sparse
from symid.observation.observations import Observations, names_in
from symid.prediction.choices import CHECKED_FUNCTIONS
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import PredictionFit, converge, first_iterate
from symid.prediction.reading import check_sampling, has_few_frames, segments_of
from symid.prediction.redesign import (
    PILOT_STEPS,
    deviance,
    find_probe_errors,
    find_steady_walls,
    pilot_fit,
    refine_basis,
    warm_start,
)
from symid.prediction.segments import Segment, affordable_parts, busiest_part
from symid.prediction.state_space import orders_of_law
from symid.prediction.uncertainty import uncertainty_of
from symid.symbolic.parametric import ParametricLaw
from symid.validation.choices import TERM_DIGITS
from symid.validation.factors import FactorTest, skill_check
from symid.validation.predictor import NumericLaw, Options, Predictor
from symid.validation.result import ERROR, FINITE, KEPT_VALUES, Errors, Validation

# Of a record that forecasts cannot settle, so many frames are simulated.
CHECKED_FRAMES = 40


def _hide_span(segment: Segment, span: tuple[float, float]) -> Segment:
    """Without the frames after the span, and without the inner samples in it but for the first frame's."""
    part = segment.during(slice(int(np.searchsorted(segment.times, span[1], "right"))))
    return part.with_inner_samples_before(span[0])


def _cut(segment: Segment, span: tuple[float, float]) -> Segment | None:
    """The frames of the span, and those before it that make three in all."""
    inside = np.flatnonzero((segment.times >= span[0]) & (segment.times <= span[1]))
    if not len(inside) or inside[-1] < 2:
        return None
    return segment.during(slice(min(max(inside[0] - 1, 0), inside[-1] - 2), inside[-1] + 1))


class MultipleShooting(Predictor):
    title = "a simulation between its walls"
    unused = ("noise", "large_scale_noise", "draw", "wraps", "accuracy", "ranges", "effort")

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        if law.source != "prediction" or law.scaled is None or not observations.is_gridded:
            return False
        # No frame gives the state of a hidden field, and noisy edges make a wave ring.
        has_hidden = law.has_fields_beyond(observations)
        is_wave = any(
            equation.lhs.derivative_count > 1 for equation in law.equations if equation.lhs.is_Derivative
        )
        is_coarse = is_coarsely_sampled(observations) or has_few_frames(observations)
        return (
            has_hidden or is_wave or is_coarse or bool(observations.scope.space and why_sparse(observations))
        )

    def __init__(self, law: NumericLaw, observations: Observations, options: Options) -> None:
        super().__init__(law, observations, options)
        if law.scaled is None:
            raise InputError("This law needs a grid.")
        check_sampling(observations)
        self.scaled = scaled = law.scaled()
        # Both the choice of a basis and the checks need it, and it can take a pass over the record.
        self._test_of = cache(self._test_factors)
        self.factors = [sympy.Symbol(name) for name in scaled.factors]
        self.free = ParametricLaw(scaled.scope, tuple(scaled.equations), scaled.sums)
        self.held = replace(self.free, limits=dict.fromkeys(scaled.factors, (1.0, 1.0)))
        fields = list(orders_of_law(self.free))
        periodic = (*observations.periodic, *names_in(options.periodic))
        periodic, walls = read_walls(options.boundary, scaled.scope.space, fields, periodic)
        self.whole = segments_of(observations.wrapped(periodic), self.free, walls)
        self.span, self.notes = options.span or (-np.inf, np.inf), list[str]()
        if options.span or self.suits(law, observations):
            parts = affordable_parts(self.whole, len(self.free.rates))
        else:
            longest = max(self.whole, key=lambda segment: len(segment.times))
            parts = [busiest_part(longest, CHECKED_FUNCTIONS, CHECKED_FRAMES)]
            # No crop removes a kink, and a basis that follows one in a plane takes minutes.
            if parts[0].basis.size > FEW * CHECKED_FUNCTIONS:
                raise InputError(
                    "Even a small part of the record has too much detail for a short simulation."
                )
        if parts != self.whole:
            self.whole, self.notes = parts, ["Only the part of the record that changes most was simulated."]
        self.tested = [part for segment in self.whole if (part := _cut(segment, self.span))]
        if not self.tested:
            raise InputError("The span needs samples in it, and three frames up to its end.")

    def _start(self, law: ParametricLaw, segments: Sequence[Segment]) -> PredictionFit:
        return first_iterate(law, dict.fromkeys(self.factors, 1.0), segments)

    def _pilot(self, law: ParametricLaw) -> PredictionFit:
        """Fit the states to the tested samples, with the walls and the probes' errors that those show."""
        fit = pilot_fit(self._start(law, self.tested))
        fit = find_steady_walls(fit) if len(fit.segments[0].times) >= FEW else fit
        return find_probe_errors(fit) if self.scaled.has_probe_errors else fit

    def _fit_and_check(self) -> tuple[PredictionFit, list[Check]]:
        """Simulate with free factors, which settles the basis and the walls, and then the law as it is."""
        free = self._pilot(self.free)
        # A finer basis could only clear the law, so it is needed only if something speaks against that.
        if not (free.is_converged and free.last_step.variances.is_white) or self._test_of(free).is_suspect:
            free = refine_basis(free)
        held = warm_start(free, self.held, dict.fromkeys(self.factors, 1.0), free.segments)
        held = converge(held, is_near=True, most_steps=MAX_ROUNDS)
        return held, self._checks(free, held)

    def _predictions(self, held: PredictionFit) -> tuple[list[Segment], list[np.ndarray]]:
        """The segments with their predictions. In a span, those have not seen the inner samples."""
        if self.options.span is None:
            return held.segments, list(held.last_step.predictions)
        sizes, axes = held.segments[0].basis.shape, held.segments[0].axes
        segments = [replace(s, sizes=sizes, axes=axes) for s in self.whole if _cut(s, self.span)]
        start = replace(
            self._start(self.held, [_hide_span(s, self.span) for s in segments]),
            weights=held.weights,
            probe_errors=held.probe_errors,
        )
        return segments, list(
            converge(start, keeps_weights=True, most_steps=PILOT_STEPS).last_step.predictions
        )

    def _test_factors(self, free: PredictionFit) -> FactorTest:
        order = [self.factors.index(constant) for constant in free.law.constants]
        return FactorTest(
            [free.law.term_text(constant, TERM_DIGITS) for constant in free.law.constants],
            free.iterate.values - 1,
            uncertainty_of(free, not free.last_step.variances.is_white).covariance,
            self.scaled.covariance[np.ix_(order, order)],
        )

    def _checks(self, free: PredictionFit, held: PredictionFit) -> list[Check]:
        variances, segment, test = free.last_step.variances, free.segments[0], self._test_of(free)
        row = int(np.argmax(variances.structured / variances.total))
        size = np.sqrt(variances.structured[row]) * segment.noise[row]
        missed = f"misses {segment.variables[row]} by {size:.3g}"
        return [
            FINITE.result(""),
            ERROR.result(
                not variances.is_white and f"with any coefficients the simulation {missed} beyond the noise.",
                effect=np.sqrt(variances.structured[row] / variances.total[row]),
            ),
            test.agreement(lambda: deviance(held, free.weights) - deviance(free, free.weights)),
            test.power,
        ]

    def _labelled(self, segment: Segment, values: np.ndarray, frames: np.ndarray) -> xr.Dataset:
        axes, frames = self.scaled.scope.array_axes, frames[:: -(-values[frames].size // KEPT_VALUES)]
        shape = (len(frames), *map(len, segment.places))[: len(axes)]
        parts = dict(zip(segment.variables, values[frames].swapaxes(0, 1), strict=True))
        arrays = {name: (axes, part.reshape(shape)) for name, part in segment.joined(parts).items()}
        return xr.Dataset(arrays, dict(zip(axes, (segment.times[frames], *segment.places), strict=False)))

    def validate(self) -> Validation:
        return self._result(self._fit_and_check)

    def forecast(self) -> Validation:
        return self._result(lambda: (self._pilot(self.held), []))

    def _result(self, fit: Callable[[], tuple[PredictionFit, list[Check]]]) -> Validation:
        """The errors of the simulation that `fit` gives, with its checks."""
        extent = max(self.tested[0].times[0], self.span[0]), self.tested[-1].times[-1]
        extent, first = (float(extent[0]), float(extent[1])), self.tested[0]
        try:
            with np.errstate(all="ignore"):
                held, checks = fit()
                segments, predictions = self._predictions(held)
        except Diverged:
            failure = "the equation is ill-posed, infinite or far too fast near these samples."
            observed = self._labelled(first, first.values, np.arange(len(first.times)))
            return Validation([FINITE.result(failure)], extent, observed, observed.isel(t=slice(1)))
        white, sums, shown = held.last_step.variances.weights.outer, 0.0, []
        for segment, predicted in zip(segments, predictions, strict=True):
            frames = np.flatnonzero(segment.times[: len(predicted)] >= self.span[0])
            shown.append([self._labelled(segment, values, frames) for values in (segment.values, predicted)])
            frames = frames[frames > 0]
            measured, predicted = (
                values[frames][..., segment.is_inner] for values in (segment.values, predicted)
            )
            last = segment.denoised[frames[0] - 1][:, segment.is_inner]
            noise = 0 * measured + (segment.noise * np.sqrt(white))[:, None]
            centred = measured - np.nanmean(measured, axis=(0, 2), keepdims=True)
            parts = measured - predicted, noise, measured - last, measured, centred
            sums = sums + np.array([np.nansum(part**2, axis=(0, 2)) for part in parts])
        *misses, power, variance = np.asarray(sums)
        errors = Errors(
            *np.sqrt([*(np.sum(misses, axis=1) / power.sum()), np.mean(misses[0] / variance)]).tolist()
        )
        checks.append(skill_check(errors))
        observed, simulated = (xr.concat(parts, "t", join="outer") for parts in zip(*shown, strict=True))
        notes = ["The first state and any unknown walls were estimated from the record.", *self.notes]
        agreement = "the simulation stays as close as noise and small errors in the coefficients allow."
        starts = [float(segment.times[0]) for segment in segments]
        return Validation(checks, extent, observed, simulated, agreement, *errors, starts, notes=notes)
