"""numpy's .npy, which stays on disk, and .npz. Neither is ever unpickled."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from symid.data.names import listed
from symid.data.options import ReadOptions
from symid.data.unlabelled import BARE, fields_of_arrays, lazy_loose_array, loose_array
from symid.data.variables import read_memory_map
from symid.errors import InputError

_NO_PICKLES = "which symid never unpickles. Save plain arrays, as in np.savez(path, u=u, x=x, t=t)."


def read(path: Path, options: ReadOptions, notes: list[str]) -> xr.Dataset:
    try:
        contents = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        if _is_about_pickles(error):
            raise InputError(f"It is damaged or holds Python objects, {_NO_PICKLES}") from error
        raise
    if isinstance(contents, np.ndarray):
        part = partial(read_memory_map, partial(np.load, path, mmap_mode="r"))
        array = lazy_loose_array(part, contents.shape, contents.dtype.newbyteorder("="), {})
        return fields_of_arrays({BARE: array}, options, notes)
    arrays, pickled = {}, []
    with contents:
        for name in contents.files:
            try:
                arrays[name] = loose_array(contents[name])
            except ValueError as error:
                if not _is_about_pickles(error):
                    raise
                pickled.append(name)
    if not pickled:
        return fields_of_arrays(arrays, options, notes)
    notes.append(f"Left out, as Python objects are never unpickled: {listed(pickled)}.")
    try:
        return fields_of_arrays(arrays, options, notes)
    except InputError as error:
        raise InputError(f"{error} {listed(pickled)} holds Python objects, {_NO_PICKLES}") from error


def _is_about_pickles(error: ValueError) -> bool:
    return "pickle" in str(error) or "Python objects" in str(error)
