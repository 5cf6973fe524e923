"""A model as the simulation takes it: at given controls, with its constraints and its steady force."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
import pandas as pd
import sympy
import xarray as xr
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from symid.data import as_dataset, with_standard_names
from symid.data.controls import control_coordinates
from symid.data.conversion import convert_variable
from symid.data.tracks import is_tracks
from symid.data.units import conversion, units_differ, units_of, with_units_of
from symid.errors import InputError
from symid.inference.choices import FEW
from symid.model.schema import ModelRecord
from symid.model.statements import eliminated_terms
from symid.model.units import check_units
from symid.observation.observations import Experiment, names_in
from symid.observation.particles import density, with_even_clock
from symid.observation.run import Run
from symid.series.smoothing import smoothed
from symid.simulation import simulate
from symid.simulation.boundaries import Wall
from symid.simulation.forcing import Forcing
from symid.simulation.recovery import equation_residual, potential, without_gradient
from symid.symbolic.canonical import with_values
from symid.symbolic.scope import TIME

# At most so many values of a record are denoised at once, which takes about 400 MB.
DENOISED_VALUES = 6_000_000
# Records whose ends differ by less than this share of the axis are of one vessel.
SAME_ENDS = 0.01
# Fewer frames give no rate.
FEWEST_FRAMES = 5


class Runnable(Protocol):
    """What is needed of a `Model`."""

    record: ModelRecord

    @property
    def controls(self) -> tuple[str, ...]: ...

    @property
    def constraints(self) -> list[sympy.Eq]: ...

    @property
    def symbolic(self) -> list[sympy.Eq]: ...

    @property
    def conservation_form(self) -> list[sympy.Eq]: ...

    def draw(self, generator: Any = None) -> list[sympy.Eq] | None: ...

    def settings(self, options: dict[str, Any]) -> dict[str, Any]: ...


def control_values(model: Runnable, data: Any, given: Mapping[str, float]) -> dict[str, float]:
    """Those that are given, or else those of the data."""
    if unknown := [name for name in given if name not in model.record.scope.controls]:
        raise InputError(
            f"{unknown[0]} is no control of this model, which has {', '.join(model.controls) or 'none'}."
        )
    stored = data.to_dataset(name="field") if isinstance(data, xr.DataArray) else data
    scalars = control_coordinates(stored) if isinstance(stored, xr.Dataset) else {}
    values = {name: float(scalar.values) for name, scalar in scalars.items()} | dict(given)
    for name in model.controls:
        if not (isinstance(values.get(name), Real) and np.isfinite(values[name])):
            raise InputError(
                f"The law depends on the control {name}, so it needs a number for it. Give that as a scalar "
                f"of the data, as in data.assign({name}=1.5), or with --control {name}=1.5."
            )
    return {name: float(values[name]) for name in model.controls}


def at_controls(equations: Sequence[sympy.Eq], values: Mapping[str, float]) -> list[sympy.Eq]:
    return with_values(equations, {sympy.Symbol(name): value for name, value in values.items()})


def notes_on_controls(record: ModelRecord, values: Mapping[str, float]) -> list[str]:
    spans = {name: [run[name] for run in record.controls if name in run] for name in values}
    return [
        f"{name} = {values[name]:g} lies outside the range {min(span):g} to {max(span):g} that was fitted."
        for name, span in spans.items()
        if not min(span) <= values[name] <= max(span)
    ]


def forces_of(record: ModelRecord) -> list[str]:
    """The names of the components of any steady force."""
    return [name for vector in record.scope.vectors if vector.force for name in vector.forcing.components]


def recovered(model: Runnable, data: Any, kind: str, reading: Mapping[str, Any]) -> xr.Dataset:
    """The "pressure" or the "force" that balances the law in a record."""
    scope = model.record.scope
    if not (vector := next((v for v in scope.vectors if getattr(v, kind)), None)):
        raise InputError(f"This law has no {kind} that was left unmeasured.")
    reading = reading if isinstance(data, Experiment) else {"periodic": model.record.periodic, **reading}
    run = data if isinstance(data, Run) else Experiment.of(data, **reading).runs[0]
    frames = run.samples
    check_units(model.record, frames)
    if frames.sizes["t"] < FEWEST_FRAMES:
        raise InputError(f"The {kind} follows from a record of at least {FEWEST_FRAMES} frames. Give one.")
    if kind == "force":
        per_frame = sum(field.size for field in frames.values()) // frames.sizes["t"]
        frames = frames.isel(t=slice(max(DENOISED_VALUES // per_frame, FEWEST_FRAMES)))
    equations = [
        sympy.Eq(e.lhs, e.rhs - eliminated_terms(e.lhs.expr.name, scope), evaluate=False)
        for e in at_controls(model.conservation_form, control_values(model, frames, {}))
        if e.lhs.expr.name in vector.components
    ]
    noise = {name: run.measurement.large_scale_level(name) for name in run.measurement.noise}
    wraps = run.recording.wrapping_axes
    excess = equation_residual(equations, frames, noise, wraps)
    along = [sign * excess[name] for sign, name in zip(vector.signs, vector.components, strict=True)]
    if kind == "pressure":
        return potential(along, wraps).to_dataset(name=vector.pressure)
    steady = [-component.mean("t") for component in along]
    steady = without_gradient(steady, wraps) if vector.pressure else steady
    triples = zip(vector.forcing.components, vector.signs, steady, strict=True)
    return xr.Dataset({name: sign * component for name, sign, component in triples})


def forcings_of(record: ModelRecord) -> dict[str, Forcing]:
    """By field, its random force."""
    forcings = {}
    for name, force in ((e.lhs.removesuffix("_t"), e.random_force) for e in record.equations):
        if force:
            levels, strengths = ([0.0], [force.strength]) if force.additive else (force.at, force.value)
            shape = (
                force.conserved,
                force.correlation_length,
                force.offset,
                force.unconserved / (force.strength or 1),
            )
            forcings[name] = Forcing(tuple(levels), tuple(strengths), *shape)
    return forcings


def with_known_walls(record: ModelRecord, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with the walls that were declared for the fit, on each axis that ends where its own did."""
    given, known = options.get("boundary"), {}
    for axis, by_field in record.walls.items() if isinstance(given, Mapping | None) else ():
        ends = [wall.place for wall in next(iter(by_field.values()))]
        points = np.asarray(getattr(data, "coords", {}).get(axis, np.nan))
        is_same = np.allclose([np.min(points), np.max(points)], ends, 0, SAME_ENDS * np.ptp(ends))
        if is_same and axis not in names_in(options.get("periodic") or ()):
            known[axis] = {
                f: [Wall(w.kind, w.value, w.offset) for w in sides] for f, sides in by_field.items()
            }
    return {**options, "boundary": known | dict(given or {})} if known else dict(options)


