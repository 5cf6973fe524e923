"""A model in a described experiment: its simulation, and its validation on a record."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import chdtri

from symid.data import as_dataset, with_standard_names
from symid.data.scattered import SAMPLE, is_scattered
from symid.errors import InputError
from symid.experiment.fitting import fit_experiment
from symid.experiment.reading import Description, read_domain, read_setup
from symid.experiment.runs import check_observations, cleaned_records, sampled_points
from symid.experiment.setup import Setup, as_numbers
from symid.experiment.simulation import simulate_setup
from symid.experiment.walls import has_equations
from symid.experiment.windows import SEEN_FROM
from symid.inference.choices import RIVAL_LEVEL
from symid.instrument.instrument import Instrument
from symid.model.checking import read_run
from symid.model.running import Runnable, control_values
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.observation.observations import names_in
from symid.prediction.dynamics import Diverged
from symid.symbolic.curves import spline_function
from symid.symbolic.scope import TIME
from symid.validation import Validation
from symid.validation.experiment import validation_of
from symid.validation.result import ERROR, FINITE

# A simulation whose places are not given has so many along each axis, by the number of axes.
DEFAULT_PLACES = (0, 201, 65, 25)


def is_experiment(record: ModelRecord, options: Mapping[str, Any]) -> bool:
    """Whether the model or these options describe an experiment."""
    is_given = any(options.get(key) is not None for key in ("initial", "domain", "places"))
    return bool(record.experiment) or is_given or has_equations(options.get("boundary"))


def _check_options(options: Mapping[str, Any], *known: str) -> None:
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


def _setup(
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
        **{s.name: v for s, v in model.symbols.items()},
    }
    if unknown := [name for name in (*setup.constants, *setup.curves) if name not in values]:
        raise InputError(
            f"The model has no value for {unknown[0]}. Write a number, or fit it with symid.discover."
        )
    start = saved.start if saved and description.initial is saved.initial else setup.start
    return replace(setup, start=start), {name: values[name] for name in setup.constants}, notes


def _agrees_within_intervals(
    record: ModelRecord, setup: Setup, values: Mapping[str, float], run: xr.Dataset
) -> bool:
    """Whether other constants leave only noise, which the model's covariance does not tell from its own."""
    rows = {symbol.symbol: symbol.name for equation in record.equations for symbol in equation.symbols}
    if not (record.covariance and (free := [name for name in values if name in rows])):
        return False
    covariance, centre = (
        record.covariance.of([rows[name] for name in free]),
        np.array([values[n] for n in free]),
    )
    deviations, limit = np.sqrt(np.diag(covariance)), chdtri(len(free), RIVAL_LEVEL)
    if not deviations.all():
        return False
    bounds = centre + np.sqrt(limit) * deviations * [[-1], [1]]
    held = as_numbers({name: value for name, value in values.items() if name not in free})
    with suppress(Diverged):
        point = fit_experiment(
            replace(setup.with_values(held), limits=dict(zip(free, bounds.T, strict=True))), [run]
        ).point
        distances = (np.array([point.unknowns.values[name] for name in free]) - centre) / deviations
        correlation = covariance / np.outer(deviations, deviations)
        return point.noise.is_white and bool(
            distances @ np.linalg.pinv(correlation, hermitian=True) @ distances < limit
        )
    return False


def _variables(record: ModelRecord) -> list[str]:
    return record.experiment.variables if record.experiment else list(record.measured or record.fields)


def validated_experiment(model: Runnable, data: Any, options: Mapping[str, Any]) -> Validation:
    """Only what the description leaves to the data is fitted: a first frame, and walls that follow it."""
    _check_options(options, "initial", "domain", "boundary", "periodic", "span", "instrument")
    record, variables = model.record, _variables(model.record)
    observations = read_run(data, " ".join([*variables, *record.axes]), options.get("instrument"))
    observations = observations.seen_through(
        Instrument.restored([e for e in record.instrument if e.declared], record.scope)
    )
    check_observations(observations)
    run, scope = observations.records[0], observations.scope
    if not (set(variables) <= set(scope.fields) and set(scope.space) <= set(record.axes)):
        raise InputError(
            f"The model is of {', '.join(variables)} in {', '.join(record.scope.axes)}, but the data has "
            f"{', '.join(scope.fields)} in {', '.join(scope.axes)}. Rename them with field= and dims=."
        )
    notes, sampled = check_units(record, run), sampled_points([run], record.scope)
    control_values(model, run, {})
    setup, values, assumed = _setup(
        model, list(scope.fields), sampled, saved_description(record, options, sampled)
    )
    (run,), cleaning = cleaned_records(observations, setup.sensors)
    if (span := options.get("span")) is not None:
        run = _within(run, span, setup)
    try:
        validation = validation_of(fit_experiment(setup.with_values(as_numbers(values)), [run]).point, run)
    except Diverged as failure:
        times = float(run[TIME].min()), float(run[TIME].max())
        validation = Validation([FINITE.result(str(failure))], times, run, xr.Dataset())
    if validation.status == "disagrees" and _agrees_within_intervals(record, setup, values, run):
        validation.checks = [
            ERROR.result("") if check.code == ERROR.code else check for check in validation.checks
        ]
        validation.agreement = (
            "The simulation follows the record to within its noise and the model's intervals."
        )
    validation.notes = [*notes, *assumed, *cleaning]
    return validation


