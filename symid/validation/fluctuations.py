"""Validation of a law with a random force. No run can follow the record, so their statistics are compared.

The model makes twins of the record, noise and all. Whatever is measured on the record is measured on them
too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
import xarray as xr
from scipy.ndimage import gaussian_filter

from symid.errors import InputError
from symid.observation.experiment import Run, names_in
from symid.observation.gaps import inpaint
from symid.observation.periodicity import may_be_periodic
from symid.observation.samples import AS_IS
from symid.printable import percent
from symid.simulation.axes import SpaceAxis, declared_conditions, describe_boundaries, make_axes
from symid.simulation.forcing import Forcing, forced_run
from symid.simulation.frames import as_frames, read_values, select_fields
from symid.simulation.history import FrameHistory
from symid.simulation.integrate import Trajectory
from symid.simulation.problem import InitialValueProblem
from symid.simulation.system import EvolutionSystem
from symid.stochastic.modes import Bands, cosines, on_grid
from symid.validation.result import Validation
from symid.validation.statistics import Statistic

# So many values of the record are compared, with so many twins of at most so many steps each.
MOST_VALUES, TWINS, MOST_STEPS = 1_000_000, 2, 15_000
FEWEST_FRAMES = 12
# Forecasts start from so many frames, and are compared at these leads.
STARTS, LEADS = 10, (1, 2, 4, 8)
# A band has statistics if it forgets itself within this share of the record, and is known within this share.
LONGEST_MEMORY, ROUGHEST_BAND = 0.1, 0.3
# A gap, in the logarithm, may be this many times what chance gives, or else this small: coefficients that are
# right within 5% and the steps of two solvers give about half of that.
CHANCE_FACTOR, SMALL_GAP = 3.0, 0.2
# A correlation time is this much less certain than a variance.
TIME_ERROR = 1.4
# In cells. What is finer depends on a solver's stencils or an instrument's pixels, and is not compared.
FINEST = 1.2
# Walls are seldom known, so this share of a bounded axis is left out at each end.
MARGIN = 0.06


Forces = Mapping[str, Forcing]


def _compared(name: str, field: str, at: np.ndarray, curves: np.ndarray, errors: np.ndarray) -> Statistic:
    """`curves` are the record's and then each twin's, and `errors` what chance does to their logarithms."""
    logs, weights = np.log(np.maximum(curves, np.finfo(float).tiny)), 1 / (errors**2 + (SMALL_GAP / 4) ** 2)
    gap, apart, chance = (
        np.sqrt(np.average(own**2, weights=weights))
        for own in (logs[0] - logs[1:].mean(axis=0), logs[1] - logs[2], errors)
    )
    allowed = np.hypot(SMALL_GAP, CHANCE_FACTOR * max(chance, apart / 2))
    return Statistic(name, field, at, curves[0], np.exp(logs[1:].mean(axis=0)), float(gap), float(allowed))


def _long_run(field: str, records: np.ndarray, steps: Sequence[float]) -> Iterator[Statistic]:
    """The structure factor and the correlation time. `records` is (record and twins, t, *space)."""
    shape, count = records.shape[2:], records.shape[1]
    bands, spectra = (
        Bands.of_cosines(shape, steps[1:]),
        cosines(records.reshape(len(records), count, -1), shape),
    )
    spectra -= spectra.mean(axis=1, keepdims=True)
    power = bands.means(np.abs(np.fft.rfft(spectra, 2 * count, axis=1)) ** 2)
    products = np.fft.irfft(power, axis=1)
    # From a lag of one frame on, which leaves the measurement noise out.
    covariances = products[:, 1 : 2 + max(round(LONGEST_MEMORY * count), 2)] / count
    with np.errstate(all="ignore"):
        shares = covariances / covariances[:, :1]
        lags = np.argmax(shares[1:].mean(axis=0) < 0.5, axis=0)
        times = -lags / np.log(np.take_along_axis(shares, lags[None, None], 1)[:, 0].clip(0.01, 0.99))
        noisiness = products[1:, 0].mean(axis=0) / count / covariances[1:, 0].mean(axis=0)
        errors = np.sqrt(2 * (times[1:].mean(axis=0) + noisiness**2) / (count * bands.counts))
    at, scales = np.sqrt(bands.means(bands.squares)), FINEST * max(steps[1:], default=0)
    kept = (lags > 0) & (errors < ROUGHEST_BAND) & (covariances[1:, 0] > 0).all(axis=0) & (at * scales < 2)
    if kept.any():
        powers = covariances[:, 0, kept] * np.prod(steps[1:])
        yield _compared("structure factor", field, at[kept], powers, errors[kept])
        yield _compared(
            "correlation time", field, at[kept], steps[0] * times[:, kept], TIME_ERROR * errors[kept]
        )


def _misplacement(records: np.ndarray, white: np.ndarray) -> np.ndarray:
    """For the twins, the noise that errors of localisation give a density: rough in space, and white in time.

    Its spectrum is what the record's variogram has beyond theirs at a lag of zero.
    """
    shape, count = records.shape[2:], records.shape[1]
    bands, spectra = (
        Bands.of_cosines(shape, [1.0] * len(shape)),
        cosines(records.reshape(len(records), count, -1), shape),
    )
    first, second = (
        bands.means(np.mean((spectra[:, lag:] - spectra[:, :-lag]) ** 2, axis=1)) / 2 for lag in (1, 2)
    )
    nuggets = 2 * first - second
    local = np.sqrt(records[1:].clip(0) / records[1:].clip(0).mean()) * white
    scales = np.sqrt((nuggets[0] - nuggets[1:].mean(axis=0)).clip(0))[bands.labels]
    return on_grid(cosines(local.reshape(len(white), count, -1), shape) * scales, shape).reshape(white.shape)


def _frames(run: Run, system: EvolutionSystem, span: tuple[float, float] | None) -> xr.Dataset:
    record = as_frames(run.samples, system, system.fields[0])
    record = select_fields(record, system, [*system.fields, *system.inputs]).sel(t=slice(*span or (None,)))
    if record.sizes["t"] < FEWEST_FRAMES:
        raise InputError(f"A law with a random force is validated on at least {FEWEST_FRAMES} frames.")
    per_frame = record[system.fields[0]][0].size
    return record.isel(t=slice(max(MOST_VALUES // per_frame, 2 * FEWEST_FRAMES)))


def _verdict(statistics: Sequence[Statistic]) -> tuple[str, str]:
    worst = max(statistics, key=lambda one: one.distance / one.allowed)
    if worst.distance > worst.allowed:
        gap, allowed = (percent(float(np.expm1(min(own, 5)))) for own in (worst.distance, worst.allowed))
        return (
            "disagrees",
            f"the {worst.name} of {worst.field} is off by {gap}, where chance allows {allowed}.",
        )
    names = ", the ".join(dict.fromkeys(one.name for one in statistics))
    return "agrees", f"these are as in the model's own runs: the {names}."


@dataclass(frozen=True)
class _Laboratory:
    """The model on the record's grid and clock. Frames have the shape (t, fields, *space)."""

    system: EvolutionSystem
    axes: list[SpaceAxis]
    times: np.ndarray
    inputs: dict[str, FrameHistory]
    random: np.random.Generator

    def run(
        self, frames: np.ndarray, start: int, ends: Any, forces: Forces, budget: float = np.inf
    ) -> Trajectory:
        """From one of the frames, to the times of those at `ends`."""
        now, fields = self.times[start : start + 1], zip(self.system.fields, frames[start], strict=True)
        histories = {name: FrameHistory(now, own[None]) for name, own in fields} | self.inputs
        problem = InitialValueProblem(
            self.system, self.axes, histories, now[0], np.zeros(frames.shape[2:], bool)
        )
        return forced_run(problem, self.times[ends], forces, self.random, budget)

    def misses(self, frames: np.ndarray, starts: np.ndarray, forces: Forces) -> np.ndarray:
        """(starts, leads, fields, *space): of forecasts without the force. They are NaN after a blow-up."""
        calm = {name: Forcing((0.0,), (0.0,), offset=force.offset) for name, force in forces.items()}
        found = np.full((len(starts), len(LEADS), *frames.shape[1:]), np.nan)
        for own, start in zip(found, starts, strict=True):
            forecast = self.run(frames, start, ends := start + np.array(LEADS), calm).frames
            own[: len(forecast)] = forecast - frames[ends[: len(forecast)]]
        return found

    def inside(self, values: np.ndarray) -> np.ndarray:
        for place, axis in enumerate(self.axes, -len(self.axes)):
            margin = round(MARGIN * len(axis.points)) * (not axis.periodic)
            values = values.take(range(margin, len(axis.points) - margin), place)
        return values

    def mean_squares(self, values: np.ndarray, width: float = 0.0) -> np.ndarray:
        """Over space, after a blur of `width` cells."""
        space = tuple(range(-len(self.axes), 0))
        blurred = gaussian_filter(values, width, axes=space) if width and space else values
        return np.mean(self.inside(blurred) ** 2, axis=space)

    def statistics(self, records: np.ndarray, misses: np.ndarray) -> Iterator[Statistic]:
        steps = [float(np.diff(self.times).mean()), *(axis.step for axis in self.axes)]
        squares = np.nan_to_num(self.mean_squares(misses, FINEST), nan=np.inf)
        for row, name in enumerate(self.system.fields):
            own, leads = squares[..., row], steps[0] * np.array(LEADS)
            errors = (own[1:].std(axis=1) / own[1:].mean(axis=1)).mean(axis=0) / np.sqrt(own.shape[1])
            yield _compared("error of short forecasts", name, leads, own.mean(axis=1), errors)
            yield from _long_run(name, self.inside(records[:, :, row]), steps)


