"""What speaks for and against a law that was fitted by prediction: its checks, rivals and intervals."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy

from symid.inference.choices import (
    DEVIATIONS_FOR_95,
    FEW,
    LAWLESS_SHARE,
    ROWS_PER_PARAMETER,
    STRONG_EVIDENCE,
    TEST_LEVEL,
)
from symid.inference.verdict import Check, Criterion
from symid.operators.covariance import inverse_of
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import PredictionFit, first_iterate
from symid.prediction.omissions import Omissions, score_omissions
from symid.prediction.regression import loose_constants
from symid.prediction.residuals import ResidualVariances, residual_variances
from symid.prediction.selection import (
    Term,
    absent_terms,
    cost_of,
    helpful_terms,
    is_supported,
    share_of,
    transport_terms,
    with_terms,
)
from symid.prediction.state_space import orders_of_law
from symid.prediction.uncertainty import Alternative, Uncertainty, equally_good, uncertainty_of
from symid.printable import percent
from symid.symbolic.oscillation import phase_constants
from symid.symbolic.parametric import ParametricLaw, pointwise
from symid.symbolic.printing import to_text

CONVERGED = Criterion("converged", "approximate", "The fit by prediction has converged.")
EXPLAINS = Criterion(
    "explained-share", "none", "The prediction explains most of the change beyond the noise."
)
WHITE = Criterion("lack-of-fit", "approximate", "The prediction leaves only noise.")
MISSING = Criterion("missing-term", "approximate", "The error of prediction asks for no further plain term.")
LIMITS = Criterion("shared-constants", "approximate", "The data agrees with the bounds of the constants.")
OMITTED = Criterion(
    "omitted-variables", "ambiguous", "Score tests on the prediction show no hidden field, source or drift."
)
RIVALS = Criterion("rival-terms", "ambiguous", "No other choice of terms predicts about as well.")
SETTLED = Criterion("settled-constants", "ambiguous", "The data settles every constant within half its size.")
SAMPLES = Criterion("rows", "ambiguous", "Many more samples are predicted than the law has numbers.")


def check_explains(is_lawless: bool, share: float) -> Check:
    """`share` is that of the change which is neither predicted nor noise."""
    objection = f"The best prediction leaves {percent(share or 1)} of the change unexplained."
    return EXPLAINS.result((is_lawless or share > LAWLESS_SHARE) and objection, effect=share)


def check_samples(samples: int, needed: float) -> Check:
    objection = f"Only {samples} samples are predicted, too few to test a law. Record more points or frames."
    return SAMPLES.result(samples < needed and objection)


def check_rivals(count: int, remedy: str) -> Check:
    """The `remedy` names the data that would tell them apart."""
    rivals = f"{count} other choice{'s' * (count > 1)} of terms predict{'s' * (count == 1)}"
    return RIVALS.result(count and f"{rivals} about as well. {remedy} would tell them apart.")


def check_settled(law: ParametricLaw, loose: np.ndarray, is_declared: bool, remedy: str) -> Check:
    """`loose` has the places of the loose constants. The `remedy` names what should be recorded."""
    # A phase depends on the origin, and may rightly be near zero.
    constants = [
        law.constants[p] for p in loose if law.constants[p] not in phase_constants(*law.rates.values())
    ]
    names = ", ".join(c.name if is_declared else law.term_text(c) for c in constants)
    objection = f"The data does not settle {names}: very different values predict as well."
    return SETTLED.result(names and f"{objection} Fix a constant, or record {remedy}.")


class RivalLaw(NamedTuple):
    """Another law with its values. Its odds against the best one are exp(-handicap / 2)."""

    law: ParametricLaw
    values: dict[sympy.Symbol, float]
    handicap: float


@dataclass(frozen=True, eq=False)
class Assessment:
    """A finished fit. Only a law that was searched for has rivals.

    The intervals also reach those of `other_fits` of the same law.
    """

    fit: PredictionFit
    is_declared: bool
    other_fits: Sequence[PredictionFit] = ()

    @property
    def law(self) -> ParametricLaw:
        return self.fit.law

    @property
    def values(self) -> dict[sympy.Symbol, float]:
        return self.fit.values

    @property
    def local_covariance(self) -> np.ndarray:
        return self.uncertainty.covariance

    @property
    def is_white(self) -> bool:
        return self.fit.last_step.variances.is_white

    @cached_property
    def _signal(self) -> np.ndarray:
        """For each variable, the variance in time at the inner places, in units of the noise's variance."""
        parts = [
            np.nanmean(
                np.ma.masked_invalid(s.values[..., s.is_inner]).var(axis=0, ddof=1).filled(np.nan), axis=1
            )
            / s.noise**2
            for s in self.fit.segments
        ]
        return np.average(parts, axis=0, weights=[len(segment.times) for segment in self.fit.segments])

    @property
    def unexplained(self) -> float:
        """The root-mean-square share of the change that is neither predicted nor noise."""
        return self._share_of_change(self.fit.last_step.variances)

    def _share_of_change(self, variances: ResidualVariances) -> float:
        change = np.maximum(self._signal - variances.total + variances.structured, np.finfo(float).tiny)
        return float(np.sqrt(np.max(variances.structured / np.maximum(change, variances.structured))))

    @cached_property
    def open_loop_share(self) -> float:
        """The same share if the first state is not fitted to later frames, where it could absorb the error.

        That is so for a rough law without diffusion, whose detail between the places never decays. Between
        few probes, a search may pick any law whose state is slow to decay. There the state is fitted to the
        first quarter of the frames, as one frame cannot show its detail.
        """
        fit = self.fit
        is_lasting = all(o.in_time == 1 and o.in_space == 1 for o in orders_of_law(fit.law).values())
        is_picked = not self.is_declared and all(s.place_count < FEW for s in fit.segments)
        is_lasting &= not self.is_white
        if not (is_picked or is_lasting) or any(s.basis.size <= s.place_count for s in fit.segments):
            return self.unexplained
        unseen = [
            s.with_inner_samples_before(s.times[1 if is_lasting else 1 + len(s.times) // 4])
            for s in fit.segments
        ]
        with suppress(Diverged, np.linalg.LinAlgError), np.errstate(all="ignore"):
            start = replace(first_iterate(fit.law, fit.values, unseen), weights=fit.weights)
            start.choose_substeps()
            predictions = start.step(moves_constants=False).predictions
            return self._share_of_change(residual_variances(fit.segments, predictions))
        return self.unexplained

    @property
    def skill(self) -> float:
        """The error over that of a straight line between the outer probes, less the probes' offsets."""
        errors = []
        for s in self.fit.segments:
            share = (s.places[0] - s.places[0][0]) / (np.ptp(s.places[0]) or 1.0)
            line = s.denoised[..., :1] * (1 - share) + s.denoised[..., -1:] * share
            errors.append(
                np.nanmean(np.nanvar((s.values - line)[..., s.is_inner], axis=0), axis=1) / s.noise**2
            )
        return float(np.sqrt(np.max(self.fit.last_step.variances.total / np.mean(errors, axis=0))))

    @property
    def correlation(self) -> float:
        """Between the samples and their prediction."""
        return float(np.sqrt(np.min(np.maximum(1 - self.fit.last_step.variances.total / self._signal, 0))))

    @cached_property
    def absent(self) -> list[Term]:
        """The plain terms that the equations of measured fields lack."""
        terms = [
            term for term in transport_terms(self.fit.law.scope) if term.field not in self.fit.law.hidden
        ]
        return absent_terms(self.fit.models[0].law, terms)

    @cached_property
    def omissions(self) -> Omissions | None:
        """None for a rough law, which omits something anyway, and for one whose responses overflow."""
        with np.errstate(all="ignore"), suppress(Diverged):
            return score_omissions(self.fit, self.absent) if self.is_white else None
        return None

    @cached_property
    def missing(self) -> list[Term]:
        """The plain terms that the data asks for most. A search has added those to a rough law already."""
        if not self.omissions:
            is_asked = self.is_declared and self.absent and self.unexplained < LAWLESS_SHARE
            with np.errstate(all="ignore"):
                return [
                    term
                    for added, _ in (
                        helpful_terms(self.fit, self.absent, len(self.absent))[:1] if is_asked else ()
                    )
                    for term in added
                ]
        chances = self.omissions.terms
        return sorted((term for term, p in chances.items() if p < TEST_LEVEL), key=chances.__getitem__)[:1]

    @property
    def is_exact(self) -> bool:
        """Whether nothing but noise is seen to be left."""
        return bool(self.omissions and min(self.omissions.causes.values()) >= TEST_LEVEL and not self.missing)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """Unless a Laplacian was declared, the interval of its coefficient covers each axis on its own."""
        law, uncertainty = self.fit.law, uncertainty_of(self.fit, not self.is_exact)
        reach = np.zeros(len(law.constants))
        for term, (size, _) in () if self.is_declared else self.bounds.items():
            part = pointwise(term.expression, law.scope)
            reach += [
                size / 2 * (part in law.slopes(c)[term.field].as_ordered_terms()) for c in law.constants
            ]
        return uncertainty._replace(
            covariance=uncertainty.covariance + np.diag(reach / DEVIATIONS_FOR_95) ** 2
        )

    @property
    def is_converged(self) -> bool:
        """Along a ridge that only noise tilts, there is no point to converge to."""
        return self.fit.is_converged or (self.is_white and self.uncertainty.is_noise_dominated)

    @cached_property
    def equally_good(self) -> list[Alternative]:
        """Other constants that predict as well. Only hidden fields make such ridges likely."""
        others = [Alternative(f.iterate.values, uncertainty_of(f, False).covariance) for f in self.other_fits]
        return others + (equally_good(self.fit, self.uncertainty.covariance) if self.fit.law.hidden else [])

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the constants. Along a ridge, each interval reaches the farthest value that predicts as well."""
        local, values = self.uncertainty.covariance, self.fit.iterate.values
        reach = np.max([0 * values, *(np.abs(other.values - values) for other in self.equally_good)], axis=0)
        return local + np.diag(np.maximum((reach / DEVIATIONS_FOR_95) ** 2 - np.diag(local), 0))

    @cached_property
    def signed(self) -> set[sympy.Symbol]:
        """The loose coefficients whose term the prediction needs, so that zero is ruled out."""
        law, loose = self.fit.law, loose_constants(self.fit.iterate.values, self.uncertainty.covariance)
        constants = (
            set() if self.uncertainty.is_noise_dominated else {law.constants[place] for place in loose}
        )
        coefficients = constants & {*law.coefficients}
        return (constants - coefficients) | {
            c for c in coefficients if is_supported(self.fit, c, STRONG_EVIDENCE)[0]
        }

    @cached_property
    def rivals(self) -> list[RivalLaw]:
        """The laws that have another plain term in the place of one of this law's, and predict as well."""
        if self.is_declared or not self.omissions:
            return []
        regression, law, values = self.omissions.regression, self.fit.law, self.fit.iterate.values
        scale, rivals = regression.best_offsets(regression.constants)[1], []
        least = regression.gram[0] @ regression.solve(regression.constants, scale)
        for constant in law.coefficients:
            place = law.constants.index(constant)
            others = np.delete(regression.constants, place).tolist()
            gram = regression.shifted_gram(regression.constants[place], -values[place])
            for term, column in zip(self.absent, regression.extras, strict=False):
                coefficients = regression.solve([*others, column], scale, gram)
                handicap = (
                    gram[0] @ coefficients
                    - least
                    + cost_of(1, term.order)
                    - cost_of(1, law.order_of(constant))
                )
                if handicap < STRONG_EVIDENCE:
                    rival, (added,) = with_terms(law, [term])
                    moved = dict(zip(law.constants, values + coefficients[regression.constants], strict=True))
                    rivals.append(
                        RivalLaw(rival, moved | {constant: 0.0, added: coefficients[column]}, handicap)
                    )
        return sorted(rivals, key=lambda rival: rival.handicap)

    @cached_property
    def bounds(self) -> dict[Term, tuple[float, float]]:
        """For each absent term, the largest coefficient that the data allows at 95%, and its share then."""
        if not self.omissions:
            return {}
        regression, bounds = self.omissions.regression, {}
        scale = regression.best_offsets(regression.constants)[1]
        for term, column in zip(self.absent, regression.extras, strict=False):
            free = [column, *regression.constants]
            variance = inverse_of(regression.information(regression.gram, free, scale)[1])[0, 0]
            size = abs(regression.solve(free, scale)[column]) + DEVIATIONS_FOR_95 * np.sqrt(variance)
            bounds[term] = (
                size,
                size * share_of(self.fit, {term.field: pointwise(term.expression, self.fit.law.scope)}),
            )
        return bounds

    def _limit_check(self) -> Check:
        regression, law = self.fit.regression, self.fit.law
        free = self.fit.free_columns(regression)
        held = [
            c.name
            for c, column in zip(law.constants, regression.constants, strict=True)
            if column not in free
        ]
        conflict = regression.misfit(free, 0.0) - regression.misfit(regression.constants, 0.0)
        objection = f"The data asks for other coefficients than the bounds of {', '.join(held)} allow."
        return LIMITS.result(conflict > 2 * STRONG_EVIDENCE and objection)

    @cached_property
    def checks(self) -> list[Check]:
        fit, share = self.fit, self.unexplained
        samples = sum(np.isfinite(segment.values[1:, :, segment.is_inner]).sum() for segment in fit.segments)
        is_lawless = self.correlation**2 * samples < 2 * ROWS_PER_PARAMETER
        terms = ", ".join(to_text(term.expression, fit.law.scope) for term in self.missing)
        advice = terms and f" These terms outside the ansatz would help: {terms}."
        checks = [
            check_explains(is_lawless, max(share, self.open_loop_share)),
            WHITE.result(
                not self.is_white
                and f"The prediction misses {percent(share)} of the change, beyond the noise. The cause "
                f"may be another field, a source, an uneven medium, or errors of the probes.{advice}",
                effect=share,
            ),
            CONVERGED.result(not self.is_converged and "The fit by prediction did not converge."),
        ]
        if self.omissions:
            cause, chance = min(self.omissions.causes.items(), key=lambda pair: pair[1])
            loose = loose_constants(fit.iterate.values, self.covariance)
            checks += [
                MISSING.result(advice.strip()),
                self._limit_check(),
                check_settled(fit.law, loose, self.is_declared, "more places or a wider range"),
                OMITTED.result(chance < TEST_LEVEL and cause, chance),
                check_rivals(len(self.rivals), "Another run, or more probes,"),
            ]
        else:
            checks += [
                c.not_run("A graver check had failed.") for c in (MISSING, LIMITS, SETTLED, OMITTED, RIVALS)
            ]
        return [*checks, check_samples(samples, ROWS_PER_PARAMETER * (len(fit.law.constants) + 1))]
