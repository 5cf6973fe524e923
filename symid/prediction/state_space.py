"""The state of a prediction: the fields' coefficients inside the domain, and the values at its walls.

A field is u = sum a_i f_i + sum w_j g_j. The f_i are orthonormal and vanish at the walls, with as many
derivatives as the law needs conditions. Each g_j carries one wall value w_j, and is orthogonal to all f_i.
Between two frames a wall value is a cubic in time, so the state holds it with three derivatives.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy
from scipy import linalg, ndimage
from scipy.interpolate import CubicSpline
from sympy.core.function import AppliedUndef

from symid.inference.choices import FEW
from symid.prediction.choices import HIGHEST_ORDER
from symid.prediction.segments import Segment, Unpredictable
from symid.simulation.boundaries import Wall
from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.parametric import ParametricLaw

# A cubic has so many coefficients.
CUBIC = 4
# The power of a mode is taken to be the largest among so many neighbours, as any one may be small by chance.
NEIGHBOURING_MODES = 3
# Over a few frames and modes, noise seldom has this many times its mean power.
CLEAR_POWER = 2.5


class WallValue(NamedTuple):
    """The derivative of this `order` at the low (0) or high (1) `end`.

    Unless `declared`, it is an unknown function of time, or an unknown constant if it `is_steady`.
    """

    end: int
    order: int
    declared: Wall | None = None
    is_steady: bool = False


class FieldLayout(NamedTuple):
    """Where one field lies in the state.

    Attributes:
        interior: The slice of the coefficients a_i, and for a law of second order in time that of their rate.
        chain: The indices (4, walls) of the wall values and their derivatives in time.
        inner_functions, wall_functions: In columns, the f_i and the g_j in the basis.
        to_inner, to_walls: The maps from a function's coefficients to its a_i, and to its wall values.
    """

    walls: list[WallValue]
    interior: list[slice]
    chain: np.ndarray
    inner_functions: np.ndarray
    wall_functions: np.ndarray
    to_inner: np.ndarray
    to_walls: np.ndarray


class StatePrior(NamedTuple):
    """The `mean` and `covariance` of the first state, and the covariance that each step adds at the walls."""

    mean: np.ndarray
    covariance: np.ndarray
    wall_noise: np.ndarray


def orders_of_law(law: ParametricLaw) -> dict[str, tuple[int, int]]:
    """For each field, the orders of its equation in time and in space. Refuses what cannot be simulated."""
    calls = {call for equation in law.equations for call in equation.atoms(AppliedUndef)}
    is_local = not any(equation.has(convolve, sympy.I) for equation in law.equations)
    if not (is_local and calls <= set(map(law.scope.field, law.scope.fields))):
        raise Unpredictable("A fit by prediction takes no free curve, delay, map, kernel or complex number.")
    rates, orders = {lhs.field: lhs.orders[0] for lhs in law.rates}, {}
    for lhs, right in law.rates.items():
        used = derivatives_in(right)
        if any(derivative.orders[0] >= rates.get(derivative.field, 0) for derivative in used):
            raise Unpredictable("A fit by prediction takes no input, and no rate on a right side.")
        orders[lhs.field] = lhs.orders[0], max((sum(d.orders[1:]) for d in used), default=0)
        if orders[lhs.field][1] > HIGHEST_ORDER:
            raise Unpredictable(f"A fit by prediction takes at most {HIGHEST_ORDER} derivatives in space.")
    return orders


def _wall_values(segment: Segment, field: str, order: int) -> list[WallValue]:
    """Half as many at each end as the order in space, rounded up, which keeps odd derivatives skew."""
    values = []
    for end in (0, 1) if segment.basis.has_walls else ():
        wall = segment.walls[field][end] if field in segment.walls else Wall("data")
        count = -(-order // 2)
        if wall.kind == "data" and len(steady := segment.steady_orders[end]) == count:
            values += [WallValue(end, n, Wall("neumann") if n else None, is_steady=not n) for n in steady]
        elif wall.kind == "data":
            values += [WallValue(end, derivative) for derivative in range(count)]
        elif count:
            # As in `simulate`, a wall mirrors the field, so every second derivative above it is zero.
            lowest = int(wall.kind == "neumann")
            values += [WallValue(end, lowest + 2 * k, Wall(wall.kind) if k else wall) for k in range(count)]
    return values


class StateSpace:
    """The states of one segment, under any law with these `orders` in time and space for each field."""

    def __init__(self, segment: Segment, orders: Mapping[str, tuple[int, int]]) -> None:
        self.segment, self.basis, self.size = segment, segment.basis, 0
        self.layouts = {field: self._add_field(field, *pair) for field, pair in orders.items()}
        self.coefficients = cache(self._coefficients)

    def _add_field(self, field: str, in_time: int, in_space: int) -> FieldLayout:
        basis, walls = self.basis, _wall_values(self.segment, field, in_space)
        rows = [basis.at(np.array([basis.ends[wall.end]]), wall.order)[0] for wall in walls]
        to_walls = np.reshape(rows, (len(walls), basis.size))
        inverse = np.linalg.solve(basis.mass, to_walls.T)
        wall_functions = inverse @ np.linalg.inv(to_walls @ inverse)
        free = np.linalg.qr(to_walls.T, "complete")[0][:, len(walls) :]
        inner = free @ linalg.eigh(free.T @ basis.gram(1) @ free, free.T @ basis.mass @ free)[1]
        count, start = inner.shape[1], self.size
        interior = [slice(start + rate * count, start + (rate + 1) * count) for rate in range(in_time)]
        self.size = interior[-1].stop + CUBIC * len(walls)
        chain = np.arange(interior[-1].stop, self.size).reshape(CUBIC, len(walls))
        return FieldLayout(walls, interior, chain, inner, wall_functions, inner.T @ basis.mass, to_walls)

    def _coefficients(self, field: str, rate: int = 0) -> np.ndarray:
        """(basis, state): the map from a state to the coefficients of a field's derivative in time."""
        layout, matrix = self.layouts[field], np.zeros((self.basis.size, self.size))
        matrix[:, layout.interior[rate]] = layout.inner_functions
        matrix[:, layout.chain[rate]] = layout.wall_functions
        return matrix

    def kinematics(self) -> np.ndarray:
        """The part of dz/dt = L z by which each derivative in time is the rate of the one below it."""
        matrix, indices = np.zeros((self.size, self.size)), np.arange(self.size)
        for layout in self.layouts.values():
            for levels in (layout.chain, np.array([indices[part] for part in layout.interior])):
                matrix[levels[:-1], levels[1:]] = 1
        return matrix

    @property
    def is_declared(self) -> np.ndarray:
        """A mask of the entries that follow a declared wall."""
        mask = np.zeros(self.size, bool)
        for layout in self.layouts.values():
            mask[layout.chain[:, [wall.declared is not None for wall in layout.walls]]] = True
        return mask

    @property
    def is_renewed(self) -> np.ndarray:
        """A mask of the entries that each step draws anew: the walls' second and third derivatives."""
        mask = np.zeros(self.size, bool)
        for layout in self.layouts.values():
            mask[layout.chain[2:]] = True
        return mask & ~self.is_declared

    def units(self, step: float) -> np.ndarray:
        """The natural size of each entry, as a share of its field's, in a step of this length."""
        units = np.ones(self.size)
        for layout in self.layouts.values():
            for rate, part in enumerate(layout.interior):
                units[part] = step**-rate
            for wall, chain in zip(layout.walls, layout.chain.T, strict=True):
                units[chain] = (
                    step ** -np.arange(len(chain), dtype=float) / np.ptp(self.basis.ends) ** wall.order
                )
        return units

    def states_of(self, fields: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
        """The states (frames, size) of fields with these coefficients (frames, basis).

        Each field's may be followed by those of its rate. Other rates are those of cubic splines.
        """
        times = self.segment.times
        states = np.zeros((len(times), self.size))
        for field, layout in self.layouts.items():
            inner, walls = (
                [c @ layout.to_inner.T for c in fields[field]],
                fields[field][0] @ layout.to_walls.T,
            )
            for column, wall in enumerate(layout.walls):
                if wall.declared:
                    walls[:, column] = wall.declared.value_at(times)
                elif wall.is_steady:
                    walls[:, column] = walls[:, column].mean()
            for rate, part in enumerate(layout.interior):
                states[:, part] = (
                    inner[rate] if rate < len(inner) else CubicSpline(times, inner[0])(times, rate)
                )
            spline = CubicSpline(times, walls)
            for rate, indices in enumerate(layout.chain):
                states[:, indices] = spline(times, rate)
        return states

    def _power(self, field: str, amplitudes: np.ndarray) -> np.ndarray:
        """The variance of each mode at the start, from its amplitudes (frames, modes) in the record."""
        segment, mean = self.segment, np.mean(amplitudes**2, axis=0)
        power = ndimage.maximum_filter1d(np.maximum(mean, amplitudes[0] ** 2), NEIGHBOURING_MODES)
        resolved = min(len(segment.places), len(power))
        if len(amplitudes) < FEW and field in segment.variables:
            # A few frames cannot be denoised, and a first state that kept their noise would shun diffusion.
            noise = segment.noise[segment.variables.index(field)] ** 2 / len(segment.places)
            is_signal = (
                ndimage.uniform_filter1d(mean[:resolved], 2 * NEIGHBOURING_MODES + 1) > CLEAR_POWER * noise
            )
            resolved = int(np.flatnonzero(is_signal).max(initial=0)) + 1
            power[resolved - 1 :] = np.eye(1, len(power) - resolved + 1) * max(
                mean[resolved - 1] - noise, noise / 2
            )
        # Modes that the places do not resolve fall off as those of a field with kinks do.
        tail = power[resolved - 1] * (resolved / np.arange(resolved, len(power))) ** 4
        power[resolved:] = np.maximum(power[resolved:], tail)
        # A mode that the record is too noisy to show may still be there.
        unseen = np.max(self.segment.noise / self.segment.spread) ** 2 / len(self.segment.places)
        return power + unseen * power.sum() / len(amplitudes)

    def prior(self, states: np.ndarray, motion: np.ndarray) -> StatePrior:
        """A prior that gives the first state the spectrum of `states`, and the walls the pace of `motion`.

        A wall value's acceleration is linear within a step, with a random mean and slope. So it is a cubic
        spline through what the samples show (G. Wahba, J. R. Stat. Soc. B 40, 364, 1978).
        """
        basis, times, step = self.basis, self.segment.times, float(np.median(self.segment.steps))
        mean, covariance, noise = np.zeros(self.size), *np.zeros((2, self.size, self.size))
        ramp = np.array([[1, -np.sqrt(3)], [0, np.sqrt(12) / step]])
        for field, layout in self.layouts.items():
            for rate, part in enumerate(layout.interior):
                amplitudes = states @ (basis.modes.T @ basis.mass @ self.coefficients(field, rate)).T
                level = amplitudes[:, 0].mean()
                amplitudes[:, 0] -= level
                rows = np.concatenate([np.arange(self.size)[part], layout.chain[rate]])
                to_state = np.vstack([layout.to_inner, layout.to_walls]) @ basis.modes
                mean[rows] = level * to_state[:, 0]
                covariance[np.ix_(rows, rows)] = to_state * self._power(field, amplitudes) @ to_state.T
            for wall, chain in zip(layout.walls, layout.chain.T, strict=True):
                if wall.is_steady:
                    covariance[chain[1]] = covariance[:, chain[1]] = mean[chain[1]] = 0
                    continue
                values = motion @ (basis.at(basis.nodes, wall.order) @ self.coefficients(field)).T
                slopes = np.diff(values, axis=0) / np.diff(times)[:, None]
                speed = np.abs(slopes).max()
                acceleration = max(np.abs(np.diff(slopes, axis=0)).max() / step, speed / np.ptp(times))
                noise[np.ix_(chain[2:], chain[2:])] = acceleration**2 * ramp @ ramp.T
                covariance[chain[1], chain[1]] += speed**2
        is_free = ~self.is_declared
        both = np.outer(is_free, is_free)
        return StatePrior(np.where(is_free, mean, states[0]), (covariance + noise) * both, noise * both)
