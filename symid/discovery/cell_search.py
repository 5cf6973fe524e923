"""The search on cells for diffusion beside a hidden species or a source, and when it is worth making."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy

from symid.discovery.cells import CellFitter, check_cells, split_of
from symid.discovery.resimulation import LEFT_OVER, confirm, with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import FEW, FEW_PARAMETERS, LARGEST_ARTEFACT, MAX_ROUNDS, SMALL_TERM
from symid.inference.verdict import Criterion
from symid.model.model import Model
from symid.prediction.assessment import RIVALS
from symid.prediction.modal.assessment import CellAssessment, plain_terms
from symid.prediction.modal.binning import is_relaxing
from symid.prediction.modal.fitting import CellFit
from symid.prediction.segments import Unpredictable
from symid.prediction.selection import Term
from symid.printable import percent
from symid.symbolic.field_derivatives import FieldDerivative, to_fields
from symid.symbolic.hidden import System, system_of
from symid.symbolic.printing import to_text

# The laws of the search, from the simplest. {terms} are further linear terms of the field that diffuses.
FORMS = {
    "diffusion": "{u}_t = {D}*laplacian({u}){terms}",
    "an immobile share": "{m}_t = {D}*laplacian({m}){terms}; {b}_t = 0; {u} = {m} + {b}",
    "a steady source": "{u}_t = {D}*laplacian({u}){terms} + {s}({space})",
    "a steady source and a changing level": "{u}_t = {D}*laplacian({u}){terms} + {s}({space}) + {q}(t)",
    "a bound species": "{m}_t = {D}*laplacian({m}) - {k_on}*{m} + {k_off}*{b}{terms}; "
    "{b}_t = {k_on}*{m} - {k_off}*{b}; {u} = {m} + {b}",
    "a field that follows": "{u}_t = {D}*laplacian({u}) - {v}{terms}; {v}_t = {a}*{u} - {b}*{v}",
    "a source that changes": "{u}_t = {D}*laplacian({u}){terms} + {s}({space})*{q}(t)",
}
LETTERS = {
    "D": "D",
    "m": "m",
    "b": "b",
    "s": "s",
    "q": "q",
    "v": "v",
    "a": "a",
    "k_on": "kon",
    "k_off": "koff",
}


PLAIN, BOUND = "diffusion", "a bound species"
FREE_SOURCE = Criterion("free-source", "ambiguous", "Most of the record tests the law without its source.")
_OTHER_CAUSE = (
    "A free source explains what these terms leave over, but another term or a hidden field might too. "
    "Declare the source if you know of one."
)


def suits_cells(problem: Problem) -> bool:
    """Whether the ansatz has a hidden field or a function of a coordinate, or the record may need one."""
    observations = problem.observations
    with suppress(Unpredictable):
        check_cells(problem)
        if min(observations.runs[0].samples.sizes[axis] for axis in observations.scope.space) < 2 * FEW:
            return False
        if not problem.system:
            return is_relaxing(observations.runs[0].first_tile.fields[observations.scope.fields[0]])
        return bool(split_of(problem.system).functions or len(observations.scope.space) > 1)
    return False


def needs_cells(problem: Problem) -> bool:
    """Whether an ansatz that suits them has more unknowns in a movie than any other way can fit."""
    if not problem.system or len(problem.observations.scope.space) < 2:
        return False
    return bool(problem.hidden) or any(len(axes) > 1 for axes in split_of(problem.system).functions.values())


def _is_confined(assessment: CellAssessment) -> bool:
    """Whether the source leaves most places alone. One that is everywhere can imitate many a term."""
    split = assessment.fit.split
    sizes = abs(assessment.functions[split.source].values)
    is_local = np.mean(sizes > SMALL_TERM * sizes.max()) < 0.5
    return bool(is_local) and (split.is_modulated or not split.profile)


class Trial(NamedTuple):
    """A form with further `terms`, as a system and as its fit on the pilot's cells."""

    system: System
    terms: Sequence[sympy.Expr]
    assessment: CellAssessment

    @property
    def fit(self) -> CellFit:
        return self.assessment.fit


def _size(trial: Trial) -> tuple[int, int]:
    """Its free amplitudes, and then its constants."""
    return trial.fit.amplitudes, len(trial.fit.split.law.constants)


