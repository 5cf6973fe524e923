"""The design of the weak form for one run: stencil accuracy, margins, windows and smoothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np

from symid.errors import InputError
from symid.inference.choices import DISCRETISATION_SHARE, ROWS_PER_PARAMETER
from symid.inference.subsets import MAX_TERMS
from symid.observation.noise import Noise
from symid.observation.run import Run
from symid.observation.samples import Domain
from symid.operators.axis import AxisDesign, shift_nodes
from symid.operators.stencils import half_width
from symid.operators.windows import signal_band
from symid.symbolic.flux_form import Piece, lower, lower_lhs
from symid.symbolic.library import Library
from symid.symbolic.solenoidal import eliminates, project_on_solenoidal


@dataclass(frozen=True)
class Requirements:
    """What the libraries ask of a design.

    Something is convolved along the axes `kernels`, and an unknown curve depends on those in `varying`.
    `stretch` scales the windows that the spectrum asks for. `stencils` lowers the accuracy of some axes.
    """

    pieces: tuple[Piece, ...]
    kernels: frozenset[int] = frozenset()
    varying: frozenset[int] = frozenset()
    windows: bool = True
    accuracy: int | None = None
    stretch: float = 1.0
    stencils: tuple[tuple[int, int], ...] = ()


def requirements_of(libraries: Iterable[Library], windows: bool, accuracy: int | None) -> Requirements:
    """Collect every piece that the libraries will integrate, and the axes of their kernels and curves."""
    pieces: list[Piece] = []
    kernels, varying = set(), set()
    for library in libraries:
        axes = library.scope.array_axes
        lowered = [*lower(library.known), *(piece for lhs in library.lhs for piece in lower_lhs(lhs))]
        for term in library.terms:
            lowered += lower(term.parts)
            kernels |= {axes.index(lag.name) for part in term.parts if part.kernel for lag in part.arguments}
            arguments = [argument for part in term.parts if not part.kernel for argument in part.arguments]
            varying |= {axes.index(s.name) for a in arguments for s in a.free_symbols if s.name in axes}
        for piece in lowered:
            pieces += project_on_solenoidal([piece], library.scope) if eliminates(library.scope) else [piece]
        # A map's states may change completely from one step or site to the next: windows would erase them.
        windows = windows and all(any(lhs.orders) for lhs in library.lhs)
    return Requirements(tuple(pieces), frozenset(kernels), frozenset(varying), windows, accuracy)


MAX_ACCURACY = 8
# Stencils may take this share of a bounded axis.
MARGIN_SHARE = 0.2
# A window's standard deviation times the wavenumber at which the signal meets the noise.
WIDTH_TIMES_BAND = 2.0
# Windows change by this factor: much less would change the fit by less than its scatter.
WINDOW_STEP = 1.7
# Below this width a sampled window is no low-pass filter.
MIN_WIDTH = 0.9
# A window is at most this share of its axis, so that some lie wholly inside.
MAX_WIDTH_SHARE = 1 / 10
# A curve of a coordinate needs some thirty windows along it to be resolved.
VARYING_WIDTH_SHARE = 1 / 45
# An axis with fewer usable points is taken point by point.
MIN_WINDOWED_POINTS = 6
# Windows this many widths apart keep nearly all that they pass; at the largest spacing they still touch.
STRIDE_PER_WIDTH, MAX_STRIDE_PER_WIDTH = 1.5, 3.0
# Few enough rows for a block's columns to fit in memory.
MAX_ROWS = 30_000
# All splines of a library share this many columns, and take no more than one for every few rows.
SPLINE_COLUMNS, ROWS_PER_SPLINE_COLUMN = 400, 5
# With this half-width times the band's wavenumber, the smoother leaves the band intact. A narrower one than
# the least is not worth having, and a wider one than the most gains little.
SMOOTHING_TIMES_BAND, MIN_SMOOTHING, MAX_SMOOTHING = 3.5, 4, 64
# A kernel reaches half way round a periodic axis. On a bounded one its reach is lost at both ends.
BOUNDED_KERNEL_SHARE = 0.25


@dataclass(frozen=True)
class Design:
    """All that a tile needs to know of its run."""

    axes: tuple[AxisDesign, ...]
    noise: Mapping[str, Noise]


def _margins(pieces: Sequence[Piece], axis: int, spacing: float, accuracy: int) -> tuple[int, int]:
    """The points that the stencils and shifts of these pieces take at each end of an axis."""
    chains = {
        (piece.operators[axis][:2], *inner)
        for piece in pieces
        for inner in [
            [(derivative.orders[axis], derivative.shifts[axis])] for derivative in piece.integrand.derivatives
        ]
        or [[]]
    }
    low = high = 0
    for chain in chains:
        stencils = sum(half_width(order, accuracy) for order, _ in chain)
        nodes = [shift_nodes(shift / spacing, accuracy) for _, shift in chain]
        low = max(low, stencils - sum(offsets[0] for offsets in nodes))
        high = max(high, stencils + sum(offsets[-1] for offsets in nodes))
    return low, high


def with_stencils(
    domain: Domain, axis: int, requirements: Requirements, is_clean: bool, most: int = MAX_ACCURACY
) -> AxisDesign:
    """The axis with its stencils chosen, and as yet no window."""
    size, spacing = domain.size(axis), domain.spacing(axis)
    least = sum(_margins(requirements.pieces, axis, spacing, 2))
    reach = 0
    if axis in requirements.kernels:
        reach = (size - 1) // 2 if domain.periodic[axis] else int(size * BOUNDED_KERNEL_SHARE)
    if min(size, len(domain.points[axis])) <= least:
        raise InputError(
            f"The axis {domain.names[axis]} has {len(domain.points[axis])} points, "
            "but the derivatives and shifts of "
            f"the ansatz need {least + 1}. Record more points, or ask for a lower order."
        )
    # Where accuracy matters more than points, a short axis gives up what the best first difference takes.
    allowance = max(size * MARGIN_SHARE, min(size - 3, MAX_ACCURACY) if is_clean or axis else 0)
    # Points that a delay takes are lost at any accuracy, so they do not count against it.
    allowance = size - 1 if domain.periodic[axis] else min(allowance + max(least - 4, 0), size - 1)
    if requirements.accuracy:
        # An accuracy that was asked for may take all but one point.
        allowance = min(size, len(domain.points[axis])) - 1
    accuracies = range(2, (requirements.accuracy or most) + 1, 2)
    fitting = [a for a in accuracies if sum(_margins(requirements.pieces, axis, spacing, a)) <= allowance]
    accuracy = max(fitting, default=2)
    low, high = _margins(requirements.pieces, axis, spacing, accuracy)
    accuracy = min(accuracy, dict(requirements.stencils).get(axis, accuracy))
    taper = max(1, *(piece.operators[axis].order for piece in requirements.pieces))
    is_even, margins = domain.steps[axis] is not None, (low + reach, high + reach)
    return AxisDesign(spacing, is_even, accuracy, margins, 0.0, 1, taper, 0, reach)


def _band(fields: Mapping[str, np.ndarray], floors: Mapping[str, float], axis: int, domain: Domain) -> float:
    if len(domain.points[axis]) < MIN_WINDOWED_POINTS:
        return np.pi
    band = max(signal_band(values, axis, floors[name]) for name, values in fields.items())
    return band * len(domain.points[axis]) / domain.size(axis)


def _spaced(widths: list[float], usable: list[int], fewest: int) -> tuple[list[float], list[int]]:
    """Widths and strides that keep the number of rows between `fewest` and MAX_ROWS."""

    def rows(strides: list[int]) -> int:
        return prod(max(1, round(n / stride)) for n, stride in zip(usable, strides, strict=True))

    def strides_for(widths: list[float]) -> list[int]:
        return [max(1, round(STRIDE_PER_WIDTH * width)) for width in widths]

    while rows(strides_for(widths)) < fewest and max(widths) > 2 * MIN_WIDTH:
        widths = [width * 0.9 if width > 2 * MIN_WIDTH else width for width in widths]
    strides = strides_for(widths)
    while rows(strides) > MAX_ROWS:
        # Thin the axis that is most crowded for its width, and equal ones together, so their order is moot.
        crowding = [
            (max(w, MIN_WIDTH) / s if n > s else 0.0) for w, s, n in zip(widths, strides, usable, strict=True)
        ]
        strides = [ceil(s * 1.1) if c == max(crowding) else s for s, c in zip(strides, crowding, strict=True)]
    return [w and max(w, s / MAX_STRIDE_PER_WIDTH) for w, s in zip(widths, strides, strict=True)], strides


def design_for(run: Run, requirements: Requirements) -> Design:
    """Choose the stencils, windows and smoothing of each axis from the spectrum of a run's first tile.

    A window's standard deviation is WIDTH_TIMES_BAND / k, where the signal meets the noise at wavenumber k.
    """
    tile = run.first_tile
    domain, fields, noise, spreads = tile.domain, tile.fields, run.measurement.noise, run.measurement.spreads
    is_clean = not any(map(run.measurement.is_noisy, fields))
    axes = [with_stencils(domain, axis, requirements, is_clean) for axis in range(len(domain.names))]
    usable = [domain.size(i) - (0 if domain.periodic[i] else sum(a.margins)) for i, a in enumerate(axes)]
    if min(usable) < 1:
        raise InputError(
            f"The axis {domain.names[int(np.argmin(usable))]} is too short for a kernel. Record more points."
        )
    bands, widths = [], []
    for index, count in enumerate(usable):
        levels = {
            name: noise[name].variance * sum(noise[name].correlation_filter[index]) ** 2 for name in fields
        }
        # Detail below the error of stencils and solvers counts as noise.
        floors = {name: max(levels[name], (DISCRETISATION_SHARE * spreads[name]) ** 2) for name in fields}
        bands.append(_band(fields, floors, index, domain))
        widest = (VARYING_WIDTH_SHARE if index in requirements.varying else MAX_WIDTH_SHARE) * count
        width = max(min(requirements.stretch * min(WIDTH_TIMES_BAND / bands[-1], widest), widest), MIN_WIDTH)
        widths.append(width if requirements.windows and count >= MIN_WINDOWED_POINTS else 0.0)
        if widths[-1] and not is_clean:
            band = bands[-1] if floors == levels else _band(fields, levels, index, domain)
            smoothing = min(round(SMOOTHING_TIMES_BAND / band), MAX_SMOOTHING)
            axes[index] = replace(axes[index], smoothing=smoothing if smoothing >= MIN_SMOOTHING else 0)
    fewest = ROWS_PER_PARAMETER * MAX_TERMS
    if is_clean and requirements.stretch <= 1:
        # Without noise narrow windows cost nothing, so there are to be rows enough for the finest splines.
        fewest = ROWS_PER_SPLINE_COLUMN * SPLINE_COLUMNS
    widths, strides = _spaced(widths, usable, fewest)
    axes = [replace(axis, width=w, stride=s) for axis, w, s in zip(axes, widths, strides, strict=True)]
    return Design(tuple(axes), noise)


def has_few_frames(designs: Sequence[Design]) -> bool:
    """Whether time allows no more than a second-order stencil, and no window."""
    return all(design.axes[0].accuracy == 2 and not design.axes[0].width for design in designs)
