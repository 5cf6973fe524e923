"""The library: the candidate terms of a fit, each with its prior and its role."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sympy

from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import (
    FieldDerivative,
    Orders,
    derivatives_in,
    to_fields,
    with_derivative,
)
from symid.symbolic.geometry import Geometry
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope


@dataclass(frozen=True)
class Part:
    """One place of an unknown: the `outer` derivative of factor * unknown(arguments), in `field`'s equation.

    `factor` and `arguments` are known expressions in field derivatives and coordinates. With `kernel`, the
    arguments are coordinates, and the unknown is convolved with the factor along them, and then multiplied by
    the `multiplier`. A `carrier` is a component of a solenoidal vector within the factor. Beside the parts of
    the other components, it may as well stand outside the derivative, and is written there.
    """

    field: str
    outer: Orders
    factor: sympy.Expr
    arguments: tuple[sympy.Expr, ...] = ()
    kernel: bool = False
    carrier: FieldDerivative | None = None
    multiplier: sympy.Expr = sympy.S.One


# In vector calculus, for each field or vector in whose equation it stands. A constant is left out.
Written = tuple[tuple[str, sympy.Expr], ...]


@dataclass(frozen=True)
class Term:
    """One unknown, a constant or a curve, with every place where it stands.

    Attributes:
        degree: The highest power of a polynomial closed form.
        surcharge: Added to its cost under the prior.
        instrument_only: No law may have it. It sharpens the fit of the others, and shows what they miss.
        of_rival: It is an instrument because a rival hypothesis has it.
        transforms_lhs: It is what a declared Phi0 adds to the identity, with its sign reversed.
        written: How it is printed, if not expanded.
        geometry: That in which it is what is written, where the scope leaves this open.
        constant: What a real coefficient stands for in the user's constants, such as r/K.
        is_anchored: Its factor stays about zero, as the library lacks the lower powers of a shift.
    """

    name: str
    parts: tuple[Part, ...]
    degree: int = 5
    surcharge: float = 0.0
    instrument_only: bool = False
    transforms_lhs: bool = False
    written: Written = ()
    geometry: Geometry | None = None
    constant: sympy.Expr | None = None
    of_rival: bool = False
    is_anchored: bool = False

    @property
    def arity(self) -> int:
        return len(self.parts[0].arguments)

    @property
    def is_source(self) -> bool:
        """Whether the term is a curve of the coordinates alone."""
        return bool(self.arity) and not any(derivatives_in(p.factor, *p.arguments) for p in self.parts)

    @property
    def fields(self) -> set[str]:
        """The fields in whose equations the term stands."""
        return {part.field for part in self.parts}

    @property
    def first_parts(self) -> list[Part]:
        """The term's parts in the first equation in which it stands."""
        return [part for part in self.parts if part.field == self.parts[0].field]


class DeclaredFormula(NamedTuple):
    """A curve's formula in `placeholders(1)`, and its parameters in the constants of the ansatz."""

    formula: sympy.Expr
    meanings: Mapping[sympy.Symbol, sympy.Expr]

    @property
    def names(self) -> list[str]:
        return sorted({symbol.name for meaning in self.meanings.values() for symbol in meaning.free_symbols})


@dataclass(frozen=True, eq=False)
class Constants:
    """An ansatz as written, its fixed and its bounded constants, and its formulas by their curve's name.

    `text` is the ansatz as it was typed, or is empty.
    """

    ansatz: Sequence[sympy.Eq] = ()
    fixed: Mapping[str, float] = dataclasses.field(default_factory=dict)
    limits: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    formulas: Mapping[str, DeclaredFormula] = dataclasses.field(default_factory=dict)
    text: str = ""


NO_CONSTANTS = Constants()


@dataclass(frozen=True)
class Library:
    """The candidate terms of equations that share unknowns: lhs[field] = known + sum of terms.

    `declared` tells a user's ansatz from the built-in one. `lags` pairs each lag that holds a fitted delay
    with its expression in that delay's symbol. `written` is of the known terms.
    """

    scope: Scope
    lhs: tuple[FieldDerivative, ...]
    known: tuple[Part, ...]
    terms: tuple[Term, ...]
    declared: bool = True
    lags: tuple[tuple[float, sympy.Expr], ...] = ()
    written: Written = ()
    constants: Constants = NO_CONSTANTS

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(derivative.field for derivative in self.lhs)

    @property
    def parts(self) -> list[Part]:
        """The parts of all terms, known and unknown."""
        return [*self.known, *(part for term in self.terms for part in term.parts)]


@lru_cache(maxsize=1024)
def describe(term: Term, scope: Scope, digits: int | None = None) -> str:
    """Write a term as ansatz text, without its unknown constant."""
    if term.written and (scope.vectors or scope.geometry.is_curved):
        return to_text(term.written[0][1], scope, digits)

    def written(part: Part) -> sympy.Expr:
        unknown = sympy.Function(term.name)(*part.arguments) if part.arguments else sympy.S.One
        number, factor = part.factor.as_coeff_Mul()
        inner = part.multiplier * convolve(unknown, factor) if part.kernel else factor * unknown
        return number * with_derivative(to_fields(inner, scope), part.outer, scope)

    fields = dict.fromkeys(part.field for part in term.parts)
    sums = [sympy.Add(*(written(part) for part in term.parts if part.field == field)) for field in fields]
    # Across equations, what one field loses another may gain.
    return to_text(sums[0] if sympy.Add(*sums) == 0 else sympy.Add(*sums), scope, digits)


def as_ansatz_text(expression: sympy.Expr, scope: Scope, digits: int | None = None) -> str:
    """Write an expression in field derivatives as ansatz text."""
    return to_text(to_fields(expression, scope), scope, digits)


def placeholders(arity: int) -> tuple[sympy.Symbol, ...]:
    """Return symbols for a curve's arguments. No user's name can contain their bar."""
    return tuple(sympy.Symbol(f"argument|{index}") for index in range(arity))
