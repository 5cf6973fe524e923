"""A law that was fitted with a field of its own, and how such laws compare."""

from dataclasses import dataclass, replace
from functools import cached_property

from symid.inference.admissibility import ill_posed_fields
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.nomination import Nominee
from symid.inference.prior import Prior, Support
from symid.latent import tuning
from symid.latent.field import Assimilation, LatentField
from symid.latent.source import LatentSource, family_of

# Of Gauss-Newton. Under noise it converges only linearly, but nearly always within ten steps.
MOST_STEPS = 25
# An ill-posed law keeps noise alive, and so fits a little better than it should. This outweighs that.
ILL_POSED_COST = 20.0
# A misfit of more than this for each sample is beyond any error of the noise level or of the grid.
POOR_FIT = 4.0


@dataclass(frozen=True, eq=False)
class Finalist:
    dictionary: Dictionary
    prior: Prior
    support: Support
    found: Assimilation

    @staticmethod
    def of(
        dictionary: Dictionary, prior: Prior, nominee: Nominee, field: LatentField, steps: int
    ) -> "Finalist":
        """After at most so many `steps` from this field. Raises LinAlgError if none can be made."""
        family = family_of(dictionary, prior, nominee.support)
        return Finalist(
            dictionary, prior, nominee.support, field.assimilated(family, nominee.coefficients, steps)
        )

    @property
    def field(self) -> LatentField:
        return self.found.field

    @property
    def nominee(self) -> Nominee:
        return Nominee(self.support, self.found.coefficients)

    def refitted(self, field: LatentField, steps: int = MOST_STEPS) -> "Finalist":
        """The same terms, from a field under other weights or on another grid."""
        return Finalist.of(self.dictionary, self.prior, self.nominee, field, steps)

    def settled(self) -> "Finalist":
        """To convergence, and under the noise that its own residual shows."""
        converged = self if self.found.is_converged else self.refitted(self.field)
        return converged.refitted(tuning.with_fitted_noise(converged.found))

    @cached_property
    def estimate(self) -> Estimate:
        """With the moments of all columns about its field."""
        moments = LatentSource(self.field).moments(self.dictionary, self.found.coefficients)
        return Estimate(moments, self.prior, self.support)

    def estimate_under(self, field: LatentField) -> Estimate:
        return replace(self, found=self.found._replace(field=field)).estimate

    @property
    def risk(self) -> float:
        """Mallows' Cp: laws differ in how much freedom they leave the field to follow the noise."""
        return self.found.misfit + 2 * self.found.freedom

    @property
    def is_poor(self) -> bool:
        return self.found.misfit > POOR_FIT * self.field.counts.sum()

    @cached_property
    def cost(self) -> float:
        coverage = LatentSource(self.field).coverage(self.dictionary)
        is_ill_posed = bool(ill_posed_fields(self.dictionary, self.found.coefficients, coverage))
        return self.prior.cost_of(self.support) + ILL_POSED_COST * is_ill_posed

    @property
    def score(self) -> float:
        return self.risk + self.cost

    def handicap_of(self, other: "Finalist") -> float:
        """Of one on the same grid and under the same weights: a score that allows for this law's discrepancy."""
        return (
            (other.risk - self.risk) / (1 + self.estimate.for_selection.discrepancy) + other.cost - self.cost
        )
