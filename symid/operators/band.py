"""Banded matrices, applied along one axis of an array as a few dense blocks, so that BLAS does the work."""

from dataclasses import dataclass, field
from math import ceil, prod
from typing import NamedTuple

import numpy as np

# A block has at least so many rows and moves on by so many columns, or BLAS would spend its time on set-up.
BLOCK_ROWS, BLOCK_ADVANCE = 12, 40
# If one block would span this share of the columns, a single product is faster than several.
SINGLE_BLOCK_SHARE = 0.6
# All blocks are applied to so many numbers at a time, which stay in the processor's cache meanwhile.
CACHED_NUMBERS = 250_000
# Blocks take several times the room of the weights, so those of a larger band are made anew for each use.
KEPT_WEIGHTS = 500_000


class _Block(NamedTuple):
    rows: slice
    columns: slice | np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class Band:
    """A matrix (rows, size), in which `weights[i, k]` stands in column `anchors[i] + first + k`.

    The anchors ascend. Columns beyond an end wrap around if the band is `periodic`, or else have no weight.
    """

    anchors: np.ndarray
    first: int
    weights: np.ndarray
    size: int
    periodic: bool = False
    _kept: dict[bool, list[_Block]] = field(default_factory=dict, init=False)

    @staticmethod
    def picking(columns: np.ndarray, size: int, periodic: bool = False) -> "Band":
        """Return these rows of the identity matrix."""
        return Band(columns, 0, np.ones((len(columns), 1)), size, periodic)

    @staticmethod
    def of_entries(
        rows: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        anchors: np.ndarray,
        size: int,
        periodic: bool,
    ) -> "Band":
        """Build the narrowest band about `anchors` that holds these entries. Duplicates add up."""
        offsets = columns - anchors[rows]
        if periodic:
            offsets = (offsets + size // 2) % size - size // 2
        first, last = (int(offsets.min()), int(offsets.max())) if len(offsets) else (0, 0)
        width = last - first + 1
        weights = np.bincount(rows * width + offsets - first, values, len(anchors) * width)
        return Band(anchors, first, weights.reshape(-1, width), size, periodic)

    @property
    def rows(self) -> int:
        return len(self.anchors)

    def _columns(self, anchors: np.ndarray, first: int, width: int) -> np.ndarray:
        columns = anchors[:, None] + np.arange(first, first + width)
        if self.periodic:
            return np.remainder(columns, self.size, out=columns)
        return np.minimum(np.maximum(columns, 0, out=columns), self.size - 1, out=columns)

    def columns(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the column of each of the `weights` of these rows."""
        return self._columns(self.anchors[rows], self.first, self.weights.shape[1])

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, columns and values of the nonzero entries."""
        stored = self.weights != 0
        return np.nonzero(stored)[0], self.columns()[stored], self.weights[stored]

    def dense(self) -> np.ndarray:
        rows, columns, values = self.entries()
        return np.bincount(rows * self.size + columns, values, self.rows * self.size).reshape(self.rows, -1)

    def after_stencil(self, stencil: np.ndarray, first: int) -> "Band":
        """Multiply this matrix by that of f -> sum_k stencil[k] f[i + first + k].

        On a bounded axis the stencil gives zero wherever it would reach past an end.
        """
        kept, width = self.weights, self.weights.shape[1]
        if not self.periodic:
            starts = self.anchors[:, None] + np.arange(width) + (self.first + first)
            kept = kept * ((starts >= 0) & (starts + len(stencil) <= self.size))
        short, long = sorted((kept, stencil[None]), key=lambda factor: factor.shape[1])
        weights = np.zeros((self.rows, width + len(stencil) - 1))
        for offset in range(short.shape[1]):
            weights[:, offset : offset + long.shape[1]] += short[:, offset, None] * long
        band = Band(self.anchors, self.first + first, weights, self.size, self.periodic)
        # Each offset must mean a column of its own, so that `times` can pair the entries by their offsets.
        if self.periodic and 2 * max(-band.first, band.first + weights.shape[1]) > self.size:
            return Band.of_entries(*band.entries(), self.anchors, self.size, True)
        return band

    def __matmul__(self, other: "Band") -> "Band":
        rows, inner, values = self.entries()
        return Band.of_entries(
            np.repeat(rows, other.weights.shape[1]),
            other.columns(inner).ravel(),
            (values[:, None] * other.weights[inner]).ravel(),
            other.anchors[self.anchors.clip(0, other.rows - 1)],
            other.size,
            self.periodic or other.periodic,
        )

    def times(self, other: "Band") -> tuple[np.ndarray, np.ndarray]:
        """Return the columns and values, (rows, k) each, of the Hadamard product. The anchors must agree."""
        first = max(self.first, other.first)
        width = max(min(band.first + band.weights.shape[1] for band in (self, other)) - first, 0)
        left, right = (np.s_[:, first - band.first : first - band.first + width] for band in (self, other))
        return self._columns(self.anchors, first, width), self.weights[left] * other.weights[right]

    def transposed(self, points: np.ndarray) -> "Band":
        """Return the transpose of some ascending columns, of shape (points, rows)."""
        rows, columns, values = self.entries()
        place = np.full(self.size, -1)
        place[points] = np.arange(len(points))
        wanted = place[columns] >= 0
        anchors = np.searchsorted(self.anchors + self.first + self.weights.shape[1] // 2, points)
        return Band.of_entries(
            place[columns[wanted]], rows[wanted], values[wanted], anchors, self.rows, self.periodic
        )

    def _block(self, rows: slice, transposed: bool) -> _Block:
        columns, anchors = self.columns(rows), self.anchors[rows]
        start, span = columns[0, 0], columns[-1, -1] + 1 - columns[0, 0]
        if self.periodic:
            span = min(anchors[-1] - anchors[0] + columns.shape[1], self.size)
            start = start if span < self.size else 0
        places = (columns - start) % self.size if start + span > self.size else columns - start
        local_rows = np.arange(len(anchors))[:, None]
        places = places * len(anchors) + local_rows if transposed else places + span * local_rows
        matrix = np.bincount(places.ravel(), self.weights[rows].ravel(), len(anchors) * span)
        taken = (
            slice(start, start + span) if start + span <= self.size else (start + np.arange(span)) % self.size
        )
        return _Block(rows, taken, matrix.reshape((span, -1) if transposed else (-1, span)))

    def _blocks(self, transposed: bool) -> list[_Block]:
        if transposed in self._kept:
            return self._kept[transposed]
        width, stride = self.weights.shape[1], (self.anchors[-1] + 1 - self.anchors[0]) / self.rows
        height = max(BLOCK_ROWS, ceil(max(width, BLOCK_ADVANCE) / stride))
        is_single = height * stride + width > SINGLE_BLOCK_SHARE * self.size
        height = self.rows if is_single else ceil(self.rows / max(self.rows // height, 1))
        blocks = [self._block(slice(top, top + height), transposed) for top in range(0, self.rows, height)]
        if self.weights.size <= KEPT_WEIGHTS:
            self._kept[transposed] = blocks
        return blocks

    def along(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Apply the matrix to one axis of `values`, which must be finite."""
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        stacked = values.reshape(prod(before), self.size, prod(after))
        product = np.empty((len(stacked), self.rows, prod(after)), np.result_type(values, float))
        is_last = stacked.shape[2] == 1
        blocks = self._blocks(transposed=is_last)
        count = max(CACHED_NUMBERS // (self.size * stacked.shape[2]), BLOCK_ADVANCE if is_last else 1)
        for start in range(0, len(stacked), count):
            chunk, out = stacked[start : start + count], product[start : start + count]
            for rows, columns, matrix in blocks:
                if is_last:
                    np.matmul(chunk[:, columns, 0], matrix, out=out[:, rows, 0])
                else:
                    np.matmul(matrix, chunk[:, columns], out=out[:, rows])
        return product.reshape(*before, self.rows, *after)
