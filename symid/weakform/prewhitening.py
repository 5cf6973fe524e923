"""Generalised least squares for the errors that a detector repeats.

A pixel's offset is the same in every frame, so it lies in the mean over time of the rows. That mean is scaled
down until white noise alone would account for its scatter, and the model of white noise then holds again.
The same goes for a pixel's gain and position, and across the space axes for a frame's gain.
"""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np
import sympy

from symid.observation.patterns import orthogonal_modes
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature, lower
from symid.symbolic.library import Part
from symid.weakform.block import Block

# A nonlinear law passes an offset on with a factor that changes with the field. This share of the offset's
# variance is allowed for along each further mode.
NONLINEAR_LEAK = 0.1
# A few dozen frames give a flicker's variance within a factor of two, and windows flatten its mode
# severalfold.
# It takes only two rows of each frame, so erring on the safe side costs little.
FLICKER_MARGIN = 10.0


def windowed(block: Block, field: str, factors: Sequence[sympy.Expr]) -> np.ndarray:
    """(factors, *rows): the integral of each against each window."""
    features = [Feature(lower((Part(field, (0,) * len(block.shape), factor),))) for factor in factors]
    return block.columns(features, {field: 1.0})[0].T.reshape(-1, *block.row_mask.shape)


def _shrunk(
    columns: np.ndarray, regressors: np.ndarray, variances: Iterable[float], leak: float, gain: float
) -> np.ndarray:
    """Columns (n, along, across), with each mode along the first axis of the rows scaled down.

    `gain` turns a mode's variance over these rows into its ratio to the noise's.
    """
    for (mode, squares), variance in zip(orthogonal_modes(list(regressors)), variances, strict=True):
        kept = 1 / np.sqrt(1 + gain * (variance * squares + leak * len(mode)))
        columns = columns - mode * ((1 - kept) * np.einsum("nij,ij->nj", columns, mode))[:, None]
    return columns


def _of_field(block: Block, field: str, columns: np.ndarray) -> np.ndarray:
    noise, rows, axes = block.design.noise[field], block.row_mask.shape, len(block.shape)
    if not (noise.patterns and noise.variance):
        return columns
    slopes = [
        FieldDerivative.of(field, tuple(int(a == axis) for a in range(axes))) for axis in range(1, axes)
    ]
    one, *means = windowed(block, field, [sympy.S.One, slopes[0].underived, *slopes]).reshape(
        axes + 1, rows[0], -1
    )
    mask, flat = block.row_mask.reshape(rows[0], -1), columns.reshape(len(columns), rows[0], -1)
    level, *tilts = (own / np.where(mask > 0, one, 1) for own in means)
    if any(pixels := noise.patterns.of_pixels):
        change = mask * (level - level.mean(axis=0))
        modes = np.array(
            [mask, level, tilts[0] * block.design.axes[1].step, *tilts[1:], change**2, change**3]
        )
        variances = [*pixels, *[0.0] * (len(modes) - len(pixels))]
        leak = NONLINEAR_LEAK * (pixels[0] + pixels[1] * float(np.mean(change**2)))
        flat = _shrunk(flat, modes, variances, leak, block.shape[0] / rows[0] / noise.variance)
    if any(frames := noise.patterns.of_frames):
        gain = FLICKER_MARGIN * prod(block.shape[1:]) / prod(rows[1:]) / noise.variance
        flat = _shrunk(flat.swapaxes(1, 2), np.array([mask.T, level.T]), frames, 0.0, gain).swapaxes(1, 2)
    return flat.reshape(columns.shape)


def prewhitened(block: Block, fields: Sequence[str], columns: np.ndarray) -> np.ndarray:
    """`columns` has the shape (equations, n, *rows), with one equation for each of the `fields`."""
    if not any(block.design.noise[field].patterns for field in fields):
        return columns
    return np.array([_of_field(block, field, own) for field, own in zip(fields, columns, strict=True)])
