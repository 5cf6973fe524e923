"""The right sides of one equation that are worth a fit, by a beam search on the linearised prediction.

A term with parameters is a group of columns for each point of its scan: its values, and its slopes by the
parameters, which make up for the scan's coarseness.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, combinations, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri

from symid.inference.choices import COMMON_DEGREE
from symid.series.sums import Equation, Summand, with_tangents
from symid.series.terms import Span, Term

Subset = tuple[int, ...]
# The deviance that misfits stand for.
Deviance = Callable[[np.ndarray], np.ndarray]

# The columns of a group: its values, and its slopes by at most two parameters.
WIDTH = 3
# The subsets that go on at each size: of polynomials alone, with a shape, and with parameters.
BEAM_WIDTHS = (32, 10, 14)
MOST_TERMS = 9
# With more constants inside its shapes, a right side can follow anything.
MOST_PARAMETERS = 4
# The search ends after so many sizes that bring nothing better.
PATIENCE = 3
# A unit column with less than this squared length beside a subset is spanned by it, up to rounding.
SPANNED = 1e-11
# The best so many subsets have each of their terms exchanged, in each of so many passes.
EXCHANGED, PASSES = 5, 2
# So many subsets of each size leave the scan's points, by so many steps of Gauss-Newton.
REFINED, REFINEMENTS = 4, 3
# So many columns are whitened at once, which keeps them in the processor's cache.
BATCH_COLUMNS = 400


class Groups(NamedTuple):
    """For each group its term and its coordinates, and the whitened `columns` (width, groups, rows)."""

    terms: list[Term]
    coordinates: list[tuple[float, ...]]
    columns: np.ndarray

    @staticmethod
    def of(terms: Sequence[Term], present: Equation, screening: "Screening") -> "Groups":
        """Those of the `present` summands come first. Slopes are for a step of the scan's spacing."""
        arguments, spans = screening.arguments, screening.spans
        scans = [(summand.term, np.array([summand.coordinates])) for summand in present]
        known = {summand.term for summand in present if not summand.coordinates}
        for term in (term for term in terms if term not in known):
            scans.append(
                (term, np.array(list(product(*(p.scan(spans[term.places[0]]) for p in term.parameters)))))
            )
        scans = [(term, points) for term, points in scans if len(points)]
        sizes = np.array([1 + points.shape[1] for _, points in scans for _ in points])
        groups, slopes = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
        columns, start, batch = np.zeros((sizes.max(), len(sizes), len(screening.target))), 0, []
        for number, (term, points) in enumerate(scans, 1):
            spacings = np.array([1, *(p.spacing for p in term.parameters)])[:, None, None]
            block = spacings * with_tangents(term, arguments, points, spans)
            batch += list(np.where(np.isfinite(block.sum()), block, 0).reshape(-1, *arguments.shape[1:]))
            if len(batch) > BATCH_COLUMNS or number == len(scans):
                places = slice(start, start := start + len(batch))
                columns[slopes[places], groups[places]] = screening.columns(
                    np.moveaxis(np.array(batch), 0, -1)
                ).T
                batch = []
        return Groups(
            [term for term, points in scans for _ in points],
            [tuple(point) for _, points in scans for point in points.tolist()],
            columns,
        )


