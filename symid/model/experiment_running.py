"""The simulation of a model in a described experiment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from symid.data import as_dataset, with_standard_names
from symid.errors import InputError
from symid.experiment.reading import Description, read_domain
from symid.experiment.runs import sampled_points
from symid.experiment.setup import as_numbers
from symid.experiment.simulation import simulate_setup
from symid.model.experiment_setup import (
    check_options,
    saved_description,
    setup_of,
    variables_of,
)
from symid.model.running import Runnable, control_values
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.simulation.api import checked_times
from symid.symbolic.scope import TIME

# A simulation whose places are not given has so many along each axis, by the number of axes.
DEFAULT_PLACES = (0, 201, 65, 25)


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
    if TIME not in data.dims:
        data = data.expand_dims(TIME if TIME in data.coords else {TIME: [0.0]})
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
    check_options(options, "domain", "boundary", "periodic", "inputs", "places")
    record = model.record
    times = checked_times(0.0 if t is None else t)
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
    if not (spans_run and set(variables_of(record)) <= set(data)):
        description, closed = _without_data_walls(description, record)
        notes += closed
    places = _places(record, options.get("places"), sampled, description)
    setup, constants, assumed = setup_of(model, variables_of(record), places | sampled, description)
    if t is None and (setup.initial or is_labelled and initial is not None):
        raise InputError("A simulation needs its output times, as in t=[0, 0.5, 1] or --until 1.")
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
