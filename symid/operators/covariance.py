"""Functions of a covariance or information matrix, whose entries may differ by many orders of magnitude.

Each works on the eigenvectors of the correlation matrix, so that its accuracy does not depend on the units.
"""

import numpy as np

# Sensitivities have single precision, so a smaller eigenvalue of their correlation matrix is rounding.
LEAST_EIGENVALUE = 1e-11


def _equilibrated(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The square roots s of the diagonal, and the eigenvalues and eigenvectors of matrix / outer(s, s)."""
    scales = np.sqrt(np.diag(matrix))
    scales = np.where(scales > 0, scales, 1.0)
    values, axes = np.linalg.eigh(matrix / np.outer(scales, scales))
    return scales, values, axes


def whitener_of(covariance: np.ndarray) -> np.ndarray:
    """A square matrix W with W C W' = I. It is huge along any direction in which C has no variance."""
    scales, values, axes = _equilibrated(covariance)
    return (axes / np.sqrt(np.maximum(values, LEAST_EIGENVALUE))).T / scales


def inverse_of(information: np.ndarray) -> np.ndarray:
    """The inverse of an information matrix, with a huge variance along any direction that it lacks."""
    whitener = whitener_of(information)
    return whitener.T @ whitener


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix R with R' R = C, which may be singular. An entry without variance gets a column of zeros."""
    _, values, axes = _equilibrated(covariance)
    return np.sqrt(values.clip(0))[:, None] * axes.T * np.sqrt(np.diag(covariance))
