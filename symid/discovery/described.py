"""A described experiment: when a call is one, its options, and its way from a fit to a model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy
import xarray as xr
from msgspec import structs

from symid.data import as_runs
from symid.data.names import identifier
from symid.data.options import Reading
from symid.data.scattered import is_steady
from symid.discovery.options import check_plain_options, pose_problem, split_options
from symid.discovery.provenance import provenance_of_problem, units_in
from symid.discovery.resimulation import AGREES, with_checks
from symid.discovery.templates import Templates
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.experiment.assessment import ExperimentAssessment
from symid.experiment.balance import gauge_symbols
from symid.experiment.fitting import fit_experiment
from symid.experiment.laws import needs_description
from symid.experiment.reading import Description, read_domain, read_setup
from symid.experiment.refinement import ExperimentFit
from symid.experiment.runs import (
    check_observations,
    cleaned_records,
    lone_axes,
    sampled_points,
    scope_with_axes,
)
from symid.experiment.setup import Setup
from symid.experiment.terms import select_terms
from symid.experiment.walls import has_equations
from symid.experiment.windows import own_axes
from symid.inference.verdict import Status, verdict_of
from symid.model.checking import in_region_of
from symid.model.dimensions import check_agreement
from symid.model.experiment_record import record_of_experiment
from symid.model.experiment_setup import placed, saved_description
from symid.model.model import Model
from symid.model.quantities import with_units
from symid.observation.observations import Names, Observations, names_in
from symid.observation.scoping import check_controls
from symid.prediction.dynamics import Diverged
from symid.progress import entry_point
from symid.symbolic.curves import spline_function
from symid.symbolic.library import Constants
from symid.symbolic.scope import TIME, Scope
from symid.validation.experiment import validation_of


@dataclass(frozen=True)
class DescribedProblem:
    """Observations of an experiment, with its constants as they were declared and notes on what was assumed.

    Unless its law `is_declared`, that is only where a search starts.
    """

    observations: Observations
    setup: Setup
    constants: Constants
    notes: Sequence[str]
    is_declared: bool = True


def is_described(observations: Observations, ansatz: Any, options: Mapping[str, Any]) -> bool:
    """Whether the options, the data or the ansatz call for a simulation of the whole experiment."""
    if options.get("initial") is not None or options.get("domain") or has_equations(options.get("boundary")):
        return True
    if ansatz is None:
        return is_steady(observations.records[0])
    return is_steady(observations.records[0]) or needs_description(ansatz, observations.scope)


def observed(
    data: Any, ansatzes: Sequence[Any], of_law: Mapping[str, Any], reading: Mapping[str, Any]
) -> Observations:
    """The part of the data that counts. A described experiment has its own start and switches."""
    crops = not (of_law.get("boundary") or of_law.get("domain") or of_law.get("initial") is not None)
    observations = Observations.of(data, names=str(ansatzes), crops=crops, **reading)
    is_whole = any(is_described(observations, ansatz, of_law) for ansatz in ansatzes)
    return observations if is_whole else observations.surveyed(crops)


def _plain_ansatz(observations: Observations, scope: Scope, inputs: Sequence[str], taken: set[str]) -> str:
    """Diffusion with a drift for each field, from which a search starts."""
    record, laws = observations.records[0], []
    inputs = [*inputs, *(name for name in scope.fields if own_axes(record[name]).ndim < record[name].ndim)]

    def constant(letter: str) -> str:
        taken.add(name := scope.unused(letter, taken))
        return name

    for name in (name for name in scope.fields if name not in inputs):
        if is_steady(record):
            law = f"laplacian({name}) = {constant('k')}*{name}"
        elif scope.space:
            axes = () if scope.geometry.is_curved else scope.space
            law = f"{name}_t = {constant('D')}*laplacian({name})"
            law += "".join(f" - {constant('v')}*{name}_{axis}" for axis in axes)
        else:
            law = f"{name}_t = -{constant('k')}*{name}"
        laws.append(law + "".join(f" + {constant('a')}*{other}" for other in sorted({*inputs} - taken)))
    return "; ".join(laws)


def pose_described(
    observations: Observations,
    ansatz: Any,
    *,
    initial: Any = None,
    domain: Any = None,
    boundary: Any = None,
    constants: Mapping[str, Any] | None = None,
    geometry: str | None = None,
    inputs: Names = (),
    evidence: str | None = None,
    curves: Mapping[str, Any] | None = None,
    **others: Any,
) -> DescribedProblem:
    """Check the description and the options of `fit` against the data."""
    check_plain_options(evidence, None)
    others.pop("beside", None)
    if refused := [name for name, value in others.items() if value] + ["evidence"] * (
        evidence not in (None, "prediction")
    ):
        raise InputError(
            f"A described experiment is fitted by simulating it, and takes no {refused[0]}=. Leave it out."
        )
    check_observations(observations)
    text = str([ansatz, boundary, initial if not isinstance(initial, xr.DataArray | xr.Dataset) else ""])
    named = [axis for axis in lone_axes(observations) if re.search(rf"(\b|_){axis}+\b|laplacian|∇", text)]
    scope, inputs = scope_with_axes(observations, {*read_domain(domain), *named}, geometry), names_in(inputs)
    if unknown := [name for name in inputs if name not in scope.fields]:
        raise InputError(f"The input {unknown[0]} is not a field. The fields are {', '.join(scope.fields)}.")
    law = (
        ansatz
        if ansatz is not None
        else _plain_ansatz(observations, scope, inputs, set(re.findall(r"\w+", text)))
    )
    description = Description(initial, domain, boundary, observations.periodic, constants)
    setup, declared, notes = read_setup(
        law, scope, sampled_points(observations.records, scope), description, curves
    )
    if driven := [name for name in inputs if name in setup.laws]:
        raise InputError(f"{driven[0]} is an input, but the ansatz has an equation for it. Leave one out.")
    understood = observations.records[0].attrs.get("understood", "")
    left_out = ", ".join(re.findall(r"^Left out: (.*)\.$", understood, re.MULTILINE)).split(", ")
    if unread := {identifier(label) for label in left_out if label} & {*setup.constants}:
        fields = ",".join([*scope.fields, *sorted(unread)])
        raise InputError(
            f"The file has {min(unread)}, which was left out and would be fitted as a constant. Read it with "
            f'--field {fields} (field="{fields}"), or give the constant another name.'
        )
    check_controls(
        observations.records, [c for c in scope.controls if setup.expressions.has(sympy.Symbol(c))]
    )
    if ansatz is not None:
        check_agreement(declared, setup.scope, units_in(observations.records, setup.scope))
    return DescribedProblem(observations, setup, declared, notes, ansatz is not None)


def pose(observations: Observations, ansatz: Any, **options: Any) -> Problem | DescribedProblem:
    """The problem that a call of `fit` poses."""
    if is_described(observations, ansatz, options):
        return pose_described(observations, ansatz, **options)
    return pose_problem(
        observations, ansatz, **{k: v for k, v in options.items() if k not in ("initial", "domain")}
    )


@dataclass(frozen=True, repr=False, eq=False)
class DescribedFit:
    """A fitted experiment. `select` drops needless terms, and `closed_form` makes a `Model`."""

    problem: DescribedProblem
    records: Sequence[xr.Dataset]
    fit: ExperimentFit
    notes: Sequence[str]
    decisions: Sequence[str]
    dropped: Sequence[str] = ()

    @classmethod
    def of(cls, problem: DescribedProblem, is_trial: bool = False) -> Self:
        records, notes = cleaned_records(problem.observations, problem.setup.sensors)
        try:
            fit = fit_experiment(problem.setup, records, is_trial)
        except Diverged as failure:
            raise InputError(
                f"The experiment could not be simulated from any starting values. {failure} Check the "
                "signs of its terms and its walls, or bound the constants with constants=."
            ) from None
        shooting = fit.point.shooting
        decisions = ["Simulated the described experiment, and fitted its unknowns to the samples."]
        if len(shooting.windows) > len(records):
            simulated = sum(window.end - window.start for window in shooting.windows)
            share = simulated / sum(np.ptp(record[TIME].values) for record in records)
            decisions.append(
                f"Simulated {len(shooting.windows)} windows, which span {share:.0%} of the time."
            )
        if problem.setup.initial and any(record[TIME].min() < problem.setup.start for record in records):
            notes.append(f"The samples before t = {problem.setup.start:g} were left out.")
        return cls(problem, records, fit, [*problem.notes, *notes], decisions)

    @property
    def experiment(self) -> Observations:
        """The data that was fitted."""
        return self.problem.observations

    @cached_property
    def assessment(self) -> ExperimentAssessment:
        return ExperimentAssessment(self.fit, self.problem.is_declared)

    @property
    def status(self) -> Status:
        return verdict_of(self.assessment.checks).status

    @property
    def psi(self) -> float:
        """The correlation between the samples and their prediction."""
        return self.fit.point.correlation

    @entry_point("Fitting")
    def select(self) -> Self:
        """The fit of only those terms that the prediction needs. Without an ansatz, it also adds some."""
        decisions = list(self.decisions)
        fit, dropped = select_terms(self.fit, self.problem.is_declared, decisions)
        return replace(self, fit=fit, decisions=decisions, dropped=dropped * self.problem.is_declared)

    def _notes_on_fit(self) -> Iterator[str]:
        point, scatters = self.fit.point, " or ".join(self.assessment.scatters)
        if scatters:
            yield f"The law is only roughly true, so its intervals are the widest scatter between {scatters}."
        if outliers := int(np.isinf(point.noise.deviations).sum()):
            yield f"Outliers, taken as missing: {outliers}."
        for name in point.shooting.balances.responses:
            if gauge_symbols(name)[1].name not in point.unknowns.values:
                yield f"The data gives no unit to the argument of {name}, which so spans 1 over the record."

    @entry_point("Fitting")
    def closed_form(self, templates: Templates = ()) -> Model:
        """The model. Its curves stay splines."""
        if templates:
            raise InputError("A described experiment takes no templates. Write the formula in the ansatz.")
        assessment, setup, constants = self.assessment, self.fit.setup, self.problem.constants
        if not self.problem.is_declared:
            constants = replace(constants, ansatz=tuple(setup.laws.values()))
        used = {*setup.laws, *setup.sensors, *setup.inputs}
        scope = replace(setup.scope, fields=tuple(name for name in setup.scope.fields if name in used))
        provenance = structs.replace(
            provenance_of_problem(Problem(self.experiment), scope, constants, {}),
            periodic=setup.periodic,
            wrapping=setup.periodic,
            evidence="prediction",
            notes=[*self.notes, *self._notes_on_fit()],
            decisions=list(self.decisions),
        )
        record = record_of_experiment(assessment, provenance, self.dropped)
        model = Model(with_units(record), solve=lambda: self, experiment=self.experiment)
        for number, run in enumerate(self.experiment.runs):
            model.validations.append((run, validation_of(assessment.point, self.records[number], number)))
        validation = model.validations[0][1]
        objection = validation.status == "disagrees" and validation.headline
        return with_checks(model, [AGREES.result(objection, effect=validation.normalised_error)])

    def plot(self, *args: Any, **options: Any) -> Any:
        """The samples of the first run beside their simulation."""
        return validation_of(self.fit.point, self.records[0]).plot(*args, **options)

    def __repr__(self) -> str:
        return str(self.closed_form())


def refitted_experiment(model: Model, data: Any, options: Mapping[str, Any]) -> Model:
    """Fit a model's law again, in its own experiment or in the one that the options describe."""
    record, saved = model.record, model.record.experiment
    of_law, reading = split_options({key: value for key, value in options.items() if value is not None})
    ansatz = record.ansatz or [f"{e.lhs} = {e.conservation_form or e.rhs}" for e in record.equations]
    stored = {key: reading.pop(key) for key in Reading.__annotations__ if key in reading and key != "at"}
    data = placed(as_runs(data, **stored) if stored else data, record, reading.pop("at", None), str(ansatz))
    where = reading.pop("where", None)
    observations = in_region_of(record, Observations.of(data, names=str(ansatz), **reading), where, False)
    description = saved_description(
        record, {**of_law, **reading}, sampled_points(observations.records, record.scope)
    )
    with suppress(InputError):
        observations = observations.wrapped(description.periodic)
    words = re.findall(r"\w+", str([ansatz, description.boundary, description.initial]))
    given = {
        "initial": description.initial,
        "domain": description.domain,
        "boundary": description.boundary,
        "constants": {
            name: value for name, value in {**record.fixed, **record.limits}.items() if name in words
        },
        "geometry": record.geometry,
        "curves": {
            name: spline_function(name, s.spline()) for name, s in (saved.arrays if saved else {}).items()
        },
    }
    return DescribedFit.of(pose_described(observations, ansatz, **(of_law | given))).select().closed_form()
