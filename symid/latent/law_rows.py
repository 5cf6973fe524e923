"""The law's part of the normal equations, one element at a time.

The rows of J for the stage s, which is at the level s + 1, are G d + sum over levels j of D[s, j] M d.
Products of these blocks cost a fifth of J'J, and those of a constant G or M are made only once.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from symid.latent.grid import DIFFERENTIATION, STAGES, Grid

# Modes that the law moves this many times faster than the field changes are held no tighter for being faster.
FASTEST = 100.0


def relaxation(local: np.ndarray) -> np.ndarray | None:
    """(rows, rows): scales down the residual of the stiffest modes. None if none is that stiff.

    `local` is a typical G, in the field's own rate and spread. A fourth derivative on a fine grid would
    otherwise outweigh the samples by more digits than a double has.
    """
    if np.abs(local).sum(axis=1).max() < FASTEST:
        return None
    squares, modes = np.linalg.eigh(local @ local.T)
    return modes / np.sqrt(1 + np.maximum(squares, 0) / FASTEST**2) @ modes.T


class LawRows:
    """The Jacobian J of the law's residual, with a weight W for each stage.

    `parts` are G and M, each (levels or 1, rows, unknowns of a level).
    """

    def __init__(self, grid: Grid, parts: Sequence[np.ndarray], weights: np.ndarray) -> None:
        self.grid, self.weights = grid, weights.reshape(-1, STAGES)
        self.parts = dict(zip("GM", parts, strict=True))
        self._constant: dict[tuple, np.ndarray] = {}

    def adjoint(self, columns: np.ndarray) -> np.ndarray:
        """Return J' W columns, from (stages, rows, n) to (levels, unknowns, n)."""
        local, mass = (part.swapaxes(1, 2) for part in self.parts.values())
        weighted = self.weights.reshape(-1, 1, 1) * columns
        by_level = DIFFERENTIATION.T @ weighted.reshape(self.grid.elements, STAGES, -1)
        by_level /= self.grid.durations[:, None, None]
        sides = mass @ self.grid.assemble(by_level).reshape(-1, *columns.shape[1:])
        sides[1:] += local[-len(columns) :] @ weighted
        return sides

    def add_gram(self, element: int, matrix: np.ndarray) -> None:
        """Add J' W J to the blocks on and under the diagonal of `matrix` (4, unknowns, 4, unknowns)."""
        made: dict[tuple, np.ndarray] = {}

        def product(*blocks: tuple[str, int]) -> np.ndarray:
            key = tuple(
                (part, STAGES * element + level if len(self.parts[part]) > 1 else -1)
                for part, level in blocks
            )
            store = self._constant if all(level < 0 for _, level in key) else made
            if key not in store:
                first, second = (self.parts[part][level] for part, level in key)
                store[key] = first.T @ second
            return store[key]

        slopes, weights = DIFFERENTIATION / self.grid.durations[element], self.weights[element]
        coupling = slopes.T @ (weights[:, None] * slopes)
        for j, i in combinations_with_replacement(range(STAGES + 1), 2):
            block = coupling[i, j] * product(("M", i), ("M", j))
            if i:
                block += weights[i - 1] * slopes[i - 1, j] * product(("G", i), ("M", j))
            if j:
                block += weights[j - 1] * slopes[j - 1, i] * product(("G", j), ("M", i)).T
            if i == j > 0:
                block += weights[i - 1] * product(("G", i), ("G", i))
            matrix[i, :, j] += block
