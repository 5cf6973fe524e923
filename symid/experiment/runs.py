"""Observations as a described experiment takes them: cleaned records, and the names that they give it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from symid.data.controls import lone_places
from symid.data.scattered import is_scattered
from symid.errors import InputError
from symid.experiment.choices import MOST_VALUES
from symid.inference.choices import FEW
from symid.instrument.detector import Flicker, Gains, Offsets
from symid.instrument.lighting import Bleaching
from symid.observation.choices import RARE_SHARE
from symid.observation.clipping import without_clipping
from symid.observation.faults import WILD_GAP
from symid.observation.observations import Observations
from symid.observation.scoping import geometry_of
from symid.symbolic.geometry import KINDS, Geometry, radius_in
from symid.symbolic.scope import Scope


def check_observations(observations: Observations) -> None:
    """Refuse what a described experiment cannot take."""
    calibrations = {key for effect in (Offsets, Gains, Flicker, Bleaching) for key in effect.keys}
    if others := [key for key in observations.instrument.declared if key not in calibrations]:
        raise InputError(
            f"A described experiment takes no {others[0]} of the instrument. Say what its sensor reads "
            "in the ansatz instead, as in F = mean(c, x < 1) or tau*u_t = c - u."
        )
    if observations.particles or observations.complex_fields:
        raise InputError("A described experiment takes real fields, and neither complex ones nor tracks.")
    if (
        size := sum(field.size for record in observations.records for field in record.values())
    ) > MOST_VALUES:
        raise InputError(
            f"A described experiment takes {MOST_VALUES:,} values, but there are {size:,}. Bin them."
        )


def scope_with_axes(observations: Observations, axes: Collection[str], geometry: str | None) -> Scope:
    """The scope of the data, with further space axes along which it has one place or none."""
    scope = observations.scope
    if clash := [axis for axis in axes if axis in (*scope.fields, *scope.controls)]:
        raise InputError(
            f"{clash[0]} is in the data as a field or a control, so it cannot be an axis of the domain."
        )
    space = tuple(sorted({*scope.space, *axes}))
    if len(space) > 3:
        raise InputError(f"The experiment has the axes {', '.join(space)}, but the limit is three.")
    if space == scope.space:
        return replace(scope, geometry=geometry_of(observations.records[0], geometry)) if geometry else scope
    if geometry not in (None, *KINDS):
        raise InputError(f"The geometry is one of {', '.join(KINDS)}, not {geometry!r}.")
    shape = Geometry(geometry or ("radial" if radius_in(space) else "cartesian"))  # type: ignore[arg-type]
    shape.check(space)
    return replace(scope, space=space, geometry=shape)


def lone_axes(observations: Observations) -> list[str]:
    return list(lone_places(observations.records[0]))


def sampled_points(records: Sequence[xr.Dataset], scope: Scope) -> dict[str, np.ndarray]:
    """The distinct values of each axis that the records have, in ascending order."""
    axes = [axis for axis in scope.array_axes if all(axis in record.coords for record in records)]
    return {axis: np.unique(np.concatenate([np.ravel(record[axis]) for record in records])) for axis in axes}


def _is_no_measurement(values: np.ndarray, is_grid: bool) -> np.ndarray:
    """Whether each value is clipped, or a logger's code that lies far beyond nearly all the others."""
    distances = abs(values - np.nanmedian(values))
    # The peak of a point source is far out too, but no gap parts it from the rest.
    farthest = np.sort(distances[~np.isnan(values)])[-2 - int(RARE_SHARE * values.size) :]
    gaps = np.flatnonzero((farthest[1:] > WILD_GAP * farthest[:-1]) & (farthest[:-1] > 0))
    is_wild = distances > (farthest[gaps[0]] if len(gaps) and values.size >= FEW else np.inf)
    kept = np.where(is_wild, np.nan, values)
    return ~np.isnan(values) & ((without_clipping(kept)[0] if is_grid else kept) != values)


def cleaned_records(
    observations: Observations, variables: Collection[str]
) -> tuple[list[xr.Dataset], list[str]]:
    """The records in memory, with NaN where these variables hold no measurement, and a note on that.

    Other outliers are left to the fit, as a transient's steepest samples would pass for such.
    """
    records, count = [], 0
    for record in (record.compute() for record in observations.records):
        for name in variables:
            is_bad = _is_no_measurement(values := np.array(record[name], float), not is_scattered(record))
            record = record.assign({name: record[name].copy(data=np.where(is_bad, np.nan, values))})
            count += int(is_bad.sum())
        records.append(record)
    return records, [f"Clipped or wild values, taken as missing: {count}."] * bool(count)
