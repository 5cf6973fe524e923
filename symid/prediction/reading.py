"""From observations to the segments of a fit by prediction, within its limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, repeat

import numpy as np
import sympy
from scipy import ndimage

from symid.evidence.problem import Walls
from symid.inference.choices import FEW
from symid.observation.binning import bin_means
from symid.observation.choices import LONG_LOG
from symid.observation.denoising import denoise
from symid.observation.gaps import blank_frames
from symid.observation.observations import Observations
from symid.observation.pauses import pauses
from symid.observation.run import Run
from symid.observation.samples import AS_IS, cleaned
from symid.prediction.axis import SpaceAxis
from symid.prediction.choices import BASIS_SIZES, MOST_PROBES, MOST_SAMPLES
from symid.prediction.frames import fill_linearly, finest_level, resample_evenly
from symid.prediction.segments import Segment, Unpredictable
from symid.simulation.boundaries import parse_sides
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.real_form import part_names

# A movie is read whole, if it has up to so many samples. About so many frames and samples of it are fitted.
LARGEST_MOVIE, MOVIE_FRAMES, MOVIE_SAMPLES = 20_000_000, 60, 250_000
# In spreads of the field, how far it may move between two of those frames, and along one segment. Chaos
# takes longer than the second to amplify an error.
FRAME_CHANGE, SEGMENT_CHANGE = 0.4, 4.0


def check_sampling(observations: Observations) -> None:
    """Refuse observations that are not values on a grid, before any is read."""
    axes = observations.scope.array_axes
    if not observations.is_gridded or observations.particles or observations.is_interpolated:
        raise Unpredictable("A fit by prediction takes values on a grid.")
    most = LARGEST_MOVIE if len(axes) > 2 else MOST_SAMPLES
    if sum(field.size for record in observations.records for field in record.values()) > most:
        raise Unpredictable(f"A fit by prediction takes at most {most:,} samples.")
    declared = observations.instrument.declared
    if observations.instrument.deviations(axes)[0] or {"noise", "count"} & declared.keys():
        raise Unpredictable("A fit by prediction takes no declared exposure, noise or count.")
    if "position_error" in declared:
        raise Unpredictable("A fit by prediction takes no declared position_error.")


def has_few_frames(observations: Observations) -> bool:
    """Whether they are pictures at a few times, between which nothing can be differentiated."""
    return bool(observations.scope.space) and all(run.sizes["t"] < FEW for run in observations.records)


def _read(run: Run, name: str) -> np.ndarray:
    """The cleaned values (frames, parts, *places) of a real or complex field, with NaN in blank frames."""
    field = np.asarray(run.samples[name])
    parts = [part.astype(float) for part in (field.real, field.imag)[: 1 + np.iscomplexobj(field)]]
    if AS_IS in run.samples[name].attrs:
        return np.stack([part.reshape(len(part), *part.shape[1:] or (1,)) for part in parts], 1)
    parts = [cleaned(part)[0] for part in parts]
    return np.stack(
        [np.where(blank_frames(p), np.nan, p.T).T if p.ndim > 1 else p[:, None] for p in parts], 1
    )


def _between_pauses(times: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and values (frames, variables, *places) of each part without a pause."""
    frames = np.flatnonzero(~np.isnan(values).reshape(len(values), -1).all(axis=1))
    for first, end in pairwise([0, *pauses(times[frames]), len(frames)]):
        at, part = times[frames[first:end]], values[frames[first:end]]
        if len(at) > 2:
            yield resample_evenly(at, part) if len(at) > LONG_LOG and part.ndim == 3 else (at, part)


