"""The search with no ansatz: the plain terms first, and wider ones only where those fall short."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symid.discovery import libraries
from symid.discovery.delays import SourceFor
from symid.discovery.driver import PilotFit, Solution, pilot_fits, solutions_of, with_terms_that_matter
from symid.discovery.fit import Fit
from symid.discovery.vector_readings import mirrored, other_readings
from symid.inference import growth, time_order
from symid.inference.posterior import Posterior
from symid.observation.experiment import Experiment
from symid.symbolic.extensions import extended, for_particles, with_control_curves, with_controls
from symid.symbolic.library import Library

# With fewer values of a control, any dependence on it is a straight line.
VALUES_FOR_A_CURVE = 3


@dataclass(frozen=True)
class _Search:
    """Laws go by their field, which for a vector is its first component."""

    experiment: Experiment
    inputs: Sequence[str]
    source_for: SourceFor

    @property
    def fields(self) -> list[str]:
        scope = self.experiment.scope
        idle = [name for vector in scope.vectors for name in (*vector.components[1:], vector.pressure)]
        given = [
            name
            for vector in scope.vectors
            if set(vector.components) & set(self.inputs)
            for name in vector.components
        ]
        return libraries.evolving_fields(self.experiment.runs[0].samples, [*self.inputs, *idle, *given])

    def fitted(self, some: Sequence[Library]) -> list[PilotFit]:
        return pilot_fits(self.source_for(some), some) if some else []

    def plain(self, fields: list[str], order: int = 1, source: bool = False) -> list[Library]:
        controls = tuple(libraries.varied_controls(self.experiment))
        plain = [libraries.builtin(self.experiment, field, order, source) for field in fields]
        if particles := self.experiment.particles:
            plain = [for_particles(library, particles.is_conserved) for library in plain]
        return [with_controls(library, controls) for library in plain]

    def pilots(self, fields: list[str], order: int = 1, source: bool = False) -> list[PilotFit]:
        return self.fitted(self.plain(fields, order, source))

    def with_sources_and_inertia(self, best: dict[str, Solution]) -> dict[str, Solution]:
        """Where a law of first order in time fails, one with a source, or else one of second order."""
        unsettled = [field for field, one in best.items() if time_order.is_unsettled(one.posterior)]
        driven = [
            field
            for field in unsettled
            if not self.experiment.scope.vector_of(field)
            and time_order.may_have_source(
                best[field].posterior, libraries.uniform_share(self.experiment, field)
            )
        ]
        for field, one in zip(driven, solutions_of(self.pilots(driven, source=True)), strict=True):
            if time_order.has_source(one.posterior):
                best[field] = one
                unsettled.remove(field)
        # Only a promising law is worth a second reading of a large movie.
        promising = {
            field: second
            for field, second in zip(unsettled, self.pilots(unsettled, 2), strict=True)
            if time_order.is_promising(second.estimate, best[field].posterior)
        }
        for field, second in zip(promising, solutions_of(list(promising.values())), strict=True):
            if time_order.is_better(second.posterior, best[field].posterior):
                best[field] = second
        return best

    def _with_control_curves(self, field: str, posterior: Posterior) -> Library:
        """Each coefficient that depends on a control may then do so in any way."""
        dictionary, values = posterior.estimate.dictionary, libraries.varied_controls(self.experiment)
        bent = {
            name: min(own) > 0 or max(own) < 0
            for name, own in values.items()
            if len(own) >= VALUES_FOR_A_CURVE
        }
        kept = {dictionary.term_of(atom).name for atom in posterior.estimate.support.atoms}
        return with_control_curves(dictionary.library, kept, bent)

    def _wider(self, field: str, posterior: Posterior) -> Library:
        library = self._with_control_curves(field, posterior)
        is_plain = library.lhs[0].orders[0] == 1 and not self.experiment.complex_fields
        is_resolved = not posterior.diagnostics.coverage.coarse_axes
        return extended(library, growth.families_for(posterior)) if is_plain and is_resolved else library

    def grown(self, best: dict[str, Solution]) -> dict[str, Solution]:
        wider = {field: self._wider(field, one.posterior) for field, one in best.items()}
        wider = {
            field: library
            for field, library in wider.items()
            if library != best[field].posterior.estimate.dictionary.library
            and libraries.has_room(self.experiment)
        }
        promising = {
            field: fit
            for field, fit in zip(wider, self.fitted(list(wider.values())), strict=True)
            if growth.is_promising(fit.diagnostics, best[field].posterior.diagnostics)
        }
        for field, one in zip(promising, solutions_of(list(promising.values())), strict=True):
            if growth.is_better(one.posterior, best[field].posterior):
                best[field] = one
        return best


def _fit_well(pilots: Sequence[PilotFit]) -> bool:
    return all(one.diagnostics.is_adequate or one.diagnostics.is_static for one in pilots)


def plain_libraries(experiment: Experiment, inputs: Sequence[str], source_for: SourceFor) -> list[Library]:
    """Those with which the search starts."""
    search = _Search(experiment, inputs, source_for)
    return search.plain(search.fields)


def builtin_fit(experiment: Experiment, inputs: Sequence[str], source_for: SourceFor) -> Fit:
    """A law for each field or vector."""
    search = _Search(experiment, inputs, source_for)
    pilots = search.pilots(search.fields)
    for vectors in other_readings(experiment) if not _fit_well(pilots) else ():
        other = replace(search, experiment=replace(experiment, vectors=vectors))
        if _fit_well(found := other.pilots(other.fields)):
            search, pilots = other, found
            break
    if vectors := mirrored(search.experiment, [one.estimate for one in pilots]):
        search = replace(search, experiment=replace(search.experiment, vectors=vectors))
        pilots = search.pilots(search.fields)
    best = dict(zip(search.fields, solutions_of(pilots), strict=True))
    # Beside fields that change, one that does not is an input.
    best = {field: one for field, one in best.items() if not one.posterior.diagnostics.is_static} or best
    # Wider fluxes are tried in a moment, and spare a search for sources and inertia where they succeed.
    grown = search.grown({field: one for field, one in best.items() if one.posterior.diagnostics.is_law})
    rest = {f: one for f, one in best.items() if time_order.is_unsettled(grown.get(f, one).posterior)}
    retried = search.with_sources_and_inertia(dict(rest))
    best |= grown | search.grown(
        {f: one for f, one in retried.items() if f not in grown or one is not rest[f]}
    )
    return Fit(search.experiment, list(map(with_terms_that_matter, best.values())))
