"""Finds the subset S of columns that minimises |target + columns[:, S] @ theta|**2 + costs[S].sum()."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from symid.inference.projection import project_out
from symid.operators.orthogonal import RANK_TOLERANCE, SPANNED, orthonormal

Subset = tuple[int, ...]

# Wide enough to try nearly every pair, which matters when two large terms almost cancel.
BEAM_WIDTH = 48
# Up to this many terms may be needed together before any of them pays.
PATIENCE = 5
# An equation with more terms than this is a black box, not a law.
MAX_TERMS = 24
# Projected tables that a search keeps: enough for a subset's neighbours, and a few dozen megabytes at most.
REMEMBERED = 200
# So many columns have 90,000 subsets of four, which take a tenth of a second.
ENUMERATED_COLUMNS = 40


def _misfits_with_one_more(
    misfits: np.ndarray | float, lengths: np.ndarray, overlaps: np.ndarray, is_usable: np.ndarray
) -> np.ndarray:
    """Infinite for a column that is not usable. `overlaps` are the columns' products with the residual."""
    return np.where(is_usable, np.maximum(misfits - overlaps**2 / np.where(is_usable, lengths, 1), 0), np.inf)


class SubsetSearch:
    """Searches what is left of the columns after projecting out `forced`. `seen` keeps every misfit."""

    def __init__(
        self, columns: np.ndarray, target: np.ndarray, costs: np.ndarray, forced: np.ndarray
    ) -> None:
        norms = np.linalg.norm(columns, axis=0)
        table = np.column_stack([columns / np.where(norms > 0, norms, 1), target])
        self._table = np.asarray(np.linalg.qr(project_out(forced, table), mode="r"))
        self.costs, self._cost_list = costs, costs.tolist()
        self._remainders: dict[Subset, np.ndarray] = {(): self._table}
        self.seen: dict[Subset, float] = {}

    def _remainder(self, subset: Subset) -> np.ndarray:
        """The table with the subset projected out, by Gram-Schmidt.

        Neighbouring subsets share their beginnings.
        """
        if subset not in self._remainders:
            rest = self._remainder(subset[:-1])
            column = rest[:, subset[-1]]
            length = column @ column
            if len(self._remainders) > REMEMBERED:
                self._remainders = {(): self._table}
            self._remainders[subset] = (
                rest - column[:, None] * (column @ rest / length) if length > SPANNED else rest
            )
        return self._remainders[subset]

    def misfit(self, subset: Subset) -> float:
        if subset not in self.seen:
            self.seen[subset] = float(np.sum(self._remainder(subset)[:, -1] ** 2))
        return self.seen[subset]

    def score(self, subset: Subset) -> float:
        return self.misfit(subset) + sum(map(self._cost_list.__getitem__, subset))

    def _products(self, subset: Subset) -> tuple[np.ndarray, np.ndarray]:
        """Of each column of the subset's remainder: its squared length, and its product with the residual."""
        rest = self._remainder(subset)
        return np.einsum("mn,mn->n", rest, rest), rest[:, -1] @ rest

    def gains(self, subset: Subset) -> np.ndarray:
        """How much each further column would lower the misfit."""
        lengths, overlaps = (products[:-1] for products in self._products(subset))
        after = _misfits_with_one_more(self.misfit(subset), lengths, overlaps, lengths > SPANNED)
        return np.maximum(self.misfit(subset) - after, 0)

    def explore(self, allowed: np.ndarray, depth: int | None = None) -> Subset:
        """Beam search to subsets of size `depth`, or until no larger one can be better."""
        beam: list[Subset] = [()]
        table, spent = self._table[:, :-1], np.zeros(1)
        # For each subset of the beam: an orthonormal basis, the residual, and what is left of each column.
        bases, residuals = np.zeros((1, 0, len(table))), self._table[None, :, -1]
        lengths = np.sum(table**2, axis=0)[None] * allowed
        best: Subset = ()
        reach = orthonormal(self._table[:, :-1][:, allowed])
        lowest, floor = self.score(best), self.misfit(()) - float(np.sum((self._table[:, -1] @ reach) ** 2))
        least_costs = np.cumsum(np.sort(self.costs[allowed]))[: depth or MAX_TERMS]
        for size, cheapest in enumerate(least_costs, start=1):
            if depth is None and (floor + cheapest > lowest or size > len(best) + PATIENCE):
                break
            # Lengths that are kept by subtraction have only the digits of a Gram matrix.
            left = np.sum(residuals**2, axis=1, keepdims=True)
            misfits = _misfits_with_one_more(left, lengths, residuals @ table, lengths > RANK_TOLERANCE)
            scores = misfits + spent[:, None] + self.costs
            flat_scores = scores.ravel()
            count = min(BEAM_WIDTH * size, scores.size)
            leaders = np.flatnonzero(flat_scores <= np.partition(flat_scores, count - 1)[count - 1])
            children: dict[Subset, tuple[int, int]] = {}
            for flat in leaders[np.argsort(flat_scores[leaders], kind="stable")].tolist():
                parent, column = divmod(flat, scores.shape[1])
                if len(children) == BEAM_WIDTH or scores[parent, column] == np.inf:
                    break
                children.setdefault(tuple(sorted((*beam[parent], column))), (parent, column))
            if not children:
                break
            beam, (parents, columns) = list(children), np.array(list(children.values())).T
            bases, residuals, added = bases[parents], residuals[parents], table.T[columns, None]
            for _ in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal.
                added = added - added @ bases.swapaxes(1, 2) @ bases
            added /= np.linalg.norm(added, axis=2, keepdims=True)
            bases, units = np.concatenate([bases, added], axis=1), added[:, 0]
            residuals -= units * np.sum(units * residuals, axis=1, keepdims=True)
            lengths, spent = lengths[parents] - (units @ table) ** 2, spent[parents] + self.costs[columns]
            misfits = np.sum(residuals**2, axis=1)
            self.seen.update(zip(beam, misfits.tolist(), strict=True))
            if misfits[0] + spent[0] < lowest:
                best, lowest = beam[0], misfits[0] + spent[0]
        return best

    def best_of_size(self, allowed: np.ndarray, size: int) -> list[Subset]:
        """The subsets of this size with the least misfits, among all that the cheapest columns make."""
        places = np.flatnonzero(allowed & self._table[:, :-1].any(axis=0))
        places = np.sort(places[np.argsort(self.costs[places], kind="stable")[:ENUMERATED_COLUMNS]])
        columns = self._table[:, places]
        gram = columns.T @ columns + RANK_TOLERANCE * np.eye(len(places))
        subsets = np.array(list(combinations(range(len(places)), min(size, len(places)))), dtype=int)
        products = (self._table[:, -1] @ columns)[subsets, None]
        gains = products * np.linalg.solve(gram[subsets[:, :, None], subsets[:, None]], products)
        return list(map(tuple, places[subsets[np.argsort(-gains.sum(axis=(1, 2)))[:BEAM_WIDTH]]].tolist()))

    def _backward(self, allowed: np.ndarray) -> Subset:
        """Drop columns one by one from an independent set of the cheapest, and keep the best stage."""
        by_cost = np.flatnonzero(allowed)[np.argsort(self.costs[allowed], kind="stable")]
        order = by_cost[: len(self._table) - 1]
        # Independence with room to spare, since the inverse below squares the condition number.
        lengths = np.abs(np.diag(np.linalg.qr(self._table[:, order], mode="r")))
        members = order[lengths**2 > np.sqrt(SPANNED)]
        inverse = np.linalg.pinv(self._table[:, members])
        theta, covariance = inverse @ self._table[:, -1], inverse @ inverse.T
        alive = np.ones(len(members), bool)
        best, change, lowest = tuple(sorted(members.tolist())), 0.0, 0.0
        for _ in members:
            variances = np.maximum(np.diag(covariance), np.finfo(float).eps)
            changes = np.where(alive, theta**2 / variances - self.costs[members], np.inf)
            worst = int(np.argmin(changes))
            pivot = covariance[:, worst] / variances[worst]
            theta, covariance = theta - pivot * theta[worst], covariance - np.outer(pivot, covariance[worst])
            alive[worst], change = False, change + changes[worst]
            if change < lowest or alive.sum() >= MAX_TERMS:
                best, lowest = tuple(sorted(members[alive].tolist())), change
        return best

    def _independent(self, subset: Subset) -> Subset:
        """The cheapest of these columns that span them all."""
        kept: Subset = ()
        for column in sorted(subset, key=self._cost_list.__getitem__):
            kept += (column,) * bool(np.sum(self._remainder(kept)[:, column] ** 2) > SPANNED)
        return tuple(column for column in subset if column in kept)

    def polish(self, subset: Subset, allowed: np.ndarray, longest: int = MAX_TERMS) -> Subset:
        """Add, drop or swap one column at a time while that lowers the score."""
        subset = self._independent(subset)
        while True:
            bases = [subset, *(subset[:i] + subset[i + 1 :] for i in range(len(subset)))]
            # To drop a column gives back the table's part along that column's vector of the dual basis.
            basis, triangle = np.linalg.qr(self._table[:, subset])
            dual = np.linalg.solve(triangle, basis.T)
            dual = np.vstack([np.zeros(len(basis)), dual / np.linalg.norm(dual, axis=1, keepdims=True)])
            parts, (lengths, overlaps) = dual @ self._table, self._products(subset)
            lengths, overlaps = lengths + parts**2, overlaps + parts * parts[:, -1:]
            left, lengths = lengths[:, -1:], lengths[:, :-1]
            misfits = _misfits_with_one_more(left, lengths, overlaps[:, :-1], allowed & (lengths > SPANNED))
            columns, neighbours = np.argmin(misfits + self.costs, axis=1).tolist(), []
            for base, misfit, column, after in zip(
                bases, left.ravel().tolist(), columns, misfits, strict=True
            ):
                self.seen.setdefault(base, misfit)
                neighbours.append(base)
                if after[column] < np.inf and len(base) < longest and column not in base:
                    neighbours.append(tuple(sorted((*base, column))))
                    self.seen.setdefault(neighbours[-1], float(after[column]))
            best = min(neighbours, key=self.score)
            if best == subset:
                return subset
            subset = best

    def best(self, allowed: np.ndarray, starts: Iterable[Subset] = ()) -> Subset:
        """Polish the best of beam search, backward elimination and the `starts`. The minimum is local."""
        subsets = [self.explore(allowed), self._backward(allowed), *starts]
        return self.polish(min(subsets, key=self.score), allowed)
