"""Periodic axes: recognise one, and drop an end point that is stored twice."""

from collections.abc import Iterable, Iterator
from itertools import tee
from math import comb
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri

from symid.data.coordinates import even_step
from symid.data.description import described
from symid.data.names import listed
from symid.data.scattered import axes_of
from symid.data.values import sample_frames
from symid.errors import InputError
from symid.inference.choices import FEW, SIGNIFICANT, TEST_LEVEL
from symid.observation.binning import bin_means
from symid.observation.choices import DIFFERENCE_ORDER, HARMLESS_NOISE, LARGE_SAMPLE

Lines = NDArray[Any]  # (lines, points along the axis)

_FRAMES = 256  # enough that the noise in a mean square is under a tenth of it
_SEAM_EXCESS = 3.0  # in mean square, over the roughest place inside: the sharpest front may sit there
_MUCH_SMOOTHER = 0.1  # in mean square; noise alone changes the roughness of a place by far less
_REPEAT_GAP = 0.01  # in mean square: the ends differ by a tenth of what neighbours do
# An end that varies by this share of the field's variance is held by no wall.
_LEAST_END_VARIANCE = 0.1


def may_be_periodic(data: xr.Dataset, axis: str) -> bool:
    """Does every field of a checked Dataset continue across the seam of this axis as smoothly as inside?

    A field that is flat at both ends does. An uneven axis, or one of fewer than 12 points, never does.
    Only a sample of frames is read.
    """
    samples = _ring_samples(data, axis)
    return bool(samples) and all(_is_smooth(_ever_coarser(lines)) for lines in samples)


def looks_periodic(data: xr.Dataset, axis: str) -> bool:
    """Is the seam smooth, as in `may_be_periodic`, and is some slope or bend seen to cross it?

    Flat ends are no evidence: a spot in a dish has them as much as a soliton on a ring.
    """
    samples = _ring_samples(data, axis)
    seams = [tee(_ever_coarser(lines)) for lines in samples]
    return all(_is_smooth(scales) for scales, _ in seams) and any(_is_crossed(scales) for _, scales in seams)


def wrap(data: xr.Dataset, axes: Iterable[str]) -> xr.Dataset:
    """A checked Dataset made ready for these periodic axes: each exists, is even, and has no point twice."""
    for axis in [axes] if isinstance(axes, str) else axes:
        require_space_axis(data, axis)
        if even_step(data[axis].values) is None:
            raise InputError(
                f"The axis {axis} is unevenly spaced, so it cannot be periodic. Leave it out of --periodic "
                "(periodic=), or resample the data on an even grid."
            )
        if data.sizes[axis] > 2 * DIFFERENCE_ORDER and _end_is_repeated(_sample_lines(data, axis)):
            note = f"The last point of the periodic axis {axis} repeats the first, and was dropped."
            data = described(data.isel({axis: slice(-1)}), [note])
    return data


def ends_meet(data: xr.Dataset, axis: str) -> bool:
    """Whether the two ends change together as neighbours do, although the seam is rougher than the rest.

    A smooth seam is left to `looks_periodic`, as flat ends between closed walls change together too.
    """
    samples = _ring_samples(data, axis)
    if all(_is_smooth(_ever_coarser(lines)) for lines in samples):
        return False
    lines = np.vstack(samples)
    ends, gap = (
        _mean_square(lines[:, [0, -1]] - np.nanmean(lines[:, [0, -1]], axis=0)),
        lines[:, 0] - lines[:, -1],
    )
    along = _mean_square(lines - np.nanmean(lines, axis=1, keepdims=True)).mean()
    return bool(min(*ends, along) > _LEAST_END_VARIANCE and _mean_square(gap) < ends.mean())


def require_space_axis(data: xr.Dataset, axis: str) -> None:
    space = axes_of(data)[1:]
    if axis not in space:
        advice = f"Choose from {listed(space)}" if space else "The data has none, so leave it out"
        raise InputError(f"--periodic (periodic=) names {axis!r}, which is not a space axis. {advice}.")


