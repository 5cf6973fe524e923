"""All that the inference knows of the data: moment conditions on the coefficients, and their errors.

A law reads X c = 0 for columns X (rows, P). A source of evidence reduces the rows to a few P x P matrices.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.inference.choices import (
    DISCREPANCY_FREEDOM,
    FEW,
    LEVEL_UNCERTAINTY,
    NOISIEST_LAW,
    RESOLUTION,
    SIGNIFICANT,
)
from symid.inference.dictionary import Dictionary
from symid.inference.gmm import Gram, WhitenedMoments, Whitener
from symid.inference.nuisance import NuisanceBlock, Scales

# Gram matrices square the rounding error, which leaves this share of the largest term.
ROUNDING = 3e-7
# The paper marks the range that holds 98% of the data, and trusts a transformation only there.
SUPPORTED = (0.01, 0.99)
# Enough for a smooth plot, and for linear interpolation to be good to 0.1%.
CURVE_POINTS = 201


@dataclass(frozen=True)
class Discretisation:
    """Errors of the columns that are not noise, as sums of squares over the rows.

    Attributes:
        certain: An error that every law has, such as that of the time stencil.
        by_axis: For each axis, how much of the law the grid leaves unresolved.
        tolerated: How much lack of fit the sampling excuses in a true law.
        undecided: Nuisance columns whose coefficients are all 0 or all 1, where too few frames cannot tell.
    """

    certain: float = 0.0
    by_axis: tuple[float, ...] = ()
    tolerated: float = 0.0
    undecided: tuple[int, ...] = ()


@dataclass(frozen=True)
class Moments:
    """The Gram of a dictionary's columns, and of any nuisance columns after them.

    Attributes:
        effective_rows: How many independent rows the Gram's rows are worth.
        pilot: The coefficients, of the dictionary's columns, for which the Gram's covariance holds.
        is_weighed: Whether that covariance follows the pilot's noise, or takes all rows to be alike.
        variance_inflation: Where the model of the noise is crude, the covariance may be this much too low.
        nuisance: The blocks of columns that follow the dictionary's, in order.
        ridge: Changes of the pilot that fit as well, though the Gram does not show it. Intervals hold them.
        is_projected: Whether the Gram is of the columns' projection on instruments, and not of the columns.
        is_reduced: Whether it is what remains of a larger one, once a latent field has been eliminated.
    """

    dictionary: Dictionary
    gram: Gram
    effective_rows: float
    pilot: np.ndarray
    is_weighed: bool = False
    variance_inflation: float = 1.0
    discretisation: Discretisation = Discretisation()
    nuisance: tuple[NuisanceBlock, ...] = ()
    ridge: tuple[np.ndarray, ...] = ()
    is_projected: bool = False
    is_reduced: bool = False

    @property
    def has_plain_columns(self) -> bool:
        """Whether the Gram is that of the terms themselves."""
        return not (self.is_projected or self.is_reduced)

    def padded(self, vectors: np.ndarray) -> np.ndarray:
        """Coefficients of the dictionary's columns, with zeros for the nuisance columns."""
        missing = len(self.gram.data) - len(vectors)
        return np.concatenate([vectors, np.zeros((missing, *vectors.shape[1:]))])

    @cached_property
    def lhs(self) -> np.ndarray:
        """The coefficients of the law that nothing changes."""
        return np.eye(len(self.gram.data))[self.dictionary.lhs].sum(axis=0)

    @cached_property
    def signal(self) -> float:
        """The left side's sum of squares, less its noise."""
        return self.gram.residual(self.lhs) - self.gram.noise_residual(self.lhs)

    @cached_property
    def noise_allowance(self) -> float:
        """The multiple of the noise's expected residual that chance and the uncertain level can reach."""
        chance = SIGNIFICANT * np.sqrt(2 / self.effective_rows)
        return self.variance_inflation * (1 + 2 * LEVEL_UNCERTAINTY + chance)

    def lack_of_fit(self, coefficients: np.ndarray) -> float:
        """The part of the squared residual that cannot be noise."""
        allowed = self.noise_allowance * self.gram.noise_residual(coefficients)
        return max(self.gram.residual(coefficients) - allowed, 0)

    def predicts(self, coefficients: np.ndarray) -> bool:
        """Whether the law, with the noise that its terms bring, is clearly better than none."""
        left = self.gram.residual(self.padded(coefficients)) - self.gram.noise_residual(self.lhs)
        return left < NOISIEST_LAW * self.signal

    def discrepancy(self, lack_of_fit: float, resolution: float = RESOLUTION) -> float:
        """The variance that an error other than noise adds to each moment.

        With a `resolution`, which keeps tiny terms out of a selection, the grid's own errors count too.
        """
        pilot = self.padded(self.pilot)
        floor = resolution**2 * self.gram.residual(self.lhs)
        floor += ROUNDING**2 * np.max(pilot**2 * np.diag(self.gram.data))
        if resolution:
            floor += sum(self.discretisation.by_axis)
        return (lack_of_fit + floor + self.discretisation.certain) / DISCREPANCY_FREEDOM or 1.0

    @cached_property
    def _whitener(self) -> Whitener:
        is_instrument, pilot = self.lhs == 0, self.padded(self.pilot)
        if self.gram.noise.any():
            # A function of the left side shares all of its noise.
            is_instrument[self.dictionary.functions_of_lhs] = False
        # A law cannot bring more noise than its residual holds. A rough curve seems to, and so excuses all.
        seen = self.noise_allowance * self.gram.residual(pilot) / (self.gram.noise_residual(pilot) or np.inf)
        # A few rows can be fitted exactly, whatever their noise.
        inflation = min(self.variance_inflation, seen if self.gram.rows >= FEW else np.inf)
        return Whitener(self.gram, np.flatnonzero(is_instrument), pilot, self.effective_rows, inflation)

    @cached_property
    def _whitened_cache(self) -> dict[tuple[float, bytes], WhitenedMoments]:
        return {}

    def whitened(
        self, lack_of_fit: float, resolution: float = RESOLUTION, scales: Scales | None = None
    ) -> WhitenedMoments:
        """The misfit as a chi-square, given this lack of fit. The nuisance columns are integrated out."""
        return self.whitened_with(self.discrepancy(lack_of_fit, resolution), scales)

    def whitened_with(self, discrepancy: float, scales: Scales | None = None) -> WhitenedMoments:
        """The misfit under this discrepancy, and with these scales in the place of their blocks' own."""
        spreads = self.spreads(scales or {})
        if (key := (discrepancy, spreads.tobytes())) not in self._whitened_cache:
            self._whitened_cache[key] = self._whitened(discrepancy, spreads)
        return self._whitened_cache[key]

    def spreads(self, scales: Scales) -> np.ndarray:
        """For each column, the prior deviation of its coefficient if it is a nuisance, and otherwise 0."""
        blocks = [np.multiply(scales.get(b.name, b.scale), b.spreads) for b in self.nuisance]
        return np.concatenate([np.zeros(self.dictionary.size), *blocks])

    @cached_property
    def nuisance_means(self) -> np.ndarray:
        """For each column, the prior mean of its coefficient if it is a nuisance, and otherwise 0."""
        blocks = [np.full(len(block.spreads), block.mean) for block in self.nuisance]
        return np.concatenate([np.zeros(self.dictionary.size), *blocks])

    def columns_of(self, block: NuisanceBlock) -> slice:
        earlier = self.nuisance[: [other.name for other in self.nuisance].index(block.name)]
        start = self.dictionary.size + sum(len(other.spreads) for other in earlier)
        return slice(start, start + len(block.spreads))

    def _with_declared(self, whitened: WhitenedMoments) -> WhitenedMoments:
        """Add the prior means of the nuisance columns to every law, as a multiple of its left side."""
        means = self.nuisance_means
        if not means.any():
            return whitened
        shift = np.outer(means, self.lhs / self.lhs.sum())
        matrix, nuisance = whitened.matrix, whitened.nuisance
        return replace(whitened, matrix=matrix + matrix @ shift, nuisance=nuisance + shift + nuisance @ shift)

    def _whitened(self, discrepancy: float, spreads: np.ndarray) -> WhitenedMoments:
        pilot = self.padded(self.pilot)
        whitened = self._with_declared(self._whitener.whitened(discrepancy, spreads))
        if not self.is_weighed:
            return whitened
        # A law that amplifies less noise scatters every moment less, which would look like a better fit.
        # Taking that trend out of the moments is the continuously updated estimator, to first order.
        variance = self.gram.noise_residual(pilot) + discrepancy * self.effective_rows
        slope = self.gram.noise @ pilot / variance
        slope -= self.lhs * (slope @ pilot) / self.lhs.sum()
        return replace(whitened, matrix=whitened.matrix - np.outer(whitened.matrix @ pilot, slope))


