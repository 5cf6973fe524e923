"""The entry point: equations and a record in, a Validation out."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.observation.experiment import Run, names_in
from symid.observation.periodicity import looks_periodic, may_be_periodic, wrap
from symid.observation.samples import TILE_POINTS
from symid.simulation.axes import declared_conditions, make_axes
from symid.simulation.frames import as_frames, select_fields
from symid.simulation.system import EvolutionSystem
from symid.validation.ensemble import Draw
from symid.validation.hindcast import Ranges, run_hindcast
from symid.validation.result import Validation
from symid.validation.segments import NoiseLevels
from symid.validation.selection import select_frames
from symid.validation.verdict import judge

# The work of all forecasts together, in grid points times evaluations of the right side. It is counted,
# not timed, so that the same input gives the same result on any machine.
_BUDGET = 1.5e8
# The ends of an axis are quiet if they have less than this share of a field's variance.
_QUIET_ENDS = 0.25


def validate(
    equations: sympy.Eq | Sequence[sympy.Eq],
    data: xr.Dataset | Run,
    *,
    noise: Mapping[str, float] | None = None,
    large_scale_noise: Mapping[str, float] | None = None,
    draw: Draw | None = None,
    periodic: Iterable[str] = (),
    wraps: Iterable[str] = (),
    accuracy: Mapping[str, int | None] | None = None,
    boundary: object = None,
    ranges: Ranges = None,
    span: tuple[float, float] | None = None,
    effort: float = 1.0,
) -> Validation:
    """Forecast from denoised frames of a record, and judge the forecasts against the frames that follow.

    Args:
        equations, periodic, wraps, accuracy, boundary, ranges: as for `simulate`. An axis without a condition
            wraps around if the record allows that, and otherwise takes its edges from the record.
        data: a checked Dataset, or a run of an Experiment. Only a bounded part of it is read.
        noise: the standard deviation of each field's noise; zero for a field that is not named.
            By default it is that of the run's measurement.
        large_scale_noise: for correlated noise, the level of white noise with its power at large scales.
        draw: gives the equations with coefficients drawn from their covariance, for the ensemble. Without
            it, or if it gives None, they are taken to be about as good as a fit under this noise.
        span: the first and last time to compare, such as frames that were held out of the fit.
        effort: scales the cap on the work, which may end a forecast before the end of the record.
    """
    system = EvolutionSystem(equations)
    _check_options({} if noise is None else noise, effort)
    record = as_frames(data.samples if isinstance(data, Run) else data, system, system.fields[0])
    record = select_fields(record, system, [*system.fields, *system.inputs])
    run = data if isinstance(data, Run) else None
    selection = select_frames(record, system, span, run.recording.tile_points if run else TILE_POINTS)
    if noise is None:
        levels = NoiseLevels.of((run or Run.of(record)).measurement)
    else:
        levels = NoiseLevels(noise, large_scale_noise or noise)
    wrapped = [*(run.domain.periodic_axes if run else ()), *names_in(periodic)]
    declared = declared_conditions(system, wrapped, boundary) | dict.fromkeys(selection.crop, "data")
    record = record.isel(selection.crop)
    first = record[list(system.fields)].isel(t=selection.frames[0])
    # Where the ends stay flat all along, wrapping does no harm, and Fourier modes are the most accurate.
    guessed = [
        a for a in system.space if not (a in declared or system.metric_along(a)) and may_be_periodic(first, a)
    ]

    def attempt(wrapped: list[str]) -> Validation:
        conditions = dict.fromkeys(system.space, "data") | dict.fromkeys(wrapped, "periodic") | declared
        grid = wrap(record, [axis for axis in system.space if conditions[axis] == "periodic"])
        axes = make_axes(grid, system, conditions, accuracy)
        return judge(run_hindcast(system, draw, axes, grid, selection, levels, ranges, effort * _BUDGET))

    result = attempt(guessed)
    if result.status == "agrees":
        return result
    lively = [axis for axis in guessed if not _has_quiet_ends(result.observed, axis, levels.at_points)]
    certain = [axis for axis in lively if axis in names_in(wraps) or looks_periodic(first, axis)]
    bounded = result if certain == guessed else attempt(certain)
    return bounded if bounded.status == "agrees" else result


def _has_quiet_ends(observed: xr.Dataset, axis: str, noise: Mapping[str, float]) -> bool:
    """Ends at which little happens look periodic, under noise even where there are walls."""
    return all(
        field.isel({axis: 0}).var() - noise.get(str(name), 0.0) ** 2 < _QUIET_ENDS * field.var()
        for name, field in observed.items()
    )


def _check_options(noise: Mapping[str, float], effort: float) -> None:
    if not isinstance(noise, Mapping) or not all(
        isinstance(v, Real) and 0 <= float(v) < np.inf for v in noise.values()
    ):
        raise InputError('Give the noise as a standard deviation for each field, as in noise={"u": 0.01}.')
    if not effort > 0:
        raise InputError("The effort must be a positive number.")