def _ring_samples(data: xr.Dataset, axis: str) -> list[Lines]:
    """Sampled lines without a repeated end; none if the axis cannot be judged."""
    require_space_axis(data, axis)
    if data.sizes[axis] < FEW or even_step(data[axis].values) is None:
        return []
    samples = _sample_lines(data, axis)
    return [lines[:, :-1] for lines in samples] if _end_is_repeated(samples) else samples


def _sample_lines(data: xr.Dataset, axis: str) -> list[Lines]:
    """For each field that is known at both ends, some lines along the axis, in units of their spread."""
    samples = []
    for field in data.data_vars.values():
        frames = sample_frames(field.variable, _FRAMES)
        lines = np.moveaxis(frames, field.dims.index(axis), -1).reshape(-1, data.sizes[axis])
        count = min(len(lines), max(LARGE_SAMPLE // data.sizes[axis], _FRAMES))
        lines = lines[np.linspace(0, len(lines) - 1, count).astype(int)]
        lines = lines.astype(np.result_type(lines, float))
        if np.isfinite(lines[:, 0] + lines[:, -1]).any():
            lines -= np.nanmean(lines[:, 0] + lines[:, -1]) / 2
            known = lines[np.isfinite(lines)] if np.isnan(lines.sum()) else lines
            samples.append(lines / (known.std() or 1.0))
    return samples


def _mean_square(values: Lines) -> NDArray[np.float64]:
    """The mean square over the lines, leaving out holes. Zero where there are only holes."""
    if np.isfinite(sums := np.einsum("i...,i...->...", values, values.conj()).real).all():
        return sums / len(values)
    return np.nansum(np.abs(values) ** 2, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def _white_ratio(order: int) -> float:
    """The mean square of differences of white noise of this order, over that at DIFFERENCE_ORDER."""
    return comb(2 * order, order) / comb(2 * DIFFERENCE_ORDER, DIFFERENCE_ORDER)


class _Seam:
    """The mean squares of differences along lines that were joined end to start.

    Attributes:
        across, inside: by order, those of the differences that do and do not span the seam.
        beside: by order, the mean of the two that end at the seam.
        is_noisy: whether most of the line is as rough as white noise.
        chance: the factor by which noise alone may raise one mean square.
    """

    def __init__(self, left: Lines, right: Lines) -> None:
        joined, seam = np.hstack([left, right]), left.shape[1]
        first = np.diff(joined)
        second = np.diff(first)
        differences = {1: first, 2: second, DIFFERENCE_ORDER: np.diff(second, DIFFERENCE_ORDER - 2)}
        roughness = {order: _mean_square(values) for order, values in differences.items()}
        self.across = {order: squares[seam - order : seam] for order, squares in roughness.items()}
        self.inside = {
            order: np.delete(squares, slice(seam - order, seam)) for order, squares in roughness.items()
        }
        self.beside = {
            order: squares[[seam - order - 1, seam]].mean() for order, squares in roughness.items()
        }
        self.is_noisy = np.median(roughness[DIFFERENCE_ORDER]) > np.median(roughness[2]) / _white_ratio(2) / 2
        self.chance = 1 + SIGNIFICANT * np.sqrt(2 / len(joined))

    def allowed(self, order: int) -> float:
        """The largest mean square of differences of this order that a smooth seam has."""
        excess = min(_SEAM_EXCESS, self.chance) if self.is_noisy else _SEAM_EXCESS
        return float(excess * self.inside[order].max() + HARMLESS_NOISE**2)

    def noise(self, order: int) -> float:
        """The largest mean square that white noise gives, if as strong as at the seam or the median place."""
        roughest = max(self.across[DIFFERENCE_ORDER].mean(), np.median(self.inside[DIFFERENCE_ORDER]))
        return float(self.chance * roughest * _white_ratio(order))

    def lively(self, order: int) -> float:
        """The least mean square, beyond noise, that tells a pattern from a flat background."""
        return float(
            min(_MUCH_SMOOTHER * self.inside[order].mean(), _SEAM_EXCESS * self.allowed(DIFFERENCE_ORDER))
        )


def _ever_coarser(lines: Lines) -> Iterator[_Seam]:
    """The seam, and then that of means of pairs for as long as noise, which hides things, is what we see."""
    # In units of the spread, single precision is far below what counts as negligible, and twice as fast.
    lines, half = lines.astype(np.complex64 if np.iscomplexobj(lines) else np.float32), lines.shape[1] // 2
    left, right = lines[:, half:], lines[:, :half]
    while True:
        yield (seam := _Seam(left, right))
        if not seam.is_noisy or left.shape[1] + right.shape[1] < 2 * FEW:
            return
        left, right = bin_means(left[:, ::-1], [2])[:, ::-1], bin_means(right, [2])


def _is_smooth(seams: Iterable[_Seam]) -> bool:
    return all(
        seam.across[order].max() <= seam.allowed(order) for seam in seams for order in (1, DIFFERENCE_ORDER)
    )


def _is_crossed(seams: Iterable[_Seam]) -> bool:
    for seam in seams:
        # A crest on the seam has no slope there, but a bend. A step between two flat ends has none beside it.
        if any(
            seam.noise(order) + seam.lively(order)
            < seam.across[order].min()
            < _SEAM_EXCESS * seam.beside[order]
            for order in (1, 2)
        ):
            return True
        # Noise hides no slope any more, and wider means would reach what only lies near the ends.
        if all(seam.noise(order) < seam.lively(order) for order in (1, 2)):
            break
    return False


def _end_is_repeated(samples: list[Lines]) -> bool:
    if not samples:
        return False
    lines = np.vstack(samples)
    gap = lines[:, 0] - lines[:, -1]
    neighbours = _mean_square(np.concatenate([lines[:, 1] - lines[:, 0], lines[:, -1] - lines[:, -2]]))
    if _mean_square(gap) < _REPEAT_GAP * neighbours:
        # Equal ends also occur in a field that is symmetric about a seam between two points.
        return bool(_seam_roughness(lines) >= _MUCH_SMOOTHER * _seam_roughness(lines[:, :-1]))
    return _gap_is_only_noise(lines, gap)


def _seam_roughness(lines: Lines) -> float:
    return float(
        _mean_square(
            np.diff(np.hstack([lines[:, -DIFFERENCE_ORDER:], lines[:, :DIFFERENCE_ORDER]]), DIFFERENCE_ORDER)
        ).sum()
    )


def _gap_is_only_noise(lines: Lines, gap: NDArray[Any]) -> bool:
    """Whether the end was repeated before noise was added, so that the gap does not follow the slope.

    The gap is 0 times the slope if the end is repeated, and 1 times if not. Points further out give two
    measures of the slope with independent noise, so that noise does not shrink the estimate of that factor.
    """
    near = (lines[:, 1] - lines[:, -2]) / 3
    far = (lines[:, 2:DIFFERENCE_ORDER].sum(axis=1) - lines[:, -DIFFERENCE_ORDER:-2].sum(axis=1)).conj()
    shortfall = ((near / 2 - gap) * far).real  # positive on average if the factor is below a half
    shortfall = shortfall[np.isfinite(shortfall)]
    if shortfall.size < FEW:
        return False
    significant = shortfall.mean() > -ndtri(TEST_LEVEL / 2) * shortfall.std() / np.sqrt(shortfall.size)
    # Walls that hold both ends near one value also give no gap, but leave a kink.
    return bool(significant and np.nansum((near * far).real) > 0 and _is_smooth(_ever_coarser(lines[:, :-1])))
