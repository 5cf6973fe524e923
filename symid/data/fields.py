"""The names that the chosen fields get, whatever their source."""

from collections.abc import Container, Mapping

import xarray as xr

from symid.data.description import STORED_AS
from symid.data.names import listed
from symid.errors import InputError

MEANINGLESS_NAMES = ("__xarray_dataarray_variable__", "data", "value", "values")


def renamed(
    stored: Mapping[str, xr.Variable], new_names: Mapping[str, str | None], axes: Container[object]
) -> dict[str, xr.Variable]:
    """The variables under their new names (None keeps the old one), each remembering its stored name."""
    fields = {}
    for label, variable in stored.items():
        name = new_names[label] or label
        if name in fields:
            raise InputError(f"Two fields would be called {name}. Name them apart: --field u=ONE,v=OTHER.")
        fields[name] = variable.copy(deep=False)
        if name != label and not label.startswith("__"):
            fields[name].attrs[STORED_AS] = label
    if clash := [name for name in fields if name in axes]:
        raise InputError(f"{listed(clash)} names both a field and an axis. Rename the field: --field u=NAME.")
    return fields
