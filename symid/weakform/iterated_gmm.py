"""What the sources on a grid share: columns from pilot tiles, and the iterated GMM on their moments.

The weights of the moments depend on the law, so each support is reweighted for itself until it is the best
under its own weights. See L. P. Hansen, J. Heaton and A. Yaron, J. Bus. Econ. Stat. 14, 262 (1996).
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import cast

import numpy as np
import sympy

from symid.errors import InputError
from symid.evidence.source import Candidate, Evidence, Findings, Redesign, Source
from symid.inference.admissibility import behind_identity, of_highest_order
from symid.inference.choices import FEW_PARAMETERS, MAX_ROUNDS, PLAIN_ORDER, SIGNIFICANT, STRONG_EVIDENCE
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.hypotheses import excess_misfit, whole_estimate
from symid.inference.moments import ROUNDING, Coverage, Moments
from symid.inference.nomination import Proposal, proposal_of
from symid.inference.origins import about_best_origins
from symid.inference.posterior import Posterior
from symid.inference.prior import Prior, Support, complexity_of
from symid.inference.visited import level_of, marginals_of, may_be_light, states_of
from symid.instrument.effect import Sampling
from symid.observation.observations import Observations
from symid.observation.summary import Summary
from symid.printable import percent
from symid.symbolic.builtin import UNUSUAL_SURCHARGE
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.library import Library
from symid.weakform.assembler import Assembler


@dataclass(frozen=True, eq=False)
class GriddedEvidence(Evidence):
    """The pilot tiles under one design. `whole_summary` describes all the data, once that has been read."""

    assembler: Assembler
    whole_summary: Summary | None = None

    @abstractmethod
    def dictionary(self, library: Library) -> Dictionary: ...

    @abstractmethod
    def moments(self, dictionary: Dictionary, pilot: np.ndarray | None = None) -> Moments:
        """Of the pilot tiles. Given the coefficients of a pilot law, they are weighted for it."""

    def pilot(self, library: Library) -> "GmmCandidate":
        """The least-squares fit of all terms, with all rows alike."""
        return GmmCandidate(self, Estimate.first(self.moments(self.dictionary(library))), is_pilot=True)

    def reweight(self, estimate: Estimate, support: Support) -> Estimate:
        """Update the GMM weight matrix at a fixed support, on the pilot tiles."""
        return estimate.with_moments(self.moments(estimate.dictionary, estimate.pilot_for(support)), support)

    def reweighted(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        return [self.reweight(estimate, support).moments for support in supports]

    def levels(self, library: Library) -> dict[str, float]:
        """Zero for a field near zero, and a round number amid the values of a far field or coordinate."""
        runs = self.assembler.runs
        if not all(any(lhs.orders) for lhs in library.lhs) or self.assembler.observations.complex_fields:
            return {}
        levels = {
            name: level_of(
                [(run.measurement.means[name].real, run.measurement.spreads[name]) for run in runs]
            )
            for name in library.scope.fields
            # An origin for one component would single out its axis.
            if not library.scope.vector_of(name)
        }
        for axis, name in enumerate(library.scope.array_axes):
            if level := level_of([(np.mean(p := run.domain.points[axis]), np.std(p)) for run in runs]):
                levels[name] = level
        return levels

    @cached_property
    def sampling(self) -> Sampling:
        observations, run = self.assembler.observations, self.assembler.runs[0]
        scope, measurement, domain = observations.scope, run.measurement, run.domain
        means = {name: mean.real for name, mean in measurement.means.items()}
        is_movie = len(scope.space) > 1 and not (observations.complex_fields or scope.vectors)
        is_movie &= all(may_be_light(mean, measurement.spreads[name]) for name, mean in means.items())
        axes = zip(domain.names, domain.points, domain.periodic, strict=True)
        extents = {name: points[[0, -1]].tolist() for name, points, wraps in axes if not wraps}
        steps = [axis.step for axis in self.assembler.designs[0].axes]
        return Sampling(scope, steps, extents, means if is_movie else {})

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        return self.assembler.sample(expression)

    @property
    def summary(self) -> Summary:
        return self.whole_summary or self.assembler.summary

    def diagnose(self, estimate: Estimate) -> Diagnostics:
        dictionary, fields = estimate.dictionary, self.summary.fields
        scope, steps = dictionary.library.scope, self.sampling.steps
        fastest_rate = max(
            fields[lhs.field].largest * self.assembler.weight(lhs.field, scope) / steps[0] ** lhs.orders[0]
            for lhs in dictionary.library.lhs
        )
        coverage = Coverage(
            {name: field.mean for name, field in fields.items()},
            {name: field.spread for name, field in fields.items()},
            tuple(axis for axis in scope.space if axis not in self.summary.varying_axes),
            estimate.moments.gram.rows * (ROUNDING**2 * fastest_rate) ** 2,
            tuple(steps),
            max(float(np.ptp(run.domain.points[0])) for run in self.assembler.runs),
            states_of(dictionary.library, self.sample),
            marginals_of(dictionary, self.sample),
        )
        return Diagnostics(estimate, coverage)

    def _true_range(self, field: str) -> list[float]:
        """The ends of a real field's values, less what noise added to its extremes."""
        extremes, margin = self.summary.fields[field], SIGNIFICANT * self.assembler.noise_std(field)
        denoised = self.sample(FieldDerivative.of(field, (0,) * len(self.sampling.steps)))
        return [
            float(min(extremes.low + margin, denoised.min())),
            float(max(extremes.high - margin, denoised.max())),
        ]

    def grid_findings(self) -> Findings:
        """The noise and the range of each field, and what cleaning changed."""
        observations = self.assembler.observations
        real = [field for field in observations.scope.fields if field not in observations.complex_fields]
        noise = {field: self.assembler.noise_std(field) for field in observations.scope.fields}
        return Findings(noise, {field: self._true_range(field) for field in real}, self.summary.corrections)


