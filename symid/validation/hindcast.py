"""Run the forecasts of a record, and keep of them only what the verdict and the plots need."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from symid.instrument.instrument import Instrument
from symid.simulation.axes import SpaceAxis, describe_boundaries
from symid.simulation.notes import range_notes
from symid.simulation.system import EvolutionSystem
from symid.validation.ensemble import Forecast, Forecaster
from symid.validation.predictor import Draw
from symid.validation.result import KEPT_VALUES, Statistic
from symid.validation.scores import Scores
from symid.validation.segments import FEWEST_WAVE_FRAMES, NoiseLevels, Segment, read_segments
from symid.validation.selection import FrameSelection
from symid.validation.statistics import long_run_statistics

Ranges = Mapping[str, tuple[float, float]] | None


@dataclass
class Hindcast:
    """What the forecasts of a record gave. The frames and statistics are those of the first, long one.

    It `is_spent` if the forecast that failed took more than the whole budget without reaching a frame.
    """

    observed: xr.Dataset
    simulated: xr.Dataset
    scores: list[Scores] = field(default_factory=list)
    statistics: list[Statistic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failure: str = ""
    is_spent: bool = False


def run_hindcast(
    system: EvolutionSystem,
    draw: Draw | None,
    axes: list[SpaceAxis],
    record: xr.Dataset,
    selection: FrameSelection,
    noise: NoiseLevels,
    instrument: Instrument,
    ranges: Ranges,
    budget: float,
    needs_verdict: bool,
) -> Hindcast:
    """Forecast each slice of the selection, with one in memory at a time, until a forecast diverges.

    Unless errors grow, the first forecast alone sets the error, and the later ones serve only a verdict.
    """
    hindcast = Hindcast(xr.Dataset(), xr.Dataset(), notes=_selection_notes(record, axes, selection))
    random = np.random.default_rng(0)
    for frames in selection.frames:
        segments, notes = read_segments(
            record.isel(t=frames), system, axes, noise, instrument, selection.earliest
        )
        hindcast.notes += [note for note in notes if note not in hindcast.notes]
        count = len(selection.frames) * len(segments)
        for segment in segments:
            for forecast in Forecaster(system, segment, draw, random).forecasts(
                budget / count, may_stop=count == 1
            ):
                if not hindcast.scores:
                    _keep_first(hindcast, system, segment, forecast, ranges)
                hindcast.scores.append(forecast.scores)
                if failure := forecast.trajectory.failure:
                    hindcast.failure = f"from the frame at t = {forecast.scores.start:.4g}, {failure}"
                    hindcast.is_spent = forecast.trajectory.work > budget / count
                if failure or not (needs_verdict or hindcast.scores[0].is_sensitive):
                    return hindcast
        del segments, segment, forecast
    return hindcast


def _keep_first(
    hindcast: Hindcast, system: EvolutionSystem, segment: Segment, forecast: Forecast, ranges: Ranges
) -> None:
    """Take from the first, long forecast what needs its frames."""
    frames, axes = forecast.trajectory.frames, segment.estimate.axes
    times = segment.times[forecast.start :][: len(frames)]
    kept = np.unique(np.linspace(0, len(frames) - 1, max(KEPT_VALUES // frames[0].size, 2)).astype(int))
    coords = {"t": times[kept], **{axis.name: axis.points for axis in axes}}
    hindcast.observed, hindcast.simulated = (
        xr.Dataset({name: (tuple(coords), values[:, row]) for row, name in enumerate(system.fields)}, coords)
        for values in (
            segment.observed[forecast.start + kept] + segment.offsets,
            frames[kept] + segment.offsets,
        )
    )
    hindcast.notes += range_notes(system, frames, times, ranges, segment.origins)
    if forecast.trajectory.failure:
        return
    if times[-1] < segment.times[-1]:
        hindcast.notes.append(f"The cap on work ended the first forecast at t = {times[-1]:.4g}.")
    if len(system.variables) > len(system.fields) and len(times) < FEWEST_WAVE_FRAMES:
        hindcast.notes.append("So few frames mostly test the starting velocity, which came from them.")
    # Past the horizon, edges from the record belong to another trajectory and distort the statistics.
    # A linear law has no attractor, so its statistics never forget the error of the start.
    if forecast.scores.is_sensitive and system.operators and not any(axis.follows_data for axis in axes):
        steps = [float(np.diff(times).mean()), *(axis.step for axis in axes)]
        hindcast.statistics = long_run_statistics(segment, forecast, system.fields, steps)


def _selection_notes(record: xr.Dataset, axes: list[SpaceAxis], selection: FrameSelection) -> list[str]:
    notes = [f"Boundaries: {describe_boundaries(axes)}."] if axes else []
    parts = [
        f"{axis.name} = {axis.points[0]:.4g} to {axis.points[-1]:.4g}"
        for axis in axes
        if axis.name in selection.crop
    ]
    if len(selection.frames) > 1:
        times = [record["t"].values[frames] for frames in selection.frames]
        parts.append("t = " + ", ".join(f"{part[0]:.4g} to {part[-1]:.4g}" for part in times))
    return [*notes, f"The record is large, so only this was read: {'; '.join(parts)}."] if parts else notes
