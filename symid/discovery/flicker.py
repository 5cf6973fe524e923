"""Laws on a line under light that flickers, which other fits would take for a source or a further term."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import sympy
from msgspec import structs

from symid.discovery.cells import CellFitter, split_of
from symid.discovery.resimulation import confirm
from symid.evidence.problem import Problem
from symid.inference.choices import FEW, STRONG_EVIDENCE
from symid.inference.visited import may_be_light
from symid.instrument.detector import Flicker
from symid.model.model import Model
from symid.prediction.modal.choices import GAIN_CELLS, MOST_GAINS
from symid.prediction.modal.fitting import fit_on_cells
from symid.prediction.modal.gains import GainFit, with_gains
from symid.prediction.modal.splitting import SplitLaw
from symid.prediction.segments import Unpredictable
from symid.symbolic.field_derivatives import FieldDerivative, to_fields
from symid.symbolic.hidden import System, system_of
from symid.symbolic.printing import to_text


def _transport(problem: Problem) -> System:
    """Diffusion, a drift and a decay."""
    scope = problem.observations.scope
    u, slope, bend = (
        to_text(to_fields(FieldDerivative.of(scope.fields[0], (0, n)), scope), scope) for n in range(3)
    )
    d, v, k = map(scope.unused, "Dvk")
    return system_of(f"{u}_t = {d}*{bend} - {v}*{slope} - {k}*{u}", scope)


class FlickerFitter:
    """Fits the ansatz, or a law of transport, with a gain for each frame. It may raise `Unpredictable`."""

    def __init__(self, problem: Problem) -> None:
        observations, scope = problem.observations, problem.observations.scope
        self.problem, self.cells, run = problem, CellFitter(problem), observations.runs[0]
        is_line = len(scope.space) == len(scope.fields) == len(observations.runs) == 1
        if not is_line or problem.evidence or problem.hidden or problem.walls or run.recording.periodic:
            raise Unpredictable("The gains of frames are fitted for one field on an open line.")
        (field,), (frames, places) = scope.fields, map(len, run.domain.points)
        is_light = may_be_light(run.measurement.means[field].real, run.measurement.spreads[field])
        if not is_light or frames > MOST_GAINS or places < 2 * FEW:
            raise Unpredictable("The gains of frames are fitted for a short record of light at many places.")
        self.system = problem.system or _transport(problem)

    def fitted(self, split: SplitLaw | None = None, near: Mapping[sympy.Symbol, float] = {}) -> GainFit:
        """That of the whole law, or of one with fewer terms."""
        if (split := split or split_of(self.system)).functions:
            raise Unpredictable("An unknown function would take up the gains of frames.")
        steady = fit_on_cells(split, self.cells.movies(split, GAIN_CELLS), near)
        return with_gains(steady, bool(self.problem.system))

    def pruned(self, best: GainFit, dropped: dict[str, list[str]]) -> GainFit:
        """Drop each term that the noise or the gains could have made, and list it by its left side."""
        for constant in best.assessment.fit.split.law.coefficients:
            fit, law = best.assessment.fit, best.assessment.fit.split.law
            place = fit.split.constants.index(constant)
            if fit.values[place] ** 2 < STRONG_EVIDENCE * best.assessment.covariance[place, place]:
                with suppress(Unpredictable):
                    best = self.fitted(SplitLaw(law.with_fixed({constant: 0.0})), fit.named)
                    lhs = to_text(law.equations[0].lhs, law.scope)
                    dropped.setdefault(lhs, []).append(law.term_text(constant))
        return best

    def model(self, best: GainFit, dropped: Mapping[str, list[str]] | None = None) -> Model:
        self.cells.decisions.append("Fitted the law on cells, with a gain for each frame.")
        model, movies = self.cells.model(self.system, best.assessment, dropped), best.assessment.fit.movies
        times = np.concatenate([movie.times for movie in movies])[:, None]
        effect = Flicker.report_errors(movies[0].names[0], times, best.gains - 1, ())
        return model.with_record(structs.replace(model.record, instrument=[*model.record.instrument, effect]))


def is_explained(best: GainFit) -> bool:
    """Whether the light clearly flickers, and the law then leaves only noise."""
    return best.is_flicker and best.assessment.is_exact and best.assessment.fit.is_converged


def with_flicker_tried(model: Model, problem: Problem) -> Model:
    """The ansatz or a law of transport if flicker explains all that it leaves, and else the model."""
    if model.record.experiment or (
        model.status == "identified" and model.record.evidence not in ("prediction", "cells")
    ):
        return model
    with suppress(Unpredictable):
        fitter, dropped = FlickerFitter(problem), dict[str, list[str]]()
        if is_explained(best := fitter.fitted()):
            fitter.cells.decisions += model.record.decisions
            best = fitter.pruned(best, dropped) if problem.selects else best
            if is_explained(best) and (other := fitter.model(best, dropped)).status == "identified":
                return confirm(Model(other.record, None, other.refit, lambda: model.proposal), problem)
    return model