@dataclass(frozen=True, eq=False)
class GmmCandidate(Candidate):
    evidence: GriddedEvidence
    estimate: Estimate
    is_pilot: bool = False

    @property
    def dictionary(self) -> Dictionary:  # type: ignore[override]
        return self.estimate.dictionary

    @property
    def prior(self) -> Prior:  # type: ignore[override]
        return self.estimate.prior

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.estimate.support

    @property
    def score(self) -> float:
        return self.estimate.updated_score

    def handicap_of(self, other: Candidate) -> float:
        """A poor law may excuse itself through its weights, so it yields to any support that these prefer."""
        yields, prevails = self.estimate.proposal == other.support, other.estimate.proposal == self.support
        return (
            -np.inf if yields and not prevails and self.support != other.support else other.score - self.score
        )


class GmmSource(Source[GmmCandidate]):
    @cached_property
    def pieces(self) -> Observations:
        """The runs between their pauses."""
        pieces = self.observations.in_pieces
        whole, used = (
            sum(prod(record.sizes.values()) for record in o.records) for o in (self.observations, pieces)
        )
        if used < whole or len(pieces.runs) > len(self.observations.runs):
            lost = f" {percent(1 - used / whole)} of the samples lay in pieces too short to use." * (
                used < whole
            )
            self.notes.append(
                f"The record was cut at its pauses or empty stretches, and fitted as "
                f"{len(pieces.runs)} runs.{lost}"
            )
        return pieces

    def require(self, libraries: Sequence[Library]) -> None:
        if hidden := self.problem.hidden:
            raise InputError(f"{hidden[0]} was not measured, and {self.title} needs every field.")
        if not self.observations.is_gridded:
            raise InputError(f"The samples lie on no grid, which {self.title} needs.")
        if self.problem.walls:
            self.notes.append("The fit needs no walls. Those that are constant are kept for simulations.")

    def propose(self, best: GmmCandidate) -> Iterator[Proposal]:
        yield proposal_of(best.estimate, best.estimate.proposal)

    def fit(self, proposals: Iterable[Proposal], near: GmmCandidate) -> list[GmmCandidate]:
        evidence, estimate = near.evidence, near.estimate
        return [
            GmmCandidate(
                evidence, estimate.with_moments(evidence.moments(estimate.dictionary, pilot), support)
            )
            for support, pilot in proposals
        ]

    def common_misfits(self, laws: Sequence[Sequence[tuple[Evidence, Posterior]]]) -> np.ndarray:
        """The excess of each J statistic over its number of moments."""
        best = min(laws, key=lambda law: max(posterior.diagnostics.unexplained for _, posterior in law))
        evidence, estimates = best[0][0], [[whole_estimate(p) for _, p in law] for law in laws]
        assert isinstance(evidence, GriddedEvidence)
        assemblers = {cast(GriddedEvidence, own).assembler for law in laws for own, _ in law}
        # The first weights under another design are those of a rough law, so they are renewed once more.
        for _ in range(2 if len(assemblers) > 1 else 0):
            estimates = [[evidence.reweight(e, e.support) for e in law] for law in estimates]
        share = min(
            max(estimate.lack_of_fit / abs(estimate.moments.signal) for estimate in law) for law in estimates
        )
        return np.array([sum(excess_misfit(estimate, share) for estimate in law) for law in estimates])


