"""The CF conventions for values and for time, which hold in netCDF, Zarr and HDF5 alike."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.names import TIME, axis_name
from symid.data.variables import mapped

_PACKING = (
    "_FillValue",
    "missing_value",
    "valid_range",
    "valid_min",
    "valid_max",
    "scale_factor",
    "add_offset",
    "_Unsigned",
)
# What the netCDF library leaves where nothing was written.
_UNWRITTEN = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}


def _unpacked(packing: dict[str, Any], values: NDArray[Any]) -> NDArray[Any]:
    """The valid range and the fill values are those of the packed numbers."""
    is_unsigned = str(packing.get("_Unsigned")).lower() == "true" and values.dtype.kind == "i"
    stored = values.dtype

    def as_stored(numbers: Any) -> NDArray[Any]:
        own = np.asarray(numbers)
        return (
            own.astype(stored).astype(f"u{stored.itemsize}")
            if is_unsigned
            else own.astype(stored)
            if stored.kind == "f"
            else own
        )

    values = as_stored(values)
    is_hole = np.isin(values, as_stored([n for key in _PACKING[:2] for n in np.ravel(packing.get(key, []))]))
    low, high = packing.get("valid_range", (packing.get("valid_min"), packing.get("valid_max")))
    scale, offset = (
        np.ravel(packing.get(key, usual))[0] for key, usual in (("scale_factor", 1), ("add_offset", 0))
    )
    is_packed = stored.kind != "f" and bool({"scale_factor", "add_offset"} & packing.keys())
    result = values.astype(np.float64 if is_packed else np.result_type(values, np.float32))
    result = result * scale + offset if (scale, offset) != (1, 0) else result
    for limit, is_beyond in ((low, np.less), (high, np.greater)):
        # Some writers state the range of packed numbers in unpacked ones, as its type then shows.
        if limit is not None:
            is_unpacked = is_packed and np.asarray(limit).dtype.kind == "f"
            is_hole |= is_beyond(result, limit) if is_unpacked else is_beyond(values, as_stored(limit))
    return np.where(is_hole, np.nan, result) if is_hole.any() else result


def decoded(variable: xr.Variable, is_netcdf: bool = False) -> xr.Variable:
    """Unpacked, with NaN in its holes. Values on disk stay there."""
    packing = {key: variable.attrs[key] for key in _PACKING if key in variable.attrs}
    kind = variable.dtype.str[1:] if isinstance(variable.dtype, np.dtype) else ""
    if is_netcdf and kind in _UNWRITTEN:
        packing.setdefault("_FillValue", _UNWRITTEN[kind])
    is_plain = (
        packing.keys() == {"_FillValue"} and np.isnan(np.ravel(packing["_FillValue"]).astype(float)).all()
        if kind[:1] in "iuf" and kind
        else True
    )
    result = (
        variable.copy(deep=False)
        if is_plain or not packing
        else mapped(variable.to_base_variable(), partial(_unpacked, packing))
    )
    result.attrs = {key: value for key, value in variable.attrs.items() if key not in _PACKING}
    return result


def decoded_dataset(data: xr.Dataset, is_netcdf: bool = False) -> xr.Dataset:
    every = {name: decoded(own, is_netcdf and name not in data.dims) for name, own in data.variables.items()}
    coordinates = xr.Coordinates({name: every.pop(name) for name in data.coords}, indexes={})
    return xr.Dataset(every, coordinates, data.attrs)


def is_time_coordinate(coordinate: xr.Variable) -> bool:
    attrs = coordinate.attrs
    is_stated = attrs.get("axis") == "T" or attrs.get("standard_name") == "time"
    return is_stated or " since " in str(attrs.get("units")) or coordinate.dtype.kind in "Mm"


def with_time_named(data: xr.Dataset) -> xr.Dataset:
    """An axis that is time by its attributes, under any name, is called t."""
    times = [dim for dim in data.dims if dim in data.coords and is_time_coordinate(data.variables[dim])]
    if len(times) != 1 or any(axis_name(str(dim)) == TIME for dim in data.dims):
        return data
    # A forecast also has the time at which it began.
    data = data.drop_vars([name for name in data.coords if axis_name(str(name)) == TIME])
    return data.rename({times[0]: "time" if TIME in data.variables else TIME})
