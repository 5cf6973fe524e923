"""Checks that data suits a saved model."""

from collections.abc import Collection

import sympy
import xarray as xr

from symid.data.scattered import axes_of
from symid.data.tracks import is_tracks
from symid.errors import InputError
from symid.model.model import Model
from symid.model.running import at_controls, forces_of
from symid.observation.particles import DENSITY
from symid.simulation.system import EvolutionSystem


def system_of(model: Model) -> EvolutionSystem:
    """Build a model's system for its names and its kind alone, at the controls of the first fitted run."""
    values = {name: model.record.controls[0][name] for name in model.controls}
    forces = {model.scope.field(name): sympy.S.Zero for name in forces_of(model.record)}
    equations = [sympy.Eq(e.lhs, e.rhs.xreplace(forces), evaluate=False) for e in model.equations]
    return EvolutionSystem([*at_controls(equations, values), *model.constraints])


def check_names(system: EvolutionSystem, run: xr.Dataset, measured: Collection[str] = ()) -> None:
    """Refuse a run that lacks the model's fields or axes, and name the flag that mends it.

    Beside the variables that were `measured` for the model, its fields may be hidden.
    """
    fields, axes = [DENSITY] if is_tracks(run) else list(map(str, run.data_vars)), list(axes_of(run)[1:])
    needed = (*system.fields, *system.inputs)
    required = needed if set(needed) <= set(fields) else measured or needed
    if absent := [name for name in required if name not in fields]:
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