class Screen:
    """Looks for subsets of groups that minimise deviance(|target - columns @ θ|²) plus their `costs`.

    It scales the groups' columns in place. `seen` keeps the misfit of every subset that was fitted.
    """

    def __init__(self, groups: Groups, target: np.ndarray, costs: np.ndarray, deviance: Deviance) -> None:
        self.groups, self.target, self.costs, self.deviance = groups, target, costs, deviance
        norms = np.linalg.norm(groups.columns[0], axis=1)
        self._norms = np.where(norms > 0, norms, 1)
        self._columns = np.divide(groups.columns, self._norms[:, None], out=groups.columns)
        self._gram = np.einsum("agr,bgr->abg", self._columns, self._columns)
        self._dots = self._columns @ target
        self._sizes = np.array([1 + len(point) for point in groups.coordinates])
        self._kinds = np.array([bool(t.shape) + bool(t.parameters) for t in groups.terms])
        self._firsts = np.flatnonzero(
            [a != b for a, b in zip([None, *groups.terms], groups.terms, strict=False)]
        )
        self._cross: dict[int, np.ndarray] = {}
        self._fits: dict[Subset, tuple[np.ndarray, np.ndarray]] = {}
        self._scores: dict[Subset, float] = {}
        self._keys = [Summand(term, 0, point).key for term, point in zip(*groups[:2], strict=True)]
        self.seen: dict[Subset, float] = {(): float(target @ target)}

    def _fit(self, subset: Subset) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the triangle R of a subset's columns, and their coefficients."""
        if subset not in self._fits:
            table = np.vstack([*(self._columns[: self._sizes[g], g] for g in subset), self.target])
            count = len(table) - 1
            ridge = np.sqrt(SPANNED) * np.eye(count + 1, count) / 100
            triangle = dgeqrf(np.hstack([table, ridge]).T, overwrite_a=True)[0][: count + 1]
            inverse = np.triu(dtrtri(triangle[:count, :count])[0])
            self._fits[subset] = inverse, inverse @ triangle[:count, -1]
            self.seen[subset] = float(triangle[-1, -1] ** 2)
        return self._fits[subset]

    def score(self, subset: Subset) -> float:
        if subset not in self._scores:
            if subset:
                self._fit(subset)
            self._scores[subset] = float(
                self.deviance(np.array(self.seen[subset])) + self.costs[list(subset)].sum()
            )
        return self._scores[subset]

    def _gains(self, subset: Subset) -> np.ndarray:
        """(groups,): by how much each would lower the misfit. Slopes count only within the scan's spacing."""
        gram, dots = self._gram.copy(), self._dots.copy()
        if subset:
            inverse, theta = self._fit(subset)
            cross = np.concatenate([self._cross[g] for g in subset])
            along = (inverse.T @ cross).reshape(len(cross), *dots.shape)
            gram -= np.einsum("kag,kbg->abg", along, along)
            dots -= (theta @ cross).reshape(dots.shape)
        solution, gains = np.zeros_like(dots), np.zeros_like(dots)
        for a in range(len(dots)):
            gram[a, a] = np.where(gram[a, a] > SPANNED * self._gram[a, a], gram[a, a], np.inf)
            shares = gram[a + 1 :, a] / gram[a, a]
            gram[a + 1 :, a + 1 :] -= shares[:, None] * gram[a, a + 1 :]
            dots[a + 1 :] -= shares * dots[a]
            gains[a] = dots[a] ** 2 / gram[a, a]
        for a in reversed(range(len(dots))):
            solution[a] = (dots[a] - np.sum(gram[a, a + 1 :] * solution[a + 1 :], axis=0)) / gram[a, a]
        is_near = (abs(solution[1:]) <= abs(solution[0])).all(axis=0)
        return np.where(is_near, gains.sum(axis=0), gains[0])

    def _extended(self, parents: Sequence[Subset]) -> list[Subset]:
        """The best subsets of one more group, for each kind of subset."""
        if new := sorted({g for parent in parents for g in parent} - self._cross.keys()):
            rows = np.vstack([self._columns[: self._sizes[g], g] for g in new])
            cross = rows @ self._columns.reshape(-1, len(self.target)).T
            self._cross.update(zip(new, np.split(cross, np.cumsum(self._sizes[new])[:-1]), strict=True))
        gains = np.array([self._gains(parent) for parent in parents])
        misfits = np.array([self.seen[parent] for parent in parents])[:, None]
        spent = np.array([self.costs[list(parent)].sum() for parent in parents])[:, None]
        scores = self.deviance(np.maximum(misfits - gains, SPANNED * misfits)) + spent + self.costs
        inner = np.array([np.sum(self._sizes[list(parent)] - 1) for parent in parents])[:, None]
        gains[inner + self._sizes - 1 > MOST_PARAMETERS] = 0
        # Of each term's scan, only the best point goes on.
        least = np.repeat(
            np.minimum.reduceat(scores, self._firsts, axis=1),
            np.diff([*self._firsts, len(self.costs)]),
            axis=1,
        )
        is_open = (scores == least) & (gains > 0)
        kinds = np.maximum([[self._kinds[list(parent)].max(initial=0)] for parent in parents], self._kinds)
        children: list[Subset] = []
        for kind, width in enumerate(BEAM_WIDTHS):
            places, chosen = np.argwhere(is_open & (kinds == kind)), dict[frozenset, Subset]()
            for parent, group in places[np.argsort(scores[tuple(places.T)])[: MOST_TERMS * width]].tolist():
                child = tuple(sorted((*parents[parent], group)))
                if len(chosen) < width and len(key := self._key(child)) == len(child):
                    chosen.setdefault(key, child)
            children += chosen.values()
        return children

    def _key(self, subset: Subset) -> frozenset:
        return frozenset(map(self._keys.__getitem__, subset))

    def ranked(self, subsets: Iterable[Subset]) -> list[Subset]:
        """From the best, and each set of terms once."""
        distinct: dict[frozenset, Subset] = {}
        for subset in sorted(subsets, key=self.score):
            distinct.setdefault(self._key(subset), subset)
        return list(distinct.values())

    def _eliminate(self, degree: int) -> None:
        """Drop one by one from all products up to a degree, which finds terms that pay only together."""
        terms = self.groups.terms
        subset = [g for g, term in enumerate(terms) if not term.shape and len(term.factors) <= degree]
        while 1 < len(subset) < len(self.target) // WIDTH:
            inverse, theta = self._fit(tuple(subset))
            if len(subset) > MOST_TERMS:
                del self.seen[tuple(subset)], self._fits[tuple(subset)]
            del subset[int(np.argmin(theta**2 / np.sum(inverse**2, axis=1)))]

    def search(self, present: Subset) -> list[Subset]:
        """Grow subsets from none, shrink them from all, and exchange terms of the best and the `present`."""
        beam: list[Subset] = [()]
        best: Subset = ()
        for size in range(1, min(MOST_TERMS, len(self.target) // (2 * WIDTH)) + 1):
            if size > len(best) + PATIENCE or not (beam := self._extended(beam)):
                break
            best = min(best, *beam, key=self.score)
        for degree in (COMMON_DEGREE - 1, COMMON_DEGREE):
            self._eliminate(degree)
        done: set[Subset] = set()
        for _ in range(PASSES):
            leaders = [present, *self.ranked(list(self.seen))[:EXCHANGED]]
            parents = {part for s in leaders for part in (s, *combinations(s, max(len(s) - 1, 0)))}
            parents |= {part for s in leaders[:2] for part in combinations(s, max(len(s) - 2, 0))}
            for size in {len(parent) for parent in parents - done}:
                alike = self.ranked(parent for parent in parents - done if len(parent) == size)
                self.ranked(self._extended(alike) if size < MOST_TERMS else ())
            done |= parents
        return self.ranked(list(self.seen))

    def equation(self, subset: Subset) -> Equation:
        """A subset with the numbers that the linearisation gives it."""
        numbers, summands = iter(self._fit(subset)[1].tolist() if subset else ()), []
        for group in subset:
            term, coefficient = self.groups.terms[group], next(numbers)
            coordinates = tuple(
                float(np.clip(z + p.spacing * np.clip(next(numbers) / (coefficient or 1), -1, 1), *p.limits))
                for p, z in zip(term.parameters, self.groups.coordinates[group], strict=True)
            )
            summands.append(Summand(term, coefficient / self._norms[group], coordinates))
        return tuple(summands)


class Screening(NamedTuple):
    """One equation's linearised prediction.

    Attributes:
        arguments: Those of the terms on the trajectory, with their `spans`.
        columns: From values (steps, stages, k) at the stages to whitened columns (rows, k).
        target: (rows,), what the right side must explain.
    """

    arguments: np.ndarray
    spans: Sequence[Span]
    columns: Callable[[np.ndarray], np.ndarray]
    target: np.ndarray
    cost: Callable[[Term], float]
    deviance: Deviance

    def _screen(self, terms: Sequence[Term], present: Equation) -> Screen:
        groups = Groups.of(terms, present, self)
        return Screen(groups, self.target, np.array(list(map(self.cost, groups.terms))), self.deviance)

    def ranked(self, terms: Sequence[Term], present: Equation) -> list[tuple[float, Equation]]:
        """The best right sides of each length that these terms make, by their scores."""
        screen, counts, scored = self._screen(terms, present), Counter[tuple[int, int]](), []
        for subset in screen.search(tuple(range(len(present)))):
            kind = len(subset), sum(len(screen.groups.coordinates[group]) for group in subset)
            counts[kind] += 1
            if counts[kind] <= REFINED:
                scored.append((screen.score(subset), screen.equation(subset)))
        moving = [equation for _, equation in scored if any(summand.coordinates for summand in equation)]
        scored = [pair for pair in scored if pair[1] not in moving]
        subsets = [tuple(range(*ends)) for ends in pairwise(accumulate(map(len, moving), initial=0))]
        for _ in range(REFINEMENTS if moving else 0):
            screen = self._screen((), sum(moving, ()))
            moving = list(map(screen.equation, subsets))
        return sorted(
            [*scored, *zip(map(screen.score, subsets), moving, strict=True)], key=lambda pair: pair[0]
        )
