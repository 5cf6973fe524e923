"""Orthogonal projections, by which parameters that are not in question are refitted implicitly."""

import numpy as np

from symid.operators.orthogonal import SPANNED, orthonormal


def project_out(columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the residuals of `vectors` (rows, ...) after least squares on `columns` (rows, n).

    A fit to such residuals equals the joint fit with the columns (the Frisch-Waugh-Lovell theorem).
    """
    basis = orthonormal(columns)
    return vectors - basis @ (basis.T @ vectors)


def gram_schmidt(columns: np.ndarray) -> np.ndarray:
    """Orthonormalise `columns` (rows, n) in their order. One that the earlier ones span becomes zero.

    Householder QR would give such a column an arbitrary direction, and pivoting would lose the order.
    Each column is orthogonalised twice, which is enough for working precision.
    """
    basis = np.zeros(columns.shape)
    for index, column in enumerate(columns.T):
        earlier, rest = basis[:, :index], column
        for _ in range(2):
            rest = rest - earlier @ (rest @ earlier)
        if rest @ rest > SPANNED * (column @ column):
            basis[:, index] = rest / np.linalg.norm(rest)
    return basis
