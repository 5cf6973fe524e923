"""The entry point: equations and a record in, a Validation out."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import sympy
import xarray as xr

from symid.data import wrap
from symid.errors import InputError
from symid.simulation import preparation
from symid.simulation.law import Law
from symid.simulation.problem import Axis
from symid.validation.forecasts import Forecast, Forecaster
from symid.validation.result import Validation
from symid.validation.statistics import long_run_statistics
from symid.validation.stretches import Plan, Stretch, plan_reading, read_stretch
from symid.validation.verdict import Evidence, is_sensitive, judge

# The work of all forecasts together, in grid points times evaluations of the right side. It is counted,
# not timed, so that the same input gives the same result on any machine.
_BUDGET = 1.5e8
# The ends of an axis are quiet if they have less than this share of a field's variance.
_QUIET_ENDS = 0.25
# A forecast of second order in time needs about this many frames to test the acceleration.
_FEWEST_WAVE_FRAMES = 5
# Values of the record, and as many of the simulation, that a result keeps for plots.
_KEPT_VALUES = 1_000_000

Ranges = Mapping[str, tuple[float, float]] | None


def validate(
    equations: sympy.Eq | Sequence[sympy.Eq],
    data: xr.Dataset,
    *,
    noise: Mapping[str, float],
    large_scale_noise: Mapping[str, float] | None = None,
    periodic: Iterable[str] = (),
    accuracy: Mapping[str, int | None] | None = None,
    boundary: object = None,
    ranges: Ranges = None,
    span: tuple[float, float] | None = None,
    effort: float = 1.0,
) -> Validation:
    """Forecast from denoised frames of a record, and judge the forecasts against the frames that follow.

    Args:
        equations, periodic, accuracy, boundary, ranges: as for `simulate`. An axis without a condition
            is periodic if it looks so, and otherwise takes its edges from the record.
        data: a checked Dataset. Only a bounded part of it is read.
        noise: the standard deviation of each field's noise; zero for a field that is not named.
        large_scale_noise: for correlated noise, the level of white noise with its power at large scales.
        span: the first and last time to compare, such as frames that were held out of the fit.
        effort: scales the cap on the work, which may end a forecast before the end of the record.
    """
    law = Law(equations)
    _check_options(noise, effort)
    record = preparation.as_frames(data, law, law.fields[0])
    record = preparation.select_fields(record, law, [*law.fields, *law.inputs])
    plan = plan_reading(record, law, span)
    declared = preparation.declared_conditions(law, periodic, boundary) | dict.fromkeys(plan.crop, "data")
    record = record.isel(plan.crop)
    guessed = preparation.guessed_periodic(record.isel(t=plan.frames[0]), law, declared)

    def attempt(wrapped: list[str]) -> Validation:
        conditions = dict.fromkeys(law.space, "data") | dict.fromkeys(wrapped, "periodic") | declared
        grid = wrap(record, [axis for axis in law.space if conditions[axis] == "periodic"])
        axes = preparation.make_axes(grid, law, conditions, accuracy)
        return judge(_gather(law, axes, grid, plan, noise, large_scale_noise, ranges, effort * _BUDGET))

    result = attempt(guessed)
    doubtful = [axis for axis in guessed if _has_quiet_ends(result.observed, axis, noise)]
    if doubtful and result.status != "agrees":
        bounded = attempt([axis for axis in guessed if axis not in doubtful])
        return bounded if bounded.status == "agrees" else result
    return result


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


def _gather(
    law: Law,
    axes: list[Axis],
    record: xr.Dataset,
    plan: Plan,
    noise: Mapping[str, float],
    large_scale_noise: Mapping[str, float] | None,
    ranges: Ranges,
    budget: float,
) -> Evidence:
    """Run the forecasts of every stretch, one stretch in memory at a time."""
    evidence = Evidence(xr.Dataset(), xr.Dataset(), notes=_reading_notes(record, axes, plan))
    for frames in plan.frames:
        stretch = read_stretch(record.isel(t=frames), law, axes, noise, plan.earliest, large_scale_noise)
        for forecast in Forecaster(law, axes, stretch).forecasts(budget / len(plan.frames)):
            if not evidence.scores:
                _keep_first(evidence, law, axes, stretch, forecast, ranges)
            evidence.scores.append(forecast.scores)
            if forecast.run.failure:
                evidence.failure = (
                    f"from the frame at t = {forecast.scores.start:.4g}, {forecast.run.failure}"
                )
                return evidence
        del stretch, forecast
    return evidence


def _keep_first(
    evidence: Evidence, law: Law, axes: list[Axis], stretch: Stretch, forecast: Forecast, ranges: Ranges
) -> None:
    """Take from the first, long forecast what needs its frames."""
    frames = forecast.run.frames
    times = stretch.times[forecast.start :][: len(frames)]
    kept = np.unique(np.linspace(0, len(frames) - 1, max(_KEPT_VALUES // frames[0].size, 2)).astype(int))
    coords = {"t": times[kept], **{axis.name: axis.points for axis in axes}}
    evidence.observed, evidence.simulated = (
        xr.Dataset({field: (tuple(coords), values[:, row]) for row, field in enumerate(law.fields)}, coords)
        for values in (stretch.observed[forecast.start + kept], frames[kept])
    )
    evidence.notes += preparation.range_notes(law, frames, times, ranges)
    if forecast.run.failure:
        return
    if times[-1] < stretch.times[-1]:
        evidence.notes.append(f"The cap on work ended the first forecast at t = {times[-1]:.4g}.")
    if len(law.variables) > len(law.fields) and len(times) < _FEWEST_WAVE_FRAMES:
        evidence.notes.append("So few frames mostly test the starting velocity, which came from them.")
    # Past the horizon, edges from the record belong to another trajectory and distort the statistics.
    if is_sensitive(forecast.scores) and not any(axis.follows_data for axis in axes):
        steps = [float(np.diff(times).mean()), *(axis.step for axis in axes)]
        evidence.statistics = long_run_statistics(stretch, forecast, law.fields, steps)


def _reading_notes(record: xr.Dataset, axes: list[Axis], plan: Plan) -> list[str]:
    notes = [f"Boundaries: {'; '.join(map(preparation.describe_walls, axes))}."] if axes else []
    parts = [
        f"{axis.name} = {axis.points[0]:.4g} to {axis.points[-1]:.4g}"
        for axis in axes
        if axis.name in plan.crop
    ]
    if len(plan.frames) > 1:
        times = [record["t"].values[frames] for frames in plan.frames]
        parts.append("t = " + ", ".join(f"{part[0]:.4g} to {part[-1]:.4g}" for part in times))
    return [*notes, f"The record is large, so only this was read: {'; '.join(parts)}."] if parts else notes
