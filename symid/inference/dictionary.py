"""A library of terms as columns: which there are, and which unknown owns each.

A curve has a column for each low power of its arguments, and one for each spline. Terms that overlap share a
column. It belongs to the first in this order: constants, curves of one argument, curves of two; curves
without derivatives before those with; then by name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy
from natsort import natsort_keygen

from symid.inference.choices import COMMON_DEGREE
from symid.operators.splines import PENALTY_ORDER, LineBasis, SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.flux_form import Feature, Piece, centred, convolved, lower, lower_lhs
from symid.symbolic.library import Library, Part, Term
from symid.symbolic.origins import about, level_name, movable_names, taylor_series

Exponents = tuple[int, ...]
# By the name of a field or coordinate. Those that are absent are zero.
Origins = Mapping[str, float]


_natural = natsort_keygen()


class Atom(NamedTuple):
    """A constant, or one power of a curve. Its column times `scale` is the term with coefficient 1."""

    term: int
    exponents: Exponents
    column: int
    scale: float


class Summand(NamedTuple):
    """Of an atom about other origins: a column, times `scale` and these powers of their shifts."""

    powers: Exponents
    column: int
    scale: float


class Knots(NamedTuple):
    """The splines of a curve, and the standard deviation `blur` of the noise in each of its arguments."""

    basis: SplineBasis
    blur: tuple[float, ...]


@dataclass(frozen=True)
class CurveBasis:
    """A curve's parameters: its `powers` below the penalty's order, then spline modes from smooth to rough.

    The splines' columns begin at `start`. A power that vanishes under an outer derivative has scale 0.
    The powers are those of the arguments less their `centres`.
    """

    basis: SplineBasis
    blur: tuple[float, ...]
    start: int
    powers: tuple[Atom, ...]
    centres: tuple[float, ...] = ()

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

    def functions(self, arguments: list[np.ndarray]) -> np.ndarray:
        """(points, parameters): the function of the true arguments that each parameter stands for."""
        splines = self.basis.blurred(arguments, self.blur) @ self._modes[0]
        powers = [monomial(arguments, power.exponents, self.centres) for power in self.powers]
        return np.column_stack([*powers, splines])


def monomial(arguments: list[np.ndarray], exponents: Exponents, origins: tuple[float, ...]) -> np.ndarray:
    return np.prod([(a - o) ** n for a, n, o in zip(arguments, exponents, origins, strict=True)], axis=0)


@dataclass(frozen=True)
class _KernelSpline:
    line: LineBasis
    index: int

    def __call__(self, lags: np.ndarray) -> np.ndarray:
        return self.line(lags)[:, self.index]


def _exponents(term: Term) -> list[Exponents]:
    if term.parts[0].kernel:
        return []
    if term.arity < 2:
        return [(power,) for power in range(term.degree + 1)] if term.arity else [()]
    grid = product(range(COMMON_DEGREE + 1), repeat=term.arity)
    return sorted((e for e in grid if sum(e) <= COMMON_DEGREE or max(e) < PENALTY_ORDER), key=sum)


@cache
def power_parts(parts: tuple[Part, ...], exponents: Exponents) -> tuple[Part, ...]:
    """The parts with the monomial in the unknown's place."""
    return tuple(
        Part(part.field, part.outer, part.factor * sympy.Mul(*map(sympy.Pow, part.arguments, exponents)))
        for part in parts
    )


def _normalised(pieces: tuple[Piece, ...]) -> tuple[float, tuple[Piece, ...]]:
    """A scale and the pieces over it, rounded so that multiples of one column are equal as keys."""
    scale = pieces[0].weight.real or pieces[0].weight.imag
    return scale, tuple(piece._replace(weight=complex(f"{piece.weight / scale:.12g}")) for piece in pieces)


def _precedence(term: Term) -> tuple:
    derived = any(
        any(p.outer) or any(any(d.orders) for d in derivatives_in(*p.arguments)) for p in term.parts
    )
    return term.instrument_only, term.transforms_lhs, term.arity, derived, _natural(term.name)


