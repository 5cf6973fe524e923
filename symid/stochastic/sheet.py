"""One equation on one tile, in modes: its moments and their covariance under any weights."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from symid.stochastic.rows import Rows
from symid.stochastic.weighting import Scatter, changes_of


@dataclass(eq=False)
class Sheet:
    """The `columns` and the `instruments` are (count, increments, modes). Each mode has a transition factor.

    A weight is the same all over a band, so the sums within each band are made once and serve every law.
    """

    rows: Rows
    columns: np.ndarray
    instruments: np.ndarray
    factors: np.ndarray
    _products: dict[int, np.ndarray] = field(default_factory=dict)
    _uneven: tuple[Scatter, np.ndarray] | None = None

    def _in_bands(self, values: np.ndarray) -> list[np.ndarray]:
        """Each is (count, increments, modes of a band)."""
        labels = self.rows.bands.labels
        return [values.take(np.flatnonzero(labels == band), axis=2) for band in range(labels.max() + 1)]

    @cached_property
    def _tests(self) -> list[np.ndarray]:
        return self._in_bands(self.instruments)

    @cached_property
    def _grams(self) -> np.ndarray:
        """(2, bands, instruments, instruments): of the instruments, and of their changes."""
        flat = ((some.reshape(len(some), -1) for some in (tests, changes_of(tests))) for tests in self._tests)
        return np.swapaxes([[some @ some.T for some in pair] for pair in flat], 0, 1)

    def _band_products(self, columns: np.ndarray, delay: int) -> np.ndarray:
        """(bands, instruments, columns): with the instruments of so many increments earlier."""
        products = []
        for tests, later in zip(self._tests, self._in_bands(columns), strict=True):
            shift, tests = delay * tests.shape[2], tests.reshape(len(tests), -1)
            products.append(tests[:, : tests.shape[1] - shift] @ later.reshape(len(later), -1)[:, shift:].T)
        return np.array(products)

    def covariance(self, scatter: Scatter) -> np.ndarray:
        """Of the sums of a residual with this scatter times each weighted instrument."""
        if scatter.local is None:
            return np.tensordot(scatter.levels * scatter.band_weights**2, self._grams, 2)
        if not (self._uneven and scatter.is_like(self._uneven[0])):
            self._uneven = scatter, scatter.uneven_covariance(self.instruments * scatter.weights)
        return self._uneven[1]

    def sums(
        self, law: np.ndarray, errors: np.ndarray, shares: np.ndarray, delay: int
    ) -> tuple[np.ndarray, ...]:
        """The moments of the columns and of the `errors`, and their covariance under this law."""
        used = np.flatnonzero(law)
        residual = np.tensordot(law[used], self.columns[used], 1) + np.tensordot(shares, errors, 1)
        # Before any term is known, the weights need only be rough.
        scatter = Scatter.of(residual, self.rows.bands, self.rows.shape, len(used) == 1)
        covariance = self.covariance(scatter)
        weights = (self._uneven[0] if scatter.local is not None and self._uneven else scatter).band_weights
        if delay not in self._products:
            self._products[delay] = self._band_products(self.columns, delay)
        products = self._products[delay], self._band_products(errors, delay)
        return *(np.tensordot(weights, some, 1) for some in products), covariance
