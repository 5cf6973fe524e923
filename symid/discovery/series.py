"""From a few variables in time alone to a model, by the likelihood of their prediction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy
import xarray as xr
from msgspec import structs

from symid.discovery import proposals
from symid.discovery.finishing import dropped_terms, finished
from symid.discovery.libraries import MAX_BUILTIN_FIELDS
from symid.discovery.provenance import CORRECTIONS, provenance_of_problem
from symid.evidence.problem import Problem
from symid.inference.choices import (
    FEW,
    LARGEST_ARTEFACT,
    LAWLESS_SHARE,
    RESOLUTION,
    ROUGH_SHARE,
    STRONG_EVIDENCE,
)
from symid.model.model import Model
from symid.model.refitted import record_of_prediction
from symid.observation.observations import Observations
from symid.prediction.assessment import RivalLaw
from symid.prediction.reconstruction import DEVIATION_SUFFIX
from symid.prediction.segments import Unpredictable
from symid.printable import percent
from symid.progress import stage
from symid.series.assessment import SeriesAssessment
from symid.series.declared import LawDynamics, refitted
from symid.series.fitting import Diverged, Iterate, SeriesFit, fit_series, with_best_hold
from symid.series.likelihood import CONSTANT, PROPORTIONAL
from symid.series.reading import clipped_in, is_series, series_for, series_of
from symid.series.record import FITTED_VALUES, SELECTED_VALUES, Series
from symid.series.search import search_orders
from symid.series.writing import Writer
from symid.symbolic.library import NO_CONSTANTS
from symid.symbolic.oscillation import phase_constants, phases_in
from symid.symbolic.parametric import ParametricLaw

# Up to so many frames, windows would lose much of a series, and its prediction is fitted first.
SHORT_SERIES = 500
# The search of so many equations is cheap, however poor their law is.
FEW_VARIABLES = 3
_HOLD_NOTES = {
    "smooth": "The inputs were smoothed, as the law shows them to be noisy.",
    "previous": "Each input was found to hold its value until the next sample.",
    "next": "Each sample of an input was found to be its mean since the sample before.",
}


def check_series(problem: Problem) -> None:
    """Raise `Unpredictable` if the options or the data rule out a fit of the series."""
    observations, scope = problem.observations, problem.observations.scope
    if not is_series(observations):
        raise Unpredictable("A series has real variables in time alone.")
    if problem.pointwise or problem.accuracy or problem.hidden or observations.instrument.declared:
        raise Unpredictable("A fit of a series takes no stencils, hidden fields or declared instrument.")
    if (
        len(scope.fields) > MAX_BUILTIN_FIELDS
        or len({(*run.controls.items(),) for run in observations.runs}) > 1
    ):
        raise Unpredictable(
            f"A fit of a series takes {MAX_BUILTIN_FIELDS} variables, under the same controls."
        )


def suits_series(problem: Problem) -> bool:
    with suppress(Unpredictable):
        check_series(problem)
        return True
    return False


def is_short(problem: Problem) -> bool:
    return sum(record.sizes["t"] for record in problem.observations.records) <= SHORT_SERIES


def is_beyond_series(model: Model, problem: Problem) -> bool:
    """Whether a source's search leaves more equations far off than the terms of a series could mend.

    Its cubics and curves come close to a smooth rate, unless the variables wind on as phases do. A drive or
    inertia is beyond them too, but acts on few equations.
    """
    poor = sum((equation.unexplained or 0) > LARGEST_ARTEFACT for equation in model.record.equations)
    if problem.system or poor <= FEW_VARIABLES:
        return False
    columns = (variable.dropna("t").values for variable in problem.observations.records[0].values())
    return not any(abs(values[-1] - values[0]) > 2 * values.std() for values in columns if len(values))


@dataclass(frozen=True, eq=False)
class SeriesRefit:
    """A law that was fitted to the series of a problem, with the `decisions` that led to its terms.

    `names` are those of the constants that the user declared.
    """

    problem: Problem
    assessment: SeriesAssessment
    decisions: Sequence[str]
    dropped: dict[str, list[str]]
    names: dict[sympy.Symbol, str]

    @property
    def experiment(self) -> Observations:
        return self.problem.observations

    @cached_property
    def reconstructions(self) -> list[xr.Dataset]:
        """For each run, the fitted trajectory, with its standard deviation as in `u_std`."""
        fit, names = self.assessment.fit, self.assessment.fit.series.variables
        arrays = dict(zip(names, fit.iterate.states.T, strict=False))
        arrays |= {
            name + DEVIATION_SUFFIX: errors for name, errors in zip(names, fit.state_errors().T, strict=False)
        }
        whole = xr.Dataset({name: ("t", values) for name, values in arrays.items()}, {"t": fit.series.times})
        ends = np.flatnonzero(np.diff(fit.series.times) <= 0) + 1
        return [whole.isel(t=frames) for frames in np.split(np.arange(whole.sizes["t"]), ends)]

    def _notes(self) -> Iterator[str]:
        fit, system = self.assessment.fit, self.problem.system
        series, variances = fit.series, fit.iterate.variances
        yield "The constants were fitted by the error of the law's prediction."
        if clipped := clipped_in(self.experiment, series.variables):
            yield f"{CORRECTIONS['clipped']}: {clipped}."
        frames = sum(record.sizes["t"] for record in self.experiment.records)
        if len(series.times) < frames - clipped - FEW and frames * len(series.states) > SELECTED_VALUES:
            yield f"To save time, {len(series.times)} of the {frames} frames were fitted."
        for place, name in enumerate(series.variables if self.assessment.is_white else ()):
            proportional = variances[PROPORTIONAL, place]
            if proportional * np.var(series.smooth[:, place]) > variances[CONSTANT, place]:
                yield f"The noise of {name} is {percent(np.sqrt(proportional))} of its value."
        if series.hold in _HOLD_NOTES:
            yield _HOLD_NOTES[series.hold]
        yield from system.notes if system else self.experiment.notes

    def model(self, solve: Callable[[], object] | None = None) -> Model:
        """`solve` gives the fit of a source on demand."""
        assessment, system = self.assessment, self.problem.system
        fit, law, names = assessment.fit, assessment.law, assessment.fit.series.variables
        noise = np.sqrt(np.median(fit.regression.covariance.noise, axis=0))
        provenance = structs.replace(
            provenance_of_problem(self.problem, law.scope, system.constants if system else NO_CONSTANTS, {}),
            noise=dict.fromkeys(law.scope.fields, 0.0) | dict(zip(names, noise.tolist(), strict=False)),
            ranges={
                n: [float(u.min()), float(u.max())] for n, u in zip(names, fit.iterate.states.T, strict=False)
            },
            notes=list(self._notes()),
            evidence="series",
            hold=fit.series.hold if law.inputs else "smooth",
            decisions=list(self.decisions),
        )
        inner = {c: c.name for c in law.constants if c not in law.coefficients}
        record = record_of_prediction(assessment, provenance, inner | self.names, self.dropped)
        return Model(finished(record), None, self, solve)


def _exact_if_possible(law: ParametricLaw, series: Series, start: Iterate) -> SeriesFit:
    """The fit without errors of the law's own, unless it has them."""
    dynamics = LawDynamics(law, series)
    fit = fit_series(series, dynamics, start)
    with suppress(Diverged):
        exact = fit_series(series, dynamics, fit.iterate, is_exact=True) if fit.exact else fit
        return exact if exact.deviance < fit.deviance + STRONG_EVIDENCE else fit
    return fit


