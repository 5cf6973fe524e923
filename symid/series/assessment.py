"""What speaks for and against a law that was fitted to a series: its checks, rivals and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import sympy
from scipy.special import chdtrc

from symid.inference.choices import (
    COMMON_DEGREE,
    DEVIATIONS_FOR_95,
    DISCRETISATION_SHARE,
    MISFIT_LEVEL,
    NUMERICAL_ERROR,
    RESOLUTION,
    RIVAL_LEVEL,
    ROUGH_SHARE,
    ROWS_PER_PARAMETER,
    SIGNIFICANT,
    STRONG_EVIDENCE,
)
from symid.inference.projection import project_out
from symid.inference.verdict import Check, Criterion
from symid.operators.orthogonal import RANK_TOLERANCE
from symid.prediction import selection
from symid.prediction.assessment import (
    CONVERGED,
    LIMITS,
    MISSING,
    WHITE,
    RivalLaw,
    check_explains,
    check_rivals,
    check_samples,
    check_settled,
)
from symid.prediction.regression import loose_constants
from symid.prediction.uncertainty import Alternative
from symid.printable import percent
from symid.series.fitting import MEMORY, SeriesFit
from symid.series.terms import TermLibrary
from symid.series.writing import Writer
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.printing import to_text
from symid.symbolic.scope import TIME

FAINT = Criterion("signal-to-noise", "ambiguous", "No plain term of any weight could hide in the noise.")
TAYLOR = Criterion("taylor-series", "ambiguous", "The law is no mere Taylor series along one path.")
STRUCTURE = Criterion("j-test", "ambiguous", "The errors of prediction have no structure.")
OPTIMA = Criterion("other-optima", "ambiguous", "No other values of the constants predict as well.")


class Absent(NamedTuple):
    """A plain term that a law lacks, with the `estimate` of its coefficient and the `error` of that.

    `size` is the share of the rate that it makes for a coefficient of 1, and `novelty` that which the law's
    own terms cannot imitate.
    """

    term: selection.Term
    estimate: float
    error: float
    size: float
    novelty: float


@dataclass(frozen=True, eq=False)
class SeriesAssessment:
    """A finished `fit` of a `law`. Only one that was searched for has `rivals`.

    `other_fits` are of the same law from other starts.
    """

    law: ParametricLaw
    fit: SeriesFit
    is_declared: bool
    rivals: Sequence[RivalLaw] = ()
    other_fits: Sequence[SeriesFit] = ()

    signed: ClassVar[tuple] = ()

    @cached_property
    def values(self) -> dict[sympy.Symbol, float]:
        return dict(zip(self.law.constants, self.fit.iterate.values.tolist(), strict=True))

    @cached_property
    def _memory_chance(self) -> float:
        gains = self.fit.regression.memory_gains
        return min(float(chdtrc(MEMORY, gains.max())) * len(gains), 1.0)

    @cached_property
    def _is_numerical(self) -> np.ndarray:
        """(variables,): whether its errors are as small as a solver's."""
        return self.fit.regression.log_variances < 2 * np.log(NUMERICAL_ERROR)

    @property
    def _has_memory(self) -> bool:
        return self._memory_chance < RIVAL_LEVEL

    @property
    def is_white(self) -> bool:
        """Whether the errors of prediction are noise of the samples, and independent."""
        return not (self.unexplained or self._has_memory or self._is_numerical.any())

    @cached_property
    def unexplained(self) -> float:
        """The share of the change that the law's own errors make, or else the noise's memory.

        Any smooth signal passes for noise with a memory, so only the white part of that is explained.
        """
        if (exact := self.fit.exact) is None:
            return self.fit.missed_share
        remembered = np.sqrt(np.exp(exact.log_variances) * -np.expm1(-exact.memory_gains / exact.counts))
        is_clear = (chdtrc(MEMORY, exact.memory_gains) < MISFIT_LEVEL) & (remembered > NUMERICAL_ERROR)
        return min(float(remembered.max(where=is_clear, initial=0)), 1.0)

    @property
    def is_adequate(self) -> bool:
        """Whether it leaves only noise, or no more than a solver does."""
        return not any(check.has_failed and check.status != "ambiguous" for check in self.checks)

    @property
    def correlation(self) -> float:
        """Between the samples and the fitted trajectory."""
        series = self.fit.series
        errors = np.nanstd(series.measured - self.fit.iterate.states[:, : len(series.orders)], axis=0)
        return float(np.sqrt(max(1 - np.max(errors / series.spreads) ** 2, 0)))

    @cached_property
    def _inflation(self) -> float:
        """Of every variance. Smooth errors may lie along the terms, and then no number of samples helps."""
        return (
            float(self.fit.regression.counts.max()) if self._has_memory or self._is_numerical.any() else 1.0
        )

    def _covariance_of(self, fit: SeriesFit) -> np.ndarray:
        spare = max(fit.regression.counts.sum() - len(fit.iterate.values), 1)
        return self._inflation * np.sum(fit.regression.innovations**2) / spare * fit.regression.inverse

    @cached_property
    def local_covariance(self) -> np.ndarray:
        return self._covariance_of(self.fit)

    @cached_property
    def equally_good(self) -> list[Alternative]:
        """The optima that predict as well by other rates. Mirror images, such as ±w, give the same rates."""
        rates, errors = self.fit.regression.linearisation.rates, np.sqrt(np.diag(self.local_covariance))
        return [
            Alternative(fit.iterate.values, self._covariance_of(fit))
            for fit in self.other_fits
            if fit.deviance < self.fit.deviance + STRONG_EVIDENCE
            and np.any(abs(fit.iterate.values - self.fit.iterate.values) > SIGNIFICANT * errors)
            and np.std(fit.regression.linearisation.rates - rates) > DISCRETISATION_SHARE * np.std(rates)
        ]

    @property
    def covariance(self) -> np.ndarray:
        return self.local_covariance

    @cached_property
    def absent(self) -> list[Absent]:
        """Every product up to cubic that the law does not hold, by the score test of adding it."""
        regression, series, absent = self.fit.regression, self.fit.series, []
        linearisation, library = regression.linearisation, TermLibrary(series)
        writer = Writer(series, self.law.scope)
        arguments = series.arguments(linearisation.iterate.stages)
        slopes = linearisation.dynamics.linearised(arguments, linearisation.iterate.values)[2]
        for place, (name, state) in enumerate(zip(series.variables, series.driven, strict=True)):
            terms = [term for term in library.polynomials(place) if len(term.factors) <= COMMON_DEGREE]
            values = np.stack([term.value(np, arguments) + 0 * arguments[0] for term in terms], axis=-1)
            columns = regression.covariance.whitened(linearisation.steps.weights[..., state] @ values)
            columns = project_out(regression.table[:, 1:], columns)
            flat = values.reshape(-1, len(terms))
            novel = project_out(slopes[place].reshape(-1, len(flat)).T, flat)
            sizes, novelties = (
                np.sqrt(np.mean(a**2, axis=0)) / series.rate_sizes[state] for a in (flat, novel)
            )
            for term, column, size, novelty in zip(terms, columns.T, sizes, novelties, strict=True):
                if novelty**2 > RANK_TOLERANCE * size**2:
                    written = selection.Term(
                        name, writer.term(term), len(term.factors), len(term.factors) < 2
                    )
                    estimate = column @ regression.innovations / (column @ column)
                    absent.append(
                        Absent(written, estimate, np.sqrt(self._inflation / (column @ column)), size, novelty)
                    )
        return absent

    @cached_property
    def bounds(self) -> Mapping[selection.Term, tuple[float, float]]:
        """For each absent term, the largest coefficient that the data allows at 95%, and its share then."""
        largest = (abs(absent.estimate) + DEVIATIONS_FOR_95 * absent.error for absent in self.absent)
        return {a.term: (bound, bound * a.size) for a, bound in zip(self.absent, largest, strict=True)}

    @cached_property
    def missing(self) -> list[selection.Term]:
        """The plain term outside a declared ansatz that the data asks for most, if it asks for one."""
        gains = [(a.estimate / a.error) ** 2 * self._inflation for a in self.absent if self.is_declared]
        is_asked = gains and len(gains) * chdtrc(1, max(gains)) < RIVAL_LEVEL
        is_worth_it = self.is_white or self.fit.missed_share > RESOLUTION
        return [self.absent[int(np.argmax(gains))].term] if is_asked and is_worth_it else []

    def _check_limits(self) -> Check:
        held = [
            c.name
            for c, value in self.values.items()
            if np.isclose(value, self.law.limits.get(c.name, ()), atol=0).any()
        ]
        table = self.fit.regression.table
        conflict = np.sum(self.fit.regression.innovations**2) - np.sum(
            project_out(table[:, 1:], table[:, 0]) ** 2
        )
        objection = f"The data asks for other constants than the bounds of {', '.join(held)} allow."
        return LIMITS.result(held and conflict > STRONG_EVIDENCE and objection)

    def _check_faint(self) -> Check:
        if self.is_declared or not self.absent:
            return FAINT.not_run("It applies only to the built-in ansatz.")
        worst = max(self.absent, key=lambda absent: absent.error * absent.novelty)
        share = SIGNIFICANT * worst.error * worst.novelty
        return FAINT.result(
            share > ROUGH_SHARE
            and f"A term such as {to_text(worst.term.expression, self.law.scope)} could hide in the noise, "
            f"and make {percent(share)} of the change of {worst.term.field}. More data would tell.",
            effect=share,
        )

    def _check_taylor(self) -> Check:
        """The record of one variable of first order is a single arc of its rate, unless a drive moves it.

        Any curve obeys some law in time, so only a periodic drive against a restoring term counts as one.
        """
        series, rates, time = self.fit.series, sympy.Tuple(*self.law.rates.values()), sympy.Symbol(TIME)
        calm = rates.replace(lambda node: node.func in (sympy.sin, sympy.cos) and node.has(time), lambda _: 1)
        is_driven = series.inputs.size or (rates.has(time) and not calm.has(time) and derivatives_in(calm))
        if self.is_declared or len(series.states) > 1 or is_driven or series.run_count > 1:
            return TAYLOR.not_run("It applies only to the built-in ansatz, on one run of one free variable.")
        freedom = "terms in time" if rates.has(time) else f"{len(self.values)} constants"
        return TAYLOR.result(
            (rates.has(time) or len(self.values) >= COMMON_DEGREE)
            and f"With {freedom}, many a formula follows one path of one variable. "
            "Add a run from another start, or declare the form that you expect, and compare."
        )

    @cached_property
    def checks(self) -> list[Check]:
        share, samples = self.fit.missed_share, int(self.fit.regression.counts.sum())
        terms = ", ".join(to_text(term.expression, self.law.scope) for term in self.missing)
        advice = terms and f" These terms outside the ansatz would help: {terms}."
        is_rough = share > DISCRETISATION_SHARE or (
            self._memory_chance < MISFIT_LEVEL and not self._is_numerical.all() and not share
        )
        is_uneven = share > RESOLUTION or (self._has_memory and not self._is_numerical.all())
        loose = loose_constants(self.fit.iterate.values, self.covariance)
        is_lawless = self.correlation**2 * samples < 2 * ROWS_PER_PARAMETER
        left = f"misses {percent(share)} of the change, beyond the noise" if share else "errs with a memory"
        return [
            check_explains(is_lawless or not any(self.law.rates.values()), self.unexplained),
            self._check_limits(),
            WHITE.result(
                is_rough
                and f"The prediction {left}. The cause may be a variable that was not measured, a random "
                f"force, or a slow sensor.{advice}",
                self._memory_chance,
                share,
            ),
            CONVERGED.result(self.fit.change > STRONG_EVIDENCE and "The fit by prediction did not converge."),
            MISSING.result(advice.strip()),
            STRUCTURE.result(
                is_uneven
                and "The errors of prediction have a faint structure, as a solver's loose tolerance or a "
                "weak term that the law lacks would leave. Another run would tell.",
                self._memory_chance,
                share,
            ),
            check_rivals(len(self.rivals), "A run from another initial state, or less noise,"),
            OPTIMA.result(
                self.equally_good
                and "Other values of the constants predict as well. The intervals reach them. Give bounds."
            ),
            check_settled(self.law, loose, self.is_declared, "a wider range"),
            self._check_faint(),
            self._check_taylor(),
            check_samples(samples, ROWS_PER_PARAMETER * (len(self.values) + 1)),
        ]
