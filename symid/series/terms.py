"""The terms of the built-in laws of a series: a product of powers, times at most one shape.

A shape is written once, with the functions of a module `m`: numpy evaluates it, and sympy prints it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import combinations, combinations_with_replacement, permutations, product
from typing import Any, NamedTuple

import numpy as np

from symid.inference.choices import CHANCE_MARGIN, COMMON_DEGREE, COST_PER_ORDER, FEW
from symid.series.record import Series

# The highest power of a variable in its own equation.
HIGHEST_POWER = 5
# What each constant inside a shape costs, and what makes a shape rarer than the others of its step.
PARAMETER_COST, RARE = 9.0, 3.0
# Noise takes a concentration below zero, by up to this share of its largest value.
UNDERSHOOT = 0.05


class Step(IntEnum):
    """The steps by which the search widens. The value is what a term of that step costs beyond a constant."""

    POLYNOMIAL = 0
    QUOTIENT = 5
    FUNCTION = 7
    DRIVE = 8


class Span(NamedTuple):
    """The range of an argument. Time also has the `frequencies` that a drive may have."""

    low: float
    high: float
    frequencies: Sequence[float] = ()

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def width(self) -> float:
        return self.high - self.low


class Parameter(NamedTuple):
    """A constant inside a shape, searched for in a coordinate that is free of units.

    `scan` is evenly spaced, so that a step of its `spacing` changes the shape by little. Beyond its
    `limits` the shape is a power or a jump.
    """

    name: str
    scan: Callable[[Span], np.ndarray]
    spacing: float
    value: Callable[[Any, Span], Any]
    limits: tuple[float, float] = (-np.inf, np.inf)


def _scanned(name: str, low: float, high: float, count: int, value: Callable[[Any, Span], Any]) -> Parameter:
    spacing = (high - low) / (count - 1)
    limits = low - 2 * spacing, high + 2 * spacing
    return Parameter(name, lambda _: np.linspace(low, high, count), spacing, value, limits)


HALF_SATURATION = _scanned("K", -5, 1.5, 11, lambda z, span: span.size * np.exp(z))
THRESHOLD = _scanned("K", -2.5, 0, 8, HALF_SATURATION.value)
HILL_EXPONENT = _scanned("n", 0.4, 2.2, 4, lambda z, _: np.exp(z))
EXPONENT = _scanned("n", -2.25, 3.25, 12, lambda z, _: z)
GROWTH = _scanned("k", -3.3, 3.3, 12, lambda z, span: np.sinh(z) / span.width)
STEEPNESS = _scanned("k", -0.3, 3.3, 6, lambda z, span: np.exp(z) / span.width)
# From one side of the range to the other, and beyond each as far as the sigmoid still bends.
CENTRE = _scanned("m", -1, 1, 10, lambda z, _: z)
WAVENUMBER = _scanned("k", 1.5, 18, 12, lambda z, span: z / span.width)
# In radians over the record. A transient shifts a peak by up to half the resolution, which is 2π.
FREQUENCY_SPACING = 1.5


def _around_peaks(span: Span) -> np.ndarray:
    places = np.rint(np.multiply(span.frequencies, span.width / FREQUENCY_SPACING))[:, None] + np.arange(
        -2, 3
    )
    return FREQUENCY_SPACING * np.unique(places[places > 1])


FREQUENCY = Parameter("w", _around_peaks, FREQUENCY_SPACING, WAVENUMBER.value, (np.pi, np.inf))
# It is searched for in the middle of the range, where it depends least on the frequency.
PHASE = Parameter("phi", lambda _: np.arange(4) * np.pi / 4, np.pi / 4, lambda z, _: z)


def _is_positive(span: Span) -> bool:
    return span.low > 0


def _is_hardly_negative(span: Span) -> bool:
    return span.low > -UNDERSHOOT * span.high


@dataclass(frozen=True, eq=False)
class Shape:
    """`formula(m, *arguments, *parameters)`, if it `admits` the span of the first argument.

    It is multiplied by products of the variables, up to the `degree`.
    """

    step: Step
    formula: Callable[..., Any]
    parameters: tuple[Parameter, ...] = ()
    admits: Callable[[Span], bool] = lambda _: True
    surcharge: float = 0.0
    degree: int = 1

    def values(self, coordinates: Sequence[Any], span: Span) -> list[Any]:
        """The parameters, in the data's units."""
        values = [p.value(z, span) for p, z in zip(self.parameters, coordinates, strict=True)]
        middle = (span.low + span.high) / 2
        if PHASE in self.parameters:
            values[1] = values[1] - values[0] * middle
        if CENTRE in self.parameters:
            values[1] = middle + values[1] * (span.width / 2 + 2 / values[0])
        return values


