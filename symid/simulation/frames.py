"""Check a user's frames against a system of equations, and read them."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from symid.data.scattered import is_scattered
from symid.errors import InputError
from symid.simulation.system import EvolutionSystem

# With fewer points an axis has no interior.
_FEWEST_POINTS = 3


def as_frames(source: xr.Dataset | xr.DataArray, system: EvolutionSystem, name: str) -> xr.Dataset:
    """Return a Dataset with a dimension t and ascending coordinates. A DataArray defaults to `name`."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(
            name=source.name if source.name in (*system.fields, *system.inputs) else name
        )
    if not isinstance(source, xr.Dataset):
        raise InputError(f"Give frames as an xarray Dataset or DataArray, not as {type(source).__name__}.")
    if is_scattered(source):
        raise InputError(
            "Scattered samples cannot start a simulation. Take a frame of model.reconstructions[0]."
        )
    if "time" in source.coords and "t" not in source.coords:
        source = source.rename(time="t")
    if "t" not in source.dims:
        source = source.expand_dims("t") if "t" in source.coords else source.expand_dims(t=[0.0])
    for axis in ("t", *system.space):
        if axis in source.dims:
            source = _sort_along(source, axis)
    return source


def _sort_along(frames: xr.Dataset, axis: str) -> xr.Dataset:
    points = frames[axis].values
    if points.dtype.kind not in "fiu" or not np.isfinite(points).all() or len(set(points)) != len(points):
        raise InputError(f"The coordinate {axis} must hold distinct, finite numbers.")
    if not len(points):
        raise InputError(f"The frames have no points along {axis}.")
    frames = frames.assign_coords({axis: (axis, points.astype(float), frames[axis].attrs)})
    return frames if (np.diff(frames[axis].values) > 0).all() else frames.sortby(axis)


def select_fields(frames: xr.Dataset, system: EvolutionSystem, names: Iterable[str]) -> xr.Dataset:
    """Select the named fields with dimensions (t, *space), without reading their values."""
    dims, fields = ("t", *system.space), {}
    for axis in system.space:
        if frames.sizes.get(axis, 0) < _FEWEST_POINTS:
            raise InputError(f"The equations need an axis {axis} of at least {_FEWEST_POINTS} points.")
    for name in names:
        if name not in frames.data_vars:
            known = ", ".join(map(str, frames.data_vars))
            raise InputError(
                f"The equations need the field {name}, but the data has only: {known}. If it is hidden, "
                "start from a frame of model.reconstructions."
            )
        if extra := [str(dim) for dim in frames[name].dims if dim not in dims]:
            raise InputError(
                f"{name} has the axis {extra[0]}, which the equations lack. Select one value of it."
            )
        variable = frames[name].variable
        whole = variable.ndim == len(dims)
        fields[name] = variable if whole else variable.set_dims({dim: frames.sizes[dim] for dim in dims})
    selected = xr.Dataset(fields, coords={dim: frames[dim].variable for dim in dims})
    return selected.transpose(*dims)


def select_record(source: xr.Dataset | xr.DataArray, system: EvolutionSystem) -> xr.Dataset:
    """Select every field that the equations read, with dimensions (t, *space) and ascending coordinates."""
    frames = as_frames(source, system, system.fields[0])
    return select_fields(frames, system, [*system.fields, *system.inputs])


def read_values(field: xr.DataArray) -> np.ndarray:
    """Read a field's values in double precision."""
    values = np.asarray(field)
    if values.dtype.kind not in "fiubc" or np.isinf(values).any() or np.isnan(values).all():
        raise InputError(f"The field {field.name} must hold finite numbers, with NaN only in its holes.")
    return values.astype(complex if values.dtype.kind == "c" else float, copy=False)