@dataclass(frozen=True)
class Marginal:
    """The distribution of a curve's argument, as a sorted sample: its quantiles at even probabilities."""

    quantiles: np.ndarray

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        return np.interp(probabilities, np.linspace(0, 1, len(self.quantiles)), self.quantiles)

    def supported_points(self) -> np.ndarray:
        """Even points over the range in which a curve can be trusted."""
        low, high = self.quantile(np.array(SUPPORTED))
        return np.linspace(low, high, CURVE_POINTS)

    def shares(self, edges: np.ndarray) -> np.ndarray:
        """The probability between each two neighbouring edges."""
        return np.diff(np.interp(edges, self.quantiles, np.linspace(0, 1, len(self.quantiles))))


@dataclass(frozen=True)
class Coverage:
    """Which states the data visits, and so what it can tell apart.

    Attributes:
        means, spreads: Of each field.
        uniform_axes: The space axes along which nothing varies.
        rounding: The sum of squares that rounding errors alone give the left side.
        steps: Of each axis, time first.
        duration: Of the longest run.
        states: For each field, and each coordinate that a term has, its values at a few dozen points.
        marginals: For each curve of one argument that may be selected, by its place among the terms.
    """

    means: Mapping[str, complex]
    spreads: Mapping[str, float]
    uniform_axes: tuple[str, ...]
    rounding: float
    steps: tuple[float, ...]
    duration: float
    states: Mapping[str, np.ndarray]
    marginals: Mapping[int, Marginal]
