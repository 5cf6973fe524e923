"""From observations to the segments of a fit by prediction, within its limits."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

import numpy as np

from symid.evidence.problem import Walls
from symid.inference.choices import FEW
from symid.observation.denoising import denoise
from symid.observation.gaps import blank_frames
from symid.observation.observations import Observations
from symid.observation.pauses import pauses
from symid.observation.run import Run
from symid.observation.samples import cleaned
from symid.prediction.choices import (
    MOST_PROBES,
    MOST_SAMPLES,
)
from symid.prediction.frames import fill_linearly, finest_level, resample_evenly
from symid.prediction.segments import Segment, Unpredictable
from symid.simulation.boundaries import parse_sides

# A log of more frames is put on an even clock, so that all steps share their matrices.
LONG_LOG = 3000


def check_sampling(observations: Observations) -> None:
    """Refuse observations that are not real values on a line or at a point, before any is read."""
    axes = observations.scope.array_axes
    if len(axes) > 2 or not observations.is_gridded or observations.particles or observations.complex_fields:
        raise Unpredictable("A fit by prediction takes real values on a grid with at most one space axis.")
    if sum(field.size for record in observations.records for field in record.values()) > MOST_SAMPLES:
        raise Unpredictable(f"A fit by prediction takes at most {MOST_SAMPLES:,} samples.")
    declared = observations.instrument.declared
    if observations.instrument.deviations(axes)[0] or {"position_error", "noise", "count"} & declared.keys():
        raise Unpredictable("A fit by prediction takes no declared exposure, noise, count or position_error.")


def _read(run: Run, name: str) -> np.ndarray:
    """The cleaned values (frames, places), with NaN in blank frames."""
    values = cleaned(np.asarray(run.samples[name], dtype=float))[0]
    values = values.reshape(len(values), -1)
    return np.where(blank_frames(values)[:, None], np.nan, values) if values.shape[1] > 1 else values


def _noise_of(run: Run, name: str, values: np.ndarray, places: np.ndarray) -> float:
    times, level = run.domain.points[0], run.measurement.level(name)
    has_few_frames = len(times) < FEW <= len(places) // 2
    return max(level, finest_level(fill_linearly(values, times, places))) if has_few_frames else level


def _between_pauses(times: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and values (frames, variables, places) of each part in which every variable varies."""
    frames = np.flatnonzero(~np.isnan(values).all(axis=(1, 2)))
    for first, end in pairwise([0, *pauses(times[frames]), len(frames)]):
        at, part = times[frames[first:end]], values[frames[first:end]]
        if len(at) > 2 and np.all(np.fmax.reduce(part, axis=(0, 2)) > np.fmin.reduce(part, axis=(0, 2))):
            yield resample_evenly(at, part) if len(at) > LONG_LOG else (at, part)


def segments_of(observations: Observations, variables: Sequence[str], walls: Walls) -> list[Segment]:
    """Read these variables of every run, cut at its pauses. Raises `Unpredictable` beyond the limits."""
    check_sampling(observations)
    segments, blur = [], sum(observations.instrument.deviations(observations.scope.array_axes))
    for number, run in enumerate(observations.runs):
        times, places, *_ = *run.domain.points, np.zeros(1)
        values = np.stack([_read(run, name) for name in variables], axis=1)
        # Coarse samples cannot show that a ring closes exactly, and unknown walls serve a ring too.
        is_fine = len(times) >= FEW and len(places) > 2 * MOST_PROBES
        wraps = run.recording.wrapping_axes if is_fine and not walls else run.recording.periodic
        if not (is_periodic := len(places) == 1 or bool(wraps)):
            has_samples = ~np.isnan(values).all(axis=(0, 1))
            values, places = values[..., has_samples], places[has_samples]
            if len(places) < 3:
                raise Unpredictable("Two probes give the walls, and leave nothing to predict.")
        noise = np.array([_noise_of(run, name, values[:, row], places) for row, name in enumerate(variables)])
        sides = {f: parse_sides(s, f, places) for by_field in walls.values() for f, s in by_field.items()}
        for at, part in _between_pauses(times, values):
            filled = (fill_linearly(series, at, places) for series in part.swapaxes(0, 1))
            denoised = np.stack(list(map(denoise, filled, noise, repeat([is_periodic]))), axis=1)
            described = noise, is_periodic, sides, run.controls, blur
            segments.append(Segment(number, at, places, (*variables,), part, denoised, *described))
    if not segments:
        raise Unpredictable("A fit by prediction needs three frames in a row in which the fields vary.")
    return segments
