"""The one estimator: alternate between choosing a law and weighing the data by that law's noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial

import numpy as np

from symid.ansatz.terms import Term
from symid.assembly.layout import Layout
from symid.assembly.survey import Survey
from symid.assembly.truncation import Truncation, truncations
from symid.regression.evidence import LEVEL_UNCERTAINTY, Evidence, Moments
from symid.regression.gram import Gram, least_squares
from symid.regression.posterior import solve
from symid.regression.selection import Candidates, Choice, Selector, directions_of
from symid.workflow.candidates import candidates_of

# The first proposal nearly always stands.
MAX_ROUNDS = 4
# Overlapping windows make about this many rows, per axis, worth one independent row.
ROWS_PER_INDEPENDENT_ROW = 1.5
# A residual that is not noise is counted as this many independent errors. With a term's cost near 14,
# a term must then remove about a third of it.
SYSTEMATIC_ERRORS = 40
# Of a residual under this share of the left side, a term must remove this many times as much.
NUMERICAL_SHARE, NUMERICAL_CAUTION = 0.02, 8.0
# This share of what a crude model of the noise may get wrong is taken to be systematic.
CRUDE_SHARE = 0.25
# No term is admitted for less than about this share of the left side: solvers are seldom better.
RESOLUTION = 5e-4
# Gram matrices square the rounding error, which leaves this share of the largest term.
ROUNDING = 3e-7
# Prior spread of a truncation error's coefficient: 0 for measurements and spectral solvers, 1 for plain
# stencils.
TRUNCATION_SPREAD = 0.5
# Measurements have no such error, and high-order solvers little: any must earn this much chi-square.
TRUNCATION_SCALES, TRUNCATION_COST = (0.0, 0.03, 1.0), 6.0
# The fit has absorbed whatever part of a systematic error lies along its terms, so that part is unseen.
# Intervals take it to be half as large as the part that is seen.
UNSEEN_ERROR = SYSTEMATIC_ERRORS / 4
# Solvers take many steps a frame, so Euler's error is allowed no more than this share of the left side.
EULER_SHARE = 2.5e-3
# Laws whose noise differs by less than this factor share a weighing. Beyond it a crude rescaling is better
# than none.
ALIKE_NOISE = 2.0
# With more noise than this share of its spread, the rate blurs any bend of a transformation of it.
NOISIEST_RATE = 0.15
# A law's residual, with all the noise that its terms bring, stays under this share of the left side's signal.
NOISIEST_LAW = 0.85
# The error of the time stencil itself is estimated from one frequency, so it may be this many times larger.
TIME_ERROR_MARGIN = 3.0


@dataclass(frozen=True)
class Estimate:
    """A Gram, weighed by a pilot law with the terms of `choice`. Its last columns are the `truncations`.

    `least_excess` is what a free spline left, once a formula has taken its place: the formula's projection
    errs as much.
    """

    survey: Survey
    layout: Layout
    candidates: Candidates
    gram: Gram
    pilot: np.ndarray
    choice: Choice
    truncations: tuple[Truncation, ...] = ()
    is_weighed: bool = False
    least_excess: float = 0.0

    def padded(self, vectors: np.ndarray) -> np.ndarray:
        missing = len(self.gram.data) - len(vectors)
        return np.concatenate([vectors, np.zeros((missing, *vectors.shape[1:]))])

    @cached_property
    def lhs(self) -> np.ndarray:
        return np.eye(len(self.gram.data))[self.layout.lhs].sum(axis=0)

    @cached_property
    def independent_rows(self) -> float:
        windowed = sum(axis.width > 0 for axis in self.survey.plans[0].axes)
        return max(self.gram.rows / ROWS_PER_INDEPENDENT_ROW**windowed, 1.0)

    @cached_property
    def noise_allowance(self) -> float:
        """Chance and the uncertain level let the residual reach this multiple of the noise's expected one."""
        return self.survey.doubt * (1 + 2 * LEVEL_UNCERTAINTY + 4 * np.sqrt(2 / self.independent_rows))

    def excess(self, coefficients: np.ndarray) -> float:
        """The part of the squared residual that noise cannot be."""
        return max(
            self.gram.residual(coefficients) - self.noise_allowance * self.gram.noise_residual(coefficients),
            0,
        )

    @cached_property
    def _moments(self) -> Moments:
        is_instrument = self.lhs == 0
        if self.gram.noise.any():
            # A function of the left side shares all of its noise.
            for term, curve in self.layout.curves.items():
                if self.layout.terms[term].transforms_lhs:
                    own = [
                        atom.column for atom in self.layout.atoms if atom.term == term and any(atom.exponents)
                    ]
                    is_instrument[[*own, *range(curve.start, curve.start + curve.basis.size)]] = False
        pilot = self.padded(self.pilot)
        # A law cannot bring more noise than its residual holds. A rough curve seems to, and would excuse
        # anything.
        seen = self.noise_allowance * self.gram.residual(pilot) / (self.gram.noise_residual(pilot) or np.inf)
        return Moments(
            self.gram,
            np.flatnonzero(is_instrument),
            pilot,
            self.independent_rows,
            min(self.survey.doubt, seen),
        )

    @cached_property
    def _spreads(self) -> np.ndarray:
        spreads = np.zeros(len(self.gram.data))
        for column, truncation in enumerate(self.truncations, start=self.layout.size):
            spreads[column] = TRUNCATION_SPREAD
            if truncation.accuracy == 1 and self.gram.data[column, column] > 0:
                size = np.sqrt(self.gram.residual(self.lhs) / self.gram.data[column, column])
                spreads[column] = min(1.0, EULER_SHARE * size)
        return spreads

    @cached_property
    def signal(self) -> float:
        """The left side's sum of squares, less its noise."""
        return self.gram.residual(self.lhs) - self.gram.noise_residual(self.lhs)

    @cached_property
    def time_error(self) -> float:
        """The squared error of the time stencil, which matters where few frames keep its accuracy low."""
        halves = [c for c, error in enumerate(self.truncations, self.layout.size) if error.accuracy == 1]
        if not halves or self.signal <= 0:
            return 0.0
        # Euler's error is (frequency * step / 2) times the left side.
        phase = 2 * np.sqrt(min(self.excess(np.eye(len(self.lhs))[halves].sum(axis=0)) / self.signal, 1))
        accuracy = min(plan.axes[0].accuracy for plan in self.survey.plans)
        share = phase**accuracy * factorial(accuracy // 2) ** 2 / factorial(accuracy + 1)
        return float((TIME_ERROR_MARGIN * share) ** 2 * self.signal)

    @cached_property
    def unresolved(self) -> list[float]:
        """For each axis, how far fourth-order stencils differ from the best ones: the grid's own error."""
        errors = [0.0] * len(self.survey.plans[0].axes)
        for column, error in enumerate(self.truncations, self.layout.size):
            errors[error.axis] += self.excess(np.eye(len(self.lhs))[column]) if error.accuracy == 4 else 0
        return errors

    def _systematic(self, excess: float, resolution: float) -> float:
        largest = np.max(self.padded(self.pilot) ** 2 * np.diag(self.gram.data))
        floor = resolution**2 * self.gram.residual(self.lhs) + ROUNDING**2 * largest
        if resolution:
            floor += sum(self.unresolved) + CRUDE_SHARE * (self.survey.doubt - 1) * self.gram.noise_residual(
                self.padded(self.pilot)
            )
        return (excess + floor + self.time_error) / SYSTEMATIC_ERRORS or 1.0

    def evidence(self, excess: float, resolution: float = RESOLUTION, truncated: float = 1.0) -> Evidence:
        """`truncated` scales the prior spread of the truncation errors."""
        systematic, pilot = self._systematic(excess, resolution), self.padded(self.pilot)
        evidence = self._moments.evidence(systematic, truncated * self._spreads)
        if not self.is_weighed:
            return evidence
        # A law that amplifies less noise scatters every moment less, which would look like a better fit.
        # Taking that trend out of the moments is the continuously updated estimator, to first order.
        slope = (
            self.gram.noise @ pilot / (self.gram.noise_residual(pilot) + systematic * self.independent_rows)
        )
        slope -= self.lhs * (slope @ pilot) / self.lhs.sum()
        return replace(evidence, matrix=evidence.matrix - np.outer(evidence.matrix @ pilot, slope))

    def selector(self, evidence: Evidence) -> Selector:
        def variance(coefficients: np.ndarray) -> float:
            padded = self.padded(coefficients)
            noise = min(self.gram.noise_residual(padded), self.gram.residual(padded))
            return noise / self.independent_rows + evidence.systematic

        def inflation(coefficients: np.ndarray) -> float:
            ratio = variance(coefficients) / variance(self.pilot)
            return max(ratio / ALIKE_NOISE, 1) if self.predicts(coefficients) else 1

        return Selector(evidence.matrix[:, : self.layout.size], self.candidates, inflation)

    def predicts(self, coefficients: np.ndarray) -> bool:
        """Huge coefficients on columns of pure noise hide any misfit in that noise. A law must do better."""
        left = self.gram.residual(self.padded(coefficients)) - self.gram.noise_residual(self.lhs)
        return left < NOISIEST_LAW * self.signal

    @cached_property
    def inside(self) -> tuple[np.ndarray, list[int]]:
        """The atoms, as a mask, and the curves that the ansatz allows."""
        is_open = [not (term.outside or self.is_unresolvable(term)) for term in self.layout.terms]
        atoms = np.array([is_open[atom.term] for atom in self.layout.atoms], dtype=bool)
        return atoms, [term for term in self.layout.curves if is_open[term]]

    def is_unresolvable(self, term: Term) -> bool:
        """A declared Phi0 stays the identity if the rate at a point, even smoothed, is largely noise."""
        if not term.transforms_lhs:
            return False
        rate = term.parts[0].arguments[0]
        _, gain = self.survey.blocks[0].block.leaf(rate, smooth=True)
        noise = np.sqrt(gain) * self.survey.noise_std(rate.field)
        return bool(noise > NOISIEST_RATE * np.std(self.survey.sample(rate)))

    def coefficients(self, evidence: Evidence, choice: Choice) -> np.ndarray:
        """The best coefficients for a choice, with those of the truncation errors."""
        vectors, fixed = (
            self.padded(directions_of(self.candidates, choice)),
            self.padded(self.candidates.fixed),
        )
        roughness = [self.candidates.curves[key].roughness[:count] for key, count in choice.curves.items()]
        theta = solve(
            evidence.matrix @ vectors, evidence.matrix @ fixed, [np.zeros(len(choice.atoms)), *roughness]
        ).mean
        return evidence.completed(fixed + vectors @ theta)

    @cached_property
    def _selection(self) -> tuple[Choice, Evidence]:
        # The scale of the systematic error must come from below: taken from a poor choice, it would excuse
        # it.
        evidence, (atoms, curves) = self.evidence(UNSEEN_ERROR * self.least_excess), self.inside
        # Before the first weighing, free curves would mostly fit truncation errors that are not modelled yet.
        curves = curves if self.is_weighed else []
        choice = self.selector(evidence).best(atoms, curves, start=self.choice.atoms)
        for _ in range(MAX_ROUNDS):
            excess = self.excess(self.coefficients(evidence, choice))
            # A small error is numerical. It sits at a few sharp places, where a false term easily mimics most
            # of it.
            is_numerical = excess < NUMERICAL_SHARE**2 * self.signal
            excess *= NUMERICAL_CAUTION if is_numerical else 1
            if self._systematic(excess, RESOLUTION) <= 2 * evidence.systematic:
                break
            stricter = self.evidence(excess)
            sparser = self.selector(stricter).best(atoms, self.inside[1], start=choice.atoms)
            if choice.curves and (sparser.atoms, set(sparser.curves)) == (choice.atoms, set(choice.curves)):
                # The terms stand. Their curves keep their detail, which would otherwise dwindle round by
                # round.
                break
            choice, evidence, is_settled = sparser, stricter, sparser == choice or not is_numerical
            if is_settled:
                break
        return choice, evidence

    @property
    def proposal(self) -> Choice:
        """The best choice under this weighing."""
        return self._selection[0]

    @property
    def selecting(self) -> Evidence:
        """The evidence by which terms are chosen."""
        return self._selection[1]

    @cached_property
    def chosen(self) -> np.ndarray:
        return self.coefficients(self.selecting, self.choice)

    @cached_property
    def weighing(self) -> Evidence:
        """The evidence for coefficients.

        It has no floor, and allows as much truncation error as the data shows.
        """
        excess = self.excess(self.chosen)

        def implausibility(scale: float) -> float:
            evidence = self.evidence(excess, 0, scale)
            misfit = self.selector(evidence).scored(self.choice.atoms, self.choice.curves).misfit
            return misfit + evidence.occam + TRUNCATION_COST * (scale > 0)

        return self.evidence(UNSEEN_ERROR * excess, 0, min(TRUNCATION_SCALES, key=implausibility))

    @property
    def systematic_misfit(self) -> float:
        """The most misfit that the systematic error of the choice can cause."""
        return self.excess(self.chosen) / self.selecting.systematic

    @cached_property
    def own_score(self) -> float:
        """A misfit far below what the noise must leave is a fault of the weighing, and earns no credit."""
        own = self.selector(self.selecting).scored(self.choice.atoms, self.choice.curves)
        freedom = max(len(self.selecting.matrix) - len(own.atoms) - sum(own.curves.values()), 0)
        noise = self.gram.noise_residual(self.chosen) / self.independent_rows
        least = (freedom - 2 * np.sqrt(2 * freedom)) * noise / (noise + self.selecting.systematic)
        return own.score + max(least - own.misfit, 0)

    @cached_property
    def clarity(self) -> float:
        """By how many deviations the law is better than none."""
        law = self.selector(self.selecting).scored(self.choice.atoms, self.choice.curves)
        return float(np.sqrt(max(self.selecting.misfit(self.padded(self.candidates.fixed)) - law.misfit, 0)))


def first_estimate(survey: Survey, layout: Layout) -> Estimate:
    """With no law yet to follow the noise through, the rows are taken to be alike."""
    gram = survey.gram(layout.features, layout.weights, None)
    candidates = candidates_of(layout, gram)
    # Least squares would bend a declared Phi0 so as to hide the left side's noise.
    is_right = [not term.transforms_lhs for term in layout.terms]
    curves = [curve.directions for term, curve in candidates.curves.items() if is_right[term]]
    free = np.hstack([candidates.atoms[:, [is_right[atom.term] for atom in layout.atoms]], *curves])
    estimate = Estimate(
        survey, layout, candidates, gram, least_squares(gram.data, layout.fixed, free)[0], Choice()
    )
    scatter = gram.data * gram.noise_residual(estimate.pilot) / estimate.independent_rows
    return replace(estimate, gram=replace(gram, scatter=scatter))


def reweighed(estimate: Estimate, choice: Choice) -> Estimate:
    """The same data, weighed by the noise of this choice."""
    survey, layout = estimate.survey, estimate.layout
    pilot = estimate.coefficients(estimate.selecting, choice)[: layout.size]
    errors = truncations(layout, pilot, survey)
    features = layout.features + [error.feature for error in errors]
    gram = survey.gram(features, layout.weights, np.concatenate([pilot, np.zeros(len(errors))]))
    return replace(
        estimate, gram=gram, pilot=pilot, choice=choice, truncations=tuple(errors), is_weighed=True
    )


def refined(estimate: Estimate) -> Estimate:
    """Reweigh until a law is the best under its own noise.

    Of laws that point to each other, the better stands.
    """
    tried: list[Estimate] = []
    for _ in range(MAX_ROUNDS):
        estimate = reweighed(estimate, estimate.proposal)
        tried.append(estimate)
        choices = [other.choice for other in tried]
        if estimate.proposal in choices:
            tried = tried[choices.index(estimate.proposal) :]
            break
    if tried[-1].choice.curves and tried[-1].gram.noise.any():
        # A rough curve can bend the weighing in its own favour, so the best law without one gets a hearing
        # too.
        sparse = estimate.selector(estimate.selecting).best(estimate.inside[0], [], estimate.choice.atoms)
        tried.append(reweighed(estimate, sparse))
    if len(tried) == 1:
        return tried[0]
    return min(
        tried,
        key=lambda other: (other.choice != Choice() and not other.predicts(other.chosen), other.own_score),
    )


def on_all_data(estimate: Estimate) -> Estimate:
    """Add the tiles that were not needed for planning."""
    features = estimate.layout.features + [error.feature for error in estimate.truncations]
    gram = sum(
        estimate.survey.waiting_grams(features, estimate.layout.weights, estimate.padded(estimate.pilot)),
        estimate.gram,
    )
    if gram is estimate.gram:
        return estimate
    estimate = replace(estimate, gram=gram)
    return replace(estimate, choice=estimate.proposal)
