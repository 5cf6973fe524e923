"""A law that was fitted together with its latent field, and the score by which such laws compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.evidence.source import Candidate
from symid.inference.admissibility import ill_posed_fields
from symid.inference.choices import ALIKE_NOISE, MAX_ITERATIONS, NUMERICAL_ERROR, SIGNIFICANT
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.moments import Moments
from symid.inference.nomination import Proposal
from symid.inference.prior import Prior, Support
from symid.latent import tuning
from symid.latent.evidence import LatentEvidence, family_of
from symid.latent.field import Assimilation, Family, LatentField
from symid.latent.inverse_problem import NOISE_TOLERANCE
from symid.latent.probes import USUAL
from symid.latent.run import Weights


@dataclass(frozen=True, eq=False)
class LatentCandidate(Candidate):
    """A support with the field that was assimilated under it.

    Attributes:
        proposals: Of a pilot, the laws that the stages of its continuation proposed.
        pilot_excess: The `excess` of the pilot from which it descends.
        generation: How many rounds of the search led to it.
        selected_under: The weights under which it last competed.
        is_calibrated: Whether its weights are those that its own residuals show.
        grid_errors: For each axis, the misfit that the grid's error makes along its terms, once known.
        ridge: Its moments, if a hidden field leaves some of its constants undetermined.
    """

    dictionary: Dictionary
    prior: Prior
    support: Support
    assimilation: Assimilation
    is_pilot: bool = False
    proposals: Sequence[Proposal] = ()
    pilot_excess: float = 0.0
    generation: int = 0
    selected_under: Weights | None = None
    is_calibrated: bool = False
    grid_errors: np.ndarray | None = None
    ridge: Moments | None = None

    @staticmethod
    def of(
        dictionary: Dictionary, prior: Prior, proposal: Proposal, field: LatentField, steps: int
    ) -> "LatentCandidate":
        """Fit a proposal in at most `steps` from this field. Raises LinAlgError if no step can be made."""
        family = family_of(dictionary, prior, proposal.support)
        assimilation = field.assimilate(family, proposal.coefficients, steps)
        return LatentCandidate(dictionary, prior, proposal.support, assimilation)

    @property
    def field(self) -> LatentField:
        return self.assimilation.field

    @property
    def family(self) -> Family:
        return family_of(self.dictionary, self.prior, self.support)

    @property
    def as_proposal(self) -> Proposal:
        return Proposal(self.support, self.assimilation.coefficients)

    def refit(self, field: LatentField, steps: int = MAX_ITERATIONS) -> "LatentCandidate":
        """Fit the same terms again, from a field under other weights or on another grid."""
        assimilation = field.assimilate(self.family, self.assimilation.coefficients, steps)
        return replace(self, assimilation=assimilation)

    def calibrate(self, at_precision: Callable[[LatentField], LatentField], steps: int) -> "LatentCandidate":
        """Refit under the noise, the discrepancy and the errors of the probes that its residuals show.

        `at_precision` sets the model error precision, which is relative to the noise.
        """

        def with_noise(law: LatentCandidate) -> LatentCandidate:
            return law.refit(at_precision(tuning.with_fitted_noise(law.assimilation)), steps)

        law, weights = self, self.field.weights
        if not self.field.has_probes:
            return with_noise(law)
        if weights.variance_inflation > 1 or law.is_poor:
            # An error of a probe would pass for one of the law, so those get the first turn.
            scales = {**weights.error_scales}
            scales |= {name: max(scales.get(name, 0), usual) for name, usual in USUAL.items()}
            as_white = tuple(np.maximum(law.assimilation.scatter, weights.noises).tolist())
            field = law.field.reweight(error_scales=scales, variances=as_white)
            law = law.refit(at_precision(field), steps)
        law = with_noise(law)
        field = tuning.with_likeliest_error_scales(law.assimilation, law.family)
        return law if field.weights == law.field.weights else with_noise(law.refit(field, steps))

    def settle(self) -> "LatentCandidate":
        """Iterate to convergence under the strict law, and calibrate the weights."""
        converged = self if self.assimilation.is_converged else self.refit(self.field)
        return replace(converged.calibrate(tuning.strict, MAX_ITERATIONS), is_calibrated=True)

    @cached_property
    def evidence(self) -> LatentEvidence:  # type: ignore[override]
        return LatentEvidence(
            self.field, self.grid_errors, self.assimilation.is_converged, self.ridge is None
        )

    @cached_property
    def estimate(self) -> Estimate:  # type: ignore[override]
        """The estimate from the moments of all columns, linearised about its field."""
        moments = self.ridge or self.evidence.moments(self.dictionary, self.assimilation.coefficients)
        return Estimate(moments, self.prior, self.support)

    def estimate_under(self, field: LatentField) -> Estimate:
        """The estimate from the moments about another field, or under other weights."""
        return replace(self, assimilation=self.assimilation._replace(field=field), grid_errors=None).estimate

    @property
    def risk(self) -> float:
        """Mallows' Cp: laws differ in how much freedom they leave the field to follow the noise."""
        return self.assimilation.misfit + 2 * self.assimilation.freedom

    @property
    def excess(self) -> float:
        """The variance of its residuals over the most that the noise can have."""
        bounds = [process.most_noise**2 for process in self.field.problem.measured.values()]
        return float(np.max(self.assimilation.scatter / bounds))

    @property
    def is_rough(self) -> bool:
        """Whether its residuals are correlated, and larger than the errors of a solver or of its grid."""
        floors = [(NUMERICAL_ERROR * process.spread) ** 2 for process in self.field.problem.measured.values()]
        return self.evidence.is_rough and bool(np.any(self.assimilation.scatter > floors))

    @property
    def is_poor(self) -> bool:
        return self.excess > ALIKE_NOISE

    @cached_property
    def is_ill_posed(self) -> bool:
        coverage = self.evidence.coverage(self.dictionary)
        return bool(ill_posed_fields(self.dictionary, self.assimilation.coefficients, coverage))

    @property
    def cost(self) -> float:
        # An ill-posed law keeps noise alive, and so fits a little better than it should. It must lower the
        # misfit by more than chance and an error of the noise level could.
        surcharge = SIGNIFICANT**2 + NOISE_TOLERANCE * self.assimilation.misfit
        return self.prior.cost_of(self.support) + self.is_ill_posed * surcharge

    @property
    def score(self) -> float:
        return self.risk + self.cost

    def handicap_of(self, other: Candidate) -> float:
        """By how much another law on this grid scores worse, allowing for this law's discrepancy."""
        assert isinstance(other, LatentCandidate)
        discrepancy = self.estimate.for_selection.discrepancy
        return (other.risk - self.risk) / (1 + discrepancy) + other.cost - self.cost
