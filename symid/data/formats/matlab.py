"""MATLAB files, v4 to v7.3, with their structs and cell arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from pymatreader import read_mat
from scipy.sparse import issparse

from symid.data.options import ReadOptions
from symid.data.series import runs_of_arrays
from symid.data.unlabelled import loose_array
from symid.errors import InputError

MAX_NESTING = 32  # real files nest three or four deep
_MOST_COMPONENTS = 4  # a longer cell array of like arrays holds frames, not fields or coordinates


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    contents = read_mat(path)
    for name, shape in _cell_shapes(path).items():
        cells = np.empty(len(contents[name]), object)
        cells[:] = contents[name]
        contents[name] = cells.reshape(shape)
    arrays = {
        name: loose_array(_as_numbers(values))
        for key, value in contents.items()
        if not key.startswith("__")
        for name, values in _flatten(key, value)
    }
    return runs_of_arrays(arrays, options, notes)


def _cell_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Read the shapes of a v7.3 file's cell arrays with rows and columns, which pymatreader flattens."""
    if not h5py.is_hdf5(path):
        return {}
    with h5py.File(path, "r") as file:
        cells = {name: node.shape for name, node in file.items() if node.attrs.get("MATLAB_class") == b"cell"}
    return {name: shape for name, shape in cells.items() if sum(size > 1 for size in shape) > 1}


def _as_numbers(values: Any) -> Any:
    """Make a sparse matrix dense, and a logical array, which is read as bytes, boolean."""
    if issparse(values):
        return values.toarray()
    is_logical = np.ndim(values) > 1 and values.dtype == np.uint8 and values.max(initial=0) <= 1
    return values.astype(bool) if is_logical else values


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each array in nested structs and cells, with its path."""
    if path.count("/") > MAX_NESTING:
        raise InputError(
            f"Structs and cells nest more than {MAX_NESTING} deep. Save the arrays on their own."
        )
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = np.squeeze(value)
        # Of rows and columns of cells, the longer side counts frames.
        value = list(value.flat if value.ndim < 2 else np.moveaxis(value, int(np.argmin(value.shape)), 0))
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _flatten(f"{path}/{key}", entry)
    elif isinstance(value, list):
        if len(value) == 1:
            yield from _flatten(path, value[0])
        elif len(value) > _MOST_COMPONENTS and _are_alike(value):
            yield path, np.stack(value)
        else:
            for number, entry in enumerate(value, start=1):
                yield from _flatten(f"{path}/{number}", entry)
    elif _is_array(value) or issparse(value):
        yield path, value


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | int | float | complex)


def _are_alike(entries: list[Any]) -> bool:
    return all(map(_is_array, entries)) and len({np.shape(entry) for entry in entries}) == 1
