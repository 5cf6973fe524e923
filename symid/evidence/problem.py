"""The problem that every source is given: observations, an ansatz, and checked options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from symid.observation.observations import Observations
from symid.simulation.boundaries import Sides
from symid.symbolic.hidden import System

SourceName = Literal["weak", "increments", "latent", "prediction", "cells", "steps", "series"]
# By space axis and by field, the conditions at the two ends.
Walls = Mapping[str, Mapping[str, Sides]]


@dataclass(frozen=True)
class Problem:
    """`discovery.options.pose_problem` makes one from what a user gives, and checks it.

    Attributes:
        system: The declared ansatz, or None for the built-in one.
        inputs: The fields for which the built-in ansatz has no equation.
        walls: Those that are known, on axes that do not wrap around.
        evidence: The source that was asked for. With None the data decides.
        pointwise, accuracy: As for `fit`.
        selects: Whether terms may be dropped from the ansatz.
        is_first_look: Whether the search is to stop unless the first terms that it selects are a plain law.
        is_explained: Asked before a library is widened. No dearer term can improve on another route's
            prediction if that leaves only noise.
        design: Evidence of the weak form for another law on these samples, whose windows are to be kept.
    """

    observations: Observations
    system: System | None = None
    inputs: tuple[str, ...] = ()
    walls: Walls = field(default_factory=dict)
    evidence: SourceName | None = None
    pointwise: bool = False
    accuracy: int | None = None
    selects: bool = True
    is_first_look: bool = False
    is_explained: Callable[[], bool] | None = None
    design: Any = None

    @property
    def hidden(self) -> list[str]:
        """The fields of the ansatz that were not measured on their own."""
        return self.system.hidden if self.system else []
