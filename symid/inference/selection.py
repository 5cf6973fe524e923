"""The search for the best support: atoms compete as a subset, and each curve may instead be left free."""

from collections.abc import Callable, Mapping
from heapq import nsmallest

import numpy as np

from symid.inference.choices import DOMINANCE, FEW_PARAMETERS, MANY_PARAMETERS
from symid.inference.prior import Prior, Support
from symid.inference.projection import gram_schmidt
from symid.inference.subsets import MAX_TERMS, Subset, SubsetSearch
from symid.operators.least_squares import scaled_lstsq
from symid.operators.orthogonal import orthonormal

# A curve is worth a search of its own once it wins back this share of its cost with the terms as they are.
PROMISING_SHARE = 0.6
# So many curves are tried in each turn, and so many subsets of each size are judged by their own noise.
CURVE_TRIALS, FINALISTS = 3, 2


class Selector:
    """Minimises misfit plus cost, where the misfit of c is |matrix @ c|**2 / inflation(c).

    The matrix was whitened for one law. `inflation` says how much more another amplifies the noise. The
    search ignores it, and the best subsets of each size are then judged with it.
    """

    def __init__(self, matrix: np.ndarray, prior: Prior, inflation: Callable[[np.ndarray], float]) -> None:
        self.matrix, self.prior, self.inflation = matrix, prior, inflation
        self._atoms, self._target = matrix @ prior.atoms, matrix @ prior.fixed

    def search(self, curves: Mapping[int, int]) -> SubsetSearch:
        forced = self.matrix @ self.prior.directions(Support((), curves))
        return SubsetSearch(self._atoms, self._target, self.prior.costs, forced)

    def allowed_beside(self, curves: Mapping[int, int], allowed: np.ndarray) -> np.ndarray:
        allowed = allowed.copy()
        allowed[[atom for key in curves for atom in self.prior.curves[key].atoms]] = False
        return allowed

    def scored(self, atoms: Subset, curves: Mapping[int, int]) -> Support:
        vectors = self.prior.directions(Support(atoms, curves))
        design = self.matrix @ vectors
        theta = -scaled_lstsq(design, self._target)
        residual, coefficients = self._target + design @ theta, self.prior.fixed + vectors @ theta
        misfit = float(residual @ residual) / self.inflation(coefficients)
        return Support(atoms, curves, misfit + self.prior.cost_of(Support(atoms, curves)), misfit)

    def _best_sparse(self, allowed: np.ndarray, start: Subset) -> Support:
        settled = self.prior.settled
        search, allowed = self.search(settled), self.allowed_beside(settled, allowed)
        start = tuple(atom for atom in start if allowed[atom])
        best = search.best(allowed, [start])
        finalists = {best, start}
        for size in range(1, min(len(best), MANY_PARAMETERS) + 1):
            finalists.update(
                nsmallest(FINALISTS, (s for s in search.seen if len(s) == size), key=search.score)
            )
        return min(
            (self.scored(atoms, settled) for atoms in sorted(finalists)), key=lambda support: support.score
        )

    def best_short(self, allowed: np.ndarray) -> Support:
        """The best support of a few atoms, among all subsets of that size of the cheapest atoms.

        Terms that balance each other, as transport and reaction do in a steady plume, explain nothing
        until all of them are there, so no search that adds one at a time finds them.
        """
        settled = self.prior.settled
        subsets = self.search(settled).best_of_size(self.allowed_beside(settled, allowed), FEW_PARAMETERS)
        return min((self.scored(atoms, settled) for atoms in subsets), key=lambda support: support.score)

    def best_count(self, key: int, support: Support) -> tuple[int, float]:
        """How many directions of a curve pay for themselves beside `support`, and what they gain."""
        curve = self.prior.curves[key]
        basis = orthonormal(self.matrix @ self.prior.directions(support))
        added = gram_schmidt(np.hstack([basis, self.matrix @ curve.directions]))[:, basis.shape[1] :]
        total = np.cumsum((self._target @ added) ** 2)
        worth = total - curve.cost_of(np.arange(1, len(total) + 1))
        # A free curve is more than the polynomial that its smoothest directions make.
        worth[: min(int(np.sum(curve.roughness == 0)), len(worth) - 1)] = -np.inf
        return int(np.argmax(worth)) + 1, float(total[np.argmax(worth)])

    def _promising(self, curves: list[int], support: Support) -> list[int]:
        """Curves that gain much as things are, or whose powers are already used to mimic a bend."""
        promise = {}
        for key in (key for key in curves if key not in support.curves):
            curve, (count, gain) = self.prior.curves[key], self.best_count(key, support)
            powers = list(set(curve.atoms) & set(support.atoms))
            promise[key] = (gain + self.prior.costs[powers].sum()) / curve.cost_of(count)
        return sorted(
            (key for key in promise if promise[key] > PROMISING_SHARE), key=lambda key: -promise[key]
        )[:CURVE_TRIALS]

    def _with_curve(self, key: int, support: Support, allowed: np.ndarray) -> Support:
        curve = self.prior.curves[key]
        generous = {**support.curves, key: len(curve.roughness)}
        allowed = self.allowed_beside(generous, allowed)
        search, atoms = self.search(generous), tuple(atom for atom in support.atoms if allowed[atom])
        # A black box that keeps its length beside the curve hides no short law that is worth a new search.
        atoms = search.polish(atoms, allowed) if len(support.atoms) == MAX_TERMS else atoms
        atoms = search.best(allowed, [atoms]) if len(atoms) < MAX_TERMS else atoms
        curves = dict(support.curves)
        for other in [key, *self.prior.free_curves(support)]:
            rest = {k: n for k, n in curves.items() if k != other}
            curves[other] = self.best_count(other, Support(atoms, rest))[0]
        return self.scored(self.search(curves).polish(atoms, allowed), curves)

    def best(self, allowed: np.ndarray, curves: list[int], start: Subset = ()) -> Support:
        """The best support among the `allowed` atoms and the given curves."""
        support = self._best_sparse(allowed, start)
        while True:
            trials = [self._with_curve(key, support, allowed) for key in self._promising(curves, support)]
            for key in self.prior.free_curves(support):
                fewer = {other: count for other, count in support.curves.items() if other != key}
                atoms = self.search(fewer).polish(support.atoms, self.allowed_beside(fewer, allowed))
                trials.append(self.scored(atoms, fewer))
            best = min([support, *trials], key=lambda trial: trial.score)
            if best.score >= support.score:
                return support
            # Curves that leave a black box, and much of its misfit, only patch a poor fit. So would more.
            is_black_box = len(best.atoms) == MAX_TERMS and len(self.prior.free_curves(best)) >= CURVE_TRIALS
            if is_black_box and DOMINANCE * best.misfit > support.misfit:
                return best
            support = best
