"""The columns of one problem, and what each means.

A curve has a column for each low power of its arguments, evaluated in the exact way, and one for each
spline. Terms that overlap share a column. It belongs to the first in this order: constants, curves of
one argument, curves of two; curves without derivatives before those with; then by name.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy
from natsort import natsort_keygen

from symid.ansatz.leaves import Leaf, leaves_in
from symid.ansatz.terms import Part, Problem, Term
from symid.assembly.lowering import Feature, Piece, lower
from symid.assembly.plan import Demand
from symid.assembly.survey import Survey
from symid.regression.bases import PENALTY_ORDER, LineBasis, SplineBasis

# Knots closer than this many noise deviations would ask for detail that the noise has blurred away.
KNOT_SPACING_PER_NOISE = 2.0
# Forty cubic pieces follow a smooth curve to 1e-5 and a kink to 0.3%. A surface gets fewer along each
# argument.
MIN_INTERVALS, MAX_INTERVALS, SURFACE_INTERVALS = 3, 40, 6
# All splines of a problem share this many columns, and take no more than one for every few rows.
SPLINE_COLUMNS, ROWS_PER_SPLINE_COLUMN = 400, 5
# A kernel's knots are sinh-spaced, ten times closer at lag zero than at its reach, since its width is
# unknown.
KERNEL_INTERVALS, KERNEL_STRETCH = (32, 12), 3.0
# Under noise, knots stop one deviation beyond all but this share of the denoised values.
TAIL_SHARE = 1e-3
# Knots crowd with the square root of the data's density, which is taken in so many bins and within these
# limits.
DENSITY_BINS, DENSITY_RANGE = 24, (0.1, 4.0)
# Rounding a noisy value to a sixteenth of the noise changes nothing, and lets the basis be looked up in a
# table.
LEVELS_PER_NOISE, MAX_LEVELS = 16, 8192
# Mixed powers past cubic are left to the splines.
SURFACE_DEGREE = 3

Exponents = tuple[int, ...]
_natural = natsort_keygen()


class Atom(NamedTuple):
    """A constant, or one power of a curve. Its column times `scale` is the term with coefficient 1."""

    term: int
    exponents: Exponents
    column: int
    scale: float


@dataclass(frozen=True)
class Curve:
    """A curve's parameters: its `powers` below the penalty's order, then spline modes from smooth to rough.

    `blur` is the noise of each argument. A power that vanishes under an outer derivative has scale 0.
    """

    basis: SplineBasis
    blur: tuple[float, ...]
    start: int
    powers: tuple[Atom, ...]

    @property
    def _modes(self) -> tuple[np.ndarray, np.ndarray]:
        vectors, roughness = self.basis.modes
        keep = roughness > 0 if self.powers else roughness >= 0
        return vectors[:, keep], roughness[keep]

    @property
    def roughness(self) -> np.ndarray:
        return np.concatenate([np.zeros(len(self.powers)), self._modes[1]])

    def columns(self, size: int) -> np.ndarray:
        """(size, parameters): the combination of columns that each parameter stands for."""
        matrix = np.zeros((size, len(self.roughness)))
        for index, power in enumerate(self.powers):
            matrix[power.column, index] = power.scale
        matrix[self.start : self.start + self.basis.size, len(self.powers) :] = self._modes[0]
        return matrix

    def law(self, arguments: list[np.ndarray]) -> np.ndarray:
        """(points, parameters): the function of the true arguments that each parameter stands for."""
        splines = self.basis.blurred(arguments, self.blur) @ self._modes[0]
        return np.column_stack([*(monomial(arguments, power.exponents) for power in self.powers), splines])


@dataclass(frozen=True)
class _KernelSpline:
    line: LineBasis
    index: int

    def __call__(self, lags: np.ndarray) -> np.ndarray:
        return self.line(lags)[:, self.index]


def monomial(arguments: list[np.ndarray], exponents: Exponents) -> np.ndarray:
    return np.prod([argument**power for argument, power in zip(arguments, exponents, strict=True)], axis=0)


def _exponents(term: Term) -> list[Exponents]:
    if term.parts[0].kernel:
        return []
    if term.arity < 2:
        return [(power,) for power in range(term.degree + 1)] if term.arity else [()]
    every = product(range(SURFACE_DEGREE + 1), repeat=term.arity)
    return sorted((e for e in every if sum(e) <= SURFACE_DEGREE or max(e) < PENALTY_ORDER), key=sum)


@cache
def power_parts(parts: tuple[Part, ...], exponents: Exponents) -> tuple[Part, ...]:
    """The parts with the monomial in the unknown's place."""
    return tuple(
        Part(part.field, part.outer, part.factor * sympy.Mul(*map(sympy.Pow, part.arguments, exponents)))
        for part in parts
    )


