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
from symid.experiment.least_squares import ROUGH_GAIN, Iterate, converge, covariance_of
from symid.experiment.residuals import FEWEST_INDEPENDENT
from symid.experiment.scales import Scales
from symid.experiment.setup import Setup
from symid.experiment.shooting import DIFFERENCE, Shooting
from symid.experiment.starts import SAME_MISFIT, search
from symid.experiment.unknowns import Block, Constant, Nuisance, UnknownCurve, Unknowns
from symid.experiment.windows import Window, cut_record, from_resolved_frame, input_axes
from symid.inference.choices import MAX_ITERATIONS, MAX_ROUNDS, SIGNIFICANT
from symid.inference.moments import CURVE_POINTS
from symid.observation.points import Samples
from symid.prediction.choices import TOLERATED_CORRELATION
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
# The samples draw knots to where they are up to this many times denser than on average.
CROWDING = 4.0
# A simulation of more unknowns times steps than this, which takes about a second, is refined no further.
MOST_WORK = 3e5
# Neighbours whose residuals share more than this of their variance show an error that no refinement removes.
ROUGH_CORRELATION = 0.5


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
    """Hold the unit and the origin of a field behind an unknown response, if the fit is blind to them."""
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


def _with_free_curves(shooting: Shooting, scales: Scales) -> Iterator[tuple[Block, np.ndarray | float]]:
    """The pilot's unknowns, with each curve free to bend over the range of its argument."""
    even = tuple(np.linspace(0, 1, CURVE_INTERVALS + 1).tolist())
    for block, z in shooting.design.pairs:
        if isinstance(block, UnknownCurve) and block.ends:
            block = replace(block, breaks=even, ends=scales.spans[shooting.balances.responses[block.name]])
        elif isinstance(block, UnknownCurve):
            block = replace(block, breaks=_breaks(shooting, shooting.design, block.name))
        yield block, z


def _nuisances(shooting: Shooting) -> Iterator[tuple[Block, float]]:
    """The coefficients of the first frames and of the walls that follow the data, as far as they are few."""
    tables = [
        (name, n, spline)
        for n, window in enumerate(shooting.windows)
        for name, spline in window.tables.items()
    ]
    total, spread = 0, shooting.layout.spreads.max()
    for name, number, spline in sorted(tables, key=lambda table: table[2].c.size):
        if spline.c.size <= MOST_NUISANCE and (total := total + spline.c.size) <= MOST_COEFFICIENTS:
            is_level = name.endswith("|0") or name.removeprefix("initial|") in shooting.balances.orders
            yield (
                Nuisance(
                    name, number, spline, spread if is_level else abs(spline.c).max() or spread, is_level
                ),
                0.0,
            )


def _coarse_gain(shooting: Shooting) -> float:
    """The fall of the chi-square that a simulation's own errors may feign, before it is corrected."""
    return 1 + ROUGH_GAIN * min(len(shooting.layout.values), 10 * FEWEST_INDEPENDENT)


def _first_iterate(shooting: Shooting) -> Iterate:
    """With all unknowns. Curves take their shape first, and a law that stays rough then gets no nuisance.

    The noise of a first frame or a wall matters only beside a law that leaves nothing else.
    """
    unknowns, nuisances = shooting.design, list(_nuisances(shooting))
    if not (nuisances and any(isinstance(block, UnknownCurve) for block in unknowns.blocks)):
        return Iterate.at(shooting, Unknowns.of([*unknowns.pairs, *nuisances]))
    shaped = converge(Iterate.at(shooting, unknowns), MAX_ITERATIONS, _coarse_gain(shooting))
    point = Iterate.at(shooting, Unknowns.of([*shaped.unknowns.pairs, *nuisances]), shaped.smoothing)
    step = covariance_of(point.gram + point.penalty) @ point.gradient
    is_rough = (
        shooting.layout.noise(point.predicted + point.jacobian @ step).structured.max() > ROUGH_CORRELATION
    )
    return shaped if is_rough else point


def _finer_samples(point: Iterate, finer: Shooting) -> tuple[Shooting, np.ndarray, np.ndarray]:
    """Refine until the next refinement is harmless. Return the last but one, the samples, and the shift."""
    covariance = covariance_of(point.gram + point.penalty)
    constants = list(point.unknowns.places.values())
    harmless = np.hypot(HARMLESS_SHIFT * np.sqrt(np.diag(covariance)), LEAST_DEVIATION)[constants]
    is_same = finer.refinement == point.shooting.refinement
    samples = point.predicted - point.shooting.correction if is_same else finer.predict(point.unknowns)
    for _ in range(MAX_ROUNDS):
        coarser, finer = finer, finer.refined(point.unknowns, REFINEMENT)
        change, samples = (following := finer.predict(point.unknowns)) - samples, following
        # The error that is left is a third of this change if the method has only the order three.
        shift, error = (
            covariance @ point.score(change / 3),
            np.mean((change / 3 / point.noise.deviations) ** 2),
        )
        is_harmless = error < TOLERATED_CORRELATION / 2 and (abs(shift[constants]) <= harmless).all()
        if is_harmless or finer.work > MOST_WORK:
            break
    return coarser, samples, shift


def finish(point: Iterate) -> ExperimentFit:
    """Converge on a coarse mesh, with the samples corrected by their difference from a fine simulation.

    That defect correction needs no fine sensitivities. See H. J. Stetter, Numer. Math. 29, 425 (1978).
    """
    point, finer, shift = (
        converge(point, 2 * MAX_ITERATIONS, _coarse_gain(point.shooting)),
        point.shooting,
        0 * point.unknowns.z,
    )
    for _ in range(MAX_ROUNDS):
        try:
            finer, samples, shift = _finer_samples(point, finer)
            shooting = point.shooting.matched(point.unknowns, samples)
        except Diverged:
            return ExperimentFit(point.with_fields(is_converged=False), shift)
        start = Iterate(shooting, point.unknowns, samples, point.jacobian, point.smoothing)
        point = converge(start, MAX_ITERATIONS)
        # The correction holds if the prediction has hardly moved since it was made.
        moved = np.sum((start.weights * (point.predicted - samples)) ** 2)
        if moved < max(
            SIGNIFICANT,
            SAME_MISFIT * np.sum((start.weights * start.residuals) ** 2) * (not start.noise.is_white),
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
    records = [from_resolved_frame(balances, record) for record in records]
    scales = Scales(balances, _pilot_windows(balances, records))
    pilot = _with_gauges(search(scales))
    windows = _windows(balances, records, _growth_rate(pilot))
    whole = Scales(balances, windows)
    tolerance = float(np.clip(0.1 * np.sqrt(pilot.misfit), 3e-4, LOOSEST_TOLERANCE))
    shooting = Shooting(balances, windows, whole.sizes(), pilot.unknowns, tolerance)
    unknowns = Unknowns.of(list(_with_free_curves(shooting, whole)))
    return finish(_first_iterate(replace(shooting, design=unknowns)))
