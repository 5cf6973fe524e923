"""What the residuals of an experiment's samples say of their noise, and of the error of the law."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import rank_filter
from scipy.special import chdtrc, ndtri

from symid.experiment.windows import Window
from symid.inference.choices import FEW, RIVAL_LEVEL, TEST_LEVEL
from symid.observation.choices import NORMAL_MAD, RARE_SHARE
from symid.prediction.choices import LEAST_NOISE, STRETCHES, TOLERATED_CORRELATION

# The noise may differ between so many ranges of the signal, of equal width.
NOISE_LEVELS = 6
# Correlated residuals count as at least so many independent ones, or a curve could not bend to remove them.
FEWEST_INDEPENDENT = 300
# A lone residual of so many standard deviations is an outlier.
OUTLYING = 6.0


def _groups(values: np.ndarray) -> np.ndarray:
    """Number each value by its range among `STRETCHES` that hold equally many distinct ones."""
    distinct, numbers = np.unique(np.nan_to_num(values), return_inverse=True)
    return numbers * min(STRETCHES, len(distinct)) // len(distinct)


class Noise(NamedTuple):
    """The standard `deviations` of the samples, and for each variable two shares of its residual variance.

    Attributes:
        errors: The residuals, with zero for each outlier. An outlier's deviation is infinite.
        structured: The share that neighbours have in common, or zero if chance explains that.
        inflation: The variance of a long mean, over what white noise would give.
    """

    deviations: np.ndarray
    errors: np.ndarray
    structured: np.ndarray
    inflation: np.ndarray

    @property
    def is_white(self) -> bool:
        return not self.structured.any()


def _deviations(residuals: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Of one variable's samples. They follow its level if Bartlett's test finds that they differ."""
    variance, levels = np.mean(residuals**2), np.sort(predicted)
    edges = np.searchsorted(levels, np.linspace(levels[0], levels[-1], NOISE_LEVELS + 1)[1:-1])
    # Each range has so many samples at least, as a variance from fewer would be a poor weight.
    least = 2 * FEW
    edges = np.unique(np.minimum(np.maximum(edges, least), len(levels) - least) // least) * least
    ranges = np.unique(np.searchsorted(levels[edges[edges > 0]], predicted, "right"), return_inverse=True)[1]
    counts = np.bincount(ranges)
    variances, centres = (np.bincount(ranges, values) / counts for values in (residuals**2, predicted))
    if (
        len(counts) > 1
        and variances.all()
        and chdtrc(len(counts) - 1, counts @ np.log(variance / variances)) < TEST_LEVEL
    ):
        return np.sqrt(np.interp(predicted, centres, variances))
    return np.full(len(residuals), np.sqrt(variance))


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
        """For each axis that varies, the pairs (2, n) of samples that follow each other along it."""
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

    @cached_property
    def _blocks(self) -> np.ndarray:
        """The number of each sample's run, stretch of time and group of places together."""
        return np.unique(list(self.groups.values()), axis=1, return_inverse=True)[1].ravel()

    @cached_property
    def _along_lines(self) -> np.ndarray:
        """The order of the samples along the axis that has the most neighbours."""
        axis = np.argmax([len(np.unique(points)) for points in self.places.T])
        return np.lexsort(
            [self.places[:, axis], *np.delete(self.places, axis, 1).T, self.windows, self.variables]
        )

    def _outliers(self, residuals: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Whether each residual is far larger than both its neighbours and its variable's usual one."""
        order, is_outlier = self._along_lines, np.zeros(len(residuals), bool)
        usual = [np.median(abs(residuals[self.variables == n])) / NORMAL_MAD for n in range(len(floors))]
        scaled = abs(residuals / np.maximum(usual, floors)[self.variables])[order]
        # The third largest of a few neighbours is about their deviation, even if two outliers lie together.
        near = rank_filter(scaled, -3, size=FEW - 3, mode="mirror")
        is_outlier[order] = scaled > OUTLYING * np.maximum(near, 1)
        return is_outlier & (is_outlier.sum() <= 1 + RARE_SHARE * len(residuals))

    def _shared(self, scaled: np.ndarray, is_own: np.ndarray, tolerated: float) -> float:
        """The correlation of one variable's scaled residuals among neighbours or in blocks, if it is real."""
        shares = [0.0]
        for pairs in (pairs[:, is_own[pairs[0]]] for pairs in self.neighbours):
            if pairs.size:
                products = scaled[pairs[0]] * scaled[pairs[1]]
                chance = np.sqrt(np.mean(products**2) / len(products))
                shares.append(products.mean() * (products.mean() > tolerated - ndtri(RIVAL_LEVEL) * chance))
        blocks = np.unique(self._blocks[is_own], return_inverse=True)[1]
        counts = np.bincount(blocks)
        between = np.sum(np.bincount(blocks, scaled[is_own]) ** 2 / counts)
        share = (between - len(counts)) / counts.sum()
        return max(*shares, share * (share > tolerated and chdtrc(len(counts), between) < RIVAL_LEVEL))

    def noise(self, predicted: np.ndarray) -> Noise:
        """Only white noise is weighted by its level: a law's error would excuse itself where it is large."""
        residuals, floors = self.values - predicted, LEAST_NOISE * self.spreads
        residuals[is_outlier := self._outliers(residuals, floors)] = 0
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
                deviations[is_own] = np.maximum(_deviations(residuals[is_own], predicted[is_own]), floor)
        return Noise(np.where(is_outlier, np.inf, deviations), residuals, structured, inflation)