def _lhs_parts(lhs: Leaf) -> tuple[Part, ...]:
    return (Part(lhs.field, (0,) * len(lhs.orders), lhs),)


def demand_of(
    problems: Iterable[Problem], axes: tuple[str, ...], windows: bool, accuracy: int | None
) -> Demand:
    pieces: list[Piece] = []
    kernels, varying = set(), set()
    for problem in problems:
        pieces += [*lower(problem.known), *(piece for lhs in problem.lhs for piece in lower(_lhs_parts(lhs)))]
        for term in problem.terms:
            pieces += lower(term.parts)
            kernels |= {axes.index(lag.name) for part in term.parts if part.kernel for lag in part.arguments}
            arguments = [argument for part in term.parts if not part.kernel for argument in part.arguments]
            varying |= {axes.index(s.name) for a in arguments for s in a.free_symbols if s.name in axes}
        # A map's states may change completely from one step or site to the next, so windows would average
        # them away.
        windows = windows and all(any(lhs.orders) for lhs in problem.lhs)
    return Demand(tuple(pieces), frozenset(kernels), frozenset(varying), windows, accuracy)


def _for_noise(truth: np.ndarray, blur: float, most: int) -> LineBasis:
    """Knots for a noisy argument: closer where the data is dense, and none in its far tails."""
    low, high = np.quantile(truth, [TAIL_SHARE, 1 - TAIL_SHARE]) + np.array([-blur, blur])
    counts, edges = np.histogram(truth, DENSITY_BINS, (low, high))
    density = np.convolve(np.pad(counts / counts.mean(), 1, "edge"), [0.25, 0.5, 0.25], "valid")
    knots = np.append(0, np.cumsum(np.sqrt(np.clip(density, *DENSITY_RANGE)) * np.diff(edges))) / (
        KNOT_SPACING_PER_NOISE * blur
    )
    intervals = int(np.clip(knots[-1], MIN_INTERVALS, most))
    breaks = np.interp(np.linspace(0, knots[-1], intervals + 1), knots, edges)
    return LineBasis(tuple(breaks.tolist()), levels=int(LEVELS_PER_NOISE * (high - low) / blur) + 2)


def _precedence(term: Term) -> tuple:
    derived = any(
        any(p.outer) or any(any(leaf.orders) for leaf in leaves_in(*p.arguments)) for p in term.parts
    )
    return term.outside, term.transforms_lhs, term.arity, derived, _natural(term.name)


