"""Validation where no frame can start a simulation: a latent field under the law predicts held-out samples.

A field that is fitted can hide much of a wrong law. So each term also gets a free factor, which must be near
1.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import chdtri

from symid.data.scattered import SAMPLE
from symid.errors import InputError
from symid.evidence.walls import read_walls
from symid.inference.choices import ROWS_PER_PARAMETER, SIGNIFICANT
from symid.inference.nomination import Proposal
from symid.inference.prior import prior_of, whole_support
from symid.inference.verdict import Check, Criterion
from symid.latent import tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.design import choose_steps
from symid.latent.evidence import LatentEvidence, family_of
from symid.latent.field import LOOSE_STEPS, MOST_STEPS, Assimilation, Family, LatentField
from symid.latent.inverse_problem import InverseProblem, joined
from symid.latent.reconstruction import error_factors, reconstruction
from symid.latent.refinement import refine
from symid.latent.sampling import is_thin, shortened, why_sparse
from symid.observation.observations import Observations, names_in
from symid.observation.points import SampledRun, Samples
from symid.symbolic.builtin import MAX_ORDER, with_builtin_instruments
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.library import describe
from symid.validation.choices import FACTOR_LEVEL, PACE_ERROR, PREDICTION_FACTOR, TESTED_FACTOR
from symid.validation.hold_out import Split, split_of
from symid.validation.predictor import NumericLaw, Options, Predictor, ScaledLaw
from symid.validation.result import ERROR, FINITE, POWER, PREDICTED_SUFFIX, SKILL, Validation

# A factor that the samples say nothing about has this variance, rather than an infinite one.
VAGUE = 1e6
# Enough to find a term in the printed equation.
TERM_DIGITS = 3

MISSING_TERM = Criterion(
    "missing-term", "disagrees", "The samples ask for no built-in term that the law lacks."
)
FACTORS = Criterion("factors", "disagrees", "A free factor on each term comes out near 1.")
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

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean((self.measured - self.predicted) ** 2)))


def _fitted(problem: InverseProblem) -> tuple[LatentCandidate, Assimilation]:
    """With free factors, which settles the grid and the noise, and then under the law as it is."""
    field = tuning.with_rough_law(tuning.with_shaped_noise(LatentField.smooth(problem))).starts()[0]
    dictionary = LatentEvidence(field).dictionary()
    prior, support = prior_of(dictionary, None), whole_support(dictionary)
    law = prior.fixed + prior.directions(support).sum(axis=1)
    fixed = Family(dictionary.features, law, np.zeros((len(law), 0)), [])
    for stage in range(len(tuning.STAGES)):
        field = (
            tuning.at_stage(field, stage).assimilate(fixed, law, LOOSE_STEPS if problem.hidden else 1).field
        )
    free = LatentCandidate.of(dictionary, prior, Proposal(support, law), tuning.strict(field), MOST_STEPS)
    free = free.settle()
    free = free if free.is_poor else refine(free)[0]
    return free, free.field.assimilate(fixed, law, MOST_STEPS)


def _miss(held: Samples, predicted: np.ndarray, has_probe_errors: bool) -> float:
    residuals = held.values - predicted
    _, member = np.unique(held.places[:, 1:], axis=0, return_inverse=True)
    for own in (member == probe for probe in range(member.max() + 1) if has_probe_errors):
        if own.sum() >= ROWS_PER_PARAMETER:
            # An offset, a gain, and a shift, which in a wave is one in time.
            shapes = np.column_stack([np.ones(own.sum()), predicted[own], np.gradient(predicted[own])])
            residuals[own] -= shapes @ np.linalg.lstsq(shapes, residuals[own])[0]
    return float(np.sqrt(np.mean(residuals**2)))


def _predictions(
    found: Assimilation, errors: np.ndarray, split: Split, has_probe_errors: bool
) -> Iterator[tuple[str, _Prediction]]:
    field = found.field
    (run,), (state,) = field.runs, field.states
    for (name, process), variance in zip(field.problem.measured.items(), field.weights.noises, strict=True):
        if not len((held := split.held[name]).values):
            continue
        cause, growth = run.precisions.get(name), 1.0
        if cause:
            growth = held.values.mean() / process.mean if cause.is_counted else 1 / cause.values.min()
        noise = growth * process.most_noise**2 * (1 + SIGNIFICANT * np.sqrt(2 / len(held.values)))
        doubt = np.mean(np.sum(run.at(name, held.places, errors) ** 2, axis=1))
        earlier = np.column_stack([np.full(len(held.values), split.since), held.places[:, 1:]])
        yield (
            name,
            _Prediction(
                held.values,
                run.at(name, held.places, state),
                run.at(name, earlier, state),
                growth * variance,
                float(np.sqrt(noise + PREDICTION_FACTOR**2 * doubt)),
                _miss(held, run.at(name, held.places, state), has_probe_errors),
            ),
        )


class _FactorTest(NamedTuple):
    """What the samples hold against the coefficients, the terms that they cannot test, and if they test the
    pace.
    """

    objection: str = ""
    untested: Sequence[str] = ()
    has_power: bool = True


def _test_of_factors(free: LatentCandidate, fixed: Assimilation, law: ScaledLaw) -> _FactorTest:
    terms = [free.dictionary.term_of(atom) for atom in free.support.atoms]
    if not terms:
        return _FactorTest()
    order, unit = [law.factors.index(term.name) for term in terms], np.eye(len(terms))
    excess = max(free.assimilation.misfit / (free.field.counts.sum() - free.assimilation.freedom), 1.0)
    information = free.assimilation.quadratic[1:, 1:] / excess
    own = np.linalg.inv(information + unit / VAGUE)
    covariance = own + law.covariance[np.ix_(order, order)] + PACE_ERROR**2 * unit
    shifts = np.linalg.lstsq(
        free.prior.directions(free.support), free.assimilation.coefficients - fixed.coefficients
    )[0]
    names, deviations = (
        [describe(term, law.scope, TERM_DIGITS) for term in terms],
        np.sqrt(np.diag(covariance)),
    )
    untested = [name for name, size in zip(names, deviations, strict=True) if size > TESTED_FACTOR]
    # Along a curved ridge the first figure misleads, and where the law's own errors are large the second.
    distance = min(
        shifts @ np.linalg.solve(covariance, shifts), (fixed.misfit - free.assimilation.misfit) / excess
    )
    if distance <= chdtri(len(terms), FACTOR_LEVEL):
        return _FactorTest("", untested, len(untested) < len(terms) or information.sum() > TESTED_FACTOR**-2)
    worst = int(np.argmax(abs(shifts) / deviations))
    size = f"{1 + shifts[worst]:.3g} ± {deviations[worst]:.2g}"
    return _FactorTest(f"the samples ask for {size} times the term {names[worst]}.")


def _lacking_term(free: LatentCandidate) -> str:
    """The built-in term that the samples ask for beyond chance, if there is one."""
    estimate, dictionary, support = free.estimate, free.dictionary, free.support
    others = [atom for atom in range(len(dictionary.atoms)) if dictionary.term_of(atom).instrument_only]
    if not others:
        return ""
    selector = estimate.selector(estimate.for_selection)
    own = selector.scored(support.atoms, support.curves).misfit
    gains = {a: own - selector.scored((*support.atoms, a), support.curves).misfit for a in others}
    atom = max(gains, key=gains.__getitem__)
    if gains[atom] < chdtri(1, FACTOR_LEVEL / len(others)):
        return ""
    return describe(dictionary.as_term(atom, free.prior.origins), dictionary.library.scope)


def _checks(
    predictions: Mapping[str, _Prediction], free: LatentCandidate, test: _FactorTest, what: str
) -> list[Check]:
    """The checks of the held-out samples, which are `what`, and of the law with free factors."""
    term, missed = _lacking_term(free), np.sqrt(free.assimilation.errors.max())
    of_law = [
        MISSING_TERM.result(term and f"the samples ask for a term that the law lacks, such as {term}."),
        FACTORS.result(test.objection),
        WHITE.result(
            free.is_rough
            and f"with any coefficients the law misses the other samples by {missed:.3g} beyond the noise."
        ),
    ]
    name, worst = max(predictions.items(), key=lambda pair: pair[1].miss / pair[1].allowed)
    cause = next((f", and {check.text}" for check in of_law if check.has_failed), ".")
    miss = f"the prediction of {what} misses {name} by {worst.miss:.3g}, where {worst.allowed:.3g} is allowed{cause}"
    return [
        FINITE.result(""),
        ERROR.result(worst.miss > worst.allowed and miss, effect=worst.miss / worst.allowed),
        *of_law,
        POWER.result(
            not test.has_power
            and "there is too little to test the equation: any term could be twice as large."
        ),
    ]


def _as_dataset(run: SampledRun, axes: Sequence[str], extra: Mapping[str, np.ndarray]) -> xr.Dataset:
    parts = []
    for name, own in run.items():
        values = {name: own.values} | ({name + PREDICTED_SUFFIX: extra[name]} if name in extra else {})
        places = dict(zip(axes, own.places.T, strict=True))
        parts.append(
            xr.Dataset(*({key: (SAMPLE, one) for key, one in some.items()} for some in (values, places)))
        )
    return xr.concat(parts, SAMPLE, data_vars="all", coords="minimal")


def _relative_errors(predictions: Sequence[_Prediction]) -> tuple[float, float, float, float]:
    """Of the law, the noise and no change over the samples' norm, and of the law over their spread."""
    power = sum(np.sum(one.measured**2) for one in predictions) or np.nan
    squares = [
        sum(np.sum((one.measured - one.predicted) ** 2) for one in predictions),
        sum(one.noise * len(one.measured) for one in predictions),
        sum(np.sum((one.measured - one.unchanged) ** 2) for one in predictions),
    ]
    error, floor, persistence = np.sqrt(np.divide(squares, power)).tolist()
    return (
        error,
        floor,
        persistence,
        float(np.sqrt(np.mean([p.error**2 / (p.measured.var() or np.nan) for p in predictions]))),
    )