class CellSearch:
    """Tries each form on the pilot's cells, once. It may raise `Unpredictable`."""

    def __init__(self, problem: Problem, selects: bool = True) -> None:
        self.problem, self.selects, self.fitter = problem, selects, CellFitter(problem)
        self._rival: Trial | None = None

    @cached_property
    def _letters(self) -> dict[str, str]:
        scope = self.problem.observations.scope
        letters = {key: scope.unused(letter) for key, letter in LETTERS.items()}
        return letters | {"u": scope.fields[0], "space": ", ".join(scope.space)}

    def _summand(self, term: sympy.Expr, field: str) -> str:
        """A term of the measured field as one of this field, with a constant of the usual sign and name."""
        scope = self.problem.observations.scope
        if isinstance(term, FieldDerivative):
            axis = scope.array_axes[int(np.argmax(term.orders))]
            sign, name = [("-", "k"), ("-", f"v{axis}"), ("+", f"D{axis}")][sum(term.orders)]
            term = FieldDerivative.of(field, term.orders)
        else:
            sign, name = "+", "c" if term == 1 else f"a{[t.expression for t in self._terms].index(term)}"
        of_field = scope.with_fields((field,))
        summand = sympy.Symbol(scope.unused(name)) * to_fields(term, of_field)
        return f" {sign} {to_text(summand, of_field)}"

    def _fitted(self, form: str, terms: Sequence[sympy.Expr], near: CellFit | None = None) -> Trial:
        """The pilot fit of a form with further terms, which act on the field that diffuses."""
        field = self._letters["m" if "{m}" in form else "u"]
        text = form.format(**self._letters, terms="".join(self._summand(term, field) for term in terms))
        system = system_of(text, self.problem.observations.scope)
        return Trial(
            system, terms, CellAssessment(self.fitter.pilot(system, near.named if near else {}), False)
        )

    def _with_terms(self, form: str, best: Trial, is_linear: bool = True) -> Trial:
        """Add the terms for which the residual asks, and then drop those that others have made needless."""
        for _ in range(MAX_ROUNDS):
            # A free source hides much of a decay from the score test.
            wanted = (
                best.assessment.helpful
                + self._terms[: best.fit.split.is_modulated and not best.assessment.is_white]
            )
            helpful = (term.expression for term in wanted if term.is_linear or not is_linear)
            if (term := next((term for term in helpful if term not in best.terms), None)) is None:
                break
            # A decay is most often towards a level, unless a steady source has that already.
            is_decay = isinstance(term, FieldDerivative) and not any(term.orders)
            level = [sympy.S.One] * (is_decay and (best.fit.split.is_modulated or not best.fit.split.source))
            trial = self._fitted(form, list(dict.fromkeys([*best.terms, term, *level])), best.fit)
            if not trial.fit.is_better_than(best.fit):
                break
            best = trial
        for term in best.terms[::-1] if len(best.terms) > 1 and is_linear else ():
            trial = self._fitted(form, [other for other in best.terms if other != term], best.fit)
            best = best if best.fit.is_better_than(trial.fit) else trial
        return best

    def _is_diffusive(self, fit: CellFit) -> bool:
        return fit.named[sympy.Symbol(self._letters["D"])] > 0

    @cached_property
    def _diffusion(self) -> Trial:
        return self._fitted(FORMS[PLAIN], ())

    @cached_property
    def _terms(self) -> list[Term]:
        return plain_terms(self._diffusion.fit)

    @cached_property
    def best(self) -> tuple[str, Trial]:
        """The last form that does better than all simpler ones, or as well with fewer unknowns.

        Once only noise is left, the forms with a hidden field are still tried, as they imitate each other.
        """
        name, best, log = PLAIN, self._with_terms(FORMS[PLAIN], self._diffusion), self.fitter.decisions.append
        log(f"Fitted diffusion on cells, which misses {percent(best.assessment.unexplained)}.")
        for title, form in list(FORMS.items())[1:]:
            is_exact = best.assessment.is_exact
            # Without further terms, only a slow release can hide behind an immobile share.
            is_rival = "{s}" not in form and (
                best.terms or best.fit.split.source or (title == BOUND and name != PLAIN)
            )
            if is_exact and not is_rival:
                continue
            with suppress(Unpredictable):
                trial = self._fitted(form, ())
                if not is_exact and trial.assessment.unexplained < 2 * LARGEST_ARTEFACT:
                    trial = self._with_terms(form, trial)
                is_level = (
                    trial.assessment.is_exact
                    and trial.fit.is_converged
                    and not best.fit.is_better_than(trial.fit)
                )
                is_better = trial.fit.is_better_than(best.fit) or (is_level and _size(trial) < _size(best))
                is_taken, missed = is_better and self._is_diffusive(trial.fit), trial.assessment.unexplained
                log(
                    f"{'Took' if is_taken else 'Tried and rejected'} {title}, which misses {percent(missed)}."
                )
                if is_taken:
                    name, best, self._rival = title, trial, None
                elif is_level and _size(trial) == _size(best):
                    self._rival = trial
        return name, best

    def _beats_nonlinear_law(self, fit: CellFit) -> bool:
        """A free source or a hidden field can imitate a nonlinear term of a field that keeps its shape."""
        if not (is_better := fit.is_better_than(self._with_terms(FORMS[PLAIN], self._diffusion, False).fit)):
            self.fitter.decisions.append("Rejected that, as a nonlinear law predicts as well.")
        return is_better

    @cached_property
    def model(self) -> Model:
        """That of the ansatz, or of the best form if it leaves little, and no nonlinear term would help."""
        if self.problem.system:
            return self.fitter.declared(self.selects)
        title, (system, _, pilot) = self.best
        is_close = pilot.has_signal and pilot.unexplained < LARGEST_ARTEFACT and self._is_diffusive(pilot.fit)
        is_linear = is_close and all(term.is_linear for term in pilot.helpful)
        if not (is_linear and (title == PLAIN or self._beats_nonlinear_law(pilot.fit))):
            raise Unpredictable("No law of diffusion with a hidden species or a source explains the record.")
        model = self.fitter.model(system, assessment := self.fitter.finished(pilot.fit))
        if self._rival:
            law = "; ".join(
                to_text(equation, self._rival.system.scope) for equation in self._rival.system.equations
            )
            return with_checks(model, [RIVALS.result(f"Another law predicts about as well: {law}.")])
        if not assessment.functions:
            return model
        return with_checks(model, [FREE_SOURCE.result(not _is_confined(assessment) and _OTHER_CAUSE)])

    @property
    def is_plain(self) -> bool:
        """Whether the law has neither a hidden field nor an unknown function."""
        if self.problem.system:
            return not (self.problem.hidden or split_of(self.problem.system).functions)
        return self.best[0] == PLAIN

    @property
    def has_found_source(self) -> bool:
        """Which flicker or a fixed pattern of the detector could imitate."""
        return not self.problem.system and bool(self.best[1].fit.split.source)


