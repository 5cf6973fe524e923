"""Generalised least squares for the errors that a detector repeats.

A pixel's offset is the same in every frame, so it lies in the mean over time of the rows. That mean is scaled
down until white noise alone would account for its scatter, and the model of white noise then holds again.
The same goes for a pixel's gain and position, and across the space axes for a frame's gain.
"""

from collections.abc import Iterable, Sequence
from math import prod
from operator import mul
from typing import NamedTuple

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
# severalfold. It takes only two rows of each frame, so erring on the safe side costs little.
FLICKER_MARGIN = 10.0


def windowed(block: Block, field: str, factors: Sequence[sympy.Expr]) -> np.ndarray:
    """(factors, *rows): the integral of each against each window."""
    features = [Feature(lower((Part(field, (0,) * len(block.shape), factor),))) for factor in factors]
    return block.on_rows(block.columns(features, {field: 1.0}))[0]


class _Mode(NamedTuple):
    """Unit vectors along the first axis of the rows, and the share of each that is `kept`."""

    direction: np.ndarray
    kept: np.ndarray


def _modes(
    regressors: Sequence[np.ndarray], variances: Sequence[float], leak: float, gain: float
) -> list[_Mode]:
    """Keep 1 / sqrt(1 + r) of each mode, where r is `gain` times its variance: the ratio to the noise's."""
    modes = []
    for mode, _ in orthogonal_modes(regressors):
        parts = (abs(np.einsum("ij,ij->j", mode.conj(), regressor)) ** 2 for regressor in regressors)
        modes.append(
            _Mode(mode, 1 / np.sqrt(1 + gain * (sum(map(mul, variances, parts)) + leak * len(mode))))
        )
    return modes


def _shrunk(columns: np.ndarray, modes: Sequence[_Mode]) -> np.ndarray:
    for direction, kept in modes:
        columns = (
            columns - direction * ((1 - kept) * np.einsum("nij,ij->nj", columns, direction.conj()))[:, None]
        )
    return columns


class Prewhitener:
    """Scales down the modes of the rows in which a detector's errors lie, in the equation of one field.

    Its modes have the shape (rows in time, rows in space), or the reverse.
    """

    def __init__(self, block: Block, field: str) -> None:
        noise, rows, axes = block.design.noise[field], block.row_mask.shape, len(block.shape)
        slopes = [
            FieldDerivative.of(field, tuple(int(a == axis) for a in range(axes))) for axis in range(1, axes)
        ]
        factors = [sympy.S.One, slopes[0].underived, *slopes]
        means = windowed(block, field, factors).reshape(axes + 1, rows[0], -1)
        flat, level, *tilts = means / means[0].real.max()
        level = level - flat * block.fields[field].mean()
        self.field, self._in_time, self._in_space = field, list[_Mode](), list[_Mode]()
        if any(pixels := noise.patterns.of_pixels):
            change = flat * (level - level.mean(axis=0))
            power = abs(change) ** 2
            modes = [flat, level, tilts[0] * block.design.axes[1].step, *tilts[1:], power, power * change]
            modes += [change**2] * np.iscomplexobj(change)
            leak = NONLINEAR_LEAK * (pixels[0] + pixels[1] * float(power.mean()))
            self._in_time = _modes(modes, pixels, leak, block.shape[0] / rows[0] / noise.variance)
        if any(frames := noise.patterns.of_frames):
            gain = FLICKER_MARGIN * prod(block.shape[1:]) / prod(rows[1:]) / noise.variance
            self._in_space = _modes([flat.T, level.T], frames, 0.0, gain)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        """Prewhiten columns of the shape (n, *rows)."""
        flat = _shrunk(columns.reshape(*columns.shape[:2], -1), self._in_time)
        return _shrunk(flat.swapaxes(1, 2), self._in_space).swapaxes(1, 2).reshape(columns.shape)

    def noise_share(self, feature: Feature) -> float:
        """The share of a column's noise that is kept, given that the modes are made of the noisy field."""
        orders = [sum(operator.order for operator in piece.operators) for piece in feature.pieces]
        integrand = feature.pieces[0].integrand if len(orders) == 1 else None
        if (
            integrand is None
            or feature.pieces[0].operators[0].order
            or [d.field for d in integrand.derivatives] != [self.field]
        ):
            return 1.0
        if any(integrand.derivatives[0].orders) or orders[0] > bool(
            self._in_time and integrand.factor.is_Symbol
        ):
            return 1.0
        in_space = self._in_space[1:2] * (not orders[0])
        return prod(float(mode.kept.mean()) for mode in (*self._in_time[1 + orders[0] :][:1], *in_space))


def prewhiteners(block: Block, fields: Iterable[str]) -> dict[str, Prewhitener]:
    """A prewhitener for each of the fields whose noise has patterns."""
    noises = block.design.noise
    return {
        field: Prewhitener(block, field)
        for field in fields
        if noises[field].patterns and noises[field].variance
    }