def _on_all(law: ParametricLaw, values: np.ndarray, part: SeriesFit, whole: Series) -> SeriesFit:
    """The finished fit to as much of a series as can be afforded, from one to a part of it.

    More frames would only refine the constants of a rough law, so that stays on the part.
    """
    series, start = part.series, part.iterate._replace(values=values)
    if part.missed_share > LAWLESS_SHARE:
        # These constants will not be used, and are the slowest to settle.
        return fit_series(series, LawDynamics(law, series), start, most_steps=2)
    if len(whole.times) > len(series.times) and part.missed_share < ROUGH_SHARE:
        series = replace(whole, orders=series.orders, hold=series.hold).bounded(FITTED_VALUES)
        start = Iterate.of_pilot(series, values, RESOLUTION)
    return _exact_if_possible(law, series, start)


def _searched(problem: Problem) -> SeriesRefit:
    observations, scope = problem.observations, problem.observations.scope
    fields = [name for name in sorted(scope.fields) if name not in observations.constant_fields]
    variables = [name for name in fields if name not in problem.inputs]
    if not variables:
        raise Unpredictable("No variable changes.")
    inputs = [name for name in fields if name in problem.inputs]
    whole = series_of(observations, variables, inputs, (1,) * len(variables))
    search = search_orders(whole.bounded(SELECTED_VALUES))
    writer = Writer(search.series, scope)
    law, values = writer.law(search.best.law)
    fit = _on_all(law, np.array([values[c] for c in law.constants]), search.best.fit, whole)
    rivals = [RivalLaw(*writer.law(rival.law), handicap) for handicap, rival in search.rivals()]
    decision = f"Selected the terms by their prediction of the series, of {len(search.fitted)} laws fitted."
    return SeriesRefit(problem, SeriesAssessment(law, fit, False, rivals), [decision], {}, {})


