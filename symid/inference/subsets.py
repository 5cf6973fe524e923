"""Finds the subset S of columns that minimises |target + columns[:, S] @ theta|**2 + costs[S].sum()."""

from collections.abc import Iterable

import numpy as np

from symid.inference.projection import project_out
from symid.operators.orthogonal import SPANNED, orthonormal

Subset = tuple[int, ...]

# Wide enough to try nearly every pair, which matters when two large terms almost cancel.
BEAM_WIDTH = 48
# Up to this many terms may be needed together before any of them pays.
PATIENCE = 5
# An equation with more terms than this is a black box, not a law.
MAX_TERMS = 24
# Projected tables that a search keeps: enough for a subset's neighbours, and a few dozen megabytes at most.
REMEMBERED = 200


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

    @staticmethod
    def _misfits_with_one_more(remainders: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(..., columns): infinite for a column that is not allowed, or adds nothing."""
        lengths = np.einsum("...mn,...mn->...n", remainders, remainders)
        overlaps = np.einsum("...mn,...m->...n", remainders, remainders[..., -1])[..., :-1]
        usable = allowed & (lengths[..., :-1] > SPANNED)
        gains = overlaps**2 / np.where(usable, lengths[..., :-1], 1)
        return np.where(usable, np.maximum(lengths[..., -1:] - gains, 0), np.inf)

    def gains(self, subset: Subset) -> np.ndarray:
        """How much each further column would lower the misfit."""
        after = self._misfits_with_one_more(self._remainder(subset), np.ones(len(self.costs), bool))
        return np.maximum(self.misfit(subset) - after, 0)

    def explore(self, allowed: np.ndarray, depth: int | None = None) -> Subset:
        """Beam search to subsets of size `depth`, or until no larger one can be better."""
        beam: list[Subset] = [()]
        remainders, spent = self._table[None], np.zeros(1)
        best: Subset = ()
        reach = orthonormal(self._table[:, :-1][:, allowed])
        lowest, floor = self.score(best), self.misfit(()) - float(np.sum((self._table[:, -1] @ reach) ** 2))
        least_costs = np.cumsum(np.sort(self.costs[allowed]))[: depth or MAX_TERMS]
        for size, cheapest in enumerate(least_costs, start=1):
            if depth is None and (floor + cheapest > lowest or size > len(best) + PATIENCE):
                break
            misfits = self._misfits_with_one_more(remainders, allowed)
            scores = misfits + spent[:, None] + self.costs
            children: dict[Subset, tuple[int, int]] = {}
            for flat in np.argsort(scores, axis=None, kind="stable")[: BEAM_WIDTH * size].tolist():
                parent, column = divmod(flat, scores.shape[1])
                if len(children) == BEAM_WIDTH or scores[parent, column] == np.inf:
                    break
                children.setdefault(tuple(sorted((*beam[parent], column))), (parent, column))
            if not children:
                break
            beam, (parents, columns) = list(children), np.array(list(children.values())).T
            self.seen.update(zip(beam, misfits[parents, columns].tolist(), strict=True))
            if scores[parents[0], columns[0]] < lowest:
                best, lowest = beam[0], scores[parents[0], columns[0]]
            added = remainders[parents, :, columns]
            added /= np.linalg.norm(added, axis=1, keepdims=True)
            remainders = remainders[parents]
            remainders -= added[:, :, None] * (added[:, None, :] @ remainders)
            spent = spent[parents] + self.costs[columns]
        return best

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

    def _remainders_near(self, subset: Subset, bases: list[Subset]) -> np.ndarray:
        """The remainders of the `bases`: the subset, and then the subset without each of its columns.

        To drop a column gives back the table's part along that column's vector of the dual basis.
        """
        basis, triangle = np.linalg.qr(self._table[:, subset])
        if len(subset) > len(triangle) or np.any(np.diag(triangle) ** 2 <= SPANNED):
            return np.stack([self._remainder(base) for base in bases])
        dual = np.linalg.solve(triangle, basis.T)
        dual = np.vstack([np.zeros(len(basis)), dual / np.linalg.norm(dual, axis=1, keepdims=True)])
        return self._remainder(subset) + dual[:, :, None] * (dual @ self._table)[:, None, :]

    def polish(self, subset: Subset, allowed: np.ndarray, longest: int = MAX_TERMS) -> Subset:
        """Add, drop or swap one column at a time while that lowers the score."""
        while True:
            bases = [subset, *(subset[:i] + subset[i + 1 :] for i in range(len(subset)))]
            remainders = self._remainders_near(subset, bases)
            misfits = self._misfits_with_one_more(remainders, allowed)
            columns, neighbours = np.argmin(misfits + self.costs, axis=1).tolist(), []
            for base, rest, column, after in zip(bases, remainders[:, :, -1], columns, misfits, strict=True):
                self.seen.setdefault(base, float(rest @ rest))
                neighbours.append(base)
                if after[column] < np.inf and len(base) < longest:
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
