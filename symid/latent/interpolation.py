"""The observation operator H, from a latent field through the instrument to the samples of one variable."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from symid.instrument.effect import GridAxis
from symid.instrument.instrument import Instrument
from symid.latent.grid import STAGES, Grid
from symid.observation.points import Samples

# So many samples' rows of H are held at once.
CHUNK = 2000


class Interpolation:
    """H for these samples.

    Args:
        precisions: The samples' inverse variances, up to a common factor.
        orders: Of the derivative in space that was measured.
        instrument, axes: What averages the field before it is sampled, and the axes' names, time first.
    """

    def __init__(
        self,
        grid: Grid,
        samples: Samples,
        precisions: np.ndarray | float = 1.0,
        orders: tuple[int, ...] = (),
        instrument: Instrument | None = None,
        axes: Sequence[str] = (),
    ) -> None:
        self.grid, self.values = grid, samples.values
        self.precisions = np.broadcast_to(precisions, self.values.shape)
        exposure, *blur = instrument.deviations(axes) if instrument else [0.0]
        elements, self._in_time = grid.in_time(samples.places[:, 0], exposure**2)
        positions, self._position = np.unique(samples.places[:, 1:], axis=0, return_inverse=True)
        self._in_space = grid.in_space(positions, orders)
        if instrument and any(blur):
            lines = [
                GridAxis(name, line.nodes, line.periodic)
                for name, line in zip(axes[1:], grid.lines, strict=True)
            ]
            responses = instrument.applied(np.eye(grid.size).reshape(-1, *grid.shape), lines)
            self._in_space = self._in_space @ responses.reshape(grid.size, -1).T
        starts = np.searchsorted(elements, np.arange(grid.elements + 1))
        self._chunks = [
            (element, slice(start, min(start + CHUNK, stop)))
            for element, (first, stop) in enumerate(pairwise(starts))
            for start in range(first, stop, CHUNK)
        ]

    def _rows(self, chunk: slice) -> np.ndarray:
        rows = self._in_time[chunk, :, None] * self._in_space[self._position[chunk]][:, None]
        return rows.reshape(len(rows), -1)

    def __call__(self, field: np.ndarray) -> np.ndarray:
        """Apply H to a field (levels, nodes, ...), which gives (samples, ...)."""
        samples, levels = np.zeros((len(self.values), *field.shape[2:])), self.grid.by_element(field)
        for element, chunk in self._chunks:
            at_levels = np.tensordot(self._in_space[self._position[chunk]], levels[element], (1, 1))
            samples[chunk] = np.einsum("sl,sl...->s...", self._in_time[chunk], at_levels)
        return samples

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """Apply H' to values (samples, columns), which gives (levels, nodes, columns)."""
        field = np.zeros((len(self.grid.times), self.grid.size, values.shape[1]))
        for element, chunk in self._chunks:
            weighted = self._in_time[chunk].T[:, :, None] * values[chunk]
            field[STAGES * element :][: STAGES + 1] += self._in_space[self._position[chunk]].T @ weighted
        return field

    @cached_property
    def gram(self) -> dict[int, np.ndarray]:
        """H' diag(precisions) H on each element that has samples, with the shape (4, nodes, 4, nodes)."""
        grams: dict[int, np.ndarray] = {}
        for element, chunk in self._chunks:
            rows = self._rows(chunk) * np.sqrt(self.precisions[chunk, None])
            grams[element] = grams.get(element, 0) + (rows.T @ rows).reshape((STAGES + 1, self.grid.size) * 2)
        return grams
