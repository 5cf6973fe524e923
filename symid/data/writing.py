"""Write a file so that a failed run leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symid.errors import InputError


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path near `target`, with the same name, that replaces it if the block succeeds.

    An unwritable place raises InputError on entry, so enter before long work rather than after it.
    A symbolic link is written through, and an existing file keeps its permissions.
    """
    final = Path(os.path.realpath(Path(target).expanduser()))
    try:
        if not final.parent.is_dir():
            raise _unwritable(target, "its folder does not exist")
        if final.exists() and not final.is_file():
            raise _unwritable(target, "it is a folder or a device, not a file")
        if final.exists() and not os.access(final, os.W_OK):
            raise _unwritable(target, "the file is read-only")
        # A folder of its own lets the writer create the file, with its usual suffix and permissions.
        with tempfile.TemporaryDirectory(prefix=".symid-", dir=final.parent) as folder:
            temporary = Path(folder, final.name)
            yield temporary
            if final.exists():
                shutil.copymode(final, temporary)
            temporary.replace(final)
    except OSError as error:
        raise _unwritable(target, error.strerror or str(error)) from error


def _unwritable(target: str | os.PathLike[str], cause: str) -> InputError:
    return InputError(f"Cannot write {os.fspath(target)}: {cause}. Choose another place.")