def with_source_tried(model: Model, problem: Problem) -> Model:
    """A short law with a free source beside it if that leaves only noise, and else the model."""
    record, scope = model.record, model.scope
    is_open = not (
        problem.system
        or problem.evidence
        or record.instrument
        or record.splines
        or record.hidden
        or record.experiment
    )
    is_short = len(record.equations) == 1 and 0 < len(model.symbols) <= FEW_PARAMETERS
    is_wanting = any(c.has_failed and c.code in LEFT_OVER for c in record.equations[0].checks)
    if not (is_open and is_short and is_wanting and record.evidence in ("weak", "prediction")):
        return model
    law, steady = to_text(model.symbolic[0], scope), f"{scope.unused('s')}({', '.join(scope.space)})"
    with suppress(InputError):
        texts = law, f"{law} + {steady}", f"{law} + {steady}*{scope.unused('q')}(t)"
        plain, *systems = (system_of(text, problem.observations.scope) for text in texts)
        if not suits_cells(replace(problem, system=systems[0])):
            return model
        fitter = CellFitter(problem, systems)
        if CellAssessment(without := fitter.pilot(plain, model.symbols), True).is_exact:
            return model
        for system in systems:
            pilot = fitter.pilot(system, model.symbols)
            if not (pilot.is_better_than(without) and CellAssessment(pilot, True).is_exact):
                continue
            fitter.decisions = [*record.decisions, "Added a free source, and fitted that law on cells."]
            if (other := fitter.model(system, fitter.finished(pilot))).status == "identified":
                return confirm(with_checks(other, [FREE_SOURCE.result(_OTHER_CAUSE)]), problem)
    return model