def _windows(values: np.ndarray, noise: np.ndarray, share: float) -> list[slice]:
    """The frames of a movie that are fitted, for this share of the work: a few stretches, thinned evenly."""
    frames = values.reshape(*values.shape[:2], -1)[..., :: -(-values[0].size // 1000) | 1]
    most = max(int(share * min(MOVIE_FRAMES, MOVIE_SAMPLES // values[0].size)), FEW)

    def change(lag: int) -> float:
        squares = np.nanmean((frames[lag:] - frames[:-lag]) ** 2, axis=(0, 2)) - 2 * noise**2
        return float(np.sqrt(np.nanmax(squares.clip(0) / np.nanvar(frames, axis=(0, 2)))))

    stride = -(-len(frames) // most)
    while stride > 1 and change(stride) > FRAME_CHANGE:
        stride = 2 * stride // 3
    length = int(np.clip(SEGMENT_CHANGE / max(change(stride), 1 / most), 4, most))
    kept = -(-len(frames) // stride)
    count = max(round(min(kept, most) / length), 1)
    length = min(kept, most) // count
    starts = stride * np.linspace(0, kept - length, count).round().astype(int)
    return [slice(start, start + stride * length, stride) for start in starts.tolist()]


def _axes_of(
    run: Run, places: Sequence[np.ndarray], walls: Walls, blurs: Sequence[float]
) -> Iterator[SpaceAxis]:
    for name, points, blur in zip(run.domain.names[1:], places, blurs, strict=False):
        # Coarse samples cannot show that a ring closes exactly, and unknown walls serve a ring too.
        is_fine = len(run.domain.points[0]) >= FEW and np.prod(list(map(len, places))) > 2 * MOST_PROBES
        wraps = run.recording.wrapping_axes if is_fine and name not in walls else run.recording.periodic
        sides = {field: parse_sides(given, field, points) for field, given in walls.get(name, {}).items()}
        yield SpaceAxis(points, name in wraps or len(points) == 1, sides, blur)


def _read_run(
    observations: Observations, run: Run, names: Sequence[str], walls: Walls
) -> tuple[tuple[SpaceAxis, ...], np.ndarray, np.ndarray]:
    """The axes, the values (frames, real parts of the fields, *places), and the noise of each part.

    Pictures with far more pixels than any basis has functions are binned.
    """
    (times, *places), fields = run.domain.points, [_read(run, name) for name in names]
    levels = [run.measurement.level(name) for name, f in zip(names, fields, strict=True) for _ in f[0]]
    values = np.concatenate(fields, axis=1)
    blurs = observations.instrument.deviations(observations.scope.array_axes)[1:]
    axes, is_unseen = tuple(_axes_of(run, places, walls, blurs)), np.isnan(values).all(axis=(0, 1))
    if len(axes) == 1 and not axes[0].is_periodic:
        is_unseen[[0, -1]] &= ~axes[0].is_inner[[0, -1]]  # a declared wall stays where it is
        values, axes = values[..., ~is_unseen], (replace(axes[0], places=places[0][~is_unseen]),)
    elif len(axes) > 1 and ndimage.binary_erosion(is_unseen, border_value=1).any():
        raise Unpredictable("A fit by prediction takes no masked region, where the law may not hold.")
    if any(len(axis.places) < 3 and not axis.is_periodic for axis in axes):
        raise Unpredictable("Two probes give the walls, and leave nothing to predict.")
    axes = axes or (SpaceAxis(np.zeros(1), True),)
    for number, axis in enumerate(axes if len(axes) > 1 else ()):
        factor = len(axis.places) // (2 * BASIS_SIZES[len(axes)][1])
        if factor > 1 and not axis.walls and not (axis.is_periodic and len(axis.places) % factor):
            binned = replace(axis, places=bin_means(axis.places, [factor]))
            axes, values = (
                (*axes[:number], binned, *axes[number + 1 :]),
                bin_means(values, [factor] + [1] * (values.ndim - 3 - number), known_share=0),
            )
            levels = [level / np.sqrt(factor) for level in levels]
    if FEW * values[0].size > MOST_SAMPLES < values.size:
        raise Unpredictable(f"A fit by prediction takes at most {MOST_SAMPLES:,} samples in {FEW} frames.")
    places = [axis.places for axis in axes]
    if len(times) < FEW <= len(places[-1]) // 2:
        finest = [finest_level(fill_linearly(part, times, places)) for part in values.swapaxes(0, 1)]
        return axes, values, np.maximum(levels, finest)
    return axes, values, np.array(levels)


def _segments_of_run(
    observations: Observations, number: int, law: ParametricLaw, walls: Walls
) -> Iterator[Segment]:
    run, complex_fields = observations.runs[number], observations.complex_fields
    axes, values, noise = _read_run(observations, run, (*law.variables, *law.inputs), walls)
    variables, inputs = (
        tuple(part for name in names for part in part_names(name, complex_fields))
        for names in (law.variables, law.inputs)
    )
    places, periodic = [axis.places for axis in axes], [axis.is_periodic for axis in axes]
    for times, part in _between_pauses(run.domain.points[0], values):
        share, count = len(times) / len(values) / len(observations.runs), len(variables)
        windows = _windows(part, noise, share) if len(axes) > 1 else [slice(None)]
        for place, window in enumerate(windows):
            flat = part[window].reshape(*part[window].shape[:2], -1)
            if not np.all((np.fmax.reduce(flat, axis=(0, 2)) > np.fmin.reduce(flat, axis=(0, 2)))[:count]):
                continue
            filled = (fill_linearly(series, times[window], places) for series in part[window].swapaxes(0, 1))
            denoised = np.stack(list(map(denoise, filled, noise, repeat(periodic))), 1).reshape(flat.shape)
            yield Segment(
                number,
                times[window],
                axes,
                variables,
                values=flat[:, :count],
                denoised=denoised[:, :count],
                measured_noise=noise[:count],
                controls=run.controls,
                inputs=dict(zip(inputs, denoised.swapaxes(0, 1)[count:], strict=True)),
                progress=(place / len(windows), (place + 1) / len(windows)),
                complex_fields=complex_fields,
            )


def segments_of(observations: Observations, law: ParametricLaw, walls: Walls) -> list[Segment]:
    """Read what a law needs of every run, cut at its pauses. Raises `Unpredictable` beyond the limits."""
    check_sampling(observations)
    is_imaginary = any(equation.has(sympy.I) for equation in law.equations)
    if (is_imaginary or observations.complex_fields) and (law.hidden or not observations.complex_fields):
        raise Unpredictable(
            "A fit by prediction takes a complex law only of complex fields that were measured."
        )
    runs = range(len(observations.runs))
    if not (segments := [s for run in runs for s in _segments_of_run(observations, run, law, walls)]):
        raise Unpredictable("A fit by prediction needs three frames in a row in which the fields vary.")
    return segments
