"""The fit of an experiment: a coarse search, a fit of all unknowns, and refinement until that is harmless."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.interpolate import NdBSpline

from symid.experiment.balance import Balances, gauge_symbols
from symid.experiment.choices import (
    CURVE_INTERVALS,
    HARMLESS_SHIFT,
    LOOSEST_TOLERANCE,
    MOST_GROWTH,
    MOST_NUISANCE,
    MOST_SAMPLES,
    PILOT_SAMPLES,
    PILOT_WINDOWS,
)
from symid.experiment.formula import Parameters
from symid.experiment.least_squares import Iterate, converge, covariance_of
from symid.experiment.scales import Scales
from symid.experiment.setup import Setup
from symid.experiment.shooting import DIFFERENCE, Shooting
from symid.experiment.starts import SAME_MISFIT, search
from symid.experiment.unknowns import Block, Constant, Nuisance, UnknownCurve, Unknowns
from symid.experiment.windows import Window, cut_record, input_axes
from symid.inference.choices import MAX_ITERATIONS, MAX_ROUNDS
from symid.observation.points import Samples
from symid.prediction.dynamics import Diverged
from symid.prediction.uncertainty import LEAST_DEVIATION
from symid.symbolic.field_derivatives import derivatives_in

# A window has at least so many frames.
FEWEST_FRAMES = 3
# Each finer simulation has cells and steps that are shorter by this factor.
REFINEMENT = 1.6
# The initial states and walls of all windows together have at most so many free coefficients.
MOST_COEFFICIENTS = 600
# The range of a curve's argument is taken at so many times, and places along each axis.
SUPPORT_POINTS = 24


class ExperimentFit(NamedTuple):
    """The last iterate, and the `shift` of z by the last refinement of the simulation."""

    point: Iterate
    shift: np.ndarray

    @property
    def setup(self) -> Setup:
        return self.point.shooting.balances.setup


def _most_windows(balances: Balances, record: xr.Dataset) -> int:
    """Only a record whose initial state comes from its frames can be cut."""
    return max(record.sizes.get("t", 0) // FEWEST_FRAMES, 1) if balances.first_frames else 1


def _pilot_windows(balances: Balances, records: Sequence[xr.Dataset]) -> list[Window]:
    """At most three: short ones if the record can be cut, as their misfit has fewer false optima."""
    parts = [
        (part, run)
        for run, record in enumerate(records)
        for part in cut_record(record, min(PILOT_WINDOWS, _most_windows(balances, record)))
    ]
    chosen = np.unique(np.linspace(0, len(parts) - 1, 3).round().astype(int))
    return [Window.of(balances, *parts[place]).thinned(PILOT_SAMPLES) for place in chosen]


def _with_gauges(pilot: Iterate) -> Iterate:
    """Hold the scale of a field behind an unknown response, and its origin, where the fit has no use for them."""
    for name in pilot.shooting.balances.responses:
        offset, gain = (symbol.name for symbol in gauge_symbols(name))
        scale = next(b.scale for b in pilot.unknowns.blocks if isinstance(b, Constant) and b.name == gain)
        for held in ({offset: 0.0, gain: scale}, {gain: scale}):
            with suppress(Diverged):
                trial = Iterate.at(pilot.shooting, pilot.unknowns.holding(held))
                if not pilot.shooting.balances.initial and abs(trial.misfit / pilot.misfit - 1) < SAME_MISFIT:
                    pilot = trial
                    break
    return pilot


def _growth_rate(pilot: Iterate) -> float:
    """The mean rate at which a disturbance of the first frame grows in the pilot's windows."""
    shooting, rates = pilot.shooting, [0.0]
    for number, simulator in enumerate(shooting.simulators if shooting.balances.first_frames else ()):
        window, parameters = simulator.window, shooting.parameters(pilot.unknowns, number)
        name = next(iter(shooting.balances.first_frames.values())).name
        first = parameters.splines[name]
        kick = DIFFERENCE * shooting.layout.spreads[0] * np.random.default_rng(0).uniform(0, 2, first.c.shape)
        disturbed = NdBSpline(first.t, np.concatenate([first.c, first.c + kick], axis=-1), first.k)
        with suppress(Diverged):
            batch = Parameters(parameters.constants, {**parameters.splines, name: disturbed})
            change = abs(np.diff(simulator.predict(batch, shooting.tolerance, shooting.most_steps))).max()
            rates.append(np.log(max(change / kick.max(), 1)) / (window.end - window.start))
    return float(np.sum(rates) / len(shooting.windows))


