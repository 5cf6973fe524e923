"""Boundary conditions: how users state them, and the ghost points that impose them."""

import dataclasses
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.interpolate import Akima1DInterpolator

from symid.errors import InputError
from symid.simulation.choices import CELL_ROUNDING

KINDS = ("dirichlet", "neumann", "data", "periodic")
_HOW = 'Use "neumann", "dirichlet", "dirichlet=1.5", "data", "periodic", a Wall, or a pair (low, high).'
NO_BOUNDED_AXIS = (
    "A lone boundary condition holds on the axes that are not periodic, and there is none. Leave it out, or "
    'name its axis, as in boundary={"x": "neumann"}.'
)
# As a share of the time: a central difference then has about eight digits.
_TIME_STEP = 1e-7


@dataclass(frozen=True)
class Wall:
    """The condition at one end of an axis.

    Attributes:
        kind: "dirichlet" (u = value), "neumann" (du/dx = value), "data" or "periodic".
        value: the field's value, or its derivative along the ascending axis. It is a number, a function of
            the time, or a DataArray along t, which is interpolated and keeps its end values.
        offset: how far the wall lies outside the end point, in cells: 0 or 0.5. By default 0.5 if the
            coordinate starts at half its spacing, as the centres of cells do, and otherwise 0.
        span: the times between which the value is known. A DataArray sets it.
    """

    kind: str
    value: float | Callable[[float], float] = 0.0
    offset: float | None = None
    span: tuple[float, float] = dataclasses.field(default=(-np.inf, np.inf), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"Unknown boundary condition {self.kind!r}. {_HOW}")
        if self.offset not in (None, 0, 0.5):
            raise InputError(f"A wall's offset is 0 or 0.5 cells, not {self.offset!r}.")
        if isinstance(self.value, xr.DataArray):
            series = self.value
            object.__setattr__(self, "value", _interpolate_series(series))
            times = series.dropna("t")["t"]
            object.__setattr__(self, "span", (float(times.min()), float(times.max())))
        if not callable(self.value) and not (isinstance(self.value, Real) and np.isfinite(self.value)):
            raise InputError(
                "A wall's value must be a finite number, a function of time or a DataArray along t, "
                f"not {reprlib.repr(self.value)}."
            )

    def at(self, time: float) -> float:
        value = float(self.value(time) if callable(self.value) else self.value)
        if not np.isfinite(value):
            raise InputError(f"A wall's value is {value} at t = {time:g}. It must be finite.")
        return value

    def value_at(self, times: np.ndarray) -> np.ndarray:
        return np.array(list(map(self.at, times.tolist())))

    def relative_to(self, origin: float) -> "Wall":
        """Return the condition for the field minus `origin`."""
        if self.kind != "dirichlet":
            return self
        value = (lambda time: self.at(time) - origin) if callable(self.value) else self.value - origin
        return replace(self, value=value)

    def rate(self) -> "Wall":
        """Return the condition for the field's derivative in time."""

        def slope(time: float) -> float:
            step = _TIME_STEP * max(abs(time), 1.0)
            return (self.at(time + step) - self.at(time - step)) / (2 * step)

        return replace(self, value=slope if callable(self.value) else 0.0)

    def __str__(self) -> str:
        if self.kind in ("data", "periodic"):
            return "edges from the data" if self.kind == "data" else "periodic"
        place = "half a cell outside the end point" if self.offset else "on the end point"
        value = "varying in time" if callable(self.value) else f"{self.value:g}"
        return f"{self.kind.capitalize()} {value} {place}"


def _interpolate_series(series: xr.DataArray) -> Callable[[float], float]:
    if series.dims != ("t",) or "t" not in series.coords or series.count() < 2:
        raise InputError("A wall's values must lie along t alone, with at least two that are known.")
    known = series.dropna("t").sortby("t")
    # Unlike a spline, it does not ring where a wall is switched on.
    curve = Akima1DInterpolator(known["t"].values, known.values, method="makima")
    return lambda time: float(curve(np.clip(time, *curve.x[[0, -1]])))


Sides = tuple[Wall, Wall]


def parse_sides(condition: object, field: str, points: np.ndarray | None = None) -> Sides:
    """Both walls of one axis for one field. Given the axis' `points`, their offsets are settled too."""
    if isinstance(condition, Mapping):
        if field not in condition:
            raise InputError(f"The boundary conditions name fields, but not {field}. Give each field one.")
        condition = condition[field]
    pair = condition if isinstance(condition, tuple | list) else (condition, condition)
    if len(pair) != 2:
        raise InputError(f"An axis has two ends, but {len(pair)} conditions were given. {_HOW}")
    walls = list(map(_parse_wall, pair))
    if points is not None:
        usual = 0.5 if abs(points[0] / (points[1] - points[0]) - 0.5) < CELL_ROUNDING else 0
        walls = [replace(wall, offset=usual) if wall.offset is None else wall for wall in walls]
    return walls[0], walls[1]