def _with_wrapped_phases(law: ParametricLaw, values: np.ndarray) -> np.ndarray:
    """The constants, with each plain phase within half a turn of zero."""
    phases = phases_in(*law.rates.values())
    is_phase = [
        c in phase_constants(*law.rates.values()) and all(abs(p.diff(c)) in (0, 1) for p in phases)
        for c in law.constants
    ]
    is_free = [c.name not in law.limits for c in law.constants]
    return np.where(np.logical_and(is_phase, is_free), (values + np.pi) % (2 * np.pi) - np.pi, values)


@np.errstate(all="ignore")
def refine_series(model: Model, problem: Problem) -> Model:
    """The same law, fitted to the series of a problem from the model's constants."""
    proposal = proposals.from_model(model)
    law, values = proposal.law, np.array([proposal.values[c] for c in proposal.law.constants])
    try:
        fit = refitted(law, series_for(law, problem.observations).bounded(FITTED_VALUES), values)
        fit = _exact_if_possible(law, fit.series, fit.iterate)
    except Diverged:
        raise Unpredictable("The law could not be fitted to this series.") from None
    return SeriesRefit(
        problem, SeriesAssessment(law, fit, True), ["Refitted the law."], {}, {**proposal.names}
    ).model()


def _declared(problem: Problem, selects: bool) -> SeriesRefit:
    assert problem.system is not None
    controls = {sympy.Symbol(name): value for name, value in problem.observations.runs[0].controls.items()}
    proposal = proposals.from_ansatz(problem.system)
    law = proposed = proposal.law.with_fixed(controls)
    whole = series_for(law, problem.observations)
    dynamics = LawDynamics(law, series := whole.bounded(SELECTED_VALUES))
    if not sympy.Tuple(*law.rates.values()).free_symbols <= {*dynamics.arguments, *law.constants}:
        raise Unpredictable("A fit of a series takes no delays, and no rates on the right side.")
    fit, *others = dynamics.fits()
    if (held := with_best_hold(fit)) is not fit:
        fit, others = held, []
    for constant in law.coefficients if selects else ():
        shorter = law.with_fixed({constant: 0.0})
        values = dict(zip(law.constants, fit.iterate.values, strict=True))
        with suppress(Diverged):
            start = fit.iterate._replace(values=np.array([values[c] for c in shorter.constants]))
            ceiling = fit.deviance + STRONG_EVIDENCE * (len(values) - len(shorter.constants))
            trial = fit_series(fit.series, LawDynamics(shorter, fit.series), start, ceiling=ceiling)
            if trial.deviance < ceiling and shorter.constants:
                law, fit, others = shorter, trial, []
    is_whole = len(whole.times) == len(series.times)
    fit = _on_all(law, _with_wrapped_phases(law, fit.iterate.values), fit, whole)
    assessment = SeriesAssessment(law, fit, True, (), others * is_whole)
    decision = "Fitted the ansatz by its prediction of the series."
    return SeriesRefit(problem, assessment, [decision], dropped_terms(proposed, law), {**proposal.names})


@stage("searching the series")
@np.errstate(all="ignore")
def refit_series(problem: Problem, selects: bool) -> SeriesRefit:
    """The ansatz, or else the best built-in law. It may raise `Unpredictable`."""
    check_series(problem)
    try:
        return _declared(problem, selects) if problem.system else _searched(problem)
    except (Diverged, np.linalg.LinAlgError):
        raise Unpredictable("No law could be fitted to the series from any start.") from None
