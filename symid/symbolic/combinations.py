"""Constants that enter a law only in combinations, as k, rho and c do in k/(rho*c).

No data can separate them, and a fit of them all would wander along a ridge. They are those that the null
space of the coefficients' Jacobian moves (Catchpole and Morgan 1997, Biometrika 84, 187).
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import sympy
from scipy.linalg import null_space

from symid.operators.orthogonal import SPANNED
from symid.symbolic.field_derivatives import summands
from symid.symbolic.parametric import ParametricLaw


def _coefficients(right: sympy.Expr, law: ParametricLaw) -> dict[sympy.Expr, sympy.Expr]:
    """By each term of a right side, the sum of the constant factors before it."""
    collected: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in summands(right):
        coefficient, term = summand.as_independent(*law.scope.known_symbols, sympy.I, as_Add=False)
        collected[term] += coefficient
    return collected


def _without_number(coefficient: sympy.Expr) -> sympy.Expr:
    """The same expression for a coefficient and for its multiples."""
    rest = coefficient.as_content_primitive()[1].as_coeff_Mul()[1]
    return -rest if rest.could_extract_minus_sign() else rest


def _null_space(expressions: list[sympy.Expr], constants: list[sympy.Symbol]) -> np.ndarray:
    """(constants, directions): that of the Jacobian at a random point, where its rank is the usual one."""
    symbols = sorted(sympy.Tuple(*expressions).free_symbols, key=str)
    point = dict(zip(symbols, np.random.default_rng(0).uniform(1, 2, len(symbols)), strict=True))
    return null_space(np.array(sympy.Matrix(expressions).jacobian(constants).xreplace(point), complex))


def _inseparable(coefficients: list[sympy.Expr], constants: list[sympy.Symbol]) -> list[sympy.Symbol]:
    if not constants or all(_without_number(c).is_Atom for c in coefficients):
        return []
    moves = np.sum(abs(_null_space(coefficients, constants)) ** 2, axis=1)
    return [constant for constant, move in zip(constants, moves, strict=True) if move > SPANNED]


def with_combinations(law: ParametricLaw) -> tuple[ParametricLaw, dict[sympy.Symbol, str]]:
    """The law with a new constant for each such combination, and the name of every constant.

    Constants that are bounded, or that stand inside a term, stay as they are. So do all, if the combinations
    cannot vary freely of each other.
    """
    collected = [_coefficients(equation.rhs, law) for equation in law.equations]
    inside = sympy.Tuple(*(term for terms in collected for term in terms)).free_symbols
    coefficients = [coefficient for terms in collected for coefficient in terms.values()]
    free = [c for c in law.constants if c not in inside and c.name not in law.limits]
    moved = _inseparable(coefficients, free)
    parts = {
        c: _without_number(c.as_independent(*moved, as_Add=False)[1]) for c in coefficients if c.has(*moved)
    }
    combinations = list(dict.fromkeys(parts.values()))
    if not moved or len(combinations) + _null_space(combinations, moved).shape[1] > len(moved):
        return law, {constant: constant.name for constant in law.constants}
    new = dict[sympy.Expr, sympy.Symbol]()
    for combination in combinations:
        new[combination] = sympy.Symbol(law.scope.unused("c", map(str, [*law.constants, *new.values()])))
    rewritten = {c: sympy.cancel(c / part) * new[part] for c, part in parts.items()}
    rights = [sympy.Add(*(rewritten.get(c, c) * term for term, c in terms.items())) for terms in collected]
    equations = (
        sympy.Eq(e.lhs, right, evaluate=False) for e, right in zip(law.equations, rights, strict=True)
    )
    law, names = replace(law, equations=tuple(equations)), {new[part]: str(part) for part in new}
    return law, {constant: names.get(constant, constant.name) for constant in law.constants}
