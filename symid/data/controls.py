"""Controls: numbers that were held fixed during a run and stored beside its fields, such as a pump power.

In a checked Dataset each is a float64 scalar coordinate with the attribute role = "control". The attribute
tells it from the coordinate that `isel` leaves behind, and is kept by netCDF and Zarr.
"""

import numpy as np
import xarray as xr

from symid.data.names import TIME, axis_meant_by
from symid.data.variables import plain_variable

_ROLE, PLACE = "control", "place"
_SETTINGS_TOO = ("T", "r")  # as one number, more often a temperature and a rate than a time and a radius
_GRID_MAPPING_NAMES = ("crs", "spatial_ref")  # as GIS programs call it, even where nothing refers to it


def controls_of(data: xr.Dataset) -> dict[str, float]:
    """Return the value of each control of a checked Dataset."""
    return {
        str(name): float(variable.values)
        for name, variable in data.coords.variables.items()
        if variable.ndim == 0 and variable.attrs.get("role") == _ROLE
    }


def control_coordinates(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Collect the controls of any Dataset: those marked so, and each data variable that is one real number.

    A number that is named like an axis is a position or a time, and a CF grid mapping is a dummy.
    """
    controls = {}
    for label, variable in data.variables.items():
        if variable.ndim or getattr(variable.dtype, "kind", "O") not in "iuf":
            continue
        name = str(label)
        is_setting = label in data.data_vars or variable.attrs.get("role") == _ROLE
        is_position = axis_meant_by(name) and name not in _SETTINGS_TOO
        if is_setting and not is_position and not _is_grid_mapping(name, data):
            value = np.array(variable.values, dtype=float)
            if np.isfinite(value):
                controls[name] = plain_variable((), value, {**variable.attrs, "role": _ROLE})
    return controls


def lone_places(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Collect each scalar coordinate that is the place of the whole record along a space axis."""
    return {
        str(name): variable
        for name, variable in data.coords.variables.items()
        if not variable.ndim and getattr(variable.dtype, "kind", "O") in "iuf"
        if variable.attrs.get("role") == PLACE
        or (axis_meant_by(str(name)) == name != TIME and "role" not in variable.attrs)
    }


def _is_grid_mapping(name: str, data: xr.Dataset) -> bool:
    """Recognise a CF grid mapping, to which a field refers as "crs" or as "crs: x y"."""
    references = " ".join(str(variable.attrs.get("grid_mapping", "")) for variable in data.variables.values())
    return (
        name.lower() in _GRID_MAPPING_NAMES
        or "grid_mapping_name" in data.variables[name].attrs
        or name in references.replace(":", " ").split()
    )