def _parse_wall(condition: object) -> Wall:
    if isinstance(condition, Wall):
        return condition
    if (isinstance(condition, Real) and not isinstance(condition, bool)) or callable(condition):
        return Wall("dirichlet", condition)  # type: ignore[arg-type]
    kind, _, value = str(condition).lower().partition("=")
    try:
        number = float(value or 0)
    except ValueError:
        raise InputError(f"The boundary condition {condition!r} needs a number after '='.") from None
    if value and kind.strip() in ("data", "periodic"):
        raise InputError(f"The boundary condition {kind.strip()!r} takes no value. {_HOW}")
    return Wall(kind.strip(), number)


class GhostPoints:
    """Pads a flattened field by `widths` points at both ends of each axis: sign * u[source] + offset.

    A Neumann wall mirrors the field and a Dirichlet wall mirrors it with the opposite sign, so that
    the condition holds for all higher derivatives of the same parity too. Beyond edges that come from
    the data, the padding is never used.
    """

    def __init__(self, points: Sequence[np.ndarray], sides: Sequence[Sides], widths: Sequence[int]) -> None:
        shape = tuple(len(coordinate) for coordinate in points)
        source, sign = np.arange(np.prod(shape, dtype=int)).reshape(shape), np.ones(shape)
        # What a unit of each wall's value adds to the padded field.
        gains: list[tuple[Wall, np.ndarray]] = []
        for axis, (coordinate, walls, width) in enumerate(zip(points, sides, widths, strict=True)):
            index, flips, shifts = _mirror(coordinate, walls, width)
            along = (slice(None),) + (None,) * (len(shape) - axis - 1)
            source = source.take(index, axis)
            sign = sign.take(index, axis) * flips[along]
            gains = [(wall, gain.take(index, axis) * flips[along]) for wall, gain in gains]
            gains += [(w, shift[along] + 0 * sign) for w, shift in zip(walls, shifts, strict=True) if w.value]
        self.source, self.sign, self._size = source.ravel(), sign.ravel(), int(np.prod(shape))
        self._offset = sum(wall.at(0.0) * gain.ravel() for wall, gain in gains if not callable(wall.value))
        self._varying = [(wall, gain.ravel()) for wall, gain in gains if callable(wall.value)]
        self._copies = bool((sign == 1).all() and not gains)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The padding's linear part, of shape (padded points, points)."""
        entries = self.sign, (np.arange(len(self.source)), self.source)
        return sparse.csr_array(entries, shape=(len(self.source), self._size))

    def __call__(self, values: np.ndarray, time: float) -> np.ndarray:
        padded = values.take(self.source)
        if self._copies:
            return padded
        return sum((wall.at(time) * gain for wall, gain in self._varying), self.sign * padded + self._offset)


def padded_points(points: np.ndarray, sides: Sides, width: int) -> np.ndarray:
    """Extend a coordinate by its ghost points, which are the mirror images of inner ones."""
    steps = np.arange(1, width + 1)
    ends = []
    for wall, inward in zip(sides, (points, points[::-1]), strict=True):
        place = inward[0] - (wall.offset or 0) * (inward[1] - inward[0])
        ends.append(2 * place - inward[steps - 1 if wall.offset else steps])
    return np.concatenate([ends[0][::-1], points, ends[1]])


def _mirror(points: np.ndarray, sides: Sides, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each padded point its source, its sign, and what a unit value at either wall adds."""
    size = len(points)
    index = np.arange(-width, size + width)
    flips, shifts = np.ones(len(index)), np.zeros((2, len(index)))
    if sides[0].kind == "periodic":
        return index % size, flips, shifts
    places = padded_points(points, sides, width)
    for wall, shift, ghost, end, outward in zip(
        sides, shifts, (index < 0, index >= size), (0, size - 1), (-1, 1), strict=True
    ):
        index[ghost] = 2 * end - index[ghost] + (outward if wall.offset else 0)
        if wall.kind == "dirichlet":
            flips[ghost], shift[ghost] = -1, 2
        elif wall.kind == "neumann":
            shift[ghost] = places[ghost] - points[index[ghost]]
    return index, flips, shifts
