"""The knots of an experiment's unknown curves, from the range of their arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from symid.experiment.balance import Balances
from symid.experiment.choices import CURVE_INTERVALS
from symid.experiment.scales import Scales
from symid.experiment.shooting import Shooting
from symid.experiment.unknowns import Block, UnknownCurve, Unknowns
from symid.inference.moments import CURVE_POINTS
from symid.observation.points import Samples
from symid.symbolic.field_derivatives import derivatives_in

# The range of a curve's argument is taken at so many times, and places along each axis.
SUPPORT_POINTS = 24
# The samples draw knots to where they are up to this many times denser than on average.
CROWDING = 4.0
# A curve of an axis has an interval for about so many of its samples.
SAMPLES_PER_INTERVAL = 4


def _breaks(shooting: Shooting, unknowns: Unknowns, name: str) -> tuple[float, ...]:
    """The knots of a curve, over the range of its argument in the simulations.

    Half of their density is even, and half follows that of the samples if the argument was measured.
    """
    balances, values = shooting.balances, []
    arguments = {table.arguments[0] for table in balances.tables if table.name == name}
    for number, simulator in enumerate(shooting.simulators):
        window = simulator.window
        times = np.quantile(window.places[:, 0], np.linspace(0, 1, SUPPORT_POINTS))
        times = times if derivatives_in(*arguments) else np.r_[window.start, times]
        along = [
            np.quantile(basis.breaks, np.linspace(0, 1, SUPPORT_POINTS // len(simulator.space.bases) + 1))
            for basis in simulator.space.bases
        ]
        places = np.stack(np.meshgrid(times, *along, indexing="ij"), axis=-1).reshape(-1, 1 + len(along))
        readers = [simulator.reader(argument, Samples(places, places[:, 0])) for argument in arguments]
        values += simulator.read(
            readers, shooting.parameters(unknowns, number), shooting.tolerance, shooting.most_steps
        )
    read = [variable for variable, sensor in balances.sensors.items() if sensor in arguments]
    measured = [window.samples[variable].values for window in shooting.windows for variable in read]
    # The samples know the range of a measured argument better than a coarse simulation does.
    every = np.concatenate([some.ravel() for some in measured + values * bool(balances.initial or not read)])
    low, high = np.nanmin(every), np.nanmax(every)
    points = np.linspace(low, high if high > low else low + 1, CURVE_POINTS)
    shares = np.linspace(0, 1, CURVE_POINTS)
    if measured:
        below = np.searchsorted(np.sort(np.concatenate(measured)), points, "right")
        # A level at which the field merely rests gets no more than a few knots.
        density = np.minimum(np.diff(below), CROWDING * below[-1] / CURVE_POINTS)
        shares += np.r_[0, np.cumsum(density)] / max(density.sum(), 1)
    return tuple(np.interp(np.linspace(0, shares[-1], CURVE_INTERVALS + 1), shares, points).tolist())


def axis_breaks(balances: Balances, records: Sequence[xr.Dataset]) -> dict[str, tuple[float, ...]]:
    """The knots of each free curve of an axis, such as a wall's history, which no constant resembles."""
    setup, breaks = balances.setup, dict[str, tuple[float, ...]]()
    for name, call in setup.curves.items():
        axis = str(call.args[0])
        if balances.shape_of(name) == "free" and axis in setup.scope.axes and axis in records[0].coords:
            points = np.unique(np.concatenate([np.ravel(record[axis]) for record in records]))
            ends = [setup.start] * bool(setup.initial) if axis == "t" else setup.domain[axis]
            span = np.r_[points, [end for end in ends if np.isfinite(end)]]
            count = np.clip(len(points) // SAMPLES_PER_INTERVAL, CURVE_INTERVALS, 3 * CURVE_INTERVALS)
            breaks |= (
                {name: tuple(np.linspace(span.min(), span.max(), count + 1).tolist())} if np.ptp(span) else {}
            )
    return breaks


def with_free_curves(shooting: Shooting, scales: Scales) -> Iterator[tuple[Block, np.ndarray | float]]:
    """The pilot's unknowns, with each curve free to bend over the range of its argument."""
    even = tuple(np.linspace(0, 1, CURVE_INTERVALS + 1).tolist())
    for block, z in shooting.design.pairs:
        if isinstance(block, UnknownCurve) and block.ends:
            block = replace(block, breaks=even, ends=scales.spans[shooting.balances.responses[block.name]])
        elif isinstance(block, UnknownCurve) and not block.breaks:
            block = replace(block, breaks=_breaks(shooting, shooting.design, block.name))
        yield block, z
