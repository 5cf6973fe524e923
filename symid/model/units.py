"""The units of a model against those of other data."""

from collections.abc import Mapping, Sequence

import xarray as xr

from symid.data import even_step
from symid.data.description import described
from symid.data.units import COUNTS, conversion, units_differ, units_of
from symid.errors import InputError
from symid.model.schema import AxisRecord, Provenance

Grid = Mapping[str, AxisRecord]


def _counted_axes(grid: Grid, data: xr.Dataset | xr.DataArray) -> list[str]:
    """List the axes that the data merely counts, where the model had another spacing than 1."""
    return [
        axis
        for axis, fitted in grid.items()
        if data.sizes.get(axis, 0) > 1
        and units_of(data[axis]) in COUNTS
        and units_differ(fitted.units or "unstated", units_of(data[axis]))
        and fitted.step != 1
    ]


def _format_steps(grid: Grid, axes: Sequence[str]) -> str:
    return ",".join(f"{axis}={grid[axis].step:g}" if grid[axis].step else f"{axis}=STEP" for axis in axes)


def check_units(record: Provenance, data: xr.Dataset | xr.DataArray) -> list[str]:
    """Refuse data that is known to be in other units than the model. Where it only may be, give a note."""
    grid, source = record.grid, data.attrs.get("source", "the data")
    for name, fitted in record.units.items() if isinstance(data, xr.Dataset) else ():
        if name in data.variables and conversion(units := units_of(data[name]), fitted) not in (None, (1, 0)):
            raise InputError(
                f"The model has {name} in {fitted}, but {source} has it in {units}. Save it in {fitted}."
            )
    stated = {axis: units_of(data[axis]) for axis in grid if axis in data.coords}
    for axis, units in stated.items():
        if units not in COUNTS and units_differ(fitted := grid[axis].units, units):
            raise InputError(
                f"The model has {axis} in {fitted}, but {source} has it in {units}. A model keeps its "
                f"units: save the data in {fitted}, or give its step in {fitted} with --spacing {axis}=STEP "
                "(spacing=)."
            )
    if counted := _counted_axes(grid, data):
        counts = " and ".join(dict.fromkeys(stated[axis] for axis in counted))
        raise InputError(
            f"The model was fitted with a spacing, but {source} is in {counts}. Give its steps, as the "
            f"fit had them: --spacing {_format_steps(grid, counted)} (spacing= in Python)."
        )
    unitless = [axis for axis, units in stated.items() if grid[axis].units in COUNTS and not units]
    spaced = [axis for axis in unitless if data[axis].size > 1 and even_step(data[axis].values) != 1]
    if not spaced:
        return []
    counts = " and ".join(dict.fromkeys(grid[axis].units for axis in spaced))
    return [
        f"The model is in {counts}, but {source} has a spacing for {', '.join(spaced)}. Unless that is in "
        f"{counts} too, the coefficients do not apply: fit again with the spacing."
    ]


def with_model_steps(grid: Grid, data: xr.Dataset) -> tuple[xr.Dataset, str]:
    """Give a lone frame that has no spacing the steps of the fit, and return a note that says so."""
    axes = [axis for axis in _counted_axes(grid, data) if grid[axis].step]
    if data.sizes["t"] > 1 or not axes:
        return data, ""
    points = {axis: (axis, data[axis].values * grid[axis].step, {"units": grid[axis].units}) for axis in axes}
    steps = _format_steps(grid, axes)
    note = f"The frame has no spacing, so it takes the model's: {steps}. --spacing gives another."
    return described(data.assign_coords(points)), note