class Assimilating(Predictor):
    """`span` names the samples to hold out. By default the sampling does."""

    title, unused = (
        "a latent field",
        ("noise", "large_scale_noise", "draw", "wraps", "accuracy", "ranges", "effort"),
    )

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        if law.scaled is None:
            return False
        is_hidden = law.source == "latent" and not set(law.scaled().scope.fields) <= set(
            observations.scope.fields
        )
        return bool(
            is_hidden or why_sparse(observations) or (law.source == "latent" and is_thin(observations))
        )

    def __init__(self, law: NumericLaw, observations: Observations, options: Options) -> None:
        super().__init__(law, observations, options)
        if law.scaled is None:
            raise InputError("This law needs a grid, so no latent field can obey it.")
        self.scaled, scope = (scaled := law.scaled()), scaled.scope
        library, measured = (
            joined(libraries_from(scaled.equations, scope)),
            [f for f in scope.fields if f in scaled.sums],
        )
        library = with_builtin_instruments(library, measured, (MAX_ORDER,) * len(scope.space))
        periodic, walls = read_walls(
            options.boundary,
            scope.space,
            library.fields,
            [*observations.periodic, *names_in(options.periodic)],
        )
        whole = InverseProblem.of(shortened(observations.wrapped(periodic)), library, scaled.sums, walls)
        self.split = split_of(whole.runs[0], options.span)
        self.problem = replace(whole, runs=[self.split.fitted], held_out=[self.split.held])
        choose_steps(self.problem)

    def validate(self) -> Validation:
        split, axes = self.split, self.scaled.scope.array_axes
        times = np.concatenate([samples.places[:, 0] for samples in split.held.values()])
        extent, observed = (float(times.min()), float(times.max())), _as_dataset(split.fitted, axes, {})
        try:
            free, fixed = _fitted(self.problem)
            (errors,) = error_factors(
                fixed.field, family_of(free.dictionary, free.prior, free.support), fixed.coefficients
            )
        except np.linalg.LinAlgError:
            failure = "no field obeys the equation near these samples: it is infinite or far too fast there."
            return Validation([FINITE.result(failure)], extent, observed, xr.Dataset())
        has_probe_errors = self.scaled.has_probe_errors or bool(fixed.field.weights.error_scales)
        predictions, test = (
            dict(_predictions(fixed, errors, split, has_probe_errors)),
            _test_of_factors(free, fixed, self.scaled),
        )
        error, floor, persistence, normalised = _relative_errors(list(predictions.values()))
        # Samples that hardly change are a weak test, and no evidence against the law.
        skill = SKILL._replace(status="inconclusive").result(
            not error < persistence and "the prediction is no better than forecasting no change."
        )
        weak = f" The samples are too weak a test of {', '.join(test.untested)}." * bool(test.untested)
        return Validation(
            [*_checks(predictions, free, test, split.what), skill],
            extent,
            observed,
            reconstruction(fixed.field, 0, errors),
            f"the prediction of {split.what} is as close as noise and the other samples allow.{weak}",
            error,
            floor,
            persistence,
            normalised,
            held_out=_as_dataset(split.held, axes, {name: p.predicted for name, p in predictions.items()}),
        )
