"""What the residuals of an experiment's samples say of their noise, and of the error of the law."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, ndtri

from symid.experiment.windows import Window
from symid.inference.choices import FEW, RIVAL_LEVEL, TEST_LEVEL
from symid.prediction.choices import LEAST_NOISE, STRETCHES, TOLERATED_CORRELATION

# The noise may differ between so many ranges of the signal, of equal width.
NOISE_LEVELS = 6
# Correlated residuals count as at least so many independent ones, or a curve could not bend to remove them.
FEWEST_INDEPENDENT = 300


def _groups(values: np.ndarray) -> np.ndarray:
    """Number each value by its range among `STRETCHES` that hold equally many distinct ones."""
    distinct, numbers = np.unique(np.nan_to_num(values), return_inverse=True)
    return numbers * min(STRETCHES, len(distinct)) // len(distinct)


class Noise(NamedTuple):
    """The standard `deviations` of the samples, and for each variable two shares of its residual variance.

    Attributes:
        structured: The share that neighbours have in common, or zero if chance explains that.
        inflation: The variance of a long mean, over what white noise would give.
    """

    deviations: np.ndarray
    structured: np.ndarray
    inflation: np.ndarray

    @property
    def is_white(self) -> bool:
        return not self.structured.any()


@dataclass(frozen=True, eq=False)
class Layout:
    """All samples in the order of their prediction, each with the numbers of its variable and its window."""

    values: np.ndarray
    places: np.ndarray
    variables: np.ndarray
    windows: np.ndarray
    runs: np.ndarray

    @classmethod
    def of(cls, windows: Sequence[Window]) -> Self:
        labels = [
            np.full((len(samples.values), 3), (variable, number, window.run))
            for number, window in enumerate(windows)
            for variable, samples in enumerate(window.samples.values())
        ]
        values, places = (np.concatenate([getattr(w, key) for w in windows]) for key in ("values", "places"))
        return cls(values, np.nan_to_num(places), *np.concatenate(labels).T)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Over the samples of each variable."""
        return np.bincount(self.variables, values) / np.bincount(self.variables)

    @cached_property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each variable's samples, or their size if they are all alike."""
        spreads = np.sqrt(self.means((self.values - self.means(self.values)[self.variables]) ** 2))
        return np.where(spreads > 0, spreads, np.maximum(self.means(abs(self.values)), 1e-100))

    @cached_property
    def neighbours(self) -> list[np.ndarray]:
        """For each axis with more than one value, the pairs (2, n) of samples that follow each other on it."""
        pairs = []
        for axis in np.flatnonzero(np.ptp(self.places, axis=0)):
            lines = np.c_[np.delete(self.places, axis, axis=1), self.windows, self.variables]
            order = np.lexsort([self.places[:, axis], *lines.T])
            is_next = (np.diff(lines[order], axis=0) == 0).all(axis=1)
            pairs.append(np.array([order[:-1], order[1:]])[:, is_next])
        return pairs

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The ways to split the samples, each as the number of every sample's group."""
        along_space = _groups(self.places[:, -1]) * (self.places.shape[1] > 1)
        return {"stretches of time": _groups(self.places[:, 0]), "places": along_space, "runs": self.runs}

    def _deviations(self, residuals: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Of one variable. They follow its level if Bartlett's test finds that they differ."""
        variance, squares = np.mean(residuals**2), residuals**2 + np.finfo(float).tiny
        order = np.sort(predicted)
        edges = np.searchsorted(order, np.linspace(order[0], order[-1], NOISE_LEVELS + 1)[1:-1])
        # Each range has at least so many samples, as a variance from fewer would be a poor weight.
        edges = np.unique(edges.clip(2 * FEW, len(order) - 2 * FEW) // (2 * FEW)) * (2 * FEW)
        levels = (
            np.unique(np.searchsorted(order[edges[edges > 0]], predicted, "right"), return_inverse=True)[1]
            if len(order) > 4 * FEW
            else np.zeros(len(order), int)
        )
        counts = np.bincount(levels)
        variances, centres = np.bincount(levels, squares) / counts, np.bincount(levels, predicted) / counts
        if len(counts) > 1 and chdtrc(len(counts) - 1, counts @ np.log(variance / variances)) < TEST_LEVEL:
            return np.sqrt(np.interp(predicted, centres, variances))
        return np.full(len(residuals), np.sqrt(variance))

    def _shared(self, scaled: np.ndarray, is_own: np.ndarray, tolerated: float) -> float:
        """The correlation of one variable's scaled residuals among neighbours or in blocks, if it is real."""
        shares = [0.0]
        for pairs in (pairs[:, is_own[pairs[0]]] for pairs in self.neighbours):
            if pairs.size:
                products = scaled[pairs[0]] * scaled[pairs[1]]
                chance = np.sqrt(np.mean(products**2) / len(products))
                shares.append(products.mean() * (products.mean() > tolerated - ndtri(RIVAL_LEVEL) * chance))
        blocks = np.unique(
            np.ravel_multi_index(tuple(self.groups.values()), [g.max() + 1 for g in self.groups.values()])[
                is_own
            ],
            return_inverse=True,
        )[1]
        counts = np.bincount(blocks)
        between = np.sum(np.bincount(blocks, scaled[is_own]) ** 2 / counts)
        share = (between - len(counts)) / counts.sum()
        return max(*shares, share * (share > tolerated and chdtrc(len(counts), between) < RIVAL_LEVEL))

    def noise(self, predicted: np.ndarray) -> Noise:
        """Only white noise is weighted by its level: a law's error would excuse itself where it is large."""
        residuals, floors = self.values - predicted, LEAST_NOISE * self.spreads
        variances = np.maximum(self.means(residuals**2), floors**2)
        deviations = np.sqrt(variances)[self.variables]
        structured, inflation = np.zeros(len(variances)), np.ones(len(variances))
        for variable, (variance, floor) in enumerate(zip(variances, floors, strict=True)):
            is_own = self.variables == variable
            share = self._shared(residuals / deviations, is_own, TOLERATED_CORRELATION + floor**2 / variance)
            structured[variable] = share = min(share, 1 - 1e-6)
            # As for an autoregression of first order.
            inflation[variable] = min((1 + share) / (1 - share), max(is_own.sum() / FEWEST_INDEPENDENT, 1))
            if not share:
                deviations[is_own] = np.maximum(self._deviations(residuals[is_own], predicted[is_own]), floor)
        return Noise(deviations, structured, inflation)
