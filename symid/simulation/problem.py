"""An initial-value problem, ready to discretise."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symid.simulation.axes import SpaceAxis
from symid.simulation.history import FrameHistory
from symid.simulation.system import EvolutionSystem


@dataclass
class InitialValueProblem:
    """Equations on a grid, with what is known of their fields.

    Attributes:
        histories: frames without NaN of every field and input, each of shape (frames, *grid). They give
            the state at `start`, its past, its boundary layers and the inputs. A history named like u_t
            gives that derivative, which otherwise comes from the frames of u.
        holes: grid points without a known state. They stay NaN, and their rim follows the histories.
        crude: upwinding is doubled, or products of Fourier modes are dealiased. The run then differs by about
            the error of the discretisation.
        projections: the pressure solvers made so far, which problems on one grid may share.
    """

    system: EvolutionSystem
    axes: list[SpaceAxis]
    histories: Mapping[str, FrameHistory]
    start: float
    holes: np.ndarray
    crude: bool = False
    projections: dict[tuple, Any] = dataclasses.field(default_factory=dict)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.points) for axis in self.axes)

    @cached_property
    def mesh(self) -> tuple[np.ndarray, ...]:
        return tuple(np.meshgrid(*[axis.places for axis in self.axes], indexing="ij", sparse=True))

    @cached_property
    def state(self) -> np.ndarray:
        """The variables at `start`, of shape (variables, *grid)."""
        is_complex = self.system.is_complex or any(
            np.iscomplexobj(history.values) for history in self.histories.values()
        )
        values = [self.recorded(variable, self.start) for variable in self.system.variables]
        return np.array(values, dtype=complex if is_complex else float)

    def recorded(self, variable: tuple[str, int], time: float) -> np.ndarray:
        """Return a variable at a time from its own frames, or else by differentiating those of its field."""
        field, rate = variable
        given = self.histories.get(derivative_name(variable))
        return given.at(time) if given else self.histories[field].at(time, rate)

    def scales(self, duration: float) -> np.ndarray:
        """Return a typical size of each variable, against which its errors count. None is zero."""
        sizes = np.sqrt(np.mean(np.abs(self.state.reshape(len(self.state), -1)) ** 2, axis=1))
        for row, (field, rate) in enumerate(self.system.variables):
            last = np.sqrt(np.mean(np.abs(self.histories[field].values[-1]) ** 2))
            sizes[row] = max(sizes[row], sizes[row - 1] / duration if rate else last)
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def derivative_name(variable: tuple[str, int]) -> str:
    """Return the name of a variable, such as u or u_t."""
    field, rate = variable
    return f"{field}_{'t' * rate}" if rate else field
