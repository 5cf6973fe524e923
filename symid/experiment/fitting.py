"""The fit of an experiment: a coarse search, a fit of all unknowns, and refinement until that is harmless."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr

from symid.experiment.balance import Balances, gauge_symbols
from symid.experiment.choices import MOST_NUISANCE
from symid.experiment.cutting import growth_rate_in, pilot_windows, windows_of
from symid.experiment.knots import axis_breaks, with_free_curves
from symid.experiment.least_squares import Iterate, converge
from symid.experiment.refinement import ExperimentFit, coarse_gain, finish, tolerance_for
from symid.experiment.scales import Scales
from symid.experiment.setup import Setup
from symid.experiment.shooting import Shooting
from symid.experiment.starts import SAME_MISFIT, search
from symid.experiment.unknowns import Block, Constant, Nuisance, UnknownCurve, Unknowns
from symid.experiment.windows import from_resolved_frame, input_axes
from symid.inference.choices import MAX_ITERATIONS, WORTHWHILE_GAIN
from symid.operators.minimiser import OPEN_DEVIATION
from symid.prediction.choices import LEAST_NOISE
from symid.prediction.dynamics import Diverged
from symid.prediction.redesign import PILOT_STEPS

# The initial states and walls of all windows together have at most so many free coefficients.
MOST_COEFFICIENTS = 600
# Neighbours whose residuals share more than this of their variance show an error that no refinement removes.
ROUGH_CORRELATION = 0.5


def _with_gauges(pilot: Iterate) -> Iterate:
    """Hold the unit and the origin of a field behind an unknown response, if the fit is blind to them."""
    for name in () if pilot.shooting.balances.initial else pilot.shooting.balances.responses:
        offset, gain = (symbol.name for symbol in gauge_symbols(name))
        scale = next(b.scale for b in pilot.unknowns.blocks if isinstance(b, Constant) and b.name == gain)
        for held in ({offset: 0.0, gain: scale}, {gain: scale}):
            with suppress(Diverged):
                trial = Iterate.at(pilot.shooting, pilot.unknowns.holding(held))
                if abs(trial.misfit / pilot.misfit - 1) < SAME_MISFIT:
                    pilot = trial
                    break
    return pilot


def _nuisances(shooting: Shooting, misfit: float) -> Iterator[tuple[Block, float]]:
    """The coefficients of first frames, of walls that follow the data and of noisy inputs, if they are few.

    A first frame or a wall is among the samples, so its prior is wide. `misfit` is that of the pilot.
    """
    spread, nuisances, total = shooting.layout.spreads.max(), [], 0
    reach = OPEN_DEVIATION * max(np.sqrt(misfit), LEAST_NOISE) * spread
    for number, window in enumerate(shooting.windows):
        nuisances += [
            Nuisance(name, number, window.inputs[name], root) for name, root in window.roots.items()
        ]
        for name, spline in window.tables.items():
            # The data gives a slope or a rate far less well than a level.
            is_level = name.endswith("|0") or name.removeprefix("initial|") in shooting.balances.orders
            deviation = reach if is_level else abs(spline.c).max() or spread
            if spline.c.size <= MOST_NUISANCE:
                nuisances.append(Nuisance(name, number, spline, deviation * np.eye(spline.c.size)))
    for nuisance in sorted(nuisances, key=lambda block: block.size):
        if nuisance.size <= 2 * MOST_NUISANCE and (total := total + nuisance.size) <= MOST_COEFFICIENTS:
            yield nuisance, 0.0


def _first_iterate(shooting: Shooting, misfit: float, needs_white: bool) -> Iterate:
    """With all unknowns. Curves take their shape first, and a law that stays rough then gets no nuisance.

    The noise of a first frame or a wall matters only beside a law that leaves nothing else.
    """
    unknowns, nuisances = shooting.design, list(_nuisances(shooting, misfit))
    if not (nuisances and any(isinstance(block, UnknownCurve) for block in unknowns.blocks)):
        return Iterate.at(shooting, Unknowns.of([*unknowns.pairs, *nuisances]))
    steps = PILOT_STEPS if needs_white else MAX_ITERATIONS
    shaped = converge(Iterate.at(shooting, unknowns), steps, coarse_gain(shooting))
    point = Iterate.at(shooting, Unknowns.of([*shaped.unknowns.pairs, *nuisances]), shaped.smoothing)
    step = point.covariance @ point.gradient
    noise = shooting.layout.noise(point.predicted + point.jacobian @ step)
    if needs_white and noise.structured.max() > WORTHWHILE_GAIN:
        raise Diverged("No curve leaves only noise.")
    return shaped if noise.structured.max() > ROUGH_CORRELATION else point


def under_setup(point: Iterate, setup: Setup, unknowns: Unknowns) -> Iterate:
    """The same samples under other laws, which have the same fields and orders."""
    balances = replace(point.shooting.balances, setup=setup)
    return Iterate.at(replace(point.shooting, balances=balances, design=unknowns), unknowns, point.smoothing)


def fit_experiment(setup: Setup, records: Sequence[xr.Dataset], is_trial: bool = False) -> ExperimentFit:
    """Fit the constants and curves. It may raise `Diverged`.

    A trial is of use only if it leaves white noise. It gets few starts, and is given up early.
    """
    balances = Balances(setup, input_axes(setup, records[0]))
    records = [from_resolved_frame(balances, record) for record in records]
    scales = Scales(balances, pilot_windows(balances, records))
    pilot = _with_gauges(search(scales, axis_breaks(balances, records), is_trial))
    windows = windows_of(balances, records, growth_rate_in(pilot))
    whole = Scales(balances, windows)
    tolerance = tolerance_for(pilot.misfit)
    shooting = Shooting(balances, windows, whole.sizes(), pilot.unknowns, tolerance)
    unknowns = Unknowns.of(list(with_free_curves(shooting, whole)))
    return finish(_first_iterate(replace(shooting, design=unknowns), pilot.misfit, is_trial))
