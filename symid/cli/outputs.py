"""Refuses a bad place for an output before any work is spent on it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from symid.data.writing import atomic_path
from symid.errors import InputError


class _RehearsalOver(Exception):
    """Leaves `atomic_path` before it replaces anything."""


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str] = ()) -> None:
    """`outputs` are paths by their flag. Each must be writable, and neither an input nor another output."""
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
