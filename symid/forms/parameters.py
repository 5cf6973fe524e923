"""Nonlinear parameters. They are searched in coordinates free of units, which the grid's range converts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

WAVE_PER_OBSERVATION = 2.5  # radians; short of pi, beyond which the evidence would see an alias
SHARPEST = 100.0  # features per range; a grid of 200 points shows nothing finer
EDGE = 0.02  # share of the range at each end without breakpoints: a piece that short is only noise


@dataclass(frozen=True)
class ArgumentRange:
    """The range of the argument, and the number of observations that the evidence holds."""

    low: float
    high: float
    observations: int

    @property
    def width(self) -> float:
        """The scale of shapes that can sit anywhere."""
        return self.high - self.low

    @property
    def size(self) -> float:
        """The scale of shapes that are tied to the origin."""
        return max(abs(self.low), abs(self.high))


@dataclass(frozen=True, eq=False)
class NonlinearParameter:
    """A parameter on which a shape depends nonlinearly.

    Attributes:
        name: Its symbol.
        scan: The ascending search coordinates to try. Unless it is `unbounded`, their ends are its bounds.
        value: (coordinate, span, values of the parameters before it) -> value in the data's units.
    """

    name: str
    scan: np.ndarray
    value: Callable[[np.ndarray, ArgumentRange, Sequence[np.ndarray]], np.ndarray]
    unbounded: bool = False

    @cached_property
    def spacing(self) -> float:
        """The scan's step near zero, where a coordinate's own size says nothing about its scale."""
        return float(np.diff(self.scan)[np.abs(self.scan[:-1]).argmin()])


# Each scan is dense enough for neighbouring shapes to look alike, so that one lies in the optimum's basin.


def scale(name: str) -> NonlinearParameter:
    """A positive value of the argument, such as a half-saturation point. Most tries lie within the range."""
    scan = np.log([*np.geomspace(0.003, 0.06, 5), *np.linspace(0.1, 1, 15), *np.geomspace(1.3, SHARPEST, 6)])
    return NonlinearParameter(name, scan, lambda z, span, _: span.size * np.exp(z))


def inverse_scale(name: str, power: int = 1, points: int = 24) -> NonlinearParameter:
    """A positive factor of u**power."""
    scan = np.linspace(np.log(0.1), np.log(SHARPEST), points)
    return NonlinearParameter(name, scan, lambda z, span, _: (np.exp(z) / span.size) ** power)


def signed_factor(name: str, power: int = 1, points: int = 40) -> NonlinearParameter:
    """A factor b of u**power in 1 + b*u**power, of either sign: linear near zero, geometric far from it."""
    scan = np.linspace(np.arcsinh(-SHARPEST), np.arcsinh(10 * SHARPEST**power), points)
    return NonlinearParameter(name, scan, lambda z, span, _: np.sinh(z) / span.size**power)


def growth_rate(name: str) -> NonlinearParameter:
    """The rate of an exponential, of either sign."""
    scan = np.linspace(-1, 1, 32) * np.arcsinh(SHARPEST / 2)
    return NonlinearParameter(name, scan, lambda z, span, _: np.sinh(z) / span.width)


def steepness(name: str) -> NonlinearParameter:
    """The inverse width of a step or a bump."""
    scan = np.linspace(np.log(0.5), np.log(SHARPEST), 10)
    return NonlinearParameter(name, scan, lambda z, span, _: np.exp(z) / span.width)


def width(name: str) -> NonlinearParameter:
    """The width of a bump."""
    scan = np.linspace(-np.log(SHARPEST), np.log(2), 10)
    return NonlinearParameter(name, scan, lambda z, span, _: np.exp(z) * span.width)


def _position(z: np.ndarray, span: ArgumentRange, _: Sequence[np.ndarray]) -> np.ndarray:
    return span.low + z * span.width


def centre(name: str) -> NonlinearParameter:
    """The position of a step or a bump, which may lie a little outside the range."""
    return NonlinearParameter(name, np.linspace(-0.3, 1.3, 21), _position)


def breakpoint_at(name: str, points: int = 49) -> NonlinearParameter:
    """A position inside the range."""
    return NonlinearParameter(name, np.linspace(EDGE, 1 - EDGE, points), _position)


def next_breakpoint(name: str, points: int) -> NonlinearParameter:
    """A position inside the range and above the parameter before it; NaN otherwise."""

    def value(z: np.ndarray, span: ArgumentRange, earlier: Sequence[np.ndarray]) -> np.ndarray:
        position = span.low + z * span.width
        return np.where(position > earlier[-1] + EDGE * span.width, position, np.nan)

    return NonlinearParameter(name, np.linspace(EDGE, 1 - EDGE, points), value)


def threshold(name: str) -> NonlinearParameter:
    """A magnitude that the argument reaches."""
    return NonlinearParameter(name, np.linspace(EDGE, 1 - EDGE, 33), lambda z, span, _: z * span.size)


def shift(name: str, *, pole_above: bool = False) -> NonlinearParameter:
    """The b that puts the zero of b + u below the range, or that of b - u above it."""
    scan = np.linspace(-np.log(10 * SHARPEST), np.log(SHARPEST), 24)
    return NonlinearParameter(
        name, scan, lambda z, span, _: (span.high if pole_above else -span.low) + span.width * np.exp(z)
    )


def exponent(name: str, lowest: float, highest: float, points: int = 24) -> NonlinearParameter:
    """A power between two bounds."""
    scan = np.linspace(np.arcsinh(lowest), np.arcsinh(highest), points)
    return NonlinearParameter(name, scan, lambda z, *_: np.sinh(z))


def frequency(name: str) -> NonlinearParameter:
    """A wavenumber, from a fraction of a wave over the range to as many as the evidence can resolve."""
    return NonlinearParameter(
        name,
        np.linspace(0.1, 1, 64),  # squared below, to be denser among long waves
        lambda z, span, _: z**2 * WAVE_PER_OBSERVATION * span.observations / span.width,
    )


def phase(name: str) -> NonlinearParameter:
    """The phase that follows a frequency, within +-pi/2 since the amplitude carries the sign.

    It is searched at the middle of the range, where it depends least on the frequency.
    """

    def value(z: np.ndarray, span: ArgumentRange, earlier: Sequence[np.ndarray]) -> np.ndarray:
        return (z - earlier[-1] * (span.low + span.high) / 2 + np.pi / 2) % np.pi - np.pi / 2

    return NonlinearParameter(name, np.linspace(0.1, 0.1 + np.pi, 6, endpoint=False), value, unbounded=True)