def _ensemble(
    run: Callable[..., xr.Dataset], members: int | None = None, seed: Any = 0, **options: Any
) -> xr.Dataset:
    """Several members lie along a first dimension, with NaN in the frames that one did not reach."""
    try:
        random = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"The seed must be a whole number from 0, not {seed!r}.") from None
    if members is None:
        return run(seed=random, **options)
    if not isinstance(members, Integral) or members < 1:
        raise InputError(f"The members of an ensemble must be a whole number from 1, not {members!r}.")
    runs = [run(seed=generator, **options) for generator in random.spawn(members)]
    worst = max(runs, key=lambda member: member.attrs["status"] == "diverged")
    return xr.concat(runs, "member", join="outer").assign_attrs(worst.attrs)


def law_fields(model: Runnable, data: xr.Dataset) -> xr.Dataset:
    """Select the fields that stand in the law."""
    used = {call.name for equation in model.conservation_form for call in equation.atoms(AppliedUndef)}
    return data[[name for name in data.data_vars if name in used]]


def in_units_of(given: xr.Dataset | xr.DataArray, result: xr.Dataset) -> xr.Dataset:
    """Undo the conversion of lengths and velocities to one unit. An axis gets its very points back."""
    for name in map(str, list(result.variables)):
        is_given = name in given.coords or (isinstance(given, xr.Dataset) and name in given)
        units, target = units_of(result[name]), units_of(given[name]) if is_given else ""
        if name == TIME or not (units_differ(units, target) and conversion(units, target)):
            continue
        if name in result.dims and result.sizes[name] == given.sizes.get(name):
            result = result.assign_coords({name: given[name].sortby(name).variable})
        else:
            result = convert_variable(result, name, units, target)
    return result


def _smoothed_for_velocity(frames: xr.Dataset, equations: Sequence[sympy.Eq]) -> xr.Dataset:
    """Smooth each series whose first velocity must come from its samples, as differences amplify noise."""
    names = {equation.lhs.expr.name for equation in equations if equation.lhs.derivative_count > 1}
    return frames.assign(
        {
            name: series.copy(data=smoothed(frames[TIME].values, series.values).values)
            for name, series in frames.items()
            if name in names and f"{name}_t" not in frames and series.dims == (TIME,) and series.count() > FEW
        }
    )


def simulated(
    model: Runnable, initial: Any, t: ArrayLike, controls: Mapping[str, float], options: dict[str, Any]
) -> xr.Dataset:
    known = {*signature(simulate).parameters, "members"}
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"A simulation has no option {unknown[0]}=. Leave it out.")
    if isinstance(initial, pd.DataFrame) or is_tracks(initial):
        table = as_dataset(initial)
        initial = density(with_even_clock(table), model.record.periodic) if is_tracks(table) else table
    # What is not labelled data is left for the simulation to refuse.
    names, is_labelled = " ".join(model.record.fields), isinstance(initial, xr.Dataset | xr.DataArray)
    given = with_standard_names(initial, names, unifies=False) if is_labelled else initial
    initial = with_standard_names(initial, names) if is_labelled else initial
    if isinstance(options.get("inputs"), xr.Dataset | xr.DataArray):
        options = options | {"inputs": with_standard_names(options["inputs"], names)}
    notes = check_units(model.record, initial) if is_labelled else []
    options = with_known_walls(model.record, initial, options)
    values, inputs = control_values(model, initial, controls), options.get("inputs", initial)
    if (forces := forces_of(model.record)) and isinstance(inputs, xr.Dataset) and forces[0] not in inputs:
        if inputs.sizes.get("t", 1) < FEWEST_FRAMES:
            raise InputError("The law has a steady force. Pass it as inputs=model.force(record).")
        options = options | {
            "inputs": law_fields(model, inputs).assign(recovered(model, inputs, "force", {}))
        }
        notes.append("The steady force was recovered from the given frames.")
    if model.record.evidence == "series" and isinstance(initial, xr.Dataset):
        initial = _smoothed_for_velocity(initial, model.conservation_form)
    equations = [*at_controls(model.conservation_form, values), *model.constraints]
    options = {"forces": forcings_of(model.record), "hold": model.record.hold} | options
    result = _ensemble(partial(simulate, equations, initial, t), **model.settings(options))
    notes += [*notes_on_controls(model.record, values), *result.attrs["notes"].splitlines()]
    with_units_of(result, model.record.units)
    stored = control_coordinates(xr.Dataset(values))
    return in_units_of(given, result).assign_coords(stored).assign_attrs(notes="\n".join(notes))
