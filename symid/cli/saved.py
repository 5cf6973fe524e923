"""Checks that data suits a saved model."""

from collections.abc import Collection

import xarray as xr

from symid.data.scattered import axes_of
from symid.errors import InputError
from symid.simulation.system import EvolutionSystem


def check_names(system: EvolutionSystem, run: xr.Dataset, measured: Collection[str] = ()) -> None:
    """The library would refuse the same, but could not name the flag that mends it.

    Beside the variables that were `measured` for the model, its fields may be hidden.
    """
    fields, axes = list(map(str, run.data_vars)), list(axes_of(run)[1:])
    needed = (*system.fields, *system.inputs)
    if absent := [
        name for name in (needed if set(needed) <= set(fields) else measured or needed) if name not in fields
    ]:
        raise InputError(
            f"The model needs the field {absent[0]}, but {run.attrs['source']} has {', '.join(fields)}. "
            f"If it goes by another name there, give --field {absent[0]}=NAME."
        )
    if len(axes) != len(system.space):
        raise InputError(
            f"The model is {len(system.space)}D in space, but {run.attrs['source']} is {len(axes)}D. "
            "Give data with as many space axes as the model has."
        )
    if axes != sorted(system.space):
        raise InputError(
            f"The model's space axes are {', '.join(system.space) or 'none'}, but those of "
            f"{run.attrs['source']} are {', '.join(axes) or 'none'}. Rename them with --dims."
        )
