"""The rows of one tile: each increment between two frames, with the integral of every term over it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from symid.observation.clock import on_clock
from symid.observation.measurement import Measurement
from symid.observation.modes import Bands, cosines
from symid.observation.noise import Noise
from symid.observation.samples import Domain, Tile
from symid.stochastic.prediction import predicted
from symid.symbolic.flux_form import Feature, Piece
from symid.weakform.block import Block
from symid.weakform.design import STRIDE_PER_WIDTH, Design, Requirements, with_stencils

# Adams-Moulton over so many frames integrates each term, and the exact transition corrects each mode.
# Frames before the increment must not enter, as they hold the noise that the instruments have.
NODES, TRAPEZOID = 4, 2
# The stencils of a lattice, and those that stand for the continuum.
LATTICE, CONTINUUM = 2, 6
# The relaxations in one frame at which the quadrature is corrected. A faster mode cannot be predicted.
RELAXATIONS = np.linspace(1e-6, 2.5, 100)


def _in_space(piece: Piece) -> Piece:
    return piece._replace(operators=(piece.operators[0]._replace(order=0), *piece.operators[1:]))


def _is_plain_rate(piece: Piece) -> bool:
    return piece.operators[0].order > 0 and not any(operator.order for operator in piece.operators[1:])


def design_of(
    domain: Domain, noise: Mapping[str, Noise], asked: Requirements, stride: int, is_whole: bool
) -> Design:
    """A design of single frames, with a window at every `stride` points.

    If `is_whole`, nothing lies beyond the grid, so windows may reach over its ends.
    """
    asked = replace(asked, pieces=tuple(map(_in_space, asked.pieces)), accuracy=None)
    time, *space = (with_stencils(domain, axis, asked, True, CONTINUUM) for axis in range(len(domain.names)))
    width = stride / STRIDE_PER_WIDTH * (stride > 1)
    space = [replace(axis, width=width, stride=stride) for axis in space]
    for place, axis in enumerate(space if is_whole else ()):
        low, high = (margin - axis.kernel_reach for margin in axis.margins)
        space[place] = replace(axis, margins=(low, high))
    return Design((replace(time, even=True), *space), noise)


def at_accuracy(design: Design, accuracy: int) -> Design:
    """The design with stencils of at most this accuracy, and the same rows."""
    return replace(design, axes=tuple(replace(a, accuracy=min(a.accuracy, accuracy)) for a in design.axes))


def _over_increments(times: np.ndarray, nodes: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Matrices (increments, frames) of the mean rate of change over each increment, and the mean value.

    The latter integrates the polynomial through `nodes` frames, from the increment's first onward.
    """
    count = len(times) - nodes + 1
    columns, gaps = np.add.outer(np.arange(count), np.arange(nodes)), np.diff(times)[:count, None]
    powers = ((times[columns] - times[:count, None]) / gaps)[:, None] ** np.arange(nodes)[:, None]
    means = np.linalg.solve(powers, np.broadcast_to(1 / np.arange(1, nodes + 1)[:, None], (count, nodes, 1)))
    slopes = np.pad([-1, 1], (0, nodes - 2)) / gaps
    layout = columns.ravel(), np.arange(count + 1) * nodes
    rate, mean = (
        sparse.csr_array((weights.ravel(), *layout), (count, len(times))) for weights in (slopes, means)
    )
    return rate, mean


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a tile under a design. Columns are (equations, columns, increments, points or modes)."""

    tile: Tile
    design: Design

    @cached_property
    def block(self) -> Block:
        return Block(self.tile, self.design)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of windows along each space axis."""
        return self.block.row_mask.shape[1:]

    @cached_property
    def bands(self) -> Bands:
        return Bands.of_cosines(self.shape, [axis.step * axis.stride for axis in self.design.axes[1:]])

    @cached_property
    def beyond_stencils(self) -> np.ndarray:
        """For each mode, what the finest stencil of a Laplacian misses, over what it adds to a lattice's."""
        phases = np.meshgrid(*self.bands.wavenumbers, indexing="ij")
        gained, missed = np.zeros((2, *self.shape))
        for k, axis in zip(phases, self.design.axes[1:], strict=True):
            # The series of k**2 in the lattice's symbol s, cut off at the order of the stencil.
            s = (2 * np.sin(k * axis.step / 2)) ** 2
            gain = (s**2 / 12 + s**3 / 90) / axis.step**2
            gained, missed = gained + gain, missed + k**2 - s / axis.step**2 - gain
        return np.ravel(missed / np.where(gained > 0, gained, np.inf))

    @cached_property
    def times(self) -> np.ndarray:
        return on_clock(self.tile.domain.points[0][self.inside[0]])

    @property
    def inside(self) -> tuple[slice, ...]:
        """The samples that have a row."""
        frames = self.block.axes[0].inside
        return slice(frames.start, frames.stop), *self.block.interior[1:]

    @cached_property
    def step(self) -> float:
        """The usual time between frames."""
        return float(np.median(np.diff(self.times)))

    @cached_property
    def _is_usual(self) -> np.ndarray:
        """For each step, whether no frame was dropped in it. If most are uneven, all count."""
        is_usual = np.isclose(np.diff(self.times) / self.step, 1)
        return is_usual | (is_usual.mean() < 3 / 4)

    @property
    def has_holes(self) -> bool:
        return self.block.has_holes or not self._is_usual.all()

    def known(self, nodes: int) -> np.ndarray:
        """(increments, points): False where any frame of the quadrature has a hole, or one was dropped."""
        mask, windows = (
            self.block.row_mask.reshape(len(self.times), -1),
            np.lib.stride_tricks.sliding_window_view,
        )
        return (windows(mask, nodes, axis=0).min(axis=-1) > 0) & np.asarray(
            windows(self._is_usual, nodes - 1).all(1)
        )[:, None]

    def frames(self, features: Sequence[Feature], weights: Mapping[str, float]) -> np.ndarray:
        """The columns at each frame, without any derivative in time."""
        still = [feature._replace(pieces=tuple(map(_in_space, feature.pieces))) for feature in features]
        columns = self.block.columns(still, weights).transpose(0, 2, 1)
        return columns.reshape(*columns.shape[:2], len(self.times), -1)

    def increments(
        self, features: Sequence[Feature], weights: Mapping[str, float], nodes: int = NODES
    ) -> np.ndarray:
        """The mean of each column over each increment."""
        frames, (rate, mean) = self.frames(features, weights), _over_increments(self.times, nodes)
        means = np.empty((*frames.shape[:2], rate.shape[0], frames.shape[-1]))
        for column, is_rate in enumerate(are_rates(features)):
            for equation, values in enumerate(frames[:, column]):
                means[equation, column] = (rate if is_rate else mean) @ values
        return means * self.known(nodes) if self.has_holes else means

    def spectra(self, columns: np.ndarray) -> np.ndarray:
        return cosines(columns, self.shape)

    @cached_property
    def earlier(self) -> "Rows":
        """The same rows of the fields as the frames before each increment predict them."""
        domain = self.tile.domain
        steps = tuple(axis.step for axis in self.design.axes[1:])
        fields = {
            name: predicted(values, steps, domain.periodic[1:]) for name, values in self.block.fields.items()
        }
        exact = Measurement(self.design.noise, {}, {}).whitened(0).noise
        return Rows(replace(self.tile, fields=fields), replace(self.design, noise=exact))

    def instruments(self, features: Sequence[Feature], weights: Mapping[str, float]) -> np.ndarray:
        """The terms of the predicted fields, which neither an increment's force nor its noise has touched."""
        still = [feature for feature in features if not are_rates([feature]).any()]
        columns = self.earlier.frames(still, weights)[:, :, : 1 - NODES]
        self.earlier.block.release()
        columns[:, :, 0] = 0  # no frame comes before the first
        return columns * self.known(NODES) if self.has_holes else columns

    def transition_factors(self, features: Sequence[Feature], weights: Mapping[str, float]) -> np.ndarray:
        """(equations, modes): the exact mean of a term over a step, over that by the quadrature.

        Given the past, a mode decays as exp(-x) in a step. The quadrature Q(x) of that exceeds its mean
        (1 - exp(-x)) / x by 1% at x = 1, and by 10% at x = 2. Each band's x follows from its own rate.
        """
        lhs = [f for f in features if all(_is_plain_rate(piece) for piece in f.pieces)]
        fields = [feature._replace(pieces=tuple(map(_in_space, feature.pieces))) for feature in lhs]
        columns = (
            self.increments(lhs, weights),
            self.increments(fields, weights),
            self.instruments(fields, weights),
        )
        rates, means, guesses = (self.spectra(some.sum(axis=1)) for some in columns)
        guesses -= guesses.mean(axis=1, keepdims=True)
        decays, levels = (
            self.bands.means(np.sum(guesses * part, axis=1)) for part in (-self.step * rates, means)
        )
        nodes = _over_increments(np.arange(float(NODES)), NODES)[1].toarray()[0]
        quadratures, losses = np.exp(-np.outer(RELAXATIONS, range(NODES))) @ nodes, -np.expm1(-RELAXATIONS)
        ratios = np.divide(decays, levels, out=np.zeros_like(decays), where=levels > 0)
        return np.interp(ratios, losses / quadratures, losses / RELAXATIONS / quadratures)[
            :, self.bands.labels
        ]


def are_rates(features: Sequence[Feature]) -> np.ndarray:
    """For each column, whether it is a derivative in time."""
    is_rate = [any(piece.operators[0].order for piece in feature.pieces) for feature in features]
    return np.repeat(is_rate, [feature.width for feature in features])


def features_of_law(features: Sequence[Feature], law: np.ndarray) -> tuple[list[Feature], np.ndarray]:
    """The features that a law uses, and its coefficients for their columns."""
    parts = np.split(law, np.cumsum([feature.width for feature in features])[:-1])
    kept = [(feature, part) for feature, part in zip(features, parts, strict=True) if part.any()]
    return [feature for feature, _ in kept], np.concatenate([part for _, part in kept])
