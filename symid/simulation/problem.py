"""An initial-value problem, ready to discretise."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symid.data import even_step
from symid.simulation.boundaries import Sides
from symid.simulation.law import Law
from symid.simulation.tracks import Track


@dataclass
class Axis:
    """A space axis. `accuracy` names a central stencil that the data obey; None wants the continuum."""

    name: str
    points: np.ndarray
    walls: Mapping[str, Sides]
    accuracy: int | None = None

    @property
    def periodic(self) -> bool:
        return all(low.kind == "periodic" for low, _ in self.walls.values())

    @property
    def follows_data(self) -> bool:
        return any(wall.kind == "data" for sides in self.walls.values() for wall in sides)

    @property
    def step(self) -> float:
        """The mean spacing."""
        return float(self.points[-1] - self.points[0]) / (len(self.points) - 1)

    @cached_property
    def is_even(self) -> bool:
        return even_step(self.points) is not None


@dataclass
class Problem:
    """A law on a grid, with what is known of its fields.

    Attributes:
        tracks: frames without NaN of every field and input, each of shape (frames, *grid). They give
            the state at `start`, its past, its boundary layers and the inputs. A track named like u_t
            gives that derivative, which otherwise comes from the frames of u.
        holes: grid points without a known state. They stay NaN, and their rim follows the tracks.
    """

    law: Law
    axes: list[Axis]
    tracks: Mapping[str, Track]
    start: float
    holes: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.points) for axis in self.axes)

    @cached_property
    def mesh(self) -> tuple[np.ndarray, ...]:
        return tuple(np.meshgrid(*[axis.points for axis in self.axes], indexing="ij", sparse=True))

    @cached_property
    def state(self) -> np.ndarray:
        """The variables at `start`, of shape (variables, *grid)."""
        is_complex = self.law.is_complex or any(
            np.iscomplexobj(track.values) for track in self.tracks.values()
        )
        values = [self.recorded(variable, self.start) for variable in self.law.variables]
        return np.array(values, dtype=complex if is_complex else float)

    def recorded(self, variable: tuple[str, int], time: float) -> np.ndarray:
        field, rate = variable
        given = self.tracks.get(derivative_name(variable))
        return given.at(time) if given else self.tracks[field].at(time, rate)

    def scales(self, duration: float) -> np.ndarray:
        """A typical size of each variable, against which its errors count; never zero."""
        sizes = np.sqrt(np.mean(np.abs(self.state.reshape(len(self.state), -1)) ** 2, axis=1))
        for row, (field, rate) in enumerate(self.law.variables):
            last = np.sqrt(np.mean(np.abs(self.tracks[field].values[-1]) ** 2))
            sizes[row] = max(sizes[row], sizes[row - 1] / duration if rate else last)
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def derivative_name(variable: tuple[str, int]) -> str:
    field, rate = variable
    return f"{field}_{'t' * rate}" if rate else field
