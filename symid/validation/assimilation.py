"""Validation where no frame can start a simulation: a latent field under the law predicts held-out samples.

A field that is fitted can hide much of a wrong law. So each term also gets a free factor, which must be
near 1.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import chdtri

from symid.data.scattered import SAMPLE
from symid.errors import InputError
from symid.evidence.walls import read_walls
from symid.inference.choices import MAX_ITERATIONS, ROWS_PER_PARAMETER
from symid.inference.dictionary import Dictionary
from symid.inference.nomination import Proposal
from symid.inference.prior import prior_of, whole_support
from symid.inference.verdict import Check, Criterion
from symid.latent import tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.design import choose_steps
from symid.latent.evidence import LatentEvidence
from symid.latent.field import LOOSE_STEPS, Assimilation, Family, LatentField
from symid.latent.inverse_problem import InverseProblem, joined
from symid.latent.reconstruction import error_factors, reconstruction
from symid.latent.refinement import refine
from symid.latent.sampling import is_coarsely_sampled, shortened, why_sparse
from symid.observation.observations import Observations, names_in
from symid.observation.points import SampledRun, Samples
from symid.operators.least_squares import scaled_lstsq
from symid.operators.minimiser import OPEN_DEVIATION
from symid.symbolic.builtin import MAX_ORDER, with_builtin_instruments
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.library import describe
from symid.validation.choices import FACTOR_LEVEL, PREDICTION_FACTOR, TERM_DIGITS
from symid.validation.factors import FactorTest, skill_check
from symid.validation.hold_out import HELD_SHARE, Split, split_of
from symid.validation.predictor import NumericLaw, Options, Predictor, ScaledLaw
from symid.validation.result import ERROR, FINITE, PREDICTED_SUFFIX, Errors, Validation
from symid.validation.scores import chance

MISSING_TERM = Criterion(
    "missing-term", "disagrees", "The samples ask for no built-in term that the law lacks."
)
WHITE = Criterion("white-residual", "disagrees", "With free factors, the law leaves only noise.")


class _Prediction(NamedTuple):
    """Of one variable's held-out samples. `noise` is the likeliest variance, and `allowed` the most.

    The `miss` is the error less that of the held-out probes themselves, if the others have such errors.
    """

    measured: np.ndarray
    predicted: np.ndarray
    unchanged: np.ndarray
    noise: float
    allowed: float
    miss: float


def _approach(problem: InverseProblem) -> tuple[Dictionary, Family, LatentField]:
    """The law with all factors at 1, and a field that continuation has brought near to obeying it."""
    field = tuning.with_rough_law(tuning.with_shaped_noise(LatentField.smooth(problem))).starts()[0]
    dictionary = LatentEvidence(field).dictionary()
    prior, support = prior_of(dictionary, None), whole_support(dictionary)
    law = prior.fixed + prior.directions(support).sum(axis=1)
    fixed = Family(dictionary.features, law, np.zeros((len(law), 0)), [])
    steps = LOOSE_STEPS if problem.hidden else 1
    for stage in range(len(tuning.STAGES)):
        field = tuning.at_stage(field, stage).assimilate(fixed, law, steps).field
    return dictionary, fixed, tuning.strict(field)


def _fit(problem: InverseProblem) -> tuple[LatentCandidate, Assimilation]:
    """Assimilate with free factors, which settles the grid and the noise, and then under the law as it is."""
    dictionary, fixed, field = _approach(problem)
    start = Proposal(whole_support(dictionary), fixed.fixed)
    free = LatentCandidate.of(dictionary, prior_of(dictionary, None), start, field, MAX_ITERATIONS).settle()
    free = free if free.is_poor else refine(free)[0]
    return free, free.field.assimilate(fixed, fixed.fixed, MAX_ITERATIONS)


def _miss(held: Samples, predicted: np.ndarray, has_probe_errors: bool) -> float:
    """The root mean square error of a prediction, less any errors of the held-out probes themselves."""
    residuals = held.values - predicted
    _, member = np.unique(held.places[:, 1:], axis=0, return_inverse=True)
    for at_probe in (member == probe for probe in range(member.max() + 1) if has_probe_errors):
        if len(series := predicted[at_probe]) >= ROWS_PER_PARAMETER:
            # An offset, a gain, and a shift, which in a wave is one in time.
            shapes = np.column_stack([np.ones(len(series)), series, np.gradient(series)])
            residuals[at_probe] -= shapes @ scaled_lstsq(shapes, residuals[at_probe])
    return float(np.sqrt(np.mean(residuals**2)))


def _predict(
    field: LatentField, errors: np.ndarray, split: Split, has_probe_errors: bool
) -> dict[str, _Prediction]:
    """Predict the held-out samples of each variable. `errors` factor the field's covariance."""
    (run,), (state,), predictions = field.runs, field.states, {}
    for (name, process), variance in zip(field.problem.measured.items(), field.weights.noises, strict=True):
        places, values = (held := split.held[name]).places, held.values
        if not len(values):
            continue
        growth = 1.0
        if shape := run.precisions.get(name):
            growth = values.mean() / process.mean if shape.is_counted else 1 / shape.values.min()
        noise = growth * (process.most_noise**2 + chance(process.most_noise, len(values)))
        doubt = np.mean(np.sum(run.at(name, places, errors) ** 2, axis=1))
        allowed = float(np.sqrt(noise + PREDICTION_FACTOR**2 * doubt))
        earlier = np.column_stack([np.full(len(values), split.since), places[:, 1:]])
        predicted, unchanged = run.at(name, places, state), run.at(name, earlier, state)
        miss = _miss(held, predicted, has_probe_errors)
        predictions[name] = _Prediction(values, predicted, unchanged, growth * variance, allowed, miss)
    return predictions


