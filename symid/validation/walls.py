"""Boundary conditions, as `simulate` takes them, for a latent field."""

from collections.abc import Mapping

import numpy as np

from symid.errors import InputError
from symid.latent.problem import KnownWall
from symid.observation.survey import SampledRun
from symid.simulation.boundaries import parse_sides
from symid.symbolic.library import Library


def known_walls(boundary: object, library: Library, run: SampledRun) -> list[KnownWall]:
    """Those with a value or a slope. They lie at the outermost samples, or half a cell beyond."""
    space = library.scope.space
    conditions = (
        boundary
        if isinstance(boundary, Mapping)
        else dict.fromkeys(space if boundary is not None else (), boundary)
    )
    if unknown := [axis for axis in conditions if axis not in space]:
        raise InputError(
            f"A boundary condition names {unknown[0]!r}, but the space axes are: "
            f"{', '.join(space) or 'none'}."
        )
    places, walls = np.concatenate([samples.places for samples in run.values()]), []
    for name, condition in conditions.items():
        points = np.unique(places[:, 1 + (axis := space.index(name))])
        for field in library.fields if len(points) > 1 else ():
            for wall, (end, inner) in zip(
                parse_sides(condition, field, points), (points[:2], points[:-3:-1]), strict=True
            ):
                if wall.kind in ("dirichlet", "neumann"):
                    position = float(end + (wall.offset or 0) * (end - inner))
                    walls.append(KnownWall(field, axis, position, int(wall.kind == "neumann"), wall.value_at))
    return walls
