"""The state of a prediction: the fields' coefficients inside the domain, and the values at its walls.

Along an axis, a field is u = sum a_i f_i + sum w_j g_j. The f_i are orthonormal and vanish at the walls, with
as many derivatives as the law needs conditions. Each g_j carries one wall value w_j, and is orthogonal to all
f_i.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from sympy.core.function import AppliedUndef

from symid.prediction.axis import SpaceAxis
from symid.prediction.basis import Basis
from symid.prediction.choices import HIGHEST_ORDER
from symid.prediction.kronecker import Operator
from symid.prediction.segments import Segment, Unpredictable
from symid.simulation.boundaries import Wall
from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.parametric import ParametricLaw


class Orders(NamedTuple):
    """Those of a field's equation: in time, in space, and along each axis."""

    in_time: int
    in_space: int
    along: tuple[int, ...]


def orders_of_law(law: ParametricLaw) -> dict[str, Orders]:
    """Those of each field's equation. Refuses what cannot be simulated."""
    calls = {call for equation in law.equations for call in equation.atoms(AppliedUndef)}
    is_local = not any(equation.has(convolve) for equation in law.equations)
    if not (is_local and calls <= set(map(law.scope.field, law.scope.fields))):
        raise Unpredictable("A fit by prediction takes no free curve, delay, map or kernel.")
    if not all(
        isinstance(lhs, FieldDerivative) and lhs.orders[0] and not any(lhs.orders[1:]) for lhs in law.rates
    ):
        raise Unpredictable("A fit by prediction takes a rate on each left side.")
    rates, orders = {lhs.field: lhs.orders[0] for lhs in law.rates}, {}
    for lhs, right in law.rates.items():
        used = [derivative for derivative in derivatives_in(right) if derivative.field in rates]
        if any(derivative.orders[0] >= rates[derivative.field] for derivative in used):
            raise Unpredictable("A fit by prediction takes no rate on a right side.")
        counts = np.array([d.orders[1:] or (0,) for d in (lhs, *used)])
        orders[lhs.field] = Orders(
            lhs.orders[0], int(counts.sum(axis=1).max()), (*counts.max(axis=0).tolist(),)
        )
        if orders[lhs.field].in_space > HIGHEST_ORDER:
            raise Unpredictable(f"A fit by prediction takes at most {HIGHEST_ORDER} derivatives in space.")
    return orders


class WallValue(NamedTuple):
    """The derivative of this `order` at the low (0) or high (1) `end`.

    Unless `declared`, it is an unknown function of time, or an unknown constant if it `is_steady`.
    """

    end: int
    order: int
    declared: Wall | None = None
    is_steady: bool = False


def _wall_values(axis: SpaceAxis, field: str, order: int) -> list[WallValue]:
    """Half as many at each end as the order in space, rounded up, which keeps odd derivatives skew."""
    values = []
    for end in () if axis.is_periodic else (0, 1):
        wall = axis.walls[field][end] if field in axis.walls else Wall("data")
        count = -(-order // 2)
        if wall.kind == "data" and len(steady := axis.steady_orders[end]) == count:
            values += [WallValue(end, n, Wall("neumann") if n else None, is_steady=not n) for n in steady]
        elif wall.kind == "data":
            values += [WallValue(end, derivative) for derivative in range(count)]
        elif count:
            # As in `simulate`, a wall mirrors the field, so every second derivative above it is zero.
            lowest = int(wall.kind == "neumann")
            values += [WallValue(end, lowest + 2 * k, Wall(wall.kind) if k else wall) for k in range(count)]
    return values


class WallSplit(NamedTuple):
    """The functions of one axis, for one field.

    Attributes:
        inner_functions, wall_functions: In columns, the f_i and the g_j in the basis. The f_i are the modes
            of the second derivative, from the smoothest.
        to_inner, to_walls: The maps from a function's coefficients to its a_i, and to its wall values.
    """

    walls: list[WallValue]
    inner_functions: np.ndarray
    wall_functions: np.ndarray
    to_inner: np.ndarray
    to_walls: np.ndarray


def split_at_walls(axis: SpaceAxis, basis: Basis, field: str, order: int) -> WallSplit:
    """For an equation of this order along the axis."""
    walls = _wall_values(axis, field, order)
    rows = [basis.at(np.array([basis.ends[wall.end]]), wall.order)[0] for wall in walls]
    to_walls = np.reshape(rows, (len(walls), basis.size))
    inverse = np.linalg.solve(basis.mass, to_walls.T)
    if walls or basis.has_walls:
        free = np.linalg.qr(to_walls.T, "complete")[0][:, len(walls) :]
        inner = free @ linalg.eigh(free.T @ basis.gram(1) @ free, free.T @ basis.mass @ free)[1]
    else:
        inner = np.diag(np.diag(basis.mass) ** -0.5)
    return WallSplit(
        walls, inner, inverse @ np.linalg.inv(to_walls @ inverse), inner.T @ basis.mass, to_walls
    )


class FieldLayout(NamedTuple):
    """Where one field lies in the state.

    Attributes:
        interior: The entries that the law moves, and for a law of second order in time those of their rate.
        entries: All of its entries.
        to_inner: The map from a function's coefficients to the former.
    """

    interior: list[slice]
    entries: slice
    to_inner: Operator


class StateSpace(ABC):
    """The states of one segment, under any law with given `Orders` for each field."""

    size: int

    def __init__(self, segment: Segment) -> None:
        self.segment, self.basis, self.layouts = segment, segment.basis, dict[str, FieldLayout]()
        self.coefficients = cache(self._coefficients)

    @abstractmethod
    def _coefficients(self, field: str, rate: int = 0) -> Operator:
        """(basis, state): the map from a state to the coefficients of a field's derivative in time."""

    @abstractmethod
    def states_of(self, fields: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
        """The states (frames, size) of fields with these coefficients (frames, basis).

        Each field's may be followed by those of its rate. Other rates are those of cubic splines.
        """

    @abstractmethod
    def prior(self, states: np.ndarray, motion: np.ndarray) -> Any:
        """For the smoother: the first state has the spectrum of `states`, and the walls follow `motion`."""
