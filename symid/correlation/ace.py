"""The optimal transformations of Breiman and Friedman (1985), for a vector and the columns of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from symid.correlation.canonical import smooth_correlation
from symid.correlation.sample_splines import Places, SampleSplines
from symid.errors import InputError
from symid.operators.splines import DEGREE

# The work grows with the square of the columns for each row, and with their cube for the solution.
MAX_COLUMNS = 200
# Every variable has a slope that no smoothing removes; with fewer rows, chance alone gives Psi near 1.
MIN_ROWS, MIN_ROWS_PER_VARIABLE = 10, 3
# Intervals of a curve: at least enough for two bends, and at most enough for about six periods of a wave.
MIN_INTERVALS, MAX_INTERVALS = 3, 30
# Variables share this many splines, whose Gram matrix costs about as much as evaluating them.
# However many variables there are, each may have FAIR_INTERVALS.
SPLINE_BUDGET, FAIR_INTERVALS = 210, 7
# With this many rows for each spline, the residual still measures the noise.
ROWS_PER_SPLINE = 4
# Rows at a time: numpy's cost for each call is then small, and the design takes about 10 MB.
CHUNK_ROWS = 6000
# Phi0 is a spike if so few rows, or this share of a small sample, carry this much of its variance.
# Of a Gaussian variable they carry at most a third.
SPIKE_ROWS, SPIKE_ROW_SHARE, SPIKE_VARIANCE = 5, 0.02, 0.7
# Phi0 is judged at each percentile of the central 98% of y, as the tails are poorly determined.
JUDGED_QUANTILES = np.linspace(0.01, 0.99, 99)
# A spline ripples where the true curve is flat, so this share of its movement may go the wrong way.
RIPPLE = 0.02


@dataclass(frozen=True, eq=False)
class OptimalTransformation:
    """A fitted curve. Call it on values of any shape. It stays constant beyond its `support`."""

    splines: SampleSplines
    coefficients: np.ndarray

    def __call__(self, at: ArrayLike) -> np.ndarray:
        points = np.asarray(at, dtype=float)
        places = self.splines.locate(points.ravel())
        return self.splines.combine(self.coefficients, places).reshape(points.shape)

    @property
    def support(self) -> tuple[float, float]:
        """The range of the data, less any far outliers."""
        breaks = self.splines.line.breaks
        return breaks[0] * self.splines.unit, breaks[-1] * self.splines.unit


@dataclass(frozen=True, eq=False)
class Ace:
    """Optimal transformations, with phi0(y) close to the sum of phi[i](X[:, i]).

    Attributes:
        psi: The maximal correlation: that of the two sides over the sample, from 0 to 1.
        monotone: Whether phi0 rises over the central 98% of y. If not, the fit cannot be solved for y.
        names: The labels of a table's columns, or x1, x2, ...
        phi0: The transformation of y.
        phi: The transformation of each column.
        transformed_y: phi0 at the data, (rows,), of mean 0 and variance 1.
        transformed_x: Each phi at the data, (rows, columns), of mean 0.
    """

    psi: float
    monotone: bool
    names: tuple[str, ...]
    phi0: OptimalTransformation = field(repr=False)
    phi: tuple[OptimalTransformation, ...] = field(repr=False)
    transformed_y: np.ndarray = field(repr=False)
    transformed_x: np.ndarray = field(repr=False)


def ace(y: ArrayLike, X: ArrayLike) -> Ace:
    """Minimise E[(phi0(y) - sum of phi_i(X[:, i]))**2], with all means 0 and phi0 of variance 1.

    This is the fixed point of alternating conditional expectations, solved directly on cubic splines whose
    smoothness is chosen from the data. Of its two signs, the one is taken in which phi0 correlates
    positively with y. A constant column gets the curve 0, and copies of a column share theirs evenly.

    Args:
        y: Real numbers, (rows,).
        X: Real numbers, (rows, columns) or (rows,): an array, lists or a DataFrame. Up to 200 columns.

    Rows count as independent, and are matched by position. Psi is measured on the sample, so unrelated
    variables give about sqrt(columns/rows) rather than 0. Where a variable's last few values lie far
    beyond all the others, its curve is constant over them. A phi0 that would only mark a few rows is
    replaced by a straight line. Take the logarithm of a variable that spans more than nine decades.
    """
    variables, names = _checked_variables(y, X)
    intervals = _interval_count(*variables.shape)
    splines = [SampleSplines.of(values, intervals) for values in variables]
    places = [basis.locate(values) for basis, values in zip(splines, variables, strict=True)]
    judged = np.quantile(variables[0], JUDGED_QUANTILES, method="nearest")
    # The places stand for the values from here on, so the results can take over their memory.
    curves, transformed = _fit_transformations(splines, places), variables
    for row, curve, where in zip(transformed, curves, places, strict=True):
        row[:] = curve.splines.combine(curve.coefficients, where)
    left, right = transformed[0], transformed[1:].sum(axis=0)
    psi = np.clip(left @ right / np.linalg.norm(left) / np.linalg.norm(right), 0, 1) if right.any() else 0
    steps = np.diff(curves[0](judged))
    monotone = bool(-steps[steps < 0].sum() <= RIPPLE * np.abs(steps).sum())
    return Ace(float(psi), monotone, names, curves[0], tuple(curves[1:]), left, transformed[1:].T)


def _interval_count(variables: int, rows: int) -> int:
    affordable = max(SPLINE_BUDGET // variables - DEGREE, FAIR_INTERVALS)
    supported = max(rows // (ROWS_PER_SPLINE * variables) - DEGREE, MIN_INTERVALS)
    return min(affordable, supported, MAX_INTERVALS)


def _moments(
    splines: Sequence[SampleSplines], places: Sequence[Places], blocks: Sequence[slice]
) -> np.ndarray:
    """Return the mean product of every pair of splines, summed over chunks of rows."""
    size, rows = blocks[-1].stop, len(places[0].within)
    gram, buffer = np.zeros((size, size)), np.empty(size * min(rows, CHUNK_ROWS))
    for start in range(0, rows, CHUNK_ROWS):
        chunk = slice(start, min(start + CHUNK_ROWS, rows))
        design = buffer[: size * (chunk.stop - start)].reshape(size, -1)
        for basis, where, block in zip(splines, places, blocks, strict=True):
            basis.fill(where.cut(chunk), design[block])
        gram += design @ design.T
    return gram / rows


def _fit_transformations(
    splines: Sequence[SampleSplines], places: Sequence[Places]
) -> list[OptimalTransformation]:
    blocks = [slice(*ends) for ends in pairwise(np.cumsum([0, *(basis.line.size for basis in splines)]))]
    moments = _moments(splines, places, blocks)
    by_variable = [basis.modes(moments[block, block]) for basis, block in zip(splines, blocks, strict=True)]
    modes, roughness = zip(*by_variable, strict=True)

    def curves(modes: Sequence[np.ndarray], roughness: Sequence[np.ndarray]) -> list[OptimalTransformation]:
        all_modes = block_diag(*modes)
        amounts = smooth_correlation(all_modes.T @ moments @ all_modes, roughness, len(places[0].within))
        return list(map(OptimalTransformation, splines, map(np.matmul, modes, amounts)))

    free = curves(modes, roughness)
    if _is_spike(splines[0].combine(free[0].coefficients, places[0])):
        return curves([modes[0][:, :1], *modes[1:]], [roughness[0][:1], *roughness[1:]])
    return free


def _is_spike(transformed: np.ndarray) -> bool:
    """Return whether a transformation only marks a few rows, which gives Psi = 1 and means nothing."""
    few = min(SPIKE_ROWS, int(np.ceil(SPIKE_ROW_SHARE * len(transformed))))
    return bool(np.partition(transformed**2, -few)[-few:].sum() > SPIKE_VARIANCE * len(transformed))


def _as_floats(values: ArrayLike, name: str) -> np.ndarray:
    """Convert to an array of floats, in which masked entries are NaN."""
    try:
        array = np.ma.asarray(values) if np.ma.isMaskedArray(values) else np.asarray(values)
        if array.dtype.kind in "biufO":
            return np.ma.filled(array.astype(float, copy=False), np.nan)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"{name} must hold real numbers, in rows of equal length. Give text and dates as numbers, split "
        "complex values into two columns, and drop rows with missing values."
    )


def _checked_variables(y: ArrayLike, X: ArrayLike) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the variables (1 + columns, rows), the response first, and the names of the columns."""
    response, predictors = _as_floats(y, "y"), _as_floats(X, "X")
    if response.ndim == 0 or response.shape[1:] not in ((), (1,)):
        raise InputError(
            f"y must be a vector, but has shape {response.shape}. Call ace(y, X), with y flattened."
        )
    if predictors.ndim not in (1, 2) or len(predictors) != len(response):
        raise InputError(
            f"X has shape {predictors.shape}, but needs one row for each of the {len(response)} values of y. "
            "Give one column for each predictor, as numpy.column_stack does."
        )
    columns = predictors.shape[1] if predictors.ndim == 2 else 1
    _check_size(len(response), columns)
    names = tuple(map(str, getattr(X, "columns", [f"x{index + 1}" for index in range(columns)])))
    variables = np.empty((1 + columns, len(response)))
    variables[0], variables[1:] = response.ravel(), predictors.T
    _check_values(variables, names)
    return variables, names


def _check_size(rows: int, columns: int) -> None:
    if not 1 <= columns <= MAX_COLUMNS:
        raise InputError(f"X has {columns} columns. Give from 1 to {MAX_COLUMNS} predictors.")
    if rows < (needed := max(MIN_ROWS, MIN_ROWS_PER_VARIABLE * (columns + 1))):
        raise InputError(f"There are {rows} rows, but an X of this width needs {needed}. Give more rows.")


def _check_values(variables: np.ndarray, names: tuple[str, ...]) -> None:
    if not (finite := np.isfinite(variables)).all():
        variable, row = np.argwhere(~finite)[0]
        where = f"Column {names[variable - 1]} of X" if variable else "y"
        raise InputError(f"{where} has NaN or an infinite value, first at index {row}. Drop such rows.")
    varies = variables.min(axis=1) < variables.max(axis=1)
    if not varies[0]:
        raise InputError("y is constant, so it correlates with nothing. Give a response that varies.")
    if not varies[1:].any():
        raise InputError("Every column of X is constant. Give at least one predictor that varies.")
