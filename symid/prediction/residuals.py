"""What the residuals of a prediction say of the noise, and of the error of the law."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from symid.inference.choices import DOMINANCE, RIVAL_LEVEL, SIGNIFICANT
from symid.prediction.choices import LEAST_NOISE, STRETCHES, TOLERATED_CORRELATION
from symid.prediction.segments import Segment


class Weights(NamedTuple):
    """The variances of each variable's samples, in units of a segment's noise variance.

    The `inner` samples are predicted from the `outer` ones: the first frame and the outermost places.
    """

    inner: np.ndarray
    outer: np.ndarray

    def differs_from(self, other: "Weights") -> bool:
        """Whether some variance differs by a factor of two. Less hardly moves an estimate."""
        return bool(np.abs(np.log2(np.divide(self, other))).max() > 1)


def sample_variances(segment: Segment, weights: Weights, frames: slice) -> np.ndarray:
    """(frames, variables, places): the noise, and in predicted samples the law's error too."""
    is_predicted = ~segment.drives_wall & (np.arange(len(segment.times))[frames, None, None] > 0)
    excess = (weights.inner - weights.outer)[:, None] * is_predicted
    return segment.noise[:, None] ** 2 * (weights.outer[:, None] * segment.noise_shape[frames] + excess)


class ResidualVariances(NamedTuple):
    """For each variable, of the residuals at inner places, in units of a segment's noise variance.

    Attributes:
        total: Their variance.
        structured: The part that neighbouring samples share, or zero if chance explains it.
        long_run: The variance of white noise that would give means over stretches the same scatter.
    """

    total: np.ndarray
    structured: np.ndarray
    long_run: np.ndarray

    @property
    def is_white(self) -> bool:
        return not self.structured.any()

    @property
    def is_mostly_structured(self) -> bool:
        """Whether the law's own error outweighs the noise of some variable."""
        return bool(np.any(2 * self.structured > self.total))

    @property
    def dominates_noise(self) -> bool:
        """Whether the law's own error dominates the noise of some variable."""
        return bool(np.any(self.structured > DOMINANCE * (self.total - self.structured)))

    @property
    def weights(self) -> Weights:
        """The outer samples keep the instrument's noise, so that an error of the law cannot move them."""
        return Weights(self.long_run, np.where(self.structured > 0, np.minimum(self.total, 1), self.total))


def _pooled_mean(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean for each variable of arrays (frames, variables, places) with NaN, and the count."""
    counts = np.sum([np.sum(~np.isnan(array), axis=(0, 2)) for array in arrays], axis=0)
    return np.sum([np.nansum(array, axis=(0, 2)) for array in arrays], axis=0) / np.maximum(counts, 1), counts


def _block_variances(segment: Segment, residuals: np.ndarray, groups: int) -> np.ndarray:
    """The squared sum over each stretch and each of so many groups of places, over its count."""
    frames = np.unique(segment.stretches[1:], return_index=True)[1]
    places = np.unique(np.arange(groups) * residuals.shape[2] // groups)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(array, frames, axis=0), places, axis=2)
        for array in (np.nan_to_num(residuals), 1.0 * ~np.isnan(residuals))
    )
    return sums**2 / np.where(counts > 0, counts, np.nan)


def residual_variances(segments: Sequence[Segment], predictions: Sequence[np.ndarray]) -> ResidualVariances:
    """Split the residuals' variance by their covariance at a lag of one frame or place, and by batch means.

    See B. Schmeiser, Oper. Res. 30, 556 (1982). Each prediction has the shape of its segment's values.
    """
    residuals = [
        ((segment.values - predicted) / segment.noise[:, None])[1:, :, segment.is_inner]
        for segment, predicted in zip(segments, predictions, strict=True)
    ]
    total, samples = _pooled_mean([r**2 for r in residuals])
    floor = np.max([(LEAST_NOISE * segment.spread / segment.noise) ** 2 for segment in segments], axis=0)
    structured = np.zeros_like(total)
    for products in ([r[1:] * r[:-1] for r in residuals], [r[..., 1:] * r[..., :-1] for r in residuals]):
        covariance, pairs = _pooled_mean(products)
        chance = np.sqrt(_pooled_mean([product**2 for product in products])[0] / np.maximum(pairs, 1))
        is_real = covariance > SIGNIFICANT * chance + TOLERATED_CORRELATION * total + floor
        structured = np.maximum(structured, np.where(is_real, covariance, 0))
    total = np.maximum(total, floor)
    blocks = (
        [_block_variances(*pair, n) for pair in zip(segments, residuals, strict=True)] for n in (1, STRETCHES)
    )
    (whole, count), (parts, _) = map(_pooled_mean, blocks)
    # A small error that a whole stretch shares shows in its mean, long before it does between neighbours.
    shared = (whole - total) * count / samples
    is_real = (whole * count > total * chdtri(count, RIVAL_LEVEL)) & (
        shared > TOLERATED_CORRELATION * total + floor
    )
    structured, batches = np.maximum(structured, np.where(is_real, shared, 0)), np.maximum(whole, parts)
    return ResidualVariances(total, structured, np.where(structured > 0, np.maximum(batches, total), total))
