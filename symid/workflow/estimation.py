"""The one estimator: alternate between choosing a law and weighing the data by that law's noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.assembly.layout import Layout
from symid.assembly.survey import Survey
from symid.assembly.truncation import COMMON_ACCURACIES, Truncation, truncations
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
# No term is admitted for less than about this share of the left side: solvers are seldom better.
RESOLUTION = 5e-4
# Gram matrices square the rounding error, which leaves this share of the largest term.
ROUNDING = 3e-7
# Prior spread of a truncation error's coefficient: 0 for measurements and spectral solvers, 1 for plain stencils.
TRUNCATION_SPREAD = 0.5
# Measurements have no such error, and high-order solvers little: any must earn this much chi-square.
TRUNCATION_SCALES, TRUNCATION_COST = (0.0, 0.03, 1.0), 6.0
# The fit has absorbed whatever part of a systematic error lies along its terms, so that part is unseen.
# Intervals take it to be half as large as the part that is seen.
UNSEEN_ERROR = SYSTEMATIC_ERRORS / 4
# Solvers take many steps a frame, so Euler's error is allowed no more than this share of the left side.
EULER_SHARE = 2.5e-3
# Laws whose noise differs by less than this factor share a weighing. Beyond it a crude rescaling is better than none.
ALIKE_NOISE = 2.0
# A law's residual, with all the noise that its terms bring, stays under this share of the left side's signal.
NOISIEST_LAW = 0.85
# Stencils are changed when their truncation error is there at this many deviations, with a coefficient near 1.
STENCIL_EVIDENCE, STENCIL_TOLERANCE = 4.0, 0.25


@dataclass(frozen=True)
class Estimate:
    """A Gram, weighed by a pilot law with the terms of `choice`. Its last columns are the `truncations`."""

    survey: Survey
    layout: Layout
    candidates: Candidates
    gram: Gram
    pilot: np.ndarray
    choice: Choice
    truncations: tuple[Truncation, ...] = ()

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
        return 1 + 2 * LEVEL_UNCERTAINTY + 4 * np.sqrt(2 / self.independent_rows)

    def excess(self, coefficients: np.ndarray) -> float:
        """The part of the squared residual that noise cannot be."""
        return max(
            self.gram.residual(coefficients) - self.noise_allowance * self.gram.noise_residual(coefficients),
            0,
        )

    @cached_property
    def _moments(self) -> Moments:
        return Moments(
            self.gram, np.flatnonzero(self.lhs == 0), self.padded(self.pilot), self.independent_rows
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

    def _systematic(self, excess: float, resolution: float) -> float:
        largest = np.max(self.padded(self.pilot) ** 2 * np.diag(self.gram.data))
        floor = resolution**2 * self.gram.residual(self.lhs) + ROUNDING**2 * largest
        return (excess + floor) / SYSTEMATIC_ERRORS or 1.0

    def evidence(self, excess: float, resolution: float = RESOLUTION, truncated: float = 1.0) -> Evidence:
        """`truncated` scales the prior spread of the truncation errors."""
        systematic, pilot = self._systematic(excess, resolution), self.padded(self.pilot)
        evidence = self._moments.evidence(systematic, truncated * self._spreads)
        if self.choice == Choice():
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
        noise = self.gram.noise_residual(self.lhs)
        left = self.gram.residual(self.padded(coefficients)) - noise
        return left < NOISIEST_LAW * (self.gram.residual(self.lhs) - noise)

    @cached_property
    def inside(self) -> tuple[np.ndarray, list[int]]:
        """The atoms, as a mask, and the curves that the ansatz allows."""
        terms = self.layout.terms
        atoms = np.array([not terms[atom.term].outside for atom in self.layout.atoms], dtype=bool)
        return atoms, [term for term in self.layout.curves if not terms[term].outside]

    def coefficients(self, evidence: Evidence, choice: Choice) -> np.ndarray:
        """The best coefficients for a choice, with those of the truncation errors."""
        vectors, fixed = self.padded(directions_of(self.candidates, choice)), self.padded(self.layout.fixed)
        theta = solve(evidence.matrix @ vectors, evidence.matrix @ fixed, [np.zeros(vectors.shape[1])]).mean
        return evidence.completed(fixed + vectors @ theta)

    @cached_property
    def _selection(self) -> tuple[Choice, Evidence]:
        # The scale of the systematic error must come from below: taken from a poor choice, it would excuse it.
        evidence = self.evidence(0)
        choice = self.selector(evidence).best(*self.inside, start=self.choice.atoms)
        excess = self.excess(self.coefficients(evidence, choice))
        if self._systematic(excess, RESOLUTION) > 2 * evidence.systematic:
            evidence = self.evidence(excess)
            choice = self.selector(evidence).best(*self.inside, start=choice.atoms)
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
        """The evidence for coefficients. It has no floor, and allows as much truncation error as the data shows."""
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
        return self.selector(self.selecting).scored(self.choice.atoms, self.choice.curves).score

    def exact_stencils(self) -> dict[int, int]:
        """The space axes along which the data obeys a common low-order stencil, with its accuracy."""
        if not any(truncation.axis for truncation in self.truncations):
            return {}
        matrix = self.evidence(self.excess(self.chosen), 0, 0).matrix
        vectors = self.padded(directions_of(self.candidates, self.choice))
        kinds = [(truncation.axis, truncation.accuracy) for truncation in self.truncations]
        found: dict[int, int] = {}
        for accuracy in COMMON_ACCURACIES:
            tried = sorted({kind for kind in kinds if kind[0] == 0 or kind[1] == accuracy})
            errors = np.zeros((len(vectors), len(tried)))
            errors[self.layout.size :] = [[kind == other for other in tried] for kind in kinds]
            design = matrix @ np.hstack([vectors, errors])
            fitted = solve(design, matrix @ self.padded(self.layout.fixed), [np.zeros(design.shape[1])])
            for place, (axis, _) in enumerate(tried, start=vectors.shape[1]):
                size, spread = fitted.mean[place], np.sqrt(fitted.covariance[place, place])
                if (
                    axis
                    and size > STENCIL_EVIDENCE * spread
                    and abs(size - 1) < STENCIL_TOLERANCE + 2 * spread
                ):
                    found.setdefault(axis, accuracy)
        return found


def first_estimate(survey: Survey, layout: Layout) -> Estimate:
    """With no law yet to follow the noise through, the rows are taken to be alike."""
    gram = survey.gram(layout.features, layout.weights, None)
    candidates = candidates_of(layout, gram)
    free = np.hstack([candidates.atoms, *(curve.directions for curve in candidates.curves.values())])
    estimate = Estimate(
        survey, layout, candidates, gram, least_squares(gram.data, layout.fixed, free)[0], Choice()
    )
    scatter = gram.data * gram.noise_residual(estimate.pilot) / estimate.independent_rows
    return replace(estimate, gram=replace(gram, scatter=scatter))


def _reweighed(estimate: Estimate) -> Estimate:
    survey, layout = estimate.survey, estimate.layout
    pilot = estimate.coefficients(estimate.selecting, estimate.proposal)[: layout.size]
    errors = truncations(layout, pilot, survey)
    features = layout.features + [error.feature for error in errors]
    gram = survey.gram(features, layout.weights, np.concatenate([pilot, np.zeros(len(errors))]))
    return replace(estimate, gram=gram, pilot=pilot, choice=estimate.proposal, truncations=tuple(errors))


def refined(estimate: Estimate) -> Estimate:
    """Reweigh until a law is the best under its own noise. Of laws that point to each other, the better stands."""
    tried: list[Estimate] = []
    for _ in range(MAX_ROUNDS):
        estimate = _reweighed(estimate)
        tried.append(estimate)
        terms = [(other.choice.atoms, set(other.choice.curves)) for other in tried]
        proposed = (estimate.proposal.atoms, set(estimate.proposal.curves))
        if proposed == terms[-1]:
            return estimate
        if proposed in terms:
            tried = tried[terms.index(proposed) :]
            break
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
