"""Linear least squares for columns whose scales differ by many orders of magnitude."""

import numpy as np


def scaled_lstsq(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the coefficients c that minimise |design @ c - target|, solved on columns of unit norm.

    `numpy.linalg.lstsq` drops singular values that are small beside the largest, and with them any column
    in small units. Equilibration makes the numerical rank independent of the units (van der Sluis 1969).
    Among dependent columns the solution has the least norm after scaling, and a zero column gets 0.

    Args:
        design: of shape (rows, columns).
        target: of shape (rows,) or (rows, targets), which gives (columns,) or (columns, targets).
    """
    norms = np.linalg.norm(design, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    return (np.linalg.lstsq(design / norms, target)[0].T / norms).T
