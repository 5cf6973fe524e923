"""The axes along which the samples are too far apart for the weak form."""

import numpy as np

from symid.inference.choices import COARSE_SHARE, DOMINANCE, FEW
from symid.inference.moments import Moments
from symid.weakform.block import Block
from symid.weakform.truncation import TIME_ERROR_MARGIN


def _is_rough(block: Block, field: str, axis: int) -> bool:
    """Whether second differences along the axis are as large as first ones, beyond what noise gives.

    That means about six samples to a wavelength. They must also dominate the noise, whose model is least
    exact at the grid scale.
    """
    if block.shape[axis] < 3 or block.has_holes:
        return False
    noise, steps = block.design.noise[field], np.diff(block.fields[field].real, axis=axis)
    variance = np.mean(noise.variances_at(block.fields[field])[0])
    weights = noise.correlation_filter[axis]
    # The errors of pixels are white along space, and those of frames along time.
    variances = noise.patterns.of_pixels if axis else noise.patterns.of_frames
    sizes = (1.0, block.fields[field].real.var())
    pattern = sum(part * size for part, size in zip(variances, sizes, strict=False))
    floors = [
        variance * np.sum(np.convolve(weights, s) ** 2) + pattern * np.dot(s, s)
        for s in ([1, -1], [1, -2, 1])
    ]
    first, second = (np.vdot(d, d) / d.size for d in (steps, np.diff(steps, axis=axis)))
    first, second = first - floors[0], second - floors[1]
    return bool(first > 0 and second > max(DOMINANCE * floors[1], first))


def _leaps(block: Block, field: str) -> bool:
    """Whether a field changes so much between its few frames that a second-order stencil is too rough."""
    if block.design.axes[0].accuracy > 2:
        return False
    values = block.fields[field]
    change = np.mean(np.abs(np.diff(values, axis=0)) ** 2) - 2 * block.design.noise[field].variance
    return bool(TIME_ERROR_MARGIN * change / 6 > COARSE_SHARE * values.var())


def sparse_axes(block: Block, field: str) -> frozenset[int]:
    """The axes with a few probes or frames, or with features of fewer than about six samples."""
    return frozenset(
        axis
        for axis, size in enumerate(block.shape)
        if (1 < size < FEW if axis else _leaps(block, field)) or _is_rough(block, field, axis)
    )


def unresolved_axes(moments: Moments) -> frozenset[int]:
    """The axes along which the stencils err noticeably for this law."""
    errors = moments.discretisation
    by_axis = [errors.by_axis[0] + errors.certain, *errors.by_axis[1:]]
    return frozenset(a for a, error in enumerate(by_axis) if error > COARSE_SHARE**2 * moments.signal > 0)
