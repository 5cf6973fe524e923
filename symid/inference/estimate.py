"""One step of iterated GMM: the law that one set of moments supports, and its coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.inference.choices import (
    ALIKE_NOISE,
    CLEAR_CURVE,
    DISCRETISATION_SHARE,
    FORBIDDING_COST,
    MAX_ROUNDS,
    NUMERICAL_SHARE,
    PLAIN_ORDER,
    TEST_LEVEL,
    UNSEEN_DISCREPANCY,
)
from symid.inference.dictionary import Dictionary
from symid.inference.gmm import WhitenedMoments, largest_misfit, least_squares
from symid.inference.moments import Moments
from symid.inference.nuisance import Scales, likeliest_scales
from symid.inference.penalised import penalised_fit
from symid.inference.prior import Prior, Support, complexity_of, prior_of
from symid.inference.selection import Selector
from symid.inference.subsets import Subset
from symid.inference.ties import parts_of_tie, untied
from symid.operators.least_squares import scaled_lstsq


@dataclass(frozen=True)
class Estimate:
    """A support, fitted to moments whose pilot had it. `proposal` is the best support under their weights.

    `least_lack_of_fit` is what a free spline left, once a formula has taken its place: the formula's
    projection errs as much. `replaces_ill_posed` says that the prior bars a better, ill-posed law.
    """

    moments: Moments
    prior: Prior
    support: Support = Support()
    least_lack_of_fit: float = 0.0
    replaces_ill_posed: bool = False

    @staticmethod
    def first(moments: Moments) -> "Estimate":
        """Make the first step of GMM: least squares on all terms is the pilot, and all rows weigh alike."""
        dictionary, gram = moments.dictionary, moments.gram
        prior = prior_of(dictionary, gram)
        # Least squares would bend a declared Phi0 so as to hide the left side's noise.
        is_right = [not term.transforms_lhs for term in dictionary.terms]
        curves = [curve.directions for term, curve in prior.curves.items() if is_right[term]]
        free = np.hstack([prior.atoms[:, [is_right[atom.term] for atom in dictionary.atoms]], *curves])
        pilot = least_squares(gram.data, dictionary.fixed, free)
        covariance = gram.data * gram.noise_residual(pilot) / moments.effective_rows
        return Estimate(replace(moments, gram=replace(gram, covariance=covariance), pilot=pilot), prior)

    @property
    def dictionary(self) -> Dictionary:
        return self.moments.dictionary

    def pilot_for(self, support: Support) -> np.ndarray:
        """The coefficients under which a source should weigh the moments for this support."""
        return self.fitted(self.for_selection, support)[: self.dictionary.size]

    def with_moments(self, moments: Moments, support: Support) -> "Estimate":
        return replace(self, moments=moments, support=support)

    def selector(self, whitened: WhitenedMoments) -> Selector:
        """A search under this misfit, which it rescales for laws that amplify noise more than the pilot."""
        moments = self.moments

        def variance(coefficients: np.ndarray) -> float:
            padded = moments.padded(coefficients)
            noise = min(moments.gram.noise_residual(padded), moments.gram.residual(padded))
            return noise / moments.effective_rows + whitened.discrepancy

        def inflation(coefficients: np.ndarray) -> float:
            ratio = variance(coefficients) / variance(moments.pilot)
            return max(ratio / ALIKE_NOISE, 1) if moments.predicts(coefficients) else 1

        return Selector(whitened.matrix[:, : self.dictionary.size], self.prior, inflation)

    def fitted(self, whitened: WhitenedMoments, support: Support) -> np.ndarray:
        """The best coefficients for a support, with those of the nuisance columns."""
        vectors, fixed = map(self.moments.padded, (self.prior.directions(support), self.prior.fixed))
        roughness = [self.prior.curves[key].roughness[:count] for key, count in support.curves.items()]
        groups = [np.zeros(len(support.atoms)), *roughness]
        theta = penalised_fit(whitened.matrix @ vectors, whitened.matrix @ fixed, groups).mean
        return whitened.completed(fixed + vectors @ theta)

    @cached_property
    def _selection(self) -> tuple[Support, WhitenedMoments]:
        moments, dictionary = self.moments, self.dictionary
        atoms, curves = dictionary.selectable_atoms, dictionary.selectable_curves
        # The discrepancy is approached from below: taken from a poor law, it would excuse that.
        whitened = moments.whitened(UNSEEN_DISCREPANCY * self.least_lack_of_fit)
        # Before the first weighing, free curves would mostly fit truncation errors that are not modelled yet.
        best = self.selector(whitened).best(atoms, curves if moments.is_weighed else [], self.support.atoms)
        for _ in range(MAX_ROUNDS):
            lack_of_fit = moments.lack_of_fit(self.fitted(whitened, best))
            is_numerical = lack_of_fit < NUMERICAL_SHARE**2 * moments.signal
            lack_of_fit *= UNSEEN_DISCREPANCY if is_numerical else 1
            if moments.discrepancy(lack_of_fit) <= 2 * whitened.discrepancy:
                break
            stricter = moments.whitened(lack_of_fit)
            sparser = self.selector(stricter).best(atoms, curves, best.atoms)
            if best.curves and (sparser.atoms, set(sparser.curves)) == (best.atoms, set(best.curves)):
                # The terms stand. Their curves keep their detail, which would dwindle round by round.
                break
            best, whitened, is_settled = sparser, stricter, sparser == best or not is_numerical
            if is_settled:
                break
        if self.dictionary.library.declared:
            return best, whitened
        best, whitened = self._without_solver_errors(self._without_faint_curves(best, whitened), whitened)
        for tie, parts in self.broken_ties(best, whitened).items():
            best = self.selector(whitened).scored(untied(best.atoms, tie, parts), best.curves)
        return best, whitened

    def broken_ties(self, support: Support, whitened: WhitenedMoments) -> dict[int, dict[int, float]]:
        """The atoms whose summands clearly have coefficients of their own, each with those summands."""

        def misfit(atoms: Subset) -> float:
            return self.selector(whitened).scored(atoms, support.curves).misfit

        return {
            tie: parts
            for tie in support.atoms
            if (parts := parts_of_tie(self.dictionary, tie))
            and misfit(support.atoms) - misfit(untied(support.atoms, tie, parts))
            > largest_misfit(len(parts) - 1, TEST_LEVEL)
        }

    def without(self, atoms: list[int]) -> "Estimate":
        """Bar these atoms in the prior."""
        costs = self.prior.costs.copy()
        costs[atoms] = FORBIDDING_COST
        return replace(self, prior=replace(self.prior, costs=costs))

    def without_curves(self, whitened: WhitenedMoments, start: Support) -> Support:
        """The best support that has no free curve."""
        return self.selector(whitened).best(self.dictionary.selectable_atoms, [], start.atoms)

    def nearest_support(self, whitened: WhitenedMoments) -> Support:
        """The best support near this one and with its curves, under another misfit."""
        selector, curves = self.selector(whitened), self.support.curves
        allowed = selector.allowed_beside(curves, self.dictionary.selectable_atoms)
        return Support(selector.search(curves).polish(self.support.atoms, allowed), curves)

    def _without_faint_curves(self, support: Support, whitened: WhitenedMoments) -> Support:
        if not (free := self.prior.free_curves(support)):
            return support
        sparse = self.without_curves(whitened, support)
        is_hinted = any(self.dictionary.atoms[atom].term in free for atom in sparse.atoms)
        gain = sparse.misfit - support.misfit
        cost = support.score - sparse.score + gain
        return support if is_hinted or gain > CLEAR_CURVE * cost else sparse

    def _without_solver_errors(
        self, support: Support, whitened: WhitenedMoments
    ) -> tuple[Support, WhitenedMoments]:
        """Drop small terms of high order that may mimic a solver's error, of which noise hides the rest."""
        moments, coefficients = self.moments, self.fitted(whitened, support)
        columns = [atom.column for atom in self.dictionary.atoms]
        is_small = coefficients**2 * np.diag(moments.gram.data) < NUMERICAL_SHARE**2 * moments.signal
        plain = {
            atom
            for atom in support.atoms
            if not is_small[columns[atom]]
            or complexity_of(self.dictionary.pieces_of(columns[atom])) <= PLAIN_ORDER
        }
        hidden = (moments.noise_allowance - 1) * moments.gram.noise_residual(coefficients)
        if not hidden or len(plain) == len(support.atoms):
            return support, whitened
        stricter = moments.whitened(min(hidden, DISCRETISATION_SHARE**2 * moments.signal))
        selector, present = self.selector(stricter), np.isin(np.arange(len(columns)), support.atoms)
        atoms = tuple(sorted(plain.union(selector.search(support.curves).polish(support.atoms, present))))
        if atoms == support.atoms or stricter.discrepancy < whitened.discrepancy:
            return support, whitened
        return selector.scored(atoms, support.curves), stricter

    @property
    def proposal(self) -> Support:
        return self._selection[0]

    @property
    def for_selection(self) -> WhitenedMoments:
        """The misfit by which terms are chosen."""
        return self._selection[1]

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self.fitted(self.for_selection, self.support)

    @cached_property
    def lack_of_fit(self) -> float:
        return self.moments.lack_of_fit(self.coefficients)

    @cached_property
    def scored(self) -> Support:
        """The support with its misfit and score."""
        return self.selector(self.for_selection).scored(self.support.atoms, self.support.curves)

    def deviance(self, whitened: WhitenedMoments, support: Support, scales: Scales) -> float:
        """-2 ln of the marginal likelihood of a support with the nuisance blocks that `scales` admits.

        It is infinite if a block of variances comes out negative. The blocks' own costs are left out.
        """
        moments = self.moments
        for block in moments.nuisance:
            is_tested = block.is_positive and scales.get(block.name)
            if is_tested and self.fitted(whitened, support)[moments.columns_of(block).start] < 0:
                return np.inf
        return self.selector(whitened).scored(support.atoms, support.curves).score + whitened.occam

    @cached_property
    def nuisance_scales(self) -> Scales:
        """The scales of the highest marginal likelihood, for the blocks that have a choice."""
        blocks = [block for block in self.moments.nuisance if block.choices]

        def deviance(scales: Scales) -> float:
            whitened = self.moments.whitened(self.lack_of_fit, 0, scales)
            cost = sum(block.cost for block in blocks if scales[block.name])
            return self.deviance(whitened, self.support, scales) + cost

        choices = {block.name: block.choices for block in blocks}
        return likeliest_scales(deviance, choices, [dict.fromkeys(choices, 0.0)])

    def selection_under(self, scales: Scales) -> WhitenedMoments:
        """The misfit for selection, with these scales of the nuisance blocks."""
        return self.moments.whitened_with(self.for_selection.discrepancy, scales)

    def estimation_under(self, scales: Scales) -> WhitenedMoments:
        """The misfit for coefficients and intervals, with these scales of the nuisance blocks."""
        errors = self.lack_of_fit + self.moments.discretisation.certain
        return self.moments.whitened(UNSEEN_DISCREPANCY * errors, 0, scales)

    @cached_property
    def for_estimation(self) -> WhitenedMoments:
        """The misfit for coefficients and intervals: no floor, and only the nuisance that the data shows."""
        return self.estimation_under(self.nuisance_scales)

    @cached_property
    def noise_variance(self) -> float:
        """What the law's noise adds to each moment, on the scale of the discrepancy."""
        return self.moments.gram.noise_residual(self.coefficients) / self.moments.effective_rows

    @cached_property
    def z_score(self) -> float:
        """By how many deviations the law is better than none."""
        without = self.for_selection.misfit(self.moments.padded(self.prior.fixed))
        return float(np.sqrt(max(without - self.scored.misfit, 0)))

    @cached_property
    def atom_sizes(self) -> dict[int, float]:
        """For each atom of the support, the sum of squares of what it adds to the law."""
        moments, directions = self.moments, self.moments.padded(self.prior.directions(self.support))
        right = self.coefficients - moments.padded(self.prior.fixed)
        theta = scaled_lstsq(directions, right)
        sizes = theta**2 * moments.gram.sizes(directions)
        return dict(zip(self.support.atoms, sizes.tolist(), strict=False))

    def small_atoms(self, share: float) -> list[int]:
        """The atoms of the support that make less than this share of the left side."""
        return [atom for atom, size in self.atom_sizes.items() if size < share**2 * self.moments.signal]

    @property
    def kept_terms(self) -> set[int]:
        return {*(self.dictionary.atoms[atom].term for atom in self.support.atoms), *self.support.curves}

    @cached_property
    def updated_score(self) -> float:
        """The continuously updated GMM objective plus the prior's cost, by which reweighted supports compare.

        See Hansen, Heaton and Yaron, J. Bus. Econ. Stat. 14, 262 (1996).
        A misfit far below what the noise must leave is a fault of the weights, and earns no credit.
        """
        scored, whitened, noise = self.scored, self.for_selection, self.noise_variance
        freedom = max(len(whitened.matrix) - scored.size, 0)
        least = (freedom - 2 * np.sqrt(2 * freedom)) * noise / (noise + whitened.discrepancy)
        return scored.score + max(least - scored.misfit, 0)