def drop_curves(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """A rough curve can bend the weights in its own favour, so try the best law without one."""
    estimate = best.estimate
    if not (estimate.support.curves and estimate.moments.gram.noise.any()):
        return None
    sparse = best.evidence.reweight(
        estimate, estimate.without_curves(estimate.for_selection, estimate.support)
    )
    # Projected moments bring no noise that could be bent, and a poor law would only excuse itself.
    is_excused = sparse.moments.is_projected and sparse.lack_of_fit > estimate.lack_of_fit
    start = GmmCandidate(best.evidence, sparse)
    return Redesign(
        "a law without free curves", start, False, lambda law: law.score < best.score and not is_excused
    )


def drop_unusual_terms(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """A long law of rare terms can be a fixed point of its own weights, so start again from common ones."""
    estimate, dictionary = best.estimate, best.dictionary
    surcharges = np.array([dictionary.term_of(atom).surcharge for atom in range(len(dictionary.atoms))])
    is_rare = (surcharges >= UNUSUAL_SURCHARGE)[list(best.support.atoms)]
    if best.support.size <= FEW_PARAMETERS or not (is_rare.any() and estimate.moments.gram.noise.any()):
        return None
    orders = np.array([complexity_of(dictionary.pieces_of(atom.column)) for atom in dictionary.atoms])
    degrees = np.array(
        [len(dictionary.pieces_of(atom.column)[0].integrand.derivatives) for atom in dictionary.atoms]
    )
    is_common = (
        dictionary.selectable_atoms
        & (surcharges < UNUSUAL_SURCHARGE)
        & (orders < PLAIN_ORDER)
        & (degrees < 3)
    )
    selector = estimate.selector(estimate.for_selection)
    common = min(selector.best(is_common, []), selector.best_short(is_common), key=lambda law: law.score)
    start = GmmCandidate(best.evidence, best.evidence.reweight(estimate, common))
    return Redesign(
        "a law of common terms", start, accepts=lambda law: law.score < best.score - STRONG_EVIDENCE
    )


def move_origins(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Write a polynomial law about the origins that make it shortest. Other terms may then stand out."""
    if (moved := about_best_origins(best.estimate)) is best.estimate:
        return None
    origins = ", ".join(f"{name} = {origin:.6g}" for name, origin in moved.prior.origins.items())
    return Redesign(
        f"powers about {origins or 'zero'}", GmmCandidate(best.evidence, moved), then=(drop_curves,)
    )


# Every selection of terms on a grid is followed by these.
SIMPLIFICATIONS = drop_curves, move_origins


def exclude_inadmissible(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Bar the terms that make a built-in law ill-posed, or that restate an identity between the fields."""
    first = diagnostics = best.diagnostics
    if best.estimate.dictionary.library.declared or not first.explains:
        return None
    for _ in range(MAX_ROUNDS):
        is_admissible = not (diagnostics.identity or diagnostics.ill_posed)
        culprits = behind_identity if diagnostics.identity else of_highest_order
        if is_admissible or not (atoms := culprits(diagnostics.estimate)):
            break
        barred = diagnostics.estimate.without(atoms)
        diagnostics = replace(first, estimate=replace(barred, support=barred.proposal))
    if diagnostics is first:
        return None
    estimate = replace(diagnostics.estimate, replaces_ill_posed=bool(first.ill_posed and not first.identity))
    return Redesign(
        f"a law without the terms that {'restate an identity' if first.identity else 'make it ill-posed'}",
        GmmCandidate(best.evidence, estimate, is_pilot=True),
        accepts=lambda outcome: outcome.diagnostics.is_adequate and not outcome.diagnostics.identity,
        then=SIMPLIFICATIONS,
    )