class Layout:
    """Features in column order, with the atoms and curves that they serve."""

    def __init__(self, problem: Problem, survey: Survey) -> None:
        self.problem = problem
        self.terms = sorted(problem.terms, key=_precedence)
        self.weights = {field: 1 / (survey.spread(field) or 1.0) for field in problem.fields}
        self.features: list[Feature] = []
        self.size = 0
        self._columns: dict[tuple[Piece, ...], int] = {}
        self.lhs = [self._column(lower(_lhs_parts(lhs)))[0] for lhs in problem.lhs]
        self._taken = set(self.lhs)
        self.atoms: list[Atom] = []
        self.curves: dict[int, Curve] = {}
        self._splines: dict[Feature, int] = {}
        self._lines: dict[tuple, LineBasis] = {}
        curves = [term for term in self.terms if term.arity]
        fitted = max(1, sum(not term.outside for term in curves))
        self._intervals = min(
            SPLINE_COLUMNS // max(1, len(curves)), survey.rows // ROWS_PER_SPLINE_COLUMN // fitted
        )
        known = self._column(lower(problem.known))
        ones = [Part(lhs.field, (0,) * len(lhs.orders), sympy.S.One) for lhs in problem.lhs]
        self.constants = [self._column(lower((part,)))[0] for part in ones]
        for index, term in enumerate(self.terms):
            self._add_term(index, term, survey)
        self.fixed = np.zeros(self.size)
        self.fixed[self.lhs] = 1
        self.fixed[known[0]] -= known[1]

    def _append(self, feature: Feature) -> int:
        self.features.append(feature)
        self.size += feature.width
        return self.size - feature.width

    def _column(self, pieces: tuple[Piece, ...]) -> tuple[int, float]:
        if not pieces:
            return 0, 0.0
        scale = pieces[0].weight.real or pieces[0].weight.imag
        unit = tuple(piece._replace(weight=piece.weight / scale) for piece in pieces)
        if unit not in self._columns:
            self._columns[unit] = self._append(Feature(unit))
        return self._columns[unit], scale

    def _add_term(self, index: int, term: Term, survey: Survey) -> None:
        powers = [Atom(index, e, *self._column(lower(power_parts(term.parts, e)))) for e in _exponents(term)]
        for atom in powers:
            if atom.scale and atom.column not in self._taken:
                self._taken.add(atom.column)
                self.atoms.append(atom)
        if term.parts[0].kernel:
            self.curves[index] = self._kernel(term, survey)
        elif term.arity:
            blur = tuple(self._blur(term, place, survey) for place in range(term.arity))
            basis = SplineBasis(tuple(self._line(term, place, std, survey) for place, std in enumerate(blur)))
            feature = Feature(lower(term.parts), basis)
            if feature not in self._splines:
                self._splines[feature] = self._append(feature)
            low_powers = tuple(atom for atom in powers if max(atom.exponents) < PENALTY_ORDER)
            self.curves[index] = Curve(basis, blur, self._splines[feature], low_powers)

    @staticmethod
    def _blur(term: Term, place: int, survey: Survey) -> float:
        argument = term.parts[0].arguments[place]
        is_raw = not all(piece.integrand.smooth for piece in lower(term.parts))
        return survey.noise_std(argument.field) if isinstance(argument, Leaf) and is_raw else 0.0

    def _line(self, term: Term, place: int, blur: float, survey: Survey) -> LineBasis:
        arguments = tuple(part.arguments[place] for part in term.parts)
        most = max(
            min(self._intervals, MAX_INTERVALS if term.arity == 1 else SURFACE_INTERVALS), MIN_INTERVALS
        )
        if (arguments, blur, most) not in self._lines:
            extents = [survey.extent(piece.integrand.arguments[place]) for piece in lower(term.parts)]
            low, high = min(extent[0] for extent in extents), max(extent[1] for extent in extents)
            is_noisy = 0 < high - low < blur * MAX_LEVELS / LEVELS_PER_NOISE
            self._lines[arguments, blur, most] = (
                _for_noise(np.concatenate(list(map(survey.sample, arguments))), blur, most)
                if is_noisy
                else LineBasis.even(low, high, most)
            )
        return self._lines[arguments, blur, most]

    def _kernel(self, term: Term, survey: Survey) -> Curve:
        names = survey.blocks[0].block.grid.names
        stretched = np.sinh(KERNEL_STRETCH * np.linspace(-1, 1, KERNEL_INTERVALS[term.arity - 1] + 1))
        axes = [names.index(lag.name) for lag in term.parts[0].arguments]
        reaches = [max(plan.axes[a].kernel_reach * plan.axes[a].step for plan in survey.plans) for a in axes]
        lines = tuple(LineBasis(tuple((reach * stretched / stretched[-1]).tolist())) for reach in reaches)
        start = self.size
        for indices in product(*[range(line.size) for line in lines]):
            pieces = []
            for part in term.parts:
                kernels = {
                    names.index(lag.name): _KernelSpline(line, index)
                    for lag, line, index in zip(part.arguments, lines, indices, strict=True)
                }
                for piece in lower((replace(part, arguments=(), kernel=False),)):
                    steps = tuple(step._replace(kernel=kernels.get(a)) for a, step in enumerate(piece.steps))
                    pieces.append(piece._replace(steps=steps))
            self._append(Feature(tuple(pieces)))
        return Curve(SplineBasis(lines), (0.0,) * len(lines), start, ())

    def pieces_of(self, column: int) -> tuple[Piece, ...]:
        """The pieces of a column that is no spline; none for one that is."""
        return next((pieces for pieces, index in self._columns.items() if index == column), ())
