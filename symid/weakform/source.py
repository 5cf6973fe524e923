"""The weak form as a source of evidence, for any record that is fine enough to differentiate."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

from symid.evidence.problem import SourceName
from symid.evidence.source import NO_LAW, Evidence, OptionError, Redesigner
from symid.inference.choices import MAX_ROUNDS
from symid.inference.estimate import Estimate
from symid.inference.origins import about_best_origins
from symid.observation.flow_samples import GRIDDED_STRETCH
from symid.observation.measurement import Measurement
from symid.observation.observations import Observations
from symid.symbolic.library import Library
from symid.weakform import redesign
from symid.weakform.assembler import Assembler
from symid.weakform.design import requirements_of
from symid.weakform.evidence import WeakEvidence, add_other_tiles
from symid.weakform.iterated_gmm import (
    SIMPLIFICATIONS,
    GmmCandidate,
    GmmSource,
    drop_unusual_terms,
    exclude_inadmissible,
)


def _quieter_pilots(assembler: Assembler, libraries: Sequence[Library], share: float) -> list[GmmCandidate]:
    """Pilots under this share of the noise. Fine signal feigns patterns too, so they stay only if needed."""
    runs = assembler.observations.pilot_runs
    has_patterns = any(noise.patterns for run in runs for noise in run.measurement.noise.values())
    for keeps in dict.fromkeys((False, has_patterns)):
        quieter = assembler.observations.remeasured(
            partial(Measurement.whitened, factor=share, keeps_patterns=keeps)
        )
        pilots = list(map(WeakEvidence(Assembler(quieter, assembler.requirements)).pilot, libraries))
        if not any(p.estimate.moments.lack_of_fit(p.estimate.moments.pilot) for p in pilots):
            break
    return pilots


class WeakForm(GmmSource):
    name, title = "weak", "the weak form"

    def indication(self) -> str | None:
        return "the samples fill a grid" if self.observations.is_gridded and not self.problem.hidden else None

    def is_remedy(self, first: SourceName, failed: Collection[str]) -> bool:
        has_force = first == "increments" and self.observations.particles
        return bool(self.indication()) and not (has_force or NO_LAW.isdisjoint(failed))

    def require(self, libraries: Sequence[Library]) -> None:
        super().require(libraries)
        declared = [
            key for key in ("noise", "count", "position_error") if self.observations.instrument.size(key)
        ]
        if self.problem.pointwise and declared:
            raise OptionError(
                f"The pointwise method does not correct for errors, so it takes no {declared[0]}."
            )

    @cached_property
    def _as_measured(self) -> Observations:
        """The paper's method takes the runs to have no noise."""
        is_exact = self.problem.pointwise
        return self.pieces.remeasured(
            partial(Measurement.whitened, factor=0) if is_exact else Measurement.without_rounding_noise
        )

    def design(self, libraries: Sequence[Library]) -> WeakEvidence:
        """The windows and stencils that the spectrum of the data suggests for these libraries."""
        if self.problem.design:
            return self.problem.design
        requirements = requirements_of(libraries, not self.problem.pointwise, self.problem.accuracy)
        stretch = GRIDDED_STRETCH if self.observations.is_interpolated else 1.0
        return WeakEvidence(Assembler(self._as_measured, replace(requirements, stretch=stretch)))

    def adopted(self, design: WeakEvidence) -> WeakEvidence:
        """The windows, stencils and effects of a design for other samples, on those of this source."""
        return replace(design, assembler=Assembler(self._as_measured, design.assembler.requirements))

    def start(self, libraries: Sequence[Library]) -> list[GmmCandidate]:
        """Least squares bounds the noise from above, which shows if fine signal was taken for noise."""
        pilots = list(map(self.design(libraries).pilot, libraries))
        for _ in range(MAX_ROUNDS):
            if (share := min(map(redesign.noise_share, pilots))) == 1:
                break
            self.log.append(
                f"Lowered the noise's variance to {share:.2g} of its estimate, as the residual is less."
            )
            pilots = _quieter_pilots(pilots[0].evidence.assembler, libraries, share)
        return pilots

    def redesigns(self) -> Sequence[Redesigner[GmmCandidate]]:
        if self.problem.design:
            return *SIMPLIFICATIONS, redesign.prune_rough_law
        return (
            drop_unusual_terms,
            *SIMPLIFICATIONS,
            redesign.match_stencils,
            redesign.resize_windows,
            redesign.match_stencils,
            exclude_inadmissible,
            redesign.admit_effects,
            redesign.prune_rough_law,
        )

    def complete(self, candidates: Sequence[GmmCandidate]) -> list[tuple[Evidence, Estimate]]:
        """Add the tiles beyond the pilot ones, in one reading for all candidates, and select again."""
        pairs = [(redesign.evidence_of(candidate), candidate.estimate.moments) for candidate in candidates]
        totals, summary = add_other_tiles(pairs)
        completed: list[tuple[Evidence, Estimate]] = []
        for candidate, moments in zip(candidates, totals, strict=True):
            estimate = candidate.estimate
            if moments is not estimate.moments:
                estimate = about_best_origins(replace(estimate, moments=moments))
                estimate = replace(estimate, support=estimate.proposal)
            completed.append((replace(candidate.evidence, whole_summary=summary), estimate))
        return completed
