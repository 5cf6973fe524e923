"""A model's own terms, fitted anew to the samples themselves."""

import dataclasses
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy
from msgspec.structs import replace
from sympy.core.function import AppliedUndef

from symid.discovery import proposals
from symid.discovery.cells import CellFitter
from symid.discovery.described import refitted_experiment
from symid.discovery.flicker import with_flicker_tried
from symid.discovery.options import with_walls
from symid.discovery.refit import Refitter
from symid.discovery.resimulation import confirm
from symid.discovery.routing import solve
from symid.discovery.series import refine_series
from symid.discovery.steps import StepFitter
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.verdict import Criterion, Verdict, overall, verdict_of
from symid.instrument.instrument import Instrument
from symid.model.checking import in_region_of, notes_on_calibrations
from symid.model.experiment_setup import is_experiment
from symid.model.model import Model
from symid.model.running import with_known_walls
from symid.model.schema import Equation
from symid.model.units import check_units
from symid.observation.observations import Names, Observations
from symid.prediction.segments import Unpredictable
from symid.progress import entry_point
from symid.symbolic.canonical import canonical
from symid.symbolic.curves import SplineFunction
from symid.symbolic.hidden import System, system_of
from symid.symbolic.parser import parse_expression

EARLIER_RIVALS = Criterion("earlier-rivals", "ambiguous", "The search for these terms had found no rival.")


class _Ansatz:
    """A model's equations with unknowns again. What is not linear in its numbers becomes a curve."""

    def __init__(self, model: Model) -> None:
        self.model, self.templates = model, dict[str, sympy.Expr]()
        self._names = {sympy.Symbol(s.symbol): s.name for e in model.record.equations for s in e.symbols}
        self._curves: dict[tuple, sympy.Expr] = {}
        pairs = zip(model.symbolic, model.record.equations, strict=True)
        self.equations = [sympy.Eq(e.lhs, self._rhs(e.rhs, stored), evaluate=False) for e, stored in pairs]

    @property
    def has_formulas(self) -> bool:
        return any(curve.kind == "declared" for e in self.model.record.equations for curve in e.curves)

    def _new_name(self, stem: str) -> str:
        taken = {*self.model.scope.fields, *map(str, self._names), *self._names.values()}
        name = next(f"{stem}{n}" for n in range(1, len(taken) + 2) if f"{stem}{n}" not in taken)
        self._names[sympy.Symbol(name)] = name
        return name

    def _rhs(self, rhs: sympy.Expr, stored: Equation) -> sympy.Expr:
        summands = [summand for summand in sympy.Add.make_args(rhs) if summand != 0]
        if stored.conservation_form is None:
            return sympy.Add(*{self._of_plain_numbers(summand) for summand in summands})
        curves = []
        for curve in (curve for curve in stored.curves if curve.kind != "polynomial"):
            parameters = [symbol for symbol, name in self._names.items() if name.startswith(f"{curve.name}.")]
            mine = [
                s
                for s in summands
                if s.has(*parameters) or curve.name in {c.name for c in s.atoms(SplineFunction)}
            ]
            summands = [summand for summand in summands if summand not in mine]
            curves.append(parse_expression(curve.term, self.model.scope))
            if curve.kind == "template" and isinstance(curves[-1], AppliedUndef):
                self._keep_formula(curve.name, mine)
        return sympy.Add(
            *curves, *dict.fromkeys(self._with_unknowns(summand, stored.lhs) for summand in summands)
        )

    def _keep_formula(self, name: str, summands: Iterable[sympy.Expr]) -> None:
        """A user's template, which the search would not find by itself."""
        formula = sympy.Add(*summands)
        if len(formula.atoms(AppliedUndef)) == 1 and not formula.has(SplineFunction, sympy.Derivative):
            self.templates[name] = formula

    def _of_plain_numbers(self, summand: sympy.Expr) -> sympy.Expr:
        """In a model that has no symbols: an edited one, or one of format 1."""
        if summand.has(SplineFunction):
            raise InputError(
                "This model does not say how its curves were declared. Fit it again, then refine."
            )
        return sympy.Symbol(self._new_name("c")) * summand.as_coeff_Mul()[1]

    def _with_unknowns(self, summand: sympy.Expr, lhs: str) -> sympy.Expr:
        if origins := [s for s in summand.free_symbols if self._names.get(s, "").endswith(".origin")]:
            return self._as_curve(summand, origins, lhs)
        declared = {
            s: parse_expression(n, self.model.scope)
            for s, n in self._names.items()
            if n in self.model.record.parameters and summand.has(s)
        }
        return summand.xreplace(declared).replace(
            lambda node: isinstance(node, SplineFunction), lambda node: sympy.Function(node.name)(*node.args)
        )

    def _as_curve(self, summand: sympy.Expr, origins: list[sympy.Symbol], lhs: str) -> sympy.Expr:
        """Powers about a fitted origin, with the same derivative or factor, are one curve."""
        moving, rest = summand.as_independent(*origins, as_Add=False)[::-1]
        rest = rest.as_independent(*self.model.scope.coordinates, as_Add=False)[1]
        if isinstance(moving, sympy.Derivative):
            inner = self._as_curve(moving.expr, origins, f"{lhs} {moving.variable_count}")
            return rest * sympy.Derivative(inner, *moving.variable_count)
        fields = moving.atoms(AppliedUndef) or moving.free_symbols & set(self.model.scope.coordinates)
        key = lhs, rest, (arguments := tuple(sorted(fields, key=str)))
        if key not in self._curves:
            self._curves[key] = rest * sympy.Function(self._new_name("f"))(*arguments)
        return self._curves[key]


