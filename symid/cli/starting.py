"""Denoises the frames from which `symid simulate` starts, as validation does."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from symid.data.checks import MIN_FRAMES
from symid.model.running import DENOISED_VALUES
from symid.observation.choices import HARMLESS_NOISE
from symid.observation.run import Run
from symid.observation.samples import cleaned
from symid.simulation.axes import guessed_conditions, make_axes
from symid.simulation.frames import read_values
from symid.simulation.system import EvolutionSystem
from symid.validation.state_estimate import StateEstimate

# The filter sees this many frames on each side of those needed, or fewer where they hold many values.
FEWEST_SPARE, MOST_SPARE = 4, 32


def starting_frames(
    data: xr.Dataset,
    system: EvolutionSystem,
    span: tuple[float, float],
    edges: Mapping[str, object],
    wraps: Sequence[str] = (),
) -> tuple[xr.Dataset, str]:
    """The frames that a run over `span` needs, and in words what was done to them.

    Only frames near the start are read, unless edges or holes have to follow the data.
    """
    # A map's own chaos looks like noise.
    if data.sizes["t"] < MIN_FRAMES or system.map_step:
        return data, "as it is"
    fields = data[list(system.fields)]
    near = _around(fields, span[0] - max(system.lags, default=0.0), span[0])
    measurement = Run.of(fields).measurement
    noise = {name: measurement.level(name) for name in system.fields}
    if not any(measurement.is_noisy(name, HARMLESS_NOISE) for name in system.fields):
        return data, "which has no noise to remove"
    open_axes = [axis for axis in system.space if axis not in edges]
    conditions = guessed_conditions(fields, open_axes, span[1], wraps)[0] | dict(edges)
    has_holes = any(field.isnull().any() for field in near.values())
    if has_holes or any("data" in str(ends).lower() for ends in conditions.values()):
        near = _around(fields, span[0] - max(system.lags, default=0.0), span[1])
    axes = make_axes(near, system, conditions, None)
    samples = {str(name): cleaned(read_values(field))[0] for name, field in near.items()}
    estimate = StateEstimate.of(near["t"].values, axes, samples, noise)
    values = {name: estimate.bounded(system, name) for name in system.fields}
    clean = near.copy(data=values).where(near.notnull())
    levels = ", ".join(f"{level:.2g} in {name}" for name, level in noise.items())
    return clean, f"denoised (noise {levels}; --raw keeps it)"


def _around(fields: xr.Dataset, first: float, last: float) -> xr.Dataset:
    per_frame = sum(field.size for field in fields.values()) // fields.sizes["t"]
    spare = min(max(DENOISED_VALUES // (2 * per_frame), FEWEST_SPARE), MOST_SPARE)
    low, high = np.searchsorted(fields["t"].values, [first, last])
    return fields.isel(t=slice(max(low - spare, 0), high + spare + 1)).compute()
