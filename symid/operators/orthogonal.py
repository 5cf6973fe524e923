"""Orthonormal bases of columns whose scales differ by many orders of magnitude."""

import numpy as np

# Directions of a unit-diagonal Gram matrix below this share of the largest are rounding error.
RANK_TOLERANCE = 1e-12
# A unit column with less than this squared length left is spanned by the others.
SPANNED = 1e-16


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis (rows, rank) of the span of `columns`."""
    norms = np.linalg.norm(columns, axis=0)
    left, sizes, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return left[:, sizes**2 > SPANNED]


def orthonormaliser(gram: np.ndarray, tolerance: float = RANK_TOLERANCE) -> np.ndarray:
    """Return T (P, rank) with T' gram T = I, without directions that are rounding error or negative."""
    norms = np.sqrt(np.maximum(np.diag(gram), 0))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    keep = values > tolerance * values.max(initial=0)
    return scale[:, None] * vectors[:, keep] / np.sqrt(values[keep])
