"""A latent field as a source of evidence, for samples that are too sparse to differentiate."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from symid.evidence.problem import SourceName
from symid.evidence.source import Evidence, OptionError, Redesigner, Source
from symid.inference.choices import ALIKE_NOISE, FEW_PARAMETERS, LATENT_CAUTION, MAX_ITERATIONS
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.hypotheses import whole_estimate
from symid.inference.nomination import Proposal
from symid.inference.origins import about_best_origins
from symid.inference.posterior import Posterior
from symid.inference.prior import whole_support
from symid.latent import redesign, tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.continuation import calibrate_pilot, continue_through_stages, plain_support
from symid.latent.design import choose_steps
from symid.latent.evidence import LatentEvidence
from symid.latent.field import LatentField
from symid.latent.inverse_problem import InverseProblem, joined
from symid.latent.ridge import ridge_through
from symid.latent.sampling import is_coarsely_sampled, shortened, why_sparse
from symid.latent.screening import fit_strictly, is_readable, proposals_near, screen_candidates
from symid.observation.observations import Observations
from symid.symbolic.library import Library
from symid.symbolic.scope import Scope
from symid.symbolic.solenoidal import eliminates

# A law that is still poor after this many rounds shows that no law is in reach.
HOPEFUL_ROUNDS = 3
# A law for u_tt takes eight times as long, so one for u_t must first leave this share of the change.
SECOND_ORDER_SHARE = 0.15


class LatentSource(Source[LatentCandidate]):
    name, title, is_linear = "latent", "a latent field", False

    @property
    def scope(self) -> Scope:
        """With the fields of the ansatz, which may be hidden."""
        return self.problem.system.scope if self.problem.system else self.observations.scope

    @property
    def axis_sizes(self) -> list[int]:
        return [sys.maxsize] * len(self.scope.space)

    @property
    def _stencil_options(self) -> list[str]:
        return [name for name in ("pointwise", "accuracy") if getattr(self.problem, name)]

    def indication(self) -> str | None:
        if self.problem.hidden:
            return f"{self.problem.hidden[0]} was not measured"
        needs_grid = self._stencil_options or eliminates(self.observations.scope)
        return None if needs_grid and self.observations.is_gridded else why_sparse(self.observations)

    def is_remedy(self, first: SourceName, failed: Collection[str]) -> bool:
        return (
            first == "weak"
            and bool(failed)
            and not self._stencil_options
            and is_coarsely_sampled(self.observations)
        )

    @cached_property
    def _fitted_observations(self) -> Observations:
        """A long grid is averaged in time, unless nothing but a latent field was asked for or will do."""
        if self.problem.evidence or self.problem.hidden:
            return self.observations
        if (observations := shortened(self.observations)) is not self.observations:
            frames = observations.records[0].sizes["t"]
            self.notes.append(f"The frames were first averaged in groups, down to {frames}.")
        return observations

    @cached_property
    def _inverse_problems(self) -> dict[tuple[Library, ...], InverseProblem]:
        return {}

    def _inverse_problem(self, libraries: Sequence[Library]) -> InverseProblem:
        """Each is kept, as it holds the Gaussian processes of the samples."""
        if (key := tuple(libraries)) not in self._inverse_problems:
            system = self.problem.system
            sums = system.sums if system else {name: {name: 1.0} for name in self.scope.fields}
            whole = InverseProblem.of(self._fitted_observations, joined(libraries), sums, self.problem.walls)
            self._inverse_problems[key] = replace(
                whole, is_quick=not (self.problem.evidence or self.indication())
            )
        return self._inverse_problems[key]

    def require(self, libraries: Sequence[Library]) -> None:
        if options := self._stencil_options:
            raise OptionError(
                f"A latent field is needed, as {self.indication() or 'it was asked for'}, and it has no "
                f"stencils. Leave out {options[0]}."
            )
        choose_steps(self._inverse_problem(libraries))
        self.notes.insert(0, f"A latent field was fitted, as {self.reason}.")

    def start(self, libraries: Sequence[Library]) -> list[LatentCandidate]:
        """One pilot for all equations. Without selection it has every term of the ansatz."""
        problem = self._inverse_problem(libraries)
        starts = tuning.with_rough_law(tuning.with_shaped_noise(LatentField.smooth(problem))).starts()
        support = plain_support if self.problem.selects else whole_support
        return [continue_through_stages(starts, support, self.problem.selects and not problem.hidden)]

    def warm_up(self, pilot: LatentCandidate) -> LatentCandidate:
        """Set a dense record up to be searched as if any law were rough, for the terms that matter."""
        if self.problem.hidden:
            law = fit_strictly(calibrate_pilot(pilot) if pilot.is_rough else pilot, MAX_ITERATIONS).settle()
            if ridge := ridge_through(law):
                return replace(ridge.best, ridge=ridge.moments)
            return replace(law, selected_under=law.field.weights, is_calibrated=False)
        if not (self.problem.selects and (pilot.is_rough or pilot.is_poor or pilot.field.has_probes)):
            return pilot
        if (
            noisier := tuning.with_discrepancy(pilot.field, calibrate_pilot(pilot).assimilation)
        ) is pilot.field:
            return pilot
        return replace(continue_through_stages([noisier], plain_support, True), pilot_excess=pilot.excess)

    def propose(self, best: LatentCandidate) -> Iterator[Proposal]:
        """Along a ridge a term may be zero at one end and large at the other, so none is dropped there."""
        if self.problem.selects and not (best.ridge or (best.is_poor and best.generation >= HOPEFUL_ROUNDS)):
            proposals = best.proposals if best.is_pilot else proposals_near(best)
            yield from (
                proposal for proposal in proposals if is_readable(proposal.support, best.dictionary.library)
            )

    def fit(self, proposals: Iterable[Proposal], near: LatentCandidate) -> list[LatentCandidate]:
        fits = screen_candidates(proposals, near)
        return fits if fits or not near.is_pilot else [fit_strictly(near, MAX_ITERATIONS)]

    def redesigns(self) -> Sequence[Redesigner[LatentCandidate]]:
        return redesign.calibrate_noise, redesign.refine_grid, redesign.allow_for_misfit

    def complete(self, candidates: Sequence[LatentCandidate]) -> list[tuple[Evidence, Estimate]]:
        return [
            (law.evidence, law.estimate if law.ridge else about_best_origins(law.estimate))
            for law in candidates
        ]

    def is_worth_trying(self, library: Library, incumbent: Diagnostics) -> bool:
        """Only a law of second order in time, and only if the first one is poor or long."""
        is_plain = (
            incumbent.unexplained < SECOND_ORDER_SHARE and incumbent.estimate.support.size <= FEW_PARAMETERS
        )
        order, before = (lhs[0].orders[0] for lhs in (library.lhs, incumbent.estimate.dictionary.library.lhs))
        return order > before and not is_plain

    def may_improve(self, pilot: LatentCandidate, incumbent: LatentCandidate) -> bool:
        is_far_better = pilot.excess < incumbent.pilot_excess / ALIKE_NOISE
        return is_far_better or not (pilot.is_poor or incumbent.diagnostics.is_incomplete)

    def common_misfits(self, laws: Sequence[Sequence[tuple[Evidence, Posterior]]]) -> np.ndarray:
        """Each law gets a field of its own, under the weights of the one that fits best.

        A true law leaves a misfit of the number of samples less the field's degrees of freedom, so those
        are added.
        """
        fields = [evidence.field for ((evidence, _),) in laws if isinstance(evidence, LatentEvidence)]
        best, fits = min(fields, key=lambda field: np.sum(np.log(field.weights.variances))), []
        for ((_, posterior),), field in zip(laws, fields, strict=True):
            estimate, law = whole_estimate(posterior), posterior.law
            # A finer grid would fit a little more of the noise, so laws of the same fields share one.
            is_alike = field.problem.library.lhs == best.problem.library.lhs
            field = replace(best, problem=field.problem) if is_alike else replace(field, weights=best.weights)
            field = field.with_precisions([run.precisions for run in best.runs])
            start = Proposal(estimate.support, law.coefficients[: law.dictionary.size])
            fits.append(LatentCandidate.of(estimate.dictionary, estimate.prior, start, field, MAX_ITERATIONS))
        risks = np.array([fit.assimilation.misfit + fit.assimilation.freedom for fit in fits])
        return risks / LATENT_CAUTION / (1 + fits[int(np.argmin(risks))].estimate.for_selection.discrepancy)
