"""The CF conventions for values and for time, which hold in netCDF, Zarr and HDF5 alike.

`xarray.decode_cf` would leave holes as numbers: those outside the valid range, and those whose marker has
another precision or sign than the values.
"""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.names import TIME, axis_name
from symid.data.variables import map_values, unindexed

_MARKERS, _SCALING = ("_FillValue", "missing_value"), ("scale_factor", "add_offset")
_PACKING = (*_MARKERS, *_SCALING, "valid_range", "valid_min", "valid_max", "_Unsigned")
# For xarray's readers. Values are decoded here, and dates with the coordinates, where a unit such as
# "months since" does no harm.
UNDECODED: dict[str, Any] = dict.fromkeys(
    ("cache", "mask_and_scale", "decode_times", "decode_timedelta"), False
)
# What the netCDF library leaves where nothing was written.
_UNWRITTEN = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}


def _unpack(packing: dict[str, Any], values: NDArray[Any]) -> NDArray[Any]:
    """Scale packed numbers, and put NaN where they are a fill value or outside the valid range."""
    dtype = values.dtype
    is_unsigned = str(packing.get("_Unsigned")).lower() == "true" and dtype.kind == "i"
    is_scaled = dtype.kind != "f" and any(key in packing for key in _SCALING)

    def as_stored(numbers: Any) -> NDArray[Any]:
        if is_unsigned:
            return np.asarray(numbers).astype(dtype).astype(f"u{dtype.itemsize}")
        return np.asarray(numbers, dtype if dtype.kind == "f" else None)

    packed = as_stored(values)
    is_hole = np.isin(packed, as_stored([n for key in _MARKERS for n in np.ravel(packing.get(key, []))]))
    scale, offset = np.ravel(packing.get("scale_factor", 1))[0], np.ravel(packing.get("add_offset", 0))[0]
    unpacked = packed.astype(np.float64 if is_scaled else np.result_type(packed, np.float32))
    unpacked = unpacked * scale + offset if (scale, offset) != (1, 0) else unpacked
    low, high = packing.get("valid_range", (packing.get("valid_min"), packing.get("valid_max")))
    for limit, is_beyond in ((low, np.less), (high, np.greater)):
        if limit is not None:
            # Some writers state the range of packed numbers in unpacked ones, as its type then shows.
            is_unpacked = is_scaled and np.asarray(limit).dtype.kind == "f"
            is_hole |= is_beyond(unpacked, limit) if is_unpacked else is_beyond(packed, as_stored(limit))
    return np.where(is_hole, np.nan, unpacked) if is_hole.any() else unpacked


def decode_variable(variable: xr.Variable, is_netcdf: bool = False) -> xr.Variable:
    """Unpack a variable, with NaN in its holes. Values on disk stay there."""
    packing = {key: variable.attrs[key] for key in _PACKING if key in variable.attrs}
    code = variable.dtype.str[1:] if isinstance(variable.dtype, np.dtype) else ""
    if is_netcdf and code in _UNWRITTEN:
        packing.setdefault("_FillValue", _UNWRITTEN[code])
    is_packed = code.startswith(("i", "u", "f")) and any(
        key != "_FillValue" or not np.isnan(np.asarray(value, float)).all() for key, value in packing.items()
    )
    plain = map_values(variable, partial(_unpack, packing)) if is_packed else variable.copy(deep=False)
    plain.attrs = {key: value for key, value in variable.attrs.items() if key not in _PACKING}
    return plain


def decode_dataset(data: xr.Dataset, is_netcdf: bool = False) -> xr.Dataset:
    fields, coordinates = (
        {
            name: decode_variable(variable, is_netcdf and name not in data.dims)
            for name, variable in part.items()
        }
        for part in (data.data_vars.variables, data.coords.variables)
    )
    return unindexed(fields, coordinates).assign_attrs(data.attrs)


def is_time_coordinate(coordinate: xr.Variable) -> bool:
    attrs = coordinate.attrs
    is_stated = attrs.get("axis") == "T" or attrs.get("standard_name") == "time"
    return is_stated or " since " in str(attrs.get("units")) or coordinate.dtype.kind in "Mm"


def name_time_axis(data: xr.Dataset) -> xr.Dataset:
    """Rename to t the axis that is time by its attributes, unless some axis has a name of time."""
    times = [dim for dim in data.dims if dim in data.coords and is_time_coordinate(data.variables[dim])]
    if len(times) != 1 or any(axis_name(str(dim)) == TIME for dim in data.dims):
        return data
    # A forecast also has the time at which it began.
    data = data.drop_vars([name for name in data.coords if axis_name(str(name)) == TIME])
    return data.rename({times[0]: "time" if TIME in data.variables else TIME})
