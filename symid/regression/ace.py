"""Plain ACE: the transformations of y and of each predictor that maximise their correlation.

Breiman and Friedman's algorithm alternates between conditional expectations. On a spline basis its fixed
point is the first pair of canonical variates, so it is found here from one Gram matrix, without iterating.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, cho_factor, cho_solve, eigh

from symid.errors import InputError
from symid.regression.bases import LineBasis

# Each transformation has up to this many cubic pieces, and no more than one for every few rows per column.
MAX_INTERVALS, ROWS_PER_SPLINE = 12, 10
# Knots lie half-way between even spacing and the data's quantiles: dense where the data is, yet not absent in the tails.
QUANTILE_WEIGHT = 0.5
# The basis is tabulated at this many levels. A line between levels is exact to 1e-6, and far cheaper than the splines.
LEVELS = 2048
# Rows whose design fits in the processor's cache.
CHUNK_ROWS = 2048
# Just enough smoothing, per row, to settle a spline that no data touches, and the overlap of collinear predictors.
SMOOTHING = 1e-9
MIN_ROWS, MAX_PREDICTORS = 10, 500


@dataclass(frozen=True)
class ACE:
    """`phi0` (rows,) has mean 0 and variance 1. The columns of `phi` (rows, predictors) have mean 0.

    `psi` is the maximal correlation, that of phi0 with the sum of the others.
    """

    psi: float
    phi0: np.ndarray
    phi: np.ndarray
