"""A built-in law of a series: for each equation a sum of terms, as a fit takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import root

from symid.series.record import Series
from symid.series.terms import FREQUENCY, Span, Term

# Near the root of the rounding error, the best for a forward difference.
DIFFERENCE_STEP = 1e-7
# In one step, a parameter moves by at most so many spacings of its scan.
TRUSTED_SPACINGS = 1.5


class Summand(NamedTuple):
    """A term with its coefficient, and the search coordinates of its parameters."""

    term: Term
    coefficient: float
    coordinates: tuple[float, ...] = ()

    @property
    def key(self) -> tuple:
        """What tells it from a summand that a fit could not turn it into."""
        is_drive = FREQUENCY in self.term.parameters
        return self.term, round(self.coordinates[0] / (2 * np.pi)) if is_drive else 0


Equation = tuple[Summand, ...]


def size_of(equation: Equation) -> int:
    """The number of its constants."""
    return sum(1 + len(summand.coordinates) for summand in equation)


def term_values(
    term: Term, arguments: np.ndarray, coordinates: Sequence, spans: Sequence[Span]
) -> np.ndarray:
    """A term at `Series.arguments`. Its coordinates broadcast against each of those."""
    parameters = term.shape.values(coordinates, spans[term.places[0]]) if term.shape else ()
    return term.value(np, arguments, parameters) + 0 * arguments[0]


def with_tangents(term: Term, arguments: np.ndarray, points: np.ndarray, spans: Sequence[Span]) -> np.ndarray:
    """(points, 1 + p, steps, stages): a term at coordinates (points, p), and its slopes by each of them."""
    count = points.shape[1]
    moved = points[:, None] + DIFFERENCE_STEP * np.eye(count + 1, count, -1)
    values = term_values(term, arguments, list(np.moveaxis(moved, -1, 0)[..., None, None]), spans)
    if not count:
        return values[None, None]
    values[:, 1:] = (values[:, 1:] - values[:, :1]) / DIFFERENCE_STEP
    return values


@dataclass(frozen=True, eq=False)
class SumOfTerms:
    """Its constants are each summand's coefficient and coordinates, in order. There are `size` states."""

    equations: tuple[Equation, ...]
    spans: Sequence[Span]
    size: int

    @staticmethod
    def nothing(series: Series, spans: Sequence[Span]) -> "SumOfTerms":
        """The law whose right sides are zero."""
        return SumOfTerms(((),) * len(series.orders), spans, len(series.states))

    def __iter__(self) -> Iterator[tuple[int, Summand]]:
        return ((place, summand) for place, equation in enumerate(self.equations) for summand in equation)

    @cached_property
    def key(self) -> tuple[frozenset, ...]:
        return tuple(frozenset(summand.key for summand in equation) for equation in self.equations)

    @cached_property
    def values(self) -> np.ndarray:
        return np.array([value for _, s in self for value in (s.coefficient, *s.coordinates)])

    @cached_property
    def owners(self) -> np.ndarray:
        """The equation of each constant."""
        return np.array([place for place, s in self for _ in range(1 + len(s.coordinates))], int)

    def at(self, values: np.ndarray) -> "SumOfTerms":
        numbers = iter(values.tolist())
        equations = [
            tuple(
                Summand(s.term, next(numbers), tuple(next(numbers) for _ in s.coordinates)) for s in equation
            )
            for equation in self.equations
        ]
        return SumOfTerms(tuple(equations), self.spans, self.size)

    def rebased(self, spans: Sequence[Span]) -> "SumOfTerms":
        """The same law, in the search coordinates of other spans."""

        def moved(summand: Summand) -> Summand:
            if not (summand.coordinates and (shape := summand.term.shape)):
                return summand
            old, new = (some[summand.term.places[0]] for some in (self.spans, spans))
            wanted = np.array(shape.values(summand.coordinates, old))
            solution = root(lambda z: shape.values(z, new) - wanted, summand.coordinates)
            return summand._replace(coordinates=tuple(solution.x.tolist()))

        return SumOfTerms(tuple(tuple(map(moved, equation)) for equation in self.equations), spans, self.size)

    def replaced(self, place: int, equation: Equation) -> "SumOfTerms":
        equations = (*self.equations[:place], equation, *self.equations[place + 1 :])
        return SumOfTerms(equations, self.spans, self.size)

    def linearised(self, arguments: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        shape, states = arguments.shape[1:], np.arange(self.size)
        sizes = np.array([span.size for span in self.spans[: self.size]])[:, None, None]
        steps = DIFFERENCE_STEP * (abs(arguments[: self.size]) + np.sqrt(DIFFERENCE_STEP) * sizes)
        moved = np.repeat(arguments[:, None], self.size + 1, axis=1)
        moved[states, states + 1] += steps
        rates = np.zeros((len(self.equations), self.size + 1, *shape))
        by_constant, column = np.zeros((len(self.equations), len(values), *shape)), 0
        for place, (term, coefficient, coordinates) in self.at(values):
            stack = term_values(term, moved, coordinates, self.spans)
            rates[place] += coefficient * stack
            by_constant[place, column] = stack[0]
            if coordinates:
                tangents = with_tangents(term, arguments, np.array([coordinates]), self.spans)[0, 1:]
                by_constant[place, column + 1 : column + 1 + len(coordinates)] = coefficient * tangents
            column += 1 + len(coordinates)
        return rates[:, 0], (rates[:, 1:] - rates[:, :1]) / steps, by_constant

    @cached_property
    def _limits(self) -> np.ndarray:
        """(3, constants): the longest step, the lowest value and the highest."""
        rows = [
            (TRUSTED_SPACINGS * p.spacing, *p.limits) if p else (np.inf, -np.inf, np.inf)
            for _, summand in self
            for p in (None, *summand.term.parameters)
        ]
        return np.reshape(rows, (-1, 3)).T

    def trusted(self, values: np.ndarray, step: np.ndarray) -> np.ndarray:
        reach, low, high = self._limits
        return np.clip(np.clip(step, low - values, high - values), -reach, reach)
