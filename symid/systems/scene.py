"""The keywords that the examples in a periodic box share: its size, the record's span, and the seed."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import xarray as xr

from symid.systems.box import Box
from symid.systems.integrators import Schedule
from symid.systems.records import laplacian_terms

Example = Callable[..., xr.Dataset]


class Scene(Box):
    """A periodic box, with the span of the record and the `random` generator of the initial state."""

    def __init__(
        self,
        length: float,
        points: int | None,
        duration: float,
        frames: int,
        seed: int,
        dimensions: int = 1,
        real: bool = True,
    ) -> None:
        super().__init__(length, points, dimensions, real=real)
        self.dimensions, self.duration, self.frames = dimensions, duration, frames
        self.random = np.random.default_rng(seed)

    def schedule(self, step: float | None = None, spin_up: float = 0.0) -> Schedule:
        """Return the record's schedule in steps up to `step`, by default one for each frame."""
        return Schedule(self.duration, self.frames, self.duration if step is None else step, spin_up)

    def laplacian_terms(self, field: str, coefficient: complex) -> dict[str, complex]:
        return laplacian_terms(field, coefficient, self.dimensions)


def example(make_scene: Callable[..., Scene] = Scene, **defaults: Any) -> Callable[[Example], Example]:
    """Decorate a function of a scene and of coefficients, so that it takes keywords for both instead.

    The scene is made from `seed` and from the keywords that have `defaults` here, which are among
    `dimensions`, `length`, `points`, `duration` and `frames`. They appear in the example's signature.
    """
    defaults["seed"] = 0

    def decorate(generate: Example) -> Example:
        @wraps(generate)
        def generate_in_scene(*curves: Any, **keywords: Any) -> xr.Dataset:
            scene = make_scene(**{name: keywords.pop(name, default) for name, default in defaults.items()})
            return generate(scene, *curves, **keywords)

        signature = inspect.signature(generate)
        _, *parameters = signature.parameters.values()
        for name, default in defaults.items():
            kind = int | None if default is None else type(default)
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            )
        generate_in_scene.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return generate_in_scene

    return decorate
