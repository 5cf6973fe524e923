"""The state of a prediction on a line.

Between two frames a wall value is a cubic in time, so the state holds it with three derivatives.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from symid.prediction.segments import Segment
from symid.prediction.state_space import FieldLayout, Orders, StateSpace, WallSplit, split_at_walls

# A cubic has so many coefficients.
CUBIC = 4
# The power of a mode is taken to be the largest among so many neighbours, as any one may be small by chance.
NEIGHBOURING_MODES = 3


class StatePrior(NamedTuple):
    """The `mean` and `covariance` of the first state, and the covariance that each step adds at the walls."""

    mean: np.ndarray
    covariance: np.ndarray
    wall_noise: np.ndarray


class LineStates(StateSpace):
    """By field, `chains` has the indices (4, walls) of the wall values and their derivatives in time."""

    def __init__(self, segment: Segment, orders: Mapping[str, Orders]) -> None:
        super().__init__(segment)
        self.size, self.splits, self.chains = 0, dict[str, WallSplit](), dict[str, np.ndarray]()
        for field, order in orders.items():
            split = self.splits[field] = split_at_walls(
                segment.axes[0], self.basis.factors[0], field, order.in_space
            )
            count, start = len(split.to_inner), self.size
            interior = [slice(start + r * count, start + (r + 1) * count) for r in range(order.in_time)]
            self.size = interior[-1].stop + CUBIC * len(split.walls)
            self.chains[field] = np.arange(interior[-1].stop, self.size).reshape(CUBIC, len(split.walls))
            self.layouts[field] = FieldLayout(interior, slice(start, self.size), split.to_inner)

    def _coefficients(self, field: str, rate: int = 0) -> np.ndarray:
        matrix = np.zeros((self.basis.size, self.size))
        matrix[:, self.layouts[field].interior[rate]] = self.splits[field].inner_functions
        matrix[:, self.chains[field][rate]] = self.splits[field].wall_functions
        return matrix

    def kinematics(self) -> np.ndarray:
        """The part of dz/dt = L z by which each derivative in time is the rate of the one below it."""
        matrix, indices = np.zeros((self.size, self.size)), np.arange(self.size)
        for field, layout in self.layouts.items():
            for levels in (self.chains[field], np.array([indices[part] for part in layout.interior])):
                matrix[levels[:-1], levels[1:]] = 1
        return matrix

    @property
    def is_declared(self) -> np.ndarray:
        """A mask of the entries that follow a declared wall."""
        mask = np.zeros(self.size, bool)
        for field in self.layouts:
            mask[self.chains[field][:, [wall.declared is not None for wall in self.splits[field].walls]]] = (
                True
            )
        return mask

    @property
    def is_renewed(self) -> np.ndarray:
        """A mask of the entries that each step draws anew: the walls' second and third derivatives."""
        mask = np.zeros(self.size, bool)
        for field in self.layouts:
            mask[self.chains[field][2:]] = True
        return mask & ~self.is_declared

    def units(self, step: float) -> np.ndarray:
        """The natural size of each entry, as a share of its field's, in a step of this length."""
        units = np.ones(self.size)
        for field, layout in self.layouts.items():
            for rate, part in enumerate(layout.interior):
                units[part] = step**-rate
            for wall, chain in zip(self.splits[field].walls, self.chains[field].T, strict=True):
                units[chain] = (
                    step ** -np.arange(len(chain), dtype=float)
                    / np.ptp(self.basis.factors[0].ends) ** wall.order
                )
        return units

    def states_of(self, fields: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
        times = self.segment.times
        states = np.zeros((len(times), self.size))
        for field, layout in self.layouts.items():
            inner, walls = (
                [c @ layout.to_inner.T for c in fields[field]],
                fields[field][0] @ self.splits[field].to_walls.T,
            )
            for column, wall in enumerate(self.splits[field].walls):
                if wall.declared:
                    walls[:, column] = wall.declared.value_at(times)
                elif wall.is_steady:
                    walls[:, column] = walls[:, column].mean()
            for rate, part in enumerate(layout.interior):
                states[:, part] = (
                    inner[rate] if rate < len(inner) else CubicSpline(times, inner[0])(times, rate)
                )
            spline = CubicSpline(times, walls)
            for rate, indices in enumerate(self.chains[field]):
                states[:, indices] = spline(times, rate)
        return states

    def _power(self, amplitudes: np.ndarray) -> np.ndarray:
        """The variance of each mode at the start, from its amplitudes (frames, modes) in the record."""
        segment, mean = self.segment, np.mean(amplitudes**2, axis=0)
        power = ndimage.maximum_filter1d(np.maximum(mean, amplitudes[0] ** 2), NEIGHBOURING_MODES)
        resolved = min(segment.place_count, len(power))
        # Modes that the places do not resolve fall off as those of a field with kinks do.
        tail = power[resolved - 1] * (resolved / np.arange(resolved, len(power))) ** 4
        power[resolved:] = np.maximum(power[resolved:], tail)
        # A mode that the record is too noisy to show may still be there.
        unseen = np.max(self.segment.noise / self.segment.spread) ** 2 / self.segment.place_count
        return power + unseen * power.sum() / len(amplitudes)

    def prior(self, states: np.ndarray, motion: np.ndarray) -> StatePrior:
        """A prior that gives the first state the spectrum of `states`, and the walls the pace of `motion`.

        A wall value's acceleration is linear within a step, with a random mean and slope. So it is a cubic
        spline through what the samples show (G. Wahba, J. R. Stat. Soc. B 40, 364, 1978).
        """
        (basis,), times, step = self.basis.factors, self.segment.times, float(np.median(self.segment.steps))
        mean, covariance, noise = np.zeros(self.size), *np.zeros((2, self.size, self.size))
        ramp = np.array([[1, -np.sqrt(3)], [0, np.sqrt(12) / step]])
        for field, layout in self.layouts.items():
            for rate, part in enumerate(layout.interior):
                amplitudes = states @ (basis.modes.T @ basis.mass @ self.coefficients(field, rate)).T
                level = amplitudes[:, 0].mean()
                amplitudes[:, 0] -= level
                rows = np.concatenate([np.arange(self.size)[part], self.chains[field][rate]])
                to_state = np.vstack([layout.to_inner, self.splits[field].to_walls]) @ basis.modes
                mean[rows] = level * to_state[:, 0]
                covariance[np.ix_(rows, rows)] = to_state * self._power(amplitudes) @ to_state.T
            for wall, chain in zip(self.splits[field].walls, self.chains[field].T, strict=True):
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