def validate_fluctuations(
    equations: Sequence[sympy.Eq],
    forces: Forces,
    run: Run,
    *,
    noise: Mapping[str, float],
    periodic: Iterable[str] = (),
    wraps: Iterable[str] = (),
    accuracy: Mapping[str, int | None] | None = None,
    boundary: object = None,
    ranges: object = None,
    span: tuple[float, float] | None = None,
    effort: float = 1.0,
) -> Validation:
    """The options are those of `validate`. An axis with no condition wraps if it may, or has closed walls."""
    system = EvolutionSystem(equations)
    record = _frames(run, system, span)
    guessed = {a: "periodic" if a in wraps or may_be_periodic(record, a) else "neumann" for a in system.space}
    declared = declared_conditions(system, [*run.domain.periodic_axes, *names_in(periodic)], boundary)
    axes, times = make_axes(record, system, guessed | declared, accuracy), record["t"].values
    filled = {str(name): inpaint(read_values(own)) for name, own in record.items()}
    inputs = {name: FrameHistory(times, filled[name]) for name in system.inputs}
    lab = _Laboratory(system, axes, times, inputs, np.random.default_rng(0))
    observed = np.stack([filled[name] for name in system.fields], axis=1)
    twins = [lab.run(observed, 0, slice(None), forces, effort * MOST_STEPS) for _ in range(TWINS)]
    count = min(len(twin.frames) for twin in twins)
    shown = record[list(system.fields)].isel(t=slice(count))
    result = Validation(
        status="diverged",
        reason=f"{twins[0].failure or twins[1].failure or 'the steps are too short'}.",
        error=np.nan,
        noise_floor=np.nan,
        persistence=np.nan,
        normalised_error=np.nan,
        conclusive=True,
        span=(float(times[0]), float(times[max(count - 1, 0)])),
        starts=[],
        horizon=None,
        observed=shown,
        simulated=shown.copy(data={n: twins[0].frames[:count, row] for row, n in enumerate(system.fields)}),
        notes=[f"Boundaries: {describe_boundaries(axes)}."] * bool(axes),
    )
    if count < FEWEST_FRAMES or any(twin.failure for twin in twins):
        return result
    records = np.array([own[:count] for own in (observed, *(twin.frames for twin in twins))])
    for row, name in enumerate(system.fields):
        white = lab.random.standard_normal(records[1:, :, row].shape)
        is_counted = record[name].attrs.get(AS_IS)
        records[1:, :, row] += (
            _misplacement(records[:, :, row], white) if is_counted else noise.get(name, 0.0) * white
        )
    starts = np.unique(np.linspace(0, count - 1 - LEADS[-1], STARTS).astype(int))
    misses, later = (
        np.array([lab.misses(own, starts, forces) for own in records]),
        observed[np.add.outer(starts, LEADS)],
    )
    statistics = list(lab.statistics(records, misses))
    status, reason = _verdict(statistics)
    missed, expected, unchanged, size, spread = (
        float(np.sqrt(lab.mean_squares(own).mean()))
        for own in (misses[0], misses[1:], later - observed[starts, None], later, later - later.mean())
    )
    return replace(
        result,
        status=status,
        reason=reason,
        error=missed / size,
        noise_floor=expected / size,
        persistence=unchanged / size,
        normalised_error=missed / spread,
        starts=times[starts].tolist(),
        horizon=float(times[LEADS[-1]] - times[0]),
        statistics=statistics,
        notes=[*result.notes, "The noise floor is what the force and the noise leave of a right forecast."],
    )
