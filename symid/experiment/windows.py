"""The samples of a run as one simulation predicts them, and what that simulation takes from the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import sympy
import xarray as xr
from scipy.interpolate import NdBSpline

from symid.data import controls_of
from symid.data.scattered import is_scattered
from symid.errors import InputError
from symid.experiment.balance import Balances, initial_table, wall_table
from symid.experiment.formula import Table
from symid.experiment.setup import Setup, velocity_name
from symid.experiment.smoothing import error_root, smoothing_spline, unresolved_lead, with_spare_knots
from symid.observation.points import Samples
from symid.symbolic.scope import TIME

# The attribute of a record whose samples before this time drive the simulation, and are not compared with it.
SEEN_FROM = "seen_from"


def own_axes(field: xr.DataArray) -> xr.DataArray:
    """A field without the axes along which it was only repeated to fill the grid."""
    repeated = [axis for axis in field.attrs.get("constant_along", "").split() if axis in field.dims]
    return field.isel(dict.fromkeys(repeated, 0), drop=True)


def input_axes(setup: Setup, record: xr.Dataset) -> dict[str, tuple[str, ...]]:
    """The axes along which each input varies."""
    if absent := [name for name in setup.inputs if name not in record]:
        raise InputError(f"The experiment follows the measured {absent[0]}, which the data lacks.")
    if setup.inputs and is_scattered(record):
        raise InputError(
            f"The input {setup.inputs[0]} must be known on a grid, but the samples are scattered."
        )
    fields = {name: own_axes(record[name]) for name in setup.inputs}
    return {name: tuple(str(a) for a in field.dims if field.sizes[a] > 1) for name, field in fields.items()}


def samples_of(field: xr.DataArray, axes: Sequence[str]) -> Samples:
    """The known values in order of time. A place is NaN along an axis that the field lacks."""
    places = [
        field[axis].variable.set_dims(field.sizes).values.ravel()
        if axis in field.coords
        else np.full(field.size, np.nan)
        for axis in axes
    ]
    samples = Samples(np.column_stack(places).astype(float), np.asarray(field, float).ravel())
    samples = samples.where(~np.isnan(samples.values))
    return samples.where(np.lexsort(samples.places.T[::-1]))


def _spline_of(field: xr.DataArray, axes: Sequence[str]) -> NdBSpline:
    field = field.isel({axis: 0 for axis in field.dims if axis not in axes}).transpose(*axes)
    if field.isnull().all():
        raise InputError(
            f"{field.name} has no value in its first frame, or at a wall. Declare those, or crop it."
        )
    return smoothing_spline(field.values, [field[axis].values for axis in axes])


def _tables_of_data(balances: Balances, record: xr.Dataset) -> Iterator[tuple[str, NdBSpline]]:
    """The splines that stand for the initial state and the walls where those were not declared."""
    setup, space = balances.setup, balances.setup.scope.space
    for name, orders in balances.orders.items():
        ends = [
            (a, side) for a, walls in setup.walls.items() for side in (0, 1) if walls[name][side] == "data"
        ]
        is_open = bool(orders[0]) and not setup.initial
        if not (ends or is_open):
            continue
        field = record[setup.sensor_of(name)]
        if is_scattered(record) or not set(space) <= set(own_axes(field).dims):
            raise InputError(
                f"The samples of {field.name} fill no grid, so they give no first frame and no walls. "
                "Declare initial= and boundary=."
            )
        if is_open:
            _check_first_frame(field, setup)
            yield initial_table(name), _spline_of(field, space)
        if is_open and orders[0] > 1:
            rate = field.isel({TIME: slice(3)}).differentiate(TIME, 2 if field.sizes[TIME] > 2 else 1)
            yield initial_table(velocity_name(name)), _spline_of(rate, space)
        for axis, side in ends:
            for order in range(len(balances.walls[name, axis, side])):
                face = (field.differentiate(axis) if order else field).isel({axis: -side})
                yield wall_table(name, axis, side, order), _spline_of(face, balances.face_axes(axis))


def _check_first_frame(field: xr.DataArray, setup: Setup) -> None:
    for axis, (low, high) in setup.domain.items():
        points = field[axis].values
        if max(points[0] - low, high - points[-1]) > 1.001 * np.diff(points).max():
            raise InputError(
                f"The domain reaches beyond the samples along {axis}, where the first frame says nothing. "
                "Declare the state at t = 0 with initial= (--initial)."
            )


def _known_series(balances: Balances, record: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield each input, and each initial array along one axis, as a field along its own axes."""
    for name, axes in balances.input_axes.items():
        yield name, record[name].isel({axis: 0 for axis in record[name].dims if axis not in axes}, drop=True)
    for table in sympy.Tuple(*balances.initial.values()).atoms(Table):
        if table.name in balances.known_splines and len(table.arguments) == 1:
            spline = balances.known_splines[table.name].spline
            points = np.unique(spline.t[0])
            yield table.name, xr.DataArray(spline(points[:, None]), {"x": points}, name=table.name)


