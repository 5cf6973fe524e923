"""From a law to a model, by its prediction on binned cells."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from symid.discovery.provenance import provenance_of_problem
from symid.evidence.problem import Problem
from symid.model.cell_record import record_on_cells
from symid.model.derivation import notes_on_constants
from symid.model.model import Model
from symid.model.quantities import with_units
from symid.prediction.modal.assessment import CellAssessment
from symid.prediction.modal.binning import Binner, Movie
from symid.prediction.modal.choices import MOST_CELLS, PILOT_CELLS
from symid.prediction.modal.fitting import CellFit, fit_on_cells, refitted
from symid.prediction.modal.profiles import Nodes
from symid.prediction.modal.splitting import SplitLaw
from symid.prediction.segments import Unpredictable
from symid.symbolic.hidden import System
from symid.symbolic.parametric import ParametricLaw, Values


def split_of(system: System) -> SplitLaw:
    """Raises `Unpredictable` if the cells cannot take the ansatz."""
    if system.constants.formulas:
        raise Unpredictable("A fit on cells takes no formula with constants inside.")
    return SplitLaw(
        ParametricLaw(system.scope, tuple(system.equations), system.sums, system.constants.limits)
    )


def check_cells(problem: Problem) -> None:
    """Raise `Unpredictable` if the options or the sampling rule out a fit on cells."""
    observations, scope = problem.observations, problem.observations.scope
    if problem.pointwise or problem.accuracy:
        raise Unpredictable("A fit on cells has no stencils to choose. Leave out pointwise= and accuracy=.")
    if not observations.is_gridded or observations.particles or observations.is_interpolated:
        raise Unpredictable("A fit on cells takes values on a grid.")
    if observations.complex_fields or observations.other_runs or not scope.space:
        raise Unpredictable("A fit on cells takes a few runs of real fields in space.")
    if declared := {"noise", "count", "position_error"} & observations.instrument.declared.keys():
        raise Unpredictable(f"A fit on cells takes no declared {min(declared)}.")
    if not problem.system and (len(scope.fields) > 1 or scope.controls or scope.geometry.kind != "cartesian"):
        raise Unpredictable("The search on cells takes one field along straight axes, with no control.")


class CellFitter:
    """Fits laws to a problem's samples, which it reads once. It may raise `Unpredictable`."""

    def __init__(self, problem: Problem) -> None:
        check_cells(problem)
        self.problem, self.decisions = problem, list[str]()
        self._binners, self._movies = dict[tuple, list[Binner]](), dict[tuple, list[Movie]]()

    def movies(self, split: SplitLaw, most_cells: int) -> list[Movie]:
        """A declared function is wanted everywhere, and otherwise the part that moves is enough."""
        names, crops = (
            (*split.law.variables, *split.law.inputs),
            not (self.problem.system and split.functions),
        )
        if split.functions and any(
            self.problem.observations.instrument.deviations(split.law.scope.array_axes)
        ):
            raise Unpredictable("A fit on cells does not undo a declared blur of an unknown function.")
        if names not in self._binners:
            runs = self.problem.observations.runs
            self._binners[names] = [Binner(run, number, names, crops) for number, run in enumerate(runs)]
        if (key := (names, most_cells, bool(split.law.hidden))) not in self._movies:
            self._movies[key] = [
                movie for binner in self._binners[names] for movie in binner.movies(*key[1:])
            ]
        return self._movies[key]

    def pilot(self, system: System, known: Values) -> CellFit:
        split = split_of(system)
        return fit_on_cells(split, self.movies(split, PILOT_CELLS), known)

    def finished(self, pilot: CellFit) -> CellAssessment:
        """The fit on the finest cells, from that on the pilot's."""
        split, movies = pilot.split, self.movies(pilot.split, MOST_CELLS)
        if movies[0].scale == pilot.movies[0].scale:
            return CellAssessment(pilot, bool(self.problem.system))
        profile = pilot.profile
        if split.profile and (nodes := Nodes(split, movies[0], split.profile)).axes != ("t",):
            profile = np.full(nodes.is_node.sum(), np.median(profile))
        fit = refitted(replace(pilot, movies=movies, profile=profile, posterior=None))
        return CellAssessment(fit, bool(self.problem.system), pilot)

    def model(self, system: System, assessment: CellAssessment) -> Model:
        law = assessment.fit.split.law
        known = provenance_of_problem(
            self.problem, law.scope, system.constants, law.sums if law.hidden else {}
        )
        notes = [*known.notes, *self.problem.observations.notes, *system.notes]
        known = structs.replace(known, notes=notes, decisions=list(self.decisions), geometry="cartesian")
        record = record_on_cells(assessment, known, {})
        record = with_units(record, Model(record).parse)
        return Model(structs.replace(record, notes=[*record.notes, *notes_on_constants(record)]))

    def declared(self) -> Model:
        """The model of the problem's own ansatz."""
        assert self.problem.system is not None
        assessment = self.finished(self.pilot(self.problem.system, {}))
        self.decisions.append("Fitted the ansatz by prediction on cells.")
        return self.model(self.problem.system, assessment)
