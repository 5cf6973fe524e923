"""Prediction by shooting: forecasts from denoised frames, which are short ones where errors grow."""

from itertools import pairwise

import numpy as np
import xarray as xr

from symid.data.values import sample_frames
from symid.inference.choices import FEW
from symid.observation.choices import HARMLESS_NOISE
from symid.observation.observations import Observations, names_in
from symid.observation.pauses import pauses
from symid.observation.periodicity import looks_periodic, may_be_periodic, wrap
from symid.simulation.axes import declared_conditions, make_axes
from symid.simulation.frames import select_record
from symid.simulation.system import EvolutionSystem
from symid.validation.forecast_checks import check_forecasts
from symid.validation.hindcast import run_hindcast
from symid.validation.multiple_shooting import MultipleShooting
from symid.validation.predictor import NumericLaw, Predictor
from symid.validation.result import Validation
from symid.validation.scores import chance
from symid.validation.segments import NoiseLevels
from symid.validation.selection import select_frames

# The work of all forecasts together, in grid points times evaluations of the right side. It is counted,
# not timed, so that the same input gives the same result on any machine.
BUDGET = 1.5e8
# So many frames tell whether an end moves.
SAMPLED_FRAMES = 64


def _is_pinned(field: xr.DataArray, axis: str, noise: float) -> bool:
    """Whether the field keeps its value at the end of an axis, within the noise, but changes nearby."""
    variances = np.ma.masked_invalid(sample_frames(field.variable, SAMPLED_FRAMES)).var(axis=0) - noise**2
    along = np.moveaxis(variances, field.dims.index(axis) - 1, 0).reshape(field.sizes[axis], -1).mean(axis=1)
    limit = chance(noise, min(field.sizes["t"], SAMPLED_FRAMES)) + HARMLESS_NOISE * along.max()
    return bool(along[0] < limit < along[: len(along) // 8].max() / 2)


def _longest_part(points: np.ndarray) -> slice:
    """The most points without a wide gap between them. It is empty if the axis has no gap."""
    edges = [0, *pauses(points).tolist(), len(points)]
    return slice(*max(pairwise(edges), key=lambda pair: pair[1] - pair[0])) if len(edges) > 2 else slice(0, 0)


class Shooting(Predictor):
    title = "shooting from denoised frames"
    # A first state from all frames is far sharper than one that was denoised.
    reserve = MultipleShooting

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        return observations.is_gridded

    def validate(self) -> Validation:
        return self._shoot(needs_verdict=True)

    def forecast(self) -> Validation:
        return self._shoot(needs_verdict=False)

    def _shoot(self, needs_verdict: bool, may_wrap: bool = True) -> Validation:
        system, options, run = EvolutionSystem(self.law.equations), self.options, self.run
        record = select_record(run.samples, system)
        # No stencil bridges a wide gap in space, so the longest part between gaps is simulated.
        parts = {axis: _longest_part(record[axis].values) for axis in system.space}
        parts = {axis: part for axis, part in parts.items() if part.stop - part.start >= FEW}
        record = record.isel(parts)
        selection = select_frames(record, system, options.span, run.recording.tile_points)
        noise = (
            NoiseLevels.of(run.measurement)
            if options.noise is None
            else NoiseLevels(options.noise, options.noise)
        )
        noise = NoiseLevels(noise.at_points, {**noise.at_large_scales, **(options.large_scale_noise or {})})
        periodic = [*run.recording.periodic, *names_in(options.periodic)]
        conditions = declared_conditions(
            system.space, system.fields, periodic, options.boundary
        ) | dict.fromkeys([*selection.crop, *parts], "data")
        record = record.isel(selection.crop)
        first = record[list(system.fields)].isel(t=selection.frames[0])
        undeclared = set(system.space) - conditions.keys()
        guessed = undeclared - set(names_in(options.wraps))
        for axis in undeclared:
            # A smooth seam can be wrapped, but noise can hide the kink at a wall that holds a value.
            is_pinned = axis in guessed and any(
                _is_pinned(first[name], axis, noise.at_points.get(name, 0.0)) for name in system.fields
            )
            wraps = not (system.metric_along(axis) or is_pinned) and may_be_periodic(first, axis)
            conditions[axis] = "periodic" if wraps and (may_wrap or axis not in guessed) else "data"
        grid = wrap(record, [axis for axis in system.space if conditions[axis] == "periodic"])
        axes, instrument = make_axes(grid, system, conditions, options.accuracy), self.observations.instrument
        hindcast = run_hindcast(
            system,
            options.draw,
            axes,
            grid,
            selection,
            noise,
            instrument,
            options.ranges,
            options.effort * BUDGET,
            needs_verdict,
        )
        if hindcast.is_spent:
            options.check_effort()
        validation = check_forecasts(hindcast)
        # Flat ends also suit an open field, so that guess must not convict a law.
        if validation.status == "disagrees" and any(
            conditions[axis] == "periodic" and not looks_periodic(first, axis) for axis in guessed
        ):
            return self._shoot(needs_verdict, may_wrap=False)
        return validation
