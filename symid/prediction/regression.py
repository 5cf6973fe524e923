"""The errors of prediction as a linear regression on the constants, the probes' offsets and other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from symid.inference.choices import DEVIATIONS_FOR_95, STRONG_EVIDENCE
from symid.operators.covariance import inverse_of
from symid.prediction.choices import LOOSE_CONSTANT, STRETCHES

# The deviations of the probes' offsets that are tried, as shares of a variable's spread.
OFFSET_SCALES = np.geomspace(1e-4, 0.3, 15)
# Rows are summed in double precision, so many at once.
BATCH_ROWS = 20_000


def gram_of(rows: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """The product of (rows, columns) with itself, after each row was multiplied by its factor."""
    gram = np.zeros((rows.shape[1],) * 2)
    for start in range(0, len(rows), BATCH_ROWS):
        batch = rows[start : start + BATCH_ROWS].astype(float)
        batch *= 1 if factors is None else factors[start : start + BATCH_ROWS, None]
        gram += batch.T @ batch
    return gram


def loose_constants(values: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The places of the constants that are not known within half their size."""
    return np.flatnonzero(DEVIATIONS_FOR_95 * np.sqrt(np.diag(covariance)) > LOOSE_CONSTANT * np.abs(values))


@dataclass(frozen=True, eq=False)
class Regression:
    """The whitened innovations are `rows @ (1, changes of the constants, extra coefficients, offsets)`.

    Attributes:
        labels: For each row, its run, its stretch and its group of places.
        constants, extras, offsets: The numbers of their columns. An offset is a share of its spread.
        log_determinant: Of the covariance of the samples, given the coefficients of all columns.
    """

    rows: np.ndarray
    labels: np.ndarray
    constants: list[int]
    extras: list[int]
    offsets: list[int]
    log_determinant: float

    @cached_property
    def gram(self) -> np.ndarray:
        return gram_of(self.rows)

    @property
    def of_constants(self) -> np.ndarray:
        """The information about the constants, if no offset is free."""
        return self.gram[np.ix_(self.constants, self.constants)]

    def grams_by(self, keys: np.ndarray) -> np.ndarray:
        """The Gram of the rows with each distinct key, of shape (keys, columns, columns)."""
        return np.array([gram_of(self.rows[keys == key]) for key in np.unique(keys)])

    @cached_property
    def stretch_grams(self) -> np.ndarray:
        """For each stretch of each run."""
        return self.grams_by(self.labels[:, 0].astype(int) * STRETCHES + self.labels[:, 1])

    def with_prior(self, gram: np.ndarray, scale: float) -> np.ndarray:
        """A Gram with the precision of offsets that have this prior deviation, if it is not zero."""
        gram = gram.copy()
        gram[self.offsets, self.offsets] += scale and scale**-2
        return gram

    def information(
        self, gram: np.ndarray, free: Sequence[int], scale: float
    ) -> tuple[list[int], np.ndarray]:
        """The `free` columns and the offsets, which have this prior deviation, and their information."""
        columns = [*free, *self.offsets * bool(scale)]
        return columns, self.with_prior(gram, scale)[np.ix_(columns, columns)]

    def solve(self, free: Sequence[int], scale: float, gram: np.ndarray | None = None) -> np.ndarray:
        """The coefficients of all columns that are most probable if only the `free` and offsets may move."""
        gram = self.gram if gram is None else gram
        columns, information = self.information(gram, free, scale)
        coefficients = np.eye(1, len(gram))[0]
        coefficients[columns] = -inverse_of(information) @ gram[columns, 0]
        return coefficients

    def misfit(self, free: Sequence[int], scale: float) -> float:
        """Minus twice the log-likelihood, with the offsets integrated out, and less `log_determinant`."""
        of_offsets = self.information(self.gram, (), scale)[1]
        return float(self.gram[0] @ self.solve(free, scale) + np.linalg.slogdet(scale**2 * of_offsets)[1])

    def best_offsets(self, free: Sequence[int]) -> tuple[float, float]:
        """The least misfit over the offsets' deviation, and that. Any but zero needs strong evidence."""
        scales = OFFSET_SCALES.tolist() if self.offsets else []
        return min(
            (self.misfit(free, scale) + STRONG_EVIDENCE * bool(scale), scale) for scale in [0.0, *scales]
        )

    def covariance_over_scales(self, free: Sequence[int], scale: float) -> np.ndarray:
        """That of the `free` coefficients at this deviation of the offsets, which a few probes hardly show.

        So it is a mean over the deviations, by their restricted likelihood (D. A. Harville, Biometrika 61,
        383, 1974).
        """
        kept, estimate, deviances, moments = slice(len(free)), self.solve(free, scale)[free], [], []
        for other in OFFSET_SCALES.tolist() if scale else [0.0]:
            covariance = inverse_of(self.information(self.gram, free, other)[1])[kept, kept]
            shift = self.solve(free, other)[free] - estimate
            deviances.append(self.misfit(free, other) - np.linalg.slogdet(covariance)[1])
            moments.append(covariance + np.outer(shift, shift))
        return np.average(moments, axis=0, weights=softmax(-np.nan_to_num(deviances) / 2))

    def shifted_gram(self, column: int, coefficient: float) -> np.ndarray:
        """The Gram about the point at which one column has this coefficient."""
        shift = np.eye(len(self.gram))
        shift[column, 0] = coefficient
        return shift.T @ self.gram @ shift

    @cached_property
    def _weighted_grams(self) -> dict[float, np.ndarray]:
        return {}

    def weighted_gram(self, scale: float) -> np.ndarray:
        """The Gram of the rows times their own errors, which is the covariance of the score if noise varies.

        See H. White, Econometrica 48, 817 (1980). The offsets have the prior deviation `scale`.
        """
        if scale not in self._weighted_grams:
            errors = self.rows @ self.solve(self.constants, scale).astype(np.float32)
            self._weighted_grams[scale] = gram_of(self.rows, errors)
        return self._weighted_grams[scale]
