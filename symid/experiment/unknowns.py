"""The unknowns of an experiment as one vector, in which a change of 1 is a large change of any of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import sympy
from scipy.interpolate import NdBSpline

from symid.experiment.formula import Parameters
from symid.experiment.smoothing import clamped_knots
from symid.operators.splines import DEGREE


@dataclass(frozen=True)
class Constant:
    """value = centre + scale * sinh(z): linear near the centre, and logarithmic far from it."""

    name: str
    scale: float
    centre: float = 0.0
    limits: tuple[float, float] = (-np.inf, np.inf)
    size = 1

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * np.sinh(z[0])

    def coordinate(self, value: float | tuple[float, float]) -> np.ndarray:
        return np.arcsinh((np.clip(value, *self.limits) - self.centre) / self.scale)


@dataclass(frozen=True)
class Held:
    """A constant that keeps its `number`."""

    name: str
    number: float
    size = 0

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.array([self.number])


@dataclass(frozen=True)
class UnknownCurve:
    """A cubic spline on these `breaks`, or without any a constant or a straight line.

    z has its coefficients over the `scale`, or their logarithms, or those of its slope's. A `response`
    rises from `ends[0]` to `ends[1]`. See N. Pya and S. N. Wood, Stat. Comput. 25, 543 (2015).
    """

    name: str
    shape: Literal["free", "positive", "monotone"]
    scale: float
    breaks: tuple[float, ...] = ()
    ends: tuple[float, float] | None = None

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + DEGREE - (self.shape == "monotone") if self.breaks else 1

    @cached_property
    def knots(self) -> np.ndarray:
        return clamped_knots(np.array(self.breaks or (0.0, 1.0)), DEGREE)

    def value(self, z: np.ndarray) -> NdBSpline:
        knots, count = self.knots, len(self.knots) - DEGREE - 1
        coefficients = self.scale * (z if self.shape == "free" else np.exp(z))
        if self.shape == "monotone":
            rises = coefficients * (knots[DEGREE + 1 : -1] - knots[1 : -DEGREE - 1])[:, None] / DEGREE
            coefficients = np.vstack([np.zeros(z.shape[1]), np.cumsum(rises, axis=0)])
        if self.ends:
            coefficients = self.ends[0] + (self.ends[1] - self.ends[0]) * coefficients / coefficients[-1]
        return NdBSpline((knots,), coefficients + np.zeros((count, 1)), (DEGREE,))

    @cached_property
    def roughness(self) -> np.ndarray:
        """The matrix whose quadratic form in z is the sum of the squared second divided differences."""
        order = DEGREE - (self.shape == "monotone")
        knots = self.knots[DEGREE - order : len(self.knots) - DEGREE + order]
        sites = np.convolve(knots[1:-1], np.ones(order) / order, "valid") / np.diff(self.breaks).mean()
        bends = np.diff(np.diff(np.eye(self.size), axis=0) / np.diff(sites)[:, None], axis=0)
        return bends.T @ bends


@dataclass(frozen=True, eq=False)
class Nuisance:
    """A spline of one `window` that comes from the data. Its coefficients move by `root` @ z.

    z has a standard normal prior, so `root` is a square root of their covariance.
    """

    name: str
    window: int
    spline: NdBSpline
    root: np.ndarray

    @property
    def size(self) -> int:
        return self.spline.c.size

    def value(self, z: np.ndarray) -> NdBSpline:
        change = (self.root @ z).reshape(*self.spline.c.shape, -1)
        return NdBSpline(self.spline.t, self.spline.c[..., None] + change, self.spline.k)


Block = Constant | Held | UnknownCurve | Nuisance


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Blocks of unknowns, and the vector `z` of all in that order."""

    blocks: Sequence[Block]
    z: np.ndarray

    @classmethod
    def of(cls, pairs: Sequence[tuple[Block, np.ndarray | float]]) -> Self:
        parts = [np.broadcast_to(z, block.size) for block, z in pairs]
        return cls([block for block, _ in pairs], np.concatenate([np.zeros(0), *parts]))

    def __iter__(self) -> Iterator[tuple[Block, slice]]:
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        return ((block, slice(end - block.size, end)) for block, end in zip(self.blocks, ends, strict=True))

    @property
    def pairs(self) -> list[tuple[Block, np.ndarray]]:
        return [(block, self.z[place]) for block, place in self]

    def holding(self, values: Mapping[str, float]) -> Self:
        """With these constants no longer unknown."""
        return self.of(
            [(Held(b.name, values[b.name]), 0.0) if b.name in values else (b, z) for b, z in self.pairs]
        )

    def at(self, z: np.ndarray) -> Self:
        return replace(self, z=z)

    @cached_property
    def places(self) -> dict[str, int]:
        """Of each constant in z."""
        return {block.name: place.start for block, place in self if isinstance(block, Constant)}

    @cached_property
    def values(self) -> dict[str, float]:
        """Of each constant."""
        return {block.name: float(block.value(z)) for block, z in self.pairs if isinstance(block, Constant)}

    @cached_property
    def slopes(self) -> dict[str, float]:
        """The derivative of each constant by its z."""
        return {b.name: b.scale * float(np.cosh(z[0])) for b, z in self.pairs if isinstance(b, Constant)}

    def slopes_of(self, names: Sequence[str]) -> np.ndarray:
        """The derivatives (names, unknowns) of these constants by z."""
        slopes = np.array([self.slopes[name] for name in names])
        return slopes[:, None] * np.eye(len(self.z))[[self.places[name] for name in names]]

    @cached_property
    def limits(self) -> np.ndarray:
        """The bounds of z, of shape (2, unknowns)."""
        limits = np.full((2, len(self.z)), [[-np.inf], [np.inf]])
        for block, place in self:
            if isinstance(block, Constant):
                limits[:, place.start] = block.coordinate(block.limits)
        return limits

    def columns(self, window: int) -> np.ndarray:
        """The places in z of the unknowns on which a window depends."""
        places = [
            np.arange(p.start, p.stop) for block, p in self if getattr(block, "window", window) == window
        ]
        return np.concatenate([np.zeros(0, int), *places])

    def parameters(self, batch: np.ndarray, window: int, known: Parameters) -> Parameters:
        """The `known` parameters of a window, with those of a batch (unknowns, members) of vectors."""
        constants: dict[sympy.Symbol, np.ndarray] = {}
        splines: dict[str, NdBSpline] = {}
        for block, place in self:
            if isinstance(block, Constant | Held):
                constants[sympy.Symbol(block.name)] = block.value(batch[place])
            elif getattr(block, "window", window) == window:
                splines[block.name] = block.value(batch[place])
        return Parameters({**known.constants, **constants}, {**known.splines, **splines})
