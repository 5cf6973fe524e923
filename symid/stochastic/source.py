"""Increments as a source of evidence, for a law with a random force and for the density of particles."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from symid.errors import InputError
from symid.evidence.problem import SourceName
from symid.evidence.source import NO_LAW, Evidence, OptionError, Redesign, Redesigner
from symid.inference.choices import FEW, MAX_ROUNDS, SIGNIFICANT
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.law import Law
from symid.inference.prior import whole_support
from symid.inference.shapes import shapes_of
from symid.observation.choices import LONG_RECORD
from symid.observation.noise import Noise
from symid.observation.observations import Observations
from symid.observation.run import Run
from symid.observation.variogram import has_drifting_pixels, nugget, random_walk_fraction
from symid.stochastic.assessment import check_forces, report_forces
from symid.stochastic.evidence import IncrementEvidence
from symid.stochastic.force import forces_of
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.library import Library
from symid.symbolic.solenoidal import eliminates
from symid.weakform.iterated_gmm import SIMPLIFICATIONS, GmmCandidate, GmmSource, exclude_inadmissible

# The move of a coefficient is taken to scatter by at least this share of the coefficient's own deviation.
LEAST_SCATTER = 0.5
# If a random walk makes the first share of the change, the record calls for increments. With the second they
# are asked where the weak form fails. A solver's rounding gives less.
EVIDENT_FORCE, POSSIBLE_FORCE = 0.03, 1e-4
# Both would take derivatives of the rough field itself, or of the force.
REFUSED_KEYS = ("exposure", "position_error")


def _evidence_of(candidate: GmmCandidate) -> IncrementEvidence:
    assert isinstance(candidate.evidence, IncrementEvidence)
    return candidate.evidence


def _is_first_order(library: Library) -> bool:
    inner = (d for part in library.parts for d in derivatives_in(part.factor, *part.arguments))
    return (
        not any(derivative.orders[0] for derivative in inner)
        and all(lhs.orders[0] == 1 for lhs in library.lhs)
        and not (library.lags or any(term.transforms_lhs for term in library.terms))
    )


def _with_nugget(run: Run) -> Run:
    """The run with the variogram's nugget as its noise. Differences would count the force too."""
    tile, white = run.first_tile, ((1.0,),) * len(run.domain.names)
    noise = {name: Noise(nugget(tile.measured(name)), white) for name in tile.fields}
    return Run(run.recording, replace(run.measurement, noise=noise))


def _reweight(evidence: IncrementEvidence, estimate: Estimate) -> Estimate:
    """Update the GMM weight matrix at the estimate's own coefficients."""
    return estimate.with_moments(
        evidence.moments(estimate.dictionary, estimate.coefficients), estimate.support
    )


def _settle_weights(pilot: GmmCandidate) -> GmmCandidate:
    """Reweight with every term and no allowance for a lack of fit, lest poor weights excuse a short law."""
    evidence, estimate, last_misfit = pilot.evidence, pilot.estimate, np.inf
    dictionary, whole = estimate.dictionary, whole_support(estimate.dictionary)
    for _ in range(MAX_ROUNDS + 1):
        whitened = estimate.moments.whitened(0)
        misfit = estimate.selector(whitened).scored(whole.atoms, whole.curves).misfit
        estimate = estimate.with_moments(
            evidence.moments(dictionary, estimate.fitted(whitened, whole)), whole
        )
        if misfit < 2 * len(whitened.matrix) or misfit > last_misfit / 2:
            break
        last_misfit = misfit
    selector = estimate.selector(estimate.moments.whitened(0))
    support = selector.best(dictionary.selectable_atoms, dictionary.selectable_curves)
    return GmmCandidate(evidence, evidence.reweight(estimate, support), is_pilot=True)


def _pilot(evidence: IncrementEvidence, library: Library) -> GmmCandidate:
    pilot = evidence.pilot(library)
    return _settle_weights(pilot) if library.declared or evidence.assembler.observations.particles else pilot


def _fails_hausman_test(efficient: Estimate, safer: Estimate) -> bool:
    """Whether some coefficient differs between the two by more than chance allows.

    See J. A. Hausman, Econometrica 46, 1251 (1978).
    """
    first, second = (Law(e, shapes_of(e, e.support)).parameters for e in (efficient, safer))
    variances = np.diag(second.covariance - first.covariance)
    scatter = np.sqrt(np.maximum(variances, LEAST_SCATTER**2 * np.diag(first.covariance)))
    return bool((abs(second.mean - first.mean) > SIGNIFICANT * scatter).any())