def _sinusoid(m: Any, z: Any, frequency: Any, phase: Any) -> Any:
    return m.sin(frequency * z + phase)


def _quotient(formula: Callable[..., Any], *parameters: Parameter, surcharge: float = 0.0) -> Shape:
    return Shape(Step.QUOTIENT, formula, parameters, _is_hardly_negative, surcharge)


OF_VARIABLES = (
    Shape(Step.QUOTIENT, lambda m, z: 1 / z, admits=lambda span: span.low * span.high > 0, degree=2),
    _quotient(lambda m, z, K: z / (K + z), HALF_SATURATION, surcharge=-COST_PER_ORDER),
    _quotient(lambda m, z, K: 1 / (K + z), HALF_SATURATION),
    Shape(Step.QUOTIENT, lambda m, z, K: z**2 / (K**2 + z**2), (HALF_SATURATION,)),
    Shape(Step.QUOTIENT, lambda m, z, K: 1 / (K**2 + z**2), (HALF_SATURATION,), surcharge=COST_PER_ORDER / 2),
    Shape(Step.QUOTIENT, lambda m, z, K: z / (K**2 + z**2), (HALF_SATURATION,), surcharge=COST_PER_ORDER),
    _quotient(lambda m, z, K, n: (abs(z) / K) ** n / (1 + (abs(z) / K) ** n), THRESHOLD, HILL_EXPONENT),
    _quotient(lambda m, z, K, n: 1 / (1 + (abs(z) / K) ** n), THRESHOLD, HILL_EXPONENT),
    Shape(Step.FUNCTION, lambda m, z: m.sin(z), surcharge=-RARE),
    Shape(Step.FUNCTION, lambda m, z: m.cos(z), surcharge=-COST_PER_ORDER),
    Shape(Step.FUNCTION, lambda m, z: m.log(z), admits=_is_positive),
    Shape(Step.FUNCTION, lambda m, z: m.sqrt(abs(z)), admits=_is_hardly_negative, surcharge=RARE),
    Shape(Step.FUNCTION, lambda m, z: z * abs(z), admits=lambda span: span.low < 0 < span.high, degree=0),
    Shape(Step.FUNCTION, lambda m, z: m.sin(z) * m.cos(z), surcharge=RARE),
    Shape(Step.FUNCTION, lambda m, z, k: m.exp(k * z), (GROWTH,), surcharge=-COST_PER_ORDER),
    Shape(Step.FUNCTION, lambda m, z, n: z**n, (EXPONENT,), _is_positive),
    Shape(Step.FUNCTION, lambda m, z, k: m.tanh(k * z), (STEEPNESS,), surcharge=RARE, degree=0),
    Shape(Step.FUNCTION, lambda m, z, k, c: 1 / (1 + m.exp(k * (c - z))), (STEEPNESS, CENTRE)),
    Shape(Step.FUNCTION, lambda m, z, k, c: 1 / (1 + m.exp(k * (z - c))), (STEEPNESS, CENTRE)),
    Shape(Step.FUNCTION, lambda m, z, k: m.sin(k * z), (WAVENUMBER,), surcharge=RARE, degree=0),
    Shape(Step.FUNCTION, _sinusoid, (WAVENUMBER, PHASE), surcharge=RARE, degree=0),
)
# The angles of a sphere, of coupled oscillators and of polar coordinates enter in these ways.
OF_ORDERED_PAIRS = tuple(
    Shape(Step.FUNCTION, formula, admits=admits, surcharge=RARE, degree=0)
    for formula, admits in (
        (lambda m, y, z: m.sin(y) * m.cos(z), lambda _: True),
        (lambda m, y, z: m.sin(z) / y, _is_positive),
        (lambda m, y, z: m.cos(z) / y, _is_positive),
    )
)
OF_PAIRS = tuple(
    Shape(Step.FUNCTION, formula, surcharge=RARE, degree=0)
    for formula in (
        lambda m, y, z: m.sin(y) * m.sin(z),
        lambda m, y, z: m.cos(y) * m.cos(z),
        lambda m, y, z: m.sin(y - z),
    )
)
OF_TIME = (
    Shape(Step.DRIVE, lambda m, t, w: m.cos(w * t), (FREQUENCY,)),
    Shape(Step.DRIVE, lambda m, t, w: m.sin(w * t), (FREQUENCY,)),
    Shape(Step.DRIVE, _sinusoid, (FREQUENCY, PHASE)),
    Shape(Step.FUNCTION, lambda m, t: t, surcharge=2 * RARE),
    Shape(Step.FUNCTION, lambda m, t, k: m.exp(k * t), (GROWTH,), surcharge=2 * RARE),
)


