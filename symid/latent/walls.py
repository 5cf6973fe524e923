"""Known walls, as exact samples of a latent field or of its slope."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symid.evidence.problem import Walls
from symid.observation.points import SampledRun
from symid.simulation.boundaries import parse_sides
from symid.symbolic.library import Library


class KnownWall(NamedTuple):
    """At `position` on the space axis number `axis`, this derivative of a field is `value` at any times."""

    field: str
    axis: int
    position: float
    order: int
    value: Callable[[np.ndarray], np.ndarray]


def known_walls(walls: Walls, library: Library, run: SampledRun) -> list[KnownWall]:
    """List the walls with a value or a slope. They lie at the outermost samples, or half a cell beyond."""
    places, known = np.concatenate([samples.places for samples in run.values()]), []
    for name, by_field in walls.items():
        points = np.unique(places[:, 1 + (axis := library.scope.space.index(name))])
        for field in library.fields if len(points) > 1 else ():
            ends = points[:2], points[:-3:-1]
            for wall, (end, inner) in zip(parse_sides(by_field, field, points), ends, strict=True):
                if wall.kind in ("dirichlet", "neumann"):
                    position = float(end + (wall.offset or 0) * (end - inner))
                    known.append(KnownWall(field, axis, position, int(wall.kind == "neumann"), wall.value_at))
    return known