def _with_rivals_of(before: Equation, refined: Equation) -> Equation:
    """The terms were not chosen anew, so the rivals that a search had found still stand."""
    check = EARLIER_RIVALS.result(
        before.rivals
        and "Other terms fitted about as well before it was refined. "
        'A search with evidence="latent" may tell.'
    )
    if check.has_failed and refined.status == "identified":
        refined = replace(refined, rivals=before.rivals, probabilities=before.probabilities)
    checks = [*refined.checks, check]
    return replace(refined, checks=checks, **verdict_of(checks)._asdict())


def _by_prediction(model: Model, problem: Problem, notes: list[str]) -> Model:
    """Refit by simulation. Raises `Unpredictable` if that cannot take the law, or does not converge."""
    refit = Refitter(problem)(proposals.from_fitted(model, problem.system), selects=False)
    if not refit.assessment.fit.is_converged or refit.assessment.checks[0].has_failed:
        raise Unpredictable("The fit by prediction did not converge.")
    refined = refit.model(model)
    record, new = model.record, refined.record
    names = [*model.terms, *model.record.parameters]
    widths = [[np.ptp(m.intervals.get(name, 0)) for name in names] for m in (model, refined)]
    if (
        operator.lt(*refit.frame_counts)
        and model.status == "identified"
        and np.all(np.less(widths[0], widths[1]))
    ):
        note = "A refit of a part of this movie was less precise, so these are the numbers from before it."
        return model.with_remarks(notes=[note])
    dropped = {equation.lhs: equation.dropped for equation in record.equations}
    return refined.with_record(
        replace(
            new,
            equations=[replace(equation, dropped=dropped[equation.lhs]) for equation in new.equations],
            notes=[*new.notes, *notes],
            fixed=record.fixed,
        )
    )


def _by_latent_field(model: Model, ansatz: _Ansatz, problem: Problem, notes: list[str]) -> Model:
    assert problem.system is not None
    fit = solve(problem)
    fit.source.notes[:] = "The model was refined through a latent field.", *notes
    fit.source.log[:1] = *model.record.decisions, "Refined these terms through a latent field."
    refined = fit.proposed_model(ansatz.templates)
    # The names that stood in for plain coefficients are no parameters of the user's.
    made_up = {str(s) for e in problem.system.equations for s in e.free_symbols} - {*model.record.parameters}
    made_up = set() if problem.system.constants.ansatz else made_up
    equations = [
        replace(e, parameters=[parameter for parameter in e.parameters if parameter.name not in made_up])
        for e in refined.record.equations
    ]
    return refined.with_record(replace(refined.record, equations=equations))


