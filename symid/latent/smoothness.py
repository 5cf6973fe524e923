"""The prior of a latent field: Matérn 5/2 in space, and a first-order Markov process in time.

A prior on the whole field would favour laws whose solutions are smooth. So in the end it holds only for what
a law leaves free: the first state, and the nodes outside the domain, given those inside.
"""

import numpy as np

from symid.latent.grid import STAGES, Grid
from symid.latent.kriging import Process, matern

# Keeps the covariance of close nodes invertible, at a roughness far under any noise.
NUGGET = 1e-8
# A Markov process is rougher than a Matérn one. With this many times the length, they interpolate alike.
MARKOV_LENGTH = 4.0
# The first state and the walls are often the roughest part of a record, so they get only this weight.
FREE_WEIGHT = 0.1


class Smoothness:
    """The inverse background covariance of one component. The law holds at the nodes `inside`."""

    def __init__(self, grid: Grid, process: Process, inside: np.ndarray) -> None:
        self.grid, self.mean = grid, process.mean
        squares = np.zeros((grid.size, grid.size))
        for line, nodes, length in zip(grid.lines, grid.nodes.T, process.lengths[1:], strict=True):
            gaps, period = nodes - nodes[:, None], line.high - line.low
            chords = np.sin(np.pi * gaps / period) * period / np.pi if line.periodic else gaps
            squares += (chords / length) ** 2
        self._whole = np.linalg.inv(matern(squares) + NUGGET * np.eye(grid.size)) / process.amplitude**2
        outside = np.setdiff1d(np.arange(grid.size), inside)
        self._outside = self._whole[:, outside] @ np.linalg.solve(
            self._whole[np.ix_(outside, outside)], self._whole[outside]
        )
        kept = np.exp(-np.diff(grid.times) / (MARKOV_LENGTH * process.lengths[0])).reshape(-1, STAGES, 1)
        innovations = np.eye(STAGES, STAGES + 1, 1) - kept * np.eye(STAGES, STAGES + 1)
        innovations /= np.sqrt(1 - kept**2)
        self.in_time = innovations.transpose(0, 2, 1) @ innovations

    def in_space(self, weight: float, free: float) -> tuple[np.ndarray, np.ndarray]:
        """The precision of the first level, and the factor of `in_time` (elements, 4, 4) in that of all.

        `weight` is that of the prior on the whole field, and `free` that on what a law leaves free.
        """
        free = max(free - weight, 0)
        return (weight + free) * self._whole, weight * self._whole + free * self._outside

    def gradient(self, field: np.ndarray, weight: float, free: float) -> np.ndarray:
        """The precision times a field less its mean: (levels, nodes)."""
        first, later = self.in_space(weight, free)
        gradient = self.grid.assemble(self.in_time @ self.grid.by_element((field - self.mean) @ later))
        gradient[0] += first @ (field[0] - self.mean)
        return gradient