class Term(NamedTuple):
    """The product of the arguments at the places `factors`, times a `shape` of those at `places`."""

    factors: tuple[int, ...]
    shape: Shape | None = None
    places: tuple[int, ...] = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.shape.parameters if self.shape else ()

    @property
    def step(self) -> Step:
        return self.shape.step if self.shape else Step.POLYNOMIAL

    def value(self, m: Any, arguments: Sequence[Any] | np.ndarray, parameters: Sequence[Any] = ()) -> Any:
        value = self.shape.formula(m, *(arguments[p] for p in self.places), *parameters) if self.shape else 1
        for place in self.factors:
            value = value * arguments[place]
        return value


@dataclass(frozen=True, eq=False)
class TermLibrary:
    """The terms that a series admits, with their prior. Its arguments are those of `Series.arguments`."""

    series: Series

    @cached_property
    def spans(self) -> list[Span]:
        return [Span(row.min(), row.max()) for row in self.series.arguments(self.series.pilot[1])]

    @cached_property
    def _levels(self) -> list[float]:
        """How many values each state and input takes. A switch has two, so its square is nothing new."""
        return [np.inf] * len(self.series.states) + [len(np.unique(row)) for row in self.series.inputs.T]

    def _products(self, degree: int) -> Iterator[tuple[int, ...]]:
        for count in range(degree + 1):
            for factors in combinations_with_replacement(range(len(self._levels)), count):
                if all(factors.count(place) < self._levels[place] for place in factors):
                    yield factors

    def polynomials(self, equation: int) -> list[Term]:
        """All products up to cubic, and higher powers of the equation's own variable."""
        higher = [(equation,) * power for power in range(COMMON_DEGREE + 1, HIGHEST_POWER + 1)]
        return list(map(Term, [*self._products(COMMON_DEGREE), *higher]))

    @cached_property
    def shaped(self) -> list[Term]:
        """The terms of the wider steps."""
        places = [place for place, count in enumerate(self._levels) if count > FEW]
        uses: list[tuple[Shape, tuple[int, ...]]] = [
            *product(OF_VARIABLES, combinations(places, 1)),
            *product(OF_PAIRS, combinations(places, 2)),
            *product(OF_ORDERED_PAIRS, permutations(places, 2)),
            *product(OF_TIME, [(len(self._levels),)]),
        ]
        return [
            Term(factors, shape, at)
            for shape, at in uses
            if shape.admits(self.spans[at[0]])
            for factors in self._products(shape.degree)
            # Times its own argument, a quotient is mostly another of the list.
            if shape.step != Step.QUOTIENT or at[0] not in factors or shape is OF_VARIABLES[1]
        ]

    @cached_property
    def least_cost(self) -> float:
        """That of a constant: the largest gain that chance gives any of the products, and a margin."""
        return 2 * np.log(len(list(self._products(COMMON_DEGREE)))) + CHANCE_MARGIN

    def cost(self, equation: int, term: Term) -> float:
        """-2 ln of the prior probability of a term. Most terms hold their equation's own variable."""
        own_states = {p for p, (variable, _) in enumerate(self.series.states) if variable == equation}
        is_foreign = len(term.factors) + len(term.places) > 1 and not own_states & {
            *term.factors,
            *term.places,
        }
        cost = self.least_cost + COST_PER_ORDER * (len(term.factors) + is_foreign)
        if term.shape:
            cost += term.step + term.shape.surcharge + PARAMETER_COST * len(term.parameters)
            cost += COST_PER_ORDER * len(term.factors)
        return cost
