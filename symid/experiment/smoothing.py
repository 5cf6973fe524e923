"""Splines through the samples of a grid, with as few knots as their noise allows."""

from collections.abc import Sequence
from math import comb

import numpy as np
from scipy.interpolate import BSpline, NdBSpline, make_lsq_spline

from symid.inference.choices import FEW, SIGNIFICANT
from symid.observation.choices import DIFFERENCE_ORDER, NORMAL_MAD
from symid.operators.splines import DEGREE
from symid.prediction.choices import LEAST_NOISE
from symid.symbolic.curves import SplineFunction, spline_function

# An interval is split if its residual exceeds the noise's by this many standard deviations.
SPLIT_DEVIATIONS = 2.5


def clamped_knots(breaks: np.ndarray, degree: int) -> np.ndarray:
    return np.pad(breaks, degree, mode="edge")


def _noise_of(values: np.ndarray) -> float:
    """A robust standard deviation from high differences along the longest axis, or 0 if that is short."""
    axis = int(np.argmax(values.shape))
    if values.shape[axis] < 4 * DIFFERENCE_ORDER:
        return 0.0
    differences = np.diff(values, DIFFERENCE_ORDER, axis)
    return float(
        np.median(abs(differences)) / (NORMAL_MAD * np.sqrt(comb(2 * DIFFERENCE_ORDER, DIFFERENCE_ORDER)))
    )


def unresolved_lead(series: np.ndarray, spread: float) -> int:
    """The number of first frames of a series (t, ...) between which a cubic would err by more than the noise.

    It is 0 if that holds for more than a quarter of the series, as no cut could help then.
    """
    if len(series) < 4 * DIFFERENCE_ORDER:
        return 0
    noise = max(_noise_of(np.nan_to_num(series)), LEAST_NOISE * spread)
    differences = (
        abs(np.diff(series, DIFFERENCE_ORDER, axis=0))
        .reshape(len(series) - DIFFERENCE_ORDER, -1)
        .mean(axis=1)
    )
    first = int(
        np.argmin(differences > SIGNIFICANT * np.sqrt(comb(2 * DIFFERENCE_ORDER, DIFFERENCE_ORDER)) * noise)
    )
    return first * (first < len(series) / 4)


def _fit_along(points: np.ndarray, lines: np.ndarray, noise: float) -> tuple[np.ndarray, int, np.ndarray]:
    """The knots, degree and coefficients of a least-squares spline through each column of `lines`.

    Intervals are halved while they leave more than noise, as in P. Dierckx, Curve and Surface Fitting with
    Splines (1993), chapter 5. The knots are data sites, so that the limit is the not-a-knot interpolant.
    """
    degree, last = min(DEGREE, len(points) - 1), len(points) - 1
    if not last:
        return points[0] + np.array([0, 1.0]), 0, lines
    cuts = np.array([0, last])
    while True:
        knots = clamped_knots(points[cuts], degree)
        # The default, by QR, takes a time that grows as the points times the knots.
        spline = make_lsq_spline(points, lines, knots, degree, method="norm-eq")
        residuals = (lines - spline(points)) / noise
        counts = np.diff(np.r_[cuts[:-1], len(points)]) * lines.shape[1]
        # White noise has its variance, and no correlation between neighbours.
        excess = np.add.reduceat((residuals**2 - 1).sum(axis=1), cuts[:-1]) / np.sqrt(2 * counts)
        shared = np.add.reduceat((residuals[1:] * residuals[:-1]).sum(axis=1), cuts[:-1]) / np.sqrt(counts)
        middles = ((cuts[:-1] + cuts[1:]) // 2)[np.maximum(excess, shared) > SPLIT_DEVIATIONS]
        new = np.setdiff1d(middles.clip(2, last - 2), cuts) if last > DEGREE else cuts[:0]
        if not len(new):
            return knots, degree, spline.c
        cuts = np.union1d(cuts, new)


def _without_holes(values: np.ndarray, points: Sequence[np.ndarray]) -> np.ndarray:
    """Fill each NaN by linear interpolation, along the first axis on which it has known neighbours."""
    values = values.copy()
    for axis, along in enumerate(points):
        lines = np.moveaxis(values, axis, -1)
        for index in np.argwhere(np.isnan(lines).any(axis=-1) & ~np.isnan(lines).all(axis=-1)):
            line = lines[tuple(index)]
            line[:] = np.interp(along, along[~np.isnan(line)], line[~np.isnan(line)])
    return values


def smoothing_spline(
    values: np.ndarray, points: Sequence[np.ndarray], noise: float | None = None
) -> NdBSpline:
    """A tensor spline through values on the grid of these points, or a constant if there are none.

    By default the noise is estimated from the values.
    """
    points = list(points) or [np.zeros(1)]
    coefficients = _without_holes(np.array(values, float, ndmin=1), points)
    floor = LEAST_NOISE * (coefficients.std() or abs(coefficients).max() or 1.0)
    noise, knots, degrees = max(_noise_of(coefficients) if noise is None else noise, floor), [], []
    for axis, along in enumerate(points):
        lines = np.moveaxis(coefficients, axis, 0)
        knot_vector, degree, fitted = _fit_along(along, lines.reshape(len(along), -1), noise)
        coefficients = np.moveaxis(fitted.reshape(-1, *lines.shape[1:]), 0, axis)
        knots.append(knot_vector)
        degrees.append(degree)
    return NdBSpline(tuple(knots), coefficients, tuple(degrees))


def with_spare_knots(spline: NdBSpline, points: np.ndarray, values: np.ndarray) -> NdBSpline:
    """The least-squares spline of a series with each interval halved, so that it has hardly any bias."""
    points, values = points[~np.isnan(values)], values[~np.isnan(values)]
    cuts = np.unique(np.searchsorted(points, spline.t[0]).clip(0, len(points) - 1))
    cuts = np.union1d(cuts, ((cuts[:-1] + cuts[1:]) // 2)[np.diff(cuts) > 2 * DEGREE])
    knots = clamped_knots(points[cuts], DEGREE)
    return NdBSpline((knots,), make_lsq_spline(points, values, knots, DEGREE).c, DEGREE)


def error_root(spline: NdBSpline, points: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """A square root of the covariance of the coefficients of a spline that smooths a noisy series.

    None if the series has no noise that matters, or no more values than the spline has coefficients.
    """
    points, values = points[~np.isnan(values)], values[~np.isnan(values)]
    design, spare = (
        BSpline.design_matrix(points, spline.t[0], spline.k[0]).toarray(),
        len(points) - spline.c.size,
    )
    noise = np.linalg.norm(values - design @ spline.c) / np.sqrt(max(spare, 1))
    if spare < FEW or noise <= 2 * LEAST_NOISE * values.std():
        return None
    _, sizes, axes = np.linalg.svd(design, full_matrices=False)
    return noise * axes.T / sizes.clip(0.1)


def known_function(name: str, values: np.ndarray, points: Sequence[np.ndarray]) -> type[SplineFunction]:
    """Exact values on a grid of one or two axes, as a sympy function."""
    return spline_function(name, smoothing_spline(values, points, 0.0))
