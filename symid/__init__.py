"""Find the partial differential equation behind space-time data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symid.ansatz.builders import derivatives, transformations
    from symid.data import load, load_probes
    from symid.errors import InputError
    from symid.regression.ace import ace
    from symid.validation import Validation
    from symid.workflow.discovery import discover, fit
    from symid.workflow.fit import Fit
    from symid.workflow.model import Model, load_model

__version__ = "0.1.0"
__all__ = [
    "Fit", "InputError", "Model", "Validation", "ace", "derivatives", "discover", "fit", "load", "load_model",
    "load_probes", "transformations",
]  # fmt: skip

# Names are imported at first use, so that the command line starts without numpy or sympy.
_HOMES = {
    "ansatz.builders": ("derivatives", "transformations"),
    "data": ("load", "load_probes"),
    "errors": ("InputError",),
    "regression.ace": ("ace",),
    "validation": ("Validation",),
    "workflow.discovery": ("discover", "fit"),
    "workflow.fit": ("Fit",),
    "workflow.model": ("Model", "load_model"),
}
_SUBPACKAGES = ("plots", "systems")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"symid.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"symid.{home}"), name)
    raise AttributeError(f"module 'symid' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