def _within(run: xr.Dataset, span: Any, setup: Setup) -> xr.Dataset:
    """Only the samples of a span of time. After a declared state, earlier ones still drive the walls."""
    try:
        first, last = map(float, span)
    except (TypeError, ValueError):
        raise InputError(f"span= is a first and a last time, not {span!r}.") from None
    times, dim = run[TIME].values, SAMPLE if is_scattered(run) else TIME
    if not ((first <= times) & (times <= last)).any():
        raise InputError(f"The record has no sample from t = {first:g} to {last:g}. Give a span within it.")
    if not setup.initial:
        return run.isel({dim: (first <= times) & (times <= last)})
    return run.isel({dim: times <= last}).assign_attrs({SEEN_FROM: first})


def _first_frame(model: Runnable, initial: xr.Dataset | xr.DataArray, start: float) -> tuple[Any, xr.Dataset]:
    """The fields' state if the data holds it, and the data from its last frame up to the start on."""
    record = model.record
    fields = [
        name
        for name in record.fields
        if any(e.lhs.startswith(f"{name}_t") or f"({name})" in e.lhs for e in record.equations)
    ]
    if isinstance(initial, xr.DataArray):
        initial = initial.to_dataset(
            name=initial.name if initial.name in record.fields else (fields or record.fields)[0]
        )
    data = with_standard_names(initial, " ".join(record.fields))
    data = (
        data
        if TIME in data.dims
        else data.expand_dims(TIME)
        if TIME in data.coords
        else data.expand_dims({TIME: [0.0]})
    )
    data = data.isel({TIME: slice(max(np.searchsorted(data[TIME].values, start, "right") - 1, 0), None)})
    return (data.isel({TIME: 0}) if fields and set(fields) <= set(data) else None), data


def simulated_experiment(
    model: Runnable,
    initial: Any,
    t: ArrayLike | None,
    controls: Mapping[str, float],
    options: Mapping[str, Any],
) -> xr.Dataset:
    """The fields and what each sensor reads, at the times `t` and at the `places` along each axis."""
    _check_options(options, "domain", "boundary", "periodic", "inputs", "places")
    record = model.record
    times = np.atleast_1d(np.asarray([0.0] if t is None else t, float))
    if times.ndim > 1 or not times.size or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise InputError("The output times must be finite numbers in ascending order.")
    values, data, notes = control_values(model, initial, controls), xr.Dataset(), list[str]()
    is_labelled = isinstance(initial, xr.Dataset | xr.DataArray)
    if is_labelled:
        initial, data = _first_frame(model, initial, times[0])
        notes += check_units(record, data)
    if options.get("inputs") is not None:
        inputs = as_dataset(options["inputs"])
        data = inputs if not is_labelled else data.assign(inputs)
    sampled = sampled_points([data], record.scope) | {TIME: times}
    description = saved_description(record, {**options, "initial": initial}, sampled)
    if is_labelled:
        description = description._replace(initial=initial)
    elif description.initial is None and t is not None:
        raise InputError(
            "This model started from the first frame of its data. Give a frame, or text, to start from."
        )
    spans_run = TIME in data.dims and (t is None or data[TIME].values[-1] >= times[-1])
    if not (spans_run and set(_variables(record)) <= set(data)):
        description, closed = _without_data_walls(description, record)
        notes += closed
    places = _places(record, options.get("places"), sampled, description)
    setup, constants, assumed = _setup(model, _variables(record), places | sampled, description)
    if t is None and (setup.initial or is_labelled and initial is not None):
        raise InputError("A simulation needs its output times, as in t=[0, 0.5, 1].")
    result = simulate_setup(setup.with_values(as_numbers(constants)), data, times, places, values)
    for name in map(str, result.variables):
        if units := record.units.get(name) or (name in record.grid and record.grid[name].units):
            result[name].attrs["units"] = units
    result = result.isel({TIME: 0}, drop=True) if t is None and result.sizes[TIME] else result
    return result.assign_attrs(notes="\n".join([*notes, *assumed]))


def _without_data_walls(description: Description, record: ModelRecord) -> tuple[Description, list[str]]:
    """Close each wall that would follow data that the simulation was not given."""

    def closed(condition: Any) -> Any:
        if isinstance(condition, Mapping):
            return {key: closed(part) for key, part in condition.items()}
        if isinstance(condition, list | tuple):
            return list(map(closed, condition))
        return "neumann" if condition is None or condition == "data" else condition

    boundary = description.boundary
    if isinstance(boundary, Mapping | None):
        boundary = {
            axis: (boundary or {}).get(axis) for axis in record.axes if axis not in description.periodic
        } | dict(boundary or {})
    is_changed = "'data'" in repr(boundary) or "None" in repr(boundary)
    note = "The walls that were not declared were taken to be closed. Give boundary= for others."
    return description._replace(boundary=closed(boundary)), [note] * is_changed


def _places(
    record: ModelRecord, given: Any, sampled: Mapping[str, np.ndarray], description: Description
) -> dict[str, np.ndarray]:
    """Those that are given, or else the data's, or else even ones across the finite part of the domain."""
    if not isinstance(given, Mapping | None) or not set(given or {}) <= set(record.axes):
        raise InputError(
            f'places= has the points along some of the axes {", ".join(record.axes)}, as in {{"x": [0, 1]}}.'
        )
    places, domain = {}, read_domain(description.domain)
    for axis in record.axes:
        ends = np.array(domain.get(axis, (np.nan, np.nan)))
        if record.experiment:
            ends = np.where(np.isfinite(ends), ends, record.experiment.sampled[axis])
        if axis in (given or {}) or len(sampled.get(axis, ())) > 1:
            places[axis] = np.unique(np.asarray((given or {}).get(axis, sampled.get(axis)), float))
        elif np.isfinite(ends).all():
            places[axis] = np.linspace(ends[0], ends[1], DEFAULT_PLACES[len(record.axes)])
        else:
            raise InputError(
                f'Say where to simulate, as in domain={{"{axis}": (0, 1)}} or places={{"{axis}": [0, 1]}}.'
            )
    return places