def _windows(balances: Balances, records: Sequence[xr.Dataset], growth_rate: float) -> list[Window]:
    windows = []
    for run, record in enumerate(records):
        count = np.ceil(growth_rate * np.ptp(record["t"].values) / MOST_GROWTH)
        parts = cut_record(record, int(np.clip(count, 1, _most_windows(balances, record))))
        windows += [Window.of(balances, part, run) for part in parts]
    total = sum(len(window.values) for window in windows)
    return [w.thinned(MOST_SAMPLES * len(w.values) // total) if total > MOST_SAMPLES else w for w in windows]


def _support(shooting: Shooting, unknowns: Unknowns, name: str) -> tuple[float, float]:
    """The range of a curve's argument in the simulations, at the times and about the places of the samples."""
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
    for variable, sensor in balances.sensors.items():
        if sensor in arguments:
            # The samples know the range of a measured argument better than a coarse simulation does.
            measured = [window.samples[variable].values for window in shooting.windows]
            values = measured + values * bool(balances.initial)
    low, high = np.nanmin(every := np.concatenate(list(map(np.ravel, values)))), np.nanmax(every)
    return (float(low), float(high)) if high > low else (float(low), float(low) + 1)


def _all_unknowns(shooting: Shooting) -> Iterator[tuple[Block, np.ndarray | float]]:
    """The pilot's, with each curve free to bend, and then the coefficients of the first frames and walls."""
    unknowns, spread = shooting.design, shooting.layout.spreads.max()
    for block, z in unknowns.pairs:
        if isinstance(block, UnknownCurve) and not block.intervals:
            support = block.support if block.ends else _support(shooting, unknowns, block.name)
            block = replace(block, support=support, intervals=CURVE_INTERVALS)
        yield block, z
    tables = [
        (name, n, spline)
        for n, window in enumerate(shooting.windows)
        for name, spline in window.tables.items()
    ]
    total = 0
    for name, number, spline in sorted(tables, key=lambda table: table[2].c.size):
        if spline.c.size <= MOST_NUISANCE and (total := total + spline.c.size) <= MOST_COEFFICIENTS:
            is_level = name.endswith("|0") or name.removeprefix("initial|") in shooting.balances.orders
            yield Nuisance(name, number, spline, spread if is_level else abs(spline.c).max() or spread), 0.0


def _finer_samples(point: Iterate, finer: Shooting) -> tuple[Shooting, np.ndarray, np.ndarray]:
    """Refine until the next refinement is harmless. Return the last but one, the samples, and the shift."""
    covariance = covariance_of(point.gram + point.penalty)
    constants = list(point.unknowns.places.values())
    harmless = np.hypot(HARMLESS_SHIFT * np.sqrt(np.diag(covariance)), LEAST_DEVIATION)[constants]
    is_same = finer.refinement == point.shooting.refinement
    samples = point.predicted - point.shooting.correction if is_same else finer.predict(point.unknowns)
    for round_ in range(MAX_ROUNDS):
        finest = finer.refined(point.unknowns, REFINEMENT)
        change, samples = (following := finest.predict(point.unknowns)) - samples, following
        # The error that is left is a third of this change if the method has only the order three.
        shift = covariance @ point.score(change) / 3
        is_close = (
            np.mean((change / 3 / point.noise.deviations) ** 2) < 0.01
            or not len(constants)
            and np.mean((change / point.noise.deviations) ** 2) < 0.2
        )
        if (is_close and (abs(shift[constants]) <= harmless).all()) or round_ == MAX_ROUNDS - 1:
            break
        finer = finest
    return finer, samples, shift


def finish(point: Iterate) -> ExperimentFit:
    """Converge on a coarse mesh, with the samples corrected by their difference from a fine simulation.

    That defect correction needs no fine sensitivities. See H. J. Stetter, Numer. Math. 29, 425 (1978).
    """
    point, finer, shift = converge(point, 2 * MAX_ITERATIONS, 1.0), point.shooting, 0 * point.unknowns.z
    for _ in range(MAX_ROUNDS):
        try:
            finer, samples, shift = _finer_samples(point, finer)
        except Diverged:
            return ExperimentFit(point.with_fields(is_converged=False), shift)
        shooting = point.shooting.corrected(samples - point.predicted + point.shooting.correction)
        start = Iterate(shooting, point.unknowns, samples, point.jacobian, point.smoothing)
        point = converge(start, MAX_ITERATIONS)
        # The correction holds if the unknowns have hardly moved since it was made.
        if (
            abs(point.unknowns.z - start.unknowns.z).max(initial=0) < 0.05
            or np.sum((start.weights * (point.predicted - samples)) ** 2) < 4
        ):
            break
    return ExperimentFit(point, shift)


def under_setup(point: Iterate, setup: Setup, unknowns: Unknowns) -> Iterate:
    """The same samples under other laws, which have the same fields and orders."""
    balances = replace(point.shooting.balances, setup=setup)
    return Iterate.at(replace(point.shooting, balances=balances, design=unknowns), unknowns, point.smoothing)


def fit_experiment(setup: Setup, records: Sequence[xr.Dataset]) -> ExperimentFit:
    """Fit the constants and curves to the runs. Raises `Diverged` if no start can be simulated."""
    balances = Balances(setup, input_axes(setup, records[0]))
    scales = Scales(balances, _pilot_windows(balances, records))
    pilot = _with_gauges(search(scales))
    windows = _windows(balances, records, _growth_rate(pilot))
    whole = Scales(balances, windows)
    unknowns = Unknowns.of(
        [
            (replace(b, ends=whole.spans[balances.responses[b.name]]) if getattr(b, "ends", None) else b, z)
            for b, z in pilot.unknowns.pairs
        ]
    )
    tolerance = float(np.clip(0.1 * np.sqrt(pilot.misfit), 3e-4, LOOSEST_TOLERANCE))
    shooting = Shooting(balances, windows, whole.sizes(), unknowns, tolerance)
    unknowns = Unknowns.of(list(_all_unknowns(shooting)))
    return finish(Iterate.at(replace(shooting, design=unknowns), unknowns))
