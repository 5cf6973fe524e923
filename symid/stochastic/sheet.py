"""One equation on one tile, in modes: its moments and their covariance under any weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from symid.inference.choices import MAX_ROUNDS
from symid.observation.modes import Bands
from symid.stochastic.rows import Rows, are_rates
from symid.stochastic.weighting import Scatter
from symid.symbolic.flux_form import Feature


def packed(values: np.ndarray, bands: Bands) -> np.ndarray:
    """(..., increments, modes) as (..., modes, increments), with the modes in the order of their bands.

    Single precision halves the time, and its rounding is far below what any force adds.
    """
    return values.swapaxes(-1, -2)[..., np.argsort(bands.labels, kind="stable"), :].astype(np.float32, "C")


@dataclass(eq=False)
class Sheet:
    """The `columns` and the `instruments` are `packed`. Each was divided by its scale.

    Each mode has one of the transition `factors`.
    A weight is the same all over a band, so the sums within each band are made once and serve every law.
    """

    bands: Bands
    shape: tuple[int, ...]
    columns: np.ndarray
    instruments: np.ndarray
    factors: np.ndarray
    scales: np.ndarray
    instrument_scales: np.ndarray
    _products: dict[int, np.ndarray] = field(default_factory=dict)
    _uneven: tuple[Scatter, np.ndarray] | None = None

    def _unpacked(self, values: np.ndarray) -> np.ndarray:
        return values[..., np.argsort(np.argsort(self.bands.labels, kind="stable")), :].swapaxes(-1, -2)

    def _in_bands(self, values: np.ndarray) -> list[np.ndarray]:
        """Each is (count, the modes of a band times the increments)."""
        return [
            values[:, a:b].reshape(len(values), -1) for a, b in pairwise([0, *self.bands.counts.cumsum()])
        ]

    @cached_property
    def _grams(self) -> np.ndarray:
        """(2, bands, instruments, instruments): of the instruments, and of their changes."""
        grams = []
        for tests in self._in_bands(self.instruments):
            # The instruments are nearly collinear, so these sums need all digits.
            tests = tests.astype(float)
            same, lagged = tests @ tests.T, tests[:, 1:] @ tests[:, :-1].T
            grams.append([same, 2 * same - lagged - lagged.T])
        return np.swapaxes(grams, 0, 1)

    def _band_products(self, columns: np.ndarray, delay: int) -> np.ndarray:
        """(bands, instruments, columns): with the instruments of so many increments earlier."""
        pairs = zip(self._in_bands(self.instruments), self._in_bands(columns), strict=True)
        return np.array(
            [tests[:, : tests.shape[1] - delay] @ later[:, delay:].T for tests, later in pairs], float
        )

    def covariance(self, scatter: Scatter) -> np.ndarray:
        """Of the sums of a residual with this scatter times each weighted instrument."""
        if scatter.local is None:
            return np.tensordot(scatter.levels * scatter.band_weights**2, self._grams, 2)
        if not (self._uneven and scatter.is_like(self._uneven[0])):
            self._uneven = (
                scatter,
                scatter.uneven_covariance(self._unpacked(self.instruments) * scatter.weights),
            )
        return self._uneven[1]

    def sums(
        self, law: np.ndarray, errors: np.ndarray, shares: np.ndarray, delay: int
    ) -> tuple[np.ndarray, ...]:
        """The moments of the columns and of the `errors`, and their covariance under this law."""
        used = np.flatnonzero(law)
        residual = self._unpacked(
            np.tensordot((law * self.scales)[used], self.columns[used], 1)
        ) + np.tensordot(shares, errors, 1)
        # Before any term is known, the weights need only be rough.
        scatter = Scatter.of(residual, self.bands, self.shape, len(used) == 1)
        covariance = self.covariance(scatter)
        weights = (self._uneven[0] if scatter.local is not None and self._uneven else scatter).band_weights
        if delay not in self._products:
            self._products[delay] = self._band_products(self.columns, delay) * self.scales
        products = self._products[delay], self._band_products(packed(errors, self.bands), delay)
        sizes = self.instrument_scales[:, None]
        return *(sizes * np.tensordot(weights, some, 1) for some in products), sizes * covariance * sizes.T


def _scaled_modes(rows: Rows, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (equations, columns, increments, points), over scales that keep any unit within single precision."""
    scales = np.maximum(columns.max(axis=(0, 2, 3)), -columns.min(axis=(0, 2, 3))) + np.finfo(float).tiny
    scaled = np.divide(columns, scales[:, None, None], out=np.empty(columns.shape, np.float32))
    return rows.spectra(scaled), scales


def sheets_of(rows: Rows, features: Sequence[Feature], weights: Mapping[str, float]) -> list[Sheet]:
    """One for each equation. One feature at a time stays within the processor's cache."""
    factors, columns, instruments, scales = rows.transition_factors(features, weights), [], [], []
    for feature in features:
        modes, sizes = _scaled_modes(rows, rows.increments([feature], weights))
        if not are_rates([feature]).any():
            modes *= factors[:, None, None]
            guesses, of_guesses = _scaled_modes(rows, rows.instruments([feature], weights))
            # A delay would pair the last ones with the first increments of the next mode.
            guesses[:, :, -MAX_ROUNDS:] = 0
            instruments.append((packed(guesses, rows.bands), of_guesses))
        columns.append(packed(modes, rows.bands))
        scales.append(sizes)
        rows.block.release()
    tests, of_tests = zip(*instruments, strict=True)
    by_equation = zip(np.concatenate(columns, axis=1), np.concatenate(tests, axis=1), factors, strict=True)
    both = np.concatenate(scales), np.concatenate(of_tests)
    return [Sheet(rows.bands, rows.shape, *arrays, *both) for arrays in by_equation]
