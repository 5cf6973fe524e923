"""A law that was fitted with a field of its own, and how such laws compare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.inference.admissibility import ill_posed_fields
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.nomination import Nominee
from symid.inference.prior import Prior, Support
from symid.latent import tuning
from symid.latent.field import Assimilation, LatentField
from symid.latent.probes import USUAL
from symid.latent.source import LatentSource, family_of

# Of Gauss-Newton. Under noise it converges only linearly, but nearly always within ten steps.
MOST_STEPS = 25
# The error of a probe's place falls about tenfold each time that it is moved.
RELOCATIONS = 2
# An ill-posed law keeps noise alive, and so fits a little better than it should. It must lower the
# misfit by this much, and by this share.
ILL_POSED_COST, ILL_POSED_SHARE = 20.0, 0.2
# An excess of more than this is beyond any error of the noise level or of the grid.
POOR_FIT = 2.0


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

    def calibrated(self, at_strictness: Callable[[LatentField], LatentField], steps: int) -> "Finalist":
        """Under the noise, the discrepancy and the errors of the probes that its own residuals show."""

        def with_noise(law: Finalist) -> Finalist:
            return law.refitted(at_strictness(tuning.with_fitted_noise(law.found)), steps)

        law, weights = self, self.field.weights
        if not self.field.has_probes:
            return with_noise(law)
        if weights.roughness > 1 or law.is_poor:
            # An error of a probe would pass for one of the law, so those get the first turn.
            flaws = tuple(map(max, weights.flaws, USUAL))
            law = law.refitted(
                at_strictness(law.field.weighted(flaws=flaws, variances=law._finer_variances())), steps
            )
        law = with_noise(law)
        field = tuning.with_likeliest_flaws(law.found, family_of(law.dictionary, law.prior, law.support))
        law = law if field.weights == law.field.weights else with_noise(law.refitted(field, steps))
        for _ in range(
            RELOCATIONS if any(shifts.any() for run in law.field.runs for shifts in run.shifts) else 0
        ):
            law = law.refitted(law.found.relocated, steps)
        return law

    def _finer_variances(self) -> tuple[float, ...]:
        """As if the residuals were white."""
        return tuple(np.maximum(self.found.scatter, self.field.weights.noises).tolist())

    def settled(self) -> "Finalist":
        """To convergence, and calibrated."""
        converged = self if self.found.is_converged else self.refitted(self.field)
        return converged.calibrated(tuning.strict, MOST_STEPS)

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
    def excess(self) -> float:
        """The variance of its residuals over the most that the noise can have."""
        bounds = [process.most_noise**2 for process in self.field.problem.measured.values()]
        return float(np.max(self.found.scatter / bounds))

    @property
    def error_share(self) -> float:
        """By what share of its spread the law misses the field."""
        spreads = [process.spread for process in self.field.problem.measured.values()]
        return float(np.max(np.sqrt(self.found.errors) / spreads))

    @property
    def is_rough(self) -> bool:
        return self.field.weights.roughness > tuning.ROUGH

    @property
    def is_poor(self) -> bool:
        return self.excess > POOR_FIT

    @cached_property
    def is_ill_posed(self) -> bool:
        coverage = LatentSource(self.field).coverage(self.dictionary)
        return bool(ill_posed_fields(self.dictionary, self.found.coefficients, coverage))

    @property
    def cost(self) -> float:
        return self.prior.cost_of(self.support) + self.is_ill_posed * (
            ILL_POSED_COST + ILL_POSED_SHARE * self.found.misfit
        )

    @property
    def score(self) -> float:
        return self.risk + self.cost

    def handicap_of(self, other: "Finalist") -> float:
        """Of one on the same grid and under the same weights. It allows for this law's discrepancy."""
        return (
            (other.risk - self.risk) / (1 + self.estimate.for_selection.discrepancy) + other.cost - self.cost
        )