class Dictionary:
    """Features in column order, with the atoms and curves that they serve.

    The source of evidence chooses each curve's `knots_for` its data, and says which terms it `resolves`.
    It gives a level to each real field, and to a coordinate that is far from zero. Where that level is not
    zero, it is the centre of the powers in the columns.

    Attributes:
        terms: The library's terms, in the order of ownership.
        is_selectable: For each term, whether a law may have it. The others are only instruments.
        lhs, constants: For each equation, the column of its left side, and that of the number 1.
        fixed: The coefficients of the left sides and the known terms.
    """

    def __init__(
        self,
        library: Library,
        knots_for: Callable[[Term], Knots],
        resolves: Callable[[Term], bool],
        levels: Origins,
    ) -> None:
        self.library, self.names = library, tuple(levels)
        self.centres = {name: level for name, level in levels.items() if level}
        self._series: dict[int, list[Summand]] = {}
        self.terms = sorted(library.terms, key=_precedence)
        self.is_selectable = [not term.instrument_only and resolves(term) for term in self.terms]
        self.features: list[Feature] = []
        self.size = 0
        self._columns: dict[tuple[Piece, ...], int] = {}
        self.lhs = [self._column(lower_lhs(lhs))[0] for lhs in library.lhs]
        self._taken = set(self.lhs)
        self.atoms: list[Atom] = []
        self.curves: dict[int, CurveBasis] = {}
        self._splines: dict[Feature, int] = {}
        known = self._column(lower(library.known))
        ones = [Part(lhs.field, (0,) * len(lhs.orders), sympy.S.One) for lhs in library.lhs]
        self.constants = [self._column(lower((part,)))[0] for part in ones]
        for index, term in enumerate(self.terms):
            powers = self._add_powers(index, term)
            if term.parts[0].kernel:
                self.curves[index] = self._kernel(term, knots_for(term))
            elif term.arity:
                self.curves[index] = self._curve(index, knots_for(term), powers)
        self.fixed = np.zeros(self.size)
        self.fixed[self.lhs] = 1
        self.fixed[known[0]] -= known[1]
        self._pieces = {column: pieces for pieces, column in self._columns.items()}

    def _append(self, feature: Feature) -> int:
        self.features.append(feature)
        self.size += feature.width
        return self.size - feature.width

    def _column(self, pieces: tuple[Piece, ...]) -> tuple[int, float]:
        if not pieces:
            return 0, 0.0
        scale, unit = _normalised(pieces)
        if unit not in self._columns:
            self._columns[unit] = self._append(Feature(unit))
        return self._columns[unit], scale

    def _add_powers(self, index: int, term: Term) -> list[Atom]:
        centres = self.origins_in(index, self.centres)
        pieces = {e: centred(lower(power_parts(term.parts, e)), centres) for e in _exponents(term)}
        powers = [Atom(index, exponents, *self._column(pieces[exponents])) for exponents in pieces]
        for atom in powers:
            if atom.scale and atom.column not in self._taken:
                self._taken.add(atom.column)
                self.atoms.append(atom)
        return powers

    def _curve(self, term: int, knots: Knots, powers: list[Atom]) -> CurveBasis:
        feature = Feature(lower(self.terms[term].parts), knots.basis)
        if feature not in self._splines:
            self._splines[feature] = self._append(feature)
        low_powers = tuple(atom for atom in powers if max(atom.exponents) < PENALTY_ORDER)
        return CurveBasis(
            *knots, self._splines[feature], low_powers, self.origins_of_arguments(term, self.centres)
        )

    def _kernel(self, term: Term, knots: Knots) -> CurveBasis:
        start, lines, axes = self.size, knots.basis.lines, self.library.scope.array_axes
        for indices in product(*[range(line.size) for line in lines]):
            pieces = []
            for part in term.parts:
                splines = zip(part.arguments, map(_KernelSpline, lines, indices), strict=True)
                pieces += convolved(part, {axes.index(lag.name): spline for lag, spline in splines})
            self._append(Feature(tuple(pieces)))
        return CurveBasis(*knots, start, ())

    def origins_in(self, term: int, origins: Origins) -> dict[str, float]:
        """The origins that apply to a term's powers."""
        entry = self.terms[term]  # what a rival hypothesis has was written by a user too
        is_builtin = (entry.instrument_only and not entry.of_rival) or not self.library.declared
        names = movable_names(entry, is_builtin) if origins else ()
        return {name: origin for name, origin in origins.items() if name in names}

    def origins_of_arguments(self, term: int, origins: Origins) -> tuple[float, ...]:
        origins = self.origins_in(term, origins)
        return tuple(origins.get(level_name(a) or "", 0.0) for a in self.terms[term].parts[0].arguments)

    def series_of(self, atom: int) -> list[Summand]:
        """An atom about any origins, as columns. The powers are in the order of `names`."""
        if atom not in self._series:
            term, exponents = self.atoms[atom][:2]
            movable = tuple(self.origins_in(term, dict.fromkeys(self.names, 1.0)))
            centres, self._series[atom] = self.origins_in(term, self.centres), []
            series = taylor_series(power_parts(self.terms[term].parts, exponents), movable)
            for powers, parts in series.items():
                by_name = dict(zip(movable, powers, strict=True))
                # In a curved geometry, the parts of a constant's Laplacian cancel only in their sum.
                is_constant = not derivatives_in(*(part.factor for part in parts))
                is_null = is_constant and any(any(part.outer) for part in parts)
                if not (is_null and any(powers)) and (pieces := centred(lower(parts), centres)):
                    all_powers = tuple(by_name.get(name, 0) for name in self.names)
                    scale, unit = _normalised(pieces)
                    self._series[atom].append(Summand(all_powers, self._columns[unit], scale))
        return self._series[atom]

    def degree_in(self, name: str, atoms: Sequence[int]) -> int:
        """The highest degree of these atoms, as polynomials in the origin of `name`."""
        place = self.names.index(name)
        return max((summand.powers[place] for atom in atoms for summand in self.series_of(atom)), default=0)

    def names_moving(self, atoms: Sequence[int]) -> list[str]:
        """The fields and coordinates on whose origin these atoms depend."""
        return [name for name in self.names if self.degree_in(name, atoms)]

    def atoms_about(self, origins: Origins, atoms: Sequence[int], slope_in: str | None = None) -> np.ndarray:
        """(P, atoms): each as a combination of columns, or the derivative of that by one origin."""
        shifts = [self.centres.get(name, 0.0) - origins.get(name, 0.0) for name in self.names]
        matrix = np.zeros((self.size, len(atoms)))
        for place, atom in enumerate(atoms):
            for powers, column, scale in self.series_of(atom):
                for name, shift, n in zip(self.names, shifts, powers, strict=True):
                    scale *= -n * shift ** max(n - 1, 0) if name == slope_in else shift**n
                matrix[column, place] += scale
        return matrix

    def pieces_of(self, column: int) -> tuple[Piece, ...]:
        """The pieces of a column that is no spline; none for one that is."""
        return self._pieces.get(column, ())

    def weighted_pieces(self, coefficients: np.ndarray) -> list[list[Piece]]:
        """For each column that a law has, its pieces times its coefficient."""
        return [
            [piece._replace(weight=piece.weight * coefficients[column]) for piece in self.pieces_of(column)]
            for column in np.flatnonzero(coefficients[: self.size]).tolist()
        ]

    def as_term(self, atom: int, origins: Mapping[str, float]) -> Term:
        """An atom as a separate term, about these origins."""
        term, exponents = self.atoms[atom][:2]
        origins, parts = self.origins_in(term, origins), power_parts(self.terms[term].parts, exponents)
        is_linear = all(isinstance(part.factor.as_coeff_Mul()[1], FieldDerivative) for part in parts)
        if is_linear and any(parts[0].outer):
            origins = {}
        written = () if exponents or origins else self.terms[term].written
        parts = tuple(replace(part, factor=about(part.factor, origins)) for part in parts)
        return Term("", parts, written=written)

    def term_of(self, atom: int) -> Term:
        return self.terms[self.atoms[atom].term]

    def lhs_column(self, term: int) -> int:
        """The column of the left side of the equation in which a term first stands."""
        return self.lhs[self.library.fields.index(self.terms[term].parts[0].field)]

    @cached_property
    def selectable_atoms(self) -> np.ndarray:
        """A mask of the atoms that a law may have."""
        return np.array([self.is_selectable[atom.term] for atom in self.atoms], dtype=bool)

    @cached_property
    def selectable_curves(self) -> list[int]:
        return [term for term in self.curves if self.is_selectable[term]]

    @cached_property
    def functions_of_lhs(self) -> list[int]:
        """The columns of declared transformations of a left side."""
        curves = {term: curve for term, curve in self.curves.items() if self.terms[term].transforms_lhs}
        powers = [atom.column for atom in self.atoms if atom.term in curves and any(atom.exponents)]
        return powers + [curve.start + i for curve in curves.values() for i in range(curve.basis.size)]

    def owned_parameters(self, term: int) -> np.ndarray:
        """Which parameters of a curve are its own: a power may belong to an earlier term, or vanish."""
        curve = self.curves[term]
        splines = len(curve.roughness) - len(curve.powers)
        return np.array([power in self.atoms for power in curve.powers] + [True] * splines)
