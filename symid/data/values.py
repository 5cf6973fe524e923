"""One stored variable to a field: its axes in order, real if it is real, and free of infinities."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from symid.data.names import TIME
from symid.data.variables import PART_BYTES, PartKey, is_on_disk, lazy_variable, map_values, plain_variable
from symid.errors import InputError

# Spectral solvers leave imaginary parts up to about 1e-5 of the field; a complex field has far more.
_ROUNDING_IMAGINARY = 1e-4
_SAMPLE_VALUES = PART_BYTES // np.dtype(float).itemsize  # a check reads about this many at most
_SAMPLE_FRAMES = 16  # spread over the record, as a complex field often starts real
_CHECKED = "symid_checked"  # kept in `encoding`, which survives slicing but not arithmetic


def check_field(name: str, stored: xr.Variable, sizes: dict[str, int], notes: list[str]) -> xr.Variable:
    """Check a field and give it the dimensions `sizes`, in that order. Lazy values stay lazy.

    A large lazy field is not searched for infinities here: each part is, when it is read.
    """
    dims = tuple(sizes)
    lazy = is_on_disk(stored) or stored.chunks is not None
    was_checked = stored.encoding.get(_CHECKED, False)
    if was_checked and lazy and stored.dims == dims:
        return stored
    real = stored.dtype.kind == "c" and not was_checked and _is_real(sample_frames(stored))
    if real:
        notes.append(f"The imaginary part of {name} is only rounding error, and was dropped.")
    clean = partial(_clean, name=name, real=real)
    if not lazy or (is_on_disk(stored) and stored.size <= _SAMPLE_VALUES):
        values = clean(stored.values)
        if values.dtype.kind in "fc" and np.isnan(values.flat[0]) and np.isnan(values).all():
            raise InputError(f"The field {name} holds only NaN. Choose another with --field (field=).")
    field = map_values(stored, clean) if lazy else plain_variable(stored.dims, values)
    if is_on_disk(field):
        # xarray's own lazy transpose indexes point by point, with many times the time and memory.
        field = lazy_variable(dims, partial(_read, name, field, sizes), tuple(sizes.values()), field.dtype)
    else:
        field = _arrange(field, sizes)
    field.attrs = dict(stored.attrs)
    field.encoding = {_CHECKED: True}
    if missing := [axis for axis in dims if axis not in stored.dims]:
        field.attrs["constant_along"] = " ".join(missing)
    return field


def sample_frames(field: xr.Variable, most: int = _SAMPLE_FRAMES) -> NDArray[Any]:
    """Read up to `most` frames spread over the record: fewer, but at least two, if frames are large."""
    if TIME not in field.dims:
        return field.values
    frames = field.sizes[TIME]
    count = min(frames, most, max(2, _SAMPLE_VALUES * frames // field.size))
    if field.size * count <= _SAMPLE_VALUES:  # each read from a file costs more than so few values do
        field = field.compute()
    return field.isel({TIME: np.linspace(0, frames - 1, count).round().astype(int)}).values


def _is_real(values: NDArray[Any]) -> bool:
    known = values[np.isfinite(values)]
    if not known.size:
        return False
    scale = np.ptp(known.real) or np.abs(known.real).max()
    return bool(np.abs(known.imag).max() <= _ROUNDING_IMAGINARY * scale)


def _clean(values: NDArray[Any], name: str, real: bool) -> NDArray[Any]:
    if values.dtype.kind in "fc" and np.isinf(values).any():
        raise InputError(
            f"The field {name} has infinite values. Cut off the frames after a blow-up, "
            "or mark holes with NaN."
        )
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    return values.real.copy() if real else values


def _arrange(variable: xr.Variable, sizes: dict[str, int]) -> xr.Variable:
    return variable.transpose(*sizes) if variable.ndim == len(sizes) else variable.set_dims(sizes)


def _read(name: str, stored: xr.Variable, sizes: dict[str, int], key: PartKey) -> NDArray[Any]:
    parts = dict(zip(sizes, key, strict=True))
    piece = stored.isel({axis: part for axis, part in parts.items() if axis in stored.dims})
    try:
        values = piece.values
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot read a part of {name} ({error}). The file is damaged or was moved: restore it."
        ) from error
    kept = {axis: len(range(sizes[axis])[part]) for axis, part in parts.items() if isinstance(part, slice)}
    return _arrange(plain_variable(piece.dims, values), kept).values
