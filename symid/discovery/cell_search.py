"""The search on cells for diffusion beside a hidden species or a source, and when it is worth making."""

from collections.abc import Iterator, Sequence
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
from symid.inference.choices import (
    DOMINANCE,
    FEW,
    FEW_PARAMETERS,
    LARGEST_ARTEFACT,
    MAX_ROUNDS,
    ROUGH_SHARE,
    SMALL_TERM,
    STRONG_EVIDENCE,
)
from symid.inference.verdict import Check, Criterion
from symid.model.model import Model
from symid.prediction.assessment import RIVALS
from symid.prediction.modal.assessment import CellAssessment, plain_terms
from symid.prediction.modal.binning import is_relaxing
from symid.prediction.modal.choices import NOISE_UNCERTAINTY
from symid.prediction.modal.fitting import CellFit
from symid.prediction.segments import Unpredictable
from symid.prediction.selection import Term
from symid.printable import percent
from symid.progress import stage
from symid.symbolic.field_derivatives import FieldDerivative, to_fields
from symid.symbolic.hidden import System, system_of
from symid.symbolic.printing import to_text

# The laws of the search, from the simplest. {terms} are further linear terms of the field that diffuses.
# A decay among them is also the {fading} of a species that does not.
FORMS = {
    "diffusion": "{u}_t = {D}*laplacian({u}){terms}",
    "an immobile share": "{m}_t = {D}*laplacian({m}){terms}; {b}_t = 0{fading}; {u} = {m} + {b}",
    "a steady source": "{u}_t = {D}*laplacian({u}){terms} + {s}({space})",
    "a steady source and a changing level": "{u}_t = {D}*laplacian({u}){terms} + {s}({space}) + {q}(t)",
    "a bound species": "{m}_t = {D}*laplacian({m}) - {k_on}*{m} + {k_off}*{b}{terms}; "
    "{b}_t = {k_on}*{m} - {k_off}*{b}{fading}; {u} = {m} + {b}",
    "a field that follows": "{u}_t = {D}*laplacian({u}) - {v}{terms}; {v}_t = {a}*{u} - {b}*{v}",
    "an uneven medium": "{u}_t = div({D}({space})*grad({u})){terms}",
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


PLAIN, IMMOBILE, BOUND, FOLLOWER = "diffusion", "an immobile share", "a bound species", "a field that follows"
UNEVEN = "an uneven medium"
FREE_SOURCE = Criterion("free-source", "ambiguous", "Most of the record tests the law without its source.")
_OTHER_CAUSE = (
    "A free source explains what these terms leave over, but another term or a hidden field might too. "
    "Declare the source if you know of one."
)
_OTHER_MEDIUM = (
    "A map of the diffusivity explains the record, but uneven light or a source might too. Declare the map "
    "if the medium is known to be uneven."
)
STILL_PATTERN = Criterion("still-pattern", "ambiguous", "What does not move is a share of the first frame.")
_STILL_PART = (
    "A part of the picture does not move. That may be an immobile species, a steady source, or an uneven "
    "stain or light. Pass the mean of frames at rest as the instrument's flat to tell."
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
    split = split_of(problem.system)
    is_map = split.is_diffusivity(split.profile) or any(len(axes) > 1 for axes in split.functions.values())
    return bool(problem.hidden) or is_map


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
    return trial.fit.amplitudes, len(trial.fit.free)


def _is_decay(term: sympy.Expr) -> bool:
    return isinstance(term, FieldDerivative) and not any(term.orders)


def _is_level(trial: Trial, best: Trial) -> bool:
    return trial.assessment.is_exact and trial.fit.is_converged and not best.fit.is_better_than(trial.fit)


def _is_preferred(trial: Trial, best: Trial) -> bool:
    """Whether it does better, or as well with fewer unknowns."""
    return trial.fit.is_better_than(best.fit) or (_is_level(trial, best) and _size(trial) < _size(best))


def _is_tie(trial: Trial, best: Trial) -> bool:
    """Whether neither is preferred, and it is as simple or needs none of the other's further terms."""
    if not _is_level(trial, best) or _is_preferred(trial, best):
        return False
    gain = best.fit.excess - trial.fit.excess
    is_shorter = len(trial.terms) < len(best.terms) and trial.fit.amplitudes == best.fit.amplitudes
    return _size(trial) == _size(best) or (is_shorter and gain > STRONG_EVIDENCE)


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

    def _summand(self, term: sympy.Expr, field: str, diffuses: bool = True) -> str:
        """A term of the measured field as one of this field, with a constant of the usual sign and name.

        The field that diffuses holds the camera's offset, so it decays towards the level of any background.
        """
        scope = self.problem.observations.scope
        if isinstance(term, FieldDerivative):
            axis = scope.array_axes[int(np.argmax(term.orders))]
            sign, name = [("-", "k"), ("-", f"v{axis}"), ("+", f"D{axis}")][sum(term.orders)]
            term = FieldDerivative.of(field, term.orders)
        else:
            sign, name = "+", "c" if term == 1 else f"a{[t.expression for t in self._terms].index(term)}"
        of_field = scope.with_fields((field,))
        region = self.problem.observations.region
        dark = region.background if region and _is_decay(term) and diffuses else 0
        summand = sympy.Symbol(scope.unused(name)) * (to_fields(term, of_field) - (dark or 0))
        return f" {sign} {to_text(summand, of_field)}"

    def _fitted(self, form: str, terms: Sequence[sympy.Expr], near: CellFit | None = None) -> Trial:
        """The pilot fit of a form with further terms, which act on the field that diffuses."""
        field = self._letters["m" if "{m}" in form else "u"]
        text = form.format(
            **self._letters,
            terms="".join(self._summand(term, field) for term in terms),
            fading="".join(
                self._summand(term, self._letters["b"], False) for term in terms if _is_decay(term)
            ),
        )
        system = system_of(text, self.problem.observations.scope)
        return Trial(
            system, terms, CellAssessment(self.fitter.pilot(system, near.named if near else {}), False)
        )

    def _with_terms(self, form: str, best: Trial, is_linear: bool = True) -> Trial:
        """Add the terms for which the residual asks."""
        for _ in range(MAX_ROUNDS):
            # A free source or a free first state hides much of a decay from the score test.
            hides_decay = not best.fit.is_tied or (
                best.fit.split.is_modulated and not best.assessment.is_white
            )
            wanted = best.assessment.helpful + self._terms[:hides_decay]
            helpful = (term.expression for term in wanted if term.is_linear or not is_linear)
            if (term := next((term for term in helpful if term not in best.terms), None)) is None:
                break
            # A decay and a level imitate each other, and often come together. A steady source has a level.
            has_level = best.fit.split.source and not best.fit.split.is_modulated
            is_paired = term in (pair := [t.expression for t in self._terms[:2]]) and not has_level
            trial = self._fitted(form, list(dict.fromkeys([*best.terms, *pair * is_paired, term])), best.fit)
            # Terms are taken from the samples, so one that outweighs the diffusion would copy their noise.
            copies = 2 * trial.fit.noise_misfits.mean() < best.fit.noise_misfits.mean()
            if copies or not _is_preferred(trial, best):
                break
            best = trial
        return best

    def _pruned(self, form: str, best: Trial) -> Trial:
        """Drop the terms that others have made needless."""
        for term in best.terms[::-1] if len(best.terms) > 1 else ():
            trial = self._fitted(form, [other for other in best.terms if other != term], best.fit)
            best = best if _is_preferred(best, trial) else trial
        return best

    def _is_physical(self, fit: CellFit) -> bool:
        """Whether the diffusivity and the rates of any hidden field are positive."""
        return all(fit.named.get(sympy.Symbol(self._letters[k]), 1) > 0 for k in ("D", "k_on", "k_off", "b"))

    def _is_sound(self, title: str, trial: Trial) -> bool:
        """A still pattern of any shape is the same as a steady source, but likelier after a bleach."""
        is_apt = title != IMMOBILE or trial.fit.is_tied or self.problem.observations.region is not None
        return is_apt and self._is_physical(trial.fit)

    @cached_property
    def _diffusion(self) -> Trial:
        return self._fitted(FORMS[PLAIN], ())

    @cached_property
    def plain(self) -> Trial:
        """Diffusion with the linear terms that help it."""
        return self._pruned(FORMS[PLAIN], self._with_terms(FORMS[PLAIN], self._diffusion))

    @cached_property
    def _terms(self) -> list[Term]:
        return plain_terms(self._diffusion.fit)

    @cached_property
    @stage("trying sources and hidden fields")
    def best(self) -> tuple[str, Trial]:
        """The last form that does better than all simpler ones, or as well with fewer unknowns.

        Once only noise is left, the forms with a hidden field are still tried, as they imitate each other.
        """
        name, best, log = PLAIN, self.plain, self.fitter.decisions.append
        log(f"Fitted diffusion on cells, which misses {percent(best.assessment.unexplained)}.")
        for title, form in list(FORMS.items())[1:]:
            is_exact = best.assessment.is_exact
            # An immobile share can hide in plain diffusion, and a slow release in an immobile share.
            is_next = (name, title) in ((PLAIN, IMMOBILE), (IMMOBILE, BOUND))
            is_rival = "({space})" not in form and (best.terms or best.fit.split.source or is_next)
            # A species that is held back slows the diffusion, but cannot reverse it.
            is_ruled_out = title in (IMMOBILE, BOUND) and not self._is_physical(self.plain.fit)
            if is_ruled_out or (is_exact and not is_rival):
                continue
            with suppress(Unpredictable):
                trial = self._fitted(form, ())
                if (
                    not (is_exact and trial.fit.is_tied)
                    and trial.assessment.unexplained < 2 * LARGEST_ARTEFACT
                ):
                    trial = self._with_terms(form, trial)
                # Fewer terms cannot save a rough law that loses with them all.
                if trial.assessment.is_white or (self._is_sound(title, trial) and _is_preferred(trial, best)):
                    trial = self._pruned(form, trial)
                is_sound = self._is_sound(title, trial)
                is_tie = is_sound and _is_tie(trial, best)
                gain = best.fit.excess - trial.fit.excess
                is_taken = gain > STRONG_EVIDENCE if is_tie else is_sound and _is_preferred(trial, best)
                missed = percent(trial.assessment.unexplained)
                log(f"{'Took' if is_taken else 'Tried and rejected'} {title}, which misses {missed}.")
                if is_tie or is_taken:
                    self._rival = (best if is_taken else trial) if is_tie else None
                elif (name, title) == (PLAIN, IMMOBILE) and is_sound and gain > 2 * STRONG_EVIDENCE:
                    # Too faint to be taken, but it would move the diffusivity far beyond its interval.
                    self._rival = trial
                if is_taken:
                    name, best = title, trial
        return name, best

    @cached_property
    def _nonlinear(self) -> Trial:
        """A free source or a hidden field can imitate a nonlinear term of a field that keeps its shape."""
        return self._with_terms(FORMS[PLAIN], self._diffusion, False)

    @property
    def _nonlinear_rival(self) -> Trial | None:
        title, best = self.best
        return None if title == PLAIN or best.fit.is_better_than(self._nonlinear.fit) else self._nonlinear

    @property
    def is_clear(self) -> bool:
        """Whether the best form leaves little, and the record is unlikely to follow a nonlinear law."""
        if self.problem.system:
            return True
        linear, rival = {term.expression for term in self._terms if term.is_linear}, self._nonlinear_rival
        if not self._is_close or (rival and not linear.issuperset(rival.terms)):
            return False
        return not self._wants_nonlinear or self._nonlinear.assessment.unexplained > 2 * LARGEST_ARTEFACT

    @property
    def is_sufficient(self) -> bool:
        """Whether the best form is clear, and the sources have nothing to add.

        They have more terms for plain diffusion and for a rough law. They also model the flicker and the
        fixed pattern of a detector, which a source could imitate.
        """
        title, (_, _, pilot) = self.best
        noises = self.problem.observations.runs[0].measurement.noise.values()
        may_be_detector = pilot.fit.split.source and pilot.is_white and any(n.patterns for n in noises)
        may_be_nonlinear = pilot.unexplained > ROUGH_SHARE and self._wants_nonlinear
        return (
            not (title == PLAIN or may_be_detector or may_be_nonlinear or self._nonlinear_rival)
            and self.is_clear
        )

    def leaves_only_noise(self) -> bool:
        """Whether the prediction of the best form does, if the cells can take the record."""
        with suppress(Unpredictable):
            return self.best[1].assessment.is_white
        return False

    @property
    def _wants_nonlinear(self) -> bool:
        return not all(term.is_linear for term in self.best[1].assessment.helpful)

    @property
    def _is_close(self) -> bool:
        """A field that follows can roughly imitate most nonlinear terms, so none must be wanted beside it."""
        title, (_, _, pilot) = self.best
        if title == FOLLOWER and self._wants_nonlinear:
            return False
        return pilot.has_signal and pilot.unexplained < LARGEST_ARTEFACT and self._is_physical(pilot.fit)

    def _checks_of_map(self) -> Iterator[Check]:
        """A map of the diffusivity can imitate one that depends on a field that keeps its shape."""
        pilot, scope = self.fitter.declared_pilot, self.problem.observations.scope
        if (
            pilot.split.is_diffusivity(pilot.split.profile)
            and len(pilot.split.fields) == len(scope.fields) == 1
        ):
            with suppress(Unpredictable, InputError):
                flux = next(t.expression for t in self._terms if t.order > 1)
                nonlinear = self._fitted(FORMS[PLAIN], [*self.plain.terms, flux], self.plain.fit).fit
                # Bins blur a nonlinear flux, so it may leave several times what the map does.
                is_near = nonlinear.excess < DOMINANCE * max(pilot.excess, NOISE_UNCERTAINTY * pilot.count)
                yield RIVALS.result(
                    is_near
                    and nonlinear.is_better_than(self.plain.fit)
                    and "A diffusivity that depends on the field explains nearly all that the map does."
                )

    @cached_property
    def model(self) -> Model:
        """That of the ansatz, or of the best form if it leaves little."""
        if self.problem.system:
            return with_checks(self.fitter.declared(self.selects), list(self._checks_of_map()))
        if not self._is_close:
            raise Unpredictable("No law of diffusion with a hidden species or a source explains the record.")
        title, (system, _, pilot) = self.best
        assessment, checks = self.fitter.finished(pilot.fit), []
        if rival := self._rival or self._nonlinear_rival:
            law = "; ".join(to_text(equation, rival.system.scope) for equation in rival.system.equations)
            checks.append(RIVALS.result(f"Another law predicts about as well: {law}."))
        if title == UNEVEN:
            checks.append(FREE_SOURCE.result(_OTHER_MEDIUM))
        elif assessment.functions:
            checks.append(FREE_SOURCE.result(not _is_confined(assessment) and _OTHER_CAUSE))
        if title == IMMOBILE:
            checks.append(STILL_PATTERN.result(not pilot.fit.is_tied and _STILL_PART))
        return with_checks(self.fitter.model(system, assessment), checks)

    @property
    def is_significant(self) -> bool:
        """Whether the intervals of the best form's diffusivity and rates of binding lie above zero."""
        intervals = (self.model.intervals.get(self._letters[key]) for key in ("D", "k_on", "k_off"))
        return all(interval[0] > 0 for interval in intervals if interval)

    @property
    def is_plain(self) -> bool:
        """Whether the law has neither a hidden field nor an unknown function."""
        if self.problem.system:
            return not (self.problem.hidden or split_of(self.problem.system).functions)
        return self.best[0] == PLAIN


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
    is_wanting = record.failed_checks & LEFT_OVER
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
