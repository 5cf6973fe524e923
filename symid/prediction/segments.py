"""The samples that a prediction is compared with: stretches of frames without a pause, with a first guess."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symid.errors import InputError
from symid.inference.choices import FEW
from symid.prediction.basis import DEGREE, Basis, BSplineBasis, FourierBasis
from symid.prediction.choices import (
    LARGEST_BASIS,
    LEAST_NOISE,
    MOST_WORK,
    PROJECTION_ERROR,
    SMALLEST_BASIS,
    SPARE_FUNCTIONS,
    STRETCHES,
)
from symid.prediction.frames import ROUNDED_CLOCK, fill_linearly, relative_variances
from symid.simulation.boundaries import Sides

# Each length of a step needs a matrix exponential. Beyond so many, times move to a clock this much finer.
STEP_LENGTHS = 32
# So many frames show how many functions of space a record needs.
SAMPLED_FRAMES = 48


class Unpredictable(InputError):
    """A law or a record that the fit by prediction cannot take."""


@dataclass(frozen=True, eq=False)
class Segment:
    """Frames of one run without a pause between them.

    Attributes:
        values, denoised: Of shape (frames, variables, places). Only the first has NaN, where samples lack.
        measured_noise: The standard deviation of each variable's white noise.
        walls: By field, the conditions that were declared.
        blur: The standard deviation of the patch over which a sample averages.
        size: The number of functions of space. By default the denoised frames decide.
        steady_orders: For each end, the orders of the derivatives that are taken to be zero there.
            The field itself may be any constant.
    """

    run: int
    times: np.ndarray
    places: np.ndarray
    variables: tuple[str, ...]
    values: np.ndarray
    denoised: np.ndarray
    measured_noise: np.ndarray
    is_periodic: bool
    walls: Mapping[str, Sides]
    controls: Mapping[str, float]
    blur: float = 0.0
    size: int | None = None
    steady_orders: tuple[tuple[int, ...], ...] = ((), ())

    @cached_property
    def steps(self) -> np.ndarray:
        """The time from each frame to the next, rounded so that few distinct lengths occur."""
        elapsed, steps = self.times - self.times[0], np.diff(self.times)
        counts = np.maximum(np.round(steps / np.median(steps)), 1)
        unit = elapsed[-1] / counts.sum()
        if np.abs(unit * counts.cumsum() - elapsed[1:]).max() < ROUNDED_CLOCK * unit:
            return unit * counts
        if len(steps) <= STEP_LENGTHS:
            return steps
        unit /= STEP_LENGTHS
        return unit * np.maximum(np.diff(np.round(elapsed / unit)), 1)

    @cached_property
    def spread(self) -> np.ndarray:
        """The standard deviation of each variable."""
        return np.nanstd(self.values, axis=(0, 2))

    @cached_property
    def noise(self) -> np.ndarray:
        """The measured noise, or the error of a simulation if that is larger."""
        return np.maximum(self.measured_noise, LEAST_NOISE * self.spread)

    @cached_property
    def is_inner(self) -> np.ndarray:
        """For each place, whether its samples are predicted. An outer one tells what an unknown wall does."""
        inner = np.ones(len(self.places), bool)
        for end in (0, -1) if self.basis.has_walls else ():
            inner[end] = bool(self.walls) and all(sides[end].kind != "data" for sides in self.walls.values())
        return inner

    @property
    def drives_wall(self) -> np.ndarray:
        """For each place, whether a wall that moves in an unknown way follows its samples."""
        drives = ~self.is_inner
        drives[[0, -1]] &= [not orders for orders in self.steady_orders]
        return drives

    @cached_property
    def stretches(self) -> np.ndarray:
        """For each frame, the number of its stretch. The fields change by as much in each stretch."""
        changes = np.linalg.norm(np.diff(self.denoised, axis=0) / self.spread[:, None], axis=(1, 2))
        progress = (changes.cumsum() - changes / 2) / (changes.sum() or 1.0)
        numbers = np.minimum(STRETCHES * progress, STRETCHES - 1).astype(int)
        return np.concatenate([numbers[:1], numbers])

    def during(self, frames: slice) -> "Segment":
        """These frames alone, in the same basis."""
        arrays = {name: getattr(self, name)[frames] for name in ("times", "values", "denoised")}
        return replace(self, **arrays, size=self.basis.size)

    def within(self, places: slice) -> "Segment":
        """These places alone, between walls that are unknown."""
        arrays = {name: getattr(self, name)[..., places] for name in ("places", "values", "denoised")}
        return replace(self, **arrays, is_periodic=False, walls={}, size=None)

    @property
    def ample_size(self) -> int:
        """So many functions hold any detail that a linear law could show at these places."""
        return len(self.places) + min(len(self.places), SMALLEST_BASIS) + DEGREE

    def _basis_of(self, size: int) -> Basis:
        places = self.places
        if self.is_periodic:
            step = np.ptp(places) / (len(places) - 1) if len(places) > 1 else 1.0
            return FourierBasis(places[0], step * len(places), size)
        offsets = [wall.offset or 0.0 for wall in next(iter(self.walls.values()), ())] or [0.0, 0.0]
        low, high = places[[0, -1]] + offsets * (places[[0, -1]] - places[[1, -2]])
        return BSplineBasis(places, (low, high), size)

    @cached_property
    def basis(self) -> Basis:
        """A basis with somewhat more functions than the denoised frames need."""
        if self.size or len(self.places) == 1:
            return self._basis_of(self.size or 1)
        frames = self.denoised[:: -(-len(self.times) // SAMPLED_FRAMES)]
        allowed, size = (PROJECTION_ERROR * self.noise) ** 2, SMALLEST_BASIS
        while size < len(self.places):
            spanned = np.linalg.qr(self._basis_of(size).at(self.places))[0]
            if (np.mean((frames - frames @ spanned @ spanned.T) ** 2, axis=(0, 2)) <= allowed).all():
                return self._basis_of(min(round(SPARE_FUNCTIONS * size), LARGEST_BASIS))
            if size == LARGEST_BASIS:
                raise Unpredictable(
                    f"The record has more detail than {LARGEST_BASIS} functions of space hold."
                )
            size = min(size * 6 // 5, LARGEST_BASIS)
        # The samples do not resolve the field, which may have any detail between them.
        return self._basis_of(int(np.clip(self.ample_size, SMALLEST_BASIS, LARGEST_BASIS)))

    @cached_property
    def interpolation(self) -> np.ndarray:
        """(size, places): the coefficients of the smoothest function through values at the places."""
        return self.basis.interpolation(self.places)

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """For each frame the number of its pattern of known samples and weights, and a frame of each pattern.

        The first frame is alone, and so is each of a few frames.
        """
        is_known = ~np.isnan(self.values)
        if len(is_known) < FEW:
            return np.arange(len(is_known)), np.arange(len(is_known))
        packed = np.packbits(is_known[1:].reshape(len(is_known) - 1, -1), axis=1)
        _, frames, numbers = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
        return np.append(0, numbers + 1), np.append(0, frames + 1)

    @cached_property
    def noise_shape(self) -> np.ndarray:
        """Each sample's variance over the mean one. It is modelled only for a few frames."""
        if not len(self.times) < FEW <= len(self.places):
            return np.broadcast_to(1.0, self.values.shape)
        filled = (fill_linearly(values, self.times, self.places) for values in self.values.swapaxes(0, 1))
        return np.stack(list(map(relative_variances, filled)), axis=1)

    @cached_property
    def sampler(self) -> np.ndarray:
        """(places, size): what each place's sample shows of each function, by Gauss-Hermite quadrature."""
        if not self.blur:
            return self.basis.at(self.places)
        shifts, weights = np.polynomial.hermite_e.hermegauss(FEW)
        points = self.places + self.blur * shifts[:, None]
        if self.basis.has_walls:
            low, high = self.basis.ends
            points = 2 * points.clip(low, high) - points
        return np.tensordot(weights / weights.sum(), list(map(self.basis.at, points)), 1)


