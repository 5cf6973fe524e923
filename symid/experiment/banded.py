"""Sparse matrices of one pattern, solved as bands. On these meshes that is faster than SuperLU."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.csgraph import reverse_cuthill_mckee

from symid.prediction.dynamics import Diverged

Solver = Callable[[np.ndarray], np.ndarray]


class BandedPattern:
    """The `rows` and `columns` of the entries of a square matrix, in which `fields` follow each other."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, size: int, fields: int) -> None:
        self.rows, self.columns, self.size = rows, columns, size
        pattern = self.matrix(np.ones(len(rows)))
        # Point by point is the narrowest order in a box, and that of Cuthill and McKee on a ring.
        orders = (
            np.arange(size).reshape(fields, -1).T.ravel(),
            reverse_cuthill_mckee((pattern.T @ pattern).tocsr(), True),
        )
        self._ranks, self._row_order, offsets = min(
            map(self._laid_out, orders), key=lambda band: np.ptp(band[2])
        )
        self._below, self._above = max(offsets.max(), 0), max(-offsets.min(), 0)
        self._places = self._below + self._above + offsets, self._ranks[columns]

    def _laid_out(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rank of each column in this order, an order of the rows to match, and each entry's diagonal."""
        ranks = np.argsort(order)
        centres = np.bincount(self.rows, ranks[self.columns], self.size) / np.bincount(
            self.rows, None, self.size
        ).clip(1)
        row_order = np.argsort(centres, kind="stable")
        return ranks, row_order, np.argsort(row_order)[self.rows] - ranks[self.columns]

    def matrix(self, entries: np.ndarray) -> sparse.csr_array:
        """The entries must be in the order of their rows."""
        pointers = np.searchsorted(self.rows, np.arange(self.size + 1))
        return sparse.csr_array((entries, self.columns, pointers), shape=(self.size, self.size))

    def solver(self, entries: np.ndarray) -> Solver:
        """It takes right sides (size, n). The rows are scaled first, as they differ by many decades."""
        scales = 1 / np.bincount(self.rows, abs(entries), self.size)
        band = np.zeros((2 * self._below + self._above + 1, self.size), entries.dtype, order="F")
        band[self._places] = entries * scales[self.rows]
        factorise, solve = get_lapack_funcs(("gbtrf", "gbtrs"), (band,))
        factors, pivots, failure = factorise(band, self._below, self._above, overwrite_ab=True)
        if failure or not np.isfinite(scales).all():
            raise Diverged("The equations do not determine the fields.")

        def solved(right: np.ndarray) -> np.ndarray:
            ordered = (right * scales[:, None])[self._row_order]
            return solve(factors, self._below, self._above, ordered, pivots)[0][self._ranks]

        return solved
