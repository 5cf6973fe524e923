"""A region as it is saved, and the samples that it leaves of any record."""

from collections.abc import Hashable, Iterable
from functools import partial, reduce
from math import prod
from operator import and_
from typing import Annotated

import numpy as np
import xarray as xr
from msgspec import Meta, Struct

from symid.data.scattered import axes_of
from symid.data.variables import PartKey, is_on_disk, lazy_variable
from symid.errors import InputError
from symid.instrument.effect import Finite
from symid.observation.samples import TILE_POINTS
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.numeric import value_of
from symid.symbolic.parametric import pointwise
from symid.symbolic.parser import parse_condition
from symid.symbolic.scope import TIME, Scope


class Mask(Struct, frozen=True):
    """True or false in each box between the `edges` along some axes. The outermost boxes have no end.

    `runs` are the lengths of the runs of false and of true in turn, through the boxes in C order.
    """

    edges: dict[str, list[Finite]]
    runs: list[Annotated[int, Meta(ge=0)]]

    def __post_init__(self) -> None:
        is_sorted = all(edges == sorted(edges) for edges in self.edges.values())
        if not is_sorted or sum(self.runs) != prod(len(edges) + 1 for edges in self.edges.values()):
            raise ValueError("the runs of a mask do not match its edges")

    @staticmethod
    def of(mask: xr.DataArray) -> "Mask":
        """From a boolean array with ascending coordinates. An edge lies halfway between two points."""
        values, edges = mask.values, {}
        for number, axis in enumerate(mask.dims):
            slices, points = np.moveaxis(values, number, 0).reshape(mask.sizes[axis], -1), mask[axis].values
            changes = np.flatnonzero((slices[1:] != slices[:-1]).any(axis=1))
            values = values.take([0, *(changes + 1)], number)
            edges[str(axis)] = ((points[changes] + points[changes + 1]) / 2).tolist()
        switches = np.flatnonzero(np.diff(values.ravel(), prepend=False))
        return Mask({a: e for a, e in edges.items() if e}, np.diff([0, *switches, values.size]).tolist())

    def at(self, record: xr.Dataset) -> xr.Variable:
        if absent := [axis for axis in self.edges if axis not in record.coords]:
            raise InputError(f"The region is bounded along {absent[0]}, which the data lacks.")
        shape = [len(edges) + 1 for edges in self.edges.values()]
        boxes = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs).reshape(shape)
        numbers = {
            f"{axis} box": xr.Variable(record[axis].dims, np.searchsorted(edges, record[axis].values))
            for axis, edges in self.edges.items()
        }
        return xr.Variable(list(numbers), boxes).isel(numbers)


class Region(Struct, frozen=True):
    """The part of a record that was fitted.

    Attributes:
        share: Of the samples.
        condition, masks: What holds inside it.
        is_found: Whether the record itself showed it, so that another record shows its own.
        active_share: Of the samples that are no background and no still frames.
        background: The level outside an outline that was found, or else zero.
    """

    share: Annotated[float, Meta(ge=0, le=1)]
    text: str
    condition: str = ""
    masks: list[Mask] = []
    is_found: bool = False
    active_share: Annotated[float, Meta(ge=0, le=1)] = 1.0
    background: float = 0.0

    def at(self, record: xr.Dataset) -> xr.Variable:
        """Whether each sample lies inside. It has only the dimensions along which that varies."""
        parts = [mask.at(record) for mask in self.masks]
        parts += [_holds(self.condition, record)] if self.condition else []
        return reduce(and_, parts, xr.Variable((), True))


def _holds(text: str, record: xr.Dataset) -> xr.Variable:
    axes = axes_of(record)
    scope = Scope(tuple(sorted(map(str, record.data_vars))), axes[1:])
    condition = pointwise(parse_condition(text, scope), scope)
    names = {s: s.field if isinstance(s, FieldDerivative) else s.name for s in condition.free_symbols}
    is_derived = any(isinstance(s, FieldDerivative) and any(s.orders + s.shifts) for s in names)
    if is_derived or not set(names.values()) <= set(record.variables):
        raise InputError(f"where= takes a condition on {', '.join([*axes, *scope.fields])}, unlike {text!r}.")
    sizes = {dim: size for name in names.values() for dim, size in record[name].sizes.items()}
    arrays = {symbol: record[name].variable.set_dims(list(sizes)).values for symbol, name in names.items()}
    return xr.Variable(list(sizes), np.broadcast_to(value_of(condition, arrays), list(sizes.values())))


def _read_inside(values: xr.Variable, inside: xr.Variable, key: PartKey) -> np.ndarray:
    part = dict(zip(values.dims, key, strict=True))
    return values.isel(part).where(inside.isel(part, missing_dims="ignore")).values


def restricted(record: xr.Dataset, inside: xr.Variable, whole_axes: Iterable[Hashable]) -> xr.Dataset:
    """Without the frames, the rows and the margins that lie outside, and with NaN in what else does.

    Nothing is cut off the `whole_axes`. Many values on disk stay there.
    """
    if not inside.values.any():
        raise InputError("where= leaves no sample of the record. Check it against the ranges of the axes.")
    kept: dict[Hashable, np.ndarray | slice] = {}
    for dim in set(inside.dims) - set(whole_axes):
        used = np.flatnonzero(inside.any([other for other in inside.dims if other != dim]).values)
        is_span = len(used) == used[-1] + 1 - used[0] or (dim != TIME and dim in record.coords)
        kept[dim] = slice(used[0], used[-1] + 1) if is_span else used
    record, inside = record.isel(kept), inside.isel(kept)
    if inside.values.all():
        return record
    fields = {}
    for name, values in record.data_vars.variables.items():
        read, kind = partial(_read_inside, values, inside), np.result_type(values.dtype, np.float32)
        is_large = is_on_disk(values) and values.size > TILE_POINTS
        fields[name] = (
            lazy_variable(values.dims, read, values.shape, kind) if is_large else values.where(inside)
        )
        fields[name].attrs = values.attrs
    return record.assign(fields)
