"""Runs cut into windows that are short enough for errors of their first frames to stay small."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import xarray as xr
from scipy.interpolate import NdBSpline

from symid.experiment.balance import Balances
from symid.experiment.choices import MOST_GROWTH, MOST_KNOTS, MOST_SAMPLES, PILOT_SAMPLES, PILOT_WINDOWS
from symid.experiment.forcing import Forcing
from symid.experiment.formula import Parameters
from symid.experiment.least_squares import Iterate
from symid.experiment.windows import Window, cut_record, splines_of_data
from symid.inference.choices import FORWARD_DIFFERENCE
from symid.prediction.dynamics import Diverged

# A window has at least so many frames.
FEWEST_FRAMES = 3


def _most_windows(balances: Balances, record: xr.Dataset) -> int:
    """Only a record whose initial state comes from its frames can be cut."""
    return max(record.sizes.get("t", 0) // FEWEST_FRAMES, 1) if balances.first_frames else 1


def _affordable_stretches(
    balances: Balances, record: xr.Dataset, most_knots: int, count: int
) -> list[xr.Dataset]:
    """The record, or `count` evenly spaced stretches of it if its walls or inputs turn too often.

    The steps of a simulation follow the knots of those splines in time.
    """
    if not (balances.first_frames and (driving := Forcing(balances).tables)):
        return [record]
    inputs, tables, _ = splines_of_data(balances, record)
    splines = inputs | tables
    knots = max((len(splines[name].t[axis]) for name, axis in driving if name in splines), default=0)
    if knots <= most_knots:
        return [record]
    frames = max(record.sizes["t"] * most_knots // (knots * count), FEWEST_FRAMES)
    starts = np.linspace(0, record.sizes["t"] - frames, count).astype(int)
    return [record.isel(t=slice(start, start + frames)) for start in starts]


def pilot_windows(balances: Balances, records: Sequence[xr.Dataset]) -> list[Window]:
    """At most three: short ones if the record can be cut, as their misfit has fewer false optima."""
    parts = [
        (part, run)
        for run, record in enumerate(records)
        for part in cut_record(record, min(PILOT_WINDOWS, _most_windows(balances, record)))
    ]
    chosen = np.unique(np.linspace(0, len(parts) - 1, 3).round().astype(int))
    return [
        Window.of(balances, stretch, run).thinned(PILOT_SAMPLES)
        for part, run in (parts[place] for place in chosen)
        for stretch in _affordable_stretches(balances, part, MOST_KNOTS // PILOT_WINDOWS // 3, 1)
    ]


def growth_rate_in(pilot: Iterate) -> float:
    """The mean rate at which a disturbance of the first frame grows in the pilot's windows."""
    shooting, rates = pilot.shooting, [0.0]
    for number, simulator in enumerate(shooting.simulators if shooting.balances.first_frames else ()):
        window, parameters = simulator.window, shooting.parameters(pilot.unknowns, number)
        name = next(iter(shooting.balances.first_frames.values())).name
        first = parameters.splines[name]
        kick = (
            FORWARD_DIFFERENCE
            * shooting.layout.spreads[0]
            * np.random.default_rng(0).uniform(0, 2, first.c.shape)
        )
        disturbed = NdBSpline(first.t, np.concatenate([first.c, first.c + kick], axis=-1), first.k)
        with suppress(Diverged):
            batch = Parameters(parameters.constants, {**parameters.splines, name: disturbed})
            change = abs(np.diff(simulator.predict(batch, shooting.tolerance, shooting.most_steps))).max()
            rates.append(np.log(max(change / kick.max(), 1)) / (window.end - window.start))
    return float(np.sum(rates) / len(shooting.windows))


def windows_of(balances: Balances, records: Sequence[xr.Dataset], growth_rate: float) -> list[Window]:
    windows = []
    for run, record in enumerate(records):
        for stretch in _affordable_stretches(balances, record, MOST_KNOTS, PILOT_WINDOWS):
            count = np.ceil(growth_rate * np.ptp(stretch["t"].values) / MOST_GROWTH)
            parts = cut_record(stretch, int(np.clip(count, 1, _most_windows(balances, stretch))))
            windows += [Window.of(balances, part, run) for part in parts]
    total = sum(len(window.values) for window in windows)
    return [w.thinned(MOST_SAMPLES * len(w.values) // total) if total > MOST_SAMPLES else w for w in windows]