def splines_of_data(balances: Balances, record: xr.Dataset) -> tuple[dict, dict, dict]:
    """The `inputs`, `tables` and `roots` of a `Window`."""
    inputs, roots = {}, {}
    for name, field in _known_series(balances, record):
        axes = balances.input_axes.get(name, ["x"])
        spline = _spline_of(field, axes)
        series = (field[axes[0]].values, field.values) if len(axes) == 1 else None
        if series and error_root(spline, *series) is not None:
            inputs[name] = with_spare_knots(spline, *series)
            roots[name] = error_root(inputs[name], *series)
        elif name in balances.input_axes:
            inputs[name] = spline
    return inputs, dict(_tables_of_data(balances, record)), {n: r for n, r in roots.items() if r is not None}


@dataclass(frozen=True, eq=False)
class Window:
    """A stretch of one run that is simulated in one go, from the time `start`.

    Attributes:
        samples: For each variable, those that are predicted. Their places have time first.
        inputs: The splines of the measured fields that act on the experiment.
        tables: Those of any initial state and walls that come from the data.
        roots: For each noisy input along one axis, a square root of the covariance of its coefficients.
    """

    run: int
    start: float
    samples: Mapping[str, Samples]
    controls: Mapping[str, float]
    inputs: Mapping[str, NdBSpline]
    tables: Mapping[str, NdBSpline]
    roots: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, balances: Balances, record: xr.Dataset, run: int = 0) -> Self:
        setup, axes = balances.setup, balances.setup.scope.array_axes
        samples = {name: samples_of(own_axes(record[name]), axes) for name in setup.sensors if name in record}
        start = setup.start if setup.initial else float(record[TIME].min())
        if balances.first_frames and np.ptp(record[TIME].values) == 0:
            raise InputError(
                "The data has 1 frame, but a rate of change needs 3. Record more frames, or declare the "
                "state at t = 0 with initial= (--initial) and this frame's time with at= (--at t=100)."
            )
        if setup.initial:
            first = max(np.nextafter(start, np.inf), record.attrs.get(SEEN_FROM, start))
            samples = {name: some.where(some.places[:, 0] >= first) for name, some in samples.items()}
        if not all(len(some.values) for some in samples.values()):
            raise InputError(
                f"No sample lies after the initial state, at t = {start:g}. Give the time of a lone profile "
                'with at={"t": 100} or --at t=100.'
            )
        return cls(run, start, samples, controls_of(record), *splines_of_data(balances, record))

    @cached_property
    def places(self) -> np.ndarray:
        """Of all samples, variable after variable."""
        return np.concatenate([samples.places for samples in self.samples.values()])

    @property
    def values(self) -> np.ndarray:
        return np.concatenate([samples.values for samples in self.samples.values()])

    @property
    def end(self) -> float:
        return float(self.places[:, 0].max())

    def thinned(self, most: int) -> Self:
        """With at most so many samples of each variable, which are drawn at random, but always alike."""
        random = np.random.default_rng(0)
        chosen = {name: np.sort(random.permutation(len(s.values))[:most]) for name, s in self.samples.items()}
        return replace(self, samples={name: self.samples[name].where(kept) for name, kept in chosen.items()})


def cut_record(record: xr.Dataset, count: int) -> list[xr.Dataset]:
    """So many stretches of a record on a grid, with about equally many frames."""
    edges = np.linspace(0, record.sizes.get(TIME, 0), count + 1).round().astype(int)
    return [record.isel({TIME: slice(*pair)}) for pair in pairwise(edges)] if count > 1 else [record]


def from_resolved_frame(balances: Balances, record: xr.Dataset) -> xr.Dataset:
    """Leave out the first frames while a wall that follows the data moves too fast to be interpolated."""
    setup, first = balances.setup, 0
    for name, axis, side in balances.walls if balances.first_frames and not is_scattered(record) else ():
        field = record[variable] if (variable := setup.sensor_of(name)) else None
        if field is not None and setup.walls[axis][name][side] == "data" and axis in field.dims:
            first = max(first, unresolved_lead(field.isel({axis: -side}).values, float(field.std())))
    return record.isel({TIME: slice(first, None)}) if first else record
