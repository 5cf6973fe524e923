"""Validation where no frame can start a simulation: a latent field under the law predicts held-out samples.

A field that is fitted can hide much of a wrong law. So each term also gets a free factor, which must be near
1.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy
import xarray as xr
from scipy.special import chdtri

from symid.data.scattered import SAMPLE
from symid.data.units import with_units_of
from symid.inference.diagnostics import Diagnostics
from symid.inference.effects import Effect
from symid.inference.nomination import Nominee
from symid.inference.prior import prior_of, whole_support
from symid.latent import tuning
from symid.latent.field import Assimilation, Family, LatentField
from symid.latent.finalist import MOST_STEPS, Finalist
from symid.latent.libraries import with_instruments
from symid.latent.probes import FEWEST_SAMPLES
from symid.latent.problem import Problem, Sums, joined
from symid.latent.reconstruction import errors_of, reconstruction
from symid.latent.refinement import refined
from symid.latent.search import LOOSE_STEPS
from symid.latent.source import LatentSource, family_of
from symid.observation.survey import SampledRun, Samples, Survey
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.library import describe
from symid.symbolic.scope import Scope
from symid.validation.choices import (
    FACTOR_LEVEL,
    PACE_ERROR,
    PREDICTION_FACTOR,
    STANDARD_ERRORS,
    TESTED_FACTOR,
)
from symid.validation.hold_out import Split, split_of
from symid.validation.result import PREDICTED_SUFFIX, Validation
from symid.validation.walls import known_walls

# A factor that the samples say nothing about has this variance, rather than an infinite one.
VAGUE = 1e6
# Enough to find a term in the printed equation.
TERM_DIGITS = 3


class ScaledLaw(NamedTuple):
    """Equations whose only unknowns are `factors`. They are 1 in the law, within this `covariance`.

    With `has_flaws`, its fit found errors of the probes.
    """

    equations: Sequence[sympy.Eq]
    scope: Scope
    factors: Sequence[str]
    covariance: np.ndarray
    has_flaws: bool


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


def _fitted(problem: Problem) -> tuple[Finalist, Assimilation]:
    """With free factors, which settles the grid and the noise, and then under the law as it is."""
    field = tuning.with_rough_law(tuning.with_shaped_noise(LatentField.smoothed(problem))).starts()[0]
    dictionary = LatentSource(field).dictionary()
    prior, support = prior_of(dictionary, None), whole_support(dictionary)
    law = prior.fixed + prior.directions(support).sum(axis=1)
    fixed = Family(dictionary.features, law, np.zeros((len(law), 0)), [])
    for stage in range(len(tuning.STAGES)):
        field = (
            tuning.at_stage(field, stage).assimilated(fixed, law, LOOSE_STEPS if problem.hidden else 1).field
        )
    free = Finalist.of(dictionary, prior, Nominee(support, law), tuning.strict(field), MOST_STEPS)
    free = free.settled()
    free = free if free.is_poor else refined(free).finalist
    return free, free.field.assimilated(fixed, law, MOST_STEPS)


def _miss(held: Samples, predicted: np.ndarray, has_flaws: bool) -> float:
    residuals = held.values - predicted
    _, member = np.unique(held.places[:, 1:], axis=0, return_inverse=True)
    for own in (member == probe for probe in range(member.max() + 1) if has_flaws):
        if own.sum() >= FEWEST_SAMPLES:
            # An offset, a gain, and a shift, which in a wave is one in time.
            shapes = np.column_stack([np.ones(own.sum()), predicted[own], np.gradient(predicted[own])])
            residuals[own] -= shapes @ np.linalg.lstsq(shapes, residuals[own])[0]
    return float(np.sqrt(np.mean(residuals**2)))


def _predictions(
    found: Assimilation, errors: np.ndarray, split: Split, has_flaws: bool
) -> Iterator[tuple[str, _Prediction]]:
    field = found.field
    (run,), (state,) = field.runs, field.states
    for (name, process), variance in zip(field.problem.measured.items(), field.weights.noises, strict=True):
        if not len((held := split.held[name]).values):
            continue
        cause, growth = run.precisions.get(name), 1.0
        if cause:
            growth = (
                held.values.mean() / process.mean
                if cause.cause is Effect.COUNTING
                else 1 / cause.values.min()
            )
        noise = growth * process.most_noise**2 * (1 + STANDARD_ERRORS * np.sqrt(2 / len(held.values)))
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
                _miss(held, run.at(name, held.places, state), has_flaws),
            ),
        )


class _FactorTest(NamedTuple):
    """What the samples hold against the coefficients, the terms that they cannot test, and if they test the
    pace.
    """

    objection: str = ""
    untested: Sequence[str] = ()
    has_power: bool = True


def _test_of_factors(free: Finalist, fixed: Assimilation, law: ScaledLaw) -> _FactorTest:
    terms = [free.dictionary.term_of(atom) for atom in free.support.atoms]
    if not terms:
        return _FactorTest()
    order, unit = [law.factors.index(term.name) for term in terms], np.eye(len(terms))
    excess = max(free.found.misfit / (free.field.counts.sum() - free.found.freedom), 1.0)
    information = free.found.quadratic[1:, 1:] / excess
    own = np.linalg.inv(information + unit / VAGUE)
    covariance = own + law.covariance[np.ix_(order, order)] + PACE_ERROR**2 * unit
    shifts = np.linalg.lstsq(
        free.prior.directions(free.support), free.found.coefficients - fixed.coefficients
    )[0]
    names, deviations = (
        [describe(term, law.scope, TERM_DIGITS) for term in terms],
        np.sqrt(np.diag(covariance)),
    )
    untested = [name for name, size in zip(names, deviations, strict=True) if size > TESTED_FACTOR]
    # Along a curved ridge the first figure misleads, and where the law's own errors are large the second.
    distance = min(shifts @ np.linalg.solve(covariance, shifts), (fixed.misfit - free.found.misfit) / excess)
    if distance <= chdtri(len(terms), FACTOR_LEVEL):
        return _FactorTest("", untested, len(untested) < len(terms) or information.sum() > TESTED_FACTOR**-2)
    worst = int(np.argmax(abs(shifts) / deviations))
    size = f"{1 + shifts[worst]:.3g} ± {deviations[worst]:.2g}"
    return _FactorTest(f"the samples ask for {size} times the term {names[worst]}.")


def _lacking_term(free: Finalist) -> str:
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
    term = Diagnostics(estimate, LatentSource(free.field).coverage(dictionary)).as_term(atom)
    return describe(term, dictionary.library.scope)


def _status(predictions: Mapping[str, _Prediction], test: _FactorTest, what: str) -> tuple[str, str, bool]:
    """The status, its reason, and whether the samples had enough to test."""
    objection, untested, has_power = test
    name, worst = max(predictions.items(), key=lambda pair: pair[1].miss / pair[1].allowed)
    if worst.miss > worst.allowed:
        miss = f"the prediction of {what} misses {name} by {worst.miss:.3g}"
        miss += f", where {worst.allowed:.3g} is allowed"
        return "disagrees", f"{miss}{f', and {objection}' if objection else '.'}", True
    if objection:
        return "disagrees", objection, True
    if not has_power:
        return (
            "disagrees",
            "there is too little to test the equation: any term could be twice as large.",
            False,
        )
    weak = f" The samples are too weak a test of {', '.join(untested)}." if untested else ""
    return (
        "agrees",
        f"the prediction of {what} is as close as noise and the other samples allow.{weak}",
        True,
    )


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


def validate_by_prediction(
    law: ScaledLaw,
    survey: Survey,
    sums: Sums,
    boundary: object = None,
    span: tuple[float, float] | None = None,
) -> Validation:
    """For a survey of one run. `span` names the samples to hold out; by default the sampling does."""
    library, axes = joined(libraries_from(law.equations, law.scope)), law.scope.array_axes
    whole = Problem.of(survey, with_instruments(library, sums), sums, partial(known_walls, boundary, library))
    split = split_of(whole.runs[0], span)
    times = np.concatenate([samples.places[:, 0] for samples in split.held.values()])
    extent, observed = (float(times.min()), float(times.max())), _as_dataset(split.fitted, axes, {})
    observed = with_units_of(observed, survey.records[0])
    try:
        free, fixed = _fitted(replace(whole, runs=[split.fitted], held_out=[split.held]))
        family = family_of(free.dictionary, free.prior, free.support)
        (errors,) = errors_of(fixed.field, family, fixed.coefficients)
    except np.linalg.LinAlgError:
        reason = "no field obeys the equation near these samples: it is infinite or far too fast there."
        return Validation("diverged", reason, *(np.nan,) * 4, True, extent, [], None, observed, xr.Dataset())
    predictions = dict(_predictions(fixed, errors, split, law.has_flaws or any(fixed.field.weights.flaws)))
    error, floor, persistence, normalised = _relative_errors(list(predictions.values()))
    test = _test_of_factors(free, fixed, law)
    if free.is_rough and not test.objection:
        missed = f"{np.sqrt(free.found.errors.max()):.3g}"
        test = _FactorTest(
            f"with any coefficients the law misses the other samples by {missed} beyond the noise."
        )
    if term := _lacking_term(free):
        test = _FactorTest(f"the samples ask for a term that the law lacks, such as {term}.")
    status, reason, conclusive = _status(predictions, test, split.what)
    if status == "agrees" and not error < persistence:
        status, reason, conclusive = (
            "disagrees",
            "the prediction is no better than forecasting no change.",
            False,
        )
    held_out = _as_dataset(split.held, axes, {name: one.predicted for name, one in predictions.items()})
    return Validation(
        status,
        reason,
        error,
        floor,
        persistence,
        normalised,
        conclusive,
        extent,
        [],
        None,
        observed,
        with_units_of(reconstruction(fixed.field, 0, errors), survey.records[0]),
        held_out=held_out,
    )
