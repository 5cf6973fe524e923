"""Libraries that come with an extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from symid.errors import InputError


def from_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which extra installs it."""
    if find_spec(module.partition(".")[0]) is None:
        raise InputError(
            f'{purpose} needs the extra symid[{extra}]. In the folder of symid, run: pip install ".[{extra}]"'
        )
    return import_module(module)