def _factor_checks(free: LatentCandidate, fixed: Assimilation, law: ScaledLaw) -> tuple[FactorTest, Check]:
    """The test of the free factors, and whether they are 1. A misfit beyond the noise weakens it."""
    terms = [free.dictionary.term_of(atom) for atom in free.support.atoms]
    order, fit = [law.factors.index(term.name) for term in terms], free.assimilation
    excess = max(fit.misfit / (free.field.counts.sum() - fit.freedom), 1.0)
    test = FactorTest(
        [describe(term, law.scope, TERM_DIGITS) for term in terms],
        scaled_lstsq(free.family.directions, fit.coefficients - fixed.coefficients),
        np.linalg.inv(fit.quadratic[1:, 1:] / excess + np.eye(len(terms)) / OPEN_DEVIATION**2),
        law.covariance[np.ix_(order, order)],
    )
    return test, test.agreement(lambda: (fixed.misfit - fit.misfit) / excess)


def _lacking_term(free: LatentCandidate) -> str:
    """The built-in term that the samples ask for beyond chance, if there is one."""
    estimate, dictionary, support = free.estimate, free.dictionary, free.support
    others = [atom for atom in range(len(dictionary.atoms)) if dictionary.term_of(atom).instrument_only]
    if not others:
        return ""
    selector = estimate.selector(estimate.for_selection)
    misfit = selector.scored(support.atoms, support.curves).misfit
    gains = {a: misfit - selector.scored((*support.atoms, a), support.curves).misfit for a in others}
    atom = max(gains, key=gains.__getitem__)
    if gains[atom] < chdtri(1, FACTOR_LEVEL / len(others)):
        return ""
    return describe(dictionary.as_term(atom, free.prior.origins), dictionary.library.scope)


def _checks(
    predictions: Mapping[str, _Prediction], free: LatentCandidate, of_factors: Check, what: str
) -> list[Check]:
    """The checks of the held-out samples, which are `what`, and of the law with free factors."""
    term, missed = _lacking_term(free), np.sqrt(free.assimilation.errors.max())
    of_law = [
        MISSING_TERM.result(term and f"the samples ask for a term that the law lacks, such as {term}."),
        of_factors,
        WHITE.result(
            free.is_rough
            and f"with any coefficients the law misses the other samples by {missed:.3g} beyond the noise."
        ),
    ]
    name, worst = max(predictions.items(), key=lambda pair: pair[1].miss / pair[1].allowed)
    cause = next((f", and {check.text}" for check in of_law if check.has_failed), ".")
    miss = f"misses {name} by {worst.miss:.3g}, where {worst.allowed:.3g} is allowed{cause}"
    ratio = worst.miss / worst.allowed
    return [
        FINITE.result(""),
        ERROR.result(ratio > 1 and f"the prediction of {what} {miss}", effect=ratio),
        *of_law,
    ]


def _as_dataset(run: SampledRun, axes: Sequence[str], predictions: Mapping[str, _Prediction]) -> xr.Dataset:
    parts = []
    for name, samples in run.items():
        coords = {axis: (SAMPLE, points) for axis, points in zip(axes, samples.places.T, strict=True)}
        parts.append(xr.Dataset({name: (SAMPLE, samples.values)}, coords))
        if name in predictions:
            parts[-1][name + PREDICTED_SUFFIX] = SAMPLE, predictions[name].predicted
    return xr.concat(parts, SAMPLE, data_vars="all", coords="minimal")


