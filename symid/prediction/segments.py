"""The samples that a prediction is compared with: stretches of frames without a pause, with a first guess."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from symid.errors import InputError
from symid.inference.choices import FEW, LARGEST_ARTEFACT
from symid.prediction.axis import SpaceAxis
from symid.prediction.basis import ProductBasis
from symid.prediction.choices import (
    BASIS_SIZES,
    LEAST_NOISE,
    MOST_WORK,
    PROJECTION_ERROR,
    SPARE_FUNCTIONS,
    STRETCHES,
)
from symid.prediction.frames import fill_linearly, relative_variances, rounded_steps
from symid.prediction.kronecker import Operator, kronecker
from symid.symbolic.real_form import PARTS

# So many frames show how many functions of space a record needs.
SAMPLED_FRAMES = 48


class Unpredictable(InputError):
    """A law or a record that the fit by prediction cannot take."""


@dataclass(frozen=True, eq=False)
class Segment:
    """Frames of one run without a pause between them.

    Attributes:
        values, denoised: Of shape (frames, variables, places), with the places of a grid in C order. Only
            the first has NaN, where samples lack.
        measured_noise: The standard deviation of each variable's white noise.
        inputs: The denoised values (frames, places) of the fields that act on the law, and have no equation.
        sizes: The number of functions along each axis. By default the denoised frames decide.
        progress: The shares of its run's change that have happened at its first and its last frame.
        complex_fields: Each of these stands among the variables or inputs as its two real parts.
        expected: The values that a fit predicts, from which noise that grows with the level is taken.
    """

    run: int
    times: np.ndarray
    axes: tuple[SpaceAxis, ...]
    variables: tuple[str, ...]
    values: np.ndarray
    denoised: np.ndarray
    measured_noise: np.ndarray
    controls: Mapping[str, float]
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    sizes: tuple[int, ...] | None = None
    progress: tuple[float, float] = (0.0, 1.0)
    complex_fields: frozenset[str] = frozenset()
    expected: np.ndarray | None = None

    @property
    def is_box(self) -> bool:
        """Whether it has more than one space axis."""
        return len(self.axes) > 1

    @property
    def places(self) -> list[np.ndarray]:
        """Along each axis."""
        return [axis.places for axis in self.axes]

    @property
    def place_count(self) -> int:
        return self.values.shape[2]

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """An array (..., places) with one axis for each space axis."""
        return values.reshape(*values.shape[:-1], *map(len, self.places))

    @cached_property
    def steps(self) -> np.ndarray:
        return rounded_steps(self.times)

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
        is_inside = reduce(np.logical_and.outer, [axis.is_inner for axis in self.axes]).ravel()
        return is_inside & ~np.isnan(self.values).all(axis=0).any(axis=0)

    @property
    def drives_wall(self) -> np.ndarray:
        """For each place, whether a wall that moves in an unknown way follows its samples."""
        return reduce(np.logical_or.outer, [axis.drives_wall for axis in self.axes]).ravel()

    @cached_property
    def stretches(self) -> np.ndarray:
        """For each frame, the number of its stretch. The fields change by as much in each stretch."""
        changes = np.linalg.norm(np.diff(self.denoised, axis=0) / self.spread[:, None], axis=(1, 2))
        progress = (changes.cumsum() - changes / 2) / (changes.sum() or 1.0)
        numbers = np.minimum(STRETCHES * np.interp(progress, (0, 1), self.progress), STRETCHES - 1).astype(
            int
        )
        return np.concatenate([numbers[:1], numbers])

    def joined(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Arrays by variable, with the two parts of each complex field put together."""
        whole = dict[str, np.ndarray]()
        for name, array in arrays.items():
            stem, _, part = name.rpartition(".") if name.endswith(PARTS) else (name, "", "")
            whole[stem] = whole.get(stem, 0) + (1j * array if part == "imag" else array)
        return whole

    def during(self, frames: slice) -> "Segment":
        """These frames alone, in the same basis."""
        arrays = {name: getattr(self, name)[frames] for name in ("times", "values", "denoised")}
        expected = None if self.expected is None else self.expected[frames]
        inputs = {name: values[frames] for name, values in self.inputs.items()}
        return replace(self, **arrays, inputs=inputs, sizes=self.basis.shape, expected=expected)

    def within(self, axis: int, places: slice) -> "Segment":
        """These places along one axis alone, between walls that are unknown."""
        kept = self.on_grid(np.arange(self.place_count))[(slice(None),) * axis + (places,)].ravel()
        arrays = {name: getattr(self, name)[..., kept] for name in ("values", "denoised")}
        inputs = {name: values[:, kept] for name, values in self.inputs.items()}
        axes = (*self.axes[:axis], self.axes[axis].within(places), *self.axes[axis + 1 :])
        return replace(self, **arrays, inputs=inputs, axes=axes, sizes=None)

    def with_inner_samples_before(self, time: float) -> "Segment":
        """From this time on only the outer places have samples. The first frame keeps all of its own."""
        is_hidden = ((self.times >= time) & (self.times > self.times[0]))[:, None, None] & self.is_inner
        return replace(self, values=np.where(is_hidden, np.nan, self.values), sizes=self.basis.shape)

    def with_steady_walls(self, orders: Sequence[tuple[int, ...]]) -> "Segment":
        """A line with these `steady_orders`."""
        return replace(self, axes=(replace(self.axes[0], steady_orders=tuple(orders)),))

    @property
    def size_limits(self) -> tuple[int, int]:
        """The fewest and the most functions along an axis."""
        return BASIS_SIZES[len(self.axes)]

    def _needed_size(self, axis: int) -> int:
        frames = self.on_grid(self.denoised[:: -(-len(self.times) // SAMPLED_FRAMES)].swapaxes(0, 1))
        profiles = np.moveaxis(frames, 2 + axis, -1).reshape(len(frames), -1, len(self.places[axis]))
        along, (smallest, largest) = self.axes[axis], self.size_limits
        size = along.size_for(profiles, PROJECTION_ERROR * self.noise, smallest, largest)
        if size is None and self.is_box:
            # Pictures may have a texture above their noise. The basis need only hold what stands out of it.
            texture = along.projection_error(profiles, largest) / np.sqrt(1 - largest / len(along.places))
            if np.all(texture < LARGEST_ARTEFACT * self.spread):
                size = along.size_for(profiles, SPARE_FUNCTIONS * texture, smallest, largest)
        if size is None:
            raise Unpredictable(f"The record has more detail than {largest} functions of an axis hold.")
        return size

    @cached_property
    def basis(self) -> ProductBasis:
        """A basis with somewhat more functions than the denoised frames need."""
        sizes = self.sizes or map(self._needed_size, range(len(self.axes)))
        return ProductBasis(list(map(SpaceAxis.basis, self.axes, sizes)))

    @cached_property
    def interpolation(self) -> Operator:
        """(size, places): the coefficients of the smoothest function through values at the places."""
        return kronecker(f.interpolation(p) for f, p in zip(self.basis.factors, self.places, strict=True))

    @cached_property
    def sampler(self) -> Operator:
        """(places, size): what each place's sample shows of each function."""
        return kronecker(map(SpaceAxis.sampler, self.axes, self.basis.factors))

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
        if not len(self.times) < FEW <= len(self.places[-1]):
            return np.broadcast_to(1.0, self.values.shape)
        shapes = []
        for row, values in enumerate(self.on_grid(self.values).swapaxes(0, 1)):
            expected = None if self.expected is None else self.on_grid(self.expected[:, row])
            shapes.append(relative_variances(fill_linearly(values, self.times, self.places), expected))
        return np.stack(shapes, axis=1).reshape(self.values.shape)


def _busiest(changes: np.ndarray, length: int) -> slice:
    start = int(np.convolve(changes, np.ones(min(length, len(changes))), "valid").argmax())
    return slice(start, start + length)


def busiest_part(
    segment: Segment, most_functions: int, most_frames: int, most_places: int | None = None
) -> Segment:
    """The part of a segment that changes most, with at most so many functions of space, frames and places."""

    def fits(part: Segment) -> bool:
        if most_places and part.place_count > most_places:
            return False
        with suppress(Unpredictable):
            is_narrow = max(map(len, part.places)) < 2 * FEW
            return is_narrow or part.basis.size * len(part.variables) <= most_functions
        return False

    part = segment
    while not fits(part):
        changes = part.on_grid(((np.diff(part.denoised, axis=0) / segment.spread[:, None]) ** 2).sum((0, 1)))
        axis = int(np.argmax(changes.shape))
        along = np.moveaxis(changes, axis, 0).reshape(changes.shape[axis], -1).sum(axis=1)
        part = part.within(axis, _busiest(along, 2 * len(along) // 3))
    changes = (np.diff(part.denoised, axis=0) / segment.spread[:, None]) ** 2
    frames = _busiest(changes.sum(axis=(1, 2)), most_frames)
    return part.during(slice(frames.start, frames.stop + 1))


def affordable_parts(segments: Sequence[Segment], fields: int) -> list[Segment]:
    """The segments, or the busiest places of each if the whole would be too much work for so many fields."""
    frames = sum(len(segment.times) for segment in segments)
    # A nonlinear step takes some tens of products of two matrices.
    most = segments[0].size_limits[1] ** len(segments[0].axes)
    most = most if segments[0].is_box else (MOST_WORK / 50 / frames) ** (1 / 3)
    most = int(most / fields * len(segments[0].variables))

    def is_affordable(segment: Segment) -> bool:
        with suppress(Unpredictable):
            return segment.basis.size * len(segment.variables) <= most or fields == 1
        return False

    return [
        s if is_affordable(s) else busiest_part(s, max(most, s.size_limits[0]), len(s.times))
        for s in segments
    ]
