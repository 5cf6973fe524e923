"""Validation of a law with a random force. No run can follow the record, so their statistics are compared.

This is a parametric bootstrap: the model makes replicates of the record, noise and all, and whatever is
measured on the record is measured on them too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from symid.errors import InputError
from symid.inference.choices import FEW
from symid.inference.verdict import Check
from symid.observation.gaps import inpaint
from symid.observation.modes import Bands, cosines, on_grid
from symid.observation.observations import Observations, names_in
from symid.observation.periodicity import may_be_periodic
from symid.observation.samples import AS_IS, cleaned
from symid.printable import percent
from symid.simulation.axes import SpaceAxis, declared_conditions, describe_boundaries, make_axes
from symid.simulation.forcing import Forcing, integrate_with_force
from symid.simulation.frames import read_values, select_record
from symid.simulation.history import FrameHistory
from symid.simulation.integrate import Trajectory
from symid.simulation.notes import range_notes
from symid.simulation.problem import InitialValueProblem
from symid.simulation.system import EvolutionSystem
from symid.validation.choices import SAMPLING_FACTOR
from symid.validation.predictor import NumericLaw, Options, Predictor
from symid.validation.result import FINITE, STATISTICS, Statistic, Validation
from symid.validation.segments import grid_axes

# So many values of the record are compared, with so many replicates of at most so many steps each.
MOST_VALUES, REPLICATES, MOST_STEPS = 1_000_000, 2, 15_000
# Forecasts start from so many frames, and are compared at these leads.
STARTS, LEADS = 10, (1, 2, 4, 8)
# A band has statistics if it forgets itself within this share of the record, and is known within this share.
LONGEST_MEMORY, ROUGHEST_BAND = 0.1, 0.3
# A gap this small, in the logarithm, is always allowed: coefficients that are right within 5% and the steps
# of two solvers give about half of it.
SMALL_GAP = 0.2
# A correlation time is this much less certain than a variance.
TIME_ERROR = 1.4
# In cells. What is finer depends on a solver's stencils or an instrument's pixels, and is not compared.
FINEST = 1.2
# Walls are seldom known, so this share of a bounded axis is left out at each end.
MARGIN = 0.06


Forces = Mapping[str, Forcing]


def _compared(name: str, field: str, at: np.ndarray, curves: np.ndarray, errors: np.ndarray) -> Statistic:
    """Compare the record's curve with its replicates', which follow it in `curves`.

    `errors` are the standard errors of their logarithms.
    """
    logs, weights = np.log(np.maximum(curves, np.finfo(float).tiny)), 1 / (errors**2 + (SMALL_GAP / 4) ** 2)
    gap, apart, chance = (
        np.sqrt(np.average(gaps**2, weights=weights))
        for gaps in (logs[0] - logs[1:].mean(axis=0), logs[1] - logs[2], errors)
    )
    allowed = np.hypot(SMALL_GAP, SAMPLING_FACTOR * max(chance, apart / 2))
    return Statistic(name, field, at, curves[0], np.exp(logs[1:].mean(axis=0)), float(gap), float(allowed))


def _spectra(records: np.ndarray) -> np.ndarray:
    """The cosine modes (records, t, modes) of frames (records, t, *space)."""
    return cosines(records.reshape(*records.shape[:2], -1), records.shape[2:])


def _long_run(field: str, records: np.ndarray, steps: Sequence[float]) -> Iterator[Statistic]:
    """The structure factor and the correlation time. `records` is (record and replicates, t, *space)."""
    shape, count = records.shape[2:], records.shape[1]
    bands, spectra = Bands.of_cosines(shape, steps[1:]), _spectra(records)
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
    """Make the replicates' noise of localisation, which in a density is rough in space and white in time.

    Its spectrum is what the record's variogram has beyond theirs at a lag of zero.
    """
    shape = records.shape[2:]
    bands, spectra = Bands.of_cosines(shape, [1.0] * len(shape)), _spectra(records)
    first, second = (
        bands.means(np.mean((spectra[:, lag:] - spectra[:, :-lag]) ** 2, axis=1)) / 2 for lag in (1, 2)
    )
    nuggets = 2 * first - second
    local = np.sqrt(records[1:].clip(0) / records[1:].clip(0).mean()) * white
    scales = np.sqrt((nuggets[0] - nuggets[1:].mean(axis=0)).clip(0))[bands.labels]
    return on_grid(_spectra(local) * scales, shape).reshape(white.shape)


def _check_statistics(statistics: Sequence[Statistic]) -> Check:
    worst = max(statistics, key=lambda statistic: statistic.distance / statistic.allowed)
    gap, allowed = (percent(float(np.expm1(min(log, 5)))) for log in (worst.distance, worst.allowed))
    objection = f"the {worst.name} of {worst.field} is off by {gap}, where chance allows {allowed}."
    return STATISTICS.result(
        worst.distance > worst.allowed and objection, effect=worst.distance / worst.allowed
    )


@dataclass(frozen=True)
class SurrogateSimulator:
    """The model on the record's grid and clock. Frames have the shape (t, fields, *space)."""

    system: EvolutionSystem
    axes: list[SpaceAxis]
    times: np.ndarray
    inputs: dict[str, FrameHistory]
    random: np.random.Generator

    def run(
        self, frames: np.ndarray, start: int, ends: Any, forces: Forces, budget: float = np.inf
    ) -> Trajectory:
        """Simulate from one of the frames to the times of those at `ends`."""
        now, fields = self.times[start : start + 1], zip(self.system.fields, frames[start], strict=True)
        histories = {name: FrameHistory(now, frame[None]) for name, frame in fields} | self.inputs
        holes = np.zeros(frames.shape[2:], bool)
        problem = InitialValueProblem(self.system, self.axes, histories, now[0], holes)
        return integrate_with_force(problem, self.times[ends], forces, self.random, budget)

    def misses(self, frames: np.ndarray, starts: np.ndarray, forces: Forces) -> np.ndarray:
        """The errors (starts, leads, fields, *space) of forecasts without the force; NaN after a blow-up."""
        drift_only = {name: Forcing((0.0,), (0.0,), offset=force.offset) for name, force in forces.items()}
        misses = np.full((len(starts), len(LEADS), *frames.shape[1:]), np.nan)
        for by_lead, start in zip(misses, starts, strict=True):
            forecast = self.run(frames, start, ends := start + np.array(LEADS), drift_only).frames
            by_lead[: len(forecast)] = forecast - frames[ends[: len(forecast)]]
        return misses

    def inside(self, values: np.ndarray) -> np.ndarray:
        for place, axis in enumerate(self.axes, -len(self.axes)):
            margin = round(MARGIN * len(axis.points)) * (not axis.periodic)
            values = values.take(range(margin, len(axis.points) - margin), place)
        return values

    def mean_squares(self, values: np.ndarray, width: float = 0.0) -> np.ndarray:
        """Average the squares over space, after a blur of `width` cells."""
        space = tuple(range(-len(self.axes), 0))
        blurred = gaussian_filter(values, width, axes=space) if width and space else values
        return np.mean(self.inside(blurred) ** 2, axis=space)

    def statistics(self, records: np.ndarray, misses: np.ndarray) -> Iterator[Statistic]:
        steps = [float(np.diff(self.times).mean()), *(axis.step for axis in self.axes)]
        squares = np.nan_to_num(self.mean_squares(misses, FINEST), nan=np.inf)
        for row, name in enumerate(self.system.fields):
            of_field, leads = squares[..., row], steps[0] * np.array(LEADS)
            scatter = (
                of_field[1:].std(axis=1) / np.maximum(of_field[1:].mean(axis=1), np.finfo(float).tiny)
            ).mean(axis=0)
            errors = scatter / np.sqrt(of_field.shape[1])
            yield _compared("error of short forecasts", name, leads, of_field.mean(axis=1), errors)
            yield from _long_run(name, self.inside(records[:, :, row]), steps)


