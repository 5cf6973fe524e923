"""Movies as a camera saves them, with random sizes, constants and noise.

They come from finite differences on a grid twice as fine as the pixels, and share no code with symid.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from measuring import timed
from tables import Bench, Row, share

import symid

Random = np.random.Generator
# Of each kind.
GENERATED = 10


class Case(NamedTuple):
    """A record, its ansatz if one is declared, and the true constants."""

    data: xr.Dataset
    ansatz: str | None
    truth: dict[str, float]


class Scene:
    """A square of side 1 with a spot in it, seen in a random number of pixels and frames."""

    def __init__(self, random: Random, pixels: int | None = None, frames: int | None = None) -> None:
        self.random, self.pixels = random, pixels or int(random.integers(40, 72))
        self.frames, self.diffusivity = frames or int(random.integers(40, 120)), random.uniform(0.01, 0.03)
        self.x = (np.arange(2 * self.pixels) + 0.5) / (2 * self.pixels)
        self.spot = self.bump(random.uniform(0.4, 0.6, 2), random.uniform(0.07, 0.11))

    def bump(self, centre: np.ndarray, width: float) -> np.ndarray:
        return np.exp(-((self.x - centre[0]) ** 2 + (self.x[:, None] - centre[1]) ** 2) / (2 * width**2))

    def run(self, state: np.ndarray, local: Callable, conductivity: np.ndarray) -> np.ndarray:
        """The sum of the fields over a unit of time. The first diffuses, with closed walls."""
        step, frames = self.x[1] - self.x[0], []
        substeps = int(6 * conductivity.max() / step**2 / self.frames) + 1
        faces = [
            np.sqrt(conductivity[1:] * conductivity[:-1]),
            np.sqrt(conductivity.T[1:] * conductivity.T[:-1]),
        ]
        for count in range(self.frames * substeps):
            if count % substeps == 0:
                frames.append(state.sum(axis=0).reshape(self.pixels, 2, -1, 2).mean(axis=(1, 3)))
            rates = local(count / substeps / self.frames, state) + 0 * state
            for face, field, rate in zip(faces, (state[0], state[0].T), (rates[0], rates[0].T), strict=True):
                rate += np.diff(face * np.diff(field, axis=0), axis=0, prepend=0, append=0) / step**2
            state = state + rates / (substeps * self.frames)
        return np.array(frames)

    def record(self, values: np.ndarray) -> xr.Dataset:
        x = self.x.reshape(-1, 2).mean(axis=1)
        return xr.Dataset(
            {"u": (("t", "y", "x"), values)}, {"t": np.arange(len(values)) / self.frames, "y": x, "x": x}
        )

    def noisy(self, values: np.ndarray) -> xr.Dataset:
        return self.record(
            values + np.ptp(values) * self.random.uniform(0.002, 0.02) * self.random.normal(size=values.shape)
        )


def _bleached(
    scene: Scene, bound: float, rates: tuple[float, float], photons: float = 300, fading: float = 0
) -> xr.Dataset:
    """A cell with a wavy outline, frames from before the bleach, and up to ten times so many photons."""
    across, down = scene.x - 0.5, scene.x[:, None] - 0.5
    cell = np.hypot(across, down) < 0.42 + 0.04 * np.cos(
        3 * np.arctan2(down, across) + scene.random.uniform(0, 6)
    )
    first = np.multiply.outer([1 - bound, bound], cell * np.exp(-2 * scene.spot**2))
    after = scene.run(
        first,
        lambda _, s: np.multiply.outer([1, -1], rates[1] * s[1] - rates[0] * s[0]),
        scene.diffusivity * cell,
    )
    before = cell.reshape(scene.pixels, 2, -1, 2).mean(axis=(1, 3)) + np.zeros(
        (scene.random.integers(3, 12), 1, 1)
    )
    dye = np.vstack([before, after])
    dye *= np.exp(-fading * np.arange(len(dye)) / scene.frames)[:, None, None]
    return scene.record(100 + scene.random.poisson(scene.random.uniform(photons, 10 * photons) * dye + 5))


def free(scene: Scene) -> Case:
    return Case(_bleached(scene, 0, (0, 0), scene.random.choice([15, 300])), None, {"D": scene.diffusivity})


def immobile(scene: Scene) -> Case:
    bound = scene.random.uniform(0.1, 0.5)
    return Case(_bleached(scene, bound, (0, 0)), None, {"D": scene.diffusivity, "immobile": bound})


def dim_and_fading(scene: Scene) -> Case:
    bound, fading = scene.random.uniform(0.1, 0.5, 2)
    truth = {"D": scene.diffusivity, "immobile": bound, "k": fading}
    return Case(_bleached(scene, bound, (0, 0), 15, fading), None, truth)


def binding(scene: Scene) -> Case:
    on, off = scene.random.uniform(2, 6), scene.random.uniform(2, 5)
    return Case(
        _bleached(scene, on / (on + off), (on, off)), None, {"D": scene.diffusivity, "kon": on, "koff": off}
    )


def heater(scene: Scene) -> Case:
    loss, (on, off) = (
        scene.random.uniform(0.5, 2),
        np.round(scene.random.uniform([0.05, 0.4], [0.2, 0.7]) * scene.frames) / scene.frames,
    )
    ones = np.ones(scene.spot.shape)
    heat = scene.run(
        0 * ones[None],
        lambda t, s: 10 * scene.spot * (on <= t + 1e-9 < off) - loss * s,
        scene.diffusivity * ones,
    )
    return Case(scene.noisy(20 + heat), None, {"D": scene.diffusivity, "k": loss})


def declared_source(scene: Scene) -> Case:
    loss, ones = scene.random.uniform(1, 3), np.ones(scene.spot.shape)
    field = scene.run(0 * ones[None], lambda _, s: scene.spot - loss * s, scene.diffusivity * ones)
    return Case(
        scene.noisy(field), "u_t = D*laplacian(u) - k*u + s(x, y)", {"D": scene.diffusivity, "k": loss}
    )


KINDS = {
    "free dye, dim or bright": free,
    "immobile share": immobile,
    "the same, dim and fading": dim_and_fading,
    "bound species": binding,
    "heater": heater,
    "declared source": declared_source,
}


def _outcome(kind: str, seed: int) -> tuple[list[float], list[bool], str, float]:
    """The errors of the constants, and whether their intervals hold. A law without them has none."""
    case = KINDS[kind](Scene(np.random.default_rng([seed, *kind.encode()])))
    seconds, model = timed(symid.discover, case.data, case.ansatz)
    if case.truth.keys() != {name for name in model.record.parameters if name != "c" and "." not in name}:
        return [], [], model.status, seconds
    errors = [abs(model.parameters[name] / value - 1) for name, value in case.truth.items()]
    holds = [
        model.intervals[name][0] <= value <= model.intervals[name][1] for name, value in case.truth.items()
    ]
    return errors, holds, model.status, seconds


def raw_movies(bench: Bench) -> Iterator[Row]:
    """With no options but for the declared source. Targets: D within 5%, and each in under 20 s."""
    seeds = range(GENERATED * bench.rounds[0], GENERATED * (bench.rounds[0] + 1))
    for kind, futures in {k: [bench.pool.submit(_outcome, k, seed) for seed in seeds] for k in KINDS}.items():
        errors, holds, statuses, seconds = zip(*(future.result() for future in futures), strict=True)
        yield {
            "movie": kind,
            "right law": share(list(map(bool, errors))),
            "error of D, median and largest": ", ".join(
                f"{f([e[0] for e in errors if e] or [1]):.1%}" for f in (np.median, max)
            ),
            "intervals that hold the truth": share([holding for some in holds for holding in some]),
            "identified": str(statuses.count("identified")),
            "of those, a wrong law": str(
                sum(s == "identified" and not e for s, e in zip(statuses, errors, strict=True))
            ),
            "seconds, median and longest": f"{np.median(seconds):.1f}, {max(seconds):.1f}",
        }