def _busiest(changes: np.ndarray, length: int) -> slice:
    start = int(np.convolve(changes, np.ones(min(length, len(changes))), "valid").argmax())
    return slice(start, start + length)


def busiest_part(segment: Segment, most_functions: int, most_frames: int) -> Segment:
    """The part of a segment that changes most, with at most so many frames and functions of space."""

    def fits(part: Segment) -> bool:
        with suppress(Unpredictable):
            return len(part.places) < 2 * FEW or part.basis.size * len(part.variables) <= most_functions
        return False

    changes, part = (np.diff(segment.denoised, axis=0) / segment.spread[:, None]) ** 2, segment
    while not fits(part):
        part = segment.within(_busiest(changes.sum(axis=(0, 1)), 2 * len(part.places) // 3))
    changes = (np.diff(part.denoised, axis=0) / segment.spread[:, None]) ** 2
    frames = _busiest(changes.sum(axis=(1, 2)), most_frames)
    return part.during(slice(frames.start, frames.stop + 1))


def affordable_parts(segments: Sequence[Segment], fields: int) -> list[Segment]:
    """The segments, or the busiest places of each if the whole would be too much work for so many fields."""
    frames = sum(len(segment.times) for segment in segments)
    # A nonlinear step takes some tens of products of two matrices.
    most = int((MOST_WORK / 50 / frames) ** (1 / 3) / fields * len(segments[0].variables))

    def is_affordable(segment: Segment) -> bool:
        with suppress(Unpredictable):
            return segment.basis.size * len(segment.variables) <= most or fields == 1
        return False

    return [
        s if is_affordable(s) else busiest_part(s, max(most, SMALLEST_BASIS), len(s.times)) for s in segments
    ]
