"""A model's experiment as it was saved, with what a user's options put in its place."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symid.data import as_runs, called_as_in
from symid.data.scattered import is_steady
from symid.errors import InputError
from symid.experiment.reading import Description, read_domain, read_setup
from symid.experiment.setup import Setup
from symid.experiment.walls import has_equations
from symid.model.running import Runnable
from symid.model.schema import ModelRecord
from symid.observation.observations import Observations, names_in
from symid.observation.run import Run
from symid.symbolic.curves import spline_function


def is_experiment(record: ModelRecord, options: Mapping[str, Any]) -> bool:
    """Whether the model or these options describe an experiment."""
    is_given = any(options.get(key) is not None for key in ("initial", "domain", "places"))
    return bool(record.experiment) or is_given or has_equations(options.get("boundary"))


def check_options(options: Mapping[str, Any], *known: str) -> None:
    if unknown := [name for name, value in options.items() if name not in known and value is not None]:
        raise InputError(
            f"A described experiment has no option {unknown[0]}= here. It has {', '.join(known)}."
        )


def saved_description(
    record: ModelRecord, options: Mapping[str, Any], sampled: Mapping[str, np.ndarray]
) -> Description:
    """The model's own description, with what the options give in its place."""
    saved, boundary, given = record.experiment, options.get("boundary"), read_domain(options.get("domain"))
    if unknown := [axis for axis in given if axis not in record.axes]:
        raise InputError(
            f"The model has no space axis {unknown[0]}. It has {', '.join(record.axes) or 'none'}."
        )
    periodic = names_in(record.periodic if options.get("periodic") is None else options["periodic"])
    periodic = tuple(axis for axis in periodic if not isinstance(boundary, Mapping) or axis not in boundary)
    if not saved:
        return Description(options.get("initial"), given, boundary, periodic)
    if isinstance(boundary, Mapping | None):
        boundary = {axis: walls for axis, walls in saved.boundary.items() if axis not in periodic} | dict(
            boundary or {}
        )
    domain = {axis: list(ends) for axis, ends in saved.domain.items()}
    for axis, by_field in saved.boundary.items():
        for side in (side for side in (0, 1) if any(walls[side] == "data" for walls in by_field.values())):
            domain[axis][side] = float(sampled[axis][-side]) if axis in sampled else domain[axis][side]
    initial = saved.initial or None if options.get("initial") is None else options["initial"]
    return Description(initial, domain | given, boundary, periodic)


def setup_of(
    model: Runnable, variables: list[str], sampled: Mapping[str, np.ndarray], description: Description
) -> tuple[Setup, dict[str, float], list[str]]:
    """The experiment under the model's law, the value of each constant, and notes on what was assumed."""
    record, saved = model.record, model.record.experiment
    if record.constraints or any(equation.random_force for equation in record.equations):
        raise InputError("A law with a pressure or a random force cannot be run in a described experiment.")
    sums = {
        name: " + ".join(f"{w}*{f}" for f, w in parts.items())
        for name, parts in record.measured.items()
        if name not in parts
    }
    laws = [f"{e.lhs} = {e.conservation_form or e.rhs}" for e in record.equations]
    laws += [f"{name} = {text}" for name, text in (saved.sensors if saved else sums).items()]
    splines = record.splines | (saved.arrays if saved else {})
    curves = {name: spline_function(name, stored.spline()) for name, stored in splines.items()}
    scope = replace(record.scope, fields=tuple(sorted(variables)), vectors=())
    setup, _, notes = read_setup(laws, scope, sampled, description, curves)
    values = {
        **(saved.values if saved else {}),
        **record.fixed,
        **{s.name: v for s, v in model.record.values.items()},
    }
    if unknown := [name for name in (*setup.constants, *setup.curves) if name not in values]:
        raise InputError(
            f"The model has no value for {unknown[0]}. Write a number, or fit it with symid.discover."
        )
    start = saved.start if saved and description.initial is saved.initial else setup.start
    return replace(setup, start=start), {name: values[name] for name in setup.constants}, notes


def variables_of(record: ModelRecord) -> list[str]:
    return record.experiment.variables if record.experiment else list(record.measured or record.fields)


def placed(data: Any, record: ModelRecord, at: Any, names: str) -> Any:
    """The data at the given place or time, or else at the model's own where the data lacks one."""
    saved = record.experiment.at if record.experiment else {}
    if isinstance(data, Run | Observations):
        if at:
            raise InputError(
                "This Experiment has been read already. Give at= to Experiment.of, with the data."
            )
        return data
    runs = [called_as_in(run, names) for run in as_runs(data, at=at)]
    lacking = {
        axis: value for axis, value in saved.items() if axis not in runs[0].coords or is_steady(runs[0], axis)
    }
    runs = as_runs(runs, at=lacking)
    return runs if len(runs) > 1 else runs[0]