def _drop_tracers(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Leave out the steps of single particles if they contradict the law of the density."""
    if not (evidence := _evidence_of(best)).diffusivities:
        return None
    return Redesign(
        "the density without the steps of single particles",
        _pilot(evidence.changed(diffusivities=()), best.estimate.dictionary.library),
        accepts=lambda alone: best.estimate.scored.misfit > alone.estimate.scored.misfit + SIGNIFICANT**2,
        then=(*SIMPLIFICATIONS, exclude_inadmissible),
    )


_ON_TERMS = *SIMPLIFICATIONS, exclude_inadmissible, _drop_tracers


def _settle_instruments(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Step the instruments back while the noise outlasts a frame, and then fix the errors of the grid."""
    if (evidence := _evidence_of(best)).discretisation:
        return None
    settled = evidence.with_learned_errors(best.estimate)
    estimate = _reweight(settled, _reweight(settled, best.estimate))
    later = _reweight(settled.changed(delay=evidence.delay + 1), estimate)
    is_lasting = _fails_hausman_test(estimate, later)
    if is_lasting and evidence.delay + 1 < MAX_ROUNDS:
        pilot = _pilot(evidence.changed(delay=evidence.delay + 1), estimate.dictionary.library)
        return Redesign("instruments from one frame earlier, as the noise lasts", pilot, then=_ON_TERMS)
    moments = replace(estimate.moments, ridge=(later.coefficients - estimate.coefficients,))
    start = GmmCandidate(settled.changed(is_lasting=is_lasting), replace(estimate, moments=moments))
    grid = "a lattice" if settled.is_lattice else "the continuum"
    return Redesign(f"the errors of discretisation that the residual shows, those of {grid}", start, False)


class Increments(GmmSource):
    name, title, premises = "increments", "the method of increments", frozenset({"force", "white-residual"})
    priority_checks = frozenset({"force-beyond-noise"})

    @cached_property
    def _frames(self) -> int:
        return min(run.samples.sizes["t"] for run in self.pieces.pilot_runs)

    @cached_property
    def _random_walk_fraction(self) -> float:
        """Roughly, the share of the change that a force makes. It is 0 where increments cannot tell."""
        observations = self.observations
        if not observations.is_gridded or self.problem.hidden or self.problem.pointwise:
            return 0.0
        if observations.particles:
            return float(self._frames >= FEW)
        if self._frames < LONG_RECORD or observations.complex_fields or eliminates(observations.scope):
            return 0.0
        tile = self.pieces.pilot_runs[0].first_tile
        return max(random_walk_fraction(tile.measured(name)) for name in tile.fields)

    def indication(self) -> str | None:
        if self._random_walk_fraction <= EVIDENT_FORCE:
            return None
        if self.observations.particles:
            return "the density of particles fluctuates"
        tile = self.pieces.pilot_runs[0].first_tile
        if all(has_drifting_pixels(tile.measured(name)) for name in tile.fields):
            return None
        return "the variogram in time rises as that of a random walk does"

    def is_remedy(self, first: SourceName, failed: Collection[str]) -> bool:
        leaves_more_than_noise = "lack-of-fit" in failed or not NO_LAW.isdisjoint(failed)
        return leaves_more_than_noise and self._random_walk_fraction > POSSIBLE_FORCE

    def require(self, libraries: Sequence[Library]) -> None:
        super().require(libraries)
        observations = self.observations
        if self._frames < (fewest := FEW if observations.particles else LONG_RECORD):
            raise InputError(
                f"Increments need {fewest} frames, and the data has {self._frames}. Record more."
            )
        for run in self.pieces.runs:
            if None in (steps := run.domain.steps[1:]):
                raise InputError(
                    "Increments need evenly spaced places, as they resolve the force into waves, but "
                    f"{run.domain.names[1 + steps.index(None)]} is uneven. Select an even part of it."
                )
        if (
            observations.complex_fields
            or eliminates(observations.scope)
            or not all(map(_is_first_order, libraries))
        ):
            raise InputError(
                "Increments fit a real law of first order in time, with no pressure, steady force or "
                "unknown delay."
            )
        refused = [key for key in REFUSED_KEYS if observations.instrument.size(key)]
        refused += ["pointwise"] * self.problem.pointwise
        if refused := refused + ["accuracy"] * bool(self.problem.accuracy and observations.particles):
            raise OptionError(
                f"A record with a random force is fitted by its increments, which take no {refused[0]}. "
                'Leave that out, or give evidence="weak" if there is no such force.'
            )

    @cached_property
    def _as_measured(self) -> Observations:
        observations, instrument = self.pieces, self.observations.instrument
        if observations.particles:
            return observations
        return replace(
            observations,
            runs=tuple(_with_nugget(run).measured_with(instrument) for run in observations.pilot_runs),
        )

    def start(self, libraries: Sequence[Library]) -> list[GmmCandidate]:
        evidence = IncrementEvidence.of(self._as_measured, libraries, self.problem.accuracy)
        return [_pilot(evidence, library) for library in libraries]

    def redesigns(self) -> Sequence[Redesigner[GmmCandidate]]:
        return *_ON_TERMS, _settle_instruments

    def is_worth_trying(self, library: Library, incumbent: Diagnostics) -> bool:
        return _is_first_order(library) and not (incumbent.is_adequate or self.observations.particles)

    def complete(self, candidates: Sequence[GmmCandidate]) -> list[tuple[Evidence, Estimate]]:
        """Measure the force in each residual. One field with a clear force is enough for a system."""
        pairs = [(_evidence_of(candidate), candidate.estimate) for candidate in candidates]
        forces = [
            forces_of(evidence, estimate.dictionary, estimate.coefficients) for evidence, estimate in pairs
        ]
        of_system = [force for by_field in forces for force in by_field.values()]
        completed: list[tuple[Evidence, Estimate]] = []
        for (evidence, estimate), by_field in zip(pairs, forces, strict=True):
            checks = list(check_forces(evidence, by_field, of_system))
            findings = report_forces(evidence, by_field, self.observations)
            completed.append((evidence.changed(assessment=(checks, findings)), estimate))
        return completed