def _starts(frames: int) -> np.ndarray:
    return np.unique(np.linspace(0, frames - 1 - LEADS[-1], STARTS).astype(int))


class StepAhead(Predictor):
    """Compares a record with replicates. An axis with no condition wraps if it may, or has closed walls."""

    title, unused = "short forecasts under a random force", ("draw", "large_scale_noise")

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        return law.source in ("increments", "steps") and observations.is_gridded

    def __init__(self, law: NumericLaw, observations: Observations, options: Options) -> None:
        super().__init__(law, observations, options)
        if refused := [key for key in ("position_error", "count") if observations.instrument.size(key)]:
            raise InputError(
                f"The replicates of a law with a random force take no {refused[0]}. Leave it out."
            )
        system = EvolutionSystem(law.equations)
        record = select_record(self.run.samples, system)
        if (record := record.sel(t=slice(*options.span or (None,)))).sizes["t"] < FEW:
            raise InputError(f"A law with a random force is validated on at least {FEW} frames.")
        most_frames = max(MOST_VALUES // record[system.fields[0]][0].size, 2 * FEW)
        self.record = record = record.isel(t=slice(most_frames))
        wraps, times = names_in(options.wraps), record["t"].values
        guessed = {
            a: "periodic" if a in wraps or may_be_periodic(record, a) else "neumann" for a in system.space
        }
        periodic = [*observations.periodic, *names_in(options.periodic)]
        declared = declared_conditions(system.space, system.fields, periodic, options.boundary)
        filled = {}
        for name, field in record.items():
            values = read_values(field)
            filled[name] = inpaint(values if AS_IS in field.attrs else cleaned(values)[0])
        inputs = {name: FrameHistory(times, filled[name]) for name in system.inputs}
        axes = make_axes(record, system, guessed | declared, options.accuracy)
        self.simulator = SurrogateSimulator(system, axes, times, inputs, np.random.default_rng(0))
        self.observed = np.stack([filled[name] for name in system.fields], axis=1)

    def _as_measured(self, replicates: Sequence[np.ndarray]) -> np.ndarray:
        """Stack the record and the replicates, which get the instrument's effects and noise.

        The shape is (1 + replicates, t, fields, *space).
        """
        simulator, count = self.simulator, min(map(len, replicates))
        records = np.array([frames[:count] for frames in (self.observed, *replicates)])
        axes, instrument = grid_axes(simulator.times[:count], simulator.axes), self.observations.instrument
        for row, name in enumerate(simulator.system.fields):
            records[1:, :, row] = instrument.applied(records[1:, :, row], axes)
            white = simulator.random.standard_normal(records[1:, :, row].shape)
            level = (self.options.noise or {}).get(name, 0.0)
            is_density = self.record[name].attrs.get(AS_IS)
            records[1:, :, row] += _misplacement(records[:, :, row], white) if is_density else level * white
        return records

    def error(self) -> float:
        """That of the short forecasts alone, which needs no replicates."""
        misses = self.simulator.misses(self.observed, _starts(len(self.observed)), self.law.forces)
        return float(np.sqrt(self.simulator.mean_squares(misses).mean() / self.observed.var()))

    def validate(self) -> Validation:
        simulator, observed, forces = self.simulator, self.observed, self.law.forces
        system, times, budget = simulator.system, simulator.times, self.options.effort * MOST_STEPS
        replicates = [simulator.run(observed, 0, slice(None), forces, budget) for _ in range(REPLICATES)]
        count = min(len(replicate.frames) for replicate in replicates)
        too_short = "the steps are too short" if count < FEW else ""
        if too_short and not any(replicate.failure for replicate in replicates):
            self.options.check_effort()
        failure = next((replicate.failure for replicate in replicates if replicate.failure), too_short)
        shown, frames = self.record[list(system.fields)].isel(t=slice(count)), replicates[0].frames[:count]
        validation = Validation(
            [FINITE.result(failure and f"{failure}.")],
            (float(times[0]), float(times[max(count - 1, 0)])),
            shown,
            shown.copy(data={name: frames[:, row] for row, name in enumerate(system.fields)}),
            notes=[f"Boundaries: {describe_boundaries(simulator.axes)}."] * bool(simulator.axes),
        )
        if failure:
            return validation
        records = self._as_measured([replicate.frames for replicate in replicates])
        starts = _starts(count)
        misses = np.array([simulator.misses(record, starts, forces) for record in records])
        later = observed[np.add.outer(starts, LEADS)]
        statistics = list(simulator.statistics(records, misses))
        missed, expected, unchanged, size, spread = (
            float(np.sqrt(simulator.mean_squares(values).mean()))
            for values in (misses[0], misses[1:], later - observed[starts, None], later, later - later.mean())
        )
        names = ", the ".join(dict.fromkeys(statistic.name for statistic in statistics))
        return replace(
            validation,
            checks=[*validation.checks, _check_statistics(statistics)],
            agreement=f"these are as in the model's own runs: the {names}.",
            error=missed / size,
            noise_floor=expected / size,
            persistence=unchanged / size,
            normalised_error=missed / spread,
            starts=times[starts].tolist(),
            horizon=float(times[LEADS[-1]] - times[0]),
            statistics=statistics,
            notes=[
                *validation.notes,
                *range_notes(system, frames, times, self.options.ranges),
                "The noise floor is what the force and the noise leave of a right forecast.",
            ],
        )
