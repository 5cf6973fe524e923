"""The misfit of every support at every point of a scan, with the coefficients projected out."""

import numpy as np

# Added to the unit diagonal of a Gram matrix: just above its rounding, so that equal terms stay solvable.
RIDGE = 1e-13


def unit_gram(images: np.ndarray) -> np.ndarray:
    """The Gram matrices (terms + 1, terms + 1, points) of images, each term scaled to unit length."""
    lengths = np.linalg.norm(images, axis=2, keepdims=True)
    lengths[:, -1] = 1.0
    scaled = images / np.where(lengths > 0, lengths, 1.0)
    return np.ascontiguousarray((scaled @ scaled.transpose(0, 2, 1)).transpose(1, 2, 0))


def scan_misfits(gram: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """The least misfit (supports, points) for supports of one size, given as indices (supports, size).

    Eliminating the terms from the Gram matrix leaves the misfit in the target's corner. Done for all
    supports and points at once, this is much faster than as many small solves.
    """
    rows = np.vstack([supports.T, np.full(len(supports), -1)])
    block = gram[rows[:, None], rows[None, :]]
    while len(block) > 1:
        block = block[1:, 1:] - block[1:, :1] * (block[:1, 1:] / (np.abs(block[0, 0]) + RIDGE))
    return np.where(np.isfinite(block[0, 0]), np.abs(block[0, 0]), np.inf)
