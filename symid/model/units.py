"""Units: those of a fitted coefficient, and those of a model against other data. They are never converted."""

from collections.abc import Mapping, Sequence

import sympy
import xarray as xr
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symid.data import even_step
from symid.data.description import described
from symid.data.units import COUNTS, units_differ, units_of
from symid.errors import InputError
from symid.model.schema import AxisRecord, Provenance
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.vector_calculus import Operator

Grid = Mapping[str, AxisRecord]


_PURE_NUMBERS = (sympy.exp, sympy.log, TrigonometricFunction, HyperbolicFunction)


def _dimension(product: sympy.Expr, axes: Sequence[str]) -> sympy.Expr:
    """A product of powers of the fields' and axes' names, or NaN if a constant in a formula decides it."""
    if isinstance(product, FieldDerivative):
        along = [sympy.Symbol(axis) ** order for axis, order in zip(axes, product.orders, strict=True)]
        return sympy.Symbol(product.field) / sympy.Mul(*along)
    if isinstance(product, AppliedUndef | sympy.Derivative | Operator):
        return sympy.nan
    if product.is_number or isinstance(product, _PURE_NUMBERS):
        return sympy.S.One
    if product.is_Mul or isinstance(product, sympy.Abs | sympy.conjugate):
        return sympy.Mul(*[_dimension(factor, axes) for factor in product.args])
    if product.is_Pow and product.exp.is_Rational:
        return _dimension(product.base, axes) ** product.exp
    return product if product.is_Symbol else sympy.nan


def coefficient_units(left: sympy.Expr, term: sympy.Expr, provenance: Provenance) -> str | None:
    """Of c in left = c * term, as in "mm^2/s". None unless the data states every unit that it takes."""
    stated = {axis: own.units for axis, own in provenance.grid.items() if own.units not in ("", *COUNTS)}
    if not (stated := stated | provenance.units):
        return None
    axes = ["t", *provenance.axes]
    dimension = _dimension(left, axes) / _dimension(term, axes)
    if dimension is sympy.nan or not all(symbol.name in stated for symbol in dimension.free_symbols):
        return None
    units = {
        s: sympy.S.One if stated[s.name] == "1" else sympy.Symbol(stated[s.name])
        for s in dimension.free_symbols
    }
    above, below = (
        [
            _power(base.name, power)
            for base, power in sorted(side.as_powers_dict().items(), key=str)
            if base != 1
        ]
        for side in dimension.xreplace(units).as_numer_denom()
    )
    divisor = f"/({' '.join(below)})" if len(below) > 1 else "".join(f"/{unit}" for unit in below)
    return (" ".join(above) or "1") + divisor


def _power(unit: str, exponent: sympy.Rational) -> str:
    base = f"({unit})" if set(unit) & set(" */^-.") else unit
    return (
        base
        if exponent == 1
        else f"{base}^{exponent}"
        if exponent == int(exponent)
        else f"{base}^({exponent})"
    )


def _counted_axes(grid: Grid, data: xr.Dataset | xr.DataArray) -> list[str]:
    """Axes that the data merely counts, where the model had another spacing than 1."""
    return [
        axis
        for axis, own in grid.items()
        if data.sizes.get(axis, 0) > 1
        and units_of(data[axis]) in COUNTS
        and units_differ(own.units or "unstated", units_of(data[axis]))
        and own.step != 1
    ]


def _steps(grid: Grid, axes: Sequence[str]) -> str:
    return ",".join(f"{axis}={grid[axis].step:g}" if grid[axis].step else f"{axis}=STEP" for axis in axes)


def check_units(grid: Grid, data: xr.Dataset | xr.DataArray) -> list[str]:
    """Refuse data that is known to be in other units than the model. Where it only may be, give a note."""
    source = data.attrs.get("source", "the data")
    theirs = {axis: units_of(data[axis]) for axis in grid if axis in data.coords}
    for axis, units in theirs.items():
        if units not in COUNTS and units_differ(own := grid[axis].units, units):
            raise InputError(
                f"The model has {axis} in {own}, but {source} has it in {units}. symid converts no units: "
                f"save the data in {own}, or give its step in {own} with --spacing {axis}=STEP (spacing=)."
            )
    if counted := _counted_axes(grid, data):
        counts = " and ".join(dict.fromkeys(theirs[axis] for axis in counted))
        raise InputError(
            f"The model was fitted with a spacing, but {source} is in {counts}. Give its steps; those of "
            f"the fit were --spacing {_steps(grid, counted)} (spacing= in Python)."
        )
    spaced = [
        axis
        for axis, units in theirs.items()
        if grid[axis].units in COUNTS
        and not units
        and data[axis].size > 1
        and even_step(data[axis].values) != 1
    ]
    if not spaced:
        return []
    counts = " and ".join(dict.fromkeys(grid[axis].units for axis in spaced))
    return [
        f"The model is in {counts}, but {source} has a spacing for {', '.join(spaced)}. Unless that is in "
        f"{counts} too, the coefficients do not apply: fit again with the spacing."
    ]


def with_model_steps(grid: Grid, data: xr.Dataset) -> tuple[xr.Dataset, str]:
    """A lone frame that has no spacing, on the steps of the fit, and a sentence that says so."""
    axes = [axis for axis in _counted_axes(grid, data) if grid[axis].step]
    if data.sizes["t"] > 1 or not axes:
        return data, ""
    points = {axis: (axis, data[axis].values * grid[axis].step, {"units": grid[axis].units}) for axis in axes}
    note = (
        f"The frame has no spacing, so it takes the model's: {_steps(grid, axes)}. --spacing gives another."
    )
    return described(data.assign_coords(points)), note