@entry_point("Refining")
def refine(
    model: Model, data: Any, *, periodic: Names | None = None, boundary: Any = None, **reading: Any
) -> Model:
    """Fit a model's terms by simulating them, or through a latent field where no simulation can fit them.

    In a latent field a curve is fitted anew, and may get another closed form. If the refit fails, the model
    comes back as it was, with a note. `periodic` and `boundary` are by default as they were declared for the
    model. The other options are `instrument` and those for reading, as for `fit`.
    """
    if model.status == "none":
        raise InputError("No law was found, so there is none to refine.")
    if is_experiment(model.record, options := {"periodic": periodic, "boundary": boundary, **reading}):
        return refitted_experiment(model, data, options)
    record, ansatz = model.record, _Ansatz(model)
    periodic = (() if isinstance(data, Observations) else record.periodic) if periodic is None else periodic
    where, names = reading.pop("where", None), " ".join(record.measured or record.fields)
    observations = Observations.of(data, periodic=periodic, names=names, **reading)
    observations = in_region_of(record, observations, where, not (boundary or record.walls))
    observations = observations.seen_through(
        Instrument.restored([e for e in record.instrument if e.declared], model.scope)
    )
    sums = record.measured or {field: {field: 1.0} for field in record.fields}
    if not set(sums) <= set(observations.scope.fields) or observations.scope.space != model.scope.space:
        raise InputError(
            f"The model is of {', '.join(sums)} in {', '.join(model.scope.axes)}, but the data has "
            f"{', '.join(observations.scope.fields)} in {', '.join(observations.scope.axes)}."
        )
    notes = [note for run in observations.records for note in check_units(record, run)]
    if not (reading.get("instrument") or isinstance(data, Observations)):
        notes += notes_on_calibrations(record)
    boundary = with_known_walls(
        record, observations.records[0], {"boundary": boundary, "periodic": periodic}
    )["boundary"]
    if record.evidence in ("cells", "steps"):
        system = system_of(record.ansatz, observations.scope, {**record.fixed, **record.limits})
        problem, fitter = (
            Problem(observations, system),
            CellFitter if record.evidence == "cells" else StepFitter,
        )
        return with_flicker_tried(confirm(fitter(problem).declared(), problem), problem)
    system = System(model.scope, canonical(ansatz.equations, model.scope), sums, [])
    named = {symbol.name for e in record.equations for symbol in e.symbols}
    is_nonlinear = any(name.isidentifier() and name not in named for name in model.record.parameters)
    if record.ansatz and (is_nonlinear or record.fixed or record.limits or ansatz.has_formulas):
        # The law's own numbers have lost the way in which the user's constants make them.
        system = system_of(record.ansatz, observations.scope, {**record.fixed, **record.limits})
    has_curves = any(c.name not in record.fields for e in system.equations for c in e.atoms(AppliedUndef))
    problem = with_walls(Problem(observations, system, evidence="latent", selects=has_curves), boundary)
    try:
        declared = dataclasses.replace(problem, system=system if system.constants.ansatz else None)
        is_series = record.evidence == "series"
        refined = refine_series(model, declared) if is_series else _by_prediction(model, declared, notes)
    except Unpredictable:
        refined = _by_latent_field(model, ansatz, problem, notes)
        if refined.status == "none" or "convergence" in refined.record.failed_checks:
            failure = f"The refit failed, so these are the numbers from before it. {refined.reason}"
            return model.with_remarks(notes=[failure])
    before = {e.lhs: e for e in record.equations}
    equations = [_with_rivals_of(before[e.lhs], e) for e in refined.record.equations]
    verdict = overall({e.lhs: Verdict(e.status, e.reason) for e in equations})
    revised = replace(refined.record, equations=equations, ansatz=record.ansatz, **verdict._asdict())
    return confirm(refined.with_record(revised), problem)
