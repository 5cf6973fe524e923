"""From the steps of linked particles, or of a series under a random force, to a model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import structs

from symid.discovery.finishing import dropped_terms, finished
from symid.discovery.provenance import provenance_of_problem
from symid.evidence.problem import Problem
from symid.inference.choices import SIGNIFICANT
from symid.inference.verdict import Check
from symid.instrument.effect import EffectRecord
from symid.model.model import Model
from symid.model.step_record import record_of_steps
from symid.prediction.assessment import RIVALS
from symid.prediction.segments import Unpredictable
from symid.steps.assessment import StepAssessment
from symid.steps.laws import LawFit
from symid.steps.motion import PRICE, Form, Motion, ranked_forms
from symid.steps.questions import beyond_memory, check_stride, checks_of
from symid.steps.tracking import Tracked
from symid.stochastic.source import Increments
from symid.symbolic.hidden import System, system_of
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import Scope

# The built-in laws of more series than this are too many to list, and those series are seldom independent.
MOST_SERIES = 3


def check_steps(problem: Problem) -> None:
    """Raise `Unpredictable` if the options or the data rule out a fit of the steps."""
    observations, scope = problem.observations, problem.observations.scope
    if not observations.has_steps or len(scope.fields) > MOST_SERIES:
        raise Unpredictable(
            f"Steps are those of tracks with identities, or of up to {MOST_SERIES} real series."
        )
    if problem.pointwise or problem.accuracy or problem.walls or problem.inputs or problem.hidden:
        raise Unpredictable("A fit of the steps takes no stencils, walls, inputs or hidden fields.")
    if declared := observations.instrument.declared.keys() - ({"bleaching"} if scope.space else set()):
        raise Unpredictable(f"A fit of the steps takes no declared {min(declared)}.")
    if len({tuple(run.controls.items()) for run in observations.runs}) > 1 or scope.geometry.is_curved:
        raise Unpredictable("A fit of the steps takes straight axes, and runs with the same controls.")


def suits_steps(problem: Problem) -> bool:
    """Whether the data are linked tracks, or series that move as a random walk does."""
    with suppress(Unpredictable):
        check_steps(problem)
        return bool(problem.observations.particles or Increments(problem, []).indication())
    return False


def _text_of(form: Form, scope: Scope) -> str:
    """As an ansatz. A constant has the name of its axis unless all share it."""
    axes, u = scope.space or scope.fields, scope.fields[0]

    def constant(letter: str, group: tuple[int, ...]) -> str:
        return scope.unused(letter + axes[group[0]] * (len(group) < len(axes)))

    stiffnesses = {place: constant("k", group) for group in form.traps for place in group}
    pulls = {
        place: f"({axes[place]} - {scope.unused(f'{axes[place]}0')})" if place in form.drifts else axes[place]
        for place in stiffnesses
    }
    velocities = {place: constant("v", (place,)) for place in form.drifts if place not in pulls}
    if not scope.space:
        rates = velocities | {place: f"-{stiffnesses[place]}*{pull}" for place, pull in pulls.items()}
        return "; ".join(f"{name}_t = {rates.get(place, 0)}" for place, name in enumerate(axes))
    summands = [
        f"{constant('D', group)}*{f'laplacian({u})' if len(group) > 1 else f'{u}_{2 * axes[group[0]]}'}"
        for group in form.diffusivities
    ]
    summands += [f"-{velocity}*{u}_{axes[place]}" for place, velocity in velocities.items()]
    summands += [f"{stiffnesses[place]}*diff({pull}*{u}, {axes[place]})" for place, pull in pulls.items()]
    summands += [f"{scope.unused('r')}*{u}"] * form.grows
    return f"{u}_t = {' + '.join(summands)}".replace("+ -", "- ")


def _law_of(system: System) -> ParametricLaw:
    if system.constants.formulas:
        raise Unpredictable("A fit of the steps takes no formula with constants inside.")
    return ParametricLaw(system.scope, tuple(system.equations), system.sums, system.constants.limits)


class StepFitter:
    """Fits laws to a problem's steps, which it reads once. It may raise `Unpredictable`.

    `solve` gives its models the fit of a source on demand.
    """

    def __init__(self, problem: Problem, solve: Callable[[], object] | None = None) -> None:
        check_steps(problem)
        self.problem, self.observations, self.solve = problem, problem.observations, solve

    @cached_property
    def _tracked(self) -> Tracked:
        return beyond_memory(self.observations.steps, not self.observations.scope.space)

    @cached_property
    def _motion(self) -> Motion:
        return Motion.of(self._tracked, self.observations.instrument.size("bleaching"))

    @cached_property
    def _questions(self) -> list[Check]:
        return [*checks_of(self._tracked), *check_stride(self._tracked)]

    @np.errstate(all="ignore")
    def fit(self, system: System) -> LawFit:
        """A law that loses no particles is excused their loss, which is then bleaching."""
        law = _law_of(system)
        LawFit.check(law)
        fit, values = LawFit(law, self._motion), self._motion.values
        if values[-1] < 0 and not (fit.directions[-1].any() or fit.values[-1]):
            return LawFit(law, replace(self._motion, values=np.append(values[:-1], 0)))
        return fit

    def _bleaching(self, fit: LawFit) -> Iterator[EffectRecord]:
        rate = float(fit.motion.values[-1] - self._motion.values[-1])
        if rate > SIGNIFICANT * np.sqrt(self._motion.covariance[-1, -1]):
            yield EffectRecord(
                "loss of particles", f"Particles bleach or die at a rate of {rate:.2g}.", size=rate
            )

    @np.errstate(all="ignore")
    def model(
        self, system: System, fit: LawFit, rivals: list[Check] | None = None, dropped: Mapping | None = None
    ) -> Model:
        problem, questions = self.problem, [*self._questions, *(rivals or ())]
        known = provenance_of_problem(problem, fit.law.scope, system.constants, {})
        known = structs.replace(
            known,
            notes=[*self.observations.notes, *system.notes],
            instrument=[*known.instrument, *self._bleaching(fit)],
            decisions=["Fitted the likelihood of the steps, under the exact transition of a linear drift."],
            geometry="cartesian",
        )
        assessment = StepAssessment(self._tracked, fit, questions, problem.system is not None)
        record = record_of_steps(assessment, known, self.observations.records[0], dropped or {})
        return Model(finished(record), solve=self.solve, experiment=self.observations)

    @np.errstate(all="ignore")
    def declared(self, selects: bool = False) -> Model:
        """The model of the problem's own ansatz. If it `selects`, without the terms that the steps lack."""
        assert self.problem.system is not None
        proposed = (fit := self.fit(self.problem.system)).law
        for constant in proposed.coefficients if selects else ():
            with suppress(Unpredictable):
                shorter = LawFit(fit.law.with_fixed({constant: 0.0}), fit.motion)
                fit = shorter if shorter.misfit < fit.misfit + PRICE else fit
        return self.model(self.problem.system, fit, dropped=dropped_terms(proposed, fit.law))

    @np.errstate(all="ignore")
    def searched(self) -> Model:
        """The model of the best built-in law."""
        scope = self.observations.scope
        wraps = [axis in self.observations.periodic for axis in scope.space or scope.fields]
        (score, best), *others = ranked_forms(self._motion, wraps, not scope.space)
        near = [
            _text_of(form, scope)
            for other, form in others
            if other < score + SIGNIFICANT and form.kind != best.kind
        ]
        rivals = RIVALS.result(near and f"Another law fits the steps about as well: {near[0]}.")
        system = system_of(_text_of(best, scope), scope)
        return self.model(system, self.fit(system), [rivals])

    def best(self, selects: bool) -> Model:
        return self.declared(selects) if self.problem.system else self.searched()
