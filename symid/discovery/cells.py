"""From a law to a model, by its prediction on binned cells."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from msgspec import structs

from symid.discovery.provenance import provenance_of_problem
from symid.evidence.problem import Problem
from symid.inference.choices import STRONG_EVIDENCE
from symid.model.cell_record import record_on_cells
from symid.model.derivation import notes_on_constants
from symid.model.model import Model
from symid.model.quantities import with_units
from symid.observation.observations import Observations
from symid.operators.covariance import inverse_of
from symid.prediction.choices import CHECKED_FUNCTIONS
from symid.prediction.modal.assessment import CellAssessment
from symid.prediction.modal.binning import Binner, Movie
from symid.prediction.modal.choices import MOST_CELLS, PILOT_CELLS, TEST_DRAWS
from symid.prediction.modal.fitting import CellFit, error_variance, fit_on_cells, refitted
from symid.prediction.modal.profiles import Nodes
from symid.prediction.modal.splitting import SplitLaw
from symid.prediction.reconstruction import DEVIATION_SUFFIX
from symid.prediction.segments import Unpredictable
from symid.symbolic.hidden import System
from symid.symbolic.parametric import ParametricLaw, Values
from symid.symbolic.printing import to_text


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


@dataclass(frozen=True, eq=False)
class CellRefit:
    """The fit on cells behind a model."""

    experiment: Observations
    assessment: CellAssessment

    @cached_property
    def reconstructions(self) -> list[xr.Dataset]:
        """For each run, the fields on the inner cells, each with the deviation that the noise gives it."""
        split, runs = self.assessment.fit.split, defaultdict(list)
        for response in self.assessment.fit.responses:
            movie, axes = response.movie, split.law.scope.array_axes
            noisier = (movie.with_more_noise(np.random.default_rng(seed)) for seed in range(TEST_DRAWS))
            means, deviations = (
                response.fields(movie),
                np.std(list(map(response.fields, noisier)), axis=0, ddof=1),
            )
            names = [*split.fields, *(name + DEVIATION_SUFFIX for name in split.fields)]
            fields = movie.labelled(np.concatenate([means, deviations], axis=1), names, axes)
            runs[movie.run].append(fields.isel(dict.fromkeys(axes[1:], slice(1, -1))))
        return [xr.concat(parts, "t") for parts in runs.values()]


class CellFitter:
    """Fits laws to a problem's samples, which it reads once. It may raise `Unpredictable`.

    The laws of the `systems`, or with none any law of the search, are all fitted to the same cells.
    """

    def __init__(self, problem: Problem, systems: Sequence[System] = ()) -> None:
        check_cells(problem)
        self.problem, self.decisions = problem, list[str]()
        splits = list(map(split_of, systems or filter(None, [problem.system])))
        # A declared function is wanted everywhere, and otherwise the part that moves is enough.
        self._crops = not any(split.functions for split in splits)
        self._thins = not splits or any(split.law.hidden for split in splits)
        self._binners, self._movies = dict[tuple, list[Binner]](), dict[tuple, list[Movie]]()

    def movies(self, split: SplitLaw, most_cells: int) -> list[Movie]:
        observations, names = self.problem.observations, (*split.law.variables, *split.law.inputs)
        if split.functions and any(observations.instrument.deviations(split.law.scope.array_axes)):
            raise Unpredictable("A fit on cells does not undo a declared blur of an unknown function.")
        if names not in self._binners:
            self._binners[names] = [
                Binner(run, n, names, self._crops) for n, run in enumerate(observations.runs)
            ]
        if (key := (names, most_cells)) not in self._movies:
            self._movies[key] = [
                m for binner in self._binners[names] for m in binner.movies(most_cells, self._thins)
            ]
        return self._movies[key]

    def pilot(self, system: System, known: Values) -> CellFit:
        split = split_of(system)
        is_line_search = not self.problem.system and len(split.law.scope.space) == 1
        return fit_on_cells(
            split, self.movies(split, CHECKED_FUNCTIONS if is_line_search else PILOT_CELLS), known
        )

    def finished(self, pilot: CellFit) -> CellAssessment:
        """The fit on the finest cells, from that on the pilot's."""
        split, movies = pilot.split, self.movies(pilot.split, MOST_CELLS)
        if movies[0].scale == pilot.movies[0].scale:
            return CellAssessment(pilot, bool(self.problem.system))
        profile = pilot.profile
        if split.profile and (nodes := Nodes(split, movies[0], split.profile)).axes != ("t",):
            profile = np.full(nodes.is_node.sum(), np.median(profile))
        fit = refitted(replace(pilot, movies=movies, profile=profile, posterior=None), not split.profile)
        return CellAssessment(fit, bool(self.problem.system), pilot)

    def model(
        self, system: System, assessment: CellAssessment, dropped: Mapping[str, list[str]] | None = None
    ) -> Model:
        law = assessment.fit.split.law
        known = provenance_of_problem(
            self.problem, law.scope, system.constants, law.sums if law.hidden else {}
        )
        notes = [*known.notes, *self.problem.observations.notes, *system.notes]
        known = structs.replace(known, notes=notes, decisions=list(self.decisions), geometry="cartesian")
        record = record_on_cells(assessment, known, dropped or {})
        record = with_units(record)
        record = structs.replace(record, notes=[*record.notes, *notes_on_constants(record)])
        return Model(record, refit=CellRefit(self.problem.observations, assessment))

    def _without_needless(self, pilot: CellFit, dropped: dict[str, list[str]]) -> CellFit:
        """Drop each declared term that does not help, and list it by its left side."""
        for constant in pilot.split.law.coefficients:
            law, place = pilot.split.law, pilot.split.constants.index(constant)
            variance = inverse_of(pilot.gram)[place, place] * error_variance(pilot)
            if pilot.values[place] ** 2 < STRONG_EVIDENCE * variance:
                with suppress(Unpredictable):
                    split = SplitLaw(law.with_fixed({constant: 0.0}))
                    if (
                        len(split.law.constants) + 1 == len(law.constants)
                        and split.functions == pilot.split.functions
                    ):
                        lhs = next(e.lhs for e in law.equations if e.rhs.has(constant))
                        pilot = fit_on_cells(split, pilot.movies, pilot.named)
                        dropped.setdefault(to_text(lhs, law.scope), []).append(law.term_text(constant))
        return pilot

    @cached_property
    def declared_pilot(self) -> CellFit:
        assert self.problem.system is not None
        return self.pilot(self.problem.system, {})

    def declared(self, selects: bool = False) -> Model:
        """The model of the problem's own ansatz."""
        assert self.problem.system is not None
        pilot, dropped = self.declared_pilot, dict[str, list[str]]()
        # Hidden fields make ridges, along which any one constant looks needless.
        pilot = self._without_needless(pilot, dropped) if selects and not self.problem.hidden else pilot
        self.decisions.append("Fitted the ansatz by prediction on cells.")
        return self.model(self.problem.system, self.finished(pilot), dropped)