def _relative_errors(predictions: Collection[_Prediction]) -> Errors:
    misses = [np.sum((p.measured - p.predicted) ** 2) for p in predictions]
    spreads = [len(p.measured) * p.measured.var() or np.nan for p in predictions]
    noise = sum(p.noise * len(p.measured) for p in predictions)
    change = sum(np.sum((p.measured - p.unchanged) ** 2) for p in predictions)
    power = sum(np.sum(p.measured**2) for p in predictions) or np.nan
    squares = np.append(np.divide([sum(misses), noise, change], power), np.divide(misses, spreads).mean())
    return Errors(*np.sqrt(squares).tolist())


class LatentPredictor(Predictor):
    """Predicts held-out samples by a latent field. They are those in `span`, or else the sampling decides."""

    title = "a latent field"
    unused = ("noise", "large_scale_noise", "draw", "wraps", "accuracy", "ranges", "effort")

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        if law.scaled is None:
            return False
        is_of_states = law.source in ("latent", "prediction")
        if is_of_states and (law.has_fields_beyond(observations) or is_coarsely_sampled(observations)):
            return True
        return bool(why_sparse(observations))

    def __init__(self, law: NumericLaw, observations: Observations, options: Options) -> None:
        super().__init__(law, observations, options)
        if law.scaled is None:
            raise InputError("This law needs a grid, so no latent field can obey it.")
        self.scaled, scope = (scaled := law.scaled()), scaled.scope
        library = joined(libraries_from(scaled.equations, scope))
        measured = [field for field in scope.fields if field in scaled.sums]
        library = with_builtin_instruments(library, measured, (MAX_ORDER,) * len(scope.space))
        periodic = (*observations.periodic, *names_in(options.periodic))
        periodic, walls = read_walls(options.boundary, scope.space, library.fields, periodic)
        self.whole = whole = InverseProblem.of(
            shortened(observations.wrapped(periodic)), library, scaled.sums, walls
        )
        self.split = split_of(whole.runs[0], options.span)
        self.problem = replace(whole, runs=[self.split.fitted], held_out=[self.split.held])
        choose_steps(self.problem)

    def error(self) -> float:
        """That of a forecast of the last frames, on the first grid and under the first weights.

        A law of higher order has more free walls, which would flatter it in an interpolation between probes.
        """
        times = np.unique(self.whole.places(0)[:, 0])
        split = split_of(self.whole.runs[0], (times[-ceil(HELD_SHARE * len(times))], times[-1]))
        _, law, field = _approach(replace(self.whole, runs=[split.fitted], held_out=[split.held]))
        field = field.assimilate(law, law.fixed, MAX_ITERATIONS).field
        shares = [
            np.mean((field.runs[0].at(name, held.places, field.states[0]) - held.values) ** 2)
            / self.problem.measured[name].spread ** 2
            for name, held in split.held.items()
            if len(held.values)
        ]
        return float(np.sqrt(np.mean(shares)))

    def validate(self) -> Validation:
        split, axes = self.split, self.scaled.scope.array_axes
        times = np.concatenate([samples.places[:, 0] for samples in split.held.values()])
        extent, observed = (float(times.min()), float(times.max())), _as_dataset(split.fitted, axes, {})
        try:
            free, fixed = _fit(self.problem)
            (factors,) = error_factors(fixed.field, free.family, fixed.coefficients)
        except np.linalg.LinAlgError:
            failure = "no field obeys the equation near these samples: it is infinite or far too fast there."
            return Validation([FINITE.result(failure)], extent, observed, xr.Dataset())
        has_probe_errors = self.scaled.has_probe_errors or bool(fixed.field.weights.error_scales)
        predictions = _predict(fixed.field, factors, split, has_probe_errors)
        test, of_factors = _factor_checks(free, fixed, self.scaled)
        errors = _relative_errors(predictions.values())
        weak = f" The samples are too weak a test of {', '.join(test.untested)}." * bool(test.untested)
        return Validation(
            [*_checks(predictions, free, of_factors, split.what), test.power, skill_check(errors)],
            extent,
            observed,
            reconstruction(fixed.field, 0, factors),
            f"the prediction of {split.what} is as close as noise and the other samples allow.{weak}",
            *errors,
            held_out=_as_dataset(split.held, axes, predictions),
        )
