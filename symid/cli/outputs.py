"""Refuses a bad place for an output before any work is spent on it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import xarray as xr

from symid.data.formats.suffixes import NETCDF_SUFFIXES
from symid.data.writing import atomic_path
from symid.errors import InputError


class _RehearsalOver(Exception):
    """Leaves `atomic_path` before it replaces anything."""


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str] = ()) -> None:
    """Refuse an output, given by its flag, that is not writable, or is an input or another output."""
    taken: dict[Path, str] = {}
    for flag, name in outputs.items():
        if name is None:
            continue
        if not name or name.endswith(("/", os.sep)):
            raise InputError(f"{flag} needs the name of a file, not {name!r}.")
        path = _real(name)
        for source in inputs:
            if _would_overwrite(path, _real(source)):
                raise InputError(f"{flag} {name} would overwrite the input {source}. Choose another name.")
        if taken.setdefault(path, flag) != flag:
            raise InputError(f"{taken[path]} and {flag} both name {name}. Give each its own file.")
        with suppress(_RehearsalOver), atomic_path(name) as temporary:
            temporary.touch()
            raise _RehearsalOver


def _real(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))


def _would_overwrite(output: Path, source: Path) -> bool:
    """An input may be a folder, such as a Zarr store, and may go by another name through a link."""
    if not (os.path.isfile(output) and os.path.exists(source)):
        return False
    return any(place.samefile(source) for place in (output, *output.parents))


def check_netcdf_name(flag: str, path: str | None) -> None:
    if path is not None and Path(path).suffix.lower() not in NETCDF_SUFFIXES:
        raise InputError(f"{flag} writes netCDF, so its name must end in .nc, unlike {path}.")


def save_netcdf(result: xr.Dataset | xr.DataTree, path: str) -> None:
    # The encoding of the file that was read, such as packing into integers, does not suit the result.
    plain = result.drop_encoding() if isinstance(result, xr.Dataset) else result
    with atomic_path(path) as temporary:
        try:
            plain.to_netcdf(temporary, engine="netcdf4", auto_complex=True)
        except (RuntimeError, UnicodeError) as error:  # a full disk, or a name that netCDF cannot take
            raise InputError(f"Cannot write {path}: {error}. Choose another place.") from None
